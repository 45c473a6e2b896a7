"""Checked PDDL as plain, picklable records. Names are lower case; variables start with `?`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from gnnattn.pddl import rationals
from gnnattn.pddl.rationals import Number


def form(*items: object) -> str:
    """A list in PDDL's notation."""
    words = (_word(item) for item in items)
    return f"({' '.join(words)})"


def _word(item: object) -> str:
    if isinstance(item, str) or not isinstance(item, Number | float):
        return str(item)
    return rationals.as_pddl(rationals.exact(item))


class Atom(NamedTuple):
    """A predicate (or `=`, or a function) applied to objects or variables."""

    predicate: str
    args: tuple[str, ...] = ()

    def __str__(self) -> str:
        return form(self.predicate, *self.args)


TOTAL_COST = Atom("total-cost")
TOTAL_TIME = Atom("total-time")  # Without durative actions, the number of steps.


class Parameter(NamedTuple):
    """A variable that ranges over the union of `types`."""

    name: str
    types: tuple[str, ...] = ("object",)

    def __str__(self) -> str:
        return f"{self.name} - {self.types[0] if len(self.types) == 1 else form('either', *self.types)}"


@dataclasses.dataclass(frozen=True)
class Not:
    body: Formula

    def __str__(self) -> str:
        return form("not", self.body)


@dataclasses.dataclass(frozen=True)
class And:
    parts: tuple[Formula, ...] = ()

    def __str__(self) -> str:
        return form("and", *self.parts)


@dataclasses.dataclass(frozen=True)
class Or:
    parts: tuple[Formula, ...] = ()

    def __str__(self) -> str:
        return form("or", *self.parts)


@dataclasses.dataclass(frozen=True)
class Exists:
    parameters: tuple[Parameter, ...]
    body: Formula

    def __str__(self) -> str:
        return form("exists", form(*self.parameters), self.body)


@dataclasses.dataclass(frozen=True)
class Forall:
    parameters: tuple[Parameter, ...]
    body: Formula

    def __str__(self) -> str:
        return form("forall", form(*self.parameters), self.body)


@dataclasses.dataclass(frozen=True)
class Operation:
    """Arithmetic: `+`, `-`, `*` or `/`. It has no value if an operand has none, or if it divides by zero."""

    operator: str
    left: Expression
    right: Expression

    def __str__(self) -> str:
        return form(self.operator, self.left, self.right)


Expression = Number | Atom | Operation


@dataclasses.dataclass(frozen=True)
class Comparison:
    """`<`, `<=`, `=`, `!=`, `>=` or `>`. It is false if a side has no value.

    The reader turns a negated one into its opposite, so that it is false then too.
    """

    operator: str
    left: Expression
    right: Expression

    def __str__(self) -> str:
        if self.operator == "!=":
            return form("not", form("=", self.left, self.right))
        return form(self.operator, self.left, self.right)


Formula = Atom | Comparison | Not | And | Or | Exists | Forall


@dataclasses.dataclass(frozen=True)
class Effect:
    """For all `parameters`, when `condition` holds, `atom` is added (`positive`) or deleted."""

    atom: Atom
    positive: bool
    parameters: tuple[Parameter, ...] = ()
    condition: Formula = And()


@dataclasses.dataclass(frozen=True)
class Update:
    """For all `parameters`, when `condition` holds: `assign`, `increase`, `decrease`, `scale-up` or `scale-down`."""

    operator: str
    term: Atom
    value: Expression
    parameters: tuple[Parameter, ...] = ()
    condition: Formula = And()

    def __str__(self) -> str:
        return form(self.operator, self.term, self.value)


@dataclasses.dataclass(frozen=True)
class Schema:
    """An action schema. It adds the sum of `cost`, expressions over static functions, to `total-cost`."""

    name: str
    parameters: tuple[Parameter, ...]
    precondition: Formula
    effects: tuple[Effect, ...]
    cost: tuple[Expression, ...] = ()
    updates: tuple[Update, ...] = ()


@dataclasses.dataclass(frozen=True)
class Axiom:
    """One rule of a derived predicate."""

    predicate: str
    parameters: tuple[Parameter, ...]
    body: Formula


@dataclasses.dataclass(frozen=True)
class Domain:
    """A domain.

    Attributes:
      source: the file that it came from, for messages.
      types: each type, `object` included, to all the types that it belongs to (itself and `object` too).
      constants: name to declared type.
      functions: the numeric functions. `total-cost` is not among them, unless it is more than a tally of `cost`.
    """

    name: str
    source: str
    types: Mapping[str, frozenset[str]]
    constants: Mapping[str, str]
    predicates: Mapping[str, tuple[Parameter, ...]]
    functions: Mapping[str, tuple[Parameter, ...]]
    schemas: tuple[Schema, ...]
    axioms: tuple[Axiom, ...]

    def __hash__(self) -> int:
        return hash((self.name, self.source))


@dataclasses.dataclass(frozen=True)
class GoalChoice:
    """The part of a goal that can be met in several ways.

    Attributes:
      condition: what must hold, as written.
      wanted: the atoms that some way needs true.
      unwanted: the atoms that some way needs false.
      named: the objects that `condition` names, none of which is interchangeable with another.
      compared: the ground comparisons that some way needs, but for `!=`, which points in no direction.
    """

    condition: Formula
    wanted: tuple[Atom, ...]
    unwanted: tuple[Atom, ...]
    named: frozenset[str]
    compared: tuple[Comparison, ...] = ()


@dataclasses.dataclass(frozen=True)
class Objective:
    """A problem's `:metric`, as written.

    Attributes:
      sign: 1 to minimise the expression, and −1 to maximise it.
      is_linear: whether it is, in the terms that actions change.
      initial_cost: the value of `total-cost` at the start.
    """

    expression: Expression
    sign: int
    is_linear: bool
    initial_cost: Number

    def starting_values(self, values: Mapping[Atom, Number]) -> dict[Atom, Number]:
        """A problem's `values`, with those of `total-cost` and `total-time`."""
        return {TOTAL_COST: self.initial_cost, TOTAL_TIME: 0, **values}


@dataclasses.dataclass(frozen=True)
class Problem:
    """A problem.

    Attributes:
      source: the file that it came from, for messages.
      objects: name to declared type. The domain's constants are among them, and come first.
      init: the true atoms, each once.
      values: the value of each ground function term, as an `int` or a `Fraction`.
      goal: atoms that must be true.
      negative_goal: atoms that must be false.
      metric: whether actions have costs. If not, every action costs 1.
      goal_choice: what else must hold, if the goal is more than a conjunction of literals and comparisons.
      numeric_goal: ground comparisons that must hold.
      weights: what the metric charges for raising a term by 1: `total-cost`, `total-time`, or an update's, as written.
        They make each schema's `costs.action_cost`.
      term_weights: the same for ground terms, where costs depend on the state or on which updates fire. An action then
        also costs each such term's weight times its change.
      has_plain_costs: whether a plan's cost is the sum of its actions', and those are fixed and never negative.
      objective: the `:metric`, if there is one.
    """

    name: str
    source: str
    objects: Mapping[str, str]
    init: tuple[Atom, ...]
    values: Mapping[Atom, Number]
    goal: tuple[Atom, ...]
    negative_goal: tuple[Atom, ...]
    metric: bool
    goal_choice: GoalChoice | None = None
    numeric_goal: tuple[Comparison, ...] = ()
    weights: Mapping[Atom, Number] = dataclasses.field(default_factory=lambda: {TOTAL_COST: 1})
    term_weights: Mapping[Atom, Number] = dataclasses.field(default_factory=dict)
    has_plain_costs: bool = True
    objective: Objective | None = None

    @property
    def shown_goal(self) -> tuple[Atom, ...]:
        """The goal atoms that a network is shown: those that must be true, and those of every way to meet a choice."""
        return self.goal + self.goal_choice.wanted if self.goal_choice else self.goal

    @property
    def shown_negative_goal(self) -> tuple[Atom, ...]:
        return self.negative_goal + self.goal_choice.unwanted if self.goal_choice else self.negative_goal

    def with_goal(self, goal: tuple[Atom, ...], negative_goal: tuple[Atom, ...] = ()) -> Problem:
        """The same problem with a conjunction of literals in place of its whole goal."""
        return dataclasses.replace(self, goal=goal, negative_goal=negative_goal, goal_choice=None, numeric_goal=())
