"""A number as the bounded features φ that a network takes. native/network/magnitudes.h has the same function.

    φ(v) = (1, [v > 0], [v < 0], v/(1 + |v|), v/(8 + |v|), v/(64 + |v|), sign(v) λ/(4 + λ), v/s)

Here λ = log(1 + |v|), and s is the largest |v| of the same quantity in the state. The last feature is linear and free
of scale: with it, linear messages and the maximum can sum tolls along a best path.

For an action's cost, s is the largest |v| of the functions that costs use, and v/s is cut at 4. For its margin, v/s is
0. A score thus does not depend on which other actions are scored.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

FEATURES = 8
LIMIT = 1e30  # Larger numbers count as this, which float32 holds.
_MOST_SHARE = 4.0  # A cost may pass the largest of its terms.


def features(values: Any, scales: Any = np.inf, xp: ModuleType = np) -> Any:
    """[..., FEATURES] φ of each value, or zeros for NaN, which stands for no value and so for padding.

    Args:
      scales: what the last feature divides by. For an atom it is the largest |v| of its quantity in its state, for a
        cost the largest |v| of the static functions that costs use, and for an action's margin ∞.
      xp: `numpy`, or `jax.numpy` under a transformation.
    """
    given = ~xp.isnan(values)
    v = xp.clip(xp.where(given, values, 0), -LIMIT, LIMIT).astype(np.float32)
    size = xp.abs(v)
    logarithm = xp.log1p(size)
    share = v / xp.where(scales > 0, xp.maximum(scales, size / _MOST_SHARE), np.inf)
    signs = given, v > 0, v < 0
    sizes = v / (1 + size), v / (8 + size), v / (64 + size), xp.sign(v) * logarithm / (4 + logarithm)
    return xp.stack([column.astype(np.float32) for column in (*signs, *sizes, share)], axis=-1)


def with_scales(values: np.ndarray, scales: np.ndarray | float) -> np.ndarray:
    """[..., 2] the two arguments of `features`, which take less room than its result."""
    pairs = np.empty((*values.shape, 2), np.float32)
    pairs[..., 0] = np.clip(values, -LIMIT, LIMIT)
    pairs[..., 1] = scales
    return pairs


def largest(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each value, the largest |v| in its group. Groups are small integers."""
    peaks = np.zeros(groups.max(initial=0) + 1)
    np.maximum.at(peaks, groups, np.abs(values))
    return np.minimum(peaks, LIMIT)[groups]
