"""What the files of earlier releases mean today. All code that knows of an old format is here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Fields = Mapping[str, Any]


def checksum_covers_header(header: Fields) -> bool:
    """In version 1 of models and datasets, it covers the arrays alone."""
    return header["format_version"] != 1


def model_header(header: Fields) -> dict[str, Any]:
    """Version 1 has no plugins and no warm starts."""
    return {"plugins": {}, "warm_rounds": 0, **header}


def dataset_is_sound(header: Fields, *, has_axioms: bool, wants_planner: bool) -> bool:
    """Version 1 may have misjudged derived predicates, and taken a planner's refusal for a hard problem."""
    if header["format_version"] > 1:
        return True
    return not has_axioms and not (wants_planner and not header["labels"])


def run_settings(version: int, settings: Fields) -> dict[str, Any]:
    """The settings in run.json. No run of version 1 could have an optimiser, an initial model or plans."""
    if version == 1:
        return {"optimizer": None, "init": None, "plans": None, **settings}
    return dict(settings)


def preset_changes(name: str, recorded: Fields) -> dict[str, Any]:
    """What turns today's preset into the one that a run with the `recorded` settings meant by its name."""
    if name == "compgcn" and recorded.get("message_weights") == "directed":
        return {"message_weights": "directed"}
    return {}


def sweep_settings(settings: Fields) -> dict[str, Any]:
    """The settings in row.json. The first sweeps had no limit on evaluations, and always labelled their tests."""
    return {"test_evaluations": None, "test_labels": True, **settings}
