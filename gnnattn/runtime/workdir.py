"""Claiming a work folder: one live run at a time, and only with the settings that it was started with."""

from __future__ import annotations

import contextlib
import json
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

from gnnattn.runtime import archive, files
from gnnattn.runtime.errors import InputError

FORMAT_VERSION = 1
_RUN, _FLAGS = "run.json", "flags.txt"
_FREE_TO_CHANGE = ("checkpoint_every",)


def recorded(folder: pathlib.Path) -> dict[str, Any] | None:
    """The settings of the run in `folder`, if there is one. A run that stopped before it made anything is none."""
    path = folder / _RUN
    if not os.path.exists(path):
        return None
    try:
        run = json.loads(path.read_text())
        version, settings = run["format_version"], dict(run["settings"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path}: damaged, or not the record of a gnnattn run") from None
    archive.check_version(path, "work folder", version, FORMAT_VERSION)
    return settings if files.visible(folder) - {_RUN, _FLAGS} else None


@contextlib.contextmanager
def claim(folder: pathlib.Path, settings: Mapping[str, Any], flags: str) -> Iterator[None]:
    """Holds the folder's lock, and ties the folder to the settings.

    Args:
      settings: everything that the result depends on. A setting that an older run did not record is not compared.
      flags: the same as a flagfile.
    """
    files.make_folder(folder)
    if files.visible(folder) and not (folder / _RUN).exists():
        raise InputError(f"--workdir={folder}: this folder exists and holds other files; choose a new or empty one")
    with files.locked(folder, busy=f"--workdir={folder}: another run is using this folder"):
        if (before := recorded(folder)) is None:
            run = {"format_version": FORMAT_VERSION, "settings": settings}
            files.write_atomically(folder / _RUN, json.dumps(run, indent=1) + "\n")
        elif changed := [
            f"--{name} was {before[name]} and is now {now}"
            for name, now in settings.items()
            if before.get(name, now) != now and name not in _FREE_TO_CHANGE
        ]:
            raise InputError(f"--workdir={folder} holds a run with other settings: {'; '.join(changed)}")
        if before is None or not (folder / _FLAGS).exists():
            files.write_atomically(folder / _FLAGS, flags)
        files.remove_partials(folder)
        yield
