"""Data parallelism: one mesh over every device of every process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import numpy.typing as npt
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gnnattn.runtime.errors import InputError


def is_writer() -> bool:
    """Whether this is the one process that writes files."""
    return jax.process_index() == 0


def gathered(array: npt.ArrayLike) -> np.ndarray:
    """That of each process, on a new first axis. It is also a barrier."""
    own = np.asarray(array)
    return own[None] if jax.process_count() == 1 else multihost_utils.process_allgather(own)


def any_process(flag: bool) -> bool:
    return bool(gathered(flag).any())


@contextlib.contextmanager
def on_writer() -> Iterator[bool]:
    """Yields `is_writer()`. The other processes wait for the writer to leave the block, and fail if it does."""
    any_process(False)  # Processes wait only 30 s for their first exchange, and much longer for later ones.
    try:
        yield is_writer()
    except InputError:
        any_process(True)
        raise
    if any_process(False):
        raise InputError("the first process could not go on; its output says why")


class Placement:
    """Spreads the leading axis of a step's `shards` batches over as many devices as divide it evenly."""

    def __init__(self, shards: int) -> None:
        processes = jax.process_count()
        if shards % processes:
            raise InputError(f"shards={shards}: must be a multiple of the number of processes, {processes}")
        local = shards // processes
        used = max(n for n in range(1, jax.local_device_count() + 1) if local % n == 0)
        devices = [device for i in range(processes) for device in jax.local_devices(i)[:used]]
        mesh = Mesh(np.array(devices), ("shards",))
        self.single = len(devices) == 1
        self._split = NamedSharding(mesh, PartitionSpec("shards"))
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self.split_sharding = None if self.single else self._split
        self.local_shards = range(jax.process_index() * local, (jax.process_index() + 1) * local)

    def replicate(self, tree: Any) -> Any:
        """A copy of host arrays on every device."""
        if self.single:
            return jax.device_put(tree, may_alias=False)
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self._everywhere, np.array(x)), tree)

    def split(self, tree: Any) -> Any:
        """This process's `local_shards`, stacked on the host, as its part of the global arrays."""
        if self.single:
            return tree
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self._split, x), tree)

    def upload(self, tree: Any) -> Any:
        """`split`, now. On one device that leaves the arrays for the call that takes them to send."""
        return jax.device_put(tree) if self.single else self.split(tree)


def to_host(tree: Any) -> Any:
    """Replicated arrays as NumPy copies, which outlive the donation of the originals."""
    return jax.tree.map(lambda x: np.array(x.addressable_data(0) if isinstance(x, jax.Array) else x), tree)
