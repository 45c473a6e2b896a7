"""The regularities of a given problem, which its smaller and larger versions keep.

A *role* is one slot of one relation. The object in the first slot is a fact's *subject*, as the parcel is of
`(at parcel depot)`, unless that slot is one end of a link.
"""

from __future__ import annotations

import collections
import copy
import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from gnnattn.pddl import expressions
from gnnattn.pddl.syntax import Domain
from gnnattn.teaching.sizes.draft import CONDITION, START, STATIC, VALUE, Draft, Fact, Relation

_NEARLY_ALL = 0.75
_SMALLEST_DENSE = 4  # Objects. Among fewer, even a chain joins most pairs.


class Role(NamedTuple):
    relation: Relation
    slot: int


class Duty(NamedTuple):
    """A role as the objects of one `kind` fill it, in the facts whose first object is of the kind `subject`."""

    role: Role
    kind: Hashable
    subject: Hashable


class Shape:
    """What holds in the draft of a given problem.

    Attributes:
      ends: for each *link*, a relation that joins objects of one set, the slots that hold them.
      dense: the links that join half of all pairs or more, such as an order.
      single: the roles that no object has twice.
      chains: the links that give an object at most one successor and one predecessor, as in a tower or a row of tiles.
      regular: the duties that all objects of a kind have equally often, as each rank has four cards.
      pinned: the objects that are neither dropped nor copied.
      complements: for some roles, the unary relation that an object has just when it lacks the role, such as `clear`.
      roads: for each kind, the static links that say which objects are next to one.
    """

    def __init__(self, draft: Draft) -> None:
        self._members = draft.members()
        self._facts: dict[Relation, list[Fact]] = collections.defaultdict(list)
        for fact in draft.facts:
            self._facts[fact.relation].append(fact)
        self._holders = {
            Role(relation, slot): collections.Counter(column)
            for relation, facts in self._facts.items()
            for slot, column in enumerate(zip(*(fact.args for fact in facts)))
        }
        self.ends = {relation: ends for relation in self._facts if (ends := self._ends_of(relation))}
        self.dense = {relation for relation in self.ends if self._is_dense(relation)}
        self.single = {role for role, holders in self._holders.items() if max(holders.values()) == 1}
        self.chains = {relation for relation in self.ends if self._is_chain(relation)}
        self.regular = set(self._regular_duties(draft))
        self.pinned = set(self._pinned_objects(draft))
        self.complements = dict(self._complements(draft))
        self._starts = {_starting_roles(draft, name) for name in draft.kinds}
        self.roads = {kind: self._roads_of(members) for kind, members in self._members.items()}

    def beside(self, other: Shape) -> Shape:
        """This shape, less the single roles that another problem shares out. Few facts may differ by chance."""
        both = copy.copy(self)
        both.single = self.single - (other._holders.keys() - other.single)
        return both

    def has_subject(self, relation: Relation) -> bool:
        return 0 not in self.ends.get(relation, ())

    def joined_by(self, link: Fact) -> list[str]:
        """The objects at a link's ends."""
        return [link.args[slot] for slot in self.ends[link.relation]]

    def has_a_stranger(self, draft: Draft, names: Iterable[str]) -> bool:
        """Whether one of some objects starts in a set of roles that none has in the given problem."""
        return any(_starting_roles(draft, name) not in self._starts for name in names)

    def _ends_of(self, relation: Relation) -> tuple[int, ...]:
        slots = range(len(self._facts[relation][0].args))
        ends = set()
        for a, b in itertools.combinations(slots, 2) if len(self._facts[relation]) > 1 else ():
            if not self._holders[Role(relation, a)].keys().isdisjoint(self._holders[Role(relation, b)]):
                ends |= {a, b}
        return tuple(sorted(ends))

    def _joined(self, relation: Relation) -> set[str]:
        return set().union(*(self._holders[Role(relation, slot)] for slot in self.ends[relation]))

    def _is_dense(self, relation: Relation) -> bool:
        first, second, *_ = self.ends[relation]
        pairs = {(fact.args[first], fact.args[second]) for fact in self._facts[relation]}
        count = len(self._joined(relation))
        return count >= _SMALLEST_DENSE and len(pairs) >= count * (count - 1) / 2

    def _is_chain(self, relation: Relation) -> bool:
        is_binary = len(self._facts[relation][0].args) == 2
        return is_binary and relation.part != VALUE and {Role(relation, 0), Role(relation, 1)} <= self.single

    def _regular_duties(self, draft: Draft) -> Iterator[Duty]:
        kinds = draft.kinds
        for relation, facts in self._facts.items():
            if relation.part == VALUE or relation in self.dense:
                continue
            for slot in range(len(facts[0].args)):
                counts = collections.Counter((kinds[args[0]], args[slot]) for _, args in facts)
                by_duty = collections.defaultdict(list)
                for (subject, name), count in counts.items():
                    by_duty[Duty(Role(relation, slot), kinds[name], subject)].append(count)
                for duty, own in by_duty.items():
                    fewest = 2 if own[0] == 1 else 3  # Two objects may well have equally many by chance.
                    if len(own) == len(self._members[duty.kind]) >= fewest and len(set(own)) == 1:
                        yield duty

    def _pinned_objects(self, draft: Draft) -> Iterator[str]:
        """Those that the domain or the metric names, the numbers of a table such as `sum`, and holders of a token."""
        yield from draft.domain.constants
        if draft.given.objective:
            for term in expressions.terms(draft.given.objective.expression):
                yield from term.args
        for relation, ends in self.ends.items():
            if relation.part == STATIC and len(ends) > 2 and not self.has_subject(relation):
                yield from self._joined(relation)
        conserved = _conserved_predicates(draft.domain)
        for relation, facts in self._facts.items():
            if relation.part in (VALUE, CONDITION) or len(facts[0].args) != 1:
                continue
            is_rare = 2 * len(facts) < len(self._members[draft.kinds[facts[0].args[0]]])
            if len(facts) == 1 or (is_rare and relation.symbol in conserved):
                yield from (fact.args[0] for fact in facts)

    def _complements(self, draft: Draft) -> Iterator[tuple[Role, tuple[Relation, frozenset[Hashable]]]]:
        """Each comes with the kinds of object that it is for."""
        unary = [relation for relation, facts in self._facts.items() if len(facts[0].args) == 1]
        unary = [relation for relation in unary if relation.part not in (STATIC, VALUE, CONDITION)]
        for role, holders in self._holders.items():
            if role not in self.single or role.relation in unary:
                continue
            for relation in unary:
                others = self._holders[Role(relation, 0)]
                if relation.part != role.relation.part or not holders.keys().isdisjoint(others):
                    continue
                kinds = frozenset(draft.kinds[name] for name in others)
                lacking = {name for kind in kinds for name in self._members[kind] if name not in holders}
                lacking -= self.pinned - others.keys()
                shares_a_kind = any(draft.kinds[name] in kinds for name in holders)
                if shares_a_kind and len(others) >= _NEARLY_ALL * len(lacking):
                    yield role, (relation, kinds)

    def _roads_of(self, members: list[str]) -> set[Relation]:
        """The sparse static links that reach about the most of some objects."""
        links = [relation for relation in self.ends if relation.part == STATIC and relation not in self.dense]
        reached = {relation: len(self._joined(relation).intersection(members)) for relation in links}
        most = max([1, *reached.values()])
        return {relation for relation, count in reached.items() if count >= _NEARLY_ALL * most}

    def restore_complements(self, draft: Draft, changed: list[Fact]) -> None:
        """Gives or takes the complement of each role that an object has lost or gained with these facts."""
        for fact in changed:
            for slot, name in enumerate(fact.args):
                relation, kinds = self.complements.get(Role(fact.relation, slot), (None, ()))
                if relation is None or name not in draft.kinds:
                    continue
                if draft.holding(name, fact.relation, slot):
                    draft.discard(Fact(relation, (name,)))
                elif draft.kinds[name] in kinds:
                    draft.add(Fact(relation, (name,)))


def _starting_roles(draft: Draft, name: str) -> frozenset[Hashable]:
    """The relations that have an object in their first slot at the start, each with the types in that fact."""
    facts = [fact for fact in draft.about(name) if fact.relation.part == START and fact.args[0] == name]
    return frozenset((fact.relation, *(draft.types[other] for other in fact.args)) for fact in facts)


def _conserved_predicates(domain: Domain) -> set[str]:
    """Those of which every action adds as many atoms as it deletes, such as the place of a robot."""
    conserved = set(domain.predicates)
    for schema in domain.schemas:
        balance = collections.Counter[str]()
        for effect in schema.effects:
            balance[effect.atom.predicate] += 1 if effect.positive else -1
        conserved -= {predicate for predicate, change in balance.items() if change}
    return conserved
