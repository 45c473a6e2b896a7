"""What a network needs to know of a domain."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gnnattn.pddl.syntax import Atom, Domain, Problem, Schema
from gnnattn.planning import strips
from gnnattn.runtime.errors import InputError

Link = tuple[str, tuple[int, ...]]


class ActionSignature(NamedTuple):
    """An action schema.

    A link is a predicate and the positions of some parameters: an atom that the action's own arguments could form.
    """

    name: str
    arity: int
    links: tuple[Link, ...] = ()


@dataclasses.dataclass(frozen=True)
class Signature:
    """A domain's symbols, each group sorted by name.

    Attributes:
      predicates: names and arities.
      goals: the predicates that goals may use.
      negative_goals: the predicates that goals may negate.
      tables: static predicates whose atoms send no messages, as `tables.find` picks them. Links still see them.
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
    goal_links: tuple[tuple[str, Link], ...] = dataclasses.field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, predicates: Mapping[str, int], *, types: Iterable[str] = (), name: str = "relations") -> Signature:
        """A signature without PDDL, from each predicate's arity. Goals may use any predicate."""
        for predicate, arity in predicates.items():
            if not isinstance(predicate, str) or not isinstance(arity, int) or arity < 0:
                raise InputError(f"predicate {predicate!r}: expected a name and an arity of 0 or more, got {arity!r}")
        names = tuple(sorted(predicates))
        return cls(name, tuple(sorted(predicates.items())), names, names, tuple(sorted(set(types) - {"object"})))

    @classmethod
    def from_domain(
        cls, domain: Domain, problems: Iterable[Problem] | None = None, *, initial: Signature | None = None
    ) -> Signature:
        """A domain's signature. Given `problems`, goals are limited to the predicates that theirs use.

        Args:
          initial: the signature of a model to be fine-tuned, whose goals are kept too.
        """
        signature = cls.of({p: len(ps) for p, ps in domain.predicates.items()}, types=domain.types, name=domain.name)
        schemas = sorted(domain.schemas, key=lambda schema: schema.name)
        names = [schema.name for schema in schemas]
        # Schemas may share a name, and each needs its own weights.
        names = [name + " again" * names[:i].count(name) for i, name in enumerate(names)]
        links = [_links(domain, schema) for schema in schemas]
        signature = dataclasses.replace(
            signature,
            constants=tuple(sorted(domain.constants)),
            actions=tuple(
                ActionSignature(n, len(s.parameters), tuple(own)) for n, s, own in zip(names, schemas, links)
            ),
            goal_links=tuple((n, link) for n, own in zip(names, links) for link, fixed in own.items() if fixed),
        )
        if problems is None:
            return signature
        problems = list(problems)
        goals = {atom.predicate for problem in problems for atom in problem.shown_goal}
        negative_goals = {atom.predicate for problem in problems for atom in problem.shown_negative_goal}
        if initial:
            goals, negative_goals = goals | {*initial.goals}, negative_goals | {*initial.negative_goals}
        return signature.with_goals(goals, negative_goals)

    def with_goals(self, goals: Container[str], negative_goals: Container[str]) -> Signature:
        """This signature, with only those of its goal predicates that are given."""
        positive = tuple(name for name in self.goals if name in goals)
        negative = tuple(name for name in self.negative_goals if name in negative_goals)
        idle = {(schema, link) for schema, link in self.goal_links if link[0] not in positive + negative}
        actions = tuple(a._replace(links=tuple(x for x in a.links if (a.name, x) not in idle)) for a in self.actions)
        return dataclasses.replace(self, goals=positive, negative_goals=negative, actions=actions)

    def describes(self, atoms: np.ndarray) -> bool:
        """Whether each row of a table of atoms has one of the predicates, and that many arguments."""
        predicates, arities = atoms[:, 0], np.array([arity for _, arity in self.predicates])
        return bool((predicates < len(arities)).all() and (arities[predicates] == (atoms[:, 1:] >= 0).sum(1)).all())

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
        for kind, ours, theirs in zip(("predicate", "type", "constant", "action"), self._names(), other._names()):
            if kind == "action" and not ours:
                continue
            if ours - theirs:
                return f"the domain has no {kind} {min(ours - theirs)}"
            if theirs - ours:
                return f"the model has no {kind} {min(theirs - ours)}"
        return None

    def _names(self) -> list[set[str]]:
        predicates = {f"{name}/{arity}" for name, arity in self.predicates}
        return [predicates, set(self.types), set(self.constants), {f"{a.name}/{a.arity}" for a in self.actions}]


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
