"""Problems derived from a training problem: other starts, fewer goals, and nearer goals."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from gnnattn.data.labels import consumes
from gnnattn.pddl import expressions
from gnnattn.planning.task import Task
from gnnattn.plans import neighbourhood
from gnnattn.search.options import FEW_OPERATORS

_NEARLY_ONE = 0.9


def after_walk(task: Task, steps: int, rng: np.random.Generator, *, sparing: bool = False) -> Task:
    """The task from the end of a random walk. Each step draws a schema first, so that rare ones get their turn.

    A `sparing` walk uses nothing up.
    """
    state = task.initial_state
    for _ in range(steps):
        actions = task.actions(state, prune=True)
        if sparing:
            actions = actions[~consumes(task, actions)]
        if not len(actions):
            break
        schemas = task.action_rows(actions)[:, 0]
        schema = rng.choice(np.unique(schemas))
        action = rng.choice(actions[schemas == schema])
        state = task.apply(state, action)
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
    if count < _NEARLY_ONE and len(still_open):
        nearer = _on_the_way(task, still_open[0], share=count)
        if nearer:
            return nearer
    wanted = max(1, round(min(count, len(kept))))
    kept[still_open[:wanted]] = True
    return task.with_literals(kept)


def with_one_more_goal(task: Task, atom: np.ndarray) -> Task:
    wanted, unwanted = task.required
    return task.with_goal(np.concatenate([wanted, atom[None]]), unwanted, task.numeric_goal)


def _on_the_way(task: Task, goal: int, share: float) -> Task | None:
    """For one goal, its atom with an argument changed, which the relaxation puts about `share` of the way to it.

    The objects that would put it further away are left out, unless the state or another goal has them.
    """
    wanted, _ = task.required
    if goal >= len(wanted) or not task.can_relax:
        return None
    atoms = _with_its_variants(task, wanted[goal])
    relaxation = task.with_goal(atoms).relaxation(FEW_OPERATORS)
    if relaxation is None or task.predicates[atoms[0, 0]] not in task.changing:
        return None
    relaxation.evaluate(task.initial_state)
    costs = relaxation.costs()
    nearer = np.flatnonzero((costs > 0) & (costs < costs[0]))
    if not len(nearer):
        return None
    by_cost = nearer[costs[nearer].argsort(kind="stable")]
    chosen = by_cost[int(share * len(nearer))]

    differences = wanted != atoms[chosen]
    may_contradict = ~differences[:, 0] & (differences.sum(axis=1) <= 1)
    kept = ~task.open_goals(task.initial_state)
    kept[: len(wanted)] &= ~may_contradict
    part = with_one_more_goal(task.with_literals(kept), atoms[chosen])
    smaller = _without_objects(part, _unneeded(part, atoms[costs > costs[chosen], 1:]))
    return part if has_no_relaxed_plan(smaller) else smaller


def _with_its_variants(task: Task, atom: np.ndarray) -> np.ndarray:
    """An atom, and then all that have another object of the same types in one slot."""
    types = task.instance.types
    atoms = [atom]
    for slot in np.flatnonzero(atom[1:] >= 0) + 1:
        for other in range(len(types)):
            if other != atom[slot] and types[other] == types[atom[slot]]:
                variant = atom.copy()
                variant[slot] = other
                atoms.append(variant)
    return np.array(atoms)


def _unneeded(task: Task, objects: np.ndarray) -> set[str]:
    """Those of some objects that neither the start, the goal nor the domain names."""
    needed = np.concatenate([task.atoms(task.initial_state), *task.required])[:, 1:]
    others = np.setdiff1d(objects, [-1, *needed.ravel()])
    compared = {name for goal in task.numeric_goal for term in expressions.terms(goal) for name in term.args}
    return {task.instance.objects[number] for number in others} - compared - set(task.domain.constants)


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
