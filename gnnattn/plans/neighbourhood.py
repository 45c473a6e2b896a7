"""The part of a state space around some paths, as in plan neighbourhood graph search (Nakhost and Müller, 2010)."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gnnattn.planning import rows as rows_lib
from gnnattn.planning import space
from gnnattn.planning.task import Task

TOLERANCE = 1e-9
_STATES_AT_ONCE = 1024  # Whose actions are listed before they are counted.


@dataclasses.dataclass(frozen=True)
class Neighbourhood:
    """S states, of which the first are expanded, and T transitions.

    Attributes:
      states: [S] the task's number for each. The initial state is the first.
      counts: each expanded state's number of transitions, which come in turn. The paths' own steps follow them, as
        symmetry may have pruned those.
      sources, targets: [T] places in `states`.
      actions: [T].
    """

    task: Task
    states: np.ndarray
    counts: np.ndarray
    sources: np.ndarray
    actions: np.ndarray
    targets: np.ndarray

    @functools.cached_property
    def goals(self) -> np.ndarray:
        return np.flatnonzero(self.task.are_goals(self.states))

    @functools.cached_property
    def costs(self) -> np.ndarray:
        return self.task.costs(self.actions, self.states[self.sources])

    def distances(self, weights: np.ndarray, targets: np.ndarray | None = None) -> np.ndarray:
        """Each state's distance to a goal state, or to one of `targets`, given each transition's weight."""
        order = self._by_target[np.isfinite(weights[self._by_target])]
        lengths = np.bincount(self.targets[order], minlength=len(self.states))
        parents = space.Lists(rows_lib.offsets(lengths), self.sources[order])
        return space.distances_to(self.goals if targets is None else targets, parents, weights[order])

    @functools.cached_property
    def _by_target(self) -> np.ndarray:
        return self.targets.argsort()

    def on_shortest_paths(self, step_cost: float) -> np.ndarray:
        """[T] which transitions begin a cheapest path to a goal, if each costs `step_cost` more than it does."""
        weights = self.costs + step_cost
        distances = self.distances(weights)
        before = distances[self.sources]
        after = distances[self.targets]
        return (after < before) & (weights + after <= before * (1 + TOLERANCE))  # The tolerance alone allows cycles.

    def plans_along(self, chosen: np.ndarray) -> Callable[[int], list[int]]:
        """A function from a place to the actions that lead on from it by the `chosen` transitions, which have no cycle.

        Of several, it takes the last, which is a path's own.
        """
        onward = dict(zip(self.sources[chosen].tolist(), np.flatnonzero(chosen).tolist()))

        def plan_from(place: int) -> list[int]:
            plan = []
            while place in onward:
                plan.append(int(self.actions[onward[place]]))
                place = int(self.targets[onward[place]])
            return plan

        return plan_from

    def shortest_plan(self, step_cost: float) -> list[int]:
        """`step_cost` must be positive."""
        return self.plans_along(self.on_shortest_paths(step_cost))(0)

    def dead_ends(self) -> np.ndarray:
        """[S] the states that can reach neither a goal nor a state that is not expanded."""
        hopes = np.concatenate([self.goals, np.arange(len(self.counts), len(self.states))])
        return np.isinf(self.distances(np.zeros(len(self.actions)), hopes))


def states_along(task: Task, path: Sequence[int]) -> list[int]:
    return list(itertools.accumulate(path, task.apply, initial=task.initial_state))


def around(
    task: Task, paths: Sequence[Sequence[int]], transitions: int, deadline: float = math.inf, most: float = math.inf
) -> Neighbourhood:
    """Expands the states along some paths, and then breadth first.

    Args:
      task: the task.
      paths: from the initial state.
      transitions: about how many to make.
      deadline: on `time.monotonic`'s clock.
      most: transitions that are never passed, even if that leaves some of the paths' own states unexpanded.

    Raises:
      OverLimit: past `deadline`.
    """
    along = [states_along(task, path) for path in paths]
    states = _distinct(np.concatenate(along))
    layers = []
    expanded = 0
    found = 0
    end = len(states)  # Of the states to expand before the room is judged again.
    while expanded < end:
        sources = states[expanded : min(end, expanded + _STATES_AT_ONCE)]
        layer = task.transitions(sources, prune=True, deadline=deadline, most=most - found)
        layers.append(layer)
        expanded += len(layer.counts)
        found += len(layer.actions)
        states = _distinct(np.concatenate([states, layer.successors]))
        if len(layer.counts) < len(sources):
            break
        if expanded == end:
            room = (transitions - found) * expanded // max(found, 1)
            end = min(len(states), expanded + room)
    actions, counts, successors = map(np.concatenate, zip(*layers))
    place = rows_lib.inverse(states)
    starts = [states[:expanded].repeat(counts), *(np.array(own[:-1], np.int64) for own in along)]
    targets = [successors, *(np.array(own[1:], np.int64) for own in along)]
    actions = np.concatenate([actions, *(np.array(path, np.int64) for path in paths)])
    return Neighbourhood(task, states, counts, place[np.concatenate(starts)], actions, place[np.concatenate(targets)])


def _distinct(states: np.ndarray) -> np.ndarray:
    """In the order in which they first occur."""
    places = np.arange(len(states))
    first = np.empty(states.max() + 1, np.int64)
    first[states[::-1]] = places[::-1]
    return states[first[states] == places]
