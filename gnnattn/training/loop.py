"""The training loop: steps, metrics, validation, checkpoints and interruption."""

from __future__ import annotations

import dataclasses
import json
import logging
import pathlib
import signal
import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import jax
import numpy as np
import tqdm

from gnnattn.data.examples import Examples
from gnnattn.models.model import FILE_NAME, Model
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError, TrainingStopped
from gnnattn.training import checkpoints, devices
from gnnattn.training.sampling import AHEAD, Sampler, default_size
from gnnattn.training.settings import Settings
from gnnattn.training.signals import StopRequests
from gnnattn.training.step import Learner, TrainState, schedule

_FLUSH_SECONDS = 2.0
_STATE_NAMES = ("weights", "adam_count", "adam_mean", "adam_square")
_log = logging.getLogger("gnnattn")


class Verdict(NamedTuple):
    """A validation's outcome. The highest `rank` is the best model, and the later one on a tie."""

    rank: tuple[float, ...]
    metrics: dict[str, float]


class Hooks(NamedTuple):
    """What the loop is told of planning. A run has as many phases as validations.

    Attributes:
      examples: the examples for a phase. Every process calls it, and must get the same.
      review: validates a model at the end of a phase, and may add labels for the next. Only the writer calls it.
        A signal cuts it short, and the resumed run then calls it again.
      practice_seconds: what each review but the last takes beyond validation, in a run with a time limit.
    """

    examples: Callable[[int], Examples]
    review: Callable[[Model, int], Verdict]
    practice_seconds: float = 0.0


@dataclasses.dataclass
class _Record:
    """What a checkpoint holds beside its arrays."""

    step: int = 0
    phase: int = 0
    best_rank: list[float] | None = None
    metrics: list[dict[str, float]] = dataclasses.field(default_factory=list)
    pending: list[list[float]] = dataclasses.field(default_factory=list)  # Steps since the last line of metrics.
    # The rest stays zero unless the run has a time limit, so that equal runs have equal checkpoints.
    seconds: float = 0.0
    review_seconds: float = 0.0
    clock_progress: float = 0.0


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
        state = self._resume(state)
        self._state = self._placement.replicate(state)
        self._started = started - self._record.seconds
        self._in_flight: list[jax.Array] = []
        self._flushed = self._last_reading = 0.0

    def _resume(self, state: TrainState) -> TrainState:
        """Takes up the newest checkpoint, and returns its state in place of the first one."""
        folder = self._folder / "checkpoints"
        if restored := checkpoints.load_newest(folder):
            arrays, record = restored
            shapes = {name: np.shape(array) for name, array in self._arrays(state).items()}
            known = {field.name for field in dataclasses.fields(_Record)}
            if shapes != {name: array.shape for name, array in arrays.items()} or record.keys() - known:
                raise InputError(f"{folder}: these checkpoints are from another run; remove them to train again")
            self._best, self._record = arrays["best"], _Record(**record)
            state = jax.tree.unflatten(jax.tree.structure(state), [arrays[name] for name in _STATE_NAMES])
        if devices.any_process(devices.agree(self._record.step)[0] != np.float32(self._record.step)):
            raise InputError(f"--workdir={self._folder}: the processes do not all see the same checkpoints")
        if devices.is_writer():
            if restored or (self._folder / "metrics.jsonl").exists():
                _log.info(f"resuming from step {self._record.step}" + ("" if restored else ": there is no checkpoint"))
            checkpoints.tidy(folder, self._record.step)
        return state

    def _arrays(self, state: TrainState) -> dict[str, np.ndarray]:
        return {**dict(zip(_STATE_NAMES, jax.tree.leaves(state), strict=True)), "best": self._best}

    @property
    def finished(self) -> bool:
        return self._record.phase == self._settings.validations

    def best_model(self) -> Model:
        """The best model by validation so far."""
        return dataclasses.replace(self._model, params=self._learner.params(self._best))

    def _progress(self) -> float:
        steps = self._settings.steps
        return min(1.0, max(self._record.step / steps if steps else 0.0, self._record.clock_progress))

    def _read_clock(self, hooks: Hooks) -> None:
        """Advances progress by the share of the remaining time for steps that has passed since the last reading.

        Reviews and compilation do not count as progress, so every phase gets its share of the steps.
        """
        record, settings = self._record, self._settings
        if settings.max_minutes:
            now, limit = time.monotonic(), 60 * settings.max_minutes
            reviews = settings.validations - record.phase
            reserved = reviews * max(record.review_seconds, 0.01 * limit) + (reviews - 1) * hooks.practice_seconds
            left = self._started + limit - now - reserved - min(3.0, 0.1 * limit)
            passed, self._last_reading = now - (self._last_reading or now), now
            progress = 1 - (1 - record.clock_progress) * left / (left + passed) if left > 0 else 1.0
            if left <= 0 < self._started + limit - now - reserved / reviews - 3.0:  # Only this phase is out of time.
                progress = (record.phase + 1) / settings.validations
            (record.clock_progress,) = devices.agree(progress)

    def train(self, hooks: Hooks, *, progress_bar: bool = True) -> Model:
        """Runs to the end and returns the best model.

        Raises:
          TrainingStopped: on a signal, after writing a checkpoint, or on a loss that is not finite.
        """
        record, settings = self._record, self._settings
        form = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        hidden = not (progress_bar and devices.is_writer())
        with (
            StopRequests() as requests,
            tqdm.tqdm(total=1.0, desc="training", bar_format=form, disable=hidden, mininterval=1) as bar,
        ):
            sampler = None
            while not self.finished:
                if not self._phase_is_over():  # It is, if the run was stopped in a validation.
                    sampler = sampler or self._begin_phase(hooks)
                    self._step(sampler)
                    logs = record.step % settings.log_every == 0 or record.step == settings.steps
                    if logs or (settings.max_minutes and not self._last_reading):
                        self._read_clock(hooks)
                    if logs:
                        bar.set_postfix_str(f"step {record.step}, loss {self._add_line():.3f}", refresh=False)
                        bar.update(max(0.0, min(self._progress(), 1 - 1e-9) - bar.n))
                if self._phase_is_over():
                    self._review(hooks, requests)
                    sampler = None
                stop = (self._at_line() or jax.process_count() == 1) and devices.any_process(bool(requests.caught))
                if stop or self.finished or record.step % settings.checkpoint_every == 0:
                    self._checkpoint()
                if stop and not self.finished:
                    message = f"stopped at step {record.step}; run the same command again to resume"
                    raise TrainingStopped(message, status=128 + [*requests.caught, signal.SIGTERM][0])
        self._best = devices.share(self._best)
        return self.best_model()

    def _begin_phase(self, hooks: Hooks) -> Sampler:
        phase, settings, self._last_reading = self._record.phase, self._settings, 0.0
        # Phases after the second keep its shapes, and so its compiled step.
        shaped_by = hooks.examples(min(phase, 1))
        size = -(-(settings.batch_size or default_size(shaped_by, self._model.config.rounds)) // self._shards)
        return Sampler(hooks.examples(phase), size, self._shards, settings.seed, shaped_by)

    def _at_line(self) -> bool:
        """Whether the last step ended a line of metrics."""
        return bool(self._record.metrics) and self._record.metrics[-1]["step"] == self._record.step

    def _phase_reached(self) -> int:
        return int(self._progress() * self._settings.validations + 1e-9)

    def _phase_is_over(self) -> bool:
        return self._at_line() and self._phase_reached() > self._record.phase

    def _step(self, sampler: Sampler) -> None:
        """Starts a step. The next batches are built while the device works through those before them."""
        step = self._record.step
        batch, targets = self._placement.split(sampler(step, self._placement.local_shards))
        seed = np.random.SeedSequence([self._settings.seed, step]).generate_state(1)[0]
        rate = schedule(self._settings.learning_rate, self._progress())
        self._state, metrics = self._learner.step(self._state, batch, targets, seed, rate)
        if len(self._in_flight) >= AHEAD:
            self._in_flight[-AHEAD].block_until_ready()
        self._in_flight.append(metrics)
        self._record.step += 1

    def _collect(self) -> None:
        record = self._record
        record.pending += [row.tolist() for row in devices.to_host(self._in_flight)]
        self._in_flight.clear()
        if broken := [i for i, row in enumerate(record.pending) if not np.isfinite(row).all()]:
            self._diverged(record.step - len(record.pending) + broken[0] + 1)

    def _diverged(self, step: int) -> NoReturn:
        self._write_metrics()
        kept = (
            f"the best model so far is kept in {self._folder}" if self._record.phase else "no model was validated yet"
        )
        advice = "Try a lower --learning_rate, in a new --workdir"
        raise TrainingStopped(f"non-finite loss, gradient or weights at step {step}; {kept}. {advice}")

    def _host_state(self) -> TrainState:
        """A step's metrics come from before its update, so they do not vouch for the newest weights."""
        state = devices.to_host(self._state)
        if not np.isfinite(state.weights).all():
            self._diverged(self._record.step)
        return state

    def _add_line(self) -> float:
        """Sums up the steps since the last line of metrics, and returns their mean loss."""
        record = self._record
        self._collect()
        line = {"step": record.step, **dict(zip(self._learner.metric_names, np.mean(record.pending, axis=0).tolist()))}
        record.pending = []
        record.metrics.append(line)
        with devices.on_writer():
            if time.monotonic() > self._flushed + _FLUSH_SECONDS:
                self._write_metrics()
        return line["loss"]

    def _review(self, hooks: Hooks, requests: StopRequests) -> None:
        """Validates the model and ends the phase, unless a signal comes first."""
        record, phase, before, verdict = self._record, self._phase_reached(), time.monotonic(), None
        weights = np.asarray(self._host_state().weights)
        model = dataclasses.replace(self._model, params=self._learner.params(weights))
        with devices.on_writer() as writing:
            if writing and (verdict := requests.attempt(lambda: hooks.review(model, phase))):
                record.metrics[-1].update(verdict.metrics)
                if record.best_rank is None or list(verdict.rank) >= record.best_rank:
                    self._best, record.best_rank = weights, list(verdict.rank)
                    model.save(self._folder / FILE_NAME)
                self._write_metrics()
        if devices.any_process(verdict is not None):
            record.phase = phase
            if self._settings.max_minutes:
                record.review_seconds = record.metrics[-1].get("validation_seconds", time.monotonic() - before)

    def _write_metrics(self) -> None:
        self._flushed = time.monotonic()
        if devices.is_writer():
            lines = "".join(json.dumps(line) + "\n" for line in self._record.metrics)
            files.write_atomically(self._folder / "metrics.jsonl", lines)

    def _checkpoint(self) -> None:
        self._collect()
        record, arrays = self._record, self._arrays(self._host_state())
        if self._settings.max_minutes:
            record.seconds = time.monotonic() - self._started
        with devices.on_writer() as writing:
            if writing:
                self._write_metrics()
                if record.best_rank:
                    self.best_model().save(self._folder / FILE_NAME)
                checkpoints.save(self._folder / "checkpoints", record.step, arrays, dataclasses.asdict(record))
