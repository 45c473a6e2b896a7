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

_FAILED_EXPANSIONS, _FAILED_PLANS = 3, 6  # In a row, after which larger problems are not tried in that way.
_log = logging.getLogger("gnnattn")


def write(
    worker: Worker, inputs: Inputs, settings: Settings, dataset: Dataset | None, folder: WorkFolder, deadline: float
) -> None:
    """Labels the training problems and, where that is cheap, the validation problems."""
    states = settings.max_states or 1
    transitions, examples = (12 * states, 1500) if settings.practice else (50 * states, 4000)
    options = LabelOptions(max_states=states, max_transitions=transitions, examples=examples)
    effort = Effort(
        each=settings.time_limit or math.inf,
        megabytes=settings.memory_limit,
        end=deadline,
        failed_expansions=_FAILED_EXPANSIONS,
        failed_plans=_FAILED_PLANS,
        any_limits=True,
    )

    def time_left() -> float:
        if (left := deadline - time.monotonic()) <= 0:  # The labels would depend on the clock.
            advice = "raise it, or lower max_states"
            raise InputError(f"max_minutes={settings.max_minutes}: the time ran out before the first step; {advice}")
        return left

    def label(problems: Sequence[Outline], options: LabelOptions) -> Iterator[Labelled]:
        paths = [problem.source for problem in problems]
        for result in labelling.label_each(worker, inputs.domain, paths, options, dataset, effort):
            time_left()
            if result.status == "bad_input":
                raise InputError(result.detail)
            if result.status not in ("expanded", "planned", "not_tried", "state_limit"):
                _log.warning(f"{result.problem}: passed over: {result.detail}")
            elif result.initial_cost == math.inf:
                _log.warning(f"{result.problem}: this problem is unsolvable")
            yield result

    given = []
    for source, paths in inputs.plans.items():
        limits = {"seconds": min(effort.each, time_left()), "megabytes": effort.megabytes}
        try:
            given.append(reading.call(worker, plan_folder.cheapest, inputs.domain, source, paths, **limits))
        except WorkerFailed as failure:
            _log.warning(f"{paths[0]}: passed over: {failure}")
    given = [labels for labels in given if labels.name in {problem.source for problem in inputs.training}]
    for_training = dataclasses.replace(options, more_goals=settings.more_goals, planner=bool(settings.planner))
    results = list(label(inputs.training, for_training))
    checks = list(label(inputs.held_out, options)) if results[-1].status == "expanded" else []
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
