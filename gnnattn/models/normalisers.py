"""The normalisers: from the parameters, scores s [E, H], their receivers and N + 1 to attention weights a [E, H]."""

from __future__ import annotations

import jax

from gnnattn.models import rules
from gnnattn.models.custom import call_custom, graph_of, with_keywords
from gnnattn.models.rules import Function
from gnnattn.models.weights import Weights, for_each_head
from gnnattn.ops import normalisers, segments


def softmax(weights: Weights, scores: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """a = exp s / Σ exp s (Bahdanau, Cho and Bengio 2015)."""
    return segments.segment_softmax(scores, ids, count)


def entmax(weights: Weights, scores: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """a = max(s / 2 − τ, 0)², where τ makes Σ a = 1 (Peters, Niculae and Martins 2019)."""
    return normalisers.segment_entmax(scores, ids, count)


def hard(weights: Weights, scores: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """a = [s = max s] / ties, with the softmax's gradient (Merrill, Sabharwal and Smith 2022)."""
    return normalisers.segment_hardmax(scores, ids, count)


def sigmoid(weights: Weights, scores: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """a = 1 / (1 + exp −s), so that attention is a gated sum (Bresson and Laurent 2017)."""
    return jax.nn.sigmoid(scores)


def from_function(function: Function, weights: Weights, scores: jax.Array, ids: jax.Array, count: int) -> jax.Array:
    """a = function(param, one head's scores [E], their receivers [E], N + 1)."""

    def builtin(name: str, scores: jax.Array, ids: jax.Array, count: int) -> jax.Array:
        return rules.built_in("attention_normaliser", name)(weights, scores[:, None], ids, count)[:, 0]

    function = with_keywords(function, graph=lambda: graph_of(weights.batch), builtin=builtin)

    def one_head(param: Function, own: jax.Array) -> jax.Array:
        return call_custom("attention_normaliser", function, own.shape, param, own, ids, count)

    return for_each_head(weights / "normaliser", one_head, scores)
