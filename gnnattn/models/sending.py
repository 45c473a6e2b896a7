"""Running the message rule on a batch: from embeddings [N + 1, k] to one message for each slot of each atom."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gnnattn.data.encoding import Relation
from gnnattn.models.weights import Layer, RowLayer, Weights
from gnnattn.models.wiring import Wiring
from gnnattn.ops import layers, segments
from gnnattn.ops.messages import Affine

# For a relation, the matrices [m, k, d] and biases [m, d] that its slots' messages go through next.
Projection = Callable[[Relation], tuple[jax.Array, jax.Array]]


def make_sender(weights: Weights, wiring: Wiring, project: Projection | None = None, width: int = 0) -> Layer:
    """The function from embeddings to the [E, k] messages, or with `project` to their [E, width] projections."""
    config = weights.config
    if config.scope != "local":
        own = object_message(weights)
        return lambda f: segments.take(own(f), wiring.senders)
    width = width if project else config.width
    maps = [_relation_map(weights, relation, project) for relation, _ in wiring.present]
    tables = wiring.split(wiring.receivers)
    return lambda f: jnp.concatenate(
        [jnp.zeros((0, width)), *(send(f, atoms).reshape(-1, width) for send, atoms in zip(maps, tables))]
    )


def object_message(weights: Weights) -> Layer:
    """What an object sends in the neighbour and dense scopes: f(w), or f(w) W₁."""
    if not weights.config.rules.message.has_slot_matrices:
        return lambda f: f
    k = weights.config.width
    matrix = (weights / "message")("others", (1, k, k))[0]
    return lambda f: layers.dense(f, matrix, dtype=weights.config.dtype)


def _relation_map(weights: Weights, relation: Relation, project: Projection | None) -> RowLayer:
    """The rule's map with `message_residual` and the projection. Both fold into the matrix of an affine one."""
    config, m = weights.config, relation.arity
    rule = config.rules.message(weights / "message", relation)
    projection = project(relation) if project else None
    if isinstance(rule, Affine):
        affine = rule.plus_receiver() if config.message_residual else rule
        matrix, bias = (affine.then(*projection) if projection else affine).flat()
        return lambda f, atoms: layers.dense_of_rows(f, atoms, matrix, bias, dtype=config.dtype)

    def send(f: jax.Array, atoms: jax.Array) -> jax.Array:
        sent = rule(f, atoms).reshape(len(atoms), m, config.width)
        sent = sent + segments.take(f, atoms.ravel()).reshape(sent.shape) if config.message_residual else sent
        if projection is None:
            return sent
        return jnp.stack(
            [layers.dense(sent[:, j], *(p[j] for p in projection), dtype=config.dtype) for j in range(m)], 1
        )

    return send
