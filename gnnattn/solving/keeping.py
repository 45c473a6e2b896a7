"""Checking the plans that a search finds on its way, and passing them on before anything can go wrong."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Sequence

from gnnattn.planning.task import Task
from gnnattn.plans import checking, named_steps
from gnnattn.plans.solution import Solution
from gnnattn.search.base import Budget
from gnnattn.search.progress import Progress
from gnnattn.solving import failures

_LEAST_PAUSE = 0.05  # Seconds between two reports of the best path.
_PAUSE_FACTOR = 50  # A pause is also so many times as long as the report before it took.


class KeptProgress(Progress):
    """The progress of one search on `task`. `listener` is the `on_progress` of `solve`."""

    def __init__(self, task: Task, budget: Budget, listener: Callable[[Solution], None] | None) -> None:
        super().__init__()
        self._task = task
        self._budget = budget
        self._listener = listener
        self._checked: dict[tuple[int, ...], Solution] = {}
        self._next_report = 0.0

    def checked(self, plan: Sequence[int]) -> Solution:
        """`checking.checked`, once for each plan."""
        key = tuple(plan)
        if key not in self._checked:
            self._checked[key] = checking.checked(self._task, plan)
        return self._checked[key]

    def best_plan(self) -> Solution | None:
        """The last valid plan that was found."""
        solutions = map(self.checked, reversed(self.plans))
        return next((solution for solution in solutions if solution.solved), None)

    def on_plan(self, plan: list[int]) -> None:
        if self._listener is None:
            return
        self._tell(Solution("unchecked", partial_plan=named_steps.names(self._task, plan)))
        solution = self.checked(plan)
        if solution.solved:
            self._tell(solution)

    def on_state(self) -> None:
        if self._listener is None or self.plans:
            return
        started = time.monotonic()
        if started >= self._next_report:
            self._tell(failures.so_far(self._task, self))
            ended = time.monotonic()
            self._next_report = ended + max(_LEAST_PAUSE, _PAUSE_FACTOR * (ended - started))

    def _tell(self, solution: Solution) -> None:
        assert self._listener
        self._listener(dataclasses.replace(solution, evaluations=self._budget.evaluations))
