"""What all searches share: the model as a guide, and the budget."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.planning.limits import OverLimit
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError
from gnnattn.search.progress import Arrival, Progress


class Advice(NamedTuple):
    """What one pass of a network says of a state and its actions."""

    value: float
    dead_end: float  # The log-odds.
    scores: np.ndarray  # One for each action; higher is better.


Heuristic = Callable[[Sequence[int]], np.ndarray]
Policy = Callable[[int, np.ndarray, Arrival | None], Advice]  # From a state, its actions and how it was reached.
OVERHEAD = 3500.0  # What an evaluation costs beside the network, in units of `Guide.work`.
SMALL_WORK = 5000  # `Guide.work` on a small task, in whose evaluations some budgets are counted.
_STATES_AT_ONCE = 128  # Between two looks at the clock.


class Stopped(Exception):
    """A search ended without a plan. `status` and `detail` say why, as in a `Solution`.

    Attributes:
      open_goals: the fewest that it left open, if it gave up and has counted them.
    """

    def __init__(self, status: str, detail: str = "", open_goals: float = math.inf) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail
        self.open_goals = open_goals


@dataclasses.dataclass
class Budget:
    """Counts evaluated states, and stops a search that passes a limit."""

    deadline: float = math.inf  # On `time.monotonic`'s clock.
    max_evaluations: float = math.inf
    evaluations: int = 0

    def spend(self, evaluations: int) -> None:
        if time.monotonic() > self.deadline:
            raise Stopped("time_limit")
        if self.evaluations + evaluations > self.max_evaluations:
            raise Stopped("evaluation_limit")
        self.evaluations += evaluations


@dataclasses.dataclass(frozen=True)
class Guide:
    """A model as the heuristic and the policy of one task. Asking it spends the budget, and so may raise `Stopped`.

    Attributes:
      for_task: gives the same model's guide to another task, such as this one with fewer goals.
      work: what one evaluation costs: `OVERHEAD`, and the objects and atom slots times the rounds.
      shallow: the same with only the rounds of training, if this has more. It is enough where relaxed plans lead.
      progress: where a search notes its plans and its best path, which then outlast it.
    """

    heuristic: Heuristic
    policy: Policy | None = None
    budget: Budget = dataclasses.field(default_factory=Budget)
    for_task: Callable[[Task], Guide] | None = None
    work: float = OVERHEAD
    shallow: Guide | None = None
    progress: Progress = dataclasses.field(default_factory=Progress)

    def spending(self, budget: Budget) -> Guide:
        """The same guide on another budget."""
        return dataclasses.replace(self, budget=budget, shallow=self.shallow and self.shallow.spending(budget))

    def values(self, states: Sequence[int]) -> np.ndarray:
        """V of each state, raised where a dead end is expected."""
        self.budget.spend(len(states))
        parts = [np.zeros(0)]
        for start in range(0, len(states), _STATES_AT_ONCE):
            self.budget.spend(0)
            parts.append(self.heuristic(states[start : start + _STATES_AT_ONCE]))
        return np.concatenate(parts)

    def advice(self, state: int, actions: np.ndarray, arrival: Arrival | None = None) -> Advice:
        """V of a state, and a score for each of its actions. `arrival` is its parent and the action from it."""
        if not self.policy:
            raise InputError("this search needs an action head, and the model has none; train with action_head")
        self.budget.spend(1)
        return self.policy(state, actions, arrival)


Search = Callable[[Task, Guide], Sequence[int] | None]  # Gives a plan's actions; without one, None or `Stopped`.


def applicable(task: Task, state: int, budget: Budget) -> np.ndarray:
    """One of each set of symmetric applicable actions."""
    with limited():
        return task.actions(state, prune=True, deadline=budget.deadline)


@contextlib.contextmanager
def limited() -> Iterator[None]:
    """Turns a successor generator's limit into the end of the search."""
    try:
        yield
    except OverLimit as over:
        raise Stopped("time_limit" if over.status == "time_limit" else "memory_limit") from None
