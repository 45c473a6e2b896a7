"""Extending a plan to actions that improve the metric, which no goal asks for."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from gnnattn.pddl import expressions
from gnnattn.planning import strips
from gnnattn.planning.limits import Limits
from gnnattn.planning.task import Task
from gnnattn.plans import checking


class GainSeeker:
    """Goes from a plan's end to the preconditions of such an action, takes it, and goes back to the goal.

    Both ways are found by greedy best-first search on the FF heuristic, which needs the compiled engine.

    Args:
      work: how much it may do in all. Evaluating a state counts for the operators of the relaxation.
      limits: their deadline raises `OverLimit`.
      most_operators: it does nothing for a task whose relaxation is larger.
      most_evaluations: of one search.
      overhead: the work of evaluating a state, beside its operators.
      grounding: how many evaluations it counts as to make a relaxation.
    """

    def __init__(
        self,
        task: Task,
        work: float,
        limits: Limits,
        *,
        most_operators: int = 200_000,
        most_evaluations: int = 200,
        overhead: int = 2000,
        grounding: int = 30,
    ) -> None:
        self._task = task
        self._work_left = work
        self._limits = limits
        self._most_operators = most_operators
        self._most_evaluations = most_evaluations
        self._overhead = overhead
        self._grounding = grounding

    def extensions(self, plan: Sequence[int]) -> Iterator[list[int]]:
        """Ever cheaper plans that begin with this one. Each action is tried once, and the largest gains first."""
        task = self._task
        best = list(plan)
        end = task.follow(task.initial_state, best)[1]
        for action in self._gaining_actions(end):
            if self._work_left <= 0:
                return
            with task.scratch():
                detour = self._detour(end, action)
            if detour and checking.is_cheaper(checking.cost(task, best + detour), checking.cost(task, best)):
                best = best + detour
                end = task.follow(end, detour)[1]
                yield best

    def _gaining_actions(self, state: int) -> list[int]:
        """Those that the delete relaxation reaches, and that would improve the metric if they applied in this state."""
        task = self._task
        instances = task.starting_at(state).instances(self._most_operators) if task.can_relax else None
        if instances is None:
            return []
        rows = ((schema, row) for schema, table in enumerate(instances.actions) for row in table)
        actions = np.array([task.engine.action_of(schema, row) for schema, row in rows], np.int64)
        costs = task.signed_costs(actions, state)
        order = costs.argsort(kind="stable")
        return actions[order[costs[order] < 0]].tolist()

    def _detour(self, start: int, action: int) -> list[int] | None:
        task = self._task
        there = self._path(self._before(action).starting_at(start))
        if there is None:
            return None
        taken, state = task.follow(start, [*there, action])
        if not taken.all():
            return None
        back = self._path(task.starting_at(state))
        return None if back is None else [*there, action, *back]

    def _before(self, action: int) -> Task:
        """The task whose goal is the literals and comparisons of an action's precondition."""
        task = self._task
        (step,) = checking.steps(task, [action])
        literals = [(atom, sign) for atom, sign in strips.literals(step.schema.precondition) if atom.predicate != "="]
        true = [expressions.ground_term(atom, step.binding) for atom, sign in literals if sign]
        false = [expressions.ground_term(atom, step.binding) for atom, sign in literals if not sign]
        comparisons = expressions.fluent_preconditions(step.schema, task.domain)
        numeric = [expressions.ground_comparison(comparison, step.binding) for comparison in comparisons]
        return task.with_goal(task.rows_of(true), task.rows_of(false), numeric)

    def _path(self, task: Task) -> list[int] | None:
        """A plan, if a short search finds one. It evaluates a state when it expands it, and prefers relaxed plans."""
        self._work_left -= self._overhead
        if task.is_goal(task.initial_state):
            return []
        relaxation = task.relaxation(self._most_operators, self._limits.deadline)
        if relaxation is None:
            return None
        each = self._overhead + relaxation.operators
        self._work_left -= self._grounding * each
        order = itertools.count()
        queue: list[tuple[bool, float, int, int, list[int]]] = [(False, 0.0, next(order), task.initial_state, [])]
        seen = {task.initial_state}
        for _ in range(self._most_evaluations):
            if not queue or self._work_left <= 0:
                break
            *_, state, path = heapq.heappop(queue)
            self._work_left -= each
            value = relaxation.evaluate(state)
            if value == np.inf:
                continue
            helpful = set(relaxation.first_steps(state, np.flatnonzero(relaxation.costs()))[0].tolist())
            actions, _, successors = task.transitions([state], deadline=self._limits.deadline)
            for action, successor in zip(actions.tolist(), successors.tolist()):
                if task.is_goal(successor):
                    return [*path, action]
                if successor not in seen:
                    seen.add(successor)
                    heapq.heappush(queue, (action not in helpful, value, next(order), successor, [*path, action]))
        return None
