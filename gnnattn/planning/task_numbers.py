"""The numbers of one task's states and actions, and how far they are from its numeric goals."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from gnnattn.pddl import expressions, rationals
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import Atom, Comparison, Domain, Problem
from gnnattn.planning import numbers
from gnnattn.planning.lifted import Translator
from gnnattn.planning.numbers import Valued
from gnnattn.planning.program import Test
from gnnattn.planning.rows import Numbers
from gnnattn.planning.successors import Successors


@dataclasses.dataclass(frozen=True, eq=False)
class TaskNumbers:
    """A task's `numbers`. Nothing is worked out until it is asked for.

    Attributes:
      problem: as it was read, whatever the task's start and goal.
      translator: that of the compiled engine, if the task has one.
      goals: the task's `numeric_goal`.
      optional: the comparisons of its `goal_choice`. A network is shown them after `goals`, and in the same way.
    """

    domain: Domain
    problem: Problem
    engine: Successors
    translator: Translator | None
    goals: tuple[Comparison, ...]
    optional: tuple[Comparison, ...] = ()

    def values(self, state: int) -> dict[Atom, Number]:
        """The exact values of the function terms that actions change, but for tallies that nothing reads."""
        rows, _, _ = self.engine.values_of([state])
        names = sorted(self.domain.functions)
        objects = list(self.problem.objects)
        terms = (Atom(names[function], tuple(objects[o] for o in args if o >= 0)) for function, *args in rows.tolist())
        return dict(zip(terms, self.engine.exact_values(state)))

    def of_states(self, states: Numbers) -> tuple[Valued, np.ndarray]:
        """Each state's values, gaps and margins in turn, as `numbers` describes them, and each state's count."""
        margins = self.engine.margins_of(states)
        others = margins.reshape(len(states), math.prod(margins.shape[1:]))
        if self.goals or self.optional:
            _, differences = self._shown_gauge(states)
            others = np.concatenate([self.goal_view.values(differences), others], axis=1)
        return numbers.joined(self.engine.values_of(states), self._other_rows, others)

    def of_actions(self, states: Numbers, actions: Numbers) -> np.ndarray:
        """For each pair, the action's cost and the margins of its numeric preconditions, padded with zeros."""
        return self.engine.action_numbers(states, actions)

    def goals_met(self, state: int) -> np.ndarray:
        """[G] which of `goals` hold."""
        return self._gauge([state])[0][0]

    def all_goals_met(self, states: Numbers) -> np.ndarray:
        """[S] in which states all of `goals` hold."""
        holds, _ = self._gauge(states)
        return np.logical_and.reduce(holds, axis=1)

    def goal_differences(self, states: Numbers) -> np.ndarray:
        """[S, G] left − right for each of `goals`, or NaN."""
        return self._gauge(states)[1]

    def exact_goal_differences(self, state: int) -> list[Number | None]:
        """The same for one state without rounding, and with None for no value."""
        values = {term: rationals.exact(value) for term, value in self.problem.values.items()} | self.values(state)
        return [expressions.difference(goal, values) for goal in self.goals]

    @functools.cached_property
    def tests(self) -> list[Test]:
        """`goals`, in the numbers of the task's `program`."""
        return self.translator.tests(self.goals) if self.translator else []

    @functools.cached_property
    def shown_tests(self) -> list[Test]:
        """`tests`, and then the same for `optional`."""
        return self.tests + (self.translator.tests(self.optional) if self.translator else [])

    @functools.cached_property
    def goal_view(self) -> numbers.GoalView:
        objects = {name: i for i, name in enumerate(self.problem.objects)}
        return numbers.goal_view(self.domain, self.goals + self.optional, self.problem.values, objects)

    @functools.cached_property
    def _other_rows(self) -> np.ndarray:
        objects = self.engine.margins_of([]).shape[2]
        return np.concatenate([self.goal_view.rows, numbers.margin_rows(self.domain, objects)])

    @functools.cached_property
    def _gauge(self) -> Callable[[Numbers], tuple[np.ndarray, np.ndarray]]:
        return self.engine.gauge(self.tests if self.translator else self.goals)  # type: ignore[arg-type]

    @functools.cached_property
    def _shown_gauge(self) -> Callable[[Numbers], tuple[np.ndarray, np.ndarray]]:
        if not self.optional:
            return self._gauge
        shown = self.shown_tests if self.translator else self.goals + self.optional
        return self.engine.gauge(shown)  # type: ignore[arg-type]
