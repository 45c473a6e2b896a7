"""What PDDL means, read straight from the parsed records. It judges the engines, so it shares no code with them."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from gnnattn.pddl.syntax import And, Atom, Axiom, Domain, Exists, Forall, Formula, Not, Or, Parameter, Problem, Schema

Binding = Mapping[str, str]
Signed = tuple[Formula, bool]  # A formula, and the truth value that it must have.
Cause = Literal["unknown_action", "wrong_arguments", "precondition", "undefined_cost", "goal"]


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
    """

    cause: Cause
    step: int
    action: str = ""
    missing: Formula | None = None

    def __str__(self) -> str:
        if self.cause == "goal":
            return f"the plan ends without its goal {self.missing}"
        reasons = {
            "unknown_action": "the domain has no action of that name",
            "wrong_arguments": "its arguments are not objects of the right number and types",
            "precondition": f"its precondition {self.missing} is false",
            "undefined_cost": f"its cost {self.missing} has no value",
        }
        return f"step {self.step + 1}, {self.action}, does not apply: {reasons[self.cause]}"


@dataclasses.dataclass(frozen=True)
class Replay:
    """The steps that applied, what they cost, and the first flaw if there was one."""

    steps: tuple[Step, ...]
    cost: float
    flaw: Flaw | None

    @property
    def valid(self) -> bool:
        return self.flaw is None


def replay(domain: Domain, problem: Problem, plan: Iterable[Step | Atom]) -> Replay:
    """Runs a plan from the initial state. An action given by name is the first schema of that name that applies."""
    world = Interpreter(domain, problem)
    steps: list[Step] = []
    cost = 0.0
    for index, action in enumerate(plan):
        if isinstance(action, Step):
            readings = [action]
        else:
            readings = [Step(schema, action.args) for schema in domain.schemas if schema.name == action.predicate]
        flaws = [world.flaw(step, index) for step in readings] or [Flaw("unknown_action", index, str(action))]
        if None not in flaws:
            return Replay(tuple(steps), cost, flaws[0])
        steps.append(step := readings[flaws.index(None)])
        cost += world.cost(step)
        world.apply(step)
    missing = world.missing_goal()
    return Replay(tuple(steps), cost, None if missing is None else Flaw("goal", len(steps), missing=missing))


class Interpreter:
    """One state of a task, changed in place. It starts as the initial state."""

    def __init__(self, domain: Domain, problem: Problem) -> None:
        self.domain, self.problem = domain, problem
        self._basic, self._derived = _Facts(problem.init), _Facts(())
        self._strata = _strata(domain.axioms)
        self._derivable = {axiom.predicate for axiom in domain.axioms}
        self._users: dict[str, set[int]] = collections.defaultdict(set)  # The rules that mention each predicate.
        for number, axiom in enumerate(domain.axioms):
            for atom, _ in _literals(axiom.body):
                self._users[atom.predicate].add(number)
        self._stale = True

    def state(self) -> frozenset[Atom]:
        """The true atoms, static ones included and derived ones not."""
        return frozenset(self._basic.atoms)

    def derived(self) -> frozenset[Atom]:
        return frozenset(self._derive().atoms)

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
        parameters, binding = step.schema.parameters, step.binding
        if len(step.args) != len(parameters) or not all(map(self._fits, step.args, parameters)):
            return Flaw("wrong_arguments", index, str(step))
        if (missing := self._missing(step.schema.precondition, binding)) is not None:
            return Flaw("precondition", index, str(step), missing)
        if (term := self._undefined_cost(step)) is not None:
            return Flaw("undefined_cost", index, str(step), term)
        return None

    def cost(self, step: Step) -> float:
        if not self.problem.metric:
            return 1.0
        values, binding = self.problem.values, step.binding
        return float(sum(values[_ground(t, binding)] if isinstance(t, Atom) else t for t in step.schema.cost))

    def apply(self, step: Step) -> list[Atom]:
        """Takes an action, without asking whether it applies, and returns the atoms whose truth changed.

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
        changed = [atom for atom, value in outcome.items() if (atom in self._basic.atoms) != value]
        self.flip(changed)
        return changed

    def flip(self, atoms: Iterable[Atom]) -> None:
        """Inverts the truth of some atoms. Given what `apply` returned, it takes the action back."""
        for atom in atoms:
            self._basic.flip(atom)
            self._stale = self._stale or atom.predicate in self._users

    def missing_goal(self) -> Formula | None:
        """The first part of the goal that is false, or None in a goal state."""
        problem = self.problem
        choice = (problem.goal_choice.condition,) if problem.goal_choice else ()
        return self._missing(And((*problem.goal, *map(Not, problem.negative_goal), *choice)), {})

    def holds(self, formula: Formula, binding: Binding) -> bool:
        """Whether a formula is true, given an object for each of its free variables."""
        if isinstance(formula, Atom):
            atom = _ground(formula, binding)
            return atom.args[0] == atom.args[1] if atom.predicate == "=" else atom in self._facts(atom).atoms
        if isinstance(formula, Not):
            return not self.holds(formula.body, binding)
        if isinstance(formula, And | Or):
            return (all if isinstance(formula, And) else any)(self.holds(part, binding) for part in formula.parts)
        exists = isinstance(formula, Exists)  # An example settles `exists`, and a counterexample `forall`.
        examples = self._join([(formula.body, exists)], binding, {p.name: p for p in formula.parameters})
        return (next(examples, None) is not None) == exists

    def _missing(self, formula: Formula, binding: Binding) -> Formula | None:
        for part in formula.parts if isinstance(formula, And) else (formula,):
            if not self.holds(part, binding):
                return self._missing(part, binding) if isinstance(part, And) else _substituted(part, binding)
        return None

    def _undefined_cost(self, step: Step) -> Atom | None:
        terms = (_ground(term, step.binding) for term in step.schema.cost if isinstance(term, Atom))
        return next((term for term in terms if term not in self.problem.values), None) if self.problem.metric else None

    def _fits(self, name: str, parameter: Parameter) -> bool:
        kind = self.problem.objects.get(name)
        return kind is not None and not self.domain.types[kind].isdisjoint(parameter.types)

    def _satisfying(self, parameters: Sequence[Parameter], formula: Formula, outer: Binding) -> set[tuple[str, ...]]:
        """The objects for `parameters` that make a formula true."""
        bindings = self._join([(formula, True)], outer, {p.name: p for p in parameters})
        return {tuple(binding[p.name] for p in parameters) for binding in bindings}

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
            if all(self._fits(item, unbound[name]) for name, item in chosen.items()):
                yield from self._join(pending, {**binding, **chosen}, rest)

    def _choices(
        self, wanted: list[Signed], binding: Binding, unbound: Mapping[str, Parameter]
    ) -> tuple[Sequence[str], Iterable[tuple[str, ...]]]:
        """Some terms and the objects worth trying for them. All objects are tried only if no atom narrows them."""
        matches = [
            (atom.args, self._facts(atom).matching(atom, binding, unbound))
            for atom, value in wanted
            if value and isinstance(atom, Atom) and atom.predicate != "="
        ]
        if matches:
            return min(matches, key=lambda match: len(match[1]))
        for formula, value in wanted:
            ours = {name: parameter for name, parameter in unbound.items() if name in _free(formula)}
            if isinstance(formula, And | Or):  # A disjunction, since conjunctions have been taken apart.
                ways = [way for part in formula.parts for way in self._join([(part, value)], binding, ours)]
            elif isinstance(formula, Exists | Forall) and isinstance(formula, Exists) == value:
                ways = list(
                    self._join([(formula.body, value)], binding, ours | {p.name: p for p in formula.parameters})
                )
            else:
                continue
            return list(ours), {tuple(way[name] for name in ours) for way in ways}
        return [next(iter(unbound))], zip(self.problem.objects)

    def _facts(self, atom: Atom) -> _Facts:
        return self._derive() if atom.predicate in self._derivable else self._basic

    def _derive(self) -> _Facts:
        """The least fixed point of each stratum's rules in turn. A rule is tried again when its body may have grown."""
        if self._stale:
            self._stale, self._derived = False, _Facts(())
            for stratum in self._strata:
                waiting = set(stratum)
                while waiting:
                    axiom = self.domain.axioms[waiting.pop()]
                    heads = {Atom(axiom.predicate, args) for args in self._satisfying(axiom.parameters, axiom.body, {})}
                    for atom in heads - self._derived.atoms:
                        self._derived.flip(atom)
                        waiting |= self._users.get(axiom.predicate, set()) & stratum
        return self._derived


class _Facts:
    """A set of atoms. It is indexed by a predicate's known arguments once a join asks for that."""

    def __init__(self, atoms: Iterable[Atom]) -> None:
        self.atoms = set(atoms)
        self._indexes: dict[str, dict[tuple[int, ...], dict[tuple[str, ...], set[tuple[str, ...]]]]] = {}

    def flip(self, atom: Atom) -> None:
        self.atoms ^= {atom}
        for known, index in self._indexes.get(atom.predicate, {}).items():
            index[tuple(atom.args[i] for i in known)] ^= {atom.args}

    def matching(self, pattern: Atom, binding: Binding, unbound: Mapping[str, object]) -> set[tuple[str, ...]]:
        """The arguments of the atoms that agree with `pattern` wherever it has no unbound variable."""
        known = tuple(i for i, term in enumerate(pattern.args) if term not in unbound)
        indexes = self._indexes.setdefault(pattern.predicate, {})
        if known not in indexes:
            indexes[known] = collections.defaultdict(set)
            for predicate, args in self.atoms:
                if predicate == pattern.predicate:
                    indexes[known][tuple(args[i] for i in known)].add(args)
        return indexes[known][tuple(binding.get(pattern.args[i], pattern.args[i]) for i in known)]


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


def _literals(formula: Formula, positive: bool = True) -> Iterator[tuple[Atom, bool]]:
    if isinstance(formula, Atom):
        yield formula, positive
    else:
        for part in formula.parts if isinstance(formula, And | Or) else (formula.body,):
            yield from _literals(part, positive != isinstance(formula, Not))


@functools.lru_cache(maxsize=4096)
def _free(formula: Formula) -> frozenset[str]:
    """The terms of a formula that none of its own quantifiers binds."""
    if isinstance(formula, Atom):
        return frozenset(formula.args)
    if isinstance(formula, And | Or):
        return frozenset().union(*map(_free, formula.parts))
    return _free(formula.body) - {p.name for p in (() if isinstance(formula, Not) else formula.parameters)}


def _strata(axioms: Sequence[Axiom]) -> list[set[int]]:
    """The rules' numbers in groups, such that a predicate is complete before any rule uses it negated."""
    level = {axiom.predicate: 0 for axiom in axioms}
    users = collections.defaultdict(list)
    for axiom in axioms:
        for atom, positive in _literals(axiom.body):
            users[atom.predicate].append((axiom.predicate, not positive))
    raised = collections.deque(level)
    while raised:
        used = raised.popleft()
        for user, negated in users[used]:
            if level[user] < level[used] + negated:
                level[user] = level[used] + negated
                raised.append(user)
    strata = collections.defaultdict(set)
    for number, axiom in enumerate(axioms):
        strata[level[axiom.predicate]].add(number)
    return [strata[height] for height in sorted(strata)]
