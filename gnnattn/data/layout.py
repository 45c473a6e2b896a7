"""How much room a batch has. Relations and schemas are data in a batch, so a few numbers fix every shape."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator

import numpy as np

from gnnattn.data.encoding import Encoding
from gnnattn.data.graphs import Graphs

# The first entries of a *demand*, which is a vector of the room that some states take. The others are `Layout.atoms`
# and then `Layout.projections`. Demands add up, but for `LARGEST`, which is a maximum.
STATES, OBJECTS, LARGEST, ACTIONS = range(4)
_FIRST_GROUP = 4

# What a round takes on a CPU, in the time of one message.
_OBJECT_COST = 20.0
_PRODUCT_COST = 2.5  # Of an embedding and a square matrix.
_SKIPPED_ACTION_COST = 0.25
_PAIR_COST = 0.5  # Of two objects, under dense attention.


@dataclasses.dataclass(frozen=True)
class Layout:
    """A batch's capacities.

    Attributes:
      encoding: the relations that the batch's rows stand for.
      states: the most states.
      objects: the most objects in all.
      largest: the most objects in one state. Only dense attention reads it; otherwise it is 0.
      actions: the most actions, of any schemas.
      atoms: for each of `encoding.groups`, the most atoms, of any of its relations.
      projections: for each group, the most distinct triples of a relation, a slot and an object in that slot. A linear
        message multiplies each of them once, however many atoms share it.
    """

    encoding: Encoding = dataclasses.field(hash=False, repr=False)
    _: dataclasses.KW_ONLY
    states: int
    objects: int
    largest: int
    actions: int
    atoms: tuple[int, ...]
    projections: tuple[int, ...]

    @classmethod
    def holding(cls, encoding: Encoding, demand: np.ndarray) -> Layout:
        """The layout with just the room of a demand."""
        sizes = [int(size) for size in demand]
        first_projection = _FIRST_GROUP + len(encoding.groups)
        return cls(
            encoding,
            states=sizes[STATES],
            objects=sizes[OBJECTS],
            largest=sizes[LARGEST],
            actions=sizes[ACTIONS],
            atoms=tuple(sizes[_FIRST_GROUP:first_projection]),
            projections=tuple(sizes[first_projection:]),
        )

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        """The capacities as a demand."""
        return self.states, self.objects, self.largest, self.actions, *self.atoms, *self.projections

    def holds(self, other: Layout) -> bool:
        """Whether all that fits in `other` fits in this."""
        return all(map(operator.ge, self.sizes, other.sizes))


def demands(encoding: Encoding, graphs: Graphs) -> np.ndarray:
    """[S, ...] the demand of each state."""
    atoms = graphs.sizes[:, encoding.atom_columns] @ encoding.membership
    result = np.empty((len(atoms), _FIRST_GROUP + 2 * len(encoding.groups)), np.int64)
    result[:, STATES] = 1
    result[:, OBJECTS] = graphs.num_objects
    result[:, LARGEST] = graphs.num_objects if encoding.dense else 0
    result[:, ACTIONS] = graphs.num_actions
    result[:, _FIRST_GROUP : _FIRST_GROUP + len(encoding.groups)] = atoms
    result[:, _FIRST_GROUP + len(encoding.groups) :] = graphs.projections
    return result


def running_totals(each: np.ndarray) -> np.ndarray:
    """For demands [..., S, D], that of the first state, that of the first two, and so on."""
    totals = each.cumsum(axis=-2)
    totals[..., LARGEST] = np.maximum.accumulate(each[..., LARGEST], axis=-1)
    return totals


def times(demand: np.ndarray, factor: float) -> np.ndarray:
    """The demand of `factor` times as many such states, rounded up."""
    result = np.ceil(demand * factor).astype(np.int64)
    result[LARGEST] = np.ceil(demand[LARGEST])
    return result


def tight(encoding: Encoding, graphs: Graphs) -> Layout:
    """The smallest layout that holds all of `graphs`."""
    return Layout.holding(encoding, running_totals(demands(encoding, graphs))[-1])


class Costs:
    """The rough time that room in a batch takes in each round, whether it is used or not. The unit is one message."""

    def __init__(self, encoding: Encoding, rounds: int | None) -> None:
        """`rounds` is how many share the cost of the heads. It is None for a search, which skips unused actions."""
        self._arities = np.array([group.arity for group in encoding.groups], np.int64)
        self._has_actions = bool(encoding.schemas)
        action = _SKIPPED_ACTION_COST if rounds is None else 2 * _PRODUCT_COST * (encoding.action_arity + 2) / rounds
        self.weights = np.array([1.0, _OBJECT_COST, 0.0, action, *self._arities, *(_PRODUCT_COST * self._arities)])

    def of(self, demand: np.ndarray) -> np.ndarray:
        """The cost of one demand, or of each of several."""
        pairs = demand[..., STATES] * demand[..., LARGEST] ** 2
        return demand @ self.weights + _PAIR_COST * pairs

    def with_spare_room(self, demand: np.ndarray, cost: float) -> np.ndarray:
        """The demand, with room worth at least `cost` for each kind of row. A rare kind then seldom overflows."""
        least = np.zeros(len(demand))
        least[ACTIONS:] = cost / self.weights[ACTIONS:]
        least[ACTIONS] *= self._has_actions
        return np.maximum(demand, least)

    def without_needless_room(self, demand: np.ndarray) -> np.ndarray:
        """The demand, with no more projections than its atoms have slots."""
        first_projection = _FIRST_GROUP + len(self._arities)
        slots = demand[_FIRST_GROUP:first_projection] * self._arities
        return np.concatenate([demand[:first_projection], np.minimum(demand[first_projection:], slots)])


def power_of_two(least: float) -> int:
    """The smallest that is at least `least`."""
    return 1 << max(math.ceil(least) - 1, 0).bit_length()


def bucketed(layout: Layout) -> Layout:
    """A layout that holds this one, in powers of two. No table has fewer rows than objects, so few of them vary."""
    sizes = np.array(layout.sizes)
    sizes[ACTIONS:] = np.maximum(sizes[ACTIONS:], layout.objects)
    powers = [power_of_two(size) if size else 0 for size in sizes]
    rounded = Layout.holding(layout.encoding, np.array(powers))
    slots = (count * group.arity for count, group in zip(rounded.atoms, layout.encoding.groups))
    return dataclasses.replace(rounded, actions=rounded.actions * bool(layout.encoding.schemas), projections=(*slots,))
