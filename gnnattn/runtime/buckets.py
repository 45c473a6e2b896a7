"""A folder in a bucket, through fsspec: work goes on in a local copy, whose changes are uploaded as they come.

A bucket has no locks and no renames, but it replaces a whole object at once.

So a live run rewrites the object `.owner` every 5 s, and a second run that sees this is refused. After a kill, the next
run waits for 30 s of silence and takes over; on the same machine it need not wait. A run that wakes after it was
replaced uploads nothing more. Two runs that start in the same instant may both begin, but only one goes on.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import pathlib
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from gnnattn.runtime import files, locks
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

BEAT_SECONDS, LEASE_SECONDS = 5.0, 30.0  # A live run rewrites `_OWNER` this often; one silent for this long is dead.
_OWNER = ".owner"  # The name of the last run to have worked here, then a count of its beats, or `_ENDED`.
_ENDED = "ended"
_MARKS = {_OWNER, "run.json", "results.csv"}  # A folder of ours has one of these.
_SEAL = "checkpoint.json"  # A checkpoint's folder is whole if and only if it has this.
_UNFINISHED = {"partial", "removed"}  # Folders beside the checkpoints.
_SECONDS = 2.0  # Between uploads. Cloud Storage allows one write a second to a name.
_log = logging.getLogger("gnnattn")


class Superseded(InputError):
    """This run was silent for so long that another has taken its folder."""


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


def is_remote(place: PathLike) -> bool:
    """Whether `place` is a URL of anything but this machine's own file system."""
    return files.is_url(place) and not os.fspath(place).startswith(("file://", "local://"))


def on_disk(place: PathLike) -> pathlib.Path:
    """The path of a place that is not remote."""
    return pathlib.Path(_open(os.fspath(place))[1] if files.is_url(place) else place)


def read(url: str, name: str) -> bytes:
    """The object at `url`, or if that is a folder, its object `name`."""
    system, root = _open(url)
    with _reporting(url):
        system.invalidate_cache()
        return system.cat_file(root if system.isfile(root) else f"{root}/{name}")


class Mirror:
    """A bucket's folder and its copy in `local`. The run is named after `scratch`, which is locked while it lives."""

    def __init__(self, url: str, scratch: pathlib.Path) -> None:
        self.url = url
        self.local = files.make_folder(scratch / "copy")
        self.is_owner = False
        self._system, self._root = _open(url)
        self._name = scratch.name
        self._beats = itertools.count()
        self._known: dict[str, object] = {}  # What the bucket has, and each file's `_stamp` when it was the same here.
        self._busy = threading.Lock()
        with _reporting(url):
            self._first_owner = self._owner()

    def pull(self, under: str = "") -> None:
        """Downloads what is new, or all that is `under` a name. Half a checkpoint is left, to be removed by `push`."""
        with self._busy, _reporting(self.url):
            self._system.invalidate_cache()
            start = self._root.lstrip("/") + "/"
            found = (name.lstrip("/") for name in self._system.find(f"{self._root}/{under}".rstrip("/")))
            names = {name.removeprefix(start) for name in found if name.startswith(start) and not name.endswith("/")}
            if names and not under and names.isdisjoint(_MARKS):
                raise InputError(f"workdir={self.url}: this folder holds other files; choose a new or empty one")
            for name in sorted(filter(_is_kept, names if under else names - self._known.keys())):
                self._known[name] = None
                if (checkpoint := _checkpoint_of(name)) is None or f"{checkpoint}/{_SEAL}" in names:
                    files.write_atomically(self.local / name, self._system.cat_file(f"{self._root}/{name}"))
                    self._known[name] = _stamp(self.local / name)

    def _owner(self) -> list[str]:
        """The words of `_OWNER`."""
        try:
            return self._system.cat_file(f"{self._root}/{_OWNER}").decode(errors="replace").split()
        except FileNotFoundError:
            return []

    def _check_owner(self) -> None:
        if self._owner()[:1] != [self._name]:
            raise Superseded(f"workdir={self.url}: another run has taken this folder over")

    def _upload(self, name: str, data: bytes) -> None:
        path = f"{self._root}/{name}"
        try:
            self._system.pipe_file(path, data)
        except FileNotFoundError:  # A file system such as SFTP has real folders, which must be made.
            if not self._system.exists(re.sub(r"(?<=[^/])/.*", "", path)):  # But a missing bucket must not be.
                raise
            self._system.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._system.pipe_file(path, data)

    def take_over(self) -> None:
        """From now on this copy is uploaded. Refuses a folder in which another run has been alive since `pull`."""
        busy = f"workdir={self.url}: another run is using this folder"
        deadline = time.monotonic() + _patience(self._first_owner, busy)
        with _reporting(self.url):
            while self._owner() == self._first_owner:
                if time.monotonic() >= deadline:
                    self._upload(_OWNER, self._name.encode())
                    self.is_owner = True
                    break
                time.sleep(BEAT_SECONDS / 5)
        if not self.is_owner:
            raise InputError(busy)
        self.pull()

    def beat(self, *, last: bool = False) -> None:
        """Shows that this run is alive, or that it has ended."""
        if self.is_owner:
            with _reporting(self.url):
                self._check_owner()
                self._upload(_OWNER, f"{self._name} {_ENDED if last else next(self._beats)}".encode())

    def push(self) -> None:
        """Uploads the changes in the order that they were made, and then removes what is gone."""
        with self._busy, _reporting(self.url):
            here = self._scan()
            changed = [name for name, stamp in here.items() if self._known.get(name) != stamp]
            gone = self._known.keys() - here.keys()
            if not (self.is_owner and (changed or gone)):
                return
            self._check_owner()
            for name in sorted(changed, key=lambda name: (here[name][0], name.endswith(_SEAL))):
                try:
                    data = (self.local / name).read_bytes()
                except FileNotFoundError:  # The run has moved on, and the next upload has what replaced it.
                    return
                self._upload(name, data)
                self._known[name] = here[name]
            for name in sorted(gone, key=lambda name: not name.endswith(_SEAL)):
                with contextlib.suppress(FileNotFoundError):
                    self._system.rm_file(f"{self._root}/{name}")
                del self._known[name]

    def _scan(self) -> dict[str, tuple[int, ...]]:
        """Scans until two scans agree, as a folder may be renamed during one."""
        before = None
        now = dict[str, tuple[int, ...]]()
        while now != before:
            before = now
            now = {}
            for folder, _, names in os.walk(self.local):
                for path in (pathlib.Path(folder, name) for name in names):
                    if _is_kept(name := path.relative_to(self.local).as_posix()):
                        with contextlib.suppress(FileNotFoundError):
                            now[name] = _stamp(path)
        return now


def _patience(owner: list[str], busy: str) -> float:
    """How long the folder's last run must be silent to count as dead. On its own machine, its lock tells at once."""
    if not owner or owner[-1] == _ENDED:
        return 0.0
    scratch = os.path.join(tempfile.gettempdir(), owner[0])
    if re.fullmatch(r"gnnattn-\w+", owner[0]) and os.access(scratch, os.W_OK):
        with locks.locked(scratch, busy=busy):
            return 0.0
    _log.info(f"the last run here has not ended; waiting up to {LEASE_SECONDS:g} s to see whether it is alive")
    return LEASE_SECONDS


def _stamp(path: pathlib.Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size, status.st_ino


def _checkpoint_of(name: str) -> str | None:
    parts = name.split("/")
    places = [i for i, part in enumerate(parts[:-2]) if part == "checkpoints"]
    return "/".join(parts[: places[-1] + 2]) if places else None


def _is_kept(name: str) -> bool:
    """Not a lock, a file or checkpoint that is being written, or a name that would lead out of the folder."""
    parts = name.split("/")
    checkpoint = _checkpoint_of(name) or ""
    transient = parts[-1] in (_OWNER, locks.FILE) or (parts[-1].startswith(".") and name.endswith(".partial"))
    return not (transient or {"", ".."}.intersection(parts) or checkpoint.rpartition("/")[2] in _UNFINISHED)


@contextlib.contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `action` in a thread every so many seconds while the block runs, and warns when it begins to fail."""
    ended = threading.Event()

    def repeat() -> None:
        failing = False
        while not ended.wait(seconds):
            try:
                action()
                failing = False
            except Superseded as error:
                _log.warning(f"warning: {error}")
                return
            except InputError as error:
                if not failing:
                    _log.warning(f"warning: {error}; the upload will be tried again")
                failing = True

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextlib.contextmanager
def mirrored(url: str) -> Iterator[Mirror]:
    """A fresh copy. Once it has taken over, it is uploaded every few seconds and at the end, however the block ends."""
    with contextlib.ExitStack() as stack:  # It unwinds from the last line to the first.
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix=f"gnnattn-{uuid.uuid4().hex}"))
        stack.enter_context(locks.locked(scratch))
        mirror = Mirror(url, pathlib.Path(scratch))
        mirror.pull()
        stack.callback(_release, mirror)
        stack.enter_context(_repeating(mirror.beat, BEAT_SECONDS))  # In a thread of its own, as an upload may be long.
        stack.callback(mirror.push)
        stack.enter_context(_repeating(mirror.push, _SECONDS))
        try:
            yield mirror
        except InputError as error:
            raise InputError(str(error).replace(str(mirror.local), url)) from None


def _release(mirror: Mirror) -> None:
    with contextlib.suppress(InputError):  # At worst, the next run waits for the lease to end.
        mirror.beat(last=True)


@contextlib.contextmanager
def owned(folder: PathLike) -> Iterator[pathlib.Path]:
    """The folder itself, or if it is in a bucket, a copy that has taken it over."""
    if not is_remote(folder):
        yield on_disk(folder)
        return
    with mirrored(os.fspath(folder)) as mirror:
        mirror.take_over()
        yield mirror.local
