"""The pair encoding, R-GNN[1] (Ståhlberg, Bonet and Geffner, AAAI 2025), which sees more than colour refinement."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from gnnattn.planning import rows as rows_lib

DIAGONAL, TRIANGLE = "pair:diagonal", "pair:triangle"


def lift(
    shared: np.ndarray, rows: np.ndarray, owners: np.ndarray, count: int, num_objects: int, index: Mapping[str, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turns `count` states over objects into states over pairs: their rows, the rows' owners and the pair counts."""
    order = owners.argsort(kind="stable")
    states = np.split(rows[order], np.bincount(owners, minlength=count).cumsum()[:-1])
    lifted = [_lift_one(np.concatenate([shared, own]), num_objects, index) for own in states]
    owners = np.arange(count).repeat([len(atoms) for atoms, _ in lifted])
    return np.concatenate([atoms for atoms, _ in lifted]), owners, np.array([size for _, size in lifted])


def _lift_one(rows: np.ndarray, n: int, index: Mapping[str, int]) -> tuple[np.ndarray, int]:
    """Pair (o, o) gets the number o. A pair in no atom affects nothing, and gets no number."""
    arities = (rows[:, 1:] >= 0).sum(axis=1)
    diagonal = np.arange(n) * (n + 1)
    relations, pairs = [np.full(n, index[DIAGONAL])], [diagonal[:, None]]
    together = [np.zeros(0, np.int64)]
    for arity in np.unique(arities):
        chosen = rows[arities == arity].astype(np.int64)
        relations.append(chosen[:, 0])
        pairs.append((chosen[:, 1 : 1 + arity, None] * n + chosen[:, None, 1 : 1 + arity]).reshape(len(chosen), -1))
        together.append(pairs[-1].ravel())
    a, b = np.divmod(np.unique(np.concatenate(together)), n)
    degrees = np.bincount(a, minlength=n)
    c = b[rows_lib.ranges(rows_lib.offsets(degrees)[b], degrees[b])]
    a, b = a.repeat(degrees[b]), b.repeat(degrees[b])
    relations.append(np.full(len(c), index[TRIANGLE]))
    pairs.append(np.column_stack([a * n + b, b * n + c, a * n + c]))

    others = np.setdiff1d(a * n + c, diagonal)
    width = 1 + max(3, (rows.shape[1] - 1) ** 2)
    tables = [
        np.column_stack([relation, np.where(pair % (n + 1), n + others.searchsorted(pair), pair // (n + 1))])
        for relation, pair in zip(relations, pairs)
    ]
    return np.concatenate([rows_lib.widen(table.astype(np.int32), width) for table in tables]), n + len(others)
