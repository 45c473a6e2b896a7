"""DAgger (Ross, Gordon and Bagnell, 2011): labels for the states that the policy visits on large problems.

There are two sources. The policy's own plans, rid of needless actions, show it how to finish large problems; where
it gets lost, a plan from `lookahead` or the planner stands in until it does better. And the planner corrects it:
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

from gnnattn.inference.predictor import Predictor
from gnnattn.labelling import downward, labels, sources
from gnnattn.labelling.labels import Labels
from gnnattn.labelling.reading import Outline
from gnnattn.planning import plans
from gnnattn.planning.task import Task
from gnnattn.search import policy_search, relaxed_search
from gnnattn.search.base import Advice, Arrival, Budget, Guide, Stopped
from gnnattn.training.actor import Actor
from gnnattn.training.validation import step_limit

_PLANNER_EVALUATIONS, _PLANNER_SECONDS = 5000, 1.2
_SATISFICING_EVALUATIONS = 50_000
_WANDERING = 1.5  # A policy that takes this many times the steps that its plan needs is lost.
_PLANNER_CHARGE = 300  # What one call of the planner counts for, in evaluations of the network.
_FEW_PROBLEMS = 20  # With fewer than this, DAgger also uses them under other goals.
_ORDERS = 3
_STRIDE = 0.38  # Of the problems. Near the golden section, a short round samples all sizes.
_PLANNER_CREDIT = 2  # The planner is asked for whole plans until it has failed this much more than it has succeeded.
_FIRST_GOALS, _GOALS_GROWTH, _GOALS_SHRINKAGE = 3.0, 0.4, 0.7


def current(sets: Sequence[Labels]) -> list[Labels]:
    """Of a problem's plans from the policy, only the latest, which is the cheapest."""
    latest = {one.name: one for one in sets if one.origin == "policy"}
    return [one for one in sets if one.origin != "policy" or latest[one.name] is one]


def collect(
    actor: Actor,
    problems: Sequence[Outline],
    known: Sequence[Labels],
    rng: np.random.Generator,
    *,
    evaluations: float,
    deadline: float,
    planner: bool,
) -> list[Labels]:
    """One round's new labels, within a number of evaluations and a time. `problems` go from small to large."""
    expanded = {one.name for one in known if one.origin == "space"}
    large = [problem for problem in problems if problem.source not in expanded]
    state, new = _Round(known, rng, Budget(deadline, evaluations), planner), list[Labels]()
    if not large or state.over():
        return []
    if actor.compiles:
        actor.run(_compile_for, large[-1], 0.0)
    stride = next(n for n in itertools.count(round(_STRIDE * len(large)) or 1) if math.gcd(n, len(large)) == 1)
    failures = 0
    for turn in itertools.count(int(rng.integers(len(large))), stride):
        if state.over() or failures == len(large):
            break
        problem, few = large[turn % len(large)], len(large) < _FEW_PROBLEMS
        if result := actor.run(_take_turn, problem, deadline - time.monotonic(), state=state, vary=few):
            state, failures = result[0], 0
            new += result[1]
        else:
            failures += 1
    return current(new)


def _compile_for(predictor: Predictor, largest: Task) -> None:
    """The shape compiled for the largest problem then serves the others."""
    predictor.guide(largest).advice(largest.initial_state, largest.actions(largest.initial_state, prune=True))


def _take_turn(predictor: Predictor, task: Task, state: _Round, vary: bool) -> tuple[_Round, list[Labels]]:
    """With `vary`, a problem that has had its turn gets another goal."""
    again = task.problem.source in state.tried
    own = not (again and vary)
    task = task if own else sources.variant(task, state.rng)
    return state, state.attempt(task, predictor.guide(task), own=own)


class _Round:
    """What a round has learned of the policy and the planner. It goes to the worker and back with each problem."""

    def __init__(self, known: Sequence[Labels], rng: np.random.Generator, budget: Budget, planner: bool) -> None:
        self.tried: set[str] = set()
        self.rng, self._budget, self._planner = rng, budget, planner
        self._costs: dict[str, float] = {}
        for one in known:
            if one.origin in ("planner", "policy"):
                self._costs[one.name] = min(float(one.values[0]), self._costs.get(one.name, math.inf))
        self._optimal = {one.name for one in known if one.origin == "planner"}
        self._planner_credit = self._lookahead_credit = _PLANNER_CREDIT
        self._goals = _FIRST_GOALS  # How many open goals the planner is given; it follows the planner's successes.
        self._balance = 0  # Evaluations made, less the planner's charges: each source gets about half of the effort.

    def over(self) -> bool:
        return time.monotonic() > self._budget.deadline or self._budget.evaluations >= self._budget.max_evaluations

    def attempt(self, task: Task, guide: Guide, *, own: bool) -> list[Labels]:
        """Plans with the policy, at random after the first time. `own` says that the task has its problem's goal."""
        name, new = task.problem.source, []
        first = name not in self.tried
        self.tried.add(name)
        guide = guide if first else policy_search.sampling(guide, self.rng)
        visited: list[tuple[int, int | None]] = []

        def policy(state: int, actions: np.ndarray, arrival: Arrival | None) -> Advice:
            visited.append((state, arrival[1] if arrival else None))
            return guide.advice(state, actions, arrival)

        budget, candidates = Budget(self._budget.deadline, step_limit(task)), []
        with contextlib.suppress(Stopped):
            plan = policy_search.best_first(task, Guide(guide.heuristic, policy, budget))
            candidates.append(plans.eliminate_actions(task, plan))
        self._budget.evaluations += 1 + budget.evaluations
        self._balance += budget.evaluations
        lost = not candidates or budget.evaluations > _WANDERING * len(candidates[0])
        if lost and own and name not in self._optimal:
            candidates += self._look_ahead(task, guide)
            candidates += self._ask_for_any_plan(task) if first and self._planner else []
        for plan in sorted(candidates, key=lambda plan: task.costs(plan).sum()) if own else ():
            if (cost := sum(map(task.cost, plan))) < self._costs.get(name, math.inf):
                self._costs[name] = cost
                new.append(labels.from_plan(task, plan, "policy", self.rng, orders=_ORDERS))
        while self._planner and visited and (self._balance > 0 or not own) and not self.over():
            new += self._correct(task, *visited[self.rng.integers(len(visited)) if own else 0])
            if not own:
                break
        return new

    def _look_ahead(self, task: Task, guide: Guide) -> list[list[int]]:
        if self._lookahead_credit < 0 or self.over():
            return []
        budget, found = Budget(self._budget.deadline, step_limit(task)), []
        with contextlib.suppress(Stopped):
            plan = relaxed_search.lookahead(task, dataclasses.replace(guide, budget=budget))
            found.append(plans.eliminate_actions(task, plan))
        self._budget.evaluations += budget.evaluations
        self._lookahead_credit += 1 if found else -1
        return found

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

    def _correct(self, task: Task, state: int, previous: int | None) -> list[Labels]:
        problem = task.starting_from(state)
        true = set(problem.init)
        still_open = [atom for atom in problem.goal if atom not in true]
        dropped = {still_open[i] for i in self.rng.permutation(len(still_open))[round(self._goals) :]}
        problem = dataclasses.replace(problem, goal=tuple(atom for atom in problem.goal if atom not in dropped))
        correction = sources.along_optimal_plan(
            Task(task.domain, problem), _PLANNER_EVALUATIONS, self._charge_planner(), self.rng, _focus(task, previous)
        )
        if correction is None:
            self._goals = max(1.0, _GOALS_SHRINKAGE * min(self._goals, len(still_open)))
            return []
        self._goals += _GOALS_GROWTH * bool(dropped)
        return [dataclasses.replace(correction, origin="correction")]


def _focus(task: Task, previous: int | None) -> np.ndarray | None:
    return None if previous is None else task.action_rows([previous])[0]
