"""Questions about an object's neighbours, with exact answers whose distribution is the same at any in-degree.

The object 0 is asked. Any object may be marked, and each has a size in (0, 1], so that no two send the same message.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gnnattn.data.signature import Signature
from gnnattn.data.state import State

SIGNATURE = Signature.of({"link": 2, "marked": 1}, functions={"size": 1}, name="probe").with_goals((), ())
MOST_MARKED = 4
_LEAD = 0.2  # By how much the least is smaller than the rest.
_HOPS = 2


class Example(NamedTuple):
    state: State
    answer: float


class Probe(NamedTuple):
    """`draw` takes a generator and an in-degree of at least `MOST_MARKED`. The answer needs this many `rounds`."""

    question: str
    draw: Callable[[np.random.Generator, int], Example]
    rounds: int = 1


def exists(rng: np.random.Generator, degree: int) -> Example:
    """One neighbour is marked, or none."""
    count = int(rng.integers(2))
    return Example(_star(np.arange(count), rng.random(degree)), count)


def count(rng: np.random.Generator, degree: int) -> Example:
    """Up to `MOST_MARKED` neighbours are marked."""
    count = int(rng.integers(MOST_MARKED + 1))
    return Example(_star(np.arange(count), rng.random(degree)), count)


def share(rng: np.random.Generator, degree: int) -> Example:
    """Any number of neighbours are marked."""
    count = int(rng.integers(degree + 1))
    return Example(_star(np.arange(count), rng.random(degree)), count / degree)


def least(rng: np.random.Generator, degree: int) -> Example:
    """Each neighbour is marked with probability ½. The answer is whether the smallest is."""
    smallest = rng.uniform(0, 0.5)
    sizes = np.append(smallest, rng.uniform(smallest + _LEAD, 1, degree - 1))
    marked = rng.random(degree) < 0.5
    return Example(_star(np.flatnonzero(marked), sizes), float(marked[0]))


def distance(rng: np.random.Generator, degree: int) -> Example:
    """The one marked object is 1 to 3 links along a path, whose first two objects have leaves up to the in-degree."""
    path = np.arange(_HOPS + 1)
    parents = np.concatenate([path, np.repeat(path[:_HOPS], degree - 2), [0]])
    answer = int(rng.integers(1, _HOPS + 2))
    return Example(_tree(parents, np.array([answer - 1]), rng.random(len(parents))), answer)


def _star(marked: np.ndarray, sizes: np.ndarray) -> State:
    return _tree(np.zeros(len(sizes), int), marked, sizes)


def _tree(parents: np.ndarray, marked: np.ndarray, sizes: np.ndarray) -> State:
    """Entry i of the arrays is the object i + 1. The root has the size 1, which fixes the scale of all sizes."""
    objects = np.arange(len(parents) + 1)
    atoms = {"link": np.column_stack([parents, objects[1:]]), "marked": marked + 1}
    return State.from_arrays(SIGNATURE, len(objects), atoms, values={"size": (objects, np.append(1, sizes))})


PROBES = {
    "exists": Probe("Is there one?", exists),
    "count": Probe("How many?", count),
    "share": Probe("What share?", share),
    "least": Probe("Which is least?", least),
    "distance": Probe("How far?", distance, rounds=_HOPS),
}
