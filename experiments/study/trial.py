"""One run of a sweep, as a worker process does it: train, then measure."""

from __future__ import annotations

import dataclasses
import functools
import math
import pathlib
from collections.abc import Callable, Mapping
from typing import Any

from gnnattn.experiments.study import lockstep, measures, rows, teacher
from gnnattn.experiments.study.design import TestLimits, Variant, labelled_parts
from gnnattn.experiments.study.materials import Materials
from gnnattn.experiments.study.rows import Row
from gnnattn.experiments.study.stopwatch import Stopwatch
from gnnattn.experiments.study.student import Student
from gnnattn.inference.predictor import Predictor, backend_for
from gnnattn.models.loading import load_model, own_functions
from gnnattn.models.model import Model
from gnnattn.runtime.errors import InputError, TrainingStopped
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.training import recipe
from gnnattn.training.pipeline import train
from gnnattn.training.settings import Settings


def run_each(
    materials: Materials,
    variant: Variant,
    runs: Mapping[pathlib.Path, Settings],
    test: TestLimits | None,
    has_teacher: bool,
) -> list[Row]:
    """The measures of a run for each folder. Without `test` it is one for tuning, which sees no test problem.

    Several take their steps together, and each is charged an equal share of the time.
    """
    run = functools.partial(_unless_diverged, _as_student if has_teacher else _as_learner)
    work = [functools.partial(run, materials, variant, own, folder, test) for folder, own in runs.items()]
    if len(work) == 1:
        return [work[0]()]
    results = [future.result() for future in lockstep.together(work)]
    return [{name: x / len(work) if name.endswith("_seconds") else x for name, x in row.items()} for row in results]


def _unless_diverged(run: Callable[..., Row], *arguments: Any) -> Row:
    try:
        return {"status": rows.DONE, **run(*arguments)}
    except TrainingStopped as stopped:
        if stopped.by_signal:
            raise
        return {"status": "diverged", "detail": stopped.cause}


def _times(training: Stopwatch) -> Row:
    seconds = training.seconds - training.compiling  # Only the first of a variant's runs pays for compiling.
    cpu_seconds = training.cpu_seconds * seconds / training.seconds
    return {"train_seconds": seconds, "train_cpu_seconds": cpu_seconds, "compile_seconds": training.compiling}


def _backends(model: Model, settings: Settings) -> Row:
    is_native = recipe.runs_natively(model.config, settings)
    return {"train_backend": "native" if is_native else "jax", "test_backend": backend_for(model, settings.backend)}


def _as_student(
    materials: Materials, variant: Variant, settings: Settings, folder: pathlib.Path, test: TestLimits | None
) -> Row:
    student = Student(teacher.folder_of(materials), variant, settings, folder)
    with Stopwatch() as training:
        model, lines = student.learn()
    row: Row = {"parameters": model.num_parameters, **rows.curve(lines), **_times(training)}
    row.update(_backends(model, student.settings))
    predictor = Predictor(model, backend=settings.backend, tighten=False)
    race = functools.partial(measures.racing, predictor, materials.domain)
    if test:
        with Stopwatch() as testing:
            row.update(race(teacher.plan_lengths(materials, "test")))
        row.update(test_optimal=[math.nan] * row["problems"], test_seconds=testing.seconds - testing.compiling)
    progress = race(teacher.plan_lengths(materials, "validation"))["progress"]
    return row | {"validation_progress": progress, "validation_rank": [progress]}


def _as_learner(
    materials: Materials, variant: Variant, settings: Settings, folder: pathlib.Path, test: TestLimits | None
) -> Row:
    labelled = {part: materials.labelled(part) for part in labelled_parts(test)} if materials.limits else {}
    problems = [problem.source for problem in materials.problems["train"]]
    if labelled and not (problems := [result.problem for result in labelled["train"] if result.labels]):
        raise InputError(f"no training problem has labels ({labelled['train'][0].detail}); see [labels]")
    earlier = {step: folder / f"step-{step}.safetensors" for step in variant.test_at if test}

    def keep(model: Model) -> None:
        if path := earlier.get(int(rows.metrics(folder)[-1]["step"])):
            model.save(path)

    resumed = WorkFolder(folder).checkpoints.exists()
    with Stopwatch() as training:
        model = train(
            materials.domain.source,
            problems,
            folder,
            preset=variant.config,
            validation=[problem.source for problem in materials.problems["validation"]],
            dataset=materials.folder if labelled else None,
            progress_bar=False,
            on_best=keep,
            **dataclasses.asdict(settings) | variant.objects,
        )
    lines = rows.metrics(folder)
    common: Row = {"parameters": model.num_parameters}
    common.update(_backends(model, recipe.resolved(settings, model.config, variant.objects.get("optimizer"), {})))
    row = common | rows.curve(lines)
    row["validation_rank"] = lines[-1].get("validation_solved", 0), -lines[-1].get("validation_cost", 0.0)
    if not resumed:  # A resumed run's time would be only that of its last part.
        row.update(_times(training))
    for part, results in labelled.items():
        if test or part == "validation":
            sets = [found for result in results for found in result.labels]
            row.update(measures.errors(model, part, sets, sample=part == "test"))
    if not test:
        return row

    tests = [problem.source for problem in materials.problems["test"]]
    known = [result.initial_cost for result in labelled["test"]] if test.labels else [None] * len(tests)
    optimal = [math.nan if cost is None else cost for cost in known]

    def tested(model: Model) -> Row:
        with Stopwatch() as testing:
            plans = measures.planning(model, materials.domain, tests, test, settings.backend)
        return plans | {"test_optimal": optimal, "test_seconds": testing.seconds - testing.compiling}

    row.update(tested(model))
    row["earlier"] = [
        common | {"steps": step} | tested(load_model(path, custom=own_functions(model.config)))
        for step, path in earlier.items()
        if path.exists()  # The clock may have stopped the run before.
    ]
    return row
