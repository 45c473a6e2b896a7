"""The table of a sweep, with a row for each run, and the same rows from work folders of `train`.

  variant                 With `@STEP`, a run's model at a step of `test_at`. It has only the results of its test.
  status, detail          `done`, or why not.
  *_error                 The mean of |V − V*| on 512 states. *_constant_error is that of the best constant.
  solved, coverage        Test results of the policy alone, or of greedy descent on V. Plans are not shortened.
  *progress               With a teacher, the means over the test and the validation problems. There are then no errors.
  test_objects, _costs    Each problem's size, and its plan's cost or `inf`. test_optimal is its optimal cost or `nan`.
  *_seconds               Times, with compilation apart. A resumed run has no training time.
  *_backend               What ran the network: `native` or `jax`.
  curve_*, sample_*       The learning curve, and 32 pairs of V* and V. tuning_* has the rates that were tried.

A list is one cell, with spaces. A measure that an earlier release did not record is blank.
"""

from __future__ import annotations

import json
import math
import pathlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gnnattn.experiments.study.store import FORMAT_VERSION
from gnnattn.runtime import archive, csv_files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workdir import WorkFolder

FILE_NAME = "results.csv"
DONE = "done"
Row = dict[str, Any]

_TEXTS = ("variant", "domain", "seed", "status")
_NUMBERS = (
    "parameters",
    "steps",
    "learning_rate",
    "train_error",
    "validation_error",
    "test_error",
    "train_constant_error",
    "test_constant_error",
    "solved",
    "problems",
    "coverage",
    "timed_out",
    "progress",
    "validation_progress",
    "train_seconds",
    "train_cpu_seconds",
    "compile_seconds",
    "test_seconds",
)
# The lists of one of these have the same length.
_LISTS = (
    ("test_objects", "test_costs", "test_optimal"),
    ("curve_steps", "curve_errors"),
    ("sample_optimal", "sample_values"),
    ("tuning_rates", "tuning_errors"),
)
BACKENDS = ("train_backend", "test_backend")  # Blank in the sweeps of releases before 0.4.0.
COLUMNS = (
    *_TEXTS,
    *_NUMBERS,
    *(name for names in _LISTS for name in names),
    "groups",
    "detail",
    *BACKENDS,
    "format_version",
)
_FINITE = ("steps", "test_objects", "curve_steps", "sample_optimal", "train_seconds", "train_cpu_seconds")
_CURVE_POINTS = 20


def write(path: PathLike, rows: Iterable[Row]) -> None:
    """A list is one cell, with spaces between its items."""

    def cell(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return " ".join(str(cell(name, item)) for item in value)
        if isinstance(value, float):
            return f"{value:.15g}" if name in _LISTS[0] else f"{value:.4g}"
        return value

    table = ({name: cell(name, value) for name, value in row.items()} for row in rows)
    csv_files.write(path, COLUMNS, ({**row, "format_version": FORMAT_VERSION} for row in table))


def read(path: PathLike) -> list[Row]:
    """Reads a table. Only variant, domain and seed are required; a blank cell is a missing key."""
    header = csv_files.header(path)
    for name in _TEXTS[:3]:
        if name not in header:
            raise InputError(f"{path}: not a sweep's table: it has no column {name}")
    return [_parse(place, cells) for place, cells in csv_files.read(path)]


def _parse(place: str, cells: dict[str, str]) -> Row:
    for name in _TEXTS[:3]:
        if not cells[name].strip():
            raise InputError(f"{place}: this row has no {name}")
    row: Row = {"status": DONE, **{name: text for name, text in cells.items() if text.strip() and name in COLUMNS}}
    version = row.get("format_version", "1")
    archive.check_version(place, "table", int(version) if version.isdecimal() else None, FORMAT_VERSION)
    lists = {name for names in _LISTS for name in names}
    for name in row.keys() & {*_NUMBERS, *lists}:
        try:
            row[name] = [float(x) for x in row[name].lstrip("'").split()] if name in lists else float(row[name])
            if name in _FINITE and not (np.size(row[name]) and np.isfinite(row[name]).all()):
                raise ValueError
        except ValueError:
            raise InputError(f"{place}: {name} is {row[name]!r}, not a number") from None
    for names in _LISTS:
        if len({len(row.get(name, ())) for name in names}) > 1:
            raise InputError(f"{place}: {' and '.join(names)} differ in length")
    return row | {"groups": row.get("groups", "").split()}


def split(rows: Iterable[Row], column: str) -> dict[str, list[Row]]:
    """The rows for each value of a column, in order of first appearance."""
    parts: dict[str, list[Row]] = {}
    for row in rows:
        parts.setdefault(row[column], []).append(row)
    return parts


def metrics(folder: pathlib.Path) -> list[dict[str, float]]:
    """The lines of a run's metrics.jsonl."""
    path = WorkFolder(folder).metrics
    try:
        lines = [{k: float(v) for k, v in json.loads(line).items()} for line in path.read_text().splitlines()]
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    except (ValueError, TypeError, AttributeError):
        lines = []
    if not lines or not all({"step", "error"} <= line.keys() for line in lines):
        raise InputError(f"{path}: empty, damaged, or not the metrics of a gnnattn run")
    return lines


def curve(lines: Sequence[dict[str, float]]) -> Row:
    """The steps taken, and the training error over equal stretches of them."""
    parts = np.array_split([[line["step"], line["error"]] for line in lines], min(_CURVE_POINTS, len(lines)))
    return {
        "steps": int(lines[-1]["step"]),
        "curve_steps": [int(part[-1, 0]) for part in parts],
        "curve_errors": [float(part[:, 1].mean()) for part in parts],
    }


def problems_of(row: Row) -> tuple[Any, ...]:
    """Equal for runs that were tested on the same problems."""
    return row["domain"], *(row.get("test_names") or row.get("test_objects", ()))


def add_quality(rows: Sequence[Row]) -> None:
    """Sets `quality`, the mean over the test problems of best known cost / cost, with 0 for no plan.

    The best known cost is the optimal one, or else the least in any row of the same domain and problems. A lone run
    gets none if a plan has no cost to compare with.
    """
    planned: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        if "test_costs" in row:
            planned.setdefault(problems_of(row), []).append(row)
    for alike in planned.values():
        if len(alike) == 1 and not _has_references(alike[0]):
            continue
        best = np.fmin.reduce([row[name] for row in alike for name in ("test_costs", "test_optimal")])
        for row in alike:
            row["quality"] = float(np.mean(list(map(_quality, best, row["test_costs"]))))


def _has_references(row: Row) -> bool:
    solved = np.isfinite(row["test_costs"])
    return bool(np.isfinite(row["test_optimal"])[solved].all())


def _quality(best: float, cost: float) -> float:
    if cost == math.inf:
        return 0.0
    if best < 0:  # Plans improve the metric.
        return max(cost / best, 0.0)
    return best / cost if cost else 1.0
