"""Labelled states, and those of a whole state space."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from gnnattn.planning import rows as rows_lib
from gnnattn.planning import symmetry
from gnnattn.planning.quantities import StateNumbers
from gnnattn.planning.space import StateSpace
from gnnattn.planning.task import Instance, Task

_TOLERANCE = 1e-9
_ARRIVES_OPTIMALLY = 0.7
_ARRIVES_FROM_NOWHERE = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """Labelled states of one problem under one goal.

    The first R states are the examples, and come with their actions, one of each set of symmetric ones. The others
    are there as their successors.

    Attributes:
      name: the problem's file.
      origin: `space`, `goal` (a space under another goal), `planner` or `correction` (an optimal plan), or
        `policy` (any plan).
      atoms: [A, 1 + arity] the fluent and derived atoms of each state in turn.
      atom_counts: [S].
      values: [S] the cost to go: infinite at a dead end, NaN if unknown, an upper bound if `origin` is `policy`.
      actions: [T, 1 + arity] the applicable actions of each example in turn.
      action_counts: [R].
      costs: [T].
      targets: [T] the state that each action leads to, or -1 if it was not kept.
      regrets: [T] what each action adds to the best cost: 0 if it is optimal, infinite into a dead end, or NaN.
      harmless: [T] whether an action keeps the goal in reach and uses something up, so that it cannot go on for ever.
        A policy that cannot count is safer for taking these, so they are not held against it.
      previous: [R, 1 + arity] an action that leads to each example, or -1s.
      numbers: those of the states and the actions, if the task has numeric fluents.
      states: [S] the task's own number for each, with `numbers`. Files do not keep them.
    """

    name: str
    origin: str
    instance: Instance
    atoms: np.ndarray
    atom_counts: np.ndarray
    values: np.ndarray
    actions: np.ndarray
    action_counts: np.ndarray
    costs: np.ndarray
    targets: np.ndarray
    regrets: np.ndarray
    harmless: np.ndarray
    previous: np.ndarray
    numbers: StateNumbers | None = None
    states: np.ndarray | None = None

    def under_goal_of(self, task: Task) -> Labels:
        """These labels as states of a task that differs from theirs in its goal, and that shares its engine."""
        labels = dataclasses.replace(self, instance=task.instance)
        if self.numbers is None:
            return labels
        assert self.states is not None, "stored labels cannot take another goal"
        valued, counts = task.numbers.of_states(self.states)
        return dataclasses.replace(labels, numbers=StateNumbers(*valued, counts, self.numbers.actions))


@dataclasses.dataclass(frozen=True)
class Labelled:
    """One problem's labels.

    Attributes:
      status: `expanded`, `planned`, or why there are no labels: `state_limit`, `time_limit`, `memory_limit`,
        `crashed`, `bad_input`, `not_tried`, or from the planner `unsolvable` or `unsupported`.
      states: the size of the state space, if it was expanded.
      initial_cost: the optimal cost, infinite if the problem is unsolvable, or None if it is unknown.
    """

    problem: str
    status: str
    labels: tuple[Labels, ...] = dataclasses.field(default=(), repr=False)
    states: int | None = None
    initial_cost: float | None = None
    detail: str = ""


def numbers_of(task: Task, states: np.ndarray, actions: np.ndarray, action_counts: np.ndarray) -> dict[str, Any]:
    """The fields of `Labels` that only a task with numeric fluents has."""
    if not task.is_numeric:
        return {}
    return {"numbers": StateNumbers.of(task, states, actions, action_counts), "states": states}


def spread(values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` indices, as evenly as possible over the distinct `values`."""
    shuffled = rng.permutation(len(values))
    return shuffled[symmetry.ranks(values[shuffled]).argsort(kind="stable")[:count]]


def from_space(
    space: StateSpace, instance: Instance, distances: np.ndarray, count: int, rng: np.random.Generator
) -> Labels:
    """Up to `count` examples, spread over the distances to `instance`'s goal."""
    task = space.task
    own_goal = instance is task.instance
    examples = spread(distances, count, rng)
    pruning = task if own_goal else task.with_goal(instance.goal, instance.negative_goal)  # Twins depend on the goal.
    flat, counts, successors = pruning.transitions(space.states[examples], prune=True)
    reached = space.position[successors]
    costs = task.costs(flat, space.states[examples].repeat(counts))
    with np.errstate(invalid="ignore"):
        regrets = costs + distances[reached] - distances[examples].repeat(counts)
    kept = np.concatenate([examples, np.setdiff1d(reached, examples)])
    renumbered = np.empty(len(distances), np.int32)
    renumbered[kept] = np.arange(len(kept))
    truth = space.truth[kept]
    return Labels(
        name=task.problem.source,
        origin="space" if own_goal else "goal",
        instance=instance,
        atoms=space.atoms[truth.indices],
        atom_counts=np.diff(truth.indptr),
        values=distances[kept].astype(np.float32),
        actions=task.action_rows(flat),
        action_counts=counts,
        costs=costs.astype(np.float32),
        targets=renumbered[reached],
        regrets=np.where(regrets < _TOLERANCE, 0, regrets).astype(np.float32),
        harmless=consumes(task, flat) & np.isfinite(regrets),
        previous=_arrivals(space, distances, examples, rng),
        **numbers_of(pruning, space.states[kept], flat, counts),
    )


def _arrivals(space: StateSpace, distances: np.ndarray, examples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An action that leads to each example: mostly an optimal one, as in a good run, but also any, or -1s."""
    edges, degrees = space.parents.places(examples)
    parents = space.parents.indices[edges]
    owners = np.arange(len(examples)).repeat(degrees)
    draws = rng.random(len(examples))
    optimal = distances[parents] + _TOLERANCE >= distances[examples[owners]] + space.costs[edges]
    preference = rng.random(len(edges)) + (optimal & (draws[owners] < _ARRIVES_OPTIMALLY))
    arriving = np.flatnonzero((degrees > 0) & (draws <= 1 - _ARRIVES_FROM_NOWHERE))
    chosen = parents[np.lexsort((-preference, owners))[rows_lib.offsets(degrees)[arriving]]]
    actions, counts, successors = space.task.transitions(space.states[chosen])
    leading = np.flatnonzero(successors == space.states[examples[arriving]].repeat(counts))
    known = space.task.action_rows(actions[leading[leading.searchsorted(rows_lib.offsets(counts)[:-1])]])
    rows = np.full((len(examples), known.shape[1]), -1, np.int32)
    rows[arriving] = known
    return rows


def consumes(task: Task, actions: np.ndarray) -> np.ndarray:
    """Which actions use something up for good."""
    return np.array(task.consuming, bool)[task.action_rows(actions)[:, 0]]


def goal_like(instance: Instance, atoms: np.ndarray) -> np.ndarray:
    """Which atoms have the predicate of one of the goal's, and arguments of the same types and static unary atoms."""
    unary = instance.static[(instance.static[:, 2:] < 0).all(axis=1) & (instance.static[:, 1] >= 0)].tolist()
    kinds = [(types, frozenset(p for p, o, *_ in unary if o == i)) for i, types in enumerate(instance.types)]

    def form(row: Sequence[int]) -> tuple[object, ...]:
        return (row[0], *(kinds[o] for o in row[1:] if o >= 0))

    forms = {form(row) for row in instance.goal.tolist()}
    return np.array([form(row) in forms for row in atoms.tolist()], bool)


def another_goal(space: StateSpace, rng: np.random.Generator) -> Instance | None:
    """A goal like the task's own, and about as large, made of atoms that hold in a random reachable state."""
    instance = space.task.instance
    suitable = goal_like(instance, space.atoms)
    sizes = np.minimum(space.truth @ suitable.astype(np.int32), len(instance.goal))
    if not sizes.any():
        return None
    held = space.truth[rng.choice(np.flatnonzero(sizes >= max(1, sizes.max() - 1)))].indices
    goal = space.atoms[rng.permutation(held[suitable[held]])[: len(instance.goal)]]
    return dataclasses.replace(instance, goal=goal, negative_goal=instance.negative_goal[:0])
