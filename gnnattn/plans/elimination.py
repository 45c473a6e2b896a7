"""Action elimination (Nakhost and Müller, 2010).

Each step in turn is left out, with the later ones that then no longer apply. They stay out if the goal is reached.
"""

from __future__ import annotations

import collections
import itertools
import math
import time
from collections.abc import Container, Sequence

from gnnattn.pddl.syntax import Atom
from gnnattn.planning.strips import Operator
from gnnattn.planning.task import Task
from gnnattn.plans.trials import Execution

LONGEST_REPLAYED = 1000  # The work grows as the square of a plan's length.


def by_replaying(task: Task, plan: Sequence[int], deadline: float = math.inf) -> list[int]:
    """The steps that stay, for any task. Each trial replays the rest of the plan."""
    state = task.initial_state
    kept = []
    rest = list(plan)
    while rest and len(plan) <= LONGEST_REPLAYED and time.monotonic() < deadline:
        first, *rest = rest
        with task.scratch():
            taken, end = task.follow(state, rest)
            is_needless = task.is_goal(end)
        if is_needless:
            rest = list(itertools.compress(rest, taken))
        else:
            kept.append(first)
            state = task.apply(state, first)
    return kept + rest


def kept_steps(task: Task, plan: Sequence[Operator], deadline: float = math.inf) -> list[int]:
    """The indices of the steps that stay in a STRIPS plan."""
    run = Execution(task, plan)
    landmarks = _landmarks(run.steps, run.initial)
    for step in run:
        if time.monotonic() >= deadline:
            break
        if step not in landmarks and (trial := run.instead({}, landmarks)):
            run.accept(trial)
            run.removed.add(step)
    return [step for step in range(len(plan)) if step not in run.removed]


def _landmarks(steps: Sequence[Operator], initial: Container[Atom]) -> set[int]:
    """Steps without which the last cannot be reached by the others."""
    achievers: dict[tuple[Atom, bool], list[int]] = collections.defaultdict(list)
    for step, operator in enumerate(steps):
        for effect in operator.effects.items():
            achievers[effect].append(step)
    landmarks = {len(steps) - 1}
    for step in reversed(range(len(steps))):
        if step not in landmarks:
            continue
        for atom, value in steps[step].preconditions:
            if (atom, value) in achievers and (atom in initial) != value:
                first, *second = achievers[atom, value][:2]
                if not second or second[0] >= step:
                    landmarks.add(first)
    return landmarks
