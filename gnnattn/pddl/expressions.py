"""Numeric expressions: what they mention, and what they come to."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable, Container, Iterator, Mapping, Sequence

from gnnattn.pddl import rationals
from gnnattn.pddl.rationals import Number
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
OPERATORS: dict[str, Callable[[Number, Number], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": rationals.divide,
}
RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
UPDATE_OPERATORS = {"increase": "+", "decrease": "-", "scale-up": "*", "scale-down": "/"}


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


def value(expression: Expression, values: Mapping[Atom, Number]) -> Number | None:
    """The exact value of a ground expression, or None if it has none."""
    if isinstance(expression, Atom):
        return values.get(expression)
    if not isinstance(expression, Operation):
        return rationals.exact(expression)
    return operate(expression.operator, value(expression.left, values), value(expression.right, values))


def operate(symbol: str, left: Number | None, right: Number | None) -> Number | None:
    """None stands for no value, which is also the result of a division by zero."""
    if left is None or right is None or (symbol == "/" and right == 0):
        return None
    return OPERATORS[symbol](left, right)


def difference(comparison: Comparison, values: Mapping[Atom, Number]) -> Number | None:
    """left − right of a ground comparison."""
    return operate("-", value(comparison.left, values), value(comparison.right, values))


def holds(comparison: Comparison, values: Mapping[Atom, Number]) -> bool:
    """Whether a ground comparison does."""
    left = value(comparison.left, values)
    right = value(comparison.right, values)
    return left is not None and right is not None and RELATIONS[comparison.operator](left, right)


def slope(expression: Expression, term: Atom, values: Mapping[Atom, Number]) -> Number | None:
    """How much a ground expression rises if one term, which must have a value, rises by 1."""
    raised = collections.ChainMap({term: values[term] + 1}, values)  # type: ignore[arg-type]
    return operate("-", value(expression, raised), value(expression, values))


def is_unconditional(update: Update) -> bool:
    return not update.parameters and update.condition == And()


def adds_a_fixed_amount(update: Update, changing: Container[str]) -> bool:
    """Whether it always increases or decreases its term, by an amount that has none of the `changing` functions."""
    is_static = not any(term.predicate in changing for term in terms(update.value))
    return update.operator in ADDITIVE and is_unconditional(update) and is_static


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
    precondition = schema.precondition
    parts = precondition.parts if isinstance(precondition, And) else (precondition,)
    compared = [part for part in parts if isinstance(part, Comparison)]
    updated = updated_functions(domain) if compared else ()
    return [part for part in compared if any(term.predicate in updated for term in terms(part))]


def variables(comparison: Comparison) -> list[str]:
    """In the order in which they first occur."""
    return list(dict.fromkeys(arg for term in terms(comparison) for arg in term.args if arg.startswith("?")))
