"""A run's data: its first labels, each phase's examples, and the review that ends a phase.

Labels go through files in the work folder, so a resumed run and other processes see the same.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import logging
import math
import pathlib
import time
from collections.abc import Sequence

import numpy as np

from gnnattn.data.examples import Examples, make_examples
from gnnattn.labelling import curriculum, hindsight, plan_folder, reading
from gnnattn.labelling.curriculum import Effort
from gnnattn.labelling.dataset import Dataset, read_labels, write_labels
from gnnattn.labelling.labels import Labels
from gnnattn.labelling.sources import Labelled, LabelOptions
from gnnattn.models.model import Model
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.training import dagger, objective, warm_start
from gnnattn.training.actor import Actor
from gnnattn.training.inputs import Inputs
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner
from gnnattn.training.timetable import Timetable
from gnnattn.training.validation import Validator, Verdict


@dataclasses.dataclass(frozen=True)
class _Expansion:
    """How far state spaces are expanded. One problem gets a `share` of the labelling time, or `least_seconds`."""

    transitions_per_state: int
    examples: int
    share: float
    least_seconds: float


_ALONE, _WITH_PLANNER = _Expansion(50, 4000, 1 / 3, 5.0), _Expansion(12, 1500, 1 / 8, 2.0)
_FAILED_EXPANSIONS, _FAILED_PLANS = 3, 6
_LEAST_OVERTIME, _LEAST_WALKING = 8.0, 3.0  # Seconds: to go on looking for a first label, and then for walks.
_WALKED_PROBLEMS = 20
_LARGEST_EXAMPLE = 50_000  # Objects, atoms and actions. A step on larger ones would take many seconds.
_HELD_OUT_EVERY = 10  # With a single problem, these states stand in for validation problems.
_DAGGER_EVALUATIONS_PER_STEP = 4
_log = logging.getLogger("gnnattn")


class Course:
    """`seconds` has the time that each kind of work has taken."""

    def __init__(
        self,
        inputs: Inputs,
        learner: Learner,
        settings: Settings,
        folder: WorkFolder,
        timetable: Timetable,
        worker: Worker,
    ) -> None:
        self._inputs, self._learner, self._settings, self._folder = inputs, learner, settings, folder
        self._timetable, self._worker = timetable, worker
        self._actor = Actor(worker, inputs.domain, settings, timetable)
        self._validator: Validator | None = None
        self._paths: tuple[pathlib.Path, ...] = ()
        self._loaded: tuple[list[Labels], Examples]
        self.seconds: dict[str, float] = collections.defaultdict(float)

    def label(self, dataset: Dataset | None) -> None:
        """Writes the first labels, unless the folder has them."""
        if self._folder.phase_labels(0).exists():
            return
        started, inputs = time.monotonic(), self._inputs
        options, effort = self._labelling()
        deadline, training = started + effort.seconds, [problem.source for problem in inputs.training]
        given = plan_folder.label(self._worker, inputs.domain, inputs.plans, effort)
        given = [labels for labels in given if labels.name in training]
        overtime = 0 if given else max(effort.seconds, _LEAST_OVERTIME)
        effort = dataclasses.replace(effort, end=min(effort.end, deadline + overtime))
        results = self._label(training, options, dataset, effort)
        for result in results:
            if not result.labels and result.status != "not_tried":
                curriculum.note_failure(result)
        if untried := [result for result in results if result.status == "not_tried"]:
            reading.note_passed_over([result.problem for result in untried], untried[0].detail)
        sets = [*(labels for result in results for labels in result.labels), *given]
        if not _has_a_plan(sets):
            sets += self._from_walks([result.problem for result in results if result.initial_cost is None])
        if not _has_a_plan(sets):
            cause = f"{results[0].problem}: {results[0].detail or 'its states are too large'}"
            cause = "every one that is small enough is unsolvable" if _trainable(sets) else cause
            raise InputError(f"--problems: no problem is small enough to train on ({cause})")
        checks = []
        if results[-1].status == "expanded":  # Validation problems get labels only if that is cheap.
            options, effort = self._labelling(for_validation=True)
            effort = dataclasses.replace(effort, end=min(effort.end, deadline))
            checks = self._label([problem.source for problem in inputs.held_out], options, dataset, effort)
        self._write(self._folder.validation_labels, [labels for result in checks for labels in result.labels])
        self._write(self._folder.phase_labels(0), sets)
        self.seconds["labelling"] = time.monotonic() - started
        counts = collections.Counter(result.status for result in results)
        states = sum(len(labels.action_counts) for labels in sets)
        _log.info(
            f"labelled {states} states in {self.seconds['labelling']:.0f} s: "
            f"of {len(results)} problems, {counts['expanded']} expanded and {counts['planned']} planned"
            + (f"; {len(given)} have plans of yours" if inputs.plans else "")
        )

    def _from_walks(self, paths: Sequence[str]) -> list[Labels]:
        """First labels where no problem could be solved. DAgger goes on from them."""
        settings, timetable, sets = self._settings, self._timetable, list[Labels]()
        seconds = max(_LEAST_WALKING, timetable.labelling_seconds / 4)
        deadline = timetable.now() + seconds
        for number, path in enumerate(paths[:_WALKED_PROBLEMS]):
            if (left := min(deadline, timetable.end) - timetable.now()) <= 0:
                break
            reading.start(self._worker)
            work = functools.partial(hindsight.label, self._inputs.domain, path, [settings.seed, number], left / 2)
            try:
                sets += self._worker.call(work, seconds=left, megabytes=settings.memory_limit)
            except WorkerFailed:
                break
        if sets:
            _log.warning("no problem could be solved, so training starts from the goals that random walks reach")
        return sets

    def _labelling(self, *, for_validation: bool = False) -> tuple[LabelOptions, Effort]:
        settings, seconds = self._settings, self._timetable.labelling_seconds
        planner, states = bool(settings.planner) and not for_validation, settings.max_states or 1
        expansion = _WITH_PLANNER if planner else _ALONE
        options = LabelOptions(
            max_states=states,
            max_transitions=expansion.transitions_per_state * states,
            examples=expansion.examples,
            more_goals=0 if for_validation else settings.more_goals,
            planner=planner,
        )
        return options, Effort(
            each=settings.time_limit or max(expansion.least_seconds, expansion.share * seconds),
            megabytes=settings.memory_limit,
            seconds=seconds,
            end=max(self._timetable.end, time.monotonic() + expansion.least_seconds),
            failed_expansions=_FAILED_EXPANSIONS,
            failed_plans=_FAILED_PLANS,
            any_limits=True,
        )

    def _label(
        self, paths: list[str], options: LabelOptions, dataset: Dataset | None, effort: Effort
    ) -> list[Labelled]:
        results = []
        for result in curriculum.label_each(self._worker, self._inputs.domain, paths, options, dataset, effort):
            if result.status == "bad_input":
                raise InputError(result.detail)
            results.append(result)
        return results

    def _write(self, path: pathlib.Path, sets: Sequence[Labels]) -> None:
        kept = _trainable(sets)
        left_out = sorted({labels.name for labels in sets if labels not in kept})
        reading.note_passed_over(left_out, f"a state has over {_LARGEST_EXAMPLE} objects, atoms and actions")
        write_labels(path, kept, {})
        self._folder.publish()

    def _encode(self, sets: Sequence[Labels]) -> Examples:
        config, successors = (
            self._learner.config,
            objective.needs_successors(self._learner.objective, self._learner.config),
        )
        encoding = config.encoding(self._learner.signature)
        return make_examples(encoding, sets, successors=successors, dead_ends=config.dead_end_head)

    def _load(self, phase: int) -> tuple[list[Labels], Examples]:
        paths = tuple(filter(pathlib.Path.exists, map(self._folder.phase_labels, range(phase + 1))))
        if paths != self._paths:
            started = time.monotonic()
            sets = dagger.current([labels for path in paths for labels in read_labels(path)[0]])
            self._loaded, self._paths = (sets, self._encode(sets)), paths
            self.seconds["encoding"] += time.monotonic() - started
        return self._loaded

    def _is_held_out(self, examples: Examples) -> np.ndarray:
        numbers = np.arange(1, len(examples.weights) + 1)
        return (numbers % _HELD_OUT_EVERY == 0) & (not self._inputs.held_out)

    def examples(self, phase: int) -> Examples:
        """The examples to train on in a phase. Every process gets the same."""
        self._folder.refresh_labels()
        examples = self._load(phase)[1]
        return examples if self._inputs.held_out else examples.restricted(~self._is_held_out(examples))

    @property
    def labelled_states(self) -> int:
        """Those that the run has at its end."""
        sets = self._load(self._settings.validations - 1)[0]
        return sum(len(labels.action_counts) for labels in sets)

    def _validation_examples(self) -> Examples | None:
        if not self._inputs.held_out and (mask := self._is_held_out(own := self._load(0)[1])).any():
            return own.restricted(mask)
        sets = [labels for labels in read_labels(self._folder.validation_labels)[0] if np.isfinite(labels.values).any()]
        return self._encode(sets) if sets else None

    def review(self, model: Model, phase: int) -> Verdict:
        """Validates the model at the end of a phase, and may add labels for the next."""
        inputs, settings, started = self._inputs, self._settings, time.monotonic()
        if self._validator is None:
            self._validator = Validator(self._actor, inputs.held_out or inputs.training, self._validation_examples())
        verdict = self._validator(model)
        validated = time.monotonic()
        self.seconds["validation"] += validated - started
        if settings.practice and phase < settings.validations:
            steps = settings.steps / settings.validations if settings.steps else math.inf
            sets = dagger.collect(
                self._actor,
                inputs.training,
                self._load(phase - 1)[0],
                np.random.default_rng([settings.seed, phase]),
                evaluations=_DAGGER_EVALUATIONS_PER_STEP * steps,
                deadline=self._timetable.dagger_deadline(),
                planner=bool(settings.planner),
            )
            origins = [labels.origin for labels in sets]
            verdict.metrics.update(policy_plans=origins.count("policy"), corrections=origins.count("correction"))
            if sets:
                self._write(self._folder.phase_labels(phase), sets)
            self.seconds["DAgger"] += time.monotonic() - validated
        return verdict

    def warm_rounds(self, model: Model) -> int:
        """Those that validation allows the final model. On JAX, each choice would cost compilations."""
        assert self._validator
        started = time.monotonic()
        rounds = 0 if self._actor.compiles else warm_start.choose(model, self._validator.plan_costs).warm_rounds
        self.seconds["validation"] += time.monotonic() - started
        return rounds


def _has_a_plan(sets: Sequence[Labels]) -> bool:
    return any(np.isfinite(labels.values).any() for labels in _trainable(sets))


def _trainable(sets: Sequence[Labels]) -> list[Labels]:
    def largest(labels: Labels) -> int:
        shared = len(labels.instance.objects) + len(labels.instance.static)
        return shared + labels.atom_counts.max(initial=0) + labels.action_counts.max(initial=0)

    return [labels for labels in sets if largest(labels) <= _LARGEST_EXAMPLE]
