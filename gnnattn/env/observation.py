"""From a state to the network's `Batch`, in a number of operations that does not depend on the domain."""

from __future__ import annotations

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data import magnitudes
from gnnattn.data.batch import Array, Layout
from gnnattn.env import dynamics, twins
from gnnattn.env.counting import Counted
from gnnattn.env.state import NO_ACTION, EnvState
from gnnattn.env.tables import UNWANTED, WANTED, Tables
from gnnattn.env.view import ENABLED, KINDS, SHOWN, Cells, Gates, View
from gnnattn.ops.segments import take
from gnnattn.planning import rows as rows_lib


class Places(NamedTuple):
    """Where each element of one of a batch's flat arrays comes from."""

    relation: Array  # [rows] a place in `Entries.starts`.
    rank: Array  # [rows] which of the relation's shown entries the row has.
    row: Array  # [arguments]
    slot: Array  # [arguments]


class Slots(NamedTuple):
    """A `Layout` as arrays."""

    atoms: Places
    actions: Places
    valued: Array  # The rows of `atoms` that have numbers.


@functools.lru_cache(maxsize=64)
def slots_of(layout: Layout) -> Slots:
    def places(first: int, arities: np.ndarray, capacities: np.ndarray) -> Places:
        relations, widths = np.arange(len(arities)).repeat(capacities), arities.repeat(capacities)
        ranks, slots = (rows_lib.ranges(lengths * 0, lengths) for lengths in (capacities, widths))
        arrays = first + relations, ranks, np.arange(len(widths)).repeat(widths), slots
        return Places(*(array.astype(np.int32) for array in arrays))

    atoms = places(0, layout.atom_table.arities, layout.atom_table.capacities)
    actions = places(len(layout.atoms), layout.action_table.arities, layout.action_table.capacities)
    return Slots(atoms, actions, np.arange(len(atoms.rank) - layout.valued_starts[-1], len(atoms.rank), dtype=np.int32))


def source_codes(tables: Tables, view: View, state: EnvState) -> jax.Array:
    """The code of every source."""
    facts = state.facts | (state.goal & (WANTED | UNWANTED))
    actions = SHOWN * state.legal_action_mask
    if view.twins:
        actions *= twins.representatives(tables, view.twins, state) == jnp.arange(len(actions))
    if len(view.cells.cell):
        actions += ENABLED * dynamics.enabled(tables, state.facts)
    arguments = jnp.where(state.last_action == NO_ACTION, -1, tables.actions.rows[state.last_action, 1:])
    objects = (jnp.arange(len(view.object_cells))[:, None] == arguments[None] - 1).any(axis=1)
    length = max(len(facts), len(actions), len(objects))
    return jnp.stack([jnp.pad(x.astype(jnp.uint8), (0, length - len(x))) for x in (facts, actions, objects)], 1).ravel()


def _is_open(gates: Gates, codes: jax.Array) -> jax.Array:
    return (gates.codes >> take(codes, gates.source)) & 1 > 0


def counts(view: View, codes: jax.Array) -> jax.Array:
    """How many entries each relation and schema has to show. Atoms with numbers, which all have room, do not count."""
    return jnp.diff(Counted.of(_is_open(view.entries.gates, codes)).rank(view.entries.starts))


def _cell_values(cells: Cells, codes: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each cell's value or NaN, and the largest magnitude of its quantity."""
    count, readings = len(cells.quantity), take(values, cells.register)
    counted = _is_open(cells.gates, codes) & ~jnp.isnan(readings)
    best = jax.ops.segment_max(readings, jnp.where(counted, cells.cell, count), count)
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


def _arguments(view: View, places: Places, rows: _Rows) -> jax.Array:
    spare = len(view.object_cells) - 1
    return jnp.where(rows.real[places.row], view.entries.arguments[rows.entries[places.row], places.slot], spare)


def _actions(view: View, rows: _Rows) -> jax.Array:
    return take(view.entries.gates.source, rows.entries) // KINDS


def fields(tables: Tables, view: View, slots: Slots, state: EnvState) -> dict[str, jax.Array]:
    """The arrays of the state's `Batch`."""
    codes = source_codes(tables, view, state)
    values, scales = _cell_values(view.cells, codes, state.values)
    shown = _is_open(view.entries.gates, codes)
    if len(view.cells.cell):
        shown |= ~jnp.isnan(take(values, view.entries.cell))
    counted = Counted.of(shown)
    atoms, scored = _rows(view, slots.atoms, counted), _rows(view, slots.actions, counted)

    actions, real = _actions(view, scored), scored.real[:, None]
    link_codes = take(codes, KINDS * view.links[actions]) * real
    links = jnp.stack([link_codes & flag > 0 for flag in (1, WANTED, UNWANTED)], axis=-1)
    action_values = jnp.where(real, take(state.values, view.action_registers[actions]), jnp.nan)
    numbers = magnitudes.features(values, scales, jnp)
    ranks = jnp.arange(len(view.object_cells), dtype=jnp.int32)
    is_object = ranks < view.objects
    return {
        "arguments": _arguments(view, slots.atoms, atoms),
        "features": _is_open(view.features, codes).astype(jnp.uint8),
        "state": (~is_object).astype(jnp.int32),
        "rank": ranks * is_object,
        "read": is_object,
        "action_arguments": _arguments(view, slots.actions, scored),
        "action_state": (~scored.real).astype(jnp.int32),
        "links": links.reshape(len(links), 3 * links.shape[1]).astype(jnp.uint8),
        "object_numbers": take(numbers, view.object_cells),
        "atom_numbers": take(numbers, take(view.entries.cell, atoms.entries[slots.valued])),
        "action_numbers": magnitudes.features(action_values, view.action_scales[None], jnp),
    }


def scores_by_action(tables: Tables, view: View, slots: Slots, state: EnvState, scores: jax.Array) -> jax.Array:
    """From the scores [T] of a batch's rows to [A]. An illegal action gets −∞, and so does one that overflowed."""
    shown = Counted.of(_is_open(view.entries.gates, source_codes(tables, view, state)))
    rows, count = _rows(view, slots.actions, shown), len(state.legal_action_mask)
    places = jnp.where(rows.real, _actions(view, rows), count)
    scores = jnp.full(count, -jnp.inf, scores.dtype).at[places].set(scores, mode="drop")
    if view.twins:
        scores = jnp.where(state.legal_action_mask, scores[twins.representatives(tables, view.twins, state)], -jnp.inf)
    return scores
