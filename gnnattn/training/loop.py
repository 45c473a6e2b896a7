"""The training loop: steps, metrics, validation, checkpoints and interruption."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import pathlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import tqdm

from gnnattn.data.examples import Examples
from gnnattn.models.model import FILE_NAME, Model
from gnnattn.planning import files
from gnnattn.planning.errors import TrainingStopped
from gnnattn.training import checkpoints, devices
from gnnattn.training.sampling import Sampler
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner

_FLUSH_SECONDS = 2.0
_log = logging.getLogger("gnnattn")


class Verdict(NamedTuple):
    """A validation's outcome. The highest `rank` is the best model, and the later one on a tie."""

    rank: tuple[float, ...]
    metrics: dict[str, float]
    rounds: int  # The number of rounds to store with the model.


class Hooks(NamedTuple):
    """What the loop is told of planning. A run has as many phases as validations.

    Attributes:
      examples: the examples for a phase. Every process calls it, and must get the same.
      review: validates a model at the end of a phase, and may add labels for the next. Only the writer calls it.
    """

    examples: Callable[[int], Examples]
    review: Callable[[Model, int], Verdict]


@dataclasses.dataclass
class _Record:
    """What a checkpoint holds beside its arrays."""

    step: int = 0
    phase: int = 0
    best_rank: list[float] | None = None
    best_rounds: int = 0
    metrics: list[dict[str, float]] = dataclasses.field(default_factory=list)
    pending: list[list[float]] = dataclasses.field(default_factory=list)  # Steps since the last line of metrics.
    # The rest stays zero unless the run has a time limit, so that equal runs have equal checkpoints.
    seconds: float = 0.0
    first_step_seconds: float = 0.0
    review_seconds: float = 0.0
    clock_progress: float = 0.0


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C, to be acted on between steps. A second Ctrl-C interrupts at once."""
    caught: list[int] = []

    def note(number: int, _: Any) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if main}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class Run:
    """One run in a work folder, resumed from its newest checkpoint if it has one."""

    def __init__(
        self, model: Model, learner: Learner, settings: Settings, folder: pathlib.Path, started: float
    ) -> None:
        """`settings` has its defaults resolved, and `started` is when the run's time began, on `time.monotonic`."""
        self._model, self._learner, self._settings, self._folder = model, learner, settings, folder
        self._shards = settings.shards or 1
        self._placement = devices.Placement(self._shards)
        state = learner.start(model.params)
        self._best, self._record = np.array(state.weights), _Record()
        if restored := checkpoints.load_newest(folder / "checkpoints"):
            arrays, self._record = restored[0], _Record(**restored[1])
            self._best = arrays["best"]
            state = jax.tree.unflatten(jax.tree.structure(state), [arrays[name] for name in _STATE_NAMES])
            _log.info(f"resuming from step {self._record.step}")
        self._state = self._placement.replicate(state)
        self._started = started - self._record.seconds
        self._in_flight: list[jax.Array] = []
        self._flushed = 0.0

    @property
    def finished(self) -> bool:
        return self._record.phase == self._settings.validations

    def best_model(self) -> Model:
        """The best model by validation so far."""
        model = dataclasses.replace(self._model, params=self._learner.params(self._best))
        return model.with_rounds(self._record.best_rounds or model.config.rounds)

    def _progress(self) -> float:
        steps = self._settings.steps
        return min(1.0, max(self._record.step / steps if steps else 0.0, self._record.clock_progress))

    def _read_clock(self) -> None:
        """Progress is the share used of the time for steps, which ends early enough for the last validation."""
        record = self._record
        if self._settings.max_minutes:
            now = time.monotonic() - self._started
            limit = 60 * self._settings.max_minutes
            end = limit - max(record.review_seconds, 0.03 * limit) - min(2.0, 0.1 * limit)
            record.first_step_seconds = record.first_step_seconds or now
            used = (now - record.first_step_seconds) / max(end - record.first_step_seconds, 1e-9)
            (record.clock_progress,) = devices.agree(1.0 if now >= end else max(used, record.clock_progress))

    def train(self, hooks: Hooks, *, progress_bar: bool = True) -> Model:
        """Runs to the end and returns the best model.

        Raises:
          TrainingStopped: on a signal, after writing a checkpoint, or on a loss that is not finite.
        """
        record, settings = self._record, self._settings
        form = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        hidden = not (progress_bar and devices.is_writer())
        with (
            _deferred_signals() as caught,
            tqdm.tqdm(total=1.0, desc="training", bar_format=form, disable=hidden, mininterval=1) as bar,
        ):
            sampler = None
            while not self.finished:
                examples = hooks.examples(record.phase)
                if sampler is None or sampler.examples is not examples:
                    sampler = Sampler(examples, -(-settings.batch_size // self._shards), self._shards, settings.seed)
                phase = record.phase
                while record.phase == phase:
                    self._step(sampler)
                    logs = record.step % settings.log_every == 0 or record.step == settings.steps
                    if logs or (settings.max_minutes and record.step == 1):
                        self._read_clock()
                    if logs:
                        self._log_and_review(hooks)
                        line = record.metrics[-1]
                        bar.set_postfix_str(f"step {record.step}, loss {line['loss']:.3f}", refresh=False)
                        bar.update(max(0.0, min(self._progress(), 1 - 1e-9) - bar.n))
                    stop = (logs or jax.process_count() == 1) and devices.any_process(bool(caught))
                    if stop or self.finished or record.step % settings.checkpoint_every == 0:
                        self._checkpoint()
                    if stop and not self.finished:
                        message = f"stopped at step {record.step}; run the same command again to resume"
                        raise TrainingStopped(message, status=128 + (caught[0] if caught else signal.SIGTERM))
        return self.best_model()

    def _step(self, sampler: Sampler) -> None:
        """Starts a step. The next batch is then built while the device works on this one."""
        step = self._record.step
        batch, targets = self._placement.split(sampler(step, self._placement.local_shards))
        seed = np.random.SeedSequence([self._settings.seed, step]).generate_state(1)[0]
        self._state, metrics = self._learner.step(self._state, batch, targets, seed, np.float32(self._progress()))
        if self._in_flight:
            self._in_flight[-1].block_until_ready()
        self._in_flight.append(metrics)
        self._record.step += 1

    def _collect(self) -> None:
        record = self._record
        record.pending += [row.tolist() for row in devices.to_host(self._in_flight)]
        self._in_flight.clear()
        if broken := [i for i, row in enumerate(record.pending) if not np.isfinite(row).all()]:
            self._write_metrics()
            step = record.step - len(record.pending) + broken[0] + 1
            kept = (
                f"the best model so far is kept in {self._folder}" if record.best_rank else "no model was validated yet"
            )
            raise TrainingStopped(f"non-finite loss or gradient at step {step}; {kept}. Try a lower --learning_rate")

    def _log_and_review(self, hooks: Hooks) -> None:
        record, phases = self._record, self._settings.validations
        self._collect()
        line = {"step": record.step, **dict(zip(self._learner.metric_names, np.mean(record.pending, axis=0).tolist()))}
        record.pending = []
        record.metrics.append(line)
        reached = int(self._progress() * phases + 1e-9)
        if reached > record.phase:
            before = time.monotonic()
            with devices.on_writer() as writing:
                if writing:
                    line.update(self._review(hooks, reached))
            record.phase = reached
            if self._settings.max_minutes:
                record.review_seconds = line.get("validation_seconds", time.monotonic() - before)
        if time.monotonic() > self._flushed + _FLUSH_SECONDS:
            self._write_metrics()

    def _review(self, hooks: Hooks, phase: int) -> dict[str, float]:
        record, weights = self._record, devices.to_host(self._state.weights)
        verdict = hooks.review(dataclasses.replace(self._model, params=self._learner.params(weights)), phase)
        if record.best_rank is None or list(verdict.rank) >= record.best_rank:
            self._best, record.best_rank, record.best_rounds = weights, list(verdict.rank), verdict.rounds
            self.best_model().save(self._folder / FILE_NAME)
        return verdict.metrics

    def _write_metrics(self) -> None:
        self._flushed = time.monotonic()
        if devices.is_writer():
            lines = "".join(json.dumps(line) + "\n" for line in self._record.metrics)
            files.write_atomically(self._folder / "metrics.jsonl", lines)

    def _checkpoint(self) -> None:
        self._collect()
        self._write_metrics()
        if self._settings.max_minutes:
            self._record.seconds = time.monotonic() - self._started
        if devices.is_writer():
            arrays = dict(zip(_STATE_NAMES, jax.tree.leaves(devices.to_host(self._state)), strict=True))
            if self._record.best_rank:
                self.best_model().save(self._folder / FILE_NAME)
            record = dataclasses.asdict(self._record)
            checkpoints.save(self._folder / "checkpoints", self._record.step, {**arrays, "best": self._best}, record)


_STATE_NAMES = ("weights", "adam_count", "adam_mean", "adam_square")
