"""Writing a checked task as the plain PDDL that pymimir and Fast Downward both read rightly.

Only generated names are written, so nothing that a user called anything can upset an engine:

    o{i}  object i of `problem.objects`
    p{i}  predicate i of `sorted(domain.predicates)`
    a{i}  schema i of `domain.schemas`, with the same parameters in the same order
    t{i}  a static predicate that stands for a type, or for a union of types
    c{i}  the cost of schema i, where it depends on functions
    k{i}  a static predicate that holds where c{i} has a value
    q{i}  a derived predicate that stands for a quantifier, or for a disjunction too large to multiply out
    f0    a static predicate that is false, for `(or)`

Conditions are written as disjunctions of distinct conjunctions of literals. pymimir's own normalisation adds action
parameters for `exists`, fails on `forall` under a quantified effect and on repeated disjuncts, and misreads `(or)`.
"""

from __future__ import annotations

import collections
import decimal
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping

from gnnattn.pddl import analysis
from gnnattn.pddl.syntax import Atom, Domain, Effect, Exists, Forall, Formula, Not, Or, Parameter, Problem, Schema
from gnnattn.runtime.errors import InputError

MAX_COST_TABLE = 2_000_000
_MAX_CASES = 64

_REQUIREMENTS = (
    ":strips :negative-preconditions :disjunctive-preconditions :equality :existential-preconditions"
    " :conditional-effects :derived-predicates"
)

Names = Mapping[str, str]
Cases = list[tuple[str, ...]]  # Any of these, and in each, all of its literals.


def engine_text(domain: Domain, problem: Problem) -> tuple[str, str]:
    """The domain and problem as an engine is given them."""
    return _Writer(domain, problem).write()


def _form(*words: str) -> str:
    return f"({' '.join(words)})"


def _signed(atom: str, positive: bool) -> str:
    return atom if positive else _form("not", atom)


def _section(keyword: str, entries: Iterable[str]) -> str:
    return "\n  ".join((f"({keyword}", *entries)) + ")"


def _declaration(name: str, arity: int) -> str:
    return _form(name, *(f"?x{i}" for i in range(arity)))


def _number(value: float) -> str:
    """Neither engine reads exponents, and Fast Downward reads no decimal point."""
    return str(int(value)) if value == int(value) else format(decimal.Decimal(repr(value)), "f")


def _distinct(cases: Iterable[Iterable[str]]) -> Cases:
    ordered = (tuple(dict.fromkeys(case)) for case in cases)
    return list({frozenset(case): case for case in ordered}.values())


class _Writer:
    def __init__(self, domain: Domain, problem: Problem) -> None:
        self.domain, self.problem = domain, problem
        self.objects = {name: f"o{i}" for i, name in enumerate(problem.objects)}
        self.predicates = {name: f"p{i}" for i, name in enumerate(sorted(domain.predicates))}
        self.types: dict[frozenset[str], str] = {}
        self.declarations = [_declaration(p, len(domain.predicates[name])) for name, p in self.predicates.items()]
        self.functions = ["(total-cost) - number"]
        self.facts = [self.atom(atom, {}) for atom in problem.init]
        self.guards: dict[str, str] = {}  # Each variable, to the atom that restricts it to its type.
        self.rules: list[str] = []
        self.helpers = itertools.count()

    def write(self) -> tuple[str, str]:
        domain, problem = self.domain, self.problem
        for axiom in domain.axioms:
            variables, names = self.bind(axiom.parameters, {})
            self.derive(self.predicates[axiom.predicate], variables, [], self.cases(axiom.body, names))
        actions = [self.action(index, schema) for index, schema in enumerate(domain.schemas)]
        goal = [self.atom(atom, {}) for atom in problem.goal]
        goal += [_form("not", self.atom(atom, {})) for atom in problem.negative_goal]
        constants = [self.objects[name] for name in domain.constants]
        objects = [alias for name, alias in self.objects.items() if name not in domain.constants]
        domain_parts = [
            "(define (domain d)",
            f"(:requirements {_REQUIREMENTS}{' :action-costs' * problem.metric})",
            _form(":constants", *constants) if constants else "",
            _section(":predicates", [*self.declarations, "(f0)"]),
            _section(":functions", self.functions) if problem.metric else "",
            *self.rules,
            *actions,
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

    def bind(self, parameters: tuple[Parameter, ...], names: Names) -> tuple[list[str], Names]:
        """Variables that are used nowhere else in the domain, and the names in their scope."""
        fresh = {}
        for name, types in parameters:
            fresh[name] = variable = f"?v{len(self.guards)}"
            self.guards[variable] = _form(self.type(types), variable)
        return list(fresh.values()), {**names, **fresh}

    def type(self, types: tuple[str, ...]) -> str:
        key = frozenset(types)
        if key not in self.types:
            self.types[key] = name = f"t{len(self.types)}"
            self.declarations.append(_declaration(name, 1))
            members = analysis.objects_of(types, self.domain, self.problem.objects)
            self.facts += [_form(name, self.objects[member]) for member in members]
        return self.types[key]

    def cases(self, formula: Formula, names: Names, positive: bool = True) -> Cases:
        if isinstance(formula, Atom):
            return [(_signed(self.atom(formula, names), positive),)]
        if isinstance(formula, Not):
            return self.cases(formula.body, names, not positive)
        if isinstance(formula, Exists | Forall):  # ∀x φ is ¬∃x ¬φ.
            exists = isinstance(formula, Exists)
            variables, inner = self.bind(formula.parameters, names)
            return [(_signed(self.helper(self.cases(formula.body, inner, exists), variables), exists == positive),)]
        parts = [self.cases(part, names, positive) for part in formula.parts]
        if isinstance(formula, Or) == positive:
            return _distinct(itertools.chain(*parts)) or [("(f0)",)]
        if math.prod(map(len, parts)) > _MAX_CASES:
            parts = [part if len(part) == 1 else [(self.helper(part, []),)] for part in parts]
        return _distinct(itertools.chain(*choice) for choice in itertools.product(*parts))

    def helper(self, cases: Cases, hidden: list[str]) -> str:
        """An atom that holds when one of the cases does, for some value of the `hidden` variables."""
        mentioned = dict.fromkeys(re.findall(r"\?v[0-9]+", " ".join(itertools.chain(*cases))))
        free = [variable for variable in mentioned if variable not in hidden]
        name = f"q{next(self.helpers)}"
        self.declarations.append(_declaration(name, len(free)))
        self.derive(name, free, hidden, cases)
        return _form(name, *free)

    def derive(self, name: str, free: list[str], hidden: list[str], cases: Cases) -> None:
        for case in cases:
            body = self.guarded(free + hidden, case)
            body = _form("exists", _form(*hidden), body) if hidden else body
            self.rules.append(_form(":derived", _form(name, *free), body))

    def guarded(self, variables: list[str], literals: Iterable[str]) -> str:
        return _form("and", *(self.guards[variable] for variable in variables), *literals)

    def effects(self, effect: Effect, names: Names) -> Iterator[str]:
        variables, names = self.bind(effect.parameters, names)
        literal = _signed(self.atom(effect.atom, names), effect.positive)
        for case in self.cases(effect.condition, names):
            text = _form("when", self.guarded(variables, case), literal) if variables or case else literal
            yield _form("forall", _form(*variables), text) if variables else text

    def action(self, index: int, schema: Schema) -> str:
        variables, names = self.bind(schema.parameters, {})
        effects = list(dict.fromkeys(text for effect in schema.effects for text in self.effects(effect, names)))
        priced: list[str] = []
        if self.problem.metric:
            cost, priced = self.cost(index, schema, names)
            effects.append(f"(increase (total-cost) {cost})")
        cases = [self.guarded(variables, (*case, *priced)) for case in self.cases(schema.precondition, names)]
        return (
            f"(:action a{index} :parameters {_form(*variables)}\n"
            f"  :precondition {cases[0] if len(cases) == 1 else _form('or', *cases)}\n"
            f"  :effect {_form('and', *effects)})"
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
