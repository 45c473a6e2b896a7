"""Reading a problem and checking it against its domain."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any

from gnnattn.pddl import analysis, forms
from gnnattn.pddl.domains import OpenDomain
from gnnattn.pddl.formulas import CONNECTIVES, TOTAL_COST, FormulaReader
from gnnattn.pddl.goals import Goal, GoalGrounder
from gnnattn.pddl.syntax import Atom, Domain, Parameter, Problem
from gnnattn.pddl.text import Document, Fault, Node, read_text, show, without_collection
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

_SECTIONS = (":domain", ":requirements", ":objects", ":init", ":goal", ":metric", ":length")
_FIRST_WORD = operator.itemgetter(slice(1))  # As a list, which is empty for `()`.


def read_problem(path: PathLike, domain: Domain) -> Problem:
    """Reads a problem file. Any fault is an `InputError` that gives the file and line."""
    return parse_problem(read_text(path), domain, str(path))


@without_collection()
def parse_problem(text: str, domain: Domain, source: str = "<problem>") -> Problem:
    """Reads a problem from text. `source` stands for the file in messages."""
    document = Document(text, source)
    with document.blamed():
        name, define, sections = forms.definition(document, "problem", _SECTIONS)
        for keyword in (":domain", ":goal", ":metric"):
            if len(sections[keyword]) > 1:
                raise Fault(f"more than one {keyword} section", sections[keyword][1])
        for node in sections[":domain"]:
            forms.expect_operands(node, 1)
            if (other := forms.name(node, 1, "the domain's name")) != domain.name:
                cause = f"the problem is for {show(other)}, but {domain.source} defines {show(domain.name)}"
                raise Fault(f"domain names differ: {cause}", node)
        for node in sections[":length"]:
            _check_length(node)
        if not sections[":goal"]:
            raise Fault("no :goal section", define)
        facts = _Facts(domain, _objects(document, sections[":objects"], domain))
        facts.read_init(sections[":init"])
        goal = facts.read_goal(sections[":goal"][0])
        metric = any(map(_minimises_cost, sections[":metric"]))
    return Problem(
        name, source, facts.objects, tuple(facts.init), facts.values, goal.true, goal.false, metric, goal.choice
    )


def _objects(document: Document, sections: list[Node], domain: Domain) -> dict[str, str]:
    objects = dict(domain.constants)
    missing = dict(domain.undeclared) if isinstance(domain, OpenDomain) else {}
    for name, kind, node, index in forms.objects(document, sections, domain.types, "object"):
        missing.pop(name, None)
        before = objects.get(name, "object")
        if before in domain.types[kind]:  # A constant may be repeated, and then has the narrower of its two types.
            objects[name] = kind
        elif kind not in domain.types[before]:
            cause = f"object {show(name)} declared twice: as {show(kind)}, and as a constant of type {show(before)}"
            raise Fault(cause, node, index)
    for name, place in missing.items():
        cause = f"it is not a constant, nor an object of {document.source}"
        raise InputError(f"{place}: undefined object {show(name)}: {cause}")
    return objects


def _check_length(node: Node) -> None:
    """`:length` is a hint to the planners of 1998. It is checked so that nothing else can hide in it."""
    for index, item in enumerate(node[1:], 1):
        if forms.head(item) not in (":serial", ":parallel") or len(item) != 2 or forms.number(item[1]) is None:
            raise Fault(f"expected (:serial N) or (:parallel N), found {show(item)}", node, index)


def _minimises_cost(node: Node) -> bool:
    """Without durative actions `total-time` is the number of steps, as with no metric."""
    for quantity in (TOTAL_COST, "total-time"):
        if node[1:] in (["minimize", [quantity]], ["minimize", quantity]):
            return quantity == TOTAL_COST
    raise forms.unsupported("metrics other than minimize (total-cost)", node)


def _conjuncts(node: Node) -> Iterator[Node]:
    if forms.head(node) != "and":
        yield node
        return
    for index in range(1, len(node)):
        yield from _conjuncts(forms.child(node, index, "a condition"))


class _Facts:
    """The initial state and the goal, over known objects."""

    def __init__(self, domain: Domain, objects: dict[str, str]) -> None:
        self.domain, self.objects = domain, objects
        self.init: dict[Atom, None] = {}
        self.values: dict[Atom, float] = {}
        self._reader = FormulaReader(domain.types, domain.predicates, domain.functions, self._check_object)
        self._members: dict[tuple[str, ...], dict[str, str]] = {}
        self._derived = {axiom.predicate for axiom in domain.axioms}
        self._costs = {term.predicate for schema in domain.schemas for term in schema.cost if isinstance(term, Atom)}
        self._slots = {
            name: (name, [self._of_type(parameter) for parameter in parameters])
            for name, parameters in domain.predicates.items()
            if name not in self._derived
        }

    def read_init(self, sections: list[Node]) -> None:
        denied: dict[Atom, Node] = {}
        for section in sections:
            start = 1
            for word, group in itertools.groupby(section[1:], _FIRST_WORD):
                run = list(group)
                if not self._read_run(word, run):
                    for index in range(start, start + len(run)):
                        self._read_fact(forms.child(section, index, "an atom"), denied)
                start += len(run)
        for atom, node in denied.items():
            if atom in self.init:
                raise Fault(f"{show(str(atom))} is both true and false in :init", node)

    def _read_run(self, word: Any, run: list[Any]) -> bool:
        """Reads atoms of one predicate a column at a time, unless one of them is not plain and well typed.

        Nearly all of a large file is such runs. One look-up for each argument checks it, and swaps it for the declared
        string, so that each name is held once.
        """
        try:
            predicate, slots = self._slots[word[0]]
            _, *columns = zip(*run, strict=True)
            checked = [map(slot.__getitem__, column) for slot, column in zip(slots, columns, strict=True)]
            fields = zip(itertools.repeat(predicate), zip(*checked) if checked else [()])
            self.init.update(zip(map(tuple.__new__, itertools.repeat(Atom), fields), itertools.repeat(None)))
        except (LookupError, TypeError, ValueError):
            return False
        return isinstance(word, list)

    def read_goal(self, section: Node) -> Goal:
        forms.expect_operands(section, 1)
        grounder = GoalGrounder(self.domain, self.objects, self.init)
        for node in _conjuncts(forms.child(section, 1, "a condition")):
            formula = self._reader.condition(node, {})
            for atom in analysis.atoms(formula):
                self._check_types(atom, self.domain.predicates.get(atom.predicate, ()), node)
            grounder.add(formula, node)
        return grounder.goal()

    def _read_fact(self, node: Node, denied: dict[Atom, Node]) -> None:
        word = forms.head(node)
        if word == "=":
            self._read_value(node)
        elif word == "not":
            forms.expect_operands(node, 1)
            denied[self._atom(forms.child(node, 1, "an atom"))] = node
        elif word in CONNECTIVES:
            raise Fault(f"({word} ...) is not allowed in :init", node)
        elif word == "at" and len(node) == 3 and forms.number(node[1]) is not None and isinstance(node[2], list):
            raise forms.unsupported("timed initial literals", node)
        else:
            self.init[self._atom(node)] = None

    def _atom(self, node: Node) -> Atom:
        atom = self._reader.atom(node, {})
        if atom.predicate in self._derived:
            raise Fault(f"derived predicate {show(atom.predicate)} cannot be in :init", node)
        self._check_types(atom, self.domain.predicates[atom.predicate], node)
        return atom

    def _read_value(self, node: Node) -> None:
        forms.expect_operands(node, 2)
        if isinstance(node[1], str) and node[1] == node[2] and node[1] in self.objects:
            return  # Some translators spell out that each object equals itself.
        value = forms.number(node[2])
        if value is None:
            raise Fault(f"expected a number, found {show(node[2])}", node, 2)
        if node[1] in ([TOTAL_COST], TOTAL_COST):
            if value:
                raise Fault(f"{TOTAL_COST} must start at 0", node)
            return
        if isinstance(node[1], str) and self.domain.functions.get(node[1]) == ():
            term = Atom(node[1])
        else:
            term = self._reader.function_term(forms.child(node, 1, "a function term"), {})
        self._check_types(term, self.domain.functions[term.predicate], node)
        if value < 0 and term.predicate in self._costs:
            raise Fault(f"negative costs are not supported: {show(str(term))} is {value:.15g}", node)
        if self.values.setdefault(term, value) != value:
            raise Fault(f"{show(str(term))} has two values, {self.values[term]:.15g} and {value:.15g}", node)

    def _of_type(self, parameter: Parameter) -> dict[str, str]:
        if parameter.types not in self._members:
            names = analysis.objects_of(parameter.types, self.domain, self.objects)
            self._members[parameter.types] = dict(zip(names, names))
        return self._members[parameter.types]

    def _check_object(self, node: Node, index: int) -> None:
        if node[index] not in self.objects:
            raise forms.undefined("object", str(node[index]), self.objects, node, index, self.domain.types)

    def _check_types(self, atom: Atom, parameters: tuple[Parameter, ...], node: Node) -> None:
        for arg, parameter in zip(atom.args, parameters):
            if arg in self.objects and arg not in self._of_type(parameter):
                cause = f"{show(arg)} has type {show(self.objects[arg])}, not {show(' or '.join(parameter.types))}"
                raise Fault(f"wrong argument types of {show(atom.predicate)}: {cause}", node)
