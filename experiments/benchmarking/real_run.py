"""A short real `train` with default settings, timed from within: its start, its pace and its pauses."""

from __future__ import annotations

import contextvars
import functools
import pathlib
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from gnnattn import generators
from gnnattn.experiments.benchmarking.speed import Measure
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.training import checkpoints
from gnnattn.training.pipeline import train
from gnnattn.training.run import AFTER_STEPS

_BLOCKS = range(4, 31, 2)
_PAUSE = 1.0  # The seconds between two calls of the device, from which the learner counts as waiting.


class Request(NamedTuple):
    """How long to train, and on what. Without a `domain` and its `problems`, on generated ones of 4 to 30 blocks."""

    minutes: float
    domain: str | None = None
    problems: str | None = None


def measure(run: Request, backend: str) -> Iterator[Measure]:
    """Rates are those after the first step. The start does not include importing JAX, or its taking the device."""
    with tempfile.TemporaryDirectory() as name:
        folder = WorkFolder(pathlib.Path(name) / "run")
        problems: Any = run.problems or generators.generate("blocks", _BLOCKS, 2, pathlib.Path(name) / "problems")
        domain = run.domain or problems[0].with_name("domain.pddl")
        times: list[float] = []

        def note(metrics: jax.Array) -> None:
            if not times:
                metrics.block_until_ready()
            times.append(time.monotonic())

        context = contextvars.copy_context()
        context.run(AFTER_STEPS.set, note)
        started = time.monotonic()
        options: dict[str, Any] = {"max_minutes": run.minutes, "backend": backend, "progress_bar": False}
        context.run(functools.partial(train, domain, problems, folder.path, **options))
        ended = time.monotonic()
        _, record = checkpoints.load_newest(folder.checkpoints) or ({}, {})

    seconds = ended - times[0]
    gaps = np.diff(times)
    pauses = gaps[gaps >= _PAUSE]
    yield Measure("run_first_step", times[0] - started, "s")
    yield Measure("run_steps", record["step"] / seconds, "a second")
    yield Measure("run_episodes", record["episodes"] / seconds, "a second")
    yield Measure("run_effort", record["curriculum"]["spent"] / seconds, "evaluations a second")
    yield Measure("run_step_shapes", record["shapes"], "compilations")
    yield Measure("run_pauses", len(pauses), "pauses")
    yield Measure("run_longest_pause", gaps.max(initial=0), "s")
    yield Measure("run_paused", 100 * pauses.sum() / seconds, "%")
