"""Labels for the states that the current policy visits, on problems too large to expand.

There are two sources. The policy's own plans, rid of needless actions, show it how to finish large problems; where
it gets lost, a satisficing plan stands in until it does better. And the planner corrects it:
from a visited state, with as many of the open goals as can be planned for optimally.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Sequence

import numpy as np

from gnnattn.inference.predictor import Guide, Predictor
from gnnattn.labelling import downward, labels, sources
from gnnattn.labelling.labels import Labels
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning import plans
from gnnattn.planning.task import Task
from gnnattn.search import policy_search
from gnnattn.search.base import Advice, Budget, Stopped
from gnnattn.training.validation import step_limit

_PLANNER_EVALUATIONS, _PLANNER_SECONDS = 5000, 1.2
_SATISFICING_EVALUATIONS = 50_000
_WANDERING = 1.5  # A policy that takes this many times the steps that its plan needs is lost.
_PLANNER_CHARGE = 300  # What one call of the planner counts for, in evaluations of the network.
_FEW_PROBLEMS = 20  # With fewer than this, practice also uses them under other goals.
_ORDERS = 3


def current(sets: Sequence[Labels]) -> list[Labels]:
    """Of a problem's plans from the policy, only the latest, which is the cheapest."""
    latest = {found.name: found for found in sets if found.origin == "policy"}
    return [found for found in sets if found.origin != "policy" or latest[found.name] is found]


def practise(
    model: Model,
    domain: Domain,
    problems: Sequence[Problem],
    known: Sequence[Labels],
    rng: np.random.Generator,
    *,
    evaluations: float,
    seconds: float,
    planner: bool,
) -> list[Labels]:
    """New labels, found within a number of evaluations and a time. `problems` go from small to large."""
    expanded = {found.name for found in known if found.origin == "space"}
    large = [problem for problem in problems if problem.source not in expanded]
    if not large:
        return []
    session = _Practice(model, known, rng, Budget(time.monotonic() + seconds, evaluations), planner)
    tasks = {large[-1].source: Task(domain, large[-1])}
    session.warm_up(tasks[large[-1].source])
    # The stride makes a short session sample all sizes, and a long one reach every problem.
    stride = next(n for n in itertools.count(round(0.38 * len(large)) or 1) if math.gcd(n, len(large)) == 1)
    for turn in itertools.count(int(rng.integers(len(large))), stride):
        problem = large[turn % len(large)]
        again = problem.source in session.tried
        if problem.source not in tasks:
            tasks[problem.source] = Task(domain, problem)
        task = tasks[problem.source]
        if again and len(large) < _FEW_PROBLEMS:
            task = sources.variant(task, rng)
        if session.over():
            break
        session.attempt(task, own=task is tasks[problem.source], explore=again)
    return current(session.found)


class _Practice:
    def __init__(self, model: Model, known: Sequence[Labels], rng: np.random.Generator, budget: Budget, planner: bool):
        self.found: list[Labels] = []
        self.tried: set[str] = set()
        self._predictor, self._rng, self._budget, self._planner = Predictor(model, tighten=False), rng, budget, planner
        self._costs = {found.name: float(found.values[0]) for found in known if found.origin in ("planner", "policy")}
        self._optimal = {found.name for found in known if found.origin == "planner"}
        self._planner_credit = 2  # The planner is asked for whole plans until it fails more than it succeeds.
        self._goals = 3.0  # How many open goals the planner is given; it follows the planner's successes.
        self._balance = 0  # Evaluations made, less the planner's charges: each source gets about half of the effort.

    def over(self) -> bool:
        return time.monotonic() > self._budget.deadline or self._budget.evaluations >= self._budget.max_evaluations

    def warm_up(self, largest: Task) -> None:
        """The shape compiled for the largest problem then serves the others."""
        Guide(self._predictor, largest).advice(
            largest.initial_state, largest.actions(largest.initial_state, prune=True)
        )

    def attempt(self, task: Task, *, own: bool, explore: bool) -> None:
        """Plans with the policy, at random with `explore`. `own` says that the task is a training problem as given."""
        name, guide = task.problem.source, Guide(self._predictor, task)
        first = name not in self.tried
        self.tried.add(name)
        advise = policy_search.sampling(guide.advice, self._rng) if explore else guide.advice
        visited: list[tuple[int, int | None]] = []

        def policy(state: int, actions: np.ndarray, previous: int | None) -> Advice:
            visited.append((state, previous))
            return advise(state, actions, previous)

        budget, candidates = Budget(self._budget.deadline, step_limit(task)), []
        with contextlib.suppress(Stopped):
            candidates.append(plans.eliminate_actions(task, policy_search.best_first(task, policy, budget)))
        self._budget.evaluations += 1 + budget.evaluations
        self._balance += budget.evaluations
        lost = not candidates or budget.evaluations > _WANDERING * len(candidates[0])
        if lost and own and first and name not in self._optimal and self._planner:
            candidates += self._ask_for_any_plan(task)
        for plan in candidates if own else ():
            if (cost := sum(map(task.cost, plan))) < self._costs.get(name, math.inf):
                self._costs[name] = cost
                self.found.append(labels.from_plan(task, plan, "policy", self._rng, orders=_ORDERS))
        while self._planner and visited and (self._balance > 0 or not own) and not self.over():
            self._correct(task, *visited[self._rng.integers(len(visited)) if own else 0])
            if not own:
                break

    def _charge_planner(self) -> float:
        """Counts a call of the planner, and returns its time limit."""
        self._budget.evaluations += _PLANNER_CHARGE
        self._balance -= _PLANNER_CHARGE
        return _PLANNER_SECONDS if math.isfinite(self._budget.deadline) else math.inf

    def _ask_for_any_plan(self, task: Task) -> list[list[int]]:
        if self._planner_credit < 0 or self.over():
            return []
        limits = {"max_evaluations": _SATISFICING_EVALUATIONS, "seconds": self._charge_planner(), "optimal": False}
        rows = downward.find_plan(task.domain, task.problem, **limits).plan  # type: ignore[arg-type]
        self._planner_credit += -1 if rows is None else 1
        return [] if rows is None else [plans.eliminate_actions(task, plans.from_rows(task, rows))]

    def _correct(self, task: Task, state: int, previous: int | None) -> None:
        problem = task.starting_from(state)
        true = set(problem.init)
        still_open = [atom for atom in problem.goal if atom not in true]
        dropped = {still_open[i] for i in self._rng.permutation(len(still_open))[round(self._goals) :]}
        problem = dataclasses.replace(problem, goal=tuple(atom for atom in problem.goal if atom not in dropped))
        found = sources.along_optimal_plan(
            Task(task.domain, problem), _PLANNER_EVALUATIONS, self._charge_planner(), self._rng, _focus(task, previous)
        )
        if found is None:
            self._goals = max(1.0, 0.7 * min(self._goals, len(still_open)))
        else:
            self._goals += 0.4 * bool(dropped)
            self.found.append(dataclasses.replace(found, origin="correction"))


def _focus(task: Task, previous: int | None) -> np.ndarray | None:
    return None if previous is None else task.action_rows([previous])[0]
