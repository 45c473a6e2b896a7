"""The frame around the equations: transformations, the Flax module, round counts, memory and refusals."""

import dataclasses
import functools

import jax
import jax.extend
import numpy as np
import pytest
from reference import Reference
from reference_cases import COVER, assert_close, packed, padded, random_model, random_noise, run, tiny
from reference_worlds import cycles, random_world, untyped

from gnnattn.data import batch as batch_lib
from gnnattn.data.signature import ActionSignature, Signature
from gnnattn.inference.predictor import predict
from gnnattn.models import network
from gnnattn.models.config import Config
from gnnattn.models.module import Network
from gnnattn.runtime.errors import InputError

pytestmark = pytest.mark.usefixtures("quick_compilation")

SIGNATURE = Signature("small", (("edge", 2), ("red", 1)), (), ())
WORLDS = [random_world(np.random.default_rng(seed), SIGNATURE, size=3 + seed) for seed in range(3)]


def prepared(config):
    model = random_model(config, SIGNATURE)
    noises = [random_noise(np.random.default_rng(0), config, world) for world in WORLDS]
    return model, noises, *packed(model, WORLDS, noises)[:2]


def expected(model, noises):
    return [Reference(model, world, noise).run().value for world, noise in zip(WORLDS, noises)]


@pytest.mark.parametrize("name", ["linear_max", "dense_terms"])
def test_vmap_over_stacked_batches(name):
    model, noises, batch, noise = prepared(COVER[name])
    parts = [
        (batch, noise),
        packed(model, WORLDS[2:], noises[2:], batch.layout)[:2],
        (batch_lib.empty(batch.layout), noise),
    ]
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *parts)
    values = np.asarray(
        jax.jit(jax.vmap(functools.partial(network.forward, model.config, model.params)))(*stacked).values
    )
    assert_close(values[0], expected(model, noises))
    assert_close(values[1, 0], values[0, 2])
    assert np.isfinite(values).all()


@pytest.mark.parametrize(
    "config", [tiny(message="linear", unary="features", rounds=16), COVER["dense_mask"]], ids=["overflow", "dense"]
)
def test_a_larger_layout_changes_no_gradient(config):
    """Sixteen rounds of sums over 10,000 padding messages would pass the largest float32."""
    model, noises, tight, noise = prepared(config)
    states = tight.layout.states
    layout = padded(tight.layout, [2, 5, 3, 0, *[5000] * (2 * len(tight.atoms))])

    @jax.jit
    @jax.grad
    def gradient(params, batch, noise):
        return network.forward(model.config, params, batch, noise).values[:states].sum()

    wanted, actual = (
        gradient(model.params, tight, noise),
        gradient(model.params, *packed(model, WORLDS, noises, layout)[:2]),
    )
    assert_close(*(np.concatenate([np.ravel(tree[name]) for name in wanted]) for tree in (actual, wanted)), 1e-5)


@pytest.mark.parametrize("changes", [{"action_head": True}, {"message": "linear", "aggregation": "attention"}])
def test_a_state_with_far_more_atoms_and_actions_than_objects(changes):
    signature = Signature("crowd", (("edge", 2), ("triple", 3)), (), (), actions=(ActionSignature("go", 2),))
    world = random_world(np.random.default_rng(0), signature, size=5, count=30)
    model = random_model(tiny(noise=False, **changes), signature)
    actual, wanted = run(model, [world]), Reference(model, world).run()
    assert_close(actual.values, [wanted.value])
    if model.config.action_head:
        assert_close(actual.action_scores, wanted.action_scores)


def test_the_flax_module_is_forward():
    model, noises, batch, noise = prepared(tiny(message="identity", unary="features", readout="sum", biases=False))
    module, key = Network(model.config), jax.random.key(0)
    fresh = jax.jit(module.init)({"params": key, "noise": key}, batch)["params"]
    assert jax.tree.map(np.shape, fresh) == jax.tree.map(np.shape, dict(model.params))
    assert np.std(fresh["round/update/inner/w"]) == pytest.approx(10**-0.5, rel=0.3)
    apply = jax.jit(module.apply)
    assert_close(apply({"params": model.params}, batch, noise).values, expected(model, noises))
    drawn = [np.asarray(apply({"params": fresh}, batch, rngs={"noise": jax.random.key(s)}).values) for s in (0, 0, 1)]
    assert (drawn[0] == drawn[1]).all() and (drawn[0] != drawn[2]).any()


def test_a_traced_number_of_rounds():
    model, noises, batch, noise = prepared(tiny(recall=True))
    values = jax.jit(lambda rounds: network.forward(model.config, model.params, batch, noise, rounds=rounds).values)
    for rounds in (1, 5):
        assert_close(values(rounds), expected(model.with_rounds(rounds), noises))


def test_warm_up_adds_rounds_that_the_gradient_does_not_pass_through():
    model, noises, batch, noise = prepared(tiny(unary="features", activation="mish"))

    @jax.jit
    @jax.value_and_grad
    def step(params, warm_up):
        return network.forward(model.config, params, batch, noise, warm_up=warm_up).values[0]

    class WarmedUp(Reference):
        """The first rounds use the original weights, whatever the model's are."""

        def one_round(self, f):
            return warmed[self.round] if self.round < warm_up else super().one_round(f)

    rng = np.random.default_rng(0)
    direction = {name: rng.standard_normal(value.shape) for name, value in model.params.items()}
    for warm_up in (0, 3):
        longer = model.with_rounds(2 + warm_up)
        value, gradient = jax.device_get(step(model.params, warm_up))
        warmed = Reference(longer, WORLDS[0], noises[0]).run().embeddings
        moved = [{name: x + h * direction[name] for name, x in model.params.items()} for h in (1e-6, -1e-6)]
        up, down = (WarmedUp(dataclasses.replace(longer, params=p), WORLDS[0], noises[0]).run().value for p in moved)
        assert_close(value, expected(longer, noises)[0])
        assert_close(sum((gradient[name] * direction[name]).sum() for name in direction), (up - down) / 2e-6, 1e-3)


def test_misuse_of_forward_is_refused():
    model, _, batch, noise = prepared(tiny(shared_rounds=False))
    with pytest.raises(ValueError, match="needs noise"):
        network.forward(model.config, model.params, batch)
    for argument in ("rounds", "warm_up"):
        with pytest.raises(ValueError, match="number of rounds is fixed"):
            jax.eval_shape(
                functools.partial(network.forward, model.config, **{argument: 3}), model.params, batch, noise
            )
    with pytest.raises(InputError, match="weights for each of its 2 rounds"):
        model.with_rounds(3)


@pytest.mark.parametrize(
    "name", ["identity_concat", "product_concat_mean", "linear_by_role", "neighbours", "dense_terms"]
)
def test_a_signature_in_which_no_relation_sends(name):
    signature, world = Signature("marks", (("red", 1),), (), ()), untyped("ab", [("red", "a")])
    model = random_model(COVER[name].replace(unary="features", noise=False), signature)
    for backend in ("auto", "jax"):
        values = predict(model, [world.state(signature)], backend=backend).values
        assert_close(values[0], Reference(model, world).run().value)


def test_bfloat16_rounds_the_factors_but_not_the_sums():
    leaves = [f"leaf{i}" for i in range(1000)]
    world = untyped(["hub", *leaves], [("edge", "hub", leaf) for leaf in leaves])
    model = random_model(tiny(message="linear", noise=False, rounds=1, readout="additive"), SIGNATURE)
    half = dataclasses.replace(model, config=model.config.replace(dtype="bfloat16"))
    exact, rounded = (predict(m, [world.state(SIGNATURE)], backend="jax").values[0] for m in (model, half))
    assert 1e-6 < abs(rounded / exact - 1) < 3e-2


def test_dense_attention_stays_within_each_state():
    model, noises, batch, noise = prepared(COVER["dense_none"])
    values = lambda noise: network.forward(model.config, model.params, batch, noise).values  # noqa: E731
    influence = np.abs(jax.jit(jax.jacrev(values))(noise)).sum(axis=-1)
    np.testing.assert_array_equal(influence > 0, batch.state == np.arange(3)[:, None])


def largest_array(jaxpr):
    own = [variable.aval.size for equation in jaxpr.eqns for variable in equation.outvars]
    return max([0, *own, *map(largest_array, jax.extend.core.subjaxprs(jaxpr))])


@pytest.mark.parametrize(
    ("name", "power"), [("dense_terms", 2), ("dense_mask", 2), ("neighbours", 1), ("linear_by_role", 1)]
)
def test_memory_is_linear_in_the_batch_and_at_most_quadratic_in_a_state(name, power):
    model = random_model(COVER[name], SIGNATURE)

    def memory(states, size):
        batch, noise, _ = packed(model, [cycles(size)] * states)
        gradient = jax.grad(lambda params: network.forward(model.config, params, batch, noise).values.sum())
        return largest_array(jax.make_jaxpr(gradient)(model.params).jaxpr)

    base = memory(20, 100)
    assert memory(40, 100) / base == pytest.approx(2, rel=0.05)
    assert memory(20, 200) / base == pytest.approx(2**power, rel=0.05)


FAR = {"scope": "neighbours", "unary": "features", "message": "identity"}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"aggregation": "attention", "attention_score": "edge"}, "attention_score=edge needs scope=neighbours"),
        ({"attention_score": "fixed"}, "attention_score=fixed needs aggregation=attention"),
        ({"attention_weights": "role"}, "attention_weights=role needs aggregation=attention"),
        ({"attention_scale": "log_degree"}, "attention_scale=log_degree needs aggregation=attention"),
        ({"attention_normaliser": "hard"}, "attention_normaliser=hard needs aggregation=attention"),
        ({"aggregation": "channel_attention", "attention_scale": "adaptive"}, "channel_attention cannot use it"),
        (
            {"aggregation": "attention", "attention_normaliser": "entmax", "attention_scale": "count_normaliser"},
            "count_normaliser needs attention_normaliser=softmax",
        ),
        ({"message_weights": "shared"}, "message_weights=shared needs message=linear, sender or compgcn"),
        ({**FAR, "unary": "messages"}, "scope=neighbours needs unary=features"),
        ({**FAR, "message": "sender"}, "scope=neighbours needs message=identity"),
        ({**FAR, "message_residual": True}, "message_residual"),
        ({**FAR, "aggregation": "role_mean"}, "no roles for aggregation=role_mean"),
        ({**FAR, "aggregation": "attention", "attention_score": "receiver"}, "no roles for attention_score=receiver"),
        ({**FAR, "aggregation": "attention", "attention_weights": "role"}, "no roles for attention_weights=role"),
        ({**FAR, "scope": "dense"}, "scope=dense needs aggregation=attention"),
        ({"aggregation": "median"}, "aggregation=median: choose one of sum"),
        ({"width": 0}, "width=0: must be at least 1"),
        ({"rounds": 2.5}, "rounds=2.5: expected a value of type int"),
    ],
)
def test_a_combination_without_meaning_is_refused_with_the_reason(settings, reason):
    with pytest.raises(InputError, match=reason):
        Config(**settings)


def test_a_new_aggregation_drops_the_settings_that_it_cannot_use_unless_they_are_given(caplog):
    def own(param, messages, receivers, embeddings):
        return embeddings

    config = Config(aggregation="attention", attention_scale="log_degree", attention_score="fixed")
    assert config.replace(aggregation=own) == Config(aggregation=own)
    assert config.replace(aggregation="channel_attention").attention_scale == "log_degree"
    with pytest.raises(InputError, match="attention_scale=log_degree needs aggregation=attention"):
        config.replace(aggregation=own, attention_scale="log_degree")
    assert config.replace(heads=2).heads == 2 and not caplog.text
    config.replace(aggregation=own, heads=2)
    assert "heads=2 has no effect with aggregation=custom:own" in caplog.text
