"""Embeddings, messages and attention weights appear under the right names."""

import collections
import dataclasses

import numpy as np
import pytest
from reference import Reference
from reference_cases import COVER, assert_close, drawn_noise, random_model, tiny
from reference_worlds import random_signature, random_world, untyped

from gnnattn.analysis.explain import Edge, Row, explain
from gnnattn.data.signature import Signature
from gnnattn.inference.predictor import predict
from gnnattn.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_compilation")

ATTENTION = tiny(message="linear", aggregation="attention")
CONFIGS = {
    "local": ATTENTION.replace(goal="split", action_atoms=True),
    "pairs": ATTENTION.replace(pairs=True, noise=False, unary="features", shared_rounds=False),
    **{name: COVER[name] for name in ("neighbours", "dense_terms", "dense_mask")},
}
BLOCKS = Signature("blocks", (("clear", 1), ("on", 2), ("ready", 0)), ("on",), (), types=("ready",))


def name_of(node):
    return node if isinstance(node, str) else f"({node[0]}, {node[1]})"


def edge_of(signature, receiver, message):
    if message.role is None:
        return Edge(name_of(receiver), name_of(message.source), None)
    relation, args = message.source
    if {**dict(signature.predicates), "wait": 0}.get(relation.split(":")[1]) == 0:
        return Edge(name_of(receiver), f"{relation}()", None)
    if relation == "pair:triangle":
        args = [*args[0], args[1][1]]
    elif isinstance(args[0], tuple):
        args = [b for _, b in args[: round(len(args) ** 0.5)]]
    return Edge(name_of(receiver), f"{relation}({', '.join(args)})", message.role[1])


@pytest.mark.parametrize("name", CONFIGS)
def test_everything_matches_the_reference_by_name(name):
    rng = np.random.default_rng(4)
    signature = random_signature(rng, arities=(0, 2, 3))
    model, world = random_model(CONFIGS[name], signature), random_world(rng, signature, size=5, count=2)
    explanation = explain(model, world.state(signature), seed=7)
    expected = Reference(model, world, drawn_noise(model.config, world, seed=7)).run()
    assert_close(explanation.value, expected.value)
    assert sorted(explanation.objects) == sorted(map(name_of, expected.embeddings[0]))
    place = {edge: e for e, edge in enumerate(explanation.edges)}
    assert len(place) == len(explanation.edges) == sum(map(len, expected.inboxes[0].values()))
    for i, inboxes in enumerate(expected.inboxes):
        for o, inbox in inboxes.items():
            assert_close(explanation.embeddings[i, explanation.objects.index(name_of(o))], expected.embeddings[i][o])
            if inbox:
                places = [place[edge_of(signature, o, message)] for message in inbox]
                assert_close(explanation.messages[i, places], [message.vector for message in inbox])
                assert_close(explanation.attention[i, places], expected.attention[i][o])


def test_the_table_of_a_small_state():
    model = random_model(ATTENTION, BLOCKS)
    world = untyped("ab", [("on", "a", "b"), ("ready",)], goal=[("on", "b", "a")])
    state = dataclasses.replace(world, objects={"a": ("ready",), "b": ()}).state(BLOCKS)
    explanation = explain(model, state, seed=3)
    assert explanation.edges == (
        ("a", "state:ready()", None),
        ("a", "type:ready(a)", 0),
        ("a", "goal:on(b, a)", 1),
        ("a", "state:on(a, b)", 0),
        ("b", "state:ready()", None),
        ("b", "goal:on(b, a)", 0),
        ("b", "state:on(a, b)", 1),
    )
    rows, totals = list(explanation.rows()), collections.Counter()
    assert len(rows) == 2 * 2 * 7
    assert rows[7 + 2] == Row(0, 1, "a", "goal:on(b, a)", 1, explanation.attention[0, 2, 1])
    for row in rows:
        totals[row.round, row.head, row.receiver] += row.weight
    assert_close(list(totals.values()), np.ones(8))
    assert_close(explanation.value, predict(model, [state], seed=3).values[0])
    assert explanation.value != explain(model, state, seed=4).value
    with pytest.raises(ValueError, match="read-only"):
        explanation.messages[0] = 0


def test_features_and_a_model_without_attention():
    model = random_model(tiny(unary="features"), BLOCKS)
    explanation = explain(model, untyped("ab", [("on", "a", "b"), ("ready",), ("clear", "a")]).state(BLOCKS))
    assert explanation.features == (("state:clear(a)", "state:ready()"), ("state:ready()",))
    assert explanation.attention is None
    assert list(explanation.rows())[-1] == Row(1, None, "b", "state:on(a, b)", 1, None)


@pytest.mark.parametrize("name", ["local", "neighbours", "dense_mask"])
def test_a_state_without_objects_or_atoms(name):
    explanation = explain(random_model(CONFIGS[name], BLOCKS), untyped("").state(BLOCKS))
    assert (explanation.objects, explanation.edges, list(explanation.rows())) == (("<none>",), (), [])
    assert explanation.messages.shape == (2, 0, 5)


def test_a_state_of_another_domain_is_refused():
    with pytest.raises(InputError, match="not those of the model"):
        explain(random_model(ATTENTION, BLOCKS), untyped("a").state(Signature.of({"edge": 2})))
