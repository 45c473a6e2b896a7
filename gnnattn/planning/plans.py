"""Plans: replaying them, removing needless actions, and writing them in the IPC format."""

from __future__ import annotations

import bisect
import collections
import math
import time
from collections.abc import Sequence

from gnnattn.pddl import text
from gnnattn.pddl.syntax import Atom
from gnnattn.planning import strips
from gnnattn.planning.solution import Solution
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike


def checked(task: Task, plan: Sequence[int]) -> Solution:
    """A plan by name, if it replays."""
    if not is_valid(task, plan):
        return Solution("invalid_plan", detail="the plan does not replay; please report this")
    return Solution("solved", tuple(str(task.step(action)) for action in plan), float(sum(map(task.cost, plan))))


def operators(task: Task, plan: Sequence[int]) -> list[strips.Operator]:
    """The actions of a STRIPS task's plan as sets of atoms."""
    schemas = task.action_rows(plan)[:, 0]
    return [strips.operator(task.domain.schemas[s], task.step(action)) for s, action in zip(schemas, plan)]


def reaches_goal(task: Task, actions: Sequence[strips.Operator], start: set[Atom]) -> bool:
    """Whether the actions apply in turn from `start` and end in a goal state."""
    state = set(start)
    for action in actions:
        if not strips.applicable(action, state):
            return False
        strips.apply(action, state)
    return state.issuperset(task.problem.goal) and state.isdisjoint(task.problem.negative_goal)


def is_valid(task: Task, plan: Sequence[int]) -> bool:
    """Replays a plan. A STRIPS plan is checked against the PDDL itself, without the engine that found it."""
    if task.is_strips:
        return reaches_goal(task, operators(task, plan), set(task.problem.init))
    state = task.initial_state
    for action in plan:
        if action not in task.engine.actions(state):
            return False
        state = task.successor(state, action)
    return task.is_goal(state)


def follow(task: Task, path: PathLike, steps: int | None = None) -> int:
    """The state after a plan file's first `steps` actions, by default all."""
    lines = enumerate(text.clean(text.read_text(path)).split("\n"), 1)
    plan = [(number, line.strip()) for number, line in lines if line.strip()]
    if steps is not None and steps > len(plan):
        raise InputError(f"{path}: this plan has only {len(plan)} steps, not {steps}")
    state = task.initial_state
    for number, line in plan[:steps]:
        name, *arguments = line.removeprefix("(").removesuffix(")").split() or [""]
        matches = (action for action in task.actions(state) if task.step(action) == (name, tuple(arguments)))
        if (action := next(matches, None)) is None:
            raise InputError(f"{path}:{number}: {text.show(line)} is not an action that applies here")
        state = task.successor(state, action)
    return state


def shorten(task: Task, plan: Sequence[int], deadline: float = math.inf) -> list[int]:
    """Drops each action that the goal can do without, with the later ones that depended on it (STRIPS only).

    A trial tracks only the atoms whose truth differs from the original run, and visits only the actions that touch
    them, so a plan of thousands of steps takes a fraction of a second.
    """
    if not task.is_strips:
        return list(plan)
    actions = operators(task, plan)
    goal = {*task.problem.goal, *task.problem.negative_goal}
    alive = list(range(len(plan)))
    position = 0
    while position < len(alive):
        run = _Run([actions[i] for i in alive], set(task.problem.init), goal)
        dropped: set[int] = set()
        while position < len(alive) and not (dropped := run.without(position)):
            position = position + 1 if time.monotonic() < deadline else len(alive)
        alive = [step for i, step in enumerate(alive) if i not in dropped]
    return [plan[i] for i in alive]


class _Run:
    """A valid plan, indexed by the atoms that each step touches."""

    def __init__(self, actions: Sequence[strips.Operator], state: set[Atom], goal: set[Atom]) -> None:
        self._actions, self._goal = actions, goal
        self._flips: list[set[Atom]] = []
        self._touched: dict[Atom, list[int]] = collections.defaultdict(list)
        for i, action in enumerate(actions):
            self._flips.append({atom for atom, value in action.leaves.items() if (atom in state) != value})
            strips.apply(action, state)
            for atom in {*action.leaves, *(atom for atom, _ in action.needs)}:
                self._touched[atom].append(i)

    def without(self, step: int) -> set[int]:
        """The steps that go if `step` does, or none if the goal would be missed."""
        dropped, different = {step}, set(self._flips[step])
        while True:
            upcoming = []
            for atom in list(different):
                steps = self._touched[atom]
                if steps[-1] > step:
                    upcoming.append(steps[bisect.bisect_right(steps, step)])
                elif atom in self._goal:
                    return set()
                else:
                    different.remove(atom)
            if not upcoming:
                return dropped
            step = min(upcoming)
            if any(atom in different for atom, _ in self._actions[step].needs):
                dropped.add(step)
                different ^= self._flips[step]
            else:
                different.difference_update(self._actions[step].leaves)
