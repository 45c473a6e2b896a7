"""Several runs as one computation: each has a thread of its own, and their steps are taken together under `vmap`."""

from __future__ import annotations

import collections
import concurrent.futures
import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from gnnattn.training.run import TAKE_STEPS
from gnnattn.training.step import Learner, Stretch, TrainState

_T = TypeVar("_T")
_Result = tuple[TrainState, jax.Array]


def together(runs: Sequence[Callable[[], _T]]) -> list[concurrent.futures.Future[_T]]:
    """Calls functions that train. One that fails or ends early leaves the others to go on."""
    meeting = _Meeting(len(runs))

    def attend(place: int, run: Callable[[], _T]) -> _T:
        TAKE_STEPS.set(functools.partial(meeting.join, place))
        try:
            return run()
        finally:
            meeting.leave()

    with concurrent.futures.ThreadPoolExecutor(len(runs)) as pool:
        return [pool.submit(attend, place, run) for place, run in enumerate(runs)]


class _Meeting:
    def __init__(self, members: int) -> None:
        self._members = members
        self._lock = threading.Lock()
        self._waiting: dict[int, tuple[Learner, TrainState, Stretch, concurrent.futures.Future[_Result]]] = {}

    def join(self, place: int, learner: Learner, state: TrainState, stretch: Stretch) -> _Result:
        """`learner.steps`, once the other runs have asked for theirs."""
        result = concurrent.futures.Future[_Result]()
        with self._lock:
            self._waiting[place] = learner, state, stretch, result
            self._begin_if_all_are_here()
        return result.result()

    def leave(self) -> None:
        with self._lock:
            self._members -= 1
            self._begin_if_all_are_here()

    def _begin_if_all_are_here(self) -> None:
        """Runs share a call if their batches have one shape, which DAgger's labels can change."""
        if len(self._waiting) < self._members:
            return
        alike: dict[Any, list] = collections.defaultdict(list)
        for _, (learner, state, stretch, result) in sorted(self._waiting.items()):
            leaves, form = jax.tree.flatten(stretch)
            alike[learner, form, tuple(map(np.shape, leaves))].append((state, stretch, result))
        self._waiting.clear()
        for (learner, *_), group in alike.items():
            states, stretches, results = zip(*group)
            try:
                for result, outcome in zip(results, learner.steps_together(states, stretches)):
                    result.set_result(outcome)
            except Exception as error:
                for result in results:
                    result.set_exception(error)
