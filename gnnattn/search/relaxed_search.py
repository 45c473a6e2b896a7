"""Best-first search on the FF heuristic, in which the network chooses among goals and among the steps towards them."""

from __future__ import annotations

import collections
import heapq
import itertools
import math
from collections.abc import Generator, Mapping

import numpy as np

from gnnattn.planning.successors import Relaxation
from gnnattn.planning.task import Task
from gnnattn.search.base import Guide, Process, Stopped, Tree, applicable, finish, limited

_MOST_OPERATORS = 6_000_000
_GOALS_IN_VIEW = 8
_ALWAYS_FRESH = 20_000  # With fewer operators, the relaxed costs are computed at every step.
_OPERATORS_PER_GOAL = 150_000  # With more, one computation of them serves several goals.
_BOOST = 30  # Pursuits in a row after each new least heuristic value.
_RISK_WEIGHT = 2.0  # What a log-odds of a dead end of 1 adds to the heuristic.
_FIRST_PATIENCE = 200
_URGENCY = 3
_Pursuit = tuple[int, list[int], int]  # A state, goals to achieve in turn, and the first action.


def lookahead(task: Task, guide: Guide) -> list[int]:
    """Pursues one goal after another along relaxed plans, and tries single actions where that fails. It is complete."""
    return finish(process(task, guide))


def process(task: Task, guide: Guide) -> Process:
    with limited():
        relaxation = task.relaxation(_MOST_OPERATORS, guide.budget.deadline)
    if relaxation is None:
        raise Stopped("stuck")
    missed, patience = collections.Counter[int](), _FIRST_PATIENCE
    while True:
        search = _Search(task, guide, relaxation, missed)
        if (plan := (yield from search.run(patience))) is not None:
            return plan
        missed.update(search.fewest_open)
        patience *= 2


class _Search:
    """An expanded state has two kinds of edges, each with a queue: pursuits of its nearest goals, and its actions."""

    def __init__(self, task: Task, guide: Guide, relaxation: Relaxation, missed: Mapping[int, int]) -> None:
        """`missed` has how often earlier searches ended without each goal."""
        self._task, self._guide, self._relaxation = task, guide, relaxation
        self._tree, self._expanded = Tree({task.initial_state: None}), set[int]()
        self._pursuits: tuple[list[tuple[float, float, int, list[_Pursuit]]], ...] = [], []  # By each of `_expand`.
        self._moves: list[tuple[float, int, int, float, collections.deque[tuple[float, int]] | None]] = []
        self._order = itertools.count()
        self._evaluated: tuple[int, float] = -1, math.inf
        # A goal's place in the order: one later for each dead end that its pursuit has met.
        self._lateness = collections.Counter({goal: -_URGENCY * count for goal, count in missed.items()})
        self.fewest_open: list[int] = []  # The goals that are open in the state that has fewest.

    def run(self, patience: int) -> Generator[int, None, list[int] | None]:
        """Gives up after `patience` turns without a new least heuristic value."""
        state: int | None = self._task.initial_state
        least, boost = np.full(2, np.inf), 0
        improved = 0
        for turn in itertools.count():
            if state is not None and self._task.is_goal(state):
                return self._tree.path(state)
            if state is not None and state not in self._expanded and ((values := self._expand(state)) < least).any():
                if values[0] < least[0]:
                    self.fewest_open = np.flatnonzero(self._relaxation.costs()).tolist()
                least, boost, improved = np.minimum(least, values), _BOOST, turn
            if turn - improved > patience:
                return None
            yield self._task.initial_state if state is None else state
            self._guide.budget.spend(0)
            if (boost > 0 or turn % 3 == 0) and (pursuit := self._next_pursuit(self._pursuits[turn % 2])):
                boost -= 1
                state = yield from self._pursue(*pursuit)
            elif self._moves:
                state = self._move()
            else:
                break
        raise Stopped("unsolvable")

    def _next_pursuit(self, queue: list[tuple[float, float, int, list[_Pursuit]]]) -> _Pursuit | None:
        while queue and not queue[0][-1]:
            heapq.heappop(queue)
        return queue[0][-1].pop(0) if queue else None

    def _evaluate(self, state: int) -> float:
        if self._evaluated[0] != state:
            self._evaluated = state, self._relaxation.evaluate(state)
        return self._evaluated[1]

    def _step(self, state: int, action: int) -> int:
        successor = self._task.successor(state, action)
        self._tree.setdefault(successor, (state, action))
        return successor

    def _expand(self, state: int) -> np.ndarray:
        """Returns the state's number of open goals, and its heuristic value."""
        self._expanded.add(state)
        if math.isinf(value := self._evaluate(state)):
            return np.full(2, np.inf)
        costs = self._relaxation.costs()
        by_cost = costs.argsort(kind="stable")[(costs == 0).sum() :]
        nearest = np.array(sorted(by_cost.tolist(), key=self._lateness.__getitem__)[:_GOALS_IN_VIEW], np.int64)
        actions, goals = self._relaxation.first_steps(state, nearest)
        _, dead_end, scores = self._guide.advice(state, actions, self._tree[state])
        priority, best = value + _RISK_WEIGHT * max(dead_end, 0.0), dict[int, int]()
        for i in np.lexsort((-scores, np.array([self._lateness[goal] for goal in goals.tolist()]))).tolist():
            best.setdefault(int(goals[i]), int(actions[i]))
        pursuits, left = [(state, [goal], action) for goal, action in best.items()], int((costs > 0).sum())
        if len(best) > 1 and (more := self._relaxation.operators // _OPERATORS_PER_GOAL):
            pursuits.insert(0, (state, list(best)[: 1 + more], pursuits[0][-1]))
        heapq.heappush(self._pursuits[0], (left, priority, next(self._order), pursuits))
        heapq.heappush(self._pursuits[1], (priority, left, next(self._order), pursuits))
        heapq.heappush(self._moves, (priority, next(self._order), state, priority, None))
        return np.array([left, value])

    def _move(self) -> int | None:
        """Takes the next best action of the most promising state. Its actions are scored when it first comes up."""
        _, _, state, priority, ranked = heapq.heappop(self._moves)
        if ranked is None:
            actions = applicable(self._task, state, self._guide.budget)
            scores = self._guide.advice(state, actions, self._tree[state]).scores
            gaps = np.log1p(scores.max(initial=-np.inf) - scores)
            ranked = collections.deque(sorted(zip(gaps.tolist(), actions.tolist())))
        successor = None
        while ranked and (successor is None or successor in self._expanded):
            successor = self._step(state, ranked.popleft()[1])
        if ranked:
            heapq.heappush(self._moves, (priority + ranked[0][0], next(self._order), state, priority, ranked))
        return successor

    def _pursue(self, state: int, goals: list[int], first: int) -> Generator[int, None, int]:
        """Achieves some goals, and then once more each of those that this has undone."""
        self._evaluate(state)
        wanted = self._relaxation.costs() == 0
        for goal in goals:
            state = yield from self._achieve(state, goal, first if goal == goals[0] else None)
        while self._relaxation.holds(state, goal) and math.isfinite(self._evaluate(state)):
            costs = self._relaxation.costs()
            if not len(undone := np.flatnonzero(wanted & (costs > 0))):
                break
            wanted[goal := int(undone[costs[undone].argmin()])] = False
            state = yield from self._achieve(state, goal)
        self._lateness.update(goals if math.isinf(self._evaluate(state)) else ())
        return state

    def _achieve(self, state: int, goal: int, action: int | None = None) -> Generator[int, None, int]:
        """Takes the best-scored first step until the goal holds or no step is new."""
        relaxation, visited = self._relaxation, {state}
        for _ in range(10 + 3 * int(relaxation.costs()[goal])):
            if relaxation.holds(state, goal):
                break
            if action is None:
                steps = self._new_steps(state, goal, visited) if relaxation.operators > _ALWAYS_FRESH else []
                if not steps and math.isfinite(self._evaluate(state)):
                    steps = self._new_steps(state, goal, visited)
                if not steps:
                    break
                action = steps[self._guide.advice(state, np.array(steps), self._tree[state]).scores.argmax()]
            state, action = self._step(state, action), None
            visited.add(state)
            yield state
        return state

    def _new_steps(self, state: int, goal: int, visited: set[int]) -> list[int]:
        actions = self._relaxation.first_steps(state, [goal])[0].tolist()
        return [action for action in actions if self._task.successor(state, action) not in visited]
