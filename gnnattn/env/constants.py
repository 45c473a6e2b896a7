"""The exact values of ground static expressions, on the host."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gnnattn.env import columns
from gnnattn.env.columns import Index
from gnnattn.pddl import expressions, rationals
from gnnattn.pddl.rationals import Number
from gnnattn.planning.program import Expression, Operation, Program, Term

NO_VALUE = 0  # The place of None.


def distinct_pairs(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of two arrays of places, as two arrays; and where among them each given pair is."""
    _, firsts, inverse = np.unique(left.astype(np.int64) << 32 | right, return_index=True, return_inverse=True)
    return left[firsts], right[firsts], inverse


class Constants:
    """Lists numbers once each, so that arrays can hold their places.

    Attributes:
      numbers: the list.
    """

    def __init__(self, program: Program) -> None:
        self.numbers: list[Number | None] = [None]
        self._places: dict[Number | None, int] = {None: NO_VALUE}
        self._terms = Index(program.terms)
        self._of_terms = self.places([*program.values, None])

    def places(self, numbers: Iterable[Number | None]) -> np.ndarray:
        found = []
        for number in numbers:
            found.append(self._places.setdefault(number, len(self.numbers)))
            if found[-1] == len(self.numbers):
                self.numbers.append(number)
        return np.array(found, np.int64)

    def of(self, expression: Expression, arguments: np.ndarray) -> np.ndarray:
        """The places of a static expression's values, for each row of objects that fill its parameters."""
        if isinstance(expression, Term):
            return self._of_terms[self._terms(columns.ground(*expression, arguments))]
        if not isinstance(expression, Operation):
            return self.places([expression]).repeat(len(arguments))
        left, right, inverse = distinct_pairs(self.of(expression.left, arguments), self.of(expression.right, arguments))
        results = [
            expressions.operate(expression.operator, self.numbers[a], self.numbers[b]) for a, b in zip(left, right)
        ]
        return self.places(results)[inverse]

    def floats(self, places: np.ndarray) -> np.ndarray:
        """The nearest, or NaN."""
        distinct, inverse = np.unique(places, return_inverse=True)
        return np.array([rationals.to_float(self.numbers[place]) for place in distinct], np.float64)[inverse]

    def signs(self, places: np.ndarray) -> np.ndarray:
        """−1, 0, 1 or NaN."""
        distinct, inverse = np.unique(places, return_inverse=True)
        numbers = [self.numbers[place] for place in distinct]
        return np.array([np.nan if x is None else (x > 0) - (x < 0) for x in numbers], np.float64)[inverse]
