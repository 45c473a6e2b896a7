"""Labels along a plan, its reorderings, and the detours that a search made on its way to it."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Sequence

import numpy as np

from gnnattn.labelling.labels import Labels, consumes, numbers_of
from gnnattn.pddl.syntax import Atom
from gnnattn.planning import neighbourhood, plans
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.strips import Operator
from gnnattn.planning.task import Task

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
    or if it is symmetric to such an action.

    Args:
      plan: it need not reach the goal, if only dead ends are wanted.
      orders: the plan is also followed in so many random orders, less one.
      detours: other paths from the initial state. Their states are examples too, where a value is known.
      dead_ends: states on the paths that are known to be such.
      transitions: the size of the neighbourhood, if more than the paths' own.
      step_share: as in `shortening.shorten`.
      successors: whether to keep each example's best successors and a few others, for losses that rank them.
    """
    partial_order = _PartialOrder(task, plan)
    paths = [partial_order.follow(rng if order else None) for order in range(orders if partial_order.is_loose else 1)]
    graph = neighbourhood.around(task, [*paths, *detours], transitions)
    step_cost = step_share * ((task.costs(plan).mean() if plan else 0.0) or 1.0)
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
    for state, start, end in zip(graph.states[examples].tolist(), starts, starts[1:]):
        if wanted := marked.get(state):
            own = actions[start:end].tolist()
            direct = [action in wanted for action in own]
            good[start:end] |= direct if sum(direct) == len(wanted) else task.symmetric(state, own, sorted(wanted))
        for i in np.flatnonzero(consuming[start:end]) + start:
            harmless[i] = partial_order.spares(state, int(actions[i]))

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
    rows = task.action_rows(actions)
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


class _PartialOrder:
    """A STRIPS plan with only the orderings that it needs. Any other plan keeps them all.

    Attributes:
      movable: for each state that `follow` has passed, the plan's actions that could have come next.
    """

    def __init__(self, task: Task, plan: Sequence[int]) -> None:
        self._task, self._plan = task, list(plan)
        self.is_loose = task.is_strips and not task.goal_choice
        self.movable: dict[int, set[int]] = collections.defaultdict(set)
        self._needs: dict[
            int, tuple[int, dict[tuple[Atom, bool], int]]
        ] = {}  # A step, and when each fact is last needed.
        self._operator = functools.cache(lambda action: plans.operators(task, [action])[0])
        self._operators = plans.operators(task, plan) if self.is_loose else []
        self._before = _predecessors(self._operators)

    def follow(self, rng: np.random.Generator | None) -> list[int]:
        """The plan's own order, or a random one that stays with the last action's objects, as a policy will."""
        task, plan = self._task, self._plan
        if not self.is_loose:
            return plan
        arguments = [set(row[1:]) - {-1} for row in task.action_rows(plan).tolist()]
        waiting, after = list(map(len, self._before)), collections.defaultdict(list)
        for step, earlier in enumerate(self._before):
            for other in earlier:
                after[other].append(step)
        ready = [step for step, count in enumerate(waiting) if not count]
        state, path, last, last_needed = task.initial_state, list[int](), set[int](), dict[tuple[Atom, bool], int]()
        while ready:
            self.movable[state].update(plan[step] for step in ready)
            self._needs[state] = len(path), last_needed
            if rng is None:
                step = min(ready)
            else:
                step = max(ready, key=lambda step: len(last & arguments[step]) + 1.5 * rng.random())
            ready.remove(step)
            for later in after[step]:
                waiting[later] -= 1
                if not waiting[later]:
                    ready.append(later)
            last_needed.update(dict.fromkeys(self._operators[step].preconditions, len(path)))
            state, last = task.apply(state, plan[step]), arguments[step]
            path.append(plan[step])
        for rows, value in zip(task.required, (True, False)):
            last_needed.update({(atom, value): len(path) for atom in task.named_atoms(rows)})
        return path

    def spares(self, state: int, action: int) -> bool:
        """Whether an action leaves alone all that the rest of the plan and the goal need."""
        if state not in self._needs:
            return False
        step, last_needed = self._needs[state]
        return all(
            last_needed.get((atom, not value), -1) < step for atom, value in self._operator(action).effects.items()
        )


def _predecessors(plan: Sequence[Operator]) -> list[set[int]]:
    """For each step, earlier ones that it must follow: they set an atom that it touches, or need what it undoes."""
    setter: dict[Atom, tuple[int, bool]] = {}
    users: dict[tuple[Atom, bool], list[int]] = collections.defaultdict(list)
    result = []
    for step, (preconditions, effects) in enumerate(plan):
        before = {setter[atom][0] for atom, _ in preconditions if atom in setter}
        for fact in preconditions:
            users[fact].append(step)
        for atom, value in effects.items():
            before.update(users.pop((atom, not value), ()))
            users[atom, value].append(step)
            if atom in setter and setter[atom][1] == value:
                before.add(setter[atom][0])
            else:
                setter[atom] = step, value
        result.append(before - {step})
    return result
