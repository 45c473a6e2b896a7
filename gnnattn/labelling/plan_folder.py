"""A folder of the user's own plans as labels."""

from __future__ import annotations

import collections
import functools
import logging
import os
import pathlib
import re
import time
from collections.abc import Mapping, Sequence

import numpy as np

from gnnattn.labelling import reading, sources
from gnnattn.labelling.curriculum import Effort
from gnnattn.labelling.labels import Labels
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import Worker, WorkerFailed

_PLAN_NAME = re.compile(r"([^.].*?)(?:\.pddl)?\.(?:plan|soln|sol|sas_plan)(?:\.[0-9]+)?", re.IGNORECASE)
_log = logging.getLogger("gnnattn")


def _names(folders: Sequence[str], stem: str) -> list[str]:
    """A stem with all of its folders in front, then fewer and fewer, joined as `evaluate` joins them."""
    return ["-".join([*folders[first:], stem]) for first in range(len(folders) + 1)]


def match(folder: PathLike, problems: Sequence[str]) -> dict[str, list[pathlib.Path]]:
    """Each problem's plan files, for those that have any: the ones that share most of the end of its path."""
    if not os.path.isdir(folder):
        raise InputError(f"plans={folder}: no such folder")
    by_name, every = collections.defaultdict(list), []
    for path in sorted(pathlib.Path(folder).rglob("*")):
        if (name := _PLAN_NAME.fullmatch(path.name)) and path.is_file():
            every.append(path)
            for key in _names(path.relative_to(folder).parent.parts, name[1]):
                by_name[key].append(path)
    claims: dict[pathlib.Path, dict[str, int]] = collections.defaultdict(dict)
    for problem in problems:
        place = pathlib.Path(os.path.abspath(problem))
        key = next((key for key in _names(place.parent.parts[1:], place.stem) if key in by_name), "")
        for path in by_name.get(key, ()):
            claims[path][problem] = len(key)
    matched = collections.defaultdict(list)
    for path, lengths in claims.items():
        owner, *rivals = (problem for problem, length in lengths.items() if length == max(lengths.values()))
        if rivals:
            raise InputError(f"{path}: this could be for {owner} or {rivals[0]}; put its problem's folder in its name")
        matched[owner].append(path)
    if not matched:
        raise InputError(f"plans={folder}: no plan for any problem; that of p01.pddl is named p01.plan")
    reading.note_passed_over([str(path) for path in every if path not in claims], "no problem has that name")
    return dict(matched)


def _cheapest(domain: Domain, problem: str, paths: Sequence[pathlib.Path]) -> Labels:
    task, rng = Task(domain, reading.read(domain, problem)), np.random.default_rng(0)
    return min((sources.along_plan_file(task, path, rng) for path in paths), key=lambda labels: labels.values[0])


def label(worker: Worker, domain: Domain, plans: Mapping[str, Sequence[pathlib.Path]], effort: Effort) -> list[Labels]:
    """Labels along each problem's cheapest plan. A file that is not a plan for its problem is an InputError."""
    sets, late = list[Labels](), []
    for problem, paths in plans.items():
        if (left := effort.end - time.monotonic()) <= 0:
            late.append(str(paths[0]))
            continue
        reading.start(worker)
        try:
            work = functools.partial(_cheapest, domain, problem, paths)
            sets.append(worker.call(work, seconds=min(left, effort.each), megabytes=effort.megabytes))
        except WorkerFailed as failure:
            _log.warning(f"{paths[0]}: passed over: {failure}")
    reading.note_passed_over(late, "the time for labelling ran out")
    return sets
