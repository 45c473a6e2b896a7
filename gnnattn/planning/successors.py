"""What a task asks of an engine. `lifted` is the compiled one, and `interpreted` stands in without a compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import Comparison, Domain
from gnnattn.planning.limits import Limits
from gnnattn.planning.rows import Numbers


class Expansion(NamedTuple):
    """The states that one state can reach, ordered by a sum of scrambled keys.

    The keys are those of a state's fluent atoms, and for each value the term's key plus `rationals.fingerprint`.

    Attributes:
      states: [S] the generator's number for each.
      atoms: [A, 1 + arity] the atoms that hold anywhere, by key.
      held_offsets, held: for each state, the rising positions in `atoms` of those that hold.
      parent_offsets, parents, costs: for each state, the rising positions of its parents, and the least cost from each.
    """

    states: np.ndarray
    atoms: np.ndarray
    held_offsets: np.ndarray
    held: np.ndarray
    parent_offsets: np.ndarray
    parents: np.ndarray
    costs: np.ndarray


class Successors(Protocol):
    """Numbers states and actions, whatever the goal. Atoms and actions come in the order of `rows.keys`.

    Arithmetic is exact. Numbers that come back as floats have been rounded once, at the end.

    Attributes:
      has_left_out_actions: whether it has met an action that would give a term a value of more than
        `rationals.MAX_STATE_BITS`. It takes such an action not to apply.
    """

    initial_state: int
    has_left_out_actions: bool

    def atoms_of(self, states: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each state's fluent and derived atoms in turn, and each state's count."""

    def values_of(self, states: Numbers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each state's terms of `state_functions` that have a value: rows by key, their values, and the state's count.

        The rows are over `sorted(domain.functions)`, and as wide as `numbers.width`.
        """

    def exact_values(self, state: int) -> list[Number]:
        """The values of `values_of` for one state, without rounding."""

    def margins_of(self, states: Numbers) -> np.ndarray:
        """[S, margins, objects] those of `numbers.margins`, or NaN. A nullary one stands at object 0."""

    def actions_of(self, states: Numbers, classes: np.ndarray | None, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        """Each state's applicable actions in turn, and each state's count.

        `classes` are the twins by all that no action changes. With them, an orbit is represented by its first action
        that has no spare twin.
        """

    def action_rows(self, actions: Numbers) -> np.ndarray: ...

    def action_of(self, schema: int, arguments: Numbers) -> int:
        """The number of an action whose arguments are of its parameters' types. It need not have been listed."""

    def is_applicable(self, state: int, action: int) -> bool: ...

    def successor(self, state: int, action: int) -> int: ...

    def num_states(self) -> int:
        """How many states have a number."""

    def forget_states(self, count: int) -> None:
        """Forgets all but the first `count` states, whose numbers are then given to others."""

    def follow(self, state: int, actions: Numbers) -> tuple[np.ndarray, int]:
        """Takes those of some actions that apply in their turn. Returns a mask of them, and the last state."""

    def successors(self, states: Numbers, actions: Numbers, limits: Limits) -> np.ndarray:
        """`successor` of each pair."""

    def signed_cost(self, state: int, action: int) -> float:
        """What an action adds to the metric in a state. Parts that have no value count as 0."""

    def signed_costs(self, states: Numbers, actions: Numbers) -> np.ndarray:
        """`signed_cost` of each pair. One state may stand for all."""

    def action_numbers(self, states: Numbers, actions: Numbers) -> np.ndarray:
        """[T, `numbers.action_width`] for each pair: the cost, the margins of its `fluent_preconditions`, and zeros."""

    def gauge(self, comparisons: Sequence[Comparison]) -> Callable[[Numbers], tuple[np.ndarray, np.ndarray]]:
        """From states to [S, G] whether each of some ground comparisons holds, and [S, G] its l − r, or NaN."""

    def meets_choice(self, state: int) -> bool:
        """Whether the condition of the problem's `goal_choice`, which it must have, holds."""

    def goal_test(self, goal: np.ndarray, negative_goal: np.ndarray) -> Callable[[int], bool]:
        """Whether a state has all of some fluent or derived atoms, and none of some others."""

    def refine(self, classes: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        """`symmetry.refine`."""

    def twins(self, state: int, classes: np.ndarray) -> np.ndarray:
        """`classes`, refined by a state's atoms and values. A function with one of its values acts as a predicate."""

    def expand(self, start: int, limits: Limits) -> tuple[np.ndarray, ...]:
        """The fields of an `Expansion`."""


class Relaxation(Protocol):
    """A task without its deletes. Its goals are numbered in order: fluent literals, comparisons, and a choice.

    Attributes:
      operators: how many ground actions it has.
    """

    operators: int

    def evaluate(self, state: int, may_undo: bool = True, goals_only: bool = False) -> float:
        """The FF heuristic of a state that the task can reach. Infinity proves a dead end.

        Without `may_undo`, it proves that no plan keeps all the goals that hold. With `goals_only` it is faster, but
        `first_steps` cannot follow.
        """

    def costs(self) -> np.ndarray:
        """Each goal's additive cost from the state that was evaluated last."""

    def holds(self, state: int, goal: int) -> bool: ...

    def first_steps(self, state: int, goals: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """Applicable actions that begin a relaxed plan for one of the goals, and the goal of each.

        Actions that only refill what such a step uses up are among them.
        They follow the costs of the state that was evaluated last. If that is another, a goal may get none.
        """

    def next_steps(
        self, state: int, subgoals: Numbers, refills: bool, with_links: bool
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """`first_steps` for a search that stays with each subgoal until it holds, as in means-ends analysis.

        Args:
          state: the state.
          subgoals: one goal alone, or what the call for the state before returned.
          refills: whether to include the actions that only refill.
          with_links: whether a thing that an operator moves must be in place before that operator's other
            preconditions are pursued, and `has_threat` watches its stay there.

        Returns:
          The actions, the subgoals that are open after any of them, and whether they bring numeric ones nearer.
        """

    def has_threat(self) -> bool:
        """Whether the last `next_steps` would move a thing away from where a later operator needs it."""

    def protect(self, state: int) -> bool:
        """`evaluate`, where that later operator alone may move it. Returns whether the operator is in reach."""

    def avoid(self) -> bool:
        """Makes that operator the last resort of all later relaxed plans. Returns whether it was not so before."""


def atom_width(domain: Domain) -> int:
    return 1 + max([1, *map(len, domain.predicates.values())])


def action_width(domain: Domain) -> int:
    return 1 + max([1, *(len(schema.parameters) for schema in domain.schemas)])
