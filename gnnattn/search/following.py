"""Following a relaxed plan to one goal, much as the lookahead of YAHSP (Vidal, 2004) does to all.

Wherever the relaxed plan can go on in several ways, the network chooses.

An isolated stage moves one thing, so there it keeps to one relaxed plan and protects its causal links. A box that is to
be pushed north stays where it is while the robot walks round it. If the robot cannot, later plans avoid that push.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from gnnattn.search.frontier import Frontier
from gnnattn.search.grounding import Grounding
from gnnattn.search.options import SearchOptions

_FORCED_STEP = 1500.0  # The work of a step that needs no advice, in units of `Guide.work`.


class _Steps(NamedTuple):
    """What `Relaxation.next_steps` returns."""

    actions: list[int]
    subgoals: list[int]
    are_nearer: bool


class Follower:
    """Steps from state to state on a frontier, by a relaxation that has been made."""

    def __init__(self, frontier: Frontier, grounding: Grounding, options: SearchOptions) -> None:
        assert grounding.relaxation
        self._frontier = frontier
        self._task = frontier.task
        self._grounding = grounding
        self._options = options
        self._relaxation = grounding.relaxation
        self._visited: set[Hashable] = set()
        self._turning_points = set[int]()
        self._avoided = 0  # Operators.

    def achieve_all(self, state: int, goals: list[int], first_action: int) -> int:
        """Achieves some goals in turn, and then once more each of those that this has undone. Returns where it ends."""
        self._grounding.evaluate(state, self._frontier)
        has_held = self._relaxation.costs() == 0
        for goal in goals:
            state = self._achieve_with_retries(state, goal, first_action if goal == goals[0] else None)
        while self._relaxation.holds(state, goal) and self._is_alive(state):
            costs = self._relaxation.costs()
            undone = np.flatnonzero(has_held & (costs > 0))
            if not len(undone):
                break
            goal = int(undone[costs[undone].argmin()])
            has_held[goal] = False
            state = self._achieve(state, goal)
        return state

    def _is_alive(self, state: int) -> bool:
        """Whether it has a relaxed plan. The costs are then its own."""
        return math.isfinite(self._grounding.evaluate(state, self._frontier))

    def _achieve_with_retries(self, state: int, goal: int, action: int | None) -> int:
        """Begins again after each failure that has shown an operator to avoid."""
        while True:
            avoided = self._avoided
            end = self._achieve(state, goal, action)
            if self._avoided == avoided or self._relaxation.holds(end, goal):
                return end
            self._grounding.evaluate(state, self._frontier)
            action = None

    def _achieve(self, state: int, goal: int, action: int | None = None) -> int:
        """Takes the best-scored step until the goal holds, no step is new, or the goal has long come no nearer."""
        least_cost = self._relaxation.costs()[goal]
        patience = self._options.least_steps_to_a_goal + self._options.steps_per_cost * int(least_cost)
        steps = _Steps(actions=[], subgoals=[goal], are_nearer=False)
        stalled = 0.0
        self._visited.clear()
        self._turning_points.clear()
        while stalled < patience and not self._relaxation.holds(state, goal):
            subgoals = steps.subgoals
            self._visit(state, subgoals)
            if action is None:
                refills = stalled < patience / 2  # A network that has not learned when to stop would refill for ever.
                steps = steps._replace(actions=[])
                if self._grounding.is_isolated or self._relaxation.operators > self._options.always_fresh:
                    steps = self._new_steps(state, subgoals, refills)
                if not steps.actions and self._is_alive(state):
                    if self._relaxation.costs()[goal] < least_cost:
                        least_cost = self._relaxation.costs()[goal]
                        stalled = 0
                        self._visited.clear()
                        self._visit(state, subgoals)
                    steps = self._new_steps(state, subgoals, refills)
                if not steps.actions and self._turns_back(state, steps.subgoals):
                    continue
                if not steps.actions:
                    break
                action = self._best_of(state, steps.actions)
            state = self._frontier.step(state, action)
            action = None
            stalled += self._options.nearer_step if steps.are_nearer else 1
        return state

    def _turns_back(self, state: int, subgoals: list[int]) -> bool:
        """Lets a chain of subgoals lead back over visited states, as from a door to its key; but once from each state.

        With numbers that is always allowed, since a visit then counts only for the same subgoals.
        """
        if self._task.is_numeric or len(subgoals) <= 1 or state in self._turning_points:
            return False
        self._turning_points.add(state)
        self._visited.clear()
        return True

    def _best_of(self, state: int, actions: list[int]) -> int:
        if len(actions) > 1:
            advice = self._frontier.advice(state, np.array(actions), shallow=True)
            return actions[advice.scores.argmax()]
        self._frontier.guide.budget.spend(0)
        self._frontier.other_effort += self._grounding.effort(_FORCED_STEP)
        return actions[0]

    def _new_steps(self, state: int, subgoals: list[int], refills: bool) -> _Steps:
        relaxation = self._relaxation
        with_links = self._grounding.is_isolated
        actions, still_open, are_nearer = relaxation.next_steps(state, subgoals, refills, with_links)
        is_protected = False
        while relaxation.has_threat() and not is_protected:
            self._visited.clear()
            is_protected = self._grounding.protect(state, self._frontier)
            if not is_protected:
                subgoals = subgoals[:1]
                if not self._avoid(state):
                    return _Steps(actions=[], subgoals=subgoals, are_nearer=False)
            actions, still_open, are_nearer = relaxation.next_steps(state, subgoals, refills, with_links)
        # Without numbers a fresh look at each step does better, but takes too long at the far end of a long chain.
        # It is followed to its end, where a fresh look might turn to a subgoal that this one has led away from.
        stays = self._task.is_numeric or len(still_open) > self._options.long_chain or len(subgoals) > 1
        subgoals = still_open.tolist() if stays else subgoals[:1]
        new = [action for action in actions.tolist() if self._is_new(state, action, subgoals)]
        return _Steps(actions=new, subgoals=subgoals, are_nearer=are_nearer)

    def _avoid(self, state: int) -> bool:
        """Plans again without the threatened operator, unless that or too many others are avoided already."""
        if self._avoided >= self._options.most_avoided or not self._relaxation.avoid():
            return False
        self._avoided += 1
        return self._is_alive(state)

    def _visit(self, state: int, subgoals: list[int]) -> None:
        if self._task.is_numeric:
            self._visited.add((state, *subgoals))
            self._visited.add((self._atoms(state), *subgoals))
        else:
            self._visited.add(state)

    def _is_new(self, state: int, action: int, subgoals: list[int]) -> bool:
        """Going round in a circle of atoms is no less futile for changing some numbers."""
        successor = self._task.apply(state, action)
        if not self._task.is_numeric:
            return successor not in self._visited
        if successor == state or (successor, *subgoals) in self._visited:
            return False
        atoms = self._atoms(successor)
        return (atoms, *subgoals) not in self._visited or atoms == self._atoms(state)

    def _atoms(self, state: int) -> bytes:
        return self._task.atoms(state).tobytes()
