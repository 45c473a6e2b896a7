"""A task in numbers, as the compiled engine reads it: conditions are disjunctions of conjunctions, and the rest rules.

A term is a parameter's position, or the complement (`~`) of an object.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gnnattn.pddl.rationals import Number

EQUALITY = -1


class Symbol(NamedTuple):
    """A predicate or a function. It is fluent if its atoms or values belong to the state, as derived atoms do."""

    arity: int
    fluent: bool


class Literal(NamedTuple):
    """A predicate or `EQUALITY`, applied to terms."""

    symbol: int
    terms: list[int]
    positive: bool = True


class Term(NamedTuple):
    function: int
    terms: list[int]


class Operation(NamedTuple):
    operator: str
    left: Expression
    right: Expression


Expression = Number | Term | Operation


class Test(NamedTuple):
    """A comparison, which is false if a side has no value; or without `positive`, that it is false."""

    operator: str
    left: Expression
    right: Expression
    positive: bool = True


class Case(NamedTuple):
    """A conjunction."""

    literals: list[Literal]
    tests: list[Test]


class Condition(NamedTuple):
    """It holds for the objects, one of each parameter's, that meet any of the cases."""

    parameters: list[np.ndarray]
    cases: list[Case]


class Update(NamedTuple):
    """One of a function that is not fluent changes nothing, but must have a result."""

    operator: str
    term: Term
    value: Expression


class Effect(NamedTuple):
    """The condition's parameters begin with those of the action."""

    condition: Condition
    literals: list[Literal]
    updates: list[Update]


class Schema(NamedTuple):
    """An action schema.

    Attributes:
      comparisons: `expressions.fluent_preconditions`, which `precondition` leaves out.
      effects: the first is unconditional.
      cost: `costs.action_cost`. The precondition makes sure that it has a value.
    """

    precondition: Condition
    comparisons: list[Test]
    effects: list[Effect]
    cost: Expression


class Axiom(NamedTuple):
    """The body has one case."""

    head: Literal
    body: Condition


class Stratum(NamedTuple):
    """The rules of some predicates that depend on one another, and otherwise only on earlier strata.

    Attributes:
      stage: 0 if it is the same in every state, 2 if only the goal needs it, and otherwise 1.
    """

    rules: list[Axiom]
    stage: int


class Program(NamedTuple):
    """A whole task but for the literals and comparisons of its goal.

    Attributes:
      predicates: `sorted(domain.predicates)`, which are the `visible` ones, and then those that rules need.
      functions: `sorted(domain.functions)`.
      strata: by stage, and in the order of evaluation.
      choice: the nullary predicate that stands for the problem's `goal_choice`, or -1.
      twins_needed: as `symmetry.twins_needed` gives them.
      statics, init: the rows of the static atoms, and of the fluent ones at the start.
      terms, values: the rows of the function terms that have a value at the start, and those values.
      weighted, weights: the same for the problem's `term_weights`.
    """

    predicates: list[Symbol]
    visible: int
    functions: list[Symbol]
    schemas: list[Schema]
    strata: list[Stratum]
    choice: int
    twins_needed: np.ndarray
    statics: np.ndarray
    init: np.ndarray
    terms: np.ndarray
    values: list[Number]
    weighted: np.ndarray
    weights: list[Number]


class Instances(NamedTuple):
    """The arguments, as tables [count, parameters], of all that the delete relaxation reaches.

    It takes every negated fluent atom and every comparison of fluents to be possible.

    Attributes:
      actions: for each schema.
      effects: for each schema, for each of its effects but the first.
      rules: for each stratum's rules in turn.
    """

    actions: list[np.ndarray]
    effects: list[list[np.ndarray]]
    rules: list[np.ndarray]
