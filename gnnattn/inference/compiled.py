"""The network on the compiled back end: no JAX, no padding and no compilation."""

from __future__ import annotations

import functools

import numpy as np

from gnnattn import native
from gnnattn.data.encoder import Encoder
from gnnattn.data.graphs import Graphs
from gnnattn.inference import backend, noise
from gnnattn.inference.backend import Heads, Query, TaskNetwork
from gnnattn.inference.task_encoder import TaskEncoder
from gnnattn.models import packing
from gnnattn.models.model import Model
from gnnattn.planning.task import Task

_FEW_OBJECTS = 24  # Products over fewer rows run far below the peak, so such states are evaluated together.


class CompiledNetwork:
    """`instruction_set` is a place in `INSTRUCTION_SETS` of the compiled module. The first is the fastest."""

    def __init__(self, model: Model, seed: int, instruction_set: int = 0) -> None:
        self._model = model
        self._seed = seed
        packed = packing.packing(model.config, model.signature)
        weights = packing.flatten(packed, model.params)
        self._network = native.load("_network").Network(packed.architecture, packed.index, weights, instruction_set)

    def _noise(self, objects: int) -> np.ndarray:
        config = self._model.config
        return noise.draw(self._seed, 1 << objects.bit_length(), config.width // 2) if config.noise else np.zeros(0)

    def run(self, graphs: Graphs, rounds: int) -> Heads:
        tables = graphs.rows, graphs.spans, graphs.actions, graphs.links, graphs.num_objects, graphs.read
        numbers = graphs.numbers, graphs.action_numbers
        return Heads(*self._network.run(*tables, *numbers, self._noise(int(graphs.num_objects.max())), rounds))

    def for_task(self, task: Task, encoder: Encoder) -> TaskNetwork:
        def together(query: Query) -> Heads:
            return self.run(backend.encode(task, encoder, query), query.rounds)

        if encoder.encoding.pairs:
            return together
        own = TaskEncoder(self._network.architecture, task, encoder)
        noise = self._noise(own.objects)
        run_state = functools.partial(self._network.run_state, own.compiled)

        def evaluate(query: Query) -> Heads:
            if own.objects < _FEW_OBJECTS and len(query.states) > 1:
                return together(query)
            values, dead_ends, scores = zip(*(run_state(*inputs, noise, query.rounds) for inputs in own.inputs(query)))
            return Heads(np.array(values, np.float32), np.array(dead_ends, np.float32), np.concatenate(scores))

        return evaluate
