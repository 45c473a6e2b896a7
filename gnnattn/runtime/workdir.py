"""A run's work folder: the names of its files, and the claim that ties it to one live run and its settings."""

from __future__ import annotations

import contextlib
import json
import os
import pathlib
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from gnnattn.runtime import archive, buckets, files, locks, migrations
from gnnattn.runtime.errors import InputError

FORMAT_VERSION = 4
MODEL_FILE = "model.safetensors"
FREE_TO_CHANGE = ("actors", "checkpoint_every", "backend", "memory_limit", "steps_per_call")


class WorkFolder:
    """The paths of one run. Making the object touches no file."""

    def __init__(self, path: files.PathLike, mirror: buckets.Mirror | None = None) -> None:
        self.path = pathlib.Path(path)
        self._mirror = mirror
        self.record = self.path / "run.json"
        self.flags = self.path / "flags.txt"
        self.model = self.path / MODEL_FILE
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.labels = self.path / "labels"
        self.validation_labels = self.labels / "validation.safetensors"

    def __str__(self) -> str:
        return self._mirror.url if self._mirror else str(self.path)

    def publish(self) -> None:
        """Returns once other processes can see what has been written."""
        if self._mirror:
            self._mirror.push()

    def refresh_labels(self) -> None:
        """Makes those that the writer has published visible here."""
        if self._mirror and not self._mirror.is_owner:
            self._mirror.pull(self.labels.name)

    def phase_labels(self, phase: int) -> pathlib.Path:
        """The labels that are new in a phase. Those of phase 0 are written last of all that labelling writes."""
        return self.labels / f"{phase}.safetensors"

    @property
    def is_run(self) -> bool:
        return os.path.isfile(self.record)

    def owns(self, path: pathlib.Path) -> bool:
        """Whether a path is, or is under, one that the run writes."""
        own = self.record, self.flags, self.model, self.metrics, self.checkpoints, self.labels, self.path / locks.FILE
        return any(map(path.is_relative_to, own))

    def recorded(self) -> dict[str, Any] | None:
        """The settings of the run, if there is one. A run that stopped before it made anything is none."""
        if not os.path.exists(self.record):
            return None
        try:
            run = json.loads(self.record.read_text())
            version = run["format_version"]
            settings = dict(run["settings"])
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.record}: damaged, or not the record of a gnnattn run") from None
        archive.check_version(self.record, "work folder", version, FORMAT_VERSION)
        settings = migrations.run_settings(version, settings)
        return settings if files.visible(self.path) - {self.record.name, self.flags.name} else None

    def logged(self) -> list[dict[str, Any]]:
        """The lines of metrics. There are none if their file is missing or damaged."""
        try:
            lines = [dict(json.loads(line)) for line in self.metrics.read_text().splitlines()]
        except (OSError, ValueError, TypeError):
            return []
        return lines if all("step" in line for line in lines) else []

    @contextlib.contextmanager
    def claim(self, settings: Mapping[str, Any], flags: str) -> Iterator[None]:
        """Holds the folder's lock, and ties the folder to the settings.

        Args:
          settings: everything that the result depends on. One that the run did not record is not compared.
          flags: the same as a flagfile.
        """
        files.make_folder(self.path)
        if files.visible(self.path) and not self.record.exists():
            raise InputError(f"workdir={self}: this folder exists and holds other files; choose a new or empty one")
        with locks.locked(self.path, busy=f"workdir={self}: another run is using this folder"):
            before = self.recorded()
            longer = self._longer_limits(before, settings) if before else {}
            if before and (changes := _changes(before | longer, settings)):
                raise InputError(f"workdir={self} holds a run with other settings: {'; '.join(changes)}")
            if before is None or longer:
                run = {"format_version": FORMAT_VERSION, "settings": settings}
                files.write_atomically(self.record, json.dumps(run, indent=1) + "\n")
            if before is None or longer or not self.flags.exists():
                files.write_atomically(self.flags, flags)
            files.remove_partials(self.path)
            if self._mirror:
                self._mirror.take_over()
            yield

    def _longer_limits(self, before: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
        """The limits that have changed, if the run could have had them from its start, and has a checkpoint."""
        if self.model.exists() and not (self.checkpoints.is_dir() and files.visible(self.checkpoints)):
            return {}
        last = (self.logged() or [{}])[-1]
        reached = {"steps": last.get("step", 0), "max_minutes": last.get("seconds", 0) / 60}
        changed = {name: settings.get(name) for name in reached if settings.get(name) != before.get(name)}
        are_longer = all(now is None or now >= (before.get(name) or reached[name]) for name, now in changed.items())
        return changed if are_longer else {}


@contextlib.contextmanager
def opened(place: files.PathLike | None) -> Iterator[WorkFolder]:
    """The work folder at a path or in a bucket, or else a temporary one."""
    if place is None:
        with tempfile.TemporaryDirectory() as name:
            yield WorkFolder(name)
    elif buckets.is_remote(place):
        with buckets.mirrored(os.fspath(place)) as mirror:
            yield WorkFolder(mirror.local, mirror)
    else:
        yield WorkFolder(buckets.on_disk(place))


def _changes(before: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    return [
        f"--{name} was {before[name]} and is now {now}"
        for name, now in settings.items()
        if before.get(name, now) != now and name not in FREE_TO_CHANGE
    ]
