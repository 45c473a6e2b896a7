"""A network as the heuristic and the policy of one task, at the depth that the task needs."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from gnnattn.data.encoder import Encoder
from gnnattn.data.encoding import work
from gnnattn.inference import backend, depth
from gnnattn.inference.backend import Network, Query
from gnnattn.models.model import Model
from gnnattn.planning.task import Task
from gnnattn.search.base import OVERHEAD, Advice, Budget, limited
from gnnattn.search.progress import Arrival

_DEAD_END_PENALTY = 1000.0
_NO_ACTIONS = np.zeros(0, np.int64)


class Evaluator:
    """`rounds` is how many the network runs for, and `work` is as in `Guide`."""

    def __init__(self, model: Model, network: Network, task: Task, budget: Budget) -> None:
        self._model = model
        self._task = task
        config = model.config
        encoder = Encoder(model.encoding, task.instance)
        self._network = network.for_task(task, encoder)
        with limited():
            sizes = backend.initial_sizes(task, encoder, budget.deadline)
        self._each_round = float(sizes @ work(model.encoding, config.rounds))
        quantities = [name for name, _ in model.encoding.valued_senders]
        self.rounds = depth.rounds_for(config, task, self._each_round, model.signature.tables, quantities)

    @property
    def work(self) -> float:
        return OVERHEAD + self.rounds * self._each_round

    def with_rounds(self, rounds: int) -> Evaluator:
        other = copy.copy(self)
        other.rounds = rounds
        return other

    def values(self, states: Sequence[int]) -> np.ndarray:
        as_atoms = self._model.config.action_atoms
        actions = [self._task.actions(state, prune=True) if as_atoms else _NO_ACTIONS for state in states]
        heads = self._network(Query(states, actions, self.rounds))
        values = heads.values + _DEAD_END_PENALTY * np.maximum(heads.dead_ends, 0)
        return np.where(np.isnan(values), np.inf, values)

    def advice(self, state: int, actions: np.ndarray, arrival: Arrival | None) -> Advice:
        heads = self._network(Query([state], [actions], self.rounds, arrival[1] if arrival else None))
        return Advice(float(heads.values[0]), float(heads.dead_ends[0]), heads.scores)
