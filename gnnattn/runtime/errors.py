"""The exceptions that users are meant to see."""

import contextlib
import os
from collections.abc import Iterator

SIGNALLED = 128  # A process that stops on a signal exits with this plus the signal's number.


class InputError(ValueError):
    """Bad input. The message names the file or setting and the cause; binaries print it and exit 2."""


class TrainingStopped(RuntimeError):
    """Training ended early, on a signal or a loss that is not finite. Binaries exit with `status`."""

    def __init__(self, message: str, status: int = 1, *, advice: str = "") -> None:
        super().__init__(f"{message}; {advice}" if advice else message)
        self.cause = message
        self.status = status
        self.by_signal = status > SIGNALLED


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turns the system's refusal to write into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror}") from None
