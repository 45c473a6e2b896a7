"""Lowering a plan's cost where actions' costs depend on the state or can be negative, or the metric is not linear.

A plan may then get dearer by losing a step, so each change is judged by the metric itself.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gnnattn.planning.limits import Limits, OverLimit
from gnnattn.planning.task import Task
from gnnattn.plans import checking, neighbourhood
from gnnattn.plans.gains import GainSeeker
from gnnattn.plans.neighbourhood import Neighbourhood


def lowered(
    task: Task,
    plan: Sequence[int],
    transitions: int,
    deadline: float = math.inf,
    *,
    most: float = math.inf,
    step_share: float = 1e-6,
    rivals: Sequence[Sequence[int]] = (),
    passes: int = 4,
    more_steps: int = 16,
    work_per_transition: int = 4000,
) -> list[int]:
    """The best plan that action elimination, the plan's neighbourhood and detours to gains lead to.

    Args:
      transitions, deadline, step_share, rivals: as in `shortening.shorten`.
      most: as in `neighbourhood.around`.
      passes: the most times that each method is tried. A metric that a loop improves has no least value.
      more_steps: how much longer one search of a neighbourhood may make the plan.
      work_per_transition: what a `GainSeeker` may do, for each of `transitions`.
    """
    best = list(plan)
    least = checking.cost(task, plan)
    seeker = GainSeeker(task, work_per_transition * transitions, Limits(deadline))
    step_cost = step_share * (np.abs(task.signed_costs_along(plan)).sum() / max(len(plan), 1) or 1.0)

    def candidates() -> Iterator[list[int]]:
        """Each method starts from the best plan so far."""
        shorter = checking.eliminate_actions(task, best, deadline)
        yield shorter
        if len(best) * len(task.actions(task.initial_state, prune=True)) <= transitions:
            with task.scratch():
                graph = neighbourhood.around(task, [best, shorter, *rivals], transitions, deadline, most)
                nearby = _cheapest_plan(graph, step_cost, len(best) + more_steps)
            yield best if nearby is None else nearby
        yield from seeker.extensions(best)

    with contextlib.suppress(OverLimit):
        for _ in range(passes):
            before = best
            for other in candidates():
                cost = checking.cost(task, other)
                if checking.is_cheaper(cost, least) or (cost <= least and len(other) < len(best)):
                    best = other
                    least = cost
            if best is before:
                break
    return best


def _cheapest_plan(graph: Neighbourhood, step_cost: float, most_steps: int, most_sweeps: int = 50) -> list[int] | None:
    """The cheapest of at most so many steps, by the algorithm of Bellman and Ford. It may pass a state more than once.

    Args:
      most_sweeps: it looks at no longer plans once it has lowered each state's distance so many times on average.
    """
    weights = graph.task.signed_costs(graph.actions, graph.states[graph.sources]) + step_cost
    if (weights > 0).all():
        return graph.shortest_plan(step_cost)
    distances = np.full(len(graph.states), np.inf)
    distances[0] = 0
    changed = np.zeros(1, np.int64)
    rounds: list[np.ndarray] = []  # In each, the transitions that lowered a distance, by target.
    room = most_sweeps * len(graph.states)
    while len(changed) and len(rounds) < most_steps and room > 0:
        edges = np.flatnonzero(np.isin(graph.sources, changed))
        totals = distances[graph.sources[edges]] + weights[edges]
        order = np.lexsort((totals, graph.targets[edges]))
        firsts = order[np.unique(graph.targets[edges[order]], return_index=True)[1]]
        firsts = firsts[totals[firsts] < distances[graph.targets[edges[firsts]]]]
        changed = graph.targets[edges[firsts]]
        distances[changed] = totals[firsts]
        rounds.append(edges[firsts])
        room -= len(changed)

    place = graph.goals[distances[graph.goals].argmin()]
    if np.isinf(distances[place]):
        return None
    plan = []
    for edges in reversed(rounds):
        for edge in edges[graph.targets[edges] == place]:
            plan.append(int(graph.actions[edge]))
            place = graph.sources[edge]
    return plan[::-1]
