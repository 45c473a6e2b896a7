"""Outputs that are added to and never replaced: open descriptors, pipes and devices."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from gnnattn.runtime.errors import writing

_STANDARD_OUTPUTS = (1, 2)


def descriptor(path: str | os.PathLike[str]) -> int | None:
    """The descriptor of this process that `path` stands for, if any."""
    folder, name = os.path.split(path)
    if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
        return int(name)
    for number in _STANDARD_OUTPUTS:  # As in `--output=log >> log`.
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(path), os.fstat(number)):
                return number
    if os.path.islink(path) and os.path.exists(path):
        return descriptor(os.path.join(folder, os.readlink(path)))
    return None


def is_stream(path: str | os.PathLike[str]) -> bool:
    return descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def encoded(data: str | bytes) -> bytes:
    """Text as UTF-8. A file's name that is not text keeps its bytes."""
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data


@contextlib.contextmanager
def adding_to(path: str | os.PathLike[str]) -> Iterator[Callable[[str | bytes], None]]:
    """Gives a function that writes to a stream at once, after all that has been printed."""

    def add(data: str | bytes) -> None:
        with writing(path):
            for printed in filter(None, (sys.stdout, sys.stderr)):
                printed.flush()
            rest = memoryview(encoded(data))
            while rest:
                rest = rest[os.write(opened, rest) :]

    with writing(path):
        number = descriptor(path)
        opened = os.open(path, os.O_WRONLY | os.O_APPEND) if number is None else os.dup(number)
    try:
        yield add
    finally:
        os.close(opened)
