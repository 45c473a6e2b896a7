"""Looking for a cheaper plan than one that is known."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from gnnattn.planning import plans
from gnnattn.planning.task import Task
from gnnattn.search import heuristic_search, policy_search, relaxed_search, serial_search
from gnnattn.search.base import Budget, Guide, Stopped

_Search = Callable[[Task, Guide], list[int]]
_WEIGHTS = (3.0, 2.0, 1.5, 1.0)
_GROWTH = 1.1  # Of the evaluations that an attempt may take, from each to the next.


def cheaper(task: Task, guide: Guide, *, bound: float, evaluations: int, seed: int) -> list[int]:
    """The first plan that costs less than `bound`, from attempts that at first take at most `evaluations` each."""
    budget, allowed = guide.budget, float(evaluations)
    for search in _attempts(guide, np.random.default_rng(seed)):
        budget.spend(0)
        own = Budget(budget.deadline, min(allowed, budget.max_evaluations - budget.evaluations))
        with contextlib.suppress(Stopped):
            plan = plans.eliminate_actions(task, search(task, dataclasses.replace(guide, budget=own)), own.deadline)
            if task.costs(plan).sum() < bound * (1 - 1e-9):
                budget.evaluations += own.evaluations
                return plan
        budget.spend(max(own.evaluations, 1))
        allowed *= _GROWTH
    raise AssertionError("unreachable")


def _attempts(guide: Guide, rng: np.random.Generator) -> Iterator[_Search]:
    def sampled(search: _Search) -> _Search:
        return lambda task, guide: search(task, policy_search.sampling(guide, rng))

    for weight in itertools.cycle(_WEIGHTS):
        if guide.policy:
            yield sampled(policy_search.best_first)
            yield functools.partial(serial_search.serial, seed=int(rng.integers(2**31)))
            yield sampled(relaxed_search.lookahead)
        yield functools.partial(heuristic_search.weighted_astar, weight=weight)
