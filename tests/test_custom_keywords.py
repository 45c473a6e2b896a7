"""Rules of the user's that ask for the graph or for a built-in rule."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference_cases import assert_close, padded, random_model, tiny

import gnnattn
from gnnattn.models import rules

pytestmark = pytest.mark.usefixtures("quick_compilation")

SIGNATURE = gnnattn.Signature.of({"e": 2, "f": 2, "t": 3}).with_goals((), ())
ATOMS = [("f", "c", "a"), ("e", "a", "b"), ("e", "c", "b"), ("t", "c", "a", "b")]
STATE = gnnattn.State.from_atoms(SIGNATURE, "abcd", ATOMS)
USUAL = {"message": "linear", "recall": True, "global_summary": "max", "residual": True, "layer_norm": "output"}
QUICK = {("update", "mlp"), ("aggregation", "max")}
WRAPPED = [
    pytest.param(kind, name, marks=[] if (kind, name) in QUICK else pytest.mark.slow)
    for kind in rules.KINDS
    for name in rules.names(kind)
    if kind != "processor" and name not in ("role_concat", "role_concat_mean", "receiver", "fixed", "edge")
]


def outputs(model):
    batch = gnnattn.make_batch(model, [STATE], layout=padded(gnnattn.make_batch(model, [STATE]).layout, 2))
    return jax.jit(gnnattn.Network(model.config).apply)(model.variables, batch, rngs={"noise": jax.random.key(0)})


@pytest.mark.parametrize(("kind", "name"), WRAPPED)
def test_a_function_that_only_calls_a_built_in_rule_is_that_rule(kind, name):
    def wrapper(param, *arguments, builtin):
        return builtin(name, *arguments)

    aggregation = "attention" if kind.startswith("attention") else "sum"
    model = random_model(tiny(**USUAL | {"aggregation": aggregation, kind: name}), SIGNATURE)
    config = model.config.replace(**{kind: wrapper})
    wrapped = gnnattn.Model.from_variables(config, SIGNATURE, model.variables)
    assert_close(outputs(wrapped).values[0], outputs(model).values[0])


def code(graph):
    """A number that tells a message's relation, slot, first sender and receiver."""
    return 1000.0 * graph.relations + 100 * graph.slots + 10 * graph.senders[..., 0] + graph.receivers


def codes():
    """Those of the messages to each object."""
    result = {o: [] for o in range(4)}
    for p, *names in ATOMS:
        objects = ["abcd".index(name) for name in names]
        for j, o in enumerate(objects):
            result[o].append(1000 * "eft".index(p) + 100 * j + 10 * objects[0 if j else 1] + o)
    return list(result.values())


def sent_code(param, x, *, graph):
    return jnp.broadcast_to(code(graph)[:, None], x.shape)


def summed_codes(param, messages, receivers, f, *, graph, builtin):
    return builtin("sum", jnp.broadcast_to(code(graph)[:, None], messages.shape), receivers, f)


@pytest.mark.parametrize(
    "change", [{"message": sent_code}, {"aggregation": summed_codes}], ids=["message", "aggregation"]
)
def test_a_message_and_an_aggregation_see_their_messages_in_the_graph(change):
    model = gnnattn.Model.initial(tiny(update=lambda param, f, g: g, **change), SIGNATURE)
    assert outputs(model).embeddings[:4, 0].tolist() == list(map(sum, codes()))


@pytest.mark.slow
def test_a_score_and_a_normaliser_see_their_messages_in_the_graph():
    config = tiny(
        aggregation="attention",
        attention_score=lambda param, query, key, *, graph: code(graph),
        attention_normaliser=lambda param, scores, receivers, count, *, graph: scores + code(graph),
    )
    found = gnnattn.explain(gnnattn.Model.initial(config, SIGNATURE), STATE)
    for name, own in zip("abcd", codes()):
        weights = [weight for edge, weight in zip(found.edges, found.attention[0, :, 0]) if edge.receiver == name]
        assert sorted(weights) == sorted(2 * np.array(own))


def test_a_keyword_with_a_default_is_the_functions_own():
    def update(param, f, g, *, graph=2.0, builtin=None):
        assert builtin is None
        return graph * g

    assert gnnattn.Model.initial(tiny(update=update), SIGNATURE).params


def test_what_has_no_meaning_is_refused():
    def refused(reason, **changes):
        with pytest.raises(gnnattn.InputError, match=reason):
            gnnattn.Model.initial(dataclasses.replace(tiny(**USUAL), **changes), SIGNATURE)

    refused("one of mlp, linear, transformer", update=lambda param, f, g, *, builtin: builtin("gru", f, g))
    refused("two shapes", update=lambda param, f, g, *, builtin: builtin("mlp", f, g) + builtin("linear", f, g))
    refused("for a processor", update=lambda param, f, g, *, graph: graph.repeat(None, f, None))
    far = {"scope": "neighbours", "unary": "features", "message": "identity"}
    refused("no atoms' messages", aggregation=summed_codes, **far)
    refused("needs processor=rounds", processor="atom_transformer", **far)
