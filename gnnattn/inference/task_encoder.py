"""The compiled encoder of one task's states, which both back ends use in a search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gnnattn import native
from gnnattn.data.encoder import Encoder
from gnnattn.data.encoding import FOCUS
from gnnattn.inference.backend import Query
from gnnattn.planning.numbers import Valued
from gnnattn.planning.task import Task

_NO_NUMBERS = np.zeros((0, 1))


class TaskEncoder:
    """It does not take the pair encoding, under which states share no rows.

    Attributes:
      compiled: the `Encoder` of the compiled module.
      objects: how many the network sees.
    """

    def __init__(self, architecture: Any, task: Task, encoder: Encoder) -> None:
        """`architecture` is the compiled module's, and `encoder` is the host's for the same task."""
        encoding = encoder.encoding
        instance = task.instance
        actions = encoding.signature.actions
        scored = actions if encoding.score_actions else ()
        self.objects = max(len(instance.objects), 1)
        self.compiled = native.load("_network").Encoder(
            architecture=architecture,
            objects=self.objects,
            shared=encoder.shared,
            shared_numbers=encoder.shared_numbers,
            static=instance.static,
            goal=instance.goal,
            negative_goal=instance.negative_goal,
            split_goals=_split_goals(task, encoder),
            predicate_relations=[encoding.index[f"state:{name}"] for name in task.predicates],
            schema_relations=[encoding.index[f"action:{action.name}"] for action in actions if encoding.action_atoms],
            quantity_relations=encoder.numbers.relations,
            focus=encoding.index.get(FOCUS, -1),
            links=[[(task.predicates.index(name), places) for name, places in action.links] for action in scored],
            sees_costs=encoding.sees_costs,
            cost_scale=encoder.numbers.cost_scale,
        )
        self._task = task
        self._has_fluents = encoding.has_numbers and task.is_numeric
        self._actions_have_numbers = bool(encoding.action_width)
        self._no_action = task.action_rows([])
        self._no_values = Valued.empty()

    def inputs(self, query: Query) -> Iterator[tuple[np.ndarray, ...]]:
        """For each state, the arguments of the compiled encoder's `encode`."""
        task = self._task
        previous = self._no_action if query.previous is None else task.action_rows([query.previous])
        for state, actions in zip(query.states, query.actions):
            rows = task.action_rows(actions) if len(actions) else self._no_action
            valued = task.numbers.of_states([state])[0] if self._has_fluents else self._no_values
            yield task.atoms(state), rows, previous, *valued, self._action_numbers(state, actions)
            previous = self._no_action

    def _action_numbers(self, state: int, actions: np.ndarray) -> np.ndarray:
        if not (self._actions_have_numbers and len(actions)):
            return _NO_NUMBERS
        if self._has_fluents:
            return self._task.numbers.of_actions([state] * len(actions), actions)
        return self._task.costs(actions, state)[:, None]


def _split_goals(task: Task, encoder: Encoder) -> np.ndarray:
    """For each goal atom that the network sees, the relations for when it is true and false, and then its row."""
    encoding = encoder.encoding
    tables = []
    for negative, goal in ((False, task.instance.goal), (True, task.instance.negative_goal)):
        relations = np.full((len(task.predicates), 2), -1, np.int32)
        for row, predicate in zip(relations, task.predicates if encoding.split_goals else ()):
            names = encoding.goal_relations(predicate, negative=negative)
            row[:] = [encoding.index.get(name, -1) for name in (names[::-1] if negative else names)]
        tables.append(np.column_stack([relations[goal[:, 0]], goal]))
    table = np.concatenate(tables)
    return table[table[:, 0] >= 0]
