"""An episode: one search with the model, and the labels that it gives.

The search is the teacher, as in expert iteration (Anthony, Tian and Barber, 2017).
"""

from __future__ import annotations

import bisect
import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gnnattn.data.labels import Labels
from gnnattn.planning.task import Task
from gnnattn.plans import neighbourhood, shortening
from gnnattn.search.base import SMALL_WORK, Guide, Stopped
from gnnattn.search.best_first import OF_RELAXED_PLANS, OF_THE_NETWORK, BestFirst
from gnnattn.search.options import SearchOptions
from gnnattn.teaching import hindsight, plan_labels
from gnnattn.teaching.teacher import Teacher

_MOST_TO_GO = 5  # After a plan in hindsight, V counts for at most so many times its cost.
# No step is taken back or passed over, and no score is changed, so mistakes show.
_SEARCH = SearchOptions(surprise=math.inf, repetition=0, relevant_only=False, lasting_boost=1)
# An episode is too short for all the queues, so it gets one of these ways to search: its queues, and their options.
WAYS: tuple[tuple[tuple[str, ...], dict[str, Any]], ...] = (
    (("value",), {}),
    (OF_THE_NETWORK, {"restart": 150, "noise": 2.0}),
    (OF_RELAXED_PLANS, {}),
    (OF_RELAXED_PLANS, {"goals_in_view": 0}),
)


class Episode(NamedTuple):
    labels: list[Labels]
    plan: list[int] | None
    effort: float


def dead_start(task: Task, rng: np.random.Generator, *, successors: bool = False) -> Episode:
    labels = plan_labels.from_plan(task, [], "policy", rng, dead_ends=[task.initial_state], successors=successors)
    return Episode([labels], None, 0)


def episode(
    task: Task,
    guide: Guide,
    teacher: Teacher,
    rng: np.random.Generator,
    *,
    way: int,
    is_moved: bool = False,
    successors: bool = False,
) -> Episode:
    """One search, and the labels that its success or its failure gives.

    Args:
      task: what to solve.
      guide: the model.
      teacher: its numbers.
      rng: for the search's noise and the labels' orders.
      way: a place in `WAYS`.
      is_moved: whether the task has another start than its problem.
      successors: whether labels keep each state's successors.
    """
    limit: float = teacher.effort_elsewhere if is_moved else teacher.episode_effort
    limit += teacher.effort_per_goal * task.num_open_goals
    if teacher.most_episode_effort:
        limit = min(limit, teacher.most_episode_effort * SMALL_WORK / guide.work)
    queues, changes = WAYS[way]
    options = dataclasses.replace(_SEARCH, seed=int(rng.integers(2**31)), **changes)
    search = BestFirst(task, guide, options, queues)
    labeller = _Labeller(task=task, guide=guide, search=search, teacher=teacher, rng=rng, successors=successors)
    try:
        found = search.run(limit)
    except Stopped:
        return labeller.of_failure()
    return labeller.of_success(found)


@dataclasses.dataclass(frozen=True)
class _Labeller:
    """Of a search that has ended."""

    task: Task
    guide: Guide
    search: BestFirst
    teacher: Teacher
    rng: np.random.Generator
    successors: bool

    def of_success(self, found: list[int]) -> Episode:
        teacher = self.teacher
        effort = self.search.effort
        plan = self._shortened(self.task, found)
        went_straight = effort <= len(plan)
        if not plan or (went_straight and self.rng.random() > teacher.known_share):
            return Episode(labels=[], plan=plan, effort=effort)
        dead_ends = _dead_ends(self.search, teacher.dead_end_probes, self.rng)
        detours = list(dead_ends.values())
        if len(found) < teacher.longest_detour * len(plan):
            detours.insert(0, found)
        labels = self._labels(self.task, plan, orders=teacher.label_orders, detours=detours, dead_ends=dead_ends)
        return Episode(labels=[labels], plan=plan, effort=effort)

    def of_failure(self) -> Episode:
        """Its dead ends, and what it has solved in hindsight."""
        effort = self.search.effort
        grounding = self.search.grounding
        if grounding.possible and not grounding.relaxation:
            effort += grounding.attempt(0)
        sets = []
        if dead_ends := _dead_ends(self.search, self.teacher.dead_end_probes, self.rng):
            detours = list(dead_ends.values())
            sets.append(self._labels(self.task, [], detours=detours, dead_ends=dead_ends, transitions=0))
        easier, found = hindsight.solved_by(self.search.attempts)
        plan = self._shortened(easier, found) if found else []
        if plan:
            labels = self._labels(easier, plan, orders=self.teacher.label_orders)
            sets.append(labels)
            if not self.successors:
                sets.append(_first_half(labels, self.task, plan, self.guide))
        return Episode(labels=sets, plan=None, effort=effort)

    def _shortened(self, task: Task, plan: list[int]) -> list[int]:
        transitions = self.teacher.label_neighbourhood
        return shortening.shorten(task, plan, transitions=transitions, step_share=self.teacher.step_share)

    def _labels(self, task: Task, plan: list[int], **options: Any) -> Labels:
        options.setdefault("transitions", self.teacher.label_neighbourhood)
        return plan_labels.from_plan(
            task, plan, "policy", self.rng, step_share=self.teacher.step_share, successors=self.successors, **options
        )


def _first_half(labels: Labels, task: Task, plan: list[int], guide: Guide) -> Labels:
    """The first half of a plan in hindsight, as the best known way to begin the real task.

    The second half may take short cuts that only the nearer goal allows. Values go on from V at the plan's end.
    """
    cost = labels.values[0]
    rest = np.clip(guide.values(neighbourhood.states_along(task, plan)[-1:])[0], 0, _MOST_TO_GO * cost)
    values = np.where(labels.values > cost / 2, labels.values + rest, np.nan).astype(np.float32)
    return dataclasses.replace(labels.under_goal_of(task), values=values)


def _dead_ends(search: BestFirst, probes: int, rng: np.random.Generator) -> dict[int, list[int]]:
    """Some reached states that the relaxation proves to be dead ends, each the first on its path, with that path."""
    frontier = search.attempts[-1]
    relaxation = search.grounding.relaxation
    if relaxation is None:
        return {}
    is_dead = functools.cache(lambda state: math.isinf(relaxation.evaluate(state)))
    found = {}
    for state in filter(is_dead, rng.permutation(list(frontier.tree))[:probes].tolist()):
        path = frontier.tree.path(state)
        states = neighbourhood.states_along(frontier.task, path)
        first = bisect.bisect_left(states, True, key=is_dead)
        found[states[first]] = path[:first]
    return found
