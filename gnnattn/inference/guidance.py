"""A network as the heuristic and the policy of one task, with its depth and its warm starts."""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence

import numpy as np

from gnnattn.data import encoding as encoding_lib
from gnnattn.inference import backend, depth
from gnnattn.inference.backend import Heads, Network, Query, TaskNetwork
from gnnattn.models.model import Model
from gnnattn.planning.task import Task
from gnnattn.search.base import Advice, Arrival

_DEAD_END_PENALTY = 1000.0
_KEPT_BYTES = 1 << 27  # Of embeddings. A state whose parent's are no longer kept starts cold.
_NO_ACTIONS = np.zeros(0, np.int64)


class Guidance:
    def __init__(self, model: Model, network: Network, task: Task) -> None:
        self._model, self._task, self._for_task = model, task, network.for_task
        self._encoder = encoding_lib.Encoder(model.encoding, task.instance)
        self._embeddings: collections.OrderedDict[int, np.ndarray] = collections.OrderedDict()

    @functools.cached_property
    def _network(self) -> TaskNetwork:
        """Made at the first question, which a search in reserve may never ask."""
        return self._for_task(self._task, self._encoder)

    @functools.cached_property
    def rounds(self) -> int:
        """Of a cold start."""
        config = self._model.config
        if config.max_rounds <= config.rounds:
            return config.rounds
        work = backend.initial_sizes(self._task, self._encoder) @ encoding_lib.work(self._model.encoding, config.rounds)
        return depth.rounds_for(config, self._task, work)

    def _evaluate(self, states: Sequence[int], actions: list, parent: int | None, previous: int | None) -> Heads:
        kept, warm_rounds = self._embeddings, self._model.warm_rounds
        start = None if parent is None else kept.get(parent)
        heads = self._network(Query(states, actions, self.rounds if start is None else warm_rounds, previous, start))
        for state, last in zip(states, heads.embeddings if warm_rounds else ()):
            kept[state] = last
            if len(kept) * last.nbytes > _KEPT_BYTES:
                kept.popitem(last=False)
        return heads

    def values(self, states: Sequence[int], parent: int | None) -> np.ndarray:
        as_atoms = self._model.config.action_atoms
        actions = [self._task.actions(state, prune=True) if as_atoms else _NO_ACTIONS for state in states]
        heads = self._evaluate(states, actions, parent, None)
        values = heads.values + _DEAD_END_PENALTY * np.maximum(heads.dead_ends, 0)
        return np.where(np.isnan(values), np.inf, values)

    def advice(self, state: int, actions: np.ndarray, arrival: Arrival | None) -> Advice:
        parent, previous = arrival or (None, None)
        heads = self._evaluate([state], [actions], parent, previous)
        return Advice(float(heads.values[0]), float(heads.dead_ends[0]), heads.scores)
