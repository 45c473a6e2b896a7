"""Numeric expressions: what they mention, and what they come to."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence

from gnnattn.pddl.syntax import (
    And,
    Atom,
    Comparison,
    Domain,
    Expression,
    Formula,
    Operation,
    Or,
    Problem,
    Schema,
    Update,
)

ADDITIVE = ("increase", "decrease")
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_RELATIONS = {"<": (-1,), "<=": (-1, 0), "=": (0,), "!=": (-1, 1), ">=": (0, 1), ">": (1,)}  # The signs of l − r.


def combined(symbol: str, operands: Sequence[Expression]) -> Expression:
    """A sum or product of one operand or more, as a balanced tree so that a long one is not deep."""
    if len(operands) == 1:
        return operands[0]
    middle = (len(operands) + 1) // 2
    return Operation(symbol, combined(symbol, operands[:middle]), combined(symbol, operands[middle:]))


def ground_term(term: Atom, binding: Mapping[str, str]) -> Atom:
    return Atom(term.predicate, tuple([binding.get(arg, arg) for arg in term.args]))


def ground(expression: Expression, binding: Mapping[str, str]) -> Expression:
    if isinstance(expression, Operation):
        return Operation(expression.operator, ground(expression.left, binding), ground(expression.right, binding))
    return ground_term(expression, binding) if isinstance(expression, Atom) else expression


def ground_comparison(comparison: Comparison, binding: Mapping[str, str]) -> Comparison:
    return Comparison(comparison.operator, ground(comparison.left, binding), ground(comparison.right, binding))


def terms(expression: Expression | Comparison) -> Iterator[Atom]:
    """The function terms, from left to right."""
    if isinstance(expression, Atom):
        yield expression
    elif isinstance(expression, Operation | Comparison):
        yield from terms(expression.left)
        yield from terms(expression.right)


def comparisons(formula: Formula) -> Iterator[Comparison]:
    """Those at any depth."""
    if isinstance(formula, Comparison):
        yield formula
    elif not isinstance(formula, Atom):
        for part in formula.parts if isinstance(formula, And | Or) else (formula.body,):
            yield from comparisons(part)


def value(expression: Expression, values: Mapping[Atom, float]) -> float:
    """That of a ground expression, or NaN if it has none."""
    if isinstance(expression, Atom):
        return values.get(expression, math.nan)
    if not isinstance(expression, Operation):
        return expression
    left, right = value(expression.left, values), value(expression.right, values)
    result = math.nan if expression.operator == "/" and not right else OPERATORS[expression.operator](left, right)
    return result if math.isfinite(result) else math.nan


def tidy(number: float) -> float:
    """To nine decimals, so that 0.1 + 0.2 is 0.3."""
    return round(number * 1e9) / 1e9 if abs(number) < 1e6 else number


def holds(comparison: Comparison, values: Mapping[Atom, float]) -> bool:
    """Whether a ground comparison does."""
    left, right = tidy(value(comparison.left, values)), tidy(value(comparison.right, values))
    return not math.isnan(left - right) and (left > right) - (left < right) in _RELATIONS[comparison.operator]


def is_unconditional(update: Update) -> bool:
    return not update.parameters and update.condition == And()


def updated_functions(domain: Domain) -> frozenset[str]:
    """The functions that some action changes. The others are static."""
    return frozenset(update.term.predicate for schema in domain.schemas for update in schema.updates)


def read_terms(schema: Schema) -> list[Atom]:
    """The terms in a schema's conditions and in the amounts of its updates."""
    formulas = [schema.precondition, *(part.condition for part in schema.effects)]
    formulas += [update.condition for update in schema.updates]
    amounts = [term for update in schema.updates for term in terms(update.value)]
    return [term for formula in formulas for term in compared_terms(formula)] + amounts


def compared_terms(formula: Formula) -> Iterator[Atom]:
    return (term for comparison in comparisons(formula) for term in terms(comparison))


def _divisors(expression: Expression) -> Iterator[Atom]:
    """The terms whose values may decide whether an expression has one."""
    if isinstance(expression, Operation):
        yield from _divisors(expression.left)
        yield from (terms if expression.operator == "/" else _divisors)(expression.right)


def read_functions(domain: Domain, problem: Problem) -> frozenset[str]:
    """The functions in a condition, in the goal, in the amount of an update, or in a divisor of a cost."""
    formulas: list[Formula] = [*problem.numeric_goal, *(axiom.body for axiom in domain.axioms)]
    formulas += [problem.goal_choice.condition] if problem.goal_choice else []
    read = [term for formula in formulas for term in compared_terms(formula)]
    read += [term for schema in domain.schemas for term in read_terms(schema)]
    read += [term for schema in domain.schemas for amount in schema.cost for term in _divisors(amount)]
    return frozenset(term.predicate for term in read)


def state_functions(domain: Domain, problem: Problem) -> frozenset[str]:
    """The functions whose values tell states apart.

    A tally, which is only ever increased or decreased and which nothing reads, is not among them. It must have a value
    for an action to change it, but keeps the one that it began with.
    """
    updates = [update for schema in domain.schemas for update in schema.updates]
    overwritten = {update.term.predicate for update in updates if update.operator not in ADDITIVE}
    return updated_functions(domain) & (read_functions(domain, problem) | overwritten)


def fluent_preconditions(schema: Schema, domain: Domain) -> list[Comparison]:
    """The comparisons that are conjuncts of a precondition, and that mention a function which some action changes."""
    updated, precondition = updated_functions(domain), schema.precondition
    parts = precondition.parts if isinstance(precondition, And) else (precondition,)
    return [p for p in parts if isinstance(p, Comparison) and any(term.predicate in updated for term in terms(p))]


def variables(comparison: Comparison) -> list[str]:
    """In the order in which they first occur."""
    return list(dict.fromkeys(arg for term in terms(comparison) for arg in term.args if arg.startswith("?")))
