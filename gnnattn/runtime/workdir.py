"""A run's work folder: the names of its files, and the claim that ties it to one live run and its settings."""

from __future__ import annotations

import contextlib
import json
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

from gnnattn.runtime import archive, files
from gnnattn.runtime.errors import InputError

FORMAT_VERSION = 2
FREE_TO_CHANGE = ("checkpoint_every", "backend", "memory_limit")
_IN_VERSION_1 = {"optimizer": None, "init": None, "plans": None}  # No run could have these.


class WorkFolder:
    """The paths of one run. Making the object touches no file."""

    def __init__(self, path: files.PathLike) -> None:
        self.path = pathlib.Path(path)
        self.record = self.path / "run.json"
        self.flags = self.path / "flags.txt"
        self.model = self.path / "model.safetensors"
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.labels = self.path / "labels"
        self.validation_labels = self.labels / "validation.safetensors"

    def __str__(self) -> str:
        return str(self.path)

    def phase_labels(self, phase: int) -> pathlib.Path:
        """The labels that are new in a phase. Those of phase 0 are written last of all that labelling writes."""
        return self.labels / f"{phase}.safetensors"

    @property
    def is_run(self) -> bool:
        return os.path.isfile(self.record)

    def recorded(self) -> dict[str, Any] | None:
        """The settings of the run, if there is one. A run that stopped before it made anything is none."""
        if not os.path.exists(self.record):
            return None
        try:
            run = json.loads(self.record.read_text())
            version, settings = run["format_version"], dict(run["settings"])
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.record}: damaged, or not the record of a gnnattn run") from None
        archive.check_version(self.record, "work folder", version, FORMAT_VERSION)
        settings = _IN_VERSION_1 | settings if version == 1 else settings
        return settings if files.visible(self.path) - {self.record.name, self.flags.name} else None

    @contextlib.contextmanager
    def claim(self, settings: Mapping[str, Any], flags: str) -> Iterator[None]:
        """Holds the folder's lock, and ties the folder to the settings.

        Args:
          settings: everything that the result depends on. One that the run did not record is not compared.
          flags: the same as a flagfile.
        """
        files.make_folder(self.path)
        if files.visible(self.path) and not self.record.exists():
            raise InputError(f"--workdir={self}: this folder exists and holds other files; choose a new or empty one")
        with files.locked(self.path, busy=f"--workdir={self}: another run is using this folder"):
            if (before := self.recorded()) is None:
                run = {"format_version": FORMAT_VERSION, "settings": settings}
                files.write_atomically(self.record, json.dumps(run, indent=1) + "\n")
            elif changes := _changes(before, settings):
                raise InputError(f"--workdir={self} holds a run with other settings: {'; '.join(changes)}")
            if before is None or not self.flags.exists():
                files.write_atomically(self.flags, flags)
            files.remove_partials(self.path)
            yield


def _changes(before: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    return [
        f"--{name} was {before[name]} and is now {now}"
        for name, now in settings.items()
        if before.get(name, now) != now and name not in FREE_TO_CHANGE
    ]
