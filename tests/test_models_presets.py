"""Each named model against its own equation, and against jraph where jraph can express it."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from reference import Reference
from reference_cases import TINY, assert_close, drawn_noise, random_model
from reference_presets import PUBLISHED
from reference_worlds import random_signature, random_worlds, untyped

from gnnattn.analysis.explain import explain
from gnnattn.data.signature import Signature
from gnnattn.inference.predictor import predict
from gnnattn.models import presets
from gnnattn.models.config import describe
from gnnattn.models.model import Model
from gnnattn.models.presets import PRESETS, preset, resumed
from gnnattn.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_compilation")

# The equation of `attention` is the plain one. If the preset strays from it, both forms are tested.
PLAIN = {"attention_scale": "plain", "attention_weights": "shared", "message_residual": False}


@pytest.mark.parametrize("name", [name for name, config in PRESETS.items() if not config.has_module])
def test_a_preset_matches_its_equation(name):
    rng = np.random.default_rng(list(PRESETS).index(name))
    signature, config = random_signature(rng), preset(name, **TINY)
    worlds = random_worlds(rng, signature)
    references = {config: Reference, config.replace(**PLAIN) if name == "attention" else config: PUBLISHED[name]}
    for config, reference in references.items():
        model = random_model(config, signature)
        expected = [reference(model, world, drawn_noise(config, world, seed=5)).run() for world in worlds]
        prediction = predict(model, [world.state(signature) for world in worlds], seed=5, backend="jax")
        assert np.ptp(prediction.values) > 1e-3
        assert_close(prediction.values, [result.value for result in expected])
        if config.dead_end_head:
            assert_close(prediction.dead_ends, [1 / (1 + np.exp(-result.dead_end)) for result in expected])
        for scores, result in zip(prediction.action_scores or (), expected):
            assert_close(scores, result.action_scores)


def test_the_published_models_keep_their_papers_inputs():
    for name in ("rgnn", "rgnn_max"):
        config = PRESETS[name]
        assert (config.noise, config.goal, config.unary, config.shared_rounds) == (True, "copy", "messages", True)
    config = PRESETS["rgnn_residual"]
    assert (config.noise, config.goal, config.unary, config.shared_rounds) == (False, "split", "messages", True)
    for name in ("morris", "rgcn", "rgcn_mean", "compgcn"):
        config = PRESETS[name]
        assert (config.noise, config.unary, config.shared_rounds, config.biases) == (False, "features", False, False)


def test_the_graph_transformers_differ_only_in_their_edge_features_and_an_earlier_run_keeps_its_own():
    plain = PRESETS["graph_transformer"]
    assert plain.replace(attention_score="edge") == PRESETS["graph_transformer_edges"] and not plain.shared_rounds
    earlier = {"attention_score": "dot", "shared_rounds": True}
    assert presets.resumed("graph_transformer", earlier) == plain.replace(**earlier)
    assert presets.resumed("graph_transformer", {}) == plain


@pytest.mark.parametrize("scope", [{}, {"scope": "dense", "dense_relations": "mask"}])
def test_the_graph_transformer_clips_its_scores_at_five(scope):
    rng = np.random.default_rng(0)
    signature, config = random_signature(rng), preset("graph_transformer", **TINY, **scope)
    worlds = random_worlds(rng, signature)
    sharp = {name: 20 * x if "/query/" in name else x for name, x in random_model(config, signature).params.items()}
    clipped, plain = (Model(own, signature, sharp) for own in (config, config.replace(attention_score="dot")))
    values = predict(clipped, [world.state(signature) for world in worlds]).values
    assert_close(values, [Reference(clipped, world, None).run().value for world in worlds])
    assert np.abs(values - [Reference(plain, world, None).run().value for world in worlds]).max() > 1e-3


def test_compgcn_has_two_matrices_a_round_however_many_relations_there_are():
    signature = Signature("twelve", tuple((f"r{i:02}", 2) for i in range(12)), (), ())
    compgcn, rgcn = (Model.initial(preset(name), signature) for name in ("compgcn", "rgcn"))
    assert compgcn.num_parameters < rgcn.num_parameters / 2
    matrices = {name: x.shape for name, x in compgcn.params.items() if "message" in name and not name.endswith("/z")}
    assert matrices == {"round/message/others": (6, 2, 32, 32)}


def test_a_run_that_began_with_a_matrix_for_each_relation_resumes_with_one():
    earlier = preset("rgcn", message="compgcn", width=8)
    assert resumed("compgcn", describe(earlier), width=8) == earlier
    assert resumed("compgcn", {}) == resumed("compgcn", describe(PRESETS["compgcn"])) == PRESETS["compgcn"]
    assert resumed("compgcn", describe(earlier), message_weights="shared").message_weights == "shared"


def test_an_unknown_preset_or_setting_is_named():
    with pytest.raises(InputError, match="gat: unknown preset; choose one of rgnn"):
        preset("gat")
    with pytest.raises(InputError, match="depth: a model has no such setting"):
        preset("rgnn", depth=3)


# jraph sees a graph with two relations. Its last node is isolated, and p and q share an edge.
SIGNATURE = Signature("graph", (("p", 2), ("q", 2), ("red", 1)), (), ())
EDGES = [(0, 1, "p"), (1, 2, "p"), (3, 1, "p"), (2, 0, "p"), (0, 1, "q"), (3, 2, "q"), (4, 3, "q"), (2, 3, "q")]
WORLD = untyped("012345", [(r, str(a), str(b)) for a, b, r in EDGES] + [("red", "0"), ("red", "3"), ("red", "5")])
NEIGHBOURS = sorted({pair for a, b, _ in EDGES for pair in [(a, b), (b, a)]})
CONNECTED = np.arange(6)[:, None] < 5


def graph(nodes, pairs, edges=None):
    senders, receivers = jnp.array(pairs).T
    return jraph.GraphsTuple(nodes, edges, receivers, senders, None, jnp.array([6]), jnp.array([len(pairs)]))


def typed(nodes):
    return graph(nodes, [edge[:2] for edge in EDGES], jnp.array([[r == "p"] for *_, r in EDGES]))


def by_relation(is_p, function):
    return jnp.where(is_p, function("message/state:p"), function("message/state:q"))


def dense(w, name, x):
    return x @ w[f"{name}/w"] + w[f"{name}/b"][None]


def mlp(w, name, x):
    return dense(w, f"{name}/outer", jax.nn.relu(dense(w, f"{name}/inner", x)))


def jraph_rgnn(w, h):
    def update_edges(is_p, sender, receiver, _):
        return by_relation(is_p, lambda name: mlp(w, name, jnp.hstack([sender, receiver])))

    def update_nodes(h, sent, received, _):
        return mlp(w, "update", jnp.hstack([h, jnp.split(sent, 2, 1)[0] + jnp.split(received, 2, 1)[1]]))

    return jraph.GraphNetwork(update_edges, update_nodes)(typed(h)).nodes


def jraph_rgcn(w, h):
    def update_edges(is_p, sender, receiver, _):
        forward = by_relation(is_p, lambda name: sender @ w[f"{name}/others"][0])
        return forward, by_relation(is_p, lambda name: receiver @ w[f"{name}/others"][1])

    def update_nodes(h, sent, received, _):
        return jax.nn.relu(h @ w["update/own/w"] + received[0] + sent[1])

    return jraph.GraphNetwork(update_edges, update_nodes)(typed(h)).nodes


def jraph_morris(w, h):
    convolve = jraph.GraphConvolution(lambda h: h @ w["message/others"][0], symmetric_normalization=False)
    return jax.nn.relu(h @ w["update/own/w"] + convolve(graph(h, NEIGHBOURS)).nodes)


def attend(w, graph, message):
    """Multi-head attention by each node over `message(edge, sender, receiver)` of its incoming edges."""

    def heads(name, x):
        return dense(w, f"attention/{name}", x).reshape(len(x), TINY["heads"], -1)

    def logits(sent, sender, receiver, _):
        return (heads("query", receiver) * heads("key", sent)).sum(-1, keepdims=True) / TINY["key_width"] ** 0.5

    return jraph.GraphNetGAT(
        update_edge_fn=lambda edge, sender, receiver, _: message(edge, sender, receiver),
        update_node_fn=lambda h, _, received, __: dense(w, "attention/output", received.reshape(6, -1)) * CONNECTED,
        attention_logit_fn=logits,
        attention_reduce_fn=lambda sent, weights: weights * heads("value", sent),
    )(graph).nodes


def jraph_graph_transformer(w, h):
    h = h + attend(w, graph(h, NEIGHBOURS), lambda _, sender, receiver: sender)
    return h + mlp(w, "update/mlp", h)


def jraph_attention(w, h):
    def message(role, sender, receiver):
        others, own, b = (jnp.concatenate([w[f"message/state:{r}/{x}"] for r in "pq"]) for x in ("others", "own", "b"))
        return (
            jnp.einsum("ea,eab->eb", sender, others[role ^ 1]) + jnp.einsum("ea,eab->eb", receiver, own[role]) + b[role]
        )

    pairs = [pair for a, b, _ in EDGES for pair in [(b, a), (a, b)]]
    roles = jnp.array([2 * (r == "q") + j for *_, r in EDGES for j in (0, 1)])
    return mlp(w, "update", jnp.hstack([h, attend(w, graph(h, pairs, roles), message)]))


BARE = {"unary": "features", "layer_norm": "none", "residual": False, "global_summary": "none", "recall": False}
JRAPH = {
    "rgnn": (jraph_rgnn, {}),
    "rgcn": (jraph_rgcn, {}),
    "morris": (jraph_morris, {}),
    "graph_transformer": (jraph_graph_transformer, {"residual": True, "attention_score": "dot"}),
    "attention": (jraph_attention, {**PLAIN, "update": "mlp", "activation": "relu"}),
}


@pytest.mark.parametrize("name", JRAPH)
def test_a_round_matches_jraph(name):
    one_round, changes = JRAPH[name]
    model = random_model(preset(name, **{**TINY, **BARE, **changes}), SIGNATURE)
    first, second = explain(model, WORLD.state(SIGNATURE)).embeddings
    rounds = {key.removeprefix("round/"): x for key, x in model.params.items() if key.startswith("round/")}
    weights = rounds if model.config.shared_rounds else {key: x[1] for key, x in rounds.items()}
    assert np.ptp(second, axis=0).max() > 1e-2
    assert_close(second, jax.jit(one_round)(weights, first))
