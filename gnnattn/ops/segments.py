"""Reductions of rows into segments. All give zero, and finite gradients, on an empty segment.

jraph's maximum and softmax do not: they give -inf and NaN there.

Padding all points at the last row. An accelerator adds to one row serially, so there it is spread over copies.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import jraph

from gnnattn.ops import compiling

_ROWS_FOR_A_COPY = 16
_MAGNITUDE = 0x7FFFFFFF  # All the bits of a float but its sign.
_NANS_OF_A_SIGN = 2**23 - 1


def _spread(ids: jax.Array, count: int) -> tuple[jax.Array, int]:
    """The ids, with those of the last row dealt out over it and some copies after it; and the number of copies."""
    copies = ids.size // _ROWS_FOR_A_COPY
    turns = jnp.arange(ids.size, dtype=jnp.int32).reshape(ids.shape) % (copies + 1)
    return jnp.where(ids == count - 1, ids + turns, ids), copies


def _scattered(scatter: Callable, reduce: Callable, x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    chex.assert_equal_shape_prefix([x, ids], 1)
    if not compiling.for_accelerator():
        return scatter(x, ids, count)
    ids, copies = _spread(ids, count)
    real, last = jnp.split(scatter(x, ids, count + copies), [count - 1])
    return jnp.concatenate([real, reduce(last, axis=0, keepdims=True)])


def take(rows: jax.Array, ids: jax.Array) -> jax.Array:
    """`rows[ids]` without bounds checks: padding points at a spare row, so every index is in range."""
    if rows.ndim > 1 and compiling.for_accelerator():  # For the gradient, which adds to the rows.
        ids, copies = _spread(ids, len(rows))
        rows = jnp.concatenate([rows, jnp.broadcast_to(rows[-1], (copies, *rows.shape[1:]))])
    return pick(rows, ids)


def pick(rows: jax.Array, ids: jax.Array) -> jax.Array:
    """`take` for rows of which none is spare, or that have no gradient."""
    return jnp.asarray(rows).at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)


def sum_of_rows(rows: jax.Array, ids: jax.Array) -> jax.Array:
    """y_i = Σ_t rows[ids[t, i]], for ids [T, n] with a small T."""
    first, *others = (take(rows, term) for term in ids)
    return _vectorised(sum(others, first))


@jax.custom_jvp
def _vectorised(x: jax.Array) -> jax.Array:
    """x. On a CPU, a loop that only adds is unrolled and left scalar, and takes twice as long as one that clips."""
    return x if compiling.for_accelerator() else jnp.maximum(x, jnp.finfo(x.dtype).min)


_vectorised.defjvps(lambda tangent, *_: tangent)


def segment_sum(x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """y_s = Σ {x_i : ids_i = s}."""
    return _scattered(jraph.segment_sum, jnp.sum, x, ids, count)


def sizes(ids: jax.Array, count: int) -> jax.Array:
    """[count, 1] the number of rows in each segment."""
    return segment_sum(jnp.ones((len(ids), 1)), ids, count)


def segment_mean(x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """y_s = mean {x_i : ids_i = s}."""
    return segment_sum(x, ids, count) / jnp.maximum(sizes(ids, count), 1)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def segment_max(x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """y_s = max {x_i : ids_i = s}, elementwise. Ties share the gradient equally."""
    if x.dtype == jnp.float32 and not compiling.for_accelerator():
        largest = _max_by_bits(x, ids, count)
    else:
        largest = _scattered(jraph.segment_max, jnp.max, x, ids, count)
    return jnp.where(largest == -jnp.inf, 0, largest)


def _max_by_bits(x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """On a CPU, XLA's maximum of floats takes four times as long as that of integers, for the sake of NaN and −0."""
    chex.assert_equal_shape_prefix([x, ids], 1)
    # Below −∞ are the NaNs that have a sign. The shift wraps them round to the top, where the others are.
    keys = _in_order(jax.lax.bitcast_convert_type(x, jnp.int32)) - _NANS_OF_A_SIGN
    lowest = jnp.full((count, *x.shape[1:]), jnp.iinfo(jnp.int32).min, jnp.int32)
    largest = lowest.at[ids].max(keys, wrap_negative_indices=False)
    return jax.lax.bitcast_convert_type(_in_order(largest + _NANS_OF_A_SIGN), jnp.float32)


def _in_order(bits: jax.Array) -> jax.Array:
    """From the bits of floats to integers that are in the same order, and back."""
    return bits ^ ((bits >> 31) & _MAGNITUDE)


@segment_max.defjvp
def _segment_max_jvp(
    count: int, primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    x, ids = primals
    largest = segment_max(x, ids, count)
    winners = (x == take(largest, ids)).astype(x.dtype)
    return largest, segment_sum(winners * tangents[0], ids, count) / jnp.maximum(segment_sum(winners, ids, count), 1)


def shifted_exp(x: jax.Array, ids: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """exp(x_i − c_s) and c_s, for c_s the segment's maximum held constant. A non-empty segment sums to 1 or more."""
    shift = segment_max(jax.lax.stop_gradient(x), ids, count)
    return jnp.exp(x - take(shift, ids)), shift


def at_least_one(total: jax.Array) -> jax.Array:
    """Guards the sums of `shifted_exp` on empty segments. `maximum` would halve the gradient at exactly 1."""
    return jnp.where(total > 0, total, 1)


def segment_logsumexp(x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """y_s = log Σ {exp x_i : ids_i = s}."""
    weights, shift = shifted_exp(x, ids, count)
    return shift + jnp.log(at_least_one(segment_sum(weights, ids, count)))


def segment_smooth_max(x: jax.Array, ids: jax.Array, count: int, alpha: float) -> jax.Array:
    """y_s = log Σ {exp α·x_i : ids_i = s} / α."""
    return segment_logsumexp(alpha * x, ids, count) / alpha


def segment_softmax(x: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """y_i = exp x_i / Σ {exp x_j : ids_j = ids_i}."""
    weights, _ = shifted_exp(x, ids, count)
    return weights / take(segment_sum(weights, ids, count), ids)
