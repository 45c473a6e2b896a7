"""A batch's structure, as a processor or a rule of the user's sees it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.batch import Batch
from gnnattn.models import looping
from gnnattn.planning import rows as rows_lib

_OF_MESSAGES = "atoms", "relations", "slots", "roles", "senders", "receivers"


@flax.struct.dataclass
class Graph:
    """N objects and A atoms in S states, and a message from each slot of each atom to the object in it: E in all.

    The last object, atom, state, relation and role are padding, and the counts include them. Any atom may be padding.
    Its messages go to the last object, so nothing needs a mask unless it mixes states. M is the largest arity, or 2.

    Attributes:
      atoms: [E] each message's atom.
      relations: [E] that atom's relation.
      slots: [E] the receiver's place in the atom, from 0.
      roles: [E] a number for the pair of relation and slot.
      senders: [E, M − 1] the atom's other arguments in order, filled up with the last object.
      receivers: [E] the object that it goes to.
      arguments: [A, M] each atom's objects, filled up likewise.
      atom_relations: [A] each atom's relation.
      atom_states: [A] each atom's state.
      object_states: [N] each object's state.
      relation_names: those of all relations but the last, such as `state:on`.
      num_states: S.
      num_roles: how many roles there are.
    """

    atoms: jax.Array
    relations: jax.Array
    slots: jax.Array
    roles: jax.Array
    senders: jax.Array
    receivers: jax.Array
    arguments: jax.Array
    atom_relations: jax.Array
    atom_states: jax.Array
    object_states: jax.Array
    relation_names: tuple[str, ...] = flax.struct.field(pytree_node=False)
    num_states: int = flax.struct.field(pytree_node=False)
    num_roles: int = flax.struct.field(pytree_node=False)
    _depth: looping.Depth | None = None

    @property
    def num_relations(self) -> int:
        return len(self.relation_names) + 1

    def repeat(self, layer: Callable | Sequence[Callable], objects: Any, atoms: Any, *inputs: Any) -> tuple[Any, Any]:
        """Runs a processor's rounds: as many as the model has, or as the search or the training step asks for.

        Args:
          layer: a Flax module or a pure function, from `(graph, objects, atoms, *inputs)` to the next `objects` and
            `atoms`. It may add attention weights [E, heads], which `explain` shows. A list has a layer for each round,
            and so fixes their number.
          objects: an array with a row for each object, or a tree of such arrays. Padding is zeroed after each round.
          atoms: the same for the atoms, or None.
          *inputs: what stays the same in all rounds.

        Returns:
          `objects` and `atoms` after the last round.
        """
        return looping.repeat(self, self._depth, layer, (objects, atoms), inputs)


def of_messages(graph: Graph, chosen: jax.Array) -> Graph:
    """The graph with the entries of these messages alone."""
    return graph.replace(**{name: getattr(graph, name)[chosen] for name in _OF_MESSAGES})  # type: ignore[attr-defined]


def of_batch(batch: Batch, depth: looping.Depth | None = None) -> Graph:
    """The messages are in the order of `Batch.arguments`. Only a processor's graph has a `depth`."""
    layout = batch.layout
    encoding = layout.encoding
    spare = layout.objects
    most_slots = max([2, *(group.arity for group in encoding.groups)])

    def filled_up(table: jax.Array) -> jax.Array:
        return jnp.pad(table, [(0, 0), (0, most_slots - table.shape[1])], constant_values=spare)

    spare_atom = jnp.full((1, most_slots), spare, jnp.int32)
    arguments = jnp.concatenate([*(filled_up(table.arguments) for table in batch.atoms), spare_atom])
    spare_relation = jnp.full(1, len(encoding.senders), jnp.int32)
    atom_relations = jnp.concatenate([*(table.relation for table in batch.atoms), spare_relation])

    arities = np.repeat([group.arity for group in encoding.groups], layout.atoms).astype(np.int64)
    atoms = np.arange(len(arities), dtype=np.int32).repeat(arities)
    slots = (np.arange(len(atoms)) - rows_lib.offsets(arities)[atoms]).astype(np.int32)
    places = np.arange(most_slots - 1, dtype=np.int32)[None]
    other_slots = places + (places >= slots[:, None])

    first_roles = rows_lib.offsets(encoding.arities)
    padding_role = int(first_roles[-1])
    relations = atom_relations[atoms]
    object_states = jnp.asarray(batch.state)
    return Graph(
        atoms=jnp.asarray(atoms),
        relations=relations,
        slots=jnp.asarray(slots),
        roles=jnp.minimum(jnp.asarray(first_roles, jnp.int32)[relations] + slots, padding_role),
        senders=arguments[atoms[:, None], other_slots],
        receivers=batch.arguments,
        arguments=arguments,
        atom_relations=atom_relations,
        atom_states=object_states[arguments[:, 0]],
        object_states=object_states,
        relation_names=tuple(name for name, _ in encoding.senders),
        num_states=layout.states + 1,
        num_roles=padding_role + 1,
        _depth=depth,
    )
