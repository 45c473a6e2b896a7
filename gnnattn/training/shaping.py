"""The layout of the step's batches. Each new one is a compilation, so a run has one, or two if its examples grow.

Capacities are demands, as in `data/layout.py`. Each function takes the examples of a step as a `Draw`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data import layout as layout_lib
from gnnattn.data.layout import LARGEST, STATES, Costs
from gnnattn.training.sampling import Population, Strata

MOST_SHAPES = 2
_TRIALS = 256
_QUANTILE = 0.9  # Of the batches, that a tight layout holds whole.
_LEAST_SHARE = 1 / 64  # Of a layout's cost, that each kind of row has room for.
_MOST_LEFT_OUT = 0.05  # Of the samples. If more are too large even for the last shape, there is another after all.


class Draw(NamedTuple):
    """`size` examples of a population. If the size was left to `sampling.default_size`, it may become `most`."""

    population: Population
    size: int
    most: int


class Padding(NamedTuple):
    """What padding costs, and so how readily a shape is given room or replaced.

    Attributes:
      room: a shape holds this many times what is needed,
      later_room: and one that replaces another, this many.
      most_ahead: the first shape suits the examples to come if that makes it at most so many times dearer.
      least_held: a shape stays while it holds this share of a batch,
      most_unfit: and at most this share of the samples is too large for it.
    """

    room: float
    later_room: float
    most_ahead: float
    least_held: float
    most_unfit: float


DEAR = Padding(room=1, later_room=1.25, most_ahead=1.5, least_held=0.7, most_unfit=0.05)  # It costs as much as data.
FREE = Padding(room=3, later_room=6, most_ahead=np.inf, least_held=0.98, most_unfit=0.001)  # The compiled kernel's.


def _totals(draw: Draw) -> np.ndarray:
    """The demands of some batches."""
    demands = draw.population.demands
    strata = Strata(demands, draw.population.weights, draw.size)
    rng = np.random.default_rng(0)
    batches = np.stack([strata.draw(rng) for _ in range(_TRIALS)])
    return layout_lib.running_totals(demands[batches])[:, -1]


def needed(draw: Draw, costs: Costs, room: float = 1) -> np.ndarray:
    """`room` times what is enough for most batches, and for any one example."""
    demands = draw.population.demands
    usual = np.quantile(_totals(draw), _QUANTILE, axis=0, method="higher")
    capacity = np.maximum(usual, demands.max(axis=0))
    if room > 1 or draw.most > draw.size:
        capacity = np.ceil(costs.with_spare_room(capacity, _LEAST_SHARE * float(costs.of(capacity))))
    capacity = layout_lib.times(capacity, room)
    if not capacity[LARGEST]:  # Without dense attention, room for a state costs next to nothing.
        capacity[STATES] = draw.most * demands[:, STATES].max()
    return capacity


def first(now: Draw, ahead: Sequence[Draw], costs: Costs, padding: Padding) -> np.ndarray:
    """The capacity for the first examples. `ahead` are those that the run is expected to draw later."""
    capacity = needed(now, costs, padding.room)
    lasting = np.max([capacity, *(needed(draw, costs, padding.room) for draw in ahead)], axis=0)
    is_worth_it = costs.of(lasting) <= padding.most_ahead * costs.of(capacity)
    return costs.without_needless_room(lasting if is_worth_it else capacity)


def is_outgrown(capacity: np.ndarray, now: Draw, padding: Padding, shapes: int) -> bool:
    """Whether to replace a run's capacity, which is the last of so many `shapes`."""
    population = now.population
    unfit = population.weights @ (population.demands > capacity).any(axis=1)
    if shapes >= MOST_SHAPES:
        return bool(unfit > _MOST_LEFT_OUT)
    totals = _totals(now)
    held = np.where(totals > capacity, capacity / np.maximum(totals, 1), 1).min(axis=1).mean()
    return bool(held < padding.least_held or unfit > padding.most_unfit)


def grown(capacity: np.ndarray, now: Draw, ahead: Sequence[Draw], costs: Costs, padding: Padding) -> np.ndarray:
    """The capacity that replaces one, and is to last."""
    wanted = [needed(now, costs, padding.later_room), *(needed(draw, costs, padding.room) for draw in ahead)]
    larger = np.max([capacity, *wanted], axis=0)
    larger[LARGEST] = max(larger[LARGEST], np.ceil(wanted[0][LARGEST] * DEAR.later_room))
    return costs.without_needless_room(larger)
