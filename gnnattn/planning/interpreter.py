"""What PDDL means, read straight from the parsed records. It judges the engines, so it shares no code with them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from gnnattn.pddl.syntax import And, Atom, Axiom, Domain, Exists, Forall, Formula, Not, Or, Parameter, Problem, Schema
from gnnattn.planning.derivation import Binding, Derivation, Facts, Query, levels, literals
from gnnattn.runtime.errors import InputError

Signed = tuple[Formula, bool]  # A formula, and the truth value that it must have.
Cause = Literal["unknown_action", "wrong_arguments", "precondition", "undefined_cost", "interference", "goal"]

_MAX_READINGS = 1000  # Of a plan whose actions share names: how many states it may be in at once.
_WHOLE_RELATION = 10_000  # A derived predicate with more possible atoms is derived only as far as it is asked about.


class Step(NamedTuple):
    """A ground action. Unlike its text, it tells apart schemas that share a name."""

    schema: Schema
    args: tuple[str, ...]

    def __str__(self) -> str:
        return str(Atom(self.schema.name, self.args))

    @property
    def binding(self) -> dict[str, str]:
        return {parameter.name: name for parameter, name in zip(self.schema.parameters, self.args)}


@dataclasses.dataclass(frozen=True)
class Flaw:
    """Why some actions are not a plan.

    Attributes:
      step: the index of the first action that does not apply, or the number of actions if the goal is missed.
      missing: the ground part of the precondition or goal that is false, or the cost term that has no value.
      reason: why the action does not apply, in words.
    """

    cause: Cause
    step: int
    action: str = ""
    missing: Formula | None = None
    reason: str = ""

    def __str__(self) -> str:
        if self.cause == "goal":
            return f"the plan ends without its goal {self.missing}"
        return f"step {self.step + 1}, {self.action}, does not apply: {self.reason}"


@dataclasses.dataclass(frozen=True)
class Replay:
    """The steps that applied, what they cost, and the first flaw if there was one."""

    steps: tuple[Step, ...]
    cost: float
    flaw: Flaw | None

    @property
    def valid(self) -> bool:
        return self.flaw is None


class _Reading(NamedTuple):
    """One way to take the actions of a plan so far: its cost, its last step, and the reading before that."""

    cost: float = 0.0
    step: Step | None = None
    before: _Reading | None = None

    def replay(self, flaw: Flaw | None) -> Replay:
        steps, reading = [], self
        while reading.step and reading.before:
            steps.append(reading.step)
            reading = reading.before
        return Replay(tuple(reversed(steps)), self.cost, flaw)


def replay(domain: Domain, problem: Problem, plan: Iterable[Step | Atom]) -> Replay:
    """Runs a plan from the initial state.

    An action given by name may be any schema of that name. The result is then the cheapest reading that is a plan.

    Raises:
      InputError: if no reading is a plan, but there were too many to try them all.
    """
    world = Interpreter(domain, problem)
    readings = {frozenset[Atom](): _Reading()}  # Each by the atoms in which its state differs from the world's.
    flaw, tried_all, index = None, True, -1
    for index, action in enumerate(plan):
        following, flaw = _advance(world, readings, action, index)
        if not following:
            break
        tried_all = tried_all and len(following) <= _MAX_READINGS
        world.flip(first := next(iter(following)))
        readings = {changes ^ first: one for changes, one in itertools.islice(following.items(), _MAX_READINGS)}
    else:
        for changes, reading in sorted(readings.items(), key=lambda item: item[1].cost):
            world.flip(changes)
            if world.missing_goal() is None:
                return reading.replay(None)
            world.flip(changes)
        flaw = Flaw("goal", index + 1, missing=world.missing_goal())
    if not tried_all:
        raise InputError(f"{domain.source}: actions share names, so the plan has too many readings; rename them")
    return readings[frozenset()].replay(flaw)


def _advance(
    world: Interpreter, readings: Mapping[frozenset[Atom], _Reading], action: Step | Atom, index: int
) -> tuple[dict[frozenset[Atom], _Reading], Flaw]:
    """The cheapest reading for each state that an action can lead to, and what to blame if there is none."""
    if isinstance(action, Step):
        steps = [action]
    else:
        steps = [Step(schema, action.args) for schema in world.domain.schemas if schema.name == action.predicate]
    following: dict[frozenset[Atom], _Reading] = {}
    flaws = []
    for changes, reading in readings.items():
        world.flip(changes)
        for step in steps:
            if flaw := world.flaw(step, index):
                flaws.append(flaw)
                continue
            after, longer = changes ^ set(world.changes(step)), _Reading(reading.cost + world.cost(step), step, reading)
            if after not in following or longer.cost < following[after].cost:
                following[after] = longer
        world.flip(changes)
    flaws.sort(key=lambda flaw: flaw.cause == "wrong_arguments")  # A schema that fits them says more.
    unknown = Flaw("unknown_action", index, str(action), reason="the domain has no action of that name")
    return following, flaws[0] if flaws else unknown


class Interpreter:
    """One state of a task, changed in place. It starts as the initial state."""

    def __init__(self, domain: Domain, problem: Problem) -> None:
        self.domain, self.problem = domain, problem
        self._basic = Facts(problem.init)
        self._levels = levels(domain.axioms)
        self._rules: dict[str, list[Axiom]] = {}
        for axiom in domain.axioms:
            self._rules.setdefault(axiom.predicate, []).append(axiom)
        self._read_by_rules = {atom.predicate for axiom in domain.axioms for atom, _ in literals(axiom.body)}
        sizes = {name: len(problem.objects) ** len(domain.predicates[name]) for name in self._rules}
        self._large = {name for name, size in sizes.items() if size > _WHOLE_RELATION}
        self._derivation: Derivation | None = None

    def state(self) -> frozenset[Atom]:
        """The true atoms, static ones included and derived ones not."""
        return frozenset(self._basic.atoms)

    def derived(self) -> frozenset[Atom]:
        """All the derived atoms."""
        derivation = self._derived()
        for name in self._rules:
            derivation.ask(Query(name, (None,) * len(self.domain.predicates[name])))
        return frozenset(derivation.facts.atoms)

    def move_to(self, state: Iterable[Atom]) -> None:
        """Makes `state`, as `state()` gives it, the current one."""
        self.flip(self._basic.atoms.symmetric_difference(state))

    def applicable(self) -> list[Step]:
        """Every action that applies, by schema and then by arguments."""
        steps = [
            Step(schema, args)
            for schema in self.domain.schemas
            for args in sorted(self._satisfying(schema.parameters, schema.precondition, {}))
        ]
        return [step for step in steps if self._undefined_cost(step) is None]

    def flaw(self, step: Step, index: int = 0) -> Flaw | None:
        """Why an action does not apply, or None if it does. `index` is its place in a plan."""
        if reason := self._wrong_argument(step):
            return Flaw("wrong_arguments", index, str(step), reason=reason)
        if (missing := self._missing(step.schema.precondition, step.binding)) is not None:
            return Flaw("precondition", index, str(step), missing, f"its precondition {missing} is false")
        if (term := self._undefined_cost(step)) is not None:
            return Flaw("undefined_cost", index, str(step), term, f"its cost {term} has no value")
        return None

    def _wrong_argument(self, step: Step) -> str | None:
        parameters = step.schema.parameters
        if len(step.args) != len(parameters):
            return f"wrong number of arguments: expected {len(parameters)}, found {len(step.args)}"
        for number, (name, parameter) in enumerate(zip(step.args, parameters), 1):
            if name not in self.problem.objects:
                return f"argument {number}, {name}, is not an object of the problem"
            if not self.fits(name, parameter):
                wanted = " or ".join(parameter.types)
                return f"argument {number}, {name}, has type {self.problem.objects[name]}, not {wanted}"
        return None

    def cost(self, step: Step) -> float:
        if not self.problem.metric:
            return 1.0
        values, binding = self.problem.values, step.binding
        return float(sum(values[_ground(t, binding)] if isinstance(t, Atom) else t for t in step.schema.cost))

    def effects(self, step: Step) -> dict[Atom, bool]:
        """The values that an action would give to atoms.

        All conditions are judged in the state before, and an atom that is both added and deleted ends up true.
        """
        binding = step.binding
        outcome: dict[Atom, bool] = {}
        for effect in step.schema.effects:
            if effect.parameters:
                names = [parameter.name for parameter in effect.parameters]
                choices = self._satisfying(effect.parameters, effect.condition, binding)
                bindings = [binding | dict(zip(names, choice)) for choice in choices]
            else:
                bindings = [binding] if self.holds(effect.condition, binding) else []
            for inner in bindings:
                atom = _ground(effect.atom, inner)
                outcome[atom] = effect.positive or outcome.get(atom, False)
        return outcome

    def changes(self, step: Step) -> list[Atom]:
        """The atoms whose truth an action would change."""
        return [atom for atom, value in self.effects(step).items() if (atom in self._basic.atoms) != value]

    def apply(self, step: Step) -> list[Atom]:
        """Takes an action, without asking whether it applies, and returns its `changes`."""
        changed = self.changes(step)
        self.flip(changed)
        return changed

    def flip(self, atoms: Iterable[Atom]) -> None:
        """Inverts the truth of some atoms. Given what `apply` returned, it takes the action back."""
        for atom in atoms:
            self._basic.flip(atom)
            if atom.predicate in self._read_by_rules:
                self._derivation = None

    def missing_goal(self) -> Formula | None:
        """The first part of the goal that is false, or None in a goal state."""
        problem = self.problem
        choice = (problem.goal_choice.condition,) if problem.goal_choice else ()
        return self._missing(And((*problem.goal, *map(Not, problem.negative_goal), *choice)), {})

    def holds(self, formula: Formula, binding: Binding) -> bool:
        """Whether a formula is true, given an object for each of its free variables."""
        if isinstance(formula, Atom):
            atom = _ground(formula, binding)
            return atom.args[0] == atom.args[1] if atom.predicate == "=" else atom in self._facts(atom, {}, {}).atoms
        if isinstance(formula, Not):
            return not self.holds(formula.body, binding)
        if isinstance(formula, And | Or):
            return (all if isinstance(formula, And) else any)(self.holds(part, binding) for part in formula.parts)
        exists = isinstance(formula, Exists)  # An example settles `exists`, and a counterexample `forall`.
        examples = self._join([(formula.body, exists)], binding, {p.name: p for p in formula.parameters})
        return (next(examples, None) is not None) == exists

    def _missing(self, formula: Formula, binding: Binding) -> Formula | None:
        parts = formula.parts if isinstance(formula, And) else (formula,)
        for part in parts:
            if not self.holds(part, binding):
                return self._missing(part, binding) if isinstance(part, And) else _substituted(part, binding)
        return None

    def _undefined_cost(self, step: Step) -> Atom | None:
        terms = (_ground(term, step.binding) for term in step.schema.cost if isinstance(term, Atom))
        return next((term for term in terms if term not in self.problem.values), None)

    def fits(self, name: str, parameter: Parameter) -> bool:
        """Whether a name is an object of a parameter's type."""
        kind = self.problem.objects.get(name)
        return kind is not None and not self.domain.types[kind].isdisjoint(parameter.types)

    def bindings(self, parameters: Sequence[Parameter], formula: Formula, outer: Binding) -> Iterator[Binding]:
        """Each way, perhaps more than once, to add objects for `parameters` to `outer` and make a formula true."""
        return self._join([(formula, True)], outer, {p.name: p for p in parameters})

    def _satisfying(self, parameters: Sequence[Parameter], formula: Formula, outer: Binding) -> set[tuple[str, ...]]:
        return {tuple(binding[p.name] for p in parameters) for binding in self.bindings(parameters, formula, outer)}

    def _join(self, wanted: list[Signed], binding: Binding, unbound: Mapping[str, Parameter]) -> Iterator[Binding]:
        """Each way, perhaps more than once, to bind the `unbound` variables so that all of `wanted` is met."""
        pending = []
        for formula, value in _conjuncts(wanted):
            if not _free(formula).isdisjoint(unbound):
                pending.append((formula, value))
            elif self.holds(formula, binding) != value:
                return
        if not unbound:
            yield binding
            return
        names, choices = self._choices(pending, binding, unbound)
        rest = {name: parameter for name, parameter in unbound.items() if name not in names}
        for choice in choices:
            chosen = {name: item for name, item in zip(names, choice) if name in unbound}
            if all(self.fits(item, unbound[name]) for name, item in chosen.items()):
                yield from self._join(pending, {**binding, **chosen}, rest)

    def _choices(
        self, wanted: list[Signed], binding: Binding, unbound: Mapping[str, Parameter]
    ) -> tuple[Sequence[str], Iterable[tuple[str, ...]]]:
        """Some terms and the objects worth trying for them. All objects are tried only if no atom narrows them."""
        atoms = [atom for atom, value in wanted if value and isinstance(atom, Atom) and atom.predicate != "="]
        if atoms := [atom for atom in atoms if atom.predicate not in self._large] or atoms:
            matches = [(a.args, self._facts(a, binding, unbound).matching(a, binding, unbound)) for a in atoms]
            return min(matches, key=lambda match: len(match[1]))
        for formula, value in wanted:
            ours = {name: parameter for name, parameter in unbound.items() if name in _free(formula)}
            if isinstance(formula, And | Or):  # A disjunction, since conjunctions have been taken apart.
                ways = [way for part in formula.parts for way in self._join([(part, value)], binding, ours)]
            elif isinstance(formula, Exists | Forall) and isinstance(formula, Exists) == value:
                inner = ours | {p.name: p for p in formula.parameters}
                ways = list(self._join([(formula.body, value)], binding, inner))
            else:
                continue
            return list(ours), {tuple(way[name] for name in ours) for way in ways}
        return [next(iter(unbound))], zip(self.problem.objects)

    def _facts(self, atom: Atom, binding: Binding, unbound: Mapping[str, Parameter]) -> Facts:
        """A set that has every true instance of `atom`."""
        if atom.predicate not in self._rules:
            return self._basic
        whole = atom.predicate not in self._large
        args = tuple(None if whole or term in unbound else binding.get(term, term) for term in atom.args)
        self._derived().ask(Query(atom.predicate, args))
        return self._derived().facts

    def _derived(self) -> Derivation:
        self._derivation = self._derivation or Derivation(self._levels, self._answer)
        return self._derivation

    def _answer(self, query: Query) -> set[Atom]:
        """What the rules give for a query, from the atoms that are known so far."""
        atoms = set()
        for rule in self._rules[query.predicate]:
            given = {parameter: name for parameter, name in zip(rule.parameters, query.args) if name is not None}
            if all(self.fits(name, parameter) for parameter, name in given.items()):
                unbound = [p for p in rule.parameters if p not in given]
                for binding in self.bindings(unbound, rule.body, {p.name: name for p, name in given.items()}):
                    atoms.add(Atom(query.predicate, tuple(binding[p.name] for p in rule.parameters)))
        return atoms


def _ground(atom: Atom, binding: Binding) -> Atom:
    return Atom(atom.predicate, tuple(map(binding.get, atom.args, atom.args)))


def _substituted(formula: Formula, binding: Binding) -> Formula:
    if isinstance(formula, Atom):
        return _ground(formula, binding)
    if isinstance(formula, And | Or):
        return type(formula)(tuple(_substituted(part, binding) for part in formula.parts))
    return dataclasses.replace(formula, body=_substituted(formula.body, binding))


def _conjuncts(wanted: Iterable[Signed]) -> Iterator[Signed]:
    for formula, value in wanted:
        if isinstance(formula, Not):
            yield from _conjuncts([(formula.body, not value)])
        elif isinstance(formula, And | Or) and isinstance(formula, And) == value:
            yield from _conjuncts((part, value) for part in formula.parts)
        else:
            yield formula, value


@functools.lru_cache(maxsize=4096)
def _free(formula: Formula) -> frozenset[str]:
    """The terms of a formula that none of its own quantifiers binds."""
    if isinstance(formula, Atom):
        return frozenset(formula.args)
    if isinstance(formula, And | Or):
        return frozenset().union(*map(_free, formula.parts))
    return _free(formula.body) - {p.name for p in (() if isinstance(formula, Not) else formula.parameters)}
