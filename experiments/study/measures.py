"""What is measured of each trained model: its errors, and its plans for the test problems."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gnnattn import pddl
from gnnattn.data.examples import make_examples
from gnnattn.data.labels import Labels
from gnnattn.experiments.study.design import TestLimits
from gnnattn.inference.predictor import Predictor
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task
from gnnattn.plans import checking
from gnnattn.search import heuristic_search, policy, table
from gnnattn.search.base import Budget, Guide, Stopped
from gnnattn.search.frontier import Found, Frontier, Node
from gnnattn.training import validation

_STATES = 512
_PATIENCE = 2
_KEPT_EVERY = 16  # Of the states that the test error is measured on, for plots of V against V*.


def errors(model: Model, part: str, sets: Sequence[Labels], *, sample: bool) -> dict[str, Any]:
    """The mean |V − V*| on some labels, and that of the best constant. Without labels there are no such columns.

    With `sample`, some of the pairs of V and V* are kept too.
    """
    if not (sets := [found for found in sets if np.isfinite(found.values).any()]):
        return {}
    examples = make_examples(model.encoding, sets, successors=False, dead_ends=False)
    graphs, optimal = validation.sample(examples, _STATES)
    values = validation.values_of(Predictor(model, tighten=False), graphs)
    row: dict[str, Any] = dict(zip((f"{part}_error", f"{part}_constant_error"), validation.errors(values, optimal)))
    if sample:
        kept = np.argsort(optimal, kind="stable")[_KEPT_EVERY // 2 :: _KEPT_EVERY]
        row.update(sample_optimal=optimal[kept].tolist(), sample_values=values[kept].tolist())
    return row


def planning(
    model: Model, domain: Domain, problems: Sequence[str], limits: TestLimits, backend: str = "auto"
) -> dict[str, Any]:
    """Follows the model's action head if it has one, or else descends on V until that stalls.

    With a limit on evaluations, the search is `best_first` or `gbfs` instead. `problems` go from small to large.
    """
    costs = list[float]()
    objects = list[int]()
    late = 0
    room = math.inf
    for problem in reversed(problems):  # On JAX, the shape compiled for one problem serves those a little smaller.
        task = Task(domain, pddl.read_problem(problem, domain))
        budget = Budget(time.monotonic() + limits.seconds)
        objects.insert(0, len(task.instance.objects))
        if 2 * objects[0] < room:
            predictor = Predictor(model, backend=backend, tighten=False)
            room = objects[0]
        costs.insert(0, cost(task, plan(task, predictor.guide(task, budget), limits.evaluations)))
        late += costs[0] == math.inf and time.monotonic() > budget.deadline
    return {**_columns(objects, costs), "timed_out": late}


def racing(predictor: Predictor, domain: Domain, lengths: Mapping[str, int]) -> dict[str, Any]:
    """Follows the policy on each problem, for at most twice the steps of a known plan.

    `progress` is the mean share of the open goals that it has reached when that plan ends.
    """
    costs = list[float]()
    objects = list[int]()
    shares = list[float]()
    for problem, known in reversed(list(lengths.items())):  # On JAX, the largest problem's shape serves all.
        task = Task(domain, pddl.read_problem(problem, domain))
        open_goals, found = _rollout(task, predictor.guide(task), _PATIENCE * known)
        objects.insert(0, len(task.instance.objects))
        costs.insert(0, cost(task, found))
        shares.append(1 - min(open_goals[: known + 1]) / max(open_goals[0], 1))
    return {**_columns(objects, costs), "progress": float(np.mean(shares))}


def _rollout(task: Task, guide: Guide, steps: int) -> tuple[list[int], Sequence[int] | None]:
    """The number of open goals in each state that the policy passes, and its plan, if it finds one."""
    if task.is_goal(task.initial_state):
        return [0], []
    frontier = Frontier(task, guide)
    open_goals = list[int]()
    node: Node | None = frontier.visit(task.initial_state)
    try:
        while node:
            open_goals.append(max(node.open_goals, 1))  # A goal with a choice may be unmet with no part open.
            node = frontier.advance(node) if len(open_goals) <= steps else None
    except Found as found:
        return [*open_goals, 0], found.plan
    return open_goals, None


def _columns(objects: list[int], costs: list[float]) -> dict[str, Any]:
    solved = int(np.isfinite(costs).sum())
    counts = {"solved": solved, "problems": len(costs), "coverage": solved / len(costs)}
    return {**counts, "test_objects": objects, "test_costs": costs}


def plan(task: Task, guide: Guide, evaluations: int | None) -> Sequence[int] | None:
    """The plan of `planning`'s search, if it finds one that replays."""
    try:
        if evaluations:
            guide.budget.max_evaluations = evaluations
            found = (table.best_first if guide.policy else heuristic_search.gbfs)(task, guide)
        elif guide.policy:
            guide.budget.max_evaluations = validation.step_limit(task)
            found = policy.rollout(task, guide)
        else:
            found = heuristic_search.greedy(task, guide, gives_up=True)
    except Stopped:
        return None
    return found if checking.is_valid(task, found) else None


def cost(task: Task, actions: Sequence[int] | None) -> float:
    return math.inf if actions is None else float(sum(task.costs_along(actions)))
