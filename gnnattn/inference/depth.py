"""How many rounds a task gets. News travels one atom a round, so long chains need more rounds than training had."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Container, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data import encoding as encoding_lib
from gnnattn.data.encoder import encode
from gnnattn.data.state import State
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.planning import maps, numbers
from gnnattn.planning.task import Instance, Task

# Rounds beyond the model's own are added only while a pass stays under this many atom slots.
_MOST_WORK = 1.5e5


class _Start(NamedTuple):
    """An initial state: its `atoms` are rows over `predicates`, and its `valued` atoms rows over `quantities`."""

    instance: Instance
    predicates: Sequence[str]
    atoms: np.ndarray
    quantities: Sequence[str]
    valued: np.ndarray


def longest_chain(task: Task, tables: Container[str] = (), quantities: Collection[str] = ()) -> int:
    """The largest diameter of the graphs that two slots of one symbol form, in the initial state or the goal.

    Args:
      task: the task.
      tables: predicates to pass over.
      quantities: the quantities that count as symbols too.
    """
    valued = numbers.Valued.empty()
    if quantities and task.is_numeric:
        valued, _ = task.numbers.of_states([task.initial_state])
    start = _Start(
        instance=task.instance,
        predicates=task.predicates,
        atoms=task.atoms(task.initial_state),
        quantities=[quantity.name for quantity in numbers.quantities(task.domain)],
        valued=valued.rows,
    )
    return _longest_chain(start, tables, quantities)


def _longest_chain(start: _Start, tables: Container[str], quantities: Collection[str]) -> int:
    instance = start.instance
    predicates = {p for p, name in enumerate(start.predicates) if name not in tables}
    counted = {q for q, name in enumerate(start.quantities) if name in quantities}
    parts = [
        (instance.static, predicates),
        (start.atoms, predicates),
        (instance.goal, predicates),
        (instance.numbers.rows, counted),
        (start.valued, counted),
    ]
    longest = 0
    for atoms, symbols in parts:
        for symbol in symbols.intersection(np.unique(atoms[:, 0]).tolist()):
            rows = atoms[atoms[:, 0] == symbol]
            arguments = rows[:, 1 : (rows[0] >= 0).sum()]
            for a, b in itertools.combinations(arguments.T, 2):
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
    most = _most_rounds(config, work)
    if most <= config.rounds:
        return config.rounds
    return _rounds_to_cross(config, longest_chain(task, tables, quantities), most)


def rounds_for_state(model: Model, state: State) -> int:
    """The rounds that a search runs on a state's task. A state that has no task gets the model's own."""
    config = model.config
    first = state.start
    if first is None or config.max_rounds <= config.rounds:
        return config.rounds
    sizes = encode(model.encoding, [first]).sizes[0]
    most = _most_rounds(config, float(sizes @ encoding_lib.work(model.encoding, config.rounds)))
    if most <= config.rounds:
        return config.rounds
    start = _Start(
        instance=first.instance,
        predicates=[name for name, _ in first.signature.predicates],
        atoms=first.atoms,
        quantities=[name for name, _ in first.signature.quantities],
        valued=first.numbers.rows,
    )
    senders = [name for name, _ in model.encoding.valued_senders]
    return _rounds_to_cross(config, _longest_chain(start, model.signature.tables, senders), most)


def _most_rounds(config: Config, work: float) -> int:
    return min(config.max_rounds, int(_MOST_WORK / work))


def _rounds_to_cross(config: Config, chain: int, most: int) -> int:
    wanted = chain + config.rounds // 2
    return max(config.rounds, min(wanted, most))
