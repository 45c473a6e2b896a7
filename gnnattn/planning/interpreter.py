"""What PDDL means, read straight from the parsed records. It judges the engines, so it shares no code with them."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from gnnattn.pddl import costs, expressions, rationals
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import (
    TOTAL_COST,
    TOTAL_TIME,
    And,
    Atom,
    Domain,
    Expression,
    Formula,
    Not,
    Problem,
    Schema,
    Update,
)
from gnnattn.planning.conditions import Fact, Value, World
from gnnattn.runtime.errors import InputError

Cause = Literal[
    "unknown_action", "wrong_arguments", "precondition", "undefined_cost", "undefined_effect", "interference", "goal"
]

_MAX_READINGS = 1000  # Of a plan whose actions share names: how many states it may be in at once.
_MOST_TOLD = 8  # Values in one message.
_MAX_BITS = 2**19  # Of a numerator or a denominator. With longer ones, a step may take seconds.


class TooLarge(InputError):
    """An action would give a term a value with too many digits."""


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
      missing: the ground part of the precondition or goal that is false, or the term that has no value.
      reason: why the action does not apply, in words; or the values in the goal's comparisons.
    """

    cause: Cause
    step: int
    action: str = ""
    missing: Formula | None = None
    reason: str = ""

    def __str__(self) -> str:
        if self.cause == "goal":
            return f"the plan ends without its goal {self.missing}{self.reason}"
        return f"step {self.step + 1}, {self.action}, does not apply: {self.reason}"


@dataclasses.dataclass(frozen=True)
class Replay:
    """The steps that applied, and the first flaw if there was one.

    Attributes:
      cost: what the steps add to the metric, or take from one that is to be maximised. With a metric that is not
        linear it is the whole `metric`, negated likewise.
      metric: the value of the problem's `:metric` after the steps, if it has one.
    """

    steps: tuple[Step, ...]
    cost: float
    flaw: Flaw | None
    metric: float | None = None

    @property
    def valid(self) -> bool:
        return self.flaw is None


class _Reading(NamedTuple):
    """One way to take the actions of a plan so far: its cost, its last step, and the reading before that."""

    cost: Number = 0
    step: Step | None = None
    before: _Reading | None = None

    def replay(self, domain: Domain, problem: Problem, flaw: Flaw | None) -> Replay:
        steps = []
        reading = self
        while reading.step and reading.before:
            steps.append(reading.step)
            reading = reading.before
        steps.reverse()
        cost = self.cost
        objective = problem.objective
        metric = _final_metric(domain, problem, steps, cost)
        if metric is None:
            return Replay(tuple(steps), rationals.to_float(cost), flaw)
        if objective and not objective.is_linear:
            cost = objective.sign * metric
        return Replay(tuple(steps), rationals.to_float(cost), flaw, rationals.to_float(metric))


def _final_metric(domain: Domain, problem: Problem, steps: Sequence[Step], cost: Number) -> Number | None:
    """The metric's value after some steps of this cost. A term that has no value at the start counts from 0."""
    objective = problem.objective
    if objective is None:
        return None
    starting = objective.starting_values(problem.values)
    values = {term: rationals.exact(starting.get(term, 0)) for term in expressions.terms(objective.expression)}
    if objective.is_linear:
        return expressions.operate("+", expressions.value(objective.expression, values), objective.sign * cost)
    world = Interpreter(domain, problem)
    for step in steps:
        for term, rise in world.rises(step).items():
            values[term] = values.get(term, 0) + rise
        world.apply(step)
    return expressions.value(objective.expression, values)


def replay(domain: Domain, problem: Problem, plan: Iterable[Step | Atom]) -> Replay:
    """Runs a plan from the initial state.

    An action given by name may be any schema of that name. The result is then the cheapest reading that is a plan.

    Raises:
      InputError: if no reading is a plan, but there were too many to try them all; or if a value gets too long.
    """
    world = Interpreter(domain, problem)
    readings = {frozenset[Fact](): _Reading()}  # Each by the facts in which its state differs from the world's.
    flaw = None
    tried_all = True
    index = -1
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
                return reading.replay(domain, problem, None)
            world.flip(changes)
        missing = world.missing_goal()
        flaw = Flaw("goal", index + 1, missing=missing, reason=world.values_in(missing or And()))
    if not tried_all:
        raise InputError(f"{domain.source}: actions share names, so the plan has too many readings; rename them")
    return readings[frozenset()].replay(domain, problem, flaw)


def _advance(
    world: Interpreter, readings: Mapping[frozenset[Fact], _Reading], action: Step | Atom, index: int
) -> tuple[dict[frozenset[Fact], _Reading], Flaw]:
    """The cheapest reading for each state that an action can lead to, and what to blame if there is none."""
    if isinstance(action, Step):
        steps = [action]
    else:
        steps = [Step(schema, action.args) for schema in world.domain.schemas if schema.name == action.predicate]
    following: dict[frozenset[Fact], _Reading] = {}
    flaws = []
    for changes, reading in readings.items():
        world.flip(changes)
        for step in steps:
            if flaw := world.flaw(step, index):
                flaws.append(flaw)
                continue
            after = changes ^ set(world.changes(step))
            longer = _Reading(reading.cost + world.cost(step), step, reading)
            if after not in following or longer.cost < following[after].cost:
                following[after] = longer
        world.flip(changes)
    flaws.sort(key=lambda flaw: flaw.cause == "wrong_arguments")  # A schema that fits them says more.
    unknown = Flaw("unknown_action", index, str(action), reason="the domain has no action of that name")
    return following, flaws[0] if flaws else unknown


class Interpreter(World):
    """A world in which actions can be taken.

    Args:
      max_bits: an action that would give a term a longer numerator or denominator raises `TooLarge`.
    """

    def __init__(self, domain: Domain, problem: Problem, max_bits: int = _MAX_BITS) -> None:
        super().__init__(domain, problem)
        self._max_bits = max_bits
        self._costs: dict[int, tuple[Schema, Expression]] = {}  # By `id`, which holding the schema keeps unique.

    def applicable(self) -> list[Step]:
        """Every action that applies, by schema and then by arguments."""
        steps = [
            Step(schema, tuple(binding[p.name] for p in schema.parameters))
            for schema in self.domain.schemas
            for binding in self.distinct_bindings(schema.parameters, schema.precondition, {})
        ]
        return list(filter(self.is_defined, steps))

    def is_defined(self, step: Step) -> bool:
        """Whether an action has a cost, and its updates a result."""
        return self.undefined_cost(step) is None and not isinstance(self._results(step), Update)

    def flaw(self, step: Step, index: int = 0) -> Flaw | None:
        """Why an action does not apply, or None if it does. `index` is its place in a plan."""
        if reason := self._wrong_argument(step):
            return Flaw("wrong_arguments", index, str(step), reason=reason)
        if (missing := self.missing(step.schema.precondition, step.binding)) is not None:
            reason = f"its precondition {missing} is false{self.values_in(missing)}"
            return Flaw("precondition", index, str(step), missing, reason)
        if (cost := self.undefined_cost(step)) is not None:
            term = next((term for term in expressions.terms(cost) if term not in self.values), None)
            reason = f"its cost {term} has no value" if term else f"its cost {cost} has no value{self._where([cost])}"
            return Flaw("undefined_cost", index, str(step), term, reason)
        if isinstance(update := self._results(step), Update):
            return Flaw("undefined_effect", index, str(step), update.term, self._fault(update, step))
        return None

    def values_in(self, formula: Formula) -> str:
        """For a message: the values of the ground terms in a formula's comparisons."""
        return self._where(expressions.compared_terms(formula))

    def _where(self, parts: Iterable[Expression]) -> str:
        terms = dict.fromkeys(term for part in parts for term in expressions.terms(part))
        ground = [term for term in terms if not any(arg.startswith("?") for arg in term.args)]
        told = [f"{t} is {rationals.told(self.values[t])}" if t in self.values else f"{t} has no value" for t in ground]
        return f", where {', '.join(told[:_MOST_TOLD])}{', ...' * (len(told) > _MOST_TOLD)}" if told else ""

    def _fault(self, update: Update, step: Step) -> str:
        rivals = [other for other in self.updates(step) if other.term == update.term]
        if other := next((rival for rival in rivals[1:] if self._conflict(rivals[0], rival)), None):
            return f"its effects {rivals[0]} and {other} both change {update.term}"
        needed = [update.value] if update.operator == "assign" else [update.term, update.value]
        return f"its effect {update} has no result{self._where(needed)}"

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

    def cost(self, step: Step) -> Number:
        """What an action adds to the metric in this state. Parts that have no value count as 0."""
        total = self._value(self._cost(step.schema), step) or 0
        weights = self.problem.term_weights
        for term, rise in self._updated_by(step).items() if weights else ():
            total += weights.get(term, 0) * rise
        return total

    def rises(self, step: Step) -> dict[Atom, Number]:
        """How much an action that applies raises each term, tallies, `total-cost` and `total-time` included."""
        spent = sum(self._value(amount, step) or 0 for amount in step.schema.cost)
        return {TOTAL_TIME: 1, TOTAL_COST: spent, **self._updated_by(step)}

    def _updated_by(self, step: Step) -> dict[Atom, Number]:
        """How much an action's updates raise each term. One without a value counts from 0."""
        rises: dict[Atom, Number] = {}
        for update in self.updates(step):
            old = self.values.get(update.term, 0)
            rise = expressions.operate("-", self._result(update, old), old) or 0
            earlier = rises.get(update.term, 0) if update.operator in expressions.ADDITIVE else 0
            rises[update.term] = earlier + rise
        return rises

    def _value(self, expression: Expression, step: Step) -> Number | None:
        return expressions.value(expressions.ground(expression, step.binding), self.values)

    def _cost(self, schema: Schema) -> Expression:
        if id(schema) not in self._costs:
            self._costs[id(schema)] = schema, costs.action_cost(schema, self.problem)
        return self._costs[id(schema)][1]

    def undefined_cost(self, step: Step) -> Expression | None:
        """A part of an action's cost that has no value. Its `total-cost` needs one even without a metric."""
        binding = step.binding
        parts = (expressions.ground(part, binding) for part in (*step.schema.cost, self._cost(step.schema)))
        return next((part for part in parts if expressions.value(part, self.values) is None), None)

    def effects(self, step: Step) -> dict[Atom, bool]:
        """The truth values that an action would give to atoms.

        All conditions are judged in the state before, and an atom that is both added and deleted ends up true.
        """
        binding = step.binding
        outcome: dict[Atom, bool] = {}
        for effect in step.schema.effects:
            for inner in self.distinct_bindings(effect.parameters, effect.condition, binding):
                atom = expressions.ground_term(effect.atom, inner)
                outcome[atom] = effect.positive or outcome.get(atom, False)
        return outcome

    def updates(self, step: Step) -> list[Update]:
        """The ground updates that fire, the unconditional ones first."""
        return [
            Update(
                update.operator, expressions.ground_term(update.term, inner), expressions.ground(update.value, inner)
            )
            for update in sorted(step.schema.updates, key=lambda update: not expressions.is_unconditional(update))
            for inner in self.distinct_bindings(update.parameters, update.condition, step.binding)
        ]

    def _results(self, step: Step) -> dict[Atom, Number] | Update:
        """The values that an action would give to terms, or else an update that has no result.

        All amounts are those of the state before.
        """
        results: dict[Atom, Number] = {}
        firsts: dict[Atom, Update] = {}
        for update in self.updates(step):
            term = update.term
            result = self._result(update, results.get(term, self.values.get(term)))
            if result is None or (term in firsts and self._conflict(firsts[term], update)):
                return update
            results[term] = result
            firsts.setdefault(term, update)
        for term, result in results.items():
            if term.predicate in self.numeric and rationals.bit_length(result) > self._max_bits:
                cause = f"would give {term} a value of more than {self._max_bits:,} bits"
                raise TooLarge(f"{self.problem.source}: {step} {cause}, which is too long to compute with")
        return results

    def _result(self, update: Update, old: Number | None) -> Number | None:
        amount = expressions.value(update.value, self.values)
        if update.operator == "assign":
            return amount
        return expressions.operate(expressions.UPDATE_OPERATORS[update.operator], old, amount)

    def _conflict(self, first: Update, second: Update) -> bool:
        """Whether two of an action's updates of one term do. Assignments of one value do not."""
        if first.operator == second.operator == "assign":
            return self._result(first, None) != self._result(second, None)
        return clash([first, second])

    def changes(self, step: Step) -> list[Fact]:
        """The facts whose truth an action would change."""
        changed: list[Fact] = [a for a, value in self.effects(step).items() if (a in self._basic.atoms) != value]
        results = self._results(step)
        for term, number in results.items() if isinstance(results, dict) else ():
            if term.predicate in self.numeric and number != (old := self.values.get(term)):
                changed += [Value(term, number)] if old is None else [Value(term, old), Value(term, number)]
        return changed

    def apply(self, step: Step) -> list[Fact]:
        """Takes an action, without asking whether it applies, and returns its `changes`. `flip` takes them back."""
        changed = self.changes(step)
        self.flip(changed)
        return changed

    def missing_goal(self) -> Formula | None:
        """The first part of the goal that is false, or None in a goal state."""
        problem = self.problem
        choice = (problem.goal_choice.condition,) if problem.goal_choice else ()
        return self.missing(And((*problem.goal, *map(Not, problem.negative_goal), *problem.numeric_goal, *choice)), {})


def clash(updates: list[Update]) -> bool:
    """Whether simultaneous updates of one term do. Only increases and decreases add up."""
    return len(updates) > 1 and any(update.operator not in expressions.ADDITIVE for update in updates)
