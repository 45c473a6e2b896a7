"""Large neighbourhood search (Shaw, 1998) on the path to the state with the fewest open goals.

That path is shortened, so that what its needless steps used up, such as fuel, is left for the open goals. The policy
goes on from there. If that reaches no more of them, the path also gives up some goals at random.

It is for numeric tasks. On others, long paths took much time to shorten, and no more tasks were solved.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from gnnattn.plans import shortening
from gnnattn.plans.elimination import LONGEST_REPLAYED
from gnnattn.search import policy
from gnnattn.search.frontier import Frontier, Node
from gnnattn.search.options import SearchOptions
from gnnattn.search.progress import Tree

_SHORTENING = 10_000.0  # For each step of a path, in units of `Guide.work`.
_REPLAYING = 300.0  # For each pair of steps, where trials replay the path.


class Rebuilder:
    """The queue `rebuild`. Its best path lasts from one attempt of the search to the next."""

    def __init__(self, options: SearchOptions, rng: np.random.Generator) -> None:
        self._options = options
        self._rng = rng
        self._best: tuple[Tree, int] | None = None
        self._fewest_open = math.inf
        self._tries = 0  # Since that number fell.
        self._takes_a_tie = False

    def watch(self, frontier: Frontier) -> None:
        if frontier.task.is_numeric:
            frontier.listeners.append(functools.partial(self._note, frontier.tree))

    def _note(self, tree: Tree, node: Node) -> None:
        """The first state of its own dive that is as good as the best takes that one's place."""
        if node.open_goals < self._fewest_open:
            self._fewest_open = node.open_goals
            self._best = (tree, node.state)
            self._tries = 0
        elif self._takes_a_tie and node.open_goals == self._fewest_open:
            self._best = (tree, node.state)
            self._takes_a_tie = False

    def expand(self, frontier: Frontier) -> bool:
        """Rebuilds the path once, unless that has failed too often."""
        if self._best is None or self._tries >= self._options.most_rebuilds:
            return False
        tree, end = self._best
        kept = ~frontier.task.open_goals(end)
        if self._tries:
            share = self._rng.uniform(0, self._options.most_given_up)
            kept &= self._rng.random(len(kept)) >= share
        state = frontier.follow(frontier.task.initial_state, _shortened(frontier, tree.path(end), kept))
        self._tries += 1
        self._takes_a_tie = True
        policy.dive(frontier, frontier.visit(state), self._options.patience, self._options, wary=False, penalises=False)
        self._takes_a_tie = False
        return True


def _shortened(frontier: Frontier, path: list[int], goals: np.ndarray) -> list[int]:
    """A path for a mask of the goals that it reaches."""
    work = _SHORTENING * len(path)
    if len(path) <= LONGEST_REPLAYED:
        work += _REPLAYING * len(path) ** 2
    frontier.other_effort += 1 + work / frontier.guide.work
    return shortening.shorten(frontier.task.with_literals(goals), path, 0, frontier.guide.budget.deadline)
