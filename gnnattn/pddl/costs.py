"""The cost of each action: as an expression, and as a table over the parameters that it depends on."""

from __future__ import annotations

import collections
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from gnnattn.pddl import analysis, expressions, rationals
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import (
    TOTAL_COST,
    TOTAL_TIME,
    Atom,
    Comparison,
    Domain,
    Expression,
    Formula,
    Not,
    Operation,
    Problem,
    Schema,
)
from gnnattn.runtime.errors import InputError

MAX_COST_TABLE = 2_000_000

_ON_FLOATS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

Binding = dict[str, str]


class CostTable(NamedTuple):
    """A schema's cost wherever it has one. One that no decimal equals is rounded to 28 digits."""

    variables: list[str]
    costs: dict[tuple[str, ...], Decimal]


def action_cost(schema: Schema, problem: Problem) -> Expression:
    """What an action adds to the metric, apart from `term_weights`. It is static, and 1 without a metric."""
    if not problem.metric:
        return 1
    weights = problem.weights
    parts = [(weights.get(TOTAL_COST, 0), amount) for amount in schema.cost]
    parts += [(weights.get(u.term, 0) * (1 if u.operator == "increase" else -1), u.value) for u in schema.updates]
    parts += [(weights.get(TOTAL_TIME, 0), 1)]
    return expressions.combined("+", [_times(weight, amount) for weight, amount in parts if weight] or [0])


def cost_amounts(schema: Schema, problem: Problem) -> list[Expression]:
    """All that an action's cost is made of: `action_cost`, and the amounts of the updates that `term_weights` price."""
    priced = {term.predicate for term in problem.term_weights}
    return [action_cost(schema, problem), *(u.value for u in schema.updates if u.term.predicate in priced)]


def _times(weight: Number, amount: Expression) -> Expression:
    if not isinstance(amount, Atom | Operation):
        return weight * amount
    return amount if weight == 1 else Operation("*", weight, amount)


def cost_table(schema: Schema, problem: Problem) -> CostTable:
    """Leaves out the actions that lack a cost, or a value that an update needs. No update may be conditional."""
    cost = action_cost(schema, problem)
    needed = [cost, *schema.cost, *(part for update in schema.updates for part in (update.term, update.value))]
    terms = [term for expression in needed for term in expressions.terms(expression)]
    variables, rows = _join(terms, [], schema, problem)
    costs = {}
    for row in rows:
        binding = dict(zip(variables, row))
        found = [expressions.value(expressions.ground(part, binding), problem.values) for part in needed]
        if found[0] is not None and None not in found:
            costs[row] = max(Decimal(found[0].numerator) / found[0].denominator, Decimal())
    return CostTable(variables, costs)


def any_gains(domain: Domain, problem: Problem) -> bool:
    """Whether `action_cost` is negative for some action that static facts allow."""
    for schema in domain.schemas:
        cost = action_cost(schema, problem)
        if _interval(cost, problem.values)[0] >= 0:
            continue
        for binding in _allowed(list(expressions.terms(cost)), schema, domain, problem):
            amount = expressions.value(expressions.ground(cost, binding), problem.values)
            if amount is not None and amount < 0:
                return True
    return False


def _interval(expression: Expression, values: Mapping[Atom, Number]) -> tuple[float, float]:
    """Bounds on an expression, whatever its variables stand for."""
    if isinstance(expression, Atom):
        found = [float(value) for term, value in values.items() if term.predicate == expression.predicate]
        return min(found, default=0.0), max(found, default=0.0)
    if not isinstance(expression, Operation):
        return rationals.to_float(expression), rationals.to_float(expression)
    left = _interval(expression.left, values)
    right = _interval(expression.right, values)
    if expression.operator == "/" and right[0] <= 0 <= right[1]:
        return (0.0 if min(*left, *right) >= 0 else -math.inf), math.inf
    corners = [_ON_FLOATS[expression.operator](a, b) for a in left for b in right]
    return (-math.inf, math.inf) if any(map(math.isnan, corners)) else (min(corners), max(corners))


def _allowed(terms: list[Atom], schema: Schema, domain: Domain, problem: Problem) -> Iterator[Binding]:
    """The bindings that give some terms a value, and meet the types and the static preconditions among them."""
    static = analysis.static_predicates(domain)
    updated = expressions.updated_functions(domain)
    variables = {arg for term in terms for arg in term.args}
    conjuncts = analysis.conjuncts(schema.precondition)
    atoms = [c for c in conjuncts if isinstance(c, Atom) and c.predicate in static and variables.intersection(c.args)]
    names, rows = _join(terms, atoms, schema, problem)
    members = {p.name: set(analysis.objects_of(p.types, domain, problem.objects)) for p in schema.parameters}
    init = set(problem.init)

    def fails(part: Formula, binding: Binding) -> bool:
        if isinstance(part, Comparison):
            part = expressions.ground_comparison(part, binding)
            known = all(t.predicate not in updated and t in problem.values for t in expressions.terms(part))
            return known and not expressions.holds(part, problem.values)
        if isinstance(part, Not) and isinstance(part.body, Atom):
            atom = expressions.ground_term(part.body, binding)
            return atom.args[0] == atom.args[1] if atom.predicate == "=" else atom.predicate in static and atom in init
        return False

    for row in rows if all(members.values()) else ():
        binding = dict(zip(names, row))
        if all(binding[name] in members[name] for name in names) and not any(fails(c, binding) for c in conjuncts):
            yield binding


def _join(
    terms: Iterable[Atom], atoms: Iterable[Atom], schema: Schema, problem: Problem
) -> tuple[list[str], list[tuple[str, ...]]]:
    """Some variables, and their objects wherever all of `terms` have a value and all of `atoms` are true."""
    variables: list[str] = []
    table: list[tuple[str, ...]] = [()]
    patterns: list[tuple[Atom, Iterable[Atom]]] = [(atom, problem.init) for atom in atoms]
    patterns += [(term, problem.values) for term in dict.fromkeys(terms)]
    for pattern, facts in patterns:
        shared = [i for i, variable in enumerate(variables) if variable in pattern.args]
        new = [arg for arg in dict.fromkeys(pattern.args) if arg.startswith("?") and arg not in variables]
        rows = collections.defaultdict(list)
        for fact in facts:
            if fact.predicate == pattern.predicate:
                binding = {arg: name for arg, name in zip(pattern.args, fact.args) if arg.startswith("?")}
                if expressions.ground_term(pattern, binding) == fact:
                    rows[tuple(binding[variables[i]] for i in shared)].append(tuple(binding[name] for name in new))
        matches = [rows[tuple(row[i] for i in shared)] for row in table]
        if sum(map(len, matches)) > MAX_COST_TABLE:
            raise InputError(f"{problem.source}: the cost of {schema.name} has over {MAX_COST_TABLE:,} combinations")
        table = [row + more for row, found in zip(table, matches) for more in found]
        variables += new
    return variables, table
