"""Expanding a whole state space, for exact costs to go."""

from __future__ import annotations

import array
import dataclasses
import math
import time

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Task


class OverLimit(Exception):
    """The state space was not expanded; the message says which limit it passed."""


@dataclasses.dataclass(frozen=True)
class StateSpace:
    """All the reachable states of a task, numbered in an order that is the same in every run.

    Attributes:
      states: [S] the task's own number for each.
      position: the inverse of `states`.
      atoms: [A, 1 + arity] the rows of the fluent and derived atoms that hold anywhere.
      truth: [S, A] which of them hold where.
      backward: [S, S] the cheapest action's cost from column to row. A stored zero is an edge.
    """

    task: Task
    states: np.ndarray
    position: np.ndarray
    atoms: np.ndarray
    truth: sparse.csr_matrix
    backward: sparse.csr_matrix

    def distances(self, goal: np.ndarray, negative_goal: np.ndarray) -> np.ndarray:
        """V* of each state for a goal given as rows: infinite at a dead end."""
        known, static = rows_lib.keys(self.atoms), rows_lib.keys(self.task.instance.static)
        wanted, unwanted = rows_lib.keys(goal), rows_lib.keys(negative_goal)
        met = self.truth @ np.isin(known, wanted).astype(np.int32) + np.isin(wanted, static).sum() == len(wanted)
        met &= self.truth @ np.isin(known, unwanted).astype(np.int32) + np.isin(unwanted, static).sum() == 0
        if not met.any():
            return np.full(len(met), np.inf)
        return csgraph.dijkstra(self.backward, indices=np.flatnonzero(met), min_only=True)


def expand(task: Task, *, max_states: int, max_transitions: float = math.inf, deadline: float = math.inf) -> StateSpace:
    """Breadth-first expansion.

    pymimir's own expansion is not used, as it ignores time limits and returns nothing for an unsolvable task.

    Raises:
      OverLimit: past `max_states` (inclusive), `max_transitions` or `deadline` (on `time.monotonic`'s clock).
    """
    engine = task.engine
    states, seen = [task.initial_state], {task.initial_state}
    targets, costs, degrees = array.array("i"), array.array("d"), array.array("i")
    atom_ids, atom_counts = array.array("i"), array.array("i")
    for state in states:
        cheapest: dict[int, float] = {}
        for action in engine.actions(state):
            target, cost = engine.successor(state, action), task.cost(action)
            if cost < cheapest.get(target, math.inf):
                cheapest[target] = cost
            if target not in seen:
                seen.add(target)
                states.append(target)
        targets.extend(cheapest)
        costs.extend(cheapest.values())
        degrees.append(len(cheapest))
        if len(states) > max_states:
            raise OverLimit(f"more than {max_states} states")
        if len(targets) > max_transitions:
            raise OverLimit(f"more than {max_transitions} transitions")
        if time.monotonic() > deadline:
            raise OverLimit("over the time limit")
    for state in states:
        held = engine.atoms(state)
        atom_ids.extend(held)
        atom_counts.append(len(held))

    used, columns = np.unique(np.array(atom_ids, np.int64), return_inverse=True)
    task.atom_cache.learn(used)
    truth = sparse.csr_matrix(
        (np.ones(len(columns), np.uint8), columns, rows_lib.offsets(np.array(atom_counts))), (len(states), len(used))
    )
    order = np.argsort(truth @ rows_lib.scramble(task.atom_cache.keys[used]), kind="stable")
    atom_order = task.atom_cache.keys[used].argsort()
    atom_order = atom_order[task.atom_cache.rows[used[atom_order], 0] >= 0]
    ordered = np.array(states)[order]
    position = np.full(ordered.max() + 1, -1)
    position[ordered] = np.arange(len(states))
    edges = position[np.array(targets, np.int64)], position[np.repeat(states, np.array(degrees))]
    return StateSpace(
        task=task,
        states=ordered,
        position=position,
        atoms=task.atom_cache.rows[used[atom_order]],
        truth=truth[order][:, atom_order].sorted_indices(),
        backward=sparse.csr_matrix((np.array(costs), edges), (len(states), len(states))),
    )
