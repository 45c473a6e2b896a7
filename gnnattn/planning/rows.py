"""Atoms and actions as integer tables.

A row is a symbol's index followed by its arguments' indices, padded on the right with -1.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

Numbers = Sequence[int] | np.ndarray


def table(rows: Iterable[Sequence[int]], width: int) -> np.ndarray:
    """Pads ragged rows into an int32 table."""
    padding = (-1,) * width
    return np.array([(*row, *padding[len(row) :]) for row in rows], np.int32).reshape(-1, width)


def from_names(
    atoms: Sequence[tuple[str, Sequence[str]]], symbols: Mapping[str, int], objects: Mapping[str, int], width: int
) -> np.ndarray:
    """The rows of named atoms."""
    rows = np.full((len(atoms), width), -1, np.int32)
    rows[:, 0] = [symbols[symbol] for symbol, _ in atoms]
    arguments = [names for _, names in atoms]
    filled = np.arange(width - 1) < np.fromiter(map(len, arguments), np.int32, len(atoms))[:, None]
    rows[:, 1:][filled] = np.fromiter(map(objects.__getitem__, itertools.chain.from_iterable(arguments)), np.int32)
    return rows


def widen(rows: np.ndarray, width: int) -> np.ndarray:
    """Adds or removes columns of padding."""
    if rows.shape[1] >= width:
        return rows[:, :width]
    wide = np.full((len(rows), width), -1, np.int32)
    wide[:, : rows.shape[1]] = rows
    return wide


def as_items(rows: np.ndarray) -> np.ndarray:
    """Each row as one opaque item, so that NumPy's set functions compare rows exactly."""
    packed = np.ascontiguousarray(rows, np.int32)
    return packed.view(f"V{packed.itemsize * packed.shape[1]}")[:, 0]


def isin(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of `rows` are among `others`."""
    if not len(rows) or not len(others):
        return np.zeros(len(rows), bool)
    width = max(rows.shape[1], others.shape[1])
    return np.isin(as_items(widen(rows, width)), as_items(widen(others, width)))


def firsts(rows: np.ndarray) -> np.ndarray:
    """Where each distinct row first occurs, in rising order."""
    return np.sort(np.unique(as_items(rows), return_index=True)[1])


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
    """A 64-bit key for each row, linear in its entries and blind to padding. Engines order rows by it."""
    return (rows + 1).astype(np.uint64) @ multipliers(rows.shape[-1])


def contains(sorted_keys: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Which of `queries` are among `sorted_keys`."""
    if not len(sorted_keys):
        return np.zeros(queries.shape, bool)
    return sorted_keys.take(sorted_keys.searchsorted(queries), mode="clip") == queries


def offsets(lengths: Numbers) -> np.ndarray:
    """Where each of some consecutive runs starts, and where the last ends."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, start + length)`."""
    ends = lengths.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + lengths).repeat(lengths)


def inverse(numbers: np.ndarray) -> np.ndarray:
    """The position of each of some distinct numbers, and -1 for the numbers between them."""
    positions = np.full(numbers.max(initial=-1) + 1, -1, np.int32)
    positions[numbers] = np.arange(len(numbers))
    return positions
