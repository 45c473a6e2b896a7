"""What `plan` does: a search, perhaps LAMA after it, and perhaps more searches for cheaper plans."""

import dataclasses
import functools
import itertools
import pathlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gnnattn.experiments import program

from gnnattn.inference import coverage
from gnnattn.planning.solution import Solution
from gnnattn.runtime.errors import InputError

_NETWORK_SHARE = 0.5  # Of the time limit, when there is a fallback.


def exit_status(*failures: Solution) -> int:
    """The status of searches that found no plan. That of `NO_PLAN` is never given for a fault of gnnattn's own."""
    crashed = any(solution.status in ("crashed", "invalid_plan") for solution in failures)
    return program.CRASHED if crashed else program.NO_PLAN


@dataclasses.dataclass(frozen=True)
class Planner:
    """One problem. `options` has keywords of `evaluate`, and its time limit is for all the searches together."""

    model: str
    domain: str
    problem: str
    options: Mapping[str, Any]
    fallback: bool
    anytime: bool

    def run(self, write: Callable[[str], None]) -> int:
        """Gives the text of each plan to `write`, and returns the exit status."""
        limit, finder = self.options["time_limit"], "the network"
        if self.fallback:
            _check_lama()
        solution = first = self._search(time_limit=limit * _NETWORK_SHARE if self.fallback else limit)
        started = time.monotonic() - first.seconds

        def keep(solution: Solution, finder: str) -> None:
            write(solution.plan_text())
            print(solution.summary() + (f", by {finder}" if self.fallback else ""), flush=True)

        if self.fallback and first.status not in ("solved", "unsolvable"):
            print(f"the network found no plan: {first.summary()}; LAMA has the time that is left", file=sys.stderr)
            solution, finder = _since(started, self._lama(limit - first.seconds)), "LAMA"
        if not solution.solved:
            print(f"{self.problem}: no plan found: {solution.summary()}", file=sys.stderr)
            return exit_status(first, solution)
        keep(solution, finder)
        if self.anytime:
            for better in self._improvements(solution, started + limit):
                keep(_since(started, better), "the network")
        return 0

    def _search(self, **changes: Any) -> Solution:
        options = {**self.options, **changes}
        (outcome,) = coverage.outcomes(self.model, self.domain, [pathlib.Path(self.problem)], **options)
        if outcome.solution.status == "bad_input":
            raise InputError(outcome.solution.detail)
        return outcome.solution

    def _lama(self, seconds: float) -> Solution:
        from gnnattn.inference import fallback

        return fallback.lama(self.domain, self.problem, seconds=seconds, megabytes=self.options["memory_limit"])

    def _improvements(self, best: Solution, deadline: float) -> Iterator[Solution]:
        from gnnattn.search import anytime

        for seed in itertools.count(self.options["seed"]):
            left = deadline - time.monotonic()
            if not (best.plan and best.cost and left > 0):
                return
            search = functools.partial(anytime.cheaper, bound=best.cost, length=len(best.plan), seed=seed)
            best = self._search(search=search, time_limit=left)
            if best.solved:
                yield best
            elif exit_status(best) == program.CRASHED:
                print(f"warning: the search for a cheaper plan failed: {best.summary()}", file=sys.stderr)


def _check_lama() -> None:
    from gnnattn.planning import downward

    downward.require("fallback=lama")


def _since(started: float, solution: Solution) -> Solution:
    """A solution that reports the time of the searches before it too."""
    return dataclasses.replace(solution, seconds=time.monotonic() - started)
