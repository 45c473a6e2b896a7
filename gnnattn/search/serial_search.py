"""Goal serialisation: the policy sees the goals achieved so far and a few more, much as in its small training tasks."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Generator

import numpy as np

from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Task
from gnnattn.search import policy_search
from gnnattn.search.base import Guide, Process, Stopped, finish

_MOST_STEPS = 1e12
_MOST_STAGES = 32  # With more goals than this, a stage takes several.
_TRIES = 4  # Choices of the next goals, before a stage counts as a dead end.
_FIRST_STEPS, _GROWTH = 250, 1.2  # What a try may take, and by how much that grows at each dead end.
Attempt = Callable[[Task, Guide, float], Generator[int, None, list[int] | None]]  # A search within so many steps.


def serial(task: Task, guide: Guide, seed: int = 0) -> list[int]:
    """Runs `best_first` on more and more of the goals, in random order.

    From a dead end it goes back some stages, and then takes first the goals that it missed.
    """
    return finish(process(task, guide, seed))


def process(task: Task, guide: Guide, seed: int = 0) -> Process:
    return in_stages(task, guide, seed, _attempt, _FIRST_STEPS)


def in_stages(task: Task, guide: Guide, seed: int, attempt: Attempt, steps: float) -> Process:
    """`attempt` is given each stage as a task of its own, and at first so many `steps`."""
    rng, goals = np.random.default_rng(seed), task.required[0]
    goals = goals[~rows_lib.isin(goals, task.instance.static)]
    if len(goals) < 2 or not guide.for_task:
        raise Stopped("stuck")
    at_once = -(-len(goals) // _MOST_STAGES)
    stages: list[tuple[int, list[int]]] = [(task.initial_state, [])]  # Where each ends, and its actions.
    missed = np.zeros(len(goals), int)  # At how many dead ends each goal was open.
    while not task.is_goal(state := stages[-1][0]):
        achieved, onward = rows_lib.isin(goals, task.atoms(state)), task.starting_at(state)
        still_open = rng.permutation(np.flatnonzero(~achieved))
        still_open = still_open[np.argsort(-missed[still_open], kind="stable")]
        tries = range(0, min(len(still_open), _TRIES * at_once) or 1, at_once)
        for first in tries:
            in_view = np.concatenate([goals[achieved], goals[still_open[first : first + at_once]]])
            part = onward if len(in_view) == len(goals) else onward.with_goal(in_view)
            own = dataclasses.replace(guide.for_task(part), budget=guide.budget)
            plan = yield from attempt(part, own, steps * _TRIES / len(tries))  # The last stages have the most to lose.
            if plan is not None:
                *_, end = itertools.accumulate(plan, task.successor, initial=state)
                stages.append((end, plan))
                break
            if len(stages) == 1 and not missed.any():  # A large task may need many steps before its first goal.
                steps *= 2
        else:
            steps *= _GROWTH
            if steps > _MOST_STEPS:  # Every attempt has ended by itself, so more steps would not help.
                raise Stopped("stuck")
            missed[still_open] += 1
            del stages[max(1, len(stages) - int(rng.geometric(2 / (len(stages) + 1)))) :]
    return [action for _, plan in stages for action in plan]


def _attempt(task: Task, guide: Guide, steps: float) -> Generator[int, None, list[int] | None]:
    search = policy_search.process(task, guide)
    try:
        for _ in range(int(steps)):
            guide.budget.spend(0)
            yield next(search)
    except StopIteration as end:
        return end.value
    except Stopped as stopped:
        if stopped.status != "unsolvable":
            raise
    yield task.initial_state
    return None
