"""From encoded states to the batch of a pass, with its tiles dealt on the host: in NumPy, or by compiled code."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from gnnattn import native
from gnnattn.data import batch as batch_lib
from gnnattn.data import graphs as graphs_lib
from gnnattn.data import layout as layout_lib
from gnnattn.data.batch import Batch
from gnnattn.data.encoding import Encoding
from gnnattn.data.graphs import Graphs
from gnnattn.data.layout import Layout
from gnnattn.inference.backend import Query
from gnnattn.inference.task_encoder import TaskEncoder
from gnnattn.models import packing, tiling
from gnnattn.models.config import Config

_ALIGNMENT = 64  # Bytes.


class Encoded(NamedTuple):
    """S states, in the form that one kind of packer takes, with their demands [S, ...]."""

    states: Any
    demands: np.ndarray


class Packer(Protocol):
    def pack(self, parts: Sequence[tuple[Encoded, slice]], layout: Layout) -> Batch:
        """The batch of a slice of each part's states. It may be overwritten by the next call."""


class NumPyPacker:
    """For any `Graphs`."""

    def __init__(self, config: Config, encoding: Encoding) -> None:
        self._config = config
        self._encoding = encoding

    def encoded(self, graphs: Graphs) -> Encoded:
        return Encoded(graphs, layout_lib.demands(self._encoding, graphs))

    def pack(self, parts: Sequence[tuple[Encoded, slice]], layout: Layout) -> Batch:
        graphs = graphs_lib.concatenate([encoded.states.select(taken) for encoded, taken in parts])
        return tiling.on_host(self._config, batch_lib.pack(graphs, np.arange(len(graphs.spans)), layout))


class CompiledPacker:
    """For the states of a search. It is much quicker, whatever the model's rules.

    Attributes:
      architecture: what a `TaskEncoder` for it needs.
    """

    def __init__(self, config: Config, encoding: Encoding) -> None:
        self._module = native.load("_network")
        self._config = config
        self._is_dense = encoding.dense
        self.architecture = self._module.Architecture(packing.architecture_of_inputs(config, encoding.signature))
        self._arrays = functools.lru_cache(maxsize=16)(self._make_arrays)

    def encoded(self, encoder: TaskEncoder, query: Query) -> Encoded:
        graphs = [encoder.compiled.encode(*inputs) for inputs in encoder.inputs(query)]
        return Encoded(graphs, self.architecture.demands(graphs, self._is_dense))

    def pack(self, parts: Sequence[tuple[Encoded, slice]], layout: Layout) -> Batch:
        batch, arrays = self._arrays(layout)
        arrays.pack(self.architecture, [graph for encoded, taken in parts for graph in encoded.states[taken]])
        return batch

    def _make_arrays(self, layout: Layout) -> tuple[Batch, Any]:
        """A batch, and the compiled module's view of it."""
        batch = jax.tree.map(_aligned, tiling.on_host(self._config, batch_lib.empty(layout)))
        return batch, self._module.Batch(batch)


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that JAX on a CPU reads where it is."""
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
