"""What a `Solver` runs in its worker process. Importing this loads no more than the caller needs."""

from __future__ import annotations

import importlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gnnattn import native, pddl
from gnnattn.pddl import writer
from gnnattn.pddl.syntax import Domain
from gnnattn.plans.solution import Solution
from gnnattn.runtime import csv_files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

if TYPE_CHECKING:
    from gnnattn.models.model import Model
    from gnnattn.planning.task import Task


class Job(NamedTuple):
    """What all of a solver's problems share. `options` has keywords of `solve`."""

    model: Model | PathLike | None
    domain_text: str
    domain_file: str
    options: Mapping[str, Any]


class Reading(NamedTuple):
    """What the caller knows of a problem even if its search has to be stopped.

    Attributes:
      objects: how many it has.
      backend: what runs the given model, if there is one.
      is_classical: whether a planner without numeric fluents can take it.
    """

    objects: int
    backend: str | None
    is_classical: bool


_read: tuple[Model | None, Task] | None = None  # Between the two calls that a problem takes.


def start(job: Job) -> None:
    """Imports what a search needs, and reads no input."""
    importlib.import_module("gnnattn.solving.in_process")
    if job.options.get("backend") == "jax" or not native.load("_network"):
        importlib.import_module("gnnattn.models.network")


def read(job: Job, path: PathLike) -> Reading | Solution:
    """Reads a problem for the next call. A bad problem gives a solution, and a bad model or domain raises."""
    from gnnattn.planning.task import Task

    global _read
    domain = pddl.parse_domain(job.domain_text, job.domain_file)
    model, backend = _load(job, domain)
    try:
        task = Task(domain, pddl.read_problem(path, domain))
    except InputError as error:
        return Solution("bad_input", detail=str(error))
    _read = (model, task)
    return Reading(len(task.instance.objects), backend, writer.is_classical(domain, task.problem))


def solve(job: Job, deadline: float, on_progress: Callable[[Solution], None]) -> Solution:
    from gnnattn.solving import in_process

    model, task = _take()
    return in_process.solve(model, task, time_limit=deadline - time.monotonic(), on_progress=on_progress, **job.options)


def check(steps: Sequence[str]) -> Solution:
    """Checks a plan whose search was stopped before it could do so."""
    from gnnattn.plans import checking, named_steps

    _, task = _take()
    return checking.checked(task, named_steps.actions(task, steps, task.source))


def trace(job: Job, steps: Sequence[str]) -> str:
    """The trace of a path, as the text of a CSV file."""
    from gnnattn.solving import in_process, tracing

    model, task = _take()
    assert model, "a trace needs a model"
    options = {name: job.options[name] for name in ("seed", "backend", "rounds") if name in job.options}
    if job.options.get("untrained"):
        model = in_process.untrained_twin(model, options.get("seed", 0))
    rows = tracing.trace(model, task, steps, **options)
    return csv_files.text(tracing.TraceStep._fields, (row._asdict() for row in rows))


def _take() -> tuple[Model | None, Task]:
    global _read
    assert _read
    taken = _read
    _read = None
    return taken


def _load(job: Job, domain: Domain) -> tuple[Model | None, str | None]:
    """The model, checked, and its back end."""
    from gnnattn.inference import predictor
    from gnnattn.models import loading, packing
    from gnnattn.models import model as model_lib
    from gnnattn.solving import in_process

    search = job.options.get("search")
    in_process.check_search(search)
    if job.model is None:
        return None, None
    model = job.model if isinstance(job.model, model_lib.Model) else loading.read_model(job.model)
    try:
        backend = predictor.backend_for(model, job.options.get("backend", "auto"))
        if backend == "native":
            packing.check_parameters(model.config, model.signature, model.params)
        else:
            model_lib.check_parameters(model)
        in_process.check(model, domain, search)
    except InputError as error:
        raise error if model is job.model else InputError(f"{job.model}: {error}") from None
    return model, backend
