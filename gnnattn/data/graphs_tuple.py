"""States to and from jraph's `GraphsTuple`, whose nodes and edges carry labels.

An object is a node, a unary atom is a label on it, and a binary atom p(a, b) is an edge from a to b labelled `p`. Any
other atom is a node of its own, labelled `p`, with an edge labelled `p#j` to its argument j. Goals do the same under
`goal:p` and `not-goal:p`, and each applicable action is a node labelled `action:name`. Objects also carry
`type:name` and `constant:name`.

A function f is like a predicate with the label `value:f?`, and the column `value:f` of the same row has its value. So
it is with every other quantity. An action's node has its numbers in `action cost`, `action margin 0` and so on.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jraph
import numpy as np

from gnnattn.data import magnitudes
from gnnattn.data.signature import Signature
from gnnattn.data.state import State
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.quantities import VALUE
from gnnattn.runtime.errors import InputError

__all__ = ["from_graphs_tuple", "graph_labels", "to_graphs_tuple"]

_FACTS = ("", "goal:", "not-goal:")
_ACTION = "action:"
_TYPE = "type:"
_CONSTANT = "constant:"
_VALUED, _NUMBER = "?", "="  # A row is a valued atom; and the column that has a number.


class _Label(NamedTuple):
    """A symbol of some kind, or on an edge from an atom's own node, one of its slots."""

    kind: str
    name: str
    arity: int
    slot: int | None = None

    def __str__(self) -> str:
        symbol = {_VALUED: f"{self.name}?", _NUMBER: self.name}.get(self.kind, self.kind + self.name)
        return symbol + ("" if self.slot is None else f"#{self.slot}")

    @property
    def has_node(self) -> bool:
        return self.kind == _ACTION or self.arity not in (1, 2)


class _Atom(NamedTuple):
    """`numbers` has a valued atom's or an action's, by column."""

    label: _Label
    arguments: list[int]
    numbers: Mapping[_Label, float] = {}


def _action_columns(signature: Signature) -> list[_Label]:
    margins = max((action.margins for action in signature.actions), default=0)
    names = ["cost", *(f"margin {i}" for i in range(margins))] if margins or signature.cost_functions else []
    return [_Label(_NUMBER, f"action {name}", 1) for name in names]


def _labels(signature: Signature) -> tuple[list[_Label], list[_Label]]:
    symbols = [_Label(kind, name, arity) for kind in _FACTS for name, arity in signature.predicates]
    symbols += [_Label(_TYPE, name, 1) for name in signature.types]
    symbols += [_Label(_CONSTANT, name, 1) for name in signature.constants]
    symbols += [_Label(_ACTION, action.name, action.arity) for action in signature.actions]
    symbols += [_Label(_VALUED, name, arity) for name, arity in signature.quantities]
    edges = [symbol for symbol in symbols if symbol.arity == 2 and not symbol.has_node]
    slots = [symbol._replace(slot=j) for symbol in symbols if symbol.has_node for j in range(symbol.arity)]
    nodes = [symbol for symbol in symbols if symbol.arity == 1 or symbol.has_node]
    on_nodes, on_edges = ([x._replace(kind=_NUMBER) for x in group if x.kind == _VALUED] for group in (nodes, edges))
    return nodes + on_nodes + _action_columns(signature), edges + slots + on_edges


def graph_labels(signature: Signature) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The meaning of each column of `nodes`, and of `edges`, in what `to_graphs_tuple` returns."""
    nodes, edges = _labels(signature)
    return tuple(map(str, nodes)), tuple(map(str, edges))


def to_graphs_tuple(states: Sequence[State]) -> jraph.GraphsTuple:
    """One graph for each state, whose `nodes` and `edges` have the labels and numbers that `graph_labels` names.

    A graph's first nodes are the state's objects, in order. Only their names are lost, apart from the constants',
    and numbers are rounded to float32.
    """
    if isinstance(states, State) or not len(states):
        raise InputError("to_graphs_tuple needs a list of one or more states")
    node_labels, edge_labels = _labels(states[0].signature)
    node_column, edge_column = ({label: i for i, label in enumerate(group)} for group in (node_labels, edge_labels))
    node_cells: list[tuple[int, int, float]] = []
    edge_cells: list[tuple[int, int, float]] = []
    edges: list[tuple[int, int]] = []

    def add_edge(sender: int, receiver: int, cells: Mapping[_Label, float]) -> None:
        edge_cells.extend((len(edges), edge_column[label], value) for label, value in cells.items())
        edges.append((sender, receiver))

    ends = [(0, 0)]
    for i, state in enumerate(states):
        if state.signature != states[0].signature and _labels(state.signature) != (node_labels, edge_labels):
            raise InputError(f"state {i} has another signature than state 0, so they cannot share a GraphsTuple")
        first = ends[-1][0]
        free = first + len(state.instance.objects)
        for label, arguments, numbers in _atoms(state):
            nodes = [first + o for o in arguments]
            cells = {label: 1.0, **numbers}
            if label.has_node:
                node_cells += [(free, node_column[column], value) for column, value in cells.items()]
                for j, node in enumerate(nodes):
                    add_edge(free, node, {label._replace(slot=j): 1.0})
                free += 1
            elif label.arity == 1:
                node_cells += [(nodes[0], node_column[column], value) for column, value in cells.items()]
            else:
                add_edge(nodes[0], nodes[1], cells)
        ends.append((free, len(edges)))
    senders, receivers = np.array(edges, np.int32).reshape(-1, 2).T
    n_node, n_edge = np.diff(ends, axis=0).astype(np.int32).T
    return jraph.GraphsTuple(
        nodes=_matrix(node_cells, ends[-1][0], len(node_labels)),
        edges=_matrix(edge_cells, len(edges), len(edge_labels)),
        receivers=receivers,
        senders=senders,
        globals=None,
        n_node=n_node,
        n_edge=n_edge,
    )


def _matrix(cells: Sequence[tuple[int, int, float]], *shape: int) -> np.ndarray:
    matrix = np.zeros(shape, np.float32)
    (rows, columns, values) = np.array(cells).reshape(-1, 3).T
    matrix[rows.astype(np.int64), columns.astype(np.int64)] = values.clip(-magnitudes.LIMIT, magnitudes.LIMIT)
    return matrix


def _atoms(state: State) -> Iterator[_Atom]:
    signature = state.signature
    instance = state.instance
    tables = ("", instance.static), ("", state.atoms), *zip(_FACTS[1:], (instance.goal, instance.negative_goal))
    for kind, table in tables:
        for symbol, *arguments in table.tolist():
            name, arity = signature.predicates[symbol]
            yield _Atom(_Label(kind, name, arity), arguments[:arity])
    columns = _action_columns(signature)
    for (schema, *arguments), numbers in zip(state.actions.tolist(), state.action_table(len(columns)).tolist()):
        name, arity = signature.actions[schema][:2]
        yield _Atom(_Label(_ACTION, name, arity), arguments[:arity], dict(zip(columns, numbers)))
    for valued in (instance.numbers, state.numbers) if signature.quantities else ():
        for (quantity, *arguments), value in zip(valued.rows.tolist(), valued.values.tolist()):
            name, arity = signature.quantities[quantity]
            yield _Atom(_Label(_VALUED, name, arity), arguments[:arity], {_Label(_NUMBER, name, arity): value})
    for o, (name, types) in enumerate(zip(instance.objects, instance.types)):
        yield from (_Atom(_Label(_TYPE, kind, 1), [o]) for kind in types if kind in signature.types)
        if name in signature.constants:
            yield _Atom(_Label(_CONSTANT, name, 1), [o])


def from_graphs_tuple(
    graphs: jraph.GraphsTuple,
    signature: Signature | None = None,
    *,
    node_labels: Sequence[str] | None = None,
    edge_labels: Sequence[str] | None = None,
    padded: bool = False,
) -> list[State]:
    """One state for each graph. Objects are named `0`, `1` and so on within their graph; `globals` is not read.

    `nodes` and `edges` each hold an integer label a row, or a 0 or 1 for each label. `nodes` may be None, and so may
    `edges` if there is one edge label. Parallel edges with the same label are one atom.

    A column named `value:f` holds the values of a function f, with NaN where there is none.

    Args:
      signature: the states' signature. By default it has a unary predicate for each node label and a binary one for
        each edge label, and a function for each column of values.
      node_labels: what each integer or column of `nodes` stands for: a unary predicate, or any of `graph_labels`.
      edge_labels: the same for `edges`. If neither is given, both are as `to_graphs_tuple` writes them.
      padded: drop the graphs that `jraph.pad_with_graphs` added.
    """
    if node_labels is None and edge_labels is None:
        if signature is None:
            raise InputError("from_graphs_tuple needs edge_labels, or the signature that to_graphs_tuple's states had")
        node_labels, edge_labels = graph_labels(signature)
    node_labels = _names("node_labels", node_labels)
    edge_labels = _names("edge_labels", edge_labels)
    if signature is None:
        if both := set(node_labels) & set(edge_labels):
            raise InputError(f"{min(both)} is both a node label and an edge label")
        signature = _signature({**dict.fromkeys(node_labels, 1), **dict.fromkeys(edge_labels, 2)})
    known_nodes, known_edges = _labels(signature)
    on_nodes = _resolve("node", node_labels, known_nodes)
    on_edges = _resolve("edge", edge_labels, known_edges)

    node_starts, edge_starts, ends = _structure(graphs)
    count = len(node_starts) - 1
    if padded:  # jraph adds one graph with all the padding nodes, then empty ones.
        count = int(np.flatnonzero(np.diff(node_starts)).max(initial=0))
    nodes = _features("node", graphs.nodes, node_starts[-1], node_starts[count], on_nodes)
    edges = _features("edge", graphs.edges, edge_starts[-1], edge_starts[count], on_edges)
    if not (labelled := edges.marks.any(axis=1)).all():
        raise InputError(f"edge {labelled.argmin()} has no label; if it is padding, pass padded=True")

    states = []
    for i in range(count):
        own_nodes = slice(*node_starts[i : i + 2])
        own_edges = slice(*edge_starts[i : i + 2])
        own_ends = ends[own_edges] - node_starts[i]
        num_nodes = int(node_starts[i + 1] - node_starts[i])
        if ((own_ends < 0) | (own_ends >= num_nodes)).any():
            raise InputError(f"graph {i}: an edge has an end outside the graph's own nodes")
        marks = nodes.atoms(own_nodes, [[node] for node in range(num_nodes)])
        links = edges.atoms(own_edges, own_ends.tolist())
        try:
            states.append(_state(signature, *_read_atoms(num_nodes, marks, links)))
        except InputError as error:
            raise InputError(f"graph {i}: {error}") from None
    return states


def _names(argument: str, given: Sequence[str] | None) -> list[str]:
    names = [] if given is None else list(given)
    if isinstance(given, str) or len(set(names)) < len(names):
        raise InputError(f"{argument}: expected a list of distinct names, got {given!r}")
    return names


def _signature(arities: Mapping[str, int]) -> Signature:
    predicates = {name: arity for name, arity in arities.items() if not str(name).startswith(VALUE)}
    functions = {name.removeprefix(VALUE).removesuffix("?"): arities[name] for name in arities.keys() - predicates}
    return Signature.of(predicates, functions=functions)


def _resolve(part: str, names: Sequence[str], known: Sequence[_Label]) -> list[_Label]:
    by_name = {str(label): label for label in known}
    if unknown := [name for name in names if name not in by_name]:
        raise InputError(f"the signature has no {part} label {unknown[0]}; it has: {', '.join(by_name) or 'none'}")
    return [by_name[name] for name in names]


def _structure(graphs: jraph.GraphsTuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each graph's nodes and edges start, and [E, 2] the edges' senders and receivers."""
    if not isinstance(graphs, jraph.GraphsTuple):
        raise InputError(f"expected a jraph.GraphsTuple, got {type(graphs).__name__}; jraph.batch joins several")
    arrays = []
    for field in ("n_node", "n_edge", "senders", "receivers"):
        array = np.asarray(() if getattr(graphs, field) is None else getattr(graphs, field))
        if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.min() < 0)):
            raise InputError(f"{field}: expected a vector of integers that are not negative")
        arrays.append(array.astype(np.int64))
    n_node, n_edge, senders, receivers = arrays
    if len(n_node) != len(n_edge):
        raise InputError(f"n_node counts {len(n_node)} graphs, and n_edge {len(n_edge)}")
    if not len(senders) == len(receivers) == n_edge.sum():
        raise InputError(
            f"n_edge counts {n_edge.sum()} edges, for {len(senders)} senders and {len(receivers)} receivers"
        )
    return rows_lib.offsets(n_node), rows_lib.offsets(n_edge), np.column_stack([senders, receivers])


class _Features(NamedTuple):
    """Which of `labels` each node or edge has, and the columns of numbers."""

    labels: list[_Label]
    marks: np.ndarray
    numbers: dict[_Label, np.ndarray]

    def atoms(self, rows: slice, nodes: Sequence[list[int]]) -> list[_Atom]:
        """One for each label of each of some rows, given the nodes of each."""
        return [
            _Atom(self.labels[column], nodes[row], {x: own[rows.start + row] for x, own in self.numbers.items()})
            for row, column in np.argwhere(self.marks[rows]).tolist()
        ]


def _features(part: str, features: Any, total: int, real: int, columns: Sequence[_Label]) -> _Features:
    """Those of the first `real` of `total` rows."""
    is_number = np.array([column.kind == _NUMBER for column in columns], bool)
    labels = [column for column in columns if column.kind != _NUMBER]
    numbers = {}
    if is_number.any():
        array = np.asarray(features)
        array = array[:, None] if array.ndim == 1 else array
        if array.shape != (total, len(columns)) or array.dtype.kind not in "biuf":
            raise InputError(
                f"{part}s: with values, expected one array of numbers with shape [{total}, {len(columns)}]"
            )
        numbers = {columns[i]: array[:real, i].astype(np.float64) for i in np.flatnonzero(is_number).tolist()}
        features = array[:, ~is_number]
    for label in labels:
        if label.kind == _VALUED and label.slot is None and label._replace(kind=_NUMBER) not in numbers:
            raise InputError(f"the {part} label {label} needs the column {label.name} too")
    marks = [_marks(part, features, total, real, len(labels))]
    for column, values in numbers.items():
        if (label := column._replace(kind=_VALUED)) not in labels and not column.name.startswith("action "):
            labels.append(label)
            marks.append(~np.isnan(values[:, None]))
    return _Features(labels, np.column_stack(marks), numbers)


def _marks(part: str, features: Any, total: int, real: int, width: int) -> np.ndarray:
    """[real, width] which labels each of the first `real` of `total` rows has."""
    if features is None:
        if real and (width != 1 if part == "edge" else width):
            raise InputError(f"{part}s is None, but there are {width} {part} labels")
        return np.ones((real, width), bool)
    array = np.asarray(features)
    if array.ndim not in (1, 2) or len(array) != total or array.dtype.kind not in "biuf":
        raise InputError(f"{part}s: expected one array of numbers with shape [{total}] or [{total}, {width}]")
    array = array[:real]
    if array.shape[1:] == (width,):
        if not np.isin(array, (0, 1)).all():
            raise InputError(f"{part}s: every feature must be 0 or 1, as an atom is true or false")
        return array.astype(bool)
    if array.shape[1:] not in ((), (1,)):
        raise InputError(f"{part}s has {array.shape[1]} columns, but there are {width} {part} labels")
    marks = array.reshape(-1, 1) == np.arange(width)
    if not marks.any(axis=1).all():
        wrong = array.ravel()[marks.any(axis=1).argmin()]
        raise InputError(f"{part}s: {wrong} is not the number of one of the {width} {part} labels")
    return marks


def _read_atoms(num_nodes: int, marks: Sequence[_Atom], links: Sequence[_Atom]) -> tuple[int, list[_Atom]]:
    """The number of objects in one graph, and its atoms over them."""
    owners = {mark.arguments[0]: mark for mark in marks if mark.label.has_node}
    number = {node: o for o, node in enumerate(node for node in range(num_nodes) if node not in owners)}
    slots: dict[int, list[tuple[int, int]]] = {node: [] for node in owners}
    atoms = [mark for mark in marks if owners.get(mark.arguments[0]) is not mark]
    for link in links:
        label = link.label
        (sender, receiver) = link.arguments
        if label.slot is None:
            atoms.append(link)
        elif sender in owners and owners[sender].label == label._replace(slot=None):
            slots[sender].append((label.slot, receiver))
        else:
            raise InputError(f"an edge {label} leaves node {sender}, which has no label {label._replace(slot=None)}")
    for node, (label, _, numbers) in owners.items():
        if sorted(j for j, _ in slots[node]) != list(range(label.arity)):
            raise InputError(
                f"node {node} is an atom of {label}, and needs one edge for each of its {label.arity} slots"
            )
        atoms.append(_Atom(label, [argument for _, argument in sorted(slots[node])], numbers))
    if misused := [(node, label) for label, nodes, _ in atoms for node in nodes if node in owners]:
        node, label = misused[0]
        raise InputError(f"node {node} is an atom of {owners[node].label}, so it cannot be an argument of {label}")
    return len(number), [atom._replace(arguments=[number[node] for node in atom.arguments]) for atom in atoms]


def _state(signature: Signature, num_objects: int, atoms: Sequence[_Atom]) -> State:
    facts: dict[str, dict[str, list[list[int]]]] = {kind: {} for kind in _FACTS}
    names = [str(o) for o in range(num_objects)]
    schemas = [action.name for action in signature.actions]
    types: list[tuple[str, ...]] = [()] * num_objects
    values: dict[str, tuple[list[list[int]], list[float]]] = {}
    actions = []
    action_numbers = []
    columns = _action_columns(signature)
    for label, arguments, numbers in atoms:
        if label.kind == _TYPE:
            types[arguments[0]] += (label.name,)
        elif label.kind == _CONSTANT:
            if label.name in names or names[arguments[0]] in signature.constants:
                raise InputError(f"{label} must mark one node, which is no other constant")
            names[arguments[0]] = label.name
        elif label.kind == _ACTION:
            actions.append([schemas.index(label.name), *arguments])
            if not np.isfinite(own := [numbers.get(column, np.nan) for column in columns]).all():
                raise InputError(f"{label} needs a finite number in the columns {', '.join(map(str, columns))}")
            action_numbers.append(own)
        elif label.kind == _VALUED:
            terms, given = values.setdefault(label.name, ([], []))
            terms.append(arguments)
            given.append(numbers[label._replace(kind=_NUMBER)])
        else:
            facts[label.kind].setdefault(label.name, []).append(arguments)
    state = State.from_arrays(signature, num_objects, *facts.values(), values=values)
    instance = dataclasses.replace(state.instance, objects=tuple(names), types=tuple(types))
    width = 1 + max([1, *(action.arity for action in signature.actions)])
    table = np.reshape(action_numbers, (-1, len(columns))) if columns else None
    return dataclasses.replace(state, instance=instance, actions=rows_lib.table(actions, width), action_numbers=table)
