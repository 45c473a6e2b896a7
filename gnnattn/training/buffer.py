"""The replay buffer's examples on the device."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import numpy as np

from gnnattn.data import drawing
from gnnattn.data.drawing import Store
from gnnattn.data.examples import Examples
from gnnattn.training.devices import Placement

_PAGES = 32  # New examples are written in pieces of this share of the room, so that one program writes any number.
_ROOM = 3  # When it grows, it gets room for this many times the examples that come and go.
_LEAST_ROOM = 1.25  # It grows when it has less than that.


class Buffer:
    """New examples are written after the old ones. Once it is full, those that are still wanted are uploaded afresh.

    Attributes:
      store: its arrays, on every device. Their shapes change only when it grows.
    """

    def __init__(self, placement: Placement, kept_rounds: int) -> None:
        """It expects `kept_rounds` parts as large as the newest, beside any that the first call of `hold` brings."""
        self.store: Store
        self._placement = placement
        self._kept_rounds = kept_rounds
        self._room = np.zeros(len(Store._fields), np.int64)  # Of each array, not counting a last page.
        self._used = np.zeros(len(Store._fields), np.int64)
        self._firsts: dict[Examples, int] = {}  # Where each part's examples start.

    def hold(self, parts: Sequence[Examples]) -> np.ndarray:
        """Uploads the parts that it lacks, and returns the number in `store` of each of their examples in turn."""
        is_first = not self._firsts
        self._firsts = {part: first for part, first in self._firsts.items() if part in parts}
        new = [part for part in parts if part not in self._firsts]
        if (self._used + sum(map(_lengths, new)) > self._room).any():
            self._start_again(parts, is_first)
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

    def _start_again(self, parts: Sequence[Examples], is_first: bool) -> None:
        lengths = [_lengths(part) for part in parts]
        wanted = np.sum(lengths, axis=0)
        if is_first and self._kept_rounds == 0:
            self._room = wanted
        elif (_LEAST_ROOM * wanted > self._room).any():
            expected = np.maximum(self._kept_rounds * lengths[-1], sum(lengths[1:]))
            self._room = np.maximum(self._room, wanted + _ROOM * expected)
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
