"""Limits on generating successors."""

from __future__ import annotations

import math
import time
from typing import Literal, NamedTuple


class OverLimit(Exception):
    """Generating actions or states passed a limit. `status` is the kind of limit, and the message has its size."""

    def __init__(self, message: str, status: Literal["state_limit", "time_limit"] = "state_limit") -> None:
        super().__init__(message)
        self.status = status


class Limits(NamedTuple):
    """A deadline on `time.monotonic`'s clock, and inclusive caps.

    Actions between the same two states are one transition, up to `repeats` of them on average: millions of actions
    that all do the same must not escape the cap.
    """

    deadline: float = math.inf
    max_states: float = math.inf
    max_transitions: float = math.inf
    repeats: int = 100

    def check(self, states: int = 0, transitions: int = 0) -> None:
        """Raises `OverLimit` past any limit."""
        if states > self.max_states:
            raise OverLimit(f"more than {self.max_states} states")
        if transitions > self.max_transitions:
            raise OverLimit(f"more than {self.max_transitions} transitions")
        if time.monotonic() > self.deadline:
            raise OverLimit("over the time limit", "time_limit")
