"""Dense layers, normalisation and activations."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gnnattn.ops import segments

_ROWS_TO_PROJECT_ONCE = 1.5  # For each object. On a CPU, the two ways take about as long at 1.


def dense(x: jax.Array, weight: jax.Array, bias: jax.Array | None = None, *, dtype: str = "float32") -> jax.Array:
    """x W + b, with the factors rounded to `dtype` and the sum kept in float32."""
    y = jnp.matmul(x.astype(dtype), weight.astype(dtype), preferred_element_type=jnp.float32)
    return y if bias is None else y + jnp.broadcast_to(bias, y.shape)


def dense_of_rows(
    f: jax.Array, rows: jax.Array, weight: jax.Array, bias: jax.Array | None = None, *, dtype: str = "float32"
) -> jax.Array:
    """(f(o_1) ‖ … ‖ f(o_m)) W + b, for each row of objects in `rows` [R, m].

    That is Σ_t f(o_t) W_t + b. Where rows outnumber objects, each object is multiplied once for each slot, and the rows
    gather the products.
    """
    count, arity = rows.shape
    if not arity or count < _ROWS_TO_PROJECT_ONCE * len(f):
        return dense(segments.take(f, rows.ravel()).reshape(count, len(weight)), weight, bias, dtype=dtype)
    first, *others = (
        segments.take(dense(f, block, None if slot else bias, dtype=dtype), rows[:, slot])
        for slot, block in enumerate(jnp.split(weight, arity))
    )
    return sum(others, first)


def layer_norm(x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    """(x − mean) / √(variance + 10⁻⁵) · scale + bias, over each row of a matrix."""
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(axis=-1, keepdims=True) + 1e-5) * scale[None] + bias[None]


@jax.custom_jvp
def mish(x: jax.Array) -> jax.Array:
    """x · tanh(softplus x) from one exponential: x − 2x / ((eˣ + 1)² + 1)."""
    e = jnp.exp(x) + 1
    return x - 2 * x / (e * e + 1)


@mish.defjvp
def _mish_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    (x,) = primals
    e = jnp.exp(jnp.minimum(x, 20.0))
    n = e * (e + 2)
    inverse = 1 / (n + 2)
    return mish(x), tangents[0] * ((n + 4 * jnp.minimum(x, 20.0) * (e * (e + 1) * inverse)) * inverse)


ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": jax.nn.relu,
    "mish": mish,
    "sigmoid": jax.nn.sigmoid,
}
