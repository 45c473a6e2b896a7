"""From some examples' numbers to their padded batch and its targets: on the host, or on the device that holds them."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data import batch as batch_lib
from gnnattn.data import magnitudes
from gnnattn.data.batch import Array, Atoms, Batch
from gnnattn.data.examples import Examples
from gnnattn.data.graphs import ACTIONS, LENGTH, START
from gnnattn.data.layout import Layout
from gnnattn.data.targets import Targets, make_targets
from gnnattn.planning import rows as rows_lib

NO_EXAMPLE = -1
_FEW_SPANS = 1024  # Comparing with each of so many is quicker than bisecting them.


def on_host(examples: Examples, chosen: np.ndarray, layout: Layout) -> tuple[Batch, Targets]:
    """The batch of the `chosen` examples, each followed by its successors. They must fit the layout."""
    starts = examples.offsets[chosen]
    counts = examples.offsets[chosen + 1] - starts
    members = rows_lib.ranges(starts, counts)
    states = examples.members[members]
    actions = rows_lib.ranges(*examples.graphs.action_spans[states].T)

    def padded(values: np.ndarray, length: int = layout.states, fill: float = 0) -> np.ndarray:
        result = np.full(length, fill, values.dtype)
        result[: len(values)] = values
        return result

    leaders = (counts.cumsum() - counts).repeat(counts).astype(np.int32)
    targets = make_targets(
        leaders=padded(leaders, fill=layout.states),
        values=padded(examples.values[states]),
        units=padded(examples.units[states]),
        costs=padded(examples.member_costs[members]),
        regrets=padded(examples.member_regrets[members]),
        action_regrets=padded(examples.regrets[actions], layout.actions, np.nan),
        xp=np,
    )
    return batch_lib.pack(examples.graphs, states, layout), targets


class Store(NamedTuple):
    """The arrays of `Examples` that a batch is made from, in types that a device has. They may have unused rows.

    `member_spans` [X, 2] has the start and the length of each example's members, and `objects` is `num_objects`.
    """

    rows: Array
    numbers: Array
    actions: Array
    links: Array
    action_numbers: Array
    regrets: Array
    spans: Array
    objects: Array
    read: Array
    values: Array
    units: Array
    members: Array
    member_costs: Array
    member_regrets: Array
    member_spans: Array


def store_of(examples: Examples, before: Store | None = None) -> Store:
    """On the host. `before` has the length of each array that these are to follow."""
    graphs = examples.graphs
    spans = graphs.spans.astype(np.int32)
    members = examples.members.astype(np.int32)
    member_spans = np.column_stack([examples.offsets[:-1], np.diff(examples.offsets)]).astype(np.int32)
    if before:
        spans[..., START] += np.array([before.rows, before.rows, before.actions], np.int32)
        members += before.spans
        member_spans[:, START] += before.members
    return Store(
        rows=np.asarray(graphs.rows, np.int32),
        numbers=np.asarray(graphs.numbers, np.float32),
        actions=np.asarray(graphs.actions, np.int32),
        links=graphs.links,
        action_numbers=graphs.action_numbers,
        regrets=np.asarray(examples.regrets, np.float32),
        spans=spans,
        objects=np.asarray(graphs.num_objects, np.int32),
        read=np.asarray(graphs.read, np.int32),
        values=np.asarray(examples.values, np.float32),
        units=examples.units,
        members=members,
        member_costs=np.asarray(examples.member_costs, np.float32),
        member_regrets=np.asarray(examples.member_regrets, np.float32),
        member_spans=member_spans,
    )


class _Ragged(NamedTuple):
    """Spans laid end to end, and then padding.

    Attributes:
      owners: each entry's span. Padding has the number of spans.
      places: its place in the array that the spans point into.
      firsts: where each span's entries start.
    """

    owners: jax.Array
    places: jax.Array
    firsts: jax.Array

    @property
    def is_real(self) -> jax.Array:
        return self.owners < len(self.firsts)


def _ragged(starts: jax.Array, lengths: jax.Array, capacity: int) -> _Ragged:
    ends = jnp.cumsum(lengths)
    firsts = ends - lengths
    entries = jnp.arange(capacity, dtype=jnp.int32)
    method = "compare_all" if len(ends) <= _FEW_SPANS else "scan"
    owners = jnp.searchsorted(ends, entries, side="right", method=method).astype(jnp.int32)
    return _Ragged(owners=owners, places=entries + _at(starts - firsts, owners), firsts=firsts)


def _at(array: Array, places: jax.Array) -> jax.Array:
    """A place that is out of range gives some row, which the caller masks."""
    return jnp.asarray(array).at[places].get(mode="clip", wrap_negative_indices=False)


def on_device(store: Store, chosen: jax.Array, layout: Layout, most_rows: int) -> tuple[Batch, Targets]:
    """What `on_host` gives, as a pure function of fixed shapes.

    Args:
      store: the examples.
      chosen: the numbers of some that fit the layout, and then `NO_EXAMPLE`s.
      layout: that of the batch.
      most_rows: no fewer than the atoms of the chosen states, unary ones included.
    """
    member_spans = _at(store.member_spans, chosen)
    counts = jnp.where(chosen == NO_EXAMPLE, 0, member_spans[:, LENGTH])
    members = _ragged(member_spans[:, START], counts, layout.states)
    states = _at(store.members, members.places)
    spans = jnp.where(members.is_real[:, None, None], _at(store.spans, states), 0)
    num_objects = jnp.where(members.is_real, _at(store.objects, states), 0)
    objects = _ragged(jnp.zeros_like(num_objects), num_objects, layout.objects + 1)

    ranks = jnp.where(objects.is_real, objects.places, 0)
    reads = objects.is_real & (ranks < _at(_at(store.read, states), objects.owners))
    batch = dataclasses.replace(batch_lib.empty(layout), state=objects.owners, rank=ranks, read=reads)
    if most_rows:
        batch = _with_atoms(batch, store, spans[:, :ACTIONS], objects.firsts, most_rows)
    action_regrets = jnp.zeros(0)
    if layout.actions:
        actions = _ragged(spans[:, ACTIONS, START], spans[:, ACTIONS, LENGTH], layout.actions)
        batch = _with_actions(batch, store, actions, objects.firsts)
        action_regrets = jnp.where(actions.is_real, _at(store.regrets, actions.places), jnp.nan)

    targets = make_targets(
        leaders=jnp.where(members.is_real, _at(members.firsts, members.owners), layout.states),
        values=_at(store.values, states),
        units=_at(store.units, states),
        costs=_at(store.member_costs, members.places),
        regrets=_at(store.member_regrets, members.places),
        action_regrets=action_regrets,
        xp=jnp,
    )
    return batch, targets


def _with_atoms(batch: Batch, store: Store, spans: jax.Array, firsts: jax.Array, most_rows: int) -> Batch:
    """`spans` [S, 2, 2] are those of each state's shared and own rows, and `firsts` [S] has its first object."""
    layout = batch.layout
    encoding = layout.encoding
    taken = _ragged(spans[..., START].ravel(), spans[..., LENGTH].ravel(), most_rows)
    rows = _at(store.rows, taken.places)
    relations = jnp.where(taken.is_real, rows[:, 0], len(encoding.relations))
    arguments = rows[:, 1:] + _at(firsts, taken.owners // 2)[:, None]
    numbers = jnp.zeros((most_rows, 0))
    if encoding.valued:
        given = _at(store.numbers, taken.places)
        values = jnp.where(relations >= encoding.first_valued, given[:, 0], jnp.nan)
        numbers = magnitudes.features(values, given[:, 1], jnp)

    def scattered(into: Array, places: tuple[jax.Array, ...], values: Array) -> jax.Array:
        return jnp.asarray(into).at[places].set(values, mode="drop", wrap_negative_indices=False)

    features = batch.features
    object_numbers = batch.object_numbers
    if encoding.num_features:
        features = scattered(features, (arguments[:, 0], relations), 1)
    if encoding.unary_quantities:
        object_numbers = scattered(object_numbers, (arguments[:, 0], relations - encoding.first_quantity), numbers)

    groups = _at(np.append(encoding.group_of, np.int32(-1)), relations)
    tables = []
    for number, (group, padding) in enumerate(zip(encoding.groups, batch.atoms)):
        is_own = groups == number
        places = (jnp.where(is_own, jnp.cumsum(is_own, dtype=jnp.int32) - 1, -1),)
        tables.append(
            Atoms(
                relation=scattered(padding.relation, places, relations - encoding.num_features),
                arguments=scattered(padding.arguments, places, arguments[:, : group.arity]),
                numbers=scattered(padding.numbers, places, numbers) if group.has_numbers else padding.numbers,
            )
        )
    return dataclasses.replace(batch, features=features, object_numbers=object_numbers, atoms=tuple(tables))


def _with_actions(batch: Batch, store: Store, taken: _Ragged, firsts: jax.Array) -> Batch:
    encoding = batch.layout.encoding
    is_real = taken.is_real[:, None]
    rows = _at(store.actions, taken.places)
    arguments = rows[:, 1 : 1 + encoding.action_arity]
    objects = arguments + _at(firsts, taken.owners)[:, None]
    given = _at(store.action_numbers, taken.places)
    return dataclasses.replace(
        batch,
        action_schema=jnp.where(taken.is_real, rows[:, 0], len(encoding.schemas)),
        action_arguments=jnp.where(is_real & (arguments >= 0), objects, batch.layout.objects),
        action_state=taken.owners,
        links=jnp.where(is_real, _at(store.links, taken.places), 0),
        action_numbers=magnitudes.features(jnp.where(is_real, given[..., 0], jnp.nan), given[..., 1], jnp),
    )
