"""Handing a problem that the network did not solve to Fast Downward."""

from __future__ import annotations

import dataclasses
import functools
import time

from gnnattn import pddl
from gnnattn.planning import downward, interpreter
from gnnattn.plans.solution import Solution
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import Worker, WorkerFailed

_ALIAS = "lama-first"
_STATUSES = {"unsolvable": "unsolvable", "over_limit": "memory_limit", "unsupported": "bad_input"}


def lama(domain: PathLike, problem: PathLike, *, seconds: float, megabytes: float) -> Solution:
    """LAMA's first plan, replayed, within hard limits."""
    started = time.monotonic()
    try:
        with Worker() as worker:
            work = functools.partial(_solve, domain, problem, megabytes)
            solution = worker.call(work, seconds=seconds, megabytes=megabytes)
    except WorkerFailed as failure:
        solution = Solution(failure.status, detail=str(failure))
    return dataclasses.replace(solution, seconds=time.monotonic() - started)


def _solve(domain_file: PathLike, problem_file: PathLike, megabytes: float) -> Solution:
    import psutil  # Only the worker needs it.

    domain = pddl.read_domain(domain_file)
    problem = pddl.read_problem(problem_file, domain)
    left = megabytes - psutil.Process().memory_info().rss / 2**20  # The planner runs beside this process.
    outcome = downward.find_plan(domain, problem, max_evaluations=2**62, megabytes=left, alias=_ALIAS)
    if outcome.plan is None:
        return Solution(_STATUSES.get(outcome.status, "crashed"), detail=outcome.detail)
    replay = interpreter.replay(domain, problem, downward.steps(domain, problem, outcome.plan))
    return Solution("solved", tuple(map(str, replay.steps)), replay.cost, evaluations=0, metric=replay.metric)
