"""What a model computes on one state, round by round, under the names of the state's atoms and objects."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from gnnattn.data import batch as batch_lib
from gnnattn.data import layout as layout_lib
from gnnattn.data import pairs
from gnnattn.data.batch import Atoms, Batch
from gnnattn.data.encoder import encode
from gnnattn.data.graphs import Graphs
from gnnattn.data.state import State
from gnnattn.inference import depth
from gnnattn.models import network, wiring
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.models.weights import Params

__all__ = ["Edge", "Explanation", "Row", "explain"]

_DUMMY = "<none>"  # The object that a state without objects is given.


class Edge(NamedTuple):
    """The way that one message takes.

    Attributes:
      source: in the local scope an atom, such as `state:on(a, b)`, `goal:on(b, a)` or `value:toll(a, b) = 3`;
        otherwise the sending object.
      slot: the receiver's place in the atom, from 0. None for a nullary atom, and if the source is an object.
    """

    receiver: str
    source: str
    slot: int | None


class Row(NamedTuple):
    """One attention weight. Rounds and heads count from 0; without attention, `head` and `weight` are None."""

    round: int
    head: int | None
    receiver: str
    source: str
    slot: int | None
    weight: float | None


@dataclasses.dataclass(frozen=True, eq=False)
class Explanation:
    """The L rounds of a model on a state with N objects and E messages a round. The arrays are read-only.

    Attributes:
      value: the state's value, as `predict` gives it.
      objects: [N] their names. Under the pair encoding they are pairs, such as `(a, b)`.
      features: [N] what sets each object's first embedding: its numbers, and its unary atoms if those are features.
      edges: [E] where each message goes and what it comes from, grouped by receiver.
      embeddings: [L, N, k] after each round.
      messages: [L, E, k] before any key or value projection. With a processor, the state of the message's atom.
      attention: [L, E, H] the normaliser's weights, or None without attention. Under an aggregation of yours H is 1,
        and a weight is the message's share of the aggregate's gradient.
    """

    value: float
    objects: tuple[str, ...]
    features: tuple[tuple[str, ...], ...] = dataclasses.field(repr=False)
    edges: tuple[Edge, ...] = dataclasses.field(repr=False)
    embeddings: np.ndarray = dataclasses.field(repr=False)
    messages: np.ndarray = dataclasses.field(repr=False)
    attention: np.ndarray | None = dataclasses.field(repr=False)

    @property
    def rounds(self) -> int:
        """L, how many rounds the network ran."""
        return len(self.embeddings)

    def rows(self) -> Iterator[Row]:
        """A table with a row for each round, head and edge."""
        for i in range(self.rounds):
            if self.attention is None:
                yield from (Row(i, None, *edge, None) for edge in self.edges)
                continue
            for head, weights in enumerate(self.attention[i].T.tolist()):
                yield from (Row(i, head, *edge, weight) for edge, weight in zip(self.edges, weights))


def explain(model: Model, state: State, *, seed: int = 0, rounds: int | None = None) -> Explanation:
    """Runs a model on one state, and keeps every round's work.

    Args:
      model: any model; it runs on JAX.
      state: a state of the model's domain.
      seed: fixes the noise, as it does in `predict`.
      rounds: how many rounds to run; by default as many as a search on the state's task does.
    """
    model = model.with_rounds(depth.rounds_for_state(model, state) if rounds is None else rounds)
    config = model.config
    graphs = encode(model.encoding, [state])
    batch = batch_lib.pack(graphs, np.zeros(1, np.int64), layout_lib.tight(model.encoding, graphs))
    batch = _by_relation(batch)
    outputs, receivers, senders = jax.device_get(_run(config, dict(model.params), batch, np.uint32(seed % 2**32)))
    trace = outputs.trace
    names = _Names(batch, graphs, state)
    n = batch.layout.objects

    if config.scope == "dense":
        listens = np.full((n, n), config.dense_relations != "mask")
        listens[receivers, senders] |= receivers != senders
        receivers, senders = listens.nonzero()
        messages = trace.messages[:, senders]
        attention = trace.attention[:, 0][:, receivers, senders]
        kept = np.arange(len(receivers))
    else:
        kept = receivers.argsort(kind="stable")[: (receivers < n).sum()]  # Repeated neighbours go to the spare row.
        messages = trace.messages[:, kept]
        attention = None if trace.attention is None else trace.attention[:, kept]
    sources = names.slots() if config.scope == "local" else [(names.objects[w], None) for w in senders]
    embeddings = trace.embeddings[:, :n]
    for array in (embeddings, messages, attention):
        if array is not None:
            array.flags.writeable = False
    return Explanation(
        value=float(outputs.values[0]),
        objects=tuple(names.objects[:n]),
        features=names.features(),
        edges=tuple(Edge(names.objects[receivers[e]], *sources[e]) for e in kept),
        embeddings=embeddings,
        messages=messages,
        attention=attention,
    )


def _by_relation(batch: Batch) -> Batch:
    orders = [atoms.relation.argsort(kind="stable") for atoms in batch.atoms]
    return batch.replace(
        atoms=tuple(Atoms(*(array[order] for array in atoms)) for atoms, order in zip(batch.atoms, orders)),
        atom_features=tuple(vectors[order] for vectors, order in zip(batch.atom_features, orders)),
    )


@functools.partial(jax.jit, static_argnums=0)
def _run(config: Config, params: Params, batch: Batch, seed: jax.Array) -> tuple[network.Outputs, jax.Array, jax.Array]:
    noise = network.draw_noise(config, jax.random.key(seed), batch) if config.noise else None
    wires = wiring.wire(config, batch)
    return network.forward(config, params, batch, noise, trace=True), wires.receivers, wires.senders


class _Names:
    """The names of the rows of a batch that holds one state and no padding. `objects` ends with the spare row's."""

    def __init__(self, batch: Batch, graphs: Graphs, state: State) -> None:
        self._batch = batch
        self._encoding = batch.layout.encoding
        signature = self._encoding.signature
        nullary = {("action", action.name) for action in signature.actions if not action.arity}
        nullary |= {("predicate", name) for name, arity in signature.predicates if not arity}
        self._nullary = {name for name, _ in self._encoding.relations if _symbol(name) in nullary}
        self._nullary |= {name for name, arity in signature.quantities if not arity}
        relations = self._encoding.relations
        valued = dict(self._encoding.valued)
        self._values = {
            (relations[r].name, *row[: relations[r].arity]): value
            for (r, *row), value in zip(graphs.rows.tolist(), graphs.numbers[:, 0].tolist())
            if relations[r].name in valued
        }
        self._atoms = [
            (self._encoding.senders[relation].name, row)
            for atoms in batch.atoms
            for relation, row in zip(atoms.relation.tolist(), atoms.arguments.tolist())
        ]
        self._plain = state.instance.objects or (_DUMMY,)
        self._ends = self._pairs()
        rows = range(batch.layout.objects)
        self.objects = [*(self._pair_name(i) if self._encoding.pairs else self._plain[i] for i in rows), ""]

    def _pairs(self) -> dict[int, tuple[int, int]]:
        """The two objects of each pair. (o, o) has the number o, and the atoms give away all the others."""
        ends = {o: (o, o) for o in range(len(self._plain))}
        if self._encoding.pairs:
            for name, row in self._atoms:
                if name != pairs.TRIANGLE:
                    arguments = row[:: math.isqrt(len(row)) + 1]
                    ends.update(zip(row, ((a, b) for a in arguments for b in arguments)))
            for ab, bc, ac in (row for name, row in self._atoms if name == pairs.TRIANGLE):
                ends[ac] = ends[ab][0], ends[bc][1]
        return ends

    def _pair_name(self, pair: int) -> str:
        return f"({', '.join(self._plain[o] for o in self._ends[pair])})"

    def _atom(self, relation: str, row: list[int]) -> str:
        value = self._values.get((relation, *row))
        if relation == pairs.TRIANGLE:
            row = [*self._ends[row[0]], self._ends[row[1]][1]]
        elif self._encoding.pairs:
            row = row[:: math.isqrt(len(row)) + 1]
        atom = f"{relation}({'' if relation in self._nullary else ', '.join(self._plain[o] for o in row)})"
        return atom if value is None else f"{atom} = {value:g}"

    def slots(self) -> list[tuple[str, int | None]]:
        """The atom and the slot of each entry of `Batch.arguments`."""
        named = [(self._atom(name, row), name in self._nullary, len(row)) for name, row in self._atoms]
        return [(atom, None if nullary else j) for atom, nullary, arity in named for j in range(arity)]

    def features(self) -> tuple[tuple[str, ...], ...]:
        encoding = self._encoding
        batch = self._batch
        names = [*(name for name, _ in encoding.relations[: encoding.num_features]), *encoding.unary_quantities]
        held = np.column_stack([batch.features, batch.object_numbers.any(axis=-1)])[:-1]
        return tuple(tuple(self._atom(names[r], [o]) for r in np.flatnonzero(marks)) for o, marks in enumerate(held))


def _symbol(relation: str) -> tuple[str, str]:
    """What a relation stands for. A type, an action and a predicate may all have the same name."""
    kind, _, name = relation.partition(":")
    return "predicate" if kind.endswith(("state", "goal", "achieved", "pending")) else kind, name
