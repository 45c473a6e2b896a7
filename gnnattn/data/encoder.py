"""From states to their graphs."""

from __future__ import annotations

import functools
import logging
from collections.abc import Sequence

import numpy as np

from gnnattn.data import features, number_encoder, pairs
from gnnattn.data.encoding import FOCUS, LINK_FEATURES, Encoding
from gnnattn.data.graphs import ACTIONS, LENGTH, OWN, SHARED, START, Graphs, concatenate
from gnnattn.data.number_encoder import NO_NUMBERS, NumberEncoder
from gnnattn.data.state import State
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.numbers import Valued
from gnnattn.planning.quantities import StateNumbers
from gnnattn.planning.task import Instance
from gnnattn.runtime.errors import InputError

_NO_KEY = np.zeros(1, np.uint64)  # That of no atom, so that a table of keys is never empty.


class Encoder:
    """Encodes states of one problem. What they share, such as static atoms, is encoded once, in `shared`."""

    def __init__(self, encoding: Encoding, instance: Instance) -> None:
        self.encoding = encoding
        signature = encoding.signature
        index = encoding.index
        self._num_objects = max(len(instance.objects), 1)  # A task without objects gets a dummy.
        self._width = 1 + max([1, *(relation.arity for relation in encoding.base)])
        self._names = [name for name, _ in signature.predicates]
        self._state_relations = self._relations("state")
        self._action_relations = np.array([index.get(f"action:{a.name}", -1) for a in signature.actions], np.int32)
        self._known_keys, self._known_facts = _known_atoms(instance)
        self._state_salt = rows_lib.multipliers(self._width + 1)[-1]

        marks = [(f"type:{kind}", i) for i, kinds in enumerate(instance.types) for kind in kinds]
        marks += [(f"constant:{name}", i) for i, name in enumerate(instance.objects)]
        shared = [rows_lib.table(((index[name], i) for name, i in marks if name in index), self._width)]
        is_table = np.array([name in signature.tables for name in self._names], bool)
        shared.append(self._renamed(instance.static[~is_table[instance.static[:, 0]]], self._state_relations))
        if_true = []
        if_false = []
        goal_keys = []
        for prefix, goal in (("", instance.goal), ("not-", instance.negative_goal)):
            seen = self._relations(prefix + ("pending" if encoding.split_goals else "goal"))[goal[:, 0]] >= 0
            for predicate in np.unique(goal[~seen, 0]):
                _warn_of_unseen_goal(self._names[predicate], bool(prefix))
            if encoding.split_goals:
                kinds = ("not-pending", "not-achieved") if prefix else ("achieved", "pending")
                if_true.append(self._renamed(goal[seen], self._relations(kinds[0])))
                if_false.append(self._renamed(goal[seen], self._relations(kinds[1])))
                goal_keys.append(rows_lib.keys(goal[seen]))
            else:
                shared.append(self._renamed(goal[seen], self._relations(prefix + "goal")))
        self._split = None
        if encoding.split_goals:
            keys = np.concatenate(goal_keys)
            is_static = self._facts(keys)[:, :1]
            achieved = np.concatenate(if_true)
            self._split = achieved, np.where(is_static, achieved, np.concatenate(if_false)), keys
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

    def _relations(self, kind: str) -> np.ndarray:
        return np.array([self.encoding.index.get(f"{kind}:{name}", -1) for name in self._names], np.int32)

    def _renamed(self, rows: np.ndarray, relations: np.ndarray) -> np.ndarray:
        renamed = rows_lib.widen(rows, self._width).copy()
        renamed[:, 0] = relations[rows[:, 0]]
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

    def _facts(self, keys: np.ndarray) -> np.ndarray:
        """For the keys of some atoms, whether each is static, is a goal and is a negative goal, on a last axis."""
        places = self._known_keys.searchsorted(keys)
        places[self._known_keys.take(places, mode="clip") != keys] = len(self._known_keys)
        return self._known_facts.take(places, axis=0)

    def _is_true(self, true_keys: np.ndarray, keys: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Whether atoms are among those of their owners' states. Static ones are not."""
        return rows_lib.contains(true_keys, keys + owners[:, None].astype(np.uint64) * self._state_salt)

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
        """Encodes several states, given each one's atoms and actions in turn.

        `previous` has a row for each of the first states: the action that led to it, or -1s.
        `numbers` are needed if the encoding `has_numbers`.
        """
        encoding = self.encoding
        count = len(atom_counts)
        if numbers is None and encoding.has_numbers:
            raise ValueError("this encoding needs the states' numbers")
        states = np.arange(count)
        if actions is None or action_counts is None or not encoding.needs_actions:
            actions = np.zeros((0, 2), np.int32)
            action_counts = np.zeros(count, np.int64)
        owner = states.repeat(atom_counts)
        actor = states.repeat(action_counts)
        true_keys = np.sort(rows_lib.keys(atoms) + owner.astype(np.uint64) * self._state_salt)
        parts = [self._renamed(atoms, self._state_relations)]
        owners = [owner]
        if self._split:
            if_true, if_false, goal_keys = self._split
            true = self._is_true(true_keys, goal_keys[None], states)
            parts.append(np.where(true[..., None], if_true, if_false).reshape(-1, self._width))
            owners.append(states.repeat(len(goal_keys)))
        if encoding.action_atoms:
            parts.append(self._renamed(actions, self._action_relations))
            owners.append(actor)
        if encoding.focus and previous is not None:
            marked = np.sort(previous[:, 1:], axis=1)
            is_new = marked >= 0
            is_new[:, 1:] &= marked[:, 1:] != marked[:, :-1]
            states_marked, slots = is_new.nonzero()
            marks = np.full((len(slots), self._width), -1, np.int32)
            marks[:, 0] = encoding.index[FOCUS]
            marks[:, 1] = marked[states_marked, slots]
            parts.append(marks)
            owners.append(states_marked)
        rows, owner = self._spread_nullary(np.concatenate(parts), np.concatenate(owners))
        row_numbers = NO_NUMBERS
        if numbers and encoding.valued:
            valued, holder, found = self._valued(Valued(numbers.rows, numbers.values), states.repeat(numbers.counts))
            row_numbers = number_encoder.after_zeros(len(rows), found)
            rows = np.concatenate([rows, valued])
            owner = np.concatenate([owner, holder])

        if not encoding.score_actions:
            actions = actions[:0]
            actor = actor[:0]
            action_counts = action_counts * 0
        actions = rows_lib.widen(actions, 1 + max([1, *(schema.arity for schema in encoding.schemas)]))
        links = self._links(actions, actor, true_keys)
        action_numbers = self.numbers.of_actions(numbers.actions if numbers else NO_NUMBERS, len(actions))
        shared = self.shared
        shared_numbers = self.shared_numbers
        shared_counts = self._shared_counts
        num_objects = read = np.full(count, self._num_objects)
        if encoding.pairs:
            rows = np.concatenate([shared, rows])
            owner = np.concatenate([np.full(len(shared), -1), owner])
            rows, owner, origins, num_objects = pairs.lift(rows, owner, count, self._num_objects, encoding.index)
            if encoding.valued:
                row_numbers = np.concatenate([shared_numbers, row_numbers, np.zeros((1, 2), np.float32)])[origins]
            rows = rows_lib.widen(rows, 1 + max(relation.arity for relation in encoding.relations))
            shared = rows[:0]
            shared_counts = shared_counts * 0
        elif count > 1:
            order = owner.argsort(kind="stable")
            rows = rows[order]
            owner = owner[order]
            row_numbers = row_numbers[order] if encoding.valued else row_numbers

        atom_sizes = _histogram(owner, rows[:, 0], count, len(encoding.relations))
        lengths = atom_sizes.sum(axis=1)
        spans = np.zeros((count, 3, 2), np.int64)
        spans[:, SHARED, LENGTH] = len(shared)
        spans[:, OWN, START] = lengths.cumsum() - lengths + len(shared)
        spans[:, OWN, LENGTH] = lengths
        spans[:, ACTIONS, START] = action_counts.cumsum() - action_counts
        spans[:, ACTIONS, LENGTH] = action_counts
        senders = slice(encoding.num_features, encoding.first_quantity)
        sizes = (
            np.ones((count, 1), np.int64),
            num_objects[:, None],
            (atom_sizes + shared_counts)[:, senders],
            _histogram(actor, actions[:, 0], count, len(encoding.schemas)),
        )
        most_in_a_slot = np.minimum(atom_sizes[:, senders], num_objects[:, None])
        return Graphs(
            rows=np.concatenate([shared, rows]),
            spans=spans,
            actions=actions,
            links=links,
            sizes=np.concatenate(sizes, axis=1),
            projections=(most_in_a_slot * encoding.arities) @ encoding.membership + self._shared_projections,
            read=read,
            numbers=np.concatenate([shared_numbers[: len(shared)], row_numbers]),
            action_numbers=action_numbers,
            features=np.full(count if encoding.has_vectors else 0, None),
        )

    def _links(self, actions: np.ndarray, actor: np.ndarray, true_keys: np.ndarray) -> np.ndarray:
        if not len(actions) or not self.encoding.link_width:
            return np.zeros((len(actions), self.encoding.link_width), np.uint8)
        schemas = actions[:, 0]
        arguments = (actions[:, 1:] + 1).astype(np.uint64)
        keys = self._link_bases[schemas] + np.einsum("ta,tal->tl", arguments, self._link_weights[schemas])
        features = self._facts(keys)
        features[..., 0] |= self._is_true(true_keys, keys, actor)
        return features.reshape(len(actions), -1).view(np.uint8)


def _known_atoms(instance: Instance) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the static and goal atoms; and `Encoder._facts` of each, followed by a row for all others."""
    tables = [rows_lib.keys(rows) for rows in (instance.static, instance.goal, instance.negative_goal)]
    keys, places = np.unique(np.concatenate([*tables, _NO_KEY]), return_inverse=True)
    facts = np.zeros((len(keys) + 1, len(tables)), bool)
    facts[places[:-1], np.arange(len(tables)).repeat([len(table) for table in tables])] = True
    return keys, facts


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
def _warn_of_unseen_goal(predicate: str, negative: bool) -> None:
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
