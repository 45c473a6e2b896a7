"""The `gnnattn` command, and what all the binaries share: flags, logging and exit statuses."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import io
import logging
import math
import os
import pathlib
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any, NoReturn

from absl import app, flags
from absl import logging as absl_logging

import gnnattn
from gnnattn.native import BACKENDS
from gnnattn.runtime import plugins
from gnnattn.runtime.errors import SIGNALLED, InputError, TrainingStopped
from gnnattn.runtime.workers import MEMORY_LIMIT

BINARIES = {
    "generate": "write problems of a bundled domain",
    "label": "compute exact costs to go for small problems",
    "train": "train a model",
    "plan": "solve one problem with a model",
    "evaluate": "solve many problems and write a table",
    "validate": "check a plan",
    "learn": "train, as the IPC learning track asks",
    "suite": "train and evaluate every domain of a benchmark",
    "sweep": "train and measure variants by domains by seeds",
    "report": "make tables and plots from runs or a sweep",
    "inspect": "show a model's attention and heads, or the error that 1-WL forces",
    "benchmark": "measure speed and memory",
    "doctor": "check the installation and the device",
    "quickstart": "train on small Blocks problems and solve large ones",
}
BAD_INPUT, NO_PLAN, INTERRUPTED = 2, 3, SIGNALLED + signal.SIGINT
_HELP = {"-h", "-help", "--help", "--helpfull"}
_OPEN_TO_PLUGINS = ("message", "aggregation", "update", "readout")
_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}
_started = time.monotonic()


def define(values: flags.FlagValues, name: str, default: Any, text: str, kind: type = str, **more: Any) -> None:
    """Defines a flag, of `default`'s type unless that is None."""
    kind = kind if default is None else type(default)
    _DEFINERS[kind](name, default, text, flag_values=values, module_name="Options", **more)
    if kind is float:
        flags.register_validator(name, lambda x: x is None or not math.isnan(x), "expected a number", values)


def define_choice(values: flags.FlagValues, name: str, default: str | None, choices: Iterable[str], text: str) -> None:
    flags.DEFINE_enum(name, default, list(choices), text, flag_values=values, module_name="Options")


def define_required(values: flags.FlagValues, **texts: str) -> None:
    """Flags that may be neither absent nor empty."""
    for name, text in texts.items():
        flags.DEFINE_string(name, None, text, flag_values=values, module_name="Needed")
        flags.register_validator(name, bool, f"--{name} is required: {text}", values)


def define_fields(values: flags.FlagValues, record: type, *, defaults: bool = True) -> None:
    """A flag for each field of an option record. Without `defaults`, an absent flag is None."""
    for field in dataclasses.fields(record):
        default, text, choices = field.default if defaults else None, field.metadata["help"], field.metadata["choices"]
        if field.name in _OPEN_TO_PLUGINS:
            define(values, field.name, default, f"{text} One of: {', '.join(choices)}; or a plugin's.")
        elif choices:
            define_choice(values, field.name, default, choices, text)  # type: ignore[arg-type]
        else:
            define(values, field.name, default, text, field.metadata["kind"])


def given(values: flags.FlagValues, *records: type) -> dict[str, Any]:
    """The fields of option records whose flags have a value."""
    names = [field.name for record in records for field in dataclasses.fields(record)]
    return {name: values[name].value for name in names if values[name].value is not None}


def define_limits(values: flags.FlagValues, seconds: float) -> None:
    define(values, "time_limit", seconds, "Seconds for each problem.", lower_bound=1e-3)
    define(values, "memory_limit", float(MEMORY_LIMIT), "Megabytes for each problem.", lower_bound=1)


def define_model(values: flags.FlagValues) -> None:
    define_required(values, model="A work folder, a model file, or pretrained:SUITE/DOMAIN.", domain="The domain file.")


def define_search(values: flags.FlagValues) -> None:
    define_limits(values, 60.0)
    define(values, "search", None, "auto, best_first, serial, isolated, lookahead, rollout, greedy, gbfs or wastar.")
    define(values, "weight", 2.0, "The weight of V in wastar.", lower_bound=0)
    define(values, "rounds", None, "Run the network for this many rounds, not the model's own.", int, lower_bound=1)
    define(values, "seed", 0, "Fixes the noise, if the model has any.", lower_bound=0)
    define_choice(values, "backend", "auto", BACKENDS, "What runs the network; auto is native where that can.")


def search_options(values: flags.FlagValues) -> dict[str, Any]:
    names = "time_limit", "memory_limit", "search", "weight", "rounds", "seed", "backend"
    return {name: values[name].value for name in names}


def start_time() -> float:
    """When this binary began, on `time.monotonic`'s clock."""
    return _started


def refuse_bad_problems(details: Iterable[str]) -> None:
    """For after the other problems' results are written."""
    if messages := list(details):
        raise InputError("\n".join(messages))


def _set_environment() -> None:
    """Settings that suit a binary but that a library must not impose. They reach workers through the environment."""
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gnnattn" / "jax"
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError:
        os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _set_up_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name need not be text in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("gnnattn")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)


def _parse(name: str, module: ModuleType, argv: list[str]) -> tuple[Any, ...]:
    """A binary's own flags, then its `ARGUMENTS`. A mistake is bad input, where absl's parser would exit 1."""
    flags.FLAGS.mark_as_parsed()
    # Left alone, `app.run` would show every library's progress.
    flags.FLAGS.verbosity = absl_logging.WARNING  # type: ignore[assignment]
    _set_up_output()
    values = flags.FlagValues()
    module.define_flags(values)
    text = "A module to import first, for the rules that it registers."
    flags.DEFINE_multi_string("plugin", None, text, flag_values=values, module_name="Options")
    wanted = getattr(module, "ARGUMENTS", ())
    usage = " ".join(["usage: gnnattn", name, *wanted, "FLAGS..."])
    if _HELP.intersection(argv):
        print(f"{usage}\n\n{module.__doc__}\n{values.get_help(include_special_flags=False)}")
        sys.exit(0)
    try:
        extra = values(argv)[1:]
    except (flags.Error, UnicodeError) as error:
        raise InputError(f"{error}") from None
    if len(extra) > len(wanted) and not usage.endswith("... FLAGS..."):
        cause = "write flags as --name=value, and put globs in quotes"
        raise InputError(f"unexpected argument {extra[len(wanted)]}: {cause}")
    if len(extra) < len(wanted) or not all(extra):
        raise InputError(f"an argument is missing or empty; {usage}")
    plugins.load(plugin for given in values.plugin or () for plugin in given.split(","))
    return values, *extra


def _module(name: str, arguments: Sequence[str]) -> ModuleType:
    if name == "plan" and arguments and not arguments[0].startswith("-"):
        name = "numbered_plans"
    return importlib.import_module(f"{__package__}.{'inspection' if name == 'inspect' else name}")


def run(name: str, arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs a binary and exits with its status."""
    global _started
    _started = time.monotonic()
    _set_environment()
    argv = [name, *(sys.argv[1:] if arguments is None else arguments)]
    try:
        module = _module(name, argv[1:])
        app.run(lambda parsed: module.main(*parsed) or 0, argv, flags_parser=functools.partial(_parse, name, module))
    except TrainingStopped as error:
        message, status = str(error), error.status
    except InputError as error:
        message, status = str(error), BAD_INPUT
    except OSError as error:
        if error.filename is None:
            raise
        message, status = f"{error.filename}: {error.strerror}", BAD_INPUT
    except KeyboardInterrupt:
        message, status = "interrupted", INTERRUPTED
    print(f"gnnattn {name}: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> NoReturn:
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if name in BINARIES:
        run(name, sys.argv[2:])
    if name == "--version":
        print(gnnattn.__version__)
        sys.exit(0)
    listing = "".join(f"\n  {binary:11} {text}" for binary, text in BINARIES.items())
    usage = f"usage: gnnattn BINARY FLAGS...\n{listing}\n\n`gnnattn BINARY --help` lists a binary's flags."
    asked = name in ("-h", "--help", "help")
    print(usage if asked else f"gnnattn: unknown binary {name}\n\n{usage}", file=sys.stdout if asked else sys.stderr)
    sys.exit(0 if asked else BAD_INPUT)


if __name__ == "__main__":
    main()
