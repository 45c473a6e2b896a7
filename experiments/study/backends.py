"""A report's warning that the times which it compares were taken on different back ends."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from gnnattn.experiments.study import evaluations
from gnnattn.experiments.study.rows import DONE, Row
from gnnattn.runtime.tables import markdown_text

HEADING = "**Different back ends**"
_UNKNOWN = "not recorded"


def of_evaluations(tables: Mapping[str, evaluations.Results]) -> list[str]:
    """The paragraphs to put above some tables of `evaluate`: one, or none."""
    used = []
    for name, table in tables.items():
        backends = {result.backend for result in table.values()} - {""}
        used += [(backend, name) for backend in sorted(backends) or [_UNKNOWN]]
    return _warning("seconds, and coverage under a time limit,", used) if len(tables) > 1 else []


def of_runs(rows: Sequence[Row]) -> list[str]:
    """The same for runs, with a paragraph for their training and one for their tests."""
    done = [row for row in rows if row["status"] == DONE]
    trained = [(row.get("train_backend", _UNKNOWN), row["variant"]) for row in done if "train_seconds" in row]
    tested = [(row.get("test_backend", _UNKNOWN), row["variant"]) for row in done if "test_seconds" in row]
    return [*_warning("training times", trained), *_warning("test times, and coverage under a time limit,", tested)]


def _warning(what: str, used: Iterable[tuple[str, str]]) -> list[str]:
    """`used` has pairs of a back end and the name of what ran on it."""
    names: dict[str, list[str]] = {}
    for backend, name in dict.fromkeys(used):
        names.setdefault(backend, []).append(name)
    if len(names) < 2:
        return []
    listed = "; ".join(f"{backend}: {', '.join(own)}" for backend, own in names.items())
    return [f"{HEADING} ({markdown_text(listed)}). The {what} compare those as well as the models."]
