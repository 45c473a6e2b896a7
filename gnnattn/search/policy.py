"""Following the policy: from the start, and from the actions that it passed over."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Iterator

from gnnattn.planning.task import Task
from gnnattn.search.base import Guide, Stopped
from gnnattn.search.frontier import Found, Frontier, Node
from gnnattn.search.options import SearchOptions
from gnnattn.search.tabu import Tabu


def rollout(task: Task, guide: Guide) -> list[int]:
    """Takes the best-scored action that leads to an unvisited state."""
    if task.is_goal(task.initial_state):
        return []
    frontier = Frontier(task, guide)
    frontier.listeners.append(lambda node: guide.progress.walked(frontier.tree, node.state))
    try:
        node: Node | None = frontier.visit(task.initial_state, 0.0)
        while node:
            node = frontier.advance(node)
    except Found as found:
        return found.plan
    raise Stopped("stuck")


def dive(
    frontier: Frontier,
    node: Node,
    patience: float,
    options: SearchOptions,
    *,
    wary: bool = True,
    penalises: bool = True,
) -> Node | None:
    """Follows the policy while V or the number of open goals reaches new lows, and returns where it is then.

    Args:
      frontier: the search's.
      node: where to start.
      patience: how many steps without a new low end the dive. One that is not wary may also take half as many as it
        took to its last. So many repeated actions in all end it too.
      options: the search's. Their `surprise` is for large tasks, where V shows traps that a dead end's log-odds miss.
      wary: whether the dive also ends, with None, at a step from a state that seems safe into one that seems not.
      penalises: whether a repeated action loses some of its score.
    """
    least_value = math.inf
    fewest_open = node.open_goals
    records = frontier.records
    tabu = Tabu(frontier.task, options.repetition, only_counts=not penalises)
    steps = 0
    last_low = 0
    while steps - last_low <= patience + (0 if wary else last_low / 2) and tabu.repeats <= patience:
        child = frontier.advance(node, tabu)
        steps += 1
        if child is None or (wary and node.dead_end < options.sure_dead_end < child.dead_end):
            return None
        if child.value > options.surprise * max(node.value, options.near_value):
            continue
        is_lower = child.value + _least_fall(child.value, options) < least_value
        if is_lower:
            least_value = child.value
        if is_lower or child.open_goals < fewest_open or frontier.records > records:
            last_low = steps
        records = frontier.records
        fewest_open = min(fewest_open, child.open_goals)
        node = child
    return node


def _least_fall(value: float, options: SearchOptions) -> float:
    """What counts as a new low. Where numbers have no bound, V may creep down for ever as a stock piles up."""
    return min(options.fall_share * max(abs(value), options.near_value), options.fall)


def first_dive(frontier: Frontier, patience: float, options: SearchOptions) -> Iterator[bool]:
    """The turns of the dive from the start, each of which goes on from where the last one stalled.

    The first turn has no penalties, which would keep a poor policy wandering, and lead a good one astray.
    """
    node: Node | None = frontier.visit(frontier.task.initial_state, 0.0)
    penalises = False
    while node:
        node = dive(frontier, node, patience, options, wary=False, penalises=penalises)
        penalises = True
        yield True


class Dives:
    """Takes the first untried action by an ordering, and follows the policy from there.

    Args:
      ordering: takes a node and its next action's gap. The least comes first, and of equals the newest.
    """

    def __init__(self, frontier: Frontier, ordering: Callable[[Node, float], float], options: SearchOptions) -> None:
        self._frontier = frontier
        self._ordering = ordering
        self._options = options
        self._heap: list[tuple[float, int, int, Node]] = []
        self._order = itertools.count()
        frontier.listeners.append(self._push)

    def _push(self, node: Node) -> None:
        if node.tried < len(node.actions):
            priority = self._ordering(node, float(node.gaps[node.tried]))
            heapq.heappush(self._heap, (priority, -next(self._order), node.tried, node))

    def expand(self) -> bool:
        if self._frontier.suggestion is not None:
            self._frontier.visit(self._frontier.suggestion)
            self._frontier.suggestion = None
        while self._heap:
            _, _, tried, node = self._heap[0]
            if tried == node.tried:
                dive(self._frontier, node, self._options.patience, self._options)
                return True
            heapq.heappop(self._heap)  # Its action has been taken since, so it goes back with its next.
            self._push(node)
        return False


def by_value(risk: float) -> Callable[[Node, float], float]:
    """V plus the gap, which stays near the furthest progress."""
    return lambda node, gap: node.value + gap + risk * max(node.dead_end, 0.0)


def by_discrepancy(node: Node, gap: float) -> float:
    """The gaps along the path, which goes back to early close calls (Harvey and Ginsberg, 1995)."""
    return node.discrepancy + gap + max(node.dead_end, 0.0)
