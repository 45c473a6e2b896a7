"""Which of a domain's numbers some problems can have, and the numbers of some states."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.pddl import costs, expressions
from gnnattn.pddl.syntax import Comparison, Domain, Problem
from gnnattn.planning import numbers
from gnnattn.planning.numbers import Valued
from gnnattn.planning.rows import Numbers
from gnnattn.planning.task import Task

VALUE = "value:"  # Starts the name of the quantity that is a function's value.


class StateNumbers(NamedTuple):
    """The numbers of S states, and of T actions of theirs.

    Attributes:
      rows, values: each state's valued atoms in turn, as in `TaskNumbers.of_states`.
      counts: [S].
      actions: [T, ...] as in `TaskNumbers.of_actions`. Columns that are left out count as zeros.
    """

    rows: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    actions: np.ndarray

    @classmethod
    def of(cls, task: Task, states: Numbers, actions: Numbers, action_counts: Numbers) -> StateNumbers:
        """`actions` are those of the first states in turn."""
        actors = np.repeat(states[: len(action_counts)], action_counts)
        if not task.is_numeric:
            return cls.of_costs(len(states), task.costs(actions, actors))
        valued, counts = task.numbers.of_states(states)
        return cls(*valued, counts, task.numbers.of_actions(actors, actions))

    @classmethod
    def of_costs(cls, states: int, costs: np.ndarray) -> StateNumbers:
        """Those of a task without fluents."""
        return cls(*Valued.empty(), np.zeros(states, np.int64), costs[:, None])

    def first(self, states: int) -> StateNumbers:
        """Those of so many states, which must have all the actions."""
        end = self.counts[:states].sum()
        return StateNumbers(self.rows[:end], self.values[:end], self.counts[:states], self.actions)


def goal_comparisons(problem: Problem) -> list[Comparison]:
    """Those of the goal, at any depth."""
    choice = expressions.comparisons(problem.goal_choice.condition) if problem.goal_choice else ()
    return [*problem.numeric_goal, *choice]


def cost_functions(domain: Domain, problems: Iterable[Problem] | None) -> set[str]:
    """The functions that the problems' costs depend on. None stands for all problems, with any metric."""
    if problems is None:
        amounts = [amount for s in domain.schemas for amount in (*s.cost, *(update.value for update in s.updates))]
    else:
        amounts = [a for problem in problems for s in domain.schemas for a in costs.cost_amounts(s, problem)]
    functions = {term.predicate for amount in amounts for term in expressions.terms(amount)}
    return functions - expressions.updated_functions(domain)


def occurring(domain: Domain, problems: Sequence[Problem]) -> set[str]:
    """The names of the quantities that the problems' states can have."""
    updated = expressions.updated_functions(domain)
    functions = cost_functions(domain, problems)
    names = {quantity.name for quantity in numbers.margins(domain)}
    for problem in problems if domain.functions else ():
        functions |= expressions.read_functions(domain, problem) | expressions.state_functions(domain, problem)
        for goal in goal_comparisons(problem):
            changing = [term for term in expressions.terms(goal) if term.predicate in updated]
            names |= {f"{way}:{term.predicate}" for term in changing for way in ("raise", "lower")}
            if sum(bool(term.args) for term in changing) > 1:
                names.add(numbers.BETWEEN)
    return names | {VALUE + name for name in functions}
