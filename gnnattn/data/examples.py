"""Labels as encoded training examples, and padded batches of them with their targets."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data import batch as batch_lib
from gnnattn.data.batch import Array, Batch, Layout
from gnnattn.data.encoder import Encoder
from gnnattn.data.encoding import Encoding
from gnnattn.data.graphs import Graphs, concatenate
from gnnattn.labelling.labels import Labels
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.quantities import StateNumbers

_DEAD_END_SHARE = 0.15  # Of a problem's samples, when dead ends are learned.
_MOST_SUCCESSORS = 8  # Of an example's successors, the best and then others at random.


class Targets(NamedTuple):
    """What is known of a batch's S states and T actions.

    Attributes:
      example: [S] whether the state is a sampled example, not a successor or padding.
      values: [S] V*, or 0 where that is not `known`.
      known: [S] whether V* is known and finite.
      dead: [S] whether the state is a dead end.
      parents: [S] the example that it is a successor of, or S.
      costs: [S] the cost of getting there from the parent.
      best: [S] whether that is optimal.
      best_actions: [T] whether the action is optimal.
      dead_actions: [T] whether it leads to a dead end.
      excused_actions: [T] whether it is harmless, though not known to be optimal.
      units: [S] the mean cost of the best actions in the state's problem, free ones aside.
    """

    example: Array
    values: Array
    known: Array
    dead: Array
    parents: Array
    costs: Array
    best: Array
    best_actions: Array
    dead_actions: Array
    excused_actions: Array
    units: Array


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
    weights: np.ndarray

    @property
    def has_successors(self) -> bool:
        return len(self.members) > len(self.weights)

    def pack(self, groups: Sequence[np.ndarray], layout: Layout) -> tuple[Batch, Targets]:
        """A padded batch for each group of examples, with their successors, stacked on a leading axis."""
        chosen = np.concatenate(groups)
        counts = self.offsets[chosen + 1] - self.offsets[chosen]
        taken = rows_lib.ranges(self.offsets[chosen], counts)
        states, parts = self.members[taken], np.arange(len(groups)).repeat(list(map(len, groups))).repeat(counts)
        batch = batch_lib.empty(layout, (len(groups),))
        places = batch_lib.fill(batch, self.graphs, states, parts)
        slots = np.arange(len(states)) - parts.searchsorted(parts)

        def padded(values: np.ndarray, fill: int = 0) -> np.ndarray:
            result = np.full((len(groups), layout.states), fill, values.dtype)
            result[parts, slots] = values
            return result

        parents = slots[counts.cumsum() - counts].repeat(counts).astype(np.int32)
        example, values = parents == slots, self.values[states]
        regrets = np.full(batch.action_state.shape, np.nan, np.float32)
        regrets.ravel()[places] = self.regrets[rows_lib.ranges(*self.graphs.action_spans[states].T)]
        return batch, Targets(
            example=padded(example),
            values=padded(np.where(np.isfinite(values), values, 0)),
            known=padded(np.isfinite(values)),
            dead=padded(values == np.inf),
            parents=padded(np.where(example, layout.states, parents), layout.states),
            costs=padded(self.member_costs[taken]),
            best=padded(self.member_regrets[taken] == 0),
            best_actions=regrets == 0,
            dead_actions=regrets == np.inf,
            excused_actions=regrets < 0,
            units=padded(self.units[states], 1),
        )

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
    """Encodes labels.

    Args:
      successors: whether a loss needs those.
      dead_ends: whether they are examples.
      by_problem: whether weights are even over problems and then over their distances, and not over states.
    """
    sets = [labels for labels in sets if dead_ends or np.isfinite(labels.values[: len(labels.action_counts)]).any()]
    sets = sorted(sets, key=lambda labels: len(labels.instance.objects))
    sets_of_problem = collections.Counter(labels.name for labels in sets)
    graphs, values, regrets, members, costs, member_regrets, counts, weights = ([] for _ in range(8))  # type: ignore[var-annotated]
    first = 0
    for labels in sets:
        examples = len(labels.action_counts)
        size = len(labels.values) if successors else examples
        previous = None if successors else labels.previous  # Successors have no focus, and V must treat all alike.
        graphs.append(encode_labels(encoding, labels, size, previous))
        values.append(labels.values[:size])
        regrets.append(np.where(labels.harmless & (labels.regrets != 0), -1, labels.regrets)[: len(graphs[-1].actions)])

        distances, bucket, sizes = np.unique(labels.values[:examples], return_inverse=True, return_counts=True)
        alive = np.isfinite(distances)
        shares = np.where(alive, (1 - _DEAD_END_SHARE) / max(alive.sum(), 1), _DEAD_END_SHARE * dead_ends)
        shares = shares / shares.sum() if alive.any() else shares
        order = np.argsort(bucket, kind="stable")
        order = order[(shares[bucket[order]] > 0) & ~np.isnan(labels.values[order])]
        even = (shares / sizes)[bucket[order]] / sets_of_problem[labels.name]
        weights.append(even if by_problem else np.ones(len(order)))

        edges, edge_counts = _kept_edges(labels, order) if successors else (order[:0], order * 0)
        starts = edge_counts.cumsum() - edge_counts
        members.append(first + np.insert(labels.targets[edges].astype(np.int64), starts, order))
        costs.append(np.insert(labels.costs[edges], starts, 0))
        member_regrets.append(np.insert(labels.regrets[edges], starts, np.nan))
        counts.append(edge_counts + 1)
        first += size
    joined, flat = concatenate(graphs), np.concatenate(members)
    offsets, probabilities = rows_lib.offsets(np.concatenate(counts)), np.concatenate(weights)
    return Examples(
        encoding=encoding,
        graphs=joined,
        values=np.concatenate(values),
        units=np.array([_unit(labels) for labels in sets], np.float32).repeat(list(map(len, values))),
        regrets=np.concatenate(regrets),
        members=flat,
        member_costs=np.concatenate(costs),
        member_regrets=np.concatenate(member_regrets),
        offsets=offsets,
        sizes=np.add.reduceat(joined.sizes[flat], offsets[:-1]),
        weights=probabilities / probabilities.sum(),
    )


def mixture(parts: Sequence[Examples], shares: Sequence[float]) -> Examples:
    """All the examples of `parts`, each of which is drawn in proportion to its share."""
    states = rows_lib.offsets([len(part.values) for part in parts])
    weights = np.concatenate([part.weights * share for part, share in zip(parts, shares)])
    plain = ("values", "units", "regrets", "member_costs", "member_regrets", "sizes")
    return Examples(
        encoding=parts[0].encoding,
        graphs=concatenate([part.graphs for part in parts]),
        members=np.concatenate([part.members + first for part, first in zip(parts, states)]),
        offsets=rows_lib.offsets(np.concatenate([np.diff(part.offsets) for part in parts])),
        weights=weights / weights.sum(),
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in plain},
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
    edges, owner = edges[useful], owner[useful]
    edges = edges[np.lexsort((rows_lib.scramble(edges.astype(np.uint64)), labels.regrets[edges] != 0, owner))]
    counts = np.bincount(owner, minlength=len(order))
    return edges[rows_lib.ranges(counts * 0, counts) < _MOST_SUCCESSORS], np.minimum(counts, _MOST_SUCCESSORS)
