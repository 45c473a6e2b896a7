"""Writes the tables of the README and of docs/results.md anew, from the rows in experiments/results.

usage: python -m gnnattn.experiments.benchmarking.page_tables README.md docs/results.md

A comment above a table names its files of rows, which are compared on the tasks that they all have:

    <!-- by domain: autoscale autoscale-policy -->
    <!-- totals: autoscale autoscale-policy; alone alone-lama -->
"""

from __future__ import annotations

import pathlib
import re
import sys
from collections.abc import Mapping, Sequence

from gnnattn.experiments.benchmarking import suite
from gnnattn.experiments.benchmarking.suite import Row
from gnnattn.runtime import csv_files, files

RESULTS = pathlib.Path(__file__).parent.parent / "results"
_TABLE = re.compile(r"^(<!-- (by domain|totals): (.*) -->\n)(?:\|.*\n)*", re.MULTILINE)


def _suite_and_column(name: str) -> tuple[str, str]:
    before, _, last = name.rpartition("-")
    return (before, last) if before and last in suite.COLUMNS else (name, suite.COLUMNS[0])


def _columns(names: Sequence[str], folder: pathlib.Path) -> dict[str, list[Row]]:
    """Each file's rows for the tasks that all have. A task that was not run is refused."""
    columns = {}
    for name in names:
        rows = [row for _, row in csv_files.read(folder / f"{name}.csv")]
        if any(row["status"] == "not_run" for row in rows):
            raise ValueError(f"{name}.csv has a task that was not run")
        _, column = _suite_and_column(name)
        columns[column] = rows
    shared = set.intersection(*({row["problem"] for row in rows} for rows in columns.values()))
    return {column: [row for row in rows if row["problem"] in shared] for column, rows in columns.items()}


def _solved(rows: Sequence[Row]) -> int:
    return sum(row["status"] == "solved" for row in rows)


def _markdown(corner: str, lines: Mapping[str, Mapping[str, Sequence[Row]]]) -> str:
    """A line for each key, with how many tasks it has, and how many of them each column solves."""
    shown = [column for column in suite.COLUMNS if any(column in line for line in lines.values())]
    table = [[corner, "Tasks", *map(suite.title, shown)]]
    for name, line in lines.items():
        tasks = len(next(iter(line.values())))
        counts = [str(_solved(line[column])) if column in line else "" for column in shown]
        table.append([name, str(tasks), *counts])
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in table)
    return "".join([head, "|---|" + "--:|" * (1 + len(shown)) + "\n", *body])


def by_domain(names: str, folder: pathlib.Path) -> str:
    columns = _columns(names.split(), folder)
    domains = sorted({row["domain"] for rows in columns.values() for row in rows})
    lines = {}
    for domain in domains:
        own = {column: [row for row in rows if row["domain"] == domain] for column, rows in columns.items()}
        lines[domain.capitalize()] = own
    return _markdown("Domain", lines | {"All": columns})


def totals(groups: str, folder: pathlib.Path) -> str:
    lines = {}
    for names in map(str.split, groups.split(";")):
        name, column = _suite_and_column(names[0])
        compared = _columns(names, folder)
        whole = _columns(names[:1], folder)
        is_sample = len(compared[column]) < len(whole[column])
        lines[f"`{name}`, a sample" if is_sample else f"`{name}`"] = compared
    return _markdown("Suite", lines)


def updated(page: str, folder: pathlib.Path = RESULTS) -> str:
    """A page's text, with each table that has such a comment made from the rows in `folder`."""

    def table(match: re.Match[str]) -> str:
        comment, kind, names = match.groups()
        make = totals if kind == "totals" else by_domain
        return comment + make(names, folder)

    return _TABLE.sub(table, page)


if __name__ == "__main__":
    for path in map(pathlib.Path, sys.argv[1:]):
        files.write_atomically(path, updated(path.read_text(encoding="utf-8")))
