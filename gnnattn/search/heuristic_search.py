"""Searches on V."""

from __future__ import annotations

import heapq
import itertools
import math

import numpy as np

from gnnattn.planning.task import Task
from gnnattn.search.base import Guide, Stopped, applicable
from gnnattn.search.options import SearchOptions
from gnnattn.search.progress import Tree

WEIGHT = 2.0


def _successors(task: Task, guide: Guide, state: int) -> dict[int, int]:
    """Each successor, with the cheapest action that leads to it."""
    actions = applicable(task, state, guide.budget)
    cheapest: dict[int, int] = {}
    for action in actions[np.argsort(task.costs(actions, state), kind="stable")].tolist():
        guide.budget.spend(0)
        cheapest.setdefault(task.apply(state, action), action)
    return cheapest


def greedy(task: Task, guide: Guide, *, gives_up: bool = False) -> list[int]:
    """Moves to the unvisited successor with the least cost + V, and never backs up. It may give up when V stalls."""
    patience = SearchOptions.patience + len(task.instance.objects) if gives_up else math.inf
    state = task.initial_state
    least = math.inf
    stalled = 0
    tree = Tree({state: None})
    while not task.is_goal(state):
        guide.progress.walked(tree, state)
        options = {s: action for s, action in _successors(task, guide, state).items() if s not in tree}
        if not options or stalled > patience:
            raise Stopped("stuck")
        states = list(options)
        is_goal = [task.is_goal(s) for s in states]
        if any(is_goal) and not guide.progress.plans:  # The budget may not last for the choice among the successors.
            guide.progress.found([*tree.path(state), options[states[is_goal.index(True)]]])
        values = guide.values(states)
        values = np.where(is_goal, min(0.0, values.min() - 1e-3), values)
        index = int(np.argmin(values + [task.cost(options[s], state) for s in states]))
        best = states[index]
        least, stalled = (values[index], 0) if values[index] < least else (least, stalled + 1)
        tree[best] = (state, options[best])
        state = best
    return tree.path(state)


def gbfs(task: Task, guide: Guide) -> list[int]:
    """Greedy best-first search: expands the open state with the least V. The first path to a state stands."""
    return weighted_astar(task, guide, weight=1.0, cost_weight=0.0)


def weighted_astar(task: Task, guide: Guide, weight: float = WEIGHT, cost_weight: float = 1.0) -> list[int]:
    """Expands the open state with the least g + weight · V, and reopens a state when a cheaper path reaches it."""
    tree = Tree({task.initial_state: None})
    costs = {task.initial_state: 0.0}
    values = {task.initial_state: 0.0}
    order = itertools.count()
    queue = [(0.0, 0.0, next(order), task.initial_state)]
    least_plan_cost = math.inf
    while queue:
        _, minus_cost, _, state = heapq.heappop(queue)
        if -minus_cost > costs[state]:
            continue
        if task.is_goal(state):
            return tree.path(state)
        guide.progress.reached(tree, state, int(task.open_goals(state).sum()), values[state])
        successors = _successors(task, guide, state)
        new = [s for s in successors if s not in values]
        goals = {s: action for s, action in successors.items() if task.is_goal(s)}
        for action in goals.values():
            plan = [*tree.path(state), action]
            if not cost_weight:
                return plan
            plan_cost = task.signed_costs_along(plan).sum()
            if plan_cost < least_plan_cost:  # The budget may end before its turn.
                least_plan_cost = plan_cost
                guide.progress.found(plan)
        for successor, value in zip(new, guide.values(new).tolist()):
            values[successor] = 0.0 if successor in goals else max(value, 0.0) if cost_weight else value
        for successor, action in successors.items():
            cost = costs[state] + cost_weight * task.cost(action, state)
            if cost < costs.get(successor, math.inf):
                costs[successor] = cost
                tree[successor] = (state, action)
                heapq.heappush(queue, (cost + weight * values[successor], -cost, next(order), successor))
    raise Stopped("unsolvable")
