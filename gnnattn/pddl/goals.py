"""Turning a goal into a conjunction of ground literals, which is the only form that the network can be shown."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterator, Mapping

from gnnattn.pddl import analysis
from gnnattn.pddl.syntax import And, Atom, Domain, Exists, Forall, Formula, Not, Or, Parameter
from gnnattn.pddl.text import Fault, Node, show

MAX_GOAL_SIZE = 2_000_000

Literals = dict[tuple[Atom, bool], None]  # An ordered set. Empty means true.
Outcome = Literals | str | None  # A string names the form that left a choice open. None means false.


class GoalGrounder:
    """Expands quantifiers over the objects, and settles the choices that static atoms and `=` decide."""

    def __init__(self, domain: Domain, objects: Mapping[str, str], init: Container[Atom]) -> None:
        self._domain, self._objects, self._init = domain, objects, init
        self._static = analysis.static_predicates(domain)
        self._members: dict[tuple[str, ...], list[str]] = {}
        self._spent = 0

    def literals(self, formula: Formula, node: Node) -> Literals:
        """The literals of one part of the goal. `node` is blamed if there is no such form."""
        if not isinstance(formula, Atom):
            self._spent += self._size(formula)
            if self._spent > MAX_GOAL_SIZE:
                raise Fault(f"the goal grounds to more than the limit of {MAX_GOAL_SIZE:,} terms", node)
        outcome = self._ground(formula, True, {}, False)
        if outcome is None:
            raise Fault(f"the goal can never hold: {show(node)} is false in every state", node)
        if isinstance(outcome, str):
            raise Fault(f"{outcome} are not supported; the goal must come to a conjunction of literals", node)
        return outcome

    def _ranges(self, parameters: tuple[Parameter, ...]) -> list[list[str]]:
        for _, types in parameters:
            if types not in self._members:
                self._members[types] = analysis.objects_of(types, self._domain, self._objects)
        return [self._members[types] for _, types in parameters]

    def _size(self, formula: Formula) -> int:
        """A bound on the work, found before any is done."""
        if isinstance(formula, Atom):
            return 1
        if isinstance(formula, Not):
            return self._size(formula.body)
        if isinstance(formula, And | Or):
            return max(1, sum(map(self._size, formula.parts)))
        return max(1, math.prod(map(len, self._ranges(formula.parameters))) * self._size(formula.body))

    def _instances(
        self, formula: And | Or | Exists | Forall, binding: dict[str, str]
    ) -> Iterator[tuple[Formula, dict[str, str]]]:
        if isinstance(formula, And | Or):
            return ((part, binding) for part in formula.parts)
        names = [parameter.name for parameter in formula.parameters]
        choices = itertools.product(*self._ranges(formula.parameters))
        return ((formula.body, binding | dict(zip(names, choice))) for choice in choices)

    def _ground(self, formula: Formula, positive: bool, binding: dict[str, str], in_choice: bool) -> Outcome:
        """Static literals are evaluated only `in_choice`; elsewhere they stay in the goal, as the user wrote them."""
        if isinstance(formula, Atom):
            atom = Atom(formula.predicate, tuple([binding.get(arg, arg) for arg in formula.args]))
            if atom.predicate == "=":
                return {} if (atom.args[0] == atom.args[1]) == positive else None
            if in_choice and atom.predicate in self._static:
                return {} if (atom in self._init) == positive else None
            return {(atom, positive): None}
        if isinstance(formula, Not):
            return self._ground(formula.body, not positive, binding, in_choice)
        instances = self._instances(formula, binding)
        if isinstance(formula, And | Forall) == positive:
            return _all(self._ground(part, positive, inner, in_choice) for part, inner in instances)
        form = "disjunctive goals (or, imply, not and)"
        if isinstance(formula, Exists | Forall):
            form = "existential goals (exists, not forall)"
        return _any((self._ground(part, positive, inner, True) for part, inner in instances), form)


def _all(outcomes: Iterator[Outcome]) -> Outcome:
    literals: Literals = {}
    open_choice = ""
    for outcome in outcomes:
        if outcome is None:
            return None
        if isinstance(outcome, str):
            open_choice = open_choice or outcome
        else:
            literals.update(outcome)
    return open_choice or literals


def _any(outcomes: Iterator[Outcome], form: str) -> Outcome:
    only: Outcome = None
    for outcome in outcomes:
        if outcome == {}:
            return outcome
        if outcome is not None:
            only = outcome if only in (None, outcome) else form
    return only
