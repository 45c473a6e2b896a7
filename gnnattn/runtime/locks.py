"""A folder's lock, which the system releases however its holder ends.

It is `flock` itself. Where that is missing, the filelock library makes a marker file instead, which outlasts a kill and
then shuts out the run that would resume.
"""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Iterator

from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError

FILE = ".lock"


@contextlib.contextmanager
def locked(folder: files.PathLike, *, busy: str | None = None) -> Iterator[None]:
    """Holds a folder's lock. If another has it, waits, or with `busy` raises an InputError with that message."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(files.make_folder(folder) / FILE, "ab"))
            fcntl.flock(file, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise InputError(busy) from None
        except OSError as error:
            advice = "it must be writable, and on a file system that has flock"
            raise InputError(f"{folder}: cannot lock this folder: {error.strerror}; {advice}") from None
        stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # A forked process may still have the file open.
        yield
