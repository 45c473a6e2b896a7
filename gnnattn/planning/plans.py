"""Plans: replaying them, removing needless actions, and writing them in the IPC format."""

from __future__ import annotations

import bisect
import collections
import functools
import math
import time
from collections.abc import Iterable, Sequence

from gnnattn.pddl import plan_files
from gnnattn.pddl.syntax import Atom
from gnnattn.planning import interpreter, strips
from gnnattn.planning.solution import Solution
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike


def steps(task: Task, plan: Sequence[int]) -> list[interpreter.Step]:
    """A task's actions as schemas and names."""
    schemas, objects = task.domain.schemas, task.instance.objects
    rows = task.action_rows(plan).tolist()
    return [interpreter.Step(schemas[s], tuple([objects[o] for o in args if o >= 0])) for s, *args in rows]


def replay(task: Task, plan: Sequence[int]) -> interpreter.Replay:
    """Checks a plan against the PDDL itself, without the engine that found it."""
    return interpreter.replay(task.domain, task.problem, steps(task, plan))


def is_valid(task: Task, plan: Sequence[int]) -> bool:
    return replay(task, plan).valid


def checked(task: Task, plan: Sequence[int]) -> Solution:
    """A plan by name, if it replays."""
    outcome = replay(task, plan)
    if outcome.flaw:
        return Solution("invalid_plan", detail=f"{outcome.flaw}; please report this")
    return Solution("solved", tuple(map(str, outcome.steps)), outcome.cost)


def operators(task: Task, plan: Sequence[int]) -> list[strips.Operator]:
    """The actions of a STRIPS task's plan as sets of atoms."""
    return [strips.operator(step.schema, Atom(step.schema.name, step.args)) for step in steps(task, plan)]


def from_rows(task: Task, rows: Iterable[Sequence[int]]) -> list[int]:
    """The task's numbers for actions that apply in turn, given as rows of schema and arguments."""
    state, plan = task.initial_state, []
    for row in rows:
        actions = task.actions(state)
        (action,) = actions[(task.action_rows(actions)[:, : len(row)] == row).all(axis=1)].tolist()
        plan.append(action)
        state = task.successor(state, action)
    return plan


def read(task: Task, path: PathLike, length: int | None = None, *, to_goal: bool = True) -> list[int]:
    """A plan file's first `length` actions, by default all. They must apply and, with `to_goal`, reach the goal."""
    lines = plan_files.read_plan(path)
    if length is not None and length > len(lines):
        raise InputError(f"{path}: this plan has only {len(lines)} steps, not {length}")
    outcome = interpreter.replay(task.domain, task.problem, [line.action for line in lines[:length]])
    if outcome.flaw and outcome.flaw.cause != "goal":
        raise InputError(f"{path}:{lines[outcome.flaw.step].number}: {outcome.flaw}")
    if outcome.flaw and to_goal:
        raise InputError(f"{path}: {outcome.flaw}")
    number = {name: i for i, name in enumerate(task.instance.objects)}
    rows = [(task.domain.schemas.index(schema), *(number[name] for name in args)) for schema, args in outcome.steps]
    return from_rows(task, rows)


def follow(task: Task, path: PathLike, length: int | None = None) -> int:
    """The state after a plan file's first `length` actions, by default all."""
    return functools.reduce(task.successor, read(task, path, length, to_goal=False), task.initial_state)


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
