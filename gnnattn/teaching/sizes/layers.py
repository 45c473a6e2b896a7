"""The objects that are dropped or copied together: a row of a grid, a rank of cards, or a depot with its hoist."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gnnattn.teaching.sizes.draft import STATIC, VALUE, Draft, Fact
from gnnattn.teaching.sizes.shape import Duty, Role, Shape

Layer = dict[str, str]  # Each of its objects to its *heir*, which takes its place. One without an heir is its own.


def around(draft: Draft, shape: Shape, name: str, others: Sequence[str], rng: np.random.Generator) -> Layer | None:
    """A layer that has this object, or None if the one that was drawn has a pinned object.

    The heir is a neighbour on the map, or else one of `others`.
    """
    neighbours = _neighbours(draft, shape, name)
    alike = [other for other in neighbours if draft.kinds[other] == draft.kinds[name]]
    candidates = alike or neighbours or others
    heir = candidates[int(rng.integers(len(candidates)))]
    layer = _parallel_links(draft, shape, name, heir) if neighbours else {name: heir}
    if not _add_dependants(draft, shape, layer) or not shape.pinned.isdisjoint(layer):
        return None
    return layer


def crosses(fact: Fact, layer: Layer, heirs: set[str]) -> bool:
    """Whether a fact joins a layer to its heirs."""
    return not heirs.isdisjoint(fact.args) and any(name in layer for name in fact.args)


def heirs_of(layer: Layer) -> set[str]:
    return set(layer.values()) - layer.keys()


def is_on_the_map(draft: Draft, shape: Shape, name: str) -> bool:
    return bool(_neighbours(draft, shape, name))


def _neighbours(draft: Draft, shape: Shape, name: str) -> list[str]:
    roads = shape.roads[draft.kinds[name]]
    found = {}
    for fact in draft.about(name) if roads else ():
        if fact.relation in roads:
            ends = shape.joined_by(fact)
            if name in ends:
                found.update(dict.fromkeys(ends))
    found.pop(name, None)
    return list(found)


def _parallel_links(draft: Draft, shape: Shape, name: str, heir: str) -> Layer:
    """A link, and all that face it across a square, and so on. In a grid, they join one row to the next.

    Where those do not pair the objects off, as on most road maps, it is the one link alone.
    """
    layer = {name: heir}
    heirs = {heir}
    waiting = [name]
    for here in waiting:
        there = layer[here]
        beside_here = _neighbours(draft, shape, here)
        beside_there = _neighbours(draft, shape, there)
        corners = set(beside_there) - set(beside_here) - {here}
        for other in beside_here:
            if other == there or other in beside_there:
                continue
            facing = [corner for corner in _neighbours(draft, shape, other) if corner in corners]
            if not facing or facing == [layer.get(other)]:
                continue
            if len(facing) > 1 or other in layer or other in heirs or facing[0] in layer or facing[0] in heirs:
                return {name: heir}
            layer[other] = facing[0]
            heirs.add(facing[0])
            waiting.append(other)
    return layer


def _add_dependants(draft: Draft, shape: Shape, layer: Layer) -> bool:
    """Adds the subjects that exist only for the layer's objects. Returns False if one of them is an heir."""
    heirs = heirs_of(layer)
    waiting = list(layer)
    for name in waiting:
        for fact in draft.about(name):
            subject = fact.args[0]
            if subject in layer or not _depends(draft, shape, fact, name, is_lost=crosses(fact, layer, heirs)):
                continue
            if subject in heirs:
                return False
            layer[subject] = _counterpart(draft, fact, name, layer[name])
            heirs |= {layer[subject]} - {subject}
            waiting.append(subject)
    return heirs.isdisjoint(layer)


def _depends(draft: Draft, shape: Shape, fact: Fact, name: str, *, is_lost: bool) -> bool:
    """Whether a fact's subject has no other such fact, and cannot turn from the object `name` to its heir."""
    relation = fact.relation
    subject = draft.kinds[fact.args[0]]
    if relation.part == VALUE or not shape.has_subject(relation) or Role(relation, 0) not in shape.single:
        return False
    if is_lost and relation in shape.ends:
        return Duty(Role(relation, 0), subject, subject) in shape.regular
    return Duty(Role(relation, fact.args.index(name)), draft.kinds[name], subject) in shape.regular


def _counterpart(draft: Draft, fact: Fact, name: str, heir: str) -> str:
    """The object that is to `heir` what the fact's subject is to `name`: for a card, the heir's of the same suit."""
    subject = fact.args[0]
    own = [other for other in draft.about(subject) if other.relation.part == STATIC]

    def likeness(other: str) -> int:
        return sum(static.renamed({subject: other}) in draft.facts for static in own)

    subjects = [other.args[0] for other in draft.holding(heir, fact.relation, fact.args.index(name))]
    alike = [other for other in subjects if draft.kinds[other] == draft.kinds[subject]]
    return max(alike, key=likeness, default=subject)
