"""Sparse alternatives to `segments.segment_softmax`. Each takes scores [E, ...] and gives weights of that shape."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from gnnattn.ops import segments

_NEWTON_STEPS = 9  # Enough for float32 on segments of 10⁵ rows.


def segment_entmax(x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """y_i = max(x_i / 2 − τ_s, 0)², with the τ_s that makes a segment sum to 1 (Peters, Niculae and Martins 2019).

    This is 1.5-entmax: a row that is 2 or more below its segment's largest gets exactly 0. Newton's method finds τ from
    below, as the root of the convex ‖max(x / 2 − τ, 0)‖ − 1. Only its last step is differentiated, which at the root
    gives the implicit gradient.
    """
    z = (x - segments.take(segments.segment_max(jax.lax.stop_gradient(x), ids, count), ids)) / 2

    def excess(z: jax.Array, threshold: jax.Array) -> jax.Array:
        return jax.nn.relu(z - segments.take(threshold, ids))

    def newton_step(z: jax.Array, threshold: jax.Array) -> jax.Array:
        above = excess(z, threshold)
        norm = jnp.sqrt(segments.at_least_one(segments.segment_sum(above**2, ids, count)))
        return threshold + (norm - 1) * norm / segments.at_least_one(segments.segment_sum(above, ids, count))

    constant = jax.lax.stop_gradient(z)
    lowest = jnp.full((count, *x.shape[1:]), -1, z.dtype)
    threshold = jax.lax.fori_loop(0, _NEWTON_STEPS, lambda _, threshold: newton_step(constant, threshold), lowest)
    return excess(z, newton_step(z, threshold)) ** 2


def segment_hardmax(x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """y_i = 1 for a segment's largest row, shared among ties, and else 0 (Merrill, Sabharwal and Smith 2022).

    Its gradient is the softmax's: the straight-through estimator (Bengio, Léonard and Courville 2013).
    """
    largest = segments.segment_max(jax.lax.stop_gradient(x), ids, count)
    winners = (x >= segments.take(largest, ids)).astype(x.dtype)
    ties = segments.at_least_one(segments.segment_sum(winners, ids, count))
    soft = segments.segment_softmax(x, ids, count)
    return winners / segments.take(ties, ids) + (soft - jax.lax.stop_gradient(soft))
