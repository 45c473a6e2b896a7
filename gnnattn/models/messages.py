"""The message rules. Each takes the messages' weights and the group of arity m, and gives the map of one relation p.

The map is an `Affine`, or a function from the embeddings and the atoms [A, m] to their A·m messages of width k.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from gnnattn.data.encoding import Group
from gnnattn.models import rules
from gnnattn.models.custom import call_custom, graph_of, with_keywords
from gnnattn.models.rules import Function
from gnnattn.models.weights import RowLayer, Weights
from gnnattn.ops import attention, layers, messages, segments
from gnnattn.ops.messages import Affine


def mlp(weights: Weights, group: Group) -> RowLayer:
    """m_j = [MLP_p(f(o_1) ‖ … ‖ f(o_m))]_j (Ståhlberg, Bonet and Geffner 2022)."""
    own = weights.of(group)
    width = group.arity * weights.config.width
    inner = (own / "inner").dense(width, width)
    # Without normalisation, thirty rounds of sums stay finite only if the messages start small.
    outer = (own / "outer").dense(width, width, gain=0.5)

    def send(f: jax.Array, atoms: jax.Array) -> jax.Array:
        joined = segments.take(f, atoms.ravel()).reshape(len(atoms), width)
        return outer(weights.activation(inner(joined)))

    return send


def linear(weights: Weights, group: Group) -> Affine:
    """m_j = b_{p,j} + Σ_t f(o_t) W_{p,t,j}: the MLP of Ståhlberg, Bonet and Geffner (2022) cut to one dense layer."""
    m = group.arity
    k = weights.config.width
    stored = m if weights.config.message_weights == "directed" else 1
    own = jnp.broadcast_to(_matrices(weights, group, "own", stored), (m, k, k))
    bias = jnp.broadcast_to(_owner(weights, group).bias((stored, k)), (m, k))
    return Affine(messages.by_slot_pair(_between_slots(weights, group), own), bias)


def sender(weights: Weights, group: Group) -> Affine:
    """m_j = Σ_{t≠j} f(o_t) W_{p,t,j}: R-GCN (Schlichtkrull et al. 2018) with inverse relations, at any arity."""
    return _from_others(weights, group, _between_slots(weights, group))


def compgcn(weights: Weights, group: Group) -> Affine:
    """m_j = Σ_{t≠j} φ(f(o_t), z_{p,t,j}) W: CompGCN (Vashishth et al. 2020), where W depends on the direction alone."""
    if group.arity == 1:
        return sender(weights, group)
    k = weights.config.width
    phi = weights.config.composition
    matrices = _between_slots(weights, group)
    std, mean = {"subtract": (0.5, 0.0), "product": (0.5, 1.0), "correlation": (k**-0.5, 0.0)}[phi]
    z = weights.of(group)("z", (len(matrices), k), std=std, mean=mean)
    matrices, constants = jax.vmap(functools.partial(messages.compose, phi))(z, matrices)
    blocks, zeros = _from_others(weights, group, matrices)
    return Affine(blocks, messages.by_slot_pair(constants, zeros).sum(axis=0))


def self_attention(weights: Weights, group: Group) -> RowLayer:
    """m_j = MLP(x_j + Attention(x)_j) for x_j = f(o_j) + e_{p,j}: a block of Vaswani et al. (2017) within the atom."""
    config = weights.config
    m = group.arity
    k = config.width
    heads = config.heads
    slots = weights.of(group)("slots", (m, k), std=1.0)
    widths = {"query": config.key_width, "key": config.key_width, "value": config.value_width}
    projections = [(weights / name).dense(k, heads * width) for name, width in widths.items()]
    mix = (weights / "output").dense(heads * config.value_width, k)
    feed_forward = (weights / "mlp").mlp(k, k)

    def send(f: jax.Array, atoms: jax.Array) -> jax.Array:
        x = (segments.take(f, atoms) + slots[None]).reshape(-1, k)
        projected = [project(x).reshape(len(atoms), m, heads, -1) for project in projections]
        return feed_forward(x + mix(jax.vmap(attention.self_attention)(*projected).reshape(len(x), -1)))

    return send


def identity(weights: Weights, group: Group) -> Affine:
    """m_j = Σ_{t≠j} f(o_t), as in a graph transformer (Dwivedi and Bresson 2021), whose attention has the weights."""
    m = group.arity
    k = weights.config.width
    return _from_others(weights, group, jnp.broadcast_to(jnp.eye(k), (m * (m - 1), k, k)))


def from_function(function: Function, weights: Weights, group: Group) -> Callable[..., jax.Array]:
    """m = function(param, the embeddings [m, k] of one atom's arguments). Its map also takes the messages' places."""
    shape = group.arity, weights.config.width

    def builtin(name: str, x: jax.Array) -> jax.Array:
        rule = rules.built_in("message", name)(weights, group)
        if not isinstance(rule, Affine):
            return rule(x, jnp.arange(group.arity)[None]).reshape(shape)
        matrix, bias = rule.flat()
        return layers.dense(x.reshape(1, -1), matrix, bias, dtype=weights.config.dtype).reshape(shape)

    def one_atom(x: jax.Array, places: jax.Array) -> jax.Array:
        own = with_keywords(function, graph=lambda: graph_of(weights.batch, places), builtin=builtin)
        return call_custom("message", own, shape, weights.of(group), x)

    return lambda f, atoms, places: jax.vmap(one_atom)(segments.take(f, atoms), places)


def _from_others(weights: Weights, group: Group, matrices: jax.Array) -> Affine:
    """m_j = Σ_{t≠j} f(o_t) matrices_{t,j}. A unary atom has no other slot, and sends a learned vector."""
    m = group.arity
    k = weights.config.width
    bias = weights.of(group)("vector", (1, k), std=1.0) if m == 1 else jnp.zeros((m, k))
    return Affine(messages.by_slot_pair(matrices, jnp.zeros((m, k, k))), bias)


def _between_slots(weights: Weights, group: Group) -> jax.Array:
    """[m(m−1), k, k] W_{p,t,j} for t ≠ j, tied as `message_weights` says."""
    m = group.arity
    k = weights.config.width
    tying = weights.config.message_weights
    if m == 1:
        return jnp.zeros((0, k, k))
    if tying == "by_direction":
        return _matrices(weights, group, "others", 2)[messages.directions(m)]
    pairs = m * (m - 1)
    return jnp.broadcast_to(_matrices(weights, group, "others", pairs if tying == "directed" else 1), (pairs, k, k))


def _matrices(weights: Weights, group: Group, name: str, count: int) -> jax.Array:
    k = weights.config.width
    owner = _owner(weights, group)
    arity = 2 if owner is weights else group.arity  # What all relations share starts as if they were binary.
    return owner(name, (count, k, k), std=1 / math.sqrt(k * arity))


def _owner(weights: Weights, group: Group) -> Weights:
    """Where a relation's matrices are kept."""
    return weights if weights.config.message_weights in ("shared", "by_direction") else weights.of(group)
