"""Attention as the aggregation, with its choices of score, normaliser and scale."""

from __future__ import annotations

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp

from gnnattn.data.encoding import Group
from gnnattn.models import sending
from gnnattn.models.weights import Layer, Weights
from gnnattn.models.wiring import Wiring
from gnnattn.ops import attention, layers, segments

# From the embeddings to the aggregates and, if there are any, the attention weights. XLA drops those when nobody asks.
Aggregator = Callable[[jax.Array], tuple[jax.Array, jax.Array | None]]


def over_messages(weights: Weights, wiring: Wiring) -> Aggregator:
    """Attention by each object over the messages that reach it."""
    config = weights.config
    ids = wiring.receivers
    count = len(wiring.degree)
    k = config.width
    heads = config.heads
    own = weights / "attention"
    key_width = 0 if config.rules.attention_score.by_role else heads * config.key_width
    widths = {name: size for name, size in (("key", key_width), ("value", heads * config.value_width)) if size}

    def project(weights: Weights, group: Group) -> tuple[jax.Array, jax.Array]:
        m = group.arity
        own = weights / "attention"
        owner = own
        slots: tuple[int, ...] = ()
        if config.attention_weights == "role":
            owner = own.of(group)
            slots = (m,)
        matrices = [(owner / name)("w", (*slots, k, size)) for name, size in widths.items()]
        biases = [(owner / name).bias((*slots, size)) for name, size in widths.items()]
        total = sum(widths.values())
        matrix = jnp.broadcast_to(jnp.concatenate(matrices, axis=-1), (m, k, total))
        bias = jnp.broadcast_to(jnp.concatenate(biases, axis=-1), (m, total))
        return matrix, bias

    send: Layer
    if config.scope == "local" and wiring.sent is None:
        send = sending.make_sender(weights, wiring, project, sum(widths.values()))
    else:
        (matrix,), (bias,) = project(weights, Group(arity=1))
        send = sending.between_objects(weights, wiring, lambda x: layers.dense(x, matrix, bias, dtype=config.dtype))
    score = config.rules.attention_score(own, wiring)
    sharpness = sharpness_of(own, wiring.degree)
    finish = finisher(own, wiring.degree)

    def aggregate(f: jax.Array) -> tuple[jax.Array, jax.Array]:
        sent = send(f)
        keys, values = jax.lax.split(sent, [key_width, sent.shape[1] - key_width], axis=1)
        scores = score(f, keys)
        if sharpness is not None:
            scores *= segments.take(sharpness(f), ids)
        outputs, normalisers, shares = weigh(own, scores, values.reshape(-1, heads, config.value_width), ids, count)
        return finish(outputs, normalisers), shares

    return aggregate


def over_channels(weights: Weights, wiring: Wiring) -> Aggregator:
    """Attention with a head for each channel, in which a message is its own key and value."""
    config = weights.config
    ids = wiring.receivers
    own = weights / "attention"
    send = sending.make_sender(weights, wiring)
    gate = (own / "gate").dense(config.width, config.width, gain=0.0)
    largest: jax.Array | float = 2 * config.smooth_max_alpha
    if config.attention_scale == "log_degree":
        largest *= jnp.log1p(wiring.degree)

    def aggregate(f: jax.Array) -> tuple[jax.Array, jax.Array]:
        sent = send(f)
        queries = largest * jax.nn.sigmoid(gate(f))
        outputs, _, shares = weigh(own, segments.take(queries, ids) * sent, sent[..., None], ids, len(f))
        return outputs[..., 0], shares

    return aggregate


def weigh(
    weights: Weights, scores: jax.Array, values: jax.Array, ids: jax.Array, count: int
) -> tuple[jax.Array, jax.Array | None, jax.Array]:
    """The heads' outputs [count, H, d], a softmax's log-normalisers [count, H], and the attention weights [E, H]."""
    chex.assert_equal_shape_prefix([scores, values], 2)
    shares = weights.config.rules.attention_normaliser(weights, scores, ids, count)
    if weights.config.attention_normaliser == "softmax":  # This divides once for each object, not for each message.
        return *attention.segment_attention(scores, values, ids, count), shares
    return attention.weighted_sum(shares, values, ids, count), None, shares


def sharpness_of(weights: Weights, degree: jax.Array) -> Layer | None:
    """From the embeddings to [N + 1, H] what each object multiplies its scores by, if anything."""
    config = weights.config
    if config.attention_scale == "log_degree":
        factors = weights("sharpness", (config.heads,), mean=1.0)[None] * jnp.log1p(degree)
        return lambda f: factors
    if config.attention_scale == "adaptive":
        slope = (weights / "slope").dense(config.width, config.heads, gain=0.0)
        power = (weights / "power").dense(config.width, config.heads, gain=0.0)
        return lambda f: attention.adaptive_sharpness(slope(f), power(f), degree)
    return None


def finisher(weights: Weights, degree: jax.Array) -> Callable[[jax.Array, jax.Array | None], jax.Array]:
    """From the heads' outputs [N + 1, H, d] and log-normalisers [N + 1, H] to the aggregate."""
    config = weights.config
    scale = weights.config.attention_scale
    extra = {"count_degree": 1, "count_normaliser": config.heads}.get(scale, 0)
    mix = (weights / "output").dense(config.heads * config.value_width + extra, config.width)

    def finish(outputs: jax.Array, normalisers: jax.Array | None) -> jax.Array:
        joined = outputs.reshape(len(outputs), -1)
        if extra:
            counts = degree if scale == "count_degree" else normalisers
            assert counts is not None
            joined = jnp.concatenate([joined, counts], axis=1)
        return mix(joined) * (degree if scale == "times_degree" else degree > 0)

    return finish
