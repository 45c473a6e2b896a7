"""What the files of earlier releases mean today. All code that knows of an old format is here."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

Fields = Mapping[str, Any]
_EARLIER_PRESETS: dict[str, Fields] = {  # The settings that they had, and no longer have.
    "compgcn": {"message_weights": "directed"},
    "graph_transformer": {"attention_score": "dot", "shared_rounds": True},
}


def checksum_covers_header(header: Fields) -> bool:
    """In version 1 of models and datasets, it covers the arrays alone."""
    return header["format_version"] != 1


def model_header(header: Fields) -> dict[str, Any]:
    """Version 1 has no plugins. The `warm_rounds` of version 2 is not read, as every state now starts cold."""
    return {"plugins": {}, **header}


def config_fields(fields: Fields) -> dict[str, Any]:
    """A stored configuration, or settings that include one.

    Without a normaliser, attention had the softmax. Before version 4, an update of the user's got the further inputs as
    a part of its aggregate, and there were no processors or vectors of features.
    """
    is_custom = fields.get("update", "mlp") not in ("mlp", "linear", "transformer")
    context = "aggregate" if is_custom else "change"
    added = {"processor": "rounds", "object_feature_width": 0, "atom_feature_width": 0}
    return {"attention_normaliser": "softmax", "update_context": context, **added, **fields}


def dataset_is_sound(header: Fields, *, has_axioms: bool, wants_planner: bool) -> bool:
    """Version 1 may have misjudged derived predicates, and taken a planner's refusal for a hard problem."""
    if header["format_version"] > 1:
        return True
    return not has_axioms and not (wants_planner and not header["labels"])


def dataset_has_values(header: Fields) -> bool:
    """Before version 3, the values of the functions that costs use are only in the problem's file."""
    return header["format_version"] >= 3


def run_settings(version: int, settings: Fields) -> dict[str, Any]:
    """Those in run.json. Version 1 had no optimiser, initial model or plans, and 2 no tables, numbers or SOAP.

    Before version 4, a run's rounds and batches were those of one core, and it derived no smaller problems.
    """
    added: dict[str, Any] = {"optimizer": None, "init": None, "plans": None} if version < 2 else {}
    added |= {"tables": [], "numbers": False} if version < 3 else {}
    return {"soap_every": 0, "scale": 1, "smaller_problems": 0, **added, **config_fields(settings)}


def checkpoint(
    arrays: Fields, record: Fields, validations: int, minutes: float | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Before version 3 a run had a phase for each validation, and `best` was chosen among them and not an average.

    A stopped run goes on from its newest weights, with each phase's labels as those of a round. Before version 4 the
    batches had a `capacity` for each relation, which is chosen anew, and a finished run did not record its limit,
    which is the `minutes` that its work folder had.
    """
    if "phase" in record:
        finished = record["phase"] == validations
        best = arrays["best" if finished else "weights"]
        kept = {name: record[name] for name in ("step", "metrics", "pending", "seconds")}
        arrays = {**arrays, "best": best, "acting": best}
        record = kept | {"round": record["phase"], "round_start": record["step"], "finished": finished}
    return dict(arrays), {"minutes": minutes} | {name: value for name, value in record.items() if name != "capacity"}


def config_changes(recorded: Fields) -> dict[str, Any]:
    """The settings of a model that a run with the `recorded` ones keeps, though their default has changed."""
    return {"update_context": config_fields(recorded)["update_context"]} if recorded else {}


def preset_changes(name: str, recorded: Fields) -> dict[str, Any]:
    """What turns today's preset into the one that a run with the `recorded` settings meant by its name."""
    earlier = _EARLIER_PRESETS.get(name, {})
    return {field: value for field, value in earlier.items() if recorded.get(field) == value}


def stored_result(record: Fields) -> Fields:
    """A result of `sweep` or `suite`. Before 0.4.0 a suite's had no version, and its settings were one text."""
    if "stamp" not in record:
        return record
    inputs, limits = json.loads(record["stamp"])
    row = {"tests": record.get("tests", list(record["rows"])), "outcomes": record["rows"]}
    return {"format_version": 1, "settings": {"inputs": inputs, "limits": limits}, "row": row}


def sweep_settings(settings: Fields) -> dict[str, Any]:
    """The settings in row.json. The first sweeps had no teacher or limit on evaluations, and labelled their tests."""
    return {"teacher": None, "test_evaluations": None, "test_labels": True, "test_at": [], **config_fields(settings)}
