"""The actors: a worker process for each core, which plans with a model while the learner takes its steps.

The training process grounds no action, so a problem of any size can cost it no more than a worker's limits.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import functools
import logging
import queue
from collections.abc import Callable, Iterator
from typing import TypeVar

from gnnattn.inference.layouts import Ladder
from gnnattn.inference.predictor import Predictor
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning.task import Task
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.sizes.resizing import Resizer

_T = TypeVar("_T")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_KEPT_PROBLEMS = 256
_log = logging.getLogger("gnnattn")
_holdings: Holdings | None = None  # In a worker, which serves one run.


class Holdings:
    """What a worker holds from call to call: the parsed problems, and the model."""

    def __init__(self, domain: Domain, model: Model, backend: str, ladder: Ladder | None) -> None:
        self._domain = domain
        self._problems: dict[str, Problem] = {}
        self._resizers: dict[str, Resizer] = {}
        self._predictor_of = functools.partial(Predictor, backend=backend, tighten=False, shapes=ladder)
        self.predictor = self._predictor_of(model)

    def take_weights(self, model: Model) -> None:
        """The first model's settings stay. A user's functions arrive as new objects, which JAX would compile anew."""
        self.predictor = self._predictor_of(dataclasses.replace(self.predictor.model, params=model.params))

    def task(self, outline: Outline) -> Task:
        """A new one each time: how a task numbers its states depends on all that it has met."""
        return Task(self._domain, self._problem(outline))

    def resizer(self, outline: Outline) -> Resizer:
        if outline.source not in self._resizers:
            self._resizers[outline.source] = Resizer(self._domain, self._problem(outline))
        return self._resizers[outline.source]

    def _problem(self, outline: Outline) -> Problem:
        if outline.source not in self._problems:
            if len(self._problems) >= _KEPT_PROBLEMS:
                self._resizers.pop(oldest := next(iter(self._problems)), None)
                del self._problems[oldest]
            self._problems[outline.source] = outline.problem(self._domain)
        return self._problems[outline.source]


def _perform(domain: Domain, model: Model, backend: str, ladder: Ladder | None, work: Callable[[Holdings], _T]) -> _T:
    global _holdings
    if _holdings:
        _holdings.take_weights(model)
    else:
        _holdings = Holdings(domain, model, backend, ladder)
    return work(_holdings)


class Actors:
    """A pool whose workers start when they are needed, and are killed on leaving the `with` block."""

    def __init__(self, domain: Domain, count: int, *, backend: str, megabytes: float, ladder: Ladder | None) -> None:
        """Each of `count` workers may take `megabytes`. On JAX, `ladder` has the shapes that they compile."""
        self._domain = domain
        self._backend = backend
        self._megabytes = megabytes
        self._ladder = ladder
        self._workers = [Worker(_ONE_THREAD) for _ in range(count)]
        self._idle = queue.LifoQueue[Worker]()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = concurrent.futures.ThreadPoolExecutor(len(self._workers))

    def __enter__(self) -> Actors:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.interrupt()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def start(self, model: Model, work: Callable[[Holdings], _T], attempts: int = 1) -> concurrent.futures.Future[_T]:
        """Calls `work` in the next idle worker.

        Args:
          model: the one that the worker's `Holdings` then has.
          work: what to call.
          attempts: how many processes may crash or pass the memory limit, before the future raises `WorkerFailed`.
        """
        call = functools.partial(_perform, self._domain, model, self._backend, self._ladder, work)
        return self._threads.submit(self._call, call, attempts)

    def _call(self, call: Callable[[], _T], attempts: int) -> _T:
        with self.one_taken() as worker:
            for _ in range(attempts - 1):
                try:
                    return worker.call(call, megabytes=self._megabytes)
                except WorkerFailed as failure:
                    if failure.status == "time_limit":  # There is none, so the pool is closing.
                        raise
                    _log.warning(f"warning: an actor stopped, and another does its work again: {failure}")
            return worker.call(call, megabytes=self._megabytes)

    @contextlib.contextmanager
    def one_taken(self) -> Iterator[Worker]:
        """Waits for an idle worker, and keeps all other work from it."""
        worker = self._idle.get()
        try:
            yield worker
        finally:
            self._idle.put(worker)

    def __len__(self) -> int:
        return len(self._workers)
