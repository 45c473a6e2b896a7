"""A task that a failed search has solved after all (Andrychowicz et al., 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data.labels import goal_like
from gnnattn.pddl.syntax import Comparison, Operation
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Task
from gnnattn.search.frontier import Frontier
from gnnattn.teaching import derived

_NOT_STRICT = {"<": "<=", ">": ">="}


class Solved(NamedTuple):
    task: Task
    plan: list[int]


class _Discoveries(NamedTuple):
    """Atoms like the goal's, in the order in which a search first made them true, and the state of each."""

    frontier: Frontier
    atoms: np.ndarray
    states: np.ndarray


def solved_by(attempts: Sequence[Frontier]) -> Solved:
    """The first of these that a search's attempts have, or else the task itself with an empty plan:

    1. some of the real goals;
    2. the numeric goals, moved to the nearest that it came;
    3. the last atom that it discovered of those that look like the goal's.
    """
    task = attempts[0].task
    if task.goal_choice:  # The literals may hold without it.
        task = task.with_goal(*task.required, task.numeric_goal)
    return (
        _with_fewer_goals(task, attempts)
        or _with_moved_numbers(task, attempts[-1])
        or _with_a_discovery(task, attempts)
        or Solved(task, [])
    )


def _with_fewer_goals(task: Task, attempts: Sequence[Frontier]) -> Solved | None:
    ends = [(attempts[0], task.initial_state)]
    for frontier in attempts:
        if frontier.suggestion is not None:
            ends.append((frontier, frontier.suggestion))
        if frontier.best:
            ends.append((frontier, frontier.best.state))
    frontier, state = min(ends, key=lambda end: task.open_goals(end[1]).sum())
    if state == task.initial_state:
        return None
    return Solved(task.with_literals(~task.open_goals(state)), frontier.tree.path(state))


def _with_moved_numbers(task: Task, frontier: Frontier) -> Solved | None:
    if not task.numeric_goal:
        return None
    comparisons = slice(-len(task.numeric_goal), None)  # They are the last of `open_goals`.
    states = list(frontier.tree)
    was_open = task.open_goals(task.initial_state)[comparisons]
    gaps = np.abs(task.numbers.goal_differences(states)[:, was_open]).sum(axis=1)
    nearest = states[int(np.nan_to_num(gaps, nan=np.inf).argmin())]
    if nearest == task.initial_state:
        return None
    is_open = task.open_goals(nearest)
    moved = []
    for goal, gap, is_missed in zip(
        task.numeric_goal, task.numbers.exact_goal_differences(nearest), is_open[comparisons]
    ):
        if is_missed and goal.operator != "!=" and gap is not None:
            operator = _NOT_STRICT.get(goal.operator, goal.operator)
            moved.append(Comparison(operator, goal.left, Operation("+", goal.right, gap)))
    held = task.with_literals(~is_open)
    easier = held.with_goal(*held.required, [*held.numeric_goal, *moved])
    return Solved(easier, frontier.tree.path(nearest)) if easier.is_goal(nearest) else None


def _with_a_discovery(task: Task, attempts: Sequence[Frontier]) -> Solved | None:
    """From the last attempt that discovered the most."""
    found = max(map(_discoveries, reversed(attempts)), key=lambda own: len(own.atoms))
    if not len(found.atoms):
        return None
    state = int(found.states[-1])
    held = task.with_literals(~task.open_goals(state))
    return Solved(derived.with_one_more_goal(held, found.atoms[-1]), found.frontier.tree.path(state))


def _discoveries(frontier: Frontier) -> _Discoveries:
    task = frontier.task
    states = np.array(list(frontier.tree))
    atoms, counts = task.atoms_of(states)
    _, firsts = np.unique(rows_lib.keys(atoms), return_index=True)
    firsts = np.sort(firsts)
    is_new = firsts >= counts[0]
    has_a_goals_predicate = np.isin(atoms[firsts, 0], task.instance.goal[:, 0])
    firsts = firsts[is_new & has_a_goals_predicate]
    alike = firsts[goal_like(task.instance, atoms[firsts])]
    chosen = alike if len(alike) else firsts
    owners = counts.cumsum().searchsorted(chosen, side="right")
    return _Discoveries(frontier=frontier, atoms=atoms[chosen], states=states[owners])
