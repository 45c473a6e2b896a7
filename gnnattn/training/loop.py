"""The training loop: steps, metrics, validation, checkpoints and interruption."""

from __future__ import annotations

import dataclasses
import json
import logging
import signal
import time
from collections.abc import Callable
from typing import Any, NoReturn, Protocol

import jax
import numpy as np
import tqdm

from gnnattn.data.examples import Examples
from gnnattn.models.model import Model
from gnnattn.runtime import files
from gnnattn.runtime.errors import SIGNALLED, InputError, TrainingStopped
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.training import checkpoints, devices, lockstep, recipe, sampling
from gnnattn.training.sampling import AHEAD, Sampler
from gnnattn.training.settings import Settings
from gnnattn.training.signals import StopRequests
from gnnattn.training.step import Learner, Stretch, TrainState
from gnnattn.training.stopwatch import Stopwatch
from gnnattn.training.timetable import Timetable
from gnnattn.training.validation import Verdict

_FLUSH_SECONDS = 2.0
_QUEUED_SECONDS = 0.5  # The most work that waits for the device, and so the most that a deadline or a signal waits.
_ROUNDING = 1e-9
_log = logging.getLogger("gnnattn")


class Phases(Protocol):
    """What the loop is told of planning. A run has as many phases as validations."""

    def examples(self, phase: int) -> Examples:
        """The examples for a phase. Every process calls it, and must get the same."""

    def review(self, model: Model, phase: int) -> Verdict:
        """Validates a model at the end of a phase, and may add labels for the next.

        Only the writer calls it. A signal cuts it short, and the resumed run then calls it again.
        """

    def warm_rounds(self, model: Model) -> int:
        """`Model.warm_rounds` for the best model, after the last review."""


@dataclasses.dataclass
class _Record:
    """What a checkpoint holds beside its arrays."""

    step: int = 0
    phase: int = 0
    best_rank: list[float] | None = None
    metrics: list[dict[str, float]] = dataclasses.field(default_factory=list)
    pending: list[list[float]] = dataclasses.field(default_factory=list)  # Steps since the last line of metrics.
    warm_rounds: int = 0
    capacity: list[int] = dataclasses.field(default_factory=list)  # The batches' `Layout.sizes`.
    # The rest stays zero unless the run has a time limit, so that equal runs have equal checkpoints.
    seconds: float = 0.0
    compile_seconds: float = 0.0
    review_seconds: float = 0.0
    clock_progress: float = 0.0


class Run:
    """One run in a work folder, resumed from its newest checkpoint if it has one."""

    def __init__(
        self,
        model: Model,
        learner: Learner,
        settings: Settings,
        folder: WorkFolder,
        timetable: Timetable,
        watch: Stopwatch,
    ) -> None:
        """`settings` has its defaults resolved."""
        self._model, self._learner, self._settings, self._folder = model, learner, settings, folder
        self._shards, self._timetable = settings.shards or 1, timetable
        self._placement = devices.Placement(self._shards)
        state = learner.start(model.params)
        self._best, self._record = np.array(state.weights), _Record()
        state = self._resume(state)
        self._state = self._placement.replicate(state)
        timetable.carry_over(self._record.seconds)
        self._watch, self._compiled_before = watch, self._record.compile_seconds
        self._steps_per_call = recipe.steps_per_call(settings)
        self._in_flight: list[tuple[jax.Array, int]] = []  # Each call's metrics, and how many steps it takes.
        self._flushed, self._queue_length = 0.0, 1

    def _resume(self, state: TrainState) -> TrainState:
        """Takes up the newest checkpoint, and returns its state in place of the first one."""
        folder = self._folder.checkpoints
        if restored := checkpoints.load_newest(folder):
            arrays, record = restored
            shapes = {name: np.shape(array) for name, array in self._arrays(state).items()}
            known = {field.name for field in dataclasses.fields(_Record)}
            if shapes != {name: array.shape for name, array in arrays.items()} or record.keys() - known:
                raise InputError(f"{folder}: these checkpoints are from another run; remove them to train again")
            self._best, self._record = arrays["best"], _Record(**record)
            leaves = [arrays.get(name, empty) for name, empty in self._learner.named_arrays(state).items()]
            state = jax.tree.unflatten(jax.tree.structure(state), leaves)
        if devices.any_process(devices.agree(self._record.step)[0] != np.float32(self._record.step)):
            raise InputError(f"--workdir={self._folder}: the processes do not all see the same checkpoints")
        if devices.is_writer():
            if restored or self._folder.metrics.exists():
                _log.info(f"resuming from step {self._record.step}" + ("" if restored else ": there is no checkpoint"))
            checkpoints.tidy(folder, self._record.step)
        return state

    def _arrays(self, state: TrainState) -> dict[str, np.ndarray]:
        arrays = {**self._learner.named_arrays(state), "best": self._best}
        return {name: array for name, array in arrays.items() if array.size}  # orbax refuses empty ones.

    @property
    def step(self) -> int:
        return self._record.step

    @property
    def finished(self) -> bool:
        return self._record.phase == self._settings.validations

    def best_model(self) -> Model:
        """The best model by validation so far."""
        return self._model_of(self._best, self._record.warm_rounds)

    @property
    def metrics(self) -> list[dict[str, float]]:
        return self._record.metrics

    def _model_of(self, weights: np.ndarray, warm_rounds: int = 0) -> Model:
        return dataclasses.replace(self._model, params=self._learner.params(weights), warm_rounds=warm_rounds)

    def _progress(self, ahead: int = 0) -> float:
        steps = self._settings.steps
        return min(1.0, max((self._record.step + ahead) / steps if steps else 0.0, self._record.clock_progress))

    def _read_clock(self) -> None:
        record = self._record
        progress = self._timetable.progress(record.clock_progress, record.phase, record.review_seconds)
        (record.clock_progress,) = devices.agree(progress)

    def train(self, phases: Phases, *, progress_bar: bool, on_best: Callable[[Model], None] | None) -> Model:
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
                    first, sampler = sampler is None, sampler or self._begin_phase(phases)
                    self._step(sampler)
                    logs = record.step % settings.log_every == 0 or record.step == settings.steps
                    if settings.max_minutes and (logs or first or jax.process_count() == 1):  # Agreeing takes time.
                        self._read_clock()
                        logs = logs or self._phase_reached() > record.phase
                    if logs:
                        bar.set_postfix_str(f"step {record.step}, loss {self._add_line():.3f}", refresh=False)
                        bar.update(max(0.0, min(self._progress(), 1 - _ROUNDING) - bar.n))
                if self._phase_is_over():
                    self._review(phases, requests, on_best)
                    sampler = None
                stop = (self._at_line() or jax.process_count() == 1) and devices.any_process(bool(requests.caught))
                if stop or self.finished or record.step % settings.checkpoint_every == 0:
                    self._checkpoint()
                if stop and not self.finished:
                    message = f"stopped at step {record.step}; run the same command again to resume"
                    raise TrainingStopped(message, status=SIGNALLED + [*requests.caught, signal.SIGTERM][0])
        self._best, record.warm_rounds = devices.share(self._best), int(devices.agree(record.warm_rounds)[0])
        return self.best_model()

    def _begin_phase(self, phases: Phases) -> Sampler:
        """The batches keep their shape, and so the compiled step, unless the phase's labels have outgrown it."""
        record, settings, examples = self._record, self._settings, phases.examples(self._record.phase)
        size = -(-(settings.batch_size or sampling.default_size(examples, self._model.config.rounds)) // self._shards)
        shaping = sampling.ROOMY if self._learner.native and settings.practice else sampling.TIGHT
        record.capacity = sampling.capacity_for(examples, size, record.capacity, shaping)
        self._timetable.pause()
        self._queue_length = 1
        return Sampler(examples, size, self._shards, settings.seed, record.capacity)

    def _at_line(self) -> bool:
        """Whether the last step ended a line of metrics."""
        return bool(self._record.metrics) and self._record.metrics[-1]["step"] == self._record.step

    def _phase_reached(self) -> int:
        return int(self._progress() * self._settings.validations + _ROUNDING)

    def _phase_is_over(self) -> bool:
        return self._at_line() and self._phase_reached() > self._record.phase

    def _step(self, sampler: Sampler) -> None:
        """Starts some steps. The next batches are built while the device works through those before them."""
        settings, first, inputs = self._settings, self._record.step, []
        marks = settings.log_every, settings.checkpoint_every, settings.steps
        count = min(self._steps_per_call, *(every - first % every for every in marks if every))
        for step in range(first, first + count):
            seed = np.random.SeedSequence([settings.seed, step]).generate_state(1)[0]
            progress = np.float32(self._progress(step - first))
            inputs.append((*sampler(step, self._placement.local_shards), seed, progress))
        stretch = Stretch.of(inputs, settings.learning_rate, self._steps_per_call)
        batches, targets = self._placement.split((stretch.batches, stretch.targets))
        stretch = stretch._replace(batches=batches, targets=targets)
        self._state, metrics = lockstep.advance(self._learner, self._state, stretch)
        self._in_flight.append((metrics, count))
        if len(self._in_flight) >= self._queue_length:
            before = time.monotonic()
            self._in_flight[-self._queue_length][0].block_until_ready()
            affordable = int(_QUEUED_SECONDS / max(time.monotonic() - before, _ROUNDING))
            self._queue_length = max(1, min(affordable, self._queue_length + 1, AHEAD))
        self._record.step += count

    def _collect(self) -> None:
        record = self._record
        record.pending += [row for rows, count in devices.to_host(self._in_flight) for row in rows[:count].tolist()]
        self._in_flight.clear()
        if broken := [i for i, row in enumerate(record.pending) if not np.isfinite(row).all()]:
            self._diverged(record.step - len(record.pending) + broken[0] + 1)

    def _diverged(self, step: int) -> NoReturn:
        self._write_metrics()
        kept = (
            f"the best model so far is kept in {self._folder}" if self._record.phase else "no model was validated yet"
        )
        advice = f"{kept}. Try a lower --learning_rate, in a new --workdir"
        raise TrainingStopped(f"non-finite loss, gradient or weights at step {step}", advice=advice)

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

    def _review(self, phases: Phases, requests: StopRequests, on_best: Callable[[Model], None] | None) -> None:
        """Validates the model and ends the phase, unless a signal comes first."""
        record, phase, before, outcome = self._record, self._phase_reached(), time.monotonic(), None
        weights = np.asarray(self._host_state().weights)

        def review() -> tuple[Verdict, np.ndarray, int]:
            verdict = phases.review(self._model_of(weights), phase)
            best = weights if list(verdict.rank) >= (record.best_rank or []) else self._best
            return verdict, best, phases.warm_rounds(self._model_of(best)) if phase == self._settings.validations else 0

        with devices.on_writer() as writing:
            if writing and (outcome := requests.attempt(review)):
                verdict, self._best, record.warm_rounds = outcome
                record.best_rank = max(list(verdict.rank), record.best_rank or [])
                record.metrics[-1].update(verdict.metrics, **self._times())
                self.best_model().save(self._folder.model)
                self._write_metrics()
                if on_best:
                    on_best(self.best_model())
        if devices.any_process(outcome is not None):
            record.phase = phase
            if self._settings.max_minutes:
                record.review_seconds = record.metrics[-1].get("validation_seconds", time.monotonic() - before)

    def _times(self) -> dict[str, Any]:
        """The run's time so far, and how much of it went to compiling. Only a run with a time limit records them."""
        times = {"seconds": self._timetable.elapsed(), "compile_seconds": self._compiled_before + self._watch.compiling}
        return times if self._timetable.is_limited else {}

    def _write_metrics(self) -> None:
        self._flushed = time.monotonic()
        if devices.is_writer():
            lines = "".join(json.dumps(line) + "\n" for line in self._record.metrics)
            files.write_atomically(self._folder.metrics, lines)

    def _checkpoint(self) -> None:
        self._collect()
        record, arrays = dataclasses.replace(self._record, **self._times()), self._arrays(self._host_state())
        with devices.on_writer() as writing:
            if writing:
                self._write_metrics()
                if record.best_rank:
                    self.best_model().save(self._folder.model)
                checkpoints.save(self._folder.checkpoints, record.step, arrays, dataclasses.asdict(record))
                self._folder.publish()
