"""The files that a run learns from, and the hashes that tie its work folder to them."""

from __future__ import annotations

import dataclasses
import logging
import math
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from gnnattn import pddl
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike, digest
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.teaching import labelling, plan_folder, reading
from gnnattn.teaching.reading import Outline

Problems = PathLike | Sequence[PathLike]
_UNREAD = "unread problems"
_LARGEST_STATE = 50_000  # Objects, atoms and actions. A step on larger ones would take many seconds.
_LONGEST_SECONDS = 600.0  # For reading the domain.
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Problems go from small to large.

    Attributes:
      held_out: the validation problems. There are none if the run has a single problem.
      plans: the user's plan files, by problem.
      fingerprint: what the work folder records of all these.
    """

    domain: Domain
    training: list[Outline]
    held_out: list[Outline]
    plans: Mapping[str, Sequence[pathlib.Path]]
    fingerprint: Mapping[str, Any]


def read(
    worker: Worker,
    domain: PathLike,
    problems: Problems,
    validation: Problems | None,
    plans: PathLike | None,
    *,
    recorded: Mapping[str, Any],
    seconds: float,
    megabytes: float,
) -> Inputs:
    """Reads the problems in the worker. A resumed run passes over just the files that it `recorded` as too large."""
    parsed = reading.read_domain(worker, domain, _LONGEST_SECONDS, megabytes)
    paths = {
        "problems": pddl.find_problems(problems),
        "validation": pddl.find_problems(validation) if validation else [],
    }
    fingerprint: dict[str, Any] = {"domain": _hash([parsed.source]), _UNREAD: [], "plans": None}
    limits = {"seconds": math.inf if recorded else seconds, "megabytes": megabytes}
    outlines = {}
    for part, own in paths.items():
        wanted = [path for path in own if not recorded.get(_UNREAD) or digest(path) not in recorded[_UNREAD]]
        outlines[part] = _outlines(worker, parsed, wanted, math.inf if recorded else _LARGEST_STATE, limits)
        sources = dict.fromkeys(problem.source for problem in outlines[part])
        unread = [path for path in own if os.fspath(path) not in sources]
        fingerprint[part] = _hash([*sources, *unread])
        fingerprint[_UNREAD] += map(digest, unread)
    training = outlines["problems"]
    held_out = outlines["validation"]
    if not training:
        raise InputError("no problem is small enough to train on within the limits of time and memory")
    if not held_out and len(training) > 1:
        training, held_out = labelling.hold_out(training)
    matched = {}
    if plans is not None:
        sources = dict.fromkeys(problem.source for problem in (*training, *held_out))
        files = plan_folder.match(plans, list(sources))
        matched = {source: files[source] for source in sources if source in files}
        fingerprint["plans"] = f"plans with the hash {digest(*(path for own in matched.values() for path in own))}"
    return Inputs(parsed, training, held_out, matched, fingerprint)


def _outlines(
    worker: Worker, domain: Domain, paths: Sequence[pathlib.Path], largest: float, limits: Mapping[str, float]
) -> list[Outline]:
    """The problems from small to large. One that is over a limit costs a note, and so do all larger files."""
    by_size = sorted(paths, key=os.path.getsize)
    done = {}
    for place, path in enumerate(by_size):
        try:
            if outline := reading.call(worker, _admit, domain, path, largest, **limits):
                done[path] = outline
            else:
                _log.warning(f"{path}: passed over, as too large: over {largest} objects, atoms and actions in a state")
        except WorkerFailed as failure:
            _log.warning(f"{path}: passed over: reading it stopped: {failure}")
            if failure.status != "crashed":
                reading.note_passed_over(by_size[place + 1 :], "a smaller file was over a limit")
                break
    return sorted((done[path] for path in paths if path in done), key=lambda problem: problem.size)


def _admit(domain: Domain, path: PathLike, largest: float) -> Outline | None:
    """None if the problem's first state is larger than that."""
    problem = pddl.read_problem(path, domain)
    outline = reading.outline_of(domain, problem)
    if math.isinf(largest):
        return outline
    return outline if sum(outline.size) <= largest and is_small_enough(Task(domain, problem)) else None


def is_small_enough(task: Task) -> bool:
    """Whether a step can be taken on its states."""
    problem = task.problem
    size = len(problem.objects) + len(problem.init) + len(problem.goal)
    return size <= _LARGEST_STATE and size + len(task.actions(task.initial_state, prune=True)) <= _LARGEST_STATE


def _hash(paths: Sequence[PathLike]) -> str:
    return f"PDDL with the hash {digest(*paths)}"
