"""The message rules: from embeddings [N + 1, k] to one message for each slot of each atom."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp

from gnnattn.data.encoding import Relation
from gnnattn.models.weights import Layer, Weights
from gnnattn.models.wiring import Wiring
from gnnattn.ops import attention, layers, messages, segments
from gnnattn.runtime.errors import InputError

# For a relation, the matrices [m, k, d] and biases [m, d] that its slots' messages go through next.
Projection = Callable[[Relation], tuple[jax.Array, jax.Array]]


def make_sender(weights: Weights, wiring: Wiring, project: Projection | None = None, width: int = 0) -> Layer:
    """The function from embeddings to the [E, k] messages, or with `project` to their [E, width] projections."""
    config = weights.config
    if config.scope != "local":
        own = object_message(weights)
        return lambda f: segments.take(own(f), wiring.senders)
    width = width if project else config.width
    rules = [_rule(weights, relation, project) for relation, _ in wiring.present]
    tables = wiring.split(wiring.receivers)

    def send(f: jax.Array) -> jax.Array:
        atoms = [segments.take(f, table.ravel()).reshape(*table.shape, -1) for table in tables]
        return jnp.concatenate([jnp.zeros((0, width)), *(rule(x).reshape(-1, width) for rule, x in zip(rules, atoms))])

    return send


def call_custom(kind: str, function: Callable[..., jax.Array], shape: tuple[int, ...], *inputs: object) -> jax.Array:
    """Calls a function of the user's, and checks the shape of its result."""
    result = function(*inputs)
    if jnp.shape(result) != shape:
        raise InputError(f"the {kind} function must return an array of shape {shape}, not {jnp.shape(result)}")
    return result


def object_message(weights: Weights) -> Layer:
    """What an object sends in the neighbour and dense scopes: f(w), or f(w) W₁."""
    if weights.config.message == "identity":
        return lambda f: f
    k = weights.config.width
    matrix = (weights / "message")("others", (1, k, k))[0]
    return lambda f: layers.dense(f, matrix, dtype=weights.config.dtype)


def _rule(weights: Weights, relation: Relation, project: Projection | None) -> Layer:
    """From [atoms, m, k] to the messages, in any shape with the same order."""
    config, (name, m) = weights.config, relation
    k, own = config.width, weights / "message" / name
    if config.message in ("linear", "sender", "compgcn", "identity"):
        affine = _affine(weights / "message", relation)
        matrix, bias = (affine.then(*project(relation)) if project else affine).flat()
        return lambda x: layers.dense(x.reshape(-1, m * k), matrix, bias, dtype=config.dtype)

    rule: Layer
    if callable(config.message):
        rule = jax.vmap(functools.partial(call_custom, "message", config.message, (m, k), own))
    elif config.message == "mlp":
        # Without normalisation, thirty rounds of sums stay finite only if the messages start small.
        mlp = own.mlp(m * k, m * k, gain=0.5)
        rule = lambda x: mlp(x.reshape(-1, m * k))  # noqa: E731
    else:
        rule = _within_atom(weights / "message", relation)
    projection = project(relation) if project else None

    def finish(x: jax.Array) -> jax.Array:
        sent = rule(x).reshape(x.shape)
        sent = sent + x if config.message_residual else sent
        if projection is None:
            return sent
        return jnp.stack(
            [layers.dense(sent[:, j], *(p[j] for p in projection), dtype=config.dtype) for j in range(m)], 1
        )

    return finish


def _affine(weights: Weights, relation: Relation) -> messages.Affine:
    config, (name, m) = weights.config, relation
    k, own = config.width, weights / name
    tied = weights if config.message_weights == "shared" else own
    pairs = m * (m - 1)

    def matrices(label: str, count: int, senders: int) -> jax.Array:
        stored = count if config.message_weights == "directed" else 1
        std = 1 / math.sqrt(k * (2 if config.message_weights == "shared" else senders))
        return jnp.broadcast_to(tied(label, (stored, k, k), std=std), (count, k, k))

    others, diagonal, bias = jnp.zeros((pairs, k, k)), jnp.zeros((m, k, k)), jnp.zeros((m, k))
    if config.message == "linear":
        others, diagonal = matrices("others", pairs, m) if pairs else others, matrices("own", m, m)
        bias = bias + tied.bias((m if config.message_weights == "directed" else 1, k))
    elif not pairs:
        bias = own("vector", (1, k), std=1.0)
    elif config.message == "identity":
        others = others + jnp.eye(k)[None]
    else:
        others = matrices("others", pairs, m)
    if config.message == "compgcn" and pairs:
        std, mean = {"subtract": (0.5, 0.0), "product": (0.5, 1.0), "correlation": (k**-0.5, 0.0)}[config.composition]
        z = own("z", (pairs, k), std=std, mean=mean)
        others, constants = jax.vmap(functools.partial(messages.compose, config.composition))(z, others)
        bias = messages.by_slot_pair(constants, bias).sum(axis=0)
    if config.message_residual:
        diagonal = diagonal + jnp.eye(k)[None]
    return messages.Affine(messages.by_slot_pair(others, diagonal), bias)


def _within_atom(weights: Weights, relation: Relation) -> Layer:
    """x_j = f(o_j) + e_{p,j}; m_j = MLP(x_j + Attention(x)_j). Only the slot embeddings e belong to the relation."""
    config, m = weights.config, relation.arity
    k, heads = config.width, config.heads
    slots = (weights / relation.name)("slots", (m, k), std=1.0)
    widths = {"query": config.key_width, "key": config.key_width, "value": config.value_width}
    projections = [(weights / name).dense(k, heads * width) for name, width in widths.items()]
    mix, mlp = (weights / "output").dense(heads * config.value_width, k), (weights / "mlp").mlp(k, k)

    def rule(arguments: jax.Array) -> jax.Array:
        x = (arguments + slots[None]).reshape(-1, k)
        projected = [project(x).reshape(len(arguments), m, heads, -1) for project in projections]
        return mlp(x + mix(jax.vmap(attention.self_attention)(*projected).reshape(len(x), -1)))

    return rule
