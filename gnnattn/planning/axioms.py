"""Derived atoms, by semi-naive evaluation of stratified Datalog rules."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.pddl import analysis, normal
from gnnattn.pddl.normal import Literal, Rule
from gnnattn.pddl.syntax import Atom, Domain, Problem

Row = tuple[str, ...]
Picker = Callable[[Row], Row]


class Axioms:
    """The rules that a `Normaliser` has gathered, ready to be run on any state. Names are the generated ones.

    Attributes:
      inputs: the predicates that rules read from a state.
    """

    def __init__(self, source: normal.Normaliser) -> None:
        uses: dict[str, set[str]] = collections.defaultdict(set)
        rules = collections.defaultdict(list)
        for rule in source.rules:
            rules[rule.head.predicate].append(rule)
            uses[rule.head.predicate].update(atom.predicate for atom, _ in rule.body)
        mentioned = set().union(*uses.values())
        static = {source.predicates[name] for name in analysis.static_predicates(source.domain)}
        self.inputs = frozenset(mentioned.intersection(source.predicates.values()) - static - set(rules))
        self._fixed = {name: _Relation() for name in mentioned - self.inputs - set(rules)}
        if "=" in mentioned:
            self._fixed["="].add({(name, name) for name in source.objects.values()})
        for predicate, args in source.static_atoms():
            if predicate in self._fixed:
                self._fixed[predicate].rows.add(args)
        self._strata = []
        for group in analysis.components(uses):
            stratum = _Stratum(group, [rule for name in group for rule in rules[name]])
            if all(uses[name] - group <= self._fixed.keys() for name in group):  # The same in every state.
                stratum.run(self._fixed)
            else:
                self._strata.append(stratum)

    def derive(self, state: Iterable[Atom], predicates: Iterable[str]) -> list[tuple[str, Row]]:
        """The atoms of some derived `predicates` that follow from the atoms of `state`."""
        relations = self._fixed | {name: _Relation() for name in self.inputs}
        for predicate, args in state:
            if predicate in self.inputs:
                relations[predicate].rows.add(args)
        for stratum in self._strata:
            stratum.run(relations)
        return [(name, row) for name in predicates for row in relations[name].rows]


def choice_test(domain: Domain, problem: Problem) -> Callable[[np.ndarray], bool]:
    """A test of whether a state, as the rows of its fluent and derived atoms, meets the problem's `goal_choice`."""
    source = normal.Normaliser(domain, problem)
    (goal,) = source.add_goal_choice()
    axioms = Axioms(source)
    predicates, objects = list(source.predicates.values()), list(source.objects.values())
    relevant = np.array([name in axioms.inputs for name in predicates], bool)

    def is_met(rows: np.ndarray) -> bool:
        atoms = (
            Atom(predicates[predicate], tuple([objects[o] for o in args if o >= 0]))
            for predicate, *args in rows[relevant[rows[:, 0]]].tolist()
        )
        return bool(axioms.derive(atoms, [goal.atom.predicate]))

    return is_met


@functools.cache
def _picker(columns: tuple[int, ...]) -> Picker:
    """Takes these columns of a row, always as a tuple."""
    if len(columns) > 1:
        return operator.itemgetter(*columns)
    return operator.itemgetter(slice(columns[0], columns[0] + 1) if columns else slice(0))


class _Relation:
    """A predicate's true rows, with an index for each choice of columns that has been looked up."""

    __slots__ = ("_indexes", "rows")

    def __init__(self) -> None:
        self.rows: set[Row] = set()
        self._indexes: dict[Picker, dict[Row, list[Row]]] = {}

    def add(self, new: set[Row]) -> None:
        self.rows |= new
        for key, index in self._indexes.items():
            _file(new, key, index)

    def index(self, key: Picker) -> dict[Row, list[Row]]:
        if key not in self._indexes:
            self._indexes[key] = _file(self.rows, key, {})
        return self._indexes[key]


def _file(rows: Iterable[Row], key: Picker, index: dict[Row, list[Row]]) -> dict[Row, list[Row]]:
    for row in rows:
        index.setdefault(key(row), []).append(row)
    return index


class _Lookup(NamedTuple):
    """One literal's part in a join.

    Attributes:
      known: takes from a partial match the arguments that it fixes.
      key: takes the same arguments from an atom. None if they are all of them, so that the literal is only a test.
      repeats: pairs of columns of the longer match that hold the same variable.
    """

    predicate: str
    positive: bool
    known: Picker
    key: Picker | None
    repeats: list[tuple[int, int]]


class _Join:
    """A rule as a sequence of look-ups. A match is the rule's constants and then the arguments of each atom joined."""

    def __init__(self, rule: Rule, first: Literal | None = None) -> None:
        self.predicate = rule.head.predicate
        terms = [term for atom, _ in rule.body for term in atom.args]
        self._constants = tuple(dict.fromkeys(term for term in terms if not term.startswith("?")))
        self._lookups: list[_Lookup] = []
        columns, waiting = list(self._constants), list(rule.body)

        def is_test(literal: Literal) -> bool:
            return all(term in columns for term in literal.atom.args)

        def promise(literal: Literal) -> tuple[bool, bool, int]:
            """Best is an atom that shares a term with the match, and then one that narrows more than a type does."""
            predicate, args = literal.atom
            return any(term in columns for term in args), not normal.is_type(predicate) and predicate != "=", len(args)

        while waiting:
            tests = [] if first else list(filter(is_test, waiting))
            chosen = tests or [first or max((literal for literal in waiting if literal.positive), key=promise)]
            for (predicate, args), positive in chosen:
                fixed = tuple(i for i, term in enumerate(args) if term in columns)
                known, start = _picker(tuple(columns.index(args[i]) for i in fixed)), len(columns)
                columns += () if tests else args
                pairs = [(columns.index(term), start + i) for i, term in enumerate(args) if i not in fixed]
                repeats = [(a, b) for a, b in pairs if a != b]
                self._lookups.append(_Lookup(predicate, positive, known, None if tests else _picker(fixed), repeats))
            done, first = set(chosen), None
            waiting = [literal for literal in waiting if literal not in done]
        self._head = _picker(tuple(map(columns.index, rule.head.args)))

    def heads(self, relations: dict[str, _Relation], recent: _Relation | None = None) -> set[Row]:
        """The head's rows. With `recent`, only those for which the first literal is among its rows."""
        matches = [self._constants]
        for predicate, positive, known, key, repeats in self._lookups:
            relation, recent = recent or relations[predicate], None
            if key is None:
                rows = relation.rows
                matches = [match for match in matches if (known(match) in rows) is positive]
            else:
                find = relation.index(key).get
                matches = [match + row for match in matches for row in find(known(match), ())]
                for a, b in repeats:
                    matches = [match for match in matches if match[a] == match[b]]
            if not matches:
                return set()
        return set(map(self._head, matches))


class _Stratum:
    """The rules of predicates that depend on one another. Each round joins only what the last one derived."""

    def __init__(self, predicates: Collection[str], rules: Sequence[Rule]) -> None:
        self._predicates = predicates
        self._base: list[_Join] = []
        self._triggered: dict[str, list[_Join]] = {}
        for rule in rules:
            recursive = [literal for literal in rule.body if literal.atom.predicate in predicates]
            for literal in recursive:
                self._triggered.setdefault(literal.atom.predicate, []).append(_Join(rule, literal))
            if not recursive:
                self._base.append(_Join(rule))

    def run(self, relations: dict[str, _Relation]) -> None:
        """Adds this stratum's relations."""
        for name in self._predicates:
            relations[name] = _Relation()
        work: list[tuple[_Join, _Relation | None]] = [(join, None) for join in self._base]
        for join, recent in work:
            if new := join.heads(relations, recent) - relations[join.predicate].rows:
                relations[join.predicate].add(new)
                if triggered := self._triggered.get(join.predicate):
                    latest = _Relation()
                    latest.rows = new
                    work += [(other, latest) for other in triggered]
