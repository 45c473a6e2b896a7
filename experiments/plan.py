"""Solves one problem and writes its plan. Exits 3 if it finds none.

`gnnattn plan DK DOMAIN TASK PLAN` is the form of the IPC learning track.
"""

import dataclasses
import functools
import itertools
import pathlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from absl import flags
from gnnattn.experiments import cli

from gnnattn.inference import coverage
from gnnattn.planning.solution import Solution
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError

_NETWORK_SHARE = 0.5  # Of the time limit, when there is a fallback.
_BY_NETWORK = ", by the network"


def define_options(values: flags.FlagValues) -> None:
    cli.define_search(values)
    cli.define(values, "anytime", False, "Go on until the time limit, and write each cheaper plan.")
    cli.define_choice(values, "fallback", None, ["lama"], "The planner to ask if the network fails in half the time.")


def define_flags(values: flags.FlagValues) -> None:
    cli.define_model(values)
    cli.define_required(values, problem="The problem file.", plan_file="The file to write.")
    define_options(values)


@dataclasses.dataclass(frozen=True)
class Planning:
    """`values` has the flags of `define_options`."""

    values: flags.FlagValues
    model: str
    domain: str
    problem: str

    def write(self, plan_file: Callable[[], str]) -> int:
        """Writes each plan to the file that `plan_file` names at that time, and returns the exit status."""
        values = self.values
        files.check_output(plan_file(), self.domain, self.problem, self.model)
        deadline = time.monotonic() + values.time_limit

        def keep(solution: Solution, finder: str) -> None:
            files.write_atomically(plan_file(), solution.plan_text())
            print(solution.summary() + (finder if values.fallback else ""), flush=True)

        solution, finder = self._search_or_fall_back() if values.fallback else (self._search(), _BY_NETWORK)
        if not solution.solved:
            print(f"{self.problem}: no plan found: {solution.summary()}", file=sys.stderr)
            return cli.NO_PLAN
        keep(solution, finder)
        for better in self._improvements(solution, deadline) if values.anytime else ():
            keep(better, _BY_NETWORK)
        return 0

    def _search(self, **changes: Any) -> Solution:
        options = cli.search_options(self.values) | changes
        (outcome,) = coverage.outcomes(self.model, self.domain, [pathlib.Path(self.problem)], **options)
        cli.refuse_bad_problems([outcome.solution.detail] if outcome.solution.status == "bad_input" else [])
        return outcome.solution

    def _search_or_fall_back(self) -> tuple[Solution, str]:
        from gnnattn.inference import fallback
        from gnnattn.labelling import downward

        if not downward.driver():
            raise InputError("--fallback=lama needs Fast Downward: pip install up-fast-downward")
        solution = self._search(time_limit=_NETWORK_SHARE * self.values.time_limit)
        if solution.status in ("solved", "unsolvable"):
            return solution, _BY_NETWORK
        print(f"the network found no plan: {solution.summary()}; LAMA has the time that is left", file=sys.stderr)
        left = self.values.time_limit - solution.seconds
        return fallback.lama(self.domain, self.problem, seconds=left, megabytes=self.values.memory_limit), ", by LAMA"

    def _improvements(self, best: Solution, deadline: float) -> Iterator[Solution]:
        from gnnattn.search import anytime

        for seed in itertools.count(self.values.seed):
            if not (best.plan and best.cost and (left := deadline - time.monotonic()) > 0):
                return
            search = functools.partial(anytime.cheaper, bound=best.cost, evaluations=3 * len(best.plan), seed=seed)
            if (best := self._search(search=search, time_limit=left)).solved:
                yield best


def main(values: flags.FlagValues) -> int:
    return Planning(values, values.model, values.domain, values.problem).write(lambda: values.plan_file)


if __name__ == "__main__":
    cli.run("plan")
