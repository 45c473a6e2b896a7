"""Checked PDDL as plain, picklable records. Names are lower case; variables start with `?`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple


class Atom(NamedTuple):
    """A predicate (or `=`, or a cost function) applied to objects or variables."""

    predicate: str
    args: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"({' '.join((self.predicate, *self.args))})"


class Parameter(NamedTuple):
    """A variable that ranges over the union of `types`."""

    name: str
    types: tuple[str, ...] = ("object",)


@dataclasses.dataclass(frozen=True)
class Not:
    body: Formula


@dataclasses.dataclass(frozen=True)
class And:
    parts: tuple[Formula, ...] = ()


@dataclasses.dataclass(frozen=True)
class Or:
    parts: tuple[Formula, ...] = ()


@dataclasses.dataclass(frozen=True)
class Exists:
    parameters: tuple[Parameter, ...]
    body: Formula


@dataclasses.dataclass(frozen=True)
class Forall:
    parameters: tuple[Parameter, ...]
    body: Formula


Formula = Atom | Not | And | Or | Exists | Forall


@dataclasses.dataclass(frozen=True)
class Effect:
    """For all `parameters`, when `condition` holds, `atom` is added (`positive`) or deleted."""

    atom: Atom
    positive: bool
    parameters: tuple[Parameter, ...] = ()
    condition: Formula = And()


@dataclasses.dataclass(frozen=True)
class Schema:
    """An action schema. It adds the sum of `cost`, numbers and static function terms, to `total-cost`."""

    name: str
    parameters: tuple[Parameter, ...]
    precondition: Formula
    effects: tuple[Effect, ...]
    cost: tuple[float | Atom, ...] = ()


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
      functions: the static functions that action costs may use; `total-cost` is not among them.
    """

    name: str
    source: str
    types: Mapping[str, frozenset[str]]
    constants: Mapping[str, str]
    predicates: Mapping[str, tuple[Parameter, ...]]
    functions: Mapping[str, tuple[Parameter, ...]]
    schemas: tuple[Schema, ...]
    axioms: tuple[Axiom, ...]


@dataclasses.dataclass(frozen=True)
class Problem:
    """A problem.

    Attributes:
      source: the file that it came from, for messages.
      objects: name to declared type. The domain's constants are among them, and come first.
      init: the true atoms, each once.
      values: the value of each ground function term.
      goal: atoms that must be true.
      negative_goal: atoms that must be false.
      metric: whether `total-cost` is minimised. If not, every action costs 1.
    """

    name: str
    source: str
    objects: Mapping[str, str]
    init: tuple[Atom, ...]
    values: Mapping[Atom, float]
    goal: tuple[Atom, ...]
    negative_goal: tuple[Atom, ...]
    metric: bool
