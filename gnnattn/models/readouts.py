"""The readout rules. Each takes its weights, the embeddings, each object's state and the number of states, and gives V.

The last state is the spare one, which has the padding and the objects that are not read.
"""

from __future__ import annotations

import jax

from gnnattn.models import rules
from gnnattn.models.custom import call_custom, graph_of, with_keywords
from gnnattn.models.rules import Function
from gnnattn.models.weights import Weights
from gnnattn.ops import segments


def two_mlps(weights: Weights, f: jax.Array, states: jax.Array, count: int) -> jax.Array:
    """V = MLP₂(Σ_o MLP₁(f(o))) (Ståhlberg, Bonet and Geffner 2022)."""
    k = weights.config.width
    return mlp_of_sum(weights, (weights / "object").mlp(k, k)(f), states, count)


def mlp_of_sum(weights: Weights, f: jax.Array, states: jax.Array, count: int) -> jax.Array:
    """V = MLP(Σ_o f(o)) (Zaheer et al. 2017)."""
    return (weights / "state").mlp(weights.config.width, 1)(segments.segment_sum(f, states, count))[:, 0]


def additive(weights: Weights, f: jax.Array, states: jax.Array, count: int) -> jax.Array:
    """V = Σ_o MLP(f(o)), a share for each object (Schütt et al. 2017)."""
    return segments.segment_sum((weights / "object").mlp(weights.config.width, 1)(f), states, count)[:, 0]


def from_function(function: Function, weights: Weights, f: jax.Array, states: jax.Array, count: int) -> jax.Array:
    """V = function(param, f, states, count)."""

    def builtin(name: str, f: jax.Array, states: jax.Array, count: int) -> jax.Array:
        return rules.built_in("readout", name)(weights, f, states, count)

    function = with_keywords(function, graph=lambda: graph_of(weights.batch), builtin=builtin)
    return call_custom("readout", function, (count,), weights, f, states, count)
