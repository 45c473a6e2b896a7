"""Ground conditions, as facts and the rules and comparisons that decide them. Static parts are decided here."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gnnattn.env import columns
from gnnattn.env.columns import BYTES, INTEGERS, MATRIX, Columns, Index
from gnnattn.env.registers import Registers
from gnnattn.env.tables import ALWAYS, EQUAL, FALSE, GREATER, LESS, NEVER, TRUE, Comparisons, Rules
from gnnattn.planning.program import EQUALITY, Axiom, Case, Literal, Program, Test

_SIGNS = {"<": LESS, "<=": LESS | EQUAL, "=": EQUAL, "!=": LESS | GREATER, ">=": EQUAL | GREATER, ">": GREATER}
_LAST = -1  # Stands for the level after all strata.

GroundRules = Sequence[tuple[Axiom, np.ndarray]]


class Facts:
    """Gives out facts and literals. `arguments` is a table of the objects that fill a condition's parameters.

    Attributes:
      atoms: the rows of the atoms that are facts.
      of_atoms: their facts.
      derived: the predicates that rules decide anew in each state.
    """

    def __init__(self, program: Program, atoms: np.ndarray, registers: Registers) -> None:
        self.count = NEVER + 1
        self.atoms, self.of_atoms = atoms, self._new(len(atoms))
        self._registers = registers
        self._index = Index(atoms)
        self._is_fixed = [not symbol.fluent for symbol in program.predicates]
        self._fixed = program.statics
        self._fixed_index = Index(program.statics)
        self._rules = Columns(head=INTEGERS, body=MATRIX, level=INTEGERS)
        self._comparisons = Columns(fact=INTEGERS, difference=INTEGERS, signs=BYTES)
        self.derived: dict[int, int] = {}  # Each one's level.
        self._recursive: set[int] = set()

    def _new(self, count: int) -> np.ndarray:
        self.count += count
        return np.arange(self.count - count, self.count)

    def holds_always(self, rows: np.ndarray) -> np.ndarray:
        return self._fixed_index(rows) >= 0

    def find(self, rows: np.ndarray) -> np.ndarray:
        """The facts of any atoms."""
        places = self._index(rows)
        return np.where(places >= 0, places + NEVER + 1, np.where(self.holds_always(rows), ALWAYS, NEVER))

    def add_fixed_stratum(self, rules: GroundRules) -> None:
        """Its rules' instances are not relaxed, so their heads hold in every state."""
        for rule, arguments in rules:
            self._is_fixed[rule.head.symbol] = True
            self._fixed = columns.joined([self._fixed, columns.ground(rule.head.symbol, rule.head.terms, arguments)])
        self._fixed_index = Index(self._fixed)

    def add_stratum(self, rules: GroundRules) -> None:
        """It gets the lowest level above those that it reads."""
        heads = {rule.head.symbol for rule, _ in rules}
        read = {literal.symbol for rule, _ in rules for literal in rule.body.cases[0].literals}
        level = 1 + max((self.derived.get(symbol, -1) for symbol in read), default=-1)
        self.derived |= dict.fromkeys(heads, level)
        if heads & read:
            self._recursive.add(level)
        for rule, arguments in rules:
            facts = self.find(columns.ground(rule.head.symbol, rule.head.terms, arguments))
            self._add_rules(facts, self._case(rule.body.cases[0], arguments), level)

    def _add_rules(self, heads: np.ndarray, bodies: np.ndarray, level: int) -> None:
        possible = (bodies != FALSE).all(axis=1)
        self._rules.add(possible.sum(), head=heads[possible], body=bodies[possible], level=level)

    def conjunction(self, cases: Sequence[Case], arguments: np.ndarray) -> np.ndarray:
        """[count, width] literals that all hold when one of the cases does."""
        bodies = [self._case(case, arguments) for case in cases]
        return bodies[0] if len(bodies) == 1 else self._either(bodies, len(arguments))[:, None]

    def literal(self, cases: Sequence[Case], arguments: np.ndarray) -> np.ndarray:
        """[count] a literal that holds when one of the cases does."""
        body = self.conjunction(cases, arguments)
        return body.max(axis=1, initial=TRUE) if body.shape[1] <= 1 else self._either([body], len(arguments))

    def _either(self, bodies: Sequence[np.ndarray], count: int) -> np.ndarray:
        heads = self._new(count)
        for body in bodies:
            self._add_rules(heads, body, _LAST)
        return 2 * heads

    def _case(self, case: Case, arguments: np.ndarray) -> np.ndarray:
        """[count, width] its literals, with as few of `TRUE` as the longest row allows."""
        parts = [self._literal(literal, arguments) for literal in case.literals]
        parts += [self._test(test, arguments) for test in case.tests]
        body = np.sort(np.array(parts, np.int32).reshape(len(parts), len(arguments)).T, axis=1)
        return body[:, (body != TRUE).any(axis=0)]

    def _literal(self, literal: Literal, arguments: np.ndarray) -> np.ndarray:
        rows = columns.ground(literal.symbol, literal.terms, arguments)
        if literal.symbol == EQUALITY:
            literals = np.where(rows[:, 1] == rows[:, 2], TRUE, FALSE)
        elif self._is_fixed[literal.symbol]:
            literals = np.where(self.holds_always(rows), TRUE, FALSE)
        else:
            facts = self.find(rows)
            literals = np.where(facts == NEVER, FALSE, 2 * facts)
        return literals ^ (not literal.positive)

    def _test(self, test: Test, arguments: np.ndarray) -> np.ndarray:
        if not self._registers.is_static(test):
            return 2 * self.comparison(test, arguments)[0] ^ (not test.positive)
        differences = self._registers.static_signs(test, arguments)
        signs = LESS * (differences < 0) + EQUAL * (differences == 0) + GREATER * (differences > 0)
        return np.where(signs & _SIGNS[test.operator], TRUE, FALSE) ^ (not test.positive)

    def comparison(self, test: Test, arguments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its facts, and the registers of its l − r."""
        differences = self._registers.differences(test, arguments)
        registers, places = np.unique(differences, return_inverse=True)
        facts = self._new(len(registers))
        self._comparisons.add(len(facts), fact=facts, difference=registers, signs=_SIGNS[test.operator])
        return facts[places], differences

    def tables(self) -> tuple[Comparisons, Rules]:
        rules = self._rules.arrays()
        last = 1 + max(self.derived.values(), default=-1)
        rules["level"][rules["level"] == _LAST] = last
        recursive = np.isin(np.arange(rules["level"].max(initial=-1) + 1), list(self._recursive))
        return Comparisons(**self._comparisons.arrays()), Rules(**rules, recursive=recursive)
