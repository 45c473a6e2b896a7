"""The settings of a training run, apart from the model's."""

from __future__ import annotations

import dataclasses

from gnnattn.native import BACKENDS
from gnnattn.runtime.options import option
from gnnattn.runtime.workers import MEMORY_LIMIT
from gnnattn.teaching.teacher import Teacher

DEFAULT_STEPS = 4000
SOAP_EVERY = 40
ROUND_EFFORT = 12_000  # At a scale of 1.
ROUND_PARTS = 8
_FIRST_VALIDATION = 1000  # The step, in a run of unknown length. Each later one is twice as far in.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings(Teacher):
    """Each field is a keyword of `train` and a flag of `gnnattn train`, and so is each of `Teacher`'s."""

    seed: int = option(0, "Fixes the weights, the samples and the noise.", least=0)
    steps: int | None = option(None, f"Steps to take; {DEFAULT_STEPS} without --max_minutes.", least=1, kind=int)
    max_minutes: float | None = option(None, "Stop after this time, labelling included.", least=1e-3, kind=float)
    loss: str = option("auto", "Losses with weights, such as bellman,ranking,regression:0.2.")
    batch_size: int | None = option(
        None, "Examples a step, over all devices: on a CPU 8 to 32 at --scale=1, and otherwise 256.", least=1, kind=int
    )
    shards: int | None = option(None, "Parts of a batch; by default one for each device.", least=1, kind=int)
    learning_rate: float = option(3e-3, "The peak learning rate.", least=0)
    weight_decay: float = option(0.01, "Decoupled weight decay.", least=0)
    soap_every: int | None = option(
        None, f"Steps between SOAP's new bases: by default {SOAP_EVERY}. With 0, it is AdamW.", least=0, kind=int
    )
    validations: int = option(5, "How many times to validate, if --steps says how long the run is.", least=1)
    practice: bool | None = option(
        None, "Learn from the model's own search; by default, with an action head or without other labels.", kind=bool
    )
    round_steps: int = option(160, "Steps in a round. The actors get new weights at the start of each.", least=1)
    scale: int | None = option(
        None, "How many cores the acting and a CPU's batch are sized for: by default all but one.", least=1, kind=int
    )
    round_effort: int | None = option(
        None, f"What the actors spend in a round, in evaluations: {ROUND_EFFORT:,} times --scale.", least=1, kind=int
    )
    round_parts: int | None = option(
        None, f"Into how many parts that is split: by default {ROUND_PARTS}, at the same scale.", least=1, kind=int
    )
    parts_together: int = option(8, "On JAX, how many parts an actor runs at once, in shared batches.", least=1)
    replay_rounds: int = option(16, "For how many rounds the replay buffer keeps a label.", least=1)
    actors: int | None = option(None, "Processes that act; by default one for each core.", least=1, kind=int)
    planner: bool | None = option(None, "Also label larger problems with Fast Downward; by default, not.", kind=bool)
    max_states: int | None = option(
        None, "The largest state space to expand: 100,000, or 20,000 with an action head.", least=1, kind=int
    )
    more_goals: int = option(4, "How many other goals to label each state space for.", least=0)
    time_limit: float | None = option(None, "Seconds for labelling one problem.", least=1e-3, kind=float)
    memory_limit: float = option(float(MEMORY_LIMIT), "Megabytes for labelling or planning on one problem.", least=1)
    backend: str = option("auto", "What runs the network; auto is native where that can.", choices=BACKENDS)
    steps_per_call: int | None = option(
        None, "Steps in one call of the device: by default 25, or on a CPU 5, or natively 1.", least=1, kind=int
    )
    log_every: int = option(25, "Steps for each line of metrics.jsonl.", least=1)
    checkpoint_every: int = option(2000, "Steps between checkpoints.", least=1)

    def validates_at(self, step: int) -> bool:
        """Whether a run that gets to this step validates there. One that the clock stops also does so at its end."""
        steps = self.steps or (None if self.max_minutes else DEFAULT_STEPS)

        def validations_by(step: int) -> int:
            return step * self.validations // steps if steps else (step // _FIRST_VALIDATION).bit_length()

        if steps and step >= steps:
            return step == steps
        return step % self.log_every == 0 and validations_by(step) > validations_by(step - self.log_every)

    def with_rounds_sized(self) -> Settings:
        """The same with `scale`, `round_effort` and `round_parts` set. Where the scale is not, it is 1."""
        scale = self.scale or 1
        parts = ROUND_PARTS if self.round_effort else scale * ROUND_PARTS
        return dataclasses.replace(
            self,
            scale=scale,
            round_effort=self.round_effort or scale * ROUND_EFFORT,
            round_parts=self.round_parts or parts,
        )
