"""Multi-head attention over segments and over dense sets."""

from __future__ import annotations

import chex
import jax
import jax.numpy as jnp

from gnnattn.ops import segments


def segment_attention(scores: jax.Array, values: jax.Array, ids: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """y_s^h = Σ_i softmax_i(score_i^h) · value_i^h over the rows of segment s, and the log-normaliser.

    Args:
      scores: [E, H].
      values: [E, H, d].
      ids: [E] each row's segment.
      count: the number of segments.

    Returns:
      [count, H, d] and [count, H], both zero on an empty segment.
    """
    chex.assert_rank([scores, values, ids], [2, 3, 1])
    weights, shift = segments.shifted_exp(scores, ids, count)
    total = segments.at_least_one(segments.segment_sum(weights, ids, count))
    return weighted_sum(weights, values, ids, count) * (1 / total)[..., None], shift + jnp.log(total)


def weighted_sum(weights: jax.Array, values: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """y_s^h = Σ_i weight_i^h · value_i^h over the rows of segment s: from [E, H] and [E, H, d] to [count, H, d]."""
    chex.assert_shape(weights, (len(ids), values.shape[1]))
    weighted = (weights[..., None] * values).reshape(len(ids), values.shape[1] * values.shape[2])
    return segments.segment_sum(weighted, ids, count).reshape(count, *values.shape[1:])


def adaptive_sharpness(slope: jax.Array, power: jax.Array, degree: jax.Array) -> jax.Array:
    """1 + softplus(slope) · log(1 + degree)^(1 + tanh power): an inverse temperature, after arXiv 2506.16640."""
    chex.assert_equal_shape([slope, power])
    return 1 + jax.nn.softplus(slope) * jnp.log1p(jnp.maximum(degree, 1)) ** (1 + jnp.tanh(power))


def masked_softmax(scores: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The softmax over the last axis where `mask` holds, and its log-normaliser. A fully masked row gives zeros."""
    shift = jax.lax.stop_gradient(jnp.max(scores, axis=-1, keepdims=True, where=mask, initial=-jnp.inf))
    shift = jnp.where(shift == -jnp.inf, 0, shift)
    weights = jnp.exp(jnp.where(mask, scores - shift, -jnp.inf))
    total = segments.at_least_one(weights.sum(axis=-1, keepdims=True))
    return weights / total, (shift + jnp.log(total))[..., 0]


def self_attention(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    """softmax(Q Kᵀ / √d) V for one small set: each argument is [m, H, d]."""
    chex.assert_rank([queries, keys, values], 3)
    scores = (queries[:, None] * keys[None]).sum(axis=-1) / queries.shape[-1] ** 0.5
    return (jax.nn.softmax(scores, axis=1)[..., None] * values[None]).sum(axis=1)
