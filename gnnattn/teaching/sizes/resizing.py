"""Smaller and larger versions of a problem. The delete relaxation checks each, and the teacher's search after it.

The domain's constants, the objects that the metric names, the numbers of a table such as `sum`, and the holder of a
unique fact are left alone, so a domain that names all its objects hardly shrinks. A goal that the relaxation cannot
reach is removed, and a version that loses over half its goals is discarded.
"""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning.task import Task
from gnnattn.teaching import reading
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.sizes import growing, shrinking
from gnnattn.teaching.sizes.draft import GOAL, NEGATIVE_GOAL, Draft, Fact, Relation, condition_fact
from gnnattn.teaching.sizes.shape import Shape
from gnnattn.teaching.teacher import Teacher

_FEWEST_ON_A_MAP = 4  # Objects of one kind.
_CHECKED_OPERATORS = 50_000  # A larger version is taken on trust.
_FEW_FACTS = 5000  # A rung of larger versions has only one.
_LEAST_GOALS_KEPT = 0.5
_MANY_CONSTANTS = 100


class Resizer:
    """Derives problems from one problem.

    Attributes:
      size: how many objects it has of its commonest kind, not counting those that are pinned.
    """

    def __init__(self, domain: Domain, problem: Problem) -> None:
        self._draft = Draft(domain, problem)
        self._shape = Shape(self._draft)
        self._counts: dict[Hashable, int] = {}  # From the commonest kind to the rarest.
        for kind, names in sorted(self._draft.members().items(), key=lambda item: -len(item[1])):
            if len(names) > 1 and 2 * len(self._shape.pinned.intersection(names)) <= len(names):
                self._counts[kind] = len(names)
        self._of_its_type: dict[Hashable, int] = {}  # Kinds of one declared type keep their proportions.
        of_types = collections.Counter(problem.objects.values())
        for name, kind in self._draft.kinds.items():
            if kind in self._counts:
                declared = problem.objects[name]
                self._of_its_type[kind] = self._counts[kind] if declared == "object" else of_types[declared]
        self.size = max(self._of_its_type.values(), default=1)

    def _counts_at(self, size: float, rng: np.random.Generator) -> dict[Hashable, int]:
        """All counts are raised to one power. Equal counts thus stay equal, and rare kinds change little."""
        power = math.log(size) / math.log(self.size)
        rounding = rng.random()
        counts = {}
        for kind, count in self._counts.items():
            together = self._of_its_type[kind]
            fewest = min(count, _FEWEST_ON_A_MAP) if self._shape.roads[kind] else 2
            counts[kind] = max(fewest, int(count / together * together**power + rounding))
        return counts

    def larger(self, factor: float, rng: np.random.Generator, other: Resizer | None = None) -> Task | None:
        """A version with about `factor` times the objects of the commonest kind, or None if it fails the check.

        It also has as many of each kind as an `other` problem. Given problems often have many of one kind or of
        another, and never both.
        """
        if not self._counts:
            return None
        draft = self._draft
        other = other or self
        shape = self._shape.beside(other._shape)
        for kind, count in reversed(self._counts_at(factor * self.size, rng).items()):
            draft = growing.grow(draft, shape, kind, max(count, other._counts.get(kind, 0)), rng)
        if len(draft.types) == len(self._draft.types):
            return None
        growing.share_with_copies(draft, shape, rng)
        return _checked(draft)

    def smaller(self, teacher: Teacher, rng: np.random.Generator) -> Iterator[Problem]:
        """A ladder of versions from large to small, with a few on each rung. Each is made from one above it."""
        if len(self._draft.domain.constants) > max(self.size, _MANY_CONSTANTS):  # It would hardly get smaller.
            return
        each = teacher.smaller_problems or 0
        rungs = min(teacher.most_sizes, int(math.log(self.size / teacher.fewest_objects, teacher.size_ratio)))
        drafts = [self._draft]
        for size in np.geomspace(self.size, teacher.fewest_objects, max(rungs, 0) + 1)[1:].tolist():
            wanted = each if len(drafts[0].facts) <= _FEW_FACTS else 1
            parents = [drafts[number % len(drafts)] for number in range(wanted)]
            drafts = []
            for parent in parents:
                draft, task = self._shrunk(parent, self._counts_at(size, rng), rng)
                drafts.append(draft)
                if task:
                    yield task.problem

    def _shrunk(
        self, draft: Draft, counts: Mapping[Hashable, int], rng: np.random.Generator
    ) -> tuple[Draft, Task | None]:
        """Shrinks all kinds at once, or if that fails the check, one at a time. Without a task, nothing changed."""
        if found := self._tried(draft, counts, rng):
            return found
        task = None
        for kind, count in counts.items():
            draft, task = self._tried(draft, {kind: count}, rng) or (draft, task)
        return draft, task

    def _tried(
        self, draft: Draft, counts: Mapping[Hashable, int], rng: np.random.Generator
    ) -> tuple[Draft, Task] | None:
        smaller = draft.copy()
        for kind, count in counts.items():
            shrinking.shrink(smaller, self._shape, kind, count, rng)
        task = _checked(smaller) if len(smaller.types) < len(draft.types) else None
        return (smaller, task) if task else None


def smaller_outlines(domain: Domain, given: Outline, teacher: Teacher, seed: int) -> list[Outline]:
    """`Resizer.smaller`, from small to large. Each problem has a name of its own, but no file."""
    if not teacher.smaller_problems:
        return []
    problems = Resizer(domain, given.problem(domain)).smaller(teacher, np.random.default_rng(seed))
    outlines = []
    for number, problem in enumerate(problems, 1):
        named = dataclasses.replace(problem, source=f"{given.source} (smaller version {number})")
        outlines.append(reading.outline_of(domain, named, keep=True))
    return sorted(outlines, key=lambda outline: outline.size)


def _checked(draft: Draft) -> Task | None:
    """Removes the goals that have no relaxed plan. Returns the task, unless that leaves too few of the open ones."""
    task = Task(draft.domain, draft.problem())
    if not task.static_goal_holds or task.is_goal(task.initial_state):
        return None
    relaxation = task.relaxation(_CHECKED_OPERATORS)
    if relaxation is None or math.isfinite(relaxation.evaluate(task.initial_state)):
        return task
    costs = relaxation.costs()
    is_lost = costs == costs.max()
    goals = _relaxed_goals(task)
    if len(goals) != len(costs) or is_lost.sum() > (1 - _LEAST_GOALS_KEPT) * np.count_nonzero(costs):
        return None
    for place in np.flatnonzero(is_lost):
        draft.discard(goals[place])
    return Task(draft.domain, draft.problem())


def _relaxed_goals(task: Task) -> list[Fact]:
    """In the order in which a relaxation numbers them, but without a choice."""
    problem = task.problem
    goals = []
    for part, atoms in ((GOAL, problem.goal), (NEGATIVE_GOAL, problem.negative_goal)):
        goals += [Fact(Relation(part, predicate), args) for predicate, args in atoms if predicate in task.changing]
    return goals + [condition_fact(comparison) for comparison in problem.numeric_goal]
