"""Dense layers, normalisation and activations."""

from __future__ import annotations

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp


def dense(x: jax.Array, weight: jax.Array, bias: jax.Array | None = None, *, dtype: str = "float32") -> jax.Array:
    """x W + b, with the factors rounded to `dtype` and the sum kept in float32."""
    y = jnp.matmul(x.astype(dtype), weight.astype(dtype), preferred_element_type=jnp.float32)
    return y if bias is None else y + jnp.broadcast_to(bias, y.shape)


def layer_norm(x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
    """(x − mean) / √(variance + 10⁻⁵) · scale + bias, over each row of a matrix."""
    chex.assert_shape([scale, bias], x.shape[-1:])
    standard = jax.nn.standardize(x, variance=x.var(axis=-1, keepdims=True), epsilon=1e-5)
    return standard * scale[None] + bias[None]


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
