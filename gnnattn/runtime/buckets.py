"""A folder in a bucket, through fsspec: work goes on in a local copy, whose changes are uploaded as they come.

A bucket has no locks and no renames, but it replaces a whole object at once. docs/jobs.md says what follows from that.
"""

from __future__ import annotations

import contextlib
import logging
import os
import pathlib
import tempfile
import threading
import uuid
from collections.abc import Iterator
from typing import Any

from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

_OWNER = ".owner"  # Names the last run to have started here.
_MARKS = {_OWNER, "run.json", "results.csv"}  # A folder of ours has one of these.
_SEAL = "checkpoint.json"  # A checkpoint's folder is whole if and only if it has this.
_UNFINISHED = {"partial", "removed"}  # Folders beside the checkpoints.
_SECONDS = 2.0  # Between uploads. Cloud Storage allows one write a second to a name.
_log = logging.getLogger("gnnattn")


class Superseded(InputError):
    """Another run has started in the same folder."""


@contextlib.contextmanager
def _reporting(url: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each file system has exceptions of its own.
        cause = "no such file or bucket" if isinstance(error, FileNotFoundError) else str(error) or repr(error)
        raise InputError(f"{url}: {cause}") from None


def _open(url: str) -> tuple[Any, str]:
    import fsspec

    with _reporting(url):
        system, root = fsspec.url_to_fs(url)
    return system, root.rstrip("/")


def read(url: str, name: str) -> bytes:
    """The object at `url`, or if that is a folder, its object `name`."""
    system, root = _open(url)
    with _reporting(url):
        system.invalidate_cache()
        return system.cat_file(root if system.isfile(root) else f"{root}/{name}")


class Mirror:
    """A bucket's folder and its copy in `local`."""

    def __init__(self, url: str, local: pathlib.Path) -> None:
        self.url, self.local = url, local
        self._system, self._root = _open(url)
        self._known: dict[str, object] = {}  # What the bucket has, and each file's `_stamp` when it was the same here.
        self._token: bytes | None = None
        self._busy = threading.Lock()

    def pull(self, under: str = "") -> None:
        """Downloads what is new, or all that is `under` a name. Half a checkpoint is left, to be removed by `push`."""
        with self._busy, _reporting(self.url):
            self._system.invalidate_cache()
            start = self._root.lstrip("/") + "/"
            found = (name.lstrip("/") for name in self._system.find(f"{self._root}/{under}".rstrip("/")))
            names = {name.removeprefix(start) for name in found if name.startswith(start) and not name.endswith("/")}
            if names and not under and names.isdisjoint(_MARKS):
                raise InputError(f"--workdir={self.url}: this folder holds other files; choose a new or empty one")
            for name in sorted(filter(_is_kept, names if under else names - self._known.keys())):
                self._known[name] = None
                if (checkpoint := _checkpoint_of(name)) is None or f"{checkpoint}/{_SEAL}" in names:
                    files.write_atomically(self.local / name, self._system.cat_file(f"{self._root}/{name}"))
                    self._known[name] = _stamp(self.local / name)

    def take_over(self) -> None:
        """From now on this copy is uploaded, and that of any earlier run is not."""
        with self._busy, _reporting(self.url):
            self._system.pipe_file(f"{self._root}/{_OWNER}", token := uuid.uuid4().hex.encode())
            self._token = token
        self.pull()

    @property
    def is_owner(self) -> bool:
        return self._token is not None

    def push(self) -> None:
        """Uploads the changes in the order that they were made, and then removes what is gone."""
        with self._busy, _reporting(self.url):
            here = self._scan()
            changed = [name for name, stamp in here.items() if self._known.get(name) != stamp]
            gone = self._known.keys() - here.keys()
            if self._token is None or not (changed or gone):
                return
            if self._system.cat_file(f"{self._root}/{_OWNER}") != self._token:
                raise Superseded(f"--workdir={self.url}: another run has taken this folder over")
            for name in sorted(changed, key=lambda name: (here[name][0], name.endswith(_SEAL))):
                try:
                    data = (self.local / name).read_bytes()
                except FileNotFoundError:  # The run has moved on, and the next upload has what replaced it.
                    return
                self._system.pipe_file(f"{self._root}/{name}", data)
                self._known[name] = here[name]
            for name in sorted(gone, key=lambda name: not name.endswith(_SEAL)):
                with contextlib.suppress(FileNotFoundError):
                    self._system.rm_file(f"{self._root}/{name}")
                del self._known[name]

    def _scan(self) -> dict[str, tuple[int, ...]]:
        """Scans until two scans agree, as a folder may be renamed during one."""
        before, now = None, dict[str, tuple[int, ...]]()
        while now != before:
            before, now = now, {}
            for folder, _, names in os.walk(self.local):
                for path in (pathlib.Path(folder, name) for name in names):
                    if _is_kept(name := path.relative_to(self.local).as_posix()):
                        with contextlib.suppress(FileNotFoundError):
                            now[name] = _stamp(path)
        return now


def _stamp(path: pathlib.Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size, status.st_ino


def _checkpoint_of(name: str) -> str | None:
    parts = name.split("/")
    places = [i for i, part in enumerate(parts[:-2]) if part == "checkpoints"]
    return "/".join(parts[: places[-1] + 2]) if places else None


def _is_kept(name: str) -> bool:
    """Not a lock, a file or checkpoint that is being written, or a name that would lead out of the folder."""
    parts, checkpoint = name.split("/"), _checkpoint_of(name) or ""
    transient = parts[-1] in (_OWNER, ".lock") or (parts[-1].startswith(".") and name.endswith(".partial"))
    return not (transient or {"", ".."}.intersection(parts) or checkpoint.rpartition("/")[2] in _UNFINISHED)


@contextlib.contextmanager
def mirrored(url: str) -> Iterator[Mirror]:
    """A fresh copy. Once it has taken over, it is uploaded every few seconds and at the end, however the block ends."""
    ended, superseded = threading.Event(), list[Superseded]()

    def keep_uploading() -> None:
        failing = False
        while not (superseded or ended.wait(_SECONDS)):
            try:
                mirror.push()
                failing = False
            except Superseded as error:
                _log.warning(f"warning: {error}")
                superseded.append(error)
            except InputError as error:
                if not failing:
                    _log.warning(f"warning: {error}; the upload will be tried again")
                failing = True

    with tempfile.TemporaryDirectory(prefix="gnnattn-") as folder:
        mirror = Mirror(url, pathlib.Path(folder))
        mirror.pull()
        (thread := threading.Thread(target=keep_uploading, daemon=True)).start()
        try:
            yield mirror
        except InputError as error:
            raise InputError(str(error).replace(folder, url)) from None
        finally:
            ended.set()
            thread.join()
            mirror.push()


@contextlib.contextmanager
def owned(folder: PathLike) -> Iterator[pathlib.Path]:
    """The folder itself, or if it is in a bucket, a copy that has taken it over."""
    if not files.is_url(folder):
        yield pathlib.Path(folder)
        return
    with mirrored(os.fspath(folder)) as mirror:
        mirror.take_over()
        yield mirror.local
