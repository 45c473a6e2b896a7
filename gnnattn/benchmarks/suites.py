"""Finding the domains of a benchmark suite, and its reference costs, in the layouts that they are published in."""

from __future__ import annotations

import csv
import dataclasses
import json
import logging
import pathlib
from collections.abc import Mapping, Sequence

from gnnattn import pddl
from gnnattn.runtime.errors import InputError

_WITHIN_CLONES = ("neurips24", "data/pddl")  # Where goose-dataset and gnn-policy-kr22 keep their domains.
_AUTOSCALE = "21.11-optimal-strips", "21.11-agile-strips"  # To train on, and to test on.
_LAYOUTS = (
    "DOMAIN/train with DOMAIN/test, DOMAIN/training with DOMAIN/testing, "
    f"or {_AUTOSCALE[0]}/DOMAIN with {_AUTOSCALE[1]}/DOMAIN"
)
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass(frozen=True)
class SuiteDomain:
    """`tests` are in the order in which they run."""

    name: str
    domain: pathlib.Path
    training: pathlib.Path
    validation: pathlib.Path | None
    test_domain: pathlib.Path
    tests: tuple[pathlib.Path, ...]


def top(root: pathlib.Path) -> pathlib.Path:
    """The folder of a clone that has the domains. Tasks are named by their paths under it."""
    if not root.is_dir():
        raise InputError(f"root={root}: no such folder")
    return next((root / inner for inner in _WITHIN_CLONES if (root / inner).is_dir()), root)


def find_domains(
    root: pathlib.Path, names: Sequence[str] = (), tasks: Mapping[str, Sequence[str]] | None = None
) -> list[SuiteDomain]:
    """The named domains of a suite, or all that can be run.

    Args:
      names: `a|b` stands for the domain a, whose folder may also be named b.
      tasks: the test tasks by domain, and under "" those of all other domains. Each is a path in the folder of tests,
        without `.pddl`. By default all tasks are taken, from the smallest file to the largest.
    """
    root, tasks = top(root), tasks or {}
    if names:
        return [_read(root, name, tasks) for name in dict.fromkeys(names)]
    listed = root / _AUTOSCALE[0] if (root / _AUTOSCALE[0]).is_dir() else root
    found = []
    for name in sorted(path.name for path in listed.iterdir()):
        if parts := _parts(root, name):
            if _domain_file(parts[0]):
                found.append(_read(root, name, tasks))
            else:
                _log.warning(f"{name}: passed over: {_why_no_domain(parts[0])}")
    if not found:
        raise InputError(f"root={root}: no folder in it is a domain: expected {_LAYOUTS}, and a domain.pddl")
    return found


def _parts(root: pathlib.Path, name: str) -> tuple[pathlib.Path, pathlib.Path] | None:
    """The folders of a domain's training and test tasks."""
    layouts = (
        (root / name / "train", root / name / "test"),
        (root / name / "training", root / name / "testing"),
        (root / _AUTOSCALE[0] / name, root / _AUTOSCALE[1] / name),
    )
    return next((pair for pair in layouts if all(folder.is_dir() for folder in pair)), None)


def _domain_file(folder: pathlib.Path) -> pathlib.Path | None:
    return next((path for path in (folder / "domain.pddl", folder.parent / "domain.pddl") if path.is_file()), None)


def _why_no_domain(folder: pathlib.Path) -> str:
    if len(list(folder.glob("*domain*.pddl"))) > 1:
        return f"{folder} has a domain file for each problem, and a model is for one domain"
    return f"there is no domain.pddl in or beside {folder}"


def _read(root: pathlib.Path, spelled: str, tasks: Mapping[str, Sequence[str]]) -> SuiteDomain:
    name, *others = spelled.split("|")
    parts = next(filter(None, (_parts(root, folder) for folder in (name, *others))), None)
    if parts is None:
        raise InputError(f"domains={spelled}: {root} has no such domain: expected {_LAYOUTS}")
    training, testing = parts
    if (domain := _domain_file(training)) is None:
        raise InputError(f"domains={spelled}: {_why_no_domain(training)}")
    validation = training.with_name("validation")
    tests = _tests(testing, tasks.get(name, tasks.get("", ())))
    test_domain = _domain_file(testing) or domain
    return SuiteDomain(name, domain, training, validation if validation.is_dir() else None, test_domain, tests)


def _tests(folder: pathlib.Path, sample: Sequence[str]) -> tuple[pathlib.Path, ...]:
    if not sample:
        return tuple(sorted(pddl.find_problems(folder), key=lambda path: path.stat().st_size))
    paths = tuple(folder / f"{task}.pddl" for task in dict.fromkeys(sample))
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: no such file, though --tasks names it")
    return paths


def reference_costs(root: pathlib.Path) -> dict[str, float]:
    """By a task's path under `root`: its least cost in solutions/*.json, or its plan length in published.csv."""
    costs: dict[str, float] = {}
    for path in [*sorted(root.glob("solutions/*.json")), *root.glob("published.csv")]:
        try:
            if path.suffix == ".json":
                entries = list(json.loads(path.read_text()).items())
            else:
                rows = csv.DictReader(path.read_text().splitlines())
                entries = [(f"{row['domain']}/test/{row['problem']}", row["plan_length"]) for row in rows]
            costs.update({name: min(float(cost), costs.get(name, float(cost))) for name, cost in entries if cost})
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: cannot read reference costs from this file ({error!r})") from None
    return costs
