"""Goal serialisation in which the objects of all other goals stay as they are, as in a puzzle with many pieces."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections.abc import Generator

import numpy as np

from gnnattn.planning import rows as rows_lib
from gnnattn.planning.successors import Relaxation
from gnnattn.planning.task import Task
from gnnattn.search import serial_search
from gnnattn.search.base import Guide, Process, Stopped, Tree, applicable, finish, limited

_MOST_OPERATORS = 200_000
_FIRST_STEPS = 1500
_FIRST_FAILURES = 8  # So many before any success mean that the goals cannot be reached apart.


def isolated(task: Task, guide: Guide, seed: int = 0) -> list[int]:
    """`serial`, with a stage searched on the FF heuristic while no atom of another goal's first argument is deleted."""
    return finish(process(task, guide, seed))


def process(task: Task, guide: Guide, seed: int = 0) -> Process:
    subjects, failures_left = task.required[0][:, 1], float(_FIRST_FAILURES)

    def attempt(part: Task, own: Guide, steps: float) -> Generator[int, None, list[int] | None]:
        nonlocal failures_left
        true, wanted = part.atoms(part.initial_state), part.required[0]
        others = np.setdiff1d(subjects, [-1, *wanted[~rows_lib.isin(wanted, true), 1:].ravel()])
        plan = yield from _attempt(part, own, true[np.isin(true[:, 1:], others).any(axis=1)], steps)
        if not (failures_left := failures_left - 1 if plan is None else math.inf):
            raise Stopped("stuck")
        end = functools.reduce(part.successor, plan or (), part.initial_state)
        return None if plan and _shuts_out_a_goal(task.starting_at(end), wanted, guide) else plan

    return serial_search.in_stages(task, guide, seed, attempt, _FIRST_STEPS)


def _relaxation(task: Task, guide: Guide, frozen: np.ndarray) -> Relaxation | None:
    """A state that has lost a frozen atom is a dead end of the relaxation, which has them as goals too."""
    whole = task.with_goal(np.unique(np.concatenate([task.required[0], frozen]), axis=0), task.required[1])
    with limited():
        return whole.relaxation(_MOST_OPERATORS, guide.budget.deadline, keep=frozen)


def _shuts_out_a_goal(task: Task, achieved: np.ndarray, guide: Guide) -> bool:
    """Whether the achieved goals must be undone before the others can be reached, even in the relaxation."""
    relaxation = _relaxation(task, guide, achieved)
    return relaxation is not None and math.isinf(relaxation.evaluate(task.initial_state))


def _attempt(task: Task, guide: Guide, frozen: np.ndarray, steps: float) -> Generator[int, None, list[int] | None]:
    if (relaxation := _relaxation(task, guide, frozen)) is None:
        raise Stopped("stuck")
    tree, order = Tree({task.initial_state: None}), itertools.count()
    queue = [(0.0, next(order), task.initial_state)]
    while queue and steps > 0:
        *_, state = heapq.heappop(queue)
        if task.is_goal(state):
            return tree.path(state)
        guide.budget.spend(0)
        if math.isfinite(value := relaxation.evaluate(state)):
            actions, steps = applicable(task, state, guide.budget), steps - 1
            scores = guide.advice(state, actions, tree[state]).scores
            for action, gap in zip(actions.tolist(), np.log1p(scores.max(initial=-np.inf) - scores).tolist()):
                if (successor := task.successor(state, action)) not in tree:
                    tree[successor] = state, action
                    heapq.heappush(queue, (value + gap, next(order), successor))
        yield state
    return None
