"""What `plan` does: a search, perhaps LAMA after it, and perhaps more searches for cheaper plans."""

import dataclasses
import functools
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

from gnnattn.experiments import program
from gnnattn.plans.solution import Solution
from gnnattn.runtime import csv_files, files, signals, streams
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workers import WorkerFailed
from gnnattn.solving.solver import Interrupted, Solver
from gnnattn.solving.solver_process import Reading

_NETWORK_SHARE = 0.5  # Of the time limit, when there is a fallback.


def exit_status(*failures: Solution) -> int:
    """The status of searches that found no plan. That of `NO_PLAN` is never given for a fault of gnnattn's own."""
    crashed = any(solution.status in ("crashed", "invalid_plan") for solution in failures)
    return program.CRASHED if crashed else program.NO_PLAN


@dataclasses.dataclass(kw_only=True)
class Planner:
    """One problem.

    Attributes:
      options: keywords of `evaluate`. The time limit is for all the searches together.
      plan_file: gives the name of the file for the next search's plan.
      trace_file: the file for the trace of the last plan, or else of the best path.
      model_file: the file for the model that is learned from the problem.
    """

    model: str | None
    domain: str
    problem: str
    options: Mapping[str, Any]
    plan_file: Callable[[], str]
    trace_file: str | None
    model_file: str | None
    fallback: bool
    anytime: bool
    _started: float | None = None  # When the first search's clock did.

    def run(self) -> int:
        """Writes the plans, and returns the exit status."""
        if self.fallback:
            _check_lama()
        with signals.terminating_as_on_ctrl_c(), tempfile.TemporaryDirectory() as folder:
            model_file = self.model_file
            is_needed_later = self.anytime or self.trace_file
            if (self.model is None or self.options.get("learn")) and is_needed_later:
                model_file = model_file or os.path.join(folder, "model.safetensors")
            first = self._search(self._network_share if self.fallback else None, save_model=model_file)
            if model_file and os.path.exists(model_file):
                self.model = model_file
                self.options = {**self.options, "learn": False}
            elif self.model_file:
                print(f"warning: {self.model_file} was not written, as the time ran out first", file=sys.stderr)
            solution = first
            if self.fallback and first.status not in ("solved", "unsolvable"):
                print(f"the network found no plan: {first.summary()}; LAMA has the time that is left", file=sys.stderr)
                solution = self._lama()
            if not solution.solved:
                print(f"{self.problem}: no plan found: {solution.summary()}", file=sys.stderr)
                self._trace(first.partial_plan or ())
                return exit_status(first, solution)
            if self.anytime and self.model:
                solution = self._improved(solution)
            self._trace(solution.plan or ())
        return 0

    def _network_share(self, reading: Reading) -> float:
        if reading.is_classical:
            return _NETWORK_SHARE
        print(f"{self.problem}: LAMA cannot take a numeric task, so the network keeps all the time", file=sys.stderr)
        self.fallback = False
        return 1.0

    def _search(self, time_share: Callable[[Reading], float] | None = None, **changes: Any) -> Solution:
        """A file gets the search's first plan at once, and its last in the end. A stream gets only the last."""
        path = self.plan_file()

        def write_early(solution: Solution) -> None:
            if not streams.is_stream(path):
                files.write_atomically(path, solution.plan_text())

        try:
            with Solver(self.model, self.domain, **{**self.options, **changes}) as solver:
                solution = solver.solve(self.problem, write_early, time_share).solution
        except Interrupted as interrupted:
            if interrupted.outcome:
                self._finish(interrupted.outcome.solution, path, "the network")
            raise
        if solution.status == "bad_input":
            raise InputError(solution.detail)
        return self._finish(solution, path, "the network")

    def _finish(self, solution: Solution, path: str, finder: str) -> Solution:
        """Writes a search's plan, if it has one. The result reports the time of the searches before it too."""
        if self._started is None:
            self._started = time.monotonic() - solution.seconds
        solution = dataclasses.replace(solution, seconds=time.monotonic() - self._started)
        if solution.solved:
            files.write_atomically(path, solution.plan_text())
            print(solution.summary() + (f", by {finder}" if self.fallback else ""), flush=True)
        return solution

    def _seconds_left(self) -> float:
        assert self._started is not None
        return self._started + self.options["time_limit"] - time.monotonic()

    def _lama(self) -> Solution:
        from gnnattn.solving import fallback

        megabytes = self.options["memory_limit"]
        solution = fallback.lama(self.domain, self.problem, seconds=self._seconds_left(), megabytes=megabytes)
        return self._finish(solution, self.plan_file(), "LAMA")

    def _improved(self, best: Solution) -> Solution:
        from gnnattn.search import anytime

        for seed in itertools.count(self.options["seed"]):
            if not (best.plan and best.cost and self._seconds_left() > 0):
                break
            search = functools.partial(anytime.cheaper, bound=best.cost, length=len(best.plan), seed=seed)
            other = self._search(search=search, time_limit=self._seconds_left())
            if not other.solved:
                if exit_status(other) == program.CRASHED:
                    print(f"warning: the search for a cheaper plan failed: {other.summary()}", file=sys.stderr)
                break
            best = other
        return best

    def _trace(self, steps: tuple[str, ...]) -> None:
        if self.trace_file is None:
            return
        if not steps or self.model is None:  # The time may have run out before it had read, or learned, anything.
            from gnnattn.solving import tracing

            csv_files.write(self.trace_file, tracing.TraceStep._fields, [])
            return
        try:
            with Solver(self.model, self.domain, **self.options) as solver:
                files.write_atomically(self.trace_file, solver.trace(self.problem, steps))
        except WorkerFailed as failure:
            print(f"warning: {self.trace_file} was not written: {failure}", file=sys.stderr)


def _check_lama() -> None:
    from gnnattn.planning import downward

    downward.require("fallback=lama")
