"""Searches that share batches. Each runs until it asks the network, and one pass then answers many of them.

A search needs no change for that: it runs as a coroutine, which its guide suspends. The turns come in a fixed order, so
the same searches always make the same batches.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import greenlet
import numpy as np

from gnnattn.inference.backend import Heads

if TYPE_CHECKING:  # It would load JAX into every actor.
    from gnnattn.inference.packers import Encoded

_T = TypeVar("_T")


@dataclasses.dataclass(eq=False)
class Request:
    """Some states that one search waits for.

    Attributes:
      encoded: the states.
      rounds: how many the network runs for.
      run_pass: the network. It answers states of some requests that have it, in order from the first, and at least one.
      answers: those so far,
      done: which are for so many states.
    """

    encoded: Encoded
    rounds: int
    run_pass: Callable[[Sequence[Request]], None]
    answers: list[Heads] = dataclasses.field(default_factory=list)
    done: int = 0

    @property
    def is_answered(self) -> bool:
        return self.done == len(self.encoded.demands)

    def add(self, heads: Heads) -> None:
        """Takes the answer for its next states."""
        self.answers.append(heads)
        self.done += len(heads.values)


class _Search(greenlet.greenlet):
    """A coroutine that `together` runs."""


def ask(request: Request) -> Heads:
    """Waits for the answer. Within `together`, the other searches go on meanwhile."""
    current = greenlet.getcurrent()
    if isinstance(current, _Search) and current.parent:
        current.parent.switch(request)
    while not request.is_answered:
        request.run_pass([request])
    if len(request.answers) == 1:
        return request.answers[0]
    return Heads(*map(np.concatenate, zip(*request.answers)))


def together(searches: Sequence[Callable[[], _T]]) -> list[_T]:
    """Calls functions that use the guides of one `Predictor`, and returns their results.

    On the compiled back end, which gains nothing by batches, they run one after another.
    """
    results: dict[int, _T] = {}
    coroutines = [_Search(search) for search in searches]
    waiting: dict[int, Request] = {}  # The oldest first.

    def resume(number: int) -> None:
        outcome = coroutines[number].switch()
        if coroutines[number].dead:
            results[number] = outcome
        else:
            waiting[number] = outcome

    for number in range(len(searches)):
        resume(number)
    while waiting:
        run_pass = next(iter(waiting.values())).run_pass
        run_pass([request for request in waiting.values() if request.run_pass is run_pass])
        for number in [number for number, request in waiting.items() if request.is_answered]:
            del waiting[number]
            resume(number)
    return [results[number] for number in range(len(searches))]
