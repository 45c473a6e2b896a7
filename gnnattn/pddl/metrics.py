"""Reading a metric, and checking that it amounts to action costs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from gnnattn.pddl import analysis, expressions
from gnnattn.pddl.syntax import TOTAL_COST, TOTAL_TIME, Atom, Domain, Expression, Operation, Schema, Update
from gnnattn.pddl.text import Fault, Node, show


class _Linear(NamedTuple):
    weights: dict[Atom, float]
    constant: float

    def times(self, factor: float) -> _Linear:
        return _Linear({term: weight * factor for term, weight in self.weights.items()}, self.constant * factor)

    def plus(self, other: _Linear) -> _Linear:
        sums = {term: self.weights.get(term, 0.0) + weight for term, weight in other.weights.items()}
        return _Linear(self.weights | sums, self.constant + other.constant)


class MetricReader:
    """Finds the `weights` of a problem. Whatever is refused is blamed on `node`, the `:metric` section."""

    def __init__(self, domain: Domain, objects: Mapping[str, str], values: Mapping[Atom, float], node: Node) -> None:
        self._domain, self._objects, self._values, self._node = domain, objects, values, node
        self._changing = expressions.updated_functions(domain)

    def weights(self, metric: Expression) -> dict[Atom, float]:
        if self._node[1] not in ("minimize", "maximize"):
            raise Fault(f"expected minimize or maximize, found {show(self._node[1])}", self._node, 1)
        linear = self._linear(metric).times(1 if self._node[1] == "minimize" else -1)
        if not all(map(math.isfinite, [*linear.weights.values(), linear.constant])):
            raise Fault("the metric has no value: its numbers are too large", self._node)
        ground = {term: weight for term, weight in linear.weights.items() if weight}
        found = {term: ground[term] for term in (TOTAL_COST, TOTAL_TIME) if term in ground}
        for schema in self._domain.schemas:
            for update in schema.updates:
                weights = self._weights_of(schema, update, ground)
                if any(weights):
                    self._check(schema, update)
                if len(weights | {found.setdefault(update.term, max(weights))}) > 1:
                    raise self._refusal(f"metrics that weigh the terms of {update.term.predicate} unequally", schema)
        return {term: weight for term, weight in found.items() if weight}

    def _linear(self, expression: Expression) -> _Linear:
        if isinstance(expression, Atom):
            if expression in (TOTAL_COST, TOTAL_TIME) or expression.predicate in self._changing:
                return _Linear({expression: 1.0}, 0.0)
            if expression not in self._values:
                raise Fault(f"the metric has no value: :init gives none to {show(str(expression))}", self._node)
            return _Linear({}, self._values[expression])
        if not isinstance(expression, Operation):
            return _Linear({}, expression)
        left, right = self._linear(expression.left), self._linear(expression.right)
        if expression.operator in "+-":
            return left.plus(right.times(1 if expression.operator == "+" else -1))
        if expression.operator == "*" and not left.weights:
            return right.times(left.constant)
        if right.weights:
            raise Fault(f"metrics that are not linear are not supported: {show(str(expression))}", self._node)
        if expression.operator == "/" and not right.constant:
            raise Fault(f"the metric has no value: {show(str(expression))} divides by zero", self._node)
        return left.times(right.constant if expression.operator == "*" else 1 / right.constant)

    def _weights_of(self, schema: Schema, update: Update, ground: Mapping[Atom, float]) -> set[float]:
        """Those of the terms that an update may change."""
        if all(term.predicate != update.term.predicate for term in ground):
            return {0.0}
        variables = [p for p in (*schema.parameters, *update.parameters) if p.name in update.term.args]
        ranges = [analysis.objects_of(p.types, self._domain, self._objects) for p in variables]
        bindings = (dict(zip((p.name for p in variables), choice)) for choice in itertools.product(*ranges))
        terms = (expressions.ground_term(update.term, binding) for binding in bindings)
        return {ground.get(term, 0.0) for term in itertools.islice(terms, len(ground) + 1)} or {0.0}

    def _check(self, schema: Schema, update: Update) -> None:
        if update.operator not in expressions.ADDITIVE:
            raise self._refusal(f"metrics over what {update.operator} changes", schema, update)
        if not expressions.is_unconditional(update):
            raise self._refusal("costs inside when or forall", schema, update)
        if any(term.predicate in self._changing for term in expressions.terms(update.value)):
            raise self._refusal("costs that depend on the state", schema, update)

    def _refusal(self, feature: str, schema: Schema, update: Update | None = None) -> Fault:
        place = f"action {show(schema.name)} of {self._domain.source}"
        culprit = f"{show(str(update))} in {place}" if update else f"see {place}"
        return Fault(f"{feature} are not supported: {culprit}; without the :metric, every action costs 1", self._node)
