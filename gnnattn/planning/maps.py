"""A problem's map, which its symmetric static relations form, and sparser versions of it."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from gnnattn.pddl.syntax import Atom
from gnnattn.planning.task import Task

Link = tuple[str, ...]  # Two objects, in order of name.
Place = TypeVar("Place", str, int)


def _symmetric(task: Task) -> dict[str, set[Link]]:
    """For each static relation that has any, the pairs that it joins both ways."""
    atoms = {atom for atom in task.problem.init if len(atom.args) == 2 and atom.predicate not in task.changing}
    pairs: dict[str, set[Link]] = collections.defaultdict(set)
    for predicate, (a, b) in atoms:
        if a < b and Atom(predicate, (b, a)) in atoms:
            pairs[predicate].add((a, b))
    return pairs


def _is_complete(pairs: set[Link]) -> bool:
    places = len(set().union(*pairs))
    return len(pairs) == places * (places - 1) // 2


def links(task: Task) -> list[Link]:
    """The pairs that a static relation joins both ways. One that joins all its objects says only that they differ."""
    return sorted(set().union(*(pairs for pairs in _symmetric(task).values() if not _is_complete(pairs))))


def thinned(task: Task, share: float, rng: np.random.Generator) -> Task:
    """The task without about `share` of the links outside a random spanning forest, so that its paths are longer.

    A link goes with every static atom that names both its ends, but for those that say that they differ.
    """
    joined: dict[str, set[str]] = {}
    cut = set()
    for a, b in rng.permutation(links(task)).tolist():
        if b not in joined.setdefault(a, {a}):
            both = joined[a] | joined.get(b, {b})
            joined.update(dict.fromkeys(both, both))
        elif rng.random() < share:
            cut.add((a, b))
    kept = task.changing | {name for name, pairs in _symmetric(task).items() if _is_complete(pairs)}

    def stays(atom: Atom) -> bool:
        return atom.predicate in kept or cut.isdisjoint(itertools.combinations(sorted(atom.args), 2))

    init = tuple(filter(stays, task.problem.init))
    return Task(task.domain, dataclasses.replace(task.problem, init=init)) if cut else task


def adjacency(pairs: Iterable[Sequence[Place]]) -> dict[Place, list[Place]]:
    neighbours = collections.defaultdict(list)
    for a, b in pairs:
        neighbours[a].append(b)
        neighbours[b].append(a)
    return neighbours


def rings(neighbours: Mapping[Place, list[Place]], start: Place) -> list[set[Place]]:
    """The places at each distance."""
    found = [{start}]
    seen = {start}
    while ring := set().union(*map(neighbours.__getitem__, found[-1])) - seen:
        found.append(ring)
        seen |= ring
    return found
