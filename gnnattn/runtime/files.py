"""Writing files so that a kill or a full disk leaves the last good version, and writing to streams."""

from __future__ import annotations

import contextlib
import csv
import fcntl
import glob
import io
import os
import pathlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from gnnattn.runtime.errors import InputError

PathLike = str | os.PathLike[str]
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d+)")
_URL = re.compile(r"[a-z][a-z0-9+]+://")
_MOST_LINKS = 40  # As many as Linux follows.
_STANDARD_OUTPUTS = (1, 2)


def is_url(path: PathLike) -> bool:
    return bool(_URL.match(os.fspath(path)))


def local(path: PathLike) -> pathlib.Path:
    """Refuses a URL, which would otherwise become a folder named `gs:`."""
    if is_url(path):
        raise InputError(f"{path}: only --workdir and --model can be in a bucket")
    return pathlib.Path(path)


def last_number(prefix: PathLike) -> int:
    """The largest N for which the file `prefix.N` exists, or 0."""
    ends = (path.rpartition(".")[2] for path in glob.glob(glob.escape(os.fspath(prefix)) + ".*"))
    return max((int(end) for end in ends if end.isdecimal() and os.path.exists(f"{prefix}.{end}")), default=0)


def make_folder(path: PathLike) -> pathlib.Path:
    """Creates a folder and its parents, if need be."""
    try:
        os.makedirs(local(path), exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot create this folder: {error.strerror}") from None
    return pathlib.Path(path)


def visible(folder: pathlib.Path) -> set[str]:
    """The names in a folder, less hidden ones and what a new disk comes with."""
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")} - {"lost+found"}


@contextlib.contextmanager
def locked(folder: PathLike, *, busy: str | None = None) -> Iterator[None]:
    """Holds a folder's lock, which the system releases however the process ends.

    If another process has it, waits, or with `busy` raises that message.
    """
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(make_folder(folder) / ".lock", "a"))
            fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise InputError(busy) from None
        except OSError as error:
            raise InputError(f"{folder}: cannot lock this folder: {error.strerror}") from None
        yield


def check_output(path: PathLike, *inputs: PathLike) -> None:
    """Refuses, before any long work, a file that cannot be written or that is one of the inputs."""
    if os.path.isdir(local(path)):
        raise InputError(f"{path}: cannot write: it is a folder")
    if os.path.exists(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise InputError(f"{path}: this is one of the inputs, and would be overwritten")
    if isinstance(stream := _stream(path), int):
        with _reporting(path):
            if fcntl.fcntl(stream, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise InputError(f"{path}: cannot write: it is open for reading only")
    elif not os.access(make_folder(pathlib.Path(path).parent), os.W_OK) and not os.path.exists(path):
        raise InputError(f"{path}: cannot write: its folder is read-only")


def is_stream(path: PathLike) -> bool:
    """Whether `path` is something to add to and never to replace: an open descriptor, a pipe or a device."""
    return _stream(path) is not None


def _stream(path: PathLike) -> int | PathLike | None:
    """This process's descriptor that `path` stands for, or `path` if it is another stream, or None."""
    name = os.fspath(path)
    for _ in range(_MOST_LINKS):  # One at a time, as the last link leads on from the descriptor to its file.
        name = os.path.join(os.path.realpath(os.path.dirname(name)), os.path.basename(name))
        if match := _DESCRIPTOR.fullmatch(name):
            if match["process"] in (None, str(os.getpid())):
                return int(match["number"])
            break
        if not os.path.islink(name):
            break
        name = os.path.join(os.path.dirname(name), os.readlink(name))
    for descriptor in _STANDARD_OUTPUTS:  # As in `--output=log >> log`.
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return path if match or (os.path.exists(path) and not os.path.isfile(path)) else None


@contextlib.contextmanager
def _reporting(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


@contextlib.contextmanager
def _adding_to(path: PathLike, stream: int | PathLike) -> Iterator[Callable[[str | bytes], None]]:
    """Gives a function that writes to a stream at once, after all that has been printed."""

    def add(data: str | bytes) -> None:
        with _reporting(path):
            for printed in filter(None, (sys.stdout, sys.stderr)):
                printed.flush()
            rest = memoryview(_encoded(data))
            while rest:
                rest = rest[os.write(descriptor, rest) :]

    with _reporting(path):
        descriptor = os.dup(stream) if isinstance(stream, int) else os.open(stream, os.O_WRONLY | os.O_APPEND)
    try:
        yield add
    finally:
        os.close(descriptor)


def _encoded(data: str | bytes) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data


def write_atomically(path: PathLike, data: str | bytes) -> None:
    """Writes a hidden neighbour of `path`, flushes it to disk and renames it into place. A stream is added to."""
    if (stream := _stream(path)) is not None:
        with _adding_to(path, stream) as add:
            add(data)
        return
    with _reporting(path):
        target = pathlib.Path(os.path.realpath(local(path)))
        partial = make_folder(target.parent) / f".{target.name[:50]}.{os.getpid()}.partial"
        try:
            with open(partial, "wb") as file:
                file.write(_encoded(data))
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)


def remove_partials(folder: pathlib.Path) -> None:
    """Removes what killed writers left under a folder. Nobody else may be writing there."""
    for path in folder.rglob(".*.[0-9]*.partial"):
        path.unlink(missing_ok=True)


def write_csv(path: PathLike, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Writes a table. None is a blank, and text that a spreadsheet would run as a formula gets a leading `'`."""
    table = [columns, *([row.get(column) for column in columns] for row in rows)]
    write_atomically(path, "".join(map(_line, table)))


@contextlib.contextmanager
def growing_csv(path: PathLike, columns: Sequence[str]) -> Iterator[Callable[[Mapping[str, object]], None]]:
    """Gives a function that adds a row to a table. A file is rewritten each time, and a stream gets each line once."""
    if (stream := _stream(path)) is not None:
        with _adding_to(path, stream) as add:
            add(_line(columns))
            yield lambda row: add(_line(map(row.get, columns)))
        return
    rows: list[Mapping[str, object]] = []

    def rewrite(row: Mapping[str, object]) -> None:
        rows.append(row)
        write_csv(path, columns, rows)

    yield rewrite


def _line(values: Iterable[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))  # Told to end lines with \n alone, it would not quote a \r.
    return text.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return "'" + value
    return value
