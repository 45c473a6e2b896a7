"""What to measure first on an accelerator: steps of several sizes, waiting for the host, and the environment."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import jax

from gnnattn.benchmarks import environment, kernels, speed
from gnnattn.benchmarks.speed import Measure
from gnnattn.benchmarks.workload import Workload, one_step
from gnnattn.models import kernel
from gnnattn.models.model import Model
from gnnattn.planning.task import Task
from gnnattn.training import devices
from gnnattn.training.sampling import AHEAD
from gnnattn.training.step import Learner, Stretch

_RELATIONS = (4, 32)


def measure_all(sizes: Sequence[int], *, with_peer: bool, backend: str) -> Iterator[Measure]:
    """A size is the states of a training step, and the episodes of the environment."""
    workload = Workload()
    task = Task(workload.task.domain, workload.task.problem)
    model, peer = speed.with_its_peer(workload, with_peer, backend)
    for size in sizes:
        yield Measure(f"train_{size}", _mean(workload.training(model, size, backend)), "ms")
        if peer:
            yield Measure(f"train_{size}_peer", _mean(peer.training(size)), "ms")
        yield Measure(f"train_{size}_waiting", _waiting(workload, model, size, backend), "%")
        yield from environment.speeds(f"environment_{size}", task, size, backend)
    for relations in _RELATIONS:
        counts = kernels.in_rounds(environment.CONFIG, relations)
        yield Measure(f"round_kernels_{relations}_relations", sum(counts[kind] for kind in kernels.KERNELS), "kernels")


def _mean(function: Callable[[], object]) -> float:
    """Over as many steps as have their batches built together."""
    function()
    return sum(speed.milliseconds(function) for _ in range(AHEAD)) / AHEAD


def _waiting(workload: Workload, model: Model, size: int, backend: str) -> float:
    """The share of time that is saved if the batches are on the device already. Steps are queued without waiting."""
    learner = Learner(
        model.config, model.signature, (("regression", 1.0),), native=kernel.can_train(model.config, backend)
    )
    sampler, state = workload.sampler(model, size), devices.Placement(1).replicate(learner.start(model.params))

    def run(inputs_of: Callable[[int], Stretch]) -> None:
        nonlocal state
        for step in range(AHEAD):
            state, _ = learner.steps(state, inputs_of(step))
        jax.block_until_ready(state)

    ready = jax.device_put([one_step(sampler, step) for step in range(AHEAD)])
    drawn = functools.partial(one_step, workload.sampler(model, size))  # The first sampler keeps what it drew ahead.
    run(ready.__getitem__)
    busy, whole = (speed.milliseconds(functools.partial(run, source)) for source in (ready.__getitem__, drawn))
    return 100 * max(0.0, 1 - busy / whole)
