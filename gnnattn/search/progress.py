"""How far a search has got."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Task
from gnnattn.search.base import Advice, Arrival, Guide

_EVERY = 16  # Counting a state's goals costs a small task as much as evaluating it.


class Progress:
    """The most goals that have held at once."""

    def __init__(self, task: Task) -> None:
        self._task, (wanted, self._unwanted) = task, task.required
        self._wanted = wanted[np.array([task.predicates[p] in task.changing for p in wanted[:, 0]], bool)]
        self._goals = len(wanted) + len(self._unwanted)
        self._first = self._most = self._achieved(task.initial_state)

    def _achieved(self, state: int) -> int:
        true = self._task.atoms(state)
        return self._goals - int((~rows_lib.isin(self._wanted, true)).sum() + rows_lib.isin(self._unwanted, true).sum())

    def see(self, state: int) -> bool:
        """Returns whether this state has more than any before."""
        before, self._most = self._most, max(self._most, self._achieved(state))
        return self._most > before

    @property
    def share(self) -> float:
        """Of the goals that were open at the start."""
        return (self._most - self._first) / max(self._goals - self._first, 1)

    def watching(self, guide: Guide) -> Guide:
        """The guide, with a sample of the states that it is asked about being seen here."""
        due = itertools.cycle([False] * (_EVERY - 1) + [True])

        def heuristic(states: Sequence[int], parent: int | None) -> np.ndarray:
            if next(due):
                self.see(states[0] if parent is None else parent)
            return guide.heuristic(states, parent)

        def policy(state: int, actions: np.ndarray, arrival: Arrival | None) -> Advice:
            assert guide.policy
            if next(due):
                self.see(state)
            return guide.policy(state, actions, arrival)

        def for_task(task: Task) -> Guide:
            assert guide.for_task
            return self.watching(guide.for_task(task))

        return dataclasses.replace(
            guide, heuristic=heuristic, policy=guide.policy and policy, for_task=guide.for_task and for_task
        )

    def __str__(self) -> str:
        return f"it reached {self._most} of {self._goals} goals, from {self._first} at the start" if self._goals else ""
