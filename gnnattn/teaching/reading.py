"""Reading problems in a worker. A file may be of any size, so the caller gets only an outline of each."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import logging
import pickle
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from gnnattn import pddl
from gnnattn.pddl import expressions
from gnnattn.pddl.syntax import Atom, Comparison, Domain, Problem
from gnnattn.pddl.text import read_text
from gnnattn.planning import quantities, tables
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import Worker, WorkerFailed

_STARTING_SECONDS = 60.0
_NAMED = 3  # How many files a note lists.
_log = logging.getLogger("gnnattn")
_T = TypeVar("_T")


class Size(NamedTuple):
    objects: int
    atoms: int


@dataclasses.dataclass(frozen=True)
class Outline:
    """A problem file, and how large its problem is.

    Attributes:
      goals: the problem with nothing but one goal of each form, which is all that a signature needs.
      tables: its static predicates that spell out arithmetic or an order, and its dense static functions.
      kept: the problem itself, pickled, if it has no file. Bytes pass between processes at next to no cost.
    """

    source: str
    size: Size
    goals: Problem
    tables: frozenset[str]
    kept: bytes = dataclasses.field(default=b"", repr=False)

    def problem(self, domain: Domain) -> Problem:
        return pickle.loads(self.kept) if self.kept else pddl.read_problem(self.source, domain)


def _one_of_each(atoms: Iterable[Atom]) -> tuple[Atom, ...]:
    return tuple({atom.predicate: atom for atom in atoms}.values())


def _one_of_each_form(goals: Iterable[Comparison]) -> tuple[Comparison, ...]:
    return tuple({tuple(term.predicate for term in expressions.terms(goal)): goal for goal in goals}.values())


def outline_of(domain: Domain, problem: Problem, *, keep: bool = False) -> Outline:
    goals = problem.with_goal(_one_of_each(problem.shown_goal), _one_of_each(problem.shown_negative_goal))
    numeric_goal = _one_of_each_form(quantities.goal_comparisons(problem))
    bare = dataclasses.replace(goals, objects={}, init=(), values={}, numeric_goal=numeric_goal)
    found = tables.find(problem.init, pddl.static_predicates(domain)) | tables.find_functions(domain, problem)
    size = Size(len(problem.objects), len(problem.init) + len(problem.goal))
    return Outline(problem.source, size, bare, found, kept=pickle.dumps(problem) if keep else b"")


def call(worker: Worker, function: Callable[..., _T], *arguments: object, seconds: float, megabytes: float) -> _T:
    """Calls a function in the worker, which starts and imports the reader off the clock."""
    if not worker.is_running:
        with contextlib.suppress(WorkerFailed):  # The call that follows reports it.
            worker.call(lambda: bool(importlib.import_module(__name__)), seconds=_STARTING_SECONDS)
    return worker.call(functools.partial(function, *arguments), seconds=seconds, megabytes=megabytes)


def read_domain(worker: Worker, path: PathLike, seconds: float, megabytes: float) -> Domain:
    """`pddl.read_domain` within limits."""
    try:
        return call(worker, pddl.parse_domain, read_text(path), str(path), seconds=seconds, megabytes=megabytes)
    except WorkerFailed as failure:
        raise InputError(f"{path}: reading it stopped: {failure}") from None


def note_passed_over(paths: Sequence[PathLike], reason: str) -> None:
    if paths:
        named = ", ".join(map(str, paths[:_NAMED])) + ", ..." * (len(paths) > _NAMED)
        _log.warning(f"{len(paths)} passed over ({named}): {reason}")
