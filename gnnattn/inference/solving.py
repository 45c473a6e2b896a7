"""Solving one task with a model."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time

import numpy as np

from gnnattn.inference.predictor import Guide, Predictor
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning import plans
from gnnattn.planning.solution import Solution
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError
from gnnattn.search import heuristic_search as search_lib
from gnnattn.search import policy_search
from gnnattn.search.base import Budget, Stopped, patience
from gnnattn.search.heuristic_search import SEARCHES

_WEIGHT = 2.0
_WANDERING = 1.1  # Evaluations for each step of the shortened plan.
_RETRIES = 1500  # Evaluations.


def check(model: Model, domain: Domain, search: str | None) -> None:
    """Raises an InputError unless the model is for this domain and can run this search."""
    if difference := model.signature.difference(domain):
        raise InputError(f"the model is for another domain ({model.signature.name}) than {domain.source}: {difference}")
    if search and search not in SEARCHES:
        raise InputError(f"--search={search}: choose one of {', '.join(SEARCHES)}")
    if search == "rollout" and not model.config.action_head:
        raise InputError("--search=rollout needs an action head, and this model has none; train with --action_head")


def find_plan(guide: Guide, model: Model, search: str, budget: Budget, weight: float = _WEIGHT) -> list[int]:
    """Runs the named search, or raises `Stopped`."""
    task = guide.task
    if not task.static_goal_holds:
        raise Stopped("unsolvable")
    if search == "rollout":
        return policy_search.rollout(task, guide.advice, budget)
    if search == "auto" and model.config.action_head:
        return policy_search.best_first(task, guide.advice, budget)
    if search == "wastar":
        return search_lib.weighted_astar(task, guide.values, budget, weight)
    if search == "greedy":
        return search_lib.greedy(task, guide.values, budget)
    if search == "auto":
        try:
            return search_lib.greedy(task, guide.values, budget, patience=patience(task))
        except Stopped as stopped:
            if stopped.status != "stuck":
                raise
    return search_lib.gbfs(task, guide.values, budget)


def _improved(guide: Guide, model: Model, plan: list[int], budget: Budget, seed: int) -> list[int]:
    """Removes needless actions. If the policy wandered on its way, a few sampled runs try for a cheaper plan."""
    task, now = guide.task, time.monotonic()
    best = plans.eliminate_actions(task, plan, (now + budget.deadline) / 2)
    if not model.config.action_head or not _WANDERING * len(best) < budget.evaluations or len(best) > _RETRIES / 4:
        return best
    policy = policy_search.sampling(guide.advice, np.random.default_rng(seed))
    deadline = now + (budget.deadline - now) / 10
    most = min(budget.evaluations + _RETRIES, budget.max_evaluations)
    while budget.evaluations < most and time.monotonic() < deadline:
        attempt = Budget(deadline, min(3 * len(best) + 1, most - budget.evaluations))
        with contextlib.suppress(Stopped):
            other = plans.eliminate_actions(task, policy_search.best_first(task, policy, attempt), deadline)
            best = min(best, other, key=lambda actions: sum(map(task.cost, actions)))
        budget.evaluations += max(attempt.evaluations, 1)
    return best


def solve(
    model: Model,
    task: Task,
    *,
    search: str | None = None,
    time_limit: float = 60.0,
    max_evaluations: int | None = None,
    weight: float = _WEIGHT,
    rounds: int | None = None,
    seed: int = 0,
) -> Solution:
    """Searches for a plan in this process. The plan has been replayed against the task.

    Args:
      search: `greedy`, `gbfs`, `rollout`, `wastar` or `auto`; by default the model's own. `auto` also removes
        needless actions from its plan; the others return what they found.
      time_limit: in seconds, checked between passes of the network. `evaluate` enforces it from outside.
      weight: that of V in `wastar`.
      rounds: how many rounds to run the network for, if not the model's own.
      seed: fixes the noise, if the model has any.
    """
    started = time.monotonic()
    check(model, task.domain, search)
    search, model = search or model.search, model.with_rounds(rounds) if rounds else model
    budget = Budget(started + time_limit, math.inf if max_evaluations is None else max_evaluations)
    guide = Guide(Predictor(model, seed=seed), task)
    try:
        plan = find_plan(guide, model, search, budget, weight)
    except Stopped as stopped:
        solution = Solution(stopped.status)
    else:
        if search == "auto":
            plan = _improved(guide, model, plan, budget, seed)
        solution = plans.checked(task, plan)
    seconds = time.monotonic() - started
    return dataclasses.replace(solution, evaluations=budget.evaluations, seconds=seconds)
