"""Judging a plan file. Steps with one time are simultaneous, as in PDDL 2.1 and the validator VAL."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gnnattn.pddl import plan_files
from gnnattn.pddl.syntax import And, Atom, Domain, Formula, Not, Or, Parameter, Problem
from gnnattn.planning import interpreter
from gnnattn.planning.interpreter import Flaw, Interpreter, Step
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

Term = str | Parameter  # An object, or any object of a variable's type.
Pattern = tuple[str, tuple[Term, ...]]


class Verdict(NamedTuple):
    """A file's replay, and the `FILE:LINE` of the step that failed, or else the file."""

    replay: interpreter.Replay
    place: str


def validate(domain: Domain, problem: Problem, path: PathLike, length: int | None = None) -> Verdict:
    """Replays a plan file.

    Args:
      length: how many of its steps to take; by default all.

    Raises:
      InputError: if the file cannot be read, or if the plan may fail for want of a step that was taken for other text.
    """
    lines, doubt = plan_files.read_plan(path, domain, problem)
    if length is not None and length > len(lines):
        raise InputError(doubt.message if doubt else f"{path}: this plan has only {len(lines)} steps, not {length}")
    replay = interpreter.replay(domain, problem, [line.action for line in lines[:length]])
    if clash := _first_clash(domain, problem, replay.steps, [line.time for line in lines]):
        replay = dataclasses.replace(replay, flaw=clash)
    if replay.flaw is None or replay.flaw.cause == "goal":
        if doubt and replay.flaw and length is None:
            raise InputError(doubt.message)
        return Verdict(replay, str(path))
    number = lines[replay.flaw.step].number
    if doubt and replay.flaw.cause == "precondition" and doubt.number < number:
        raise InputError(doubt.message)
    return Verdict(replay, f"{path}:{number}")


@dataclasses.dataclass(frozen=True)
class _Footprint:
    """The atoms that a step's conditions mention, and the values that it gives to atoms."""

    step: Step
    reads: set[Pattern]
    writes: dict[Atom, bool]

    def disturbs(self, other: _Footprint, world: Interpreter) -> Atom | None:
        """An atom that this step sets, and that the other reads or sets the opposite way."""
        for atom, value in self.writes.items():
            if other.writes.get(atom, value) != value or any(_matches(atom, read, world) for read in other.reads):
                return atom
        return None


def _first_clash(domain: Domain, problem: Problem, steps: Sequence[Step], times: Sequence[float | None]) -> Flaw | None:
    """The first step that interferes with another of its time. Steps that do not may be taken in any order."""
    if None in times or len(set(times)) == len(times):
        return None
    world = Interpreter(domain, problem)
    for _, together in itertools.groupby(enumerate(steps), lambda numbered: times[numbered[0]]):
        earlier: list[_Footprint] = []
        for index, step in together:
            own = _Footprint(step, _reads(step, domain), world.effects(step))
            for other in earlier:
                if atom := other.disturbs(own, world) or own.disturbs(other, world):
                    reason = f"{other.step} has the same time, and they interfere over {atom}"
                    return Flaw("interference", index, str(step), atom, reason)
            earlier.append(own)
            world.apply(step)
    return None


def _matches(atom: Atom, pattern: Pattern, world: Interpreter) -> bool:
    predicate, terms = pattern
    return predicate == atom.predicate and all(
        world.fits(name, term) if isinstance(term, Parameter) else name == term for name, term in zip(atom.args, terms)
    )


def _reads(step: Step, domain: Domain) -> set[Pattern]:
    """The atoms in a step's precondition and in the conditions of its effects, and those that they are derived from."""
    found: set[Pattern] = set()
    waiting: list[tuple[Formula, Mapping[str, Term]]] = [(step.schema.precondition, step.binding)]
    for effect in step.schema.effects:
        waiting.append((effect.condition, {**step.binding, **{p.name: p for p in effect.parameters}}))
    for formula, scope in waiting:
        if isinstance(formula, And | Or):
            waiting += [(part, scope) for part in formula.parts]
        elif isinstance(formula, Not):
            waiting.append((formula.body, scope))
        elif not isinstance(formula, Atom):
            waiting.append((formula.body, {**scope, **{p.name: p for p in formula.parameters}}))
        elif (pattern := (formula.predicate, tuple(scope.get(arg, arg) for arg in formula.args))) not in found:
            found.add(pattern)
            for rule in domain.axioms:
                if rule.predicate == formula.predicate:
                    waiting.append((rule.body, {p.name: term for p, term in zip(rule.parameters, pattern[1])}))
    return found
