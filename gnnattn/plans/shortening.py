"""Making a plan cheaper with a counted amount of work (Nakhost and Müller, 2010)."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence

from gnnattn.planning.limits import OverLimit
from gnnattn.planning.task import Task
from gnnattn.plans import checking, lowering, neighbourhood, substitution

_PASSES = 3
_OVERSHOOT = 4  # A neighbourhood is cut off at so many times the transitions that it was meant to have,
_MOST_BYTES = 2**27  # or where its states would take about this much.


def shorten(
    task: Task,
    plan: Sequence[int],
    transitions: int,
    deadline: float = math.inf,
    *,
    step_share: float = 1e-6,
    rivals: Sequence[Sequence[int]] = (),
) -> list[int]:
    """Action elimination, action substitution, and the cheapest path through the plan's neighbourhood, while they gain.

    Unless the task has plain costs, `lowering.lowered` does the work, and the plan may get longer.

    Args:
      transitions: the size of a neighbourhood. If it holds the whole state space, the result is optimal.
        A plan whose own states seem to have more transitions gets none, and large states get a smaller one.
      deadline: on `time.monotonic`'s clock. Past it, the best plan so far is returned.
      step_share: a step counts for this share of the plan's mean cost, on top of its own.
      rivals: other plans, which the neighbourhood also surrounds.
    """
    most = min(_OVERSHOOT * transitions, _MOST_BYTES // _state_bytes(task))
    if not task.has_plain_costs:
        return lowering.lowered(task, plan, transitions, deadline, most=most, step_share=step_share, rivals=rivals)
    best = checking.eliminate_actions(task, plan, deadline)
    if not best:
        return best
    step_cost = step_share * (task.costs(best).mean() or 1.0)

    def weight(plan: list[int]) -> float:
        return task.costs(plan).sum() + step_cost * len(plan)

    def substitute(plan: list[int]) -> list[int]:
        return substitution.substituted(task, plan, step_cost, deadline)

    def search_around(plan: list[int]) -> list[int]:
        if len(plan) * len(task.actions(task.initial_state, prune=True)) > transitions:
            return plan
        with task.scratch():
            return neighbourhood.around(task, [plan, *rivals], transitions, deadline, most).shortest_plan(step_cost)

    with contextlib.suppress(OverLimit):
        for improve in (substitute, search_around):
            for _ in range(_PASSES):
                other = improve(best)
                if not weight(other) < weight(best) * (1 - neighbourhood.TOLERANCE):
                    break
                best = checking.eliminate_actions(task, other, deadline)
    return best


def _state_bytes(task: Task) -> int:
    """Roughly what the engine keeps of one state: a few bits for each atom, and two words for each value."""
    atoms = len(task.atoms(task.initial_state)) + task.num_goals
    values = len(task.numbers.values(task.initial_state))
    return 64 + atoms + 16 * values
