"""The plots of a report. Most have a panel for each domain and a series for each variant."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gnnattn.analysis import figures
from gnnattn.experiments.study import statistics
from gnnattn.experiments.study.differences import OPEN, Difference, family
from gnnattn.experiments.study.rows import Row, split
from gnnattn.experiments.study.tables import MEASURES, Table

_Series = list[tuple[list[Row], dict[str, Any]]]  # For each variant, its runs on one domain and its style.
_PER_ROW = 4
_MOST_SIZES = 10
_FOREST_ROOM = 20
_BAND = "means, with the range over seeds"


def by_domain(rows: Sequence[Row], clock: str) -> Iterator[tuple[str, Figure]]:
    """Each kind of plot that the rows have data for, by name. They may hold up to `figures.STYLES` variants."""
    time = clock if any(clock in row for row in rows) else "test_seconds"
    time_label = MEASURES[time].title if time in MEASURES else "Time for the test problems, s"
    kinds: dict[str, tuple[Callable[[Axes, _Series], None], set[str], str, str, str]] = {
        "learning": (_learning, {"curve_steps"}, f"Learning curves: {_BAND}", "Step", "Training error, |V − V*|"),
        "coverage": (_coverage, {"test_objects"}, f"Coverage against size: {_BAND}", "Objects", "Solved, %"),
        "values": (_values, {"sample_values"}, "V against V* on held-out states of all seeds", "V*", "V"),
        "quality": (
            lambda panel, series: _quality(panel, series, time),
            {"quality", time},
            "Quality against time: means, with 95% intervals over seeds",
            time_label,
            "Quality: best cost / cost",
        ),
    }
    styles = {name: figures.style(i) for i, name in enumerate(split(rows, "variant"))}
    for name, (draw, needs, title, x_label, y_label) in kinds.items():
        if usable := [row for row in rows if needs <= row.keys()]:
            domains = split(usable, "domain")
            figure, panels = _grid(len(domains), y_label)
            for panel, (domain, own) in zip(panels, domains.items()):
                panel.set(title=figures.text(domain), xlabel=x_label)
                draw(panel, [(runs, styles[variant]) for variant, runs in split(own, "variant").items()])
            shown = list(split(usable, "variant"))
            handles = [Line2D([], [], **styles[variant]) for variant in shown]
            labels = list(map(figures.text, shown))
            columns = max(1, int(figure.get_figwidth() / (0.8 + 0.08 * max(map(len, labels)))))
            figure.set_figheight(figure.get_figheight() + 0.25 * math.ceil(len(labels) / columns))
            figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False, handlelength=3)
            figure.suptitle(title)
            yield name, figure


def _grid(count: int, y_label: str) -> tuple[Figure, list[Axes]]:
    lines = math.ceil(count / _PER_ROW)
    columns = math.ceil(count / lines)
    figure = Figure(figsize=(max(6, 0.4 + 2.9 * columns), 0.5 + 2.9 * lines), layout="constrained")
    panels = [figure.add_subplot(lines, columns, i + 1) for i in range(count)]
    for i, panel in enumerate(panels):
        _tidy(panel)
        panel.set_ylabel("" if i % columns else y_label)
    return figure, panels


def _tidy(panel: Axes) -> None:
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(color="0.9")
    panel.set_axisbelow(True)


def _unjoined(style: dict[str, Any]) -> dict[str, Any]:
    return {**style, "linestyle": ""}


def _logarithmic(panel: Axes, which: str, values: Iterable[float]) -> None:
    """A log scale with plain numbers, if the values span more than a factor of four."""
    positive = [value for value in values if 0 < value < math.inf]
    if positive and (span := max(positive) / min(positive)) > 4:
        panel.set(**{f"{which}scale": "log"})
        axis = panel.xaxis if which == "x" else panel.yaxis
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span < 30 else (1, 3) if span < 300 else (1,)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(ticker.NullFormatter())


def _band(panel: Axes, points: Iterable[tuple[float, float]], style: dict[str, Any], **more: Any) -> None:
    """The mean and the range of the y that share an x."""
    samples = collections.defaultdict(list)
    for x, y in points:
        samples[x].append(y)
    xs = sorted(samples)
    low, mean, high = ([float(reduce(samples[x])) for x in xs] for reduce in (np.min, np.mean, np.max))
    panel.fill_between(xs, low, high, color=style["color"], alpha=0.12, linewidth=0)
    panel.plot(xs, mean, **style, linewidth=1.3, **more)


def _learning(panel: Axes, series: _Series) -> None:
    for i, (runs, style) in enumerate(series):
        steps = np.unique(np.concatenate([run["curve_steps"] for run in runs]))  # Timed runs log at other steps.
        curves = [np.interp(steps, run["curve_steps"], run["curve_errors"], np.nan, np.nan) for run in runs]
        points = [(x, y) for curve in curves for x, y in zip(steps, curve) if np.isfinite(y)]
        every = max(1, len(steps) // 4)
        _band(panel, points, style, markersize=4.5, markevery=(i % every, every))
    panel.locator_params("x", nbins=4)
    _logarithmic(panel, "y", (error for runs, _ in series for run in runs for error in run["curve_errors"]))


def _coverage(panel: Axes, series: _Series) -> None:
    """Many distinct sizes are put in bins, each drawn at its mean. Problems of unknown size are left out."""
    sizes = np.unique([size for runs, _ in series for run in runs for size in run["test_objects"]])
    if not len(sizes := sizes[np.isfinite(sizes)]):
        return
    place = {size: part.mean() for part in np.array_split(sizes, min(len(sizes), _MOST_SIZES)) for size in part}
    for i, (runs, style) in enumerate(series):
        points = []
        for run in runs:
            xs = np.array([place.get(size, -1) for size in run["test_objects"]])
            solved = np.isfinite(run["test_costs"])
            points += [(x, 100 * solved[xs == x].mean()) for x in np.unique(xs[xs >= 0])]
        _band(panel, points, style, markersize=9 - 5 * i / len(series), fillstyle="none")  # Equal points all show.
    panel.set_ylim(-5, 105)
    panel.xaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    _logarithmic(panel, "x", sizes if sizes[-1] > 10 * sizes[0] else ())


def _values(panel: Axes, series: _Series) -> None:
    top = max(1, *(optimal for runs, _ in series for run in runs for optimal in run["sample_optimal"]))
    outside = total = 0
    panel.axline((0, 0), slope=1, color="0.55", linewidth=1)
    for runs, style in series:
        optimal, values = (np.concatenate([run[name] for run in runs]) for name in ("sample_optimal", "sample_values"))
        inside = (values >= -top / 2) & (values <= 2 * top)
        outside = outside + int((~inside).sum())
        total = total + len(values)
        panel.plot(optimal[inside], values[inside], **_unjoined(style), markersize=4, fillstyle="none", alpha=0.7)
    if outside:
        panel.set_title(f"{panel.get_title()}\n{outside} of {total} are off the scale", fontsize=10)


def _quality(panel: Axes, series: _Series, time: str) -> None:
    for runs, style in series:
        x = statistics.estimate(runs, time)
        y = statistics.estimate(runs, "quality")
        assert x and y
        margins = {"xerr": np.nan_to_num(x.half_width()), "yerr": np.nan_to_num(y.half_width())}
        panel.errorbar(x.mean, y.mean, **margins, **_unjoined(style), elinewidth=1, capsize=2)
    panel.set(xlim=(0, 1.1 * panel.get_xlim()[1] or 1), ylim=(-0.05, 1.05))


def overview(table: Table) -> Figure:
    """A table's means and intervals, with a panel for each column and a row for each variant."""
    labels = [figures.text(line.names["variant"]) for line in table.lines]
    size = max(6.5, 0.6 + 0.08 * max(map(len, labels)) + 2.1 * len(table.columns)), 1.7 + 0.24 * len(labels)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, len(table.columns), sharey=True, squeeze=False)[0]
    style = _unjoined(figures.style(0))
    for panel, column in zip(panels, table.columns):
        _tidy(panel)
        scale = MEASURES[column].scale
        means = []
        for y, line in enumerate(table.lines):
            if (found := line.estimates.get(column)) and math.isfinite(found.mean):
                means.append(scale * found.mean)
                margin = scale * np.nan_to_num(found.half_width())
                fill = "none" if column in line.partial else "full"
                panel.errorbar(means[-1], y, xerr=margin, **style, fillstyle=fill, markersize=5, elinewidth=1)
                if not y:
                    panel.axvline(means[0], color="0.55", linewidth=1, zorder=1)
        panel.set_xlabel(MEASURES[column].title)
        if MEASURES[column].is_share:
            panel.set_xlim(0, scale)
        if column.endswith(("error", "seconds")) and means and min(means) > 0:
            _logarithmic(panel, "x", means)
            panel.set_xlim(min(means) / 1.8, max(means) * 1.8)
    panels[0].set(ylim=(len(labels) - 0.5, -0.5), ylabel="Variant")
    panels[0].set_yticks(range(len(labels)), labels)
    figure.suptitle("Means over domains, with 95% intervals over seeds")
    return figure


def forest(differences: Sequence[Difference], margin: float) -> Figure:
    """Each difference with its interval, on a band as wide as the margin. Lines part the families."""
    labels = [" ".join(map(figures.text, (f"{one.group}:", one.variant, "−", one.baseline))) for one in differences]
    figure = Figure(figsize=(5.5 + 0.07 * max(map(len, labels)), 1.3 + 0.19 * len(labels)), layout="constrained")
    panel = figure.subplots()
    styles = {name: _unjoined(figures.style(i)) for name, i in (("better", 3), ("as good", 2), ("worse", 4), (OPEN, 0))}
    panel.axvspan(-margin, margin, color="0.92", linewidth=0)
    panel.axvline(0, color="0.55", linewidth=1)
    for y, one in enumerate(differences):
        panel.errorbar(one.difference, y, xerr=one.high - one.difference, **styles[one.verdict], markersize=4)
        if y and family(one.group) != family(differences[y - 1].group):
            panel.axhline(y - 0.5, color="0.8", linewidth=0.7)
    means = [one.difference for one in differences]
    left, right = panel.get_xlim()  # One very wide interval must not squeeze the others.
    panel.set_xlim(max(left, min(*means, -margin) - _FOREST_ROOM), min(right, max(*means, margin) + _FOREST_ROOM))
    panel.set_ylim(len(labels) - 0.5, -0.5)
    panel.set_xlabel(f"Difference in {differences[0].measure.replace('_', ' ')}, in points of 100")
    panel.set_yticks(range(len(labels)), labels, fontsize=8)
    panel.spines[["top", "right"]].set_visible(False)
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, list(styles), loc="outside lower center", ncols=len(styles), frameon=False)
    return figure
