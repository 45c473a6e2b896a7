"""The actor: the worker process in which validation and DAgger plan with the newest weights, inside the run's limits.

The training process grounds no action, so a problem of any size can cost it no more than a call's time limit.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from gnnattn.inference.predictor import Predictor
from gnnattn.labelling import reading
from gnnattn.labelling.reading import Outline, Size
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.training.settings import Settings
from gnnattn.training.timetable import Timetable

_T = TypeVar("_T")
_MOST_ACTIONS = 100_000  # Applicable in the initial state.
_LEAST_GROUNDING_SECONDS, _MOST_GROUNDING_SECONDS = 2.0, 60.0
_GRACE_SECONDS = 3.0  # Past its time, for a call to notice and answer,
_COMPILING_SECONDS = 30.0  # and on top of that, if the model runs on JAX.
_OVERTIME_SECONDS = 1.0  # Past the end of the run.
_KEPT_TASKS = 64
_log = logging.getLogger("gnnattn")


class _Stage:
    """What the worker holds from call to call."""

    def __init__(self, run: uuid.UUID, domain: Domain, predictor: Predictor) -> None:
        self.run, self.predictor = run, predictor
        self.task = functools.lru_cache(_KEPT_TASKS)(lambda source: Task(domain, reading.read(domain, source)))


_stage: _Stage | None = None


def _load(run: uuid.UUID, domain: Domain, model: Model, backend: str) -> bool:
    """Returns whether passes of the network may have to be compiled."""
    global _stage
    if _stage and _stage.run == run:  # A user's functions arrive as new objects, which JAX would compile anew.
        model = dataclasses.replace(model, config=_stage.predictor.model.config)
    _stage = _Stage(run, domain, Predictor(model, backend=backend, tighten=False))
    return _stage.predictor.backend == "jax"


def _perform(work: Callable[..., _T], source: str | None) -> _T:
    assert _stage
    return work(_stage.predictor) if source is None else work(_stage.predictor, _stage.task(source))


def _count_actions(_: Predictor, task: Task) -> int:
    return len(task.actions(task.initial_state, prune=True))


class Actor:
    """The training process's side. A problem that is too large gets one note, and is left out from then on."""

    def __init__(self, worker: Worker, domain: Domain, settings: Settings, timetable: Timetable) -> None:
        self.timetable, self.compiles = timetable, False
        self._worker, self._domain, self._settings, self._run = worker, domain, settings, uuid.uuid4()
        self._model: Model | None = None
        self._loaded = False
        self._admitted: dict[str, bool] = {}
        self._too_large: list[Size] = []

    def use(self, model: Model) -> None:
        """Later calls run this model."""
        self._model, self._loaded = model, False
        self._load()

    def _load(self) -> bool:
        if self._model and not (self._loaded and self._worker.is_running) and self._time_left() > 0:
            work = functools.partial(_load, self._run, self._domain, self._model, self._settings.backend)
            compiles = self._call(work, math.inf)
            self._loaded, self.compiles = compiles is not None, bool(compiles)
        return self._loaded and self._time_left() > 0

    def _time_left(self) -> float:
        return self.timetable.end + _OVERTIME_SECONDS - self.timetable.now()

    def _call(self, work: Callable[[], _T], seconds: float, problem: Outline | None = None) -> _T | None:
        try:
            return self._worker.call(
                work, seconds=min(seconds, self._time_left()), megabytes=self._settings.memory_limit
            )
        except WorkerFailed as failure:
            self._loaded = False
            if problem:
                self._leave_out(problem, str(failure), too_large=failure.status != "crashed")
            elif self._time_left() > 0:
                _log.warning(f"warning: the model could not be run for validation: {failure}")
            return None

    def _leave_out(self, problem: Outline, cause: str, *, too_large: bool) -> None:
        self._admitted[problem.source] = False
        if too_large and self.timetable.is_limited:  # There is no time to try each of the larger ones.
            self._too_large.append(problem.size)
        _log.warning(f"{problem.source}: left out of validation and DAgger{', as too large' * too_large}: {cause}")

    def admits(self, problem: Outline) -> bool:
        """Whether the problem is small enough to plan on. The first time, its initial state is grounded to see."""
        if problem.source not in self._admitted:
            if any(problem.size >= size for size in self._too_large):
                self._leave_out(problem, "a smaller problem was over a limit", too_large=True)
            elif self._load():
                seconds = max(_LEAST_GROUNDING_SECONDS, min(self.timetable.validation_seconds, _MOST_GROUNDING_SECONDS))
                actions = self._call(functools.partial(_perform, _count_actions, problem.source), seconds, problem)
                if actions is not None and actions > _MOST_ACTIONS:
                    self._leave_out(problem, f"{actions} actions apply in its initial state", too_large=True)
                self._admitted.setdefault(problem.source, True)
        return self._admitted.get(problem.source, False)

    def run(self, work: Callable[..., _T], problem: Outline | None, seconds: float, /, **arguments: Any) -> _T | None:
        """`work(predictor, task, **arguments)` in the worker, with no task if there is no `problem`.

        `work` should end by itself in `seconds`. If it has to be stopped, or cannot be tried, the result is None.
        """
        if (problem and not self.admits(problem)) or not self._load():
            return None
        call = functools.partial(_perform, functools.partial(work, **arguments), problem.source if problem else None)
        return self._call(call, seconds + _GRACE_SECONDS + _COMPILING_SECONDS * self.compiles, problem)
