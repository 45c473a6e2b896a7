"""Searches on the action head, which cost one pass of the network a state, however many successors it has."""

from __future__ import annotations

import dataclasses
import heapq
import itertools

import numpy as np

from gnnattn.planning.task import Task
from gnnattn.search.base import Advice, Budget, Policy, Stopped, Tree, patience

# A dive after the first ends after this many steps without a new least value.
_PATIENCE = 30
# How many units of V one nat of the policy's doubt is worth.
_DOUBT_WEIGHT = 1.0
_DEAD_END_LOG_ODDS = 2.0


def rollout(task: Task, policy: Policy, budget: Budget) -> list[int]:
    """Takes the best-scored action that leads to an unvisited state."""
    state = task.initial_state
    tree = Tree({state: None})
    while not task.is_goal(state):
        actions = task.actions(state, prune=True)
        budget.spend(1)
        for action in actions[np.argsort(-policy(state, actions, tree.arrival(state)).scores, kind="stable")].tolist():
            if (successor := task.successor(state, action)) not in tree:
                tree[successor] = (state, action)
                state = successor
                break
        else:
            raise Stopped("stuck")
    return tree.path(state)


def sampling(policy: Policy, rng: np.random.Generator) -> Policy:
    """The policy with Gumbel noise on its scores, so that the best-scored action is a draw from their softmax."""

    def noisy(state: int, actions: np.ndarray, previous: int | None) -> Advice:
        advice = policy(state, actions, previous)
        return advice._replace(scores=advice.scores + rng.gumbel(size=len(actions)))

    return noisy


@dataclasses.dataclass(slots=True)
class _Node:
    """An evaluated state, with its actions from best to worst."""

    state: int
    actions: np.ndarray
    doubts: np.ndarray  # How far each action's score is below the best.
    value: float
    dead_end: float
    path_doubt: float
    tried: int = 0


def best_first(task: Task, policy: Policy, budget: Budget) -> list[int]:
    """A rollout that, when it stalls, resumes from the most promising action not yet tried. It is complete.

    Two queues take turns to say where: one orders by V plus the action's doubt, which stays near the furthest
    progress; the other by the doubt summed along the path, which goes back to early close calls.
    """
    tree = Tree({task.initial_state: None})
    queues: tuple[list[tuple[float, int, int, _Node]], ...] = ([], [])
    order = itertools.count()

    def enqueue(node: _Node) -> None:
        if node.tried < len(node.actions):
            doubt = float(node.doubts[node.tried])
            risk = max(node.dead_end, 0.0)
            priorities = node.value + _DOUBT_WEIGHT * doubt + 10 * risk, node.path_doubt + doubt + risk
            for queue, priority in zip(queues, priorities):
                heapq.heappush(queue, (priority, -next(order), node.tried, node))

    def advance(node: _Node, persist: bool) -> tuple[int, float] | None:
        """Tries the node's next action, or with `persist` the next that leads somewhere new."""
        found = None
        while found is None and node.tried < len(node.actions):
            action, doubt = int(node.actions[node.tried]), float(node.doubts[node.tried])
            node.tried += 1
            if (successor := task.successor(node.state, action)) not in tree:
                tree[successor] = (node.state, action)
                found = successor, node.path_doubt + doubt
            elif not persist:
                break
        enqueue(node)
        return found

    current: tuple[int, float] | None = task.initial_state, 0.0
    for dive in itertools.count():
        least, stalled = np.inf, 0
        while current:
            state, path_doubt = current
            if task.is_goal(state):
                return tree.path(state)
            actions = task.actions(state, prune=True)
            if not len(actions):
                break
            budget.spend(1)
            value, dead_end, scores = policy(state, actions, tree.arrival(state))
            ranking = np.argsort(-scores, kind="stable")
            node = _Node(state, actions[ranking], scores.max() - scores[ranking], value, dead_end, path_doubt)
            least, stalled = (value, 0) if value < least else (least, stalled + 1)
            if stalled > (patience(task) if dive == 0 else _PATIENCE) or (dive and dead_end > _DEAD_END_LOG_ODDS):
                enqueue(node)
                break
            current = advance(node, persist=dive == 0)
        current, queue = None, queues[dive % 2]
        while current is None:
            if not queue:
                raise Stopped("unsolvable")
            budget.spend(0)
            _, _, tried, node = heapq.heappop(queue)
            if tried == node.tried:
                current = advance(node, persist=False)
    raise AssertionError("unreachable")
