"""Running the message rule on a batch: from embeddings [N + 1, k] to one message for each slot of each atom.

A rule is traced once for each arity. The atoms are dealt into tiles of one relation, and each tile gets that relation's
slice of the stacked parameters, so neither the program nor its kernels grow with the number of relations.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data import magnitudes, shown
from gnnattn.data.encoding import Group
from gnnattn.models.stacking import Spec
from gnnattn.models.weights import NUMBERS_STD, Layer, Weights
from gnnattn.models.wiring import Table, Wiring
from gnnattn.ops import layers, messages, segments
from gnnattn.ops.messages import Affine

# From a round's weights and a group to the matrices [m, k, d] and biases [m, d] that a relation's messages go through.
Projection = Callable[[Weights, Group], tuple[jax.Array, jax.Array]]


def make_sender(weights: Weights, wiring: Wiring, project: Projection | None = None, width: int = 0) -> Layer:
    """The function from embeddings to the [E, k] messages, or with `project` to their [E, width] projections."""
    config = weights.config
    if config.scope != "local" or wiring.sent is not None:
        return between_objects(weights, wiring, lambda sent: sent)
    senders = [_table_sender(weights, table, project) for table in wiring.tables]
    return lambda f: joined([send(f) for send in senders], width if project else config.width)


def joined(parts: Sequence[jax.Array], width: int) -> jax.Array:
    """[E, width] the rows of all tables."""
    return jnp.concatenate([jnp.zeros((0, width)), *(part.reshape(-1, width) for part in parts)])


def by_relation(weights: Weights, table: Table, rule: Callable[[Weights, Group], Callable], *more: jax.Array) -> Layer:
    """From embeddings to [A · m, d], what the map of each atom's relation gives for each of its slots.

    The map is a `RowLayer`, which also gets its atoms' rows of the arrays in `more`.
    """
    tiled = [_tiled_arguments(table), *(segments.pick(array, table.tiles.items) for array in more)]

    def for_tile(own: Weights, rows: list[jax.Array], f: jax.Array) -> jax.Array:
        return rule(own, table.group)(f, *rows)

    for_tiles = weights.each(table.group, for_tile, table.tiles.kinds, shared=1)
    return lambda f: _untiled(table, for_tiles(tiled, f), table.group.arity)


def _tiled_arguments(table: Table) -> jax.Array:
    return segments.pick(table.arguments, table.tiles.items)


def _untiled(table: Table, results: jax.Array, slots: int) -> jax.Array:
    """From the tiles' results, which have so many rows for each atom, to [A · slots, d] in the table's order."""
    rows = results.reshape(table.tiles.items.size, -1)
    return segments.take(rows, table.tiles.places).reshape(len(table.members) * slots, -1)


def _table_sender(weights: Weights, table: Table, project: Projection | None) -> Layer:
    if weights.config.rules.message.is_affine:
        maps = weights.each(table.group, lambda own: _affine_map(own, table.group, project))()
        send_by = _send_by_atom if table.projections is None else _send_by_projection
        send = send_by(table, maps, weights.config.dtype)
    else:
        more = []
        if not weights.config.rules.message.built_in:
            more.append(table.first_message + jnp.arange(table.arguments.size).reshape(table.arguments.shape))
        send = by_relation(weights, table, lambda own, group: _any_map(own, group, project), *more)
    terms = _input_terms(weights, table, project)
    if terms is None:
        return send
    return lambda f: send(f) + terms


def _affine_map(weights: Weights, group: Group, project: Projection | None) -> Affine:
    """One relation's map, with `message_residual` and the projection folded into it."""
    affine = weights.config.rules.message(weights / "message", group)
    if weights.config.message_residual:
        affine = affine.plus_receiver()
    return affine.then(*project(weights, group)) if project else affine


def _any_map(weights: Weights, group: Group, project: Projection | None) -> Callable[..., jax.Array]:
    """One relation's map, followed by `message_residual` and the projection."""
    config = weights.config
    rule = config.rules.message(weights / "message", group)

    def send(f: jax.Array, atoms: jax.Array, *more: jax.Array) -> jax.Array:
        sent = rule(f, atoms, *more).reshape(len(atoms), group.arity, config.width)
        if config.message_residual:
            sent = sent + segments.take(f, atoms)
        if project is None:
            return sent
        matrices, biases = project(weights, group)
        slots = [layers.dense(sent[:, j], matrices[j], biases[j], dtype=config.dtype) for j in range(group.arity)]
        return jnp.stack(slots, axis=1)

    return send


def _send_by_atom(table: Table, maps: Affine, dtype: str) -> Layer:
    """m = (f(o_1) ‖ … ‖ f(o_m)) W + b, for each atom."""
    matrices, biases = jax.vmap(Affine.flat)(maps)
    matrices = segments.pick(matrices, table.tiles.kinds)
    biases = segments.pick(biases, table.tiles.kinds)
    tiled = _tiled_arguments(table)

    def send(f: jax.Array) -> jax.Array:
        inputs = segments.take(f, tiled.ravel()).reshape(*tiled.shape[:2], -1)
        sent = layers.dense(inputs, matrices, biases[:, None], dtype=dtype)
        return _untiled(table, sent, table.group.arity)

    return send


def _send_by_projection(table: Table, maps: Affine, dtype: str) -> Layer:
    """m_j = b_j + Σ_t f(o_t) W_{t,j}, where each product is computed once for all the atoms that have o_t in slot t."""
    assert table.projections is not None
    kinds, objects, places = table.projections
    members, arity, _, k, width = maps.blocks.shape
    matrices = jax.vmap(Affine.flat)(maps)[0].reshape(members * arity, k, arity * width)
    in_first_slot = jnp.pad(maps.bias[:, None], [(0, 0), (0, arity - 1), (0, 0), (0, 0)])
    matrices = segments.pick(matrices, kinds)
    biases = segments.pick(in_first_slot.reshape(members * arity, 1, arity * width), kinds)

    def send(f: jax.Array) -> jax.Array:
        inputs = segments.take(f, objects.ravel()).reshape(*objects.shape, k)
        projected = layers.dense(inputs, matrices, biases, dtype=dtype).reshape(-1, arity * width)
        return segments.sum_of_rows(projected, places).reshape(-1, width)

    return send


def between_objects(weights: Weights, wiring: Wiring, layer: Layer) -> Layer:
    """In the neighbour scope, or if they are given: from embeddings to an affine `layer` of the E messages."""
    if (sent := wiring.sent) is not None:
        return lambda f: layer(sent)
    own = object_message(weights)
    terms = pair_numbers(weights, wiring)
    if terms is None:
        return lambda f: segments.take(layer(own(f)), wiring.senders)
    added = linear_part(layer, segments.segment_sum(terms, wiring.edges, len(terms)))
    return lambda f: segments.take(layer(own(f)), wiring.senders) + added


def object_message(weights: Weights) -> Layer:
    """What an object sends in the neighbour and dense scopes: f(w), or f(w) W₁."""
    if not weights.config.rules.message.has_slot_matrices:
        return lambda f: f
    k = weights.config.width
    matrix = (weights / "message")("others", (1, k, k))[0]
    return lambda f: layers.dense(f, matrix, dtype=weights.config.dtype)


def linear_part(layer: Layer, x: jax.Array) -> jax.Array:
    """What x adds to the result of an affine layer, if it is added to its input."""
    return layer(x) - layer(jnp.zeros((1, x.shape[1])))


def pair_numbers(weights: Weights, wiring: Wiring) -> jax.Array | None:
    """[E, k] `_input_terms` for each ordered pair (t, j) of slots of each atom, or None if no atom has any."""
    terms = [_input_terms(weights, table, None) for table in wiring.tables]
    if all(own is None for own in terms):
        return None
    k = weights.config.width
    parts = []
    for table, own in zip(wiring.tables, terms):
        pairs = len(table.members) * table.group.arity * (table.group.arity - 1)
        parts.append(jnp.zeros((pairs, k)) if own is None else own)
    return joined(parts, k)


def _inputs(weights: Weights, table: Table, *shape: int) -> Iterator[tuple[jax.Array, jax.Array]]:
    """The atoms' numbers, and their vectors of features: each [A, F], with the relations' matrices [R, F, *shape]."""
    group = table.group
    if group.has_numbers:
        spec = Spec((magnitudes.FEATURES, *shape), NUMBERS_STD)
        specs = [spec if is_valued else None for is_valued in group.valued]
        yield table.numbers, weights.of(group).stack("numbers", specs)
    width = weights.config.atom_feature_width
    are_given = [name.startswith(shown.STATE.relation("")) for name in group.names]
    if width and any(are_given):
        spec = Spec((width, *shape), width**-0.5)
        matrices = weights.of(group).stack("vectors", [spec if is_given else None for is_given in are_given])
        if table.features is not None:
            yield table.features, matrices


def _by_own_matrix(table: Table, inputs: jax.Array, matrices: jax.Array, slots: int) -> jax.Array:
    """[A · slots, d] each atom's inputs [A, F] times the one of the matrices [R, F, ...] that its relation has."""
    matrices = segments.pick(matrices.reshape(*matrices.shape[:2], -1), table.tiles.kinds)
    return _untiled(table, segments.pick(inputs, table.tiles.items) @ matrices, slots)


def _input_terms(weights: Weights, table: Table, project: Projection | None) -> jax.Array | None:
    """x U_{p,j}: what the numbers and the vectors of features of a table's atoms add to each of their messages."""
    config = weights.config
    group = table.group
    terms = []
    for inputs, matrices in _inputs(weights / "message", table, group.arity, config.width):
        if config.scope != "local":
            matrices = matrices[:, :, np.array(messages.slot_pairs(group.arity))[:, 1]]
        if project:
            projections, _ = weights.each(group, lambda own: project(own, group))()
            matrices = jnp.einsum("rfjk,rjkd->rfjd", matrices, projections)
        terms.append(_by_own_matrix(table, inputs, matrices, slots=matrices.shape[2]))
    return sum(terms[1:], terms[0]) if terms else None


def atom_embeddings(weights: Weights, wiring: Wiring) -> jax.Array:
    """[A + 1, k] what a processor's atoms start from: a vector for the relation, plus a linear map of their inputs."""
    k = weights.config.width
    own = weights / "atom"
    parts = []
    for table in wiring.tables:
        vectors = own.of(table.group).stack("", [Spec((k,), std=0.5)] * len(table.group.members))
        first = segments.pick(vectors, table.members)
        for inputs, matrices in _inputs(own, table, k):
            first = first + _by_own_matrix(table, inputs, matrices, slots=1)
        is_real = table.arguments[:, :1] < wiring.batch.layout.objects
        parts.append(jnp.where(is_real, first, 0))
    return joined([*parts, jnp.zeros((1, k))], k)


def by_role(weights: Weights, wiring: Wiring, name: str, width: int) -> jax.Array:
    """[E, width] a learned vector for each message's role: (p, j), or between objects (p, t, j)."""
    parts = []
    for table in wiring.tables:
        arity = table.group.arity
        roles = arity if weights.config.scope == "local" else arity * (arity - 1)
        vectors = weights.of(table.group).stack(name, [Spec((roles, width), 1.0)] * len(table.group.members))
        parts.append(segments.pick(vectors, table.members))
    return joined(parts, width)
