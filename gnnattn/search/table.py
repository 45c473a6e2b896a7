"""The one table from a name to a search."""

from __future__ import annotations

import contextlib
import dataclasses
import time
import types
from collections.abc import Collection, Mapping

import numpy as np

from gnnattn.planning import plans
from gnnattn.planning.task import Task
from gnnattn.search import heuristic_search, isolated_search, policy_search, portfolio, relaxed_search, serial_search
from gnnattn.search.base import Budget, Guide, Search, Stopped, patience

_WANDERING = 1.1  # Evaluations for each step of the plan, once needless actions are eliminated.
_RETRIES = 1500  # Evaluations.


def auto(
    task: Task,
    guide: Guide,
    seed: int = 0,
    other: Guide | None = None,
    warm: Guide | None = None,
    without: Collection[str] = (),
) -> list[int]:
    """`best_first` and later `serial`, `lookahead` and `isolated` beside it; without an action head, `greedy`, `gbfs`.

    The plan is then improved. `other` is the same model with the other kind of start than `guide`, cold or warm.
    `warm` is the one of the two that starts warm. The searches named in `without` take no turns.
    """
    if guide.policy:
        named = {
            "serial": serial_search.process(task, guide, seed),
            "lookahead": relaxed_search.process(task, guide),
            "isolated": isolated_search.process(task, warm or guide, seed),
        }
        rivals = [process for name, process in named.items() if name not in without]
        rivals += [policy_search.process(task, other)] if other else []
        plan = portfolio.first_plan(task, policy_search.process(task, guide), rivals, guide.budget)
        return _improved(task, guide, plan, seed)
    try:
        plan = heuristic_search.greedy(task, guide, patience(task))
    except Stopped as stopped:
        if stopped.status != "stuck":
            raise
        plan = heuristic_search.gbfs(task, other or guide)
    return _improved(task, guide, plan, seed)


def _improved(task: Task, guide: Guide, plan: list[int], seed: int) -> list[int]:
    """Eliminates needless actions. If the policy wandered on its way, a few sampled runs try for a cheaper plan."""
    budget, now = guide.budget, time.monotonic()
    best = plans.eliminate_actions(task, plan, (now + budget.deadline) / 2)
    if not guide.policy or not _WANDERING * len(best) < budget.evaluations or len(best) > _RETRIES / 4:
        return best
    sampled = policy_search.sampling(guide, np.random.default_rng(seed))
    deadline = now + (budget.deadline - now) / 10
    most = min(budget.evaluations + _RETRIES, budget.max_evaluations)
    while budget.evaluations < most and time.monotonic() < deadline:
        attempt = Budget(deadline, min(3 * len(best) + 1, most - budget.evaluations))
        with contextlib.suppress(Stopped):
            other = policy_search.best_first(task, dataclasses.replace(sampled, budget=attempt))
            best = min(best, plans.eliminate_actions(task, other, deadline), key=lambda p: task.costs(p).sum())
        budget.evaluations += max(attempt.evaluations, 1)
    return best


SEARCHES: Mapping[str, Search] = types.MappingProxyType(
    {
        "auto": auto,
        "best_first": policy_search.best_first,
        "serial": serial_search.serial,
        "isolated": isolated_search.isolated,
        "lookahead": relaxed_search.lookahead,
        "greedy": heuristic_search.greedy,
        "gbfs": heuristic_search.gbfs,
        "rollout": policy_search.rollout,
        "wastar": heuristic_search.weighted_astar,
    }
)
