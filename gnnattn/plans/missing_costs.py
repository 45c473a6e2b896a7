"""Finding a cost or another term without a value, which is an easily missed reason for a task to have no plan."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from gnnattn.pddl import analysis, expressions
from gnnattn.pddl.syntax import And, Atom, Comparison, Domain, Expression, Formula, Problem, Schema
from gnnattn.planning.interpreter import Interpreter
from gnnattn.plans.solution import Solution

_MOST_TRIES = 20_000  # For each term. It only makes a message, and must not take long.


def noted(solution: Solution, domain: Domain, problem: Problem) -> Solution:
    """The solution, with such a term in its detail if the search ran out of states."""
    found = _first(domain, problem) if solution.status in ("unsolvable", "stuck") else None
    if found is None:
        return solution
    note = f"{found} has no value in :init, so no action that needs it applies"
    return dataclasses.replace(solution, detail=f"{solution.detail}; {note}" if solution.detail else note)


def _first(domain: Domain, problem: Problem) -> str | None:
    """One that the initial state calls for, or else one that the static atoms allow. No action can assign it."""
    assigned = {u.term.predicate for schema in domain.schemas for u in schema.updates if u.operator == "assign"}
    needs = [(s, *need) for s in domain.schemas for need in _needs(s) if need[1].predicate not in assigned]
    world = Interpreter(domain, problem)
    for predicates in (frozenset(domain.predicates), analysis.static_predicates(domain)):
        for schema, role, term in needs:
            for instance in itertools.islice(_instances(world, schema, term, predicates), _MOST_TRIES):
                if instance not in problem.values:
                    return f"the {role} {instance}"
    return None


def _needs(schema: Schema) -> Iterator[tuple[str, Atom]]:
    """The terms without which none of a schema's actions applies, and what to call each."""
    yield from (("cost", term) for amount in schema.cost for term in expressions.terms(amount))
    parts: list[Expression | Comparison] = [
        p for p in analysis.conjuncts(schema.precondition) if isinstance(p, Comparison)
    ]
    parts += [part for u in schema.updates if expressions.is_unconditional(u) for part in (u.term, u.value)]
    yield from (("term", term) for part in parts for term in expressions.terms(part))


def _instances(world: Interpreter, schema: Schema, term: Atom, predicates: frozenset[str]) -> Iterator[Atom]:
    """The term for the arguments that meet the schema's preconditions, as far as these are of `predicates`."""
    logical = [part for part in analysis.conjuncts(schema.precondition) if not any(expressions.comparisons(part))]
    conditions = [part for part in logical if _predicates(part) <= predicates]
    mentioned = {*term.args, *(arg for part in conditions for atom in analysis.atoms(part) for arg in atom.args)}
    for binding in world.bindings([p for p in schema.parameters if p.name in mentioned], And(tuple(conditions)), {}):
        yield expressions.ground_term(term, binding)


def _predicates(formula: Formula) -> set[str]:
    return {atom.predicate for atom in analysis.atoms(formula)} - {"="}
