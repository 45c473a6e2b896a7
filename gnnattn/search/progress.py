"""What a search has reached so far. It outlasts a search that a limit or a fault ends."""

from __future__ import annotations

import math
from collections.abc import Sequence

Arrival = tuple[int, int]  # A state's parent, and the action from it.


class Tree(dict[int, Arrival | None]):
    """How each state was reached."""

    def path(self, state: int) -> list[int]:
        actions = []
        while link := self[state]:
            state, action = link
            actions.append(action)
        return actions[::-1]


class Progress:
    """A search's plans, and its best path while it has none. Nothing in here steers the search.

    Attributes:
      plans: those found so far, the best last.
      is_walk: whether the search never backs up, so that its best path is all that it has done.
    """

    def __init__(self) -> None:
        self.plans: list[list[int]] = []
        self.is_walk = False
        self._end: tuple[Tree, int] | None = None
        self._rank = (math.inf, True, math.inf)

    def found(self, plan: Sequence[int]) -> None:
        """Keeps a plan, before the search goes on to look for a cheaper one."""
        if not self.plans or self.plans[-1] != list(plan):
            self.plans.append(list(plan))
            self.on_plan(self.plans[-1])

    def reached(self, tree: Tree, state: int, open_goals: int, value: float = math.inf) -> None:
        """Notes a state. The best has the fewest open goals, and of those the least V. The start loses a tie."""
        is_start = tree[state] is None
        rank = (open_goals, is_start, value)
        if rank < self._rank and not self.is_walk:
            self._rank = rank
            self._end = (tree, state)
        self.on_state()

    def walked(self, tree: Tree, state: int) -> None:
        """Notes the latest state of a search that never backs up."""
        self.is_walk = True
        self._end = (tree, state)
        self.on_state()

    def best_path(self) -> list[int]:
        """The actions that lead to the best state."""
        if self._end is None:
            return []
        tree, state = self._end
        return tree.path(state)

    def on_plan(self, plan: list[int]) -> None:
        """For a subclass that passes each new plan on."""

    def on_state(self) -> None:
        """For a subclass that passes the best path on."""
