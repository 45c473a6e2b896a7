"""The labels that a run has before it acts: whole state spaces, the user's plans, and those of Fast Downward."""

from __future__ import annotations

import collections
import dataclasses
import logging
import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from gnnattn.data.labels import Labelled, Labels
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.teaching import labelling, plan_folder, reading
from gnnattn.teaching.dataset import Dataset, write_labels
from gnnattn.teaching.labelling import Effort
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.sources import LabelOptions
from gnnattn.training.inputs import Inputs
from gnnattn.training.settings import Settings

_FAILED_EXPANSIONS = 3  # In a row, after which larger problems are not expanded.
_FAILED_PLANS = 6  # The same for the planner.
_log = logging.getLogger("gnnattn")


class _Labeller:
    """Labels must not depend on the clock, so past the deadline it refuses the run."""

    def __init__(
        self, worker: Worker, inputs: Inputs, settings: Settings, dataset: Dataset | None, deadline: float
    ) -> None:
        self._worker = worker
        self._inputs = inputs
        self._minutes = settings.max_minutes
        self._dataset = dataset
        self._effort = Effort(
            each=settings.time_limit or math.inf,
            megabytes=settings.memory_limit,
            end=deadline,
            failed_expansions=_FAILED_EXPANSIONS,
            failed_plans=_FAILED_PLANS,
            any_limits=True,
        )

    def _time_left(self) -> float:
        left = self._effort.end - time.monotonic()
        if left <= 0:
            advice = "raise it, or lower max_states"
            raise InputError(f"max_minutes={self._minutes}: the time ran out before the first step; {advice}")
        return left

    def of_problems(self, problems: Sequence[Outline], options: LabelOptions) -> Iterator[Labelled]:
        paths = [problem.source for problem in problems]
        domain = self._inputs.domain
        for result in labelling.label_each(self._worker, domain, paths, options, self._dataset, self._effort):
            self._time_left()
            if result.status == "bad_input":
                raise InputError(result.detail)
            if result.status not in ("expanded", "planned", "not_tried", "state_limit"):
                _log.warning(f"{result.problem}: passed over: {result.detail}")
            elif result.initial_cost == math.inf:
                _log.warning(f"{result.problem}: this problem is unsolvable")
            yield result

    def of_given_plans(self) -> list[Labels]:
        """Those of the training problems. The validation problems' plans are only checked."""
        inputs = self._inputs
        given = []
        for source, paths in inputs.plans.items():
            limits = {"seconds": min(self._effort.each, self._time_left()), "megabytes": self._effort.megabytes}
            try:
                given.append(reading.call(self._worker, plan_folder.cheapest, inputs.domain, source, paths, **limits))
            except WorkerFailed as failure:
                _log.warning(f"{paths[0]}: passed over: {failure}")
        trained_on = {problem.source for problem in inputs.training}
        return [labels for labels in given if labels.name in trained_on]


def _options(settings: Settings) -> LabelOptions:
    """A run that practises soon has labels of its own, so it spends less on these."""
    states = settings.max_states or 1
    if settings.practice:
        return LabelOptions(max_states=states, max_transitions=12 * states, examples=1500)
    return LabelOptions(max_states=states, max_transitions=50 * states, examples=4000)


def write(
    worker: Worker, inputs: Inputs, settings: Settings, dataset: Dataset | None, folder: WorkFolder, deadline: float
) -> None:
    """Labels the training problems and, where that is cheap, the validation problems.

    Args:
      worker: does the work, within the limits of `settings`.
      inputs: the problems and the user's plans.
      settings: the run's.
      dataset: labels to use and add to.
      folder: gets the labels.
      deadline: the end of the run's time, on `time.monotonic`'s clock.
    """
    labeller = _Labeller(worker, inputs, settings, dataset, deadline)
    options = _options(settings)
    given = labeller.of_given_plans()
    for_training = dataclasses.replace(options, more_goals=settings.more_goals, planner=bool(settings.planner))
    results = list(labeller.of_problems(inputs.training, for_training))
    checks = []
    if results[-1].status == "expanded":
        checks = list(labeller.of_problems(inputs.held_out, options))
    sets = [*_sets(results), *given]
    unsolvable = [i for i, result in enumerate(checks) if result.initial_cost == math.inf]
    if all(result.initial_cost == math.inf for result in results):
        raise InputError(f"{results[0].problem}: this problem is unsolvable, and so is every other one to train on")
    if settings.practice is False and not any(np.isfinite(labels.values).any() for labels in sets):
        cause = f"{results[0].problem}: {results[0].detail or 'unsolvable'}"
        raise InputError(f"practice=False: no problem is solvable and small enough to label ({cause})")
    write_labels(folder.validation_labels, _sets(checks), {"unsolvable": unsolvable})
    write_labels(folder.phase_labels(0), sets, {})
    folder.publish()
    counts = collections.Counter(result.status for result in results)
    _log.info(
        f"labelled {sum(len(labels.action_counts) for labels in sets)} states to begin with: "
        f"of {len(results)} problems, {counts['expanded']} expanded and {counts['planned']} planned"
        + (f"; {len(given)} have plans of yours" if inputs.plans else "")
    )


def _sets(results: Sequence[Labelled]) -> list[Labels]:
    return [labels for result in results for labels in result.labels]
