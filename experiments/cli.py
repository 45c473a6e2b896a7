"""The `gnnattn` command, and what all the binaries share: flags, logging and exit statuses."""

from __future__ import annotations

import dataclasses
import importlib
import io
import logging
import math
import os
import pathlib
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import psutil
from absl import flags

import gnnattn
from gnnattn.runtime.errors import InputError, TrainingStopped
from gnnattn.runtime.workers import MEMORY_LIMIT

BINARIES = {
    "generate": "write problems of a bundled domain",
    "label": "compute exact costs to go for small problems",
    "train": "train a model",
    "plan": "solve one problem with a model",
    "evaluate": "solve many problems and write a table",
    "suite": "train and evaluate every domain of a benchmark",
    "sweep": "train and measure variants by domains by seeds",
    "report": "make tables and plots from runs or a sweep",
    "inspect": "show a model's attention, or the error that 1-WL forces",
    "benchmark": "measure speed and memory",
    "quickstart": "train on small Blocks problems and solve large ones",
}
BAD_INPUT, NO_PLAN = 2, 3
_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}


def define(values: flags.FlagValues, name: str, default: Any, text: str, kind: type = str, **more: Any) -> None:
    """Defines a flag, of `default`'s type unless that is None."""
    _DEFINERS[kind if default is None else type(default)](name, default, text, flag_values=values, **more)


def define_required(values: flags.FlagValues, **texts: str) -> None:
    for name, text in texts.items():
        define(values, name, None, f"Required. {text}")


def define_fields(values: flags.FlagValues, record: type, *, defaults: bool = True) -> None:
    """A flag for each field of an option record. Without `defaults`, an absent flag is None."""
    for field in dataclasses.fields(record):
        choices = field.metadata["choices"]
        text = field.metadata["help"] + (f" One of: {', '.join(choices)}." if choices else "")
        define(values, field.name, field.default if defaults else None, text, field.metadata["kind"])


def given(values: flags.FlagValues, *records: type) -> dict[str, Any]:
    """The fields of option records whose flags have a value."""
    names = [field.name for record in records for field in dataclasses.fields(record)]
    return {name: values[name].value for name in names if values[name].value is not None}


def define_limits(values: flags.FlagValues, seconds: float) -> None:
    define(values, "time_limit", seconds, "Seconds for each problem.", lower_bound=1e-3)
    define(values, "memory_limit", float(MEMORY_LIMIT), "Megabytes for each problem.", lower_bound=1)


def define_search(values: flags.FlagValues) -> None:
    define_required(values, model="A work folder, a model file, or pretrained:SUITE/DOMAIN.", domain="The domain file.")
    define_limits(values, 60.0)
    define(values, "search", None, "greedy, gbfs, rollout, wastar or auto. By default, the model's own.")
    define(values, "weight", 2.0, "The weight of V in wastar.", lower_bound=0)
    define(values, "rounds", None, "Run the network for this many rounds, not the model's own.", int, lower_bound=1)
    define(values, "seed", 0, "Fixes the noise, if the model has any.", lower_bound=0)


def search_options(values: flags.FlagValues) -> dict[str, Any]:
    return {name: values[name].value for name in ("time_limit", "memory_limit", "search", "weight", "rounds", "seed")}


def process_start() -> float:
    """When this process began, on `time.monotonic`'s clock."""
    return time.monotonic() - sum(psutil.Process().cpu_times()[:2])


def refuse_bad_problems(details: Iterable[str]) -> None:
    """For after the other problems' results are written."""
    if messages := list(details):
        raise InputError("\n".join(messages))


def _prepare() -> None:
    """Settings that suit a binary but that a library must not impose. They reach workers through the environment."""
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gnnattn" / "jax"
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError:
        os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name need not be text in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("gnnattn")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.ERROR)


def _execute(name: str, arguments: Sequence[str]) -> int:
    module = importlib.import_module(f"{__package__}.{'inspection' if name == 'inspect' else name}")
    values = flags.FlagValues()
    module.define_flags(values)
    if {"-h", "-help", "--help", "--helpfull"} & set(arguments):
        print(f"usage: gnnattn {name} FLAGS...\n\n{module.__doc__}\n")
        for flag in map(values.__getitem__, values):
            default = "" if flag.default is None else f" (default: {flag.default})"
            print(f"  --{'[no]' * flag.boolean}{flag.name}: {flag.help}{default}")
        return 0
    try:
        if extra := values([name, *arguments])[1:]:
            raise InputError(f"unexpected argument {extra[0]}: write flags as --name=value, and put globs in quotes")
    except (flags.Error, UnicodeError) as error:
        raise InputError(f"{error}") from None
    for flag in map(values.__getitem__, values):
        if flag.help.startswith("Required.") and not flag.value:
            raise InputError(f"--{flag.name} is required: {flag.help.removeprefix('Required. ')}")
        if isinstance(flag.value, float) and math.isnan(flag.value):
            raise InputError(f"--{flag.name}=nan: expected a number")
    return module.main(values) or 0


def run(name: str, arguments: Sequence[str] | None = None) -> NoReturn:
    """Runs a binary and exits with its status."""
    _prepare()
    try:
        status = _execute(name, sys.argv[1:] if arguments is None else arguments)
    except (InputError, TrainingStopped) as error:
        print(f"gnnattn {name}: {error}", file=sys.stderr)
        status = error.status if isinstance(error, TrainingStopped) else BAD_INPUT
    except OSError as error:
        if error.filename is None:
            raise
        print(f"gnnattn {name}: {error.filename}: {error.strerror}", file=sys.stderr)
        status = BAD_INPUT
    except KeyboardInterrupt:
        print(f"gnnattn {name}: interrupted", file=sys.stderr)
        status = 130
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
