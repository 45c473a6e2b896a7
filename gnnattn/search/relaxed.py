"""Queues on the FF heuristic (Hoffmann and Nebel, 2001), in which the network chooses the goals and the steps.

A relaxed plan meets a comparison by repeating an update that moves it the right way (Scala et al., 2020). With numbers,
the search stays with a subgoal until it holds: to pour water it walks to the tap, though that leads away from the
plant. The network chooses among the steps that really bring an action's comparisons nearer, in sum, and those that
refill what a step needs.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from gnnattn.search.following import Follower
from gnnattn.search.frontier import Frontier
from gnnattn.search.grounding import Grounding
from gnnattn.search.options import SearchOptions


class Lookahead:
    """Best-first search from one state, with two kinds of edges: single actions, and *jumps* to the nearest goals.

    When it stalls it begins again, with twice the patience and the goals that it missed first.

    Args:
      frontier, grounding, options: the whole search's.
      from_the_start: the queue that begins there, if this one *repairs*: it then begins from the other queues' best
        state, whenever they have a new one.
    """

    def __init__(
        self, frontier: Frontier, grounding: Grounding, options: SearchOptions, from_the_start: Lookahead | None = None
    ) -> None:
        self._frontier = frontier
        self._grounding = grounding
        self._options = options
        self._from_the_start = from_the_start
        self._repairs = from_the_start is not None
        self._patience = options.lookahead_patience if options.goals_in_view else math.inf
        self._search: _Search | None = None
        self._fewest_open = math.inf  # Of the states that it has begun from or reached.

    def expand(self) -> bool:
        """Takes one turn, and returns whether it had anything to do."""
        frontier = self._frontier
        if self._grounding.relaxation is None:
            return self._grounding.take_turn(frontier) and self._grounding.possible
        if self._from_the_start and frontier.best and self._from_the_start.is_ahead_of(frontier.best.state):
            return self._from_the_start.expand()
        search = self._search = self._next_search()
        has_more = search.take_turn()
        frontier.is_record(f"FF, repairing: {self._repairs}", search.least_value)
        if frontier.is_record(f"open goals, repairing: {self._repairs}", search.fewest_open):
            frontier.suggestion = search.closest
            open_goals = int(frontier.task.open_goals(search.closest).sum())
            frontier.guide.progress.reached(frontier.tree, search.closest, open_goals)
        self._fewest_open = min(self._fewest_open, search.fewest_open)
        return has_more

    def is_ahead_of(self, state: int) -> bool:
        """Whether it has been there and still makes progress, so that a search from there would repeat its work."""
        if self._search is None:
            return state == self._frontier.task.initial_state
        return state in self._search.expanded and self._search.stalled <= self._options.patience

    def _next_search(self) -> _Search:
        """The one that is under way, or else a new one."""
        best = self._frontier.best
        if self._repairs and best and best.open_goals < self._fewest_open:
            self._fewest_open = best.open_goals
            start = best.state
        elif self._search is None:
            start = self._frontier.task.initial_state
        elif self._search.stalled > self._patience:
            if not self._repairs:
                self._grounding.missed.update(self._search.missed)
            self._patience *= 2
            start = self._search.start
        else:
            return self._search
        return _Search(self._frontier, self._grounding, self._options, start)


class _Jump(NamedTuple):
    """From a state, goals to achieve in turn."""

    state: int
    goals: list[int]
    first_action: int


class _WaitingJumps(NamedTuple):
    """Those of one state that have not been taken, the best first. The fields before them order a heap."""

    key: float
    tie_break: float
    number: int
    jumps: list[_Jump]


class _WaitingAction(NamedTuple):
    """The action of that `rank` in a state whose own priority is `base`."""

    priority: float
    number: int
    state: int
    base: float
    rank: int


class _Search:
    """Jumps wait in two queues, by open goals and by the FF value, and single actions in a third.

    Attributes:
      fewest_open, least_value: the fewest open goals so far, and the least FF value.
      expanded: the states that it has reached.
      stalled: the turns since either fell.
      closest, missed: the state with the fewest open goals, and those goals.
    """

    def __init__(self, frontier: Frontier, grounding: Grounding, options: SearchOptions, start: int) -> None:
        assert grounding.relaxation
        self._frontier = frontier
        self._grounding = grounding
        self._relaxation = grounding.relaxation
        self._options = options
        self._follower = Follower(frontier, grounding, options)
        self.expanded = set[int]()
        self._numbers = itertools.count()
        self._by_open_goals: list[_WaitingJumps] = []
        self._by_value: list[_WaitingJumps] = []
        self._jump_queues = itertools.cycle([self._by_open_goals, self._by_value])
        self._actions: list[_WaitingAction] = []
        # A goal's place in the order. It is one later for each dead end that a jump to it has met.
        self._place = collections.Counter(
            {goal: -options.places_gained * count for goal, count in grounding.missed.items()}
        )
        self.start = start
        self.closest = start
        self.missed: list[int] = []
        self.fewest_open = math.inf
        self.least_value = math.inf
        self.stalled = 0
        self._add(start)

    def take_turn(self) -> bool:
        """Jumps have all the turns for a while after progress, and otherwise one now and then."""
        self.stalled += 1
        queue = next(self._jump_queues)
        while queue and not queue[0].jumps:
            heapq.heappop(queue)
        may_jump = self.stalled <= self._options.patience or self.stalled % self._options.jump_every == 0
        if queue and may_jump:
            self._jump(queue[0].jumps.pop(0))
        elif self._actions:
            self._step(heapq.heappop(self._actions))
        else:
            return False
        return True

    def _jump(self, jump: _Jump) -> None:
        end = self._follower.achieve_all(jump.state, jump.goals, jump.first_action)
        if math.isinf(self._grounding.evaluate(end, self._frontier)):
            self._place.update(jump.goals)
        self._add(end)

    def _add(self, state: int) -> None:
        """Queues a new state's jumps and actions, unless its FF value proves it a dead end."""
        if state in self.expanded:
            return
        self.expanded.add(state)
        value = self._grounding.evaluate(state, self._frontier)
        if math.isinf(value):
            return
        costs = self._relaxation.costs()
        open_goals = int(np.count_nonzero(costs))
        if open_goals < self.fewest_open:
            self.fewest_open = open_goals
            self.closest = state
            self.missed = np.flatnonzero(costs).tolist()
            self.stalled = 0
        if value < self.least_value:
            self.least_value = value
            self.stalled = 0
        jumps, dead_end = self._jumps_from(state, costs)
        priority = value + self._options.risk_share * self._options.risk * max(dead_end, 0.0)
        heapq.heappush(self._by_open_goals, _WaitingJumps(open_goals, priority, next(self._numbers), jumps))
        heapq.heappush(self._by_value, _WaitingJumps(priority, open_goals, next(self._numbers), jumps))
        self._queue_action(state, priority=priority, base=priority, rank=0)

    def _queue_action(self, state: int, *, priority: float, base: float, rank: int) -> None:
        heapq.heappush(self._actions, _WaitingAction(priority, next(self._numbers), state, base, rank))

    def _step(self, waiting: _WaitingAction) -> None:
        """Takes the next best action of a state, as lazy greedy best-first search does."""
        state = waiting.state
        node = self._frontier.visit(state)
        for rank in range(waiting.rank, len(node.actions)):
            successor = self._frontier.step(state, int(node.actions[rank]))
            if successor in self.expanded:
                continue
            if rank + 1 < len(node.actions):
                later = waiting.base + math.log1p(node.gaps[rank + 1])
                self._queue_action(state, priority=later, base=waiting.base, rank=rank + 1)
            self._add(successor)
            return

    def _jumps_from(self, state: int, costs: np.ndarray) -> tuple[list[_Jump], float]:
        """One for each near goal, by the network's scores for their first steps; and the log-odds of a dead end."""
        has_had_its_jump = self._grounding.is_isolated and state != self.start
        if has_had_its_jump or not self._options.goals_in_view:
            return [], -math.inf
        achieved = np.count_nonzero(costs == 0)
        by_cost = costs.argsort(kind="stable")[achieved:].tolist()
        nearest = sorted(by_cost, key=self._place.__getitem__)[: self._options.goals_in_view]
        actions, goals = self._relaxation.first_steps(state, np.array(nearest, np.int64))
        advice = self._frontier.advice(state, actions, shallow=True)
        places = np.array([self._place[goal] for goal in goals.tolist()])
        first_actions: dict[int, int] = {}
        for number in np.lexsort((-advice.scores, places)).tolist():
            first_actions.setdefault(int(goals[number]), int(actions[number]))
        jumps = [_Jump(state, [goal], action) for goal, action in first_actions.items()]
        at_once = 1 + self._relaxation.operators // self._options.operators_per_goal
        if at_once > 1 and len(jumps) > 1:
            jumps.insert(0, jumps[0]._replace(goals=list(first_actions)[:at_once]))
        return jumps, advice.dead_end
