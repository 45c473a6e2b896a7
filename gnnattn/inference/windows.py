"""On a large map, the network is shown only the part around the applicable actions.

News crosses one atom a round, so the rest can reach an action's score only through a summary of all objects, or through
an object that a great many atoms name. A step then takes about the same time on a map of any size.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.inference.backend import Network
from gnnattn.inference.evaluator import Evaluator
from gnnattn.models.model import Model
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.numbers import Valued
from gnnattn.planning.rows import Numbers
from gnnattn.planning.task import Task
from gnnattn.search.base import Advice, Budget, applicable
from gnnattn.search.progress import Arrival

_FEWEST_OBJECTS = 1000
LEAST_SAVING = 2  # With less, the window is not used.
LEAST_SAVING_FOR_ALL = 6  # With less, it serves only where few rounds are enough, and the whole task gets more.
_MARGIN = 4  # A window stays until the actions have moved so many links from where they were.
_MOST_NEIGHBOURS = 64  # In static atoms, of a place. An object with more, such as a direction, is not on the map.


class Map:
    """The places of a task, and which of them a static atom joins."""

    def __init__(self, task: Task, tables: Container[str]) -> None:
        count = len(task.instance.objects)
        static = task.instance.static
        static = static[~np.array([name in tables for name in task.predicates], bool)[static[:, 0]]]
        slots = itertools.permutations(range(1, static.shape[1]), 2)
        pairs = np.concatenate([np.zeros((0, 2), np.int32), *(static[:, list(both)] for both in slots)])
        pairs = pairs[(pairs >= 0).all(axis=1)]
        self.is_hub = np.bincount(pairs[:, 0], minlength=count) > _MOST_NEIGHBOURS
        pairs = pairs[~self.is_hub[pairs].any(axis=1)]
        self._neighbours = pairs[pairs[:, 0].argsort(kind="stable"), 1]
        self._degrees = np.bincount(pairs[:, 0], minlength=count)
        self._starts = rows_lib.offsets(self._degrees)
        self.is_place = self._degrees > 0

    def within(self, radius: int, objects: np.ndarray) -> np.ndarray:
        """A mask of some objects, and of the places that are at most so many links from them."""
        reached = np.zeros(len(self.is_place), bool)
        reached[objects] = True
        for _ in range(radius):
            beside = self._neighbours[rows_lib.ranges(self._starts[objects], self._degrees[objects])]
            objects = np.unique(beside[~reached[beside]])
            reached[objects] = True
        return reached


class Window(Task):
    """Some objects of a task, and the atoms among them. Only an encoder may use it: the rest is the whole task's."""

    def __init__(self, task: Task, is_kept: np.ndarray) -> None:
        vars(self).update(vars(task))
        self._is_kept = np.append(is_kept, True)  # The last entry is for the -1 of an empty slot.
        self._numbers = np.append(is_kept.cumsum() - 1, -1).astype(np.int32)
        kept = np.flatnonzero(is_kept).tolist()
        whole = task.instance
        has_value = self.shows(whole.numbers.rows)
        self.instance = dataclasses.replace(
            whole,
            objects=tuple(whole.objects[number] for number in kept),
            types=tuple(whole.types[number] for number in kept),
            static=self._shown(whole.static),
            goal=self._shown(whole.goal),
            negative_goal=self._shown(whole.negative_goal),
            numbers=Valued(self._shown(whole.numbers.rows), whole.numbers.values[has_value]),
        )

    def shows(self, rows: np.ndarray) -> np.ndarray:
        """Which atoms or actions have all their arguments in the window."""
        return functools.reduce(np.logical_and, (self._is_kept[column] for column in rows.T[1:]))

    def _shown(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[self.shows(rows)]
        rows[:, 1:] = self._numbers[rows[:, 1:]]
        return rows

    def atoms_of(self, states: Numbers) -> tuple[np.ndarray, np.ndarray]:
        tables = [self._shown(self.engine.atoms_of([state])[0]) for state in states]
        return np.concatenate(tables), np.array([len(table) for table in tables])

    def action_rows(self, actions: Numbers) -> np.ndarray:
        return self._shown(self.engine.action_rows(actions))

    def actions(self, state: int, **options: object) -> np.ndarray:  # type: ignore[override]
        actions = super().actions(state, **options)  # type: ignore[arg-type]
        return actions[self.shows(self.engine.action_rows(actions))]


class _Evaluated(NamedTuple):
    """A state's V, of which `offset` came from outside the window of that number."""

    window: int
    arrival: Arrival | None
    offset: float
    value: float


class WindowEvaluator:
    """An `Evaluator` whose advice comes from a window that moves with the search.

    A window's V counts only what is in it. So when the window moves, V is carried on from the state before.
    """

    def __init__(self, model: Model, network: Network, task: Task, budget: Budget, map_: Map) -> None:
        self._new_evaluator = functools.partial(Evaluator, model.with_rounds(model.config.rounds), network)
        self._task = task
        self._budget = budget
        self._map = map_
        self.rounds = model.config.rounds
        self._offset = 0.0
        self._values: dict[int, _Evaluated] = {}
        self._moves = 0
        self._move_to(task.initial_state, self._arguments(applicable(task, task.initial_state, budget)))

    @property
    def saving(self) -> float:
        """How many times the objects of its window the task has."""
        return len(self._task.instance.objects) / len(self._window.instance.objects)

    @property
    def work(self) -> float:
        return self._evaluator.work

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        return self._new_evaluator(self._window, self._budget)

    @functools.cached_property
    def _of_the_whole(self) -> Evaluator:
        return self._new_evaluator(self._task, self._budget)

    def values(self, states: Sequence[int]) -> np.ndarray:
        return self._of_the_whole.values(states)

    def advice(self, state: int, actions: np.ndarray, arrival: Arrival | None) -> Advice:
        arguments = self._arguments([*actions, *(arrival[1:] if arrival else ())])
        if not self._is_central[arguments].all():
            self._move_to(state, arguments)
        if arrival and (known := self._values.get(arrival[0])):
            self._offset = known.offset
            if known.window != self._moves:
                self._offset = known.value - self._evaluator.advice(arrival[0], actions[:0], known.arrival).value
        advice = self._evaluator.advice(state, actions, arrival)
        value = advice.value + self._offset
        self._values[state] = _Evaluated(window=self._moves, arrival=arrival, offset=self._offset, value=value)
        return advice._replace(value=value)

    def _arguments(self, actions: Numbers) -> np.ndarray:
        arguments = self._task.action_rows(actions)[:, 1:]
        return arguments[arguments >= 0]

    def _move_to(self, state: int, arguments: np.ndarray) -> None:
        """A window also has all that moves on the map, such as keys and boxes, with their places and goals."""
        task = self._task
        is_place = self._map.is_place
        is_kept = self._map.within(self.rounds + _MARGIN, arguments) | self._map.is_hub
        for rows in (task.atoms(state), task.instance.goal, task.instance.negative_goal):
            objects = rows[:, 1:]
            objects = objects[np.append(~is_place, False)[objects].any(axis=1)]
            is_kept[objects[objects >= 0]] = True
        self._is_central = self._map.within(_MARGIN, arguments) | (is_kept & ~is_place)
        self._window = Window(task.starting_at(state), is_kept)
        self._moves += 1
        vars(self).pop("_evaluator", None)


def may_help(model: Model, task: Task) -> bool:
    """Whether a task is large enough, and it and the model are of a kind, for a window."""
    config = model.config
    is_local = config.action_head and config.scope != "dense" and not config.action_atoms
    return is_local and not task.is_numeric and len(task.instance.objects) >= _FEWEST_OBJECTS
