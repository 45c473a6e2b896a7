"""What inference asks of a back end. `compiled` and `jitted` are the two."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gnnattn.data.encoder import Encoder, join
from gnnattn.data.graphs import Graphs
from gnnattn.planning.quantities import StateNumbers
from gnnattn.planning.task import Task


class Heads(NamedTuple):
    """The outputs for S states."""

    values: np.ndarray
    dead_ends: np.ndarray  # Log-odds; −∞ without that head.
    scores: np.ndarray  # Of each state's actions in turn.


class Query(NamedTuple):
    """States of one task to evaluate."""

    states: Sequence[int]
    actions: Sequence[np.ndarray]  # Each state's.
    rounds: int
    previous: int | None = None  # The action that led to the first state.


class TaskNetwork(Protocol):
    def __call__(self, query: Query, /) -> Heads: ...


class Network(Protocol):
    def run(self, graphs: Graphs, rounds: int) -> Heads: ...

    def for_task(self, task: Task, encoder: Encoder) -> TaskNetwork: ...


def encode(task: Task, encoder: Encoder, query: Query) -> Graphs:
    actions, counts = join(query.actions)
    previous = None if query.previous is None else task.action_rows([query.previous])
    numbers = StateNumbers.of(task, query.states, actions, counts) if encoder.encoding.has_numbers else None
    tables = *task.atoms_of(query.states), task.action_rows(actions), counts, previous
    return encoder(*tables, numbers=numbers)


def initial_sizes(task: Task, encoder: Encoder, deadline: float = math.inf) -> np.ndarray:
    """The initial state's row of `Graphs.sizes`."""
    state = task.initial_state
    actions = (
        task.actions(state, prune=True, deadline=deadline) if encoder.encoding.needs_actions else np.zeros(0, np.int64)
    )
    return encode(task, encoder, Query([state], [actions], 0)).sizes[0]
