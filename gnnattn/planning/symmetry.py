"""Twins: objects that can trade places without changing the state or the goal.

Actions that differ only by twins lead to isomorphic states, so one of them stands for all. This is exact, and it
costs one pass over the fluent atoms.
"""

from __future__ import annotations

import numpy as np

from gnnattn.planning import rows as rows_lib


def fingerprints(atoms: np.ndarray, num_objects: int, salt: np.ndarray | int = 0) -> np.ndarray:
    """For each object, a hash of the set of its atoms with itself blanked out. Twins have equal hashes."""
    weights = rows_lib.multipliers(atoms.shape[1])
    arguments = atoms[:, 1:]
    whole = rows_lib.keys(atoms) + np.asarray(salt, np.uint64)
    blanked = whole[:, None] - (arguments + 2).astype(np.uint64) * weights[1:]
    total = np.zeros(num_objects + 1, np.uint64)  # Padding, -1, lands in the last entry.
    np.add.at(total, arguments.ravel(), rows_lib.scramble(blanked).ravel())
    return total[:-1]


def ranks(classes: np.ndarray) -> np.ndarray:
    """For each object, how many of its twins come before it."""
    order = classes.argsort(kind="stable")
    ordered = classes[order]
    result = np.empty(len(classes), np.int64)
    result[order] = np.arange(len(classes)) - ordered.searchsorted(ordered)
    return result


def orbits(actions: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A key for each action row, equal for two actions when a permutation of twins maps one to the other."""
    arguments = actions[:, 1:]
    key = actions[:, 0].astype(np.uint64)
    padded = np.append(classes, np.uint64(0))
    for slot in range(arguments.shape[1]):
        first_use = (arguments[:, : slot + 1] == arguments[:, slot, None]).argmax(axis=1)
        key = rows_lib.scramble(key) + padded[arguments[:, slot]] + first_use.astype(np.uint64)
    return key
