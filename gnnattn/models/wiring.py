"""Who sends to whom in a batch: computed once, outside the rounds."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.batch import Batch
from gnnattn.data.encoding import Relation
from gnnattn.models import grouping
from gnnattn.models.config import Config
from gnnattn.ops import messages, segments


class Wiring(NamedTuple):
    """The E messages of a round.

    Attributes:
      present: the relations that have room in the batch, with their capacities.
      receivers: [E] the object that each message goes to.
      senders: [E] in the neighbour and dense scopes, the object that it comes from.
      roles: [E] its role (p, j), or in the dense scope its (p, t, j), counted over all the sending relations.
      num_roles: how many of those there are.
      degree: [N + 1, 1] how many messages each object gets.
      edges: [E] in the neighbour scope, the one message that stands for each ordered pair of slots of each atom.
      groups: the present relations by arity, if the rounds are to treat them so.
    """

    batch: Batch
    present: tuple[tuple[Relation, int], ...]
    receivers: jax.Array
    senders: jax.Array
    roles: np.ndarray
    num_roles: int
    degree: jax.Array
    edges: jax.Array
    groups: tuple[grouping.Group, ...]

    def split(self, rows: jax.Array) -> list[jax.Array]:
        """[E, ...] as one [atoms, arity, ...] array for each present relation."""
        return _split(rows, self.present)


def _split(rows: jax.Array, present: tuple[tuple[Relation, int], ...]) -> list[jax.Array]:
    parts = jax.lax.split(rows, [relation.arity * count for relation, count in present]) if present else []
    return [part.reshape(count, relation.arity, *rows.shape[1:]) for part, (relation, count) in zip(parts, present)]


def wire(config: Config, batch: Batch, *, grouped: bool = False) -> Wiring:
    relations, spare = batch.layout.encoding.senders, batch.layout.objects
    present = tuple((relation, count) for relation, count in zip(relations, batch.layout.atoms) if count)
    local = config.scope == "local"
    role_counts = [m if local else m * (m - 1) for _, m in relations]
    roles = [
        np.tile(np.arange(start - size, start), count)
        for size, start, count in zip(role_counts, np.cumsum(role_counts), batch.layout.atoms)
    ]
    senders = receivers = jnp.asarray(batch.arguments)
    if not local:
        tables = _split(receivers, present)
        ends = [table[:, np.array(messages.slot_pairs(table.shape[1]))].reshape(-1, 2) for table in tables]
        senders, receivers = jnp.concatenate([jnp.zeros((0, 2), jnp.int32), *ends]).T
    edges = places = jnp.arange(len(senders))
    if config.scope == "neighbours":
        receivers, senders, order = jax.lax.sort((receivers, senders, places), num_keys=2)
        repeated = (receivers == jnp.roll(receivers, 1)) & (senders == jnp.roll(senders, 1)) & (places > 0)
        edges = places.at[order].set(jax.lax.cummax(jnp.where(repeated, 0, places)))
        unwanted = repeated | (senders == receivers)
        senders, receivers = jnp.where(unwanted, spare, senders), jnp.where(unwanted, spare, receivers)
    all_roles = np.concatenate([np.zeros(0, np.int32), *roles]).astype(np.int32)
    degree = segments.sizes(receivers, spare + 1)
    groups = grouping.groups(present) if grouped and local else ()
    return Wiring(batch, present, receivers, senders, all_roles, sum(role_counts), degree, edges, groups)
