"""Rows of many kinds as tiles of one kind each, so that one batched product gives every kind its own matrix."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.ops import compiling, segments
from gnnattn.ops.counting import Counted

# In rows, what a tile costs before it has any: mostly its copy of a matrix.
_TILE_COST_ON_A_CPU = 4
_TILE_COST_ON_AN_ACCELERATOR = 32


class Tiles(NamedTuple):
    """Some entries, each a kind and an item, dealt into T tiles of length L.

    Attributes:
      kinds: [T] each tile's kind.
      items: [T, L] the items in each tile. Its unused rows have the last item.
      places: each entry's row among all T · L. Equal entries share a row, and padding has the last.
    """

    kinds: Any
    items: Any
    places: Any


@functools.lru_cache(maxsize=1024)
def _shape(capacity: int, num_kinds: int, overhead: int) -> tuple[int, int]:
    """The number and the length of the cheapest tiles that hold `capacity` entries, however the kinds share them."""
    lengths = np.append(2 ** np.arange(capacity.bit_length()), capacity)
    counts = np.minimum((capacity + num_kinds * (lengths - 1)) // lengths, capacity)
    best = (counts * (lengths + overhead)).argmin()
    return int(counts[best]), int(lengths[best])


def deal(kinds: Any, items: Any, *, num_kinds: int, num_items: int, capacity: int, xp: ModuleType = jnp) -> Tiles:
    """Sorts entries into tiles, by kind and then by item.

    Args:
      kinds: each entry's kind, or `num_kinds` or more for padding.
      items: each entry's item, in the same shape.
      num_kinds: how many kinds there are.
      num_items: how many items there are.
      capacity: the most distinct entries that there can be, which is at least 1.
      xp: `jax.numpy`, or `numpy` on the host.
    """
    overhead = _TILE_COST_ON_AN_ACCELERATOR if compiling.for_accelerator() else _TILE_COST_ON_A_CPU
    count, length = _shape(capacity, num_kinds, overhead)
    sort = _sort_on_host if xp is np else _sort_on_device
    ends, tiled, places = sort(kinds, items, num_kinds, num_items, count, length)
    tile_kinds = (np.arange(count)[:, None] >= ends[None, :-1]).sum(axis=1, dtype=np.int32)
    return Tiles(kinds=tile_kinds, items=tiled.reshape(count, length), places=places)


def of_rows(kinds: Any, num_kinds: int, xp: ModuleType = jnp) -> Tiles:
    """`deal` for rows [R] that each have a kind. A row's item is its number."""
    rows = xp.arange(len(kinds), dtype=np.int32)
    return deal(kinds, rows, num_kinds=num_kinds, num_items=len(kinds), capacity=len(kinds), xp=xp)


def _spacing(before: Any, length: int) -> tuple[Any, Any]:
    """From the distinct entries before each kind, and in all: where each kind's tiles end, and its entries' shift."""
    used = (before[1:] - before[:-1] + length - 1) // length
    ends = used.cumsum()
    return ends, (ends - used) * length - before[:-1]


def _sort_on_device(
    kinds: jax.Array, items: jax.Array, num_kinds: int, num_items: int, count: int, length: int
) -> tuple[jax.Array, ...]:
    """Where each kind's tiles end, and the flat `Tiles.items` and `Tiles.places`."""
    chex.assert_equal_shape([kinds, items])
    is_real = kinds < num_kinds
    cells = jnp.where(is_real, kinds * num_items + items, num_kinds * num_items)
    marked = Counted.of(jnp.zeros(num_kinds * num_items, bool).at[cells].set(True, mode="drop"))
    ends, shifts = _spacing(marked.rank(jnp.arange(num_kinds + 1, dtype=np.int32) * num_items), length)
    places = segments.pick(shifts, jnp.minimum(kinds, num_kinds - 1)) + marked.rank(cells)
    tiled = jnp.full(count * length, num_items - 1, jnp.int32)
    tiled = tiled.at[jnp.where(is_real, places, count * length)].set(items, mode="drop")
    return ends, tiled, jnp.where(is_real, places, count * length - 1)


def _sort_on_host(
    kinds: np.ndarray, items: np.ndarray, num_kinds: int, num_items: int, count: int, length: int
) -> tuple[np.ndarray, ...]:
    """The same results, sooner where shapes need not be fixed."""
    padding = num_kinds * num_items
    cells = np.minimum(kinds * num_items + items, padding).astype(np.intp)
    marked = np.zeros(padding + 1, bool)
    marked[cells] = True
    (distinct,) = marked[:padding].nonzero()
    distinct_kinds, distinct_items = np.divmod(distinct, num_items)
    ends, shifts = _spacing(distinct_kinds.searchsorted(np.arange(num_kinds + 1)), length)
    rows = shifts.take(distinct_kinds) + np.arange(len(distinct))
    tiled = np.full(count * length, num_items - 1, np.int32)
    tiled[rows] = distinct_items
    row_of = np.empty(padding + 1, np.int32)
    row_of[distinct] = rows
    row_of[padding] = count * length - 1
    return ends, tiled, row_of.take(cells)
