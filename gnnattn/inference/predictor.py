"""Running a model on states: any states, or those of one task during a search."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np

from gnnattn.data import batch as batch_lib
from gnnattn.data import encoding as encoding_lib
from gnnattn.data.batch import Batch, Layout
from gnnattn.data.encoding import Encoder, Graphs
from gnnattn.data.state import State
from gnnattn.inference import depth
from gnnattn.inference.layouts import LayoutPool
from gnnattn.models import network
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.models.weights import Params
from gnnattn.ops import compiling
from gnnattn.planning.task import Task
from gnnattn.search.base import Advice

_DEAD_END_PENALTY = 1000.0


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The heads' outputs for S states. A head that the model lacks gives None.

    Attributes:
      values: [S] the estimated cost to go.
      dead_ends: [S] the probability of a dead end.
      action_scores: for each state, a score for each row of `State.actions`. Higher is better.
    """

    values: np.ndarray
    dead_ends: np.ndarray | None
    action_scores: tuple[np.ndarray, ...] | None


@compiling.jit(static_argnums=0)
def infer(config: Config, params: Params, batch: Batch, seed: jax.Array, rounds: jax.Array) -> network.Outputs:
    """The inference step. With shared weights, another number of `rounds` needs no new compilation."""
    noise = network.draw_noise(config, jax.random.key(seed), batch) if config.noise else None
    return network.forward(config, params, batch, noise, rounds=rounds if config.shared_rounds else None)


class Predictor:
    """A model on its device, with the shapes compiled for it. One serves any number of states and tasks."""

    def __init__(self, model: Model, *, seed: int = 0, tighten: bool = True) -> None:
        self.model = model
        self.pool = LayoutPool(model.config, model.encoding, tighten=tighten)
        self._params = jax.device_put(dict(model.params))
        self._seed = np.uint32(seed % 2**32)

    def run(
        self, graphs: Graphs, guide: Guide | None = None, *, roomy: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values, dead-end log-odds and action scores, in as many passes as it takes."""
        config, start = self.model.config, 0
        rounds, roomy = (guide.rounds, guide.roomy) if guide else (None, roomy)
        values, dead_ends, scores = [], [], []
        while start < len(graphs.sizes):
            layout, count = self.pool.choose(graphs.sizes[start : start + 4096], roomy)
            chosen = np.arange(start, start + count)
            batch, places = batch_lib.pack(graphs, chosen, layout, guide.shared(layout, count) if guide else None)
            outputs = infer(config, self._params, batch, self._seed, np.int32(rounds or config.rounds))
            values.append(np.asarray(outputs.values)[:count])
            dead_ends.append(np.asarray(outputs.dead_ends)[:count] if config.dead_end_head else np.full(count, -np.inf))
            scores.append(np.asarray(outputs.action_scores)[places] if config.action_head else np.zeros(0))
            start += count
        return np.concatenate(values), np.concatenate(dead_ends), np.concatenate(scores)


def predict(model: Model, states: Sequence[State], *, seed: int = 0) -> Prediction:
    """Evaluates states, from any problems of the model's domain. `seed` fixes the noise, if the model has any."""
    config = model.config
    if not states:
        return Prediction(
            np.zeros(0), np.zeros(0) if config.dead_end_head else None, () if config.action_head else None
        )
    graphs = encoding_lib.encode(model.encoding, states)
    values, log_odds, scores = Predictor(model, seed=seed).run(graphs)
    return Prediction(
        values,
        np.exp(-np.logaddexp(0, -log_odds)) if config.dead_end_head else None,
        tuple(np.split(scores, graphs.spans[:-1, 2, 1].cumsum())) if config.action_head else None,
    )


class Guide:
    """A model as the heuristic and the policy of one task."""

    def __init__(self, predictor: Predictor, task: Task) -> None:
        model = predictor.model
        self.task, self._predictor = task, predictor
        self._encoder = Encoder(model.encoding, task.instance)
        self._shared: dict[tuple[Layout, int], Batch] = {}

    @functools.cached_property
    def _initial_sizes(self) -> np.ndarray:
        return self._encode([self.task.initial_state]).sizes[0]

    @functools.cached_property
    def roomy(self) -> np.ndarray:
        """Sizes that few of the task's states pass: exact for static atoms and goals, a guess for the rest."""
        encoding, task, sizes = self._encoder.encoding, self.task, self._initial_sizes
        if encoding.pairs:
            return np.concatenate([[1], 3 * sizes[1:] // 2 + 8])
        roomy = np.concatenate([sizes[:2], np.maximum(5 * sizes[2:] // 4, sizes[1])])
        counts = dict(zip((name for name, _ in encoding.senders), sizes[2:]))
        for i, (name, _) in enumerate(encoding.senders, 2):
            kind, symbol = name.split(":", 1)
            if kind.endswith(("achieved", "pending")):
                prefix = "not-" if kind.startswith("not-") else ""
                roomy[i] = counts[f"{prefix}achieved:{symbol}"] + counts[f"{prefix}pending:{symbol}"]
            elif kind != "action" and not (kind == "state" and symbol in task.changing):
                roomy[i] = sizes[i]
        return roomy

    @functools.cached_property
    def rounds(self) -> int:
        model = self._predictor.model
        work = self._initial_sizes @ batch_lib.work(model.encoding, model.config.rounds)
        return depth.rounds_for(model.config, self.task, work)

    def shared(self, layout: Layout, count: int) -> Batch:
        """A batch that holds the static atoms of `count` states and nothing else."""
        if (layout, count) not in self._shared:
            graphs = self._encoder.shared_only()
            self._shared[layout, count] = batch_lib.pack(graphs, np.zeros(count, np.int64), layout)[0]
        return self._shared[layout, count]

    def _encode(
        self, states: Sequence[int], actions: Sequence[np.ndarray] | None = None, previous: np.ndarray | None = None
    ) -> Graphs:
        task, atoms = self.task, self.task.atoms_of(states)
        if not self._encoder.encoding.needs_actions:
            return self._encoder(*atoms, with_shared=False)
        found, counts = encoding_lib.join(actions or [task.actions(state, prune=True) for state in states])
        return self._encoder(*atoms, task.action_rows(found), counts, previous, with_shared=False)

    def values(self, states: Sequence[int]) -> np.ndarray:
        """V of each state, raised where the model expects a dead end. Any number of states takes bounded memory."""
        results, chunk = [np.zeros(0)], 4 * self._predictor.pool.chunk(self.roomy)
        for start in range(0, len(states), chunk):
            part = states[start : start + chunk]
            unscored = None if self._encoder.encoding.action_atoms else [np.zeros(0, np.int64)] * len(part)
            values, log_odds, _ = self._predictor.run(self._encode(part, unscored), self)
            results.append(values + _DEAD_END_PENALTY * np.maximum(log_odds, 0))
        values = np.concatenate(results)
        return np.where(np.isnan(values), np.inf, values)

    def advice(self, state: int, actions: np.ndarray, previous: int | None = None) -> Advice:
        last = None if previous is None else self.task.action_rows([previous])
        values, log_odds, scores = self._predictor.run(self._encode([state], [actions], last), self)
        return Advice(float(values[0]), float(log_odds[0]), scores)
