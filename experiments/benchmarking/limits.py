"""The measurements that have no peer: padding, waiting, start-up, compilations and growth with size."""

from __future__ import annotations

import contextlib
import functools
import os
import pathlib
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
import psutil

from gnnattn import generators, pddl
from gnnattn.data.examples import make_examples
from gnnattn.data.signature import Signature
from gnnattn.data.state import State
from gnnattn.experiments.benchmarking import stepping, successors
from gnnattn.experiments.benchmarking.speed import Measure, medians, milliseconds
from gnnattn.inference.predictor import Predictor, predict
from gnnattn.models import presets
from gnnattn.models.model import Model
from gnnattn.planning.task import Task, load_task
from gnnattn.runtime import accelerators
from gnnattn.runtime.workers import Worker
from gnnattn.search.base import Budget, Stopped
from gnnattn.search.table import SEARCHES
from gnnattn.teaching import dataset
from gnnattn.training import objective
from gnnattn.training.pipeline import train
from gnnattn.training.settings import Settings

_TRAINING_STEPS = 600
_PRACTICE_STEPS = 3000
_EVALUATIONS = 2000
_TIMED_STEPS = 160


def measure_all(backend: str = "auto", cores: Sequence[int] = ()) -> Iterator[Measure]:
    """With two `cores`, it also compares training on both with training on one."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        if len(cores) > 1:
            yield _experience(folder, cores)
        problems = generators.generate("blocks", [3, 4, 5, 6], 4, folder / "train")
        (large,) = generators.generate("blocks", [400], 1, folder / "large")
        domain = folder / "train" / "domain.pddl"
        data = folder / "data"
        yield Measure("successors_400_objects", successors.per_second(load_task(domain, large)), "a second")
        for preset in ("attention", "default"):
            work = folder / preset
            options = {"steps": _TRAINING_STEPS, "validations": 1, "dataset": data, "progress_bar": False}
            options["backend"] = backend
            model = train(domain, problems, work, preset=preset, **options)  # type: ignore[arg-type]
            yield from _batches(preset, model, work, backend)
            yield Measure(f"{preset}_cold_plan", _cold_plan(work, domain, problems[-1], backend), "s")
            yield Measure(f"{preset}_compilations_400_objects", _compilations(model, domain, large), "compilations")
    for family, size in (("blocks", 400), ("gripper", 400), ("visitall", 900)):
        yield Measure(f"attention_over_max_{family}_{size}", _attention_over_max(family, size, backend), "times")
    for preset in ("attention", "rgnn_residual"):
        for atoms in (1_000, 10_000, 100_000):
            with Worker(accelerators.for_one_worker()) as worker:
                time_ms, megabytes = worker.call(functools.partial(_one_large_state, preset, atoms, backend))
            yield Measure(f"{preset}_time_{atoms}_atoms", time_ms, "ms")
            yield Measure(f"{preset}_peak_memory_{atoms}_atoms", megabytes, "MB")


def _batches(preset: str, model: Model, work: pathlib.Path, backend: str) -> Iterator[Measure]:
    """Padding on JAX for problems of mixed sizes, and the share of a step that building its batch takes."""
    terms = objective.parse("auto", model.config)
    labels, _ = dataset.read_labels(work / "labels" / "0.safetensors")
    successors = objective.needs_successors(terms, model.config)
    examples = make_examples(model.encoding, labels, successors=successors, dead_ends=model.config.dead_end_head)
    stepper = stepping.Stepper(model, examples, terms, Settings(backend=backend))
    stepper.take(stepper.draw()).block_until_ready()
    padding = []
    building = 0.0
    whole = 0.0
    for _ in range(_TIMED_STEPS // stepper.steps_per_call):
        started = time.perf_counter()
        stretch = jax.block_until_ready(stepper.draw())
        building += time.perf_counter() - started
        stepper.take(stretch).block_until_ready()
        whole += time.perf_counter() - started
        padding.append(stepping.padding(stretch, model.config.rounds))
    yield Measure(f"{preset}_padding", 100 * statistics.mean(padding), "%")
    yield Measure(f"{preset}_waiting_for_batches", 100 * building / whole, "%")


def _experience(folder: pathlib.Path, cores: Sequence[int]) -> Measure:
    """How much faster two cores are than one at the same rounds, and so at gathering the same experience."""
    problems = generators.generate("blocks", range(10, 31, 2), 2, folder / "practice")
    seconds = []
    for count in (1, 2):
        with Worker() as worker:
            seconds.append(worker.call(functools.partial(_seconds_of_rounds, problems, cores[:count])))
    return Measure("experience_two_cores_over_one", seconds[0] / seconds[1], "times")


def _seconds_of_rounds(problems: list[pathlib.Path], cores: Sequence[int]) -> float:
    """Between the first validation and the third of four, which leaves out compiling and the last round."""
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, cores)
    times: list[float] = []
    options: dict = {"steps": _PRACTICE_STEPS, "validations": 4, "max_states": 1, "progress_bar": False}
    train(problems[0].with_name("domain.pddl"), problems, on_best=lambda _: times.append(time.monotonic()), **options)
    return times[2] - times[0]


def _cold_plan(model: pathlib.Path, domain: pathlib.Path, problem: pathlib.Path, backend: str) -> float:
    command = [sys.executable, "-m", "gnnattn.experiments.cli", "plan", f"--model={model}", f"--domain={domain}"]
    command += [f"--problem={problem}", f"--plan_file={model.parent / 'plan'}", f"--backend={backend}"]
    environment = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    run = functools.partial(subprocess.run, command, env=environment, check=True, capture_output=True)
    return statistics.median(milliseconds(run) for _ in range(3)) / 1e3


def _compilations(model: Model, domain: pathlib.Path, problem: pathlib.Path) -> int:
    """The shapes that the model's default search needs on JAX, until it ends or has had its evaluations."""
    predictor = Predictor(model, backend="jax")
    task = load_task(domain, problem)
    with contextlib.suppress(Stopped):
        SEARCHES["auto"](task, predictor.guide(task, Budget(max_evaluations=_EVALUATIONS)))
    return len(predictor.network.shapes.layouts)  # type: ignore[attr-defined]


def _attention_over_max(family: str, size: int, backend: str) -> float:
    """A cold step of search with `default` under the `attention` preset's aggregation, over one with the maximum."""
    domain = pddl.parse_domain(generators.domain_text(family), family)
    task = Task(domain, pddl.parse_problem(generators.problem_text(family, size, 0), domain, family))
    signature = Signature.from_domain(domain, [task.problem])
    state = task.initial_state

    def step(aggregation: str) -> Callable[[], object]:
        config = presets.preset("default", aggregation=aggregation, key_width=presets.PRESETS["attention"].key_width)
        guide = Predictor(Model.initial(config, signature), backend=backend).guide(task)
        return lambda: guide.advice(state, task.actions(state, prune=True))

    with_attention, with_max = medians([step("attention"), step("max")], turns=5)
    return with_attention / with_max


def _one_large_state(preset: str, atoms: int, backend: str) -> tuple[float, float]:
    """The time of `predict` on a square grid with about this many atoms, and the whole process's peak memory."""
    side = round((atoms / 4) ** 0.5)
    cells = np.arange(side * side).reshape(side, side)
    steps = np.concatenate([np.stack([grid[:-1], grid[1:]], -1).reshape(-1, 2) for grid in (cells, cells.T)])
    signature = Signature.of({"adjacent": 2, "at": 1})
    true = {"adjacent": np.concatenate([steps, steps[:, ::-1]]), "at": np.array([0])}
    state = State.from_arrays(signature, cells.size, true, goal={"at": [cells.size - 1]})
    model = Model.initial(presets.preset(preset, rounds=30), signature)
    times = [milliseconds(lambda: predict(model, [state], backend=backend)) for _ in range(1 + max(3, 30_000 // atoms))]
    return statistics.median(times[1:]), _peak_megabytes()


def _peak_megabytes() -> float:
    if sys.platform == "linux":  # There `getrusage` would report the parent's peak too.
        return int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
