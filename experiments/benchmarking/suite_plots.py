"""A suite's coverage against size, and its learning curves. Both have a panel for each domain."""

from __future__ import annotations

import functools
import logging
import math
import pathlib
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gnnattn import pddl
from gnnattn.analysis import figures
from gnnattn.experiments.benchmarking import suites
from gnnattn.experiments.benchmarking.suites import SuiteDomain
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.runtime.workers import MEMORY_LIMIT, Worker, WorkerFailed
from gnnattn.training import inputs

Rows = Sequence[Mapping[str, Any]]
_PER_ROW = 5
_READING_SECONDS = 60.0
_log = logging.getLogger("gnnattn")


def write(
    output: pathlib.Path,
    root: pathlib.Path,
    domains: Sequence[SuiteDomain],
    results: Mapping[str, Rows],
    folders: Mapping[str, pathlib.Path],
) -> None:
    """Writes coverage.png, and learning.png if some domain has metrics.

    Args:
      root: the suite, which is read for the sizes of its training tasks and of the test tasks that were not run.
      results: under each label, the rows of a table of `suite`, as it returns them or as `csv.DictReader` does.
      folders: the work folders by domain. That of a shipped model need not exist.
    """
    work = {domain.name: WorkFolder(folders[domain.name]) for domain in domains}
    figure, panels = _grid(list(work), "Objects", "Tasks solved, up to this size")
    with Worker() as worker:
        for panel, domain in zip(panels, domains):
            own = {label: [row for row in rows if row["domain"] == domain.name] for label, rows in results.items()}
            try:
                sizes = _test_sizes(worker, suites.top(root), domain, [row for rows in own.values() for row in rows])
                _coverage(panel, own, sizes, _trained_sizes(worker, domain, work[domain.name]))
            except InputError as error:
                _log.warning(f"{domain.name}: its coverage is not plotted: {error}")
    _save(figure, output / "coverage.png")
    if logs := {name: lines for name, folder in work.items() if (lines := folder.logged())}:
        figure, panels = _grid(list(logs), "Step", "Solved, %")
        for panel, lines in zip(panels, logs.values()):
            _learning(panel, lines)
        _save(figure, output / "learning.png")


def _trained_sizes(worker: Worker, domain: SuiteDomain, folder: WorkFolder) -> list[int]:
    """Without the problems that training holds out or passes over."""
    if domain.domain is None:
        return []
    limits = {"seconds": _READING_SECONDS, "megabytes": MEMORY_LIMIT}
    recorded = folder.recorded() or {}
    problems = domain.training_problems()
    read = inputs.read(worker, domain.domain, problems, domain.validation, None, recorded=recorded, **limits)
    return [problem.size.objects for problem in read.training]


def _count_objects(domain: pathlib.Path, problem: pathlib.Path) -> int:
    return len(pddl.read_problem(problem, pddl.read_domain(domain)).objects)


def _test_sizes(worker: Worker, root: pathlib.Path, domain: SuiteDomain, rows: Rows) -> dict[str, int]:
    """Each task's objects. One that cannot be read is left out."""
    sizes = {row["problem"]: int(row["objects"]) for row in rows if row.get("objects")}
    for problem in sorted({row["problem"] for row in rows} - sizes.keys()):
        count = functools.partial(_count_objects, domain.tests[root / problem], root / problem)
        try:
            sizes[problem] = worker.call(count, seconds=_READING_SECONDS, megabytes=MEMORY_LIMIT)
        except (InputError, WorkerFailed) as error:
            _log.warning(f"{problem} is not plotted: {error}")
    return sizes


def _coverage(panel: Axes, results: Mapping[str, Rows], sizes: Mapping[str, int], trained: Sequence[int]) -> None:
    if trained:
        panel.axvspan(min(trained), max(trained), color="#CDE6C7", linewidth=2, label="sizes trained on")
    xs = sorted(set(sizes.values()))

    def up_to_each(problems: Sequence[str]) -> list[int]:
        return [sum(sizes[problem] <= x for problem in problems) for x in xs]

    panel.plot(xs, up_to_each(list(sizes)), color="0.8", linewidth=5, label="all tasks")
    for i, (label, rows) in enumerate(results.items()):
        solved = up_to_each([row["problem"] for row in rows if row["status"] == "solved"])
        panel.plot(xs, solved, **figures.style(i), linewidth=1.2, markersize=3.5, label=figures.text(label))
    span = max([*trained, *xs], default=1) / max(1, min([*trained, *xs], default=1))
    if span > 10:
        panel.set_xscale("log")
        panel.xaxis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if span < 30 else (1, 3) if span < 100 else (1,))
        )
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(ticker.NullFormatter())
    panel.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    panel.set_ylim(-0.05 * len(sizes), 1.05 * len(sizes) or 1)


def _learning(panel: Axes, lines: Sequence[Mapping[str, float]]) -> None:
    for i, kind in enumerate(("search", "policy")):
        shares = {line["step"]: [x for name, x in line.items() if name.startswith(f"{kind}_solves")] for line in lines}
        if means := {step: 100 * statistics.mean(own) for step, own in shares.items() if own}:
            style: dict[str, Any] = {**figures.style(i), "marker": ""}
            panel.plot(list(means), list(means.values()), **style, linewidth=1.2, label=f"{kind}, on training problems")
    checks = [line for line in lines if line.get("validation_problems")]
    solved = [100 * line["validation_solved"] / line["validation_problems"] for line in checks]
    panel.plot([line["step"] for line in checks], solved, **figures.style(4), label="policy, on validation problems")
    panel.set(xlim=(0, None), ylim=(-5, 105))
    panel.locator_params("x", nbins=4)


def _grid(titles: Sequence[str], x_label: str, y_label: str) -> tuple[Figure, list[Axes]]:
    lines = math.ceil(len(titles) / _PER_ROW)
    columns = math.ceil(len(titles) / lines)
    figure = Figure(figsize=(max(7.5, 2.3 * columns), 0.6 + 2.3 * lines), layout="constrained")
    panels = [figure.add_subplot(lines, columns, i + 1) for i in range(len(titles))]
    for i, (panel, title) in enumerate(zip(panels, titles)):
        panel.set(title=figures.text(title), xlabel=x_label, ylabel="" if i % columns else y_label)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _save(figure: Figure, path: pathlib.Path) -> None:
    handles = {label: handle for panel in figure.axes for handle, label in zip(*panel.get_legend_handles_labels())}
    if handles:
        figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figures.save(figure, path)
