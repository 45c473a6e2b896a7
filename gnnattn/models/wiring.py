"""Who sends to whom in a batch: computed once, outside the rounds."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.batch import Batch
from gnnattn.data.encoding import Group
from gnnattn.models import tiling
from gnnattn.models.config import Config
from gnnattn.ops import messages, segments
from gnnattn.ops.tiles import Tiles
from gnnattn.planning import rows as rows_lib


class Table(NamedTuple):
    """The A atoms of one arity m.

    Attributes:
      group: the relations of that arity.
      members: [A] each atom's relation, as a place in the group. Padding has the last.
      arguments: [A, m] its objects.
      numbers: [A, F] the features of its value.
      features: [A, `atom_feature_width`] its vector of features, if the batch has any.
      first_message: the place of its first message among all.
      by_relation, projections: the fields of `tiling.GroupTiles`.
    """

    group: Group
    members: jax.Array
    arguments: jax.Array
    numbers: jax.Array
    features: jax.Array | None
    first_message: int
    by_relation: Tiles | None
    projections: Tiles | None

    @property
    def tiles(self) -> Tiles:
        """The atoms, by relation."""
        assert self.by_relation, "tiling.of_group did not expect this model to need them"
        return self.by_relation


class Wiring(NamedTuple):
    """The E messages of a round, table by table and then atom by atom.

    Attributes:
      tables: one for each arity that has room in the batch.
      receivers: [E] the object that each message goes to.
      senders: [E] in the neighbour and dense scopes, the object that it comes from.
      roles: [E] its role (p, j), or in the dense scope its (p, t, j), counted over all the sending relations.
      num_roles: how many of those there are.
      degree: [N + 1, 1] how many messages each object gets.
      edges: [E] in the neighbour scope, the one message that stands for each ordered pair of slots of each atom.
      sent: [E, k] the messages, if a rule of the user's has them and calls a built-in aggregation.
    """

    batch: Batch
    tables: tuple[Table, ...]
    receivers: jax.Array
    senders: jax.Array
    roles: jax.Array
    num_roles: int
    degree: jax.Array
    edges: jax.Array
    sent: jax.Array | None = None


def wire(config: Config, batch: Batch) -> Wiring:
    """XLA drops the parts that a model's rules do not read."""
    layout = batch.layout
    tables = tuple(_table(config, batch, number) for number, count in enumerate(layout.atoms) if count)
    is_local = config.scope == "local"
    first_roles = rows_lib.offsets([m if is_local else m * (m - 1) for _, m in layout.encoding.senders])

    all_senders = []
    all_receivers = []
    all_roles = []
    for table in tables:
        arity = table.group.arity
        if is_local:
            sending = receiving = table.arguments
        else:
            pairs = np.array(messages.slot_pairs(arity))
            sending = table.arguments[:, pairs[:, 0]]
            receiving = table.arguments[:, pairs[:, 1]]
        first_role = jnp.asarray(first_roles[list(table.group.members)], jnp.int32)[table.members]
        all_senders.append(sending)
        all_receivers.append(receiving)
        all_roles.append(first_role[:, None] + jnp.arange(receiving.shape[1], dtype=jnp.int32)[None])

    senders = _joined(all_senders)
    receivers = _joined(all_receivers)
    edges = jnp.arange(len(senders))
    if config.scope == "neighbours":
        senders, receivers, edges = _distinct_neighbours(senders, receivers, layout.objects)
    return Wiring(
        batch=batch,
        tables=tables,
        receivers=receivers,
        senders=senders,
        roles=_joined(all_roles),
        num_roles=int(first_roles[-1]),
        degree=segments.sizes(receivers, layout.objects + 1),
        edges=edges,
    )


def _joined(parts: list[jax.Array]) -> jax.Array:
    return jnp.concatenate([jnp.zeros(0, jnp.int32), *(part.ravel() for part in parts)])


def _table(config: Config, batch: Batch, number: int) -> Table:
    group = batch.layout.encoding.groups[number]
    tiles = tiling.of_group(config, batch, number)
    return Table(
        group=group,
        members=jnp.minimum(tiling.members(batch, number), len(group.members) - 1),
        arguments=jnp.asarray(batch.atoms[number].arguments),
        numbers=jnp.asarray(batch.atoms[number].numbers),
        features=jnp.asarray(batch.atom_features[number]) if batch.atom_features else None,
        first_message=sum(atoms.arguments.size for atoms in batch.atoms[:number]),
        by_relation=tiles.atoms,
        projections=tiles.projections,
    )


def _distinct_neighbours(senders: jax.Array, receivers: jax.Array, spare: int) -> tuple[jax.Array, ...]:
    """The senders and receivers, with loops and repeats turned into padding; and `Wiring.edges`."""
    places = jnp.arange(len(senders))
    receivers, senders, order = jax.lax.sort((receivers, senders, places), num_keys=2)
    repeated = (receivers == jnp.roll(receivers, 1)) & (senders == jnp.roll(senders, 1)) & (places > 0)
    edges = places.at[order].set(jax.lax.cummax(jnp.where(repeated, 0, places)))
    unwanted = repeated | (senders == receivers)
    return jnp.where(unwanted, spare, senders), jnp.where(unwanted, spare, receivers), edges
