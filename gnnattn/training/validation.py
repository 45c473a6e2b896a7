"""How well the policy alone does on problems that it has not trained on. This informs the user, and not the run."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

import numpy as np

from gnnattn.data.examples import Examples
from gnnattn.data.graphs import Graphs
from gnnattn.inference.predictor import Predictor
from gnnattn.planning.task import Task
from gnnattn.search import heuristic_search, table
from gnnattn.search.base import Budget, Stopped
from gnnattn.teaching import derived
from gnnattn.teaching.actors import Holdings
from gnnattn.teaching.reading import Outline

STATES = 512
_STEPS = 100
_STEPS_PER_GOAL = 10
_STEPS_PER_OBJECT = 5
_EVALUATIONS_PER_DESCENT = 10


def sample(examples: Examples, count: int) -> tuple[Graphs, np.ndarray]:
    """The states and V* of `count` examples, spread evenly by problem and distance."""
    weights = examples.weights * np.isfinite(examples.values[examples.members[examples.offsets[:-1]]])
    chosen = weights.cumsum().searchsorted((np.arange(count) + 0.5) / count * weights.sum())
    states = examples.members[examples.offsets[chosen]]
    return examples.graphs.select(states), examples.values[states]


def values_of(predictor: Predictor, graphs: Graphs) -> np.ndarray:
    return predictor.network.run(graphs, predictor.model.config.rounds).values


def errors(values: np.ndarray, optimal: np.ndarray) -> tuple[float, float]:
    """The mean |V − V*|, and that of the best constant."""
    return float(np.abs(values - optimal).mean()), float(np.abs(np.median(optimal) - optimal).mean())


def step_limit(task: Task) -> int:
    """Steps enough for any sensible plan of a small problem."""
    return _STEPS + _STEPS_PER_GOAL * task.num_goals + _STEPS_PER_OBJECT * len(task.instance.objects)


def _plan_cost(predictor: Predictor, task: Task, deadline: float) -> float:
    """Infinite if there is no plan, and NaN if none exists. It is scaled up by the steps that were taken back."""
    try:
        if not task.static_goal_holds:
            raise Stopped("unsolvable")
        if predictor.model.config.action_head:
            budget = Budget(deadline, step_limit(task))
            plan = table.best_first(task, predictor.guide(task, budget))
            return budget.evaluations / max(len(plan), 1) * sum(task.costs_along(plan).tolist())
        budget = Budget(deadline, _EVALUATIONS_PER_DESCENT * step_limit(task))
        plan = heuristic_search.greedy(task, predictor.guide(task, budget), gives_up=True)
        return sum(task.costs_along(plan).tolist())
    except Stopped as stopped:
        return math.nan if stopped.status == "unsolvable" or derived.has_no_relaxed_plan(task) else math.inf


def validate(
    holdings: Holdings, problems: Sequence[Outline], states: tuple[Graphs, np.ndarray] | None, seconds: float
) -> tuple[dict[str, float], list[Outline]]:
    """Returns the metrics, and the problems that turn out to be unsolvable. Those not reached in time do not count."""
    deadline = time.monotonic() + seconds
    costs = {}
    for number, problem in reversed(list(enumerate(problems))):
        cost = _plan_cost(holdings.predictor, holdings.task(problem), deadline)
        if cost == math.inf and time.monotonic() > deadline:
            break
        costs[number] = cost
    solved = [number for number, cost in costs.items() if cost < math.inf]
    unsolvable = [problems[number] for number, cost in costs.items() if math.isnan(cost)]
    metrics = {
        "validation_solved": len(solved),
        "validation_problems": len(costs) - len(unsolvable),
        "validation_cost": float(sum(costs[number] for number in solved)),
        "validation_objects": max((problems[number].size.objects for number in solved), default=0),
    }
    if states:
        error, constant = errors(values_of(holdings.predictor, states[0]), states[1])
        metrics.update(validation_error=error, validation_constant_error=constant)
    return metrics, unsolvable
