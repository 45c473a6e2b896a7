"""How many rounds a task gets. News travels one atom a round, so long chains need more rounds than training had."""

from __future__ import annotations

import itertools

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gnnattn.models.config import Config
from gnnattn.planning.task import Task

# Rounds beyond the model's own are added only while a pass stays under this many atom slots: tens of ms on a core.
_MOST_WORK = 1.5e5


def longest_chain(task: Task) -> int:
    """The largest diameter of the graphs that two slots of one predicate form, in the initial state or the goal."""
    instance, count = task.instance, len(task.instance.objects)
    longest = 0
    for atoms in (instance.static, task.atoms(task.initial_state), instance.goal):
        for predicate in np.unique(atoms[:, 0]):
            rows = atoms[atoms[:, 0] == predicate]
            for a, b in itertools.combinations(rows[:, 1 : (rows[0] >= 0).sum()].T, 2):
                longest = max(longest, _diameter(sparse.csr_matrix((np.ones(len(a)), (a, b)), (count, count))))
    return longest


def _diameter(graph: sparse.csr_matrix) -> int:
    """By two sweeps in every component: exact on trees and grids, and a lower bound elsewhere."""
    components = csgraph.connected_components(graph, directed=False)[1]
    distances = np.zeros(len(components))
    for _ in range(2):
        order = np.argsort(-distances, kind="stable")
        farthest = order[np.unique(components[order], return_index=True)[1]]
        distances = csgraph.dijkstra(graph, directed=False, indices=farthest, unweighted=True, min_only=True)
    return int(distances.max())


def rounds_for(config: Config, task: Task, work: float) -> int:
    """Between `rounds` and `max_rounds`: enough to cross the longest chain, given that a round costs `work`."""
    if config.max_rounds <= config.rounds:
        return config.rounds
    wanted = longest_chain(task) + config.rounds // 2
    return max(config.rounds, min(wanted, config.max_rounds, int(_MOST_WORK / work)))
