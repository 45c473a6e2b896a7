"""The loop: act, label, learn.

In each round the actors plan with the weights that the round began with, while the learner takes its steps on the
labels of the rounds before. All budgets are counts, so the weights after a step depend on neither the clock nor the
number of actors.
"""

from __future__ import annotations

import contextlib

from gnnattn.runtime.errors import InputError
from gnnattn.training.monitor import Monitor
from gnnattn.training.practice import Practice
from gnnattn.training.replay import Replay
from gnnattn.training.run import Run

_FRUITLESS_ROUNDS = 5


def train(run: Run, replay: Replay, practice: Practice | None, monitor: Monitor) -> None:
    """Goes on until `monitor` has finished the run, or raises `TrainingStopped`."""
    if run.record.step and monitor.after_steps():  # A signal may have cut short what was due at this step.
        return
    while True:
        examples = replay.examples()
        if examples is None and (practice is None or run.record.round >= _FRUITLESS_ROUNDS):
            raise InputError("the search reached no goal in any problem, nor an atom like one; they may be unsolvable")

        with practice.core_for_the_learner() if practice else contextlib.nullcontext():
            acting = practice.start(run) if practice and not (examples and run.is_in_last_round) else None
            if examples and any(monitor.after_steps() for _ in run.learn(examples)):
                return
        if practice and acting:
            if monitor.wait_for(acting):
                return
            labels, run.curriculum = practice.collect(acting, run.curriculum)
            replay.add(run.record.round + 1, labels)
        run.next_round()
