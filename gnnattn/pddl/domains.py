"""Reading and checking a domain."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Mapping

from gnnattn.pddl import analysis, expressions, forms
from gnnattn.pddl.formulas import CONNECTIVES, FormulaReader, conjunction
from gnnattn.pddl.syntax import TOTAL_COST, Axiom, Domain, Parameter, Schema
from gnnattn.pddl.text import Document, Fault, Node, read_text, show
from gnnattn.runtime.files import PathLike

_SECTIONS = (":requirements", ":types", ":constants", ":predicates", ":functions", ":action", ":derived")
_ACTION_KEYS = (":parameters", ":vars", ":precondition", ":effect")
_UNSUPPORTED_KEYS = {":expansion": "hierarchical tasks", ":duration": "durative actions", ":observe": "observations"}

Signatures = dict[str, tuple[Parameter, ...]]


@dataclasses.dataclass(frozen=True)
class OpenDomain(Domain):
    """A domain that names objects or types which it leaves to its problems to declare, as some benchmarks do.

    Attributes:
      undeclared: each such object to the `FILE:LINE` of its first use. They are in `constants` too, as `object`s.
      undeclared_types: each such type to the error for a problem that has no object of it. They are in `types` too.
    """

    undeclared: Mapping[str, str]
    undeclared_types: Mapping[str, str]

    __hash__ = Domain.__hash__


def read_domain(path: PathLike) -> Domain:
    """Reads a domain file. Any fault is an `InputError` that gives the file and line."""
    return parse_domain(read_text(path), str(path))


def parse_domain(text: str, source: str = "<domain>") -> Domain:
    """Reads a domain from text. `source` stands for the file in messages."""
    document = Document(text, source)
    with document.blamed():
        name, _, sections = forms.definition(document, "domain", _SECTIONS)
        types = _types(sections[":types"])
        undeclared_types = _undeclared_types(document, sections, types)
        types |= {kind: frozenset({kind, "object"}) for kind in undeclared_types}
        declared = forms.objects(document, sections[":constants"], types, "constant")
        constants = {item: kind for item, kind, _, _ in declared}
        predicates = _predicates(sections[":predicates"], sections[":derived"], types)
        functions = _functions(sections[":functions"], types)
        undeclared: dict[str, str] = {}

        def note_object(node: Node, index: int) -> None:
            if (item := forms.name(node, index, "a constant or a variable")) not in constants:
                constants[item] = "object"
                undeclared[item] = document.place(node, index)

        reader = FormulaReader(types, predicates, functions | {TOTAL_COST.predicate: ()}, note_object)
        axioms = tuple(_axiom(node, reader) for node in sections[":derived"])
        if (index := analysis.first_unstratified(axioms)) is not None:
            cause = f"unstratified axioms: {show(axioms[index].predicate)} depends on its own negation"
            raise Fault(cause, sections[":derived"][index])
        derived = frozenset(axiom.predicate for axiom in axioms)
        schemas = tuple(_schema(node, reader, derived) for node in sections[":action"])
    if _is_cost_a_tally(schemas, axioms):
        schemas = tuple(map(_with_cost, schemas))
    else:
        functions[TOTAL_COST.predicate] = ()
    fields = (name, source, types, constants, predicates, functions, schemas, axioms)
    if undeclared or undeclared_types:
        return OpenDomain(*fields, undeclared, undeclared_types)
    return Domain(*fields)


def _undeclared_types(document: Document, sections: Mapping[str, list[Node]], types: Collection[str]) -> dict[str, str]:
    """The types that variables have and `:types` omits, each with the error that it is if no object has it."""
    errors: dict[str, str] = {}
    for section in itertools.chain(*(sections[key] for key in (":predicates", ":functions", ":derived", ":action"))):
        for kind, node, index in forms.types_of_variables(section):
            if kind not in types and kind not in errors:
                errors[kind] = f"{document.place(node, index)}: {forms.undefined('type', kind, types, node)}"
    return errors


def _is_cost_a_tally(schemas: tuple[Schema, ...], axioms: tuple[Axiom, ...]) -> bool:
    """Whether nothing reads `total-cost`, and actions only increase it, always and by static amounts."""
    read = [term for schema in schemas for term in expressions.read_terms(schema)]
    read += [term for axiom in axioms for term in expressions.compared_terms(axiom.body)]
    updates = [update for schema in schemas for update in schema.updates]
    updated = {update.term.predicate for update in updates}
    return TOTAL_COST not in read and all(
        update.operator == "increase" and expressions.adds_a_fixed_amount(update, updated)
        for update in updates
        if update.term == TOTAL_COST
    )


def _with_cost(schema: Schema) -> Schema:
    cost = tuple(update.value for update in schema.updates if update.term == TOTAL_COST)
    return dataclasses.replace(schema, cost=cost, updates=tuple(u for u in schema.updates if u.term != TOTAL_COST))


def _types(sections: list[Node]) -> dict[str, frozenset[str]]:
    """A type may be declared many times, with many parents, or only as a parent."""
    parents: dict[str, set[str]] = {"object": set()}
    for section in sections:
        for index, above in forms.typed_list(section, 1, None):
            name = forms.name(section, index, "a type")
            parents.setdefault(name, {"object"})
            for parent in above:
                parents.setdefault(parent, {"object"})
                if parent != name and name in analysis.reachable(parent, parents):
                    cause = "object is the root type" if name == "object" else "the types would form a cycle"
                    raise Fault(f"{show(name)} cannot be a kind of {show(parent)}: {cause}", section, index)
                parents[name].add(parent)
    return {name: frozenset(analysis.reachable(name, parents)) for name in parents}


def _declare(node: Node, what: str, declared: Signatures, types: Mapping[str, frozenset[str]]) -> None:
    name = forms.name(node, 0, f"the name of a {what}")
    if name in CONNECTIVES:
        raise Fault(f"{name} is a word of PDDL, and cannot name a {what}", node)
    parameters = forms.parameters(node, 1, types, distinct=False)
    if [set(p.types) for p in declared.setdefault(name, parameters)] != [set(p.types) for p in parameters]:
        raise Fault(f"{what} {show(name)} declared twice, with different arguments", node)


def _predicates(sections: list[Node], rules: list[Node], types: Mapping[str, frozenset[str]]) -> Signatures:
    predicates: Signatures = {}
    for section in sections:
        for index in range(1, len(section)):
            _declare(forms.child(section, index, "a predicate"), "predicate", predicates, types)
    implied: Signatures = {}  # The heads of its rules say all that a declaration would.
    for rule in rules:
        head = forms.child(rule, 1, "a derived predicate")
        if (name := forms.head(head)) not in predicates:
            before = implied.pop(name, ())
            _declare(head, "predicate", implied, types)
            slots = zip(before or implied[name], itertools.chain(implied[name], before))
            implied[name] = tuple(Parameter(a.name, tuple(dict.fromkeys(a.types + b.types))) for a, b in slots)
    return predicates | implied


def _functions(sections: list[Node], types: Mapping[str, frozenset[str]]) -> Signatures:
    functions: Signatures = {}
    for section in sections:
        for index, result in forms.typed_list(section, 1, None, default="number"):
            node = forms.child(section, index, "a function")
            if result not in (("number",), ("int",), ("integer",), ("float",), ("real",)):
                raise forms.unsupported("object fluents", node)
            _declare(node, "function", functions, types)
            if functions.pop(TOTAL_COST.predicate, ()):
                raise Fault(f"{TOTAL_COST.predicate} takes no arguments", node)
    return functions


def _axiom(node: Node, reader: FormulaReader) -> Axiom:
    forms.expect_operands(node, 2)
    head = forms.child(node, 1, "a derived predicate")
    name = forms.head(head)
    parameters = forms.parameters(head, 1, reader.types)
    if len(parameters) != (arity := len(reader.predicates[name])):
        raise Fault(f"wrong number of arguments for {show(name)}: expected {arity}, found {len(parameters)}", head)
    body = reader.condition(forms.child(node, 2, "a condition"), {p.name: p.name for p in parameters})
    return Axiom(name, parameters, body)


def _schema(node: Node, reader: FormulaReader, derived: frozenset[str]) -> Schema:
    name = forms.name(node, 1, "the action's name")
    parts: dict[str, Node] = {}
    for index in range(2, len(node), 2):
        key = node[index]
        if isinstance(key, str) and key in _UNSUPPORTED_KEYS:
            raise forms.unsupported(_UNSUPPORTED_KEYS[key], node, index)
        if not isinstance(key, str) or key not in _ACTION_KEYS:
            cause = f"expected :parameters, :precondition or :effect in action {show(name)}, found {show(key)}"
            raise Fault(cause, node, index)
        if key in parts:
            raise Fault(f"action {show(name)} has {key} twice", node, index)
        parts[key] = forms.child(node, index + 1, f"the value of {key}")
    parameters = tuple(p for key in _ACTION_KEYS[:2] for p in forms.parameters(parts.get(key, []), 0, reader.types))
    scope = {p.name: p.name for p in parameters}
    if len(scope) < len(parameters):
        raise Fault(f"action {show(name)} has a variable in both :parameters and :vars", parts[":vars"])
    precondition = conjunction([reader.condition(parts.get(":precondition", []), scope)])
    effects, updates = reader.effects(parts.get(":effect", []), scope, derived)
    return Schema(name, parameters, precondition, effects, updates=updates)
