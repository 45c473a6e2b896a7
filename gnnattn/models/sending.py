"""Running the message rule on a batch: from embeddings [N + 1, k] to one message for each slot of each atom."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data import magnitudes
from gnnattn.data.encoding import Relation
from gnnattn.models import grouping
from gnnattn.models.weights import Layer, RowLayer, Weights
from gnnattn.models.wiring import Wiring
from gnnattn.ops import layers, messages, segments
from gnnattn.ops.messages import Affine

# From a round's weights and a relation to the matrices [m, k, d] and biases [m, d] that its messages go through next.
Projection = Callable[[Weights, Relation], tuple[jax.Array, jax.Array]]


def make_sender(weights: Weights, wiring: Wiring, project: Projection | None = None, width: int = 0) -> Layer:
    """The function from embeddings to the [E, k] messages, or with `project` to their [E, width] projections."""
    config = weights.config
    if config.scope != "local":
        return between_objects(weights, wiring, lambda sent: sent)
    width = width if project else config.width
    send = by_relation(weights, wiring, functools.partial(_relation_map, project=project), width)
    terms = _all_number_terms(weights, wiring, project)
    return send if terms is None else lambda f: send(f) + terms


def by_relation(weights: Weights, wiring: Wiring, rule: Callable[[Weights, Relation], RowLayer], width: int) -> Layer:
    """From embeddings to [E, width] the results of each relation's map for its atoms."""
    if wiring.groups:
        return grouping.over_tiles(weights, wiring.groups, wiring.receivers, wiring.batch.layout.objects, rule)
    maps, tables = [rule(weights, relation) for relation, _ in wiring.present], wiring.split(wiring.receivers)
    return lambda f: jnp.concatenate(
        [jnp.zeros((0, width)), *(send(f, atoms).reshape(-1, width) for send, atoms in zip(maps, tables))]
    )


def between_objects(weights: Weights, wiring: Wiring, layer: Layer) -> Layer:
    """In the neighbour scope, from embeddings to an affine `layer` of each of the E messages."""
    own, terms = object_message(weights), pair_numbers(weights, wiring)
    if terms is None:
        return lambda f: segments.take(layer(own(f)), wiring.senders)
    added = linear_part(layer, segments.segment_sum(terms, wiring.edges, len(terms)))
    return lambda f: segments.take(layer(own(f)), wiring.senders) + added


def linear_part(layer: Layer, x: jax.Array) -> jax.Array:
    """What x adds to the result of an affine layer, if it is added to its input."""
    return layer(x) - layer(jnp.zeros((1, x.shape[1])))


def pair_numbers(weights: Weights, wiring: Wiring) -> jax.Array | None:
    """[E, k] φ(v) U_{p,j} for each ordered pair (t, j) of slots of each atom, or None if no atom has a number."""
    return _all_number_terms(weights, wiring, None)


def _all_number_terms(weights: Weights, wiring: Wiring, project: Projection | None) -> jax.Array | None:
    terms = [_number_terms(weights, wiring, relation, project) for relation, _ in wiring.present]
    if not (valued := [own for own in terms if own is not None]):
        return None
    plain = len(wiring.senders) - sum(map(len, valued))
    return jnp.concatenate([jnp.zeros((plain, valued[0].shape[1])), *valued])


def _number_terms(weights: Weights, wiring: Wiring, relation: Relation, project: Projection | None) -> jax.Array | None:
    """What the numbers of a relation's atoms add to each of their messages, if they have any."""
    layout, config, m = wiring.batch.layout, weights.config, relation.arity
    if relation not in layout.encoding.valued_senders:
        return None
    place = layout.encoding.valued_senders.index(relation)
    features = jnp.asarray(wiring.batch.atom_numbers[slice(*layout.valued_starts[place : place + 2])])
    matrices = (weights / "message" / relation.name).numbers(magnitudes.FEATURES, m, config.width)
    if config.scope != "local":
        matrices = matrices[:, np.array(messages.slot_pairs(m))[:, 1]]
    if project:
        matrices = jnp.einsum("fjk,jkd->fjd", matrices, project(weights, relation)[0])
    return (features @ matrices.reshape(magnitudes.FEATURES, -1)).reshape(-1, matrices.shape[-1])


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
    projection = project(weights, relation) if project else None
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
