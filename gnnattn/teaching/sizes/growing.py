"""Copying objects. A layer of the map gets a copy beside it, and a chain takes in a copy between two of its members."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from gnnattn.teaching.sizes import layers
from gnnattn.teaching.sizes.draft import GOAL, GOALS, STATIC, VALUE, Draft, Fact, Relation
from gnnattn.teaching.sizes.layers import Layer
from gnnattn.teaching.sizes.shape import Duty, Role, Shape

_REFUSALS = 10  # In a row, after which a kind is left as it is.
_T = TypeVar("_T")


def grow(draft: Draft, shape: Shape, kind: Hashable, count: int, rng: np.random.Generator) -> Draft:
    """A draft with copies of objects of a kind, until there are at least `count` or none can be copied."""
    names = draft.members()[kind]
    refusals = 0
    while len(names) < count and refusals < _REFUSALS:
        name = _drawn(names, rng)
        layer = layers.around(draft, shape, name, [name], rng)
        if layer is None or _breaks_a_regular_duty(draft, shape, layer):
            refusals += 1
            continue
        donor = None if len(layer) > 1 or layers.is_on_the_map(draft, shape, name) else _drawn(names, rng)
        grown = draft.copy()
        copies = _copy(grown, shape, layer, donor, rng)
        touched = {other for fact in grown.about(*copies) for other in fact.args}
        if shape.has_a_stranger(grown, touched.union(copies)):
            refusals += 1
            continue
        draft = grown
        names += [copy for copy in copies if draft.kinds[copy] == kind]
        refusals = 0
    return draft


def share_with_copies(draft: Draft, shape: Shape, rng: np.random.Generator) -> None:
    """Redraws each lasting attribute, such as a cocktail's first ingredient, among that object and its copies."""
    families: dict[str, list[str]] = {}
    for name in draft.kinds:
        families.setdefault(draft.original_of(name), []).append(name)
    for fact in list(draft.facts):
        if not _is_an_attribute(draft, shape, fact):
            continue
        subject, name = fact.args
        draft.discard(fact)
        draft.add(Fact(fact.relation, (subject, _drawn(families[draft.original_of(name)], rng))))


def _is_an_attribute(draft: Draft, shape: Shape, fact: Fact) -> bool:
    """Whether a static fact or a goal gives its subject one object off the map, which any number may share."""
    relation = fact.relation
    if relation.part not in (STATIC, GOAL) or len(fact.args) != 2 or relation in shape.ends:
        return False
    subject, name = fact.args
    role = Role(relation, 1)
    is_free = role not in shape.single and Duty(role, draft.kinds[name], draft.kinds[subject]) not in shape.regular
    return is_free and Role(relation, 0) in shape.single and not shape.roads[draft.kinds[name]]


def _drawn(items: Sequence[_T], rng: np.random.Generator) -> _T:
    return items[int(rng.integers(len(items)))]


def _breaks_a_regular_duty(draft: Draft, shape: Shape, layer: Layer) -> bool:
    """Whether some but not all objects of a kind would gain one, as a rank would if a single card were copied."""
    gaining: dict[Duty, set[str]] = {}
    for relation, args in draft.about(*layer):
        if args[0] not in layer or relation in shape.ends:
            continue
        for slot, name in enumerate(args):
            duty = Duty(Role(relation, slot), draft.kinds[name], draft.kinds[args[0]])
            if name not in layer and duty in shape.regular:
                gaining.setdefault(duty, set()).add(name)
    members = draft.members() if gaining else {}
    return any(duty.role in shape.single or len(names) < len(members[duty.kind]) for duty, names in gaining.items())


def _copy(draft: Draft, shape: Shape, layer: Layer, donor: str | None, rng: np.random.Generator) -> list[str]:
    """Returns the new objects. The copy of a lone object gets the goals of `donor`, so that the two are not twins."""
    facts = draft.about(*layer)
    copies = {name: draft.add_object(like=name) for name in layer}
    if donor:
        (copy,) = copies.values()
        goals = [fact for fact in draft.about(donor) if fact.relation.part in GOALS]
        facts = [fact for fact in facts if fact.relation.part not in GOALS]
        _copy_facts(draft, shape, goals, {donor: donor}, {donor: copy}, rng)
    _copy_facts(draft, shape, facts, layer, copies, rng)
    return list(copies.values())


def _copy_facts(
    draft: Draft, shape: Shape, facts: list[Fact], layer: Layer, copies: dict[str, str], rng: np.random.Generator
) -> None:
    new = []
    roads = _roads_among(draft, shape, facts, layer)
    for fact in facts:
        relation = fact.relation
        is_own = shape.has_subject(relation) and fact.args[0] in layer
        if relation in shape.ends and relation.part in (STATIC, VALUE):
            may_move = not is_own and (frozenset(shape.joined_by(fact)) in roads or relation in shape.chains)
            _copy_link(draft, shape, fact, layer, copies, may_move=may_move)
        elif is_own or relation.part == VALUE or (roads and _is_one_of_several(shape, relation)):
            copy = _in_free_places(draft, shape, fact.renamed(copies), copies, rng)
            if copy:
                draft.add(copy, draft.facts[fact])
                new.append(copy)
    for relation, name in _in_chains(draft, shape, facts, layer):
        new += _insert(draft, shape, relation, copies[name], rng)
    shape.restore_complements(draft, [*new, *(fact.renamed(copies) for fact in facts)])


def _roads_among(draft: Draft, shape: Shape, facts: list[Fact], layer: Layer) -> set[frozenset[str]]:
    """The pairs of places that some facts of a layer join on the map."""
    relations = {relation for name in layer for relation in shape.roads[draft.kinds[name]]}
    return {frozenset(shape.joined_by(fact)) for fact in facts if fact.relation in relations}


def _is_one_of_several(shape: Shape, relation: Relation) -> bool:
    """Whether a subject may have any number of these static facts, as a lift has one for each floor that it serves."""
    return relation.part == STATIC and Role(relation, 0) not in shape.single


def _in_chains(draft: Draft, shape: Shape, facts: list[Fact], layer: Layer) -> list[tuple[Relation, str]]:
    """The layer's members of chains that actions change. A pallet at the foot of a tower of crates is not one."""
    members: dict[tuple[Relation, str], None] = {}
    for relation, args in facts:
        if relation in shape.chains and relation.part != STATIC:
            alike = [name for name in args if draft.types[name] == draft.types[args[0]]]
            members.update({(relation, name): None for name in alike if name in layer})
    return list(members)


def _copy_link(draft: Draft, shape: Shape, link: Fact, layer: Layer, copies: dict[str, str], *, may_move: bool) -> None:
    """The copies lie on the far side of the layer from its heirs, and stand to the layer as it stands to them.

    A link that leads away becomes theirs alone, if it `may_move`. Otherwise the layer keeps it too: nothing else would
    join it to a second network, such as a truck's roads beside a map of footpaths.
    """
    value = draft.facts[link]
    ends = set(shape.joined_by(link))
    heirs = layers.heirs_of(layer)
    is_dense = link.relation in shape.dense
    if not heirs.isdisjoint(ends) and not layer.keys().isdisjoint(ends):
        one_further = {heir: name for name, heir in layer.items()} | copies
        draft.add(link.renamed(one_further), value)
        if not is_dense:
            return
    draft.add(link.renamed(copies), value)
    leads_away = not (is_dense or layer.keys() >= ends)
    if leads_away and heirs and may_move:
        draft.discard(link)


def _in_free_places(
    draft: Draft, shape: Shape, fact: Fact, copies: dict[str, str], rng: np.random.Generator
) -> Fact | None:
    """The fact with another object wherever a single role is taken, as a box needs a cell of its own."""
    args = list(fact.args)
    for slot, name in enumerate(args):
        if name in copies.values() or fact.relation.part == VALUE or Role(fact.relation, slot) not in shape.single:
            continue
        alike = [other for other in draft.members()[draft.kinds[name]] if other not in shape.pinned]
        free = [other for other in alike if not draft.holding(other, fact.relation, slot)]
        if not free:
            return None
        args[slot] = _drawn(free, rng)
    return Fact(fact.relation, tuple(args))


def _insert(draft: Draft, shape: Shape, relation: Relation, copy: str, rng: np.random.Generator) -> list[Fact]:
    """Puts a copy into a chain, after an object that is in the same place otherwise. Returns the new links."""

    def place(name: str) -> set[Fact]:
        facts = [fact for fact in draft.about(name) if fact.relation.part == relation.part and len(fact.args) > 1]
        return {fact.renamed({name: ""}) for fact in facts if fact.relation not in shape.ends}

    wanted = place(copy)
    links = [fact for fact in draft.facts if fact.relation == relation]
    shuffled = (links[number] for number in rng.permutation(len(links)))
    link = next((fact for fact in shuffled if place(fact.args[0]) == wanted), None)
    if link is None:
        return []
    draft.discard(link)
    halves = [Fact(relation, (link.args[0], copy)), Fact(relation, (copy, link.args[1]))]
    for half in halves:
        draft.add(half)
    return halves
