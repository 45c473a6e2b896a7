"""Runs a binary's `main` under absl, with gnnattn's exit statuses."""

from __future__ import annotations

import contextlib
import io
import logging
import math
import os
import pathlib
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence

from absl import app, flags
from absl import logging as absl_logging

from gnnattn.experiments import flagfiles
from gnnattn.runtime import plugins
from gnnattn.runtime.errors import SIGNALLED, InputError, TrainingStopped

BAD_INPUT = 2
NO_PLAN = 3
CRASHED = 4
FLAGS = flags.FLAGS
_flagfiles: list[str] = []  # Those that the command has read.

flags.disclaim_key_flags()  # So --help lists --plugin with the binary's own flags.


def run(main: Callable[[Sequence[str]], int | None]) -> None:
    """`app.run`, but a mistake in the flags is bad input and --help is a success. absl would exit 1 for both."""
    flags.DEFINE_multi_string("plugin", None, "A module to import first, for the rules that it registers.")
    set_environment()
    name = pathlib.Path(sys.argv[0]).stem
    with exit_statuses("inspect" if name == "inspection" else name):
        app.run(lambda argv: main(argv) or 0, flags_parser=_parse)


def arguments(argv: Sequence[str], *names: str) -> list[str]:
    """The arguments that are not flags, one for each name. A last name that ends in `...` takes all the rest."""
    given = list(argv[1:])
    if len(given) > len(names) and not (names and names[-1].endswith("...")):
        raise InputError(
            f"unexpected argument {given[len(names)]}: write flags as --name=value, and put globs in quotes"
        )
    if len(given) < len(names) or not all(given):
        usage = f"gnnattn {pathlib.Path(argv[0]).stem} {' '.join(names)} FLAGS..."
        raise InputError(f"an argument is missing or empty; usage: {usage}")
    return given


def own_files() -> list[str]:
    """The flagfiles and plugins that this command has read, which are inputs too."""
    modules = (sys.modules.get(name) for name in _plugins())
    return [*_flagfiles, *filter(None, (getattr(module, "__file__", None) for module in modules))]


def refuse_bad_problems(details: Iterable[str]) -> None:
    """For after the other problems' results are written."""
    if messages := list(details):
        raise InputError("\n".join(messages))


def set_environment() -> None:
    """Settings that suit a binary but that a library must not impose. They reach workers through the environment."""
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "gnnattn" / "jax"
    try:
        cache.mkdir(parents=True, exist_ok=True)
    except OSError:
        os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextlib.contextmanager
def exit_statuses(name: str) -> Iterator[None]:
    """Ends the binary `name` with a message and a status if the block raises."""
    try:
        yield
        return
    except TrainingStopped as error:
        message = str(error)
        status = error.status
    except InputError as error:
        message = _with_dashes(str(error))
        status = BAD_INPUT
    except KeyboardInterrupt:
        message = "interrupted"
        status = SIGNALLED + signal.SIGINT
    except Exception as error:
        if isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}"
            status = BAD_INPUT
        elif isinstance(error, BrokenPipeError):
            message = "its output was closed"
            status = SIGNALLED + signal.SIGPIPE
        else:
            traceback.print_exc()
            message = f"crashed: {type(error).__name__}: {error}"
            status = CRASHED
    print(f"gnnattn {name}: {message}", file=sys.stderr)
    sys.exit(status)


def _with_dashes(message: str) -> str:
    """The library names a keyword, as in `search=dfs: ...`. Here that keyword is a flag."""
    name, equals, _ = message.partition("=")
    return f"--{message}" if equals and name in FLAGS and FLAGS[name].present else message


def _parse(argv: list[str]) -> list[str]:
    _set_up_output()
    expansion = flagfiles.expand(["--help" if word == "-h" else word for word in argv[1:]])
    _flagfiles[:] = expansion.files
    try:
        rest = FLAGS([argv[0], *expansion.words])
    except (flags.Error, UnicodeError) as error:
        raise InputError(str(error)) from None
    except SystemExit:  # absl has printed its help.
        sys.exit(0)
    for name, value in FLAGS.flag_values_dict().items():
        if isinstance(value, float) and math.isnan(value):  # It passes every bound.
            raise InputError(f"{name}={value}: expected a number")
    plugins.load(_plugins())
    return rest


def _set_up_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name need not be text in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("gnnattn")
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    # Left alone, `app.run` would show every library's progress.
    FLAGS.verbosity = absl_logging.WARNING  # type: ignore[assignment]
    logging.getLogger("absl").setLevel(logging.ERROR)


def _plugins() -> list[str]:
    return [name for given in FLAGS.plugin or () for name in given.split(",")]
