"""`train`: the one function behind the binary, the notebook and the tests."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import jax
import optax
import tqdm

from gnnattn.models.config import Config, describe
from gnnattn.models.loading import load_model
from gnnattn.models.model import Model
from gnnattn.runtime import options as options_lib
from gnnattn.runtime import workdir as workdir_lib
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.signals import StopRequests
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.teaching.dataset import Dataset
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.sizes import resizing
from gnnattn.training import assessment, devices, first_labels, loop, objective, recipe
from gnnattn.training import inputs as inputs_lib
from gnnattn.training import practice as practice_lib
from gnnattn.training import survey as survey_lib
from gnnattn.training.inputs import Inputs, Problems
from gnnattn.training.monitor import Monitor
from gnnattn.training.replay import Replay
from gnnattn.training.run import Run
from gnnattn.training.settings import Settings

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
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
    keep_labels: bool = True,
    **options: Any,
) -> Model:
    """Trains a model on some problems, by acting, labelling and learning in rounds.

    Args:
      domain: the domain file.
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
      optimizer: any optax transformation, in place of SOAP and its schedule. It sees the parameters by name.
      progress_bar: whether to show one.
      started: when `max_minutes` began, on `time.monotonic`'s clock; by default, now.
      on_best: is given the model so far after each validation.
      keep_labels: leave the replay buffer's labels in the work folder when the run ends, so that it can go on.
      **options: fields of `Settings`, and fields of `Config` to change in the preset.
    """
    started = time.monotonic() if started is None else started
    first = init if init is None or isinstance(init, Model) else load_model(init)
    own, changes = options_lib.split(options, Settings)
    if workdir is None and jax.process_count() > 1:
        raise InputError("workdir: several processes need a work folder that they all see")

    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(workdir_lib.opened(workdir))
        recorded = folder.recorded() or {}
        config = recipe.configuration(preset, first, changes, recorded)
        terms = objective.parse(loss, config)
        settings = recipe.resolved(Settings(loss=objective.describe(loss), **own), config, optimizer, recorded)
        with Worker() as worker:
            limits = {"seconds": recipe.reading_seconds(settings), "megabytes": settings.memory_limit}
            inputs = inputs_lib.read(worker, domain, problems, validation, plans, recorded=recorded, **limits)
            model = recipe.first_model(config, inputs, first, settings.seed, recorded)
            learner = recipe.learner(model, settings, terms, optimizer)
            with devices.on_writer() as writing:
                if writing:
                    fields = {**describe(config), **dataclasses.asdict(settings)}
                    given: dict[str, Any] = {"domain": domain, "problems": problems, "validation": validation}
                    given |= {"dataset": dataset, "plans": plans, "init": None if init is first else init}
                    fingerprint = {**inputs.fingerprint, **fields, **recipe.fingerprint(first, optimizer, model)}
                    stack.enter_context(folder.claim(fingerprint, recipe.flagfile({**given, **fields}, config)))
                    if not folder.phase_labels(0).exists():
                        stored = Dataset(dataset, inputs.domain) if dataset else None
                        deadline = started + 60 * (settings.max_minutes or math.inf)
                        first_labels.write(worker, inputs, settings, stored, folder, deadline)
            smaller = _smaller_problems(worker, inputs, settings)
            practised = [*smaller, *inputs.training]
            survey = survey_lib.take(worker, model, inputs.domain, practised, settings.memory_limit)
        curriculum = recipe.first_curriculum(practised, len(smaller), settings)
        run = Run(model, learner, settings, folder, curriculum, recorded.get("max_minutes"))
        if finished := run.finished_model():
            _log.info(f"{folder} already holds this run, finished; nothing was trained")
            return finished
        if devices.is_writer() and (run.record.step or folder.metrics.exists()):
            _log.info(f"resuming from step {run.record.step}" + ("" if run.record.step else ": there is no checkpoint"))
        replay = Replay(learner, folder, settings.replay_rounds, run.record.round, hold_out=not inputs.held_out)
        if run.was_extended and run.curriculum.spent and not replay.rounds:
            _log.warning(f"warning: {folder} did not keep its replay buffer, so the run goes on with an empty one")
            run.record.is_repeatable = False
        practice = None
        if settings.practice or (settings.practice is None and not replay.first):
            practice = stack.enter_context(practice_lib.opened(run, replay, inputs.domain, practised, survey))
        hidden = not (progress_bar and devices.is_writer())
        bar = stack.enter_context(tqdm.tqdm(total=1.0, desc="training", bar_format=_BAR, disable=hidden, mininterval=1))
        validator = stack.enter_context(practice_lib.pool(inputs.domain, settings, 1, survey))
        requests = stack.enter_context(StopRequests())
        begun = started - run.record.seconds
        monitor = Monitor(run, replay, inputs, folder, validator, requests, bar, begun, on_best, keep_labels)
        for _ in loop.rounds(run, replay, practice, monitor):
            pass
    if devices.is_writer():
        _log.info(assessment.advice(run.record.metrics[-1]))
        seconds = time.monotonic() - started
        _log.info(f"trained to step {run.record.step} in {seconds:.0f} s{assessment.repetition(run.record, settings)}")
    return run.model()


def _smaller_problems(worker: Worker, inputs: Inputs, settings: Settings) -> list[Outline]:
    """Versions of the smallest training problem. A resumed run derives the same ones again."""
    if settings.practice is False:
        return []
    smallest = inputs.training[0]
    derive = functools.partial(resizing.smaller_outlines, inputs.domain, smallest, settings, settings.seed)
    try:
        return worker.call(derive, megabytes=settings.memory_limit)
    except WorkerFailed as failure:
        advice = "with --smaller_problems=0, in a new work folder, it is not tried"
        raise InputError(f"{smallest.source}: deriving smaller problems stopped: {failure}; {advice}") from None
