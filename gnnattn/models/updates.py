"""The update rules. Each takes the update's weights and a `Frame`, and gives the map from f and g to the next f.

The equations give a step's change u. `residual` and `layer_norm` then act on it, and `recall` and `global_summary` are
further inputs of its first layer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gnnattn.models import rules
from gnnattn.models.custom import call_custom, graph_of, with_keywords
from gnnattn.models.rules import Function
from gnnattn.models.weights import Layer, Weights
from gnnattn.models.wiring import Wiring
from gnnattn.ops import segments

Update = Callable[[jax.Array, jax.Array], jax.Array]
_SUMMARIES: dict[str, Callable[..., jax.Array]] = {
    "sum": segments.segment_sum,
    "mean": segments.segment_mean,
    "max": segments.segment_max,
}


class Frame(NamedTuple):
    """What stays the same in all rounds."""

    wiring: Wiring
    first: jax.Array  # f₀.


def mlp(weights: Weights, frame: Frame) -> Update:
    """u = MLP(f ‖ g) (Ståhlberg, Bonet and Geffner 2022)."""
    k = weights.config.width
    inner = (weights / "inner").dense(k + _incoming(weights, frame), 2 * k)
    outer = (weights / "outer").dense(2 * k, k)
    with_context = _context(weights, frame, 2 * k)
    step = residual_step(weights / "norm")
    return lambda f, g: step(f, outer(weights.activation(with_context(f, inner(jnp.concatenate([f, g], 1))))))


def linear(weights: Weights, frame: Frame) -> Update:
    """u = σ(f W₀ + g) (Schlichtkrull et al. 2018; Morris et al. 2019)."""
    k = weights.config.width
    own = (weights / "own").dense(k, k)
    mix = _mixer(weights, frame)
    with_context = _context(weights, frame, k)
    step = residual_step(weights / "norm")
    return lambda f, g: step(f, weights.activation(with_context(f, own(f) + mix(g))))


def transformer(weights: Weights, frame: Frame) -> Update:
    """Two steps, u = g and then u = MLP(f): a transformer block (Vaswani et al. 2017; Dwivedi and Bresson 2021)."""
    k = weights.config.width
    mix = _mixer(weights, frame)
    feed_forward = (weights / "mlp").mlp(k, k, hidden=2 * k)
    with_context = _context(weights, frame, k)
    step = residual_step(weights / "norm")
    step_again = residual_step(weights / "second_norm")

    def block(f: jax.Array, g: jax.Array) -> jax.Array:
        attended = step(f, with_context(f, mix(g)))
        return step_again(attended, feed_forward(attended))

    return block


def from_function(function: Function, weights: Weights, frame: Frame) -> Update:
    """u = function(param, f, g), with g brought to the width k. The further inputs are added to u, or else to g.

    A built-in update does all of that itself, so a function that takes `builtin` gives the next f.
    """

    def builtin(name: str, f: jax.Array, g: jax.Array) -> jax.Array:
        return rules.built_in("update", name)(weights, frame)(f, g)

    own = with_keywords(function, graph=lambda: graph_of(weights.batch), builtin=builtin)

    def change(f: jax.Array, g: jax.Array) -> jax.Array:
        return call_custom("update", own, f.shape, weights / "rule", f, g)

    if rules.takes(function, "builtin"):
        return change
    mix = _mixer(weights, frame)
    with_context = _context(weights, frame, weights.config.width)
    step = residual_step(weights / "norm")
    if weights.config.update_context == "aggregate":
        return lambda f, g: step(f, change(f, with_context(f, mix(g))))
    return lambda f, g: step(f, with_context(f, change(f, mix(g))))


def _incoming(weights: Weights, frame: Frame) -> int:
    """The width of g."""
    return weights.config.width * (frame.wiring.num_roles if weights.config.rules.aggregation.concatenates else 1)


def _mixer(weights: Weights, frame: Frame) -> Layer:
    """Brings g to the width k."""
    if not weights.config.rules.aggregation.concatenates:
        return lambda g: g
    return (weights / "mix").dense(_incoming(weights, frame), weights.config.width, bias=False)


def _context(weights: Weights, frame: Frame, width: int) -> Update:
    """From f and a layer's output x to x with the terms of f₀ and of the state's summary added."""
    config = weights.config
    batch = frame.wiring.batch
    recalled = (weights / "recall").dense(config.width, width, bias=False)(frame.first) if config.recall else None
    pool = _SUMMARIES.get(config.global_summary)
    summarise = (weights / "summary").dense(config.width, width, bias=False) if pool else None

    def with_context(f: jax.Array, x: jax.Array) -> jax.Array:
        if pool and summarise:
            x = x + segments.take(summarise(pool(f, batch.state, batch.layout.states + 1)), batch.state)
        return x if recalled is None else x + recalled

    return with_context


def residual_step(weights: Weights) -> Update:
    """From f and its change u to the result, under `residual` and `layer_norm`."""
    config = weights.config
    norm = weights.layer_norm() if config.layer_norm != "none" else lambda x: x
    if not config.residual:
        return lambda f, change: norm(change)
    return lambda f, change: f + norm(change) if config.layer_norm == "update" else norm(f + change)
