"""Saying why a search has no plan: how far it got, which goals are open, and what ended it."""

from __future__ import annotations

import bisect
import dataclasses
import itertools
import math

from gnnattn.pddl import analysis
from gnnattn.pddl.syntax import Formula, Not
from gnnattn.planning.interpreter import Interpreter
from gnnattn.planning.limits import OverLimit
from gnnattn.planning.task import Task
from gnnattn.plans import missing_costs, named_steps, neighbourhood
from gnnattn.plans.solution import Solution
from gnnattn.search.base import Budget, Stopped
from gnnattn.search.options import FEW_OPERATORS
from gnnattn.search.progress import Progress

_MOST_NAMED = 8  # Goals in one message.
_LONGEST_GOAL = 200  # Characters of one goal in a message.


def so_far(task: Task, progress: Progress) -> Solution:
    """The best path and the goals that it leaves open, under the status `searching`."""
    path = progress.best_path()
    end = neighbourhood.states_along(task, path)[-1]
    is_open = task.open_goals(end).tolist()
    goals = [str(goal) for goal in itertools.compress(_goals(task), is_open)]
    if task.goal_choice and not task.engine.meets_choice(end):
        goals += map(str, _false_parts(task, task.goal_choice.condition, end))
    detail = f"open goals after {_steps(len(path))}: {_listed(goals)}"
    if task.num_goals:
        at_first = task.num_goals - task.num_open_goals
        detail += f"; it reached {is_open.count(False)} of {task.num_goals} goals, from {at_first} at the start"
    return Solution("searching", detail=detail, partial_plan=named_steps.names(task, path), open_goals=tuple(goals))


def explained(task: Task, progress: Progress, stopped: Stopped, budget: Budget) -> Solution:
    """`so_far` for a search that has ended, with the cause in front."""
    if stopped.status == "unsolvable" and task.incompleteness:
        stopped = Stopped("stuck", f"limit: {task.incompleteness}")
    solution = so_far(task, progress)
    cause = stopped.detail or _cause(task, progress, stopped.status, budget)
    solution = dataclasses.replace(solution, status=stopped.status, detail=f"{cause}; {solution.detail}")
    return missing_costs.noted(solution, task.domain, task.problem)


def in_words(status: str, budget: Budget) -> str:
    """What the status of a search that has ended stands for."""
    if status == "evaluation_limit":
        return f"over the limit of {budget.max_evaluations:.0f} evaluations"
    if status.endswith("_limit"):
        return f"over the {status.replace('_', ' ')}"
    return status


def _cause(task: Task, progress: Progress, status: str, budget: Budget) -> str:
    if status.endswith("_limit"):
        return f"limit: {in_words(status, budget)}"
    if status == "unsolvable":
        return "dead end: no plan exists from the start"
    try:
        return _why_stuck(task, progress, budget.deadline)
    except OverLimit:
        return "limit: the search gave up, and no time was left to see why"


def _why_stuck(task: Task, progress: Progress, deadline: float) -> str:
    states = neighbourhood.states_along(task, progress.best_path())
    dead = _first_dead_end(task, states, deadline)
    proof = ""
    if dead is not None:
        proof = f"no plan exists after step {dead}" if dead else "no plan exists from the start"
    if not len(task.actions(states[-1], prune=True, deadline=deadline)):
        return "dead end: no action applies" + (f", and {proof}" if proof else "")
    if progress.is_walk:
        loop = "loop: every action leads back to a state that it has visited"
        if dead:
            return f"{loop}, in a dead end that step {dead} entered"
        return f"{loop}, and {proof}" if proof else loop
    return f"dead end: {proof}" if proof else "limit: the search has tried all that it may"


def _first_dead_end(task: Task, states: list[int], deadline: float) -> int | None:
    """The place of the first state of a path that has no relaxed plan, if the task is small enough to tell."""
    relaxation = task.relaxation(FEW_OPERATORS, deadline)
    if relaxation is None:
        return None
    first = bisect.bisect_left(states, True, key=lambda state: math.isinf(relaxation.evaluate(state)))
    return first if first < len(states) else None


def _goals(task: Task) -> list[Formula]:
    """In the order of `Task.open_goals`."""
    wanted, unwanted = map(task.named_atoms, task.required)
    return [*wanted, *map(Not, unwanted), *task.numeric_goal]


def _false_parts(task: Task, condition: Formula, state: int) -> list[Formula]:
    world = Interpreter(task.domain, task.starting_from(state))
    missing = (world.missing(part, {}) for part in analysis.conjuncts(condition))
    return [part for part in missing if part is not None]


def _listed(goals: list[str]) -> str:
    shown = [goal if len(goal) <= _LONGEST_GOAL else f"{goal[:_LONGEST_GOAL]}..." for goal in goals[:_MOST_NAMED]]
    if len(goals) > _MOST_NAMED:
        shown.append(f"and {len(goals) - _MOST_NAMED} more")
    return " ".join(shown) or "none"


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count} steps"
