"""The replay buffer's examples on the device."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from gnnattn.data import drawing
from gnnattn.data.drawing import Store
from gnnattn.data.examples import Examples
from gnnattn.training.devices import Placement

_PAGES = 32  # New examples are written in pieces of this share of the room, so that one program writes any number.
_ROOM = 2  # When it grows, it gets room for this many times the examples that come and go.
_LEAST_ROOM = 1.25  # It grows when it has less than that.


class Turnover(NamedTuple):
    """The examples to expect beside the first ones: so many `rounds` at once, each of at most about so many."""

    rounds: int = 0
    examples: int = 0


class Buffer:
    """New examples are written after the old ones. Once it is full, those that are still wanted are uploaded afresh.

    Attributes:
      store: its arrays, on every device. Their shapes change only when it grows.
    """

    def __init__(self, placement: Placement, turnover: Turnover) -> None:
        self.store: Store
        self._placement = placement
        self._turnover = turnover
        self._room = np.zeros(len(Store._fields), np.int64)  # Of each array, not counting a last page.
        self._used = np.zeros(len(Store._fields), np.int64)
        self._firsts: dict[Examples, int] = {}  # Where each part's examples start.

    def hold(self, parts: Sequence[Examples]) -> np.ndarray:
        """Uploads the parts that it lacks, and returns the number in `store` of each of their examples in turn."""
        self._firsts = {part: first for part, first in self._firsts.items() if part in parts}
        new = [part for part in parts if part not in self._firsts]
        if (self._used + sum(map(_lengths, new)) > self._room).any():
            self._start_again(parts)
        else:
            for part in new:
                self._append(self._placed(part))
        return np.concatenate([self._firsts[part] + np.arange(len(part.weights), dtype=np.int32) for part in parts])

    def _placed(self, part: Examples) -> Store:
        """The part's arrays, for the next free rows, which it takes."""
        before = Store(*self._used.tolist())
        self._firsts[part] = before.member_spans
        self._used += _lengths(part)
        return drawing.store_of(part, before)

    def _start_again(self, parts: Sequence[Examples]) -> None:
        lengths = [_lengths(part) for part in parts]
        wanted = np.sum(lengths, axis=0)
        if (lengths[0] + _LEAST_ROOM * sum(lengths[1:]) > self._room).any():  # The first part may be far the largest.
            like_the_newest = lengths[-1] * min(1, self._turnover.examples / len(parts[-1].weights))
            coming_and_going = np.maximum(self._turnover.rounds * like_the_newest, sum(lengths[1:]))
            self._room = np.maximum(self._room, wanted + _ROOM * np.ceil(coming_and_going).astype(np.int64))
        self._used[:] = 0
        stores = [self._placed(part) for part in parts]
        sizes = self._room + self._page
        self.store = self._placement.replicate(Store(*map(_joined, zip(*stores), sizes)))

    @property
    def _page(self) -> np.ndarray:
        return self._room // _PAGES + 1

    def _append(self, new: Store) -> None:
        """Zeros fill up each array's last page. They land on free rows."""
        lengths = np.array([len(array) for array in new])
        starts = self._used - lengths
        page = self._page
        for number in range(int(np.ceil(lengths / page).max())):
            offsets = np.minimum(number * page, lengths)
            pieces = [_joined([array[offset : offset + size]], size) for array, offset, size in zip(new, offsets, page)]
            inputs = self._placement.replicate((Store(*pieces), (starts + offsets).astype(np.int32)))
            self.store = _write(self.store, *inputs)


def _lengths(part: Examples) -> np.ndarray:
    """Of each array of its `Store`."""
    return np.array([len(array) for array in drawing.store_of(part)])


def _joined(arrays: Sequence[np.ndarray], length: int) -> np.ndarray:
    """The arrays' rows, and then zeros."""
    result = np.zeros((length, *arrays[0].shape[1:]), arrays[0].dtype)
    np.concatenate(arrays, out=result[: sum(map(len, arrays))])
    return result


@functools.partial(jax.jit, donate_argnums=0)
def _write(store: Store, page: Store, starts: jax.Array) -> Store:
    return Store(*(jax.lax.dynamic_update_slice_in_dim(*arrays, axis=0) for arrays in zip(store, page, starts)))
