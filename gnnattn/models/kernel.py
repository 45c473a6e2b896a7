"""`network.forward` as one call of the compiled back end, with its gradient as another. For CPUs."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn import native
from gnnattn.data.batch import Batch
from gnnattn.models import packing
from gnnattn.models.config import Config
from gnnattn.models.network import Outputs

_FORWARD, _BACKWARD = "gnnattn_forward", "gnnattn_backward"
_Ends = tuple[jax.Array, ...]  # The values, the dead ends and the scores.


@functools.cache
def _register() -> None:
    module = native.load("_network")
    jax.ffi.register_ffi_target(_FORWARD, module.FORWARD, platform="cpu")
    jax.ffi.register_ffi_target(_BACKWARD, module.BACKWARD, platform="cpu")


def forward(
    config: Config,
    weights: jax.Array,
    batch: Batch,
    noise: jax.Array | None = None,
    *,
    warm_up: jax.Array | None = None,
    instruction_set: int = 0,
) -> Outputs:
    """`network.forward` for a model that has no `packing.obstacle`. Padding costs next to nothing.

    Args:
      weights: all parameters as one vector, in the order of their sorted names. Only they have a gradient.
      instruction_set: a place in `INSTRUCTION_SETS` of the compiled module. The first is the fastest.
    """
    _register()
    layout = batch.layout
    packed = packing.packing(config, layout.encoding.signature)
    settings = np.array([instruction_set, config.rounds], np.int32)
    constants = packed.architecture, packed.index, settings, np.array(layout.sizes, np.int32)
    inputs = (
        *(batch.arguments, batch.features, batch.state, batch.read),
        *(batch.action_arguments, batch.action_state, batch.links),
        jnp.zeros(0, jnp.float32) if noise is None else noise.astype(jnp.float32),
        jnp.asarray(0 if warm_up is None else warm_up, jnp.int32),
    )
    history = (config.rounds + 1) * (layout.objects + 1) * packing.padded(config.width)
    sizes = layout.states, layout.states, sum(layout.actions), history
    values, dead_ends, scores = _call(sizes, constants, weights, inputs)
    return Outputs(values, dead_ends if config.dead_end_head else None, scores if config.action_head else None)


def _with_history(sizes: tuple[int, ...], constants: tuple, weights: jax.Array, inputs: tuple) -> tuple[_Ends, tuple]:
    shapes = [jax.ShapeDtypeStruct((size,), jnp.float32) for size in sizes]
    *ends, history = jax.ffi.ffi_call(_FORWARD, shapes, vmap_method="sequential")(*constants, weights, *inputs)
    return tuple(ends), ((*constants, weights, *inputs), history, weights)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _call(sizes: tuple[int, ...], constants: tuple, weights: jax.Array, inputs: tuple) -> _Ends:
    return _with_history(sizes, constants, weights, inputs)[0]


def _gradient(sizes: tuple[int, ...], saved: tuple, due: _Ends) -> tuple[None, jax.Array, None]:
    operands, history, weights = saved
    call = jax.ffi.ffi_call(_BACKWARD, jax.ShapeDtypeStruct(weights.shape, jnp.float32), vmap_method="sequential")
    return None, call(*operands, *due, history), None


_call.defvjp(_with_history, _gradient)
