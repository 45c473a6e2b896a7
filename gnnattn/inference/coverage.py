"""Solving many problems, each in a worker process under hard limits. The caller's process does not load JAX."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import itertools
import logging
import os
import pathlib
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gnnattn import pddl
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.solution import Solution
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import MEMORY_LIMIT, Worker, WorkerFailed

if TYPE_CHECKING:
    from gnnattn.models.model import Model

COLUMNS = ("problem", "objects", "status", "plan_length", "plan_cost", "evaluations", "seconds", "detail")
_RESERVE = 0.01  # The share of the time limit that a search leaves for handing its result back.
_LOADING_SECONDS = 300.0
_LONGEST_NAME = 240  # Bytes; file systems allow 255.
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One problem's row of results."""

    problem: str
    objects: int | None
    solution: Solution

    def row(self) -> dict[str, object]:
        """The values of `COLUMNS`."""
        found = self.solution
        length = None if found.plan is None else len(found.plan)
        values = self.problem, self.objects, found.status, length, found.cost, found.evaluations
        return dict(zip(COLUMNS, (*values, round(found.seconds, 2), found.detail)))


def _load(model: Model | PathLike, domain: Domain, options: dict) -> Model:
    from gnnattn.inference import solving
    from gnnattn.models import model as model_lib

    loaded = model if isinstance(model, model_lib.Model) else model_lib.load_model(model)
    try:
        solving.check(loaded, domain, options.get("search"))
    except InputError as error:
        raise error if loaded is model else InputError(f"{model}: {error}") from None
    return loaded


def _check(model: Model | PathLike, domain: Domain, options: dict) -> None:
    _load(model, domain, options)


def _solve_file(model: Model | PathLike, domain: Domain, path: PathLike, deadline: float, options: dict) -> Outcome:
    from gnnattn.inference import solving
    from gnnattn.planning.task import Task

    loaded = _load(model, domain, options)
    try:
        task = Task(domain, pddl.read_problem(path, domain))
    except InputError as error:
        return Outcome(str(path), None, Solution("bad_input", detail=str(error)))
    solution = solving.solve(loaded, task, time_limit=deadline - time.monotonic(), **options)
    return Outcome(str(path), len(task.instance.objects), solution)


def plan_names(paths: Sequence[pathlib.Path]) -> list[str]:
    """Each problem's stem; where two share one, with as much of their folders in front as tells them apart."""
    sharing = collections.defaultdict(list)
    for path in paths:
        sharing[path.stem.casefold()].append(os.path.dirname(os.path.abspath(path)))
    names, taken = {}, set()
    for i, path in sorted(enumerate(paths), key=lambda item: len(sharing[item[1].stem.casefold()])):
        folder = pathlib.Path(os.path.abspath(path)).parent
        name = "-".join([*folder.relative_to(os.path.commonpath(sharing[path.stem.casefold()])).parts, path.stem])
        while len(os.fsencode(name)) > _LONGEST_NAME:
            name = name[1:]
        tries = (f"{name}_{number}" if number > 1 else name for number in itertools.count(1))
        names[i] = next(found for found in tries if found.casefold() not in taken)
        taken.add(names[i].casefold())
    return [f"{names[i]}.plan" for i in range(len(paths))]


def _environment(fresh: bool) -> dict[str, str]:
    environment = {"JAX_ENABLE_COMPILATION_CACHE": "false"} if fresh else {}
    if (jax := sys.modules.get("jax")) and jax.default_backend() == "tpu":  # A TPU serves one process at a time.
        environment["JAX_PLATFORMS"] = "cpu"
    return environment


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
    parsed = pddl.read_domain(domain)
    with Worker(_environment(fresh)) as worker:
        for path in paths:
            if not (fresh or worker.is_running):  # Off the clock, so that one failure does not cost the next its time.
                with contextlib.suppress(WorkerFailed):
                    worker.call(functools.partial(_check, model, parsed, options), seconds=_LOADING_SECONDS)
            started = time.monotonic()
            work = functools.partial(_solve_file, model, parsed, path, started + time_limit * (1 - _RESERVE), options)
            try:
                outcome = worker.call(work, seconds=time_limit, megabytes=memory_limit)
            except WorkerFailed as failure:
                outcome = Outcome(
                    str(path), _count_objects(parsed, path), Solution(failure.status, detail=str(failure))
                )
            solution = dataclasses.replace(outcome.solution, seconds=time.monotonic() - started)
            if fresh or not solution.solved:  # A long search leaves memory behind that would count against the next.
                worker.close()
            yield dataclasses.replace(outcome, solution=solution)


def _count_objects(domain: Domain, path: PathLike) -> int | None:
    try:
        return len(pddl.read_problem(path, domain).objects)
    except InputError:
        return None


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
      output: a CSV file, rewritten after each problem.
      plan_dir: a folder for the plans, each named after its problem.
      time_limit: seconds for each problem, reading and compiling included.
      memory_limit: megabytes for each problem.
      fresh: give each problem a new process with no compilation cache, and count its start, as benchmarks should.
      **options: passed to `solve`.
    """
    paths, results = pddl.find_problems(problems), []
    if output is not None:
        files.check_output(output, domain, *paths, *([model] if isinstance(model, str | os.PathLike) else []))
    if plan_dir is not None:
        files.make_folder(plan_dir)
    found = outcomes(model, domain, paths, time_limit=time_limit, memory_limit=memory_limit, fresh=fresh, **options)
    for outcome, name in zip(found, plan_names(paths)):
        results.append(outcome)
        _log.info(f"{outcome.problem}: {outcome.solution.summary()}")
        if plan_dir is not None and outcome.solution.solved:
            files.write_atomically(pathlib.Path(plan_dir) / name, outcome.solution.plan_text())
        if output is not None:
            files.write_csv(output, COLUMNS, (result.row() for result in results))
    return results
