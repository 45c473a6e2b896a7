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
_TRIES = 4  # So many failures in a row are a dead end.
_FIRST_FAILURES = 8  # So many before any success mean that the goals cannot be reached apart.
_LEAST_EFFORT = 100  # Beyond this, a stage takes at most as much as the whole search has had.
_GROWTH = 1.2  # Of a stage's effort, at each dead end.
_HOPELESS = 1e5  # The effort for one stage, at which the queue gives up.
# From a stage, its guide, the atoms that it may not delete and a limit, to a plan if one is found, and the effort.
Solver = Callable[[Task, Guide, np.ndarray | None, float], tuple[list[int] | None, float]]


class Stages:
    """A goal that fails waits for the others. A dead end undoes stages until the most missed goal can be reached.

    Args:
      isolate: the whole task's relaxation. With it, the first arguments of all other goals stay as they are, as in a
        puzzle with many pieces, and a stage that shuts out a goal is refused.
    """

    def __init__(
        self, task: Task, solver: Solver, rng: np.random.Generator, effort: float, isolate: Grounding | None = None
    ) -> None:
        self._task, self._solver, self._effort, self._isolate = task, solver, effort, isolate
        self._plans: list[list[int]] = []
        self._missed = rng.random(task.num_goals)  # At how many dead ends each goal was open, and a tie-break.
        self._failed = np.zeros(task.num_goals, int)  # How often, since the last dead end.
        self._at_once = math.ceil(max(task.num_open_goals, 1) / _MOST_STAGES)
        self._tries, self._is_retreating = 0, False
        self._failures_left: float = _FIRST_FAILURES if task.num_goals > 1 and (task.can_relax or not isolate) else 0

    def expand(self, frontier: Frontier) -> bool:
        """Tries one stage."""
        if self._failures_left <= 0 or self._effort >= _HOPELESS or not frontier.guide.for_task:
            return False
        if self._isolate and self._isolate.take_turn(frontier):
            return True
        state = functools.reduce(frontier.step, (a for plan in self._plans for a in plan), self._task.initial_state)
        is_open = self._task.open_goals(state)
        goals = np.lexsort((-self._missed, self._failed, ~is_open))[: min(self._at_once, is_open.sum())]
        in_view = ~is_open
        in_view[goals] = True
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
            self._tries, self._is_retreating = 0, False
            frontier.is_record(f"stages, isolated: {bool(self._isolate)}", -len(self._plans))
            frontier.visit(functools.reduce(frontier.step, plan, state))
        else:
            self._fail(goals, is_open)
        return True

    def _fail(self, goals: np.ndarray, is_open: np.ndarray) -> None:
        self._is_retreating &= bool(self._plans)
        if not self._is_retreating:
            self._failed[goals] += 1
            self._tries += 1
        if self._tries >= min(_TRIES, is_open.sum() / self._at_once):
            self._effort *= _GROWTH
            self._missed += is_open
            self._failed *= not self._plans  # With nothing to undo, other goals must get their turn.
            self._tries, self._is_retreating = 0, True
        if self._is_retreating:
            del self._plans[len(self._plans) // 2 :]

    def _frozen(self, state: int, goals: np.ndarray) -> np.ndarray:
        atoms, true = np.concatenate(self._task.required), self._task.atoms(state)
        others = np.setdiff1d(atoms[:, 1], [-1, *atoms[goals[goals < len(atoms)], 1:].ravel()])
        return true[np.isin(true[:, 1:], others).any(axis=1)]
