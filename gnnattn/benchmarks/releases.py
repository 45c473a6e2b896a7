"""This installation against another release: the same work for each in turn, in new processes."""

from __future__ import annotations

import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gnnattn.benchmarks import suites
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import WorkFolder

_PROBE = pathlib.Path(__file__).with_name("probe.py")
_BINARY = "-m", "gnnattn.experiments.cli"
_TRAINING_MINUTES = 3


class Comparison(NamedTuple):
    """`ratio` is above 1 where ours is better."""

    measure: str
    case: str
    ours: float
    theirs: float
    ratio: float


def _output(python: str, *arguments: object) -> str:
    command = [python, "-P", *map(str, arguments)]
    environment = {**os.environ, "JAX_ENABLE_COMPILATION_CACHE": "false"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise InputError(f"{' '.join(command)} failed: {result.stderr.strip()}")
    return result.stdout


def _shipped(root: pathlib.Path, case: str) -> tuple[str, pathlib.Path, pathlib.Path]:
    """The model, domain and problem for a task's path under `root`, which starts with its suite and its domain."""
    suite, domain, _ = case.split("/", 2)
    return f"pretrained:{suite}/{domain}", suites.find_domains(root / suite, [domain])[0].test_domain, root / case


def _search_step(python: str, root: pathlib.Path, case: str) -> float:
    return float(_output(python, _PROBE, "search_step", *_shipped(root, case)))


def _expansion(python: str, root: pathlib.Path, case: str) -> float:
    return float(_output(python, _PROBE, "expansion", *_shipped(root, case)[1:]))


def _cold_plan(python: str, root: pathlib.Path, case: str) -> float:
    flags = [f"--{name}={value}" for name, value in zip(("model", "domain", "problem"), _shipped(root, case))]
    started = time.perf_counter()
    _output(python, *_BINARY, "plan", *flags, f"--plan_file={os.devnull}", "--time_limit=600")
    return time.perf_counter() - started


def _training_steps(python: str, root: pathlib.Path, case: str) -> float:
    suite, name = case.split("/")
    (domain,) = suites.find_domains(root / suite, [name])
    with tempfile.TemporaryDirectory() as folder:
        flags = f"--domain={domain.domain}", f"--problems={domain.training}", f"--workdir={folder}"
        _output(python, *_BINARY, "train", *flags, f"--max_minutes={_TRAINING_MINUTES}")
        return max(json.loads(line)["step"] for line in WorkFolder(folder).metrics.read_text().splitlines())


_MEASURES: dict[str, tuple[Callable[[str, pathlib.Path, str], float], bool]] = {  # And whether more is better.
    "search_step_ms": (_search_step, False),
    "plan_hard_s": (_cold_plan, False),
    "plan_small_s": (_cold_plan, False),
    "expansion_us_a_state": (_expansion, False),
    "training_steps": (_training_steps, True),
}


def compare(python: str, cases: pathlib.Path, root: pathlib.Path) -> Iterator[Comparison]:
    """`python` has the other release installed. `cases` lists, for each measure, paths under `root`."""
    try:
        chosen = tomllib.loads(cases.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{cases}: {error}") from None
    if unknown := chosen.keys() - _MEASURES.keys():
        raise InputError(f"{cases}: {min(unknown)} is not one of {', '.join(_MEASURES)}")
    for name, own in chosen.items():
        (measure, more_is_better), rows = _MEASURES[name], []
        for case in own:
            ours, theirs = (measure(side, root, case) for side in (sys.executable, python))
            rows.append(Comparison(name, case, ours, theirs, ours / theirs if more_is_better else theirs / ours))
            yield rows[-1]
        if rows:
            yield Comparison(name, "geometric mean", *map(statistics.geometric_mean, list(zip(*rows))[2:]))
