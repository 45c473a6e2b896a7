"""Queues on the FF heuristic (Hoffmann and Nebel, 2001), in which the network chooses the goals and the steps.

A pursuit follows a relaxed plan to one goal, much as the lookahead of YAHSP (Vidal, 2004) does to all.
"""

from __future__ import annotations

import collections
import functools
import heapq
import itertools
import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from gnnattn.planning.successors import Relaxation
from gnnattn.planning.task import Task
from gnnattn.search.base import Guide, applicable, limited
from gnnattn.search.frontier import Frontier
from gnnattn.search.options import SearchOptions

_EVALUATING, _GROUNDING = 1.0, 30.0  # For each operator, in units of `Guide.work`.
_STEPPING = 500.0  # For each successor, in the same units.
_FORCED_STEP = 1500.0  # For a step that needs no advice, in the same units.
_NEARER_STEP = 0.02  # What a step that brings numeric subgoals nearer counts for against patience.
_LONG_CHAIN = 24  # Subgoals.
_FIRST_GROUNDING = 500  # Evaluations.
_ALWAYS_FRESH = 20_000  # With fewer operators, the relaxed costs are computed at every step.
_OPERATORS_PER_GOAL = 150_000  # With more, one computation of them serves several goals.
_FIRST_PATIENCE = 200  # Turns.
_RISK_SHARE = 0.2  # Of `SearchOptions.risk`, as the FF value is less than V.
_URGENCY = 3  # How far forward a goal moves each time that an attempt ends without it.
_PLATEAU = 2  # Turns without progress, after which an isolated stage may take all of a state's actions at once.
_Pursuit = tuple[int, list[int], int]  # A state, goals to achieve in turn, and the first action.


class _Steps(NamedTuple):
    """What `Relaxation.next_steps` returns."""

    actions: list[int]
    subgoals: list[int]
    are_nearer: bool


class Grounding:
    """A task's delete relaxation, made once the search has worked for about as long as that takes.

    Attributes:
      is_isolated: whether some atoms are kept.
      evaluated: the state whose costs the relaxation holds, and its FF value.
      missed: for each goal, how many attempts have ended without it.
    """

    def __init__(self, task: Task, guide: Guide, options: SearchOptions, keep: np.ndarray | None = None) -> None:
        """No operator deletes an atom of `keep`, and a state that lacks one is a dead end."""
        if keep is not None:
            task = task.with_goal(np.concatenate([task.required[0], keep]), task.required[1], task.numeric_goal)
        self._relax = functools.partial(task.relaxation, keep=keep, cost_share=options.cost_share)
        self._guide, self._most = guide, options.most_operators
        self._allowed, self.is_isolated = 0.0, keep is not None
        self.relaxation: Relaxation | None = None
        self.possible = task.can_relax
        self.evaluated: tuple[int, float] = -1, math.inf
        self.missed = collections.Counter[int]()

    def effort(self, work: float) -> float:
        return work / self._guide.work

    def attempt(self, effort: float) -> float:
        """Grounds as many operators as `effort` pays for, and at least four times the last try. Returns its effort."""
        affordable = max(4 * effort, _FIRST_GROUNDING) / self.effort(_GROUNDING)
        self._allowed = min(self._most, max(4 * self._allowed, affordable))
        with limited():
            self.relaxation = self._relax(int(self._allowed), self._guide.budget.deadline)
        self.possible = self.relaxation is not None or self._allowed < self._most
        return self.effort(_GROUNDING * (self.relaxation.operators if self.relaxation else self._allowed))

    def take_turn(self, frontier: Frontier) -> bool:
        """One `attempt`, unless it is made or too large. Returns whether there was one."""
        if self.relaxation or not self.possible:
            return False
        frontier.other_effort += self.attempt(frontier.effort)
        return True

    def must_undo_a_goal(self, state: int) -> bool:
        """Whether no relaxed plan from this state keeps the goals that hold. Without a relaxation, that is unknown."""
        self.evaluated = -1, math.inf
        return self.relaxation is not None and math.isinf(self.relaxation.evaluate(state, may_undo=False))


class Lookahead:
    """Best-first search from one state, with two kinds of edges: pursuits of the nearest goals, and single actions.

    When it stalls it begins again, with twice the patience and the goals that it missed first.

    Args:
      repairs: whether it begins from the other queues' best state, whenever they have a new one, and not the start.
    """

    def __init__(self, frontier: Frontier, grounding: Grounding, options: SearchOptions, *, repairs: bool) -> None:
        self._frontier, self._grounding, self._options, self._repairs = frontier, grounding, options, repairs
        self._patience = _FIRST_PATIENCE if options.goals_in_view else math.inf
        self._search: _Search | None = None
        self._fewest_open = math.inf  # Of the states that it has begun from or reached.

    def expand(self) -> bool:
        frontier, grounding, best = self._frontier, self._grounding, self._frontier.best
        if grounding.relaxation is None:
            return grounding.take_turn(frontier) and grounding.possible
        if self._repairs and best and best.open_goals < self._fewest_open:
            self._search, self._fewest_open = _Search(frontier, grounding, self._options, best.state), best.open_goals
        elif self._search is None or self._search.stalled > self._patience:
            if self._search and not self._repairs:
                grounding.missed.update(self._search.missed)
            self._patience *= 2 if self._search else 1
            start = self._search.start if self._search else frontier.task.initial_state
            self._search = _Search(frontier, grounding, self._options, start)
        has_more = self._search.take_turn()
        open_goals, value = self._search.least
        frontier.is_record(f"FF, repairing: {self._repairs}", value)
        if frontier.is_record(f"open goals, repairing: {self._repairs}", open_goals):
            closest = self._search.closest
            frontier.suggestion = closest
            frontier.guide.progress.reached(frontier.tree, closest, int(frontier.task.open_goals(closest).sum()))
        self._fewest_open = min(self._fewest_open, open_goals)
        return has_more


class _Search:
    """Pursuits wait in two queues, by open goals and by the FF value, and single actions in a third.

    Attributes:
      least: the fewest open goals so far, and the least FF value.
      stalled: the turns since either fell.
      closest, missed: the state with the fewest open goals, and those goals.
    """

    def __init__(self, frontier: Frontier, grounding: Grounding, options: SearchOptions, start: int) -> None:
        assert grounding.relaxation
        self._frontier, self._grounding, self._options = frontier, grounding, options
        self._relaxation, self._expanded, self._order = grounding.relaxation, set[int](), itertools.count()
        self._pursuits: tuple[list[tuple[float, float, int, list[_Pursuit]]], ...] = [], []
        self._moves: list[tuple[float, int, int, float, int]] = []  # Also the state's priority, and the action's rank.
        # A goal's place in the order: one later for each dead end that its pursuit has met.
        self._lateness = collections.Counter({goal: -_URGENCY * count for goal, count in grounding.missed.items()})
        self._turns = itertools.count()
        self.start = self.closest = start
        self.least, self.stalled, self.missed = (math.inf, math.inf), 0, list[int]()
        self._add(start)

    def take_turn(self) -> bool:
        """Pursuits have all the turns for a while after progress, and otherwise one in three."""
        self.stalled += 1
        queue = self._pursuits[next(self._turns) % 2]
        while queue and not queue[0][-1]:
            heapq.heappop(queue)
        if queue and (self.stalled <= self._options.patience or self.stalled % 3 == 0):
            self._add(self._pursue(*queue[0][-1].pop(0)))
        elif self._moves:
            self._move()
        else:
            return False
        return True

    def _evaluate(self, state: int) -> float:
        if self._grounding.evaluated[0] != state:
            self._frontier.guide.budget.spend(0)
            self._frontier.other_effort += self._grounding.effort(_EVALUATING * self._relaxation.operators)
            value = self._relaxation.evaluate(state, goals_only=not self._options.goals_in_view)
            self._grounding.evaluated = state, value
        return self._grounding.evaluated[1]

    def _add(self, state: int) -> None:
        """Queues a new state's pursuits and actions, unless its FF value proves it a dead end."""
        if state in self._expanded:
            return
        self._expanded.add(state)
        if math.isinf(value := self._evaluate(state)):
            return
        costs = self._relaxation.costs()
        open_goals = int(np.count_nonzero(costs))
        if open_goals < self.least[0]:
            self.closest, self.missed = state, np.flatnonzero(costs).tolist()
        if open_goals < self.least[0] or value < self.least[1]:
            self.least, self.stalled = (min(open_goals, self.least[0]), min(value, self.least[1])), 0
        pursuits, dead_end = self._pursuits_from(state, costs)
        priority = value + _RISK_SHARE * self._options.risk * max(dead_end, 0.0)
        heapq.heappush(self._pursuits[0], (open_goals, priority, next(self._order), pursuits))
        heapq.heappush(self._pursuits[1], (priority, open_goals, next(self._order), pursuits))
        heapq.heappush(self._moves, (priority, next(self._order), state, priority, 0))

    def _move(self) -> None:
        """Takes the next best action of the most promising state, as lazy greedy best-first search does."""
        _, _, state, priority, first = heapq.heappop(self._moves)
        if self._grounding.is_isolated and self.stalled > _PLATEAU and not first and self._take_all_if_cheap(state):
            return
        node = self._frontier.visit(state)
        for rank in range(first, len(node.actions)):
            if (successor := self._frontier.step(state, int(node.actions[rank]))) not in self._expanded:
                if rank + 1 < len(node.actions):
                    later = priority + math.log1p(node.gaps[rank + 1])
                    heapq.heappush(self._moves, (later, next(self._order), state, priority, rank + 1))
                self._add(successor)
                return

    def _take_all_if_cheap(self, state: int) -> bool:
        """Takes every action, if that is less work than having the network rank them."""
        frontier = self._frontier
        actions = applicable(frontier.task, state, frontier.guide.budget).tolist()
        if len(actions) * (_STEPPING + _EVALUATING * self._relaxation.operators) > frontier.guide.work:
            return False
        frontier.other_effort += self._grounding.effort(_STEPPING * len(actions))
        for action in actions:
            self._add(frontier.step(state, action))
        return True

    def _pursuits_from(self, state: int, costs: np.ndarray) -> tuple[list[_Pursuit], float]:
        """One for each near goal, by the network's scores for their first steps; and the log-odds of a dead end."""
        if not self._options.goals_in_view:
            return [], -math.inf
        by_cost = costs.argsort(kind="stable")[(costs == 0).sum() :]
        nearest = sorted(by_cost.tolist(), key=self._lateness.__getitem__)[: self._options.goals_in_view]
        actions, goals = self._relaxation.first_steps(state, np.array(nearest, np.int64))
        _, dead_end, scores = self._frontier.advice(state, actions, shallow=True)
        first_steps: dict[int, int] = {}
        for i in np.lexsort((-scores, np.array([self._lateness[goal] for goal in goals.tolist()]))).tolist():
            first_steps.setdefault(int(goals[i]), int(actions[i]))
        pursuits = [(state, [goal], action) for goal, action in first_steps.items()]
        more = self._relaxation.operators // _OPERATORS_PER_GOAL
        if more and len(pursuits) > 1:
            pursuits.insert(0, (state, list(first_steps)[: 1 + more], pursuits[0][-1]))
        return pursuits, dead_end

    def _pursue(self, state: int, goals: list[int], first: int) -> int:
        """Achieves some goals, and then once more each of those that this has undone."""
        self._evaluate(state)
        wanted = self._relaxation.costs() == 0
        for goal in goals:
            state = self._achieve(state, goal, first if goal == goals[0] else None)
        while self._relaxation.holds(state, goal) and math.isfinite(self._evaluate(state)):
            costs = self._relaxation.costs()
            undone = np.flatnonzero(wanted & (costs > 0))
            if not len(undone):
                break
            goal = int(undone[costs[undone].argmin()])
            wanted[goal] = False
            state = self._achieve(state, goal)
        if math.isinf(self._evaluate(state)):
            self._lateness.update(goals)
        return state

    def _achieve(self, state: int, goal: int, action: int | None = None) -> int:
        """Takes the best-scored step until the goal holds, no step is new, or the goal has long come no nearer."""
        relaxation = self._relaxation
        least_cost = relaxation.costs()[goal]
        patience = 10 + 3 * int(least_cost)
        steps = _Steps(actions=[], subgoals=[goal], are_nearer=False)
        visited = {self._place(state, steps.subgoals)}
        stalled = 0.0
        while stalled < patience and not relaxation.holds(state, goal):
            if action is None:
                subgoals = steps.subgoals
                refills = stalled < patience / 2  # A network that has not learned when to stop would refill for ever.
                is_large = relaxation.operators > _ALWAYS_FRESH
                steps = self._new_steps(state, subgoals, visited, refills) if is_large else steps._replace(actions=[])
                if not steps.actions and math.isfinite(self._evaluate(state)):
                    if relaxation.costs()[goal] < least_cost:
                        least_cost = relaxation.costs()[goal]
                        visited = {self._place(state, subgoals)}
                        stalled = 0
                    steps = self._new_steps(state, subgoals, visited, refills)
                if not steps.actions:
                    break
                action = self._best_of(state, steps.actions)
            state = self._frontier.step(state, action)
            action = None
            stalled += _NEARER_STEP if steps.are_nearer else 1
            visited.add(self._place(state, steps.subgoals))
        return state

    def _best_of(self, state: int, actions: list[int]) -> int:
        if len(actions) > 1:
            return actions[self._frontier.advice(state, np.array(actions), shallow=True).scores.argmax()]
        self._frontier.guide.budget.spend(0)
        self._frontier.other_effort += self._grounding.effort(_FORCED_STEP)
        return actions[0]

    def _place(self, state: int, subgoals: list[int]) -> Hashable:
        """Going round in a circle is no less futile for changing some numbers."""
        task = self._frontier.task
        return (task.atoms(state).tobytes(), *subgoals) if task.is_numeric else state

    def _new_steps(self, state: int, subgoals: list[int], visited: set[Hashable], refills: bool) -> _Steps:
        task = self._frontier.task
        actions, still_open, are_nearer = self._relaxation.next_steps(state, subgoals, refills)
        # Without numbers a fresh look at each step does better, but takes too long at the far end of a long chain.
        subgoals = still_open.tolist() if task.is_numeric or len(still_open) > _LONG_CHAIN else subgoals[:1]
        here = self._place(state, subgoals)
        new = []
        for action in actions.tolist():
            successor = task.apply(state, action)
            place = self._place(successor, subgoals)
            if place not in visited or (place == here and successor != state):
                new.append(action)
        return _Steps(actions=new, subgoals=subgoals, are_nearer=are_nearer)
