"""All the relations of one arity as one batched computation, so that a round's kernels do not grow with their number.

Each relation's atoms are cut into tiles of one length. Each tile gets a copy of its relation's parameters, and a rule
runs under a `vmap` over the tiles. A CPU gains nothing by this, and keeps a product for each relation.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.encoding import Relation
from gnnattn.models.weights import Layer, Params, RowLayer, Weights
from gnnattn.planning import rows as rows_lib

_TILE_COST = 32  # In atoms: what a tile's copy of the parameters costs.


class Group(NamedTuple):
    """The relations of one arity.

    Attributes:
      relation: stands for a tile's relation, in the names of parameters too.
      owners: the name of each tile's relation.
      slots: [tiles, length, arity] the place of each argument among a batch's E, or E for padding.
    """

    relation: Relation
    owners: tuple[str, ...]
    slots: np.ndarray


def groups(present: Sequence[tuple[Relation, int]]) -> tuple[Group, ...]:
    """`present` has the relations of a batch in order, with their capacities."""
    starts, found = rows_lib.offsets([relation.arity * count for relation, count in present]), []
    for arity in sorted({relation.arity for relation, _ in present}):
        members = [i for i, (relation, _) in enumerate(present) if relation.arity == arity]
        counts = np.array([present[i][1] for i in members])
        length = _tile_length(counts)
        tiles = -(-counts // length)
        owners, sizes = np.repeat(members, tiles), tiles * length * arity
        slots = rows_lib.ranges(starts[members], sizes).reshape(-1, length, arity)
        slots = np.where(slots < starts[owners + 1, None, None], slots, starts[-1]).astype(np.int32)
        found.append(Group(Relation(f"arity:{arity}", arity), tuple(present[i][0].name for i in owners), slots))
    return tuple(found)


def _tile_length(counts: np.ndarray) -> int:
    """That which pads least, among those that cut some relation into a few equal tiles."""
    lengths = np.unique(-(-counts[:, None] // np.arange(1, 9)))
    tiles = (-(-counts // lengths[:, None])).sum(axis=1)
    return int(lengths[(tiles * (lengths + _TILE_COST)).argmin()])


def tiled_parameters(params: Params, groups: Sequence[Group], axis: int) -> Params:
    """For each parameter that all of a group's relations have, a stack of the tiles' along `axis`."""
    tiled = {}
    for group in groups:
        for name in params:
            before, found, after = name.partition(f"/{group.owners[0]}/")
            names = [f"{before}/{owner}/{after}" for owner in group.owners]
            if found and all(own in params for own in names):
                tiled[f"{before}/{group.relation.name}/{after}"] = jnp.stack([params[own] for own in names], axis)
    return tiled


def over_tiles(
    weights: Weights,
    groups: Sequence[Group],
    arguments: jax.Array,
    spare: int,
    rule: Callable[[Weights, Relation], RowLayer],
) -> Layer:
    """From embeddings to [E, ...] the results of a rule for each of a batch's `arguments`."""
    padded = jnp.append(arguments, spare)
    tables = [padded[group.slots] for group in groups]
    places = np.concatenate([group.slots.ravel() for group in groups]).argsort(kind="stable")[: len(arguments)]

    def one_tile(relation: Relation, f: jax.Array, own: Params, atoms: jax.Array) -> jax.Array:
        return rule(dataclasses.replace(weights, params={**weights.params, **own}), relation)(f, atoms)

    def one_group(f: jax.Array, group: Group, atoms: jax.Array) -> jax.Array:
        own = {name: value for name, value in weights.params.items() if f"/{group.relation.name}/" in name}
        return jax.vmap(functools.partial(one_tile, group.relation, f))(own, atoms).reshape(group.slots.size, -1)

    def over_all(f: jax.Array) -> jax.Array:
        results = jnp.concatenate([one_group(f, group, atoms) for group, atoms in zip(groups, tables)])
        return results.at[places.astype(np.int32)].get(mode="promise_in_bounds", unique_indices=True)

    return over_all
