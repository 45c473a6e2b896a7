"""Other orders in which a plan's actions reach the goal."""

from __future__ import annotations

import collections
from collections.abc import Sequence

import numpy as np

from gnnattn.pddl.syntax import Atom
from gnnattn.planning.strips import Operator
from gnnattn.planning.task import Task
from gnnattn.plans import checking

_LOOKAHEAD = 100  # Beyond STRIPS, the most steps by which an action is moved forward.
_STRAYING = 1.5  # A random order prefers the last action's objects, against noise of up to so many.


class Orders:
    """The orders of one plan.

    Attributes:
      movable: for each state that `follow` has passed, the plan's actions that could have come next.
    """

    def __init__(self, task: Task, plan: Sequence[int]) -> None:
        self._task = task
        self._plan = list(plan)
        self.movable: dict[int, set[int]] = collections.defaultdict(set)
        self._is_strips = task.is_strips and not (task.goal_choice or task.numeric_goal)
        self._before = _predecessors(checking.operators(task, plan)) if self._is_strips else []

    def follow(self, rng: np.random.Generator | None) -> list[int]:
        """The plan's own order, or a random one that stays with the last action's objects, as a policy will."""
        task = self._task
        plan = self._plan
        arguments = [set(row[1:]) - {-1} for row in task.action_rows(plan).tolist()]
        state = task.initial_state
        rest = list(range(len(plan)))
        last = set[int]()
        path = []
        while rest:
            with task.scratch():
                ready = self._ready(state, rest)
            self.movable[state].update(plan[step] for step in ready)
            step = ready[0]
            if rng is not None:
                step = max(ready, key=lambda step: len(last & arguments[step]) + _STRAYING * rng.random())
            rest.remove(step)
            path.append(plan[step])
            state = task.apply(state, plan[step])
            last = arguments[step]
        return path

    def _ready(self, state: int, rest: list[int]) -> list[int]:
        """The steps that can be moved to the front of the `rest`."""
        if self._is_strips:
            waiting = set(rest)
            return [step for step in rest if self._before[step].isdisjoint(waiting)]
        task = self._task
        actions = [self._plan[step] for step in rest[:_LOOKAHEAD]]
        ready = rest[:1]
        for action in dict.fromkeys(actions):
            place = actions.index(action)
            if place and task.is_applicable(state, action):
                taken, end = task.follow(state, [action, *actions[:place]])
                if taken.all() and end == task.follow(state, actions[: place + 1])[1]:
                    ready.append(rest[place])
        return ready


def _predecessors(plan: Sequence[Operator]) -> list[set[int]]:
    """For each step, earlier ones that it must follow: they set an atom that it touches, or need what it undoes."""
    setter: dict[Atom, tuple[int, bool]] = {}
    users: dict[tuple[Atom, bool], list[int]] = collections.defaultdict(list)
    result = []
    for step, (preconditions, effects) in enumerate(plan):
        before = {setter[atom][0] for atom, _ in preconditions if atom in setter}
        for fact in preconditions:
            users[fact].append(step)
        for atom, value in effects.items():
            before.update(users.pop((atom, not value), ()))
            users[atom, value].append(step)
            if atom in setter and setter[atom][1] == value:
                before.add(setter[atom][0])
            else:
                setter[atom] = step, value
        result.append(before - {step})
    return result
