"""How `sweep` and `suite` keep a result: in a file of its own, with the settings that it depends on."""

from __future__ import annotations

import json
import pathlib
from typing import Any, NamedTuple

from gnnattn.runtime import archive, files, migrations
from gnnattn.runtime.errors import InputError

FORMAT_VERSION = 1


class Stored(NamedTuple):
    """A result. It stands for as long as its `settings` do, so a resumed command need not work for it again."""

    settings: dict[str, Any]
    row: dict[str, Any]


def read(path: pathlib.Path) -> Stored | None:
    """None if there is no such file."""
    if not path.exists():
        return None
    try:
        record = migrations.stored_result(json.loads(path.read_text()))
        version = record["format_version"]
        stored = Stored(settings=dict(record["settings"]), row=dict(record["row"]))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path}: damaged; remove it to do that work again") from None
    archive.check_version(path, "run record", version, FORMAT_VERSION)
    return stored


def write(path: pathlib.Path, stored: Stored) -> None:
    files.write_atomically(path, json.dumps({"format_version": FORMAT_VERSION, **stored._asdict()}))
