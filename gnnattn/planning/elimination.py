"""Action elimination (Nakhost and Müller, 2010).

Each step in turn is left out, with the later ones that then no longer apply. If the goal is still reached, they stay
out. In STRIPS a trial tracks only the atoms whose truth differs from the plan's own run, and visits only the steps that
touch them. One that succeeds therefore costs about what it removes, and only the steps that stay can fail one.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import math
import time
from collections.abc import Container, Iterable, Sequence

from gnnattn.pddl.syntax import Atom
from gnnattn.planning.strips import Operator
from gnnattn.planning.task import Task

_LONGEST_REPLAYED = 1000  # The work, and the states to keep, grow as the square of a plan's length.


def by_replaying(task: Task, plan: Sequence[int], deadline: float = math.inf) -> list[int]:
    """The steps that stay, for any task. Each trial replays the rest of the plan."""
    state, kept, rest = task.initial_state, [], list(plan)
    while rest and len(plan) <= _LONGEST_REPLAYED and time.monotonic() < deadline:
        first, *rest = rest
        taken, end = task.follow(state, rest)
        if task.is_goal(end):
            rest = list(itertools.compress(rest, taken))
        else:
            kept.append(first)
            state = task.apply(state, first)
    return kept + rest


def kept_steps(
    plan: Sequence[Operator], initial: Container[Atom], goal_atoms: Iterable[Atom], deadline: float = math.inf
) -> list[int]:
    """The indices of the steps that stay, if the `goal_atoms` must end as the whole plan leaves them."""
    run = _Run(plan, initial, goal_atoms)
    for step in range(len(plan)):
        if time.monotonic() >= deadline:
            break
        if step not in run.removed and step not in run.landmarks:
            run.try_without(step)
    return [step for step in range(len(plan)) if step not in run.removed]


class _Run:
    """A valid plan, in which the steps that touch an atom are linked both ways. The goal is one more step at the end.

    Attributes:
      removed: the steps that have been eliminated.
      landmarks: steps that every plan made of these steps has, so that a trial fails as soon as it loses one.
    """

    def __init__(self, plan: Sequence[Operator], initial: Container[Atom], goal_atoms: Iterable[Atom]) -> None:
        self.removed: set[int] = set()
        self._flips: list[set[Atom]] = []  # The atoms whose truth each step changes.
        self._next: list[dict[Atom, int]] = []
        self._previous: list[dict[Atom, int]] = []
        state: dict[Atom, bool] = {}
        latest: dict[Atom, int] = {}
        achievers: dict[tuple[Atom, bool], list[int]] = collections.defaultdict(list)
        final = {atom: value for operator in plan for atom, value in operator.effects.items()}
        self._steps = [*plan, Operator(tuple((atom, final[atom]) for atom in goal_atoms if atom in final), {})]
        self._needs = [{atom for atom, _ in operator.preconditions if atom in final} for operator in self._steps]
        for step, operator in enumerate(self._steps):
            self._flips.append({a for a, value in operator.effects.items() if state.get(a, a in initial) != value})
            state.update(operator.effects)
            for effect in operator.effects.items():
                achievers[effect].append(step)
            touched = self._needs[step].union(operator.effects)
            self._next.append({})
            self._previous.append({atom: latest[atom] for atom in touched if atom in latest})
            for atom, before in self._previous[step].items():
                self._next[before][atom] = step
            latest.update(dict.fromkeys(touched, step))

        self.landmarks = {len(plan)}
        for step in reversed(range(len(self._steps))):
            if step not in self.landmarks:
                continue
            for atom, value in self._steps[step].preconditions:
                if atom in final and (atom in initial) != value:
                    first, *second = achievers[atom, value][:2]
                    if not second or second[0] >= step:
                        self.landmarks.add(first)

    def try_without(self, first: int) -> None:
        """Removes a step and those that depend on it, if the goal can do without them."""
        dropped: list[int] = []
        overwritten: list[tuple[int, set[Atom]]] = []
        arriving: dict[int, set[Atom]] = {first: set()}  # The atoms that differ, by the step that next touches them.
        queue = [first]
        while queue:
            different = arriving[step := heapq.heappop(queue)]
            if step != first and different.isdisjoint(self._needs[step]):
                overwritten.append((step, different))
                continue
            if step in self.landmarks:
                return
            dropped.append(step)
            for atom in different ^ self._flips[step]:
                if (later := self._next[step].get(atom)) is not None:
                    if later not in arriving:
                        heapq.heappush(queue, later)
                    arriving.setdefault(later, set()).add(atom)
        for step, atoms in overwritten:
            self._flips[step] ^= atoms
        for step in dropped:
            self._unlink(step)

    def _unlink(self, step: int) -> None:
        self.removed.add(step)
        for near, far in ((self._previous, self._next), (self._next, self._previous)):
            for atom, neighbour in near[step].items():
                if atom in far[step]:
                    far[neighbour][atom] = far[step][atom]
                else:
                    del far[neighbour][atom]
