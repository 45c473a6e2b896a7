"""The loop: act, label, learn.

In each round the actors plan with the weights that the round began with, while the learner takes its steps on the
labels of the rounds before. All budgets are counts, so the weights after a step depend on neither the clock nor the
number of actors.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Protocol

from gnnattn.runtime.errors import InputError
from gnnattn.training.practice import Acting, Practice
from gnnattn.training.replay import Replay
from gnnattn.training.run import Run

_FRUITLESS_ROUNDS = 5


class NothingToLearn(InputError):
    """No round has given a label."""


class Watcher(Protocol):
    """What ends a run, such as a `Monitor`. Each method returns whether the run is finished."""

    def after_steps(self) -> bool: ...

    def wait_for(self, work: Acting) -> bool: ...


def rounds(run: Run, replay: Replay, practice: Practice | None, monitor: Watcher) -> Iterator[None]:
    """Yields after each round, until `monitor` has finished the run or raises."""
    if run.record.step and monitor.after_steps():  # A signal may have cut short what was due at this step.
        return
    fruitless_rounds = 0
    while True:
        has_examples = not replay.is_empty
        if not has_examples and (practice is None or fruitless_rounds >= _FRUITLESS_ROUNDS):
            raise NothingToLearn(
                "the search reached no goal in any problem, nor an atom like one; they may be unsolvable"
            )

        with practice.core_for_the_learner() if practice else contextlib.nullcontext():
            acting = None
            if practice and not (has_examples and run.is_in_last_round):
                acting = practice.start(run)
            if not has_examples:
                fruitless_rounds += 1
                run.compile_ahead()
            elif any(monitor.after_steps() for _ in run.learn(replay.mixture())):
                return
        if practice and acting is not None:
            if monitor.wait_for(acting):
                return
            harvest = practice.collect(acting, run)
            run.curriculum = harvest.curriculum
            run.record.episodes += harvest.episodes
            run.record.is_repeatable &= harvest.is_whole
            replay.add(run.record.round + 1, harvest.labels, harvest.examples)
        run.next_round()
        yield
