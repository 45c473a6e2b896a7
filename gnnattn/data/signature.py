"""What a network needs to know of a domain."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gnnattn.pddl.syntax import Atom, Domain, Problem, Schema
from gnnattn.planning import strips
from gnnattn.runtime.errors import InputError


class ActionSignature(NamedTuple):
    """An action schema.

    A link is a predicate and the positions of some parameters: an atom that the action's own arguments could form.
    """

    name: str
    arity: int
    links: tuple[tuple[str, tuple[int, ...]], ...] = ()


@dataclasses.dataclass(frozen=True)
class Signature:
    """A domain's symbols, each group sorted by name.

    Attributes:
      predicates: names and arities.
      goals: the predicates that goals may use.
      negative_goals: the predicates that goals may negate.
    """

    name: str
    predicates: tuple[tuple[str, int], ...]
    goals: tuple[str, ...]
    negative_goals: tuple[str, ...]
    types: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()
    actions: tuple[ActionSignature, ...] = ()

    @classmethod
    def of(cls, predicates: Mapping[str, int], *, types: Iterable[str] = (), name: str = "relations") -> Signature:
        """A signature without PDDL, from each predicate's arity. Goals may use any predicate."""
        for predicate, arity in predicates.items():
            if not isinstance(predicate, str) or not isinstance(arity, int) or arity < 0:
                raise InputError(f"predicate {predicate!r}: expected a name and an arity of 0 or more, got {arity!r}")
        names = tuple(sorted(predicates))
        return cls(name, tuple(sorted(predicates.items())), names, names, tuple(sorted(set(types) - {"object"})))

    @classmethod
    def from_domain(cls, domain: Domain, problems: Iterable[Problem] | None = None) -> Signature:
        """A domain's signature. Given `problems`, goals are limited to the predicates that theirs use."""
        signature = cls.of({p: len(ps) for p, ps in domain.predicates.items()}, types=domain.types, name=domain.name)
        if problems is not None:
            problems = list(problems)
            signature = dataclasses.replace(
                signature,
                goals=tuple(sorted({atom.predicate for problem in problems for atom in problem.goal})),
                negative_goals=tuple(sorted({a.predicate for problem in problems for a in problem.negative_goal})),
            )
        wanted = {*signature.goals, *signature.negative_goals}
        schemas = sorted(domain.schemas, key=lambda schema: schema.name)
        names = [schema.name for schema in schemas]
        # Schemas may share a name, and each needs its own weights.
        names = [name + " again" * names[:i].count(name) for i, name in enumerate(names)]
        actions = tuple(
            ActionSignature(n, len(s.parameters), _links(domain, s, wanted)) for n, s in zip(names, schemas)
        )
        return dataclasses.replace(signature, constants=tuple(sorted(domain.constants)), actions=actions)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Signature:
        """The inverse of `dataclasses.asdict` followed by a trip through JSON."""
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


def _links(domain: Domain, schema: Schema, goals: set[str]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """The well-typed atoms over two or more parameters, without those whose truth the precondition fixes."""
    fixed = {atom for atom, _ in strips.literals(schema.precondition)}
    links = []
    for predicate, slots in sorted(domain.predicates.items()):
        candidates = [[i for i, p in enumerate(schema.parameters) if strips.overlap(domain, p, slot)] for slot in slots]
        for positions in itertools.product(*candidates) if 2 <= len(slots) <= 3 else ():
            atom = Atom(predicate, tuple(schema.parameters[i].name for i in positions))
            if len(set(positions)) == len(positions) and (predicate in goals or atom not in fixed):
                links.append((predicate, positions))
    return tuple(links)
