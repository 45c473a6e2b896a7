"""SOAP (Vyas et al., 2024): Adam in the eigenbases of each matrix's gradients, for parameters in one vector.

On fixed labels of Termes and of Rovers it reached Adam's held-out loss in about half the steps, each a quarter dearer.
It departs from the paper in these ways:

- A matrix is cut into square blocks of up to 32 rows, each with its own two bases. Weights whose shape does not fit get
  Adam.
- The bases start as the identity, so the first `soap_every` steps are Adam's. They are then computed anew each time by
  a full eigendecomposition, where the paper takes one step of power iteration and QR.
- The second moments are not reordered when the bases change. Each entry of the rotated step is clipped to ±1 instead.
- β₁ is 0.9 and β₂ 0.99, where the paper's default for both is 0.95.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gnnattn.ops import compiling

_LARGEST_BLOCK = 32
_ROWS = jax.lax.ScatterDimensionNumbers((1,), (), (0,))
_product = functools.partial(jnp.matmul, precision="highest")


class SoapState(NamedTuple):
    """`square` is in the bases. Those and the covariances are [2, B, b, b], for the two sides of B blocks."""

    steps: jax.Array
    mean: jax.Array
    square: jax.Array
    covariances: jax.Array
    bases: jax.Array


def blocks_of(shapes: Iterable[tuple[int, ...]], width: int) -> np.ndarray:
    """[B, b] where each row of each square block starts, in the vector that joins arrays of these shapes.

    b is a divisor of `width`. An array has blocks if its last two sizes are multiples of b.
    """
    size = max(divisor for divisor in range(1, _LARGEST_BLOCK + 1) if width % divisor == 0)
    blocks: list[np.ndarray] = [np.zeros((0, size), np.int32)]
    first = 0
    for shape in shapes:
        if len(shape) > 1 and all(shape) and shape[-2] % size == shape[-1] % size == 0:
            starts = first + np.arange(0, math.prod(shape), size).reshape(-1, size, shape[-1] // size)
            blocks.append(starts.swapaxes(1, 2).reshape(-1, size))
        first += math.prod(shape)
    return np.concatenate(blocks, dtype=np.int32)


def scale_by_soap(
    blocks: np.ndarray, every: int, b1: float = 0.9, b2: float = 0.99, eps: float = 1e-8
) -> optax.GradientTransformation:
    """Outside the blocks this is Adam, and so it is everywhere for the first `every` steps.

    Args:
      blocks: from `blocks_of`.
      every: the steps between two computations of the bases.
      b1, b2, eps: as in Adam. The covariances decay by `b2` too.
    """
    count, size = blocks.shape

    def take(vector: Any) -> jax.Array:
        rows = jax.vmap(lambda start: jax.lax.dynamic_slice(vector, (start,), (size,)))(blocks.ravel())
        return rows.reshape(count, size, size)

    def put(vector: Any, matrices: jax.Array) -> jax.Array:
        return jax.lax.scatter(vector, blocks.reshape(-1, 1), matrices.reshape(-1, size), _ROWS, unique_indices=True)

    def init(weights: Any) -> SoapState:
        bases = jnp.tile(jnp.eye(size, dtype=weights.dtype), (2, count, 1, 1))
        zeros = jnp.zeros_like(weights)
        return SoapState(jnp.zeros((), jnp.int32), zeros, zeros, jnp.zeros_like(bases), bases)

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Any, SoapState]:
        steps = state.steps + 1
        mean = b1 * state.mean + (1 - b1) * gradient
        matrices = take(gradient)
        rotated = _rotate(state.bases, matrices)
        rotated_mean = _rotate(state.bases, take(mean))
        square = b2 * state.square + (1 - b2) * put(gradient, rotated) ** 2
        direction = put(mean, rotated_mean) / (1 - b1**steps) / (jnp.sqrt(square / (1 - b2**steps)) + eps)
        bounded = jnp.clip(take(direction), -1, 1)  # After a change of basis, `square` is only about right.
        sides = jnp.stack([matrices, matrices.mT])
        covariances = b2 * state.covariances + _product(sides, sides.mT)
        bases = _refreshed(steps % every == 0, covariances, state.bases)
        return put(direction, _rotate(state.bases.mT, bounded)), SoapState(steps, mean, square, covariances, bases)

    return optax.GradientTransformation(init, update)


def _rotate(bases: jax.Array, matrices: jax.Array) -> jax.Array:
    """Uᵀ G V. It is a loop because each product takes long to compile."""
    return jax.lax.scan(lambda x, basis: (_product(x.mT, basis), None), matrices, bases)[0]


@jax.custom_batching.sequential_vmap  # Plain `vmap` would take both branches at every step.
def _refreshed(is_due: jax.Array, covariances: jax.Array, bases: jax.Array) -> jax.Array:
    return jax.lax.cond(is_due, lambda: _eigenvectors(covariances), lambda: bases)


def _eigenvectors(matrices: jax.Array) -> jax.Array:
    if compiling.for_accelerator():
        return jnp.linalg.eigh(matrices)[1]
    # For a batch, jaxlib has one thread of its pool wait for the others. With as many devices as cores, all wait.
    singly = jax.lax.map(lambda matrix: jnp.linalg.eigh(matrix)[1], matrices.reshape(-1, *matrices.shape[-2:]))
    return singly.reshape(matrices.shape)
