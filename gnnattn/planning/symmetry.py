"""Twins: objects that can stand in for each other in every atom, goal and cost.

Swapping two twins maps the state and the goal to themselves, so actions of one schema that differ only by twins lead
to isomorphic states, and one of them stands for all. `classes` gives each object the number of its first twin.
"""

from __future__ import annotations

import numpy as np

from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning import rows as rows_lib

_BLANK = -2


def by_type(domain: Domain, problem: Problem) -> np.ndarray:
    """The classes before any atom is seen. A constant has no twin, since a schema may name it."""
    first: dict[str, int] = {}
    objects = enumerate(problem.objects.items())
    return np.array([i if name in domain.constants else first.setdefault(kind, i) for i, (name, kind) in objects], "i4")


def refine(classes: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """Splits the classes by distinct `atoms`: twins must have the same atoms, with their own place blanked out."""
    has_twin = np.append(np.bincount(classes)[classes] > 1, False)  # Padding, -1, reads the last entry.
    rows, slots = np.nonzero(has_twin[atoms[:, 1:]])
    contexts = atoms[rows]
    owners = atoms[rows, slots + 1]
    contexts[np.arange(len(rows)), slots + 1] = _BLANK
    numbers = np.unique(rows_lib.as_items(contexts), return_inverse=True)[1]
    numbers = numbers[np.lexsort((numbers, owners))]
    bounds = rows_lib.offsets(np.bincount(owners, minlength=len(classes))).tolist()
    first: dict[tuple[int, bytes], int] = {}
    refined = classes.copy()
    for i in np.flatnonzero(has_twin).tolist():
        refined[i] = first.setdefault((classes[i], numbers[bounds[i] : bounds[i + 1]].tobytes()), i)
    return refined


def any_twins(classes: np.ndarray) -> bool:
    return bool((classes != np.arange(len(classes))).any())


def ranks(classes: np.ndarray) -> np.ndarray:
    """For each object, how many of its twins come before it."""
    order = classes.argsort(kind="stable")
    ordered = classes[order]
    result = np.empty(len(classes), np.int64)
    result[order] = np.arange(len(classes)) - ordered.searchsorted(ordered)
    return result


def twins_needed(domain: Domain, problem: Problem) -> np.ndarray:
    """For each object, the most parameters of one schema that it could fill. Twins beyond so many are spare."""
    most = {
        kind: max([1, *(sum(not above.isdisjoint(p.types) for p in schema.parameters) for schema in domain.schemas)])
        for kind, above in domain.types.items()
    }
    return np.array([most[kind] for kind in problem.objects.values()], np.int32)


def orbits(actions: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A row for each action, equal for two actions exactly when a permutation of twins maps one to the other.

    It has the schema, each argument's class, and the first slot that holds the same object.
    """
    arguments = actions[:, 1:]
    first_slots = (arguments[:, :, None] == arguments[:, None, :]).argmax(axis=2)
    return np.column_stack([actions[:, 0], np.append(classes, -1)[arguments], first_slots])
