"""Steps and passes against the peer's: both sides in turn, in one process, on the same states."""

from __future__ import annotations

import functools
import logging
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn import native
from gnnattn.experiments.benchmarking.workload import Workload
from gnnattn.models.model import Model
from gnnattn.runtime.errors import InputError

_AGREEMENT = 1e-4
# Enough for inference on JAX to settle on its shapes, as it does in a search.
_WARM_UP_CALLS = {"infer_4": 2000, "infer_64": 200, "train_64": 3}
_SPINS = 2_000_000
_COMPILING = ("/jax/core/compile/jaxpr_to_mlir_module_duration", "/jax/core/compile/backend_compile_duration")
_log = logging.getLogger("gnnattn")


class Timing(NamedTuple):
    case: str
    ours_ms: float
    peer_ms: float | None = None

    def row(self) -> dict[str, object]:
        return {
            "case": self.case,
            "ours_ms": round(self.ours_ms, 3),
            "peer_ms": self.peer_ms and round(self.peer_ms, 3),
        }


class Measure(NamedTuple):
    measure: str
    value: float
    unit: str


def milliseconds(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return 1e3 * (time.perf_counter() - started)


@functools.cache
def _compilations() -> list[float]:
    """The seconds of each lowering and compilation from now on, as JAX reports them."""
    durations: list[float] = []

    def listen(event: str, duration_secs: float, **details: object) -> None:
        if event in _COMPILING:
            durations.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(listen)
    return durations


def warm_up(function: Callable[[], object], calls: int) -> float:
    """Calls a function, and returns the milliseconds that JAX spent lowering and compiling meanwhile."""
    before = len(_compilations())
    for _ in range(calls):
        function()
    return 1e3 * sum(_compilations()[before:])


def medians(functions: Sequence[Callable[[], object]], turns: int) -> list[float]:
    """In each turn every function runs ten times, so that drift in the machine's speed reaches them all alike."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(turns):
        for function, own in zip(functions, times):
            own.extend(milliseconds(function) for _ in range(10))
    return [statistics.median(own) for own in times]


def matmul_gflops() -> float:
    """The device's rate on one large float32 product, as the peak to compare with."""
    x = jnp.ones((1024, 1024))
    product = jax.jit(lambda x: jnp.matmul(x, x, precision="highest"))
    return 2 * 1024**3 / 1e6 / min(milliseconds(lambda: product(x).block_until_ready()) for _ in range(10))


def _peaks() -> list[Measure]:
    """The last is the one to compare with: on a CPU, multiplying and adding on registers alone."""
    peaks = [Measure("matmul_peak", matmul_gflops(), "GFLOP/s")]
    if jax.default_backend() == "cpu" and (module := native.load("_network")):
        fastest = min(milliseconds(lambda: module.spin(_SPINS)) for _ in range(20))
        peaks.append(Measure(f"{module.INSTRUCTION_SETS[0]}_peak", module.spin(_SPINS) / 1e6 / fastest, "GFLOP/s"))
    return peaks


def with_its_peer(workload: Workload, with_peer: bool, backend: str) -> tuple[Model, Any]:
    """`rgnn_residual`, and the `Peer` whose weights it has and whose values it gives, or None."""
    if not with_peer:
        return workload.model("rgnn_residual"), None
    try:
        from gnnattn.experiments.benchmarking.peer import Peer
    except ImportError as error:
        raise InputError(f"the peer needs `pip install torch==2.13.0 pymimir-rgnn==0.2.10` ({error})") from None
    peer = Peer(workload)
    model = peer.as_model()
    with jax.default_matmul_precision("highest"):
        ours = workload.inference(model, 64, backend)()
        theirs = peer.inference(64)()
    difference = float(np.abs(ours - theirs).max() / np.abs(theirs).max())
    if not difference <= _AGREEMENT:
        raise RuntimeError(f"our values and the peer's differ by {difference:.1e}, so their times do not compare")
    _log.info(f"our values and the peer's agree to {difference:.1e}")
    jax.clear_caches()
    return model, peer


def compare(*, with_peer: bool, turns: int, backend: str = "auto") -> tuple[list[Timing], list[Measure]]:
    """`rgnn_residual` and `attention` at k = 32 and L = 30, and with the peer, its `rgnn_residual`.

    Also gives the share of the peak that `rgnn_residual` reaches. A training step counts as three passes.
    """
    workload = Workload()
    (baseline, peer) = with_its_peer(workload, with_peer, backend)
    attention = workload.model("attention")
    timings = []
    shares = _peaks()
    peak = shares[-1].value
    for kind, size in (("infer", 4), ("infer", 64), ("train", 64)):
        case = f"{kind}_{size}"
        make = workload.training if kind == "train" else workload.inference
        functions = [make(baseline, size, backend), make(attention, size, backend)]
        compiling = [warm_up(function, _WARM_UP_CALLS[case]) for function in functions]
        if peer:
            functions.append(peer.training(size) if kind == "train" else peer.inference(size))
            functions[-1]()
        ours_ms, attention_ms, *peer_ms = medians(functions, turns)
        timings += [Timing(case, ours_ms, *peer_ms), Timing(f"attention_{case}", attention_ms)]
        timings += [Timing(f"compile_{case}", compiling[0]), Timing(f"compile_attention_{case}", compiling[1])]
        gflops = workload.operations(baseline) * size * (3 if kind == "train" else 1) / ours_ms / 1e6
        shares.append(Measure(f"{case}_share_of_peak", 100 * gflops / peak, "%"))
    return timings, shares
