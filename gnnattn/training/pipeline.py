"""`train`: the one function behind the binary, the notebook and the tests."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import os
import pathlib
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from gnnattn import pddl
from gnnattn.data.examples import Examples, make_examples
from gnnattn.data.signature import Signature
from gnnattn.labelling import curriculum, downward
from gnnattn.labelling import dataset as dataset_lib
from gnnattn.labelling.labels import Labels
from gnnattn.models import model as model_lib
from gnnattn.models import presets
from gnnattn.models.config import Config, describe
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.runtime import workdir as workdir_lib
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.training import dagger, devices, objective
from gnnattn.training.loop import Hooks, Run, Verdict
from gnnattn.training.settings import DEFAULT_STEPS, Settings
from gnnattn.training.step import Learner
from gnnattn.training.validation import Validator

Problems = PathLike | Sequence[PathLike]
# Shares of `max_minutes`.
_LABELLING, _PRACTICE, _VALIDATION = 0.15, 0.25, 0.1
_log = logging.getLogger("gnnattn")


def train(
    domain: PathLike,
    problems: Problems,
    workdir: PathLike | None = None,
    *,
    preset: str | Config = "default",
    validation: Problems | None = None,
    dataset: PathLike | None = None,
    progress_bar: bool = True,
    started: float | None = None,
    **options: Any,
) -> Model:
    """Labels small problems, trains a model on them, and returns the best one by validation.

    Args:
      problems: files, folders or globs.
      workdir: gets model.safetensors, metrics.jsonl, flags.txt, labels and checkpoints. The same call resumes a run.
      preset: a preset's name, or a configuration.
      validation: by default the largest tenth of `problems`, or a tenth of the states if there is only one.
      dataset: a folder of labels to use and add to, as made by `label`.
      started: when `max_minutes` began, on `time.monotonic`'s clock; by default, now.
      **options: fields of `Settings`, and fields of `Config` to change in the preset.
    """
    started = time.monotonic() if started is None else started
    own = {field.name for field in dataclasses.fields(Settings)}
    config = preset if isinstance(preset, Config) else presets.preset(preset)
    config = config.replace(**{name: value for name, value in options.items() if name not in own})
    settings = Settings(**{name: value for name, value in options.items() if name in own})
    parsed = pddl.read_domain(domain)
    training, held_out = _read(parsed, problems), _read(parsed, validation) if validation else []
    inputs = {"domain": [parsed.source], "problems": [p.source for p in training]}
    inputs["validation"] = [problem.source for problem in held_out]
    if not validation and len(training) > 1:
        training, held_out = curriculum.hold_out(training)

    with contextlib.ExitStack() as stack:
        if workdir is None and jax.process_count() > 1:
            raise InputError("workdir: several processes need a work folder that they all see")
        folder = pathlib.Path(workdir if workdir is not None else stack.enter_context(tempfile.TemporaryDirectory()))
        settings = _resolved(settings, config, workdir_lib.recorded(folder) or {})
        devices.Placement(settings.shards or 1)  # Refuses a bad --shards before the folder is tied to it.
        signature = Signature.from_domain(parsed, [*training, *held_out])
        terms = objective.parse(settings.loss, config)
        learner = Learner(config, signature, terms, settings.weight_decay)
        fields = {**describe(config), **dataclasses.asdict(settings)}
        course = _Course(parsed, training, held_out, learner, settings, folder)
        with devices.on_writer() as writing:
            if writing:
                hashes = {name: f"PDDL with the hash {dataset_lib.digest(*paths)}" for name, paths in inputs.items()}
                given = {"domain": domain, "problems": problems, "validation": validation, "dataset": dataset}
                flags = _flagfile({**given, **fields})
                stack.enter_context(workdir_lib.claim(folder, {**hashes, **fields}, flags))
                course.label(dataset_lib.Dataset(dataset, parsed) if dataset else None)
        run = Run(Model.initial(config, signature, settings.seed), learner, settings, folder, started)
        if run.finished:
            _log.info(f"{folder} already holds this run, finished; nothing was trained or overwritten")
            if devices.is_writer() and not (folder / model_lib.FILE_NAME).exists():
                run.best_model().save(folder / model_lib.FILE_NAME)
        return run.train(
            Hooks(course.examples, course.review, course.practice_seconds),
            progress_bar=progress_bar and not run.finished,
        )


def _read(domain: Domain, problems: Problems) -> list[Problem]:
    return sorted((pddl.read_problem(path, domain) for path in pddl.find_problems(problems)), key=curriculum.size)


def _resolved(settings: Settings, config: Config, recorded: dict[str, Any]) -> Settings:
    """Fills in the defaults that depend on the model. Those that depend on the machine stay as the run began."""
    wants_planner = config.action_head if settings.planner is None else settings.planner
    if wants_planner and not downward.driver():
        _log.warning(downward.MISSING)
    planner = wants_planner and downward.driver() is not None
    planner = recorded.get("planner", planner) if settings.planner is None else planner
    if settings.practice and not config.action_head:
        raise InputError("--practice needs --action_head: it follows the action head's policy")
    defaults = {
        "steps": None if settings.max_minutes else DEFAULT_STEPS,
        "shards": recorded.get("shards", jax.device_count()),
        "practice": config.action_head,
        "max_states": 20_000 if planner else 100_000,
    }
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return dataclasses.replace(settings, planner=planner, **unset)


def _flagfile(fields: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        return ",".join(map(os.fspath, value)) if isinstance(value, list | tuple) else str(value)

    return "".join(f"--{name}={text(value)}\n" for name, value in fields.items() if value is not None)


@dataclasses.dataclass
class _Course:
    """A run's data. Labels go through files in the work folder, so a resumed run and other processes see the same."""

    domain: Domain
    problems: list[Problem]
    held_out: list[Problem]
    learner: Learner
    settings: Settings
    folder: pathlib.Path
    _cached: dict[tuple[pathlib.Path, ...], tuple[list[Labels], Examples]] = dataclasses.field(default_factory=dict)
    _validator: Validator | None = None

    def _seconds(self, share: float) -> float:
        return 60 * share * self.settings.max_minutes if self.settings.max_minutes else math.inf

    @property
    def practice_seconds(self) -> float:
        timed = self.settings.practice and self.settings.max_minutes
        return self._seconds(_PRACTICE / max(1, self.settings.validations - 1)) if timed else 0.0

    def _path(self, name: object) -> pathlib.Path:
        return self.folder / "labels" / f"{name}.safetensors"

    def label(self, dataset: dataset_lib.Dataset | None) -> None:
        if self._path(0).exists():
            return
        started, seconds = time.monotonic(), self._seconds(_LABELLING)
        results = curriculum.label_all(self.domain, self.problems, self.settings, dataset, seconds)
        sets = [found for result in results for found in result.labels]
        if not any(np.isfinite(found.values).any() for found in sets):
            cause = (
                "every one that is small enough is unsolvable" if sets else f"{results[0].problem}: {results[0].detail}"
            )
            limit = f"--max_states={self.settings.max_states}"
            raise InputError(f"--problems: no problem is small enough to train on, with {limit} ({cause})")
        checks = []
        if results[-1].status == "expanded" and (left := seconds - (time.monotonic() - started)) > 0:
            plain = curriculum.for_validation(self.settings)
            checks = curriculum.label_all(self.domain, self.held_out, plain, dataset, left, quiet=True)
        dataset_lib.write_labels(self._path("validation"), [found for result in checks for found in result.labels], {})
        dataset_lib.write_labels(self._path(0), sets, {})
        counts = {status: sum(result.status == status for result in results) for status in ("expanded", "planned")}
        _log.info(
            f"labelled {sum(len(found.action_counts) for found in sets)} states in {time.monotonic() - started:.0f} s: "
            f"of {len(results)} problems, {counts['expanded']} expanded and {counts['planned']} planned"
        )

    def _encode(self, sets: Sequence[Labels]) -> Examples:
        config, successors = self.learner.config, objective.needs_successors(self.learner.objective)
        encoding = config.encoding(self.learner.signature)
        return make_examples(encoding, sets, successors=successors, dead_ends=config.dead_end_head)

    def _load(self, phase: int) -> tuple[list[Labels], Examples]:
        paths = tuple(self._path(i) for i in range(phase + 1) if self._path(i).exists())
        if paths not in self._cached:
            sets = dagger.current([found for path in paths for found in dataset_lib.read_labels(path)[0]])
            self._cached = {key: value for key, value in self._cached.items() if len(key) == 2}  # Asked for again.
            self._cached[paths] = sets, self._encode(sets)
        return self._cached[paths]

    def _is_held_out(self, examples: Examples) -> np.ndarray:
        """With a single problem, every tenth state stands in for validation problems."""
        return (np.arange(len(examples.weights)) % 10 == 9) & (not self.held_out)

    def examples(self, phase: int) -> Examples:
        examples = self._load(phase)[1]
        return examples if self.held_out else examples.restricted(~self._is_held_out(examples))

    def review(self, model: Model, phase: int) -> Verdict:
        phases = self.settings.validations
        if self._validator is None:
            checks = [f for f in dataset_lib.read_labels(self._path("validation"))[0] if np.isfinite(f.values).any()]
            examples = self._encode(checks) if checks else None
            if not self.held_out and (mask := self._is_held_out(own := self._load(0)[1])).any():
                examples = own.restricted(mask)
            seconds = max(5.0, self._seconds(_VALIDATION / phases))
            self._validator = Validator(self.domain, self.held_out or self.problems, examples, seconds)
        verdict = self._validator(model)
        if self.settings.practice and phase < phases:
            found = dagger.practise(
                model,
                self.domain,
                self.problems,
                self._load(phase - 1)[0],
                np.random.default_rng([self.settings.seed, phase]),
                evaluations=4 * self.settings.steps / phases if self.settings.steps else math.inf,
                seconds=self.practice_seconds if self.settings.max_minutes else math.inf,
                planner=bool(self.settings.planner),
            )
            origins = [labels.origin for labels in found]
            verdict.metrics.update(policy_plans=origins.count("policy"), corrections=origins.count("correction"))
            if found:
                dataset_lib.write_labels(self._path(phase), found, {})
        return verdict
