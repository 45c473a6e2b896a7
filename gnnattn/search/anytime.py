"""Looking for a cheaper plan than one that is known: by searching again with noise, and by weighted A*."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable

from gnnattn.planning.task import Task
from gnnattn.plans import checking, shortening
from gnnattn.search import heuristic_search
from gnnattn.search.base import SMALL_WORK, Budget, Guide, Stopped
from gnnattn.search.best_first import OF_RELAXED_PLANS, OF_THE_NETWORK, BestFirst
from gnnattn.search.options import SearchOptions
from gnnattn.search.progress import Progress

_WEIGHTS = (3.0, 2.0, 1.5, 1.0)
_GROWTH = 1.1  # Of the effort that an attempt may take, from each to the next.
_PER_STEP = 3  # The effort of the first attempt, for each step of the known plan.
_TRANSITIONS = 100  # In a neighbourhood, for the effort of one evaluation on a small task.
_NEARBY = 10  # The neighbourhood of each attempt is so many times smaller than that of the best plan.


def improved(task: Task, guide: Guide, plan: list[int], options: SearchOptions) -> list[int]:
    """The cheapest plan that `options.improvement` finds. A limit that is reached ends it early."""
    left = float(options.improvement)
    first = plan
    nearby = options.neighbourhood // _NEARBY
    searches = BestFirst(task, guide, options, OF_THE_NETWORK), BestFirst(task, guide, options, OF_RELAXED_PLANS)
    scale = guide.work / SMALL_WORK
    turns = itertools.cycle(searches)
    with contextlib.suppress(Stopped):
        while plan and left > scale * len(plan):
            search = next(turns)
            before = search.effort
            other = search.again(min(_PER_STEP * len(plan), left / scale))
            left -= scale * (1 + search.effort - before) + nearby / _TRANSITIONS
            if other:
                other = shortening.shorten(task, other, nearby, guide.budget.deadline, rivals=[plan])
                if _is_below(task, other, checking.cost(task, plan)):
                    plan = other
                    guide.progress.found(plan)
    return plan if plan is first else shortening.shorten(task, plan, options.neighbourhood, guide.budget.deadline)


def cheaper(task: Task, guide: Guide, *, bound: float, length: int, seed: int) -> list[int]:
    """The first plan that costs less than `bound`, which is the cost of a plan of this `length`."""
    options = SearchOptions(seed=seed)
    effort = float(_PER_STEP * length)
    ways = (OF_THE_NETWORK, OF_RELAXED_PLANS) if guide.policy else ()
    noisy: list[Callable] = [BestFirst(task, guide, options, queues).again for queues in ways]
    weighted: list[Callable] = [functools.partial(_weighted_astar, task, guide, weight) for weight in _WEIGHTS]
    attempts = itertools.cycle([attempt for last in weighted for attempt in (*noisy, last)])
    while True:
        guide.budget.spend(1)
        if (plan := next(attempts)(effort)) is not None:
            if _is_below(task, plan, bound):
                guide.progress.found(plan)
            plan = shortening.shorten(task, plan, options.neighbourhood, guide.budget.deadline)
            if _is_below(task, plan, bound):
                return plan
        effort *= _GROWTH


def _is_below(task: Task, plan: list[int], bound: float) -> bool:
    return checking.is_cheaper(checking.cost(task, plan), bound)


def _weighted_astar(task: Task, guide: Guide, weight: float, effort: float) -> list[int] | None:
    budget = guide.budget
    own = Budget(budget.deadline, min(effort, budget.max_evaluations - budget.evaluations))
    progress = Progress()  # Its plans need not be cheaper than the known one.
    with contextlib.suppress(Stopped):
        attempt = dataclasses.replace(guide.spending(own), progress=progress)
        progress.found(heuristic_search.weighted_astar(task, attempt, weight))
    budget.evaluations += own.evaluations
    return progress.plans[-1] if progress.plans else None
