"""What to measure first on an accelerator: steps of several sizes, the environment, and a short real `train`.

The `run_*` rows have the seconds to the first step, the steps and episodes a second, the step's compilations, and the
pauses of a second or more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import jax

from gnnattn.experiments.benchmarking import environment, kernels, real_run, speed
from gnnattn.experiments.benchmarking.speed import Measure
from gnnattn.experiments.benchmarking.workload import Workload
from gnnattn.models.model import Model
from gnnattn.planning.task import Task

_RELATIONS = (4, 32)
_CALLS = 8  # That are timed.


def measure_all(
    sizes: Sequence[int], *, with_peer: bool, backend: str, run: real_run.Request | None
) -> Iterator[Measure]:
    """A size is the states of a training step, and the episodes of the environment. `run` is what to train on."""
    workload = Workload()
    task = Task(workload.task.domain, workload.task.problem)
    model, peer = speed.with_its_peer(workload, with_peer, backend)
    for size in sizes:
        yield Measure(f"train_{size}", _mean(workload.training(model, size, backend)), "ms")
        if peer:
            yield Measure(f"train_{size}_peer", _mean(peer.training(size)), "ms")
        yield from _as_in_a_run(workload, model, size, backend)
        yield from environment.speeds(f"environment_{size}", task, size, backend)
    for relations in _RELATIONS:
        counts = kernels.in_rounds(environment.CONFIG, relations)
        yield Measure(f"round_kernels_{relations}_relations", sum(counts[kind] for kind in kernels.KERNELS), "kernels")
    if run:
        yield from real_run.measure(run, backend)


def _mean(function: Callable[[], object]) -> float:
    function()
    return sum(speed.milliseconds(function) for _ in range(_CALLS)) / _CALLS


def _as_in_a_run(workload: Workload, model: Model, size: int, backend: str) -> Iterator[Measure]:
    """A step when calls take several and are queued without waiting, and the share of it that drawing batches takes."""
    stepper = workload.stepper(model, size, backend)
    ready = jax.device_put(stepper.draw())

    def milliseconds(draw: Callable) -> float:
        calls = max(2, _CALLS // stepper.steps_per_call)
        total = speed.milliseconds(lambda: jax.block_until_ready([stepper.take(draw()) for _ in range(calls)]))
        return total / calls / stepper.steps_per_call

    stepper.take(ready).block_until_ready()
    busy = milliseconds(lambda: ready)
    whole = milliseconds(stepper.draw)
    yield Measure(f"train_{size}_queued", whole, "ms")
    yield Measure(f"train_{size}_waiting", 100 * max(0.0, 1 - busy / whole), "%")
