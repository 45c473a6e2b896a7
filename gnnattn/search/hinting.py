"""The hints of one search, for a model that takes them."""

from __future__ import annotations

import numpy as np

from gnnattn.planning import hints
from gnnattn.planning.task import Task
from gnnattn.search.base import Guide
from gnnattn.search.grounding import EVALUATING, Grounding
from gnnattn.search.options import SearchOptions


class Hinter:
    """It grounds the relaxation when it is first asked. If that is too large for `hint_work`, there are no hints.

    A numeric task has none either: they did not help on the one numeric domain where they were tried.

    Attributes:
      effort: what it has spent. That is apart from the search's own, so a step counts the same without hints.
    """

    def __init__(self, task: Task, guide: Guide, options: SearchOptions, grounding: Grounding) -> None:
        self._task = task
        self._grounding = grounding
        self._most_operators = 0.0
        if guide.hinted_policy and grounding.possible and not task.is_numeric:
            self._most_operators = options.hint_work * guide.work / EVALUATING
        self.effort = 0.0

    def has_hints(self) -> bool:
        grounding = self._grounding
        if self._most_operators and not grounding.is_attempted:
            self.effort += grounding.ground(self._most_operators)
        return grounding.relaxation is not None and 0 < grounding.relaxation.operators <= self._most_operators

    def __call__(self, state: int, actions: np.ndarray) -> np.ndarray | None:
        """Those of a state's actions, or None."""
        if not self.has_hints():
            return None
        relaxation = self._grounding.lend()
        self.effort += self._grounding.effort(EVALUATING * relaxation.operators)
        return hints.of_actions(self._task, relaxation, state, actions)
