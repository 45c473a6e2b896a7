"""The actors: a worker process for each core, which plans with a model while the learner takes its steps."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import queue
import uuid
from collections.abc import Callable, Iterator
from typing import TypeVar

from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.runtime.workers import Worker
from gnnattn.training import stage
from gnnattn.training.settings import Settings
from gnnattn.training.stage import Stage

_T = TypeVar("_T")
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Actors:
    """A pool whose workers start when they are needed, and are killed on leaving the `with` block."""

    def __init__(self, domain: Domain, settings: Settings, count: int) -> None:
        self._domain, self._settings, self._run = domain, settings, uuid.uuid4()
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

    def start(self, model: Model, work: Callable[[Stage], _T]) -> concurrent.futures.Future[_T]:
        """Calls `work` in the next idle worker. Past the memory limit, the future raises `WorkerFailed`."""
        call = functools.partial(stage.perform, self._run, self._domain, model, self._settings.backend, work)
        return self._threads.submit(self._call, call)

    def _call(self, call: Callable[[], _T]) -> _T:
        with self.one_taken() as worker:
            return worker.call(call, megabytes=self._settings.memory_limit)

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
