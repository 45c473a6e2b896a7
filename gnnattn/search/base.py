"""What all searches share: guidance, budgets, and the tree of reached states."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.planning.limits import OverLimit
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError


class Advice(NamedTuple):
    """What one pass of a network says of a state and its actions."""

    value: float
    dead_end: float  # The log-odds.
    scores: np.ndarray  # One for each action; higher is better.


Arrival = tuple[int, int]  # A state's parent, and the action from it.
Heuristic = Callable[[Sequence[int], int | None], np.ndarray]  # From states, and their parent if they have one.
Policy = Callable[[int, np.ndarray, Arrival | None], Advice]  # From a state, its actions and how it was reached.
_STATES_AT_ONCE = 128  # Between two looks at the clock.


class Stopped(Exception):
    """A search ended without a plan. `status` says why, in the words of `Solution.status`."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status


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

    `for_task` gives the same model's guide to another task, such as this one with fewer goals.
    """

    heuristic: Heuristic
    policy: Policy | None = None
    budget: Budget = dataclasses.field(default_factory=Budget)
    for_task: Callable[[Task], Guide] | None = None

    def values(self, states: Sequence[int], parent: int | None = None) -> np.ndarray:
        """V of each state, raised where a dead end is expected. Naming their `parent` lets them start warm."""
        self.budget.spend(len(states))
        parts = [np.zeros(0)]
        for start in range(0, len(states), _STATES_AT_ONCE):
            self.budget.spend(0)
            parts.append(self.heuristic(states[start : start + _STATES_AT_ONCE], parent))
        return np.concatenate(parts)

    def advice(self, state: int, actions: np.ndarray, arrival: Arrival | None = None) -> Advice:
        """V of a state, and a score for each of its actions. `arrival` is its parent and the action from it."""
        if not self.policy:
            raise InputError("this search needs an action head, and the model has none; train with --action_head")
        self.budget.spend(1)
        return self.policy(state, actions, arrival)


Search = Callable[[Task, Guide], Sequence[int] | None]  # Gives a plan's actions; without one, None or `Stopped`.
# A search that can be paused. After each step it gives the state that it is at.
Process = Generator[int, None, list[int]]


def finish(process: Process) -> list[int]:
    while True:
        try:
            next(process)
        except StopIteration as end:
            return end.value


class Tree(dict[int, Arrival | None]):
    """How each state was reached."""

    def path(self, state: int) -> list[int]:
        actions = []
        while link := self[state]:
            state, action = link
            actions.append(action)
        return actions[::-1]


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


def patience(task: Task) -> int:
    """How many steps without a new least V mean that a descent or a rollout has stalled."""
    return 30 + len(task.instance.objects)
