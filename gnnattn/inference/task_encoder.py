"""The compiled encoder of one task's states, which both back ends use in a search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gnnattn import native
from gnnattn.data import shown
from gnnattn.data.encoder import Encoder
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
        goals = encoder.split_goals
        scored = encoding.signature.actions if encoding.score_actions else ()
        self.objects = max(len(instance.objects), 1)
        self.compiled = native.load("_network").Encoder(
            architecture=architecture,
            objects=self.objects,
            shared=encoder.shared,
            shared_numbers=encoder.shared_numbers,
            static=instance.static,
            goal=instance.goal,
            negative_goal=instance.negative_goal,
            split_goals=np.column_stack([goals.if_true, goals.if_false, goals.atoms]),
            predicate_relations=encoder.state_relations,
            schema_relations=encoding.action_relations,
            quantity_relations=encoder.numbers.relations,
            focus=encoding.index.get(shown.FOCUS, -1),
            links=[[(task.predicates.index(name), places) for name, places in action.links] for action in scored],
            link_flags=shown.LINK_FLAGS,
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
