"""States from plain objects and arrays, and the atoms that reach the network from them."""

import collections
import dataclasses
import itertools

import numpy as np
import pytest
from reference import Graph
from reference_cases import padded, tiny
from reference_worlds import World, random_signature, random_worlds

from gnnattn.data import batch as batch_lib
from gnnattn.data import layout as layout_lib
from gnnattn.data.encoder import encode
from gnnattn.data.signature import Signature
from gnnattn.data.state import State
from gnnattn.runtime.errors import InputError

BLOCKS = Signature.of({"on": 2, "clear": 1, "free": 0}, types=["block"])


def atoms_in(batch, state):
    """One state's atoms in a batch, features included, with its own numbering of objects."""
    encoding, atoms = batch.layout.encoding, []
    for table in batch.atoms:
        assert (batch.state[table.arguments] == batch.state[table.arguments[:, :1]]).all()
        for relation, row in zip(table.relation, table.arguments):
            if batch.state[row[0]] == state:
                atoms.append((encoding.senders[relation].name, *batch.rank[row].tolist()))
    marks = np.argwhere(batch.features[batch.state == state]).tolist()
    return collections.Counter(atoms + [(encoding.relations[r].name, o) for o, r in marks])


@pytest.mark.parametrize(
    ("goal", "unary", "seed"), list(itertools.product(["copy", "split"], ["messages", "features"], range(5)))
)
def test_a_batch_holds_exactly_the_atoms_of_its_states(goal, unary, seed):
    rng, config = np.random.default_rng(seed), tiny(goal=goal, unary=unary, action_atoms=bool(seed % 2))
    signature = random_signature(rng)
    worlds, encoding = random_worlds(rng, signature), config.encoding(signature)
    states = [world.state(signature) for world in worlds]

    # A second state of the first problem, without the atoms that are not static, shares its instance.
    worlds.insert(1, dataclasses.replace(worlds[0], atoms=static_atoms(states[0]), actions=()))
    states.insert(1, dataclasses.replace(states[0], atoms=states[0].atoms[:0], actions=states[0].actions[:0]))

    graphs, chosen = encode(encoding, states), rng.permutation(len(states))
    batch = batch_lib.pack(graphs, chosen, padded(layout_lib.tight(encoding, graphs), 3))
    for i, index in enumerate(chosen):
        graph = Graph(config, signature, worlds[index])
        atoms = graph.atoms + [(p, (o,)) for p, o in graph.features]
        assert atoms_in(batch, i) == collections.Counter((p, *map(graph.nodes.index, args)) for p, args in atoms)


def static_atoms(state):
    names, rows = state.instance.objects, state.instance.static.tolist()
    return tuple((state.signature.predicates[p][0], *(names[o] for o in rest if o >= 0)) for p, *rest in rows)


@pytest.mark.parametrize("short", [0, 1, 4, 5], ids=["states", "objects", "atoms", "projections"])
def test_states_that_do_not_fit_are_refused(short):
    signature = Signature("graph", (("edge", 2),), (), ())
    encoding = tiny().encoding(signature)
    graphs = encode(encoding, [State.from_arrays(signature, 2, {"edge": [[0, 1]]})] * 2)
    sizes = tuple(size - (i == short) for i, size in enumerate((2, 4, 0, 0, 2, 4)))
    with pytest.raises(ValueError, match="do not fit"):
        batch_lib.pack(graphs, np.arange(2), layout_lib.Layout.holding(encoding, sizes))


def test_a_goal_that_the_signature_lacks_is_reported(caplog):
    signature = Signature("graph", (("never-a-goal", 1),), (), ())
    state = World({"a": ()}, goal=(("never-a-goal", "a"),)).state(signature)
    assert not len(encode(tiny().encoding(signature), [state]).rows)
    assert "(never-a-goal ...)" in caplog.text


def test_names_and_arrays_give_the_same_state():
    atoms = [("on", "b", "a"), ("clear", "b"), ("free",), ("on", "b", "a")]
    named = State.from_atoms(BLOCKS, {"a": "block", "b": []}, atoms, [("on", "a", "b")], [("free",)])
    arrays = {"on": np.array([[1, 0]], np.uint8), "clear": [1], "free": [[]]}
    numbered = State.from_arrays(BLOCKS, 2, arrays, {"on": [[0, 1]], "clear": []}, {"free": np.zeros((1, 0))})
    for state in (named, numbered):
        assert sorted(state.atoms.tolist()) == [[0, 1, -1], [1, -1, -1], [2, 1, 0]]
        assert (state.instance.goal.tolist(), state.instance.negative_goal.tolist()) == ([[2, 0, 1]], [[1, -1, -1]])
    assert (named.instance.objects, named.instance.types) == (("a", "b"), (("block",), ()))
    assert numbered.instance.objects == ("0", "1")


@pytest.mark.parametrize(
    ("objects", "atoms", "reason"),
    [
        (["a", "a"], [], "given twice"),
        (["a"], [("on", "a", "c")], "undefined object c"),
        (["a"], [("under", "a")], "undefined predicate under"),
        (["a"], [("on", "a")], r"predicate on: .*\[count, 2\]"),
        (["a"], [("on", "a"), ("on", "a", "a")], "predicate on: every atom must have 2 arguments"),
        (["a"], [("clear",)], "predicate clear"),
        ({"a": ["ball"]}, [], "undefined type ball"),
    ],
)
def test_bad_names_are_refused(objects, atoms, reason):
    with pytest.raises(InputError, match=reason):
        State.from_atoms(BLOCKS, objects, atoms)


@pytest.mark.parametrize(
    ("rows", "reason"),
    [([[0, 2]], "outside 0 to 1"), ([[-1, 0]], "outside 0 to 1"), ([[0.5, 1]], "integers"), ([0, 1], "shape")],
)
def test_bad_arrays_are_refused(rows, reason):
    with pytest.raises(InputError, match=f"predicate on: .*{reason}"):
        State.from_arrays(BLOCKS, 2, {"on": rows})


def test_a_negative_arity_is_refused():
    with pytest.raises(InputError, match="'on'.*arity"):
        Signature.of({"on": -1})
