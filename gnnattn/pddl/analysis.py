"""Facts that follow from checked records."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gnnattn.pddl.syntax import And, Atom, Axiom, Domain, Exists, Formula, Not, Or


def static_predicates(domain: Domain) -> frozenset[str]:
    """The predicates that are in no effect and not derived, so that the initial state decides them for good."""
    changed = {effect.atom.predicate for schema in domain.schemas for effect in schema.effects}
    return frozenset(domain.predicates) - changed - {axiom.predicate for axiom in domain.axioms}


def objects_of(types: Sequence[str], domain: Domain, objects: Mapping[str, str]) -> list[str]:
    """The objects that belong to any of `types`, in their order."""
    return [name for name, declared in objects.items() if not domain.types[declared].isdisjoint(types)]


def atoms(formula: Formula) -> Iterator[Atom]:
    if isinstance(formula, Atom):
        yield formula
    else:
        for part in formula.parts if isinstance(formula, And | Or) else (formula.body,):
            yield from atoms(part)


def _negated(formula: Formula, positive: bool = True) -> Iterator[Atom]:
    """The atoms that engines test by their absence. They evaluate ∀x φ as ¬∃x ¬φ, so those of φ are among them."""
    if isinstance(formula, And | Or):
        for part in formula.parts:
            yield from _negated(part, positive)
    elif isinstance(formula, Atom):
        yield from () if positive else (formula,)
    elif isinstance(formula, Not):
        yield from _negated(formula.body, not positive)
    elif isinstance(formula, Exists) == positive:
        yield from _negated(formula.body, positive)
    else:
        yield from atoms(formula.body)


def reachable(start: str, edges: Mapping[str, set[str]]) -> set[str]:
    """`start` and all that it leads to."""
    found, frontier = {start}, [start]
    while frontier:
        new = edges.get(frontier.pop(), set()) - found
        found |= new
        frontier += new
    return found


def first_unstratified(axioms: Sequence[Axiom]) -> int | None:
    """The index of the first rule whose predicate depends on itself through `not` or `forall`."""
    uses: dict[str, set[str]] = {axiom.predicate: set() for axiom in axioms}
    for axiom in axioms:
        uses[axiom.predicate].update(atom.predicate for atom in atoms(axiom.body) if atom.predicate in uses)
    for index, axiom in enumerate(axioms):
        negated = {atom.predicate for atom in _negated(axiom.body)}
        if any(axiom.predicate in reachable(predicate, uses) for predicate in negated if predicate in uses):
            return index
    return None
