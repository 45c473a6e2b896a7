"""Reading conditions and effects, with every name checked against its declaration."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping

from gnnattn.pddl import analysis, expressions, forms
from gnnattn.pddl.syntax import (
    And,
    Atom,
    Comparison,
    Effect,
    Exists,
    Expression,
    Forall,
    Formula,
    Not,
    Operation,
    Or,
    Parameter,
    Update,
)
from gnnattn.pddl.text import Fault, Node, show

CONNECTIVES = frozenset({"and", "or", "not", "imply", "exists", "forall", "when", "="})
_OPPOSITES = {"<": ">=", "<=": ">", "=": "!=", ">=": "<", ">": "<="}
_UPDATES = ("assign", "increase", "decrease", "scale-up", "scale-down")

# A declared predicate of the same name wins: many domains have `at` or `assign`.
_UNSUPPORTED = {
    word: feature
    for feature, words in {
        "PDDL 1.2 fluents": "change",
        "preferences": "preference is-violated",
        "constraints": "always sometime within at-most-once sometime-after sometime-before always-within",
        "probabilistic and nondeterministic forms": "probabilistic oneof unknown",
    }.items()
    for word in words.split()
}

Scope = Mapping[str, str]  # A variable as written, to its name in the records.


def conjunction(parts: Iterable[Formula]) -> And:
    """One flat `And`."""
    return And(tuple(leaf for part in parts for leaf in analysis.conjuncts(part)))


def _negation(formula: Formula) -> Formula:
    return formula.body if isinstance(formula, Not) and isinstance(formula.body, Comparison) else Not(formula)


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

    def condition(self, node: Node, scope: Scope, positive: bool = True) -> Formula:
        """`positive` is whether an even number of negations stand above. In the result they do for each comparison."""
        word = forms.head(node)
        if not node or word in ("and", "or"):
            parts = [self._operand(node, index, scope, positive) for index in range(1, len(node))]
            return Or(tuple(parts)) if word == "or" else conjunction(parts)
        if word == "not":
            forms.expect_operands(node, 1)
            return _negation(self._operand(node, 1, scope, not positive))
        if word == "imply":
            forms.expect_operands(node, 2)
            premise = self._operand(node, 1, scope, not positive)
            return Or((_negation(premise), self._operand(node, 2, scope, positive)))
        if word in ("exists", "forall"):
            variables, inner = self._quantify(node, scope)
            return (Exists if word == "exists" else Forall)(variables, self._operand(node, 2, inner, positive))
        if word == "=" and len(node) == 3 and None not in (numbers := [forms.number(item) for item in node[1:]]):
            return And() if numbers[0] == numbers[1] else Or()  # Right too if they are the names of objects.
        if word in _OPPOSITES and self._is_numeric(node):
            forms.expect_operands(node, 2)
            sides = self.expression(node, 1, scope), self.expression(node, 2, scope)
            return Comparison(word, *sides) if positive else Not(Comparison(_OPPOSITES[word], *sides))
        return self._apply(node, 2, scope) if word == "=" else self.atom(node, scope)

    def _is_numeric(self, node: Node) -> bool:
        """Whether a form that starts like a comparison or an update is one, and not an atom."""
        word = forms.head(node)
        operands = node[1:]
        if any(isinstance(item, list) for item in operands):
            return True
        if word == "=":
            return all(self.functions.get(str(item)) == () or forms.number(item) is not None for item in operands)
        return word not in self.predicates

    def atom(self, node: Node, scope: Scope) -> Atom:
        word = forms.name(node, 0, "a predicate")
        if word in self.predicates:
            return self._apply(node, len(self.predicates[word]), scope)
        if word in _UNSUPPORTED:
            raise forms.unsupported(_UNSUPPORTED[word], node)
        if word in CONNECTIVES or word in _OPPOSITES or word in _UPDATES:
            raise Fault(f"({word} ...) is not allowed here", node)
        if word in self.functions:
            raise Fault(f"{show(word)} is a function, not a predicate: it has a number for a value", node)
        raise forms.undefined("predicate", word, self.predicates, node)

    def function_term(self, node: Node, index: int, scope: Scope) -> Atom:
        """Item `index`. A function without arguments needs no parentheses."""
        item = node[index]
        if isinstance(item, str) and self.functions.get(item) == ():
            return Atom(item)
        term = forms.child(node, index, "a function term")
        word = forms.name(term, 0, "a function")
        if word in self.functions:
            return self._apply(term, len(self.functions[word]), scope)
        if word in _UNSUPPORTED:
            raise forms.unsupported(_UNSUPPORTED[word], term)
        if word in self.predicates:
            raise Fault(f"{show(word)} is a predicate, not a function: it has no number for a value", term)
        raise forms.undefined("function", word, self.functions, term)

    def expression(self, node: Node, index: int, scope: Scope) -> Expression:
        """Item `index`."""
        item = node[index]
        if isinstance(item, str) and self.functions.get(item) != ():
            if (number := forms.number(item)) is None:
                raise Fault(f"expected a number or a function term, found {show(item)}", node, index)
            return number
        if isinstance(item, str) or (word := forms.head(item)) not in expressions.OPERATORS:
            return self.function_term(node, index, scope)
        operands = [self.expression(item, i, scope) for i in range(1, len(item))]
        if word in "+*" and operands:
            return expressions.combined(word, operands)
        if word == "-" and len(operands) == 1:
            return Operation("-", 0, operands[0])
        forms.expect_operands(item, 2)
        return Operation(word, *operands)

    def effects(
        self, node: Node, scope: Scope, derived: frozenset[str]
    ) -> tuple[tuple[Effect, ...], tuple[Update, ...]]:
        """An action's effects, one for each literal, and its updates."""
        effects: list[Effect] = []
        updates: list[Update] = []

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
            elif word in _UPDATES and self._is_numeric(node):
                forms.expect_operands(node, 2)
                term = self.function_term(node, 1, scope)
                amount = self.expression(node, 2, scope)
                updates.append(Update(word, term, amount, variables, condition))
            else:
                if word == "not":
                    forms.expect_operands(node, 1)
                    node = forms.child(node, 1, "an atom")
                atom = self.atom(node, scope)
                if atom.predicate in derived:
                    raise Fault(f"derived predicate {show(atom.predicate)} cannot be in an effect", node)
                effects.append(Effect(atom, word != "not", variables, condition))

        visit(node, scope, (), And())
        return tuple(effects), tuple(updates)

    def _operand(self, node: Node, index: int, scope: Scope, positive: bool = True) -> Formula:
        return self.condition(forms.child(node, index, "a condition"), scope, positive)

    def _quantify(self, node: Node, scope: Scope) -> tuple[tuple[Parameter, ...], Scope]:
        """Renames a variable that hides another, so that flattening nested effects cannot confuse the two."""
        forms.expect_operands(node, 2)
        inner = dict(scope)
        variables = []
        for variable, types in forms.parameters(forms.child(node, 1, "variables"), 0, self.types):
            inner[variable] = scope[variable] + "?" if variable in scope else variable  # No file can spell `?x?`.
            variables.append(Parameter(inner[variable], types))
        return tuple(variables), inner

    def _apply(self, node: Node, arity: int, scope: Scope) -> Atom:
        word = forms.head(node)
        args = []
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
