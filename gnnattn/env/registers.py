"""Ground numeric expressions, as registers and the operations between them. Static parts are computed here."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import numpy as np

from gnnattn.env import columns
from gnnattn.env.columns import INTEGERS, Columns, Index
from gnnattn.env.constants import NO_VALUE, Constants, distinct_pairs
from gnnattn.env.tables import EXACT, OPERATORS, ROUNDED, UNDEFINED, ZERO, Operations, Rationals
from gnnattn.pddl import rationals
from gnnattn.pddl.rationals import Number
from gnnattn.planning.program import Expression, Operation, Program, Term, Test


class Registers:
    """Gives out registers. `arguments` is a table of the objects that fill an expression's parameters.

    Attributes:
      terms: the rows of the fluent terms that can have a value.
      of_terms: their registers.
      static: the values of static expressions.
    """

    def __init__(self, program: Program, terms: np.ndarray, values: Sequence[Number | None]) -> None:
        """`values` are those of `terms` at the start."""
        self._program = program
        self.static = Constants(program)
        self._registers = Columns(start=INTEGERS, depth=INTEGERS)  # The first is a place in `static`.
        self._operations = Columns(operator=INTEGERS, left=INTEGERS, right=INTEGERS, result=INTEGERS)
        self._registers.add(2, start=self.static.places([0, None]), depth=0)
        self.terms = terms
        self.of_terms = self._registers.add(len(terms), start=self.static.places(values), depth=0)
        self._fluent = Index(terms)

    def is_static(self, expression: Expression | Test) -> bool:
        if isinstance(expression, Operation | Test):
            return self.is_static(expression.left) and self.is_static(expression.right)
        return not (isinstance(expression, Term) and self._program.functions[expression.function].fluent)

    def blank(self, count: int) -> np.ndarray:
        """Registers that no operation writes."""
        return self._registers.add(count, start=NO_VALUE, depth=0)

    def constants(self, values: np.ndarray) -> np.ndarray:
        """Registers that hold some floats."""
        distinct, inverse = np.unique(values, return_inverse=True)
        return self._holding(self.static.places(None if np.isnan(x) else rationals.exact(x) for x in distinct))[inverse]

    def _holding(self, places: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(places, return_inverse=True)
        return self._registers.add(len(distinct), start=distinct, depth=0)[inverse]

    def of(self, expression: Expression, arguments: np.ndarray) -> np.ndarray:
        """The registers that hold an expression's values."""
        if self.is_static(expression):
            return self._holding(self.static.of(expression, arguments))
        if isinstance(expression, Term):
            return np.append(self.of_terms, UNDEFINED)[self._fluent(columns.ground(*expression, arguments))]
        assert isinstance(expression, Operation)
        left, right = (self.of(side, arguments) for side in (expression.left, expression.right))
        return self.operation(expression.operator, left, right)

    def operation(self, operator: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The registers of its results."""
        left, right, inverse = distinct_pairs(left, right)
        depths = self._registers["depth"]
        results = self._registers.add(len(left), start=NO_VALUE, depth=1 + np.maximum(depths[left], depths[right]))
        self._operations.add(len(left), operator=OPERATORS.index(operator), left=left, right=right, result=results)
        return results[inverse]

    def negated(self, registers: np.ndarray) -> np.ndarray:
        return self.operation("negate", registers, np.full_like(registers, ZERO))

    def static_signs(self, test: Test, arguments: np.ndarray) -> np.ndarray:
        """Those of a static comparison's l − r, or NaN."""
        return self.static.signs(self.static.of(Operation("-", test.left, test.right), arguments))

    def differences(self, test: Test, arguments: np.ndarray) -> np.ndarray:
        """The registers of a comparison's l − r."""
        if self.is_static(test):
            return self.of(Operation("-", test.left, test.right), arguments)
        return self.operation("compare", self.of(test.left, arguments), self.of(test.right, arguments))

    def margins(self, test: Test, arguments: np.ndarray) -> np.ndarray:
        """The registers of a comparison's margin, as `planning.numbers` defines it."""
        differences = self.differences(test, arguments)
        if test.operator in ("=", "!="):
            differences = self.operation("absolute", differences, np.full_like(differences, ZERO))
        return self.negated(differences) if test.operator in ("<", "<=", "=") else differences

    def starting_values(self) -> list[Number]:
        """The distinct values that registers have before any operation."""
        numbers = (self.static.numbers[place] for place in np.unique(self._registers["start"]))
        return [number for number in numbers if number is not None]

    def tables(self, amounts: np.ndarray) -> tuple[Rationals, np.ndarray, Operations]:
        """The `numbers`, `fluent` and `operations` of `Tables`. `amounts` are the registers that updates read."""
        starts = self._registers["start"]
        operations = self._operations.arrays()
        operands = np.concatenate([operations["left"], operations["right"], self.of_terms, amounts])
        read = [self.static.numbers[place] for place in np.unique(starts[operands])]
        shared = math.lcm(*(number.denominator for number in read if number is not None))
        has_fractions = shared > 1 or OPERATORS.index("/") in operations["operator"]
        shared = shared if _fits(shared) else 1

        places, inverse = np.unique(starts, return_inverse=True)
        fractions = np.array([_fraction(self.static.numbers[place], shared) for place in places], np.int64)[inverse]
        numbers = Rationals(
            values=self.static.floats(places)[inverse],
            numerators=fractions[:, 0],
            denominators=fractions[:, 1],
            accuracy=fractions[:, 2].astype(np.uint8),
        )
        fluent = np.isin(np.arange(len(starts)), self.of_terms)
        passes = np.zeros(self._registers["depth"].max(), bool)
        denominator = np.full(int(has_fractions), shared, np.int64)
        return numbers, fluent, Operations(**operations, passes=passes, denominator=denominator)


def _fits(number: Number) -> bool:
    return rationals.bit_length(number) < np.iinfo(jax.dtypes.canonicalize_dtype(int)).bits


def _fraction(number: Number | None, shared: int) -> tuple[int, int, int]:
    """The numerator, denominator and accuracy of a number on the device, if possible over the `shared` denominator."""
    if number is None:
        return 0, 1, EXACT
    if not _fits(number):
        return 0, 1, ROUNDED
    scaled = number * shared
    if number.denominator > 1 and scaled.denominator == 1 and _fits(scaled):
        return scaled.numerator, shared, EXACT
    return number.numerator, number.denominator, EXACT
