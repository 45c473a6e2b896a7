"""Finding the domains of a benchmark suite, and its reference costs, in the layouts that they are published in.

Besides those clones, a suite may have a folder for each domain with a domain.pddl and one of these:

- train/, test/ and perhaps validation/;
- training/ and testing/;
- instances/, of which the first half is trained on and the rest tested.

A task's own domain file is named like domain-p01.pddl or p01-domain.pddl. Reference costs come from solutions/*.json or
published.csv.
"""

from __future__ import annotations

import csv
import dataclasses
import json
import logging
import pathlib
from collections.abc import Mapping, Sequence

from gnnattn import pddl
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError

_WITHIN_CLONES = ("neurips24", "data/pddl")  # Where goose-dataset and gnn-policy-kr22 keep their domains.
_AUTOSCALE = "21.11-optimal-strips", "21.11-agile-strips"  # To train on, and to test on.
_INSTANCES = "instances"  # The IPC's numeric track has one folder. Its first half is trained on.
_LAYOUTS = (
    f"DOMAIN/train with DOMAIN/test, DOMAIN/training with DOMAIN/testing, DOMAIN/{_INSTANCES}, "
    f"or {_AUTOSCALE[0]}/DOMAIN with {_AUTOSCALE[1]}/DOMAIN"
)
_OWN_DOMAIN_FILES = ("domain-{}.pddl", "domain_{}.pddl", "{}-domain.pddl", "{}_domain.pddl")  # By a problem's stem.
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass(frozen=True)
class SuiteDomain:
    """One domain of a suite.

    Attributes:
      domain: the file for training, or None if each problem has a domain file of its own.
      training, validation, testing: folders.
      tests: each test task and its domain file, in the order in which they run.
    """

    name: str
    domain: pathlib.Path | None
    training: pathlib.Path
    validation: pathlib.Path | None
    testing: pathlib.Path
    tests: Mapping[pathlib.Path, pathlib.Path]

    def training_problems(self) -> pathlib.Path | list[pathlib.Path]:
        """The folder, or if it has a copy of any test task, its other problems."""
        problems = pddl.find_problems(self.training)
        tested = {files.digest(path) for path in (*_test_tasks(self.testing), *self.tests)}
        others = [path for path in problems if files.digest(path) not in tested]
        if not others:
            raise InputError(f"{self.training}: each of its problems is also a test task")
        return self.training if others == problems else others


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
    root = top(root)
    tasks = tasks or {}
    if names:
        return [_read(root, name, tasks) for name in dict.fromkeys(names)]
    listed = root / _AUTOSCALE[0] if (root / _AUTOSCALE[0]).is_dir() else root
    found = []
    for name in sorted(path.name for path in listed.iterdir()):
        if parts := _parts(root, name):
            if _domain_file(parts[0]) or _has_a_file_for_each(parts[1]):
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
        (root / name / _INSTANCES, root / name / _INSTANCES),
        (root / _AUTOSCALE[0] / name, root / _AUTOSCALE[1] / name),
    )
    return next((pair for pair in layouts if all(folder.is_dir() for folder in pair)), None)


def _domain_file(folder: pathlib.Path) -> pathlib.Path | None:
    return next((path for path in (folder / "domain.pddl", folder.parent / "domain.pddl") if path.is_file()), None)


def _own_domain_file(problem: pathlib.Path) -> pathlib.Path | None:
    paths = (problem.with_name(pattern.format(problem.stem)) for pattern in _OWN_DOMAIN_FILES)
    return next((path for path in paths if path.is_file()), None)


def _has_a_file_for_each(folder: pathlib.Path) -> bool:
    return any(map(_own_domain_file, folder.glob("*.pddl")))


def _why_no_domain(folder: pathlib.Path) -> str:
    return f"there is no domain.pddl in or beside {folder}"


def _read(root: pathlib.Path, spelled: str, tasks: Mapping[str, Sequence[str]]) -> SuiteDomain:
    name, *others = spelled.split("|")
    parts = next(filter(None, (_parts(root, folder) for folder in (name, *others))), None)
    if parts is None:
        raise InputError(f"domains={spelled}: {root} has no such domain: expected {_LAYOUTS}")
    training, testing = parts
    domain = _domain_file(training)
    if domain is None and not _has_a_file_for_each(testing):
        raise InputError(f"domains={spelled}: {_why_no_domain(training)}")
    tests = {}
    for path in _tests(testing, tasks.get(name, tasks.get("", ()))):
        domain_file = (_domain_file(testing) or domain) if domain else _own_domain_file(path)
        if domain_file is None:
            raise InputError(f"{path}: it has no domain file, such as {_OWN_DOMAIN_FILES[0].format(path.stem)}")
        tests[path] = domain_file
    validation = training.with_name("validation")
    return SuiteDomain(
        name=name,
        domain=domain,
        training=training,
        validation=validation if validation.is_dir() else None,
        testing=testing,
        tests=tests,
    )


def _test_tasks(folder: pathlib.Path) -> list[pathlib.Path]:
    problems = pddl.find_problems(folder)
    return problems[len(problems) // 2 :] if folder.name == _INSTANCES else problems


def _tests(folder: pathlib.Path, sample: Sequence[str]) -> tuple[pathlib.Path, ...]:
    if not sample:
        return tuple(sorted(_test_tasks(folder), key=lambda path: path.stat().st_size))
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
