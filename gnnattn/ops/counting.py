"""Rank and select on a mask (Jacobson 1989), through words of 32 bits. A running sum over all of it is far slower."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_BITS = 32
_FEW_WORDS = 32  # Comparing with each of so many is quicker than bisecting them.


class Counted(NamedTuple):
    words: jax.Array
    before: jax.Array  # For each word, the true entries in the earlier ones.

    @classmethod
    def of(cls, mask: jax.Array) -> Counted:
        bits = jnp.pad(mask, (0, _BITS - len(mask) % _BITS)).reshape(-1, _BITS).astype(jnp.uint32)
        words = (bits << np.arange(_BITS, dtype=np.uint32)[None]).sum(axis=1, dtype=jnp.uint32)
        counts = _ones(words)
        return cls(words, jnp.cumsum(counts, dtype=jnp.int32) - counts)

    def rank(self, places: jax.Array) -> jax.Array:
        """How many true entries come before each place, which may be the mask's length."""
        word = places // _BITS
        lower = (np.uint32(1) << (places % _BITS).astype(jnp.uint32)) - 1
        return self.before[word] + _ones(self.words[word] & lower)

    def select(self, ranks: jax.Array) -> jax.Array:
        """The place of the true entry that has each of `ranks` [R] before it; past the mask's end if there is none."""
        method = "compare_all" if len(self.words) <= _FEW_WORDS else "scan"
        word = jnp.searchsorted(self.before, ranks, side="right", method=method).astype(jnp.int32) - 1
        up_to = _ones(self.words[word, None] << np.arange(_BITS, dtype=np.uint32)[None])
        return _BITS * word + (up_to <= (ranks - self.before[word])[:, None]).sum(axis=1, dtype=jnp.int32)


def _ones(words: jax.Array) -> jax.Array:
    return jax.lax.population_count(words).astype(jnp.int32)
