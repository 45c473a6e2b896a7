"""Goal serialisation (Koehler and Hoffmann, 2000): the goals achieved so far and a few more, as a task of their own."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from gnnattn.planning.task import Task
from gnnattn.search.base import Guide
from gnnattn.search.frontier import Frontier
from gnnattn.search.grounding import Grounding
from gnnattn.search.options import SearchOptions

# From a stage, its guide, the atoms that it may not delete and a limit, to a plan if one is found, and the effort.
Solver = Callable[[Task, Guide, np.ndarray | None, float], tuple[list[int] | None, float]]


class Stages:
    """A goal that fails waits for the others. A dead end undoes stages until the most missed goal can be reached.

    Args:
      task: the whole task.
      solver: searches on one stage.
      options: the search's numbers.
      rng: breaks ties between goals.
      effort: what a stage may spend at first.
      isolate: the whole task's relaxation. With it, the first arguments of all other goals stay as they are, as in a
        puzzle with many pieces, and a stage that shuts out a goal is refused.
    """

    def __init__(
        self,
        task: Task,
        solver: Solver,
        options: SearchOptions,
        rng: np.random.Generator,
        effort: float,
        isolate: Grounding | None = None,
    ) -> None:
        self._task = task
        self._solver = solver
        self._options = options
        self._effort = effort
        self._isolate = isolate
        self._plans: list[list[int]] = []
        self._missed = rng.random(task.num_goals)  # At how many dead ends each goal was open, and a tie-break.
        self._failed = np.zeros(task.num_goals, int)  # How often, since the last dead end.
        self._at_once = 1 if isolate else math.ceil(max(task.num_open_goals, 1) / options.most_stages)
        self._tries = 0
        self._is_retreating = False
        can_split = task.num_goals > 1 and (task.can_relax or not isolate)
        self._failures_left: float = options.first_stage_tries if can_split else 0

    def expand(self, frontier: Frontier) -> bool:
        """Tries one stage."""
        if self._failures_left <= 0 or self._effort >= self._options.most_stage_effort or not frontier.guide.for_task:
            return False
        if self._isolate and self._isolate.take_turn(frontier):
            return True
        state = self._task.initial_state
        for earlier in self._plans:
            state = frontier.follow(state, earlier)
        is_open = self._task.open_goals(state)
        by_turn = np.lexsort((-self._missed, self._failed, ~is_open))
        goals = by_turn[: min(self._at_once, is_open.sum())]
        plan = self._solve(frontier, state, goals, is_open)
        if plan and not self._shuts_out_a_goal(state, plan):
            self._plans.append(plan)
            self._tries = 0
            self._is_retreating = False
            frontier.is_record(f"stages, isolated: {bool(self._isolate)}", -len(self._plans))
            frontier.visit(frontier.follow(state, plan))
        else:
            self._fail(goals, is_open)
        return True

    def _solve(self, frontier: Frontier, state: int, goals: np.ndarray, is_open: np.ndarray) -> list[int] | None:
        assert frontier.guide.for_task
        in_view = ~is_open
        in_view[goals] = True
        stage = self._task.starting_at(state).with_literals(in_view)
        guide = frontier.guide.for_task(stage).spending(frontier.guide.budget)
        if self._isolate and guide.shallow:
            guide = guide.shallow
        before = guide.budget.evaluations
        keep = self._frozen(state, goals) if self._isolate else None
        limit = min(self._effort, max(before, self._options.least_stage_effort))
        plan, effort = self._solver(stage, guide, keep, limit)
        evaluations = guide.budget.evaluations - before
        frontier.other_effort += 1 + effort * guide.work / frontier.guide.work - evaluations
        if plan is not None:
            self._failures_left = math.inf
        else:
            self._failures_left -= 1
        return plan

    def _shuts_out_a_goal(self, state: int, plan: list[int]) -> bool:
        if not self._isolate:
            return False
        _, end = self._task.follow(state, plan)
        return self._isolate.must_undo_a_goal(end)

    def _fail(self, goals: np.ndarray, is_open: np.ndarray) -> None:
        if not self._plans:
            self._is_retreating = False
        if not self._is_retreating:
            self._failed[goals] += 1
            self._tries += 1
        is_dead_end = self._tries >= min(self._options.stage_tries, is_open.sum() / self._at_once)
        if is_dead_end:
            self._effort *= self._options.stage_growth
            self._missed += is_open
            if self._plans:  # With nothing to undo, other goals must get their turn.
                self._failed[:] = 0
            self._tries = 0
            self._is_retreating = True
        if self._is_retreating:
            del self._plans[len(self._plans) // 2 :]

    def _frozen(self, state: int, goals: np.ndarray) -> np.ndarray:
        """The true atoms about the first arguments of the other goals."""
        atoms = np.concatenate(self._task.required)
        own = atoms[goals[goals < len(atoms)], 1:]
        others = np.setdiff1d(atoms[:, 1], [-1, *own.ravel()])
        true = self._task.atoms(state)
        return true[np.isin(true[:, 1:], others).any(axis=1)]
