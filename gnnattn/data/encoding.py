"""The relations that a network sees."""

from __future__ import annotations

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from gnnattn.data import pairs, shown
from gnnattn.data.graphs import ROWS
from gnnattn.data.shown import FOCUS, LINK_FEATURES
from gnnattn.data.signature import ActionSignature, Signature


class Relation(NamedTuple):
    """A relation of the network. `shown` says how it is named."""

    name: str
    arity: int


class Group(NamedTuple):
    """The sending relations of one arity. A batch has one table for their atoms, and a network stacks their weights.

    Attributes:
      members: their places in `Encoding.senders`.
      names: their names.
      valued: whether each one's atoms have a number.
    """

    arity: int
    members: tuple[int, ...] = ()
    names: tuple[str, ...] = ()
    valued: tuple[bool, ...] = ()

    @property
    def label(self) -> str:
        return f"arity {self.arity}"

    @property
    def has_numbers(self) -> bool:
        return any(self.valued)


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
    object_feature_width: int = 0
    atom_feature_width: int = 0

    @property
    def goal_kinds(self) -> tuple[shown.Kind, ...]:
        return shown.SPLIT_GOALS if self.split_goals else shown.WHOLE_GOALS

    def goal_relations(self, predicate: str, *, negative: bool) -> list[str]:
        """The names of the relations that hold a predicate's positive or negative goals."""
        flag = shown.UNWANTED if negative else shown.WANTED
        return [kind.relation(predicate) for kind in self.goal_kinds if kind.needs & flag]

    def predicate_relations(self, kind: shown.Kind) -> np.ndarray:
        """For each predicate, the place in `relations` of its relation of this kind, or -1."""
        return np.array([self.index.get(kind.relation(name), -1) for name, _ in self.signature.predicates], np.int32)

    def goal_relations_at(self, standing: int) -> np.ndarray:
        """`predicate_relations` of the kind that has a goal of this standing."""
        (kind,) = (kind for kind in self.goal_kinds if kind.has(standing))
        return self.predicate_relations(kind)

    @functools.cached_property
    def action_relations(self) -> np.ndarray:
        """For each schema, the place in `relations` of its actions as atoms. It is empty without `action_atoms`."""
        actions = self.signature.actions if self.action_atoms else ()
        return np.array([self.index[shown.ACTION.relation(action.name)] for action in actions], np.int32)

    @functools.cached_property
    def base(self) -> tuple[Relation, ...]:
        """The relations over objects, by arity and then name, and last `valued`. A nullary one becomes unary."""
        signature = self.signature
        arity = dict(self.signature.predicates)
        named = [(shown.STATE.relation(p), m) for p, m in signature.predicates]
        named += [(shown.TYPE.relation(name), 1) for name in signature.types]
        named += [(shown.CONSTANT.relation(name), 1) for name in signature.constants]
        named += [(name, arity[p]) for p in signature.goals for name in self.goal_relations(p, negative=False)]
        named += [(name, arity[p]) for p in signature.negative_goals for name in self.goal_relations(p, negative=True)]
        named += [(shown.ACTION.relation(a.name), a.arity) for a in signature.actions if self.action_atoms]
        named += [(FOCUS, 1)] if self.focus else []
        named += [(pairs.DIAGONAL, 1), (pairs.TRIANGLE, 3)] if self.pairs else []
        plain = sorted((Relation(name, max(m, 1)) for name, m in named), key=lambda r: (r.arity, r.name))
        return (*plain, *self.valued)

    @functools.cached_property
    def valued(self) -> tuple[Relation, ...]:
        """The relations over objects whose atoms have a number: those that send messages, and then the unary ones."""
        arity = dict(self.signature.quantities)
        tables = self.signature.tables
        seen = (Relation(name, max(arity[name], 1)) for name in self.signature.numbers if name not in tables)
        return tuple(sorted(seen, key=lambda relation: (relation.arity == 1, relation.name)))

    @functools.cached_property
    def unary_quantities(self) -> tuple[str, ...]:
        """The last of `relations`, whose numbers go into the first embeddings."""
        return tuple(name for name, arity in self.valued if arity == 1)

    @functools.cached_property
    def valued_senders(self) -> tuple[Relation, ...]:
        """The last of `senders`, whose numbers go into their messages."""
        return self.senders[self.first_valued - self.num_features :]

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
        return self.relations[self.num_features : self.first_quantity]

    @functools.cached_property
    def first_valued(self) -> int:
        """The first of `relations` whose atoms have a number."""
        return len(self.relations) - len(self.valued)

    @functools.cached_property
    def first_quantity(self) -> int:
        """The first of `relations` that is one of `unary_quantities`."""
        return len(self.relations) - len(self.unary_quantities)

    @functools.cached_property
    def groups(self) -> tuple[Group, ...]:
        """`senders` by arity."""
        groups = []
        for arity in sorted({relation.arity for relation in self.senders}):
            members = tuple(i for i, relation in enumerate(self.senders) if relation.arity == arity)
            names = tuple(self.senders[i].name for i in members)
            valued = tuple(self.num_features + i >= self.first_valued for i in members)
            groups.append(Group(arity=arity, members=members, names=names, valued=valued))
        return tuple(groups)

    @functools.cached_property
    def group_of(self) -> np.ndarray:
        """For each of `relations`, its place in `groups`, or -1 if it sends no messages."""
        places = np.full(len(self.relations), -1, np.int32)
        for number, group in enumerate(self.groups):
            places[np.add(group.members, self.num_features)] = number
        return places

    @functools.cached_property
    def member_of(self) -> np.ndarray:
        """[groups, senders + 1] each sender's place in a group. One that is not in it has the group's size."""
        places = np.zeros((len(self.groups), len(self.senders) + 1), np.int32)
        for row, group in zip(places, self.groups):
            row[:] = len(group.members)
            row[list(group.members)] = range(len(group.members))
        return places

    @functools.cached_property
    def membership(self) -> np.ndarray:
        """[senders, groups] 1 where a relation is in a group."""
        own = self.group_of[self.num_features : self.first_quantity]
        return (own[:, None] == np.arange(len(self.groups))).astype(np.int64)

    @functools.cached_property
    def arities(self) -> np.ndarray:
        """Those of `senders`."""
        return np.array([relation.arity for relation in self.senders], np.int64)

    @functools.cached_property
    def action_arity(self) -> int:
        """The largest of `schemas`."""
        return max((schema.arity for schema in self.schemas), default=0)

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
    def has_vectors(self) -> bool:
        return bool(self.object_feature_width or self.atom_feature_width)

    @property
    def atom_columns(self) -> slice:
        """Where `Graphs.sizes` counts the atoms of each of `senders`."""
        return slice(ROWS.start, ROWS.start + len(self.senders))

    @property
    def needs_actions(self) -> bool:
        return self.score_actions or self.action_atoms


def work(encoding: Encoding, rounds: int) -> np.ndarray:
    """The rough cost of one unit of each entry of `Graphs.sizes`, in atom slots per round."""
    atoms = [relation.arity * (1 + relation.arity) / 3 for relation in encoding.senders]
    return np.array([1 / rounds, 1.5, *atoms, *((2 + schema.arity) / rounds for schema in encoding.schemas)])
