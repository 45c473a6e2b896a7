"""Reading conditions and effects, with every name checked against its declaration."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping

from gnnattn.pddl import forms
from gnnattn.pddl.syntax import And, Atom, Effect, Exists, Forall, Formula, Not, Or, Parameter
from gnnattn.pddl.text import Fault, Node, show

TOTAL_COST = "total-cost"
CONNECTIVES = frozenset({"and", "or", "not", "imply", "exists", "forall", "when", "="})

# A declared predicate of the same name wins: many domains have `at` or `assign`.
_UNSUPPORTED = {
    word: feature
    for feature, words in {
        "numeric fluents": "< > <= >= increase decrease assign scale-up scale-down change",
        "preferences": "preference",
        "constraints": "always sometime within at-most-once sometime-after sometime-before always-within",
        "probabilistic and nondeterministic forms": "probabilistic oneof unknown",
    }.items()
    for word in words.split()
}

Scope = Mapping[str, str]  # A variable as written, to its name in the records.


def conjunction(parts: Iterable[Formula]) -> And:
    """One flat `And`."""
    return And(tuple(leaf for part in parts for leaf in (part.parts if isinstance(part, And) else (part,))))


@dataclasses.dataclass(frozen=True)
class FormulaReader:
    """Reads formulas over one vocabulary.

    Attributes:
      check_object: called with the place of every argument that is not a variable.
    """

    types: Mapping[str, frozenset[str]]
    predicates: Mapping[str, tuple[Parameter, ...]]
    functions: Mapping[str, tuple[Parameter, ...]]
    check_object: Callable[[Node, int], None]

    def condition(self, node: Node, scope: Scope) -> Formula:
        word = forms.head(node)
        if not node or word in ("and", "or"):
            parts = [self._operand(node, index, scope) for index in range(1, len(node))]
            return Or(tuple(parts)) if word == "or" else conjunction(parts)
        if word == "not":
            forms.expect_operands(node, 1)
            return Not(self._operand(node, 1, scope))
        if word == "imply":
            forms.expect_operands(node, 2)
            return Or((Not(self._operand(node, 1, scope)), self._operand(node, 2, scope)))
        if word in ("exists", "forall"):
            variables, inner = self._quantify(node, scope)
            return (Exists if word == "exists" else Forall)(variables, self._operand(node, 2, inner))
        if word == "=":
            if any(isinstance(item, list) for item in node):
                raise forms.unsupported("numeric fluents", node)
            return self._apply(node, 2, scope)
        return self.atom(node, scope)

    def atom(self, node: Node, scope: Scope) -> Atom:
        word = forms.name(node, 0, "a predicate")
        if word in self.predicates:
            return self._apply(node, len(self.predicates[word]), scope)
        if word in _UNSUPPORTED:
            raise forms.unsupported(_UNSUPPORTED[word], node)
        if word in CONNECTIVES:
            raise Fault(f"({word} ...) is not allowed here", node)
        raise forms.undefined("predicate", word, self.predicates, node)

    def function_term(self, node: Node, scope: Scope) -> Atom:
        word = forms.name(node, 0, "a function")
        if word not in self.functions:
            raise forms.undefined("function", word, [*self.functions, TOTAL_COST], node)
        return self._apply(node, len(self.functions[word]), scope)

    def effects(
        self, node: Node, scope: Scope, derived: frozenset[str]
    ) -> tuple[tuple[Effect, ...], tuple[float | Atom, ...]]:
        """An action's effects, one for each literal, and the terms of its cost."""
        effects: list[Effect] = []
        cost: list[float | Atom] = []

        def visit(node: Node, scope: Scope, variables: tuple[Parameter, ...], condition: And) -> None:
            word = forms.head(node)
            if not node or word == "and":
                for index in range(1, len(node)):
                    visit(forms.child(node, index, "an effect"), scope, variables, condition)
            elif word == "forall":
                more, inner = self._quantify(node, scope)
                visit(forms.child(node, 2, "an effect"), inner, variables + more, condition)
            elif word == "when":
                forms.expect_operands(node, 2)
                condition = conjunction((condition, self._operand(node, 1, scope)))
                visit(forms.child(node, 2, "an effect"), scope, variables, condition)
            elif word == "increase" and node[1:2] in ([[TOTAL_COST]], [TOTAL_COST]):
                if variables or condition.parts:
                    raise forms.unsupported("costs inside when or forall", node)
                forms.expect_operands(node, 2)
                cost.extend(self._cost(node, 2, scope))
            elif word == "increase" and word not in self.predicates:
                cause = f"numeric fluents are not supported: {show(node[1] if node[1:] else node)} is increased"
                raise Fault(f"{cause}, and only ({TOTAL_COST}) may be; if it is the cost, name it so", node)
            else:
                if word == "not":
                    forms.expect_operands(node, 1)
                    node = forms.child(node, 1, "an atom")
                atom = self.atom(node, scope)
                if atom.predicate in derived:
                    raise Fault(f"derived predicate {show(atom.predicate)} cannot be in an effect", node)
                effects.append(Effect(atom, word != "not", variables, condition))

        visit(node, scope, (), And())
        return tuple(effects), tuple(cost)

    def _cost(self, node: Node, index: int, scope: Scope) -> list[float | Atom]:
        item = node[index]
        if (value := forms.number(item)) is not None:
            if value < 0:
                raise forms.unsupported("negative costs", node, index)
            return [value]
        if isinstance(item, str):
            if self.functions.get(item) == ():
                return [Atom(item)]
            raise Fault(f"expected a cost, as a number or a function term, found {show(item)}", node, index)
        if forms.head(item) == "+":
            return [term for i in range(1, len(item)) for term in self._cost(item, i, scope)]
        if forms.head(item) in ("-", "*", "/", TOTAL_COST):
            raise forms.unsupported("costs other than sums of numbers and static functions", item)
        return [self.function_term(item, scope)]

    def _operand(self, node: Node, index: int, scope: Scope) -> Formula:
        return self.condition(forms.child(node, index, "a condition"), scope)

    def _quantify(self, node: Node, scope: Scope) -> tuple[tuple[Parameter, ...], Scope]:
        """Renames a variable that hides another, so that flattening nested effects cannot confuse the two."""
        forms.expect_operands(node, 2)
        inner, variables = dict(scope), []
        for variable, types in forms.parameters(forms.child(node, 1, "variables"), 0, self.types):
            inner[variable] = scope[variable] + "?" if variable in scope else variable  # No file can spell `?x?`.
            variables.append(Parameter(inner[variable], types))
        return tuple(variables), inner

    def _apply(self, node: Node, arity: int, scope: Scope) -> Atom:
        word, args = forms.head(node), []
        for index, item in enumerate(node[1:], 1):
            if isinstance(item, list):
                raise Fault(f"an argument of {show(word)} must be a name or a variable, not {show(item)}", item)
            if item[0] != "?":
                self.check_object(node, index)
            elif item not in scope:
                raise forms.undefined("variable", item, scope, node, index, self.types)
            args.append(scope.get(item, item))
        if len(args) != arity:
            raise Fault(f"wrong number of arguments for {show(word)}: expected {arity}, found {len(args)}", node)
        return Atom(word, tuple(args))
