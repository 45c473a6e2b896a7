"""Actions that no plan needs, such as taking a picture that no goal asks for (Nebel, Dimopoulos and Koehler, 1997).

A schema is *final* if no action reads the atoms that it adds, and all its other effects can only hinder. Leaving one of
its actions out of a plan then costs nothing, unless that action adds an open goal.
"""

from __future__ import annotations

from collections.abc import Iterator

from gnnattn.pddl import analysis, expressions
from gnnattn.pddl.syntax import Atom, Comparison, Expression, Operation, Schema
from gnnattn.planning import numbers, strips
from gnnattn.planning.quantities import VALUE
from gnnattn.planning.task import Task

_GREATER_SIDE = {">": "left", ">=": "left", "<": "right", "<=": "right"}


class Relevance:
    """Tells the actions that a task may need from those that it cannot."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._final = set(final_schemas(task))

    def is_needless(self, state: int, action: int) -> bool:
        """Whether an applicable action is final, and achieves no goal."""
        task = self._task
        if not self._final or task.action_rows([action])[0, 0] not in self._final:
            return False
        achieved = task.open_goals(state) & ~task.open_goals(task.apply(state, action))
        return not achieved.any()


def final_schemas(task: Task) -> Iterator[int]:
    """Their numbers. There are none unless every effect is plain, and no action can lower a plan's cost."""
    schemas = task.domain.schemas
    if task.domain.axioms or task.goal_choice or not task.has_plain_costs or not all(map(_is_plain, schemas)):
        return
    signed = [signed for schema in schemas for signed in strips.literals(schema.precondition)]
    read = {atom.predicate for atom, _ in signed}
    wanted_false = {atom.predicate for atom, is_true in signed if not is_true}
    wanted_false |= {task.predicates[predicate] for predicate in task.required[1][:, 0].tolist()}
    for number, schema in enumerate(schemas):
        added = {effect.atom.predicate for effect in schema.effects if effect.positive}
        deleted = {effect.atom.predicate for effect in schema.effects if not effect.positive}
        if added.isdisjoint(read) and deleted.isdisjoint(wanted_false) and _only_uses_stocks_up(task, schema):
            yield number


def _is_plain(schema: Schema) -> bool:
    """Whether its precondition has only literals and comparisons, and no effect has a condition or a quantifier."""
    conjuncts = analysis.conjuncts(schema.precondition)
    comparisons = sum(isinstance(conjunct, Comparison) for conjunct in conjuncts)
    has_plain_precondition = len(strips.literals(schema.precondition)) + comparisons == len(conjuncts)
    has_plain_updates = all(map(expressions.is_unconditional, schema.updates))
    return has_plain_precondition and strips.has_plain_effects(schema) and has_plain_updates


def _only_uses_stocks_up(task: Task, schema: Schema) -> bool:
    return all(
        update.operator == "decrease" and _is_never_negative(task, update.value) and _is_stock(task, update.term)
        for update in schema.updates
    )


def _is_never_negative(task: Task, amount: Expression) -> bool:
    if isinstance(amount, Operation):
        return False
    if not isinstance(amount, Atom):
        return amount >= 0
    if amount.predicate in expressions.updated_functions(task.domain):
        return False
    quantities = [quantity.name for quantity in numbers.quantities(task.domain)]
    static = task.instance.numbers
    return bool((static.values[static.rows[:, 0] == quantities.index(VALUE + amount.predicate)] >= 0).all())


def _is_stock(task: Task, stock: Atom) -> bool:
    """Whether more of a function is never worse: it is read only as the whole greater side of comparisons."""

    def is_in(expression: Expression) -> bool:
        return any(term.predicate == stock.predicate for term in expressions.terms(expression))

    comparisons = list(task.numeric_goal)
    for schema in task.domain.schemas:
        comparisons += expressions.comparisons(schema.precondition)
        for update in schema.updates:
            is_scaled = update.term.predicate == stock.predicate and update.operator.startswith("scale")
            if is_scaled or is_in(update.value):
                return False
    for comparison in comparisons:
        for name, side in (("left", comparison.left), ("right", comparison.right)):
            if is_in(side) and not (isinstance(side, Atom) and _GREATER_SIDE.get(comparison.operator) == name):
                return False
    return True
