"""Datasets on disk: a folder with one file of labels for each problem.

A file is named `STEM-HASH.safetensors`, and its container is that of a model file, with the kind `dataset`. The header
has the problem's `source` path, `status`, `states`, `initial_cost`, `detail`, the `limits` that it was labelled under,
and `labels`: for each set of labels, its name, origin, objects and types. Set `i` has the arrays `i/atoms`, `i/values`,
`i/actions` and so on. The values of static functions are in `i/static_numbers/`, and with numeric fluents, those of the
states and actions are in `i/numbers/`.

`label` reuses a file that was made under the same limits. `train --dataset` reuses any that has labels.
"""

from __future__ import annotations

import dataclasses
import logging
import os
import pathlib
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from gnnattn import pddl
from gnnattn.data.labels import Labelled, Labels
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.numbers import Valued
from gnnattn.planning.quantities import StateNumbers
from gnnattn.planning.task import Instance, Task
from gnnattn.runtime import archive, migrations
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import DIGEST_DIGITS, PathLike, digest
from gnnattn.teaching.sources import LabelOptions

FORMAT_VERSION = 3
_LABEL_ARRAYS, _INSTANCE_ARRAYS = (
    [field.name for field in dataclasses.fields(record) if field.type == "np.ndarray"] for record in (Labels, Instance)
)
_LONGEST_STEM = 80
_Group = TypeVar("_Group", Valued, StateNumbers)
_log = logging.getLogger("gnnattn")


def write_labels(path: PathLike, sets: Sequence[Labels], header: dict[str, Any]) -> None:
    arrays = {}
    entries = []
    for i, found in enumerate(sets):
        arrays.update({f"{i}/{name}": getattr(found, name) for name in _LABEL_ARRAYS})
        arrays.update({f"{i}/{name}": getattr(found.instance, name) for name in _INSTANCE_ARRAYS})
        if len(found.instance.numbers.rows):
            arrays.update({f"{i}/static_numbers/{name}": x for name, x in found.instance.numbers._asdict().items()})
        if found.numbers:
            arrays.update({f"{i}/numbers/{name}": x for name, x in found.numbers._asdict().items()})
        entries.append([found.name, found.origin, found.instance.objects, found.instance.types])
    archive.write(path, "dataset", FORMAT_VERSION, {**header, "labels": entries}, arrays)


def read_labels(path: PathLike) -> tuple[tuple[Labels, ...], dict[str, Any]]:
    header, arrays = archive.read(path, "dataset", FORMAT_VERSION)
    sets = []

    def group(prefix: str, kind: type[_Group]) -> _Group | None:
        return kind(*(arrays[prefix + name] for name in kind._fields)) if f"{prefix}rows" in arrays else None

    try:
        for i, (name, origin, objects, types) in enumerate(header["labels"]):
            shared: dict[str, Any] = {a: arrays[f"{i}/{a}"] for a in _INSTANCE_ARRAYS}
            own: dict[str, Any] = {a: arrays[f"{i}/{a}"] for a in _LABEL_ARRAYS}
            static = group(f"{i}/static_numbers/", Valued) or Valued.empty()
            instance = Instance(tuple(objects), tuple(map(tuple, types)), **shared, numbers=static)
            sets.append(Labels(name, origin, instance, **own, numbers=group(f"{i}/numbers/", StateNumbers)))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: this dataset file's header is damaged ({error!r})") from None
    return tuple(sets), header


def with_static_values(
    sets: tuple[Labels, ...], header: dict[str, Any], domain: Domain, problem: PathLike
) -> tuple[Labels, ...]:
    """The labels of one file. If it lacks the values of the static functions, they are read from the problem."""
    if not sets or not domain.functions or migrations.dataset_has_values(header):
        return sets
    numbers = Task(domain, pddl.read_problem(problem, domain)).instance.numbers
    return tuple(dataclasses.replace(x, instance=dataclasses.replace(x.instance, numbers=numbers)) for x in sets)


class Dataset:
    """A folder of labels. A file's name holds a hash of its PDDL, so labels of other PDDL are never used."""

    def __init__(self, folder: PathLike, domain: Domain) -> None:
        self.folder = pathlib.Path(folder)
        self._domain = domain
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{folder}: a dataset is a folder, and this is a file")

    def _path(self, problem: PathLike) -> pathlib.Path:
        stem = re.sub(r"[^\w.-]", "_", pathlib.Path(problem).stem, flags=re.ASCII)[:_LONGEST_STEM]
        return self.folder / f"{stem}-{digest(self._domain.source, problem)}.safetensors"

    def get(self, problem: PathLike, limits: LabelOptions, *, any_limits: bool = False) -> Labelled | None:
        """The stored result, if it was made under `limits`, or with `any_limits` if it has labels at all."""
        if not (os.path.isfile(problem) and os.access(problem, os.R_OK)):  # Reading it will say what is wrong.
            return None
        path = self._path(problem)
        problem = os.fspath(problem)
        if not path.exists():
            for other in self.folder.glob(f"{path.stem[:-DIGEST_DIGITS]}{'?' * DIGEST_DIGITS}.safetensors"):
                if read_labels(other)[1].get("source") == str(pathlib.Path(problem).resolve()):
                    _log.warning(f"{other} is stale: {problem} or its domain has changed. It is not used.")
            return None
        sets, header = read_labels(path)
        made_with = dataclasses.asdict(LabelOptions()) | header.get("limits", {})  # An older file lacks newer options.
        if made_with != dataclasses.asdict(limits) and not (any_limits and sets):
            return None
        if not migrations.dataset_is_sound(header, has_axioms=bool(self._domain.axioms), wants_planner=limits.planner):
            return None
        sets = with_static_values(sets, header, self._domain, problem)
        cost = header["initial_cost"]
        sets = tuple(dataclasses.replace(found, name=problem) for found in sets)
        return Labelled(problem, header["status"], sets, header["states"], cost and float(cost), header["detail"])

    def put(self, problem: PathLike, limits: LabelOptions, result: Labelled) -> None:
        """Stores a result, unless it is a failure that might not repeat, or one that would replace labels."""
        if not result.labels and result.status != "state_limit":
            return
        path = self._path(problem)
        if not result.labels and path.exists() and read_labels(path)[0]:
            return
        header = {name: getattr(result, name) for name in ("status", "states", "detail")}
        header["initial_cost"] = None if result.initial_cost is None else repr(result.initial_cost)  # JSON has no inf.
        header.update(limits=dataclasses.asdict(limits), source=str(pathlib.Path(problem).resolve()))
        write_labels(path, result.labels, header)
