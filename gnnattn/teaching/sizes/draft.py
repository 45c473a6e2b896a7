"""A problem as one table of facts, which can be looked up by object and edited."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from gnnattn.pddl import analysis, expressions
from gnnattn.pddl.goals import GoalGrounder
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import Atom, Domain, Formula, Problem

# The parts of a problem. A condition is a conjunct of the goal that is not a literal.
STATIC = "static"
START = "start"
VALUE = "value"
GOAL = "goal"
NEGATIVE_GOAL = "negative goal"
CONDITION = "condition"
GOALS = (GOAL, NEGATIVE_GOAL, CONDITION)


class Relation(NamedTuple):
    """A predicate or a function in one part of a problem; or a condition, with `#0`, `#1`, ... for its objects."""

    part: str
    symbol: Any


class Fact(NamedTuple):
    relation: Relation
    args: tuple[str, ...]

    def renamed(self, names: Mapping[str, str]) -> Fact:
        return Fact(self.relation, tuple([names.get(name, name) for name in self.args]))


class Draft:
    """All its tables keep the order of insertion, so that edits depend on nothing but their seed.

    Attributes:
      kinds: each object's. Objects of a kind have the same type and the same static unary atoms.
      facts: each with its value, or None.
    """

    def __init__(self, domain: Domain, problem: Problem) -> None:
        self.domain = domain
        self.given = problem
        self.types = dict(problem.objects)
        self.facts: dict[Fact, Number | None] = {}
        self._about: dict[str, dict[Fact, None]] = {name: {} for name in problem.objects}
        for fact, value in _facts_of(domain, problem):
            self.add(fact, value)
        self.kinds: dict[str, Hashable] = {name: self._kind_of(name) for name in problem.objects}

    def _kind_of(self, name: str) -> Hashable:
        static = [fact for fact in self._about[name] if fact.relation.part == STATIC]
        unary = sorted(fact.relation.symbol for fact in static if len(fact.args) == 1)
        is_related = len(unary) < len(static)  # A wall may be a cell that no static atom joins to another.
        return (self.types[name], is_related, *unary)

    def copy(self) -> Draft:
        other = object.__new__(Draft)
        other.domain = self.domain
        other.given = self.given
        other.types = dict(self.types)
        other.kinds = dict(self.kinds)
        other.facts = dict(self.facts)
        other._about = {name: dict(facts) for name, facts in self._about.items()}
        return other

    def members(self) -> dict[Hashable, list[str]]:
        """The objects of each kind."""
        members: dict[Hashable, list[str]] = {}
        for name, kind in self.kinds.items():
            members.setdefault(kind, []).append(name)
        return members

    def about(self, *names: str) -> list[Fact]:
        """The facts that mention any of some objects."""
        if len(names) == 1:
            return list(self._about[names[0]])
        return list({fact: None for name in names for fact in self._about[name]})

    def holding(self, name: str, relation: Relation, slot: int) -> list[Fact]:
        """The facts of a relation that have this object in that slot."""
        return [fact for fact in self._about[name] if fact.relation == relation and fact.args[slot] == name]

    def add(self, fact: Fact, value: Number | None = None) -> None:
        """A fact that is there already keeps its value."""
        self.facts.setdefault(fact, value)
        for name in fact.args:
            self._about[name][fact] = None

    def discard(self, fact: Fact) -> None:
        self.facts.pop(fact, None)
        for name in fact.args:
            self._about[name].pop(fact, None)

    def add_object(self, like: str) -> str:
        """Returns the name of a new object of the same kind, which has no facts yet."""
        name = f"{like} {len(self.types)}"  # No PDDL name has a space.
        self.types[name] = self.types[like]
        self.kinds[name] = self.kinds[like]
        self._about[name] = {}
        return name

    @staticmethod
    def original_of(name: str) -> str:
        """The given object that one is a copy of, or itself."""
        return name.partition(" ")[0]

    def remove_objects(self, names: Iterable[str]) -> None:
        """Their facts go with them."""
        for name in names:
            for fact in self.about(name):
                self.discard(fact)
            del self.types[name], self.kinds[name], self._about[name]

    def problem(self) -> Problem:
        atoms: dict[str, dict[Atom, Any]] = {part: {} for part in (STATIC, START, VALUE, GOAL, NEGATIVE_GOAL)}
        conditions = []
        for ((part, symbol), args), value in self.facts.items():
            if part == CONDITION:
                conditions.append(analysis.renamed(symbol, {f"#{place}": name for place, name in enumerate(args)}))
            else:
                atoms[part][Atom(symbol, args)] = value
        init = atoms[STATIC] | atoms[START]
        grounder = GoalGrounder(self.domain, self.types, init, atoms[VALUE])
        for condition in conditions:
            grounder.add(condition, [])
        rest = grounder.goal()
        return dataclasses.replace(
            self.given,
            objects=dict(self.types),
            init=tuple(init),
            values=atoms[VALUE],
            goal=tuple(dict.fromkeys([*atoms[GOAL], *rest.true])),
            negative_goal=tuple(dict.fromkeys([*atoms[NEGATIVE_GOAL], *rest.false])),
            goal_choice=rest.choice,
            numeric_goal=rest.numeric,
        )


def _facts_of(domain: Domain, problem: Problem) -> Iterator[tuple[Fact, Number | None]]:
    static = analysis.static_predicates(domain)
    relations = {name: Relation(STATIC if name in static else START, name) for name in domain.predicates}
    for predicate, args in problem.init:
        yield Fact(relations[predicate], args), None
    for (function, args), value in problem.values.items():
        yield Fact(Relation(VALUE, function), args), value
    for part, atoms in ((GOAL, problem.goal), (NEGATIVE_GOAL, problem.negative_goal)):
        for predicate, args in atoms:
            yield Fact(Relation(part, predicate), args), None
    choices = analysis.conjuncts(problem.goal_choice.condition) if problem.goal_choice else ()
    for condition in (*problem.numeric_goal, *choices):
        yield condition_fact(condition), None


def condition_fact(condition: Formula) -> Fact:
    mentions = [*analysis.atoms(condition), *expressions.compared_terms(condition)]
    args = tuple(dict.fromkeys(name for atom in mentions for name in atom.args if not name.startswith("?")))
    template = analysis.renamed(condition, {name: f"#{place}" for place, name in enumerate(args)})
    return Fact(Relation(CONDITION, template), args)
