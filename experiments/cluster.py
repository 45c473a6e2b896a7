"""Joining the processes of a job. It changes the whole process's JAX and signals, which only a binary may do."""

from __future__ import annotations

import functools
import logging
import signal
from typing import Any

import jax

from gnnattn.runtime.errors import InputError

_log = logging.getLogger("gnnattn")


def join(coordinator: str | None, num_processes: int | None, process_id: int | None) -> None:
    """Joins the other processes of a job. Without a `coordinator`, JAX finds them from the cluster's environment."""
    options: dict[str, Any] = {}
    if coordinator:
        if num_processes is None or process_id is None or process_id >= num_processes:
            raise InputError(f"coordinator={coordinator}: needs --num_processes, and a --process_id below that")
        host, _, port = coordinator.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 2**16):
            raise InputError(f"coordinator={coordinator}: expected HOST:PORT")
        # Left to itself, the coordinator would listen on every interface.
        options = {"coordinator_bind_address": coordinator, "cluster_detection_method": "deactivate"}
    try:
        jax.distributed.initialize(coordinator, num_processes, process_id, **options)
    except ValueError as error:
        raise InputError(f"no cluster was detected for --distributed ({error}); give --coordinator") from None
    signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))  # Back from JAX, whose handler only notes it.
    if coordinator and host in ("127.0.0.1", "localhost"):
        _keep_collectives_local()


def _keep_collectives_local() -> None:
    """On CPU, processes exchange arrays at the address of the machine's name. JAX has no public way to change that."""
    try:
        from jax._src import distributed, xla_bridge
        from jax._src.lib import _jax

        client: Any = distributed.global_state.client
        collectives = _jax.make_gloo_tcp_collectives(distributed_client=client, hostname="127.0.0.1")
        factory = functools.partial(xla_bridge.make_cpu_client, collectives=collectives)
        xla_bridge.register_backend_factory("cpu", factory, priority=0, fail_quietly=False)
    except (ImportError, AttributeError, TypeError):
        _log.warning("warning: with this JAX, the processes may listen on other addresses than 127.0.0.1")
