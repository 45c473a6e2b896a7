"""How many rounds a task gets. News travels one atom a round, so long chains need more rounds than training had."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Container

import numpy as np

from gnnattn.models.config import Config
from gnnattn.planning import maps, numbers
from gnnattn.planning.task import Task

# Rounds beyond the model's own are added only while a pass stays under this many atom slots.
_MOST_WORK = 1.5e5


def longest_chain(task: Task, tables: Container[str] = (), quantities: Collection[str] = ()) -> int:
    """The largest diameter of the graphs that two slots of one symbol form, in the initial state or the goal.

    Args:
      tables: predicates to pass over.
      quantities: the quantities that count as symbols too.
    """
    predicates = [p for p, name in enumerate(task.predicates) if name not in tables]
    parts = [
        (atoms, predicates) for atoms in (task.instance.static, task.atoms(task.initial_state), task.instance.goal)
    ]
    if quantities:
        counted = [q for q, (name, _) in enumerate(numbers.quantities(task.domain)) if name in quantities]
        parts.append((task.instance.numbers.rows, counted))
        if task.is_numeric:
            parts.append((task.numbers.of_states([task.initial_state])[0].rows, counted))
    longest = 0
    for atoms, symbols in parts:
        for predicate in set(symbols).intersection(np.unique(atoms[:, 0]).tolist()):
            rows = atoms[atoms[:, 0] == predicate]
            for a, b in itertools.combinations(rows[:, 1 : (rows[0] >= 0).sum()].T, 2):
                longest = max(longest, _diameter(a, b))
    return longest


def _diameter(sources: np.ndarray, targets: np.ndarray) -> int:
    """By two sweeps in every component: exact on trees and grids, and a lower bound elsewhere.

    Importing scipy's graph routines would take longer than a small task's whole search.
    """
    neighbours: dict[int, list[int]] = maps.adjacency(zip(sources.tolist(), targets.tolist()))
    seen: set[int] = set()
    longest = 0
    for node in sorted(neighbours):
        if node not in seen:
            rings = maps.rings(neighbours, node)
            seen.update(*rings)
            longest = max(longest, len(maps.rings(neighbours, min(rings[-1]))) - 1)
    return longest


def rounds_for(
    config: Config, task: Task, work: float, tables: Container[str] = (), quantities: Collection[str] = ()
) -> int:
    """Between `rounds` and `max_rounds`: enough to cross the longest chain, given that a round costs `work`."""
    most = min(config.max_rounds, int(_MOST_WORK / work))
    if most <= config.rounds:
        return config.rounds
    return max(config.rounds, min(longest_chain(task, tables, quantities) + config.rounds // 2, most))
