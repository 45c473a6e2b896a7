"""A domain and a problem together: states, applicable actions, successors and costs."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn import native, pddl
from gnnattn.pddl import expressions, rationals
from gnnattn.pddl.syntax import Atom, Comparison, Domain, Or, Problem
from gnnattn.planning import interpreted, lifted, numbers, strips, successors, symmetry
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.limits import Limits
from gnnattn.planning.numbers import Valued
from gnnattn.planning.program import Instances, Program
from gnnattn.planning.rows import Numbers
from gnnattn.planning.task_numbers import TaskNumbers
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

_OF_THE_GOAL = ("problem", "static_goal_holds", "_goal_test", "_goal_literals", "_fixed_twins")


@dataclasses.dataclass(frozen=True, eq=False)
class Instance:
    """What all the states of a task share. Tables are as in `rows`, over the domain's predicates in sorted order."""

    objects: tuple[str, ...]
    types: tuple[tuple[str, ...], ...]  # For each object, all the types that it belongs to.
    static: np.ndarray
    goal: np.ndarray
    negative_goal: np.ndarray
    numbers: Valued = dataclasses.field(default_factory=Valued.empty)  # The values of the static functions.


class Transitions(NamedTuple):
    """The actions of some states in turn, each state's count of them, and the state that each leads to."""

    actions: np.ndarray
    counts: np.ndarray
    successors: np.ndarray


class Task:
    """A planning task.

    States and actions are integers that mean something only to the task that made them, and to those derived from it
    by `with_goal` and `starting_at`. Equal states have equal numbers.
    """

    def __init__(self, domain: Domain, problem: Problem) -> None:
        domain = dataclasses.replace(domain, schemas=tuple(sorted(domain.schemas, key=lambda schema: schema.name)))
        self.domain = domain
        self._parsed = problem
        self.problem = problem
        self.source = problem.source
        self.objective = problem.objective
        self.predicates = tuple(sorted(domain.predicates))
        self.is_strips = strips.is_strips(domain)
        self._in_state = expressions.state_functions(domain, problem)
        self._tallies = expressions.updated_functions(domain) - self._in_state
        self.is_numeric = bool(self._in_state or problem.numeric_goal)  # Whether states have numbers of their own.
        self.consuming = strips.consuming(domain)
        self.changing = frozenset(self.predicates) - pddl.static_predicates(domain)
        self._changes = np.array([name in self.changing for name in self.predicates], bool)
        self._object_index = {name: i for i, name in enumerate(problem.objects)}
        init = self.rows_of(problem.init)
        memberships = {name: tuple(sorted(above)) for name, above in domain.types.items()}
        self.instance = Instance(
            objects=tuple(problem.objects),
            types=tuple(memberships[name] for name in problem.objects.values()),
            static=init[~self._changes[init[:, 0]]],
            goal=self.rows_of(problem.shown_goal),
            negative_goal=self.rows_of(problem.shown_negative_goal),
            numbers=numbers.static(domain, problem),
        )
        self.goal_choice = problem.goal_choice
        # The atoms that must be true, and false. Those of a choice follow them in `instance`.
        self.required = (
            self.instance.goal[: len(problem.goal)],
            self.instance.negative_goal[: len(problem.negative_goal)],
        )
        self.engine: successors.Successors
        self._program: Program | None = None
        translator = None
        if compiled := native.load("_engine"):
            translator = lifted.Translator(domain, problem, self._in_state)
            self._program = translator.program(self.instance.static, init[self._changes[init[:, 0]]])
            self.engine = compiled.Lifted(self._program)
        else:
            self.engine = interpreted.Interpreted(domain, problem)
        self.initial_state = self.engine.initial_state
        optional = problem.goal_choice.compared if problem.goal_choice else ()
        self.numbers = TaskNumbers(domain, problem, self.engine, translator, problem.numeric_goal, optional)

    def with_goal(
        self, goal: np.ndarray, negative_goal: np.ndarray | None = None, numeric_goal: Sequence[Comparison] = ()
    ) -> Task:
        """This task with another goal, given as rows and ground comparisons. Nothing is parsed or indexed again."""
        if not {term.predicate for c in numeric_goal for term in expressions.terms(c)}.isdisjoint(self._tallies):
            raise ValueError("a goal reads a function whose values this task does not keep")
        negative_goal = goal[:0] if negative_goal is None else negative_goal
        task = self._copy(*_OF_THE_GOAL)
        goal, negative_goal = map(self._checked, (goal, negative_goal))
        task.instance = dataclasses.replace(self.instance, goal=goal, negative_goal=negative_goal)
        task.required = (goal, negative_goal)
        task.goal_choice = None
        task.numbers = dataclasses.replace(self.numbers, goals=tuple(numeric_goal), optional=())
        return task

    def with_literals(self, kept: np.ndarray) -> Task:
        """This task with some of its goal's literals and comparisons, given as a mask like that of `open_goals`."""
        if kept.all():
            return self
        true, false = self.required
        of_true, of_false, of_numeric = np.split(kept, [len(true), len(true) + len(false)])
        return self.with_goal(true[of_true], false[of_false], [*itertools.compress(self.numeric_goal, of_numeric)])

    def starting_at(self, state: int) -> Task:
        """This task with one of its states as the initial state. Nothing is parsed or indexed again."""
        task = self._copy("problem")
        task.initial_state = int(state)
        return task

    def _copy(self, *stale: str) -> Task:
        """A task that shares everything but these cached properties."""
        self.static_twins  # noqa: B018 (computed here, so that all copies share it)
        task = copy.copy(self)
        for name in stale:
            vars(task).pop(name, None)
        return task

    def _checked(self, atoms: np.ndarray) -> np.ndarray:
        """The distinct rows of a table of this task's atoms."""
        arities = np.array([len(self.domain.predicates[name]) for name in self.predicates], np.int32)
        predicates = atoms[:, 0]
        objects = atoms[:, 1:]
        if ((predicates >= 0) & (predicates < len(arities))).all() and (arities[predicates] <= objects.shape[1]).all():
            filled = np.arange(objects.shape[1]) < arities[predicates, None]
            if np.where(filled, (objects >= 0) & (objects < len(self.instance.objects)), objects == -1).all():
                return rows_lib.widen(atoms[rows_lib.firsts(atoms)], successors.atom_width(self.domain)).astype("i4")
        raise ValueError("a row is not an atom of this task")

    @functools.cached_property
    def problem(self) -> Problem:
        """The problem, with this task's initial state and goal."""
        moved = self.initial_state != self.engine.initial_state
        return dataclasses.replace(
            self._started(self.initial_state) if moved else self._parsed,
            goal=self.named_atoms(self.required[0]),
            negative_goal=self.named_atoms(self.required[1]),
            goal_choice=self.goal_choice,
            numeric_goal=self.numeric_goal,
        )

    def starting_from(self, state: int) -> Problem:
        """The problem with `state` as its initial state."""
        return self.starting_at(state).problem

    def _started(self, state: int) -> Problem:
        values = {**self._parsed.values, **self.numbers.values(state)}
        return dataclasses.replace(self._parsed, init=self._basic_atoms(state), values=values)

    def _basic_atoms(self, state: int) -> tuple[Atom, ...]:
        derived = {axiom.predicate for axiom in self.domain.axioms}
        static = (atom for atom in self._parsed.init if atom.predicate not in self.changing)
        return (*static, *(atom for atom in self.named_atoms(self.atoms(state)) if atom.predicate not in derived))

    def rows_of(self, atoms: Sequence[Atom]) -> np.ndarray:
        """Names as rows."""
        predicates = {name: i for i, name in enumerate(self.predicates)}
        return rows_lib.from_names(atoms, predicates, self._object_index, successors.atom_width(self.domain))

    def named_atoms(self, atoms: np.ndarray) -> tuple[Atom, ...]:
        """Rows as names."""
        objects = self.instance.objects
        return tuple(Atom(self.predicates[p], tuple(objects[o] for o in args if o >= 0)) for p, *args in atoms.tolist())

    def atoms(self, state: int) -> np.ndarray:
        """The rows of the fluent and derived atoms that hold in a state."""
        return self.atoms_of([state])[0]

    def atoms_of(self, states: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """`atoms` of each state in turn as one table, and each state's count."""
        return self.engine.atoms_of(states)

    @property
    def numeric_goal(self) -> tuple[Comparison, ...]:
        return self.numbers.goals

    @property
    def num_goals(self) -> int:
        """How many literals and comparisons the goal has, apart from a choice."""
        return sum(map(len, self.required)) + len(self.numeric_goal)

    @property
    def num_open_goals(self) -> int:
        """How many of them are false at the start."""
        return int(self.open_goals(self.initial_state).sum())

    def is_goal(self, state: int) -> bool:
        return self.static_goal_holds and self._goal_test(state)

    def are_goals(self, states: np.ndarray) -> np.ndarray:
        """`is_goal` of each state."""
        found = self.numbers.all_goals_met(states) if self.numeric_goal else np.ones(len(states), bool)
        found[found] = [self.is_goal(state) for state in states[found].tolist()]
        return found

    def open_goals(self, state: int) -> np.ndarray:
        """Which of the goal's parts are false in a state: `required`, the positive ones first, then `numeric_goal`."""
        keys, static, wanted = self._goal_literals
        is_open = (rows_lib.contains(rows_lib.keys(self.atoms(state)), keys) | static) != wanted
        return np.concatenate([is_open, ~self.numbers.goals_met(state)]) if self.numeric_goal else is_open

    @functools.cached_property
    def _goal_literals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each one's key, whether it is a true static atom, and whether it is positive."""
        atoms = np.concatenate(self.required)
        return (
            rows_lib.keys(atoms),
            rows_lib.isin(atoms, self.instance.static),
            np.arange(len(atoms)) < len(self.required[0]),
        )

    @functools.cached_property
    def static_goal_holds(self) -> bool:
        """Whether the part of the goal that no action changes is true."""
        if self.goal_choice and self.goal_choice.condition == Or():
            return False
        instance = self.instance
        wanted, unwanted = (rows[~self._changes[rows[:, 0]]] for rows in self.required)
        return bool(rows_lib.isin(wanted, instance.static).all() and not rows_lib.isin(unwanted, instance.static).any())

    @functools.cached_property
    def _goal_test(self) -> Callable[[int], bool]:
        has_literals = self.engine.goal_test(*(rows[self._changes[rows[:, 0]]] for rows in self.required))
        if not (self.goal_choice or self.numeric_goal):
            return has_literals
        engine = self.engine
        goals_met = self.numbers.goals_met
        has_choice = bool(self.goal_choice)
        return lambda state: bool(
            has_literals(state) and all(goals_met(state)) and (not has_choice or engine.meets_choice(state))
        )

    def actions(self, state: int, *, prune: bool = False, deadline: float = math.inf) -> np.ndarray:
        """The applicable actions, in an order that is the same in every run.

        With `prune`, only one of each set of actions that differ by twins. Parameters that nothing reads get one
        object each, if they would multiply a schema's actions by more than 100.

        Raises:
          OverLimit: past `deadline`, on `time.monotonic`'s clock.
        """
        return self.engine.actions_of([state], self._fixed_twins if prune else None, Limits(deadline))[0]

    def is_applicable(self, state: int, action: int) -> bool:
        """Whether an action, which may have been listed for another state, applies in this one."""
        return self.engine.is_applicable(int(state), int(action))

    def successor(self, state: int, action: int) -> int:
        """The state after an action.

        Raises:
          InputError: if the action does not apply in the state.
        """
        if not self.is_applicable(state, action):
            raise InputError(f"{self._parsed.source}: {self.step(action)} does not apply in state {state}")
        return self.apply(state, action)

    def apply(self, state: int, action: int) -> int:
        """`successor` without its check, for an action that is known to apply, such as one of `actions(state)`."""
        return self.engine.successor(state, action)

    def follow(self, state: int, actions: Numbers) -> tuple[np.ndarray, int]:
        """Takes those of some actions that apply in their turn. Returns a mask of them, and the last state."""
        return self.engine.follow(state, actions)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[None]:
        """States that are first met in this block are forgotten at its end, and their numbers must not be kept."""
        count = self.engine.num_states()
        try:
            yield
        finally:
            self.engine.forget_states(count)

    def transitions(
        self, states: Numbers, *, prune: bool = False, deadline: float = math.inf, most: float = math.inf
    ) -> Transitions:
        """`actions` of each state, with their successors. It ends before the state whose actions would pass `most`."""
        limits = Limits(deadline)
        actions, counts = self.engine.actions_of(states, self._fixed_twins if prune else None, limits)
        if len(actions) > most:
            counts = counts[counts.cumsum() <= most]
            actions = actions[: counts.sum()]
        sources = np.repeat(states[: len(counts)], counts)
        return Transitions(actions, counts, self.engine.successors(sources, actions, limits))

    @property
    def can_relax(self) -> bool:
        """Whether the engine is the compiled one, which alone has a `relaxation` and `instances`."""
        return self._program is not None

    def relaxation(
        self, most_operators: int, deadline: float = math.inf, keep: np.ndarray | None = None, cost_share: float = 0.0
    ) -> successors.Relaxation | None:
        """None if it would be too large, or without the compiled engine.

        Args:
          keep: atoms that none of its actions may delete.
          cost_share: the share of an action's weight that goes by its cost.

        Raises:
          OverLimit: past `deadline`, on `time.monotonic`'s clock.
        """
        if not (relax := getattr(self.engine, "relaxation", None)):
            return None
        keep = self.required[0][:0] if keep is None else keep
        tables = (rows[self._changes[rows[:, 0]]] for rows in (*self.required, keep))
        rest = self.numbers.tests, bool(self.goal_choice), cost_share, most_operators, Limits(deadline)
        return relax(self.initial_state, *tables, *rest)

    @property
    def program(self) -> Program:
        """The task as the compiled engine reads it. Its start is that of the problem's file."""
        if self._program is None:
            raise InputError(f"{self.source}: grounding needs the compiled engine, and {native.MISSING}")
        return self._program

    def instances(self, most: int) -> Instances | None:
        """The grounding of `program` from the initial state, or None if it has more than `most` instances."""
        found = self.program and self.engine.instances(self.initial_state, most)  # type: ignore[attr-defined]
        return Instances(*found) if found else None

    def action_rows(self, actions: Numbers) -> np.ndarray:
        """Each action's schema and arguments."""
        return self.engine.action_rows(actions)

    def step(self, action: int) -> Atom:
        """An action's name and arguments."""
        schema, *arguments = self.action_rows([action])[0].tolist()
        return Atom(self.domain.schemas[schema].name, tuple(self.instance.objects[o] for o in arguments if o >= 0))

    def cost(self, action: int, state: int | None = None) -> float:
        """What an action costs a search: 1 without a metric, and 0 if it improves the metric.

        Args:
          state: where it is taken, by default at the start. That matters only if costs depend on the state.
        """
        return max(self.engine.signed_cost(self.initial_state if state is None else state, action), 0.0)

    def costs(self, actions: Numbers, states: Numbers | int | None = None) -> np.ndarray:
        """`cost` of each action, in one state or each in its own."""
        return np.maximum(self.signed_costs(actions, states), 0.0)

    def signed_costs(self, actions: Numbers, states: Numbers | int | None = None) -> np.ndarray:
        """`costs`, but negative for an action that improves the metric."""
        if states is None or not self._parsed.term_weights:
            states = self.initial_state
        return self.engine.signed_costs(np.atleast_1d(states), actions)

    def costs_along(self, plan: Sequence[int]) -> np.ndarray:
        """`cost` of each of some actions that apply in turn from the initial state."""
        return np.maximum(self.signed_costs_along(plan), 0.0)

    def signed_costs_along(self, plan: Sequence[int]) -> np.ndarray:
        """`costs_along`, but negative for an action that improves the metric."""
        if not self._parsed.term_weights:
            return self.signed_costs(plan)
        states = list(itertools.accumulate(plan, self.apply, initial=self.initial_state))
        return self.signed_costs(plan, states[:-1])

    @property
    def has_plain_costs(self) -> bool:
        """Whether a plan's cost is the sum of its actions', and those are fixed and never negative."""
        return self._parsed.has_plain_costs

    @property
    def incompleteness(self) -> str:
        """Why running out of states proves nothing, if some actions have been left out so far; otherwise empty."""
        if not self.engine.has_left_out_actions:
            return ""
        return f"actions were left out that give a term a value of more than {rationals.MAX_STATE_BITS:,} bits"

    def symmetric(self, state: int, actions: Numbers, others: Numbers) -> np.ndarray:
        """Which of `actions` are among `others`, or differ from one of them only by twins in `state`."""
        return rows_lib.isin(*self._orbits(state, actions, others))

    def representatives(self, state: int) -> np.ndarray:
        """For each of `actions(state)`, the position among them of the action that stands for it under `prune`."""
        every = self.actions(state)
        kept = self.actions(state, prune=True)
        orbits, kept_orbits = map(rows_lib.as_items, self._orbits(state, every, kept))
        order = kept_orbits.argsort()
        return rows_lib.inverse(every)[kept[order[kept_orbits.searchsorted(orbits, sorter=order)]]]

    def _orbits(self, state: int, *groups: Numbers) -> list[np.ndarray]:
        classes = np.arange(len(self.instance.objects))
        if self._fixed_twins is not None:
            classes = self.engine.twins(state, self._fixed_twins)
        return [symmetry.orbits(self.action_rows(actions), classes) for actions in groups]

    @functools.cached_property
    def _fixed_twins(self) -> np.ndarray | None:
        """The classes of objects by all that no action changes, or None if no two are alike."""
        tables = list(self.required)
        named = {name for goal in self.numeric_goal for term in expressions.terms(goal) for name in term.args}
        if named := named.union(self.goal_choice.named if self.goal_choice else ()):
            # A predicate of its own sets apart each object that a choice or a comparison names.
            tables.append(rows_lib.table(enumerate(map(self._object_index.__getitem__, named)), 2))
        classes = functools.reduce(self.engine.refine, tables, self.static_twins)
        return classes if symmetry.any_twins(classes) else None

    @functools.cached_property
    def static_twins(self) -> np.ndarray:
        """The classes of objects by their types, static atoms, static values and weights in the metric."""
        domain = self.domain
        problem = self._parsed
        classes = self.engine.refine(symmetry.by_type(domain, problem), self.instance.static)
        if not (problem.values or problem.term_weights):
            return classes
        # Of a tally or of a function that nothing reads, it matters only which terms have a value.
        values: dict[Atom, Hashable] = {term: None for term in problem.values if term.predicate not in self._in_state}
        values |= numbers.static_values(domain, problem)
        for table in (values, numbers.term_weights(problem)):
            classes = self.engine.refine(classes, numbers.as_atoms(domain, problem, table))
        return classes


def load_task(domain: PathLike, problem: PathLike) -> Task:
    """Reads a domain file and a problem file."""
    parsed = pddl.read_domain(domain)
    return Task(parsed, pddl.read_problem(problem, parsed))
