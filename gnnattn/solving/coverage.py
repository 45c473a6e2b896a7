"""Solving many problems, with a worker process on each core. The caller's process does not load JAX."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import pathlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gnnattn import pddl
from gnnattn.runtime import accelerators, cores, csv_files, outputs, signals
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import MEMORY_LIMIT
from gnnattn.solving import plan_dirs
from gnnattn.solving.solver import COLUMNS, Interrupted, Outcome, Solver, fetched

if TYPE_CHECKING:
    from gnnattn.models.model import Model

_log = logging.getLogger("gnnattn")


def evaluate(
    model: Model | PathLike | None,
    domain: PathLike,
    problems: PathLike | Sequence[PathLike],
    *,
    output: PathLike | None = None,
    plan_dir: PathLike | None = None,
    time_limit: float = 60.0,
    memory_limit: float = MEMORY_LIMIT,
    fresh: bool = False,
    processes: int | None = None,
    **options: Any,
) -> list[Outcome]:
    """Solves each problem. One that is unreadable, crashes, hangs or is too large costs its own row, which says why.

    On Ctrl-C or SIGTERM, the plans that have been found and their rows are written first.

    Args:
      model: a model, or anything that `load_model` takes. With None, each problem learns one for itself.
      domain: the domain's file.
      problems: files, folders or globs.
      output: a CSV file, which gets its row after each problem. The rows are in the order of the problems.
      plan_dir: a folder for the plans, each named after its problem. A file of that name that is no plan for the
        problem is renamed to NAME.old.
      time_limit: seconds for each problem. They cover reading it and the domain, checking the model, and compiling.
      memory_limit: megabytes for each problem.
      fresh: give each problem a new process with no compilation cache, and count its start, as benchmarks should.
      processes: how many problems to solve at once; by default one on each core.
      **options: passed to `solve`.
    """
    if processes is not None and not (isinstance(processes, int) and processes >= 1):
        raise InputError(f"processes={processes}: expected a whole number of at least 1")
    if options.get("save_model") is not None:
        raise InputError("save_model: each problem learns a model of its own, so only `solve` and `plan` can keep it")
    paths = pddl.find_problems(problems)
    plan_files = {} if plan_dir is None else plan_dirs.files_for(plan_dir, paths)
    _check_outputs(output, plan_files, [domain, *paths, *([model] if isinstance(model, str | os.PathLike) else [])])
    limits: dict[str, Any] = {"time_limit": time_limit, "memory_limit": memory_limit}
    new_solver = functools.partial(Solver, fetched(model), domain, fresh=fresh, **limits, **options)
    environments = _environments(min(processes or cores.count(), len(paths)), options.get("backend"))
    table = contextlib.nullcontext(None) if output is None else csv_files.growing(output, COLUMNS)
    with signals.terminating_as_on_ctrl_c(), table as add_row:
        run = _Evaluation(paths, plan_files, new_solver, functools.partial(plan_dirs.Keeper, domain, **limits), add_row)
        cores.in_threads(run.work, range(len(paths)), environments, run.interruptions)
    return [run.outcomes[place] for place in range(len(paths))]


def _check_outputs(
    output: PathLike | None, plan_files: Mapping[pathlib.Path, pathlib.Path], inputs: Sequence[PathLike]
) -> None:
    if output is not None:
        outputs.check(output, *inputs)
    for path, plan_file in plan_files.items():
        outputs.check(plan_file, *inputs)
        if output is not None and os.path.realpath(output) == os.path.realpath(plan_file):
            raise InputError(f"{output}: this is also the name of the plan for {path}; choose another")


def _environments(processes: int, backend: str | None) -> list[dict[str, str]]:
    """A search asks about one state at a time, so it gets an accelerator only if JAX is asked for by name."""
    if backend != "jax":
        return [{} for _ in range(processes)]
    if processes == 1:
        return [accelerators.for_one_worker()]
    return accelerators.environments(processes)


class _Evaluation:
    """What the threads of `evaluate` do. Each has a solver, and writes the results of the problems that it takes."""

    def __init__(
        self,
        paths: Sequence[pathlib.Path],
        plan_files: Mapping[pathlib.Path, pathlib.Path],
        new_solver: Callable[..., Solver],
        new_keeper: Callable[[], plan_dirs.Keeper],
        add_row: csv_files.Adder | None,
    ) -> None:
        self._paths = paths
        self._plan_files = plan_files
        self._new_solver = new_solver
        self._new_keeper = new_keeper
        self._add_row = add_row
        self._writing = threading.Lock()
        self.interruptions = cores.Interruptions()
        self.outcomes: dict[int, Outcome] = {}

    def work(self, places: Iterator[int], environment: Mapping[str, str]) -> None:
        solver = self._new_solver(environment=environment)
        with solver, self._new_keeper() as keeper, self.interruptions.reaching(solver):
            for place in places:
                path = self._paths[place]
                on_plan = functools.partial(keeper.write_early, self._plan_files[path]) if self._plan_files else None
                try:
                    outcome: Outcome | None = solver.solve(path, on_plan)
                except Interrupted as interrupted:
                    outcome = interrupted.outcome
                if outcome:
                    self._record(place, outcome, keeper)

    def _record(self, place: int, outcome: Outcome, keeper: plan_dirs.Keeper) -> None:
        path = self._paths[place]
        _log.info(f"{outcome.problem}: {outcome.solution.summary()}")
        if self._plan_files:
            keeper.update(self._plan_files[path], path, outcome.solution)
        with self._writing:
            self.outcomes[place] = outcome
            if self._add_row:
                self._add_row(outcome.row(), place)
