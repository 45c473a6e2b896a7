"""Labels for problems that nothing can solve yet: a random walk is a plan for whatever it happens to reach."""

from __future__ import annotations

import time
from collections.abc import Sequence

import numpy as np

from gnnattn.labelling import labels, reading
from gnnattn.labelling.labels import Labels
from gnnattn.pddl.syntax import Domain
from gnnattn.planning import plans
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Task

_WALKS, _STEPS, _MOST_GOALS = 12, 100, 3


def label(domain: Domain, path: str, seed: Sequence[int], seconds: float) -> list[Labels]:
    deadline = time.monotonic() + seconds
    return from_walks(Task(domain, reading.read(domain, path)), np.random.default_rng(seed), deadline)


def from_walks(task: Task, rng: np.random.Generator, deadline: float) -> list[Labels]:
    """Each walk begins where the last ended. Its goal is a few atoms that it made true, like the task's own."""
    sets, start = list[Labels](), task.initial_state
    for _ in range(_WALKS):
        states, walk = _walk(task, start, rng, deadline)
        new = (atoms := task.atoms(states[-1]))[~rows_lib.isin(atoms, task.atoms(start))]
        if len(new := new[np.isin(new[:, 0], task.instance.goal[:, 0])]):
            suitable = labels.goal_like(task.instance, new)
            goal = rng.permutation(new[suitable] if suitable.any() else new)[: rng.integers(_MOST_GOALS) + 1]
            derived = task.starting_at(start).with_goal(goal)
            length = next(i for i, state in enumerate(states) if derived.is_goal(state))
            sets.append(labels.from_plan(derived, plans.eliminate_actions(derived, walk[:length]), "goal", rng))
        if time.monotonic() > deadline:
            break
        start = states[-1] if len(walk) == _STEPS else task.initial_state
    return sets


def _walk(task: Task, start: int, rng: np.random.Generator, deadline: float) -> tuple[list[int], list[int]]:
    """The states and the actions of a walk that never returns to a state."""
    states, actions = [start], list[int]()
    while len(actions) < _STEPS and time.monotonic() < deadline:
        options = rng.permutation(task.actions(states[-1], prune=True)).tolist()
        action = next((action for action in options if task.successor(states[-1], action) not in states), None)
        if action is None:
            break
        states.append(task.successor(states[-1], action))
        actions.append(action)
    return states, actions
