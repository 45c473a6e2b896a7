"""Tables that compare variants, as Markdown, LaTeX and CSV."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gnnattn.experiments.study import statistics
from gnnattn.experiments.study.rows import DONE, Row, split
from gnnattn.experiments.study.statistics import Estimate
from gnnattn.runtime import tables

LEGEND = (
    "A cell is the mean over domains of the mean over seeds, with a 95% interval over seeds if there are several. "
    "† marks a mean that lacks a domain. Failed runs are counted and left out."
)


class Measure(NamedTuple):
    """How a column is shown: times `scale`, with `decimals`, or if that is None with about three digits."""

    title: str
    scale: float = 1
    decimals: int | None = None
    is_share: bool = False  # It lies from 0 to 1, and its interval is cut to that.


MEASURES = {
    "train_error": Measure("Training error"),
    "validation_error": Measure("Validation error"),
    "test_error": Measure("Test error"),
    "validation_progress": Measure("Validation progress, %", 100, 1, is_share=True),
    "progress": Measure("Progress, %", 100, 1, is_share=True),
    "coverage": Measure("Coverage, %", 100, 0, is_share=True),
    "quality": Measure("Quality", 1, 2, is_share=True),
    "train_seconds": Measure("Training, s", 1, 1),
    "train_cpu_seconds": Measure("Training, CPU s", 1, 1),
}


class Line(NamedTuple):
    """One variant, on all the domains or on one. `partial` has the columns whose mean lacks a domain."""

    names: dict[str, str]
    parameters: int | None
    runs: int
    failed: int
    estimates: dict[str, Estimate]
    partial: set[str]


@dataclasses.dataclass(frozen=True)
class Table:
    """Lines with the same `names`, and those of `MEASURES` that they are shown with."""

    columns: tuple[str, ...]
    lines: tuple[Line, ...]

    def _cells(self) -> Iterator[list[str]]:
        titles = [MEASURES[column].title for column in self.columns]
        yield [*map(str.capitalize, self.lines[0].names), "Parameters", "Runs", *titles]
        for line in self.lines:
            runs = f"{line.runs - line.failed} of {line.runs}" if line.failed else str(line.runs)
            counts = ["" if line.parameters is None else f"{line.parameters:,}", runs]
            yield [*line.names.values(), *counts, *(_cell(line, column) for column in self.columns)]

    def markdown(self) -> str:
        head, *body = self._cells()
        return tables.markdown(head, body, left=len(self.lines[0].names))

    def latex(self) -> str:
        head, *body = self._cells()
        return tables.latex(head, body, left=len(self.lines[0].names))

    def records(self) -> list[dict[str, Any]]:
        """For a CSV file: unrounded and unscaled, with each mean's margin beside it."""
        records = []
        for line in self.lines:
            record: Row = {**line.names, "parameters": line.parameters, "runs": line.runs, "failed": line.failed}
            for column in self.columns:
                found = line.estimates.get(column)
                record[column] = found.mean if found else None
                margin = found.half_width() if found else math.nan
                record[f"{column}_margin"] = None if math.isnan(margin) else margin
                record[f"{column}_mark"] = "partial" if column in line.partial else None
            records.append(record)
        return records


def _cell(line: Line, column: str) -> str:
    if (found := line.estimates.get(column)) is None:
        return ""
    measure = MEASURES[column]
    mean = found.mean * measure.scale
    margin = found.half_width() * measure.scale
    decimals = measure.decimals if measure.decimals is not None else (abs(mean) < 100) + (abs(mean) < 10)
    form = f".{decimals}f" if abs(mean) < 1e5 else ".2g"
    spread = f" ± {margin:{form}}"
    if measure.is_share:
        spread = f" ({max(mean - margin, 0):{form}} to {min(mean + margin, measure.scale):{form}})"
    return f"{mean:{form}}{'' if math.isnan(margin) else spread} {'†' * (column in line.partial)}".strip()


def _lines(rows: Sequence[Row], columns: Sequence[str], names: Mapping[str, str]) -> Iterator[Line]:
    covered = {column: {row["domain"] for row in rows if column in row} for column in columns}
    for variant, own in split(rows, "variant").items():
        done = [row for row in own if row["status"] == DONE]
        estimates = {column: found for column in columns if (found := statistics.estimate(done, column))}
        partial = {column for column, found in estimates.items() if len(found.seeds) < len(covered[column])}
        size = statistics.estimate(done, "parameters")
        parameters = round(size.mean) if size and math.isfinite(size.mean) else None
        yield Line({**names, "variant": variant}, parameters, len(own), len(own) - len(done), estimates, partial)


def compare(rows: Sequence[Row], columns: Sequence[str], *, by_domain: bool = False) -> Table:
    """A line for each variant, or for each domain and variant. A column that no row has is left out."""
    columns = tuple(column for column in columns if any(column in row for row in rows))
    if not by_domain:
        return Table(columns, tuple(_lines(rows, columns, {})))
    parts = split(rows, "domain").items()
    return Table(columns, tuple(line for name, own in parts for line in _lines(own, columns, {"domain": name})))
