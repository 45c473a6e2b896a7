"""Learning from one task alone: the loop of `train`, on smaller versions of the task and with no files to keep."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
from collections.abc import Generator, Mapping
from typing import Any

from gnnattn.models.model import Model
from gnnattn.planning.task import Task
from gnnattn.runtime import options as options_lib
from gnnattn.runtime import workdir
from gnnattn.search.base import Budget
from gnnattn.teaching import reading
from gnnattn.teaching.dataset import write_labels
from gnnattn.teaching.sizes import resizing
from gnnattn.training import inputs, loop, objective, practice, recipe
from gnnattn.training.inputs import Inputs
from gnnattn.training.replay import Replay
from gnnattn.training.run import Run
from gnnattn.training.settings import Settings
from gnnattn.training.survey import Survey

# Rounds and episodes are shorter than those of `train`, as the first few decide when a search can succeed.
DEFAULTS = {
    "round_effort": 4000,
    "round_steps": 80,
    "round_parts": 2,
    "episode_effort": 400,
    "effort_elsewhere": 150,
    "effort_per_goal": 15,
    "most_episode_effort": 1000,
    "scale": 1,
    "shards": 1,
    "practice": True,
}
_POLL_SECONDS = 0.05


class Pupil:
    """A model that learns from a task. Its weights after a round depend on neither the clock nor the cores.

    Args:
      task: the task.
      init: the model to start from, if not a new one.
      options: `preset`, and fields of `Settings` and of `Config`, as for `train`.
    """

    def __init__(self, task: Task, init: Model | None, options: Mapping[str, Any]) -> None:
        own, changes = options_lib.split({**DEFAULTS, **options}, Settings)
        preset = changes.pop("preset", None)
        config = recipe.configuration(preset, init, changes, {})
        self._task = task
        self._settings = dataclasses.replace(recipe.resolved(Settings(**own), config, None, {}), steps=None)
        self._given = reading.outline_of(task.domain, task.problem, keep=True)
        alone = Inputs(domain=task.domain, training=[self._given], held_out=[], plans={}, fingerprint={})
        self.model = recipe.first_model(config, alone, init, self._settings.seed, {})

    def rounds(self, budget: Budget) -> Generator[Model]:
        """Yields the model after each round. Past the budget's deadline, it raises `Stopped`."""
        domain = self._task.domain
        settings = self._settings
        model = self.model
        problems = resizing.smaller_outlines(domain, self._given, settings, settings.seed)
        if not problems or inputs.is_small_enough(self._task):
            problems.append(self._given)
        budget.spend(0)
        learner = recipe.learner(model, settings, objective.parse(settings.loss, model.config))
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(workdir.opened(None))
            write_labels(folder.phase_labels(0), [], {})
            run = Run(model, learner, settings, folder, recipe.first_curriculum(problems, len(problems), settings))
            replay = Replay(learner, folder, settings.replay_rounds, 0, hold_out=False)
            survey = Survey(model.encoding, model.config.rounds, domain, problems)
            acting = stack.enter_context(practice.opened(run, replay, domain, problems, survey))
            while True:
                with contextlib.suppress(loop.NothingToLearn):  # A search may still find a plan.
                    for _ in loop.rounds(run, replay, acting, _Clock(budget)):
                        self.model = run.model()
                        yield self.model


@dataclasses.dataclass
class _Clock:
    """In place of a `Monitor`. It ends a run only by raising."""

    budget: Budget

    def after_steps(self) -> bool:
        self.budget.spend(0)
        return False

    def wait_for(self, work: Mapping[int, concurrent.futures.Future]) -> bool:
        while concurrent.futures.wait(work.values(), _POLL_SECONDS).not_done:
            self.budget.spend(0)
        return False
