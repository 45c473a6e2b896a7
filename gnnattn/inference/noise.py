"""`network.draw_noise` in NumPy, so that a model with noise gives the same values without JAX."""

from __future__ import annotations

import functools
import statistics

import numpy as np

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def _threefry(key: tuple[np.ndarray, np.ndarray], counter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Threefry-2x32 with 20 rounds (Salmon et al. 2011), of the block (0, counter)."""
    keys = (*key, key[0] ^ key[1] ^ np.uint32(_PARITY))
    x = keys[0]
    y = counter + keys[1]
    for i in range(1, 6):
        for bits in _ROTATIONS[(i - 1) % 2]:
            x = x + y
            y = (y << bits | y >> (32 - bits)) ^ x
        x = x + keys[i % 3]
        y = y + keys[(i + 1) % 3] + np.uint32(i)
    return x, y


@functools.lru_cache(maxsize=8)
def draw(seed: int, objects: int, width: int) -> np.ndarray:
    """[objects, width] what `jax.random.normal` gives for `fold_in(key(seed), object)`."""
    keys = _threefry(
        (np.zeros(1, np.uint32), np.full(1, seed, np.uint32)), np.arange(objects, dtype=np.uint32)[:, None]
    )
    high, low = _threefry(keys, np.arange(width, dtype=np.uint32))
    uniform = ((high ^ low) >> 9) / 2**23 + 2**-25  # JAX starts its interval one float above −1.
    return np.vectorize(statistics.NormalDist().inv_cdf, [np.float32])(uniform)
