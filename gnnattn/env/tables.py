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
OPERATORS = ("+", "-", "*", "/", "compare", "negate", "absolute")  # A comparison is l − r, where only the sign counts.
# A number's accuracy: its fraction is exact; only its float is of use, and has the right sign; or not even that.
EXACT, ROUNDED, LOST = range(3)
ADDS, ASSIGNS, SCALES = range(3)  # The kinds of update.
LESS = 1
EQUAL = 2
GREATER = 4
# The flags of a fact in a goal, beside `shown.WANTED` and `shown.UNWANTED`: it must be true, or false.
REQUIRED = 8
FORBIDDEN = 16

_Tree = TypeVar("_Tree")


class Rationals(NamedTuple):
    """Numbers as fractions, which need not be in lowest terms. One that is not `EXACT`, or has no value, is 0/1."""

    values: Array  # As floats, and NaN for no value.
    numerators: Array
    denominators: Array
    accuracy: Array


class Actions(NamedTuple):
    rows: Array  # [A, 1 + arity] the schema and the arguments, each plus 1.
    exists: Array  # [A] false for padding.
    precondition: Array  # [A, width] literals, without those of `comparisons`.
    comparisons: Array  # [A, width] the literals of the numeric preconditions that have margins.
    cost: Array  # [A] the part that is the same in every state.
    cost_register: Array  # [A] where a network reads the whole cost; or of length 0, if that part is all.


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
    kind: Array  # `ADDS`, `ASSIGNS` or `SCALES`.
    weight: Array  # What the metric charges for raising the term by 1, beyond `Actions.cost`.
    rise: Array  # The register of how much it raises the term, if that has a weight.
    group: Array  # Shared by an action's updates of one term.
    turn: Array  # Its place in the group.
    turns: Array  # As long as the largest group.


class Operations(NamedTuple):
    operator: Array  # A place in `OPERATORS`.
    left: Array
    right: Array
    result: Array
    passes: Array  # As long as the deepest expression.
    denominator: Array  # [1] the one that fractions share where they can. Empty if all numbers stay whole.

    @property
    def has_fractions(self) -> bool:
        return bool(len(self.denominator))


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
      facts, numbers, goal: [F], [V] and [F], at the start.
      basic: [F] the facts that only an effect can change.
      fluent: [V] the registers that only an update can change.
      hindsight: [F] the atoms that a relabelled goal may have.
    """

    atoms: Array
    facts: Array
    numbers: Rationals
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
