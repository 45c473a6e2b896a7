"""The aggregation rules. Each takes a round's weights and the wiring, and gives an `Aggregator`.

g(o) is the aggregate of the messages m that reach the object o. It is zero if there are none.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.models import attention as attention_lib
from gnnattn.models import rules, sending
from gnnattn.models.attention import Aggregator
from gnnattn.models.custom import call_custom, graph_of, with_keywords
from gnnattn.models.dense_attention import DenseAttention
from gnnattn.models.rules import Function
from gnnattn.models.weights import Layer, Weights
from gnnattn.models.wiring import Wiring
from gnnattn.ops import segments
from gnnattn.runtime.errors import InputError

Pool = Callable[[jax.Array, jax.Array, int], jax.Array]  # From messages, their receivers and N + 1 to the aggregates.


def total(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = Σ m (Ståhlberg, Bonet and Geffner 2022)."""
    return _pooling(weights, wiring, segments.segment_sum)


def mean(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = Σ m / degree(o) (Hamilton, Ying and Leskovec 2017)."""
    return _pooling(weights, wiring, segments.segment_mean)


def maximum(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = max m, elementwise (Hamilton, Ying and Leskovec 2017)."""
    return _pooling(weights, wiring, segments.segment_max)


def smooth_max(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = log Σ exp(α m) / α, elementwise (Ståhlberg, Bonet and Geffner 2022)."""
    alpha = weights.config.smooth_max_alpha
    return _pooling(weights, wiring, functools.partial(segments.segment_smooth_max, alpha=alpha))


def attention(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = (‖_h Σ_m softmax_m((f(o) W_Q^h)·(m W_K^h) / √d_k) m W_V^h) W_O (Vaswani et al. 2017)."""
    if weights.config.scope == "dense":
        return DenseAttention(weights, wiring)
    return attention_lib.over_messages(weights, wiring)


def channel_attention(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = Σ_m softmax_m(q m) m in each channel (Li et al. 2020), with the query q = 2α sigmoid(f(o) W_Q + b).

    W_Q starts at zero, and so g within about log(degree) / α of the maximum. A small q gives the mean.
    """
    return attention_lib.over_channels(weights, wiring)


def role_mean(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = Σ_r mean {m of the role r}: R-GCN's normalisation (Schlichtkrull et al. 2018)."""
    shares = _shares_of_role(wiring)
    return _pooling(weights, wiring, lambda sent, ids, count: segments.segment_sum(shares * sent, ids, count))


def role_concat(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = ‖_r Σ {m of the role r}: the terms of R-GCN's sum (Schlichtkrull et al. 2018), side by side."""
    return _pooling(weights, wiring, lambda sent, _, count: _side_by_side(wiring, sent))


def role_concat_mean(weights: Weights, wiring: Wiring) -> Aggregator:
    """g(o) = ‖_r mean {m of the role r}: the terms of R-GCN's normalised sum (Schlichtkrull et al. 2018)."""
    shares = _shares_of_role(wiring)
    return _pooling(weights, wiring, lambda sent, _, count: _side_by_side(wiring, shares * sent))


def from_function(function: Function, weights: Weights, wiring: Wiring) -> Aggregator:
    """g = function(param, the messages [E, k], their receivers [E], f)."""
    send = sending.make_sender(weights, wiring)
    own = weights / "aggregation"

    def builtin(name: str, messages: jax.Array, receivers: jax.Array, f: jax.Array) -> jax.Array:
        rule = rules.built_in("aggregation", name)
        if rule.by_role and weights.config.scope != "local":
            raise InputError(f"builtin: scope={weights.config.scope} has no roles for the aggregation {name}")
        given = wiring._replace(sent=messages, receivers=receivers, degree=segments.sizes(receivers, len(f)))
        return rule(weights, given)(f)[0]

    function = with_keywords(function, graph=lambda: graph_of(wiring.batch), builtin=builtin)

    def aggregate(f: jax.Array) -> tuple[jax.Array, jax.Array]:
        def pool(sent: jax.Array) -> jax.Array:
            return call_custom("aggregation", function, f.shape, own, sent, wiring.receivers, f)

        sent = send(f)
        return pool(sent), _influence(pool, sent, wiring.receivers)

    return aggregate


def _influence(pool: Layer, sent: jax.Array, ids: jax.Array) -> jax.Array:
    """[E, 1] each message's share of the gradient of its receiver's aggregate: under a maximum, of the channels."""
    pooled, pull_back = jax.vjp(pool, sent)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], pooled.shape[1])  # A plain sum would be constant after a norm.
    (gradient,) = pull_back(jnp.broadcast_to(signs, pooled.shape).astype(pooled.dtype))
    sizes = jnp.abs(gradient).sum(axis=1, keepdims=True)
    return sizes / segments.take(segments.at_least_one(segments.segment_sum(sizes, ids, len(pooled))), ids)


def _pooling(weights: Weights, wiring: Wiring, pool: Pool) -> Aggregator:
    send = sending.make_sender(weights, wiring)
    return lambda f: (pool(send(f), wiring.receivers, len(f)), None)


def _cells(wiring: Wiring) -> tuple[jax.Array, int]:
    """A number for each message's pair of receiver and role, and how many such pairs there can be."""
    count = len(wiring.degree) * wiring.num_roles
    is_padding = wiring.receivers == wiring.batch.layout.objects
    return jnp.where(is_padding, count - 1, wiring.receivers * wiring.num_roles + wiring.roles), count


def _shares_of_role(wiring: Wiring) -> jax.Array:
    cells, count = _cells(wiring)
    return 1 / segments.take(segments.sizes(cells, count), cells)


def _side_by_side(wiring: Wiring, sent: jax.Array) -> jax.Array:
    return segments.segment_sum(sent, *_cells(wiring)).reshape(len(wiring.degree), -1)
