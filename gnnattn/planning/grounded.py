"""The successor generator for all of ADL, and for STRIPS without a compiler: tables and pruning around `Engine`."""

from __future__ import annotations

import array
import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gnnattn.pddl.syntax import Atom, Domain, Problem
from gnnattn.planning import rows as rows_lib
from gnnattn.planning import strips, successors, symmetry
from gnnattn.planning.engine import Engine
from gnnattn.planning.limits import Limits
from gnnattn.planning.rows import Numbers
from gnnattn.planning.successors import Expansion


class _RowCache:
    """Rows by the engine's numbering, each fetched once, with a key that is the same in every run."""

    def __init__(self, fetch: Callable[[int], Sequence[int]], width: int) -> None:
        self._fetch = fetch
        self.rows = np.empty((0, width), np.int32)
        self.keys = np.empty(0, np.uint64)
        self._known = np.empty(0, bool)

    def learn(self, numbers: Numbers) -> np.ndarray:
        """Makes `rows` and `keys` valid for these numbers, and returns them as an array."""
        ids = np.asarray(numbers, np.int64)
        if len(ids) and ids.max() >= len(self._known):
            extra = 2 * int(ids.max()) + 64 - len(self._known)
            self.rows = np.pad(self.rows, ((0, extra), (0, 0)))
            self.keys, self._known = np.pad(self.keys, (0, extra)), np.pad(self._known, (0, extra))
        new = ids[~self._known[ids]]
        if len(new):
            new = np.unique(new)
            self.rows[new] = rows_lib.table(map(self._fetch, new.tolist()), self.rows.shape[1])
            self.keys[new] = rows_lib.keys(self.rows[new])
            self._known[new] = True
        return ids

    def rows_of(self, numbers: Numbers) -> np.ndarray:
        ids = self.learn(numbers)
        return self.rows[ids]

    def in_order(self, numbers: Numbers) -> np.ndarray:
        ids = self.learn(numbers)
        return ids[self.keys[ids].argsort()]


class Grounded:
    """`Successors` on pymimir. Limits are checked between its calls, as none can be interrupted."""

    refine = staticmethod(symmetry.refine)

    def __init__(self, domain: Domain, problem: Problem) -> None:
        self._domain, self._problem = domain, problem
        self._engine = Engine(domain, problem)
        self.initial_state = self._engine.initial_state
        self._is_strips = strips.is_strips(domain)
        self._objects = tuple(problem.objects)
        self._twins_needed = symmetry.twins_needed(domain, problem)
        self._atoms = _RowCache(self._engine.atom_row, successors.atom_width(domain))
        self._actions = _RowCache(self._engine.action_row, successors.action_width(domain))
        self._costs: dict[int, float] = {}

    def _held(self, states: Numbers) -> tuple[np.ndarray, np.ndarray]:
        """Each state's atoms in turn, by key, and each state's count."""
        held = [self._engine.atoms(state) for state in states]
        ids = self._atoms.learn(np.fromiter(itertools.chain.from_iterable(held), np.int64))
        owners = np.arange(len(held)).repeat([len(atoms) for atoms in held])
        return ids[np.lexsort((self._atoms.keys[ids], owners))], np.bincount(owners, minlength=len(held))

    def atoms_of(self, states: Numbers) -> tuple[np.ndarray, np.ndarray]:
        ids, counts = self._held(states)
        return self._atoms.rows[ids], counts

    def actions_of(self, states: Numbers, classes: np.ndarray | None, limits: Limits) -> tuple[np.ndarray, np.ndarray]:
        each = []
        for state in states:
            each.append(self._applicable(state) if classes is None else self._pruned(state, classes))
            limits.check()
        return np.concatenate([np.zeros(0, np.int64), *each]), np.array([len(actions) for actions in each], np.int64)

    def _applicable(self, state: int) -> np.ndarray:
        actions = self._actions.in_order(self._engine.actions(state))
        return actions if self._is_strips else actions[rows_lib.firsts(self.action_rows(actions))]

    def _pruned(self, state: int, classes: np.ndarray) -> np.ndarray:
        """In STRIPS the engine sees the state without the spare twins' atoms, so it grounds few of their actions."""
        atoms, _ = self._held([state])
        classes = symmetry.refine(classes, self._atoms.rows[atoms])
        if not symmetry.any_twins(classes):
            return self._applicable(state)
        spare = np.append(symmetry.ranks(classes) >= self._twins_needed, False)
        if self._is_strips and spare.any():
            state = self._engine.state_of(atoms[~spare[self._atoms.rows[atoms, 1:]].any(axis=1)].tolist())
        actions = self._actions.in_order(self._engine.actions(state))
        actions = actions[~spare[self.action_rows(actions)[:, 1:]].any(axis=1)]
        return actions[rows_lib.firsts(symmetry.orbits(self.action_rows(actions), classes))]

    def action_rows(self, actions: Numbers) -> np.ndarray:
        return self._actions.rows_of(actions)

    def successor(self, state: int, action: int) -> int:
        return self._engine.successor(state, int(action))

    def successors(self, states: Numbers, actions: Numbers, limits: Limits) -> np.ndarray:
        reached = []
        for state, action in zip(states, actions, strict=True):
            reached.append(self.successor(state, action))
            limits.check()
        return np.array(reached, np.int64)

    def cost(self, action: int) -> float:
        if not self._problem.metric:
            return 1.0
        if action not in self._costs:
            index, *arguments = self._engine.action_row(int(action))
            schema, values = self._domain.schemas[index], self._problem.values
            binding = strips.binding(schema, Atom(schema.name, tuple(self._objects[o] for o in arguments)))
            total = 0.0
            for term in schema.cost:
                total += values[strips.ground(term, binding)] if isinstance(term, Atom) else term
            self._costs[action] = total
        return self._costs[action]

    def costs(self, actions: Numbers) -> np.ndarray:
        return np.array([self.cost(action) for action in actions], np.float64)

    def goal_test(self, goal: np.ndarray, negative_goal: np.ndarray) -> Callable[[int], bool]:
        wanted, unwanted = (set(rows_lib.as_items(rows).tolist()) for rows in (goal, negative_goal))

        def holds(state: int) -> bool:
            held = set(rows_lib.as_items(self._atoms.rows_of(self._engine.atoms(state))).tolist())
            return wanted <= held and unwanted.isdisjoint(held)

        return holds

    def expand(self, start: int, limits: Limits) -> Expansion:
        """Breadth first. pymimir's own expansion ignores time limits, and returns nothing for an unsolvable task."""
        states, seen, applied = [start], {start}, 0
        targets, costs, degrees = array.array("i"), array.array("d"), array.array("i")
        for state in states:
            cheapest: dict[int, float] = {}
            for action in self._engine.actions(state):
                target, cost = self._engine.successor(state, action), self.cost(action)
                applied += 1
                if cost < cheapest.get(target, math.inf):
                    cheapest[target] = cost
                if target not in seen:
                    seen.add(target)
                    states.append(target)
            targets.extend(cheapest)
            costs.extend(cheapest.values())
            degrees.append(len(cheapest))
            limits.check(len(states), max(len(targets), applied // limits.repeats))

        ids, counts = self._held(states)
        used, starts = self._atoms.in_order(np.unique(ids)), rows_lib.offsets(counts)
        key_sums = np.append(np.uint64(0), rows_lib.scramble(self._atoms.keys[ids]).cumsum())
        order = np.diff(key_sums[starts]).argsort(kind="stable")
        ordered = np.array(states)[order]
        position = rows_lib.inverse(ordered)
        children, parents = position[np.array(targets, np.int64)], position[np.repeat(states, np.array(degrees))]
        edge_order = np.lexsort((parents, children))
        return Expansion(
            states=ordered,
            atoms=self._atoms.rows[used],
            held_offsets=rows_lib.offsets(counts[order]),
            held=rows_lib.inverse(used)[ids[rows_lib.ranges(starts[order], counts[order])]],
            parent_offsets=rows_lib.offsets(np.bincount(children, minlength=len(states))),
            parents=parents[edge_order],
            costs=np.array(costs)[edge_order],
        )
