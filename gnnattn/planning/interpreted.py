"""The engine for machines without a compiler: numbering, tables and pruning around the interpreter."""

from __future__ import annotations

import array
import contextlib
import itertools
import math
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np

from gnnattn.pddl import analysis, expressions, rationals
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import And, Atom, Comparison, Domain, Formula, Problem
from gnnattn.planning import numbers, successors, symmetry
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.conditions import Fact, Value
from gnnattn.planning.interpreter import Interpreter, Step, TooLarge
from gnnattn.planning.limits import Limits
from gnnattn.planning.rows import Numbers
from gnnattn.planning.successors import Expansion

_Item = TypeVar("_Item", bound=Hashable)


class _Numbering(Generic[_Item]):
    """Numbers things as they are met."""

    def __init__(self) -> None:
        self.items: list[_Item] = []
        self._numbers: dict[_Item, int] = {}

    def number(self, item: _Item) -> int:
        if item not in self._numbers:
            self._numbers[item] = len(self.items)
            self.items.append(item)
        return self._numbers[item]

    def truncate(self, count: int) -> None:
        while len(self.items) > count:
            del self._numbers[self.items.pop()]


def _positions(names: Iterable[str]) -> dict[str, int]:
    return {name: i for i, name in enumerate(names)}


def _by_key(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The order that sorts each of some consecutive runs of rows."""
    return np.lexsort((rows_lib.keys(rows), np.arange(len(counts)).repeat(counts)))


def _counts(groups: Sequence[Sequence[object] | np.ndarray]) -> np.ndarray:
    return np.array([len(group) for group in groups], np.int64)


class Interpreted:
    """`Successors` on the interpreter."""

    refine = staticmethod(symmetry.refine)

    def __init__(self, domain: Domain, problem: Problem) -> None:
        self._domain = domain
        self._problem = problem
        self._world = Interpreter(domain, problem, rationals.MAX_STATE_BITS)
        self.has_left_out_actions = False
        self._names = tuple(problem.objects)
        self._objects = _positions(problem.objects)
        self._predicates = _positions(sorted(domain.predicates))
        self._twins_needed = symmetry.twins_needed(domain, problem)
        self._pinned = [analysis.pinned(schema, domain, problem.objects) for schema in domain.schemas]
        self._comparisons = [expressions.fluent_preconditions(schema, domain) for schema in domain.schemas]
        self._states = _Numbering[frozenset[Fact]]()
        self._actions = _Numbering[tuple[int, tuple[str, ...]]]()
        self._derived: dict[int, frozenset[Atom]] = {}
        static = analysis.static_predicates(domain)
        fluent = [atom for atom in problem.init if atom.predicate not in static]
        self._current = frozenset[Fact]([*fluent, *self._world.fluent_values()])
        self.initial_state = self._states.number(self._current)

    def _at(self, state: int) -> Interpreter:
        """The interpreter, moved to a state."""
        facts = self._states.items[state]
        if facts is not self._current:
            self._world.flip(facts ^ self._current)
            self._current = facts
        return self._world

    @contextlib.contextmanager
    def _within(self, limits: Limits) -> Iterator[None]:
        self._world.watch = limits.check if limits.deadline < math.inf else None
        try:
            yield
        finally:
            self._world.watch = None

    def _step(self, action: int) -> Step:
        schema, args = self._actions.items[action]
        return Step(self._domain.schemas[schema], args)

    def _atom_rows(self, atoms: Sequence[Atom]) -> np.ndarray:
        return rows_lib.from_names(atoms, self._predicates, self._objects, successors.atom_width(self._domain))

    def _basic(self, state: int) -> list[Atom]:
        return [fact for fact in self._states.items[state] if isinstance(fact, Atom)]

    def _derived_in(self, state: int) -> frozenset[Atom]:
        if self._domain.axioms and state not in self._derived:
            self._derived[state] = self._at(state).derived()
        return self._derived.get(state, frozenset())

    def atoms_of(self, states: Numbers) -> tuple[np.ndarray, np.ndarray]:
        held = [[*self._basic(state), *self._derived_in(state)] for state in states]
        rows = self._atom_rows([*itertools.chain(*held)])
        counts = _counts(held)
        return rows[_by_key(rows, counts)], counts

    def _values(self, states: Numbers) -> tuple[np.ndarray, list[Value], np.ndarray]:
        """As `values_of`, but with the facts for the values."""
        held = [[fact for fact in self._states.items[state] if isinstance(fact, Value)] for state in states]
        facts = [*itertools.chain(*held)]
        rows = numbers.term_rows(self._domain, self._problem, [fact.term for fact in facts])
        counts = _counts(held)
        order = _by_key(rows, counts)
        return rows[order], [facts[i] for i in order], counts

    def values_of(self, states: Numbers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, facts, counts = self._values(states)
        return rows, np.array([rationals.to_float(fact.number) for fact in facts], np.float64), counts

    def exact_values(self, state: int) -> list[Number]:
        return [fact.number for fact in self._values([state])[1]]

    def _is_defined(self, step: Step) -> bool:
        """In the current state."""
        try:
            return self._world.is_defined(step)
        except TooLarge:
            self.has_left_out_actions = True
            return False

    def _meeting(self, schema: int, condition: Formula, spare: Container[str] = ()) -> set[tuple[str, ...]]:
        """The arguments of a schema that meet a condition in the current state."""
        parameters = self._domain.schemas[schema].parameters
        pinned = self._pinned[schema]
        free = [parameter for i, parameter in enumerate(parameters) if i not in pinned]
        ways = self._world.bindings(free, condition, {parameters[i].name: name for i, name in pinned.items()}, spare)
        return {tuple(way[parameter.name] for parameter in parameters) for way in ways}

    def _difference(self, comparison: Comparison) -> float:
        return rationals.to_float(expressions.difference(comparison, self._world.values))

    def _margin(self, comparison: Comparison, step: Step) -> float:
        gap = self._difference(expressions.ground_comparison(comparison, step.binding))
        return {"<": -gap, "<=": -gap, "=": -abs(gap), "!=": abs(gap)}.get(comparison.operator, gap)

    def margins_of(self, states: Numbers) -> np.ndarray:
        found = np.full((len(states), len(numbers.margins(self._domain)), max(1, len(self._names))), np.nan)
        for table, state in zip(found, states):
            self._at(state)
            slots = iter(table)
            for index, _ in sorted(enumerate(self._domain.schemas), key=lambda item: item[1].name):
                steps = self._nearly_applicable(index) if self._comparisons[index] else []
                for comparison in self._comparisons[index]:
                    margins = [self._margin(comparison, step) for step in steps]
                    for variable in expressions.variables(comparison) or [""]:
                        objects = [self._objects[step.binding[variable]] if variable else 0 for step in steps]
                        np.fmax.at(next(slots), np.array(objects, np.int64), margins)
        return found

    def _nearly_applicable(self, index: int) -> list[Step]:
        """A schema's actions that have a cost, and meet all but its fluent comparisons."""
        schema = self._domain.schemas[index]
        rest = And(tuple(p for p in analysis.conjuncts(schema.precondition) if p not in self._comparisons[index]))
        steps = [Step(schema, args) for args in self._meeting(index, rest)]
        return [step for step in steps if self._world.undefined_cost(step) is None]

    def actions_of(self, states: Numbers, classes: np.ndarray | None, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        each = []
        with self._within(limits):
            for state in states:
                each.append(self._applicable(state) if classes is None else self._pruned(state, classes))
                limits.check()
        return np.concatenate([np.zeros(0, np.int64), *each]), _counts(each)

    def _applicable(self, state: int, spare: Container[str] = ()) -> np.ndarray:
        self._at(state)
        found = []
        for index, schema in enumerate(self._domain.schemas):
            choices = sorted(self._meeting(index, schema.precondition, spare))
            found += [self._actions.number((index, args)) for args in choices if self._is_defined(Step(schema, args))]
        return np.array(found, np.int64)[rows_lib.keys(self.action_rows(found)).argsort()]

    def _pruned(self, state: int, classes: np.ndarray) -> np.ndarray:
        classes = self.twins(state, classes)
        spare = set(itertools.compress(self._names, symmetry.ranks(classes) >= self._twins_needed))
        actions = self._applicable(state, spare)
        return actions[rows_lib.firsts(symmetry.orbits(self.action_rows(actions), classes))]

    def twins(self, state: int, classes: np.ndarray) -> np.ndarray:
        terms = numbers.as_atoms(self._domain, self._problem, dict(self._values([state])[1]))
        return symmetry.refine(symmetry.refine(classes, self.atoms_of([state])[0]), terms)

    def action_rows(self, actions: Numbers) -> np.ndarray:
        found = (self._actions.items[action] for action in actions)
        rows = [(schema, *map(self._objects.__getitem__, args)) for schema, args in found]
        return rows_lib.table(rows, successors.action_width(self._domain))

    def action_of(self, schema: int, arguments: Numbers) -> int:
        return self._actions.number((schema, tuple(self._names[o] for o in arguments)))

    def is_applicable(self, state: int, action: int) -> bool:
        world = self._at(state)
        step = self._step(action)
        return world.holds(step.schema.precondition, step.binding) and self._is_defined(step)

    def successor(self, state: int, action: int) -> int:
        changes = self._at(state).changes(self._step(action))
        return self._states.number(self._current.symmetric_difference(changes))

    def num_states(self) -> int:
        return len(self._states.items)

    def forget_states(self, count: int) -> None:
        for state in range(count, self.num_states()):
            self._derived.pop(state, None)
        self._states.truncate(count)

    def follow(self, state: int, actions: Numbers) -> tuple[np.ndarray, int]:
        taken = np.zeros(len(actions), bool)
        for position, action in enumerate(actions):
            if self.is_applicable(state, action):
                taken[position] = True
                state = self.successor(state, action)
        return taken, state

    def successors(self, states: Numbers, actions: Numbers, limits: Limits) -> np.ndarray:
        reached = []
        with self._within(limits):
            for state, action in zip(states, actions, strict=True):
                reached.append(self.successor(state, action))
                limits.check()
        return np.array(reached, np.int64)

    def signed_cost(self, state: int, action: int) -> float:
        world = self._at(state) if self._problem.term_weights else self._world
        return rationals.to_float(world.cost(self._step(action)))

    def signed_costs(self, states: Numbers, actions: Numbers) -> np.ndarray:
        pairs = zip(np.broadcast_to(states, len(actions)), actions)
        return np.array([self.signed_cost(state, action) for state, action in pairs], np.float64)

    def _cost(self, state: int, action: int) -> float:
        return max(self.signed_cost(state, action), 0.0)

    def action_numbers(self, states: Numbers, actions: Numbers) -> np.ndarray:
        found = np.zeros((len(actions), numbers.action_width(self._domain)))
        for row, state, action in zip(found, states, actions, strict=True):
            self._at(state)
            margins = [self._margin(c, self._step(action)) for c in self._comparisons[self._actions.items[action][0]]]
            row[: 1 + len(margins)] = self._cost(state, action), *margins
        return found

    def gauge(self, comparisons: Sequence[Comparison]) -> Callable[[Numbers], tuple[np.ndarray, np.ndarray]]:
        def read(states: Numbers) -> tuple[np.ndarray, np.ndarray]:
            shape = len(states), len(comparisons)
            holding = np.zeros(shape, bool)
            differences = np.zeros(shape)
            for row, world in enumerate(map(self._at, states)):
                holding[row] = [world.holds(comparison, {}) for comparison in comparisons]
                differences[row] = [self._difference(comparison) for comparison in comparisons]
            return holding, differences

        return read

    def meets_choice(self, state: int) -> bool:
        choice = self._problem.goal_choice
        return choice is None or self._at(state).holds(choice.condition, {})

    def goal_test(self, goal: np.ndarray, negative_goal: np.ndarray) -> Callable[[int], bool]:
        predicates = list(self._predicates)
        literals = [
            (Atom(predicates[predicate], tuple(self._names[o] for o in args if o >= 0)), wanted)
            for rows, wanted in ((goal, True), (negative_goal, False))
            for predicate, *args in rows.tolist()
        ]
        return lambda state: all(self._at(state).holds(atom, {}) == wanted for atom, wanted in literals)

    def expand(self, start: int, limits: Limits) -> Expansion:
        """Breadth first."""
        states = [start]
        seen = {start}
        applied = 0
        targets = array.array("i")
        costs = array.array("d")
        degrees = array.array("i")
        with self._within(limits):
            for state in states:
                cheapest: dict[int, float] = {}
                for action in self._applicable(state).tolist():
                    target = self.successor(state, action)
                    applied = applied + 1
                    cheapest[target] = min(self._cost(state, action), cheapest.get(target, math.inf))
                    if target not in seen:
                        seen.add(target)
                        states.append(target)
                    limits.check(len(states))
                targets.extend(cheapest)
                costs.extend(cheapest.values())
                degrees.append(len(cheapest))
                limits.check(len(states), max(len(targets), applied // limits.repeats))
            ordered = np.array(states)[self._key_sums(states).argsort(kind="stable")]
            rows, counts = self.atoms_of(ordered)
        _, firsts, held = np.unique(rows_lib.keys(rows), return_index=True, return_inverse=True)
        position = rows_lib.inverse(ordered)
        children = position[np.array(targets, np.int64)]
        parents = position[np.repeat(states, np.array(degrees))]
        edge_order = np.lexsort((parents, children))
        return Expansion(
            states=ordered,
            atoms=rows[firsts],
            held_offsets=rows_lib.offsets(counts),
            held=held.astype(np.int32),
            parent_offsets=rows_lib.offsets(np.bincount(children, minlength=len(states))),
            parents=parents[edge_order],
            costs=np.array(costs)[edge_order],
        )

    def _key_sums(self, states: Sequence[int]) -> np.ndarray:
        """What an `Expansion` orders its states by."""
        basic = [self._basic(state) for state in states]
        terms, facts, counts = self._values(states)
        fingerprints = np.array([rationals.fingerprint(fact.number) for fact in facts], np.uint64)
        atom_keys = rows_lib.keys(self._atom_rows([*itertools.chain(*basic)]))
        sums = np.zeros(len(states), np.uint64)
        for keys, sizes in ((atom_keys, _counts(basic)), (rows_lib.keys(terms) + fingerprints, counts)):
            np.add.at(sums, np.arange(len(states)).repeat(sizes), rows_lib.scramble(keys))
        return sums
