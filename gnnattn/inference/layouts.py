"""Choosing padded shapes for inference. Each new shape is a compilation, which costs as much as many passes."""

from __future__ import annotations

import collections

import numpy as np

from gnnattn.data.batch import Layout
from gnnattn.data.encoding import Encoding, work
from gnnattn.data.graphs import OBJECTS, ROWS, STATES
from gnnattn.models.config import Config

# Work is counted in atom slots per round, as in `encoding.work`.
_CHUNK_WORK = 8192  # The most in one pass, unless a single state is larger. This bounds memory.
_CALL_WORK = 100  # What a pass costs before it does anything.
_COMPILE_WORK = 6e6  # What a compilation costs, times the number of rounds.
_MOST_TIGHTENINGS = 3
_MOST_DOUBLINGS = 2
_RECENT = 64


class LayoutPool:
    """The shapes compiled so far.

    A first shape has room to spare, so that a search seldom outgrows it. Once its padding has cost as much as a
    compilation, a tight one is added for the recent requests of about that size. No choice depends on the clock.
    """

    def __init__(self, config: Config, encoding: Encoding, *, tighten: bool = True) -> None:
        self.layouts: list[Layout] = []
        self._encoding, self._dense = encoding, encoding.dense
        self._weights = work(encoding, config.rounds)
        self._capacities = np.zeros((0, len(self._weights) + 1), np.int64)
        self._costs = np.zeros(0)
        self._threshold = _COMPILE_WORK / config.rounds
        self._tightenings_left = _MOST_TIGHTENINGS if tighten else 0
        self._overflows = 0
        self._waste: dict[int, float] = collections.defaultdict(float)
        self._recent: dict[int, collections.deque[np.ndarray]] = collections.defaultdict(
            lambda: collections.deque(maxlen=_RECENT)
        )

    def _cost(self, sizes: np.ndarray) -> np.ndarray:
        """`sizes` is a row of `Graphs.sizes` followed by the most objects in one state, or several such rows."""
        return sizes[..., :-1] @ self._weights + sizes[..., STATES] * sizes[..., -1] ** 2 / 16

    def _with_largest(self, sizes: np.ndarray) -> np.ndarray:
        return np.concatenate([sizes, sizes[..., [OBJECTS]] * self._dense], axis=-1)

    def chunk(self, sizes: np.ndarray) -> int:
        """How many states of these sizes one pass may hold."""
        return max(1, int(_CHUNK_WORK / self._cost(self._with_largest(sizes))))

    def _add(self, sizes: np.ndarray) -> None:
        self.layouts.append(Layout(self._encoding, tuple(sizes[:-1].tolist()), int(sizes[-1])))
        self._capacities = np.vstack([self._capacities, sizes])
        self._costs = self._cost(self._capacities) + _CALL_WORK

    def choose(self, sizes: np.ndarray, capacity: np.ndarray | None = None) -> tuple[Layout, int]:
        """A layout for some states, and how many of them, from the first, it holds.

        Args:
          sizes: their rows of `Graphs.sizes`.
          capacity: sizes that the problem's other states are unlikely to pass, if there will be others.
        """
        each = self._with_largest(sizes)
        totals = each.cumsum(axis=0)
        totals[:, -1] = np.maximum.accumulate(each[:, -1])
        totals = totals[: max(1, int((self._cost(totals) <= _CHUNK_WORK).sum()))]
        held = (totals <= self._capacities[:, None]).all(axis=-1).sum(axis=-1)
        if not held.any():
            self._add(self._first_or_larger(totals, sizes[: len(totals)], capacity))
            return self.choose(sizes, capacity)
        passes = np.where(held > 0, -(-len(totals) // np.maximum(held, 1)), np.inf)
        best = int((self._costs * passes).argmin())
        if self._tightenings_left:
            needed = float(self._cost(totals[-1])) + _CALL_WORK
            group = round(np.log2(needed))
            self._recent[group].append(totals[-1])
            self._waste[group] += self._costs[best] - needed * held[best] / len(totals)
            if self._waste[group] > self._threshold:
                self._waste[group] = 0
                self._tighten(np.array(self._recent[group]), self._costs[best] * passes[best])
        return self.layouts[best], int(held[best])

    def _tighten(self, recent: np.ndarray, present_cost: float) -> None:
        """Adds the shape that would have served the recent requests best, if it saves enough."""
        candidates = np.quantile(recent, [0.9, 0.95, 0.98, 1], axis=0, method="higher")
        fit = (recent <= candidates[:, None]).all(axis=-1).mean(axis=-1)
        costs = fit * (self._cost(candidates) + _CALL_WORK) + (1 - fit) * present_cost
        if costs.min() < 0.88 * present_cost:
            self._tightenings_left -= 1
            self._add(candidates[costs.argmin()])

    def _first_or_larger(self, totals: np.ndarray, sizes: np.ndarray, capacity: np.ndarray | None) -> np.ndarray:
        if capacity is None:
            return _round_up(totals[-1], 1.125)
        each = np.maximum(capacity, sizes.max(axis=0))
        if self.layouts:
            # A new shape keeps the room of the others. It has more to spare if states keep outgrowing `capacity`.
            self._overflows += int((each > capacity).any())
            spare = 2 ** min(max(self._overflows - 1, 0), _MOST_DOUBLINGS)
            known = (self._capacities[:, :-1] // self._capacities[:, [STATES]]).max(axis=0)
            grown = np.where(each > known, _round_up(each * spare, 2), known)
            each = np.concatenate([[1, max(each[OBJECTS], known[OBJECTS])], grown[ROWS]])
        count = min(self.chunk(each), 1 if len(totals) == 1 else 1 << (len(totals) - 1).bit_length())
        return np.append(each * count, each[OBJECTS] * self._dense)


def _round_up(sizes: np.ndarray, ratio: float) -> np.ndarray:
    """Up to the next power of `ratio`, so that similar requests share a shape. Zero stays zero."""
    rounded = np.ceil(ratio ** np.ceil(np.log(np.maximum(sizes, 1)) / np.log(ratio) - 1e-9)).astype(np.int64)
    return np.where(sizes > 0, np.maximum(rounded, sizes), 0)
