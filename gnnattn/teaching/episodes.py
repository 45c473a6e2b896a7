"""What an actor does: derive a problem, search on it with the model, and label what it finds.

The search is the teacher, as in expert iteration (Anthony, Tian and Barber, 2017).
"""

from __future__ import annotations

import bisect
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gnnattn.data.examples import Examples
from gnnattn.data.labels import Labels
from gnnattn.inference import batching
from gnnattn.planning import maps
from gnnattn.planning.task import Task
from gnnattn.plans import neighbourhood, shortening
from gnnattn.search.base import SMALL_WORK, Guide, Stopped
from gnnattn.search.best_first import OF_RELAXED_PLANS, OF_THE_NETWORK, BestFirst
from gnnattn.search.options import SearchOptions
from gnnattn.teaching import derived, plan_labels
from gnnattn.teaching.actors import Stage
from gnnattn.teaching.curriculum import Curriculum, Outcome
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.teacher import Teacher

_OVERHEAD = 150  # The effort of setting up and labelling an episode.
_WANDERING = 1.5  # A policy that takes more than this many evaluations for each step of the plan has had help.
_SEARCH = SearchOptions(surprise=math.inf, lasting_boost=1)  # No step is taken back, so mistakes show.
# An episode is too short for all the queues, so it gets one of these ways to search: its queues, and their options.
WAYS: tuple[tuple[tuple[str, ...], dict[str, Any]], ...] = (
    (("value",), {}),
    (OF_THE_NETWORK, {"restart": 150, "noise": 2.0}),
    (OF_RELAXED_PLANS, {}),
    (OF_RELAXED_PLANS, {"goals_in_view": 0}),
)


class Experience(NamedTuple):
    labels: list[Labels]
    outcomes: list[Outcome]


class Share(NamedTuple):
    """The experience of the parts of a round that one actor took together. `examples` are its labels, encoded."""

    labels: list[Labels]
    outcomes: list[Outcome]
    examples: Examples | None


class Episode(NamedTuple):
    labels: list[Labels]
    plan: list[int] | None
    effort: float


def act_together(
    stage: Stage,
    seeds: Sequence[list[int]],
    encode: Callable[[Sequence[Labels]], Examples | None],
    **arguments: Any,
) -> Share:
    """`act` with each of some seeds, in searches that share batches. Encoding here spares the learner."""
    parts = batching.together([functools.partial(act, stage, seed=seed, **arguments) for seed in seeds])
    labels = [labels for part in parts for labels in part.labels]
    outcomes = [outcome for part in parts for outcome in part.outcomes]
    return Share(labels=labels, outcomes=outcomes, examples=encode(labels))


def act(
    stage: Stage,
    problems: Sequence[Outline],
    teacher: Teacher,
    curriculum: Curriculum,
    effort: float,
    seed: list[int],
    successors: bool = False,
) -> Experience:
    """Runs episodes until they have spent `effort`. The result depends on nothing but the arguments and the model."""
    rng, experience = np.random.default_rng(seed), Experience([], [])
    while effort > 0:
        number = curriculum.choose(rng)
        task, has_other_map = _drawn_version(stage, problems[number], teacher, curriculum.by_policy[number], rng)
        longest_walk = 1 + int(teacher.longest_walk * curriculum.moved)
        if is_moved := curriculum.draw_walk(rng):
            task = derived.after_walk(task, 1 + int(rng.integers(longest_walk)), rng)
        while effort > 0:
            goals = curriculum.draw_goals(number, rng, is_moved=is_moved or has_other_map)
            part = derived.with_open_goals(task, goals, rng)
            guide = stage.predictor.guide(part)
            way = curriculum.draw_way(rng)
            is_dead = is_moved and curriculum.meets_dead_ends and derived.has_no_relaxed_plan(part)
            if is_dead:
                labels, plan, spent = dead_start(part, rng, successors=successors)
            else:
                labels, plan, spent = episode(
                    part, guide, teacher, rng, way=way, is_moved=is_moved, successors=successors
                )
            outcome = Outcome(
                problem=number,
                way=way,
                goals=0 if is_dead else min(goals, part.num_open_goals),
                is_whole=part is task,
                is_moved=is_moved or has_other_map,
                solved=plan is not None,
                by_policy=plan is not None and spent <= _WANDERING * len(plan) + 1,
                effort=spent * guide.work / SMALL_WORK + _OVERHEAD,
            )
            experience.labels.extend(labels)
            experience.outcomes.append(outcome)
            curriculum, effort = curriculum.after(outcome), effort - outcome.effort
            if not plan or part.engine is not task.engine or not curriculum.draw_going_on(number, rng):
                break
            task, is_moved = derived.going_on(task, plan, 1 + int(rng.integers(longest_walk)), rng), True
    return experience


def _drawn_version(
    stage: Stage, problem: Outline, teacher: Teacher, mastery: float, rng: np.random.Generator
) -> tuple[Task, bool]:
    """A problem as it is given, or grown, or on a sparser map; and whether it has changed."""
    grown = None
    if rng.random() < teacher.grown_share * mastery:
        grown = stage.resizer(problem).larger(rng.uniform(1, teacher.most_growth), rng)
    task = grown or stage.task(problem)
    thinned = maps.thinned(task, rng.uniform(0.5, 1), rng) if rng.random() < teacher.thinned_share else task
    return thinned, grown is not None or thinned is not task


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
    """One search, and the labels that its success or its failure gives. They keep states' `successors` if asked."""
    limit = (
        teacher.effort_elsewhere if is_moved else teacher.episode_effort
    ) + teacher.effort_per_goal * task.num_open_goals
    queues, options = WAYS[way]
    search = BestFirst(task, guide, dataclasses.replace(_SEARCH, seed=int(rng.integers(2**31)), **options), queues)
    shorten = functools.partial(
        shortening.shorten, transitions=teacher.label_neighbourhood, step_share=teacher.step_share
    )
    label = functools.partial(plan_labels.from_plan, origin="policy", rng=rng, step_share=teacher.step_share)
    label = functools.partial(label, successors=successors, transitions=teacher.label_neighbourhood)
    try:
        found = search.run(limit)
    except Stopped:
        if search.grounding.possible and not search.grounding.relaxation:
            search.effort += search.grounding.attempt(0)
        dead_ends = _dead_ends(search, teacher.dead_end_probes, rng)
        labels = (
            [label(task, [], detours=[*dead_ends.values()], dead_ends=dead_ends, transitions=0)] if dead_ends else []
        )
        easier, found = derived.in_hindsight(search.attempts)
        if found and (plan := shorten(easier, found)):
            labels.append(label(easier, plan, orders=teacher.label_orders))
            if not successors:
                labels.append(_first_half(labels[-1], task, plan, guide))
        return Episode(labels, None, search.effort)

    plan = shorten(task, found)
    if not plan or (search.effort <= len(plan) and rng.random() > teacher.known_share):
        return Episode([], plan, search.effort)
    dead_ends = _dead_ends(search, teacher.dead_end_probes, rng)
    detours = [*([found] if len(found) < teacher.longest_detour * len(plan) else []), *dead_ends.values()]
    return Episode(
        [label(task, plan, orders=teacher.label_orders, detours=detours, dead_ends=dead_ends)], plan, search.effort
    )


def _first_half(labels: Labels, task: Task, plan: list[int], guide: Guide) -> Labels:
    """The first half of a plan in hindsight, as the best known way to begin the real task.

    The second half may take short cuts that only the nearer goal allows. Values go on from V at the plan's end.
    """
    cost = labels.values[0]
    rest = np.clip(guide.values(neighbourhood.states_along(task, plan)[-1:])[0], 0, 5 * cost)
    values = np.where(labels.values > cost / 2, labels.values + rest, np.nan).astype(np.float32)
    return dataclasses.replace(labels.under_goal_of(task), values=values)


def _dead_ends(search: BestFirst, probes: int, rng: np.random.Generator) -> dict[int, list[int]]:
    """Some reached states that the relaxation proves to be dead ends, each the first on its path, with that path."""
    frontier, relaxation = search.attempts[-1], search.grounding.relaxation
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
