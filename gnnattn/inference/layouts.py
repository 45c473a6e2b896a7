"""Choosing padded shapes for inference. Each new shape is a compilation, which costs as much as many passes.

No choice depends on the clock, so a seed's results do not. Costs are those of `layout.Costs`.

A search starts with a coarse shape that tasks of about its size share, and compiles a tight one once padding has cost a
few compilations. Actors share four shapes, sized from the training problems, and double the largest for a state beyond
them.
"""

from __future__ import annotations

import bisect
import collections
import math
from typing import Protocol

import numpy as np

from gnnattn.data import layout as layout_lib
from gnnattn.data.encoding import Encoding
from gnnattn.data.layout import ACTIONS, LARGEST, STATES, Costs, Layout, power_of_two

_CHUNK_COST = 65_536  # The most in one pass, unless a single state is larger. This bounds memory.
_PASS_COST = 2_500  # What a pass costs before it does anything.
_COMPILE_COST = 4e8  # The waste, summed over rounds, that is worth a compilation. That takes about a third as much.
_LEAST_SHARE = 1 / 16  # Of a fitted shape's cost, that each kind of row gets as spare room.
_RUNGS = 4
_LEAST_STATES = 4  # On the lowest rung. Room for a state costs next to nothing, but under dense attention.
_MOST_TIGHTENINGS = 3
_RECENT = 64

# A coarse shape has room for this many objects or more, and for each of the first few hundred at least so many others.
_LEAST_OBJECTS = 64
_ROOMY_OBJECTS = 256  # Beyond them, such padding would soon cost more than a compilation.
_STATES_PER_OBJECT = 1 / 8
_ACTIONS_PER_OBJECT = 32
_ATOMS_PER_OBJECT = 4  # Of each arity,
_DENSE_ATOMS_PER_OBJECT = 16  # or so many, if some arity has more than that.
_PRODUCTS_PER_OBJECT = 16  # Projections, times the square of their arity.
_FINER_STEPS_ABOVE = 8_192, 32_768  # Messages, above which the room for atoms doubles in two steps, and in four.


class Shapes(Protocol):
    def choose(self, demands: np.ndarray, rounds: int) -> tuple[Layout, int]:
        """A layout for states with these demands [S, ...] and depth, and how many, from the first, it holds."""


def _held(totals: np.ndarray, capacities: np.ndarray) -> np.ndarray:
    """For each of some capacities, how many of the running totals are within it."""
    return (totals <= capacities[:, None]).all(axis=-1).sum(axis=-1)


def coarse(needed: Layout) -> Layout:
    """A layout that holds this one and the later states of its search, and that most tasks of about its size share.

    A search of some hundred steps takes less time than a compilation, so padding is the smaller evil.
    """
    encoding = needed.encoding
    objects = power_of_two(max(needed.objects, _LEAST_OBJECTS))
    roomy = min(objects, _ROOMY_OBJECTS)
    growth = needed.objects / 2
    is_sparse = max(needed.atoms, default=0) + growth <= _ATOMS_PER_OBJECT * objects
    atoms_per_object = _ATOMS_PER_OBJECT if is_sparse else _DENSE_ATOMS_PER_OBJECT
    atoms = []
    projections = []
    for group, count, distinct in zip(encoding.groups, needed.atoms, needed.projections):
        wanted = max(count + growth, atoms_per_object * roomy)
        steps = 2 ** bisect.bisect_left(_FINER_STEPS_ABOVE, wanted * group.arity)
        step = power_of_two(wanted) // (2 * steps)
        room = step * math.ceil(wanted / step)
        least = roomy * min(_ATOMS_PER_OBJECT, _PRODUCTS_PER_OBJECT / group.arity**2)
        atoms.append(room)
        projections.append(min(power_of_two(max(distinct + growth, least)), room * group.arity))
    actions = max(_ACTIONS_PER_OBJECT * roomy, objects, power_of_two(2 * needed.actions))
    return Layout(
        encoding,
        states=power_of_two(needed.states if encoding.dense else max(needed.states, _STATES_PER_OBJECT * objects)),
        objects=objects,
        largest=power_of_two(needed.largest) if encoding.dense else 0,
        actions=actions if encoding.schemas else 0,
        atoms=tuple(atoms),
        projections=tuple(projections),
    )


class Ladder:
    """A few shapes in the proportions of a typical state, each twice the last. They serve all the episodes of a run.

    A choice depends on the request alone, and not on what the actor has done before.
    """

    def __init__(self, encoding: Encoding, typical: np.ndarray) -> None:
        """`typical` is a state's demand. Its `LARGEST` should be one that no state passes."""
        self._encoding = encoding
        self._costs = Costs(encoding, rounds=None)
        unit = typical + self._costs.with_spare_room(typical * 0, _LEAST_SHARE * float(self._costs.of(typical)))
        unit[STATES] = 1 if encoding.dense else _LEAST_STATES
        lowest = max(0, round(np.log2(_PASS_COST / self._costs.of(unit))))  # A smaller one would be no quicker.
        factors = 2 ** np.arange(lowest, lowest + _RUNGS)
        rungs = [self._costs.without_needless_room(layout_lib.times(unit, factor)) for factor in factors]
        self.layouts = [Layout.holding(encoding, rung) for rung in rungs]
        self._capacities = np.array(rungs)
        self._pass_costs = self._costs.of(self._capacities) + _PASS_COST

    def choose(self, demands: np.ndarray, rounds: int) -> tuple[Layout, int]:
        """The rung that does the most for its cost."""
        totals = layout_lib.running_totals(demands)
        held = _held(totals, self._capacities)
        if not held.any():
            return self._beyond(demands[0]), 1
        done = np.append(0, self._costs.of(totals))[held]
        best = int((done / self._pass_costs).argmax())
        return self.layouts[best], int(held[best])

    def _beyond(self, demand: np.ndarray) -> Layout:
        """For a state that no rung holds, the top one doubled as often as it takes."""
        top = self._capacities[-1]
        factor = power_of_two((demand / np.maximum(top, 1)).max())
        capacity = layout_lib.times(top, factor)
        if self._encoding.dense:
            capacity[[STATES, LARGEST]] = 1, capacity[LARGEST] * factor
        return Layout.holding(self._encoding, self._costs.without_needless_room(capacity))


class LayoutPool:
    """The shapes that some searches have used so far.

    A first shape is a coarse one, which other tasks of about that size share. Once its padding has cost as much as a
    compilation, a tight one is added for the recent requests of about that size.
    """

    def __init__(self, encoding: Encoding, *, tighten: bool = True) -> None:
        self.layouts: list[Layout] = []
        self._encoding = encoding
        self._costs = Costs(encoding, rounds=None)
        self._capacities = np.zeros((0, len(self._costs.weights)), np.int64)
        self._pass_costs = np.zeros(0)
        self._tightenings_left = _MOST_TIGHTENINGS if tighten else 0
        self._waste: dict[int, float] = collections.defaultdict(float)
        self._recent: dict[int, collections.deque[np.ndarray]] = collections.defaultdict(
            lambda: collections.deque(maxlen=_RECENT)
        )

    def choose(self, demands: np.ndarray, rounds: int) -> tuple[Layout, int]:
        """The known shape that takes the least time for all the states, or a new one if none holds the first."""
        totals = layout_lib.running_totals(demands)
        needed = self._costs.of(totals)
        count = max(1, int((needed <= _CHUNK_COST).sum()))
        held = _held(totals[:count], self._capacities)
        if not held.any():
            self._add(self._new_shape(demands[:count]))
            return self.choose(demands, rounds)
        passes = np.where(held > 0, -(-count // np.maximum(held, 1)), np.inf)
        times = self._pass_costs * passes
        best = int(times.argmin())
        if self._tightenings_left:
            least = float(needed[count - 1]) + _PASS_COST
            group = round(np.log2(least))
            self._recent[group].append(totals[count - 1])
            self._waste[group] += rounds * (self._pass_costs[best] - least * held[best] / count)
            if self._waste[group] > _COMPILE_COST:
                self._waste[group] = 0
                self._tighten(np.array(self._recent[group]), float(times[best]))
        return self.layouts[best], int(held[best])

    def _add(self, capacity: np.ndarray) -> None:
        self.layouts.append(Layout.holding(self._encoding, capacity))
        self._capacities = np.vstack([self._capacities, capacity])
        self._pass_costs = self._costs.of(self._capacities) + _PASS_COST

    def _new_shape(self, demands: np.ndarray) -> np.ndarray:
        """For states like the largest: a power of four of them, so that the others take a few more passes."""
        each = demands.max(axis=0)
        count = 4 ** int(math.log(len(demands), 4))
        while count > 1 and count * self._costs.of(each) > _CHUNK_COST:
            count //= 2
        return np.array(coarse(Layout.holding(self._encoding, layout_lib.times(each, count))).sizes)

    def _tighten(self, recent: np.ndarray, present_cost: float) -> None:
        """Adds a shape for the recent requests, with a little to spare, if it saves enough."""
        largest = recent.max(axis=0)
        roomy = self._costs.with_spare_room(largest, _LEAST_SHARE / 4 * float(self._costs.of(largest)))
        roomy[ACTIONS:] *= 1 + _LEAST_SHARE
        roomy[ACTIONS] = max(roomy[ACTIONS], 2 * largest[ACTIONS])
        capacity = self._costs.without_needless_room(np.ceil(roomy).astype(np.int64))
        if self._costs.of(capacity) + _PASS_COST < (1 - 2 * _LEAST_SHARE) * present_cost:
            self._tightenings_left -= 1
            self._add(capacity)
