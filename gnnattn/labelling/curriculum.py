"""The first labels of a run: which problems to expand, which to give to the planner, and when to stop."""

from __future__ import annotations

import dataclasses
import logging
import math
import time
from collections.abc import Sequence

from gnnattn.labelling import dataset as dataset_lib
from gnnattn.labelling.dataset import Dataset
from gnnattn.labelling.sources import Labelled, LabelOptions
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.runtime.workers import Worker
from gnnattn.training.settings import Settings

# After this many problems in a row that are over a limit, larger ones are not tried in that way.
_FAILED_EXPANSIONS, _FAILED_PLANS = 3, 6
_log = logging.getLogger("gnnattn")


def size(problem: Problem) -> tuple[int, int]:
    return len(problem.objects), len(problem.init) + len(problem.goal)


def hold_out(problems: list[Problem]) -> tuple[list[Problem], list[Problem]]:
    """Two or more problems, given from small to large, as those to train on and the largest tenth."""
    cut = len(problems) - max(1, round(len(problems) / 10))
    return problems[:cut], problems[cut:]


def label_options(settings: Settings) -> LabelOptions:
    states = settings.max_states or 1
    return LabelOptions(
        max_states=states,
        max_transitions=12 * states if settings.planner else 50 * states,
        examples=1500 if settings.planner else 4000,
        more_goals=settings.more_goals,
        planner=bool(settings.planner),
    )


def label_all(
    domain: Domain,
    problems: Sequence[Problem],
    settings: Settings,
    dataset: Dataset | None,
    seconds: float,
    *,
    quiet: bool = False,
) -> list[Labelled]:
    """Labels problems, given from small to large, for about `seconds`, and past that only until one has labels."""
    limits, deadline = label_options(settings), time.monotonic() + seconds
    each = settings.time_limit or (max(2.0, seconds / 8) if settings.planner else max(5.0, seconds / 3))
    results: list[Labelled] = []
    failed_expansions = failed_plans = 0
    with Worker() as worker:
        for problem in problems:
            result = dataset.get(problem, limits, any_limits=True) if dataset else None
            expand = failed_expansions < _FAILED_EXPANSIONS
            late = time.monotonic() > deadline and any(result.labels for result in results)
            if result is None and (late or not (expand or (limits.planner and failed_plans < _FAILED_PLANS))):
                reason = "the time for labelling ran out" if late else "as large as problems that were over the limit"
                result = Labelled(problem.source, "not_tried", detail=reason)
            elif result is None:
                # Expansion gets at most half of the time when the planner has the rest to use.
                expand = expand and not (limits.planner and time.monotonic() > deadline - seconds / 2)
                result = dataset_lib.label_in_worker(worker, domain, problem, limits, each, expand=expand)
                if dataset and (result.labels or (expand and math.isinf(each))):
                    dataset.put(problem, limits, result)
            failed_expansions = 0 if result.status == "expanded" else failed_expansions + 1
            failed_plans = 0 if result.labels else failed_plans + 1
            if not result.labels and result.status != "not_tried" and not quiet:
                dataset_lib.report(result)
            results.append(result)
    if untried := [result for result in results if result.status == "not_tried" and not quiet]:
        names = ", ".join(result.problem for result in untried[:3]) + (", ..." if len(untried) > 3 else "")
        _log.warning(f"{len(untried)} passed over ({names}): {untried[0].detail}")
    return results


def for_validation(settings: Settings) -> Settings:
    """Validation problems are labelled under their own goals, and only if that is cheap."""
    return dataclasses.replace(settings, more_goals=0, planner=False)
