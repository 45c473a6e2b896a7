"""Reading problems in a worker. A file may be of any size, so the caller gets only an outline of each."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import logging
import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gnnattn import pddl
from gnnattn.labelling import tables
from gnnattn.pddl import expressions
from gnnattn.pddl.syntax import Atom, Comparison, Domain, Problem
from gnnattn.pddl.text import read_text
from gnnattn.planning import quantities
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import Worker, WorkerFailed

_STARTING_SECONDS = 60.0
_NAMED = 3  # How many files a note lists.
_log = logging.getLogger("gnnattn")
_latest: dict[tuple[object, ...], Problem] = {}


class Size(NamedTuple):
    objects: int
    atoms: int


@dataclasses.dataclass(frozen=True)
class Outline:
    """A problem file, and how large its problem is.

    Attributes:
      goals: the problem with nothing but one goal of each form, which is all that a signature needs.
      content: a hash that problems share if they differ only in their names and the order of their atoms.
      tables: its static predicates that spell out arithmetic or an order, and its dense static functions.
    """

    source: str
    size: Size
    goals: Problem
    content: bytes
    tables: frozenset[str]


def size(problem: Problem) -> Size:
    return Size(len(problem.objects), len(problem.init) + len(problem.goal))


def read(domain: Domain, path: PathLike) -> Problem:
    """`pddl.read_problem`, for workers. The latest problem is kept, as the next call is mostly for it too."""
    if not os.path.isfile(path):
        return pddl.read_problem(path, domain)
    key = repr(domain), os.fspath(path), os.stat(path)
    if key not in _latest:
        _latest.clear()
        _latest[key] = pddl.read_problem(path, domain)
    return _latest[key]


def _one_of_each(atoms: Iterable[Atom]) -> tuple[Atom, ...]:
    return tuple({atom.predicate: atom for atom in atoms}.values())


def _one_of_each_form(goals: Iterable[Comparison]) -> tuple[Comparison, ...]:
    return tuple({tuple(term.predicate for term in expressions.terms(goal)): goal for goal in goals}.values())


def outline_of(domain: Domain, path: PathLike) -> Outline:
    problem = read(domain, path)
    goals = problem.with_goal(_one_of_each(problem.shown_goal), _one_of_each(problem.shown_negative_goal))
    atoms = (problem.init, problem.goal, problem.negative_goal, problem.values.items(), problem.numeric_goal)
    choice = problem.goal_choice and problem.goal_choice.condition
    text = repr([len(problem.objects), choice, *(sorted(map(repr, own)) for own in atoms)])
    numeric_goal = _one_of_each_form(quantities.goal_comparisons(problem))
    bare = dataclasses.replace(goals, objects={}, init=(), values={}, numeric_goal=numeric_goal)
    found = tables.find(problem.init, pddl.static_predicates(domain)) | tables.find_functions(domain, problem)
    return Outline(problem.source, size(problem), bare, hashlib.sha256(text.encode()).digest(), found)


def _ready() -> None:
    """Calling this starts a worker and imports the reader there."""


def start(worker: Worker) -> None:
    """Starts the worker off any problem's clock."""
    if not worker.is_running:
        with contextlib.suppress(WorkerFailed):  # The call that follows reports it.
            worker.call(_ready, seconds=_STARTING_SECONDS)


def outline(worker: Worker, domain: Domain, path: PathLike, seconds: float, megabytes: float) -> Outline:
    """Raises an InputError if the file is not a problem of the domain, and `WorkerFailed` past a limit."""
    start(worker)
    return worker.call(functools.partial(outline_of, domain, path), seconds=seconds, megabytes=megabytes)


def read_domain(worker: Worker, path: PathLike, seconds: float, megabytes: float) -> Domain:
    """`pddl.read_domain` within limits."""
    text = read_text(path)
    start(worker)
    try:
        return worker.call(functools.partial(pddl.parse_domain, text, str(path)), seconds=seconds, megabytes=megabytes)
    except WorkerFailed as failure:
        raise InputError(f"{path}: reading it stopped: {failure}") from None


def note_passed_over(paths: Sequence[str], reason: str) -> None:
    if paths:
        _log.warning(
            f"{len(paths)} passed over ({', '.join(paths[:_NAMED])}{', ...' * (len(paths) > _NAMED)}): {reason}"
        )
