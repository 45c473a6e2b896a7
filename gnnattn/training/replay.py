"""The replay buffer: the first labels, and those of the last few rounds."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gnnattn.data import examples as examples_lib
from gnnattn.data.examples import Examples
from gnnattn.labelling.dataset import read_labels, write_labels
from gnnattn.labelling.labels import Labels
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.training import objective
from gnnattn.training.step import Learner

_FIRST_SHARE = 0.2  # The most of the samples that the first labels get, once there are others.
_HELD_OUT_EVERY = 10


class Replay:
    """The labels that are new in round r are the folder's `phase_labels(r)`, once a checkpoint has needed them.

    Attributes:
      successors: whether the losses need each example's successors.
      first, rounds: the examples of the first labels, and of each round that is kept.
      held_out: the examples that are not trained on, if the run has no validation problems.
    """

    def __init__(self, learner: Learner, folder: WorkFolder, kept_rounds: int, round_: int, *, hold_out: bool) -> None:
        self._config, self._folder, self._kept = learner.config, folder, kept_rounds
        self._encoding = learner.config.encoding(learner.signature)
        self.successors = objective.needs_successors(learner.objective, learner.config)
        self.rounds: dict[int, Examples] = {}
        self._unsaved: dict[int, Sequence[Labels]] = {}
        self.held_out: Examples | None = None
        folder.refresh_labels()
        self.first = self.encode(read_labels(folder.phase_labels(0))[0])
        if hold_out and self.first and len(self.first.weights) >= _HELD_OUT_EVERY:
            mask = np.arange(1, len(self.first.weights) + 1) % _HELD_OUT_EVERY == 0
            self.first, self.held_out = self.first.restricted(~mask), self.first.restricted(mask)
        for number in range(max(1, round_ - kept_rounds + 1), round_ + 1):
            if folder.phase_labels(number).exists():
                self.add(number, read_labels(folder.phase_labels(number))[0])
        self._unsaved.clear()

    def encode(self, sets: Sequence[Labels], *, by_problem: bool = True) -> Examples | None:
        """None unless some state has a plan."""
        if not any(np.isfinite(labels.values).any() for labels in sets):
            return None
        options = {"successors": self.successors, "dead_ends": self._config.dead_end_head, "by_problem": by_problem}
        return examples_lib.make_examples(self._encoding, sets, **options)

    def add(self, round_: int, sets: Sequence[Labels]) -> None:
        if examples := self.encode(sets, by_problem=False):
            self.rounds[round_], self._unsaved[round_] = examples, sets
        for old in [number for number in self.rounds if number <= round_ - self._kept]:
            del self.rounds[old]
            self._unsaved.pop(old, None)

    def examples(self) -> Examples | None:
        """Every state of the rounds is as likely as any other."""
        parts = list(self.rounds.values())
        shares = [float(len(part.weights)) for part in parts]
        if not (parts and self.first):
            return examples_lib.mixture(parts, shares) if parts else self.first
        first_share = min(len(self.first.weights), sum(shares) * _FIRST_SHARE / (1 - _FIRST_SHARE))
        return examples_lib.mixture([self.first, *parts], [first_share, *shares])

    def save(self) -> None:
        """Writes the rounds that the folder lacks."""
        while self._unsaved:
            number, sets = self._unsaved.popitem()
            write_labels(self._folder.phase_labels(number), sets, {})

    def forget(self, round_: int) -> None:
        """Removes the files that no checkpoint of this round or a later one needs."""
        for number in range(1, round_ - self._kept + 1):
            self._folder.phase_labels(number).unlink(missing_ok=True)
