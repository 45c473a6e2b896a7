"""The one method of inference: Student's interval over seeds, stratified by domain.

The domains and their problems are held fixed, and each domain counts the same.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from gnnattn.experiments.study.rows import Row

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """The mean of the domains' means, with each domain's variance over seeds and its number of seeds."""

    mean: float
    variances: tuple[float, ...]
    seeds: tuple[int, ...]

    @classmethod
    def of(cls, samples: Collection[Sequence[float]]) -> Estimate:
        """From each domain's values."""
        with np.errstate(invalid="ignore", over="ignore"):
            mean = float(np.mean([np.mean(sample) for sample in samples]))
            variances = tuple(float(np.var(sample, ddof=len(sample) > 1)) for sample in samples)
        return cls(mean, variances, tuple(map(len, samples)))

    def half_width(self, confidence: float = CONFIDENCE) -> float:
        """With the degrees of freedom of Satterthwaite (1946). NaN if a domain has only one seed."""
        if min(self.seeds) < 2 or not math.isfinite(self.mean):
            return math.nan
        parts = [variance / seeds for variance, seeds in zip(self.variances, self.seeds)]
        if not (total := sum(parts)):
            return 0.0
        freedom = 1 / sum((part / total) ** 2 / (seeds - 1) for part, seeds in zip(parts, self.seeds))
        return float(special.stdtrit(freedom, (1 + confidence) / 2)) * math.sqrt(total) / len(parts)


def estimate(rows: Iterable[Row], column: str) -> Estimate | None:
    """That of a column, or None if no row has it."""
    samples = collections.defaultdict(list)
    for row in rows:
        if column in row:
            samples[row["domain"]].append(row[column])
    return Estimate.of(samples.values()) if samples else None
