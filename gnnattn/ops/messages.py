"""Messages that are affine in an atom's arguments, as one matrix for the whole atom.

The linear, sender-only and CompGCN rules all have this form, so each costs one product a relation, and attention's
key and value projections fold into the same product.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np


class Affine(NamedTuple):
    """m_j = bias_j + Σ_t f(o_t) blocks_{t,j}, with blocks [m, m, k, d] and bias [m, d]."""

    blocks: jax.Array
    bias: jax.Array

    def then(self, weight: jax.Array, bias: jax.Array) -> Affine:
        """The map followed by m_j ↦ m_j weight_j + bias_j."""
        return Affine(
            jnp.einsum("tjab,jbc->tjac", self.blocks, weight), jnp.einsum("jb,jbc->jc", self.bias, weight) + bias
        )

    def plus_receiver(self) -> Affine:
        """The map with f(o_j) added to m_j."""
        m, _, k, _ = self.blocks.shape
        return Affine(self.blocks + jnp.eye(m)[:, :, None, None] * jnp.eye(k)[None, None], self.bias)

    def flat(self) -> tuple[jax.Array, jax.Array]:
        """The [m·k, m·d] matrix and the [m·d] bias."""
        m, _, k, d = self.blocks.shape
        return self.blocks.transpose(0, 2, 1, 3).reshape(m * k, m * d), self.bias.reshape(m * d)


def slot_pairs(arity: int) -> list[tuple[int, int]]:
    """The pairs (t, j) of a sending and a different receiving slot, in the order in which weights are stored."""
    return list(itertools.permutations(range(arity), 2))


def directions(arity: int) -> np.ndarray:
    """For each of `slot_pairs`, 0 if it sends towards a later slot and 1 if it is the inverse."""
    return np.array([t > j for t, j in slot_pairs(arity)], np.int32)


def by_slot_pair(others: jax.Array, own: jax.Array) -> jax.Array:
    """[m, m, ...] from the entries [m(m−1), ...] for t ≠ j and [m, ...] for t = j."""
    arity = len(own)
    index = np.diag(np.arange(arity) + arity * (arity - 1))
    for i, pair in enumerate(slot_pairs(arity)):
        index[pair] = i
    return jnp.concatenate([others, own])[index]


def compose(kind: str, z: jax.Array, weight: jax.Array) -> tuple[jax.Array, jax.Array]:
    """(A, c) such that φ(f, z) W = f A + c, for φ = f − z, f ⊙ z, or (f ⋆ z)_i = Σ_n f_n z_{(n+i) mod k}."""
    chex.assert_rank([z, weight], [1, 2])
    if kind == "subtract":
        return weight, -z @ weight
    if kind == "product":
        return z[:, None] * weight, jnp.zeros(weight.shape[1])
    steps = np.arange(len(z))
    return z[(steps[:, None] + steps[None]) % len(z)] @ weight, jnp.zeros(weight.shape[1])
