"""Solving problems one at a time in a worker process, under hard limits. The caller's process does not load JAX.

The worker reports each plan as it finds it, so whatever stops the worker afterwards, the plan is here.

If a limit falls while the plan is being checked, the check gets a new process and time of its own.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gnnattn.pddl.text import read_text
from gnnattn.plans.solution import Solution
from gnnattn.runtime import accelerators, files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import MEMORY_LIMIT, Worker, WorkerFailed
from gnnattn.solving import solver_process
from gnnattn.solving.solver_process import Job, Reading

if TYPE_CHECKING:
    from gnnattn.models.model import Model

COLUMNS = ("problem", "objects", "status", "plan_length", "plan_cost", "evaluations", "seconds", "detail", "backend")
LEAST_CHECKING_SECONDS = 10.0  # For checking a plan, however short the search's limit is.
_RESERVE = 0.01  # The share of the time limit that a search leaves for handing its result back.
_MOST_LEFT_BEHIND = 1 / 8  # Of the memory limit, in a worker that takes another problem.
_LOADING_SECONDS = 300.0


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One problem's row of results."""

    problem: str
    objects: int | None
    solution: Solution

    def row(self) -> dict[str, object]:
        """The values of `COLUMNS`."""
        solution = self.solution
        return {
            "problem": self.problem,
            "objects": self.objects,
            "status": solution.status,
            "plan_length": None if solution.plan is None else len(solution.plan),
            "plan_cost": solution.cost,
            "evaluations": solution.evaluations,
            "seconds": round(solution.seconds, 2),
            "detail": solution.detail,
            "backend": solution.backend,
        }


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or `Solver.interrupt` ended a search. `outcome` has its plan, and is None if it had none."""

    def __init__(self, outcome: Outcome | None) -> None:
        super().__init__()
        self.outcome = outcome


@dataclasses.dataclass
class _News:
    """The latest that a worker has said of one problem."""

    on_plan: Callable[[Solution], None] | None
    reading: Reading | None = None
    searching: Solution | None = None
    unchecked: Solution | None = None
    solved: Solution | None = None

    def hear(self, solution: Solution) -> None:
        if solution.status == "searching":
            self.searching = solution
        elif solution.status == "unchecked":
            self.unchecked = solution
        else:
            self.solved = solution
            if self.on_plan:
                self.on_plan(solution)


class Solver:
    """A model and a domain, with a worker process that lasts for a `with` block.

    Args:
      model, domain, time_limit, memory_limit, fresh, **options: as for `evaluate`.
      environment: the worker's share of the accelerators. By default it gets any only if `backend` is `jax`.
    """

    def __init__(
        self,
        model: Model | PathLike | None,
        domain: PathLike,
        *,
        time_limit: float = 60.0,
        memory_limit: float = MEMORY_LIMIT,
        fresh: bool = False,
        environment: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        text = read_text(domain)
        learn = options.get("learn")
        if model is None or learn:  # Each actor gets the limit too.
            options["learn"] = {"memory_limit": memory_limit, **(learn if isinstance(learn, Mapping) else {})}
        self._job = Job(model=fetched(model), domain_text=text, domain_file=str(domain), options=options)
        self._seconds = time_limit
        self._megabytes = memory_limit
        self._fresh = fresh
        if environment is None:
            environment = accelerators.for_one_worker() if options.get("backend") == "jax" else {}
        self._environment = {**environment, "JAX_ENABLE_COMPILATION_CACHE": "false"} if fresh else environment
        self._worker = Worker(self._environment)
        self._is_interrupted = False

    def __enter__(self) -> Solver:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()

    def interrupt(self) -> None:
        """Ends the search that another thread waits for, as Ctrl-C would."""
        self._is_interrupted = True
        self._worker.interrupt()

    def solve(
        self,
        path: PathLike,
        on_plan: Callable[[Solution], None] | None = None,
        time_share: Callable[[Reading], float] | None = None,
    ) -> Outcome:
        """Solves one problem.

        Args:
          path: its file.
          on_plan: gets each plan as soon as it is checked.
          time_share: once the problem is read, gives the share of the time limit that it may take. By default all.

        Raises:
          Interrupted: with the plan, if there is one by then.
        """
        if not (self._fresh or self._worker.is_running):
            with contextlib.suppress(WorkerFailed):  # Off the clock, so that a failure does not cost the next its time.
                self._worker.call(functools.partial(solver_process.start, self._job), seconds=_LOADING_SECONDS)
        started = time.monotonic()
        news = _News(on_plan)
        try:
            solution = self._search(path, started, news, time_share)
        except KeyboardInterrupt:
            self._is_interrupted = True
            solution = self._after(WorkerFailed("crashed", "interrupted"), path, news)
        except WorkerFailed as failure:
            solution = self._after(failure, path, news)
        # A long search leaves memory behind that would count against the next. A new worker must compile again.
        if self._fresh or self._worker.megabytes > _MOST_LEFT_BEHIND * self._megabytes:
            self._worker.close()
        reading = news.reading
        backend = solution.backend or (reading.backend if reading else None)
        solution = dataclasses.replace(solution, seconds=time.monotonic() - started, backend=backend)
        outcome = Outcome(str(path), reading.objects if reading else None, solution)
        if self._is_interrupted:
            raise Interrupted(outcome if solution.solved else None)
        return outcome

    def trace(self, path: PathLike, steps: Sequence[str]) -> str:
        """The trace of a path in a problem, as CSV. It has no time limit, and raises `WorkerFailed` past the other."""
        return self._anew(path, functools.partial(solver_process.trace, self._job, steps), math.inf)

    def _search(
        self, path: PathLike, started: float, news: _News, time_share: Callable[[Reading], float] | None
    ) -> Solution:
        read = functools.partial(solver_process.read, self._job, path)
        reading = self._worker.call(read, seconds=self._seconds, megabytes=self._megabytes)
        if isinstance(reading, Solution):
            return reading
        news.reading = reading
        seconds = self._seconds * (time_share(reading) if time_share else 1.0)
        search = functools.partial(solver_process.solve, self._job, started + seconds * (1 - _RESERVE))
        left = started + seconds - time.monotonic()
        return self._worker.call(search, seconds=left, megabytes=self._megabytes, listener=news.hear)

    def _after(self, failure: WorkerFailed, path: PathLike, news: _News) -> Solution:
        """The best that is known of a search whose worker is gone."""
        cause = "interrupted" if self._is_interrupted else str(failure)
        if solution := news.solved or self._checked(path, news.unchecked):
            return solution.cut_short(cause)
        if failure.status.endswith("_limit"):
            cause = f"limit: {cause}"
        if news.searching is None:
            return Solution(failure.status, detail=cause)
        detail = f"{cause}; {news.searching.detail}"
        return dataclasses.replace(news.searching, status=failure.status, evaluations=None, detail=detail)

    def _checked(self, path: PathLike, unchecked: Solution | None) -> Solution | None:
        """A plan that was found, if a new worker finds it valid."""
        if unchecked is None:
            return None
        check = functools.partial(solver_process.check, unchecked.partial_plan or ())
        try:
            solution = self._anew(path, check, max(self._seconds, LEAST_CHECKING_SECONDS))
        except (InputError, WorkerFailed):
            return None
        return dataclasses.replace(solution, evaluations=unchecked.evaluations) if solution.solved else None

    def _anew(self, path: PathLike, work: Callable[[], Any], seconds: float) -> Any:
        """Reads a problem in a new worker, and does some work on it."""
        with Worker(self._environment) as worker:
            call = functools.partial(worker.call, seconds=seconds, megabytes=self._megabytes)
            reading = call(functools.partial(solver_process.read, self._job, path))
            if isinstance(reading, Solution):
                raise InputError(reading.detail)
            return call(work)


def fetched(model: Model | PathLike | None) -> Model | PathLike | None:
    """Downloads a model from a bucket. One that does not exist is refused however short the time limit."""
    if not isinstance(model, str | os.PathLike):
        return model
    if files.is_url(model):
        from gnnattn.models.loading import read_model

        return read_model(model)
    if not (os.path.exists(model) or str(model).startswith("pretrained:")):
        raise InputError(f"{model}: no such model file")
    return model
