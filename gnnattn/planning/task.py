"""A domain and a problem together: states, applicable actions, successors and costs."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gnnattn import pddl
from gnnattn.pddl.syntax import Atom, Domain, Problem
from gnnattn.planning import rows as rows_lib
from gnnattn.planning import strips, symmetry
from gnnattn.planning.engine import Engine
from gnnattn.runtime.files import PathLike


@dataclasses.dataclass(frozen=True, eq=False)
class Instance:
    """What all the states of a task share. Tables are as in `rows`, over the domain's predicates in sorted order."""

    objects: tuple[str, ...]
    types: tuple[tuple[str, ...], ...]  # For each object, all the types that it belongs to.
    static: np.ndarray
    goal: np.ndarray
    negative_goal: np.ndarray


class _RowCache:
    """Rows by the engine's numbering, each fetched once, with a key that is the same in every run."""

    def __init__(self, fetch: Callable[[int], Sequence[int]], width: int) -> None:
        self._fetch = fetch
        self.rows = np.empty((0, width), np.int32)
        self.keys = np.empty(0, np.uint64)
        self._known = np.empty(0, bool)

    def learn(self, numbers: Sequence[int] | np.ndarray) -> np.ndarray:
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

    def in_order(self, numbers: Sequence[int]) -> np.ndarray:
        ids = self.learn(numbers)
        return ids[self.keys[ids].argsort()]


class Task:
    """A planning task. States and actions are integers that mean something only to the task that made them."""

    def __init__(self, domain: Domain, problem: Problem) -> None:
        domain = dataclasses.replace(domain, schemas=tuple(sorted(domain.schemas, key=lambda schema: schema.name)))
        self.domain, self.problem = domain, problem
        self.predicates = tuple(sorted(domain.predicates))
        self.engine = Engine(domain, problem)
        self.initial_state = self.engine.initial_state
        self.is_strips = strips.is_strips(domain)
        self.consuming = strips.consuming(domain)
        self._predicate_index = {name: i for i, name in enumerate(self.predicates)}
        self._object_index = {name: i for i, name in enumerate(problem.objects)}
        self._width = 1 + max([1, *map(len, domain.predicates.values())])
        self.atom_cache = _RowCache(self.engine.atom_row, self._width)
        self._action_cache = _RowCache(
            self.engine.action_row, 1 + max([1, *(len(schema.parameters) for schema in domain.schemas)])
        )
        self._costs: dict[int, float] = {}
        self.changing = frozenset(self.predicates[i] for i in self.engine.changing_predicates)
        static = {atom for atom in problem.init if atom.predicate not in self.changing}
        self.static_goal_holds = static.isdisjoint(problem.negative_goal) and all(
            atom in static for atom in problem.goal if atom.predicate not in self.changing
        )
        memberships = {name: tuple(sorted(above)) for name, above in domain.types.items()}
        self.instance = Instance(
            objects=tuple(problem.objects),
            types=tuple(memberships[name] for name in problem.objects.values()),
            static=self._table(atom for atom in problem.init if atom.predicate not in self.changing),
            goal=self._table(problem.goal),
            negative_goal=self._table(problem.negative_goal),
        )

    def _table(self, atoms: Iterable[Atom]) -> np.ndarray:
        number = self._object_index.__getitem__
        return rows_lib.table(((self._predicate_index[p], *map(number, args)) for p, args in atoms), self._width)

    def atoms(self, state: int) -> np.ndarray:
        """The rows of the fluent and derived atoms that hold in a state."""
        return self.atoms_of([state])[0]

    def atoms_of(self, states: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """`atoms` of each state in turn as one table, and each state's count."""
        held = [self.engine.atoms(state) for state in states]
        ids = self.atom_cache.learn(list(itertools.chain.from_iterable(held)))
        owners = np.arange(len(held)).repeat([len(atoms) for atoms in held])
        if self.domain.axioms:
            ours = self.atom_cache.rows[ids, 0] >= 0
            ids, owners = ids[ours], owners[ours]
        order = np.lexsort((self.atom_cache.keys[ids], owners))
        return self.atom_cache.rows.take(ids[order], axis=0), np.bincount(owners, minlength=len(held))

    def named_atoms(self, atoms: np.ndarray) -> tuple[Atom, ...]:
        """Rows as names."""
        objects = self.instance.objects
        return tuple(Atom(self.predicates[p], tuple(objects[o] for o in args if o >= 0)) for p, *args in atoms.tolist())

    def is_goal(self, state: int) -> bool:
        return self.static_goal_holds and self.engine.meets_goal(state)

    def successor(self, state: int, action: int) -> int:
        """The state after an applicable action."""
        return self.engine.successor(state, int(action))

    def actions(self, state: int, *, prune: bool = False) -> np.ndarray:
        """The applicable actions, in an order that is the same in every run.

        With `prune`, only one of each set of actions that differ by twins. In a STRIPS task the others are never
        generated, because the engine is shown a state without the spare twins' atoms.
        """
        classes = self.twins(state) if prune else None
        if classes is None:
            actions = self._action_cache.in_order(self.engine.actions(state))
            return actions if self.is_strips else self.distinct(actions, None)
        spare = np.append(symmetry.ranks(classes) >= self._twins_needed, False)
        if self.is_strips and spare.any():
            atoms = self.atom_cache.learn(self.engine.atoms(state))
            state = self.engine.state_of(atoms[~spare[self.atom_cache.rows[atoms, 1:]].any(axis=1)].tolist())
        actions = self._action_cache.in_order(self.engine.actions(state))
        return self.distinct(actions[~spare[self.action_rows(actions)[:, 1:]].any(axis=1)], classes)

    def orbits(self, actions: Sequence[int] | np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        """A key for each action, equal for those that differ only by twins."""
        rows = self.action_rows(actions)
        return rows_lib.keys(rows) if classes is None else symmetry.orbits(rows, classes)

    def distinct(self, actions: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
        """The first action of each orbit."""
        return actions[np.sort(np.unique(self.orbits(actions, classes), return_index=True)[1])]

    def action_rows(self, actions: Sequence[int] | np.ndarray) -> np.ndarray:
        """Each action's schema and arguments."""
        ids = self._action_cache.learn(actions)
        return self._action_cache.rows[ids]

    def step(self, action: int) -> Atom:
        """An action's name and arguments."""
        schema, *arguments = self.engine.action_row(int(action))
        return Atom(self.domain.schemas[schema].name, tuple(self.instance.objects[o] for o in arguments))

    def cost(self, action: int) -> float:
        """What an action costs: 1 without a metric."""
        if not self.problem.metric:
            return 1.0
        if action not in self._costs:
            schema = self.domain.schemas[self.engine.action_row(int(action))[0]]
            binding = strips.binding(schema, self.step(action))
            terms = [strips.ground(term, binding) if isinstance(term, Atom) else term for term in schema.cost]
            self._costs[action] = sum(self.problem.values[t] if isinstance(t, Atom) else t for t in terms)
        return float(self._costs[action])

    def twins(self, state: int, fixed: np.ndarray | None = None) -> np.ndarray | None:
        """A key for each object, equal for objects that are interchangeable in `state`; None if none are.

        `fixed`, from `fingerprints_for`, asks the question under another goal.
        """
        fixed = self._own_fingerprints if fixed is None else fixed
        if fixed is None:
            return None
        classes = fixed + symmetry.fingerprints(self.atoms(state), len(fixed))
        return classes if len(set(classes.tolist())) < len(classes) else None

    @functools.cached_property
    def _own_fingerprints(self) -> np.ndarray | None:
        fixed = self.fingerprints_for(self.instance)
        return fixed if len(np.unique(fixed)) < len(fixed) else None

    def fingerprints_for(self, instance: Instance) -> np.ndarray:
        """The part of each object's key that no action changes: its type, static atoms, goals and costs."""
        count = len(instance.objects)
        kinds = {name: i for i, name in enumerate(self.domain.types)}
        own = [
            len(kinds) + i if name in self.domain.constants else kinds[kind]
            for i, (name, kind) in enumerate(self.problem.objects.items())
        ]
        total = rows_lib.scramble(np.array(own, np.uint64) + np.uint64(1))
        for salt, atoms in enumerate((instance.static, instance.goal, instance.negative_goal), 1):
            total += symmetry.fingerprints(atoms, count, salt)
        if self.problem.metric and self.problem.values:
            functions = list(self.domain.functions)
            terms = [(functions.index(f), *map(self._object_index.__getitem__, a)) for f, a in self.problem.values]
            bits = np.array(list(self.problem.values.values()), np.float64).view(np.uint64)
            total += symmetry.fingerprints(rows_lib.table(terms, max(map(len, terms))), count, bits + np.uint64(4))
        return total

    @functools.cached_property
    def _twins_needed(self) -> np.ndarray:
        """For each object, the most parameters of one schema that it could fill."""
        most = {
            kind: max(
                (sum(not above.isdisjoint(p.types) for p in s.parameters) for s in self.domain.schemas), default=0
            )
            for kind, above in self.domain.types.items()
        }
        return np.array([max(1, most[kind]) for kind in self.problem.objects.values()])

    def starting_from(self, state: int) -> Problem:
        """The problem with `state` as its initial state."""
        derived = {axiom.predicate for axiom in self.domain.axioms}
        atoms = self.named_atoms(np.concatenate([self.instance.static, self.atoms(state)]))
        return dataclasses.replace(self.problem, init=tuple(a for a in atoms if a.predicate not in derived))


def load_task(domain: PathLike, problem: PathLike) -> Task:
    """Reads a domain file and a problem file."""
    parsed = pddl.read_domain(domain)
    return Task(parsed, pddl.read_problem(problem, parsed))
