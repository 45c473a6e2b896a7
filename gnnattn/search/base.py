"""What all searches share: guidance, budgets, and the tree of reached states."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.planning.task import Task


class Advice(NamedTuple):
    """What one pass of a network says of a state and its actions."""

    value: float
    dead_end: float  # The log-odds.
    scores: np.ndarray  # One for each action; higher is better.


Heuristic = Callable[[Sequence[int]], np.ndarray]
Policy = Callable[[int, np.ndarray, int | None], Advice]  # From a state, its actions and the action that led to it.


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


class Tree(dict[int, tuple[int, int] | None]):
    """Each reached state's parent and the action from it."""

    def arrival(self, state: int) -> int | None:
        return link[1] if (link := self[state]) else None

    def path(self, state: int) -> list[int]:
        actions = []
        while link := self[state]:
            state, action = link
            actions.append(action)
        return actions[::-1]


def patience(task: Task) -> int:
    """How many steps without a new least V mean that a descent or a rollout has stalled."""
    return 30 + len(task.instance.objects)
