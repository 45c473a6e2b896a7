"""Sharing the accelerators out among worker processes, without loading JAX into the caller.

The processes on one GPU divide 80% of its memory, or XLA_CLIENT_MEM_FRACTION if that is set. A TPU serves one process.
"""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workers import ON_CPU, Worker, WorkerFailed

_MEMORY_SHARE = 0.8  # Of a GPU, for all the processes on it. Each also needs room for its own CUDA context.
_FRACTION = "XLA_CLIENT_MEM_FRACTION"
_OLD_FRACTION = "XLA_PYTHON_CLIENT_MEM_FRACTION"
_PROBING_SECONDS = 300.0


class Devices(NamedTuple):
    platform: str  # As `jax.default_backend` names it.
    number: int


def environments(processes: int) -> list[dict[str, str]]:
    """The variables for each training process that should run, of at most so many."""
    platform, number = available()
    if platform == "tpu":  # It serves one process.
        return [{"JAX_PLATFORMS": os.environ.get("JAX_PLATFORMS", "")}]
    if platform != "gpu":
        return [dict(ON_CPU) for _ in range(processes)]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:number] if visible else [*map(str, range(number))]
    chosen = [names[i % len(names)] for i in range(processes)]
    share = _memory_share()
    return [
        {
            "JAX_PLATFORMS": os.environ.get("JAX_PLATFORMS", ""),
            "CUDA_VISIBLE_DEVICES": name,
            _FRACTION: f"{share / chosen.count(name):.3g}",
            _OLD_FRACTION: "",  # jaxlib refuses to start if both have a value.
        }
        for name in chosen
    ]


def _memory_share() -> float:
    """The share of a GPU's memory that its processes divide: the user's, if they have set one."""
    for variable in (_FRACTION, _OLD_FRACTION):
        if text := os.environ.get(variable):
            try:
                return float(text)
            except ValueError:
                raise InputError(f"{variable}={text}: expected a number, such as {_MEMORY_SHARE}") from None
    return _MEMORY_SHARE


def for_one_worker() -> dict[str, str]:
    """The variables that let one worker use whatever accelerator it can."""
    return dict(ON_CPU) if _holds_tpu() else {"JAX_PLATFORMS": os.environ.get("JAX_PLATFORMS", "")}


def available() -> Devices:
    """What a new process would get."""
    environment = for_one_worker()
    if environment == ON_CPU:
        return Devices("cpu", 1)
    try:
        with Worker(environment) as worker:
            return worker.call(_local_devices, seconds=_PROBING_SECONDS)
    except WorkerFailed:
        return Devices("cpu", 1)


def _holds_tpu() -> bool:
    """Asking JAX for its back end starts that, which would take the TPU. JAX has no public test of whether it has."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge is None or not bridge.backends_are_initialized():
        return False
    return sys.modules["jax"].default_backend() == "tpu"


def _local_devices() -> Devices:
    import jax

    return Devices(jax.default_backend(), jax.local_device_count())
