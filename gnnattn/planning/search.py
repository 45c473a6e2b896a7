"""Searches. Each sees a model only as a function from states to numbers."""

from __future__ import annotations

import dataclasses
import heapq
import itertools
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.planning.task import Task

SEARCHES = ("auto", "greedy", "gbfs", "rollout", "wastar")


class Advice(NamedTuple):
    """What one pass of a network says of a state and its actions."""

    value: float
    dead_end: float  # The log-odds.
    scores: np.ndarray  # One for each action; higher is better.


Heuristic = Callable[[Sequence[int]], np.ndarray]
Policy = Callable[[int, np.ndarray, int | None], Advice]  # From a state, its actions and the action that led to it.


class Stopped(Exception):
    """A search ended without a plan; the message is the status."""


@dataclasses.dataclass
class Budget:
    """Counts evaluated states, and stops a search that passes a limit."""

    deadline: float = math.inf  # On `time.monotonic`'s clock.
    max_evaluations: float = math.inf
    evaluations: int = 0

    def spend(self, evaluations: int) -> None:
        if time.monotonic() > self.deadline:
            raise Stopped("time_limit")
        if self.evaluations + evaluations > self.max_evaluations:
            raise Stopped("evaluation_limit")
        self.evaluations += evaluations


class Tree(dict[int, tuple[int, int] | None]):
    """Each reached state's parent and the action from it."""

    def arrival(self, state: int) -> int | None:
        return link[1] if (link := self[state]) else None

    def path(self, state: int) -> list[int]:
        actions = []
        while link := self[state]:
            state, action = link
            actions.append(action)
        return actions[::-1]


def _successors(task: Task, state: int) -> dict[int, int]:
    """Each successor, with the cheapest action that leads to it."""
    found: dict[int, int] = {}
    for action in sorted(task.actions(state, prune=True).tolist(), key=task.cost):
        found.setdefault(task.successor(state, action), action)
    return found


def patience(task: Task) -> int:
    """How many steps without a new least V mean that a descent or a rollout has stalled."""
    return 30 + len(task.instance.objects)


def greedy(task: Task, heuristic: Heuristic, budget: Budget, patience: float = math.inf) -> list[int]:
    """Moves to the unvisited successor with the least cost + V, and never backs up."""
    state, least, stalled = task.initial_state, math.inf, 0
    tree = Tree({state: None})
    while not task.is_goal(state):
        options = {s: action for s, action in _successors(task, state).items() if s not in tree}
        if not options or stalled > patience:
            raise Stopped("stuck")
        states = list(options)
        budget.spend(len(states))
        values = heuristic(states)
        values = np.where([task.is_goal(s) for s in states], min(0.0, values.min() - 1e-3), values)
        index = int(np.argmin(values + [task.cost(options[s]) for s in states]))
        best = states[index]
        least, stalled = (values[index], 0) if values[index] < least else (least, stalled + 1)
        tree[best] = (state, options[best])
        state = best
    return tree.path(state)


def gbfs(task: Task, heuristic: Heuristic, budget: Budget) -> list[int]:
    """Greedy best-first search: expands the open state with the least V."""
    tree = Tree({task.initial_state: None})
    order = itertools.count()
    frontier = [(0.0, next(order), task.initial_state)]
    if task.is_goal(task.initial_state):
        return []
    while frontier:
        state = heapq.heappop(frontier)[2]
        new = {s: (state, action) for s, action in _successors(task, state).items() if s not in tree}
        tree.update(new)
        for successor in new:
            if task.is_goal(successor):
                return tree.path(successor)
        budget.spend(len(new))
        for value, successor in zip(heuristic(list(new)).tolist(), new):
            heapq.heappush(frontier, (value, next(order), successor))
    raise Stopped("unsolvable")


def weighted_astar(task: Task, heuristic: Heuristic, budget: Budget, weight: float) -> list[int]:
    """Expands the open state with the least g + weight · V, and reopens a state when a cheaper path reaches it."""
    tree = Tree({task.initial_state: None})
    costs, values = {task.initial_state: 0.0}, {task.initial_state: 0.0}
    order = itertools.count()
    frontier = [(0.0, 0.0, next(order), task.initial_state)]
    while frontier:
        _, minus_cost, _, state = heapq.heappop(frontier)
        if -minus_cost > costs[state]:
            continue
        if task.is_goal(state):
            return tree.path(state)
        successors = _successors(task, state)
        new = [s for s in successors if s not in values]
        budget.spend(len(new))
        values.update((s, 0.0 if task.is_goal(s) else max(v, 0.0)) for s, v in zip(new, heuristic(new).tolist()))
        for successor, action in successors.items():
            cost = costs[state] + task.cost(action)
            if cost < costs.get(successor, math.inf):
                costs[successor], tree[successor] = cost, (state, action)
                heapq.heappush(frontier, (cost + weight * values[successor], -cost, next(order), successor))
    raise Stopped("unsolvable")
