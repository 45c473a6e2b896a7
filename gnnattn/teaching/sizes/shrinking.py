"""Dropping objects. Their own facts go with them, chains close up, and all else that names them turns to an heir."""

from __future__ import annotations

import collections
from collections.abc import Hashable

import numpy as np

from gnnattn.teaching.sizes import layers
from gnnattn.teaching.sizes.draft import STATIC, VALUE, Draft, Fact
from gnnattn.teaching.sizes.layers import Layer
from gnnattn.teaching.sizes.shape import Duty, Role, Shape

_REFUSALS = 30  # In a row, after which a kind is left as it is.


def shrink(draft: Draft, shape: Shape, kind: Hashable, count: int, rng: np.random.Generator) -> None:
    """Drops objects of a kind until `count` are left, or until no more can go without breaking the shape."""
    members = draft.members()
    left = collections.Counter({own: len(names) for own, names in members.items()})
    names = [members[kind][place] for place in rng.permutation(left[kind])]
    refusals = 0
    while left[kind] > count and refusals < _REFUSALS:
        name = names[refusals % len(names)]
        others = [other for other in names[-_REFUSALS:] if other != name]
        layer = layers.around(draft, shape, name, others, rng) or {}
        lost = collections.Counter(draft.kinds[other] for other in layer)
        ends_a_kind = any(number == left[own] for own, number in lost.items())
        if not layer or ends_a_kind or not _drop(draft, shape, layer, left - lost):
            refusals += 1
            continue
        left -= lost
        turn = refusals % len(names)  # Those that were refused go to the back.
        names = [other for other in names[turn:] + names[:turn] if other not in layer]
        refusals = 0


def _drop(draft: Draft, shape: Shape, layer: Layer, left: collections.Counter[Hashable]) -> bool:
    """Returns whether the layer could be dropped. `left` counts the objects of each kind that would remain."""
    heirs = layers.heirs_of(layer)
    old = draft.about(*layer)
    new = {}
    for fact in old:
        moved = _without(draft, shape, fact, layer, heirs)
        if moved and moved not in draft.facts and layer.keys().isdisjoint(moved.args):
            new[moved] = draft.facts[fact]
    if not _keeps_the_shape(draft, shape, layer, old, list(new), left):
        return False
    draft.remove_objects(layer)
    for fact, value in new.items():
        draft.add(fact, value)
    shape.restore_complements(draft, [*old, *new])
    return True


def _without(draft: Draft, shape: Shape, fact: Fact, layer: Layer, heirs: set[str]) -> Fact | None:
    """What takes the place of a fact about the layer, if anything does."""
    relation = fact.relation
    if relation in shape.chains:
        return _closed_up(draft, fact, layer)
    if shape.has_subject(relation) and fact.args[0] in layer:
        return None
    if relation in shape.ends:
        is_part_of_the_map = relation.part == VALUE or (relation.part == STATIC and relation not in shape.dense)
        if not is_part_of_the_map or layers.crosses(fact, layer, heirs):
            return None
    moved = fact.renamed(layer)
    return moved if len(set(moved.args)) == len(set(fact.args)) else None


def _closed_up(draft: Draft, link: Fact, layer: Layer) -> Fact | None:
    """The link from the same object to the next one that stays. A crate on a pallet moves to the pallet's heir."""
    first, last = link.args
    if first in layer:
        return None
    while last in layer:
        onward = draft.holding(last, link.relation, 0)
        if not onward:
            is_a_base = draft.types[last] != draft.types[first] and link.relation.part != STATIC
            return Fact(link.relation, (first, layer[last])) if is_a_base else None
        last = onward[0].args[1]
    return Fact(link.relation, (first, last)) if last != first else None


def _keeps_the_shape(
    draft: Draft, shape: Shape, layer: Layer, old: list[Fact], new: list[Fact], left: collections.Counter[Hashable]
) -> bool:
    """Whether no object gets a single role twice, and all objects of a kind lose equally many of a regular duty."""
    by_role = collections.Counter[tuple[Role, str]]()
    by_duty = collections.defaultdict[Duty, collections.Counter[str]](collections.Counter)
    for facts, change in ((old, -1), (new, 1)):
        for relation, args in facts:
            for slot, name in enumerate(args):
                if name in layer or relation.part == VALUE:
                    continue
                role = Role(relation, slot)
                by_role[role, name] += change
                duty = Duty(role, draft.kinds[name], draft.kinds[args[0]])
                if duty in shape.regular:
                    by_duty[duty][name] += change
    for (role, name), change in by_role.items():
        if change > 0 and role in shape.single and change + len(draft.holding(name, *role)) > 1:
            return False
    for duty, changes in by_duty.items():
        amounts = set(changes.values())
        if len(changes) < left[duty.kind]:
            amounts.add(0)
        if len(amounts) > 1:
            return False
    return True
