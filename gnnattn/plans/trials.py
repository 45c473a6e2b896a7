"""Trying a STRIPS plan with one step changed, and without the later steps that then no longer apply.

A trial tracks only the atoms whose truth differs from the plan's own run, and visits only the steps that touch them.
One that succeeds therefore costs about what it removes.
"""

from __future__ import annotations

import collections
import heapq
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

from gnnattn.pddl.syntax import Atom
from gnnattn.planning.strips import Operator
from gnnattn.planning.task import Task

_AT_HAND = -1  # In a run's links, it stands for the step at hand.


class Trial(NamedTuple):
    """A change that still reaches the goal.

    Attributes:
      effects: those of the changed step.
      dropped: the later steps that no longer apply.
      overwritten: the steps that end a difference, with those atoms.
    """

    effects: Mapping[Atom, bool]
    dropped: list[int]
    overwritten: list[tuple[int, set[Atom]]]


class Execution:
    """A walk along a valid plan, in which the step at hand may be changed.

    Attributes:
      initial: the atoms of the first state that actions can change.
      steps: the plan, and one more step, which needs the goal's atoms as the plan leaves them.
      removed: the steps that have been dropped.
    """

    def __init__(self, task: Task, plan: Sequence[Operator]) -> None:
        problem = task.problem
        changing = task.changing
        self.initial = {atom for atom in problem.init if atom.predicate in changing}
        final = {atom: value for operator in plan for atom, value in operator.effects.items()}
        goal_atoms = problem.shown_goal + problem.shown_negative_goal
        self.steps = [*plan, Operator(tuple((a, final.get(a, a in self.initial)) for a in goal_atoms), {})]
        self.removed: set[int] = set()
        self._state: dict[Atom, bool] = {}  # Before the step at hand.
        self._effects: Mapping[Atom, bool] = {}  # Of that step.
        self._needs = [{a for a, _ in step.preconditions if a.predicate in changing} for step in self.steps]
        self._flips: list[set[Atom]] = []  # The atoms whose truth each step changes.
        # The steps that touch an atom are linked both ways, from the step at hand on.
        self._next: dict[int, dict[Atom, int]] = collections.defaultdict(dict)
        self._previous: dict[int, dict[Atom, int]] = {}
        latest: dict[Atom, int] = {}
        for step, operator in enumerate(self.steps):
            self._flips.append(self._flipped(operator.effects))
            self._state.update(operator.effects)
            touched = self._needs[step].union(operator.effects)
            self._previous[step] = {atom: latest.get(atom, _AT_HAND) for atom in touched}
            for atom, before in self._previous[step].items():
                self._next[before][atom] = step
            latest.update(dict.fromkeys(touched, step))
        self._state = {}

    def __iter__(self) -> Iterator[int]:
        """Makes each step that is left the step at hand."""
        for step, operator in enumerate(self.steps[:-1]):
            if step not in self.removed:
                self._unlink(step)
                self._effects = operator.effects
                yield step
                self._state.update(self._effects)

    def instead(self, effects: Mapping[Atom, bool], kept: Container[int] = (), most: float = math.inf) -> Trial | None:
        """Tries other effects for the step at hand. None if it loses the goal, a `kept` step or over `most` steps."""
        trial = Trial(effects, [], [])
        goal = len(self.steps) - 1
        arriving: dict[int, set[Atom]] = {}  # The atoms that differ, by the step that next touches them.
        queue: list[int] = []
        step = _AT_HAND
        leaving = self._flipped(self._effects) ^ self._flipped(effects)
        while True:
            for atom in leaving:
                if (later := self._next[step].get(atom)) == goal:
                    return None
                if later is not None:
                    if later not in arriving:
                        heapq.heappush(queue, later)
                    arriving.setdefault(later, set()).add(atom)
            if not queue:
                return trial
            different = arriving[step := heapq.heappop(queue)]
            if different.isdisjoint(self._needs[step]):
                trial.overwritten.append((step, different))
                leaving = set()
            elif step in kept or len(trial.dropped) >= most:
                return None
            else:
                trial.dropped.append(step)
                leaving = different ^ self._flips[step]

    def accept(self, trial: Trial) -> None:
        self._effects = trial.effects
        for step, atoms in trial.overwritten:
            self._flips[step] ^= atoms
        for step in trial.dropped:
            self.removed.add(step)
            self._unlink(step)

    def _flipped(self, effects: Mapping[Atom, bool]) -> set[Atom]:
        return {atom for atom, value in effects.items() if self._state.get(atom, atom in self.initial) != value}

    def _unlink(self, step: int) -> None:
        for atom, before in self._previous[step].items():
            if (after := self._next[step].get(atom)) is None:
                del self._next[before][atom]
            else:
                self._next[before][atom], self._previous[after][atom] = after, before
