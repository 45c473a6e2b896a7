"""Reading a metric as weights: what it charges for raising each function term by 1.

What the searches make of a metric depends on its kind:

- Actions add fixed amounts, never negative. These are the costs, and the only kind that Fast Downward takes.
- An amount depends on the state or stands in `when` or `forall`, or `assign` or scaling changes the metric. Searches
  use each step's true cost, and relaxed plans the costs at the start. Steps that no goal needs stay if they pay.
- An action improves the metric. It counts as free. The default search then takes the best path near the plan by the
  true costs, and adds detours to such actions while they pay.
- It is not linear. A plan's cost is its whole final value, negated for `maximize`. Searches use its slopes near the
  initial values, and the default search keeps the changes that improve the true value.

For the last two, `label` gives no optimal cost. Improving a plan takes a counted amount of work, which `neighbourhood`
scales, so it ends even where a loop improves the metric without bound. A term that has no value at the start counts
from 0.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

from gnnattn.pddl import analysis, costs, expressions, rationals
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import (
    TOTAL_COST,
    TOTAL_TIME,
    Atom,
    Domain,
    Expression,
    Objective,
    Operation,
    Problem,
    Schema,
    Update,
)
from gnnattn.pddl.text import Fault, Node, show

Weights = dict[Atom, Number]


class _Linear(NamedTuple):
    weights: Weights
    constant: Number

    def times(self, factor: Number) -> _Linear:
        return _Linear({term: weight * factor for term, weight in self.weights.items()}, self.constant * factor)

    def plus(self, other: _Linear) -> _Linear:
        sums = {term: self.weights.get(term, 0) + weight for term, weight in other.weights.items()}
        return _Linear(self.weights | sums, self.constant + other.constant)


class MetricReader:
    """Gives a problem its metric. Whatever is refused is blamed on `node`, the `:metric` section."""

    def __init__(self, domain: Domain, problem: Problem, node: Node) -> None:
        self._domain = domain
        self._problem = problem
        self._node = node
        self._changing = expressions.updated_functions(domain) | {TOTAL_COST.predicate, TOTAL_TIME.predicate}

    def with_metric(self, expression: Expression, initial_cost: Number) -> Problem:
        """The problem with this metric.

        Args:
          expression: what is to be minimised or maximised.
          initial_cost: the value of `total-cost` at the start.
        """
        if self._node[1] not in ("minimize", "maximize"):
            raise Fault(f"expected minimize or maximize, found {show(self._node[1])}", self._node, 1)
        linear = self._linear(expression)
        objective = Objective(
            expression=expression,
            sign=1 if self._node[1] == "minimize" else -1,
            is_linear=linear is not None,
            initial_cost=initial_cost,
        )
        slopes = self._slopes(objective) if linear is None else linear.weights
        ground = {term: objective.sign * slope for term, slope in slopes.items() if slope}
        problem = dataclasses.replace(self._problem, objective=objective)
        if objective.is_linear and ground == {TOTAL_TIME: 1}:  # Which is as with no metric.
            return problem

        weights = self._as_written(ground)
        term_weights = {}
        if weights is None:
            weights = {term: ground[term] for term in (TOTAL_COST, TOTAL_TIME) if term in ground}
            term_weights = {term: weight for term, weight in ground.items() if term.predicate in self._domain.functions}
            weights = {term: weight for term, weight in weights.items() if term not in term_weights}
        problem = dataclasses.replace(problem, metric=True, weights=weights, term_weights=term_weights)
        is_plain = objective.is_linear and not term_weights and not costs.any_gains(self._domain, problem)
        return dataclasses.replace(problem, has_plain_costs=is_plain)

    def _linear(self, expression: Expression) -> _Linear | None:
        """None if it is not linear."""
        if isinstance(expression, Atom):
            if expression.predicate in self._changing:
                return _Linear({expression: 1}, 0)
            if expression not in self._problem.values:
                raise Fault(f"the metric has no value: :init gives none to {show(str(expression))}", self._node)
            return _Linear({}, self._problem.values[expression])
        if not isinstance(expression, Operation):
            return _Linear({}, expression)
        left = self._linear(expression.left)
        right = self._linear(expression.right)
        if expression.operator == "/" and right == _Linear({}, 0):
            raise Fault(f"the metric has no value: {show(str(expression))} divides by zero", self._node)
        if left is None or right is None:
            return None
        if expression.operator in "+-":
            return left.plus(right.times(1 if expression.operator == "+" else -1))
        if expression.operator == "*" and not left.weights:
            return right.times(left.constant)
        if right.weights:
            return None
        return left.times(right.constant if expression.operator == "*" else rationals.divide(1, right.constant))

    def _slopes(self, objective: Objective) -> Weights:
        """Those of a metric that is not linear, between 1 and 2 above the initial values, as many of those are 0."""
        near = objective.starting_values(self._problem.values)
        changing = {term: None for term in expressions.terms(objective.expression) if term.predicate in self._changing}
        near |= {term: near.get(term, 0) + 1 for term in changing}
        slopes = {term: expressions.slope(objective.expression, term, near) for term in changing}
        return {term: slope for term, slope in slopes.items() if slope is not None}

    def _as_written(self, ground: Mapping[Atom, Number]) -> Weights | None:
        """The weight of each update's term, if every action's cost is one static expression."""
        found = {term: ground[term] for term in (TOTAL_COST, TOTAL_TIME) if term in ground}
        for schema in self._domain.schemas:
            for update in schema.updates:
                weights = self._weights_of(schema, update, ground)
                if any(weights) and not expressions.adds_a_fixed_amount(update, self._changing):
                    return None
                if len(weights | {found.setdefault(update.term, max(weights))}) > 1:
                    return None
        return {term: weight for term, weight in found.items() if weight}

    def _weights_of(self, schema: Schema, update: Update, ground: Mapping[Atom, Number]) -> set[Number]:
        """Those of the terms that an update may change."""
        variables = [p for p in (*schema.parameters, *update.parameters) if p.name in update.term.args]
        ranges = {p.name: set(analysis.objects_of(p.types, self._domain, self._problem.objects)) for p in variables}
        weights = []
        for term, weight in ground.items():
            binding = {variable: name for variable, name in zip(update.term.args, term.args) if variable in ranges}
            is_typed = all(name in ranges[variable] for variable, name in binding.items())
            if is_typed and expressions.ground_term(update.term, binding) == term:
                weights.append(weight)
        has_others = len(weights) < math.prod(map(len, ranges.values()))
        return {*weights, 0} if has_others or not weights else set(weights)
