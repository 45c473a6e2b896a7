"""A problem's map, which its symmetric static relations form, and sparser and larger versions of it."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from gnnattn.pddl import expressions
from gnnattn.pddl.syntax import Atom, Problem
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


def is_grid_like(task: Task) -> bool:
    """Whether the map is in one piece and has several cycles, all even. Only then is a stretched one of its kind."""
    pairs = links(task)
    neighbours = adjacency(pairs)
    if len(pairs) <= len(neighbours):
        return False
    around = rings(neighbours, pairs[0][0])
    even, odd = (set().union(*around[first::2]) for first in (0, 1))
    return all((a in even and b in odd) or (a in odd and b in even) for a, b in pairs)


def stretched(task: Task, factor: float, rng: np.random.Generator) -> Task:
    """The task with at least `factor` times the places. They come in layers: a grid gains whole rows and columns."""
    pairs = links(task)
    if not pairs or task.goal_choice:  # The atoms that a choice shows would lack the new places.
        return task
    problem, wanted = task.problem, factor * len(set().union(*pairs))
    changing = task.changing | expressions.updated_functions(task.domain)
    while len(set().union(*pairs)) < wanted:
        layer = _Layer(pairs, rng, changing)
        problem = layer.inserted(problem)
        pairs = sorted({tuple(sorted(link.args)) for link in layer.atoms([Atom("", pair) for pair in pairs])})
    return Task(task.domain, problem)


def rings(neighbours: Mapping[Place, list[Place]], start: Place) -> list[set[Place]]:
    """The places at each distance."""
    found, seen = [{start}], {start}
    while ring := set().union(*map(neighbours.__getitem__, found[-1])) - seen:
        found.append(ring)
        seen |= ring
    return found


def _renamed(atom: Atom, names: Mapping[str, str]) -> Atom:
    return Atom(atom.predicate, tuple(names.get(name, name) for name in atom.args))


class _Layer:
    """New places along a cut, as in the expansion of a graph (Mulder, 1978).

    The cut parts the places that are nearer to one end of a random link from the rest. Each of them that has a link
    across gets a copy, which that link then passes through.
    """

    def __init__(self, pairs: list[Link], rng: np.random.Generator, changing: Collection[str]) -> None:
        neighbours = adjacency(pairs)
        near, far = (rings(neighbours, end) for end in rng.permutation(pairs[rng.integers(len(pairs))]).tolist())
        side = {place for own, other in zip(near, far[1:]) for place in own & other}
        self._across = {(a, b) for a in side for b in neighbours[a] if b not in side}
        self._copies = {a: f"{a} {len(neighbours)}" for a, _ in sorted(self._across)}  # No PDDL name has a space.
        self._places, self._changing = set(neighbours), changing

    def inserted(self, problem: Problem) -> Problem:
        values = self.atoms(problem.values, always=True)
        return dataclasses.replace(
            problem,
            objects={**problem.objects, **{copy: problem.objects[place] for place, copy in self._copies.items()}},
            init=tuple(self.atoms(problem.init)),
            values={term: problem.values[origin] for term, origin in values.items()},
            goal=tuple(self.atoms(problem.goal)),
            negative_goal=tuple(self.atoms(problem.negative_goal)),
        )

    def atoms(self, atoms: Collection[Atom], *, always: bool = False) -> dict[Atom, Atom]:
        """What some atoms become, each with the one that it came from.

        A copy gets its place's atoms of a predicate `always`, or if two places have the same such atom. So it may get a
        height or a colour, but not the robot.
        """
        nameless = dict.fromkeys(self._places, "")
        forms = collections.Counter(_renamed(atom, nameless) for atom in atoms if len(self._places_of(atom)) == 1)
        common = {form.predicate for form, count in forms.items() if always or count > 1}
        return {new: atom for atom in atoms for new in self._becomes(atom, common)}

    def _places_of(self, atom: Atom) -> list[str]:
        return [name for name in atom.args if name in self._places]

    def _becomes(self, atom: Atom, common: Collection[str]) -> Iterator[Atom]:
        places, is_static = self._places_of(atom), atom.predicate not in self._changing
        pairs: Iterable[tuple[str, str]] = itertools.permutations(places, 2)
        if is_static and (link := next((pair for pair in pairs if pair in self._across), None)):
            yield from (_renamed(atom, {end: self._copies[link[0]]}) for end in link)
            return
        yield atom
        is_copied = atom.predicate in common if len(places) == 1 else is_static
        if is_copied and all(place in self._copies for place in places):
            yield _renamed(atom, self._copies)
