"""What a network needs to know of a domain."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gnnattn.pddl import expressions
from gnnattn.pddl.syntax import Atom, Domain, Problem, Schema
from gnnattn.planning import numbers as numbers_lib
from gnnattn.planning import quantities as quantities_lib
from gnnattn.planning import strips
from gnnattn.runtime.errors import InputError

Link = tuple[str, tuple[int, ...]]


class ActionSignature(NamedTuple):
    """An action schema.

    A link is a predicate and the positions of some parameters: an atom that the action's own arguments could form.
    `margins` counts the numeric preconditions whose margins the network sees.
    """

    name: str
    arity: int
    links: tuple[Link, ...] = ()
    margins: int = 0


@dataclasses.dataclass(frozen=True)
class Signature:
    """A domain's symbols, each group but the quantities sorted by name.

    Attributes:
      predicates: names and arities.
      goals: the predicates that goals may use.
      negative_goals: the predicates that goals may negate.
      tables: static predicates and quantities whose atoms send no messages, as `tables.find` picks them. Links, costs
        and margins still see them.
      quantities: the names and arities of all kinds of number, as `numbers.quantities` lists them.
      numbers: the quantities that states may have.
      cost_functions: the functions that costs depend on. Without any, an action's schema tells its cost.
      goal_links: the schemas' links whose truth the precondition fixes, and which are there only because their
        predicate is a goal. Only a signature that was made from a domain knows them.
    """

    name: str
    predicates: tuple[tuple[str, int], ...]
    goals: tuple[str, ...]
    negative_goals: tuple[str, ...]
    types: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()
    actions: tuple[ActionSignature, ...] = ()
    tables: tuple[str, ...] = ()
    quantities: tuple[tuple[str, int], ...] = ()
    numbers: tuple[str, ...] = ()
    cost_functions: tuple[str, ...] = ()
    goal_links: tuple[tuple[str, Link], ...] = dataclasses.field(default=(), compare=False, repr=False)

    @classmethod
    def of(
        cls,
        predicates: Mapping[str, int],
        *,
        functions: Mapping[str, int] | None = None,
        types: Iterable[str] = (),
        name: str = "relations",
    ) -> Signature:
        """A signature without PDDL, from each predicate's and function's arity. Goals may use any predicate."""
        for kind, arities in (("predicate", predicates), ("function", functions or {})):
            for symbol, arity in arities.items():
                if not isinstance(symbol, str) or not isinstance(arity, int) or arity < 0:
                    raise InputError(f"{kind} {symbol!r}: expected a name and an arity of 0 or more, got {arity!r}")
        names = tuple(sorted(predicates))
        kinds = tuple(sorted(set(types) - {"object"}))
        values = {quantities_lib.VALUE + symbol: arity for symbol, arity in sorted((functions or {}).items())}
        signature = cls(name, tuple(sorted(predicates.items())), names, names, kinds)
        return dataclasses.replace(signature, quantities=tuple(values.items()), numbers=tuple(values))

    @classmethod
    def from_domain(
        cls, domain: Domain, problems: Iterable[Problem] | None = None, *, initial: Signature | None = None
    ) -> Signature:
        """A domain's signature. Given `problems`, goals and numbers are limited to those that they can have.

        Args:
          initial: the signature of a model to be fine-tuned, whose goals and numbers are kept too.
        """
        signature = cls.of({p: len(ps) for p, ps in domain.predicates.items()}, types=domain.types, name=domain.name)
        schemas = sorted(domain.schemas, key=lambda schema: schema.name)
        names = [schema.name for schema in schemas]
        # Schemas may share a name, and each needs its own weights.
        names = [name + " again" * names[:i].count(name) for i, name in enumerate(names)]
        links = [_links(domain, schema) for schema in schemas]
        margins = [len(expressions.fluent_preconditions(schema, domain)) for schema in schemas]
        quantities = numbers_lib.quantities(domain)
        signature = dataclasses.replace(
            signature,
            constants=tuple(sorted(domain.constants)),
            actions=tuple(
                ActionSignature(name, len(schema.parameters), tuple(own), count)
                for name, schema, own, count in zip(names, schemas, links, margins)
            ),
            quantities=tuple((name, arity) for name, arity in quantities),
            numbers=tuple(sorted(name for name, _ in quantities)),
            cost_functions=tuple(sorted(quantities_lib.cost_functions(domain, None))),
            goal_links=tuple((n, link) for n, own in zip(names, links) for link, fixed in own.items() if fixed),
        )
        if problems is None:
            return signature
        problems = list(problems)
        goals = {atom.predicate for problem in problems for atom in problem.shown_goal}
        negative_goals = {atom.predicate for problem in problems for atom in problem.shown_negative_goal}
        numbers = quantities_lib.occurring(domain, problems)
        costs = quantities_lib.cost_functions(domain, problems)
        if initial:
            goals = goals | {*initial.goals}
            negative_goals = negative_goals | {*initial.negative_goals}
            numbers = numbers | {*initial.numbers}
            costs = costs | {*initial.cost_functions}
        return signature.with_goals(goals, negative_goals).with_numbers(numbers, costs)

    def with_numbers(self, numbers: Container[str], cost_functions: Container[str]) -> Signature:
        """This signature, with only those of its numbers and cost functions that are given."""
        return dataclasses.replace(
            self,
            numbers=tuple(name for name in self.numbers if name in numbers),
            cost_functions=tuple(name for name in self.cost_functions if name in cost_functions),
        )

    def with_goals(self, goals: Container[str], negative_goals: Container[str]) -> Signature:
        """This signature, with only those of its goal predicates that are given."""
        positive = tuple(name for name in self.goals if name in goals)
        negative = tuple(name for name in self.negative_goals if name in negative_goals)
        idle = {(schema, link) for schema, link in self.goal_links if link[0] not in positive + negative}
        actions = tuple(a._replace(links=tuple(x for x in a.links if (a.name, x) not in idle)) for a in self.actions)
        return dataclasses.replace(self, goals=positive, negative_goals=negative, actions=actions)

    def describes(self, atoms: np.ndarray) -> bool:
        """Whether each row of a table of atoms has one of the predicates, and that many arguments."""
        predicates = atoms[:, 0]
        arities = np.array([arity for _, arity in self.predicates])
        return bool((predicates < len(arities)).all() and (arities[predicates] == (atoms[:, 1:] >= 0).sum(1)).all())

    def of_costs(self, valued: np.ndarray) -> np.ndarray:
        """Which rows of a table of valued atoms are terms of `cost_functions`."""
        names = {quantities_lib.VALUE + name for name in self.cost_functions}
        return np.array([name in names for name, _ in self.quantities], bool)[valued[:, 0]]

    def to_json(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.compare}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Signature:
        """The inverse of `to_json` followed by a trip through JSON."""
        frozen = {name: _tuples(value) for name, value in fields.items()}
        return cls(**{**frozen, "actions": tuple(ActionSignature(*action) for action in frozen["actions"])})

    def difference(self, domain: Domain) -> str | None:
        """How `domain` differs from the one that this describes, if it does."""
        other = Signature.from_domain(domain, ())
        kinds = "predicate", "type", "constant", "action", "number"
        for kind, ours, theirs in zip(kinds, self._names(), other._names()):
            if not ours and (kind == "action" or (kind == "number" and not expressions.updated_functions(domain))):
                continue
            if ours - theirs:
                return f"the domain has no {kind} {min(ours - theirs)}"
            if theirs - ours:
                return f"the model has no {kind} {min(theirs - ours)}"
        return None

    def _names(self) -> list[set[str]]:
        predicates, actions, quantities = (
            {f"{symbol[0]}/{symbol[1]}" for symbol in group}
            for group in (self.predicates, self.actions, self.quantities)
        )
        return [predicates, set(self.types), set(self.constants), actions, quantities]


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


def _links(domain: Domain, schema: Schema) -> dict[Link, bool]:
    """The well-typed atoms over two or more parameters, and for each whether the precondition fixes its truth."""
    fixed = {atom for atom, _ in strips.literals(schema.precondition)}
    links = {}
    for predicate, slots in sorted(domain.predicates.items()):
        if not 2 <= len(slots) <= 3:
            continue
        candidates = [[i for i, p in enumerate(schema.parameters) if strips.overlap(domain, p, slot)] for slot in slots]
        for positions in itertools.product(*candidates):
            atom = Atom(predicate, tuple(schema.parameters[i].name for i in positions))
            if len(set(positions)) == len(positions):
                links[predicate, positions] = atom in fixed
    return links
