"""Judging a model by the plans that it finds. Its error only breaks ties: low loss does not predict coverage."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gnnattn.data.encoding import Graphs
from gnnattn.inference.predictor import Predictor
from gnnattn.labelling.reading import Outline
from gnnattn.models.model import Model
from gnnattn.planning.task import Task
from gnnattn.search import heuristic_search, policy_search
from gnnattn.search.base import Budget, Stopped, patience
from gnnattn.training.actor import Actor

if TYPE_CHECKING:  # It would load JAX into the worker.
    from gnnattn.data.examples import Examples

_ERROR_STATES = 512
_STEPS, _STEPS_PER_GOAL = 100, 10
_EVALUATIONS_PER_DESCENT = 10


class Verdict(NamedTuple):
    """A validation's outcome. The highest `rank` is the best model, and the later one on a tie."""

    rank: tuple[float, ...]
    metrics: dict[str, float]


def sample(examples: Examples, count: int) -> tuple[Graphs, np.ndarray]:
    """The states and V* of `count` examples, spread evenly by problem and distance."""
    weights = examples.weights * np.isfinite(examples.values[examples.members[examples.offsets[:-1]]])
    chosen = weights.cumsum().searchsorted((np.arange(count) + 0.5) / count * weights.sum())
    states, graphs = examples.members[examples.offsets[chosen]], examples.graphs
    taken = graphs._replace(spans=graphs.spans[states], sizes=graphs.sizes[states], read=graphs.read[states])
    return taken, examples.values[states]


def values_of(predictor: Predictor, graphs: Graphs) -> np.ndarray:
    return predictor.network.run(graphs, graphs.sizes.max(axis=0)).values


def errors(values: np.ndarray, optimal: np.ndarray) -> tuple[float, float]:
    """The mean |V − V*|, and that of the best constant."""
    return float(np.abs(values - optimal).mean()), float(np.abs(np.median(optimal) - optimal).mean())


def step_limit(task: Task) -> int:
    """Steps enough for any sensible plan of a small problem."""
    return _STEPS + _STEPS_PER_GOAL * len(task.instance.goal) + len(task.instance.objects)


def _plan_cost(predictor: Predictor, task: Task, seconds: float) -> float:
    """Infinite if there is no plan. A rollout's cost is scaled up by the steps that it took back."""
    deadline = time.monotonic() + seconds
    try:
        if predictor.model.config.action_head:
            plan = policy_search.best_first(task, predictor.guide(task, budget := Budget(deadline, step_limit(task))))
            return budget.evaluations / max(len(plan), 1) * sum(map(task.cost, plan))
        budget = Budget(deadline, _EVALUATIONS_PER_DESCENT * step_limit(task))
        return sum(map(task.cost, heuristic_search.greedy(task, predictor.guide(task, budget), patience(task))))
    except Stopped:
        return math.inf


class Validator:
    """Plans on `problems`, given from small to large, and measures the error on `examples`, if there are any."""

    def __init__(self, actor: Actor, problems: Sequence[Outline], examples: Examples | None) -> None:
        self._actor, self._problems = actor, problems
        self._sample = None if examples is None else sample(examples, _ERROR_STATES)

    def __call__(self, model: Model) -> Verdict:
        actor, timetable = self._actor, self._actor.timetable
        started = timetable.now()
        found = [(problem, cost) for problem, cost in zip(self._problems, self.plan_costs(model)) if cost < math.inf]
        solved, cost, error = len(found), float(sum(cost for _, cost in found)), 0.0
        metrics = {"validation_solved": solved, "validation_problems": len(self._problems), "validation_cost": cost}
        metrics["validation_objects"] = max((problem.size.objects for problem, _ in found), default=0)
        if self._sample:
            graphs, optimal = self._sample
            if (values := actor.run(values_of, None, timetable.validation_seconds, graphs=graphs)) is not None:
                error, constant = errors(values, optimal)
                metrics.update(validation_error=error, validation_constant_error=constant)
        if timetable.is_limited:
            metrics["validation_seconds"] = timetable.now() - started
        return Verdict((solved, -cost, -error), metrics)

    def plan_costs(self, model: Model) -> list[float]:
        """The cost of each problem's plan, or infinity if none is found in one validation's time."""
        actor, timetable = self._actor, self._actor.timetable
        actor.use(model)
        now, costs = timetable.now, [math.inf] * len(self._problems)
        end = min(now() + timetable.validation_seconds, timetable.end)
        problems = [(i, problem) for i, problem in enumerate(self._problems) if now() < end and actor.admits(problem)]
        for done, (i, problem) in enumerate(reversed(problems)):  # A shape that is compiled for the first fits all.
            # No problem may use up the others' time. The first also pays for compiling.
            seconds = (end - now()) / ((len(problems) - done + 1) // 2 if done else min(2, len(problems)))
            if seconds > 0 and (cost := actor.run(_plan_cost, problem, seconds, seconds=seconds)) is not None:
                costs[i] = cost
        return costs
