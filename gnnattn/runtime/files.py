"""Making folders, and writing files so that a kill or a full disk leaves the last good version.

A file is written under another name and renamed into place, and keeps the mode of the one that it replaces. A stream,
such as /dev/stdout or a pipe, is added to instead.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pathlib
import re
import stat

from gnnattn.runtime import streams
from gnnattn.runtime.errors import InputError, writing

PathLike = str | os.PathLike[str]
DIGEST_DIGITS = 16
_URL = re.compile(r"[a-z][a-z0-9+]+://")
_ARCHIVE = re.compile(rb'.{8}\{"__metadata__":\{"gnnattn":', re.DOTALL)  # How a model or a dataset begins.


def is_url(path: PathLike) -> bool:
    return bool(_URL.match(os.fspath(path)))


def local(path: PathLike) -> pathlib.Path:
    """Refuses a URL, which would otherwise become a folder named `gs:`."""
    if is_url(path):
        raise InputError(f"{path}: only --workdir and --model can be in a bucket")
    return pathlib.Path(path)


def make_folder(path: PathLike) -> pathlib.Path:
    """Creates a folder and its parents, if need be."""
    try:
        os.makedirs(local(path), exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot create this folder: {error.strerror}") from None
    return pathlib.Path(path)


def digest(*paths: PathLike) -> str:
    """A short hash of some files' contents."""
    whole = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:DIGEST_DIGITS]


def visible(folder: pathlib.Path) -> set[str]:
    """The names in a folder, less hidden ones and what a new disk comes with."""
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")} - {"lost+found"}


def refuse_archive(path: PathLike) -> None:
    """Raises an InputError if `path` is a model or a dataset."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if _ARCHIVE.match(file.read(64)):
                raise InputError(f"{path}: this is a model or a dataset, and would be overwritten")


def write_atomically(path: PathLike, data: str | bytes) -> None:
    """Writes a hidden neighbour of `path`, flushes it to disk and renames it into place. A stream is added to.

    A file that is replaced keeps its mode, and a model or a dataset is replaced only by another.
    """
    data = streams.encoded(data)
    if streams.is_stream(path):
        with streams.adding_to(path) as add:
            add(data)
        return
    if not _ARCHIVE.match(data):
        refuse_archive(path)
    with writing(path):
        target = pathlib.Path(os.path.realpath(local(path)))
        partial = make_folder(target.parent) / f".{target.name[:50]}.{os.getpid()}.partial"
        try:
            with open(partial, "wb") as file:
                if target.exists():
                    _copy_permissions(target.stat(), file.fileno())
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    for owner in (old.st_uid, -1):  # Only root may give a file away, but anyone may keep a group of their own.
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
    if os.fstat(descriptor).st_mode != old.st_mode:  # A file system without modes refuses to set one.
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def remove_partials(folder: pathlib.Path) -> None:
    """Removes what killed writers left under a folder. Nobody else may be writing there."""
    for path in folder.rglob(".*.[0-9]*.partial"):
        path.unlink(missing_ok=True)
