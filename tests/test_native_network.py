"""The compiled network against JAX: values and gradients, on every instruction set that this processor has."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from planning_cases import bundled, lamps, walk
from reference_cases import assert_close, padded, random_model, tiny
from reference_worlds import random_signature, random_world, random_worlds, with_functions, with_values

import gnnattn
from gnnattn import native
from gnnattn.data import batch as batch_lib
from gnnattn.data import layout as layout_lib
from gnnattn.data.encoder import encode
from gnnattn.inference import noise
from gnnattn.inference.compiled import CompiledNetwork
from gnnattn.models import kernel, network, packing

pytestmark = pytest.mark.usefixtures("quick_compilation")
INSTRUCTION_SETS = list(enumerate(native.load("_network").INSTRUCTION_SETS))
HEADS = {"dead_end_head": True, "action_head": True}


def small(preset, **changes):
    return gnnattn.preset(preset, **{"rounds": 2, "width": 19, **changes})


# Each message under each aggregation, and each other covered setting at least once.
CASES = {
    "default": small("default", width=32),
    "attention_policy": small("attention_policy"),
    "attention": small("attention", width=32),
    "channel_attention": small("channel_attention", width=49),
    "rgnn": small("rgnn"),
    "rgnn_max": small("rgnn_max", width=16),
    "rgnn_residual": small("rgnn_residual", width=33),
    "linear_sum": tiny(message="linear", biases=False, global_summary="sum", action_atoms=True, **HEADS),
    "linear_mean": tiny(message="linear", aggregation="mean", message_residual=True, global_summary="mean", width=49),
    "linear_smooth_max": tiny(message="linear", aggregation="smooth_max", smooth_max_alpha=3.0, activation="sigmoid"),
    "linear_attention": tiny(
        message="linear", aggregation="attention", attention_scale="log_degree", heads=5, message_residual=True
    ),
    "mlp_max": tiny(aggregation="max", message_residual=True, activation="sigmoid", width=65, **HEADS),
    "mlp_mean": tiny(aggregation="mean", pairs=True, unary="features", layer_norm="output", readout="additive"),
    "mlp_channels": tiny(aggregation="channel_attention", smooth_max_alpha=2.0, message_residual=True),
    "mlp_attention": tiny(aggregation="attention", value_width=9, activation="mish", layer_norm="update", **HEADS),
}

WITH_NUMBERS = "default", "attention_policy", "rgnn_residual", "linear_smooth_max", "mlp_mean", "mlp_attention"
WITH_NUMBERS += ("channel_attention",)


def ends(outputs):
    return [x for x in outputs[:3] if x is not None]


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_agree_with_jax(name):
    config, rng = CASES[name], np.random.default_rng(len(name))
    signature = random_signature(rng, (0, 1, 2) if config.pairs else (0, 1, 2, 3))
    if config.pairs:
        signature = dataclasses.replace(signature, predicates=tuple((p, min(m, 2)) for p, m in signature.predicates))
    if name in WITH_NUMBERS:
        signature = with_functions(signature, **({"flow": 3} if name == "default" else {}))
    model, worlds = random_model(config, signature), random_worlds(rng, signature)
    if not config.pairs:  # Enough objects to be run in several parts, and an object with many messages in one role.
        worlds += [random_world(rng, signature, size=170, count=120), random_world(rng, signature, size=7, count=200)]
        worlds.append(worlds[0])
    worlds = [with_values(rng, signature, world) for world in worlds] if signature.numbers else worlds
    graphs = encode(model.encoding, [world.state(signature) for world in worlds])
    layout = padded(layout_lib.tight(model.encoding, graphs), 2)
    batch = batch_lib.pack(graphs, np.arange(len(worlds)), layout)
    places = np.arange(graphs.num_actions.sum())
    drawn = noise.draw(7, 256, config.width // 2)[batch.rank] if config.noise else None
    packed = packing.packing(config, signature)
    assert packed.shapes == {name: spec.shape for name, spec in network.parameter_specs(config, signature).items()}
    real = [np.arange(len(worlds))] * (1 + config.dead_end_head) + [places] * config.action_head
    due = [rng.standard_normal(len(chosen)) for chosen in real]

    def loss(forward, params, warm_up):
        outputs = [x[chosen] for x, chosen in zip(ends(forward(config, params, batch, drawn, warm_up=warm_up)), real)]
        return sum(jnp.vdot(x, weight) for x, weight in zip(outputs, due)), outputs

    def differentiated(forward, params, warm_up):
        return jax.grad(functools.partial(loss, forward), has_aux=True)(params, warm_up)

    # Each instruction set with room for all checkpoints, and the first with room for those of some states and of none.
    some = (layout.objects - 4) * 4 * config.rounds * 5 * packing.padded(config.width)
    variants = [{"instruction_set": i} for i, _ in INSTRUCTION_SETS] + [{"checkpoint_bytes": n} for n in (some, 0)]

    @jax.jit
    def both(params, flat, warm_up):
        ours = [differentiated(functools.partial(kernel.forward, **variant), flat, warm_up) for variant in variants]
        return ours, differentiated(network.forward, params, warm_up)

    for warm_up in (1, 0) if config.recall else (None,):
        ours, (gradient, outputs) = both(model.params, packing.flatten(packed, model.params), warm_up)
        for variant, (flat, own) in zip(variants, ours):
            assert_close(flat, packing.flatten(packed, gradient), label=str(variant))
            for actual, wanted in zip(own, outputs, strict=True):
                assert_close(actual, wanted, label=str(variant))
    for i, label in INSTRUCTION_SETS:
        heads = CompiledNetwork(model, 7, i).run(graphs, config.rounds)
        for actual, wanted in zip([heads.values, *[heads.dead_ends] * config.dead_end_head, heads.scores], outputs):
            assert_close(actual, wanted, label=label)


def test_noise_is_that_of_jax():
    for seed in (0, 5, 2**32 - 1):
        keys = jax.vmap(functools.partial(jax.random.fold_in, jax.random.key(np.uint32(seed))))(np.arange(300))
        expected = jax.vmap(lambda key: jax.random.normal(key, (7,)))(keys)
        np.testing.assert_allclose(noise.draw(seed, 300, 7), expected, atol=3e-5)


@pytest.mark.parametrize(
    ("make", "changes"),
    [
        (lambda: bundled("tools", 3), {}),
        (lambda: bundled("blocks", 5), {}),
        (lamps, {"action_atoms": True, "goal": "copy", "noise": True, "unary": "messages"}),
        (lambda: bundled("blocks", 3), {"pairs": True, "max_rounds": 0}),
    ],
)
def test_both_back_ends_guide_a_search_alike(make, changes):
    task = make()
    states, actions = walk(task, np.random.default_rng(0), 6)
    atoms = task.atoms(states[-1])
    task = task.with_goal(atoms[1:], atoms[:1])
    model = random_model(small("default", **changes), gnnattn.Signature.from_domain(task.domain, [task.problem]))
    guides = [gnnattn.Predictor(model, backend=backend, seed=3).guide(task) for backend in ("native", "jax")]
    for state, arrival in zip(states, [None, *zip(states, actions)]):
        options = task.actions(state, prune=True)
        for ours, theirs in zip(*(guide.advice(state, options, arrival) for guide in guides)):
            assert_close(ours, theirs)
    assert_close(*(guide.values(states[1:4]) for guide in guides))


def test_a_model_that_is_not_covered_runs_on_jax_or_is_refused():
    model = gnnattn.Model.initial(small("rgcn"), gnnattn.Signature.of({"edge": 2}))
    assert gnnattn.Predictor(model).backend == "jax"
    with pytest.raises(gnnattn.InputError, match="does not cover message=sender"):
        gnnattn.Predictor(model, backend="native")
    with pytest.raises(gnnattn.InputError, match="choose one of auto, native, jax"):
        gnnattn.Predictor(model, backend="gpu")


@pytest.fixture
def refusing_xla(monkeypatch):
    def refuse(*arguments, **options):
        raise jax.errors.JaxRuntimeError("INVALID_ARGUMENT: the handler's API version is incompatible")

    monkeypatch.setattr(jax.ffi, "register_ffi_target", refuse)
    kernel.register.cache_clear()
    yield
    kernel.register.cache_clear()


def test_training_takes_the_kernels_where_they_can_run():
    assert kernel.can_train(small("default")) and kernel.can_train(small("default"), "native", one_device=False)
    assert not kernel.can_train(small("default"), "jax")
    assert not kernel.can_train(small("default"), one_device=False)
    assert not kernel.can_train(small("rgcn"))


def test_training_is_left_to_jax_where_xla_refuses_the_kernels(refusing_xla, caplog):
    assert not kernel.can_train(small("default"))
    with pytest.raises(gnnattn.InputError, match="backend=native cannot train: .* another jaxlib"):
        kernel.can_train(small("default"), "native")
    assert caplog.text.count("install it again") == 1
    assert (
        gnnattn.Predictor(gnnattn.Model.initial(small("default"), gnnattn.Signature.of({"p": 2}))).backend == "native"
    )


def test_a_batch_with_an_index_out_of_range_is_an_error():
    rng = np.random.default_rng(0)
    model = random_model(tiny(noise=False), signature := random_signature(rng, (1, 2)))
    graphs = encode(model.encoding, [random_world(rng, signature).state(signature)])
    batch = batch_lib.pack(graphs, np.arange(1), layout_lib.tight(model.encoding, graphs))
    max(batch.atoms, key=lambda atoms: len(atoms.relation)).arguments[-1, -1] = 10**6
    weights = packing.flatten(packing.packing(model.config, signature), model.params)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="argument"):
        kernel.forward(model.config, weights, batch).values.block_until_ready()


def test_damaged_arrays_are_refused_or_harmless():
    """Under the sanitisers, this finds any read or write out of bounds."""
    rng, module = np.random.default_rng(0), native.load("_network")
    signature, refused = with_functions(random_signature(rng, (0, 1, 2, 3))), 0
    for config in (CASES["default"], CASES["mlp_attention"]):
        packed = packing.packing(config, signature)
        worlds = [with_values(rng, signature, world) for world in random_worlds(rng, signature)]
        graphs = encode(config.encoding(signature), [world.state(signature) for world in worlds])
        tables = graphs.rows, graphs.spans, graphs.actions, graphs.links, graphs.num_objects, graphs.read
        tables += graphs.numbers, graphs.action_numbers
        sound = [packed.architecture, packed.index, np.ones(packed.index.max() + 1), *tables, np.ones((8, 2))]
        for _ in range(150):
            arrays, place = list(sound), rng.integers(len(sound))
            arrays[place] = arrays[place][: -1 if rng.random() < 0.2 else None].copy()
            arrays[place].flat[rng.integers(arrays[place].size)] = rng.choice([-(2**31), -2, -1, 0, 1, 5, 1000])
            try:
                module.Network(*arrays[:3], 0).run(*arrays[3:], 1)
            except ValueError:
                refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize("damage", ["missing", "extra", "reshaped", "wider"])
def test_a_model_file_that_does_not_fit_its_settings_is_refused(damage, tmp_path):
    (problem,) = gnnattn.generate("blocks", [3], 1, tmp_path)
    task = gnnattn.load_task(tmp_path / "domain.pddl", problem)
    model = random_model(small("default"), gnnattn.Signature.from_domain(task.domain, [task.problem]))
    params, name = dict(model.params), "round/update/outer/w"
    damaged = {
        "missing": {"params": {other: value for other, value in params.items() if other != name}},
        "extra": {"params": {**params, "spare": params[name]}},
        "reshaped": {"params": {**params, name: params[name].T.copy()}},
        "wider": {"config": model.config.replace(width=10**9)},
    }
    dataclasses.replace(model, **damaged[damage]).save(path := tmp_path / "damaged.safetensors")
    with pytest.raises(gnnattn.InputError, match="damaged.safetensors.*do not match its configuration"):
        gnnattn.evaluate(path, tmp_path / "domain.pddl", problem, backend="native")
