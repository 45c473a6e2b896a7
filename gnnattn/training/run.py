"""A run's state, which a checkpoint holds, and the learner's steps that advance it."""

from __future__ import annotations

import contextvars
import dataclasses
import logging
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from gnnattn.models.loading import load_model, own_functions
from gnnattn.models.model import Model
from gnnattn.runtime import migrations
from gnnattn.runtime.errors import InputError, TrainingStopped
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.teaching.curriculum import Curriculum
from gnnattn.training import checkpoints, devices
from gnnattn.training.batches import Batches, Forecast
from gnnattn.training.record import Record
from gnnattn.training.replay import Mixture
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner, TrainState
from gnnattn.training.survey import Survey

TAKE_STEPS = contextvars.ContextVar[Callable]("take_steps")  # In place of `Learner.steps`, for runs that share calls.
AFTER_STEPS = contextvars.ContextVar[Callable]("after_steps")  # Gets the metrics of each call, for a benchmark.
_QUEUED_CALLS = 2  # The most that wait for the device, and so the most that a deadline or a signal waits for.
_NEARLY_ALL = 0.9  # Of `max_minutes`. A run's last step comes later than this.
_log = logging.getLogger("gnnattn")


class Run:
    """One run in a work folder, resumed from its newest checkpoint if it has one."""

    def __init__(
        self,
        model: Model,
        learner: Learner,
        settings: Settings,
        folder: WorkFolder,
        curriculum: Curriculum,
        minutes_before: float | None = None,
    ) -> None:
        """Takes up the folder's run.

        Args:
          model: the one to start from.
          learner: its step.
          settings: with their defaults resolved.
          folder: the work folder.
          curriculum: the one to start from.
          minutes_before: the `max_minutes` that the folder had recorded.
        """
        self.settings = settings
        self._minutes_before = minutes_before
        self.record = Record()
        self.was_extended = False  # Whether it had finished, and now has more steps or minutes.
        self._model = model
        self._learner = learner
        self._folder = folder
        self._placement = devices.Placement(settings.shards or 1)
        state = learner.start(model.params)
        self._acting = np.array(state.weights)
        self._state = self._placement.replicate(self._resume(state))
        self.curriculum = dataclasses.replace(curriculum, **self.record.curriculum)
        self._batches = Batches(learner, settings, self._placement, self.record)
        self._in_flight: list[tuple[jax.Array, int]] = []  # Each call's metrics, and how many steps it takes.

    def _resume(self, state: TrainState) -> TrainState:
        """Takes up the newest checkpoint, and returns its state in place of the first one."""
        folder = self._folder.checkpoints
        if restored := checkpoints.load_newest(folder):
            arrays, record = migrations.checkpoint(*restored, self.settings.validations, self._minutes_before)
            shapes = {name: np.shape(array) for name, array in self._arrays(state).items()}
            known = {field.name for field in dataclasses.fields(Record)}
            if shapes != {name: array.shape for name, array in arrays.items()} or record.keys() - known:
                raise InputError(f"{folder}: these checkpoints are from another run; remove them to train again")
            self._acting = arrays["acting"]
            self.record = Record(**record)
            if self.record.finished and self._has_more_to_do():
                self.record.finished = False
                self.was_extended = True
            leaves = [arrays.get(name, empty) for name, empty in self._learner.named_arrays(state).items()]
            state = jax.tree.unflatten(jax.tree.structure(state), leaves)
        if (devices.gathered(np.int32(self.record.step)) != self.record.step).any():
            raise InputError(f"{self._folder}: the processes do not all see the same checkpoints")
        if devices.is_writer():
            checkpoints.tidy(folder, self.record.step)
        return state

    def _has_more_to_do(self) -> bool:
        """Whether a run that was finished has since been given more steps or more minutes."""
        settings = self.settings
        record = self.record
        has_steps = settings.steps is None or record.step < settings.steps
        has_time = settings.max_minutes is None or settings.max_minutes > (record.minutes or 0)
        return has_steps and has_time

    def _arrays(self, state: TrainState) -> dict[str, np.ndarray]:
        arrays = {**self._learner.named_arrays(state), "acting": self._acting}
        return {name: array for name, array in arrays.items() if array.size}  # orbax refuses empty ones.

    def snapshot(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """The arrays and the record of a checkpoint."""
        self.collect_metrics()
        self.record.curriculum = self.curriculum.progress()
        return self._arrays(self._host_state()), dataclasses.asdict(self.record)

    def model(self) -> Model:
        """With the average of the weights so far."""
        return dataclasses.replace(self._model, params=self._learner.params(np.asarray(self._host_state().average)))

    def finished_model(self) -> Model | None:
        """None if there is more to do. A run is never trained again while its folder has the model in some form."""
        folder = self._folder
        custom = own_functions(self._model.config)
        if not self.record.finished:
            has_only_a_model = not self.record.step and folder.model.exists()
            return load_model(folder.model, custom=custom) if has_only_a_model and not self._stopped_early() else None
        try:
            load_model(folder.model, custom=custom)
        except InputError as error:
            if devices.is_writer():
                _log.warning(f"warning: {error}; it is written again from the last checkpoint")
                self.model().save(folder.model)
                folder.publish()
        return self.model()

    def _stopped_early(self) -> bool:
        """Whether the folder's metrics show that."""
        if not (lines := self._folder.logged()):
            return False
        minutes = self.settings.max_minutes
        is_late = minutes and lines[-1].get("seconds", 0) > _NEARLY_ALL * 60 * minutes
        return lines[-1]["step"] != self.settings.steps and not is_late

    def acting_model(self) -> Model:
        """`model()` as it was when the round began."""
        return dataclasses.replace(self._model, params=self._learner.params(self._acting))

    @property
    def _round_end(self) -> int:
        return self.record.round_start + self.settings.round_steps

    @property
    def is_in_last_round(self) -> bool:
        return self.settings.steps is not None and self._round_end >= self.settings.steps

    def next_round(self) -> None:
        self._acting = np.asarray(self._host_state().average)
        self.record.round += 1
        self.record.round_start = self.record.step

    def expect_practice(self, survey: Survey | None) -> None:
        """Says that examples will come and go, and by the `survey` of the problems, how large they will be."""
        self._batches = Batches(self._learner, self.settings, self._placement, self.record, Forecast(survey))

    def compile_ahead(self) -> None:
        """Compiles the step before there are examples, by taking one on a copy of the state and on padding alone."""
        if TAKE_STEPS.get(None) is None and (stretch := self._batches.expected()):
            self._learner.steps(self._placement.replicate(self._host_state()), stretch)

    def learn(self, mixture: Mixture) -> Iterator[None]:
        """Takes the rest of the round's steps, and yields after each call of the device."""
        take_steps = TAKE_STEPS.get(Learner.steps)
        for stretch, count in self._batches.until(self._round_end, mixture):
            self._state, metrics = take_steps(self._learner, self._state, stretch)
            self._in_flight.append((metrics, count))
            self._in_flight[max(0, len(self._in_flight) - _QUEUED_CALLS)][0].block_until_ready()
            self.record.step += count
            if watch := AFTER_STEPS.get(None):
                watch(metrics)
            yield

    def collect_metrics(self) -> None:
        """Waits for the steps that have been started, and adds their metrics to `record.pending`."""
        record = self.record
        record.pending += [row for rows, count in devices.to_host(self._in_flight) for row in rows[:count].tolist()]
        self._in_flight.clear()
        if broken := [i for i, row in enumerate(record.pending) if not np.isfinite(row).all()]:
            raise self._divergence(record.step - len(record.pending) + broken[0] + 1)

    def add_line(self) -> dict[str, float]:
        """Sums up the steps since the last line of metrics."""
        self.collect_metrics()
        record = self.record
        if record.pending:
            means = np.mean(record.pending, axis=0).tolist()
            record.metrics.append({"step": record.step, **dict(zip(self._learner.metric_names, means))})
            record.pending = []
        return record.metrics[-1]

    def _host_state(self) -> TrainState:
        """A step's metrics come from before its update, so they do not vouch for the newest weights."""
        state = devices.to_host(self._state)
        if not np.isfinite(state.weights).all():
            self.collect_metrics()
            raise self._divergence(self.record.step)
        return state

    def _divergence(self, step: int) -> TrainingStopped:
        validated = any("validation_solved" in line for line in self.record.metrics)
        kept = f"the last validated model is kept in {self._folder}" if validated else "no model was validated yet"
        advice = f"{kept}. Try a lower learning_rate, in a new work folder"
        return TrainingStopped(f"non-finite loss, gradient or weights at step {step}", advice=advice)
