"""Finding the domains of a benchmark suite, and its reference costs, in the layouts that they are published in."""

from __future__ import annotations

import csv
import dataclasses
import json
import pathlib
from collections.abc import Sequence

from gnnattn import pddl
from gnnattn.runtime.errors import InputError

_LAYOUTS = "train/domain.pddl with test/ (KR 2022), or domain.pddl with training/ and testing/ (IPC 2023)"


@dataclasses.dataclass(frozen=True)
class SuiteDomain:
    name: str
    domain: pathlib.Path
    training: pathlib.Path
    validation: pathlib.Path | None
    test_domain: pathlib.Path
    tests: tuple[pathlib.Path, ...]


def read_domain(folder: pathlib.Path) -> SuiteDomain | None:
    """The domain in a folder, or None if it has neither layout."""
    if (folder / "train" / "domain.pddl").is_file() and (folder / "test").is_dir():
        domain, own = folder / "train" / "domain.pddl", folder / "test" / "domain.pddl"
        validation = folder / "validation"
        tests = tuple(pddl.find_problems(folder / "test"))
        held_out = validation if validation.is_dir() else None
        return SuiteDomain(folder.name, domain, folder / "train", held_out, own if own.is_file() else domain, tests)
    if (folder / "domain.pddl").is_file() and (folder / "training").is_dir() and (folder / "testing").is_dir():
        domain, tests = folder / "domain.pddl", tuple(pddl.find_problems(folder / "testing"))
        return SuiteDomain(folder.name, domain, folder / "training", None, domain, tests)
    return None


def find_domains(root: pathlib.Path, names: Sequence[str] = ()) -> list[SuiteDomain]:
    """The named domains under `root`, or all of them."""
    if not root.is_dir():
        raise InputError(f"root={root}: no such folder")
    found = [read_domain(root / name) for name in names] or [read_domain(folder) for folder in sorted(root.iterdir())]
    for name, domain in zip(names, found):
        if domain is None:
            raise InputError(f"domains={name}: {root / name} is not a domain: expected {_LAYOUTS}")
    if not any(found):
        raise InputError(f"root={root}: no folder in it is a domain: expected {_LAYOUTS}")
    return list(dict.fromkeys(domain for domain in found if domain))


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
