"""Solving many problems, each in a worker process under hard limits. The caller's process does not load JAX."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import logging
import os
import pathlib
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gnnattn import native, pddl
from gnnattn.inference import plan_dirs
from gnnattn.pddl.syntax import Domain
from gnnattn.pddl.text import read_text
from gnnattn.planning.solution import Solution
from gnnattn.runtime import accelerators, csv_files, files, outputs
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import MEMORY_LIMIT, Worker, WorkerFailed

if TYPE_CHECKING:
    from gnnattn.models.model import Model
    from gnnattn.planning.task import Task

COLUMNS = ("problem", "objects", "status", "plan_length", "plan_cost", "evaluations", "seconds", "detail")
_RESERVE = 0.01  # The share of the time limit that a search leaves for handing its result back.
_LOADING_SECONDS = 300.0
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One problem's row of results."""

    problem: str
    objects: int | None
    solution: Solution

    def row(self) -> dict[str, object]:
        """The values of `COLUMNS`."""
        solution = self.solution
        length = None if solution.plan is None else len(solution.plan)
        values = self.problem, self.objects, solution.status, length, solution.cost, solution.evaluations
        return dict(zip(COLUMNS, (*values, round(solution.seconds, 2), solution.detail)))


_read: tuple[Model, Task] | None = None  # In the worker, between the two calls that a problem takes.


def _load(model: Model | PathLike, domain: Domain, options: dict) -> Model:
    from gnnattn.inference import solving
    from gnnattn.models import loading, packing
    from gnnattn.models import model as model_lib

    solving.check_search(options.get("search"))
    loaded = model if isinstance(model, model_lib.Model) else loading.read_model(model)
    try:
        if packing.runs_natively(loaded.config, options.get("backend", "auto")):
            packing.check_parameters(loaded.config, loaded.signature, loaded.params)
        else:
            model_lib.check_parameters(loaded)
        solving.check(loaded, domain, options.get("search"))
    except InputError as error:
        raise error if loaded is model else InputError(f"{model}: {error}") from None
    return loaded


def _start(backend: str | None) -> None:
    """Imports what a search needs, and reads no input."""
    importlib.import_module("gnnattn.inference.solving")
    if backend == "jax" or not native.load("_network"):
        importlib.import_module("gnnattn.models.network")


def _read_task(model: Model | PathLike, text: str, source: str, path: PathLike, options: dict) -> int | Solution:
    """The number of objects, which the caller then knows even if the search has to be stopped."""
    from gnnattn.planning.task import Task

    global _read
    domain = pddl.parse_domain(text, source)
    loaded = _load(model, domain, options)
    try:
        _read = loaded, Task(domain, pddl.read_problem(path, domain))
    except InputError as error:
        return Solution("bad_input", detail=str(error))
    return len(_read[1].instance.objects)


def _solve_task(deadline: float, options: dict) -> Solution:
    from gnnattn.inference import solving

    global _read
    assert _read
    (model, task), _read = _read, None
    return solving.solve(model, task, time_limit=deadline - time.monotonic(), **options)


def _environment(fresh: bool, backend: str | None) -> dict[str, str]:
    """A search asks about one state at a time, so it gets an accelerator only if JAX is asked for by name."""
    environment = {"JAX_ENABLE_COMPILATION_CACHE": "false"} if fresh else {}
    return environment | (accelerators.for_one_worker() if backend == "jax" else {})


def _fetched(model: Model | PathLike) -> Model | PathLike:
    """Downloads a model from a bucket, once. One that does not exist is refused however short the time limit."""
    if not isinstance(model, str | os.PathLike):
        return model
    if files.is_url(model):
        from gnnattn.models.loading import read_model

        return read_model(model)
    if not (os.path.exists(model) or str(model).startswith("pretrained:")):
        raise InputError(f"{model}: no such model file")
    return model


def outcomes(
    model: Model | PathLike,
    domain: PathLike,
    paths: Sequence[pathlib.Path],
    *,
    time_limit: float = 60.0,
    memory_limit: float = MEMORY_LIMIT,
    fresh: bool = False,
    **options: Any,
) -> Iterator[Outcome]:
    """Yields each problem's outcome as it comes. The arguments are those of `evaluate`."""
    text, model = read_text(domain), _fetched(model)
    with Worker(_environment(fresh, options.get("backend"))) as worker:
        for path in paths:
            if not (fresh or worker.is_running):  # Off the clock, so that one failure does not cost the next its time.
                with contextlib.suppress(WorkerFailed):
                    worker.call(functools.partial(_start, options.get("backend")), seconds=_LOADING_SECONDS)
            started, objects = time.monotonic(), None
            try:
                work = functools.partial(_read_task, model, text, str(domain), path, options)
                solution = worker.call(work, seconds=time_limit, megabytes=memory_limit)
                if not isinstance(solution, Solution):
                    objects, left = solution, started + time_limit - time.monotonic()
                    search = functools.partial(_solve_task, started + time_limit * (1 - _RESERVE), options)
                    solution = worker.call(search, seconds=left, megabytes=memory_limit)
            except WorkerFailed as failure:
                solution = Solution(failure.status, detail=str(failure))
            solution = dataclasses.replace(solution, seconds=time.monotonic() - started)
            if fresh or not solution.solved:  # A long search leaves memory behind that would count against the next.
                worker.close()
            yield Outcome(str(path), objects, solution)


def evaluate(
    model: Model | PathLike,
    domain: PathLike,
    problems: PathLike | Sequence[PathLike],
    *,
    output: PathLike | None = None,
    plan_dir: PathLike | None = None,
    time_limit: float = 60.0,
    memory_limit: float = MEMORY_LIMIT,
    fresh: bool = False,
    **options: Any,
) -> list[Outcome]:
    """Solves each problem. One that is unreadable, crashes, hangs or is too large costs its own row, which says why.

    Args:
      model: a model, or anything that `load_model` takes.
      problems: files, folders or globs.
      output: a CSV file, which gets its row after each problem.
      plan_dir: a folder for the plans, each named after its problem. A file of that name that is no plan for the
        problem is renamed to NAME.old.
      time_limit: seconds for each problem. They cover reading it and the domain, checking the model, and compiling.
      memory_limit: megabytes for each problem.
      fresh: give each problem a new process with no compilation cache, and count its start, as benchmarks should.
      **options: passed to `solve`.
    """
    paths, results = pddl.find_problems(problems), []
    inputs = [domain, *paths, *([model] if isinstance(model, str | os.PathLike) else [])]
    plan_files = {} if plan_dir is None else plan_dirs.files_for(plan_dir, paths)
    if output is not None:
        outputs.check(output, *inputs)
    for path, plan_file in plan_files.items():
        outputs.check(plan_file, *inputs)
        if output is not None and os.path.realpath(output) == os.path.realpath(plan_file):
            raise InputError(f"{output}: this is also the name of the plan for {path}; choose another")
    each = outcomes(model, domain, paths, time_limit=time_limit, memory_limit=memory_limit, fresh=fresh, **options)
    table = contextlib.nullcontext(lambda row: None) if output is None else csv_files.growing(output, COLUMNS)
    with table as add, plan_dirs.Keeper(domain, time_limit, memory_limit) as keeper:
        for outcome, path in zip(each, paths):
            results.append(outcome)
            _log.info(f"{outcome.problem}: {outcome.solution.summary()}")
            if plan_files:
                keeper.update(plan_files[path], path, outcome.solution)
            add(outcome.row())
    return results
