"""A batch's atoms and actions as tiles of one relation or schema each.

The network deals them on the device, unless the host has done so. A search on a CPU has the host do it, which halves
the time that a shape takes to compile.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.batch import Array, Batch
from gnnattn.models.config import Config
from gnnattn.ops import compiling, segments, tiles
from gnnattn.ops.tiles import Tiles

# A linear message is a sum of projections where those are at most this share of the slots, and else one product.
_MOST_PROJECTIONS = 0.75


def members(batch: Batch, group: int, xp: ModuleType = jnp) -> Array:
    """[A] the place of each atom's relation in its group. For padding it is the group's size."""
    places = xp.asarray(batch.layout.encoding.member_of[group])
    return xp.take(places, batch.atoms[group].relation, mode="clip")


class GroupTiles(NamedTuple):
    """Those of one group's A atoms of arity m. What the model does not need is None.

    Attributes:
      atoms: the atoms, by relation.
      projections: for a linear message, if atoms share many: the objects in the [m, A] slots, by relation and slot.
    """

    atoms: Tiles | None
    projections: Tiles | None


def of_group(config: Config, batch: Batch, number: int, xp: ModuleType = jnp) -> GroupTiles:
    """The tiles of one of `Encoding.groups`."""
    if dealt := batch.tiles.get(f"group {number}"):
        return dealt
    layout = batch.layout
    group = layout.encoding.groups[number]
    rules = config.rules
    is_local = config.scope == "local"
    are_shared = 0 < layout.projections[number] <= _MOST_PROJECTIONS * group.arity * layout.atoms[number]
    kinds = members(batch, number, xp)

    projections = None
    if is_local and rules.message.is_affine and are_shared:
        projections = tiles.deal(
            kinds=group.arity * kinds[None] + np.arange(group.arity, dtype=np.int32)[:, None],
            items=batch.atoms[number].arguments.T,
            num_kinds=group.arity * len(group.members),
            num_items=layout.objects + 1,
            capacity=layout.projections[number],
            xp=xp,
        )
    atoms = None
    has_inputs = group.has_numbers or config.atom_feature_width
    if (is_local and not projections) or has_inputs or rules.attention_score.by_role:
        atoms = tiles.of_rows(kinds, len(group.members), xp)
    return GroupTiles(atoms=atoms, projections=projections)


def map_actions(function: Callable[[jax.Array, jax.Array], jax.Array], batch: Batch) -> jax.Array:
    """[T] each action's result, from a function of a tile's schema and its rows [L] that gives [L].

    Where the host has dealt the tiles, a CPU takes them one by one and skips the empty ones. Room for actions then
    costs next to nothing, and a search can be given so much that it needs no new shape. That loop has no gradient.
    """
    dealt = batch.tiles.get("actions")
    schemas, rows, places = dealt or tiles.of_rows(batch.action_schema, len(batch.layout.encoding.schemas))
    if not dealt or compiling.for_accelerator():
        return segments.take(jax.vmap(function)(schemas, rows).ravel(), places)

    def one_tile(tile: jax.Array, results: jax.Array) -> jax.Array:
        own = function(segments.pick(schemas, tile), segments.pick(rows, tile))
        return jax.lax.dynamic_update_index_in_dim(results, own, tile, axis=0)

    used = (segments.pick(batch.action_state, rows[:, 0]) < batch.layout.states).sum()
    results = jax.lax.fori_loop(0, used, one_tile, jnp.zeros(rows.shape))
    return segments.take(results.ravel(), places)


def on_host(config: Config, batch: Batch) -> Batch:
    """The batch with the tiles that this model's messages and action head need."""
    layout = batch.layout
    dealt: dict[str, Tiles | GroupTiles] = {}
    for number, count in enumerate(layout.atoms):
        if count:
            dealt[f"group {number}"] = of_group(config, batch, number, np)
    if layout.actions and layout.encoding.schemas:
        dealt["actions"] = tiles.of_rows(batch.action_schema, len(layout.encoding.schemas), np)
    return dataclasses.replace(batch, tiles=dealt)
