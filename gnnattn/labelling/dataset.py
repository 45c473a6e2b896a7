"""Datasets on disk: a folder with one file of labels for each problem."""

from __future__ import annotations

import dataclasses
import functools
import glob
import hashlib
import logging
import math
import pathlib
import re
from collections.abc import Sequence
from typing import Any

from gnnattn import pddl
from gnnattn.labelling import downward, sources
from gnnattn.labelling.labels import Labels
from gnnattn.labelling.sources import Labelled, LabelOptions
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning.task import Instance
from gnnattn.runtime import archive, files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import MEMORY_LIMIT, Worker, WorkerFailed

FORMAT_VERSION = 1
SUMMARY_COLUMNS = ("problem", "states", "initial_cost", "status", "examples", "detail")
_LABEL_ARRAYS = (
    "atoms",
    "atom_counts",
    "values",
    "actions",
    "action_counts",
    "costs",
    "targets",
    "regrets",
    "harmless",
    "previous",
)
_INSTANCE_ARRAYS = ("static", "goal", "negative_goal")
_GRACE_SECONDS = 5.0  # For starting a worker, and for what follows an expansion that ended just in time.
_log = logging.getLogger("gnnattn")


def write_labels(path: PathLike, sets: Sequence[Labels], header: dict[str, Any]) -> None:
    arrays, entries = {}, []
    for i, found in enumerate(sets):
        arrays.update({f"{i}/{name}": getattr(found, name) for name in _LABEL_ARRAYS})
        arrays.update({f"{i}/{name}": getattr(found.instance, name) for name in _INSTANCE_ARRAYS})
        entries.append([found.name, found.origin, found.instance.objects, found.instance.types])
    archive.write(path, "dataset", FORMAT_VERSION, {**header, "labels": entries}, arrays)


def read_labels(path: PathLike) -> tuple[tuple[Labels, ...], dict[str, Any]]:
    header, arrays = archive.read(path, "dataset", FORMAT_VERSION)
    sets = []
    try:
        for i, (name, origin, objects, types) in enumerate(header["labels"]):
            instance = Instance(
                tuple(objects), tuple(map(tuple, types)), *(arrays[f"{i}/{a}"] for a in _INSTANCE_ARRAYS)
            )
            sets.append(Labels(name, origin, instance, *(arrays[f"{i}/{a}"] for a in _LABEL_ARRAYS)))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: this dataset file's header is damaged ({error!r})") from None
    return tuple(sets), header


def digest(*paths: PathLike) -> str:
    """A short hash of some files' contents."""
    parts = (hashlib.sha256(pathlib.Path(path).read_bytes()).digest() for path in paths)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


class Dataset:
    """A folder of labels. A file's name holds a hash of its PDDL, so labels of other PDDL are never used."""

    def __init__(self, folder: PathLike, domain: Domain) -> None:
        self.folder, self._domain = pathlib.Path(folder), domain
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{folder}: a dataset is a folder, and this is a file")

    def _path(self, problem: Problem) -> pathlib.Path:
        stem = re.sub(r"[^\w.-]", "_", pathlib.Path(problem.source).stem, flags=re.ASCII)[:80]
        return self.folder / f"{stem}-{digest(self._domain.source, problem.source)}.safetensors"

    def get(self, problem: Problem, limits: LabelOptions, *, any_limits: bool = False) -> Labelled | None:
        """The stored result, if it was made under `limits`, or with `any_limits` if it has labels at all."""
        path = self._path(problem)
        if not path.exists():
            for other in self.folder.glob(f"{glob.escape(path.stem[:-16])}{'?' * 16}.safetensors"):
                if read_labels(other)[1].get("source") == str(pathlib.Path(problem.source).resolve()):
                    _log.warning(f"{other} is stale: {problem.source} or its domain has changed. It is not used.")
            return None
        sets, header = read_labels(path)
        if header.get("limits") != dataclasses.asdict(limits) and not (any_limits and sets):
            return None
        cost = header["initial_cost"]
        sets = tuple(dataclasses.replace(found, name=problem.source) for found in sets)
        return Labelled(
            problem.source, header["status"], sets, header["states"], cost and float(cost), header["detail"]
        )

    def put(self, problem: Problem, limits: LabelOptions, result: Labelled) -> None:
        """Stores a result, unless it is a failure that might not repeat, or one that would replace labels."""
        path = self._path(problem)
        if not result.labels and (result.status != "state_limit" or (path.exists() and read_labels(path)[0])):
            return
        header = {name: getattr(result, name) for name in ("status", "states", "detail")}
        header["initial_cost"] = None if result.initial_cost is None else repr(result.initial_cost)  # JSON has no inf.
        header.update(limits=dataclasses.asdict(limits), source=str(pathlib.Path(problem.source).resolve()))
        write_labels(path, result.labels, header)


def label_in_worker(
    worker: Worker,
    domain: Domain,
    problem: Problem,
    limits: LabelOptions,
    seconds: float,
    megabytes: float = MEMORY_LIMIT,
    *,
    expand: bool = True,
) -> Labelled:
    """`label_problem` in another process, so that a crash or a runaway costs one problem."""
    work = functools.partial(sources.label_problem, domain, problem, limits, seconds, expand=expand)
    try:
        return worker.call(work, seconds=seconds * (1 + limits.planner) + _GRACE_SECONDS, megabytes=megabytes)
    except WorkerFailed as failure:
        return Labelled(problem.source, failure.status, detail=str(failure))


def label(
    domain: PathLike,
    problems: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    time_limit: float = math.inf,
    memory_limit: float = MEMORY_LIMIT,
    **limits: Any,
) -> list[Labelled]:
    """Labels problems and stores the labels in the folder `output`, reusing those that are there already.

    Args:
      problems: files, folders or globs.
      time_limit: seconds for each problem.
      memory_limit: megabytes for each problem.
      **limits: fields of `LabelOptions`.

    Returns:
      A result for each problem. One that is unreadable or over a limit has no labels, and says why.
    """
    parsed, chosen = pddl.read_domain(domain), LabelOptions(**limits)
    if chosen.planner and not downward.driver():
        raise InputError("--planner needs Fast Downward: pip install up-fast-downward")
    paths = pddl.find_problems(problems)
    dataset, results = Dataset(files.make_folder(output), parsed), []
    with Worker() as worker:
        for path in paths:
            try:
                problem = pddl.read_problem(path, parsed)
                stored = dataset.get(problem, chosen)
                result = stored or label_in_worker(worker, parsed, problem, chosen, time_limit, memory_limit)
            except InputError as error:
                results.append(Labelled(str(path), "bad_input", detail=str(error)))
                continue
            if not stored:
                dataset.put(problem, chosen, result)
            report(result)
            results.append(result)
    return results


def report(result: Labelled) -> None:
    if not result.labels:
        _log.warning(f"{result.problem}: passed over: {result.detail}")
    else:
        size = f"{result.states} states" if result.states else "an optimal plan"
        _log.info(f"{result.problem}: {size}, cost {result.initial_cost:g}")


def summary_row(result: Labelled) -> dict[str, object]:
    row = {name: getattr(result, name) for name in SUMMARY_COLUMNS if name != "examples"}
    return {**row, "examples": sum(len(found.action_counts) for found in result.labels)}
