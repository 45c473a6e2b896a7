"""Ground numeric expressions, as registers and the operations between them. Static parts are computed here."""

from __future__ import annotations

import numpy as np

from gnnattn.env import columns
from gnnattn.env.columns import FLOATS, INTEGERS, Columns, Index
from gnnattn.env.tables import OPERATORS, UNDEFINED, ZERO, Operations
from gnnattn.pddl import expressions
from gnnattn.planning.program import Expression, Operation, Program, Term, Test

_ON_HOST = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_tidy = np.vectorize(expressions.tidy, [float])


class Registers:
    """Gives out registers. `arguments` is a table of the objects that fill an expression's parameters.

    Attributes:
      terms: the rows of the fluent terms that can have a value.
      of_terms: their registers.
    """

    def __init__(self, program: Program, terms: np.ndarray, values: np.ndarray) -> None:
        """`values` are those of `terms` at the start."""
        self._program, self._static = program, Index(program.terms)
        self._registers = Columns(value=FLOATS, depth=INTEGERS)
        self._operations = Columns(operator=INTEGERS, left=INTEGERS, right=INTEGERS, result=INTEGERS)
        self._registers.add(2, value=[0.0, np.nan], depth=0)
        self.terms, self.of_terms = terms, self._registers.add(len(terms), value=values, depth=0)
        self._fluent = Index(terms)

    def is_static(self, expression: Expression | Test) -> bool:
        if isinstance(expression, Operation | Test):
            return self.is_static(expression.left) and self.is_static(expression.right)
        return not (isinstance(expression, Term) and self._program.functions[expression.function].fluent)

    def computed(self, expression: Expression, arguments: np.ndarray) -> np.ndarray:
        """The values of a static expression."""
        if isinstance(expression, Term):
            return np.append(self._program.values, np.nan)[self._static(columns.ground(*expression, arguments))]
        if not isinstance(expression, Operation):
            return np.full(len(arguments), expression)
        left, right = (self.computed(side, arguments) for side in (expression.left, expression.right))
        with np.errstate(all="ignore"):
            results = _ON_HOST[expression.operator](left, right)
        return np.where(np.isfinite(results), results, np.nan)

    def constants(self, values: np.ndarray) -> np.ndarray:
        values, places = np.unique(values, return_inverse=True)
        return self._registers.add(len(values), value=values, depth=0)[places]

    def of(self, expression: Expression, arguments: np.ndarray) -> np.ndarray:
        """The registers that hold an expression's values."""
        if self.is_static(expression):
            return self.constants(self.computed(expression, arguments))
        if isinstance(expression, Term):
            return np.append(self.of_terms, UNDEFINED)[self._fluent(columns.ground(*expression, arguments))]
        assert isinstance(expression, Operation)
        left, right = (self.of(side, arguments) for side in (expression.left, expression.right))
        return self.operation(expression.operator, left, right)

    def operation(self, operator: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The registers of its results."""
        _, firsts, places = np.unique(left.astype(np.int64) << 32 | right, return_index=True, return_inverse=True)
        left, right, depths = left[firsts], right[firsts], self._registers["depth"]
        results = self._registers.add(len(firsts), value=np.nan, depth=1 + np.maximum(depths[left], depths[right]))
        self._operations.add(len(firsts), operator=OPERATORS.index(operator), left=left, right=right, result=results)
        return results[places]

    def negated(self, registers: np.ndarray) -> np.ndarray:
        return self.operation("-", np.full_like(registers, ZERO), registers)

    def static_differences(self, test: Test, arguments: np.ndarray) -> np.ndarray:
        """The values of a static comparison's l − r, as the host has them."""
        with np.errstate(all="ignore"):
            left, right = (_tidy(self.computed(side, arguments)) for side in (test.left, test.right))
            return left - right

    def differences(self, test: Test, arguments: np.ndarray) -> np.ndarray:
        """The registers of a comparison's l − r."""
        if self.is_static(test):
            return self.constants(self.static_differences(test, arguments))
        return self.operation("compare", self.of(test.left, arguments), self.of(test.right, arguments))

    def margins(self, test: Test, arguments: np.ndarray) -> np.ndarray:
        """The registers of a comparison's margin, as `planning.numbers` defines it."""
        differences = self.differences(test, arguments)
        if test.operator in ("=", "!="):
            differences = self.operation("distance", differences, np.full_like(differences, ZERO))
        return self.negated(differences) if test.operator in ("<", "<=", "=") else differences

    def tables(self) -> tuple[np.ndarray, np.ndarray, Operations]:
        """The `values`, `fluent` and `operations` of `Tables`."""
        values, passes = self._registers["value"], np.zeros(self._registers["depth"].max(), bool)
        fluent = np.isin(np.arange(len(values)), self.of_terms)
        return values, fluent, Operations(**self._operations.arrays(), passes=passes)
