"""Writing a checked task as the plain PDDL that pymimir and Fast Downward both read rightly.

Only generated names are written, so nothing that a user called anything can upset an engine:

    o{i}  object i of `problem.objects`
    p{i}  predicate i of `sorted(domain.predicates)`
    a{i}  schema i of `domain.schemas`, with the same parameters in the same order
    t{i}  a static predicate that stands for a type, or for a union of types
    c{i}  the cost of schema i, where it depends on functions
    k{i}  a static predicate that holds where c{i} has a value
    q{i}  a derived predicate that stands for a quantified part of a precondition
"""

from __future__ import annotations

import collections
import decimal
import itertools
from collections.abc import Iterable, Mapping

from gnnattn.planning.errors import InputError
from gnnattn.planning.pddl import analysis
from gnnattn.planning.pddl.syntax import (
    And,
    Atom,
    Domain,
    Effect,
    Exists,
    Formula,
    Not,
    Or,
    Parameter,
    Problem,
    Schema,
)

MAX_COST_TABLE = 2_000_000

_REQUIREMENTS = (
    ":strips :negative-preconditions :disjunctive-preconditions :equality :existential-preconditions"
    " :universal-preconditions :conditional-effects :derived-predicates"
)

Names = Mapping[str, str]


def engine_text(domain: Domain, problem: Problem) -> tuple[str, str]:
    """The domain and problem as an engine is given them."""
    return _Writer(domain, problem).write()


def _form(*words: str) -> str:
    return f"({' '.join(words)})"


def _section(keyword: str, entries: Iterable[str]) -> str:
    return "\n  ".join((f"({keyword}", *entries)) + ")"


def _declaration(name: str, arity: int) -> str:
    return _form(name, *(f"?x{i}" for i in range(arity)))


def _number(value: float) -> str:
    """Neither engine reads exponents, and Fast Downward reads no decimal point."""
    return str(int(value)) if value == int(value) else format(decimal.Decimal(repr(value)), "f")


def _parts(formula: Formula) -> tuple[Formula, ...]:
    return formula.parts if isinstance(formula, And) else (formula,)


def _quantifies(formula: Formula) -> bool:
    if isinstance(formula, And | Or):
        return any(map(_quantifies, formula.parts))
    return _quantifies(formula.body) if isinstance(formula, Not) else not isinstance(formula, Atom)


class _Writer:
    def __init__(self, domain: Domain, problem: Problem) -> None:
        self.domain, self.problem = domain, problem
        self.objects = {name: f"o{i}" for i, name in enumerate(problem.objects)}
        self.predicates = {name: f"p{i}" for i, name in enumerate(sorted(domain.predicates))}
        self.types: dict[frozenset[str], str] = {}
        self.declarations = [_declaration(p, len(domain.predicates[name])) for name, p in self.predicates.items()]
        self.functions = ["(total-cost) - number"]
        self.facts = [self.atom(atom, {}) for atom in problem.init]
        self.variables = itertools.count()
        self.helpers: list[str] = []

    def write(self) -> tuple[str, str]:
        domain, problem = self.domain, self.problem
        rules = [self.rule(self.predicates[axiom.predicate], axiom.parameters, axiom.body) for axiom in domain.axioms]
        rules += [self.action(index, schema) for index, schema in enumerate(domain.schemas)]
        goal = [self.atom(atom, {}) for atom in problem.goal]
        goal += [_form("not", self.atom(atom, {})) for atom in problem.negative_goal]
        constants = [self.objects[name] for name in domain.constants]
        objects = [alias for name, alias in self.objects.items() if name not in domain.constants]
        domain_parts = [
            "(define (domain d)",
            f"(:requirements {_REQUIREMENTS}{' :action-costs' * problem.metric})",
            _form(":constants", *constants) if constants else "",
            _section(":predicates", self.declarations),
            _section(":functions", self.functions) if problem.metric else "",
            *self.helpers,
            *rules,
        ]
        problem_parts = [
            "(define (problem p) (:domain d)",
            _form(":objects", *objects),
            _section(":init", self.facts + ["(= (total-cost) 0)"] * problem.metric),
            _form(":goal", _section("and", goal)),
            "(:metric minimize (total-cost))" if problem.metric else "",
        ]
        return "\n".join(filter(None, domain_parts)) + ")\n", "\n".join(filter(None, problem_parts)) + ")\n"

    def atom(self, atom: Atom, names: Names) -> str:
        predicate = "=" if atom.predicate == "=" else self.predicates[atom.predicate]
        return _form(predicate, *[names.get(arg) or self.objects[arg] for arg in atom.args])

    def bind(self, parameters: tuple[Parameter, ...], names: Names) -> tuple[list[str], list[str], Names]:
        """Fresh variables, the atoms that restrict them to their types, and the names in their scope."""
        fresh = {parameter.name: f"?v{next(self.variables)}" for parameter in parameters}
        guards = [_form(self.type(types), fresh[name]) for name, types in parameters]
        return list(fresh.values()), guards, {**names, **fresh}

    def type(self, types: tuple[str, ...]) -> str:
        key = frozenset(types)
        if key not in self.types:
            self.types[key] = name = f"t{len(self.types)}"
            self.declarations.append(_declaration(name, 1))
            members = analysis.objects_of(types, self.domain, self.problem.objects)
            self.facts += [_form(name, self.objects[member]) for member in members]
        return self.types[key]

    def formula(self, formula: Formula, names: Names) -> str:
        if isinstance(formula, Atom):
            return self.atom(formula, names)
        if isinstance(formula, Not):
            return _form("not", self.formula(formula.body, names))
        if isinstance(formula, And | Or):
            parts = [self.formula(part, names) for part in formula.parts]
            return _form("and" if isinstance(formula, And) else "or", *parts)
        variables, guards, inner = self.bind(formula.parameters, names)
        body = self.formula(formula.body, inner)
        if isinstance(formula, Exists):
            return _form("exists", _form(*variables), _form("and", *guards, body))
        return _form("forall", _form(*variables), _form("or", *(_form("not", guard) for guard in guards), body))

    def conjuncts(self, formula: Formula, names: Names) -> list[str]:
        return [self.formula(part, names) for part in _parts(formula)]

    def hidden(self, formula: Formula, parameters: tuple[Parameter, ...], names: Names) -> str:
        """A derived atom for a formula. Left in a precondition, `exists` would give the action more parameters."""
        mentioned = {arg for atom, _ in analysis.literals(formula) for arg in atom.args}
        used = tuple(parameter for parameter in parameters if parameter.name in mentioned)
        name = f"q{len(self.helpers)}"
        self.declarations.append(_declaration(name, len(used)))
        self.helpers.append(self.rule(name, used, formula))
        return _form(name, *(names[parameter.name] for parameter in used))

    def rule(self, name: str, parameters: tuple[Parameter, ...], body: Formula) -> str:
        variables, guards, names = self.bind(parameters, {})
        return _form(":derived", _form(name, *variables), _form("and", *guards, *self.conjuncts(body, names)))

    def effect(self, effect: Effect, names: Names) -> str:
        variables, guards, names = self.bind(effect.parameters, names)
        text = self.atom(effect.atom, names) if effect.positive else _form("not", self.atom(effect.atom, names))
        if condition := guards + self.conjuncts(effect.condition, names):
            text = _form("when", _form("and", *condition), text)
        return _form("forall", _form(*variables), text) if variables else text

    def action(self, index: int, schema: Schema) -> str:
        variables, precondition, names = self.bind(schema.parameters, {})
        precondition += [
            self.hidden(part, schema.parameters, names) if _quantifies(part) else self.formula(part, names)
            for part in _parts(schema.precondition)
        ]
        effects = [self.effect(effect, names) for effect in schema.effects]
        if self.problem.metric:
            cost, guards = self.cost(index, schema, names)
            precondition += guards
            effects.append(f"(increase (total-cost) {cost})")
        return (
            f"(:action a{index} :parameters {_form(*variables)}\n"
            f"  :precondition {_form('and', *precondition)}\n  :effect {_form('and', *effects)})"
        )

    def cost(self, index: int, schema: Schema, names: Names) -> tuple[str, list[str]]:
        """One term for the whole cost, as Fast Downward needs, and the precondition that this term has a value."""
        variables, table = _cost_table(schema, self.problem)
        if not any(isinstance(term, Atom) for term in schema.cost):
            return _number(table[()]), []
        self.functions.append(f"{_declaration(f'c{index}', len(variables))} - number")
        self.declarations.append(_declaration(f"k{index}", len(variables)))
        for row, value in table.items():
            args = [self.objects[name] for name in row]
            self.facts += [_form(f"k{index}", *args), _form("=", _form(f"c{index}", *args), _number(value))]
        args = [names[variable] for variable in variables]
        return _form(f"c{index}", *args), [_form(f"k{index}", *args)]


def _cost_table(schema: Schema, problem: Problem) -> tuple[list[str], dict[tuple[str, ...], float]]:
    """The variables that a schema's cost depends on, and the cost wherever all of its terms have a value."""
    variables: list[str] = []
    table: dict[tuple[str, ...], float] = {(): sum(term for term in schema.cost if not isinstance(term, Atom))}
    for term in schema.cost:
        if not isinstance(term, Atom):
            continue
        shared = [i for i, variable in enumerate(variables) if variable in term.args]
        new = [arg for arg in dict.fromkeys(term.args) if arg.startswith("?") and arg not in variables]
        rows = collections.defaultdict(list)
        for ground, value in problem.values.items():
            if ground.predicate == term.predicate:
                binding = {arg: name for arg, name in zip(term.args, ground.args) if arg.startswith("?")}
                if tuple(binding.get(arg, arg) for arg in term.args) == ground.args:
                    rows[tuple(binding[variables[i]] for i in shared)].append((tuple(binding[v] for v in new), value))
        matches = {row: rows[tuple(row[i] for i in shared)] for row in table}
        if sum(map(len, matches.values())) > MAX_COST_TABLE:
            raise InputError(f"{problem.source}: the cost of {schema.name} has over {MAX_COST_TABLE:,} combinations")
        table = {row + more: table[row] + value for row in table for more, value in matches[row]}
        variables += new
    return variables, table
