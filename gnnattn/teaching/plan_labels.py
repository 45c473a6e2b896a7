"""Labels along a plan, its reorderings, and the detours that a search made on its way to it."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data.labels import Labels, consumes, numbers_of
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Task
from gnnattn.plans import neighbourhood
from gnnattn.plans.neighbourhood import Neighbourhood
from gnnattn.plans.orders import Orders

_SIBLINGS = 4
_TIE_BREAK = 1e-6
_NO_ACTION = -1


class _Examples(NamedTuple):
    """The states on the paths whose value is known, as places in a neighbourhood.

    Attributes:
      places: [R].
      arrivals: [R] the action by which a path first came to each.
      counts: [R] how many actions each has.
      edges: [T] those actions in turn.
    """

    places: np.ndarray
    arrivals: np.ndarray
    counts: np.ndarray
    edges: np.ndarray

    def spans(self) -> list[slice]:
        """Where each example's actions are in `edges`."""
        starts = rows_lib.offsets(self.counts).tolist()
        return [slice(start, end) for start, end in zip(starts, starts[1:])]


def from_plan(
    task: Task,
    plan: Sequence[int],
    origin: str,
    rng: np.random.Generator,
    *,
    orders: int = 1,
    detours: Sequence[Sequence[int]] = (),
    dead_ends: Collection[int] = (),
    transitions: int = 0,
    step_share: float = _TIE_BREAK,
    successors: bool = False,
) -> Labels:
    """A state's value is its cost to go within the neighbourhood of all the paths.

    Args:
      task: the task.
      plan: it need not reach the goal, if only dead ends are wanted.
      origin: as in `Labels`.
      rng: draws the orders and the successors.
      orders: the plan is also followed in so many random orders, less one.
      detours: other paths from the initial state. Their states are examples too, where a value is known.
      dead_ends: states on the paths that are known to be such.
      transitions: the size of the neighbourhood, if more than the paths' own.
      step_share: as in `shortening.shorten`.
      successors: whether to keep each example's best successors and a few others, for losses that rank them.
    """
    partial_order = Orders(task, plan)
    paths = [partial_order.follow(rng if order else None) for order in range(orders)]
    graph = neighbourhood.around(task, [*paths, *detours], transitions)
    mean_cost = task.costs_along(plan).mean() if plan else 0.0
    is_shortest = graph.on_shortest_paths(step_share * (mean_cost or 1.0))
    values = _values(graph, is_shortest, dead_ends)
    examples = _examples(graph, values)
    actions = graph.actions[examples.edges]
    targets = graph.targets[examples.edges]
    is_fatal = np.isinf(values[targets])
    is_best = _best_actions(task, graph, examples, is_shortest, partial_order)
    is_harmless = _harmless_actions(task, graph, examples, is_shortest)

    kept = examples.places
    if successors:
        values, kept = _with_successors(graph, examples, values, is_best, rng)
    renumbered = np.full(len(graph.states), -1, np.int32)
    renumbered[kept] = np.arange(len(kept))
    atoms, atom_counts = task.atoms_of(graph.states[kept])
    rows = task.action_rows(actions)
    has_arrival = examples.arrivals != _NO_ACTION
    previous = np.full((len(examples.places), rows.shape[1]), -1, np.int32)
    previous[has_arrival] = task.action_rows(examples.arrivals[has_arrival])
    regrets = np.select([is_best, is_fatal], [0, np.inf], default=np.nan)
    return Labels(
        name=task.source,
        origin=origin,
        instance=task.instance,
        atoms=atoms,
        atom_counts=atom_counts,
        values=values[kept].astype(np.float32),
        actions=rows,
        action_counts=examples.counts,
        costs=graph.costs[examples.edges].astype(np.float32),
        targets=renumbered[targets],
        regrets=regrets.astype(np.float32),
        harmless=is_harmless & ~is_fatal,
        previous=previous,
        **numbers_of(task, graph.states[kept], actions, examples.counts),
    )


def _values(graph: Neighbourhood, is_shortest: np.ndarray, dead_ends: Collection[int]) -> np.ndarray:
    """Each state's cost to go: infinite at a dead end, and NaN if no goal is in reach within the neighbourhood."""
    distances = graph.distances(np.where(is_shortest, graph.costs, np.inf))
    is_dead = graph.dead_ends() | np.isin(graph.states, list(dead_ends))
    return np.select([is_dead, np.isfinite(distances)], [np.inf, distances], default=np.nan)


def _steps_of_the_paths(graph: Neighbourhood) -> np.ndarray:
    """They follow all other edges."""
    return np.arange(graph.counts.sum(), len(graph.actions))


def _examples(graph: Neighbourhood, values: np.ndarray) -> _Examples:
    steps = _steps_of_the_paths(graph)[::-1]  # So that the first arrival is written last.
    arrivals = np.full(graph.targets[steps].max(initial=0) + 1, _NO_ACTION)
    arrivals[graph.targets[steps]] = graph.actions[steps]
    arrivals[0] = _NO_ACTION
    places = np.flatnonzero(~np.isnan(values[: len(arrivals)]))
    counts = graph.counts[places]
    edges = rows_lib.ranges(rows_lib.offsets(graph.counts)[places], counts)
    return _Examples(places=places, arrivals=arrivals[places], counts=counts, edges=edges)


def _best_actions(
    task: Task, graph: Neighbourhood, examples: _Examples, is_shortest: np.ndarray, partial_order: Orders
) -> np.ndarray:
    """[T] those that begin a cheapest path, could be moved here from later in the plan, or are symmetric to such."""
    wanted_in = partial_order.movable
    steps = _steps_of_the_paths(graph)
    for step in steps[is_shortest[steps]].tolist():
        state = int(graph.states[graph.sources[step]])
        wanted_in[state].add(int(graph.actions[step]))
    actions = graph.actions[examples.edges]
    is_best = is_shortest[examples.edges]
    for state, span in zip(graph.states[examples.places].tolist(), examples.spans()):
        wanted = wanted_in.get(state)
        if not wanted:
            continue
        own = actions[span].tolist()
        is_wanted = [action in wanted for action in own]
        if sum(is_wanted) == len(wanted):
            is_best[span] |= is_wanted
        else:  # Some were pruned, and a symmetric action stands for each.
            is_best[span] |= task.symmetric(state, own, sorted(wanted))
    return is_best


def _harmless_actions(task: Task, graph: Neighbourhood, examples: _Examples, is_shortest: np.ndarray) -> np.ndarray:
    """[T] those that use something up, and after which the cheapest path still works."""
    actions = graph.actions[examples.edges]
    owners = examples.places.repeat(examples.counts)
    plan_from = functools.cache(graph.plans_along(is_shortest))
    is_harmless = np.zeros(len(actions), bool)
    for number in np.flatnonzero(consumes(task, actions)).tolist():
        place = int(owners[number])
        taken, end = task.follow(int(graph.states[place]), [int(actions[number]), *plan_from(place)])
        is_harmless[number] = taken.all() and task.is_goal(end)
    return is_harmless


def _with_successors(
    graph: Neighbourhood, examples: _Examples, values: np.ndarray, is_best: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The values, now also after each best action; and the examples, followed by those successors and a few others."""
    sources = graph.sources[examples.edges]
    targets = graph.targets[examples.edges]
    shuffled = np.lexsort((rng.random(len(targets)), is_best, sources))
    ranks = rows_lib.ranges(np.zeros_like(examples.counts), examples.counts)
    siblings = shuffled[ranks < _SIBLINGS]
    is_unknown = is_best & np.isnan(values[targets])
    after_the_step = values[sources] - graph.costs[examples.edges]
    values = values.copy()
    values[targets[is_unknown]] = after_the_step[is_unknown]
    others = np.setdiff1d(np.append(targets[is_best], targets[siblings]), examples.places)
    return values, np.concatenate([examples.places, others])
