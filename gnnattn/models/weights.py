"""Parameters by name.

The network asks for each parameter where it uses it, with its shape. Tracing the network once with a `Weights`
that only takes notes therefore lists them all, and shapes are written down in one place.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gnnattn.models.config import Config
from gnnattn.ops import layers
from gnnattn.runtime.errors import InputError

Params = Mapping[str, jax.Array]
Layer = Callable[[jax.Array], jax.Array]
RowLayer = Callable[[jax.Array, jax.Array], jax.Array]  # Of embeddings [N + 1, k] and rows of objects [R, m].


class Spec(NamedTuple):
    """A parameter's shape, and the normal distribution that it starts from."""

    shape: tuple[int, ...]
    std: float
    mean: float


@dataclasses.dataclass(frozen=True)
class Weights:
    """The parameters under one prefix. With `notes`, records what is asked for and returns zeros."""

    config: Config
    params: Params
    notes: dict[str, Spec] | None = None
    prefix: str = ""
    biases: bool = True

    def __truediv__(self, name: str) -> Weights:
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}/")

    def __call__(self, name: str, shape: tuple[int, ...], *, std: float | None = None, mean: float = 0.0) -> jax.Array:
        """A parameter. Unless `std` says otherwise a vector starts at `mean`, and a matrix at std 1/√rows."""
        if self.notes is None:
            return self.params[self.prefix + name]
        self.notes[self.prefix + name] = Spec(tuple(shape), _usual_std(shape) if std is None else std, mean)
        return jnp.zeros(shape)

    def bias(self, shape: tuple[int, ...]) -> jax.Array:
        return self("b", shape, std=0.1) if self.biases else jnp.zeros(shape)

    def dense(self, inputs: int, outputs: int, *, bias: bool = True, gain: float = 1.0) -> Layer:
        weight, offset = self._factors(inputs, outputs, bias, gain)
        return lambda x: layers.dense(x, weight, offset, dtype=self.config.dtype)

    def dense_of_rows(self, inputs: int, outputs: int) -> RowLayer:
        """`dense`, for an input that joins the embeddings of each row's objects."""
        weight, offset = self._factors(inputs, outputs)
        return lambda f, rows: layers.dense_of_rows(f, rows, weight, offset, dtype=self.config.dtype)

    def _factors(
        self, inputs: int, outputs: int, bias: bool = True, gain: float = 1.0
    ) -> tuple[jax.Array, jax.Array | None]:
        weight = self("w", (inputs, outputs), std=gain / math.sqrt(max(inputs, 1)))
        return weight, self.bias((outputs,)) if bias and self.biases else None

    def mlp(self, inputs: int, outputs: int, *, hidden: int | None = None) -> Layer:
        """Dense, activation, dense. The hidden layer is as wide as the input unless told otherwise."""
        hidden = hidden or inputs
        inner, outer = (self / "inner").dense(inputs, hidden), (self / "outer").dense(hidden, outputs)
        return lambda x: outer(self.activation(inner(x)))

    def numbers(self, *shape: int) -> jax.Array:
        """What `magnitudes.features` are multiplied by."""
        return self("numbers", shape, std=0.25)

    def layer_norm(self) -> Layer:
        scale, bias = self("scale", (self.config.width,), mean=1.0), self("b", (self.config.width,))
        return lambda x: layers.layer_norm(x, scale, bias)

    @property
    def activation(self) -> Layer:
        return layers.ACTIVATIONS[self.config.activation]


def _usual_std(shape: tuple[int, ...]) -> float:
    return 1 / math.sqrt(max(shape[-2], 1)) if len(shape) > 1 else 0.0


def for_each_head(weights: Weights, function: Callable[..., jax.Array], *inputs: jax.Array) -> jax.Array:
    """Maps `function(param, ...)` over the heads of inputs [E, H, ...]. Each head has parameters of its own."""
    heads = inputs[0].shape[1]

    def one_head(head: jax.Array, *own: jax.Array) -> jax.Array:
        def param(name: str, shape: tuple[int, ...], *, std: float | None = None, mean: float = 0.0) -> jax.Array:
            std = _usual_std(shape) if std is None else std
            return jnp.asarray(weights(name, (heads, *shape), std=std, mean=mean))[head]

        return function(param, *own)

    return jax.vmap(one_head, in_axes=(0, *[1] * len(inputs)), out_axes=1)(jnp.arange(heads), *inputs)


def call_custom(kind: str, function: Callable[..., jax.Array], shape: tuple[int, ...], *inputs: object) -> jax.Array:
    """Calls a function of the user's, and checks the shape of its result."""
    result = function(*inputs)
    if jnp.shape(result) != shape:
        raise InputError(f"the {kind} function must return an array of shape {shape}, not {jnp.shape(result)}")
    return result
