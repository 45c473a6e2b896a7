"""A search's delete relaxation, and what work on it counts for."""

from __future__ import annotations

import collections
import functools
import math

import numpy as np

from gnnattn.planning.successors import Relaxation
from gnnattn.planning.task import Task
from gnnattn.search.base import Guide, limited
from gnnattn.search.frontier import Frontier
from gnnattn.search.options import SearchOptions

_EVALUATING = 1.0  # For each operator, in units of `Guide.work`.
_GROUNDING = 30.0  # The same.
_NO_STATE = -1


class Grounding:
    """A task's delete relaxation, made once the search has worked for about as long as that takes.

    Args:
      task: the task.
      guide: its guide, in whose evaluations effort is counted.
      options: the search's.
      keep: atoms that no operator may delete. A state that lacks one is a dead end.

    Attributes:
      relaxation: None until it is made.
      possible: whether it is made, or may yet be.
      spent: the effort of all attempts to make it.
      is_isolated: whether some atoms are kept.
      missed: for each goal, how many searches on the relaxation have ended without it.
    """

    def __init__(self, task: Task, guide: Guide, options: SearchOptions, keep: np.ndarray | None = None) -> None:
        if keep is not None:
            wanted, unwanted = task.required
            task = task.with_goal(np.concatenate([wanted, keep]), unwanted, task.numeric_goal)
        self._relax = functools.partial(task.relaxation, keep=keep, cost_share=options.cost_share)
        self._guide = guide
        self._options = options
        self._allowed_operators = 0.0
        self._evaluated_state = _NO_STATE
        self._value = math.inf
        self.relaxation: Relaxation | None = None
        self.possible = task.can_relax
        self.spent = 0.0
        self.is_isolated = keep is not None
        self.missed = collections.Counter[int]()

    def effort(self, work: float) -> float:
        return work / self._guide.work

    def attempt(self, effort: float) -> float:
        """Grounds as many operators as a few times `effort` pays for, and more than before. Returns its effort."""
        options = self._options
        affordable = max(options.grounding_growth * effort, options.first_grounding) / self.effort(_GROUNDING)
        wanted = max(options.grounding_growth * self._allowed_operators, affordable)
        self._allowed_operators = min(options.most_operators, wanted)
        with limited():
            self.relaxation = self._relax(int(self._allowed_operators), self._guide.budget.deadline)
        self.possible = self.relaxation is not None or self._allowed_operators < options.most_operators
        grounded = self.relaxation.operators if self.relaxation else self._allowed_operators
        effort = self.effort(_GROUNDING * grounded)
        self.spent += effort
        return effort

    def take_turn(self, frontier: Frontier) -> bool:
        """One `attempt`, unless it is made or too large. Returns whether there was one."""
        if self.relaxation or not self.possible:
            return False
        frontier.other_effort += self.attempt(frontier.effort)
        return True

    def evaluate(self, state: int, frontier: Frontier) -> float:
        """A state's FF value. The relaxation's costs are then that state's."""
        assert self.relaxation
        if state != self._evaluated_state:
            self._charge_an_evaluation(frontier, self.relaxation)
            self._value = self.relaxation.evaluate(state, goals_only=not self._options.goals_in_view)
            self._evaluated_state = state
        return self._value

    def protect(self, state: int, frontier: Frontier) -> bool:
        """`Relaxation.protect`."""
        assert self.relaxation
        self._charge_an_evaluation(frontier, self.relaxation)
        self._evaluated_state = _NO_STATE
        return self.relaxation.protect(state)

    def _charge_an_evaluation(self, frontier: Frontier, relaxation: Relaxation) -> None:
        frontier.guide.budget.spend(0)
        frontier.other_effort += self.effort(_EVALUATING * relaxation.operators)

    def must_undo_a_goal(self, state: int) -> bool:
        """Whether no relaxed plan from this state keeps the goals that hold. Without a relaxation, that is unknown."""
        if self.relaxation is None:
            return False
        self._evaluated_state = _NO_STATE
        return math.isinf(self.relaxation.evaluate(state, may_undo=False))
