"""A problem's map, which its symmetric static relations form, and sparser versions of it."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from gnnattn.pddl.syntax import Atom
from gnnattn.planning.task import Task

Link = tuple[str, ...]  # Two objects, in order of name.


def links(task: Task) -> list[Link]:
    """The pairs that a static relation joins both ways. One that joins all its objects says only that they differ."""
    found: set[Link] = set()
    for predicate in set(task.predicates) - set(task.changing):
        pairs = {atom.args for atom in task.problem.init if atom.predicate == predicate and len(atom.args) == 2}
        own = {(a, b) for a, b in pairs if a < b and (b, a) in pairs}
        places = len(set().union(*own))
        if len(own) < places * (places - 1) // 2:
            found |= own
    return sorted(found)


def thinned(task: Task, share: float, rng: np.random.Generator) -> Task:
    """The task without about `share` of the links outside a random spanning forest, so that its paths are longer.

    A link goes with every static atom that names both its ends.
    """
    joined: dict[str, set[str]] = {}
    cut = set()
    for a, b in rng.permutation(links(task)).tolist():
        if b not in joined.setdefault(a, {a}):
            both = joined[a] | joined.get(b, {b})
            joined.update(dict.fromkeys(both, both))
        elif rng.random() < share:
            cut.add((a, b))

    def stays(atom: Atom) -> bool:
        return atom.predicate in task.changing or cut.isdisjoint(itertools.combinations(sorted(atom.args), 2))

    init = tuple(filter(stays, task.problem.init))
    return Task(task.domain, dataclasses.replace(task.problem, init=init)) if cut else task
