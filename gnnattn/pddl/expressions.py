"""Numeric expressions: what they mention, and what they come to."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping

from gnnattn.pddl.syntax import And, Atom, Comparison, Domain, Expression, Formula, Operation, Or, Problem, Schema

ADDITIVE = ("increase", "decrease")
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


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
    result = math.nan if expression.operator == "/" and not right else _OPERATORS[expression.operator](left, right)
    return result if math.isfinite(result) else math.nan


def updated_functions(domain: Domain) -> frozenset[str]:
    """The functions that some action changes. The others are static."""
    return frozenset(update.term.predicate for schema in domain.schemas for update in schema.updates)


def read_functions(domain: Domain, problem: Problem) -> frozenset[str]:
    """The functions in a condition, in the goal or in the amount of an update."""
    formulas: list[Formula] = [*problem.numeric_goal, *(axiom.body for axiom in domain.axioms)]
    formulas += [problem.goal_choice.condition] if problem.goal_choice else []
    read: list[Expression | Comparison] = []
    for schema in domain.schemas:
        formulas += [schema.precondition, *(effect.condition for effect in schema.effects)]
        formulas += [update.condition for update in schema.updates]
        read += [update.value for update in schema.updates]
    read += [comparison for formula in formulas for comparison in comparisons(formula)]
    return frozenset(term.predicate for expression in read for term in terms(expression))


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
