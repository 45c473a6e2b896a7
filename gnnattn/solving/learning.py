"""Planning while learning: search, learn on smaller versions of the task, and search again with the better network."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any

from gnnattn.inference.predictor import Predictor
from gnnattn.models.model import Model
from gnnattn.planning.task import Task
from gnnattn.runtime import options
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.options import option
from gnnattn.search import blank, table
from gnnattn.search.base import SMALL_WORK, Budget, Stopped
from gnnattn.search.best_first import QUEUES, Allowance
from gnnattn.search.progress import Progress

if TYPE_CHECKING:
    from gnnattn.training.alone import Pupil


@dataclasses.dataclass(frozen=True, kw_only=True)
class Turns:
    """How searching and learning take turns. Effort is counted in evaluations of the network on a small task."""

    first_effort: int = option(5000, "What the search before any learning may spend.", least=0)
    effort_per_grounding: float = option(4.0, "It also gets so many times what grounding the task took.", least=0)
    first_rounds: int = option(4, "The rounds of learning before the next search.", least=1)
    rounds_growth: float = option(1.5, "How many times as many there have been before each later one.", least=1)
    effort_per_round: int = option(600, "What such a search may spend, for each round so far.", least=1)
    extension: float = option(3.0, "A search gets up to so many times as much again, as it reaches goals.", least=0)

    def __post_init__(self) -> None:
        options.check(self)


class LearningSearch:
    """The default search, again and again, with learning in between.

    Args:
      model: the one to start from. Without one, the first search has a network that prefers nothing.
      task: the task.
      learning: fields of `Turns`, and the keywords of `train` that say what learns and how.
      search: keywords of the default search.
      backend, seed: as for `Predictor`.
      model_file: where to save the model, before each search that follows some learning.

    Attributes:
      rounds: how many rounds it has learned for.
      backend: what ran the network of the last search, if it had one.
    """

    def __init__(
        self,
        model: Model | None,
        task: Task,
        learning: Mapping[str, Any],
        search: Mapping[str, Any],
        *,
        backend: str,
        seed: int,
        model_file: PathLike | None,
    ) -> None:
        turns, training = options.split(learning, Turns)
        self._turns = Turns(**turns)
        self._training = {"backend": backend, "seed": seed} | training
        self._predictor = functools.partial(Predictor, backend=backend, seed=seed)
        self._given = model
        self._task = task
        self._search = search
        self._model_file = model_file
        self.rounds = 0
        self.backend: str | None = None

    @functools.cached_property
    def _pupil(self) -> Pupil:
        from gnnattn.training.alone import Pupil  # It loads JAX, which an easy task should not wait for.

        return Pupil(self._task, self._given, self._training)

    def save(self) -> None:
        """Writes the latest model, which is untrained if none was given and the first search was enough."""
        if self._model_file is not None:
            model = self._given if self._given and not self.rounds else self._pupil.model
            model.save(self._model_file)

    def run(self, budget: Budget, progress: Progress) -> list[int]:
        """Returns a plan, or raises `Stopped`."""
        attempt = functools.partial(self._attempt, budget=budget, progress=progress)
        plan, open_at_first = attempt(self._given, self._turns.first_effort)
        if plan is not None:
            return plan
        with contextlib.closing(self._models(budget)) as models:
            while plan is None:
                model = next(models)
                effort = self._turns.effort_per_round * self.rounds
                plan, still_open = attempt(model, effort)
                has_hurt = self._given is None and still_open > open_at_first
                if plan is None and has_hurt and effort > self._turns.first_effort:
                    plan, open_at_first = attempt(None, effort)
        return plan

    def _attempt(
        self, model: Model | None, effort: float, budget: Budget, progress: Progress
    ) -> tuple[list[int] | None, float]:
        """One search. Returns its plan if it found one, and the fewest goals that it left open."""
        turns = self._turns
        options = dict(self._search)
        if model:
            predictor = self._predictor(model)
            self.backend = predictor.backend
            guide = predictor.guide(self._task, budget)
            queues: tuple[str, ...] = QUEUES
            per_grounding = 0.0
        else:
            self.backend = None
            guide = blank.guide(budget)
            queues = blank.QUEUES
            per_grounding = turns.effort_per_grounding
            options["improvement"] = 0  # Without a network, noisy searches find no cheaper plans.
        guide = dataclasses.replace(guide, progress=progress)
        allowance = Allowance(effort * SMALL_WORK / guide.work, turns.extension, per_grounding)
        try:
            return table.auto(self._task, guide, queues=queues, allowance=allowance, **options), 0
        except Stopped as stopped:
            if stopped.status != "stuck":
                raise
            return None, stopped.open_goals

    def _models(self, budget: Budget) -> Generator[Model]:
        """Learns, and yields the model whenever a search is due."""
        due: float = self._turns.first_rounds
        with contextlib.closing(self._pupil.rounds(budget)) as models:
            for model in models:
                self.rounds += 1
                if self.rounds >= due:
                    self.save()
                    yield model
                    due *= self._turns.rounds_growth
