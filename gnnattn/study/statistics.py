"""Means over seeds with their intervals. The domains are held fixed, and each counts the same."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from gnnattn.study.rows import Row

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A sum of independent sample means.

    Attributes:
      domains: those that it covers.
      parts: the variance of each term, with its degrees of freedom.
    """

    mean: float
    domains: frozenset[str]
    parts: tuple[tuple[float, int], ...]

    @property
    def margin(self) -> float:
        """Half the width of Student's interval, with Welch's degrees of freedom. NaN if a term has only one seed."""
        if not all(freedom for _, freedom in self.parts) or not math.isfinite(self.mean):
            return math.nan
        if not (variance := sum(part for part, _ in self.parts)):
            return 0.0
        freedom = 1 / sum((part / variance) ** 2 / freedom for part, freedom in self.parts)
        return float(special.stdtrit(freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(variance)

    def against(self, other: Estimate) -> int:
        """1 or -1 if Welch's test finds this mean higher or lower than another of the same domains, and else 0."""
        difference = Estimate(self.mean - other.mean, self.domains, self.parts + other.parts)
        detected = self.domains == other.domains and abs(difference.mean) > difference.margin + 1e-12
        return int(math.copysign(1, difference.mean)) if detected else 0


def estimate(rows: Iterable[Row], column: str) -> Estimate | None:
    """The mean over domains of a column's mean over seeds, or None if no row has that column."""
    samples = collections.defaultdict(list)
    for row in rows:
        if column in row:
            samples[row["domain"]].append(row[column])
    if not samples:
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        parts = tuple(
            (float(np.var(seeds, ddof=len(seeds) > 1)) / len(seeds) / len(samples) ** 2, len(seeds) - 1)
            for seeds in samples.values()
        )
        return Estimate(float(np.mean([np.mean(seeds) for seeds in samples.values()])), frozenset(samples), parts)
