"""Looking for a cheaper plan than one that is known."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator

import numpy as np

from gnnattn.planning import shortening
from gnnattn.planning.task import Task
from gnnattn.search import heuristic_search, table
from gnnattn.search.base import Advice, Arrival, Budget, Guide, Search, Stopped
from gnnattn.search.options import SearchOptions

_WEIGHTS = (3.0, 2.0, 1.5, 1.0)
_GROWTH = 1.1  # Of the evaluations that an attempt may take, from each to the next.


def cheaper(task: Task, guide: Guide, *, bound: float, evaluations: int, seed: int) -> list[int]:
    """The first plan that costs less than `bound`, from attempts that at first take at most `evaluations` each."""
    budget, allowed, rng = guide.budget, float(evaluations), np.random.default_rng(seed)
    attempts, sampled = _attempts(guide, rng), _sampled(guide, rng) if guide.policy else guide
    while True:
        own = Budget(budget.deadline, min(allowed, budget.max_evaluations - budget.evaluations))
        plan = None
        with contextlib.suppress(Stopped):
            plan = next(attempts)(task, sampled.spending(own))
        budget.spend(max(own.evaluations, 1))
        if plan is not None:
            plan = shortening.shorten(task, plan, SearchOptions.neighbourhood, budget.deadline)
            if task.costs(plan).sum() < bound * (1 - 1e-9):
                return plan
        allowed *= _GROWTH


def _sampled(guide: Guide, rng: np.random.Generator) -> Guide:
    """With Gumbel noise on its scores, so that the best-scored action is a draw from their softmax."""

    def policy(state: int, actions: np.ndarray, arrival: Arrival | None) -> Advice:
        assert guide.policy
        advice = guide.policy(state, actions, arrival)
        return advice._replace(scores=advice.scores + rng.gumbel(size=len(actions)))

    return dataclasses.replace(guide, policy=policy, shallow=None)


def _attempts(guide: Guide, rng: np.random.Generator) -> Iterator[Search]:
    for weight in itertools.cycle(_WEIGHTS):
        if guide.policy:
            for name in ("best_first", "serial", "lookahead"):
                yield functools.partial(table.SEARCHES[name], seed=int(rng.integers(2**31)))  # type: ignore[call-arg]
        yield functools.partial(heuristic_search.weighted_astar, weight=weight)
