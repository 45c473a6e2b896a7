"""Turning a goal into ground literals and comparisons, which is the only form that the network can be shown."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from gnnattn.pddl import analysis, expressions
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import And, Atom, Comparison, Domain, Exists, Forall, Formula, GoalChoice, Not, Or, Parameter
from gnnattn.pddl.text import Fault, Node

MAX_GOAL_SIZE = 2_000_000

Literals = dict[tuple[Atom | Comparison, bool], None]  # An ordered set.


class _Ways(NamedTuple):
    """The literals that every way to meet a formula needs, and those among which a choice is left."""

    required: Literals
    optional: Literals


_TRUE = _Ways({}, {})  # And None is false.


class Goal(NamedTuple):
    """The fields of a `Problem` that hold its goal."""

    true: tuple[Atom, ...]
    false: tuple[Atom, ...]
    choice: GoalChoice | None
    numeric: tuple[Comparison, ...]


class GoalGrounder:
    """Expands quantifiers over the objects, and settles the choices that static facts and `=` decide."""

    def __init__(
        self, domain: Domain, objects: Mapping[str, str], init: Container[Atom], values: Mapping[Atom, Number]
    ) -> None:
        self._domain = domain
        self._objects = objects
        self._init = init
        self._values = values
        self._static = analysis.static_predicates(domain)
        self._updated = expressions.updated_functions(domain)
        self._members: dict[tuple[str, ...], list[str]] = {}
        self._spent = 0
        self._ways = _Ways({}, {})
        self._choices: list[Formula] = []

    def add(self, formula: Formula, node: Node) -> None:
        """Adds a conjunct of the goal. `node` is blamed if it is too large."""
        size = 0 if isinstance(formula, Atom) else self._size(formula)
        if self._spent + size > MAX_GOAL_SIZE and _has_choice(formula, True):
            ways: _Ways | None = _Ways({}, dict.fromkeys(self._each_atom(formula, True, {}, node)))
            self._choices.append(formula)
        else:
            self._spend(size, node)
            ways = self._ground(formula, True, {}, False)
            if ways is None or ways.optional:
                self._choices.append(formula if ways else Or())
        if ways:
            self._ways.required.update(ways.required)
            self._ways.optional.update(ways.optional)

    def goal(self) -> Goal:
        required, optional = self._ways
        numeric = tuple(part for part, _ in required if isinstance(part, Comparison))
        if not self._choices:
            return Goal(*_by_sign(required), None, numeric)
        condition = Or() if Or() in self._choices else And(tuple(self._choices))
        mentions = (*analysis.atoms(condition), *expressions.compared_terms(condition))
        named = frozenset(arg for atom in mentions for arg in atom.args if arg in self._objects)
        shown = dict.fromkeys(literal for literal in optional if literal not in required)
        compared = tuple(part for part, _ in shown if isinstance(part, Comparison) and part.operator != "!=")
        return Goal(*_by_sign(required), GoalChoice(condition, *_by_sign(shown), named, compared), numeric)

    def _spend(self, size: int, node: Node) -> None:
        self._spent += size
        if self._spent > MAX_GOAL_SIZE:
            raise Fault(f"the goal grounds to more than the limit of {MAX_GOAL_SIZE:,} terms", node)

    def _ranges(self, parameters: tuple[Parameter, ...]) -> list[list[str]]:
        for _, types in parameters:
            if types not in self._members:
                self._members[types] = analysis.objects_of(types, self._domain, self._objects)
        return [self._members[types] for _, types in parameters]

    def _size(self, formula: Formula) -> int:
        """A bound on the work, found before any is done."""
        if isinstance(formula, Atom | Comparison):
            return 1
        if isinstance(formula, Not):
            return self._size(formula.body)
        if isinstance(formula, And | Or):
            return max(1, sum(map(self._size, formula.parts)))
        return max(1, math.prod(map(len, self._ranges(formula.parameters))) * self._size(formula.body))

    def _instances(
        self, formula: And | Or | Exists | Forall, binding: dict[str, str]
    ) -> Iterator[tuple[Formula, dict[str, str]]]:
        if isinstance(formula, And | Or):
            return ((part, binding) for part in formula.parts)
        names = [parameter.name for parameter in formula.parameters]
        choices = itertools.product(*self._ranges(formula.parameters))
        return ((formula.body, binding | dict(zip(names, choice))) for choice in choices)

    def _ground(self, formula: Formula, positive: bool, binding: dict[str, str], in_choice: bool) -> _Ways | None:
        """Static literals are evaluated only `in_choice`; elsewhere they stay in the goal, as the user wrote them."""
        if isinstance(formula, Atom):
            atom = Atom(formula.predicate, tuple([binding.get(arg, arg) for arg in formula.args]))
            if atom.predicate == "=":
                return _TRUE if (atom.args[0] == atom.args[1]) == positive else None
            if in_choice and atom.predicate in self._static:
                return _TRUE if (atom in self._init) == positive else None
            return _Ways({(atom, positive): None}, {})
        if isinstance(formula, Comparison):  # The reader leaves none negated.
            comparison = expressions.ground_comparison(formula, binding)
            if in_choice and self._updated.isdisjoint(term.predicate for term in expressions.terms(comparison)):
                return _TRUE if expressions.holds(comparison, self._values) else None
            return _Ways({(comparison, True): None}, {})
        if isinstance(formula, Not):
            return self._ground(formula.body, not positive, binding, in_choice)
        instances = self._instances(formula, binding)
        if isinstance(formula, And | Forall) == positive:
            return _all(self._ground(part, positive, inner, in_choice) for part, inner in instances)
        return _any(self._ground(part, positive, inner, True) for part, inner in instances)

    def _each_atom(
        self, formula: Formula, positive: bool, scope: dict[str, Parameter], node: Node
    ) -> Iterator[tuple[Atom, bool]]:
        """Where there are too many ways to go through: each changing atom, over the objects of its own variables."""
        if isinstance(formula, Atom):
            if formula.predicate != "=" and formula.predicate not in self._static:
                alone = Forall(tuple(scope[arg] for arg in dict.fromkeys(formula.args) if arg in scope), formula)
                self._spend(self._size(alone), node)
                for _, binding in self._instances(alone, {}):
                    yield Atom(formula.predicate, tuple(binding.get(arg, arg) for arg in formula.args)), positive
        elif isinstance(formula, And | Or):
            for part in formula.parts:
                yield from self._each_atom(part, positive, scope, node)
        elif isinstance(formula, Not):
            yield from self._each_atom(formula.body, not positive, scope, node)
        elif not isinstance(formula, Comparison):
            yield from self._each_atom(formula.body, positive, scope | {p.name: p for p in formula.parameters}, node)


def _has_choice(formula: Formula, positive: bool) -> bool:
    if isinstance(formula, Atom | Comparison):
        return False
    if isinstance(formula, Not):
        return _has_choice(formula.body, not positive)
    parts = formula.parts if isinstance(formula, And | Or) else (formula.body,)
    return isinstance(formula, Or | Exists) == positive or any(_has_choice(part, positive) for part in parts)


def _by_sign(literals: Literals) -> tuple[tuple[Atom, ...], tuple[Atom, ...]]:
    atoms = [(atom, sign) for atom, sign in literals if isinstance(atom, Atom)]
    return tuple(atom for atom, sign in atoms if sign), tuple(atom for atom, sign in atoms if not sign)


def _all(parts: Iterator[_Ways | None]) -> _Ways | None:
    total = _Ways({}, {})
    for ways in parts:
        if ways is None:
            return None
        total.required.update(ways.required)
        total.optional.update(ways.optional)
    return total


def _any(parts: Iterator[_Ways | None]) -> _Ways | None:
    first = None
    optional = Literals()
    for ways in filter(None, parts):
        if ways == _TRUE:
            return ways
        if first is None:
            first = ways
        elif ways != first:
            optional.update(ways.required | ways.optional)
    return _Ways({}, first.required | first.optional | optional) if first and optional else first
