"""A folder of the user's own plans as labels."""

from __future__ import annotations

import collections
import os
import pathlib
import re
from collections.abc import Sequence

import numpy as np

from gnnattn import pddl
from gnnattn.data.labels import Labels
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task
from gnnattn.plans import checking
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.teaching import plan_labels, reading
from gnnattn.teaching.sources import ORDERS

_PLAN_NAME = re.compile(r"([^.].*?)(?:\.pddl)?\.(?:plan|soln|sol|sas_plan)(?:\.[0-9]+)?", re.IGNORECASE)


def _names(folders: Sequence[str], stem: str) -> list[str]:
    """A stem with all of its folders in front, then fewer and fewer, joined as `evaluate` joins them."""
    return ["-".join([*folders[first:], stem]) for first in range(len(folders) + 1)]


def match(folder: PathLike, problems: Sequence[str]) -> dict[str, list[pathlib.Path]]:
    """Each problem's plan files, for those that have any: the ones that share most of the end of its path."""
    if not os.path.isdir(folder):
        raise InputError(f"plans={folder}: no such folder")
    by_name = collections.defaultdict(list)
    every = []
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
    reading.note_passed_over([path for path in every if path not in claims], "no problem has that name")
    return dict(matched)


def cheapest(domain: Domain, problem: PathLike, paths: Sequence[pathlib.Path]) -> Labels:
    """Labels along the cheapest of some plans, less its needless actions. Their values are upper bounds.

    Raises:
      InputError: if a file is not a plan for the problem. The message gives the line and what is missing.
    """
    task = Task(domain, pddl.read_problem(problem, domain))
    rng = np.random.default_rng(0)
    shortened = (checking.eliminate_actions(task, checking.read(task, path)) for path in paths)
    sets = (plan_labels.from_plan(task, plan, "policy", rng, orders=ORDERS, successors=True) for plan in shortened)
    return min(sets, key=lambda labels: labels.values[0])
