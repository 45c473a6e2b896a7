"""One run of a sweep, as a worker process does it: train, then measure."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import pathlib
import time
from collections.abc import Iterator

import jax

from gnnattn.models.config import Config
from gnnattn.runtime.errors import InputError, TrainingStopped
from gnnattn.study import measures, rows
from gnnattn.study.design import PARTS
from gnnattn.study.materials import Materials
from gnnattn.study.rows import Row
from gnnattn.training.pipeline import train
from gnnattn.training.settings import Settings


@contextlib.contextmanager
def _timed() -> Iterator[dict[str, float]]:
    """Times a block. Compiling is counted apart, as only the first of a variant's runs pays for it."""
    times, end = {"compile": 0.0}, 0.0
    spans: list[tuple[float, float]] = []

    def note(event: str, start_time: float, end_time: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(note)
    wall, cpu = time.monotonic(), time.process_time()
    try:
        yield times
    finally:
        jax.monitoring.unregister_event_time_span_listener(note)
    for start, stop in sorted(spans):  # They nest.
        times["compile"] += max(0.0, stop - max(start, end))
        end = max(end, stop)
    whole = time.monotonic() - wall
    times["wall"] = whole - times["compile"]
    times["cpu"] = (time.process_time() - cpu) * times["wall"] / whole


def run(
    materials: Materials, config: Config, settings: Settings, folder: pathlib.Path, test_seconds: float | None
) -> Row:
    """Returns the run's measures. Without `test_seconds` it is a run for tuning, which sees no test problem."""
    labelled = {part: materials.labelled(part) for part in (PARTS if test_seconds else PARTS[:2])}
    if not (problems := [result.problem for result in labelled["train"] if result.labels]):
        raise InputError(f"no training problem has labels ({labelled['train'][0].detail}); see [labels]")
    resumed = (folder / "checkpoints").exists()
    with _timed() as training:
        try:
            model = train(
                materials.domain.source,
                problems,
                folder,
                preset=config,
                validation=[problem.source for problem in materials.problems["validation"]],
                dataset=materials.folder,
                progress_bar=False,
                **dataclasses.asdict(settings),
            )
        except TrainingStopped as stopped:
            if stopped.status > 128:
                raise
            return {"status": "diverged", "detail": str(stopped).partition(";")[0]}
    lines = rows.metrics(folder)
    row = {"status": rows.DONE, "parameters": model.num_parameters, **rows.curve(lines)}
    row["validation_rank"] = max(
        (line["validation_solved"], -line["validation_cost"]) for line in lines if "validation_cost" in line
    )
    if not resumed:  # A resumed run's time would be only that of its last part.
        row.update(
            train_seconds=training["wall"], train_cpu_seconds=training["cpu"], compile_seconds=training["compile"]
        )
    for part, results in labelled.items():
        if test_seconds or part == "validation":
            sets = [found for result in results for found in result.labels]
            row.update(measures.errors(model, part, sets, sample=part == "test"))
    if test_seconds:
        with _timed() as testing:
            row.update(measures.planning(model, materials.domain, materials.problems["test"], test_seconds))
        optimal = [math.nan if result.initial_cost is None else result.initial_cost for result in labelled["test"]]
        row.update(test_optimal=optimal, test_seconds=testing["wall"])
    return row
