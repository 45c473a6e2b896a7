"""Colour refinement (1-WL) on encoded states: which of them a local model without noise must give the same value."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gnnattn.data.encoding import Encoding
from gnnattn.data.graphs import Graphs
from gnnattn.models.config import Config
from gnnattn.models.rules import Counting
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.rows import scramble

_OWN, _SLOT, _POOL = rows_lib.multipliers(3)


def counting(config: Config) -> Counting:
    """How much of its messages' multiplicities a model's aggregation keeps. Scaled attention learns of the degree."""
    rules = config.rules
    if not rules.aggregation.attends:
        return rules.aggregation.counts
    return rules.attention_normaliser.counts if config.attention_scale == "plain" else "all"


def refine(encoding: Encoding, graphs: Graphs, counts: Counting = "all") -> Iterator[np.ndarray]:
    """Yields each state's class after 0, 1, 2, ... rounds, until no further round can split one.

    The graph joins each atom to its arguments by edges that are labelled with the role. A colour is a 64-bit hash.
    An atom's number, with its scale, is part of its label.
    `counts` is as from `counting`. A class is of all a state's colours, so a global summary cannot split one.
    """
    sizes = graphs.num_objects
    spans = graphs.atom_spans.reshape(-1, 2)
    firsts = rows_lib.offsets(sizes)
    states = np.arange(len(sizes))
    taken = rows_lib.ranges(*spans.T)
    owner = states.repeat(2).repeat(spans[:, 1])
    rows = graphs.rows[taken]
    state_of = states.repeat(sizes)
    total = int(firsts[-1])
    arguments = np.where(rows[:, 1:] < 0, total, rows[:, 1:] + firsts[owner, None])  # Padding points past the end.
    relations = scramble(rows[:, 0].astype(np.uint64) + _POOL)
    if encoding.valued:  # Adding zero makes −0 the same number as 0.
        relations = scramble(relations + (graphs.numbers[taken] + np.float32(0)).view(np.uint64)[:, 0])
    sends = (rows[:, 0] >= encoding.num_features) & (rows[:, 0] < encoding.num_features + len(encoding.senders))
    colours = _pool(relations[~sends], arguments[~sends, 0], total)
    relations = relations[sends]
    arguments = arguments[sends]
    atoms, slots = np.nonzero(arguments < total)
    receivers = arguments[atoms, slots]
    known = 0
    while (distinct := len(np.unique(colours))) > known:
        known = distinct
        colours = scramble(colours + _OWN)
        yield np.unique(_pool(colours, state_of, len(sizes)), return_inverse=True)[1]
        keys = relations
        for column in np.append(colours, np.uint64(0))[arguments].T:
            keys = scramble(keys + column)
        messages = scramble(keys[atoms] + _SLOT * (1 + slots.astype(np.uint64)))
        colours = colours + _aggregate(messages, receivers, total, counts)


def _pool(hashes: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """A hash of each owner's multiset."""
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, owners, hashes)
    return sums


def _aggregate(messages: np.ndarray, receivers: np.ndarray, count: int, counts: Counting) -> np.ndarray:
    if counts == "all":
        return _pool(messages, receivers, count)
    _, kept, copies = np.unique(messages + _OWN * receivers.astype(np.uint64), return_index=True, return_counts=True)
    messages = messages[kept]
    receivers = receivers[kept]
    if counts == "proportions":
        divisors = np.zeros(count, np.int64)
        np.gcd.at(divisors, receivers, copies)
        messages = messages * (copies // divisors[receivers]).astype(np.uint64)
    return _pool(messages, receivers, count)
