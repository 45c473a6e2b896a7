"""Labels along a plan, its reorderings, and the detours that a search made on its way to it."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

import numpy as np

from gnnattn.data.labels import Labels, consumes, numbers_of
from gnnattn.planning import rows as rows_lib
from gnnattn.planning import strips
from gnnattn.planning.task import Task
from gnnattn.plans import neighbourhood
from gnnattn.plans.orders import Orders

_SIBLINGS = 4
_TIE_BREAK = 1e-6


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

    An action is best if it begins a cheapest path there, if it could be moved to this place from later in the plan,
    or if it is symmetric to such an action. One that uses something up is harmless if that path still works after it.
    Without `successors`, a harmless conversion of one stock into another comes before all else: a policy that learned
    to stop at just enough would miscount on larger numbers.

    Args:
      plan: it need not reach the goal, if only dead ends are wanted.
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
    step_cost = step_share * ((task.costs_along(plan).mean() if plan else 0.0) or 1.0)
    best = graph.on_shortest_paths(step_cost)
    values = graph.distances(np.where(best, graph.costs, np.inf))
    dead = graph.dead_ends() | np.isin(graph.states, list(dead_ends))
    values = np.where(dead, np.inf, np.where(np.isfinite(values), values, np.nan))

    own_steps = np.arange(graph.counts.sum(), len(graph.actions))
    arrivals = np.full(graph.targets[own_steps].max(initial=0) + 1, -1)
    arrivals[graph.targets[own_steps[::-1]]] = graph.actions[own_steps[::-1]]
    arrivals[0] = -1
    examples = np.flatnonzero(~np.isnan(values[: len(arrivals)]))
    counts = graph.counts[examples]
    edges = rows_lib.ranges(rows_lib.offsets(graph.counts)[examples], counts)
    actions, targets, good, harmless = (
        graph.actions[edges],
        graph.targets[edges],
        best[edges],
        np.zeros(len(edges), bool),
    )
    marked = partial_order.movable
    for step in own_steps[best[own_steps]].tolist():
        marked[int(graph.states[graph.sources[step]])].add(int(graph.actions[step]))
    consuming, starts = consumes(task, actions), rows_lib.offsets(counts).tolist()
    rows = task.action_rows(actions)
    converting = np.array(strips.converting(task.domain), bool)[rows[:, 0]] & (not successors)
    plan_from = functools.cache(graph.plans_along(best))
    for place, state, start, end in zip(examples.tolist(), graph.states[examples].tolist(), starts, starts[1:]):
        if wanted := marked.get(state):
            own = actions[start:end].tolist()
            direct = [action in wanted for action in own]
            good[start:end] |= direct if sum(direct) == len(wanted) else task.symmetric(state, own, sorted(wanted))
        for i in np.flatnonzero(consuming[start:end]) + start:
            harmless[i] = _is_plan(task, state, [int(actions[i]), *plan_from(place)])
        if (converting[start:end] & harmless[start:end]).any():
            good[start:end] = converting[start:end] & (good[start:end] | harmless[start:end])

    kept = examples
    if successors:
        draws = np.lexsort((rng.random(len(edges)), good, graph.sources[edges]))
        siblings = draws[rows_lib.ranges(counts * 0, counts) < _SIBLINGS]
        moved = good & np.isnan(values[targets])
        values[targets[moved]] = (values[graph.sources[edges]] - graph.costs[edges])[moved]
        kept = np.concatenate([examples, np.setdiff1d(np.append(targets[good], targets[siblings]), examples)])
    places = np.full(len(graph.states), -1, np.int32)
    places[kept] = np.arange(len(kept))
    atoms, atom_counts = task.atoms_of(graph.states[kept])
    previous = np.full((len(examples), rows.shape[1]), -1, np.int32)
    previous[arrivals[examples] >= 0] = task.action_rows([a for a in arrivals[examples].tolist() if a >= 0])
    return Labels(
        name=task.source,
        origin=origin,
        instance=task.instance,
        atoms=atoms,
        atom_counts=atom_counts,
        values=values[kept].astype(np.float32),
        actions=rows,
        action_counts=counts,
        costs=graph.costs[edges].astype(np.float32),
        targets=places[targets],
        regrets=np.where(good, 0, np.where(dead[targets], np.inf, np.nan)).astype(np.float32),
        harmless=harmless & ~dead[targets],
        previous=previous,
        **numbers_of(task, graph.states[kept], actions, counts),
    )


def _is_plan(task: Task, state: int, actions: list[int]) -> bool:
    taken, end = task.follow(state, actions)
    return bool(taken.all()) and task.is_goal(end)
