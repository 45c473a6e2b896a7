"""Several searches that share one core, by how fast each achieves goals, until the first has a plan."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence

from gnnattn.planning.task import Task
from gnnattn.search.base import Budget, Process, Stopped
from gnnattn.search.progress import Progress

_HEAD_START = 0.02  # Of the time limit.
_LONGEST_LIMIT = 300.0  # Seconds. A longer limit counts as this.
_TURN_SECONDS = 0.02
_FAVOURITE_SHARE = 6.0  # Against 1 for each of the others.
_PESSIMISM = 10.0  # A search is expected to need at least this many times the time since its last new goal.
_MOST_DOUBT = 4.0  # And up to this many times more if it has stalled early.


class _Entrant:
    def __init__(self, task: Task, process: Process) -> None:
        self.charged = 0.0
        self._process, self._progress = process, Progress(task)
        self._seconds = self._progressed = 0.0

    def take_turn(self) -> float:
        """Returns the time that it took. At the search's end it raises `StopIteration` or `Stopped`.

        What comes before a search's first step, such as grounding, says nothing of its pace and is not counted.
        """
        if not self._seconds:
            next(self._process)
        started, state = time.monotonic(), next(self._process)
        while time.monotonic() - started < _TURN_SECONDS:
            state = next(self._process)
        self._seconds += (seconds := time.monotonic() - started)
        if self._progress.see(state):
            self._progressed = self._seconds
        return seconds

    def expected_seconds(self) -> float:
        """The time that its open goals would take at its pace so far."""
        if not (done := self._progress.share):
            return math.inf
        odds, stalled = (1 - done) / done, self._seconds - self._progressed
        return max(self._seconds * odds, _PESSIMISM * stalled * min(max(odds, 1.0), _MOST_DOUBT))


def first_plan(task: Task, leader: Process, rivals: Sequence[Process], budget: Budget) -> list[int]:
    """`leader` runs alone while it is expected to need under a third of the time left, as its plans are the best.

    Otherwise all take turns, and the one that is expected to end first gets most of them. A search that gets stuck
    drops out, so the leader must be complete.
    """
    started = time.monotonic()
    limit = min(budget.deadline - started, _LONGEST_LIMIT)
    first, *_ = running = [_Entrant(task, process) for process in (leader, *rivals)]
    while True:
        elapsed = time.monotonic() - started
        alone = elapsed < _HEAD_START * limit or first.expected_seconds() < (limit - elapsed) / 3
        entrant = first if alone else min(running, key=lambda entrant: entrant.charged)
        favourite = min(running, key=_Entrant.expected_seconds)
        share = _FAVOURITE_SHARE if entrant is favourite and math.isfinite(entrant.expected_seconds()) else 1.0
        try:
            entrant.charged += entrant.take_turn() * (not alone) / share
        except StopIteration as end:
            return end.value
        except Stopped as stopped:
            if stopped.status != "stuck" or entrant is first:
                raise
            running.remove(entrant)
