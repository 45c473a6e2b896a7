"""Padded batches of fixed shape."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from gnnattn.data import features as features_lib
from gnnattn.data import magnitudes
from gnnattn.data.encoding import Encoding, Group
from gnnattn.data.graphs import LENGTH, START, Graphs
from gnnattn.data.layout import Layout
from gnnattn.data.shown import LINK_FEATURES
from gnnattn.planning import rows as rows_lib
from gnnattn.runtime.errors import InputError

Array = Any  # NumPy on the host, JAX under a transformation.


class Atoms(NamedTuple):
    """The A atoms of one arity m, in any order.

    Attributes:
      relation: [A] each one's place in `Encoding.senders`. For padding it is the number of those.
      arguments: [A, m] its objects.
      numbers: [A, F] `magnitudes.features` of its value, or zeros. If no relation of this arity has values, F is 0.
    """

    relation: Array
    arguments: Array
    numbers: Array


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=[
        "state",
        "rank",
        "read",
        "features",
        "object_numbers",
        "atoms",
        "action_schema",
        "action_arguments",
        "action_state",
        "links",
        "action_numbers",
        "tiles",
        "object_features",
        "atom_features",
    ],
    meta_fields=["layout"],
)
@dataclasses.dataclass(frozen=True)
class Batch:
    """Up to S states as one disjoint graph of N objects and T actions.

    There is one spare object, N, and one spare state, S. All padding points at them, so no index is out of range
    and no padding touches a real row.

    Attributes:
      state: [N + 1] each object's state.
      rank: [N + 1] each object's number within its state.
      read: [N + 1] whether the readout counts it.
      features: [N + 1, unary relations] which unary atoms hold, when those are features.
      object_numbers: [N + 1, unary quantities, F] `magnitudes.features` of each object's values, or zeros where it has
        none. Every object has the value of a nullary quantity.
      atoms: those that send messages, for each of `Encoding.groups`.
      action_schema: [T] each action's place in `Encoding.schemas`. For padding it is the number of those.
      action_arguments: [T, action_arity] its objects, and then the spare one.
      action_state: [T] its state.
      links: [T, link_width] its link features.
      action_numbers: [T, action_width, F] the features of its cost, if costs are seen, and then of its margins.
      tiles: those of `models/tiling.py`, if the host has dealt them.
      object_features: [N + 1, width] each object's vector of features. None stands for zeros.
      atom_features: [A, width] the same for each of `atoms`, or none at all.
    """

    layout: Layout
    state: Array
    rank: Array
    read: Array
    features: Array
    object_numbers: Array
    atoms: tuple[Atoms, ...]
    action_schema: Array
    action_arguments: Array
    action_state: Array
    links: Array
    action_numbers: Array
    tiles: dict[str, Any] = dataclasses.field(default_factory=dict)
    object_features: Array | None = None
    atom_features: tuple[Array, ...] = ()

    def replace(self, **changes: Any) -> Batch:
        """A copy with some fields changed, such as `object_features` that another network computes."""
        return dataclasses.replace(self, **changes)

    @property
    def mask(self) -> Array:
        """[S] whether each state is a real one, and not padding."""
        count = self.layout.states  # Real states come first, and each has an object.
        return np.arange(count) < ((self.state + 1) * (self.state < count)).max()

    @property
    def arguments(self) -> jax.Array:
        """[E] the object in each slot of each atom: group by group, and then atom by atom."""
        return jnp.concatenate([jnp.zeros(0, jnp.int32), *(atoms.arguments.ravel() for atoms in self.atoms)])

    def pad(self, labels: npt.ArrayLike) -> np.ndarray:
        """[S, ...] a label for each real state, followed by zeros. Call it outside `jit`."""
        labels = np.asarray(labels)
        real = int(self.mask.sum())
        if labels.shape[:1] != (real,):
            raise InputError(f"labels: expected one for each of the {real} states, not the shape {labels.shape}")
        padding = np.zeros((self.layout.states - real, *labels.shape[1:]), labels.dtype)
        return np.concatenate([labels, padding])


def empty(layout: Layout) -> Batch:
    """A batch of padding alone."""
    encoding = layout.encoding
    spare = layout.objects

    def no_atoms(group: Group, count: int) -> Atoms:
        return Atoms(
            relation=np.full(count, len(encoding.senders), np.int32),
            arguments=np.full((count, group.arity), spare, np.int32),
            numbers=np.zeros((count, magnitudes.FEATURES * group.has_numbers), np.float32),
        )

    return Batch(
        layout=layout,
        state=np.full(spare + 1, layout.states, np.int32),
        rank=np.zeros(spare + 1, np.int32),
        read=np.zeros(spare + 1, bool),
        features=np.zeros((spare + 1, encoding.num_features), np.uint8),
        object_numbers=np.zeros((spare + 1, len(encoding.unary_quantities), magnitudes.FEATURES), np.float32),
        atoms=tuple(map(no_atoms, encoding.groups, layout.atoms)),
        action_schema=np.full(layout.actions, len(encoding.schemas), np.int32),
        action_arguments=np.full((layout.actions, encoding.action_arity), spare, np.int32),
        action_state=np.full(layout.actions, layout.states, np.int32),
        links=np.zeros((layout.actions, encoding.link_width), np.uint8),
        action_numbers=np.zeros((layout.actions, encoding.action_width, magnitudes.FEATURES), np.float32),
    )


def smallest(encoding: Encoding) -> Batch:
    """An empty batch with room for one row of each kind, on which a network asks for all its parameters."""
    ones = (1,) * len(encoding.groups)
    return empty(Layout(encoding, states=1, objects=1, largest=1, actions=1, atoms=ones, projections=(0,) * len(ones)))


def pack(graphs: Graphs, chosen: np.ndarray, layout: Layout) -> Batch:
    """Pads some states into a batch, on the host. Their actions keep their order, and come before the padding.

    Args:
      graphs: encoded states.
      chosen: the places among those of the states to take.
      layout: one that holds them.
    """
    batch = empty(layout)
    counts = graphs.num_objects[chosen]
    offsets = rows_lib.offsets(counts)
    firsts = offsets[:-1].astype(np.int32)
    total = offsets[-1]
    _check_room(len(chosen), layout.states)
    _check_room(total, layout.objects)
    if layout.encoding.dense:
        _check_room(counts.max(initial=0), layout.largest)
    for needed, room in zip(graphs.projections[chosen].sum(axis=0).tolist(), layout.projections):
        _check_room(needed, room)
    batch.state[:total] = np.arange(len(chosen)).repeat(counts)
    batch.rank[:total] = np.arange(total) - firsts.repeat(counts)
    batch.read[:total] = batch.rank[:total] < graphs.read[chosen].repeat(counts)
    _pack_atoms(batch, graphs, chosen, firsts)
    if layout.encoding.schemas:
        _pack_actions(batch, graphs, chosen, firsts)
    if layout.encoding.has_vectors:
        return _with_vectors(batch, graphs.features[chosen].tolist(), firsts)
    return batch


def _with_vectors(batch: Batch, states: list[features_lib.Features | None], firsts: np.ndarray) -> Batch:
    encoding = batch.layout.encoding
    return batch.replace(
        object_features=features_lib.of_objects(encoding, states, firsts, len(batch.state)),
        atom_features=tuple(features_lib.of_atoms(encoding, states, firsts, atoms) for atoms in batch.atoms),
    )


def _check_room(needed: int, room: int) -> None:
    if needed > room:
        raise ValueError("the states do not fit the layout")


def _pack_atoms(batch: Batch, graphs: Graphs, chosen: np.ndarray, firsts: np.ndarray) -> None:
    """`firsts` has the first object of each chosen state."""
    encoding = batch.layout.encoding
    spans = graphs.atom_spans[chosen]
    lengths = spans[..., LENGTH]
    taken = rows_lib.ranges(spans[..., START].ravel(), lengths.ravel())
    rows = graphs.rows.take(taken, axis=0)
    relations = rows[:, 0].copy()
    shifts = firsts.repeat(lengths.sum(axis=1))
    slots = [column + shifts for column in rows.T[1:]]  # NumPy is slow on many short rows.

    def numbers_at(places: np.ndarray) -> np.ndarray:
        numbers = graphs.numbers.take(taken[places], axis=0)
        values = np.where(relations[places] >= encoding.first_valued, numbers[:, 0], np.nan)
        return magnitudes.features(values, numbers[:, 1])

    if encoding.num_features:
        (places,) = (relations < encoding.num_features).nonzero()
        batch.features[slots[0][places], relations[places]] = 1
    if encoding.unary_quantities:
        (places,) = (relations >= encoding.first_quantity).nonzero()
        batch.object_numbers[slots[0][places], relations[places] - encoding.first_quantity] = numbers_at(places)
    groups = encoding.group_of.take(relations)
    for number, (group, atoms) in enumerate(zip(encoding.groups, batch.atoms)):
        (places,) = (groups == number).nonzero()
        count = len(places)
        _check_room(count, len(atoms.relation))
        atoms.relation[:count] = relations.take(places) - encoding.num_features
        for slot in range(group.arity):
            atoms.arguments[:count, slot] = slots[slot].take(places)
        if group.has_numbers:
            atoms.numbers[:count] = numbers_at(places)


def _pack_actions(batch: Batch, graphs: Graphs, chosen: np.ndarray, firsts: np.ndarray) -> None:
    encoding = batch.layout.encoding
    starts, counts = graphs.action_spans[chosen].T
    taken = rows_lib.ranges(starts, counts)
    rows = graphs.actions.take(taken, axis=0)
    arguments = rows[:, 1 : 1 + encoding.action_arity]
    objects = arguments + firsts.repeat(counts)[:, None]
    total = len(rows)
    _check_room(total, batch.layout.actions)
    batch.action_schema[:total] = rows[:, 0]
    batch.action_arguments[:total] = np.where(arguments >= 0, objects, batch.layout.objects)
    batch.action_state[:total] = np.arange(len(chosen)).repeat(counts)
    batch.links[:total] = graphs.links.take(taken, axis=0)
    if encoding.action_width:
        numbers = graphs.action_numbers.take(taken, axis=0)
        batch.action_numbers[:total] = magnitudes.features(numbers[..., 0], numbers[..., 1])


def narrowed(batch: Batch, encoding: Encoding) -> Batch:
    """The batch without the relations, links and costs that `encoding` lacks. It works under `jit` too."""
    layout = batch.layout
    wider = layout.encoding
    features = [i for i, (name, _) in enumerate(wider.relations[: wider.num_features]) if name in encoding.index]
    quantities = [i for i, name in enumerate(wider.unary_quantities) if name in encoding.index]
    arities = [group.arity for group in wider.groups]
    kept = [arities.index(group.arity) for group in encoding.groups]

    padding = len(encoding.senders)
    places = {relation: i for i, relation in enumerate(encoding.senders)}
    renumbered = jnp.array([*(places.get(relation, padding) for relation in wider.senders), padding], jnp.int32)

    def narrow(group: Group, atoms: Atoms) -> Atoms:
        relation = renumbered[atoms.relation]
        return Atoms(
            relation=relation,
            arguments=jnp.where((relation < padding)[:, None], atoms.arguments, layout.objects),
            numbers=atoms.numbers[:, : magnitudes.FEATURES * group.has_numbers],
        )

    columns = np.zeros((len(wider.schemas) + 1, encoding.link_width), np.int32)
    for row, before, after in zip(columns[:-1], wider.signature.actions, encoding.signature.actions):
        own = [LINK_FEATURES * before.links.index(link) + i for link in after.links for i in range(LINK_FEATURES)]
        row[: len(own)] = own

    return dataclasses.replace(
        batch,
        layout=dataclasses.replace(
            layout,
            encoding=encoding,
            atoms=tuple(layout.atoms[i] for i in kept),
            projections=tuple(layout.projections[i] for i in kept),
        ),
        features=batch.features[:, np.array(features, int)],
        object_numbers=batch.object_numbers[:, np.array(quantities, int)],
        atoms=tuple(narrow(group, batch.atoms[i]) for group, i in zip(encoding.groups, kept)),
        atom_features=tuple(batch.atom_features[i] for i in kept if batch.atom_features),
        links=jnp.take_along_axis(batch.links, jnp.asarray(columns)[batch.action_schema], axis=1),
        action_numbers=batch.action_numbers[:, wider.action_width - encoding.action_width :],
    )
