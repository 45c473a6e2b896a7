"""One timing, through public names alone, so that any release can run this file: `python -P probe.py NAME ARGS...`."""

import statistics
import sys
import tempfile
import time

import gnnattn

_STEPS, _REPEATS = 25, 5


def search_step(model: str, domain: str, problem: str) -> float:
    """Milliseconds for each of the steps that follow the first, once everything is compiled."""
    loaded, task = gnnattn.load_model(model), gnnattn.load_task(domain, problem)

    def seconds(evaluations: int) -> float:
        task = gnnattn.load_task(domain, problem)  # An engine may remember the states that it has seen.
        solution = gnnattn.solve(loaded, task, search="auto", max_evaluations=evaluations)
        if solution.status != "evaluation_limit":
            raise SystemExit(f"{problem}: the search ended within {evaluations} steps: {solution.status}")
        return solution.seconds

    gnnattn.solve(loaded, task, max_evaluations=1 + _STEPS)
    return statistics.median(seconds(1 + _STEPS) - seconds(1) for _ in range(_REPEATS)) * 1e3 / _STEPS


def expansion(domain: str, problem: str) -> float:
    """Microseconds for each state of `label` on one problem, its worker's start included."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        (result,) = gnnattn.label(domain, problem, folder, max_states=10**7, max_transitions=10**9, more_goals=0)
        if not result.states:
            raise SystemExit(f"{problem}: not expanded: {result.detail}")
        return (time.perf_counter() - started) * 1e6 / result.states


if __name__ == "__main__":
    print({"search_step": search_step, "expansion": expansion}[sys.argv[1]](*sys.argv[2:]))  # type: ignore[operator]
