"""A ground task as arrays. Zeros are harmless in all of them, so tasks of any size are padded alike.

A fact is an atom, a comparison or a whole condition. A literal is twice a fact, plus 1 for its negation. A register
holds a function term's value, a constant, or the result of an operation; NaN stands for no value.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from gnnattn.data.batch import Array

ALWAYS, NEVER = 0, 1  # The first two facts.
TRUE, FALSE = 0, 1  # The literals of `ALWAYS`.
ZERO, UNDEFINED = 0, 1  # The first two registers.
OPERATORS = ("+", "-", "*", "/", "compare", "distance")  # The last two: l − r to nine decimals, and |l − r|.
LESS, EQUAL, GREATER = 1, 2, 4
# The flags of a fact in a goal: a network is shown it as one to make true, or false; and it must be true, or false.
WANTED, UNWANTED, REQUIRED, FORBIDDEN = 2, 4, 8, 16

_Tree = TypeVar("_Tree")


class Actions(NamedTuple):
    rows: Array  # [A, 1 + arity] the schema and the arguments, each plus 1.
    exists: Array  # [A] false for padding.
    precondition: Array  # [A, width] literals, without those of `comparisons`.
    comparisons: Array  # [A, width] the literals of the numeric preconditions that have margins.
    cost: Array  # [A]


class Spans(NamedTuple):
    """Which rows of a table belong to each action."""

    start: Array  # [A]
    length: Array  # [A]
    window: Array  # As long as the longest span.


class Effects(NamedTuple):
    spans: Spans
    condition: Array  # A literal.
    literal: Array  # What becomes true.


class Updates(NamedTuple):
    spans: Spans
    action: Array
    condition: Array  # A literal.
    term: Array  # The register that changes, or `ZERO` for a tally, which keeps its value.
    result: Array  # The register of the term's next value, if no other update of it fires.
    change: Array  # The register of what an increase or a decrease adds.
    exclusive: Array  # Whether it is neither of those, so that no other update of its term may fire.
    group: Array  # Shared by an action's updates of one term.


class Operations(NamedTuple):
    operator: Array  # A place in `OPERATORS`.
    left: Array
    right: Array
    result: Array
    passes: Array  # As long as the deepest expression.


class Comparisons(NamedTuple):
    fact: Array
    difference: Array  # The register of l − r.
    signs: Array  # Those of `LESS`, `EQUAL` and `GREATER` that make it true.


class Rules(NamedTuple):
    head: Array  # [R] a fact.
    body: Array  # [R, width] literals.
    level: Array  # [R] a rule reads the heads of lower levels, and if its level is recursive, of its own.
    recursive: Array  # [levels]


class Tables(NamedTuple):
    """The dynamics of one task, with F facts and V registers.

    Attributes:
      atoms: [F, 1 + arity] for a fact that is an atom of the domain, its row plus 1; otherwise zeros.
      facts, values, goal: [F], [V] and [F], at the start.
      basic: [F] the facts that only an effect can change.
      fluent: [V] the registers that only an update can change.
      hindsight: [F] the atoms that a relabelled goal may have.
    """

    atoms: Array
    facts: Array
    values: Array
    goal: Array
    basic: Array
    fluent: Array
    hindsight: Array
    actions: Actions
    effects: Effects
    updates: Updates
    operations: Operations
    comparisons: Comparisons
    rules: Rules


def stack(trees: Sequence[_Tree]) -> _Tree:
    """Records of one kind as one record with a leading axis, each array padded with zeros to the largest shape."""
    return jax.tree.map(lambda *arrays: _padded(arrays, np.max([np.shape(x) for x in arrays], axis=0)), *trees)


def _padded(arrays: Sequence[np.ndarray], shape: np.ndarray) -> np.ndarray:
    stacked = np.zeros((len(arrays), *map(int, shape)), np.asarray(arrays[0]).dtype)
    for i, array in enumerate(arrays):
        stacked[(slice(i, i + 1), *map(slice, np.shape(array)))] = array
    return stacked
