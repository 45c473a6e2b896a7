"""Attention over neighbours in which each ordered pair has an embedding of its own (Dwivedi and Bresson 2021)."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gnnattn.models import attention as attention_lib
from gnnattn.models import sending, updates
from gnnattn.models.weights import Weights
from gnnattn.models.wiring import Wiring
from gnnattn.ops import segments

# From the objects' and the edges' embeddings to the aggregates, the attention weights and the edges' next embeddings.
Attend = Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array, jax.Array]]


def first_embeddings(weights: Weights, wiring: Wiring) -> jax.Array:
    """[E, k] for each pair, the sum of a learned vector for (p, t, j) over the atoms that join it."""
    terms = sending.by_role(weights, wiring, "features", weights.config.width)
    return _without_padding(wiring, segments.segment_sum(terms, wiring.edges, len(terms)))


def attend(weights: Weights, wiring: Wiring) -> Attend:
    """The products w that `scores.edge` sums also update the edge, by O_e w."""
    config = weights.config
    ids = wiring.receivers
    count = len(wiring.degree)
    k = config.width
    heads = config.heads
    own = weights / "attention"
    block = weights / "edge_update"
    score = config.rules.attention_score(own, wiring)
    key = (own / "key").dense(k, heads * config.key_width)
    value = (own / "value").dense(k, heads * config.value_width)
    keys_of, values_of = (sending.between_objects(weights, wiring, layer) for layer in (key, value))
    finish = attention_lib.finisher(own, wiring.degree)
    mix = (block / "output").dense(heads * config.key_width, k)
    step = updates.residual_step(block / "norm")
    step_again = updates.residual_step(block / "second_norm")
    feed_forward = (block / "mlp").mlp(k, k, hidden=2 * k)

    def one_round(f: jax.Array, e: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        keys = keys_of(f)
        values = values_of(f)
        scores, w = score(f, keys, e)
        values = values.reshape(-1, heads, config.value_width)
        outputs, normalisers, shares = attention_lib.weigh(own, scores, values, ids, count)
        e = step(e, mix(w))
        e = _without_padding(wiring, step_again(e, feed_forward(e)))
        return finish(outputs, normalisers), shares, e

    return one_round


def _without_padding(wiring: Wiring, e: jax.Array) -> jax.Array:
    return jnp.where((wiring.receivers < wiring.batch.layout.objects)[:, None], e, 0)
