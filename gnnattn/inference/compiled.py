"""The network on the compiled back end: no JAX, no padding and no compilation."""

from __future__ import annotations

import numpy as np

from gnnattn import native
from gnnattn.data.encoder import Encoder
from gnnattn.data.encoding import FOCUS
from gnnattn.data.graphs import Graphs
from gnnattn.inference import backend, noise
from gnnattn.inference.backend import Heads, Query, TaskNetwork
from gnnattn.models import packing
from gnnattn.models.model import Model
from gnnattn.planning.numbers import Valued
from gnnattn.planning.task import Task

_FEW_OBJECTS = 24  # Products over fewer rows run far below the peak, so such states are evaluated together.


class CompiledNetwork:
    """`instruction_set` is a place in `INSTRUCTION_SETS` of the compiled module. The first is the fastest."""

    def __init__(self, model: Model, seed: int, instruction_set: int = 0) -> None:
        self._model, self._seed = model, seed
        packed = packing.packing(model.config, model.signature)
        weights = packing.flatten(packed, model.params)
        self._network = native.load("_network").Network(packed.architecture, packed.index, weights, instruction_set)

    def _noise(self, objects: int) -> np.ndarray:
        config = self._model.config
        return noise.draw(self._seed, 1 << objects.bit_length(), config.width // 2) if config.noise else np.zeros(0)

    def _run(self, graphs: Graphs, rounds: int) -> Heads:
        tables = graphs.rows, graphs.spans, graphs.actions, graphs.links, graphs.num_objects, graphs.read
        numbers = graphs.numbers, graphs.action_numbers
        return Heads(*self._network.run(*tables, *numbers, self._noise(int(graphs.num_objects.max())), rounds))

    def run(self, graphs: Graphs, capacity: np.ndarray | None = None) -> Heads:
        return self._run(graphs, self._model.config.rounds)

    run_any = _run

    def for_task(self, task: Task, encoder: Encoder) -> TaskNetwork:
        encoding, instance = encoder.encoding, task.instance

        def together(query: Query) -> Heads:
            return self._run(backend.encode(task, encoder, query), query.rounds)

        if encoding.pairs:  # Its states share no rows.
            return together
        index, actions, objects = encoding.index, encoding.signature.actions, max(len(instance.objects), 1)
        scored = actions if encoding.score_actions else ()
        network = self._network.for_task(
            *(objects, encoder.shared, instance.static, instance.goal, instance.negative_goal),
            _split_goals(task, encoder),
            [index[f"state:{name}"] for name in task.predicates],
            [index[f"action:{action.name}"] for action in actions if encoding.action_atoms],
            index.get(FOCUS, -1),
            [[(task.predicates.index(name), places) for name, places in action.links] for action in scored],
            *(encoder.shared_numbers, encoder.numbers.relations, encoding.sees_costs, encoder.numbers.cost_scale),
            self._noise(objects),
        )
        none, no_atoms, no_numbers = task.action_rows([]), Valued.empty(), np.zeros((0, 1))
        has_fluents = encoding.has_numbers and task.is_numeric

        def run(state: int, actions: np.ndarray, previous: np.ndarray, rounds: int) -> tuple[float, float, np.ndarray]:
            rows = task.action_rows(actions) if len(actions) else none
            valued, numbers = task.numbers.of_states([state])[0] if has_fluents else no_atoms, no_numbers
            if has_fluents and encoding.action_width and len(actions):
                numbers = task.numbers.of_actions([state] * len(actions), actions)
            elif encoding.action_width and len(actions):
                numbers = task.costs(actions, state)[:, None]
            return network.run(task.atoms(state), rows, previous, *valued, numbers, rounds)

        def evaluate(query: Query) -> Heads:
            if objects < _FEW_OBJECTS and len(query.states) > 1:
                return together(query)
            previous, outputs = none if query.previous is None else task.action_rows([query.previous]), []
            for state, own in zip(query.states, query.actions):
                outputs.append(run(state, own, previous, query.rounds))
                previous = none
            values, dead_ends, scores = zip(*outputs)
            return Heads(np.float32(values), np.float32(dead_ends), np.concatenate(scores))  # type: ignore[arg-type]

        return evaluate


def _split_goals(task: Task, encoder: Encoder) -> np.ndarray:
    """For each goal atom that the network sees, the relations for when it is true and false, and then its row."""
    encoding, tables = encoder.encoding, []
    for negative, goal in ((False, task.instance.goal), (True, task.instance.negative_goal)):
        relations = np.full((len(task.predicates), 2), -1, np.int32)
        for row, predicate in zip(relations, task.predicates if encoding.split_goals else ()):
            names = encoding.goal_relations(predicate, negative=negative)
            row[:] = [encoding.index.get(name, -1) for name in (names[::-1] if negative else names)]
        tables.append(np.column_stack([relations[goal[:, 0]], goal]))
    table = np.concatenate(tables)
    return table[table[:, 0] >= 0]
