"""A penalty on the actions that a dive has taken lately, much as in tabu search (Glover, 1989).

On a large task, a policy may go in circles without ever meeting a state again, as fuel burns or other things move.
"""

from __future__ import annotations

import collections

import numpy as np

from gnnattn.planning.task import Task


class Tabu:
    """An action that changes numbers alone is not counted, since it may well be needed a hundred times in a row.

    Args:
      task: the dive's.
      penalty: what a score loses for each time that its action was taken. With 0, nothing is counted.
      only_counts: whether the scores stay as they are.

    Attributes:
      repeats: how often an action was taken while it had a penalty.
    """

    def __init__(self, task: Task, penalty: float, *, only_counts: bool = False) -> None:
        self._task = task
        self._penalty = penalty
        self._only_counts = only_counts
        self._taken = collections.Counter[int]()
        self.repeats = 0

    def note(self, action: int) -> None:
        """Counts an action that was taken."""
        if self._penalty and self._changes_atoms(action):
            self.repeats += action in self._taken
            self._taken[action] += 1

    def forget(self) -> None:
        """Lifts all penalties."""
        self._taken.clear()

    def penalised(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        if self._only_counts or not self._taken:
            return scores
        scores = scores.copy()
        for place in np.flatnonzero(np.isin(actions, list(self._taken))).tolist():
            scores[place] -= self._penalty * self._taken[int(actions[place])]
        return scores

    def _changes_atoms(self, action: int) -> bool:
        schema = self._task.action_rows([action])[0, 0]
        return bool(self._task.domain.schemas[schema].effects)
