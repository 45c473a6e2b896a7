"""A run's batches: their size and layout, and the examples of each step."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnnattn.data.drawing import NO_EXAMPLE
from gnnattn.data.layout import Costs, Layout
from gnnattn.training import feeding, objective, recipe, sampling, shaping
from gnnattn.training.buffer import Turnover
from gnnattn.training.devices import Placement
from gnnattn.training.feeding import Call
from gnnattn.training.record import Record
from gnnattn.training.replay import Mixture
from gnnattn.training.sampling import Population, Sampler
from gnnattn.training.settings import Settings
from gnnattn.training.shaping import Draw
from gnnattn.training.step import Learner, Schedule, Stretch
from gnnattn.training.survey import Survey

_CALLS_AT_ONCE = 64  # Their examples are chosen, and sent to the device, together.
_EFFORT_FOR_AN_EXAMPLE = 4  # About the least. It only sizes the buffer on the device, which grows if it must.
_EARLY_SHARE = 1 / 3  # Of the problems, from the smallest, that a first round is expected to practise on.


class Forecast(NamedTuple):
    """That a run will practise, and if they could be surveyed, on what states."""

    survey: Survey | None


class Batches:
    """It keeps its layout in the run's `record`, so that a resumed run draws the same examples."""

    def __init__(
        self,
        learner: Learner,
        settings: Settings,
        placement: Placement,
        record: Record,
        forecast: Forecast | None = None,
    ) -> None:
        """Without a `forecast`, the examples are expected to stay as they are."""
        self.steps_per_call = recipe.steps_per_call(settings, native=learner.native)
        self._settings = settings
        self._placement = placement
        self._record = record
        self._practises = forecast is not None
        self._rounds = learner.config.rounds
        self._encoding = learner.config.encoding(learner.signature)
        self._costs = Costs(self._encoding, self._rounds)
        self._padding = shaping.FREE if learner.native and forecast else shaping.DEAR
        turnover = Turnover()
        if forecast:
            turnover = Turnover(settings.replay_rounds, (settings.round_effort or 0) // _EFFORT_FOR_AN_EXAMPLE)
        self._feed = feeding.make_feed(placement, native=learner.native, turnover=turnover)
        self._ahead: list[Draw] = []  # The early draws, and the late ones.
        if forecast and forecast.survey:
            successors = objective.needs_successors(learner.objective, learner.config)
            for share in (_EARLY_SHARE, 1.0):
                self._ahead.append(self._draw(forecast.survey.population(successors=successors, share=share)))

    def expected(self) -> Stretch | None:
        """Before there are examples, a stretch of padding in the layout that they are expected to need."""
        if not self._ahead:
            return None
        if not self._record.layout:
            self._shape(self._ahead[0])
        return feeding.padding_alone(self._placement, self._layout, self._schedule(0, 1))

    def until(self, end: int, mixture: Mixture) -> Iterator[tuple[Stretch, int]]:
        """The input of each call from the record's step to `end`, and how many steps it takes."""
        record = self._record
        draw = self._draw(Population.of(mixture.parts, mixture.shares, self._rounds))
        if record.step == record.round_start or not record.layout:
            self._shape(draw)
        sampler = Sampler(draw.population, draw.size, self._settings.seed, self._layout)
        self._feed.hold(mixture.parts)
        spans = self._spans(record.step, end)
        while some := list(itertools.islice(spans, _CALLS_AT_ONCE)):
            calls = [self._call(sampler, first, count) for first, count in some]
            yield from zip(self._feed.stretches(calls, sampler.layout), (count for _, count in some))

    @property
    def _layout(self) -> Layout:
        return Layout.holding(self._encoding, np.array(self._record.layout))

    def _draw(self, population: Population) -> Draw:
        settings = self._settings
        shards = settings.shards or 1
        if settings.batch_size:
            size = math.ceil(settings.batch_size / shards)
            return Draw(population, size=size, most=size)
        growth = recipe.batch_growth(settings) if self._practises else 1
        size = math.ceil(growth * sampling.default_size(population) / shards)
        most = math.ceil(growth * sampling.most_examples(population) / shards)
        return Draw(population, size=size, most=most if self._practises else size)

    def _shape(self, now: Draw) -> None:
        """Keeps the layout, and so the compiled step, unless the examples have outgrown it."""
        record = self._record
        capacity = np.array(record.layout)
        if not record.layout:
            capacity = shaping.first(now, self._ahead, self._costs, self._padding)
        elif shaping.is_outgrown(capacity, now, self._padding, record.shapes):
            capacity = shaping.grown(capacity, now, self._ahead, self._costs, self._padding)
        else:
            return
        record.layout = capacity.tolist()
        record.shapes += 1

    def _spans(self, first: int, end: int) -> Iterator[tuple[int, int]]:
        """Each call's first step, and its number of steps. No call passes a step at which something is due."""
        settings = self._settings
        periods = [every for every in (settings.log_every, settings.checkpoint_every, settings.steps) if every]
        while first < end:
            count = min(self.steps_per_call, end - first, *(every - first % every for every in periods))
            yield first, count
            first += count

    def _call(self, sampler: Sampler, first: int, count: int) -> Call:
        shards = self._placement.local_shards
        chosen = np.full((len(shards), self.steps_per_call, sampler.layout.states), NO_EXAMPLE, np.int32)
        for (place, shard), step in itertools.product(enumerate(shards), range(count)):
            examples = sampler.choose(first + step, shard)
            chosen[place, step, : len(examples)] = examples
        return Call(chosen, self._schedule(first, count))

    def _schedule(self, first: int, count: int) -> Schedule:
        settings = self._settings
        return Schedule.of(settings.seed, first, count, rate=settings.learning_rate, room=self.steps_per_call)
