"""Numbers on the device, in JAX's default float type, with rounding errors kept out of short decimals."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.env.tables import EQUAL, GREATER, LESS, OPERATORS, Comparisons, Operations

_DECIMALS = 9
_ROUNDING_ERRORS = 2  # In units of the type's epsilon: two operands, the operation and the scaling, at a half each.


def tidied(x: jax.Array, size: jax.Array) -> jax.Array:
    """The nearest short decimal if `x` is within rounding error of it, so that 0.1 + 0.2 − 0.3 is 0.

    Args:
      x: results of arithmetic.
      size: for each, the largest magnitude that took part. A short decimal ends within the type's digits of that.
    """
    kind = jnp.finfo(x.dtype)
    power = jnp.ones_like(x)
    for decimals in range(1, _DECIMALS + 1):
        power = jnp.where(size < 10.0 ** (kind.precision - decimals), 10.0**decimals, power)
    nearest = jnp.round(x * power) / power
    return jnp.where(jnp.abs(nearest - x) <= _ROUNDING_ERRORS * kind.eps * size, nearest, x)


def rounded(x: jax.Array) -> jax.Array:
    """To nine decimals, as the host keeps values and compares them, wherever the type has so many."""
    power = jnp.where(abs(x) < 10.0 ** (jnp.finfo(x.dtype).precision - _DECIMALS), 10.0**_DECIMALS, 0)
    return jnp.where(power > 0, jnp.round(x * power) / power, x)


def evaluate(operations: Operations, values: jax.Array) -> jax.Array:
    """The registers with the result of every operation."""
    if not len(operations.result):
        return values
    chosen = [operations.operator == i for i in range(len(OPERATORS))]
    is_sum = ~(chosen[OPERATORS.index("*")] | chosen[OPERATORS.index("/")])

    def one_pass(_: int, values: jax.Array) -> jax.Array:
        left, right = values[operations.left], values[operations.right]
        plain = left + right, left - right, left * right, left / right
        x = jnp.select(chosen, [*plain, rounded(left) - rounded(right), abs(left - right)])
        size = jnp.maximum(jnp.abs(x), jnp.where(is_sum, jnp.maximum(jnp.abs(left), jnp.abs(right)), 0))
        return values.at[operations.result].set(jnp.where(jnp.isfinite(x), tidied(x, size), np.nan))

    return jax.lax.fori_loop(0, len(operations.passes), one_pass, values)


def compare(comparisons: Comparisons, values: jax.Array) -> jax.Array:
    """Whether each comparison holds."""
    x = values[comparisons.difference]
    return (LESS * (x < 0) + EQUAL * (x == 0) + GREATER * (x > 0)) & comparisons.signs > 0


def is_inexact(values: jax.Array) -> jax.Array:
    """Which values are so large that the type lacks some integers near them."""
    return jnp.abs(values) >= 2.0 ** (jnp.finfo(values.dtype).nmant + 1)
