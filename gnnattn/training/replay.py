"""The replay buffer: the first labels, and those of the last few rounds."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data import examples as examples_lib
from gnnattn.data.examples import Examples
from gnnattn.data.labels import Labels
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.teaching.dataset import read_labels, write_labels
from gnnattn.training import objective
from gnnattn.training.step import Learner

_FIRST_SHARE = 0.2  # The most of the samples that the first labels get, once there are others.
_HELD_OUT_EVERY = 10


class Mixture(NamedTuple):
    """Sets of examples, each of which is drawn in proportion to its share."""

    parts: Sequence[Examples]
    shares: Sequence[float]


class Replay:
    """The labels that are new in round r are the folder's `phase_labels(r)`, once a checkpoint has needed them.

    Attributes:
      successors: whether the losses need each example's successors.
      encode_round: turns some of a round's labels into examples, in any process.
      first, rounds: the examples of the first labels, and of each round that is kept.
      held_out: the examples that are not trained on, if the run has no validation problems.
    """

    def __init__(self, learner: Learner, folder: WorkFolder, kept_rounds: int, round_: int, *, hold_out: bool) -> None:
        self._folder = folder
        self._kept = kept_rounds
        self.successors = objective.needs_successors(learner.objective, learner.config)
        self._encode = functools.partial(
            examples_lib.examples_if_any,
            learner.config.encoding(learner.signature),
            successors=self.successors,
            dead_ends=learner.config.dead_end_head,
        )
        self.encode_round = functools.partial(self._encode, by_problem=False)
        self.rounds: dict[int, Examples] = {}
        self._unsaved: dict[int, Sequence[Labels]] = {}
        self.held_out: Examples | None = None
        folder.refresh_labels()
        self.first = self.encode(read_labels(folder.phase_labels(0))[0])
        if hold_out and self.first and len(self.first.weights) >= _HELD_OUT_EVERY:
            mask = np.arange(1, len(self.first.weights) + 1) % _HELD_OUT_EVERY == 0
            self.held_out = self.first.restricted(mask)
            self.first = self.first.restricted(~mask)
        for number in range(max(1, round_ - kept_rounds + 1), round_ + 1):
            if folder.phase_labels(number).exists():
                sets, _ = read_labels(folder.phase_labels(number))
                examples = self.encode_round(sets)
                self.add(number, sets, [examples] if examples else [])
        self._unsaved.clear()

    @property
    def is_empty(self) -> bool:
        return not (self.first or self.rounds)

    def encode(self, sets: Sequence[Labels]) -> Examples | None:
        """Examples that are drawn evenly over problems. None unless some state has a plan."""
        return self._encode(sets) if _have_a_plan(sets) else None

    def add(self, round_: int, sets: Sequence[Labels], examples: Sequence[Examples]) -> None:
        """Takes a round's labels, and what `encode_round` made of them, piece by piece."""
        if examples and _have_a_plan(sets):
            self.rounds[round_] = examples_lib.concatenate(examples)
            self._unsaved[round_] = sets
        for old in [number for number in self.rounds if number <= round_ - self._kept]:
            del self.rounds[old]
            self._unsaved.pop(old, None)

    def mixture(self) -> Mixture:
        """Every state of the rounds is as likely as any other."""
        parts = list(self.rounds.values())
        shares = [float(len(part.weights)) for part in parts]
        if not self.first:
            return Mixture(parts, shares)
        first_share = min(len(self.first.weights), sum(shares) * _FIRST_SHARE / (1 - _FIRST_SHARE)) if parts else 1.0
        return Mixture([self.first, *parts], [first_share, *shares])

    def save(self) -> None:
        """Writes the rounds that the folder lacks."""
        while self._unsaved:
            number, sets = self._unsaved.popitem()
            write_labels(self._folder.phase_labels(number), sets, {})

    def forget(self, round_: int) -> None:
        """Removes the files that no checkpoint of this round or a later one needs."""
        for number in range(1, round_ - self._kept + 1):
            self._folder.phase_labels(number).unlink(missing_ok=True)


def _have_a_plan(sets: Sequence[Labels]) -> bool:
    return any(np.isfinite(labels.values).any() for labels in sets)
