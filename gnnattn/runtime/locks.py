"""A folder's lock, which the system releases however its holder ends."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError

FILE = ".lock"


@contextlib.contextmanager
def locked(folder: files.PathLike, *, busy: str | None = None) -> Iterator[None]:
    """Holds a folder's lock. If another has it, waits, or with `busy` raises an InputError with that message."""
    import filelock  # It is slow to import, and `plan` needs no lock.

    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(files.make_folder(folder) / FILE, timeout=0 if busy else -1))
        except filelock.Timeout:
            raise InputError(busy) from None
        except (OSError, NotImplementedError) as error:
            raise InputError(f"{folder}: cannot lock this folder: {error}") from None
        yield
