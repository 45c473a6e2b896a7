"""Goal serialisation (Koehler and Hoffmann, 2000): the goals achieved so far and a few more, as a task of their own."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from gnnattn.planning.task import Task
from gnnattn.search.base import Guide
from gnnattn.search.frontier import Frontier
from gnnattn.search.relaxed import Grounding

_MOST_STAGES = 32  # With more goals than this, a stage takes several.
_TRIES = 4  # Choices of the next goals, before a stage counts as a dead end.
_FIRST_FAILURES = 8  # So many before any success mean that the goals cannot be reached apart.
_LEAST_EFFORT = 100  # Beyond this, a stage takes at most as much as the whole search has had.
_GROWTH = 1.2  # Of a stage's effort, at each dead end.
_HOPELESS = 1e5  # The effort for one stage, at which the queue gives up.
# From a stage, its guide, the atoms that it may not delete and a limit, to a plan if one is found, and the effort.
Solver = Callable[[Task, Guide, np.ndarray | None, float], tuple[list[int] | None, float]]


class Stages:
    """From a dead end it goes back some stages, and then takes first the goals that it missed.

    Args:
      isolate: the whole task's relaxation. With it, the first arguments of all other goals stay as they are, as in a
        puzzle with many pieces, and a stage that shuts out a goal is refused.
    """

    def __init__(
        self, task: Task, solver: Solver, effort: float, rng: np.random.Generator, isolate: Grounding | None = None
    ) -> None:
        self._task, self._solver, self._effort, self._rng, self._isolate = task, solver, effort, rng, isolate
        self._plans: list[list[int]] = []
        self._missed = np.zeros(task.num_goals, int)  # At how many dead ends each goal was open.
        self._untried: list[np.ndarray] = []
        self._failures_left: float = _FIRST_FAILURES if task.can_relax or not isolate else 0

    def expand(self, frontier: Frontier) -> bool:
        """Tries one stage."""
        if self._failures_left <= 0 or len(self._missed) < 2 or not frontier.guide.for_task:
            return False
        if self._isolate and self._isolate.take_turn(frontier):
            return True
        state = functools.reduce(frontier.step, (a for plan in self._plans for a in plan), self._task.initial_state)
        is_open = self._task.open_goals(state)
        self._untried = self._untried or self._choices(is_open)
        in_view = ~is_open
        in_view[goals := self._untried.pop()] = True
        stage = self._task.starting_at(state).with_literals(in_view)
        guide = frontier.guide.for_task(stage).spending(frontier.guide.budget)
        guide = guide.shallow if self._isolate and guide.shallow else guide
        before = guide.budget.evaluations
        keep = self._frozen(state, goals) if self._isolate else None
        plan, effort = self._solver(stage, guide, keep, min(self._effort, max(before, _LEAST_EFFORT)))
        frontier.other_effort += 1 + effort * guide.work / frontier.guide.work - (guide.budget.evaluations - before)
        self._failures_left = self._failures_left - 1 if plan is None else math.inf
        end = functools.reduce(stage.apply, plan or (), state)
        if plan and not (self._isolate and self._isolate.must_undo_a_goal(end)):
            self._plans.append(plan)
            self._untried = []
            frontier.is_record(f"stages, isolated: {bool(self._isolate)}", -len(self._plans))
            frontier.visit(functools.reduce(frontier.step, plan, state))
            return True
        if not self._untried:
            self._effort *= _GROWTH
            self._failures_left = self._failures_left if self._effort < _HOPELESS else 0
            self._missed += is_open
            del self._plans[max(0, len(self._plans) - int(self._rng.geometric(2 / (len(self._plans) + 2)))) :]
        return True

    def _choices(self, is_open: np.ndarray) -> list[np.ndarray]:
        """The last is tried first."""
        goals = self._rng.permutation(np.flatnonzero(is_open))
        goals = goals[np.argsort(-self._missed[goals], kind="stable")]
        at_once = -(-int(self._task.open_goals(self._task.initial_state).sum() or 1) // _MOST_STAGES)
        return [goals[first : first + at_once] for first in range(0, len(goals) or 1, at_once)][:_TRIES][::-1]

    def _frozen(self, state: int, goals: np.ndarray) -> np.ndarray:
        atoms, true = np.concatenate(self._task.required), self._task.atoms(state)
        others = np.setdiff1d(atoms[:, 1], [-1, *atoms[goals[goals < len(atoms)], 1:].ravel()])
        return true[np.isin(true[:, 1:], others).any(axis=1)]
