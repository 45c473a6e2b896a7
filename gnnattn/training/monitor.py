"""All that watches a run and leaves its weights alone: metrics, validation, checkpoints, the clock and signals."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import functools
import json
import logging
import math
import signal
import time
from collections.abc import Callable, Collection, Mapping

import jax
import tqdm

from gnnattn.models.model import Model
from gnnattn.runtime import files
from gnnattn.runtime.errors import SIGNALLED, InputError, TrainingStopped
from gnnattn.runtime.signals import StopRequests
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.runtime.workers import WorkerFailed
from gnnattn.teaching.actors import Actors
from gnnattn.teaching.dataset import read_labels
from gnnattn.training import assessment, checkpoints, devices, validation
from gnnattn.training.inputs import Inputs
from gnnattn.training.replay import Replay
from gnnattn.training.run import Run

_POLL_SECONDS = 0.05
_FLUSH_SECONDS = 2.0
_RESERVE = 0.02, 0.08  # The least and the most of `max_minutes`.
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass
class Monitor:
    """`started` is when the run's time began, on `time.monotonic`'s clock."""

    run: Run
    replay: Replay
    inputs: Inputs
    folder: WorkFolder
    validator: Actors
    requests: StopRequests
    bar: tqdm.tqdm
    started: float
    on_best: Callable[[Model], None] | None
    keep_labels: bool

    def __post_init__(self) -> None:
        self._seconds = 60 * (self.run.settings.max_minutes or math.inf)
        self._reserve = _RESERVE[0] * self._seconds  # For the last validation.
        self._flushed, self._saved_round, self._first_step = 0.0, 0, self.run.record.step
        sets, header = read_labels(self.folder.validation_labels)
        held_out = [problem for i, problem in enumerate(self.inputs.held_out) if i not in header.get("unsolvable", ())]
        self._problems = held_out or self.inputs.training
        examples = self.replay.held_out or self.replay.encode(sets)
        self._states = validation.sample(examples, validation.STATES) if examples else None

    def _time_left(self) -> float:
        return self.started + self._seconds - time.monotonic()

    def _is_late(self) -> bool:
        return self._time_left() < self._reserve < math.inf

    def after_steps(self) -> bool:
        """Returns whether the run is finished."""
        settings = self.run.settings
        step = self.run.record.step
        at_line = step % settings.log_every == 0 or step == settings.steps
        if at_line:
            self._add_line()
        may_stop = at_line or jax.process_count() == 1  # Agreeing takes time.
        if step == settings.steps or (may_stop and devices.any_process(self._is_late())):
            return self._finish()
        if settings.validates_at(step):
            self._validate()
        if may_stop:
            self._stop_if_asked()
        if step % settings.checkpoint_every == 0 and step != self._first_step:
            self._checkpoint()
        return False

    def wait_for(self, work: Mapping[int, concurrent.futures.Future]) -> bool:
        """Waits for the actors. Returns whether the run was finished first."""
        self._wait(work.values(), self._is_late)
        self._stop_if_asked()
        if not devices.any_process(self._is_late()):
            return False
        if not self.run.record.step:
            raise InputError(
                f"max_minutes={self.run.settings.max_minutes}: the time ran out before the first step; raise it"
            )
        return self._finish()

    def _wait(self, futures: Collection[concurrent.futures.Future], too_late: Callable[[], bool]) -> None:
        while not (self.requests.caught or too_late()) and concurrent.futures.wait(futures, _POLL_SECONDS).not_done:
            pass

    def _add_line(self) -> None:
        line = self.run.add_line()
        settings = self.run.settings
        if settings.max_minutes:
            line["seconds"] = round(time.monotonic() - self.started, 1)
        if self.run.curriculum.spent:
            line.update(assessment.by_size(self.run.curriculum))
        share = max(line["step"] / (settings.steps or math.inf), (time.monotonic() - self.started) / self._seconds)
        self.bar.set_postfix_str(f"step {line['step']}, loss {line['loss']:.3f}", refresh=False)
        self.bar.update(max(0.0, min(share, 0.999) - self.bar.n))
        with devices.on_writer():
            if time.monotonic() > self._flushed + _FLUSH_SECONDS:
                self._write_metrics()

    def _validate(self) -> None:
        """Also saves the model. A signal cuts it short, and so does the end of the run's time."""
        model = self.run.model()
        line = self.run.record.metrics[-1]
        before = time.monotonic()
        with devices.on_writer() as writing:
            if not writing or "validation_solved" in line:
                return
            work = functools.partial(validation.validate, problems=self._problems, states=self._states)
            future = self.validator.start(model, functools.partial(work, seconds=self._time_left()))
            self._wait([future], lambda: self._time_left() < -1)
            least, most = (share * self._seconds for share in _RESERVE)
            self._reserve = min(least + time.monotonic() - before, most)
            if self.requests.caught:
                return
            try:
                metrics, unsolvable = future.result(0)
            except (WorkerFailed, TimeoutError) as failure:
                _log.warning(f"warning: the model could not be validated: {str(failure) or 'the time ran out'}")
            else:
                line.update(metrics)
                for problem in unsolvable:
                    _log.warning(f"{problem.source}: this problem is unsolvable, and is left out of validation")
                self._problems = [problem for problem in self._problems if problem not in unsolvable]
            with self.bar.external_write_mode():
                _log.info(assessment.progress(line, self.inputs.training))
            model.save(self.folder.model)
            self._write_metrics()
            if self.on_best:
                self.on_best(model)

    def _finish(self) -> bool:
        self._add_line()
        self._validate()
        self._stop_if_asked()
        self.run.record.finished = True
        self.run.record.minutes = self.run.settings.max_minutes
        self._checkpoint()
        return True

    def _stop_if_asked(self) -> None:
        if devices.any_process(bool(self.requests.caught)):
            self._checkpoint()
            message = f"stopped at step {self.run.record.step}; run the same command again to resume"
            raise TrainingStopped(message, status=SIGNALLED + [*self.requests.caught, signal.SIGTERM][0])

    def _write_metrics(self) -> None:
        self._flushed = time.monotonic()
        if devices.is_writer() and self.run.record.metrics:
            files.write_atomically(self.folder.metrics, "".join(json.dumps(x) + "\n" for x in self.run.record.metrics))

    def _checkpoint(self) -> None:
        record = self.run.record
        record.seconds = time.monotonic() - self.started if self.run.settings.max_minutes else 0.0
        arrays, fields = self.run.snapshot()
        with devices.on_writer() as writing:
            if not (writing and record.step):
                return
            self._write_metrics()
            forgets = record.finished and not self.keep_labels
            if not forgets:
                self.replay.save()
            checkpoints.save(self.folder.checkpoints, record.step, arrays, fields)
            if record.finished and self.replay.rounds:  # It keeps one checkpoint, and at most that one's labels.
                checkpoints.tidy(self.folder.checkpoints, record.step, kept=1)
                self.replay.forget(record.round + self.run.settings.replay_rounds if forgets else record.round)
            self.replay.forget(self._saved_round)  # The checkpoint before this one is kept too.
            self._saved_round = record.round
            self.folder.publish()
