"""Other planners as columns of a suite. They get the same limits, and their plans are replayed."""

from __future__ import annotations

import dataclasses
import pathlib
import shutil
import subprocess
import tempfile
import time

from gnnattn import pddl
from gnnattn.planning import downward
from gnnattn.plans import validation
from gnnattn.plans.solution import Solution
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.solving import fallback

_KAIROS_STATUSES = {2: "stuck", 10: "unsolvable", 11: "time_limit", 12: "memory_limit", 13: "stuck", 14: "stuck"}


def require(planner: str) -> None:
    if planner == "lama":
        downward.require("columns=lama")
    elif not shutil.which("kairos"):
        raise InputError("columns=kairos: there is no `kairos` on the PATH; `pip install kairos-planner` gives it")


def kairos(domain: PathLike, problem: PathLike, *, seconds: float, megabytes: float) -> Solution:
    """The first plan of Kairos, on one thread."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        plan_file = pathlib.Path(folder, "plan")
        command = ["kairos", "solve", pathlib.Path(domain).absolute(), pathlib.Path(problem).absolute()]
        command += ["--no-anytime", "--threads", "1", "--output", plan_file]
        command += ["--timeout", str(seconds), "--memory", str(int(megabytes))]
        try:
            status = subprocess.run([*map(str, command)], capture_output=True, timeout=seconds).returncode
        except subprocess.TimeoutExpired:
            return Solution("time_limit", seconds=seconds)
        taken = time.monotonic() - started
        if status:
            return Solution(_KAIROS_STATUSES.get(status, "crashed"), seconds=taken, detail=f"exit status {status}")
        parsed = pddl.read_domain(domain)
        replay = validation.validate(parsed, pddl.read_problem(problem, parsed), plan_file).replay
    if not replay.valid:
        return Solution("invalid_plan", seconds=taken, detail=str(replay.flaw))
    steps = tuple(map(str, replay.steps))
    return Solution("solved", steps, replay.cost, evaluations=0, seconds=taken, metric=replay.metric)


def lama(domain: PathLike, problem: PathLike, *, seconds: float, megabytes: float) -> Solution:
    """That of `lama-first`. A task that it cannot take is a failure of its own, and not bad input."""
    solution = fallback.lama(domain, problem, seconds=seconds, megabytes=megabytes)
    return dataclasses.replace(solution, status="stuck") if solution.status == "bad_input" else solution


PLANNERS = {"lama": lama, "kairos": kairos}
