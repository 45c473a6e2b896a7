"""Flax modules in place of the rounds, and the graph that they see."""

import collections
import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import jobs
import numpy as np
import optax
import pytest
import test_models_plugins
from jobs import binary, documented_programs, expect, rows
from reference_cases import TINY, assert_close, packed, padded, random_model
from reference_worlds import random_signature, random_worlds, with_functions, with_values

import gnnattn
from gnnattn.analysis import attention_map
from gnnattn.models import graph as graph_lib
from gnnattn.models import network
from gnnattn.runtime import plugins
from gnnattn.runtime.workers import Worker

pytestmark = pytest.mark.usefixtures("quick_compilation")
folder, blocks = test_models_plugins.folder, jobs.blocks
slow = pytest.mark.slow

EXAMPLES = {name.removesuffix(".py"): program for name, program in documented_programs().items()}
SIGNATURE = gnnattn.Signature.of({"e": 2, "red": 1, "t": 3}).with_goals((), ())
ATOMS = [("e", "a", "b"), ("e", "b", "b"), ("t", "c", "a", "b"), ("red", "a")]
STATE = gnnattn.State.from_atoms(SIGNATURE, "abcd", ATOMS)
OTHER = gnnattn.State.from_atoms(SIGNATURE, "ab", [("e", "b", "a")])


def model_of(processor, signature=SIGNATURE, **changes):
    config = gnnattn.preset("default", **TINY | {"processor": processor, "focus": False} | changes)
    return gnnattn.Model.initial(config, signature)


def roomy(model, states):
    return gnnattn.make_batch(model, states, layout=padded(gnnattn.make_batch(model, states).layout, 2))


def test_the_graph_has_each_messages_atom_relation_slot_senders_and_receiver():
    batch = roomy(gnnattn.Config(), [OTHER, STATE])
    graph = jax.device_get(jax.jit(graph_lib.of_batch)(batch))
    names = [*"ABabcd", None, None, None]
    expected = [
        (f"state:{p}", tuple(objects), j, tuple(objects[:j] + objects[j + 1 :]), objects[j], state)
        for state, atoms in enumerate([[("e", "B", "A")], ATOMS])
        for p, *objects in atoms
        for j in range(len(objects))
    ]

    def named(objects):
        return tuple(names[o] for o in objects if names[o])

    real = graph.receivers < len(names) - 1
    columns = graph.relations, graph.atoms, graph.slots, graph.senders, graph.receivers
    found = [
        (graph.relation_names[p], named(graph.arguments[q]), j, named(senders), names[o], graph.atom_states[q])
        for p, q, j, senders, o in zip(*(column[real] for column in columns))
    ]
    assert collections.Counter(found) == collections.Counter(expected)
    np.testing.assert_array_equal(graph.atom_relations[graph.atoms], graph.relations)
    roles = set(zip(graph.relations[real], graph.slots[real], graph.roles[real]))
    assert len(roles) == len({role for *_, role in roles}) == graph.num_roles - 1 == 6
    assert set(graph.roles[~real]) == {6} and set(graph.relations[~real]) == {graph.num_relations - 1}
    assert set(graph.atom_states[graph.atoms[~real]]) == {graph.atom_states[-1]} == {graph.num_states - 1}


def transformer_by_hand(model, objects, atoms):
    """`atom_transformer`'s last embeddings, token by token, where the unary atom is a feature."""
    config = model.config
    first_roles = {"e": 0, "t": 2}
    facts = [atom for atom in atoms if atom[0] != "red"]
    slots = [(q, o, first_roles[q[0]] + j) for q in facts for j, o in enumerate(q[1:])]

    def block(prefix, token, sources, context):
        def own(name):
            return np.float64(model.params[f"processor/{prefix}/{name}"])

        def dense(name, x):
            return x @ own(f"{name}/kernel") + own(f"{name}/bias")

        def norm(name, x):
            return (x - x.mean()) / np.sqrt(x.var() + 1e-6) * own(f"{name}/scale") + own(f"{name}/bias")

        def projected(name):
            gain, shift = own(f"{name}_gain/embedding"), own(f"{name}_shift/embedding")
            each = [dense(name, x) * (1 + gain[role]) + shift[role] for x, role in sources]
            return np.reshape(each, (len(sources), config.heads, -1))

        heard = np.zeros(config.heads * config.value_width)
        if sources:
            scores = (projected("key") * dense("query", token).reshape(config.heads, -1)).sum(axis=2)
            shares = np.exp(scores * np.log(1 + len(sources)) / np.sqrt(config.key_width))
            heard = np.einsum("eh,ehd->hd", shares / shares.sum(axis=0), projected("value")).ravel()
        token = norm("norm", token + dense("output", heard))
        return norm("second_norm", token + dense("outer", np.maximum(dense("inner", np.r_[token, context]), 0)))

    first = {o: model.params["feature/state:red"] * (("red", o) in atoms) for o in objects}
    first |= {q: model.params[f"atom/state:{q[0]}"] for q in facts}
    x = dict(first)
    for i in range(config.rounds):
        name = "round" if config.shared_rounds else f"round_{i}"
        summary = np.max([x[o] for o in objects], axis=0)
        for atom in facts:
            x[atom] = block(f"{name}/atoms", x[atom], [(x[o], r) for q, o, r in slots if q == atom], first[atom])
        for own in objects:
            sources = [(x[q], r) for q, o, r in slots if o == own]
            x[own] = block(f"{name}/objects", x[own], sources, np.r_[first[own], summary])
    return [x[o] for o in objects]


@pytest.mark.parametrize("shared", [True, pytest.param(False, marks=slow)])
def test_the_atom_transformer_matches_its_equations_in_a_padded_batch(shared):
    config = gnnattn.preset("atom_transformer", **TINY, focus=False, shared_rounds=shared)
    model = random_model(config, SIGNATURE)
    outputs = jax.jit(gnnattn.Network(config).apply)(model.variables, roomy(model, [OTHER, STATE]))
    assert_close(outputs.embeddings[:2], transformer_by_hand(model, "ab", [("e", "b", "a")]))
    assert_close(outputs.embeddings[2:6], transformer_by_hand(model, "abcd", ATOMS))
    assert not outputs.embeddings[6:].any()


class Tick(nn.Module):
    def __call__(self, graph, objects, atoms, step):
        return objects + step, {"age": atoms["age"] + 1}


class Clock(nn.Module):
    """An object gets a step for each round, and then the age of its oldest atom."""

    @nn.compact
    def __call__(self, graph, objects, atoms):
        step = self.param("step", lambda key: jnp.float32(10))
        objects, atoms = graph.repeat(Tick(), 0 * objects, {"age": jnp.zeros((len(atoms), 1))}, step)
        return objects + gnnattn.segments.segment_max(atoms["age"][graph.atoms], graph.receivers, len(objects))


def test_repeat_runs_each_state_at_its_depth_and_warms_up_without_a_gradient(tmp_path):
    model_of(Clock).save(tmp_path / "model")
    model = gnnattn.load_model(tmp_path / "model", custom=[Clock])
    batch = roomy(model, [OTHER, STATE])

    def run(params, **depth):
        return gnnattn.Network(model.config).apply({"params": params}, batch, **depth).embeddings[:, 0]

    @jax.jit
    def results(params, three):
        warm = jax.value_and_grad(lambda params: run(params, warm_up=three)[0])(params)
        return run(params), run(params, rounds=three), run(params, rounds=jnp.array([1, three, 0, 0])), warm

    own, counted, each, (warm, gradient) = results(model.params, 3)
    assert own.tolist() == [22] * 5 + [20, 0, 0, 0]
    assert counted.tolist() == [33] * 5 + [30, 0, 0, 0]
    assert each.tolist() == [11, 11, 33, 33, 33, 30, 0, 0, 0]
    assert (warm, gradient["processor/step"]) == (55, 2)


class Layers(nn.Module):
    config: gnnattn.Config

    @nn.compact
    def __call__(self, graph, objects, atoms):
        for _ in range(self.config.rounds):
            objects = nn.Dense(self.config.width, kernel_init=nn.initializers.constant(0.25))(objects)
        return objects


def test_a_module_with_its_own_loop_keeps_its_initialisers_and_its_depth(caplog):
    model = model_of(Layers)
    assert "max_rounds=64 has no effect" in caplog.text
    variables = jax.jit(gnnattn.Network(model.config).init)(jax.random.key(0), gnnattn.make_batch(model, [STATE]))
    for own in (model, gnnattn.Model.from_variables(model.config, SIGNATURE, variables)):
        assert (own.params["processor/Dense_1/kernel"] == 0.25).all()
    with pytest.raises(gnnattn.InputError, match="rounds=3: this processor has weights for 2"):
        model.with_rounds(3)
    with pytest.raises(gnnattn.InputError, match="must call graph.repeat once"):
        gnnattn.explain(model, STATE)
    with pytest.raises(gnnattn.InputError, match="does not cover processor=Layers"):
        gnnattn.predict(model, [STATE], backend="native")


def module_of(function):
    class Own(nn.Module):
        @nn.compact
        def __call__(self, graph, objects, atoms):
            return function(graph, objects, atoms)

    return Own()


@pytest.mark.parametrize(
    ("processor", "message"),
    [
        (lambda config: 3, "must be a Linen module"),
        (module_of(lambda g, x, y: x[:, :1]), "must return an array of shape"),
        (module_of(lambda g, x, y: (x, y)), "not a tuple"),
        (module_of(lambda g, x, y: nn.BatchNorm(False)(x)), "has batch_stats"),
        (module_of(lambda g, x, y: nn.Dropout(0.5, deterministic=False)(x)), "no random streams"),
        (module_of(lambda g, x, y: g.repeat(lambda g, x, y: x, x, y)[0]), "must return objects and atoms"),
        (module_of(lambda g, x, y: g.repeat(lambda g, x, y: (x, y), x, y[1:])[0]), "a row for each of the graph's"),
    ],
)
def test_a_faulty_processor_is_refused_with_the_reason(processor, message):
    with pytest.raises(gnnattn.InputError, match=message):
        model_of(processor)


@pytest.mark.parametrize("name", ["with_nnx", pytest.param("recurrent", marks=slow)])
def test_the_manuals_processors_get_gradients_and_need_their_plugin(name, tmp_path, monkeypatch):
    if name == "with_nnx":
        pytest.importorskip("flax.nnx", exc_type=ImportError)
    (tmp_path / "own_rules.py").write_text(EXAMPLES[name], "utf-8")
    plugins.load(["own_rules"])
    model = model_of({"with_nnx": "pooling"}.get(name, name))
    batch = roomy(model, [STATE])

    def value(params):
        return network.forward(model.config, params, batch, warm_up=jnp.int32(1)).values[0]

    gradient = jax.jit(jax.grad(value))(dict(model.params))
    own = [x for key, x in gradient.items() if key.startswith("processor/")]
    assert len(own) >= 4 and all(np.isfinite(x).all() and x.any() for x in own)
    model.save("model")
    test_models_plugins.forget(monkeypatch)
    with pytest.raises(gnnattn.InputError, match="needs the processor .* give --plugin=own_rules"):
        gnnattn.load_model("model")


@slow
@pytest.mark.parametrize("changes", [{}, {"unary": "messages", "action_atoms": True}, {"pairs": True}])
def test_states_in_one_batch_do_not_affect_each_other(changes):
    """With numbers, all arities, and states without atoms or objects."""
    rng = np.random.default_rng(0)
    signature = with_functions(random_signature(rng, arities=(0, 1, 2, 3)))
    worlds = [with_values(rng, signature, world) for world in random_worlds(rng, signature)]
    model = random_model(gnnattn.preset("atom_transformer", **TINY, **changes), signature)
    run = jax.jit(functools.partial(network.forward, model.config, model.params))
    together = run(packed(model, worlds, layout=padded(packed(model, worlds)[0].layout, 3))[0]).values[:4]
    assert_close(together, [run(packed(model, [world])[0]).values[0] for world in worlds])
    other = dataclasses.replace(worlds[0], values={k: -v if k[0] == "toll" else v for k, v in worlds[0].values.items()})
    assert abs(run(packed(model, [other])[0]).values[0] - together[0]) > 1e-4


@slow
def test_a_processor_runs_where_no_relation_sends_messages():
    signature = gnnattn.Signature.of({"red": 1})
    model = model_of("atom_transformer", signature)
    states = [gnnattn.State.from_atoms(signature, "ab", atoms) for atoms in ([], [("red", "a")])]
    values = gnnattn.predict(model, states).values
    assert np.isfinite(values).all() and values[0] != values[1]
    assert gnnattn.explain(model, states[1]).edges == ()


@slow
def test_training_goes_on_from_a_processors_weights(blocks):
    task = gnnattn.load_task(blocks.domain, blocks.problems[0])
    signature = gnnattn.Signature.from_domain(task.domain)
    first = model_of("atom_transformer", signature, object_feature_width=2, atom_feature_width=2)
    model = gnnattn.train(blocks.domain, blocks.folder, init=first, optimizer=optax.sgd(0.0), steps=2, validations=1)
    np.testing.assert_equal(dict(model.params), dict(first.params))


def test_no_equivalence_holds_for_a_processor():
    with pytest.raises(gnnattn.InputError, match="needs a model with processor=rounds"):
        gnnattn.equivalences.max_as_channel_attention(gnnattn.Model(gnnattn.preset("atom_transformer"), SIGNATURE, {}))


@slow
def test_the_attention_of_a_processor_is_shown_under_the_states_names():
    model = model_of("atom_transformer")
    found = attention_map.attend(model, STATE, ["b"])
    assert [edge[1:] for edge in found.edges] == [
        ("state:e(a, b)", 1),
        ("state:e(b, b)", 0),
        ("state:e(b, b)", 1),
        ("state:t(c, a, b)", 2),
    ]
    assert_close(found.attention.sum(axis=1), np.ones((2, 2)))
    assert_close(found.value, gnnattn.predict(model, [STATE]).values[0])
    assert_close(found.embeddings[-1], transformer_by_hand(model, "abcd", ATOMS))
    assert gnnattn.plot_attention(model, STATE).axes
    with pytest.raises(gnnattn.InputError, match="no attention to show"):
        gnnattn.plot_attention(model_of(Clock), STATE)


@slow
def test_a_processor_that_a_script_registers_reaches_a_worker():
    names = {"__name__": "__main__"}
    exec(EXAMPLES["recurrent"].partition("if __name__")[0], names)
    model = model_of("recurrent")
    with Worker() as worker:
        assert_close(
            worker.call(lambda: gnnattn.predict(model, [STATE]).values), gnnattn.predict(model, [STATE]).values
        )


@slow
def test_a_processor_runs_in_the_environment(blocks):
    task = gnnattn.load_task(blocks.domain, blocks.problems[0])
    model = model_of("atom_transformer", gnnattn.Signature.from_domain(task.domain, [task.problem]))
    env = gnnattn.make_env([task], model)
    states = jax.vmap(env.init)(jax.random.split(jax.random.key(0), 1))
    outputs = jax.jit(gnnattn.Network(model.config).apply)(model.variables, env.observe(states))
    assert_close(outputs.values[:1], gnnattn.predict(model, [gnnattn.State.from_task(task)], rounds=2).values)


@slow
def test_the_manuals_plugin_trains_plans_and_is_in_a_sweeps_report(blocks, tmp_path):
    (tmp_path / "recurrent.py").write_text(EXAMPLES["recurrent"], "utf-8")
    (tmp_path / "design.toml").write_text(
        '[domains.gripper]\nfamily = "gripper"\ntrain = { sizes = [1, 2] }\ntest = { sizes = [3] }\n'
        "[base]\nwidth = 8\nrounds = 2\nsteps = 20\nvalidations = 1\nseeds = [0]\n"
        '[variants]\nusual = {}\nmine = { processor = "recurrent" }\n'
    )
    run = functools.partial(binary, cwd=tmp_path)
    small = "--width=8", "--rounds=2", "--steps=20"
    expect(run("train", "--plugin=recurrent", "--processor=recurrent", *blocks.inputs, *small, "--workdir=run"), 0)
    problem = f"--domain={blocks.domain}", f"--problem={blocks.problems[0]}"
    expect(run("plan", "--plugin=recurrent", "--model=run", *problem, "--plan_file=plan"), 0, "solved")
    expect(run("sweep", "--plugin=recurrent", "--design=design.toml", "--workdir=sweep"), 0, "2 done")
    assert [row["train_backend"] for row in rows(tmp_path / "sweep/results.csv")] == ["native", "jax"]
    expect(run("report", "--results=sweep", "--output=report"), 0)
    assert "mine" in "".join(page.read_text("utf-8") for page in (tmp_path / "report").glob("*.md"))
