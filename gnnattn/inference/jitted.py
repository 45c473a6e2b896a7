"""The network on JAX: padded batches, and a compilation for each shape."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import numpy as np

from gnnattn.data import batch as batch_lib
from gnnattn.data.batch import Batch, Layout
from gnnattn.data.encoder import Encoder
from gnnattn.data.encoding import Encoding
from gnnattn.data.graphs import OBJECTS, ROWS, Graphs
from gnnattn.inference import backend
from gnnattn.inference.backend import Heads, Query, TaskNetwork
from gnnattn.inference.layouts import LayoutPool
from gnnattn.models import network
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.models.weights import Params
from gnnattn.ops import compiling
from gnnattn.planning.task import Task

_STATES_IN_VIEW = 4096  # When a layout is chosen.


def _noise(config: Config, batch: Batch, seed: jax.Array) -> jax.Array | None:
    return network.draw_noise(config, jax.random.key(seed), batch) if config.noise else None


@compiling.jit(static_argnums=0)
def infer(config: Config, params: Params, batch: Batch, seed: jax.Array, rounds: jax.Array) -> network.Outputs:
    """The inference step. With shared weights, another number of `rounds` needs no new compilation."""
    noise = _noise(config, batch, seed)
    return network.forward(config, params, batch, noise, rounds=rounds if config.shared_rounds else None)


@functools.lru_cache(maxsize=256)
def _common_pool(config: Config, encoding: Encoding, size_class: int) -> LayoutPool:
    """JAX keeps its compilations for the whole process, so their shapes are remembered as long."""
    return LayoutPool(config, encoding, tighten=False)


def _with_room(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([sizes[: ROWS.start], np.maximum(5 * sizes[ROWS] // 4, sizes[OBJECTS])])


class JittedNetwork:
    """A model on its device, with the shapes compiled for it."""

    def __init__(self, model: Model, seed: int, *, tighten: bool = True) -> None:
        self.pool = LayoutPool(model.config, model.encoding, tighten=tighten)
        self._model, self._params, self._seed = model, jax.device_put(dict(model.params)), np.uint32(seed)

    def run(self, graphs: Graphs, capacity: np.ndarray | None = None) -> Heads:
        return self._run(graphs, self.pool, capacity, self._model.config.rounds)

    def run_any(self, graphs: Graphs, rounds: int) -> Heads:
        model, largest = self._model, graphs.sizes.max(axis=0)
        pool = _common_pool(model.config, model.encoding, int(largest[OBJECTS]).bit_length())
        return self._run(graphs, pool, _with_room(largest), rounds)

    def for_task(self, task: Task, encoder: Encoder) -> TaskNetwork:
        encode = functools.partial(backend.encode, task, encoder, with_shared=False)
        capacity = functools.cache(lambda: task_capacity(task, encoder))

        @functools.cache
        def shared(layout: Layout, count: int) -> Batch:
            return batch_lib.pack(encoder.shared_only(), np.zeros(count, np.int64), layout)[0]

        def evaluate(query: Query) -> Heads:
            return self._run(encode(query), self.pool, capacity(), query.rounds, shared)

        return evaluate

    def _run(
        self,
        graphs: Graphs,
        pool: LayoutPool,
        capacity: np.ndarray | None,
        rounds: int,
        shared: Callable[[Layout, int], Batch] | None = None,
    ) -> Heads:
        """In as many passes as it takes. `shared` gives a batch with the rows that `graphs` leaves out."""
        config, done = self._model.config, 0
        values, dead_ends, scores = [], [], []
        while done < len(graphs.sizes):
            layout, count = pool.choose(graphs.sizes[done : done + _STATES_IN_VIEW], capacity)
            chosen = np.arange(done, done + count)
            batch, places = batch_lib.pack(graphs, chosen, layout, shared(layout, count) if shared else None)
            outputs = infer(config, self._params, batch, self._seed, np.int32(rounds))
            values.append(np.asarray(outputs.values)[:count])
            dead_ends.append(np.asarray(outputs.dead_ends)[:count] if config.dead_end_head else np.full(count, -np.inf))
            scores.append(np.asarray(outputs.action_scores)[places] if config.action_head else np.zeros(0))
            done += count
        return Heads(np.concatenate(values), np.concatenate(dead_ends), np.concatenate(scores))


def task_capacity(task: Task, encoder: Encoder) -> np.ndarray:
    """Sizes that few of the task's states pass: exact for static atoms and goals, a guess for the rest."""
    encoding, sizes = encoder.encoding, backend.initial_sizes(task, encoder)
    if encoding.pairs:
        return np.concatenate([[1], 3 * sizes[OBJECTS:] // 2 + 8])
    capacity = _with_room(sizes)
    counts = dict(zip((name for name, _ in encoding.senders), sizes[ROWS]))
    for i, (name, _) in enumerate(encoding.senders, ROWS.start):
        kind, _, symbol = name.partition(":")
        if kind.endswith(("achieved", "pending")):
            capacity[i] = sum(
                counts[part] for part in encoding.goal_relations(symbol, negative=kind.startswith("not-"))
            )
        elif kind != "action" and not (kind == "state" and symbol in task.changing):
            capacity[i] = sizes[i]
    return capacity
