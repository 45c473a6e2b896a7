"""The bridges between attention and GNNs, and two limits on what a model can tell apart."""

import collections
import dataclasses

import numpy as np
import pytest
from reference import Graph, Reference
from reference_cases import COVER, assert_close, drawn_noise, random_model, tiny
from reference_worlds import (
    World,
    cycles,
    random_signature,
    random_world,
    random_worlds,
    untyped,
    with_functions,
    with_values,
)

from gnnattn.analysis.explain import explain
from gnnattn.data.signature import Signature
from gnnattn.inference.predictor import predict
from gnnattn.models import equivalences
from gnnattn.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_compilation")

RGCN = tiny(message="sender", update="linear", unary="features", noise=False, biases=False, shared_rounds=False)
MORRIS = RGCN.replace(scope="neighbours", message_weights="shared")
SPARSE = tiny(scope="neighbours", unary="features", message="identity", aggregation="attention", update="transformer")


def values(model, worlds):
    return predict(model, [world.state(model.signature) for world in worlds]).values


def reference_values(model, worlds):
    return [Reference(model, world, drawn_noise(model.config, world)).run().value for world in worlds]


def sample(config, seed=0):
    rng = np.random.default_rng(seed)
    signature = with_functions(random_signature(rng, (0, 1, 2, 3)))
    worlds = [with_values(rng, signature, world) for world in random_worlds(rng, signature)]
    return random_model(config, signature), worlds


@pytest.mark.parametrize(
    ("function", "source", "target"),
    [
        ("mean_or_sum_as_attention", tiny(message="linear", aggregation="mean"), {"aggregation": "attention"}),
        ("mean_or_sum_as_attention", MORRIS, {"aggregation": "attention"}),
        ("rgcn_as_heads", RGCN, {"aggregation": "role_concat"}),
        ("rgcn_as_heads", RGCN.replace(aggregation="role_mean", update="mlp"), {"aggregation": "role_concat_mean"}),
        ("rgcn_as_linear", RGCN, {"message": "linear", "biases": False}),
        ("rgcn_as_linear", RGCN.replace(unary="messages", message_weights="shared"), {"message": "linear"}),
        ("rgcn_as_linear", RGCN.replace(unary="messages", message_weights="by_direction"), {"message": "linear"}),
        ("max_as_attention", RGCN.replace(aggregation="max"), {"aggregation": "attention", "value_width": 1}),
        ("max_as_attention", tiny(aggregation="smooth_max", unary="features"), {"aggregation": "attention"}),
        ("max_as_channel_attention", RGCN.replace(aggregation="max"), {"aggregation": "channel_attention"}),
        ("rgcn_as_compgcn", RGCN.replace(composition="subtract"), {"message": "compgcn"}),
        ("neighbours_as_dense", SPARSE.replace(attention_scale="log_degree"), {"scope": "dense"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_rewritten_model_gives_the_same_values(function, source, target):
    model, worlds = sample(source, seed=len(function))
    rewritten, expected = getattr(equivalences, function)(model), reference_values(model, worlds)
    assert {field: getattr(rewritten.config, field) for field in target} == target
    assert np.ptp(expected) > 1e-2
    assert_close(values(rewritten, worlds), expected)


def test_attention_tends_to_the_maximum():
    model, worlds = sample(RGCN.replace(aggregation="max"), seed=len("max_as_attention"))
    limit = reference_values(model, worlds)
    errors = [abs(values(equivalences.max_as_attention(model, beta=b), worlds) - limit).max() for b in (1, 10, 1000)]
    assert errors[0] > errors[1] > 10 * errors[2]


def test_tied_linear_slots_are_morris_unless_two_objects_share_two_atoms():
    rng = np.random.default_rng(0)
    model = random_model(MORRIS.replace(activation="mish"), Signature.of({"mark": 1, "p": 2, "q": 2, "r": 3, "s": 4}))
    worlds = []
    for _ in range(3):
        atoms = [("mark", o) for o in "ace"]
        for p, m in model.signature.predicates[1:] * 4:
            arguments = rng.permutation(list("abcdefghi"))[:m].tolist()
            atoms += [(p, *arguments)] * all(len({*arguments} & {*atom[1:]}) < 2 for atom in atoms)
        worlds.append(untyped("abcdefghi", atoms))
    worlds.append(untyped("ab", [("mark", "a"), ("p", "a", "b"), ("q", "a", "b")]))
    linear = equivalences.morris_as_linear(model)
    assert (linear.config.scope, linear.config.message) == ("local", "linear")
    actual, expected = values(linear, worlds), reference_values(model, worlds)
    assert_close(actual[:-1], expected[:-1])
    assert abs(actual[-1] - expected[-1]) > 1e-3


@pytest.mark.parametrize(
    ("function", "config", "reason"),
    [
        ("mean_or_sum_as_attention", tiny(aggregation="max"), "aggregation=mean or sum; this one has max"),
        ("mean_or_sum_as_attention", tiny(message="self_attention"), "self_attention already uses"),
        ("rgcn_as_heads", RGCN.replace(aggregation="mean"), "aggregation=sum or role_mean"),
        ("rgcn_as_linear", tiny(), "message=sender; this one has mlp"),
        ("morris_as_linear", RGCN, "scope=neighbours"),
        ("max_as_attention", tiny(), "aggregation=max or smooth_max"),
        ("rgcn_as_compgcn", MORRIS, "scope=local"),
        ("neighbours_as_dense", MORRIS, "aggregation=attention"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_of_another_form_is_refused(function, config, reason):
    with pytest.raises(InputError, match=f"{function} .*{reason}"):
        getattr(equivalences, function)(random_model(config, Signature.of({"edge": 2})))


@pytest.mark.parametrize("beta", [0, float("nan"), float("inf")])
def test_beta_must_be_positive_and_finite(beta):
    with pytest.raises(InputError, match="beta="):
        equivalences.max_as_attention(random_model(tiny(aggregation="max"), Signature.of({"edge": 2})), beta=beta)


@pytest.mark.parametrize("scale", ["plain", "log_degree", "count_degree", "count_normaliser", "times_degree"])
def test_only_plain_softmax_is_blind_to_duplicated_messages(scale):
    config = tiny(message="linear", aggregation="attention", attention_scale=scale, unary="features", noise=False)
    model = random_model(config, Signature("stars", (("edge", 2), ("red", 1)), (), ()))

    def hub(copies):
        leaves = [f"{colour}{i}" for colour in ("red", "plain") for i in range(copies)]
        atoms = [("edge", "hub", leaf) for leaf in leaves] + [("red", leaf) for leaf in leaves[:copies]]
        return ["hub", *leaves], atoms

    # One world holds both stars, so that one compilation does.
    (single, atoms), (double, more) = hub(1), hub(2)
    world = untyped(single + [o + "'" for o in double], atoms + [(p, *(o + "'" for o in rest)) for p, *rest in more])
    last = dict(zip(world.objects, explain(model, world.state(model.signature)).embeddings[-1]))
    assert (abs(last["hub"] - last["hub'"]).max() < 1e-5) == (scale == "plain")


def refinement_separates(config, signature, *worlds):
    """Colour refinement on the graphs that join each atom to its arguments by edges labelled with the role."""
    neighbours = {}
    for w, world in enumerate(worlds):
        graph = Graph(config.replace(unary="messages", pairs=False), signature, world)
        neighbours |= {(w, o): [] for o in graph.nodes}
        for p, args in graph.atoms:
            neighbours[w, (p, args)] = [((p, j), (w, o)) for j, o in enumerate(args)]
            for j, o in enumerate(args):
                neighbours[w, o].append(((p, j), (w, (p, args))))
    colour = {node: int(isinstance(node[1], tuple)) for node in neighbours}
    for _ in neighbours:
        seen = {v: (colour[v], *sorted((role, colour[u]) for role, u in neighbours[v])) for v in neighbours}
        palette = {description: i for i, description in enumerate(set(seen.values()))}
        colour = {v: palette[seen[v]] for v in neighbours}
    first, second = (collections.Counter(c for v, c in colour.items() if v[0] == w) for w in range(2))
    return first != second


def doubled(world, rng=None):
    """Two copies of a world. With `rng`, each atom's arguments are swapped between the copies at random."""
    twists = collections.defaultdict(lambda: rng.integers(2, size=4) if rng else [0] * 4)

    def lift(atoms):
        return tuple(
            (p, *(f"{o}.{copy ^ twist}" for o, twist in zip(args, twists[p, *args])))
            for p, *args in atoms
            for copy in (0, 1)
        )

    objects = {f"{o}.{copy}": kinds for o, kinds in world.objects.items() for copy in (0, 1)}
    return World(objects, lift(world.atoms), lift(world.goal))


@pytest.mark.parametrize(
    "name", [name for name, c in COVER.items() if c.scope == "local" and not c.pairs and c.dtype == "float32"]
)
def test_without_noise_no_local_model_sees_more_than_colour_refinement(name):
    rng = np.random.default_rng(1)
    signature = Signature("small", (("edge", 2), ("triple", 3)), (), (), types=("kind",))
    config, world = COVER[name].replace(noise=False, action_head=False), random_world(rng, signature)
    apart, twisted, other = (
        doubled(world),
        doubled(world, rng),
        doubled(dataclasses.replace(world, atoms=world.atoms[1:])),
    )
    assert set(apart.atoms) != set(twisted.atoms)
    assert not refinement_separates(config, signature, apart, twisted)
    assert refinement_separates(config, signature, apart, other)
    result = values(random_model(config, signature), [apart, twisted, other])
    assert_close(result[0], result[1], 1e-6)
    assert abs(result[0] - result[2]) > 1e-5


@pytest.mark.parametrize("change", [{}, {"noise": True}, {"pairs": True}], ids=str)
def test_noise_and_pairs_tell_a_hexagon_from_two_triangles(change):
    signature, worlds = Signature("graph", (("edge", 2),), (), ()), [cycles(6), cycles(3, 3)]
    config = tiny(noise=False).replace(**change)
    assert not refinement_separates(config, signature, *worlds)
    hexagon, triangles = values(random_model(config, signature), worlds)
    assert (abs(hexagon - triangles) > 1e-4) == bool(change)
