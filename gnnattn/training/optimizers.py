"""The default optimiser and its schedule, and what a user's own needs in order to be stepped and saved."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax

from gnnattn.ops import soap
from gnnattn.runtime.errors import InputError
from gnnattn.training.settings import Settings

_MOST_GRADIENT_NORM = 1.0
_ADAM_B2 = 0.99
_WARM_UP = optax.linear_schedule(init_value=0.1, end_value=1.0, transition_steps=50)
_STEADY_STEPS = 2000
_RECENCY = 9.0


def default(
    blocks: np.ndarray, soap_every: int, weight_decay: float, peak: Any = 0.0, number: Any = 0.0
) -> optax.GradientTransformation:
    """SOAP on `blocks`, or else Adam, with clipping and weight decay, for the step that has `number` before it.

    The rate warms up, and later falls as the inverse square root. It does not depend on the run's length, so a run may
    stop anywhere. `peak` is an input of the step, so that runs with different rates share a compilation.
    """
    return optax.chain(
        optax.clip_by_global_norm(_MOST_GRADIENT_NORM),
        soap.scale_by_soap(blocks, soap_every, b2=_ADAM_B2) if soap_every else optax.scale_by_adam(b2=_ADAM_B2),
        optax.add_decayed_weights(weight_decay),
        optax.scale(-peak * _WARM_UP(number) * (1 + number / _STEADY_STEPS) ** -0.5),
    )


def averaged(average: jax.Array, weights: jax.Array, number: Any) -> jax.Array:
    """Polynomial-decay averaging (Shamir and Zhang, 2013): about the last tenth of the steps so far."""
    return average + (weights - average) * (_RECENCY + 1) / (number + _RECENCY + 1)


def check(optimizer: object, settings: Settings) -> None:
    """Refuses what is no optimiser, and settings of the default one that would be ignored."""
    if not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(f"optimizer={optimizer!r}: expected an optax transformation, such as optax.adam(1e-3)")
    for name in ("learning_rate", "weight_decay"):
        if getattr(settings, name) != getattr(Settings, name):
            raise InputError(f"{name} is a setting of the default optimiser; with optimizer=..., set it there")


def update(
    optimizer: optax.GradientTransformation,
    gradient: optax.Params,
    state: optax.OptState,
    params: optax.Params,
    loss: Any,
    loss_of: Callable[[Any], jax.Array],
) -> tuple[optax.Params, optax.OptState]:
    """The new parameters and state. The extra arguments serve line searches and schedules that watch the loss."""
    extra = {"value": loss, "grad": gradient, "value_fn": loss_of}
    updates, state = optax.with_extra_args_support(optimizer).update(gradient, state, params, **extra)
    return optax.apply_updates(params, updates), state


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def to_arrays(state: optax.OptState) -> tuple[jax.Array, ...]:
    """A state as plain arrays, which NumPy can hold. Random keys become their data."""
    leaves = map(jax.numpy.asarray, jax.tree.leaves(state))
    return tuple(jax.random.key_data(leaf) if _is_key(leaf) else leaf for leaf in leaves)


def from_arrays(arrays: tuple[jax.Array, ...], like: optax.OptState) -> optax.OptState:
    """The inverse of `to_arrays`, given any state of the same optimiser."""
    leaves, structure = jax.tree.flatten(like)
    arrays_or_keys = (
        jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf)) if _is_key(jax.numpy.asarray(leaf)) else array
        for array, leaf in zip(arrays, leaves, strict=True)
    )
    return jax.tree.unflatten(structure, arrays_or_keys)
