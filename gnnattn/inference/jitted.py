"""The network on JAX: padded batches, and a compilation for each of a few shapes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn import native
from gnnattn.data.batch import Batch
from gnnattn.data.encoder import Encoder
from gnnattn.data.graphs import Graphs
from gnnattn.data.layout import ACTIONS
from gnnattn.inference import backend, batching
from gnnattn.inference.backend import Heads, TaskNetwork
from gnnattn.inference.batching import Request
from gnnattn.inference.layouts import Shapes
from gnnattn.inference.packers import CompiledPacker, NumPyPacker, Packer
from gnnattn.inference.task_encoder import TaskEncoder
from gnnattn.models import network
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.models.stacking import Stacked
from gnnattn.ops import compiling
from gnnattn.planning.task import Task

_STATES_IN_VIEW = 1024  # Of one request, when a layout is chosen.


@compiling.jit(static_argnums=0)
def infer(config: Config, params: Stacked, batch: Batch, seed: jax.Array, rounds: jax.Array) -> jax.Array:
    """The inference step. With shared weights, other `rounds` [S] need no new compilation.

    Returns:
      [2 S + T] the values, the log-odds of dead ends and the scores. One array comes back from a device sooner.
    """
    noise = network.draw_noise(config, jax.random.key(seed), batch) if config.noise else None
    outputs = network.forward(config, params, batch, noise, rounds=rounds if config.shared_rounds else None)
    dead_ends = jnp.full(batch.layout.states, -jnp.inf) if outputs.dead_ends is None else outputs.dead_ends
    scores = jnp.zeros(0) if outputs.action_scores is None else outputs.action_scores
    return jnp.concatenate([outputs.values, dead_ends, scores])


class JittedNetwork:
    """A model on its device. `shapes` chooses the layout of each pass."""

    def __init__(self, model: Model, seed: int, shapes: Shapes) -> None:
        self.shapes = shapes
        self._model = model
        self._params = jax.device_put(network.stacker(model.config, model.signature).from_names(model.params, np))
        self._seed = jax.device_put(np.uint32(seed))
        self._packer = NumPyPacker(model.config, model.encoding)
        self._run_packed = functools.partial(self._run_pass, self._packer)
        self._compiled_packer = None
        if native.load("_network") and not model.config.pairs:
            self._compiled_packer = CompiledPacker(model.config, model.encoding)
            self._run_compiled = functools.partial(self._run_pass, self._compiled_packer)

    def run(self, graphs: Graphs, rounds: int) -> Heads:
        return batching.ask(Request(self._packer.encoded(graphs), rounds, self._run_packed))

    def for_task(self, task: Task, encoder: Encoder) -> TaskNetwork:
        packer = self._compiled_packer
        if packer is None:
            return lambda query: self.run(backend.encode(task, encoder, query), query.rounds)
        own = TaskEncoder(packer.architecture, task, encoder)
        return lambda query: batching.ask(Request(packer.encoded(own, query), query.rounds, self._run_compiled))

    def _run_pass(self, packer: Packer, requests: Sequence[Request]) -> None:
        """Answers as many of the requests' states as the chosen layout holds."""
        waiting = [request.encoded.demands[request.done :][:_STATES_IN_VIEW] for request in requests]
        demands = np.concatenate(waiting)
        layout, count = self.shapes.choose(demands, requests[0].rounds)
        rounds = np.zeros(layout.states, np.int32)
        served: list[tuple[Request, int, int]] = []  # With the first state that it has in the batch, and their number.
        first = 0
        for request, own in zip(requests, waiting):
            if taken := min(len(own), count - first):
                served.append((request, first, taken))
                rounds[first : first + taken] = request.rounds
                first += taken

        parts = [(request.encoded, slice(request.done, request.done + taken)) for request, _, taken in served]
        batch = packer.pack(parts, layout)
        outputs = np.asarray(infer(self._model.config, self._params, batch, self._seed, rounds))
        values = outputs[: layout.states]
        dead_ends = outputs[layout.states : 2 * layout.states]
        scores = outputs[2 * layout.states :]
        first_scores = [0, *itertools.accumulate(demands[:count, ACTIONS].tolist())]
        for request, first, taken in served:
            states = slice(first, first + taken)
            actions = slice(first_scores[first], first_scores[first + taken])
            request.add(Heads(values=values[states], dead_ends=dead_ends[states], scores=scores[actions]))
