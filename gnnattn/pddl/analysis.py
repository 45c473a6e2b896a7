"""Facts that follow from checked records."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

from gnnattn.pddl import expressions
from gnnattn.pddl.syntax import And, Atom, Axiom, Comparison, Domain, Formula, Not, Or, Schema

MAX_IDLE_CHOICES = 100  # How many times over an action is listed for the sake of parameters that nothing reads.


def static_predicates(domain: Domain) -> frozenset[str]:
    """The predicates that are in no effect and not derived, so that the initial state decides them for good."""
    changed = {effect.atom.predicate for schema in domain.schemas for effect in schema.effects}
    return frozenset(domain.predicates) - changed - {axiom.predicate for axiom in domain.axioms}


def objects_of(types: Sequence[str], domain: Domain, objects: Mapping[str, str]) -> list[str]:
    """The objects that belong to any of `types`, in their order."""
    return [name for name, declared in objects.items() if not domain.types[declared].isdisjoint(types)]


def pinned(schema: Schema, domain: Domain, objects: Mapping[str, str]) -> dict[int, str]:
    """If parameters that nothing reads would multiply a schema's actions: their positions, and one object for each."""
    mentions = [*atoms(schema.precondition), *expressions.read_terms(schema)]
    mentions += [term for amount in schema.cost for term in expressions.terms(amount)]
    for update in schema.updates:
        mentions += [update.term, *atoms(update.condition)]
    for effect in schema.effects:
        mentions += [effect.atom, *atoms(effect.condition)]
    read = {arg for atom in mentions for arg in atom.args}
    idle = {i: objects_of(p.types, domain, objects) for i, p in enumerate(schema.parameters) if p.name not in read}
    if math.prod(map(len, idle.values())) <= MAX_IDLE_CHOICES:
        return {}
    return {position: members[0] for position, members in idle.items()}


def conjuncts(formula: Formula) -> tuple[Formula, ...]:
    """The parts of a conjunction, however it is nested."""
    if not isinstance(formula, And):
        return (formula,)
    return tuple(part for inner in formula.parts for part in conjuncts(inner))


def signed_atoms(formula: Formula, positive: bool = True) -> Iterator[tuple[Atom, bool]]:
    """Each atom, and whether it stands under an even number of negations."""
    if isinstance(formula, Atom):
        yield formula, positive
    elif not isinstance(formula, Comparison):
        parts = formula.parts if isinstance(formula, And | Or) else (formula.body,)
        for part in parts:
            yield from signed_atoms(part, positive != isinstance(formula, Not))


def atoms(formula: Formula) -> Iterator[Atom]:
    return (atom for atom, _ in signed_atoms(formula))


def renamed(formula: Formula, names: Mapping[str, str]) -> Formula:
    """The formula with other names in place of some objects or variables."""
    if isinstance(formula, Atom):
        return expressions.ground_term(formula, names)
    if isinstance(formula, Comparison):
        return expressions.ground_comparison(formula, names)
    if isinstance(formula, And | Or):
        return type(formula)(tuple(renamed(part, names) for part in formula.parts))
    return dataclasses.replace(formula, body=renamed(formula.body, names))


def reachable(start: str, edges: Mapping[str, set[str]]) -> set[str]:
    """`start` and all that it leads to."""
    found = {start}
    frontier = [start]
    while frontier:
        new = edges.get(frontier.pop(), set()) - found
        found |= new
        frontier += new
    return found


def components(edges: Mapping[str, set[str]]) -> list[frozenset[str]]:
    """The strongly connected components among the keys, each after those that it leads to (Kosaraju's algorithm)."""
    incoming: dict[str, list[str]] = {node: [] for node in edges}
    for node, targets in edges.items():
        for target in targets & incoming.keys():
            incoming[target].append(node)
    finished = []
    seen = set()
    stack = [(node, False) for node in edges]
    while stack:
        node, leaving = stack.pop()
        if leaving:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((source, False) for source in incoming[node])]
    groups = []
    unplaced = set(edges)
    for root in reversed(finished):
        if root in unplaced:
            unplaced.remove(root)
            group = [root]
            for node in group:
                new = edges[node] & unplaced
                group += new
                unplaced -= new
            groups.append(frozenset(group))
    return groups


def recursive_groups(axioms: Sequence[Axiom]) -> list[frozenset[str]]:
    """The derived predicates, in groups that depend on one another."""
    uses: dict[str, set[str]] = {axiom.predicate: set() for axiom in axioms}
    for axiom in axioms:
        uses[axiom.predicate].update(atom.predicate for atom in atoms(axiom.body))
    return components(uses)


def first_unstratified(axioms: Sequence[Axiom]) -> int | None:
    """The index of the first rule whose predicate depends on its own negation."""
    groups = {name: group for group in recursive_groups(axioms) for name in group}
    for index, axiom in enumerate(axioms):
        negated = {atom.predicate for atom, positive in signed_atoms(axiom.body) if not positive}
        if negated & groups[axiom.predicate]:
            return index
    return None
