"""Which problem to practise on, from where and with how many goals: the edge of what the model can solve."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gnnattn.runtime import options
from gnnattn.runtime.options import option

_FEWEST_GOALS = 0.1  # Never none, from which no factor would lead back.
_FIRST_EFFORT = 500.0  # A guess for the smallest problem, which the first attempts replace.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pace:
    """The numbers that steer the curriculum."""

    first_goals: float = option(2.0, "How many open goals a problem gets at first.", least=_FEWEST_GOALS)
    goals_after_success: float = option(1.5, "What a success multiplies their number by.", least=1)
    goals_after_failure: float = option(0.6, "What a failure multiplies it by.", least=0, most=1)
    outcome_rate: float = option(0.3, "An outcome's weight in its problem's moving averages.", least=0, most=1)
    outcome_reach: float = option(
        0.1, "An outcome also counts for problems of about its size: within this share of them all.", least=1e-3
    )
    least_share: float = option(
        0.2, "The share of its turns that a problem or a kind of attempt keeps however it has gone.", least=1e-3, most=1
    )
    walk_share: float = option(0.6, "The most of the attempts that begin with a random walk.", least=0, most=1)
    onward_share: float = option(
        0.3, "How much more often a plan is gone on from, in a problem that the policy solves.", least=0, most=1
    )
    safe_share: float = option(
        0.9, "While so many attempts from other starts are solved, dead ends are not looked for.", least=0, most=1
    )

    def __post_init__(self) -> None:
        options.check(self)


class Outcome(NamedTuple):
    """One attempt at a derived problem.

    Attributes:
      problem: its place among the training problems.
      way: that in which it was searched.
      goals: how many were open. Less than one is a nearer goal, and 0 a start that needed no search.
      is_whole: whether it had all its problem's goals.
      is_moved: whether it had another start or map than its problem, and so may have no plan.
      by_policy: whether the policy solved it with next to no search.
    """

    problem: int
    way: int
    goals: float
    is_whole: bool
    is_moved: bool
    solved: bool
    by_policy: bool
    effort: float


@dataclasses.dataclass(frozen=True)
class Curriculum:
    """What recent attempts have shown. The sequences go over the problems, from small to large.

    Attributes:
      goals, goals_elsewhere: how many open goals to give it, from its own start and from another.
      solved, by_policy: the share of attempts at the problem itself that solved it, and that did so by the policy.
      has_failed: whether an attempt at it, or at one of much the same size, has ever failed.
      effort: that of an attempt.
      ways: for each way to search, the share that it solved of what the policy alone did not.
      moved: the share of attempts from other starts that were solved.
      spent: the effort of all attempts so far.
      smaller: how many of the first problems are smaller versions of a given one.
      pace: its numbers.
    """

    goals: Sequence[float]
    goals_elsewhere: Sequence[float]
    solved: Sequence[float]
    by_policy: Sequence[float]
    has_failed: Sequence[bool]
    effort: Sequence[float]
    ways: Sequence[float]
    moved: float = 0.5
    spent: float = 0.0
    smaller: int = 0
    pace: Pace = Pace()

    @classmethod
    def first(cls, sizes: Sequence[int], ways: int, smaller: int = 0, pace: Pace | None = None) -> Curriculum:
        """That of problems of these `sizes`, from small to large, which can be searched in so many `ways`."""
        pace = pace or Pace()
        count = len(sizes)
        return cls(
            goals=[pace.first_goals] * count,
            goals_elsewhere=[pace.first_goals] * count,
            solved=[0.0] * count,
            by_policy=[0.0] * count,
            has_failed=[False] * count,
            effort=[_FIRST_EFFORT * size / sizes[0] for size in sizes],
            ways=[0.5] * ways,
            smaller=smaller,
            pace=pace,
        )

    def progress(self) -> dict[str, Any]:
        """The fields that attempts change, for a checkpoint."""
        fields = dataclasses.asdict(self)
        del fields["smaller"], fields["pace"]
        return fields

    @property
    def meets_dead_ends(self) -> bool:
        return self.moved < self.pace.safe_share

    @property
    def mastery(self) -> float:
        """The share of the given problems that the policy solves; without any, that of the largest derived one."""
        return float(np.mean(self.by_policy[self.smaller :] or self.by_policy[-1:]))

    def choose(self, rng: np.random.Generator) -> int:
        """Problems get about equal time, but less if the search cannot solve them yet, or the policy can already.

        Practice starts small and moves up. Until the search solves the smallest given problem, its smaller versions
        take part, and of the unsolved problems the cheapest get the most time.
        """
        footing = self.solved[self.smaller] if self.smaller < len(self.solved) else 0.0
        cheapness = np.min(self.effort) / self.effort
        least = self.pace.least_share * (footing + (1 - footing) * cheapness)
        in_reach = least + (1 - least) * self.solved
        in_reach[: self.smaller] *= 1 - footing
        to_learn = np.interp(self.by_policy, (0, 1), (1, self.pace.least_share))
        weights = in_reach * to_learn / self.effort
        return int(rng.choice(len(weights), p=weights / weights.sum()))

    def draw_goals(self, problem: int, rng: np.random.Generator, *, is_moved: bool) -> float:
        """All of them, the more often the more often that has worked; or else as many as are at the edge.

        Where that is mastered, few goals give plans that can be shortened to about the best.
        """
        if is_moved:
            return self.goals_elsewhere[problem]
        if rng.random() < self.by_policy[problem] / 2:
            return max(self.goals[problem], 1) ** rng.random()
        if rng.random() < max(self.solved[problem], self.pace.least_share / 2):
            return np.inf
        return self.goals[problem]

    def draw_way(self, rng: np.random.Generator) -> int:
        """Mostly those that work in this domain, at this stage of learning."""
        weights = np.add(self.ways, self.pace.least_share) ** 3
        return int(rng.choice(len(weights), p=weights / weights.sum()))

    def draw_going_on(self, problem: int, rng: np.random.Generator) -> bool:
        """Whether to go on from a plan: rarely where that leads to dead ends, and often where all else is mastered."""
        safety = max(self.moved, self.pace.least_share)
        return rng.random() < safety / 2 + self.pace.onward_share * self.by_policy[problem]

    def draw_walk(self, rng: np.random.Generator) -> bool:
        """Whether to start from the end of a random walk, which is rare there too."""
        return rng.random() < max(self.moved, self.pace.least_share) * self.pace.walk_share

    def after(self, outcome: Outcome) -> Curriculum:
        count = len(self.goals)
        distances = np.abs(np.arange(count) - outcome.problem)
        nearness = np.exp(-distances / (self.pace.outcome_reach * count))
        updated = dataclasses.replace(
            self, effort=self._towards(self.effort, outcome.effort, nearness), spent=self.spent + outcome.effort
        )
        updated = updated._with_way(outcome)
        updated = updated._with_success(outcome, nearness)
        return updated._with_goals(outcome, nearness) if outcome.goals else updated

    def _with_way(self, outcome: Outcome) -> Curriculum:
        if outcome.by_policy or not outcome.goals:
            return self
        ways = list(self.ways)
        ways[outcome.way] += self._slow_rate * (outcome.solved - ways[outcome.way])
        return dataclasses.replace(self, ways=ways)

    def _with_success(self, outcome: Outcome, nearness: np.ndarray) -> Curriculum:
        if outcome.is_moved:
            return dataclasses.replace(self, moved=self.moved + self._slow_rate * (outcome.solved - self.moved))
        if not outcome.is_whole:
            return self
        solved = self._towards(self.solved, outcome.solved, nearness)
        by_policy = self._towards(self.by_policy, outcome.by_policy, nearness)
        return dataclasses.replace(self, solved=solved, by_policy=by_policy)

    def _with_goals(self, outcome: Outcome, nearness: np.ndarray) -> Curriculum:
        """A success raises the number of goals, and a failure lowers it, for problems of about that size too."""
        before = np.array(self.goals_elsewhere if outcome.is_moved else self.goals)
        if outcome.solved:
            wanted = np.maximum(before, max(outcome.goals * self.pace.goals_after_success, _FEWEST_GOALS))
        else:
            wanted = np.minimum(before, max(outcome.goals * self.pace.goals_after_failure, _FEWEST_GOALS))
        weights = nearness
        if outcome.solved and outcome.is_whole:  # It has not met the edge, so it says little of where that is.
            weights = nearness * ~np.array(self.has_failed)
            weights[outcome.problem] = 1.0
        goals = (before * (wanted / before) ** weights).tolist()
        has_failed = np.logical_or(self.has_failed, (weights > 0.5) & (not outcome.solved)).tolist()
        if outcome.is_moved:
            return dataclasses.replace(self, goals_elsewhere=goals, has_failed=has_failed)
        return dataclasses.replace(self, goals=goals, has_failed=has_failed)

    def _towards(self, averages: Sequence[float], value: float, nearness: np.ndarray) -> list[float]:
        """A step of each problem's moving average."""
        return (averages + self.pace.outcome_rate * nearness * np.subtract(value, averages)).tolist()

    @property
    def _slow_rate(self) -> float:
        """That of the moving averages that all problems share."""
        return self.pace.outcome_rate / 3
