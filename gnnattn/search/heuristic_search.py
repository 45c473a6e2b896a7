"""Searches on V. Each sees a model only as a function from states to numbers."""

from __future__ import annotations

import heapq
import itertools
import math

import numpy as np

from gnnattn.planning.task import Task
from gnnattn.search.base import Budget, Heuristic, Stopped, Tree

SEARCHES = ("auto", "greedy", "gbfs", "rollout", "wastar")


def _successors(task: Task, state: int) -> dict[int, int]:
    """Each successor, with the cheapest action that leads to it."""
    found: dict[int, int] = {}
    for action in sorted(task.actions(state, prune=True).tolist(), key=task.cost):
        found.setdefault(task.successor(state, action), action)
    return found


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
