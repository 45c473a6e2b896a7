"""Problems derived from a training problem: other starts, fewer goals, and goals in hindsight."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from gnnattn.data.labels import consumes, goal_like
from gnnattn.pddl import expressions
from gnnattn.pddl.syntax import Comparison, Operation
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Task
from gnnattn.plans import neighbourhood
from gnnattn.search.frontier import Frontier
from gnnattn.search.options import FEW_OPERATORS

_NEARLY_ONE = 0.9


def after_walk(task: Task, steps: int, rng: np.random.Generator, *, sparing: bool = False) -> Task:
    """The task from the end of a random walk. Each step draws a schema first, so that rare ones get their turn.

    A `sparing` walk uses nothing up.
    """
    state = task.initial_state
    for _ in range(steps):
        actions = task.actions(state, prune=True)
        actions = actions[~consumes(task, actions)] if sparing else actions
        if not len(actions):
            break
        schemas = task.action_rows(actions)[:, 0]
        state = task.apply(state, rng.choice(actions[schemas == rng.choice(np.unique(schemas))]))
    return task.starting_at(state)


def going_on(task: Task, plan: list[int], steps: int, rng: np.random.Generator) -> Task:
    """The task from the end of a plan for some goals. A plan for all is left part of the way, by a walk."""
    states = neighbourhood.states_along(task, plan)
    if not task.is_goal(states[-1]):
        return task.starting_at(states[-1])
    return after_walk(task.starting_at(states[rng.integers(len(plan))]), steps, rng, sparing=True)


def with_open_goals(task: Task, count: float, rng: np.random.Generator) -> Task:
    """The task with the goals that hold already, and at most `count` of the others. Less than one is a nearer goal."""
    kept = ~task.open_goals(task.initial_state)
    still_open = rng.permutation(np.flatnonzero(~kept))
    if count < _NEARLY_ONE and len(still_open) and (nearer := _on_the_way(task, still_open[0], count)):
        return nearer
    kept[still_open[: max(1, round(min(count, len(kept))))]] = True
    return task.with_literals(kept)


def _with_one_more(task: Task, atom: np.ndarray) -> Task:
    return task.with_goal(np.concatenate([task.required[0], atom[None]]), task.required[1], task.numeric_goal)


def _on_the_way(task: Task, goal: int, share: float) -> Task | None:
    """For one goal, its atom with an argument changed, which the relaxation puts about `share` of the way to it.

    The objects that would put it further away are left out, unless the state or another goal has them.
    """
    if goal >= len(task.required[0]) or not task.can_relax:
        return None
    atom = task.required[0][goal]
    types = task.instance.types
    atoms = [atom]
    for slot in np.flatnonzero(atom[1:] >= 0) + 1:
        for other in range(len(types)):
            if other != atom[slot] and types[other] == types[atom[slot]]:
                atoms.append(np.where(np.arange(len(atom)) == slot, other, atom))
    relaxation = task.with_goal(np.array(atoms)).relaxation(FEW_OPERATORS)
    if relaxation is None or task.predicates[atom[0]] not in task.changing:
        return None
    relaxation.evaluate(task.initial_state)
    costs = relaxation.costs()
    nearer = np.flatnonzero((costs > 0) & (costs < costs[0]))
    if not len(nearer):
        return None
    chosen = nearer[costs[nearer].argsort(kind="stable")[int(share * len(nearer))]]
    kept = ~task.open_goals(task.initial_state)
    differences = task.required[0] != atoms[chosen]
    kept[: len(differences)] &= differences[:, 0] | (differences.sum(axis=1) > 1)  # The others may contradict it.
    part = _with_one_more(task.with_literals(kept), atoms[chosen])
    needed = np.concatenate([task.atoms(task.initial_state), *part.required])[:, 1:]
    beyond = np.setdiff1d(np.array(atoms)[costs > costs[chosen], 1:], [-1, *needed.ravel()])
    named = {name for goal in part.numeric_goal for term in expressions.terms(goal) for name in term.args}
    less = _without_objects(part, {task.instance.objects[i] for i in beyond} - named - set(task.domain.constants))
    return part if has_no_relaxed_plan(less) else less


def has_no_relaxed_plan(task: Task) -> bool:
    relaxation = task.relaxation(FEW_OPERATORS)
    return relaxation is not None and math.isinf(relaxation.evaluate(task.initial_state))


def _without_objects(task: Task, names: set[str]) -> Task:
    if not names:
        return task
    problem = dataclasses.replace(
        task.problem,
        objects={name: kind for name, kind in task.problem.objects.items() if name not in names},
        init=tuple(atom for atom in task.problem.init if names.isdisjoint(atom.args)),
        values={term: value for term, value in task.problem.values.items() if names.isdisjoint(term.args)},
    )
    return Task(task.domain, problem)


def in_hindsight(attempts: Sequence[Frontier]) -> tuple[Task, list[int]]:
    """A task that a failed search has solved, and its plan (Andrychowicz et al., 2017), which may be empty.

    Its goal is the most of the real one that held at once. If the search achieved none, numeric goals move to the
    nearest that it came. Or else the goal is the last atom that it discovered of those that look like the goal's, in
    the last attempt that discovered the most.
    """
    task = attempts[0].task
    if task.goal_choice:  # The literals may hold without it.
        task = task.with_goal(*task.required, task.numeric_goal)
    ends = [(attempts[0], task.initial_state)]
    for frontier in attempts:
        closest = frontier.suggestion, frontier.best.state if frontier.best else None
        ends += [(frontier, state) for state in closest if state is not None]
    frontier, state = min(ends, key=lambda end: task.open_goals(end[1]).sum())
    if state != task.initial_state:
        return task.with_literals(~task.open_goals(state)), frontier.tree.path(state)
    if task.numeric_goal and (moved := _with_moved_numbers(task, attempts[-1])):
        return moved
    discoveries = [(frontier, *_discoveries(frontier)) for frontier in reversed(attempts)]
    frontier, atoms, states = max(discoveries, key=lambda found: len(found[1]))
    if not len(atoms):
        return task, []
    state = int(states[-1])
    return _with_one_more(task.with_literals(~task.open_goals(state)), atoms[-1]), frontier.tree.path(state)


def _with_moved_numbers(task: Task, frontier: Frontier) -> tuple[Task, list[int]] | None:
    states = list(frontier.tree)
    count = len(task.numeric_goal)
    differences = task.numbers.goal_differences(states)
    gaps = np.abs(differences[:, task.open_goals(task.initial_state)[-count:]]).sum(axis=1)
    if not (nearest := int(np.nan_to_num(gaps, nan=np.inf).argmin())):
        return None
    is_open = task.open_goals(states[nearest])
    exact_gaps = task.numbers.exact_goal_differences(states[nearest])
    moved = [
        Comparison({"<": "<=", ">": ">="}.get(goal.operator, goal.operator), goal.left, Operation("+", goal.right, gap))
        for goal, gap, missed in zip(task.numeric_goal, exact_gaps, is_open[-count:])
        if missed and goal.operator != "!=" and gap is not None
    ]
    held = task.with_literals(~is_open)
    easier = held.with_goal(*held.required, [*held.numeric_goal, *moved])
    return (easier, frontier.tree.path(states[nearest])) if easier.is_goal(states[nearest]) else None


def _discoveries(frontier: Frontier) -> tuple[np.ndarray, np.ndarray]:
    """In the order in which the search first made them true, atoms like the goal's, and the state of each."""
    task = frontier.task
    states = np.array(list(frontier.tree))
    atoms, counts = task.atoms_of(states)
    first = np.sort(np.unique(rows_lib.keys(atoms), return_index=True)[1])
    first = first[(first >= counts[0]) & np.isin(atoms[first, 0], task.instance.goal[:, 0])]
    alike = first[goal_like(task.instance, atoms[first])]
    chosen = alike if len(alike) else first
    return atoms[chosen], states[counts.cumsum().searchsorted(chosen, side="right")]
