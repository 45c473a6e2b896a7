"""How many atoms and actions a batch has room for. Few of those in a grounding hold at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gnnattn.data import shown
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
    most = {shown.ACTION.relation(action.name): count for action, count in zip(encoding.signature.actions, by_schema)}
    for predicate, name in enumerate(task.predicates):
        if name in task.changing:
            goals = max(atoms[predicate], (task.instance.goal[:, 0] == predicate).sum())
            most |= {shown.STATE.relation(name): atoms[predicate]}
            most |= dict.fromkeys(encoding.goal_relations(name, negative=False), goals)
    of_senders = [most.get(name, np.inf) for name, _ in encoding.senders]
    of_schemas = by_schema[: len(encoding.schemas)].tolist()

    def with_room(seen: np.ndarray, possible: np.ndarray | int) -> np.ndarray:
        wanted = np.ceil(room * np.maximum(seen, 1))
        wanted = np.maximum(wanted, view.objects)
        return np.minimum(wanted, possible).astype(int)

    return Capacities(
        rows=with_room(np.array(of_senders + of_schemas, float), possible=np.diff(view.entries.starts)),
        branching=int(with_room(np.array(branching), possible=max(actions, 1))),
    )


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
        if len(actions):
            state = task.apply(state, int(actions[rng.integers(len(actions))]))
        else:
            state = task.initial_state
    return atoms, schemas, branching
