"""Atoms and actions as integer tables.

A row is a symbol's index followed by its arguments' indices, padded on the right with -1.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import numpy as np


def table(rows: Iterable[Sequence[int]], width: int) -> np.ndarray:
    """Pads ragged rows into an int32 table."""
    padding = (-1,) * width
    return np.array([(*row, *padding[len(row) :]) for row in rows], np.int32).reshape(-1, width)


def widen(rows: np.ndarray, width: int) -> np.ndarray:
    """Adds or removes columns of padding."""
    if rows.shape[1] >= width:
        return rows[:, :width]
    wide = np.full((len(rows), width), -1, np.int32)
    wide[:, : rows.shape[1]] = rows
    return wide


@functools.cache
def multipliers(count: int) -> np.ndarray:
    """Fixed, odd, unrelated 64-bit numbers."""
    return scramble(np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)) | np.uint64(1)


def scramble(x: np.ndarray) -> np.ndarray:
    """A bijection of uint64 after which sums of keys collide only by chance."""
    x = (x ^ (x >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(32))


def keys(rows: np.ndarray) -> np.ndarray:
    """A 64-bit key for each row, linear in its entries and blind to padding."""
    return (rows + 1).astype(np.uint64) @ multipliers(rows.shape[-1])


def contains(sorted_keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Which of `queries` are among `sorted_keys`."""
    if not len(sorted_keys):
        return np.zeros(queries.shape, bool)
    return sorted_keys.take(sorted_keys.searchsorted(queries), mode="clip") == queries


def offsets(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of some consecutive runs starts, and where the last ends."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, start + length)`."""
    ends = lengths.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + lengths).repeat(lengths)
