"""Reading a problem and checking it against its domain."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import logging
import operator
import os
from collections.abc import Iterator
from typing import Any

from gnnattn.pddl import analysis, expressions, forms, rationals
from gnnattn.pddl.domains import OpenDomain
from gnnattn.pddl.formulas import CONNECTIVES, FormulaReader
from gnnattn.pddl.goals import Goal, GoalGrounder
from gnnattn.pddl.metrics import MetricReader
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import TOTAL_COST, TOTAL_TIME, Atom, Domain, Expression, Parameter, Problem
from gnnattn.pddl.text import Document, Fault, Node, read_text, show, without_collection
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

_SECTIONS = (":domain", ":requirements", ":objects", ":init", ":goal", ":metric", ":length")
_FIRST_WORD = operator.itemgetter(slice(1))  # As a list, which is empty for `()`.
# Environment variables, so that worker processes inherit them.
_SAID_OTHER_DOMAIN = "GNNATTN_SAID_OTHER_DOMAIN"
_SAID_STRAY_VALUE = "GNNATTN_SAID_STRAY_VALUE"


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
        other = domain.name
        for node in sections[":domain"]:
            forms.expect_operands(node, 1)
            other = forms.name(node, 1, "the domain's name")
        for node in sections[":length"]:
            _check_length(node)
        if not sections[":goal"]:
            raise Fault("no :goal section", define)
    names = f"the problem is for {show(other)}, but {domain.source} defines {show(domain.name)}"
    try:
        with document.blamed():
            problem = _problem(name, document, sections, domain)
    except InputError as error:
        raise error if other == domain.name else InputError(f"{error}; also, domain names differ: {names}") from None
    if other != domain.name:
        _note_once(_SAID_OTHER_DOMAIN, domain, f"{source}: {names}; it fits, so it is read, as are any others like it")
    return problem


def _note_once(variable: str, domain: Domain, note: str) -> None:
    """Once for a domain, since all the problems of a suite may have the same flaw."""
    if os.environ.get(variable) != (key := ascii(domain.name[:200])):
        os.environ[variable] = key
        logging.getLogger("gnnattn").warning(note)


def _problem(name: str, document: Document, sections: dict[str, list[Node]], domain: Domain) -> Problem:
    facts = _Facts(domain, _objects(document, sections[":objects"], domain))
    facts.read_init(sections[":init"])
    true, false, choice, numeric = facts.read_goal(sections[":goal"][0])
    fields = name, document.source, facts.objects, tuple(facts.init), facts.values
    problem = Problem(*fields, true, false, False, choice, numeric)
    for node in sections[":metric"]:
        problem = MetricReader(domain, problem, node).with_metric(facts.read_metric(node), facts.initial_cost)
    if facts.strays:
        note = f"{document.source}: :init gives a value to {show(', '.join(facts.strays))}, which nothing declares"
        _note_once(_SAID_STRAY_VALUE, domain, f"{note} or uses; it is left out, as in any other problems like it")
    return problem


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
    for kind, error in domain.undeclared_types.items() if isinstance(domain, OpenDomain) else ():
        if kind not in objects.values():
            raise InputError(f"{error} (it is not in :types, and no object of {document.source} has it)")
    return objects


def _check_length(node: Node) -> None:
    """`:length` is a hint to the planners of 1998. It is checked so that nothing else can hide in it."""
    for index, item in enumerate(node[1:], 1):
        if forms.head(item) not in (":serial", ":parallel") or len(item) != 2 or forms.number(item[1]) is None:
            raise Fault(f"expected (:serial N) or (:parallel N), found {show(item)}", node, index)


def _conjuncts(node: Node) -> Iterator[Node]:
    if forms.head(node) != "and":
        yield node
        return
    for index in range(1, len(node)):
        yield from _conjuncts(forms.child(node, index, "a condition"))


def _constant(item: str | Node) -> Number | None:
    """The value of a number, or of a fraction such as `(/ 1 3)`."""
    if forms.head(item) == "/" and len(item) == 3:
        return expressions.operate("/", forms.number(item[1]), forms.number(item[2]))
    return forms.number(item)


def _used_functions(domain: Domain) -> set[str]:
    """Those that an action or a rule mentions."""
    used = [term for axiom in domain.axioms for term in expressions.compared_terms(axiom.body)]
    for schema in domain.schemas:
        used += expressions.read_terms(schema)
        used += [update.term for update in schema.updates]
        used += [term for amount in schema.cost for term in (TOTAL_COST, *expressions.terms(amount))]
    return {term.predicate for term in used}


class _Facts:
    """The initial state and the goal, over known objects.

    Attributes:
      initial_cost: the value of `total-cost`.
      strays: the undeclared functions that `:init` gives a value, with the first such fact of each.
    """

    def __init__(self, domain: Domain, objects: dict[str, str]) -> None:
        self.domain = domain
        self.objects = objects
        self.init: dict[Atom, None] = {}
        self.values: dict[Atom, Number] = {}
        self.initial_cost: Number = 0
        self.strays: dict[str, Node] = {}
        functions = {**domain.functions, TOTAL_COST.predicate: ()}
        self._reader = FormulaReader(domain.types, domain.predicates, functions, self._check_object)
        self._names = functions, domain.predicates, objects
        self._members: dict[tuple[str, ...], dict[str, str]] = {}
        self._derived = {axiom.predicate for axiom in domain.axioms}
        self._slots = {
            name: (name, [self._of_type(parameter) for parameter in parameters])
            for name, parameters in domain.predicates.items()
            if name not in self._derived
        }
        self._function_slots = {
            name: (name, [self._of_type(parameter) for parameter in parameters])
            for name, parameters in functions.items()
        }

    def read_init(self, sections: list[Node]) -> None:
        denied: dict[Atom, Node] = {}
        for section in sections:
            start = 1
            for word, group in itertools.groupby(section[1:], _FIRST_WORD):
                run = list(group)
                if not (self._read_values(run) if word == ["="] else self._read_run(word, run)):
                    for index in range(start, start + len(run)):
                        self._read_fact(forms.child(section, index, "an atom"), denied)
                start += len(run)
        self._check_strays()
        self.initial_cost = self.values.get(TOTAL_COST, 0)
        if TOTAL_COST.predicate in self.domain.functions:
            self.values.setdefault(TOTAL_COST, 0)
        else:
            self.values.pop(TOTAL_COST, None)
        for atom, node in denied.items():
            if atom in self.init:
                raise Fault(f"{show(str(atom))} is both true and false in :init", node)

    def _check_strays(self) -> None:
        """Refuses one that looks like a slip for a function which the domain uses, and which has no value at all."""
        if not self.strays:
            return
        lacking = _used_functions(self.domain) - {term.predicate for term in self.values}
        for name, fact in self.strays.items():
            if forms.similar(name, sorted(lacking)):
                raise forms.undefined("function", name, sorted(lacking), fact)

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

    def _read_values(self, run: list[Any]) -> bool:
        """Likewise for a run of `(= (function ...) number)`."""
        number = functools.cache(forms.number)
        try:
            for _, term, word in run:
                function, slots = self._function_slots[term[0]]
                atom = tuple.__new__(Atom, (function, tuple(map(dict.__getitem__, slots, term[1:]))))
                if isinstance(term, str) or len(term) != 1 + len(slots) or (value := number(word)) is None:
                    return False
                if self.values.setdefault(atom, value) != value:
                    return False
        except (LookupError, TypeError, ValueError):
            return False
        return True

    def read_metric(self, section: Node) -> Expression:
        forms.expect_operands(section, 2)
        reader = dataclasses.replace(self._reader, functions={**self._reader.functions, TOTAL_TIME.predicate: ()})
        metric = reader.expression(section, 2, {})
        for term in expressions.terms(metric):
            self._check_types(term, reader.functions[term.predicate], section)
        return metric

    def read_goal(self, section: Node) -> Goal:
        forms.expect_operands(section, 1)
        grounder = GoalGrounder(self.domain, self.objects, self.init, self.values)
        for node in _conjuncts(forms.child(section, 1, "a condition")):
            formula = self._reader.condition(node, {})
            for atom in analysis.atoms(formula):
                self._check_types(atom, self.domain.predicates.get(atom.predicate, ()), node)
            for term in expressions.compared_terms(formula):
                if term.predicate not in self.domain.functions:
                    raise Fault(f"a goal cannot bound {term}; give the function another name, and it can", node)
                self._check_types(term, self.domain.functions[term.predicate], node)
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
        value = _constant(node[2])
        if value is None:
            raise Fault(f"expected a number, found {show(node[2])}", node, 2)
        name = node[1] if isinstance(node[1], str) else forms.head(node[1])
        if name[:1].isalpha() and not any(name in own for own in self._names):
            self.strays.setdefault(name, node)
            return
        term = self._reader.function_term(node, 1, {})
        self._check_types(term, self._reader.functions[term.predicate], node)
        if self.values.setdefault(term, value) != value:
            both = f"{rationals.told(self.values[term])} and {rationals.told(value)}"
            raise Fault(f"{show(str(term))} has two values, {both}", node)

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
