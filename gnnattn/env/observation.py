"""From a state to the network's `Batch`, in a number of operations that does not grow with the relations."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data import magnitudes
from gnnattn.data.batch import Array, Atoms, Batch
from gnnattn.data.encoding import Encoding, Group
from gnnattn.data.layout import Layout
from gnnattn.data.shown import LINK_FEATURES, LINK_FLAGS, UNWANTED, WANTED
from gnnattn.env import dynamics, symmetry
from gnnattn.env.state import NO_ACTION, EnvState
from gnnattn.env.tables import Tables
from gnnattn.env.view import ENABLED, KINDS, SHOWN, Conditions, Maxima, View
from gnnattn.ops.counting import Counted
from gnnattn.ops.segments import take
from gnnattn.planning import rows as rows_lib


class Room(NamedTuple):
    """What one state's observation holds: so many objects, and so many `rows` of each sending relation and schema."""

    encoding: Encoding
    objects: int
    rows: tuple[int, ...]

    @property
    def layout(self) -> Layout:
        encoding = self.encoding
        atoms = np.array(self.rows[: len(encoding.senders)], np.int64)
        projections = np.minimum(atoms, self.objects) * encoding.arities
        return Layout(
            encoding,
            states=1,
            objects=self.objects,
            largest=self.objects if encoding.dense else 0,
            actions=sum(self.rows[len(encoding.senders) :]),
            atoms=tuple((atoms @ encoding.membership).tolist()),
            projections=tuple((projections @ encoding.membership).tolist()),
        )


class Places(NamedTuple):
    """Where each row of one of a batch's tables comes from."""

    relation: Array  # A place in `Entries.starts`.
    rank: Array  # Which of the relation's shown entries the row has.


class Slots(NamedTuple):
    """A `Room` as arrays. The atoms are those of each of `Encoding.groups` in turn."""

    atoms: Places
    actions: Places


@functools.lru_cache(maxsize=64)
def slots_of(room: Room) -> Slots:
    def places(relations: Iterable[int]) -> Places:
        chosen = np.array(list(relations), np.int32)
        counts = np.array(room.rows, np.int32)[chosen]
        return Places(relation=chosen.repeat(counts), rank=rows_lib.ranges(counts * 0, counts).astype(np.int32))

    atoms = places(member for group in room.encoding.groups for member in group.members)
    return Slots(atoms=atoms, actions=places(range(len(room.encoding.senders), len(room.rows))))


def source_codes(tables: Tables, view: View, state: EnvState) -> jax.Array:
    """The code of every source."""
    facts = state.facts | (state.goal & (WANTED | UNWANTED))
    actions = SHOWN * state.legal_action_mask
    if view.twins:
        actions *= symmetry.representatives(tables, view.twins, state) == jnp.arange(len(actions))
    if len(view.cells.cell):
        actions += ENABLED * dynamics.enabled(tables, state.facts)
    arguments = jnp.where(state.last_action == NO_ACTION, -1, tables.actions.rows[state.last_action, 1:])
    objects = (jnp.arange(len(view.object_cells))[:, None] == arguments[None] - 1).any(axis=1)
    length = max(len(facts), len(actions), len(objects))
    by_kind = [jnp.pad(codes.astype(jnp.uint8), (0, length - len(codes))) for codes in (facts, actions, objects)]
    return jnp.stack(by_kind, axis=1).ravel()


def _are_met(conditions: Conditions, codes: jax.Array) -> jax.Array:
    return (conditions.codes >> take(codes, conditions.source)) & 1 > 0


def counts(view: View, codes: jax.Array) -> jax.Array:
    """How many entries each relation and schema has to show. Atoms with numbers, which all have room, do not count."""
    return jnp.diff(Counted.of(_are_met(view.entries.conditions, codes)).rank(view.entries.starts))


def _cell_values(cells: Maxima, codes: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each cell's value or NaN, and the largest magnitude of its quantity."""
    count = len(cells.quantity)
    candidates = take(values, cells.register)
    counted = _are_met(cells.conditions, codes) & ~jnp.isnan(candidates)
    best = jax.ops.segment_max(candidates, jnp.where(counted, cells.cell, count), count)
    given = best > -jnp.inf
    sizes = jnp.where(given, jnp.minimum(abs(best), magnitudes.LIMIT), 0).astype(jnp.float32)
    return jnp.where(given, best, jnp.nan), take(jax.ops.segment_max(sizes, cells.quantity, count), cells.quantity)


class _Rows(NamedTuple):
    entries: jax.Array
    real: jax.Array


def _rows(view: View, places: Places, shown: Counted) -> _Rows:
    before = shown.rank(view.entries.starts)
    ranks = take(before, places.relation) + places.rank
    real = ranks < take(before, places.relation + 1)
    return _Rows(jnp.where(real, shown.select(ranks), 0), real)


def _actions(view: View, rows: _Rows) -> jax.Array:
    return take(view.entries.conditions.source, rows.entries) // KINDS


class Listed(NamedTuple):
    """The rows of `Places`: whether each is real and not padding, its relation or schema as there, and its objects."""

    real: Array
    relation: Array
    arguments: Array


class Seen(NamedTuple):
    """What a state shows. Its shapes are those of the task's arrays, and `as_batch` cuts them to a model's."""

    objects: Array
    features: Array
    object_numbers: Array
    atoms: Listed
    atom_numbers: Array
    actions: Listed
    links: Array
    action_numbers: Array


def look(tables: Tables, view: View, slots: Slots, state: EnvState) -> Seen:
    codes = source_codes(tables, view, state)
    values, scales = _cell_values(view.cells, codes, state.values)
    numbers = magnitudes.features(values, scales, jnp)
    shown = _are_met(view.entries.conditions, codes)
    if len(view.cells.cell):
        shown |= ~jnp.isnan(take(values, view.entries.cell))
    counted = Counted.of(shown)
    atoms = _rows(view, slots.atoms, counted)
    scored = _rows(view, slots.actions, counted)

    actions = _actions(view, scored)
    real = scored.real[:, None]
    link_codes = take(codes, KINDS * view.links[actions]) * real
    links = jnp.stack([link_codes & flag > 0 for flag in LINK_FLAGS], axis=-1)
    action_values = jnp.where(real, take(state.values, view.action_registers[actions]), jnp.nan)
    return Seen(
        objects=view.objects,
        features=_are_met(view.features, codes).astype(jnp.uint8),
        object_numbers=take(numbers, view.object_cells),
        atoms=Listed(atoms.real, slots.atoms.relation, view.entries.arguments[atoms.entries]),
        atom_numbers=take(numbers, take(view.entries.cell, atoms.entries)),
        actions=Listed(scored.real, slots.actions.relation, view.entries.arguments[scored.entries]),
        links=links.reshape(len(links), LINK_FEATURES * links.shape[1]).astype(jnp.uint8),
        action_numbers=magnitudes.features(action_values, view.action_scales[None], jnp),
    )


def as_batch(layout: Layout, seen: Seen) -> Batch:
    """`layout` is that of the room whose slots `look` was given."""
    encoding = layout.encoding
    senders = len(encoding.senders)

    def objects_of(arguments: jax.Array, width: int, is_used: Array) -> jax.Array:
        wide = jnp.pad(arguments[:, :width], [(0, 0), (0, max(width - arguments.shape[1], 0))])
        return jnp.where(is_used, wide, layout.objects)

    def atoms_of(group: Group, start: int, count: int) -> Atoms:
        real, relation, arguments = (array[start : start + count] for array in seen.atoms)
        return Atoms(
            relation=jnp.where(real, relation, senders),
            arguments=objects_of(arguments, group.arity, real[:, None]),
            numbers=seen.atom_numbers[start : start + count, : magnitudes.FEATURES * group.has_numbers],
        )

    real, relation, arguments = (array[: layout.actions] for array in seen.actions)
    schemas = jnp.where(real, relation - senders, len(encoding.schemas))
    arities = jnp.array([*(schema.arity for schema in encoding.schemas), 0], jnp.int32)[schemas]
    is_argument = np.arange(encoding.action_arity)[None] < arities[:, None]
    ranks = jnp.arange(layout.objects + 1, dtype=jnp.int32)
    is_object = ranks < seen.objects
    return Batch(
        layout=layout,
        state=(~is_object).astype(jnp.int32),
        rank=ranks * is_object,
        read=is_object,
        features=seen.features,
        object_numbers=seen.object_numbers,
        atoms=tuple(map(atoms_of, encoding.groups, rows_lib.offsets(layout.atoms).tolist(), layout.atoms)),
        action_schema=schemas,
        action_arguments=objects_of(arguments, encoding.action_arity, is_argument),
        action_state=(~real).astype(jnp.int32),
        links=seen.links,
        action_numbers=seen.action_numbers,
    )


def scores_by_action(tables: Tables, view: View, slots: Slots, state: EnvState, scores: jax.Array) -> jax.Array:
    """From the scores [T] of a batch's rows to [A]. An illegal action gets −∞, and so does one that overflowed."""
    shown = Counted.of(_are_met(view.entries.conditions, source_codes(tables, view, state)))
    rows = _rows(view, slots.actions, shown)
    count = len(state.legal_action_mask)
    places = jnp.where(rows.real, _actions(view, rows), count)
    scores = jnp.full(count, -jnp.inf, scores.dtype).at[places].set(scores, mode="drop")
    if view.twins:
        scores = jnp.where(
            state.legal_action_mask, scores[symmetry.representatives(tables, view.twins, state)], -jnp.inf
        )
    return scores
