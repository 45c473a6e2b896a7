"""`train`: the one function behind the binary, the notebook and the tests."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable
from typing import Any

import jax
import optax

from gnnattn.labelling.dataset import Dataset
from gnnattn.models.config import Config, describe
from gnnattn.models.loading import load_model
from gnnattn.models.model import Model
from gnnattn.runtime import workdir as workdir_lib
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import Worker
from gnnattn.training import assessment, devices, objective, recipe
from gnnattn.training import inputs as inputs_lib
from gnnattn.training.course import Course
from gnnattn.training.inputs import Problems
from gnnattn.training.loop import Run
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner
from gnnattn.training.stopwatch import Stopwatch
from gnnattn.training.timetable import Timetable

_log = logging.getLogger("gnnattn")


def train(
    domain: PathLike,
    problems: Problems,
    workdir: PathLike | None = None,
    *,
    preset: str | Config | None = None,
    validation: Problems | None = None,
    dataset: PathLike | None = None,
    plans: PathLike | None = None,
    init: Model | PathLike | None = None,
    loss: objective.Losses = "auto",
    optimizer: optax.GradientTransformation | None = None,
    progress_bar: bool = True,
    started: float | None = None,
    on_best: Callable[[Model], None] | None = None,
    **options: Any,
) -> Model:
    """Labels small problems, trains a model on them, and returns the best one by validation.

    Args:
      problems: files, folders or globs.
      workdir: gets model.safetensors, metrics.jsonl, flags.txt, labels and checkpoints. The same call resumes a run.
        It may be in a bucket, as in `gs://bucket/run`.
      preset: a preset's name, or a configuration. By default that of `init`, or else `default`.
      validation: by default the largest tenth of `problems`, or a tenth of the states if there is only one.
      dataset: a folder of labels to use and add to, as made by `label`.
      plans: a folder of plans to learn from too, each named after its problem.
      init: the model to start from, or anything that `load_model` takes.
      loss: names with weights, such as "ranking,regression:0.2"; a function `loss(outputs, targets)` that returns a
        number for each state, or one for the batch; or a list of names and functions, or a mapping of them to weights.
      optimizer: any optax transformation, in place of AdamW and its schedule. It sees the parameters by name.
      started: when `max_minutes` began, on `time.monotonic`'s clock; by default, now.
      on_best: is given the best model so far after each validation.
      **options: fields of `Settings`, and fields of `Config` to change in the preset.
    """
    started = time.monotonic() if started is None else started
    first = init if init is None or isinstance(init, Model) else load_model(init)
    own = {field.name: options.pop(field.name) for field in dataclasses.fields(Settings) if field.name in options}
    if workdir is None and jax.process_count() > 1:
        raise InputError("workdir: several processes need a work folder that they all see")

    with Stopwatch() as watch, Worker() as worker, contextlib.ExitStack() as stack:
        folder = stack.enter_context(workdir_lib.opened(workdir))
        recorded = folder.recorded() or {}
        config = recipe.configuration(preset, first, options, recorded)
        terms = objective.parse(loss, config)
        settings = recipe.resolved(Settings(loss=objective.describe(loss), **own), config, optimizer, recorded)
        timetable = Timetable(settings, started)
        limits = {"seconds": timetable.reading_seconds, "megabytes": settings.memory_limit}
        inputs = inputs_lib.read(worker, domain, problems, validation, plans, recorded=recorded, **limits)
        model = recipe.first_model(config, inputs, first, settings.seed)
        native = recipe.runs_natively(config, settings)
        learner = Learner(config, model.signature, terms, settings.weight_decay, optimizer, native)
        course = Course(inputs, learner, settings, folder, timetable, worker)
        with devices.on_writer() as writing:
            if writing:
                fields = {**describe(config), **dataclasses.asdict(settings)}
                given: dict[str, Any] = {"domain": domain, "problems": problems, "validation": validation}
                given |= {"dataset": dataset, "plans": plans, "init": None if init is first else init}
                fingerprint = {**inputs.fingerprint, **fields, **recipe.fingerprint(first, optimizer, model)}
                stack.enter_context(folder.claim(fingerprint, recipe.flagfile({**given, **fields}, config)))
                course.label(Dataset(dataset, inputs.domain) if dataset else None)
        run = Run(model, learner, settings, folder, timetable, watch)
        if run.finished:
            _log.info(f"{folder} already holds this run, finished; nothing was trained or overwritten")
            if devices.is_writer() and not folder.model.exists():
                run.best_model().save(folder.model)
            return run.best_model()
        model = run.train(course, progress_bar=progress_bar, on_best=on_best)
        if devices.is_writer():
            _log.info(assessment.of(run.metrics, course.labelled_states))
    if devices.is_writer():
        parts = (
            f"{name} {seconds:.1f} s" for name, seconds in {**course.seconds, "compiling": watch.compiling}.items()
        )
        _log.info(f"trained to step {run.step} in {time.monotonic() - started:.0f} s, of which {', '.join(parts)}")
    return model
