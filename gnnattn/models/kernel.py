"""`network.forward` as one call of the compiled back end, with its gradient as another. For CPUs."""

from __future__ import annotations

import functools
import logging

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn import native
from gnnattn.data.batch import Batch
from gnnattn.models import packing
from gnnattn.models.config import Config
from gnnattn.models.network import Outputs
from gnnattn.runtime.errors import InputError

_FORWARD = "gnnattn_forward"
_BACKWARD = "gnnattn_backward"
_Ends = tuple[jax.Array, ...]  # The values, the dead ends and the scores.


def can_train(config: Config, backend: str = "auto", *, one_device: bool = True) -> bool:
    """Whether a training step should call `forward`, and not the network in JAX.

    Args:
      config: the model's settings, which the kernels may not cover.
      backend: `jax` never does, `auto` does where it can, and `native` raises an `InputError` where it cannot.
      one_device: whether the step runs on one. `auto` leaves several to JAX, as XLA cannot share out a call.
    """
    on_cpu = jax.default_backend() == "cpu"
    if not packing.runs_natively(config, backend, on_cpu=on_cpu and one_device):
        return False
    if not on_cpu:
        raise InputError(f"backend=native trains on CPUs only, and JAX is on a {jax.default_backend().upper()}")
    reason = register()
    if reason and backend == "native":
        raise InputError(f"backend=native cannot train: {reason}")
    return reason is None


@functools.cache
def register() -> str | None:
    """Offers the kernels to XLA, once. Returns why it refused them, if it did."""
    module = native.load("_network")
    jax.devices("cpu")  # Until then JAX only queues the offer, and a refusal would stop the device from starting.
    try:
        jax.ffi.register_ffi_target(_FORWARD, module.FORWARD, platform="cpu")
        jax.ffi.register_ffi_target(_BACKWARD, module.BACKWARD, platform="cpu")
    except jax.errors.JaxRuntimeError as error:
        reason = f"gnnattn was built for another jaxlib; delete its build folder and install it again ({error})"
        logging.getLogger("gnnattn").warning(f"The compiled training step is not available: {reason}")
        return reason
    return None


def forward(
    config: Config,
    weights: jax.Array,
    batch: Batch,
    noise: jax.Array | None = None,
    *,
    warm_up: jax.Array | None = None,
    instruction_set: int = 0,
    checkpoint_bytes: int = 2**27,
) -> Outputs:
    """`network.forward` for a model that `can_train`. Padding costs next to nothing.

    Args:
      weights: all parameters as one vector, in the order of their sorted names. Only they have a gradient.
      instruction_set: a place in `INSTRUCTION_SETS` of the compiled module. The first is the fastest.
      checkpoint_bytes: the most memory for what the gradient needs of the rounds. What does not fit is computed again.
    """
    if reason := register():
        raise InputError(reason)
    layout = batch.layout
    packed = packing.packing(config, layout.encoding.signature)
    settings = np.array([instruction_set, config.rounds], np.int32)
    sizes = np.array([layout.states, layout.objects, len(batch.atoms)], np.int32)
    constants = packed.architecture, packed.index, settings, sizes
    inputs = (
        batch.features,
        batch.state,
        batch.read,
        batch.object_numbers,
        batch.action_schema,
        batch.action_arguments,
        batch.action_state,
        batch.links,
        batch.action_numbers,
        jnp.zeros(0, jnp.float32) if noise is None else noise.astype(jnp.float32),
        jnp.asarray(0 if warm_up is None else warm_up, jnp.int32),
        *jax.tree.leaves(batch.atoms),
    )
    history = (config.rounds + 1) * (layout.objects + 1) * packing.padded(config.width)
    results = layout.states, layout.states, layout.actions, history
    checkpoints = min(_checkpoint_floats(config, batch), checkpoint_bytes // 4)
    values, dead_ends, scores = _call(results, checkpoints, constants, weights, inputs)
    return Outputs(values, dead_ends if config.dead_end_head else None, scores if config.action_head else None)


def _checkpoint_floats(config: Config, batch: Batch) -> int:
    """Enough for `Pass::checkpoint_size` of all states and rounds. Any other number gives the same results."""
    by_channel = config.aggregation == "channel_attention" and config.message == "linear"
    if not by_channel and config.aggregation not in ("sum", "mean", "max"):
        return 0
    rows = (7 if by_channel else 5) * batch.layout.objects + 2 * batch.layout.states
    if config.message == "mlp":
        rows += sum(atoms.arguments.size for atoms in batch.atoms)
    return config.rounds * rows * packing.padded(config.width)


def _with_history(
    sizes: tuple[int, ...], checkpoints: int, constants: tuple, weights: jax.Array, inputs: tuple
) -> tuple[_Ends, tuple]:
    shapes = [jax.ShapeDtypeStruct((size,), jnp.float32) for size in (*sizes[:-1], sizes[-1] + checkpoints)]
    *ends, history = jax.ffi.ffi_call(_FORWARD, shapes, vmap_method="sequential")(*constants, weights, *inputs)
    return tuple(ends), ((*constants, weights, *inputs), history, weights)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _call(sizes: tuple[int, ...], checkpoints: int, constants: tuple, weights: jax.Array, inputs: tuple) -> _Ends:
    return _with_history(sizes, 0, constants, weights, inputs)[0]


def _gradient(sizes: tuple[int, ...], checkpoints: int, saved: tuple, due: _Ends) -> tuple[None, jax.Array, None]:
    operands, history, weights = saved
    call = jax.ffi.ffi_call(_BACKWARD, jax.ShapeDtypeStruct(weights.shape, jnp.float32), vmap_method="sequential")
    return None, call(*operands, *due, history), None


_call.defvjp(_with_history, _gradient)
