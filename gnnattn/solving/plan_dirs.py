"""A folder of plans, in which a file that is named after a problem is a plan for that problem."""

from __future__ import annotations

import collections
import functools
import itertools
import logging
import os
import pathlib
from collections.abc import Sequence

from gnnattn import pddl
from gnnattn.plans.solution import Solution
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError, writing
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.solving.solver import LEAST_CHECKING_SECONDS

_LONGEST_NAME = 240  # Bytes; file systems allow 255.
_log = logging.getLogger("gnnattn")


def distinct_stems(paths: Sequence[pathlib.Path]) -> list[str]:
    """Each file's stem; where two share one, with as much of their folders in front as tells them apart."""
    sharing = collections.defaultdict(list)
    for path in paths:
        sharing[path.stem.casefold()].append(os.path.dirname(os.path.abspath(path)))
    names = {}
    taken = set()
    for i, path in sorted(enumerate(paths), key=lambda item: len(sharing[item[1].stem.casefold()])):
        folder = pathlib.Path(os.path.abspath(path)).parent
        name = "-".join([*folder.relative_to(os.path.commonpath(sharing[path.stem.casefold()])).parts, path.stem])
        while len(os.fsencode(name)) > _LONGEST_NAME:
            name = name[1:]
        tries = (f"{name}_{number}" if number > 1 else name for number in itertools.count(1))
        names[i] = next(free for free in tries if free.casefold() not in taken)
        taken.add(names[i].casefold())
    return [names[i] for i in range(len(paths))]


def files_for(folder: PathLike, problems: Sequence[pathlib.Path]) -> dict[pathlib.Path, pathlib.Path]:
    """Each problem's plan file."""
    return {problem: files.local(folder) / f"{stem}.plan" for problem, stem in zip(problems, distinct_stems(problems))}


def _is_plan(domain_file: PathLike, problem_file: PathLike, plan_file: PathLike) -> bool:
    from gnnattn.plans import validation

    domain = pddl.read_domain(domain_file)
    return validation.validate(domain, pddl.read_problem(problem_file, domain), plan_file).replay.valid


class Keeper:
    """Writes the plans of one domain. It checks a file that it finds in a worker process, under the given limits."""

    def __init__(self, domain: PathLike, time_limit: float, memory_limit: float) -> None:
        self._domain = domain
        self._seconds = max(time_limit, LEAST_CHECKING_SECONDS)
        self._megabytes = memory_limit
        self._worker = Worker()
        self._written: set[pathlib.Path] = set()

    def __enter__(self) -> Keeper:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()

    def write_early(self, plan_file: pathlib.Path, solution: Solution) -> None:
        """Writes a plan whose search goes on, in case this process is killed. A file from before waits for `update`."""
        if plan_file in self._written or not os.path.lexists(plan_file):
            self._written.add(plan_file)
            files.write_atomically(plan_file, solution.plan_text())

    def update(self, plan_file: pathlib.Path, problem: PathLike, solution: Solution) -> None:
        """Writes the plan, if there is one. Either way, a file that is no plan for `problem` gets another name."""
        text = solution.plan_text() if solution.solved else None
        is_from_before = plan_file not in self._written and plan_file.is_file()
        if is_from_before and not self._belongs(plan_file, problem, text):
            _set_aside(plan_file, problem)
        if text is not None:
            files.write_atomically(plan_file, text)

    def _belongs(self, plan_file: pathlib.Path, problem: PathLike, text: str | None) -> bool:
        try:
            if text is not None and plan_file.read_bytes() == text.encode():
                return True
            check = functools.partial(_is_plan, self._domain, problem, plan_file)
            return self._worker.call(check, seconds=self._seconds, megabytes=self._megabytes)
        except (InputError, OSError, WorkerFailed):
            return False


def _set_aside(plan_file: pathlib.Path, problem: PathLike) -> None:
    names = (f"{plan_file}.old{number if number > 1 else ''}" for number in itertools.count(1))
    free = next(name for name in names if not os.path.lexists(name))
    with writing(free):
        os.rename(plan_file, free)
    _log.warning(f"{plan_file} was not found to be a plan for {problem}, and is now {free}")
