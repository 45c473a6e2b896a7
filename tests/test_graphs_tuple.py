"""Interchange with jraph."""

import dataclasses

import jraph
import numpy as np
import pytest
from reference_worlds import World, random_signature, random_worlds, untyped, with_functions, with_values

from gnnattn.data.graphs_tuple import from_graphs_tuple, graph_labels, to_graphs_tuple
from gnnattn.data.signature import Signature
from gnnattn.runtime.errors import InputError

LABELS = {"node_labels": ["young", "tall"], "edge_labels": ["parent", "friend"]}  # Neither is sorted.
FAMILY = jraph.GraphsTuple(
    nodes=np.array([[1, 1], [0, 0], [0, 1]]),
    edges=np.array([0, 1, 1, 0]),
    senders=np.array([1, 2, 0, 1]),
    receivers=np.array([0, 2, 2, 0]),
    globals=None,
    n_node=np.array([3]),
    n_edge=np.array([4]),
)
UNARY = [("young", "0"), ("tall", "0"), ("tall", "2")]
BINARY = [("parent", "1", "0"), ("friend", "2", "2"), ("friend", "0", "2")]


def content(state):
    """All of a state but the names of objects that are no constants."""
    instance = state.instance
    tables = np.concatenate([instance.static, state.atoms]), instance.goal, instance.negative_goal
    constants = [name if name in state.signature.constants else None for name in instance.objects]
    valued = [sorted(zip(rows.tolist(), np.float32(values))) for rows, values in (instance.numbers, state.numbers)]
    actions = state.actions.tolist(), [] if state.action_numbers is None else np.float32(state.action_numbers).tolist()
    return [sorted(table.tolist()) for table in tables], valued, actions, instance.types, constants


@pytest.mark.parametrize("seed", range(8))
def test_a_round_trip_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    signature = with_functions(random_signature(rng), flow=3) if seed % 2 else random_signature(rng)
    worlds = [World({}), *random_worlds(rng, signature), World({})]
    states = [(with_values(rng, signature, world) if seed % 2 else world).state(signature) for world in worlds]
    graphs, expected = to_graphs_tuple(states), [content(state) for state in states]
    assert [content(state) for state in from_graphs_tuple(graphs, signature)] == expected
    padded = jraph.pad_with_graphs(graphs, len(graphs.nodes) + 3, len(graphs.edges) + seed, len(states) + 1 + seed % 3)
    assert [content(state) for state in from_graphs_tuple(padded, signature, padded=True)] == expected
    assert [content(from_graphs_tuple(one, signature)[0]) for one in jraph.unbatch_np(graphs)] == expected


def test_the_graph_of_a_small_state():
    signature = Signature.of({"between": 3, "on": 2, "clear": 1, "free": 0})
    world = untyped("ab", [("on", "a", "b"), ("between", "b", "a", "b")], goal=[("clear", "b"), ("free",)])
    graphs, (nodes, edges) = to_graphs_tuple([world.state(signature)]), graph_labels(signature)
    assert [(node, nodes[column]) for node, column in np.argwhere(graphs.nodes)] == [
        (1, "goal:clear"),
        (2, "between"),
        (3, "goal:free"),
    ]
    actual = zip(graphs.senders, graphs.receivers, (edges[column] for column in graphs.edges.argmax(axis=1)))
    assert list(actual) == [(0, 1, "on"), (2, 1, "between#0"), (2, 0, "between#1"), (2, 1, "between#2")]


@pytest.mark.parametrize(
    "edges", [FAMILY.edges, FAMILY.edges[:, None], np.eye(2)[FAMILY.edges]], ids=["integers", "column", "one-hot"]
)
def test_a_multi_relational_graph_alone_batched_and_padded(edges):
    graph = FAMILY._replace(edges=edges)
    (state,) = from_graphs_tuple(graph, **LABELS)
    assert state.signature.predicates == (("friend", 2), ("parent", 2), ("tall", 1), ("young", 1))
    expected = content(untyped("012", UNARY + BINARY).state(state.signature))
    assert content(state) == expected
    padded = jraph.pad_with_graphs(jraph.batch_np([graph, graph]), 9, 12, 5)
    assert [content(state) for state in from_graphs_tuple(padded, padded=True, **LABELS)] == [expected] * 2


def test_columns_of_values_become_functions():
    graph = FAMILY._replace(nodes=np.array([[1, 0.0], [0, np.nan], [0, -2.5]]), edges=np.array([3, 0, 7, 9]))
    graph = graph._replace(receivers=np.array([0, 2, 2, 2]))
    (state,) = from_graphs_tuple(graph, node_labels=["young", "value:debt"], edge_labels=["value:toll"])
    assert state.signature == Signature.of({"young": 1}, functions={"debt": 1, "toll": 2})
    tolls = {("toll", a, b): toll for a, b, toll in zip("1201", "0222", [3, 0, 7, 9])}
    world = dataclasses.replace(
        untyped("012", [("young", "0")]), values={("debt", "0"): 0, ("debt", "2"): -2.5, **tolls}
    )
    assert content(state) == content(world.state(state.signature))


def test_other_forms_of_features():
    signature = Signature.of({"young": 1, "tall": 1, "parent": 2, "friend": 2, "unused": 3})
    bare = FAMILY._replace(nodes=None, edges=None)
    (state,) = from_graphs_tuple(bare, signature, edge_labels=["goal:friend"])
    assert content(state) == content(untyped("012", goal=[("friend", *rest) for _, *rest in BINARY]).state(signature))
    classes = FAMILY._replace(nodes=np.array([1, 0, 1]), edges=np.array([[1, 1], [0, 1], [0, 1], [1, 0]]))
    atoms = [("tall", "0"), ("young", "1"), ("tall", "2"), ("friend", "1", "0"), *BINARY]
    assert content(from_graphs_tuple(classes, signature, **LABELS)[0]) == content(
        untyped("012", atoms).state(signature)
    )


@pytest.mark.parametrize(
    ("fields", "arguments", "reason"),
    [
        ({}, {"node_labels": None, "edge_labels": None}, "needs edge_labels"),
        ({}, {"edge_labels": "ab"}, "edge_labels: expected a list of distinct names"),
        ({}, {"edge_labels": ["tall", "friend"]}, "tall is both"),
        ({}, {"signature": Signature.of({"young": 1, "tall": 2})}, "no node label tall"),
        ({}, {"node_labels": None}, "nodes has 2 columns, but there are 0 node labels"),
        ({"edges": None}, {}, "edges is None, but there are 2"),
        ({"edges": np.array([0, 1, 2, 0])}, {}, "edges: 2 is not the number of one of the 2"),
        ({"edges": np.zeros((4, 2))}, {}, "edge 0 has no label; if it is padding, pass padded=True"),
        ({"edges": {"type": FAMILY.edges}}, {}, "edges: expected one array"),
        ({"nodes": np.full((3, 2), 0.5)}, {}, "must be 0 or 1"),
        ({"nodes": np.zeros((2, 2))}, {}, r"nodes: .* shape \[3\] or \[3, 2\]"),
        ({"senders": np.array([1, 2, 0, 3])}, {}, "graph 0: an edge has an end outside"),
        ({"n_node": np.array([1, 2]), "n_edge": np.array([0, 4])}, {}, "graph 1: an edge has an end outside"),
        ({"senders": np.array([1.0, 2, 0, 1])}, {}, "senders: expected a vector of integers"),
        ({}, {"edge_labels": ["parent", "value:toll"]}, r"edges: with values, .* shape \[4, 2\]"),
        ({}, {"edge_labels": ["parent", "value:toll?"]}, "needs the column value:toll too"),
        ({}, {"edge_labels": ["value:toll"]}, "graph 0: function toll: a term is given twice"),
        ({"edges": np.full(4, np.inf)}, {"edge_labels": ["value:toll"]}, "toll: expected a finite number"),
        ({"n_edge": np.array([3])}, {}, "n_edge counts 3 edges, for 4 senders"),
        ({"n_edge": np.array([2, 2])}, {}, "n_node counts 1 graphs"),
    ],
)
def test_a_bad_graph_is_refused(fields, arguments, reason):
    with pytest.raises(InputError, match=reason):
        from_graphs_tuple(FAMILY._replace(**fields), **{**LABELS, **arguments})


def test_broken_atom_nodes_and_constants_are_refused():
    signature = dataclasses.replace(Signature.of({"between": 3}), constants=("a",))
    graphs = to_graphs_tuple([untyped("ab", [("between", "a", "b", "a")]).state(signature)])
    for fields, reason in [
        ({"edges": graphs.edges[[0, 0, 2]]}, "one edge for each of its 3 slots"),
        ({"senders": np.array([2, 2, 1])}, "an edge between#2 leaves node 1"),
        ({"receivers": np.array([0, 1, 2])}, "cannot be an argument"),
        ({"nodes": graphs.nodes[[0, 0, 2]]}, "constant:a must mark one node"),
    ]:
        with pytest.raises(InputError, match=f"graph 0: .*{reason}"):
            from_graphs_tuple(graphs._replace(**fields), signature)


def test_what_is_no_batch_is_refused():
    with pytest.raises(InputError, match="got list; jraph.batch"):
        from_graphs_tuple([FAMILY], **LABELS)
    with pytest.raises(InputError, match="one or more states"):
        to_graphs_tuple([])
    with pytest.raises(InputError, match="state 1 has another signature"):
        to_graphs_tuple([untyped("a").state(Signature.of({name: 1})) for name in "pq"])
