"""What an actor does: derive problems as the curriculum says, and run an episode on each."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gnnattn.data.examples import Examples
from gnnattn.data.labels import Labels
from gnnattn.inference import batching
from gnnattn.planning import maps
from gnnattn.planning.task import Task
from gnnattn.search.base import SMALL_WORK
from gnnattn.teaching import derived, episodes
from gnnattn.teaching.actors import Holdings
from gnnattn.teaching.curriculum import Curriculum, Outcome
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.teacher import Teacher


class Experience(NamedTuple):
    labels: list[Labels]
    outcomes: list[Outcome]


class Share(NamedTuple):
    """The experience of the parts of a round that one actor took together. `examples` are its labels, encoded."""

    labels: list[Labels]
    outcomes: list[Outcome]
    examples: Examples | None


def act_together(
    holdings: Holdings,
    seeds: Sequence[list[int]],
    encode: Callable[[Sequence[Labels]], Examples | None],
    **arguments: Any,
) -> Share:
    """`act` with each of some seeds, in searches that share batches. Encoding here spares the learner."""
    parts = batching.together([functools.partial(act, holdings, seed=seed, **arguments) for seed in seeds])
    labels = [labels for part in parts for labels in part.labels]
    outcomes = [outcome for part in parts for outcome in part.outcomes]
    return Share(labels=labels, outcomes=outcomes, examples=encode(labels))


def act(
    holdings: Holdings,
    problems: Sequence[Outline],
    teacher: Teacher,
    curriculum: Curriculum,
    effort: float,
    seed: list[int],
    successors: bool = False,
) -> Experience:
    """Runs episodes. The result depends on nothing but the arguments and the model.

    Args:
      holdings: the actor's model and parsed problems.
      problems: those to derive others from, from small to large.
      teacher: its numbers.
      curriculum: as the round began.
      effort: no episode begins once they have spent so much.
      seed: for all that is drawn.
      successors: whether labels keep each state's successors.
    """
    actor = _Actor(holdings, teacher, curriculum, effort, np.random.default_rng(seed), successors=successors)
    while actor.effort_left > 0:
        number = actor.curriculum.choose(actor.rng)
        actor.practise(problems[number], number)
    return actor.experience


class _Actor:
    """It learns from its own outcomes at once, and from those of the other actors in the next round."""

    def __init__(
        self,
        holdings: Holdings,
        teacher: Teacher,
        curriculum: Curriculum,
        effort: float,
        rng: np.random.Generator,
        *,
        successors: bool,
    ) -> None:
        self._holdings = holdings
        self._teacher = teacher
        self._successors = successors
        self.curriculum = curriculum
        self.effort_left = effort
        self.rng = rng
        self.experience = Experience(labels=[], outcomes=[])

    def practise(self, problem: Outline, number: int) -> None:
        """One episode on a version of a problem, and perhaps more, each of which goes on from the last one's plan."""
        task, is_resized = self._draw_version(problem)
        longest_walk = 1 + int(self._teacher.longest_walk * self.curriculum.moved)

        def draw_steps() -> int:
            return 1 + int(self.rng.integers(longest_walk))

        has_other_start = self.curriculum.draw_walk(self.rng)
        if has_other_start:
            task = derived.after_walk(task, draw_steps(), self.rng)
        while self.effort_left > 0:
            plan = self._episode(task, number, has_other_start=has_other_start, is_resized=is_resized)
            if not plan or not self.curriculum.draw_going_on(number, self.rng):
                return
            task = derived.going_on(task, plan, draw_steps(), self.rng)
            has_other_start = True

    def _draw_version(self, problem: Outline) -> tuple[Task, bool]:
        """A problem as it is given, or grown, or on a sparser map; and whether it has changed."""
        teacher = self._teacher
        grown = None
        if self.curriculum.mastery >= teacher.mastery_to_grow and self.rng.random() < teacher.grown_share:
            factor = self.rng.uniform(1, teacher.most_growth)
            grown = self._holdings.resizer(problem).larger(factor, self.rng)
        task = grown or self._holdings.task(problem)
        thinned = task
        if self.rng.random() < teacher.thinned_share:
            thinned = maps.thinned(task, self.rng.uniform(teacher.least_thinning, 1), self.rng)
        return thinned, grown is not None or thinned is not task

    def _episode(self, task: Task, number: int, *, has_other_start: bool, is_resized: bool) -> list[int] | None:
        """Searches for some of a task's goals. Returns the plan, if it is one in this task's own numbers."""
        is_moved = has_other_start or is_resized
        goals = self.curriculum.draw_goals(number, self.rng, is_moved=is_moved)
        part = derived.with_open_goals(task, goals, self.rng)
        guide = self._holdings.predictor.guide(part)
        way = self.curriculum.draw_way(self.rng)
        is_dead = has_other_start and self.curriculum.meets_dead_ends and derived.has_no_relaxed_plan(part)
        if is_dead:
            episode = episodes.dead_start(part, self.rng, successors=self._successors)
        else:
            episode = episodes.episode(
                part, guide, self._teacher, self.rng, way=way, is_moved=has_other_start, successors=self._successors
            )
        plan = episode.plan
        outcome = Outcome(
            problem=number,
            way=way,
            goals=0 if is_dead else min(goals, part.num_open_goals),
            is_whole=part is task,
            is_moved=is_moved,
            solved=plan is not None,
            by_policy=plan is not None and episode.effort <= self._teacher.wandering * len(plan) + 1,
            effort=episode.effort * guide.work / SMALL_WORK + self._teacher.episode_overhead,
        )
        self.experience.labels.extend(episode.labels)
        self.experience.outcomes.append(outcome)
        self.curriculum = self.curriculum.after(outcome)
        self.effort_left -= outcome.effort
        return plan if part.engine is task.engine else None
