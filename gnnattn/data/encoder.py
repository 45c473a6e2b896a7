"""From states to their graphs."""

from __future__ import annotations

import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data import features, number_encoder, pairs, shown
from gnnattn.data.encoding import Encoding
from gnnattn.data.graphs import ACTIONS, LENGTH, OWN, SHARED, START, Graphs, concatenate
from gnnattn.data.number_encoder import NO_NUMBERS, NumberEncoder
from gnnattn.data.shown import FOCUS, LINK_FEATURES
from gnnattn.data.state import State
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.numbers import Valued
from gnnattn.planning.quantities import StateNumbers
from gnnattn.planning.task import Instance
from gnnattn.runtime.errors import InputError

_NO_KEY = np.zeros(1, np.uint64)  # That of no atom, so that a table of keys is never empty.
_LINK_FLAGS = np.array(shown.LINK_FLAGS, np.uint8)


class Goals(NamedTuple):
    """The goals that a network sees.

    Attributes:
      atoms: [G, 1 + arity].
      if_true, if_false: [G] the relation that has each while it is true, and while it is false.
    """

    atoms: np.ndarray
    if_true: np.ndarray
    if_false: np.ndarray


class _Rows(NamedTuple):
    """Atoms of several states. `numbers` has no rows unless the encoding has valued relations."""

    rows: np.ndarray
    owners: np.ndarray
    numbers: np.ndarray


class Encoder:
    """Encodes states of one problem.

    Attributes:
      shared: the rows that all its states have, such as static atoms.
      split_goals: the goals whose relation depends on the state.
      state_relations: for each predicate, the relation of its true atoms.
    """

    def __init__(self, encoding: Encoding, instance: Instance) -> None:
        self.encoding = encoding
        signature = encoding.signature
        index = encoding.index
        self._num_objects = max(len(instance.objects), 1)  # A task without objects gets a dummy.
        self._width = 1 + max([1, *(relation.arity for relation in encoding.base)])
        self.state_relations = encoding.predicate_relations(shown.STATE)
        self._known_keys, self._known_standings = _known_atoms(instance)
        self._state_salt = rows_lib.multipliers(self._width + 1)[-1]

        marks = [(shown.TYPE.relation(kind), i) for i, kinds in enumerate(instance.types) for kind in kinds]
        marks += [(shown.CONSTANT.relation(name), i) for i, name in enumerate(instance.objects)]
        shared = [rows_lib.table(((index[name], i) for name, i in marks if name in index), self._width)]
        is_table = np.array([name in signature.tables for name, _ in signature.predicates], bool)
        shared.append(self._renamed(instance.static[~is_table[instance.static[:, 0]]], self.state_relations))
        goals = _seen_goals(encoding, instance)
        is_split = goals.if_true != goals.if_false
        shared.append(self._under(goals.if_true[~is_split], goals.atoms[~is_split]))
        self.split_goals = Goals(*(array[is_split] for array in goals))
        rows = np.concatenate(shared)
        self.shared = self._spread_nullary(rows, np.zeros(len(rows), np.int64))[0]
        self.numbers = NumberEncoder(signature, index, encoding.action_width, encoding.sees_costs, instance.numbers)
        self.shared_numbers = NO_NUMBERS
        if encoding.valued:
            rows, _, numbers = self._valued(instance.numbers, np.zeros(len(instance.numbers.rows), np.int64))
            self.shared_numbers = number_encoder.after_zeros(len(self.shared), numbers)
            self.shared = np.concatenate([self.shared, rows])
        self._shared_counts = np.bincount(self.shared[:, 0], minlength=len(index))
        self._shared_projections = 0 if encoding.pairs else _projections(encoding, self.shared, self._num_objects)
        self._link_bases, self._link_weights = _link_keys(encoding)

    def _renamed(self, rows: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """`relations` has one for each predicate or schema."""
        return self._under(relations[rows[:, 0]], rows)

    def _under(self, relations: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The rows' arguments, each after its own relation."""
        renamed = rows_lib.widen(rows, self._width).copy()
        renamed[:, 0] = relations
        return renamed

    def _spread_nullary(self, rows: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Replaces each nullary atom by a unary one on every object."""
        nullary = rows[:, 1] < 0
        if not nullary.any():
            return rows, owners
        copies = np.where(nullary, self._num_objects, 1)
        rows = rows.repeat(copies, axis=0)
        rows[rows[:, 1] < 0, 1] = np.tile(np.arange(self._num_objects), nullary.sum())
        return rows, owners.repeat(copies)

    def _valued(self, atoms: Valued, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, owners and numbers of those valued atoms that the network sees."""
        rows, owners, numbers = self.numbers.of_atoms(atoms, owners)
        rows, origins = self._spread_nullary(self._renamed(rows, self.numbers.relations), np.arange(len(rows)))
        return rows, owners[origins], numbers[origins]

    def _standings(self, true_keys: np.ndarray, keys: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """[R, K] those of some atoms, where row r of `keys` is asked of the state `owners[r]`."""
        places = self._known_keys.searchsorted(keys)
        places[self._known_keys.take(places, mode="clip") != keys] = len(self._known_keys)
        is_true = rows_lib.contains(true_keys, keys + owners[:, None].astype(np.uint64) * self._state_salt)
        return self._known_standings.take(places) | is_true * np.uint8(shown.TRUE)

    def _goal_rows(self, true_keys: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Those of `split_goals` in each state in turn."""
        goals = self.split_goals
        is_true = self._standings(true_keys, rows_lib.keys(goals.atoms)[None], states) & shown.TRUE
        relations = np.where(is_true, goals.if_true, goals.if_false)
        return self._under(relations.ravel(), np.tile(goals.atoms, (len(states), 1)))

    def _focus_rows(self, previous: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row for each distinct argument of each state's last action, and its state."""
        marked = np.sort(previous[:, 1:], axis=1)
        is_new = marked >= 0
        is_new[:, 1:] &= marked[:, 1:] != marked[:, :-1]
        states, slots = is_new.nonzero()
        rows = np.full((len(slots), self._width), -1, np.int32)
        rows[:, 0] = self.encoding.index[FOCUS]
        rows[:, 1] = marked[states, slots]
        return rows, states

    def __call__(
        self,
        atoms: np.ndarray,
        atom_counts: np.ndarray,
        actions: np.ndarray | None = None,
        action_counts: np.ndarray | None = None,
        previous: np.ndarray | None = None,
        *,
        numbers: StateNumbers | None = None,
    ) -> Graphs:
        """Encodes several states.

        Args:
          atoms: each state's in turn.
          atom_counts: how many each has.
          actions, action_counts: the same for their applicable actions.
          previous: a row for each of the first states: the action that led to it, or -1s.
          numbers: needed if the encoding `has_numbers`.
        """
        encoding = self.encoding
        count = len(atom_counts)
        if numbers is None and encoding.has_numbers:
            raise ValueError("this encoding needs the states' numbers")
        states = np.arange(count)
        if actions is None or action_counts is None or not encoding.needs_actions:
            actions = np.zeros((0, 2), np.int32)
            action_counts = np.zeros(count, np.int64)
        owners = states.repeat(atom_counts)
        actors = states.repeat(action_counts)
        true_keys = np.sort(rows_lib.keys(atoms) + owners.astype(np.uint64) * self._state_salt)
        parts = [
            (self._renamed(atoms, self.state_relations), owners),
            (self._goal_rows(true_keys, states), states.repeat(len(self.split_goals.atoms))),
        ]
        if encoding.action_atoms:
            parts.append((self._renamed(actions, encoding.action_relations), actors))
        if encoding.focus and previous is not None:
            parts.append(self._focus_rows(previous))
        rows, owners = self._spread_nullary(*map(np.concatenate, zip(*parts)))
        own = self._with_values(rows, owners, numbers)

        if not encoding.score_actions:
            actions = actions[:0]
            actors = actors[:0]
        actions = rows_lib.widen(actions, 1 + max(encoding.action_arity, 1))
        links = self._links(actions, actors, true_keys)
        action_numbers = self.numbers.of_actions(numbers.actions if numbers else NO_NUMBERS, len(actions))
        return self._graphs(own, count, actions=actions, actors=actors, links=links, action_numbers=action_numbers)

    def _with_values(self, rows: np.ndarray, owners: np.ndarray, numbers: StateNumbers | None) -> _Rows:
        """Some atoms, followed by the states' valued ones."""
        if not (numbers and self.encoding.valued):
            return _Rows(rows=rows, owners=owners, numbers=NO_NUMBERS)
        holders = np.arange(len(numbers.counts)).repeat(numbers.counts)
        valued, holders, values = self._valued(Valued(numbers.rows, numbers.values), holders)
        return _Rows(
            rows=np.concatenate([rows, valued]),
            owners=np.concatenate([owners, holders]),
            numbers=number_encoder.after_zeros(len(rows), values),
        )

    def _over_pairs(self, own: _Rows, count: int) -> tuple[_Rows, np.ndarray]:
        """All the atoms of so many states, shared ones too, over pairs of objects; and how many pairs each has."""
        encoding = self.encoding
        rows = np.concatenate([self.shared, own.rows])
        owners = np.concatenate([np.full(len(self.shared), -1), own.owners])
        rows, owners, origins, num_pairs = pairs.lift(rows, owners, count, self._num_objects, encoding.index)
        numbers = own.numbers
        if encoding.valued:
            numbers = np.concatenate([self.shared_numbers, own.numbers, np.zeros((1, 2), np.float32)])[origins]
        rows = rows_lib.widen(rows, 1 + max(relation.arity for relation in encoding.relations))
        return _Rows(rows=rows, owners=owners, numbers=numbers), num_pairs

    def _graphs(
        self,
        own: _Rows,
        count: int,
        *,
        actions: np.ndarray,
        actors: np.ndarray,
        links: np.ndarray,
        action_numbers: np.ndarray,
    ) -> Graphs:
        """Those of so many states, from their own atoms and their actions."""
        encoding = self.encoding
        shared = self.shared
        shared_counts = self._shared_counts
        read = np.full(count, self._num_objects)
        num_objects = read
        if encoding.pairs:
            own, num_objects = self._over_pairs(own, count)
            shared = own.rows[:0]
            shared_counts = np.zeros_like(shared_counts)
        elif count > 1:
            order = own.owners.argsort(kind="stable")
            numbers = own.numbers[order] if encoding.valued else own.numbers
            own = _Rows(rows=own.rows[order], owners=own.owners[order], numbers=numbers)

        by_relation = _histogram(own.owners, own.rows[:, 0], count, len(encoding.relations))
        by_schema = _histogram(actors, actions[:, 0], count, len(encoding.schemas))
        senders = slice(encoding.num_features, encoding.first_quantity)
        sizes = (
            np.ones((count, 1), np.int64),
            num_objects[:, None],
            (by_relation + shared_counts)[:, senders],
            by_schema,
        )
        most_in_a_slot = np.minimum(by_relation[:, senders], num_objects[:, None])
        return Graphs(
            rows=np.concatenate([shared, own.rows]),
            spans=_spans(len(shared), atom_counts=by_relation.sum(axis=1), action_counts=by_schema.sum(axis=1)),
            actions=actions,
            links=links,
            sizes=np.concatenate(sizes, axis=1),
            projections=(most_in_a_slot * encoding.arities) @ encoding.membership + self._shared_projections,
            read=read,
            numbers=np.concatenate([self.shared_numbers[: len(shared)], own.numbers]),
            action_numbers=action_numbers,
            features=np.full(count if encoding.has_vectors else 0, None),
        )

    def _links(self, actions: np.ndarray, actor: np.ndarray, true_keys: np.ndarray) -> np.ndarray:
        if not len(actions) or not self.encoding.link_width:
            return np.zeros((len(actions), self.encoding.link_width), np.uint8)
        schemas = actions[:, 0]
        arguments = (actions[:, 1:] + 1).astype(np.uint64)
        keys = self._link_bases[schemas] + np.einsum("ta,tal->tl", arguments, self._link_weights[schemas])
        has_flag = self._standings(true_keys, keys, actor)[..., None] & _LINK_FLAGS != 0
        return has_flag.reshape(len(actions), -1).view(np.uint8)


def _spans(shared: int, *, atom_counts: np.ndarray, action_counts: np.ndarray) -> np.ndarray:
    """`Graphs.spans`, where each state's own rows follow so many `shared` ones."""
    spans = np.zeros((len(atom_counts), 3, 2), np.int64)
    spans[:, SHARED, LENGTH] = shared
    spans[:, OWN, START] = shared + atom_counts.cumsum() - atom_counts
    spans[:, OWN, LENGTH] = atom_counts
    spans[:, ACTIONS, START] = action_counts.cumsum() - action_counts
    spans[:, ACTIONS, LENGTH] = action_counts
    return spans


def _seen_goals(encoding: Encoding, instance: Instance) -> Goals:
    """It warns of the others."""
    parts = []
    for flag, atoms in ((shown.WANTED, instance.goal), (shown.UNWANTED, instance.negative_goal)):
        if_true = encoding.goal_relations_at(flag | shown.TRUE)[atoms[:, 0]]
        if_false = encoding.goal_relations_at(flag)[atoms[:, 0]]
        is_seen = if_true >= 0
        for predicate in np.unique(atoms[~is_seen, 0]):
            name, _ = encoding.signature.predicates[predicate]
            _warn_of_unseen_goal(name, negative=flag == shown.UNWANTED)
        parts.append(Goals(atoms=atoms[is_seen], if_true=if_true[is_seen], if_false=if_false[is_seen]))
    return Goals(*map(np.concatenate, zip(*parts)))


def _known_atoms(instance: Instance) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the static and goal atoms; and the flags that each has in every state, followed by a 0."""
    by_flag = {
        shown.TRUE: rows_lib.keys(instance.static),
        shown.WANTED: rows_lib.keys(instance.goal),
        shown.UNWANTED: rows_lib.keys(instance.negative_goal),
    }
    keys = np.unique(np.concatenate([*by_flag.values(), _NO_KEY]))
    standings = np.zeros(len(keys) + 1, np.uint8)
    for flag, own in by_flag.items():
        standings[keys.searchsorted(own)] |= flag
    return keys, standings


@functools.cache
def _link_keys(encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """A link's atom has the key `bases[schema, link] + (arguments + 1) · weights[schema, :, link]`."""
    actions = encoding.signature.actions
    names = [name for name, _ in encoding.signature.predicates]
    count = encoding.link_width // LINK_FEATURES
    bases = np.zeros((len(actions), count), np.uint64)
    weights = np.zeros((len(actions), max([1, *(a.arity for a in actions)]), count), np.uint64)
    for s, action in enumerate(actions):
        for i, (predicate, positions) in enumerate(action.links[:count]):
            bases[s, i] = rows_lib.keys(np.array([[names.index(predicate)]]))[0]
            weights[s, list(positions), i] = rows_lib.multipliers(1 + len(positions))[1:]
    return bases, weights


def _projections(encoding: Encoding, rows: np.ndarray, objects: int) -> np.ndarray:
    """For each group, how many distinct triples of a relation, a slot and an object some rows have."""
    slots = rows.shape[1] - 1
    seen = np.zeros((len(encoding.relations), slots, objects + 1), bool)  # The last column takes the -1s.
    seen[rows[:, :1], np.arange(slots), rows[:, 1:]] = True
    counts = seen[encoding.num_features : encoding.first_quantity, :, :objects].sum(axis=(1, 2))
    return counts @ encoding.membership


def _histogram(owners: np.ndarray, symbols: np.ndarray, count: int, width: int) -> np.ndarray:
    return np.bincount(owners * width + symbols, minlength=count * width).reshape(count, width)


@functools.cache
def _warn_of_unseen_goal(predicate: str, *, negative: bool) -> None:
    form = f"(not ({predicate} ...))" if negative else f"({predicate} ...)"
    logging.getLogger("gnnattn").warning(f"No training problem had a goal {form}, so the network cannot see these.")


def encode(encoding: Encoding, states: Sequence[State]) -> Graphs:
    """Encodes any states. Consecutive states of one problem share their work."""
    ours = encoding.signature
    parts = []
    start = 0
    for end in range(1, len(states) + 1):
        if end == len(states) or states[end].instance is not states[start].instance:
            run = states[start:end]
            start = end
            if run[0].signature.predicates != ours.predicates:
                raise InputError(f"the state's predicates are not those of the model, which is for {ours.name}")
            schemas = [[action[:2] for action in signature.actions] for signature in (ours, run[0].signature)]
            if encoding.needs_actions and schemas[1] and schemas[0] != schemas[1]:
                raise InputError(f"the state's actions are not those of the model, which is for {ours.name}")
            if encoding.has_numbers and run[0].signature.quantities != ours.quantities:
                raise InputError(f"the state's functions are not those of the model, which is for {ours.name}")
            if encoding.action_atoms:  # They then shape V, so the network must get those that it was trained on.
                run = [s.pruned()[0] for s in run]
            atoms = join([s.atoms for s in run])
            actions = join([s.actions for s in run])
            numbers = number_encoder.gathered(run, encoding.action_width) if encoding.has_numbers else None
            parts.append(Encoder(encoding, run[0].instance)(*atoms, *actions, numbers=numbers))
    graphs = concatenate(parts)
    for place, state in enumerate(states):
        if state.features:
            features.check(encoding, state.features)
            graphs.features[place] = state.features
    return graphs


def join(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Tables as one, and the length of each."""
    return tables[0] if len(tables) == 1 else np.concatenate(tables), np.array([len(table) for table in tables])
