"""Action substitution: a step gives way to a similar action, and the later steps that then no longer apply are dropped.

It finds a detour whose two ends are far apart in the plan, such as a block that is put on a tower and moved again. No
action can simply be left out there, and a neighbourhood of the plan would have to span all the steps between.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import functools
import math
from collections.abc import Sequence

import numpy as np

from gnnattn.pddl.syntax import Atom
from gnnattn.planning import strips, successors
from gnnattn.planning.limits import OverLimit
from gnnattn.planning.task import Task
from gnnattn.plans import checking
from gnnattn.plans.elimination import LONGEST_REPLAYED
from gnnattn.plans.neighbourhood import TOLERANCE
from gnnattn.plans.trials import Execution

_AHEAD = 4  # A substitute's new objects are from so many of the next steps of each object of the step.
_MOST_DROPPED = 32  # By one substitute. It keeps the work linear in the plan's length.


def substituted(task: Task, plan: Sequence[int], step_cost: float, deadline: float = math.inf) -> list[int]:
    """One pass along a valid plan. A step counts for `step_cost` on top of its own."""
    if task.is_strips and not task.numeric_goal:
        return _by_literals(task, plan, step_cost, deadline)
    if len(plan) > LONGEST_REPLAYED:
        return list(plan)
    return _by_replaying(task, plan, step_cost, deadline)


def _by_replaying(task: Task, plan: Sequence[int], step_cost: float, deadline: float) -> list[int]:
    """For any task. Each trial replays the rest of the plan.

    Any argument may be new, since a block that goes on another tower may also have to name that tower.
    """
    similar = _Similar(task, plan, most_new=successors.action_width(task.domain))
    result = np.array(plan)
    weights = task.costs(plan) + step_cost
    is_kept = np.ones(len(plan), bool)
    state = task.initial_state
    with contextlib.suppress(OverLimit):
        for step in range(len(plan)):
            if not is_kept[step]:
                continue
            later = step + 1 + np.flatnonzero(is_kept[step + 1 :])
            rest = result[later].tolist()
            least_gain = TOLERANCE * weights[step]
            for action, _ in similar.to(step, task.actions(state, prune=True, deadline=deadline)):
                with task.scratch():
                    taken, end = task.follow(state, [action, *rest])
                    if not task.is_goal(end):
                        continue
                gain = weights[step] + weights[later[~taken[1:]]].sum() - task.cost(action) - step_cost
                if gain > least_gain:
                    least_gain = gain
                    result[step] = action
                    is_kept[later] = taken[1:]
            state = task.apply(state, int(result[step]))
    return result[is_kept].tolist()


def _by_literals(task: Task, plan: Sequence[int], step_cost: float, deadline: float) -> list[int]:
    """For STRIPS. A trial looks only at the steps whose preconditions it changes."""
    run = Execution(task, checking.operators(task, plan))
    result = list(plan)
    similar = _Similar(task, plan, most_new=1)
    weights = task.costs(plan) + step_cost
    grounders = [strips.grounder(schema) for schema in task.domain.schemas]
    objects = task.instance.objects

    @functools.cache
    def effects(schema: int, *args: int) -> dict[Atom, bool]:
        return grounders[schema]([objects[o] for o in args if o >= 0]).effects

    state = task.initial_state
    with contextlib.suppress(OverLimit):
        for step in run:
            best = None
            least_gain = TOLERANCE * weights[step]
            for action, row in similar.to(step, task.actions(state, prune=True, deadline=deadline)):
                if trial := run.instead(effects(*row), most=_MOST_DROPPED):
                    gain = weights[[step, *trial.dropped]].sum() - task.cost(action) - step_cost
                    if gain > least_gain:
                        best = trial
                        least_gain = gain
                        result[step] = action
            if best:
                run.accept(best)
            state = task.apply(state, result[step])
    return [action for step, action in enumerate(result) if step not in run.removed]


class _Similar:
    """The actions that may stand in for a step: they have its objects, and up to `most_new` that those meet soon."""

    def __init__(self, task: Task, plan: Sequence[int], most_new: int) -> None:
        self._task = task
        self._plan = plan
        self._most_new = most_new
        self._objects = [[o for o in args if o >= 0] for _, *args in task.action_rows(plan).tolist()]
        self._steps_of = collections.defaultdict(list)
        for step, objects in enumerate(self._objects):
            for o in set(objects):
                self._steps_of[o].append(step)

    def to(self, step: int, actions: np.ndarray) -> list[tuple[int, list[int]]]:
        """Those of `actions`, each with its schema and arguments."""
        own = self._objects[step]
        near = []
        for steps in map(self._steps_of.__getitem__, own):
            first = bisect.bisect_right(steps, step)
            near += [o for later in steps[first : first + _AHEAD] for o in self._objects[later]]
        strangeness = np.full(len(self._task.instance.objects) + 1, math.inf)  # Of each object.
        strangeness[near] = 1
        strangeness[[*own, -1]] = 0  # -1 pads a row.
        rows = self._task.action_rows(actions)
        is_similar = (strangeness[rows[:, 1:]].sum(axis=1) <= self._most_new) & (actions != self._plan[step])
        return list(zip(actions[is_similar].tolist(), rows[is_similar].tolist()))
