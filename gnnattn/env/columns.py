"""Building tables on the host, a block of rows at a time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from gnnattn.planning import rows as rows_lib


class Columns:
    """A growing table. A column of matrices is as wide as its widest, and the others are padded with zeros."""

    def __init__(self, **empty: np.ndarray) -> None:
        """Each column's name, with an array of no rows that has its type and rank."""
        self._blocks = {name: [array] for name, array in empty.items()}
        self.length = 0

    def add(self, count: int, **columns: npt.ArrayLike) -> np.ndarray:
        """Appends `count` rows, and returns their numbers. A scalar fills its column."""
        for name, blocks in self._blocks.items():
            block = np.asarray(columns[name]).astype(blocks[0].dtype)
            blocks.append(block if block.ndim else np.full(count, block))
        self.length += count
        return np.arange(self.length - count, self.length)

    def __getitem__(self, name: str) -> np.ndarray:
        blocks = self._blocks[name]
        if blocks[0].ndim == 2:
            width = max(block.shape[1] for block in blocks)
            blocks = [np.pad(block, ((0, 0), (0, width - block.shape[1]))) for block in blocks]
        return np.concatenate(blocks)

    def arrays(self, order: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        return {name: self[name][order] for name in self._blocks}


INTEGERS, FLAGS, BYTES, FLOATS = (np.zeros(0, kind) for kind in (np.int32, bool, np.uint8, np.float64))
MATRIX = np.zeros((0, 0), np.int32)


class Index:
    """Finds rows in a table."""

    def __init__(self, rows: np.ndarray) -> None:
        keys = rows_lib.keys(rows)
        self._order = keys.argsort()
        self._keys = keys[self._order]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Each one's place, or -1."""
        if not len(self._keys):
            return np.full(len(rows), -1)
        keys = rows_lib.keys(rows)
        places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self._order[places], -1)


def ground(symbol: int, terms: Sequence[int], arguments: np.ndarray) -> np.ndarray:
    """The row of a symbol with the terms of a `Program`, for each row of `arguments`."""
    rows = np.full((len(arguments), 1 + max(len(terms), 1)), -1, np.int32)
    rows[:, 0] = symbol
    for column, term in enumerate(terms, 1):
        rows[:, column] = arguments[:, term] if term >= 0 else ~term
    return rows


def joined(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Tables of rows as one."""
    width = max([2, *(table.shape[1] for table in tables)])
    return np.concatenate([np.zeros((0, width), np.int32), *(rows_lib.widen(table, width) for table in tables)])


def distinct(tables: Sequence[np.ndarray]) -> np.ndarray:
    """The rows of some tables, each once, in the order of their symbols and then their arguments."""
    rows = joined(tables)
    rows = rows[np.unique(rows_lib.keys(rows), return_index=True)[1]]
    return rows[np.lexsort(rows.T[::-1])]
