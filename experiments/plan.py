"""Solves one problem and writes its plan. Exits 3 if it finds none."""

import functools
import itertools
import pathlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from absl import flags
from gnnattn.experiments import cli

from gnnattn.inference import coverage
from gnnattn.planning.solution import Solution
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError

_NETWORK_SHARE = 0.5  # Of the time limit, when there is a fallback.
_BY_NETWORK = ", by the network"


def define_flags(values: flags.FlagValues) -> None:
    cli.define_search(values)
    cli.define_required(
        values,
        problem="The problem file.",
        plan_file="The file to write.",
    )
    cli.define(values, "anytime", False, "Go on until the time limit, and rewrite the file for each cheaper plan.")
    cli.define_choice(values, "fallback", None, ["lama"], "The planner to ask if the network fails in half the time.")


def _search(values: flags.FlagValues, **changes: Any) -> Solution:
    options = cli.search_options(values) | changes
    (outcome,) = coverage.outcomes(values.model, values.domain, [pathlib.Path(values.problem)], **options)
    cli.refuse_bad_problems([outcome.solution.detail] if outcome.solution.status == "bad_input" else [])
    return outcome.solution


def _search_or_fall_back(values: flags.FlagValues) -> tuple[Solution, str]:
    from gnnattn.inference import fallback
    from gnnattn.labelling import downward

    if not downward.driver():
        raise InputError("--fallback=lama needs Fast Downward: pip install up-fast-downward")
    solution = _search(values, time_limit=_NETWORK_SHARE * values.time_limit)
    if solution.status in ("solved", "unsolvable"):
        return solution, _BY_NETWORK
    print(f"the network found no plan: {solution.summary()}; LAMA has the time that is left", file=sys.stderr)
    left = values.time_limit - solution.seconds
    return fallback.lama(values.domain, values.problem, seconds=left, megabytes=values.memory_limit), ", by LAMA"


def _improvements(values: flags.FlagValues, best: Solution, deadline: float) -> Iterator[Solution]:
    from gnnattn.search import anytime

    for seed in itertools.count(values.seed):
        if not (best.plan and best.cost and (left := deadline - time.monotonic()) > 0):
            return
        search = functools.partial(anytime.cheaper, bound=best.cost, evaluations=3 * len(best.plan), seed=seed)
        if (best := _search(values, search=search, time_limit=left)).solved:
            yield best


def main(values: flags.FlagValues) -> int:
    files.check_output(values.plan_file, values.domain, values.problem, values.model)
    deadline = time.monotonic() + values.time_limit

    def write(solution: Solution, finder: str) -> None:
        files.write_atomically(values.plan_file, solution.plan_text())
        print(solution.summary() + (finder if values.fallback else ""), flush=True)

    solution, finder = _search_or_fall_back(values) if values.fallback else (_search(values), _BY_NETWORK)
    if not solution.solved:
        print(f"{values.problem}: no plan found: {solution.summary()}", file=sys.stderr)
        return cli.NO_PLAN
    write(solution, finder)
    for better in _improvements(values, solution, deadline) if values.anytime else ():
        write(better, _BY_NETWORK)
    return 0


if __name__ == "__main__":
    cli.run("plan")
