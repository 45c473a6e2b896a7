"""The interpreter's state, and which conditions hold in it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gnnattn.pddl import analysis, expressions, rationals
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import (
    And,
    Atom,
    Axiom,
    Comparison,
    Domain,
    Exists,
    Forall,
    Formula,
    Not,
    Or,
    Parameter,
    Problem,
)
from gnnattn.planning.derivation import Binding, Derivation, Facts, Query, levels

Signed = tuple[Formula, bool]  # A formula, and the truth value that it must have.

_WHOLE_RELATION = 10_000  # A derived predicate with more possible atoms is derived only as far as it is asked about.


class Value(NamedTuple):
    """The fact that a term has a value."""

    term: Atom
    number: Number


Fact = Atom | Value


class World:
    """One state of a task, changed in place. It starts as the initial state.

    Attributes:
      values: those of all the terms that have one. A tally keeps its first.
      numeric: the functions whose values belong to the state.
      watch: called at each step of a join, which it may stop by raising.
    """

    def __init__(self, domain: Domain, problem: Problem) -> None:
        self.domain = domain
        self.problem = problem
        self.numeric = expressions.state_functions(domain, problem)
        self.values = {term: rationals.exact(number) for term, number in problem.values.items()}
        self.watch: Callable[[], None] | None = None
        self._basic = Facts(problem.init)
        self._levels = levels(domain.axioms)
        self._rules: dict[str, list[Axiom]] = {}
        for axiom in domain.axioms:
            self._rules.setdefault(axiom.predicate, []).append(axiom)
        self._read_by_rules = {atom.predicate for axiom in domain.axioms for atom in analysis.atoms(axiom.body)}
        sizes = {name: len(problem.objects) ** len(domain.predicates[name]) for name in self._rules}
        self._large = {name for name, size in sizes.items() if size > _WHOLE_RELATION}
        self._derivation: Derivation | None = None

    def state(self) -> frozenset[Fact]:
        """The true atoms, static ones included and derived ones not, and the `fluent_values`."""
        return frozenset(self._basic.atoms).union(self.fluent_values())

    def fluent_values(self) -> list[Value]:
        return [Value(term, number) for term, number in self.values.items() if term.predicate in self.numeric]

    def derived(self) -> frozenset[Atom]:
        """All the derived atoms."""
        derivation = self._derived()
        for name in self._rules:
            derivation.ask(Query(name, (None,) * len(self.domain.predicates[name])))
        return frozenset(derivation.facts.atoms)

    def move_to(self, state: Iterable[Fact]) -> None:
        """Makes `state`, as `state()` gives it, the current one."""
        self.flip(self.state().symmetric_difference(state))

    def flip(self, facts: Iterable[Fact]) -> None:
        """Inverts the truth of some facts. A term that gains a value must lose the one that it had."""
        gained = {}
        for fact in facts:
            if isinstance(fact, Atom):
                self._basic.flip(fact)
            elif self.values.get(fact.term) == fact.number:
                del self.values[fact.term]
            else:
                gained[fact.term] = fact.number
            if isinstance(fact, Value) or fact.predicate in self._read_by_rules:
                self._derivation = None
        self.values |= gained

    def holds(self, formula: Formula, binding: Binding) -> bool:
        """Whether a formula is true, given an object for each of its free variables."""
        if isinstance(formula, Atom):
            atom = expressions.ground_term(formula, binding)
            return atom.args[0] == atom.args[1] if atom.predicate == "=" else atom in self._facts(atom, {}, {}).atoms
        if isinstance(formula, Comparison):
            return expressions.holds(expressions.ground_comparison(formula, binding), self.values)
        if isinstance(formula, Not):
            return not self.holds(formula.body, binding)
        if isinstance(formula, And | Or):
            return (all if isinstance(formula, And) else any)(self.holds(part, binding) for part in formula.parts)
        exists = isinstance(formula, Exists)  # An example settles `exists`, and a counterexample `forall`.
        examples = self._join([(formula.body, exists)], binding, {p.name: p for p in formula.parameters})
        return (next(examples, None) is not None) == exists

    def missing(self, formula: Formula, binding: Binding) -> Formula | None:
        """The first conjunct that is false, made ground."""
        parts = formula.parts if isinstance(formula, And) else (formula,)
        for part in parts:
            if not self.holds(part, binding):
                return self.missing(part, binding) if isinstance(part, And) else analysis.renamed(part, binding)
        return None

    def fits(self, name: str, parameter: Parameter) -> bool:
        """Whether a name is an object of a parameter's type."""
        kind = self.problem.objects.get(name)
        return kind is not None and not self.domain.types[kind].isdisjoint(parameter.types)

    def bindings(
        self, parameters: Sequence[Parameter], formula: Formula, outer: Binding, barred: Container[str] = ()
    ) -> Iterator[Binding]:
        """Each way, perhaps more than once, to make a formula true by adding objects, none `barred`, to `outer`."""
        return self._join([(formula, True)], outer, {p.name: p for p in parameters}, barred)

    def distinct_bindings(self, parameters: Sequence[Parameter], formula: Formula, outer: Binding) -> list[Binding]:
        """`bindings`, each once, in the order of their objects' names."""
        if not parameters:
            return [outer] if self.holds(formula, outer) else []
        found = {tuple(way[p.name] for p in parameters): way for way in self.bindings(parameters, formula, outer)}
        return [found[names] for names in sorted(found)]

    def _join(
        self, wanted: list[Signed], binding: Binding, unbound: Mapping[str, Parameter], barred: Container[str] = ()
    ) -> Iterator[Binding]:
        """Each way, perhaps more than once, to bind the `unbound` variables so that all of `wanted` is met."""
        if self.watch:
            self.watch()
        pending = []
        for formula, value in _conjuncts(wanted):
            if not _free(formula).isdisjoint(unbound):
                pending.append((formula, value))
            elif self.holds(formula, binding) != value:
                return
        if not unbound:
            yield binding
            return
        names, choices = self._choices(pending, binding, unbound)
        rest = {name: parameter for name, parameter in unbound.items() if name not in names}
        for choice in choices:
            chosen = {name: item for name, item in zip(names, choice) if name in unbound}
            if all(self.fits(item, unbound[name]) and item not in barred for name, item in chosen.items()):
                yield from self._join(pending, {**binding, **chosen}, rest, barred)

    def _choices(
        self, wanted: list[Signed], binding: Binding, unbound: Mapping[str, Parameter]
    ) -> tuple[Sequence[str], Iterable[tuple[str, ...]]]:
        """Some terms and the objects worth trying for them. All objects are tried only if no atom narrows them."""
        atoms = [atom for atom, value in wanted if value and isinstance(atom, Atom) and atom.predicate != "="]
        if atoms := [atom for atom in atoms if atom.predicate not in self._large] or atoms:
            matches = [(a.args, self._facts(a, binding, unbound).matching(a, binding, unbound)) for a in atoms]
            return min(matches, key=lambda match: len(match[1]))
        for formula, value in wanted:
            ours = {name: parameter for name, parameter in unbound.items() if name in _free(formula)}
            if isinstance(formula, And | Or):  # A disjunction, since conjunctions have been taken apart.
                ways = [way for part in formula.parts for way in self._join([(part, value)], binding, ours)]
            elif isinstance(formula, Exists | Forall) and isinstance(formula, Exists) == value:
                inner = ours | {p.name: p for p in formula.parameters}
                ways = list(self._join([(formula.body, value)], binding, inner))
            else:
                continue
            return list(ours), {tuple(way[name] for name in ours) for way in ways}
        return [next(iter(unbound))], zip(self.problem.objects)

    def _facts(self, atom: Atom, binding: Binding, unbound: Mapping[str, Parameter]) -> Facts:
        """A set that has every true instance of `atom`."""
        if atom.predicate not in self._rules:
            return self._basic
        whole = atom.predicate not in self._large
        args = tuple(None if whole or term in unbound else binding.get(term, term) for term in atom.args)
        try:
            self._derived().ask(Query(atom.predicate, args))
        except BaseException:  # Half a derivation cannot be resumed.
            self._derivation = None
            raise
        return self._derived().facts

    def _derived(self) -> Derivation:
        self._derivation = self._derivation or Derivation(self._levels, self._answer)
        return self._derivation

    def _answer(self, query: Query) -> set[Atom]:
        """What the rules give for a query, from the atoms that are known so far."""
        atoms = set()
        for rule in self._rules[query.predicate]:
            given = {parameter: name for parameter, name in zip(rule.parameters, query.args) if name is not None}
            if all(self.fits(name, parameter) for parameter, name in given.items()):
                unbound = [p for p in rule.parameters if p not in given]
                for binding in self.bindings(unbound, rule.body, {p.name: name for p, name in given.items()}):
                    atoms.add(Atom(query.predicate, tuple(binding[p.name] for p in rule.parameters)))
        return atoms


def _conjuncts(wanted: Iterable[Signed]) -> Iterator[Signed]:
    for formula, value in wanted:
        if isinstance(formula, Not):
            yield from _conjuncts([(formula.body, not value)])
        elif isinstance(formula, And | Or) and isinstance(formula, And) == value:
            yield from _conjuncts((part, value) for part in formula.parts)
        else:
            yield formula, value


@functools.lru_cache(maxsize=4096)
def _free(formula: Formula) -> frozenset[str]:
    """The terms of a formula that none of its own quantifiers binds."""
    if isinstance(formula, Atom):
        return frozenset(formula.args)
    if isinstance(formula, Comparison):
        return frozenset(arg for term in expressions.terms(formula) for arg in term.args)
    if isinstance(formula, And | Or):
        return frozenset().union(*map(_free, formula.parts))
    return _free(formula.body) - {p.name for p in (() if isinstance(formula, Not) else formula.parameters)}
