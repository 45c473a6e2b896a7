"""The loop over problems: which to expand, which to give to the planner, and when to stop."""

from __future__ import annotations

import dataclasses
import logging
import math
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from gnnattn import pddl
from gnnattn.data.labels import Labelled
from gnnattn.pddl.syntax import Domain
from gnnattn.planning import downward
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import MEMORY_LIMIT, Worker, WorkerFailed
from gnnattn.teaching import reading, sources
from gnnattn.teaching.dataset import Dataset
from gnnattn.teaching.sources import LabelOptions

_T = TypeVar("_T")
_GRACE_SECONDS = 5.0  # For what follows an expansion that ended just in time.
_HELD_OUT_SHARE = 0.1
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Effort:
    """What labelling may spend. By default every problem is tried, for as long as it takes.

    Attributes:
      each: seconds for one problem. With the planner, expansion and the planner each get as many.
      end: when any work is cut short, on `time.monotonic`'s clock.
      failed_expansions, failed_plans: after so many failures in a row, the rest are not tried in that way.
      any_limits: stored labels serve whatever options they were made with.
    """

    each: float = math.inf
    megabytes: float = MEMORY_LIMIT
    end: float = math.inf
    failed_expansions: float = math.inf
    failed_plans: float = math.inf
    any_limits: bool = False


def hold_out(problems: list[_T]) -> tuple[list[_T], list[_T]]:
    """Two or more problems, given from small to large, as those to train on and the largest tenth."""
    cut = len(problems) - max(1, round(len(problems) * _HELD_OUT_SHARE))
    return problems[:cut], problems[cut:]


def label(
    domain: PathLike,
    problems: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    time_limit: float = math.inf,
    memory_limit: float = MEMORY_LIMIT,
    **limits: Any,
) -> list[Labelled]:
    """Labels problems and stores the labels in the folder `output`, reusing those that are there already.

    Args:
      problems: files, folders or globs.
      time_limit: seconds for each problem, reading included.
      memory_limit: megabytes for each problem.
      **limits: fields of `LabelOptions`.

    Returns:
      A result for each problem. One that is unreadable or over a limit has no labels, and says why.
    """
    options = LabelOptions(**limits)
    if options.planner:
        downward.require("planner=True")
    paths = pddl.find_problems(problems)
    effort = Effort(each=time_limit, megabytes=memory_limit)
    with Worker() as worker:
        parsed = reading.read_domain(worker, domain, time_limit, memory_limit)
        dataset = Dataset(files.make_folder(output), parsed)
        results = []
        for result in label_each(worker, parsed, paths, options, dataset, effort):
            results.append(result)
            if result.labels:
                size = f"{result.states} states" if result.states else "an optimal plan"
                cost = result.detail if result.initial_cost is None else f"cost {result.initial_cost:g}"
                _log.info(f"{result.problem}: {size}, {cost}")
            elif result.status != "bad_input":
                _log.warning(f"{result.problem}: passed over: {result.detail}")
    return results


def label_each(
    worker: Worker,
    domain: Domain,
    paths: Sequence[PathLike],
    options: LabelOptions,
    dataset: Dataset | None,
    effort: Effort,
) -> Iterator[Labelled]:
    """Yields a result for each problem. They are read in the worker, so a crash or a runaway costs one problem.

    If `effort` gives up after failures, the problems should go from small to large.
    """
    failed_expansions = failed_plans = 0
    for path in (os.fspath(path) for path in paths):
        expand = failed_expansions < effort.failed_expansions
        try:
            stored = result = dataset.get(path, options, any_limits=effort.any_limits) if dataset else None
            if result is None and not (expand or (options.planner and failed_plans < effort.failed_plans)):
                result = Labelled(path, "not_tried", detail="as large as problems that were over the limit")
            elif result is None:
                result = _label_in_worker(worker, domain, path, options, effort, expand)
        except InputError as error:
            stored = None
            result = Labelled(path, "bad_input", detail=str(error))
        conclusive = not effort.any_limits or (expand and math.isinf(effort.each))
        if dataset and not stored and (result.labels or conclusive):
            dataset.put(path, options, result)
        failed_expansions = 0 if result.status == "expanded" else failed_expansions + 1
        failed_plans = 0 if result.labels else failed_plans + 1
        yield result


def _label_in_worker(
    worker: Worker, domain: Domain, path: str, options: LabelOptions, effort: Effort, expand: bool
) -> Labelled:
    seconds = min(effort.each * (1 + options.planner) + _GRACE_SECONDS, effort.end - time.monotonic())
    arguments = domain, path, options, effort, expand
    try:
        return reading.call(worker, _label_file, *arguments, seconds=seconds, megabytes=effort.megabytes)
    except WorkerFailed as failure:
        return Labelled(path, failure.status, detail=str(failure))


def _label_file(domain: Domain, path: str, options: LabelOptions, effort: Effort, expand: bool) -> Labelled:
    deadline = time.monotonic() + effort.each
    problem = pddl.read_problem(path, domain)
    seconds = max(0.0, deadline - time.monotonic())
    return sources.label_problem(domain, problem, options, seconds, expand=expand, megabytes=effort.megabytes)
