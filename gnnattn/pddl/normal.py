"""A task's conditions as disjunctions of conjunctions of literals, with its quantifiers as stratified Datalog rules.

Only generated names are used, so nothing that a user called anything can upset an engine:

    o{i}  object i of `problem.objects`
    p{i}  predicate i of `sorted(domain.predicates)`
    t{i}  a static predicate that stands for a type, or for a union of types
    s{i}  another static predicate, which is given as a table
    q{i}  a derived predicate that stands for a quantifier, or for a disjunction too large to multiply out
    n{i}  a predicate that stands for a comparison, over its variables
    f0    a static predicate that is false, for `(or)`
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from gnnattn.pddl import analysis, expressions
from gnnattn.pddl.syntax import Atom, Comparison, Domain, Exists, Forall, Formula, Not, Or, Parameter, Problem

_MAX_CASES = 64
_FALSE = Atom("f0")


class Literal(NamedTuple):
    atom: Atom
    positive: bool = True

    def __str__(self) -> str:
        return str(self.atom if self.positive else Not(self.atom))


Names = Mapping[str, str]  # A variable as in the records, to its generated name.
Case = tuple[Literal, ...]  # All of these.
Cases = list[Case]  # Any of these.


class Rule(NamedTuple):
    """The head holds wherever the body does. Every variable is in a positive atom of the body, other than `=`."""

    head: Atom
    body: Case


def variables_of(literals: Iterable[Literal]) -> list[str]:
    return list(dict.fromkeys(term for atom, _ in literals for term in atom.args if term.startswith("?")))


def is_type(predicate: str) -> bool:
    return predicate.startswith("t")


def _distinct(cases: Iterable[Iterable[Literal]]) -> Cases:
    ordered = (tuple(dict.fromkeys(case)) for case in cases)
    return list({frozenset(case): case for case in ordered}.values())


class Normaliser:
    """Rewrites formulas on request, and gathers the predicates, tables and rules that the results rest on.

    Attributes:
      arities: every predicate so far.
      relations: the rows, in the problem's own names, of the static predicates that are not the domain's.
      comparisons: what the predicates `n{i}` stand for.
      types_of: each variable's.
    """

    def __init__(self, domain: Domain, problem: Problem) -> None:
        self.domain = domain
        self.problem = problem
        self.objects = {name: f"o{i}" for i, name in enumerate(problem.objects)}
        self.predicates = {name: f"p{i}" for i, name in enumerate(sorted(domain.predicates))}
        self.arities = {alias: len(domain.predicates[name]) for name, alias in self.predicates.items()}
        self.arities[_FALSE.predicate] = 0
        self.relations: dict[str, list[Sequence[str]]] = {}
        self.comparisons: dict[str, Comparison] = {}
        self.types_of: dict[str, tuple[str, ...]] = {}
        self.rules: list[Rule] = []
        self._types: dict[frozenset[str], str] = {}
        self._guards: dict[str, Literal] = {}  # Each variable, to the atom that restricts it to its type.
        self._recursive: frozenset[str] = frozenset()  # The predicates that depend on the rule being rewritten.

    @property
    def tables(self) -> list[Atom]:
        """`relations` as atoms."""
        alias = self.objects.__getitem__
        return [Atom(name, tuple(map(alias, row))) for name, rows in self.relations.items() for row in rows]

    def add_axioms(self) -> None:
        """Adds the rules of the domain's derived predicates."""
        groups = {name: group for group in analysis.recursive_groups(self.domain.axioms) for name in group}
        for axiom in self.domain.axioms:
            self._recursive = groups[axiom.predicate]
            variables, names = self.bind(axiom.parameters, {})
            self._derive(Atom(self.predicates[axiom.predicate], variables), self.cases(axiom.body, names))
        self._recursive = frozenset()

    def add_goal_choice(self) -> list[Literal]:
        """A derived atom that holds when the goal's choice is met, or none if it has no choice."""
        choice = self.problem.goal_choice
        return [Literal(self._helper(self.cases(choice.condition, {})))] if choice else []

    def atom(self, atom: Atom, names: Names) -> Atom:
        predicate = "=" if atom.predicate == "=" else self.predicates[atom.predicate]
        return Atom(predicate, tuple([names.get(arg) or self.objects[arg] for arg in atom.args]))

    def table(self, arity: int, rows: Iterable[Sequence[str]], prefix: str = "s") -> str:
        """A new static predicate that holds of these rows of objects."""
        name = self._declare(prefix, arity)
        self.relations[name] = list(rows)
        return name

    def bind(self, parameters: Sequence[Parameter], names: Names) -> tuple[tuple[str, ...], Names]:
        """Variables that are used nowhere else, and the names in their scope."""
        fresh = {}
        for name, types in parameters:
            if (key := frozenset(types)) not in self._types:
                self._types[key] = self.table(1, zip(self._members(types)), "t")
            fresh[name] = variable = f"?v{len(self._guards)}"
            self._guards[variable] = Literal(Atom(self._types[key], (variable,)))
            self.types_of[variable] = types
        return tuple(fresh.values()), {**names, **fresh}

    def guarded(self, variables: Iterable[str], case: Case) -> Case:
        """A case that also keeps these variables to their types."""
        return (*(self._guards[variable] for variable in variables), *case)

    def cases(self, formula: Formula, names: Names, positive: bool = True) -> Cases:
        """The ways for a formula to be true, or with `positive` false to be false."""
        if isinstance(formula, Atom):
            return [(Literal(self.atom(formula, names), positive),)]
        if isinstance(formula, Comparison):
            variables = tuple(names[name] for name in expressions.variables(formula))
            self.comparisons[name := self._declare("n", len(variables))] = formula
            return [(Literal(Atom(name, variables), positive),)]
        if isinstance(formula, Not):
            return self.cases(formula.body, names, not positive)
        if isinstance(formula, Exists | Forall):
            return self._quantified(formula, names, positive)
        parts = [self.cases(part, names, positive) for part in formula.parts]
        if isinstance(formula, Or) == positive:
            return _distinct(itertools.chain(*parts)) or [(Literal(_FALSE),)]
        if math.prod(map(len, parts)) > _MAX_CASES:
            parts = [part if len(part) == 1 else [(Literal(self._helper(part)),)] for part in parts]
        return _distinct(itertools.chain(*choice) for choice in itertools.product(*parts))

    def _quantified(self, formula: Exists | Forall, names: Names, positive: bool) -> Cases:
        """∀x φ is ¬∃x ¬φ, unless that would put a recursion under a negation."""
        exists = isinstance(formula, Exists)
        variables, inner = self.bind(formula.parameters, names)
        if exists == positive or self._recursive.isdisjoint(atom.predicate for atom in analysis.atoms(formula)):
            return [(Literal(self._helper(self.cases(formula.body, inner, exists), variables), exists == positive),)]
        cases = self.cases(formula.body, inner, positive)
        for variable, parameter in zip(variables, formula.parameters):
            cases = self._for_each(variable, parameter, cases)
        return cases

    def _for_each(self, variable: str, parameter: Parameter, cases: Cases) -> Cases:
        """∀x φ without negation: φ holds of the first object, and of each next one, up to the last."""
        members = self._members(parameter.types)
        if not members:
            return [()]
        (previous,), _ = self.bind([parameter], {})
        first, last = (Literal(Atom(self.table(1, [[end]]), (variable,))) for end in (members[0], members[-1]))
        follows = Literal(Atom(self.table(2, itertools.pairwise(members)), (previous, variable)))
        free = [name for name in variables_of(itertools.chain(*cases)) if name != variable]
        so_far = Atom(self._declare("q", len(free) + 1), (*free, variable))
        before = Literal(Atom(so_far.predicate, (*free, previous)))
        self._derive(so_far, [(*link, *case) for link in ([first], [follows, before]) for case in cases])
        return [(Literal(self._helper([(last, Literal(so_far))], [variable])),)]

    def _helper(self, cases: Cases, hidden: Sequence[str] = ()) -> Atom:
        """An atom that holds when one of the cases does, for some value of the `hidden` variables."""
        free = tuple(variable for variable in variables_of(itertools.chain(*cases)) if variable not in hidden)
        head = Atom(self._declare("q", len(free)), free)
        self._derive(head, cases, hidden)
        return head

    def _derive(self, head: Atom, cases: Cases, hidden: Sequence[str] = ()) -> None:
        self.rules += [Rule(head, self.guarded((*head.args, *hidden), case)) for case in cases]

    def _declare(self, prefix: str, arity: int) -> str:
        name = f"{prefix}{len(self.arities)}"
        self.arities[name] = arity
        return name

    def _members(self, types: Sequence[str]) -> list[str]:
        return analysis.objects_of(types, self.domain, self.problem.objects)
