"""Plans: replaying them, removing needless actions, and writing them in the IPC format."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence

from gnnattn.pddl import analysis
from gnnattn.planning import interpreter, strips
from gnnattn.planning.task import Task
from gnnattn.plans import elimination, validation
from gnnattn.plans.solution import Solution
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike


def steps(task: Task, plan: Sequence[int]) -> list[interpreter.Step]:
    """A task's actions as schemas and names."""
    schemas = task.domain.schemas
    objects = task.instance.objects
    rows = task.action_rows(plan).tolist()
    return [interpreter.Step(schemas[s], tuple([objects[o] for o in args if o >= 0])) for s, *args in rows]


def replay(task: Task, plan: Sequence[int]) -> interpreter.Replay:
    """Checks a plan against the PDDL itself, without the engine that found it."""
    return interpreter.replay(task.domain, task.problem, steps(task, plan))


def is_valid(task: Task, plan: Sequence[int]) -> bool:
    return replay(task, plan).valid


def cost(task: Task, plan: Sequence[int]) -> float:
    """What `replay` says that some actions cost, but faster. They must apply in turn."""
    objective = task.objective
    if objective and not objective.is_linear:
        return replay(task, plan).cost
    return float(task.signed_costs_along(plan).sum())


def is_cheaper(cost: float, other: float) -> bool:
    """By more than rounding could account for. Either may be negative."""
    return cost < other and not math.isclose(cost, other)


def checked(task: Task, plan: Sequence[int]) -> Solution:
    """A plan by name, if it replays."""
    outcome = replay(task, plan)
    if outcome.flaw:
        return Solution("invalid_plan", detail=f"{outcome.flaw}; please report this")
    return Solution("solved", tuple(map(str, outcome.steps)), outcome.cost, metric=outcome.metric)


def operators(task: Task, plan: Sequence[int]) -> list[strips.Operator]:
    """The actions of a STRIPS task's plan as sets of atoms."""
    grounders = {id(schema): strips.grounder(schema) for schema in task.domain.schemas}
    return [grounders[id(schema)](args) for schema, args in steps(task, plan)]


def from_rows(task: Task, rows: Iterable[Sequence[int]]) -> list[int]:
    """The task's numbers for actions that apply in turn, given as rows of schema and arguments."""
    pinned = [analysis.pinned(schema, task.domain, task.problem.objects) for schema in task.domain.schemas]
    number = {name: i for i, name in enumerate(task.instance.objects)}
    state = task.initial_state
    plan = []
    for schema, *args in rows:
        objects = [number[pinned[schema][slot]] if slot in pinned[schema] else o for slot, o in enumerate(args)]
        plan.append(task.engine.action_of(schema, objects))
        state = task.successor(state, plan[-1])
    return plan


def read(task: Task, path: PathLike, length: int | None = None, *, to_goal: bool = True) -> list[int]:
    """A plan file's first `length` actions, by default all. They must apply and, with `to_goal`, reach the goal."""
    outcome, place = validation.validate(task.domain, task.problem, path, length)
    if outcome.flaw and (to_goal or outcome.flaw.cause != "goal"):
        raise InputError(f"{place}: {outcome.flaw}")
    return from_steps(task, outcome.steps)


def from_steps(task: Task, taken: Iterable[interpreter.Step]) -> list[int]:
    """The inverse of `steps`, for actions that apply in turn."""
    number = {name: i for i, name in enumerate(task.instance.objects)}
    rows = [(task.domain.schemas.index(schema), *(number[name] for name in args)) for schema, args in taken]
    return from_rows(task, rows)


def follow(task: Task, path: PathLike, length: int | None = None) -> int:
    """The state after a plan file's first `length` actions, by default all."""
    return functools.reduce(task.apply, read(task, path, length, to_goal=False), task.initial_state)


def eliminate_actions(task: Task, plan: Sequence[int], deadline: float = math.inf) -> list[int]:
    """A valid plan without the actions that the goal can do without. Beyond STRIPS, a long one is left as it is."""
    if not task.is_strips or task.numeric_goal:
        return elimination.by_replaying(task, plan, deadline)
    return [plan[step] for step in elimination.kept_steps(task, operators(task, plan), deadline)]
