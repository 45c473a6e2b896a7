"""What a checkpoint holds beside its arrays."""

from __future__ import annotations

import dataclasses
from typing import Any


@dataclasses.dataclass
class Record:
    """How far a run has come.

    Attributes:
      step, round: how many have been taken.
      round_start: the step at which the round began.
      episodes: how many the actors have played.
      finished: whether it has reached a limit, and its model has been written.
      minutes: the `max_minutes` that it then had. Under more, it goes on.
      curriculum: its `Curriculum.progress`.
      metrics: the lines of metrics so far.
      pending: the metrics of each step since the last line.
      layout: the batches' `Layout.sizes`.
      shapes: how many layouts they have had.
      is_repeatable: whether its settings alone decided the model. They did not if labels were lost on the way.
      seconds: the time used. It is zero unless the run has a time limit, so that equal runs have equal checkpoints.
    """

    step: int = 0
    round: int = 0
    round_start: int = 0
    episodes: int = 0
    finished: bool = False
    minutes: float | None = None
    curriculum: dict[str, Any] = dataclasses.field(default_factory=dict)
    metrics: list[dict[str, float]] = dataclasses.field(default_factory=list)
    pending: list[list[float]] = dataclasses.field(default_factory=list)
    layout: list[int] = dataclasses.field(default_factory=list)
    shapes: int = 0
    is_repeatable: bool = True
    seconds: float = 0.0
