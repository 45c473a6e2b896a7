"""Losses, one number for each state of a batch. A segment is a state with its successors or its actions."""

from __future__ import annotations

import chex
import jax
import jax.numpy as jnp
import optax

from gnnattn.ops import segments

_EXCLUDED = 1e9


def regression(values: jax.Array, optimal: jax.Array) -> jax.Array:
    """|V − V*|, for the network's `values` and the `optimal` costs (Ståhlberg, Bonet and Geffner, ICAPS 2022)."""
    chex.assert_equal_shape([values, optimal])
    return jnp.abs(values - optimal)


def backup(values: jax.Array, costs: jax.Array, parents: jax.Array) -> jax.Array:
    """b(s) = min {cost + V(s′) : s′ has the parent s}. A state that is no successor has the parent `len(values)`."""
    chex.assert_equal_shape([values, costs, parents])
    return -segments.segment_max(-(costs + values), parents, len(values) + 1)[:-1]


def bellman(values: jax.Array, backups: jax.Array, optimal: jax.Array) -> jax.Array:
    """max(0, b − V) + max(0, V* − V) + max(0, V − 2V*), and |V| where V* = 0.

    The loss L1 of Ståhlberg, Bonet and Geffner (KR 2022): V need not be optimal, if following it makes progress.

    Args:
      values: V.
      backups: b, from `backup`.
      optimal: V*.
    """
    chex.assert_equal_shape([values, backups, optimal])
    descent = jnp.where(optimal > 0, jax.nn.relu(backups - values), 0)
    return descent + jax.nn.relu(optimal - values) + jax.nn.relu(values - 2 * optimal)


def ranking(scores: jax.Array, best: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """−log of the probability that a segment's softmax puts on its best rows; 0 for a segment with none.

    Args:
      scores: one for each row; higher is better.
      best: whether each row is optimal.
      ids: each row's segment.
      count: the number of segments.
    """
    chex.assert_equal_shape([scores, best, ids])
    everything = segments.segment_logsumexp(scores, ids, count)
    chosen = segments.segment_logsumexp(jnp.where(best, scores, -_EXCLUDED), ids, count)
    return jnp.where(segments.segment_sum(best.astype(jnp.float32), ids, count) > 0, everything - chosen, 0)


def binary(log_odds: jax.Array, truth: jax.Array) -> jax.Array:
    """The cross-entropy of a yes-or-no prediction."""
    chex.assert_equal_shape([log_odds, truth])
    return optax.losses.sigmoid_binary_cross_entropy(log_odds, truth)
