"""The pair encoding, R-GNN[1] (Ståhlberg, Bonet and Geffner, AAAI 2025), which sees more than colour refinement."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gnnattn.planning import rows as rows_lib

DIAGONAL = "pair:diagonal"
TRIANGLE = "pair:triangle"


class Lifted(NamedTuple):
    """States over pairs.

    Attributes:
      rows: those of each state in turn.
      owners: each row's state.
      origins: the place, among all the given rows, of the one that it stands for, or -1.
      sizes: each state's number of pairs.
    """

    rows: np.ndarray
    owners: np.ndarray
    origins: np.ndarray
    sizes: np.ndarray


def lift(rows: np.ndarray, owners: np.ndarray, count: int, num_objects: int, index: Mapping[str, int]) -> Lifted:
    """Turns `count` states over objects into states over pairs. All of them have the rows whose owner is -1."""
    shared, *states = np.split(
        owners.argsort(kind="stable"), np.bincount(owners + 1, minlength=count + 1).cumsum()[:-1]
    )
    tables, origins, sizes = zip(*(_lift_one(rows, np.append(shared, own), num_objects, index) for own in states))
    owners = np.arange(count).repeat(list(map(len, tables)))
    return Lifted(np.concatenate(tables), owners, np.concatenate(origins), np.array(sizes))


def _lift_one(
    every_row: np.ndarray, places: np.ndarray, n: int, index: Mapping[str, int]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Pair (o, o) gets the number o. A pair in no atom affects nothing, and gets no number."""
    rows = every_row[places]
    arities = (rows[:, 1:] >= 0).sum(axis=1)
    diagonal = np.arange(n) * (n + 1)
    relations = [np.full(n, index[DIAGONAL])]
    pairs = [diagonal[:, None]]
    together = [np.zeros(0, np.int64)]
    for arity in np.unique(arities):
        chosen = rows[arities == arity].astype(np.int64)
        relations.append(chosen[:, 0])
        pairs.append((chosen[:, 1 : 1 + arity, None] * n + chosen[:, None, 1 : 1 + arity]).reshape(len(chosen), -1))
        together.append(pairs[-1].ravel())
    a, b = np.divmod(np.unique(np.concatenate(together)), n)
    degrees = np.bincount(a, minlength=n)
    c = b[rows_lib.ranges(rows_lib.offsets(degrees)[b], degrees[b])]
    a = a.repeat(degrees[b])
    b = b.repeat(degrees[b])
    relations.append(np.full(len(c), index[TRIANGLE]))
    pairs.append(np.column_stack([a * n + b, b * n + c, a * n + c]))

    others = np.setdiff1d(a * n + c, diagonal)
    width = 1 + max(3, (rows.shape[1] - 1) ** 2)
    tables = [
        np.column_stack([relation, np.where(pair % (n + 1), n + others.searchsorted(pair), pair // (n + 1))])
        for relation, pair in zip(relations, pairs)
    ]
    lifted = np.concatenate([rows_lib.widen(table.astype(np.int32), width) for table in tables])
    origins = np.pad(places[arities.argsort(kind="stable")], (n, len(c)), constant_values=-1)
    return lifted, origins, n + len(others)
