"""From states to the relations that a network sees."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data import number_encoder, pairs
from gnnattn.data.number_encoder import NO_NUMBERS, NumberEncoder
from gnnattn.data.signature import ActionSignature, Signature
from gnnattn.data.state import State
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.numbers import Valued
from gnnattn.planning.quantities import StateNumbers
from gnnattn.planning.task import Instance
from gnnattn.runtime.errors import InputError

FOCUS = "focus:last"
LINK_FEATURES = 3  # A link's atom is true; is a goal; is a negative goal.
# The columns of `Graphs.sizes`. `Encoding.atom_columns` and `Encoding.action_columns` divide the rows'.
STATES, OBJECTS, ROWS = 0, 1, slice(2, None)
_SHARED, _OWN, _ACTIONS = range(3)  # A state's spans.
START, LENGTH = range(2)  # The two numbers of a span.


class Relation(NamedTuple):
    """A relation of the network. Its name is a kind, a colon and a PDDL name, such as `state:on` or `type:block`."""

    name: str
    arity: int


@dataclasses.dataclass(frozen=True)
class Encoding:
    """Which relations stand for a signature's atoms, goals and actions. The options are those of `Config`."""

    signature: Signature
    _: dataclasses.KW_ONLY
    split_goals: bool
    unary_features: bool
    score_actions: bool
    action_atoms: bool
    pairs: bool
    focus: bool
    dense: bool  # Whether batches must state their largest state.

    def goal_relations(self, predicate: str, *, negative: bool) -> list[str]:
        """The names of the relations that hold a predicate's positive or negative goals."""
        kinds = ("achieved", "pending") if self.split_goals else ("goal",)
        return [f"{'not-' if negative else ''}{kind}:{predicate}" for kind in kinds]

    @functools.cached_property
    def base(self) -> tuple[Relation, ...]:
        """The relations over objects, by arity and then name, and last `valued`. A nullary one becomes unary."""
        signature, arity = self.signature, dict(self.signature.predicates)
        named = [(f"state:{p}", m) for p, m in signature.predicates]
        named += [(f"type:{name}", 1) for name in signature.types]
        named += [(f"constant:{name}", 1) for name in signature.constants]
        named += [(name, arity[p]) for p in signature.goals for name in self.goal_relations(p, negative=False)]
        named += [(name, arity[p]) for p in signature.negative_goals for name in self.goal_relations(p, negative=True)]
        named += [(f"action:{a.name}", a.arity) for a in signature.actions if self.action_atoms]
        named += [(FOCUS, 1)] if self.focus else []
        named += [(pairs.DIAGONAL, 1), (pairs.TRIANGLE, 3)] if self.pairs else []
        plain = sorted((Relation(name, max(m, 1)) for name, m in named), key=lambda r: (r.arity, r.name))
        return (*plain, *self.valued)

    @functools.cached_property
    def valued(self) -> tuple[Relation, ...]:
        """The relations over objects whose atoms have a number: those that send messages, and then the unary ones."""
        arity, tables = dict(self.signature.quantities), self.signature.tables
        seen = (Relation(name, max(arity[name], 1)) for name in self.signature.numbers if name not in tables)
        return tuple(sorted(seen, key=lambda relation: (relation.arity == 1, relation.name)))

    @functools.cached_property
    def unary_quantities(self) -> tuple[str, ...]:
        """The last of `relations`, whose numbers go into the first embeddings."""
        return tuple(name for name, arity in self.valued if arity == 1)

    @functools.cached_property
    def valued_senders(self) -> tuple[Relation, ...]:
        """The last of `senders`, whose numbers go into their messages."""
        return self.senders[len(self.relations) - len(self.valued) - self.num_features :]

    @functools.cached_property
    def relations(self) -> tuple[Relation, ...]:
        """`base` with the arities that the network sees: m² in place of m under the pair encoding."""
        return tuple(Relation(n, m * m if self.pairs and n != pairs.TRIANGLE else m) for n, m in self.base)

    @functools.cached_property
    def index(self) -> dict[str, int]:
        return {relation.name: i for i, relation in enumerate(self.relations)}

    @functools.cached_property
    def num_features(self) -> int:
        """How many of `relations`, from the first, are features and send no messages."""
        unary = sum(relation.arity == 1 for relation in self.relations) - len(self.unary_quantities)
        return unary if self.unary_features else 0

    @functools.cached_property
    def senders(self) -> tuple[Relation, ...]:
        """The relations that send messages."""
        return self.relations[self.num_features : len(self.relations) - len(self.unary_quantities)]

    @functools.cached_property
    def schemas(self) -> tuple[Relation, ...]:
        """The action schemas that are scored."""
        return tuple(Relation(a.name, a.arity) for a in self.signature.actions if self.score_actions)

    @functools.cached_property
    def link_width(self) -> int:
        return LINK_FEATURES * max((len(a.links) for a in self.signature.actions if self.score_actions), default=0)

    @property
    def sees_costs(self) -> bool:
        return self.score_actions and bool(self.signature.cost_functions)

    def number_count(self, action: ActionSignature) -> int:
        """How many numbers a scored action has: its cost if `sees_costs`, and then its margins."""
        return self.sees_costs + action.margins

    @functools.cached_property
    def action_width(self) -> int:
        return max((self.number_count(a) for a in self.signature.actions if self.score_actions), default=0)

    @functools.cached_property
    def has_numbers(self) -> bool:
        return bool(self.valued or self.action_width)

    @property
    def atom_columns(self) -> slice:
        """Where `Graphs.sizes` counts the atoms of each of `senders`."""
        return slice(ROWS.start, ROWS.start + len(self.senders))

    @property
    def action_columns(self) -> slice:
        """Where `Graphs.sizes` counts the actions of each of `schemas`."""
        return slice(self.atom_columns.stop, self.atom_columns.stop + len(self.schemas))

    @property
    def needs_actions(self) -> bool:
        return self.score_actions or self.action_atoms


class Graphs(NamedTuple):
    """S encoded states, unpadded. Objects are numbered within each state.

    Attributes:
      rows: [R, 1 + arity] atoms of `Encoding.relations`.
      spans: [S, 3, 2] start and length of each state's shared rows (stored once a problem), own rows and actions.
      actions: [T, 1 + arity] the actions to score.
      links: [T, link_width] their link features.
      sizes: [S, 2 + senders + schemas] 1, the number of objects, then of atoms and actions by relation and schema.
      read: [S] how many objects, from the first, the readout sums.
      numbers: [R, 2] the value and the scale of each row of a valued relation; [0, 2] if there is no such relation.
      action_numbers: [T, action_width, 2] the same for the actions.
    """

    rows: np.ndarray
    spans: np.ndarray
    actions: np.ndarray
    links: np.ndarray
    sizes: np.ndarray
    read: np.ndarray
    numbers: np.ndarray
    action_numbers: np.ndarray

    @property
    def num_objects(self) -> np.ndarray:
        """[S]."""
        return self.sizes[:, OBJECTS]

    @property
    def atom_spans(self) -> np.ndarray:
        """[S, 2, 2] the spans of each state's shared and own `rows`."""
        return self.spans[:, :_ACTIONS]

    @property
    def action_spans(self) -> np.ndarray:
        """[S, 2] the span of each state's `actions`."""
        return self.spans[:, _ACTIONS]


def concatenate(parts: Sequence[Graphs]) -> Graphs:
    """All the states of `parts`, in order."""
    spans, start = [], np.zeros((3, 2), np.int64)
    for part in parts:
        spans.append(part.spans + start)
        start[:, START] += len(part.rows), len(part.rows), len(part.actions)
    return Graphs(*(np.concatenate(column) for column in zip(*parts)))._replace(spans=np.concatenate(spans))


class Encoder:
    """Encodes states of one problem. What they share, such as static atoms, is encoded once, in `shared`."""

    def __init__(self, encoding: Encoding, instance: Instance) -> None:
        self.encoding = encoding
        signature, index = encoding.signature, encoding.index
        self._num_objects = max(len(instance.objects), 1)  # A task without objects gets a dummy.
        self._width = 1 + max([1, *(relation.arity for relation in encoding.base)])
        self._names = [name for name, _ in signature.predicates]
        self._state_relations = self._relations("state")
        self._action_relations = np.array([index.get(f"action:{a.name}", -1) for a in signature.actions], np.int32)
        self._static_keys = np.sort(rows_lib.keys(instance.static))
        self._goal_keys = [np.sort(rows_lib.keys(goal)) for goal in (instance.goal, instance.negative_goal)]
        self._state_salt = rows_lib.multipliers(self._width + 1)[-1]

        marks = [(f"type:{kind}", i) for i, kinds in enumerate(instance.types) for kind in kinds]
        marks += [(f"constant:{name}", i) for i, name in enumerate(instance.objects)]
        shared = [rows_lib.table(((index[name], i) for name, i in marks if name in index), self._width)]
        is_table = np.array([name in signature.tables for name in self._names], bool)
        shared.append(self._renamed(instance.static[~is_table[instance.static[:, 0]]], self._state_relations))
        if_true, if_false, goal_keys = [], [], []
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
        self._split = [np.concatenate(x) for x in (if_true, if_false, goal_keys)] if encoding.split_goals else None
        rows = np.concatenate(shared)
        self.shared = self._spread_nullary(rows, np.zeros(len(rows), np.int64))[0]
        self.numbers = NumberEncoder(signature, index, encoding.action_width, encoding.sees_costs, instance.numbers)
        self.shared_numbers = NO_NUMBERS
        if encoding.valued:
            rows, _, numbers = self._valued(instance.numbers, np.zeros(len(instance.numbers.rows), np.int64))
            self.shared_numbers = number_encoder.after_zeros(len(self.shared), numbers)
            self.shared = np.concatenate([self.shared, rows])
        self._shared_counts = np.bincount(self.shared[:, 0], minlength=len(index))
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

    def _holds(self, true_keys: np.ndarray, keys: np.ndarray, owners: np.ndarray) -> np.ndarray:
        salted = keys + owners[:, None].astype(np.uint64) * self._state_salt
        return rows_lib.contains(true_keys, salted) | rows_lib.contains(self._static_keys, keys)

    def __call__(
        self,
        atoms: np.ndarray,
        atom_counts: np.ndarray,
        actions: np.ndarray | None = None,
        action_counts: np.ndarray | None = None,
        previous: np.ndarray | None = None,
        *,
        numbers: StateNumbers | None = None,
        with_shared: bool = True,
    ) -> Graphs:
        """Encodes several states, given each one's atoms and actions in turn.

        `previous` has a row for each of the first states: the action that led to it, or -1s.
        `numbers` are needed if the encoding `has_numbers`.
        Without `with_shared` the shared rows are counted in `sizes` but left out, for a caller that has them packed.
        """
        encoding, count = self.encoding, len(atom_counts)
        if numbers is None and encoding.has_numbers:
            raise ValueError("this encoding needs the states' numbers")
        states = np.arange(count)
        if actions is None or action_counts is None or not encoding.needs_actions:
            actions, action_counts = np.zeros((0, 2), np.int32), np.zeros(count, np.int64)
        owner, actor = states.repeat(atom_counts), states.repeat(action_counts)
        true_keys = np.sort(rows_lib.keys(atoms) + owner.astype(np.uint64) * self._state_salt)
        parts, owners = [self._renamed(atoms, self._state_relations)], [owner]
        if self._split:
            if_true, if_false, goal_keys = self._split
            true = self._holds(true_keys, goal_keys[None], states)
            parts.append(np.where(true[..., None], if_true, if_false).reshape(-1, self._width))
            owners.append(states.repeat(len(goal_keys)))
        if encoding.action_atoms:
            parts.append(self._renamed(actions, self._action_relations))
            owners.append(actor)
        if encoding.focus and previous is not None:
            marked = np.sort(previous[:, 1:], axis=1)
            states_marked, slots = np.nonzero(np.diff(marked, prepend=-1))  # Each distinct argument once.
            marks = np.full((len(slots), self._width), -1, np.int32)
            marks[:, 0], marks[:, 1] = encoding.index[FOCUS], marked[states_marked, slots]
            parts.append(marks)
            owners.append(states_marked)
        rows, owner = self._spread_nullary(np.concatenate(parts), np.concatenate(owners))
        row_numbers = NO_NUMBERS
        if numbers and encoding.valued:
            valued, holder, found = self._valued(Valued(numbers.rows, numbers.values), states.repeat(numbers.counts))
            row_numbers = number_encoder.after_zeros(len(rows), found)
            rows, owner = np.concatenate([rows, valued]), np.concatenate([owner, holder])

        if not encoding.score_actions:
            actions, actor, action_counts = actions[:0], actor[:0], action_counts * 0
        actions = rows_lib.widen(actions, 1 + max([1, *(schema.arity for schema in encoding.schemas)]))
        links = self._links(actions, actor, true_keys)
        action_numbers = self.numbers.of_actions(numbers.actions if numbers else NO_NUMBERS, len(actions))
        shared, shared_numbers, shared_counts = self.shared, self.shared_numbers, self._shared_counts
        num_objects = read = np.full(count, self._num_objects)
        if encoding.pairs:
            rows, owner = np.concatenate([shared, rows]), np.concatenate([np.full(len(shared), -1), owner])
            rows, owner, origins, num_objects = pairs.lift(rows, owner, count, self._num_objects, encoding.index)
            if encoding.valued:
                row_numbers = np.concatenate([shared_numbers, row_numbers, np.zeros((1, 2), np.float32)])[origins]
            rows = rows_lib.widen(rows, 1 + max(relation.arity for relation in encoding.relations))
            shared, shared_counts = rows[:0], shared_counts * 0
        elif count > 1:
            order = owner.argsort(kind="stable")
            rows, owner = rows[order], owner[order]
            row_numbers = row_numbers[order] if encoding.valued else row_numbers

        atom_sizes = _histogram(owner, rows[:, 0], count, len(encoding.relations))
        lengths = atom_sizes.sum(axis=1)
        shared = shared if with_shared else shared[:0]
        spans = np.zeros((count, 3, 2), np.int64)
        spans[:, _SHARED, LENGTH] = len(shared)
        spans[:, _OWN, START], spans[:, _OWN, LENGTH] = lengths.cumsum() - lengths + len(shared), lengths
        spans[:, _ACTIONS, START], spans[:, _ACTIONS, LENGTH] = action_counts.cumsum() - action_counts, action_counts
        sizes = (
            np.ones((count, 1), np.int64),
            num_objects[:, None],
            (atom_sizes + shared_counts)[:, encoding.num_features :][:, : len(encoding.senders)],
            _histogram(actor, actions[:, 0], count, len(encoding.schemas)),
        )
        rows, row_numbers = np.concatenate([shared, rows]), np.concatenate([shared_numbers[: len(shared)], row_numbers])
        return Graphs(rows, spans, actions, links, np.concatenate(sizes, axis=1), read, row_numbers, action_numbers)

    def shared_only(self) -> Graphs:
        """One state that has the shared rows and no others. Under the pair encoding no row is shared."""
        rows = self.shared[:0] if self.encoding.pairs else self.shared
        spans = np.array([[[0, len(rows)], [0, 0], [0, 0]]])
        links = np.zeros((0, self.encoding.link_width), np.uint8)
        sizes, read = np.array([[1, self._num_objects]]), np.zeros(1, np.int64)
        numbers = self.shared_numbers[: len(rows)], self.numbers.of_actions(NO_NUMBERS, 0)
        return Graphs(rows, spans, rows[:0], links, sizes, read, *numbers)

    def _links(self, actions: np.ndarray, actor: np.ndarray, true_keys: np.ndarray) -> np.ndarray:
        if not len(actions) or not self.encoding.link_width:
            return np.zeros((len(actions), self.encoding.link_width), np.uint8)
        schemas, arguments = actions[:, 0], (actions[:, 1:] + 1).astype(np.uint64)
        keys = self._link_bases[schemas] + np.einsum("ta,tal->tl", arguments, self._link_weights[schemas])
        features = [self._holds(true_keys, keys, actor), *(rows_lib.contains(goal, keys) for goal in self._goal_keys)]
        return np.stack(features, axis=-1).reshape(len(actions), -1).view(np.uint8)


@functools.cache
def _link_keys(encoding: Encoding) -> tuple[np.ndarray, np.ndarray]:
    """A link's atom has the key `bases[schema, link] + (arguments + 1) · weights[schema, :, link]`."""
    actions, names = encoding.signature.actions, [name for name, _ in encoding.signature.predicates]
    count = encoding.link_width // LINK_FEATURES
    bases = np.zeros((len(actions), count), np.uint64)
    weights = np.zeros((len(actions), max([1, *(a.arity for a in actions)]), count), np.uint64)
    for s, action in enumerate(actions):
        for i, (predicate, positions) in enumerate(action.links[:count]):
            bases[s, i] = rows_lib.keys(np.array([[names.index(predicate)]]))[0]
            weights[s, list(positions), i] = rows_lib.multipliers(1 + len(positions))[1:]
    return bases, weights


def _histogram(owners: np.ndarray, symbols: np.ndarray, count: int, width: int) -> np.ndarray:
    return np.bincount(owners * width + symbols, minlength=count * width).reshape(count, width)


@functools.cache
def _warn_of_unseen_goal(predicate: str, negative: bool) -> None:
    form = f"(not ({predicate} ...))" if negative else f"({predicate} ...)"
    logging.getLogger("gnnattn").warning(f"No training problem had a goal {form}, so the network cannot see these.")


def encode(encoding: Encoding, states: Sequence[State]) -> Graphs:
    """Encodes any states. Consecutive states of one problem share their work."""
    ours = encoding.signature
    parts, start = [], 0
    for end in range(1, len(states) + 1):
        if end == len(states) or states[end].instance is not states[start].instance:
            run, start = states[start:end], end
            if run[0].signature.predicates != ours.predicates:
                raise InputError(f"the state's predicates are not those of the model, which is for {ours.name}")
            schemas = [[action[:2] for action in signature.actions] for signature in (ours, run[0].signature)]
            if encoding.needs_actions and schemas[1] and schemas[0] != schemas[1]:
                raise InputError(f"the state's actions are not those of the model, which is for {ours.name}")
            if encoding.has_numbers and run[0].signature.quantities != ours.quantities:
                raise InputError(f"the state's functions are not those of the model, which is for {ours.name}")
            if encoding.action_atoms:  # They then shape V, so the network must get those that it was trained on.
                run = [s.pruned()[0] for s in run]
            atoms, actions = join([s.atoms for s in run]), join([s.actions for s in run])
            numbers = number_encoder.gathered(run, encoding.action_width) if encoding.has_numbers else None
            parts.append(Encoder(encoding, run[0].instance)(*atoms, *actions, numbers=numbers))
    return concatenate(parts)


def join(tables: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Tables as one, and the length of each."""
    return np.concatenate(tables), np.array([len(table) for table in tables])


def work(encoding: Encoding, rounds: int) -> np.ndarray:
    """The rough cost of one unit of each entry of `Graphs.sizes`, in atom slots per round."""
    atoms = [relation.arity * (1 + relation.arity) / 3 for relation in encoding.senders]
    return np.array([1 / rounds, 1.5, *atoms, *((2 + schema.arity) / rounds for schema in encoding.schemas)])
