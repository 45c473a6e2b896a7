"""The compiled engine, whose sources are in native/engine, and the translation of a task for it."""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gnnattn.pddl import analysis, costs, expressions, normal, rationals, syntax
from gnnattn.pddl.syntax import And, Atom, Comparison, Domain, Formula, Parameter, Problem
from gnnattn.planning import numbers, symmetry
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.program import (
    EQUALITY,
    Axiom,
    Case,
    Condition,
    Effect,
    Expression,
    Literal,
    Operation,
    Program,
    Schema,
    Stratum,
    Symbol,
    Term,
    Test,
    Update,
)

Places = Mapping[str, int]  # A variable, to its position.
_FIXED, _FOR_ACTIONS, _FOR_THE_GOAL = range(3)


class Translator:
    """Numbers one task's formulas. `in_state` are its `state_functions`."""

    def __init__(self, domain: Domain, problem: Problem, in_state: frozenset[str]) -> None:
        self._domain = domain
        self._problem = problem
        self._in_state = in_state
        self._objects = {name: i for i, name in enumerate(problem.objects)}
        self._functions = {name: i for i, name in enumerate(sorted(domain.functions))}
        self._normal = normal.Normaliser(domain, problem)
        self._symbols: dict[str, int] = collections.defaultdict(lambda: len(self._symbols))
        for alias in self._normal.predicates.values():
            self._symbols[alias] = len(self._symbols)
        self._members = functools.cache(self._objects_of)

    def program(self, static: np.ndarray, init: np.ndarray) -> Program:
        """`static` and `init` are the rows of the static and the fluent true atoms."""
        domain = self._domain
        problem = self._problem
        source = self._normal
        source.add_axioms()
        schemas = [self._schema(schema) for schema in domain.schemas]
        for_actions = {rule.head.predicate for rule in source.rules}
        choice = [self._symbols[literal.atom.predicate] for literal in source.add_goal_choice()]
        strata = self._strata(for_actions)

        fluent = {source.predicates[name] for name in domain.predicates.keys() - analysis.static_predicates(domain)}
        fluent.update(rule.head.predicate for rule in source.rules)
        predicates = [Symbol(source.arities[name], name in fluent) for name in self._symbols]
        width = 1 + max([1, *(symbol.arity for symbol in predicates)])
        tables = [
            (self._symbols[name], *map(self._objects.__getitem__, row))
            for name, rows in source.relations.items()
            if name in self._symbols
            for row in rows
        ]
        weights = numbers.term_weights(problem)
        return Program(
            predicates=predicates,
            visible=len(domain.predicates),
            functions=[Symbol(len(domain.functions[name]), name in self._in_state) for name in self._functions],
            schemas=schemas,
            strata=strata,
            choice=choice[0] if choice else -1,
            twins_needed=symmetry.twins_needed(domain, problem),
            statics=np.concatenate([rows_lib.widen(static, width), rows_lib.table(tables, width)]),
            init=init,
            terms=numbers.term_rows(domain, problem, list(problem.values)),
            values=list(map(rationals.exact, problem.values.values())),
            weighted=numbers.term_rows(domain, problem, list(weights)),
            weights=list(weights.values()),
        )

    def tests(self, comparisons: Iterable[Comparison]) -> list[Test]:
        """Of ground comparisons."""
        return [self._test(comparison, {}) for comparison in comparisons]

    def _objects_of(self, types: tuple[str, ...]) -> np.ndarray:
        kinds = {kind for kind, above in self._domain.types.items() if not above.isdisjoint(types)}
        return np.flatnonzero([kind in kinds for kind in self._problem.objects.values()])

    def _expression(self, expression: syntax.Expression, places: Places) -> Expression:
        if isinstance(expression, Atom):
            return self._term(expression, places)
        if isinstance(expression, syntax.Operation):
            left, right = (self._expression(side, places) for side in (expression.left, expression.right))
            return Operation(expression.operator, left, right)
        return rationals.exact(expression)

    def _term(self, term: Atom, places: Places) -> Term:
        terms = [places[name] if name in places else ~self._objects[name] for name in term.args]
        return Term(self._functions[term.predicate], terms)

    def _test(self, comparison: Comparison, places: Places, positive: bool = True) -> Test:
        left, right = (self._expression(side, places) for side in (comparison.left, comparison.right))
        return Test(comparison.operator, left, right, positive)

    def _literal(self, atom: Atom, positive: bool, places: Places) -> Literal:
        """`atom` has the normaliser's names."""
        symbol = EQUALITY if atom.predicate == "=" else self._symbols[atom.predicate]
        return Literal(symbol, [places[name] if name in places else ~int(name[1:]) for name in atom.args], positive)

    def _condition(self, variables: Sequence[str], cases: normal.Cases) -> Condition:
        """The parameters stand in for the literals that keep variables to their types."""
        places = {name: i for i, name in enumerate(variables)}
        numbered = []
        for case in cases:
            numbered.append(own := Case([], []))
            for atom, positive in case:
                if comparison := self._normal.comparisons.get(atom.predicate):
                    written = dict(zip(expressions.variables(comparison), map(places.__getitem__, atom.args)))
                    own.tests.append(self._test(comparison, written, positive))
                elif not normal.is_type(atom.predicate):
                    own.literals.append(self._literal(atom, positive, places))
        return Condition([self._members(self._normal.types_of[name]) for name in variables], numbered)

    def _schema(self, schema: syntax.Schema) -> Schema:
        variables, names = self._normal.bind(schema.parameters, {})
        places = {parameter.name: i for i, parameter in enumerate(schema.parameters)}
        comparisons = expressions.fluent_preconditions(schema, self._domain)
        cost = costs.action_cost(schema, self._problem)
        conjuncts = [part for part in analysis.conjuncts(schema.precondition) if part not in comparisons]
        needed = dict.fromkeys(part for part in (*schema.cost, cost) if isinstance(part, Atom | syntax.Operation))
        conjuncts += [Comparison("=", part, part) for part in needed]
        precondition = self._condition(variables, self._normal.cases(And(tuple(conjuncts)), names))
        for position in analysis.pinned(schema, self._domain, self._problem.objects):
            precondition.parameters[position] = precondition.parameters[position][:1]

        groups: dict[tuple[tuple[Parameter, ...], Formula], list[syntax.Effect | syntax.Update]] = {((), And()): []}
        for part in itertools.chain[syntax.Effect | syntax.Update](schema.effects, schema.updates):
            groups.setdefault((part.parameters, part.condition), []).append(part)
        effects = [self._effect(variables, names, *key, parts) for key, parts in groups.items()]
        tests = [self._test(comparison, places) for comparison in comparisons]
        return Schema(precondition, tests, effects, self._expression(cost, places))

    def _effect(
        self,
        outer: tuple[str, ...],
        names: normal.Names,
        parameters: tuple[Parameter, ...],
        condition: Formula,
        parts: Sequence[syntax.Effect | syntax.Update],
    ) -> Effect:
        own, names = self._normal.bind(parameters, names)
        places = {name: i for i, name in enumerate(outer + own)}
        written = {name: places[variable] for name, variable in names.items()}
        effect = Effect(self._condition(outer + own, self._normal.cases(condition, names)), [], [])
        for part in parts:
            if isinstance(part, syntax.Effect):
                effect.literals.append(self._literal(self._normal.atom(part.atom, names), part.positive, places))
            else:
                value = self._expression(part.value, written)
                effect.updates.append(Update(part.operator, self._term(part.term, written), value))
        return effect

    def _strata(self, for_actions: set[str]) -> list[Stratum]:
        source = self._normal
        rules = collections.defaultdict(list)
        uses = collections.defaultdict[str, set](set)
        for head, body in source.rules:
            variables = normal.variables_of(body)
            places = {name: i for i, name in enumerate(variables)}
            rules[head.predicate].append(Axiom(self._literal(head, True, places), self._condition(variables, [body])))
            uses[head.predicate].update(atom.predicate for atom, _ in body)
        basic = dataclasses.replace(self._domain, axioms=())
        changing = {source.predicates[name] for name in basic.predicates.keys() - analysis.static_predicates(basic)}
        changing.update(source.comparisons)
        strata = []
        for group in map(sorted, analysis.components(uses)):
            stage = _FIXED
            if any(not changing.isdisjoint(uses[name]) for name in group):
                stage = _FOR_ACTIONS if group[0] in for_actions else _FOR_THE_GOAL
                changing.update(group)
            strata.append(Stratum([rule for name in group for rule in rules[name]], stage))
        return sorted(strata, key=lambda stratum: stratum.stage)
