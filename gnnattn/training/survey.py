"""How large a run's states will be, from a few of its problems. Shapes are chosen by that before there are labels."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from gnnattn.data import graphs as graphs_lib
from gnnattn.data import layout as layout_lib
from gnnattn.data.encoder import Encoder
from gnnattn.data.encoding import Encoding, work
from gnnattn.data.examples import MOST_SUCCESSORS
from gnnattn.data.layout import LARGEST
from gnnattn.inference import backend
from gnnattn.inference.backend import Query
from gnnattn.inference.layouts import Ladder
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.teaching.reading import Outline
from gnnattn.training.sampling import Population

_PROBLEMS = 9
_WALK = 20  # Steps from a problem's start.
_EVERY = 5  # Of the states on the walk, so many steps apart, are measured.


class Survey:
    """States of small to large problems."""

    def __init__(self, encoding: Encoding, rounds: int, domain: Domain, problems: Sequence[Outline]) -> None:
        """`problems` go from small to large. It grounds them, so call it in a worker."""
        self._encoding = encoding
        rng = np.random.default_rng(0)
        parts = []
        branching: list[int] = []
        for place in np.linspace(0, len(problems) - 1, min(_PROBLEMS, len(problems))).round().astype(int):
            task = Task(domain, problems[place].problem(domain))
            query = _on_a_walk(task, rng)
            parts.append(backend.encode(task, Encoder(encoding, task.instance), query))
            branching += map(len, query.actions)
        graphs = graphs_lib.concatenate(parts)
        self._demands = layout_lib.demands(encoding, graphs)
        self._work = graphs.sizes @ work(encoding, rounds)
        self._members = 1 + np.minimum(branching, MOST_SUCCESSORS)

    def population(self, *, successors: bool, share: float = 1.0) -> Population:
        """The examples to expect from the smallest `share` of the problems."""
        count = max(1, round(share * len(self._work)))
        members = self._members[:count] if successors else np.ones(count, np.int64)
        return Population(
            demands=np.array([layout_lib.times(demand, int(many)) for demand, many in zip(self._demands, members)]),
            work=self._work[:count] * members,
            weights=np.full(count, 1 / count),
        )

    def ladder(self) -> Ladder:
        """The shapes for searches on such problems."""
        typical = self._demands.mean(axis=0)
        typical[LARGEST] = self._demands[:, LARGEST].max()
        return Ladder(self._encoding, typical)


def take(worker: Worker, model: Model, domain: Domain, problems: Sequence[Outline], megabytes: float) -> Survey | None:
    """None if it fails, as the run can do without."""
    try:
        call = functools.partial(Survey, model.encoding, model.config.rounds, domain, problems)
        return worker.call(call, megabytes=megabytes)
    except WorkerFailed:
        return None


def _on_a_walk(task: Task, rng: np.random.Generator) -> Query:
    """A dead end starts the walk again."""
    state = task.initial_state
    states = []
    actions = []
    for step in range(_WALK + 1):
        options = task.actions(state, prune=True)
        if step % _EVERY == 0:
            states.append(state)
            actions.append(options)
        state = task.apply(state, int(rng.choice(options))) if len(options) else task.initial_state
    return Query(states, actions, rounds=0)
