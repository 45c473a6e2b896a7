"""Padded batches of fixed shape."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from gnnattn.data import magnitudes
from gnnattn.data.encoding import LINK_FEATURES, Encoding
from gnnattn.data.graphs import LENGTH, OBJECTS, ROWS, START, STATES, Graphs
from gnnattn.planning import rows as rows_lib
from gnnattn.runtime.errors import InputError

Array = Any  # NumPy on the host, JAX under a transformation.


@dataclasses.dataclass(frozen=True)
class Layout:
    """A batch's capacities, which fix every shape.

    Attributes:
      sizes: as a row of `Graphs.sizes`: states, objects, atoms of each sending relation, actions of each schema.
      largest: the most objects in one state. Only dense attention reads it; otherwise it may be 0.
    """

    encoding: Encoding
    sizes: tuple[int, ...]
    largest: int = 0

    def __hash__(self) -> int:
        return hash((self.sizes, self.largest))

    @property
    def states(self) -> int:
        return self.sizes[STATES]

    @property
    def objects(self) -> int:
        return self.sizes[OBJECTS]

    @property
    def atoms(self) -> tuple[int, ...]:
        return self.sizes[self.encoding.atom_columns]

    @property
    def actions(self) -> tuple[int, ...]:
        return self.sizes[self.encoding.action_columns]

    def holds(self, other: Layout) -> bool:
        """Whether all that fits in `other` fits in this."""
        return not 0 < self.largest < other.largest and all(map(operator.ge, self.sizes, other.sizes))

    @functools.cached_property
    def atom_table(self) -> _Table:
        return _Table([relation.arity for relation in self.encoding.senders], self.atoms)

    @functools.cached_property
    def valued_starts(self) -> np.ndarray:
        """Where the atoms of each of `encoding.valued_senders` start in `Batch.atom_numbers`, and the last end."""
        return rows_lib.offsets(self.atoms[len(self.atoms) - len(self.encoding.valued_senders) :])

    @functools.cached_property
    def action_table(self) -> _Table:
        return _Table([schema.arity for schema in self.encoding.schemas], self.actions)


class _Table:
    """Where the rows of several symbols go in one flat array of arguments: symbol by symbol, then row by row."""

    def __init__(self, arities: Sequence[int], capacities: Sequence[int]) -> None:
        self.arities, self.capacities = np.array(arities, np.int64), np.array(capacities, np.int64)
        self.row_starts = rows_lib.offsets(self.capacities)
        self.starts = rows_lib.offsets(self.arities * self.capacities)

    def fill(
        self, out: np.ndarray, symbols: np.ndarray, arguments: np.ndarray, first: np.ndarray, parts: np.ndarray
    ) -> np.ndarray:
        """Writes rows into `out[parts]`, adding `first` to their arguments. Returns each one's rank in its symbol."""
        if not len(symbols):
            return np.zeros(0, np.int64)
        cells, shape = parts * len(self.arities) + symbols, (parts[-1] + 1, len(self.arities))
        counts = np.bincount(cells, minlength=shape[0] * shape[1])
        if (counts.reshape(shape) > self.capacities).any():
            raise ValueError("the states do not fit the layout")
        rank = np.empty(len(symbols), np.int64)
        rank[cells.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")] = rows_lib.ranges(counts * 0, counts)
        start = parts * self.starts[-1] + self.starts[symbols] + rank * self.arities[symbols]
        for slot in range(arguments.shape[1]):
            used = arguments[:, slot] >= 0
            out.ravel()[start[used] + slot] = (arguments[:, slot] + first)[used]
        return rank


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=[
        *("arguments", "features", "state", "rank", "read", "action_arguments", "action_state", "links"),
        *("object_numbers", "atom_numbers", "action_numbers"),
    ],
    meta_fields=["layout"],
)
@dataclasses.dataclass(frozen=True)
class Batch:
    """Up to S states as one disjoint graph of N objects, E atom slots and T actions.

    There is one spare object, N, and one spare state, S. All padding points at them, so no index is out of range
    and no padding touches a real row.

    Attributes:
      arguments: [E] the object in each slot of each atom, relation by relation and atom by atom.
      features: [N + 1, unary relations] which unary atoms hold, when those are features.
      state: [N + 1] each object's state.
      rank: [N + 1] each object's number within its state.
      read: [N + 1] whether the readout counts it.
      action_arguments: like `arguments`, for the actions, schema by schema.
      action_state: [T] each action's state.
      links: [T, link_width] its link features.
      object_numbers: [N + 1, unary quantities, F] `magnitudes.features` of each object's values, or zeros where it has
        none. Every object has the value of a nullary quantity.
      atom_numbers: [atoms, F] the same for the atoms of `encoding.valued_senders`, relation by relation.
      action_numbers: [T, action_width, F] the same for each action's cost, if costs are seen, and then its margins.
    """

    layout: Layout
    arguments: Array
    features: Array
    state: Array
    rank: Array
    read: Array
    action_arguments: Array
    action_state: Array
    links: Array
    object_numbers: Array
    atom_numbers: Array
    action_numbers: Array

    @property
    def mask(self) -> Array:
        """[S] whether each state is a real one, and not padding."""
        count = self.layout.states  # Real states come first, and each has an object.
        return np.arange(count) < ((self.state + 1) * (self.state < count)).max()

    def pad(self, labels: npt.ArrayLike) -> np.ndarray:
        """[S, ...] a label for each real state, followed by zeros. Call it outside `jit`."""
        labels, real = np.asarray(labels), int(self.mask.sum())
        if labels.shape[:1] != (real,):
            raise InputError(f"labels: expected one for each of the {real} states, not the shape {labels.shape}")
        return np.concatenate([labels, np.zeros((self.layout.states - real, *labels.shape[1:]), labels.dtype)])


def tight_layout(encoding: Encoding, graphs: Graphs) -> Layout:
    """The smallest layout that holds all of `graphs`."""
    return Layout(encoding, tuple(graphs.sizes.sum(axis=0).tolist()), int(graphs.num_objects.max()))


def bucketed(layout: Layout) -> Layout:
    """A layout that holds this one, in powers of two. No table has fewer rows than objects, so few of them vary."""
    states, objects, largest = (
        1 << (size - 1).bit_length() for size in (layout.states, layout.objects, layout.largest)
    )
    rows = (1 << (max(size, objects) - 1).bit_length() for size in layout.sizes[ROWS])
    return Layout(layout.encoding, (states, objects, *rows), largest if layout.encoding.dense else 0)


def narrowed(batch: Batch, encoding: Encoding) -> Batch:
    """The batch without the relations, links and costs that `encoding` lacks. It works under `jit` too."""
    layout, wider = batch.layout, batch.layout.encoding
    kept = np.array([name in encoding.index for name, _ in wider.relations], bool)
    features, senders, unary = np.split(kept, [wider.num_features, wider.num_features + len(wider.senders)])
    valued = senders[len(senders) - len(wider.valued_senders) :]
    columns = np.zeros((len(wider.schemas), encoding.link_width), np.int64)
    for row, before, after in zip(columns, wider.signature.actions, encoding.signature.actions):
        own = [LINK_FEATURES * before.links.index(link) + i for link in after.links for i in range(LINK_FEATURES)]
        row[: len(own)] = own
    sizes = layout.states, layout.objects, *itertools.compress(layout.atoms, senders), *layout.actions
    return dataclasses.replace(
        batch,
        layout=Layout(encoding, sizes, layout.largest),
        arguments=batch.arguments[np.flatnonzero(senders.repeat(np.diff(layout.atom_table.starts)))],
        features=batch.features[:, np.flatnonzero(features)],
        links=jnp.take_along_axis(batch.links, columns.repeat(layout.action_table.capacities, axis=0), axis=1),
        object_numbers=batch.object_numbers[:, np.flatnonzero(unary)],
        atom_numbers=batch.atom_numbers[np.flatnonzero(valued.repeat(np.diff(layout.valued_starts)))],
        action_numbers=batch.action_numbers[:, wider.action_width - encoding.action_width :],
    )


def empty(layout: Layout, lead: tuple[int, ...] = ()) -> Batch:
    """A batch of padding alone, or a stack of them with the leading axes `lead`."""
    n, encoding, actions = layout.objects, layout.encoding, sum(layout.actions)
    return Batch(
        layout=layout,
        arguments=np.full((*lead, layout.atom_table.starts[-1]), n, np.int32),
        features=np.zeros((*lead, n + 1, encoding.num_features), np.uint8),
        state=np.full((*lead, n + 1), layout.states, np.int32),
        rank=np.zeros((*lead, n + 1), np.int32),
        read=np.zeros((*lead, n + 1), bool),
        action_arguments=np.full((*lead, layout.action_table.starts[-1]), n, np.int32),
        action_state=np.full((*lead, actions), layout.states, np.int32),
        links=np.zeros((*lead, actions, encoding.link_width), np.uint8),
        object_numbers=np.zeros((*lead, n + 1, len(encoding.unary_quantities), magnitudes.FEATURES), np.float32),
        atom_numbers=np.zeros((*lead, layout.valued_starts[-1], magnitudes.FEATURES), np.float32),
        action_numbers=np.zeros((*lead, actions, encoding.action_width, magnitudes.FEATURES), np.float32),
    )


def pack(graphs: Graphs, chosen: np.ndarray, layout: Layout, onto: Batch | None = None) -> tuple[Batch, np.ndarray]:
    """Pads the `chosen` states into a batch.

    Args:
      onto: a batch that already holds the states' shared rows, which `graphs` then lacks. It is not changed.

    Returns:
      The batch, and where each of the states' actions, in order, stands in it.
    """
    batch = empty(layout)
    if onto is not None:
        shared = "arguments", "features", "object_numbers", "atom_numbers"
        batch = dataclasses.replace(batch, **{name: getattr(onto, name).copy() for name in shared})
    return batch, fill(batch, graphs, chosen, np.zeros(len(chosen), np.int64))


def fill(batch: Batch, graphs: Graphs, chosen: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Writes states into a stack of batches. Filling many at once costs little more than filling one.

    Args:
      parts: in ascending order, the batch that each of the `chosen` states goes to.

    Returns:
      Where each of the states' actions, in order, stands in the stack's flattened `action_state`.
    """
    layout, num_objects, spans = batch.layout, graphs.num_objects[chosen], graphs.atom_spans[chosen]
    leaders, before = parts.searchsorted(parts), rows_lib.offsets(num_objects)
    states, first = np.arange(len(chosen)) - leaders, before[:-1] - before[leaders]
    too_large = 0 < layout.largest < num_objects.max(initial=0)
    if too_large or ((states >= layout.states) | (first + num_objects > layout.objects)).any():
        raise ValueError("the states do not fit the layout")
    starts = first + parts * (layout.objects + 1)
    ranks = np.arange(before[-1]) - before[:-1].repeat(num_objects)
    objects = starts.repeat(num_objects) + ranks
    batch.state.ravel()[objects] = states.repeat(num_objects)
    batch.rank.ravel()[objects] = ranks
    batch.read.ravel()[objects] = ranks < graphs.read[chosen].repeat(num_objects)

    taken = rows_lib.ranges(spans[..., START].ravel(), spans[..., LENGTH].ravel())
    rows, owner = graphs.rows.take(taken, axis=0), np.arange(len(chosen)).repeat(spans[..., LENGTH].sum(axis=1))
    if layout.encoding.valued:
        valued = rows[:, 0] >= len(layout.encoding.relations) - len(layout.encoding.valued)
        holder = owner[valued]
        _fill_valued(batch, rows[valued], graphs.numbers[taken[valued]], first[holder], parts[holder])
        rows, owner = rows.compress(~valued, axis=0), owner[~valued]
    if num_features := layout.encoding.num_features:
        unary = rows[:, 0] < num_features
        batch.features.ravel()[((rows[:, 1] + starts[owner]) * num_features + rows[:, 0])[unary]] = 1
        rows, owner = rows.compress(~unary, axis=0), owner[~unary]
    layout.atom_table.fill(batch.arguments, rows[:, 0] - num_features, rows[:, 1:], first[owner], parts[owner])

    if not layout.actions:
        return np.zeros(0, np.int64)
    action_starts, action_counts = graphs.action_spans[chosen].T
    taken, table = rows_lib.ranges(action_starts, action_counts), layout.action_table
    actions, actor = graphs.actions.take(taken, axis=0), np.arange(len(chosen)).repeat(action_counts)
    rank = table.fill(batch.action_arguments, actions[:, 0], actions[:, 1:], first[actor], parts[actor])
    places = parts[actor] * table.row_starts[-1] + table.row_starts[actions[:, 0]] + rank
    batch.action_state.ravel()[places] = states[actor]
    batch.links.reshape(batch.action_state.size, layout.encoding.link_width)[places] = graphs.links.take(taken, axis=0)
    if width := layout.encoding.action_width:
        numbers = graphs.action_numbers.take(taken, axis=0)
        features = magnitudes.features(numbers[..., 0], numbers[..., 1])
        batch.action_numbers.reshape(-1, width, magnitudes.FEATURES)[places] = features
    return places


def _fill_valued(batch: Batch, rows: np.ndarray, numbers: np.ndarray, first: np.ndarray, parts: np.ndarray) -> None:
    """Writes rows of valued relations, given each one's batch and the first object of its state there."""
    layout, encoding, features = batch.layout, batch.layout.encoding, magnitudes.features(*numbers.T)
    senders = rows[:, 0] - encoding.num_features
    quantities = senders - len(encoding.senders)
    unary = quantities >= 0
    cells = (rows[:, 1] + first + parts * (layout.objects + 1)) * len(encoding.unary_quantities) + quantities
    batch.object_numbers.reshape(-1, magnitudes.FEATURES)[cells[unary]] = features[unary]
    senders, rows, first, parts, features = (array[~unary] for array in (senders, rows, first, parts, features))
    rank = layout.atom_table.fill(batch.arguments, senders, rows[:, 1:], first, parts)
    starts = layout.valued_starts[senders - len(encoding.senders) + len(encoding.valued_senders)]
    batch.atom_numbers.reshape(-1, magnitudes.FEATURES)[parts * layout.valued_starts[-1] + starts + rank] = features
