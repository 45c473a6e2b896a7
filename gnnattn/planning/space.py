"""Expanding a whole state space, for exact costs to go."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from gnnattn import native
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.limits import Limits, OverLimit
from gnnattn.planning.successors import Expansion
from gnnattn.planning.task import Task

__all__ = ["OverLimit", "StateSpace", "expand"]


@dataclasses.dataclass(frozen=True)
class Lists:
    """A list of integers for each state, as in a CSR matrix: state i has `indices[indptr[i] : indptr[i + 1]]`."""

    indptr: np.ndarray
    indices: np.ndarray

    def __getitem__(self, states: np.ndarray | int) -> Lists:
        places, lengths = self.places(np.atleast_1d(states))
        return Lists(rows_lib.offsets(lengths), self.indices[places])

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        """For each state, the sum of the integer weights of its list's members."""
        return np.diff(rows_lib.offsets(weights.take(self.indices))[self.indptr])

    def places(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where in `indices` these states' lists are, in turn, and the length of each."""
        lengths = self.indptr[states + 1] - self.indptr[states]
        return rows_lib.ranges(self.indptr[states], lengths), lengths


@dataclasses.dataclass(frozen=True)
class StateSpace:
    """All the reachable states of a task, numbered in an order that is the same in every run.

    Attributes:
      states: [S] the task's own number for each.
      position: the inverse of `states`.
      atoms: [A, 1 + arity] the rows of the fluent and derived atoms that hold anywhere.
      truth: for each state, which of them hold.
      parents: for each state, the states with an action that leads to it.
      costs: for each entry of `parents.indices`, the cost of the cheapest such action.
    """

    task: Task
    states: np.ndarray
    position: np.ndarray
    atoms: np.ndarray
    truth: Lists
    parents: Lists
    costs: np.ndarray

    def own_distances(self) -> np.ndarray:
        """V* of each state for the task's own goal: infinite at a dead end."""
        if not (self.task.goal_choice or self.task.numeric_goal):
            return self.distances(*self.task.required)
        return self._distances_to(np.flatnonzero([self.task.is_goal(state) for state in self.states.tolist()]))

    def distances(self, goal: np.ndarray, negative_goal: np.ndarray) -> np.ndarray:
        """V* of each state for a conjunction of literals, given as rows."""
        goal = goal[rows_lib.firsts(goal)]
        static = self.task.instance.static
        wanted = rows_lib.isin(self.atoms, goal)
        unwanted = rows_lib.isin(self.atoms, negative_goal)
        possible = wanted.sum() + rows_lib.isin(goal, static).sum() == len(goal) and not (wanted & unwanted).any()
        goal_states = np.flatnonzero(self.truth @ (wanted.astype(np.int8) - unwanted) == wanted.sum())
        reachable = possible and not rows_lib.isin(negative_goal, static).any()
        return self._distances_to(goal_states if reachable else goal_states[:0])

    def _distances_to(self, goal_states: np.ndarray) -> np.ndarray:
        return distances_to(goal_states, self.parents, self.costs)


def distances_to(targets: np.ndarray, parents: Lists, costs: np.ndarray) -> np.ndarray:
    """Each state's least cost to one of the `targets`, given the cost of each entry of `parents.indices`."""
    count = len(parents.indptr) - 1
    if not len(targets):
        return np.full(count, np.inf)
    if compiled := native.load("_engine"):
        return compiled.dijkstra(parents.indptr, parents.indices, costs, targets)
    from scipy import sparse  # Importing it takes longer than expanding most spaces.

    graph = sparse.csr_matrix((costs, parents.indices, parents.indptr), (count, count))
    return sparse.csgraph.dijkstra(graph, indices=targets, min_only=True)


def expand(task: Task, *, max_states: int, max_transitions: float = math.inf, deadline: float = math.inf) -> StateSpace:
    """The states that the task's initial state can reach.

    Raises:
      OverLimit: past `max_states` (inclusive), `max_transitions` or `deadline` (on `time.monotonic`'s clock); or if
        values grow too long to keep.
    """
    whole = Expansion(*task.engine.expand(task.initial_state, Limits(deadline, max_states, max_transitions)))
    if task.incompleteness:
        raise OverLimit(task.incompleteness)
    truth = Lists(whole.held_offsets, whole.held)
    parents = Lists(whole.parent_offsets, whole.parents)
    return StateSpace(task, whole.states, rows_lib.inverse(whole.states), whole.atoms, truth, parents, whole.costs)
