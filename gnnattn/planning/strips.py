"""Ground actions as sets of atoms, for domains whose preconditions and effects are plain literals."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gnnattn.pddl.analysis import conjuncts
from gnnattn.pddl.expressions import compared_terms, ground_term
from gnnattn.pddl.syntax import Atom, Domain, Effect, Formula, Not, Parameter, Schema


class Operator(NamedTuple):
    """The truth values that an action needs, and those that it leaves."""

    preconditions: tuple[tuple[Atom, bool], ...]
    effects: dict[Atom, bool]


def literals(formula: Formula) -> list[tuple[Atom, bool]]:
    """Those conjuncts that are atoms or negated atoms."""
    signed = [(part.body, False) if isinstance(part, Not) else (part, True) for part in conjuncts(formula)]
    return [(atom, sign) for atom, sign in signed if isinstance(atom, Atom)]


def has_plain_effects(schema: Schema) -> bool:
    """Whether no effect on an atom has a condition or a quantifier."""
    return not any(effect.parameters or conjuncts(effect.condition) for effect in schema.effects)


def is_strips(domain: Domain) -> bool:
    """Whether there are only literals, of any sign: no quantifier, `or`, `when`, axiom or update."""
    return not domain.axioms and all(
        len(literals(schema.precondition)) == len(conjuncts(schema.precondition))
        and not schema.updates
        and has_plain_effects(schema)
        for schema in domain.schemas
    )


def overlap(domain: Domain, a: Parameter, b: Parameter) -> bool:
    """Whether one object could fill both parameters."""
    return any(not above.isdisjoint(a.types) and not above.isdisjoint(b.types) for above in domain.types.values())


def consuming(domain: Domain) -> list[bool]:
    """For each schema, whether it uses up an atom that nothing adds, or a stock that nothing refills.

    Such an action cannot loop. A stock does not count if atoms change too, as when a drive burns fuel.
    """

    def typed(schema: Schema, effect: Effect) -> tuple[Parameter, ...]:
        known = {parameter.name: parameter for parameter in (*schema.parameters, *effect.parameters)}
        return tuple(Parameter("", known[term].types) if term in known else Parameter("") for term in effect.atom.args)

    added: dict[str, set[tuple[Parameter, ...]]] = collections.defaultdict(set)
    for schema in domain.schemas:
        for effect in schema.effects:
            if effect.positive:
                added[effect.atom.predicate].add(typed(schema, effect))

    def lost(schema: Schema, effect: Effect) -> bool:
        slots = typed(schema, effect)
        others = added[effect.atom.predicate]
        return not any(all(overlap(domain, a, b) for a, b in zip(slots, other)) for other in others)

    updates = [update for schema in domain.schemas for update in schema.updates]
    refilled = {update.term.predicate for update in updates if update.operator != "decrease"}

    def uses_something_up(schema: Schema) -> bool:
        if not schema.effects:
            compared = set(compared_terms(schema.precondition))
            return any(update.term in compared and update.term.predicate not in refilled for update in schema.updates)
        needed = literals(schema.precondition)
        deletes = [effect for effect in schema.effects if not effect.positive]
        return any((effect.atom, True) in needed and lost(schema, effect) for effect in deletes)

    return [uses_something_up(schema) for schema in domain.schemas]


def grounder(schema: Schema) -> Callable[[Sequence[str]], Operator]:
    """A function from a schema's arguments to its operator. An atom that is both deleted and added ends up true."""
    names = [parameter.name for parameter in schema.parameters]
    preconditions = literals(schema.precondition)
    effects = sorted(schema.effects, key=lambda effect: effect.positive)

    def operator(args: Sequence[str]) -> Operator:
        values = dict(zip(names, args))
        return Operator(
            tuple([(ground_term(atom, values), sign) for atom, sign in preconditions]),
            {ground_term(effect.atom, values): effect.positive for effect in effects},
        )

    return operator
