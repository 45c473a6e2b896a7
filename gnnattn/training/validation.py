"""Judging a model by the plans that it finds. Its error only breaks ties: low loss does not predict coverage."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Sequence

import numpy as np

from gnnattn.data.examples import Examples
from gnnattn.inference.predictor import Guide, Predictor
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning.task import Task
from gnnattn.search import heuristic_search, policy_search
from gnnattn.search.base import Budget, Stopped, patience
from gnnattn.training.loop import Verdict

_ERROR_STATES = 512


def sampled_values(predictor: Predictor, examples: Examples, count: int) -> tuple[np.ndarray, np.ndarray]:
    """V and V* of `count` examples, spread evenly by problem and distance."""
    weights = examples.weights * np.isfinite(examples.values[examples.members[examples.offsets[:-1]]])
    chosen = weights.cumsum().searchsorted((np.arange(count) + 0.5) / count * weights.sum())
    states, graphs = examples.members[examples.offsets[chosen]], examples.graphs
    taken = graphs._replace(spans=graphs.spans[states], sizes=graphs.sizes[states], read=graphs.read[states])
    return predictor.run(taken, roomy=taken.sizes.max(axis=0))[0], examples.values[states]


def errors(values: np.ndarray, optimal: np.ndarray) -> tuple[float, float]:
    """The mean |V − V*|, and that of the best constant."""
    return float(np.abs(values - optimal).mean()), float(np.abs(np.median(optimal) - optimal).mean())


def step_limit(task: Task) -> int:
    """Steps enough for any sensible plan of a small problem."""
    return 100 + 10 * len(task.problem.goal) + len(task.instance.objects)


@dataclasses.dataclass(frozen=True)
class Validator:
    """Plans on `problems` for at most `seconds`, and measures the error on `examples`, if there are any."""

    domain: Domain
    problems: Sequence[Problem]
    examples: Examples | None
    seconds: float = math.inf

    def __call__(self, model: Model) -> Verdict:
        started = time.monotonic()
        predictor = Predictor(model, tighten=False)
        tasks = [Task(self.domain, problem) for problem in reversed(self.problems)]  # The first shape fits the rest.
        solved, cost = self._plan(predictor, tasks, started + self.seconds)
        metrics = {"validation_solved": solved, "validation_problems": len(tasks), "validation_cost": cost}
        error = 0.0
        if self.examples is not None:
            error, constant = errors(*sampled_values(Predictor(model, tighten=False), self.examples, _ERROR_STATES))
            metrics.update(validation_error=error, validation_constant_error=constant)
        if math.isfinite(self.seconds):
            metrics["validation_seconds"] = time.monotonic() - started
        return Verdict((solved, -cost, -error), metrics)

    def _plan(self, predictor: Predictor, tasks: Sequence[Task], end: float) -> tuple[int, float]:
        """The number solved, and their total cost. A rollout's cost is scaled up by the steps that it took back."""
        costs = []
        for done, task in enumerate(tasks):
            guide, now = Guide(predictor, task), time.monotonic()
            # No problem may use up the others' time. The first also pays for compiling.
            deadline = now + (end - now) / (min(2, len(tasks)) if not done else (len(tasks) - done + 1) // 2)
            try:
                if predictor.model.config.action_head:
                    plan = policy_search.best_first(task, guide.advice, budget := Budget(deadline, step_limit(task)))
                    effort = budget.evaluations / max(len(plan), 1)
                else:
                    budget = Budget(deadline, 10 * step_limit(task))
                    plan, effort = heuristic_search.greedy(task, guide.values, budget, patience(task)), 1
                costs.append(effort * sum(map(task.cost, plan)))
            except Stopped:
                continue
        return len(costs), float(sum(costs))
