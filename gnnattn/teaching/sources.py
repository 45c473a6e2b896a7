"""Labelling one problem by whichever means its size allows."""

from __future__ import annotations

import dataclasses
import math
import time
import zlib

import numpy as np

from gnnattn.data import labels
from gnnattn.data.labels import Labelled
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning import downward, space
from gnnattn.planning.task import Task
from gnnattn.plans import checking
from gnnattn.runtime import options
from gnnattn.runtime.options import option
from gnnattn.runtime.workers import MEMORY_LIMIT
from gnnattn.teaching import plan_labels

ORDERS = 6  # Each plan is also followed in this many orders, less one.


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """How much to label. Each field is also a flag of `gnnattn label`."""

    max_states: int = option(100_000, "The largest state space to expand.", least=1)
    max_transitions: int | None = option(None, "The most transitions to expand.", least=1, kind=int)
    examples: int = option(4000, "The most states of one space to keep, spread over the distances.", least=1)
    more_goals: int = option(0, "How many other goals to label each space for.", least=0)
    planner: bool = option(False, "Label larger problems along optimal plans from Fast Downward.")
    planner_evaluations: int = option(30_000, "The most states that Fast Downward may evaluate.", least=1)
    seed: int = option(0, "Fixes which states and goals are kept.", least=0)

    def __post_init__(self) -> None:
        options.check(self)


def label_problem(
    domain: Domain,
    problem: Problem,
    limits: LabelOptions,
    seconds: float = math.inf,
    *,
    expand: bool = True,
    megabytes: float = MEMORY_LIMIT,
) -> Labelled:
    """Expands the state space, or failing that (or without `expand`) asks the planner, each for at most `seconds`."""
    task = Task(domain, problem)
    rng = np.random.default_rng([limits.seed, zlib.crc32(repr((problem.init, problem.goal)).encode())])
    failure = Labelled(problem.source, "state_limit", detail="as large as problems that were over the limit")
    if expand:
        try:
            return _expanded(task, limits, time.monotonic() + seconds, rng)
        except space.OverLimit as over:
            failure = Labelled(problem.source, over.status, detail=str(over))
    if not limits.planner:
        return failure
    outcome = downward.find_plan(
        task.domain, problem, max_evaluations=limits.planner_evaluations, seconds=seconds, megabytes=megabytes
    )
    if outcome.plan is not None:
        plan = checking.from_rows(task, outcome.plan)
        planned = plan_labels.from_plan(task, plan, "planner", rng, orders=ORDERS, successors=True)
        return Labelled(problem.source, "planned", (planned,), None, math.fsum(map(task.cost, plan)), failure.detail)
    status = failure.status if outcome.status == "over_limit" else outcome.status
    cost = math.inf if outcome.status == "unsolvable" else None
    return Labelled(problem.source, status, initial_cost=cost, detail=f"{failure.detail}, and {outcome.detail}")


def _expanded(task: Task, limits: LabelOptions, deadline: float, rng: np.random.Generator) -> Labelled:
    whole = space.expand(
        task, max_states=limits.max_states, max_transitions=limits.max_transitions or math.inf, deadline=deadline
    )
    distances = whole.own_distances()
    found = [labels.from_space(whole, task.instance, distances, limits.examples, rng)]
    seen = {frozenset(map(tuple, task.instance.goal.tolist()))}
    for _ in range(limits.more_goals):
        other = labels.another_goal(whole, rng)
        if other and (goal := frozenset(map(tuple, other.goal.tolist()))) not in seen:
            seen.add(goal)
            count = max(1, limits.examples // limits.more_goals)
            found.append(labels.from_space(whole, other, whole.distances(other.goal, other.negative_goal), count, rng))
    cost = float(distances[whole.position[task.initial_state]])
    caveat = _caveat(task, whole)
    known = None if caveat and cost < math.inf else cost
    return Labelled(task.problem.source, "expanded", tuple(found), len(whole.states), known, caveat)


def _caveat(task: Task, whole: space.StateSpace) -> str:
    """Why the labels' costs are not the metric's, if they are not."""
    if task.objective and not task.objective.is_linear:
        return "the costs are those of a linear approximation of the metric"
    if task.has_plain_costs:
        return ""
    for state in whole.states[np.unique(whole.parents.indices[whole.costs == 0])].tolist():
        if (task.signed_costs(task.actions(state), state) < 0).any():
            return "an action that improves the metric counts as free"
    return ""
