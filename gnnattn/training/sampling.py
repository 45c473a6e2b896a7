"""Training batches as a pure function of the seed and the step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from gnnattn.data.batch import Batch, Layout
from gnnattn.data.encoding import work
from gnnattn.data.examples import Examples, Targets
from gnnattn.data.graphs import OBJECTS

AHEAD = 16  # Batches are built this many at a time, as most of the cost of building one is fixed.
_TRIALS = 256
_QUANTILE = 0.9
_WORK = 2000
_LEAST_SIZE, _SIZE_WITH_SUCCESSORS, _SIZE = 8, 16, 32


def default_size(examples: Examples, rounds: int) -> int:
    """32 examples, or 16 with successors, and down to 8 large ones: in a short run, more steps beat larger ones."""
    each = examples.weights @ examples.sizes @ work(examples.encoding, rounds)
    most_work, most = (2 * _WORK, _SIZE_WITH_SUCCESSORS) if examples.has_successors else (_WORK, _SIZE)
    return int(np.clip(most_work / each, _LEAST_SIZE, most))


class _Strata:
    """The examples in order of size, to draw one from each of `size` equal slices of their distribution."""

    def __init__(self, examples: Examples, size: int) -> None:
        self._order, self._size = examples.sizes[:, OBJECTS].argsort(kind="stable"), size
        self._cumulative = examples.weights[self._order].cumsum()

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        points = (np.arange(self._size) + rng.random(self._size)) / self._size * self._cumulative[-1]
        return rng.permutation(self._order[self._cumulative.searchsorted(points, side="right")])


class Shaping(NamedTuple):
    """When to give the step a new shape, which costs a compilation.

    Attributes:
      room: a new shape holds this many times what is needed, and if above 1, some of every relation.
      least_held: the old shape stays while it holds this share of a batch,
      most_unfit: and at most this share of the samples is too large for it.
    """

    room: int
    least_held: float
    most_unfit: float


TIGHT = Shaping(room=1, least_held=0.7, most_unfit=0.05)  # Where padding costs as much as data does.
ROOMY = Shaping(room=3, least_held=0.98, most_unfit=0.001)


def capacity_for(examples: Examples, size: int, before: Sequence[int] = (), shaping: Shaping = TIGHT) -> list[int]:
    """`Layout.sizes` that are enough for most batches of `size` examples: those from `before`, if they will do."""
    strata, rng = _Strata(examples, size), np.random.default_rng(0)
    totals = np.stack([examples.sizes[strata.draw(rng)].sum(axis=0) for _ in range(_TRIALS)])
    if before:
        held = np.where(totals > before, before / np.maximum(totals, 1), 1).min(axis=1).mean()
        unfit = examples.weights @ (examples.sizes > before).any(axis=1)
        if held >= shaping.least_held and unfit <= shaping.most_unfit:
            return list(before)
    needed = np.maximum(np.quantile(totals, _QUANTILE, axis=0, method="higher"), examples.sizes.max(axis=0))
    if shaping.room > 1:
        needed = shaping.room * np.maximum(needed, size)
    return np.maximum(needed, before or 0).tolist()


class Sampler:
    """Draws `shards` self-contained batches of `size` examples a step.

    Draws are stratified: one from each of `size` equal slices of the distribution, which is ordered by the number of
    objects, successors' included, and then by problem and distance. Every example keeps its probability, but all
    batches have nearly the same sizes, so little is padding. Each capacity is enough for most batches; the others
    leave out an example or two.
    """

    def __init__(self, examples: Examples, size: int, shards: int, seed: int, capacity: Sequence[int] = ()) -> None:
        """By default the capacity suits the examples. One that is too large for it is left out."""
        self._shards, self._seed = shards, seed
        self._capacity = np.array(capacity or capacity_for(examples, size))
        largest = int(examples.graphs.num_objects.max()) if examples.encoding.dense else 0
        self.layout = Layout(examples.encoding, tuple(self._capacity.tolist()), largest)
        self.examples = examples.restricted(np.asarray((examples.sizes <= self._capacity).all(axis=1)))
        self._ready: dict[tuple[int, range | None], tuple[Batch, Targets]] = {}
        self._strata = _Strata(self.examples, size)

    def choose(self, step: int, shard: int) -> np.ndarray:
        """The examples of one shard of one step."""
        chosen = self._strata.draw(np.random.default_rng([self._seed, step, shard]))
        while (over := self.examples.sizes[chosen].sum(axis=0) > self._capacity).any():
            chosen = np.delete(chosen, self.examples.sizes[chosen][:, over].any(axis=1).argmax())
        return chosen

    def __call__(self, step: int, shards: range | None = None) -> tuple[Batch, Targets]:
        """The step's batches, or those of some shards, stacked on a leading axis."""
        if (step, shards) not in self._ready:
            own = shards or range(self._shards)
            groups = [self.choose(later, shard) for later in range(step, step + AHEAD) for shard in own]
            leaves, form = jax.tree.flatten(self.examples.pack(groups, self.layout))
            steps = zip(*(leaf.reshape(AHEAD, len(own), *leaf.shape[1:]) for leaf in leaves))
            self._ready = {(later, shards): jax.tree.unflatten(form, part) for later, part in enumerate(steps, step)}
        return self._ready[step, shards]
