"""How many atoms and actions a batch has room for. Few of those in a grounding hold at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gnnattn.data.encoding import Encoding
from gnnattn.env.view import View
from gnnattn.planning.task import Task

_STEPS = 64
_STEPS_PER_OBJECT = 8


class Capacities(NamedTuple):
    rows: np.ndarray  # Of each sending relation and each scored schema.
    branching: int  # The legal actions of a state.


def estimate(encoding: Encoding, task: Task, view: View, actions: int, room: float) -> Capacities:
    """`room` times the most that a random walk meets, or the number of objects; and never more than there can be."""
    atoms, by_schema, branching = _most_on_a_walk(task)
    most = {f"action:{action.name}": count for action, count in zip(encoding.signature.actions, by_schema)}
    for predicate, name in enumerate(task.predicates):
        if name in task.changing:
            goals = max(atoms[predicate], (task.instance.goal[:, 0] == predicate).sum())
            most |= {f"state:{name}": atoms[predicate]}
            most |= dict.fromkeys(encoding.goal_relations(name, negative=False), goals)
    seen = [most.get(name, np.inf) for name, _ in encoding.senders] + by_schema[: len(encoding.schemas)].tolist()

    def with_room(seen: np.ndarray, possible: np.ndarray | int) -> np.ndarray:
        return np.minimum(np.maximum(np.ceil(room * np.maximum(seen, 1)), view.objects), possible).astype(int)

    rows = with_room(np.array(seen, float), np.diff(view.entries.starts))
    return Capacities(rows, int(with_room(np.array(branching), max(actions, 1))))


def _most_on_a_walk(task: Task) -> tuple[np.ndarray, np.ndarray, int]:
    """In any one state: atoms by predicate, actions by schema, and actions. A dead end starts the walk again."""
    rng = np.random.default_rng(0)
    state = task.initial_state
    branching = 0
    atoms = np.zeros(len(task.predicates), int)
    schemas = np.zeros(len(task.domain.schemas), int)
    for _ in range(_STEPS + _STEPS_PER_OBJECT * len(task.instance.objects)):
        actions = task.actions(state)
        atoms = np.maximum(atoms, np.bincount(task.atoms(state)[:, 0], minlength=len(atoms)))
        schemas = np.maximum(schemas, np.bincount(task.action_rows(actions)[:, 0], minlength=len(schemas)))
        branching = max(branching, len(actions))
        state = task.apply(state, int(actions[rng.integers(len(actions))])) if len(actions) else task.initial_state
    return atoms, schemas, branching
