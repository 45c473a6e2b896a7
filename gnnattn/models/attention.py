"""Attention as the aggregation, with its choices of score, normaliser, scale and scope."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from gnnattn.data.encoding import Group
from gnnattn.models import scores as scores_lib
from gnnattn.models import sending
from gnnattn.models.rules import Function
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
        where, lead = (own.of(group), (m,)) if config.attention_weights == "role" else (own, ())
        matrix = jnp.concatenate([(where / name)("w", (*lead, k, size)) for name, size in widths.items()], axis=-1)
        bias = jnp.concatenate([(where / name).bias((*lead, size)) for name, size in widths.items()], axis=-1)
        return jnp.broadcast_to(matrix, (m, *matrix.shape[-2:])), jnp.broadcast_to(bias, (m, bias.shape[-1]))

    send: Layer
    if config.scope == "local" and wiring.sent is None:
        send = sending.make_sender(weights, wiring, project, sum(widths.values()))
    else:
        (matrix,), (bias,) = project(weights, Group(arity=1))
        send = sending.between_objects(weights, wiring, lambda x: layers.dense(x, matrix, bias, dtype=config.dtype))
    score = config.rules.attention_score(own, wiring)
    sharpness = _sharpness(own, wiring.degree)
    finish = finisher(own, wiring.degree)

    def aggregate(f: jax.Array) -> tuple[jax.Array, jax.Array]:
        sent = send(f)
        keys, values = jax.lax.split(sent, [key_width, sent.shape[1] - key_width], axis=1)
        scores = score(f, keys)
        scores = scores if sharpness is None else scores * segments.take(sharpness(f), ids)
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
    largest = 2 * config.smooth_max_alpha * (jnp.log1p(wiring.degree) if config.attention_scale == "log_degree" else 1)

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
    shares = weights.config.rules.attention_normaliser(weights, scores, ids, count)
    if weights.config.attention_normaliser == "softmax":  # This divides once for each object, not for each message.
        return *attention.segment_attention(scores, values, ids, count), shares
    return attention.weighted_sum(shares, values, ids, count), None, shares


def _sharpness(weights: Weights, degree: jax.Array) -> Layer | None:
    """From the embeddings to [N + 1, H] what each object multiplies its scores by, if anything."""
    config = weights.config
    if config.attention_scale == "log_degree":
        factors = weights("sharpness", (config.heads,), mean=1.0)[None] * jnp.log1p(degree)
        return lambda f: factors
    if config.attention_scale == "adaptive":
        slope, power = ((weights / name).dense(config.width, config.heads, gain=0.0) for name in ("slope", "power"))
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


def over_states(weights: Weights, wiring: Wiring) -> Aggregator:
    """Attention within each state, on arrays [S + 1, n, ...] for n the most objects that one state may have."""
    config = weights.config
    batch = wiring.batch
    own = weights / "attention"
    k = config.width
    heads = config.heads
    spare = batch.layout.objects
    states = batch.layout.states + 1
    n = batch.layout.largest
    if not n:
        raise ValueError("dense attention needs a layout with `largest` set")
    state = jnp.asarray(batch.state)
    rank = jnp.asarray(batch.rank)
    members = (
        jnp.full((states, n), spare).at[state, rank].set(jnp.where(state < states - 1, jnp.arange(spare + 1), spare))
    )
    seats = jnp.where(state < states - 1, state * n + rank, states * n - 1)  # Padding gets the last, as of `pairs`.
    pairs = jnp.where(wiring.receivers < spare, seats[wiring.receivers] * n + rank[wiring.senders], states * n * n - 1)
    mask = jnp.broadcast_to((members != spare)[:, None], (states, n, n))
    if config.dense_relations == "mask":
        joins = (wiring.senders != wiring.receivers).astype(jnp.int32)
        mask = segments.segment_sum(joins, pairs, mask.size).reshape(mask.shape) > 0
    degree = mask.sum(axis=-1, dtype=jnp.float32)[state, rank][:, None]
    widths = {"query": config.key_width, "key": config.key_width, "value": config.value_width}
    query, key, value = ((own / name).dense(k, heads * width) for name, width in widths.items())
    message = sending.object_message(weights)
    sharpness = _sharpness(own, degree)
    finish = finisher(own, degree)
    terms = functools.partial(sending.by_role, own, wiring)
    uses_terms = config.dense_relations == "terms"
    numbers = None if config.dense_relations == "none" else sending.pair_numbers(weights, wiring)
    score = config.rules.attention_score.function
    value_terms = [] if numbers is None else [sending.linear_part(value, numbers)]
    key_terms = None if numbers is None else sending.linear_part(key, numbers) / config.key_width**0.5

    def by_object(x: jax.Array) -> jax.Array:
        return segments.take(x.reshape(states * n, *x.shape[2:]), seats)

    def by_pair(scores: jax.Array) -> jax.Array:
        return segments.segment_sum(scores, pairs, states * n * n).reshape(states, n, n, heads).transpose(0, 3, 1, 2)

    def dot_products(queries: jax.Array, keys: jax.Array) -> jax.Array:
        return jnp.einsum("sihd,sjhd->shij", queries, keys) / config.key_width**0.5

    def custom_scores(function: Function, queries: jax.Array, keys: jax.Array) -> jax.Array:
        both = jnp.broadcast_arrays(queries[:, :, None], keys[:, None])
        queries, keys = (x.reshape(states * n * n, -1) for x in both)
        if numbers is not None:
            keys += segments.segment_sum(sending.linear_part(key, numbers), pairs, len(keys))
        return scores_lib.of_pairs(function, own, queries, keys).reshape(states, n, n, heads).transpose(0, 3, 1, 2)

    if uses_terms:
        score_terms = by_pair(terms("score", heads))
        value_terms.append(terms("value", heads * config.value_width))

    def aggregate(f: jax.Array) -> tuple[jax.Array, jax.Array]:
        sent = message(f)
        queries = query(f)
        q, keys, values = (
            segments.take(x, members).reshape(states, n, heads, -1) for x in (queries, key(sent), value(sent))
        )
        scores = dot_products(q, keys) if isinstance(score, str) else custom_scores(score, q, keys)
        scores = scores + score_terms if uses_terms else scores
        if key_terms is not None and isinstance(score, str):
            products = segments.take(queries, wiring.receivers) * key_terms
            scores += by_pair(products.reshape(-1, heads, config.key_width).sum(-1))
        if score == "clipped":
            scores = scores_lib.clip(scores)
        if sharpness is not None:
            scores = scores * segments.take(sharpness(f), members).transpose(0, 2, 1)[..., None]
        shares, normalisers = _dense_shares(own, scores, mask)
        outputs = by_object(jnp.einsum("shij,sjhd->sihd", shares, values))
        shares = shares.transpose(0, 2, 3, 1)
        if value_terms:
            added = sum(value_terms[1:], value_terms[0]).reshape(-1, heads, config.value_width)
            weighted = segments.take(shares.reshape(-1, heads), pairs)[..., None] * added
            outputs += segments.segment_sum(weighted, wiring.receivers, spare + 1)
        return finish(outputs, None if normalisers is None else by_object(normalisers.transpose(0, 2, 1))), shares

    return aggregate


def _dense_shares(weights: Weights, scores: jax.Array, mask: jax.Array) -> tuple[jax.Array, jax.Array | None]:
    """The attention weights for scores [S + 1, H, n, n] where `mask` holds, and a softmax's log-normalisers."""
    if weights.config.attention_normaliser == "softmax":
        return attention.masked_softmax(scores, mask[:, None])
    states, heads, n, _ = scores.shape
    ids = jnp.where(mask, jnp.arange(states * n).reshape(states, n, 1), states * n).ravel()
    by_pair = scores.transpose(0, 2, 3, 1).reshape(-1, heads)
    shares = weights.config.rules.attention_normaliser(weights, by_pair, ids, states * n + 1)
    return jnp.where(mask[:, None], shares.reshape(states, n, n, heads).transpose(0, 3, 1, 2), 0), None
