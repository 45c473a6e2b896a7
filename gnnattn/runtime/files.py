"""Writing files so that a kill or a full disk leaves the last good version."""

from __future__ import annotations

import contextlib
import csv
import fcntl
import io
import os
import pathlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gnnattn.runtime.errors import InputError

PathLike = str | os.PathLike[str]


def make_folder(path: PathLike) -> pathlib.Path:
    """Creates a folder and its parents, if need be."""
    try:
        os.makedirs(path, exist_ok=True)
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
    if os.path.isdir(path):
        raise InputError(f"{path}: cannot write: it is a folder")
    if os.path.exists(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise InputError(f"{path}: this is one of the inputs, and would be overwritten")
    if not os.access(make_folder(pathlib.Path(path).parent), os.W_OK) and not os.path.exists(path):
        raise InputError(f"{path}: cannot write: its folder is read-only")


def write_atomically(path: PathLike, data: str | bytes) -> None:
    """Writes a hidden neighbour of `path`, flushes it to disk and renames it into place."""
    content = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device must not be replaced.
            pathlib.Path(path).write_bytes(content)
            return
        target = pathlib.Path(os.path.realpath(path))
        partial = make_folder(target.parent) / f".{target.name[:50]}.{os.getpid()}.partial"
        try:
            with open(partial, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None


def remove_partials(folder: pathlib.Path) -> None:
    """Removes what killed writers left under a folder. Nobody else may be writing there."""
    for path in folder.rglob(".*.[0-9]*.partial"):
        path.unlink(missing_ok=True)


def write_csv(path: PathLike, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Writes a table. None is a blank, and text that a spreadsheet would run as a formula gets a leading `'`."""
    table = [columns, *([row.get(column) for column in columns] for row in rows)]
    write_atomically(path, "".join(map(_line, table)))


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
