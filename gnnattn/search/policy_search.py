"""Searches on the action head, which cost one pass of the network a state, however many successors it has."""

from __future__ import annotations

import dataclasses
import heapq
import itertools

import numpy as np

from gnnattn.planning.task import Task
from gnnattn.search.base import Advice, Arrival, Guide, Process, Stopped, Tree, applicable, finish, patience

# A dive after the first ends after this many steps without a new least value.
_PATIENCE = 30
# How many units of V a logit gap of 1 is worth.
_GAP_WEIGHT = 1.0
_RISK_WEIGHT = 10.0  # And one of the log-odds of a dead end.
_DEAD_END_LOG_ODDS = 2.0
_SECOND_THOUGHTS = 4  # The most actions that the first dive tries in a state, when each seems to lead into a dead end.


def rollout(task: Task, guide: Guide) -> list[int]:
    """Takes the best-scored action that leads to an unvisited state."""
    state = task.initial_state
    tree = Tree({state: None})
    while not task.is_goal(state):
        actions = applicable(task, state, guide.budget)
        for action in actions[np.argsort(-guide.advice(state, actions, tree[state]).scores, kind="stable")].tolist():
            if (successor := task.successor(state, action)) not in tree:
                tree[successor] = (state, action)
                state = successor
                break
        else:
            raise Stopped("stuck")
    return tree.path(state)


def sampling(guide: Guide, rng: np.random.Generator) -> Guide:
    """The guide with Gumbel noise on its scores, so that the best-scored action is a draw from their softmax."""

    def noisy(state: int, actions: np.ndarray, arrival: Arrival | None) -> Advice:
        assert guide.policy
        advice = guide.policy(state, actions, arrival)
        return advice._replace(scores=advice.scores + rng.gumbel(size=len(actions)))

    return dataclasses.replace(guide, policy=noisy)


@dataclasses.dataclass(slots=True)
class _Node:
    """An evaluated state, with its actions from best to worst."""

    state: int
    actions: np.ndarray
    gaps: np.ndarray  # How far each action's score is below the best.
    value: float
    dead_end: float
    path_gap: float
    tried: int = 0


def best_first(task: Task, guide: Guide) -> list[int]:
    """A rollout that, when it stalls, resumes from the most promising action not yet tried. It is complete.

    The rollout takes back a step at which the dead-end head changes its mind.
    Two queues take turns to say where: one orders by V plus the action's logit gap, which stays near the furthest
    progress; the other by the gaps summed along the path, which goes back to early close calls.
    """
    return finish(process(task, guide))


def process(task: Task, guide: Guide) -> Process:
    """`best_first`, a step at a time."""
    tree = Tree({task.initial_state: None})
    queues: tuple[list[tuple[float, int, int, _Node]], ...] = ([], [])
    order = itertools.count()

    def enqueue(node: _Node) -> None:
        if node.tried < len(node.actions):
            gap = float(node.gaps[node.tried])
            risk = max(node.dead_end, 0.0)
            priorities = node.value + _GAP_WEIGHT * gap + _RISK_WEIGHT * risk, node.path_gap + gap + risk
            for queue, priority in zip(queues, priorities):
                heapq.heappush(queue, (priority, -next(order), node.tried, node))

    def advance(node: _Node, persist: bool) -> tuple[int, float] | None:
        """Tries the node's next action, or with `persist` the next that leads somewhere new."""
        reached = None
        while reached is None and node.tried < len(node.actions):
            action, gap = int(node.actions[node.tried]), float(node.gaps[node.tried])
            node.tried += 1
            if (successor := task.successor(node.state, action)) not in tree:
                tree[successor] = (node.state, action)
                reached = successor, node.path_gap + gap
            elif not persist:
                break
        enqueue(node)
        return reached

    current: tuple[int, float] | None = task.initial_state, 0.0
    for dive in itertools.count():
        least, stalled = np.inf, 0
        safe, doubted = None, list[_Node]()  # The state before, if it seemed no dead end, and its children that do.
        while current:
            state, path_gap = current
            if task.is_goal(state):
                return tree.path(state)
            actions = applicable(task, state, guide.budget)
            if not len(actions):
                break
            value, dead_end, scores = guide.advice(state, actions, tree[state])
            ranking = np.argsort(-scores, kind="stable")
            node = _Node(state, actions[ranking], scores.max() - scores[ranking], value, dead_end, path_gap)
            if dive == 0 and safe and dead_end > _DEAD_END_LOG_ODDS:
                doubted.append(node)
                enqueue(node)
                if len(doubted) < _SECOND_THOUGHTS and (current := advance(safe, persist=True)):
                    yield safe.state
                    continue
                node = doubted[0]  # On a large task the head may be wrong, so the policy has its way.
            safe, doubted = node if node.dead_end < -_DEAD_END_LOG_ODDS else None, []
            least, stalled = (node.value, 0) if node.value < least else (least, stalled + 1)
            if stalled > (patience(task) if dive == 0 else _PATIENCE) or (dive and dead_end > _DEAD_END_LOG_ODDS):
                enqueue(node)
                break
            current = advance(node, persist=dive == 0)
            yield state
        yield state
        current, queue = None, queues[dive % 2]
        while current is None:
            if not queue:
                raise Stopped("unsolvable")
            guide.budget.spend(0)
            _, _, tried, node = heapq.heappop(queue)
            if tried == node.tried:
                current = advance(node, persist=False)
    raise AssertionError("unreachable")
