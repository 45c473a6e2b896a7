"""Which examples a step takes, as a pure function of the seed and the step."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from gnnattn.data import layout as layout_lib
from gnnattn.data.encoding import work
from gnnattn.data.examples import Examples
from gnnattn.data.layout import OBJECTS, STATES, Layout

_WORK = 2000
_LEAST_SIZE = 8
_SIZE = 32
_SIZE_WITH_SUCCESSORS = 16


@dataclasses.dataclass(frozen=True, eq=False)
class Population:
    """X examples, as far as drawing them and making room for them goes.

    Attributes:
      demands: [X, ...] the room that each takes, with its successors.
      work: [X] what a round of the network costs on it, as `encoding.work` counts.
      weights: [X] its probability.
    """

    demands: np.ndarray
    work: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[Examples], shares: Sequence[float], rounds: int) -> Population:
        """All the examples of `parts`, each of which is drawn in proportion to its share."""
        weights = np.concatenate([part.weights * share for part, share in zip(parts, shares)])
        return cls(
            demands=np.concatenate([part.demands for part in parts]),
            work=np.concatenate([part.sizes @ work(part.encoding, rounds) for part in parts]),
            weights=weights / weights.sum(),
        )

    @property
    def has_successors(self) -> bool:
        return bool((self.demands[:, STATES] > 1).any())


def most_examples(population: Population) -> int:
    """The largest `default_size`, however small the examples."""
    return _SIZE_WITH_SUCCESSORS if population.has_successors else _SIZE


def default_size(population: Population) -> int:
    """32 examples, or 16 with successors, and down to 8 large ones: in a short run, more steps beat larger ones."""
    most_work = 2 * _WORK if population.has_successors else _WORK
    return int(np.clip(most_work / (population.weights @ population.work), _LEAST_SIZE, most_examples(population)))


class Strata:
    """The examples in order of size, to draw one from each of `size` equal slices of their distribution."""

    def __init__(self, demands: np.ndarray, weights: np.ndarray, size: int) -> None:
        self._size = size
        self._order = demands[:, OBJECTS].argsort(kind="stable")
        self._cumulative = weights[self._order].cumsum()

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        points = (np.arange(self._size) + rng.random(self._size)) / self._size * self._cumulative[-1]
        return rng.permutation(self._order[self._cumulative.searchsorted(points, side="right")])


class Sampler:
    """Draws self-contained batches of `size` examples.

    Draws are stratified: one from each of `size` equal slices of the distribution, which is ordered by the number of
    objects, successors' included, and then by problem and distance. Every example keeps its probability, but all
    batches have nearly the same sizes, so little is padding. The layout is enough for most batches; the others
    leave out an example or two. An example that is too large for it is never drawn.
    """

    def __init__(self, population: Population, size: int, seed: int, layout: Layout) -> None:
        self.layout = layout
        self._demands = population.demands
        self._seed = seed
        self._capacity = np.array(layout.sizes)
        weights = population.weights * (population.demands <= self._capacity).all(axis=1)
        self._strata = Strata(population.demands, weights / weights.sum(), size)

    def choose(self, step: int, shard: int) -> np.ndarray:
        """The examples of one shard of one step."""
        chosen = self._strata.draw(np.random.default_rng([self._seed, step, shard]))
        fits = (layout_lib.running_totals(self._demands[chosen]) <= self._capacity).all(axis=1)
        return chosen[fits]
