"""Training batches as a pure function of the seed and the step."""

from __future__ import annotations

import jax
import numpy as np

from gnnattn.data import batch as batch_lib
from gnnattn.data.batch import Batch, Layout
from gnnattn.data.examples import Examples, Targets

AHEAD = 16  # Batches are built this many at a time, as most of the cost of building one is fixed.
_TRIALS = 256
_QUANTILE = 0.9
_WORK = 4000


def default_size(examples: Examples, rounds: int) -> int:
    """32 examples, or 16 with successors, and down to 12 large ones: in a short run, more steps beat larger ones."""
    work = examples.weights @ examples.sizes @ batch_lib.work(examples.encoding, rounds)
    return int(np.clip(_WORK / work, 12, 16 if examples.has_successors else 32))


def _strata(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The examples in order of size, and their cumulative weights."""
    order = examples.sizes[:, 1].argsort(kind="stable")
    return order, examples.weights[order].cumsum()


class Sampler:
    """Draws `shards` self-contained batches of `size` examples a step.

    Draws are stratified: one from each of `size` equal slices of the distribution, which is ordered by the number of
    objects, successors' included, and then by problem and distance. Every example keeps its probability, but all
    batches have nearly the same sizes, so little is padding. Each capacity is enough for most batches; the others
    leave out an example or two.
    """

    def __init__(
        self, examples: Examples, size: int, shards: int, seed: int, shaped_by: Examples | None = None
    ) -> None:
        """The capacities suit `shaped_by`, by default `examples`. An example that is too large for them is left out."""
        self._size, self._shards, self._seed = size, shards, seed
        model, rng = shaped_by or examples, np.random.default_rng(0)
        strata = _strata(model)
        totals = np.stack([model.sizes[self._draw(*strata, rng)].sum(axis=0) for _ in range(_TRIALS)])
        self._capacity = np.maximum(np.quantile(totals, _QUANTILE, axis=0, method="higher"), model.sizes.max(axis=0))
        largest = int(examples.graphs.sizes[:, 1].max()) if examples.encoding.dense else 0
        self.layout = Layout(examples.encoding, tuple(self._capacity.tolist()), largest)
        self.examples = examples.restricted((examples.sizes <= self._capacity).all(axis=1))
        self._ready: dict[tuple[int, range | None], tuple[Batch, Targets]] = {}
        self._strata = _strata(self.examples)

    def _draw(self, order: np.ndarray, cumulative: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        points = (np.arange(self._size) + rng.random(self._size)) / self._size * cumulative[-1]
        return rng.permutation(order[cumulative.searchsorted(points, side="right")])

    def choose(self, step: int, shard: int) -> np.ndarray:
        """The examples of one shard of one step."""
        chosen = self._draw(*self._strata, np.random.default_rng([self._seed, step, shard]))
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

    def padding(self, rounds: int, steps: int = 100) -> float:
        """The share of the first `steps` steps' work that goes to padding."""
        weights = batch_lib.work(self.layout.encoding, rounds)
        real = np.mean([self.examples.sizes[self.choose(step, 0)].sum(axis=0) @ weights for step in range(steps)])
        return float(1 - real / (self._capacity @ weights))
