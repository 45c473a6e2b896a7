"""The probes' errors and entropies against the in-degree. A point is the mean over the seeds."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnnattn.analysis import figures
from gnnattn.experiments.probes.probing import DEGREES, Row
from gnnattn.experiments.probes.questions import PROBES

Series = Mapping[str, Sequence[Row]]  # By the name in the legend.
NAMES = "error", "entropy", "interventions"
_LEAST_ERROR = 1e-3
_LABELS = {"error": "Error / that of a constant", "entropy": "Sharpest head's entropy, bits"}


def draw(rows: Sequence[Row]) -> dict[str, Figure]:
    """The figures, by those of the `NAMES` for which there are rows."""
    trained = [row for row in rows if row.intervention == "none"]
    attending = [row for row in trained if row.entropy is not None]
    changed = {row.variant for row in rows if row.intervention != "none"}
    interventions: list[Series] = [
        {f"{variant}, {name}".removesuffix(", none"): part for name, part in _split(own, "intervention").items()}
        for variant, own in _split(rows, "variant").items()
        if variant in changed
    ]
    grids = zip(NAMES, (_dealt(trained), _dealt(attending), interventions), ("error", "entropy", "error"))
    probes = list(_split(rows, "probe"))
    return {name: _grid(lines, probes, measure) for name, lines, measure in grids if lines}


def _split(rows: Sequence[Row], field: str) -> dict[str, list[Row]]:
    parts: dict[str, list[Row]] = {}
    for row in rows:
        parts.setdefault(getattr(row, field), []).append(row)
    return parts


def _dealt(rows: Sequence[Row]) -> list[Series]:
    """The variants in as few equal groups as the styles allow."""
    if not (variants := _split(rows, "variant")):
        return []
    groups = np.array_split(list(variants), math.ceil(len(variants) / figures.STYLES))
    return [{name: variants[name] for name in group.tolist()} for group in groups]


def _grid(lines: Sequence[Series], probes: Sequence[str], measure: str) -> Figure:
    figure = Figure(figsize=(2.6 + 2.1 * len(probes), 0.7 + 2.3 * len(lines)), layout="constrained")
    grid = figure.subplots(len(lines), len(probes), sharex=True, sharey=True, squeeze=False)
    for series, panels in zip(lines, grid):
        for probe, panel in zip(probes, panels):
            _panel(panel, series, probe, measure)
        panels[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for probe, panel in zip(probes, grid[0]):
        panel.set_title(PROBES[probe].question)
    figure.supxlabel(f"In-degree, after training on up to {DEGREES[0]}", fontsize="medium")
    figure.supylabel(_LABELS[measure], fontsize="medium")
    return figure


def _panel(panel: Axes, series: Series, probe: str, measure: str) -> None:
    for index, (name, rows) in enumerate(series.items()):
        own = [row for row in rows if row.probe == probe]
        means = [np.mean([getattr(row, measure) for row in own if row.degree == degree]) for degree in DEGREES]
        shown = np.maximum(means, _LEAST_ERROR) if measure == "error" else means
        panel.plot(DEGREES, shown, label=figures.text(name), markersize=4, **figures.style(index))
    if measure == "error":
        panel.axhline(1, color="0.8", zorder=0, label="a constant")
        panel.set_yscale("log")
    else:
        panel.plot(DEGREES, np.log2(DEGREES), color="0.8", zorder=0, label="uniform")
    panel.set_xscale("log")
    panel.set_xticks(DEGREES, list(map(str, DEGREES)))
    panel.minorticks_off()
