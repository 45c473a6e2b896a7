"""Labels as encoded training examples. Nothing here imports JAX, so that the actors can encode their own."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np

from gnnattn.data import graphs as graphs_lib
from gnnattn.data import layout as layout_lib
from gnnattn.data.encoder import Encoder
from gnnattn.data.encoding import Encoding
from gnnattn.data.graphs import LENGTH, Graphs
from gnnattn.data.labels import Labels
from gnnattn.data.layout import LARGEST
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.quantities import StateNumbers

MOST_SUCCESSORS = 8  # Of an example's successors, the best and then others at random.
_DEAD_END_SHARE = 0.15  # Of a problem's samples, when dead ends are learned.


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """X examples over S encoded states, in order of problem and distance.

    Attributes:
      values: [S] as in `Labels`.
      units: [S] as in `Targets`.
      regrets: as in `Labels`, for each of `graphs.actions`, but -1 for one that is excused.
      members: for each example in turn, its own state and then its successors.
      member_costs, member_regrets: those of the action that leads to each member.
      offsets: [X + 1] where each example's members start.
      sizes: [X, ...] the sum of the members' `Graphs.sizes`.
      demands: [X, ...] the room that the members take in a batch.
      weights: [X] each example's probability.
    """

    encoding: Encoding
    graphs: Graphs
    values: np.ndarray
    units: np.ndarray
    regrets: np.ndarray
    members: np.ndarray
    member_costs: np.ndarray
    member_regrets: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    demands: np.ndarray
    weights: np.ndarray

    @functools.cached_property
    def unary_rows_per_object(self) -> float:
        """The most, in any state, of the atoms that send no messages."""
        graphs = self.graphs
        rows = graphs.atom_spans[..., LENGTH].sum(axis=1)
        sending = graphs.sizes[:, self.encoding.atom_columns].sum(axis=1)
        return float(((rows - sending) / graphs.num_objects).max())

    def restricted(self, keep: np.ndarray) -> Examples:
        """The same, with no weight on the examples outside `keep`."""
        return dataclasses.replace(self, weights=self.weights * keep / (self.weights * keep).sum())


def encode_labels(encoding: Encoding, labels: Labels, count: int, previous: np.ndarray | None = None) -> Graphs:
    """The first `count` states, among which are all the examples."""
    atom_counts = labels.atom_counts[:count]
    action_counts = np.pad(labels.action_counts, (0, count - len(labels.action_counts)))
    numbers = labels.numbers.first(count) if labels.numbers else StateNumbers.of_costs(count, labels.costs)
    return Encoder(encoding, labels.instance)(
        labels.atoms[: atom_counts.sum()], atom_counts, labels.actions, action_counts, previous, numbers=numbers
    )


def make_examples(
    encoding: Encoding, sets: Sequence[Labels], *, successors: bool, dead_ends: bool, by_problem: bool = True
) -> Examples:
    """Encodes labels, of which some must have an example.

    Args:
      encoding: how the model sees states.
      sets: the labels.
      successors: whether a loss needs those.
      dead_ends: whether they are examples.
      by_problem: whether weights are even over problems and then over their distances, and not over states.
    """
    examples = examples_if_any(encoding, sets, successors=successors, dead_ends=dead_ends, by_problem=by_problem)
    if examples is None:
        raise ValueError("these labels have no example")
    return examples


def examples_if_any(
    encoding: Encoding, sets: Sequence[Labels], *, successors: bool, dead_ends: bool, by_problem: bool = True
) -> Examples | None:
    """`make_examples`, or None. Unless they are `by_problem`, the sets keep their order."""
    sets = [labels for labels in sets if dead_ends or np.isfinite(labels.values[: len(labels.action_counts)]).any()]
    if by_problem:
        sets = sorted(sets, key=lambda labels: len(labels.instance.objects))
    parts = [_of_one_set(encoding, labels, successors=successors, dead_ends=dead_ends) for labels in sets]
    if not any(len(part.weights) for part in parts):
        return None
    joined = concatenate(parts)
    if not by_problem:
        return joined
    sets_of_problem = collections.Counter(labels.name for labels in sets)
    weights = np.concatenate([part.weights / sets_of_problem[labels.name] for part, labels in zip(parts, sets)])
    return dataclasses.replace(joined, weights=weights / weights.sum())


def _of_one_set(encoding: Encoding, labels: Labels, *, successors: bool, dead_ends: bool) -> Examples:
    count = len(labels.values) if successors else len(labels.action_counts)
    previous = None if successors else labels.previous  # Successors have no focus, and V must treat all alike.
    graphs = encode_labels(encoding, labels, count, previous)
    order, weights = _by_distance(labels, dead_ends)

    edges, edge_counts = _kept_edges(labels, order) if successors else (order[:0], order * 0)
    starts = edge_counts.cumsum() - edge_counts
    members = np.insert(labels.targets[edges].astype(np.int64), starts, order)
    offsets = rows_lib.offsets(edge_counts + 1)

    each = layout_lib.demands(encoding, graphs)[members]
    demands = np.add.reduceat(each, offsets[:-1])
    demands[:, LARGEST] = np.maximum.reduceat(each[:, LARGEST], offsets[:-1])
    is_excused = labels.harmless & (labels.regrets != 0)
    return Examples(
        encoding=encoding,
        graphs=graphs,
        values=labels.values[:count],
        units=np.full(count, _unit(labels), np.float32),
        regrets=np.where(is_excused, -1, labels.regrets)[: len(graphs.actions)].astype(np.float32),
        members=members,
        member_costs=np.insert(labels.costs[edges], starts, 0),
        member_regrets=np.insert(labels.regrets[edges], starts, np.nan),
        offsets=offsets,
        sizes=np.add.reduceat(graphs.sizes[members], offsets[:-1]),
        demands=demands,
        weights=weights,
    )


def _by_distance(labels: Labels, dead_ends: bool) -> tuple[np.ndarray, np.ndarray]:
    """The states that are examples, nearest to the goal first; and weights that are even over the distances."""
    values = labels.values[: len(labels.action_counts)]
    distances, bucket, sizes = np.unique(values, return_inverse=True, return_counts=True)
    alive = np.isfinite(distances)
    shares = np.where(alive, (1 - _DEAD_END_SHARE) / max(alive.sum(), 1), _DEAD_END_SHARE * dead_ends)
    if alive.any():
        shares = shares / shares.sum()
    order = np.argsort(bucket, kind="stable")
    order = order[(shares[bucket[order]] > 0) & ~np.isnan(values[order])]
    return order, (shares / sizes)[bucket[order]]


def concatenate(parts: Sequence[Examples]) -> Examples:
    """All the examples of `parts` in order, each as likely as any other."""
    firsts = rows_lib.offsets([len(part.values) for part in parts])
    count = sum(len(part.weights) for part in parts)

    def joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
        first, *others = arrays
        return np.concatenate([first, *others]) if others else first

    return Examples(
        encoding=parts[0].encoding,
        graphs=graphs_lib.concatenate([part.graphs for part in parts]),
        values=joined(part.values for part in parts),
        units=joined(part.units for part in parts),
        regrets=joined(part.regrets for part in parts),
        members=joined(part.members + first for part, first in zip(parts, firsts)),
        member_costs=joined(part.member_costs for part in parts),
        member_regrets=joined(part.member_regrets for part in parts),
        offsets=rows_lib.offsets(joined(np.diff(part.offsets) for part in parts)),
        sizes=joined(part.sizes for part in parts),
        demands=joined(part.demands for part in parts),
        weights=np.full(count, 1 / count),
    )


def _unit(labels: Labels) -> float:
    costs = labels.costs[(labels.regrets == 0) & (labels.costs > 0)]
    return float(costs.mean(dtype=np.float64)) if len(costs) else 1.0


def _kept_edges(labels: Labels, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The transitions kept for each example of `order` in turn, and their counts. Goals and dead ends keep none."""
    counts = labels.action_counts[order]
    edges = rows_lib.ranges(rows_lib.offsets(labels.action_counts)[order], counts)
    owner = np.arange(len(order)).repeat(counts)
    own_values = labels.values[order][owner]
    useful = (labels.targets[edges] >= 0) & (labels.targets[edges] != order[owner]) & np.isfinite(own_values)
    useful &= own_values > 0
    edges = edges[useful]
    owner = owner[useful]
    edges = edges[np.lexsort((rows_lib.scramble(edges.astype(np.uint64)), labels.regrets[edges] != 0, owner))]
    counts = np.bincount(owner, minlength=len(order))
    return edges[rows_lib.ranges(counts * 0, counts) < MOST_SUCCESSORS], np.minimum(counts, MOST_SUCCESSORS)
