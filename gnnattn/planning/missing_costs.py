"""Finding a cost without a value, which is an easily missed reason for a task to have no plan."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from gnnattn.pddl import analysis
from gnnattn.pddl.syntax import And, Atom, Domain, Formula, Problem, Schema
from gnnattn.planning import strips
from gnnattn.planning.interpreter import Interpreter
from gnnattn.planning.solution import Solution

_MOST_TRIES = 20_000  # For each term. It only makes a message, and must not take long.


def noted(solution: Solution, domain: Domain, problem: Problem) -> Solution:
    """The solution, with such a cost in its detail if the search ran out of states."""
    term = _first(domain, problem) if solution.status in ("unsolvable", "stuck") else None
    if term is None:
        return solution
    note = f"the cost {term} has no value in :init, so no action that needs it applies"
    return dataclasses.replace(solution, detail=f"{solution.detail}; {note}" if solution.detail else note)


def _first(domain: Domain, problem: Problem) -> Atom | None:
    """One that the initial state calls for, or else one that the static atoms allow."""
    terms = [(schema, term) for schema in domain.schemas for term in schema.cost if isinstance(term, Atom)]
    world = Interpreter(domain, problem)
    for predicates in (frozenset(domain.predicates), analysis.static_predicates(domain)):
        for schema, term in terms:
            for instance in itertools.islice(_instances(world, schema, term, predicates), _MOST_TRIES):
                if instance not in problem.values:
                    return instance
    return None


def _instances(world: Interpreter, schema: Schema, term: Atom, predicates: frozenset[str]) -> Iterator[Atom]:
    """The term for the arguments that meet the schema's preconditions, as far as these are of `predicates`."""
    conditions = [part for part in strips.conjuncts(schema.precondition) if _predicates(part) <= predicates]
    mentioned = {*term.args, *(arg for part in conditions for atom in analysis.atoms(part) for arg in atom.args)}
    for binding in world.bindings([p for p in schema.parameters if p.name in mentioned], And(tuple(conditions)), {}):
        yield strips.ground(term, binding)


def _predicates(formula: Formula) -> set[str]:
    return {atom.predicate for atom in analysis.atoms(formula)} - {"="}
