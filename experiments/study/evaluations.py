"""Tables of `evaluate` side by side, with a column for each: searches, models, or a model and its untrained twin."""

from __future__ import annotations

import collections
import math
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gnnattn.runtime import csv_files
from gnnattn.runtime.errors import InputError
from gnnattn.solving import plan_dirs

LEGEND = "A column is a table of `evaluate`. Totals are over the tasks that every column solves."
_COLUMNS = {"problem", "status", "plan_cost"}
_TOTALS = {"cost": "Total cost", "evaluations": "Total evaluations", "seconds": "Total seconds"}

Key = tuple[str, ...]  # The parts of a problem's path.
Cell = str | float | None


class Result(NamedTuple):
    """A row of a table. `domain` is empty unless it is a suite's, and so is `backend` if it was not recorded."""

    domain: str
    status: str
    cost: float | None
    evaluations: float | None
    seconds: float | None
    backend: str


Results = Mapping[Key, Result]


def is_table(path: pathlib.Path) -> bool:
    """Whether a file has the header of a table of `evaluate` or `suite`."""
    return path.is_file() and set(csv_files.header(path)) >= _COLUMNS


def read(paths: Sequence[pathlib.Path]) -> dict[str, Results]:
    """Each table by the name of its file, with one key for a problem however the tables spell its path."""
    tables = list(map(_read, paths))
    ending_in = collections.defaultdict(set)
    for key in {key for table in tables for key in table}:
        for start in range(len(key)):
            ending_in[key[start:]].add(key)

    def in_full(key: Key, table: Results) -> Key:
        """The longest path that ends in this one, unless that leaves a doubt or the table has both."""
        longest = max(ending_in[key], key=len)
        is_sure = all(longest[-len(other) :] == other for other in ending_in[key])
        return longest if is_sure and sum(other in table for other in ending_in[key]) == 1 else key

    keyed = [{in_full(key, table): result for key, result in table.items()} for table in tables]
    return dict(zip(plan_dirs.distinct_stems(paths), keyed))


def _read(path: pathlib.Path) -> dict[Key, Result]:
    results = {}
    for place, row in csv_files.read(path):
        try:
            key, result = _parse(row)
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        if key in results:
            raise InputError(f"{place}: a second result for {row['problem']}")
        results[key] = result
    if not results:
        raise InputError(f"{path}: this table has no rows")
    return results


def _parse(row: dict[str, str]) -> tuple[Key, Result]:
    parts = pathlib.PurePath(os.path.normpath(row["problem"].removeprefix("'"))).parts
    if not (key := tuple(part for part in parts if part != "..")):
        raise ValueError("this row names no problem")
    cost, evaluations, seconds = (_number(row.get(name, ""), name) for name in ("plan_cost", "evaluations", "seconds"))
    result = Result(row.get("domain", ""), row["status"], cost, evaluations, seconds, row.get("backend", ""))
    if result.status == "solved" and result.cost is None:
        raise ValueError(f"{row['problem']} is solved, but has no plan_cost")
    return key, result


def _number(text: str, name: str) -> float | None:
    try:
        return float(text) if text.strip() else None
    except ValueError:
        raise ValueError(f"{name} is {text!r}, not a number") from None


def summary(tables: Mapping[str, Results]) -> list[list[Cell]]:
    """Lines of a title and a cell for each table: coverage, failures, and totals on the tasks that all solve."""
    every = [result for table in tables.values() for result in table.values()]
    solved = [{key for key, result in table.items() if result.status == "solved"} for table in tables.values()]
    common = set.intersection(*solved)

    def line(title: str, cell: Callable[[Results], Cell]) -> list[Cell]:
        return [title, *map(cell, tables.values())]

    def count(title: str, status: str, domain: str | None = None) -> list[Cell]:
        return line(title, lambda table: sum(r.status == status and domain in (None, r.domain) for r in table.values()))

    def total(field: str) -> list[Cell]:
        return line(_TOTALS[field], lambda table: _sum([getattr(table[key], field) for key in common]))

    return [
        line("Tasks", len),
        count("Solved", "solved"),
        *(count(f"Solved in {name}", "solved", name) for name in sorted({r.domain for r in every} - {""})),
        *(count(status, status) for status in sorted({r.status for r in every} - {"solved"})),
        line("Solved by all", lambda _: len(common)),
        *map(total, _TOTALS),
    ]


def _sum(numbers: Sequence[float | None]) -> float | None:
    known = [number for number in numbers if number is not None]
    return math.fsum(known) if known and len(known) == len(numbers) else None


def by_task(tables: Mapping[str, Results]) -> list[list[Cell]]:
    """A line for each problem, with each table's cost, or else its status."""

    def cell(result: Result | None) -> Cell:
        if result is None:
            return None
        return result.cost if result.status == "solved" else result.status

    keys = list(dict.fromkeys(key for table in tables.values() for key in table))
    shared = len(os.path.commonprefix([key[:-1] for key in keys]))
    return [[os.path.join(*key[shared:]), *(cell(table.get(key)) for table in tables.values())] for key in keys]


def text(cell: Cell) -> str:
    """Numbers in full."""
    if cell is None:
        return ""
    return cell if isinstance(cell, str) else f"{cell:.15g}"
