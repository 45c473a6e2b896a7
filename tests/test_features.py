"""Vectors of features, the embeddings as an output, `jax.export`, and the binary that classifies nodes."""

import functools
import sys

import jax
import numpy as np
import pytest
from jobs import call, expect, spawn
from reference_cases import assert_close, padded, random_model, tiny

import gnnattn

pytestmark = pytest.mark.usefixtures("quick_compilation")
slow = pytest.mark.slow

SIGNATURE = gnnattn.Signature.of({"e": 2, "f": 2, "red": 1, "on": 0})
ATOMS = [("f", "c", "a"), ("e", "a", "b"), ("e", "c", "b"), ("red", "a")]
PLAIN = gnnattn.State.from_atoms(SIGNATURE, "abc", ATOMS, goal=[("e", "c", "b")])
RNG = np.random.default_rng(0)
OBJECTS, EDGES = RNG.normal(size=(3, 4)), RNG.normal(size=(2, 3))
RICH = PLAIN.with_features(OBJECTS, {"e": ([[2, 1]], EDGES[:1]), "f": ([[2, 0]], EDGES[1:])})
WIDTHS = {"object_feature_width": 4, "atom_feature_width": 3}


def test_vectors_add_to_first_embeddings_and_messages_and_have_gradients():
    def silent(param, x):
        return 0 * x

    config = tiny(message=silent, update=lambda param, f, g: f + g, rounds=1, noise=False, **WIDTHS)
    model = random_model(config, SIGNATURE)
    batch = gnnattn.make_batch(model, [PLAIN, RICH], layout=padded(gnnattn.make_batch(model, [PLAIN, RICH]).layout, 2))

    def total(objects):
        found = gnnattn.Network(config).apply(model.variables, batch.replace(object_features=objects)).embeddings
        return found.sum(), found

    gradient, found = jax.jit(jax.grad(total, has_aux=True))(batch.object_features)
    expected = OBJECTS @ model.params["feature/vectors"]
    expected[[2, 1]] += np.einsum("f,fjk->jk", EDGES[0], model.params["round/message/state:e/vectors"])
    expected[[2, 0]] += np.einsum("f,fjk->jk", EDGES[1], model.params["round/message/state:f/vectors"])
    assert_close(found, np.pad(expected, [(3, 3), (0, 0)]))
    assert_close(gradient[:6], np.tile(model.params["feature/vectors"].sum(axis=1), (6, 1)))


@slow
@pytest.mark.parametrize("name", ["default", "attention", "graph_transformer", "transformer", "atom_transformer"])
def test_every_route_sees_the_vectors(name, tmp_path):
    random_model(gnnattn.preset(name, width=8, rounds=2, **WIDTHS), SIGNATURE).save(tmp_path / "model")
    model = gnnattn.load_model(tmp_path / "model")
    states = [PLAIN, PLAIN.with_features(OBJECTS), RICH]
    values = gnnattn.predict(model, states).values
    assert np.abs(np.diff(values)).min() > 1e-4
    assert_close(
        jax.jit(gnnattn.Network(model.config).apply)(model.variables, gnnattn.make_batch(model, states))[0], values
    )
    assert_close(gnnattn.explain(model, RICH).value, values[2])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"objects": OBJECTS[:2]}, "expected 3 vectors"),
        ({"objects": OBJECTS * np.nan}, "finite"),
        ({"objects": OBJECTS[:, :2]}, "object_feature_width=4: .* length 2"),
        ({"atoms": {"e": ([[1, 0]], EDGES[:1])}}, "not true"),
        ({"atoms": {"e": ([[0, 1], [0, 1]], EDGES)}}, "twice"),
        ({"atoms": {"e": ([[0, 1]], EDGES)}}, "expected 1 vectors"),
        ({"atoms": {"g": ([[0, 1]], EDGES[:1])}}, "undefined predicate g"),
        ({"atoms": {"e": EDGES}}, "arguments, and a vector"),
        ({"atoms": {"red": ([0], EDGES[:1])}}, "give their vectors to the objects"),
    ],
)
def test_vectors_that_do_not_fit_are_refused(given, message):
    with pytest.raises(gnnattn.InputError, match=message):
        gnnattn.make_batch(tiny(unary="features", **WIDTHS), [PLAIN.with_features(**given)])


def test_a_model_without_room_for_vectors_does_not_ignore_them():
    with pytest.raises(gnnattn.InputError, match="object_feature_width=0"):
        gnnattn.make_batch(tiny(), [RICH])


@slow
@pytest.mark.parametrize("name", ["default", "atom_transformer"])
def test_an_exported_model_runs_in_another_process(name, tmp_path):
    model = random_model(gnnattn.preset(name, width=8, rounds=2), SIGNATURE)
    apply = jax.jit(functools.partial(gnnattn.Network(model.config).apply, model.variables))
    batch = gnnattn.make_batch(model, [PLAIN])
    (tmp_path / "exported").write_bytes(jax.export.export(apply)(batch).serialize())
    program = f"""
import jax, pathlib
from gnnattn import Network, Signature, State, make_batch, preset
state = State.from_atoms(Signature.of({dict(SIGNATURE.predicates)}), "abc", {ATOMS}, goal=[("e", "c", "b")])
exported = jax.export.deserialize(bytearray(pathlib.Path("exported").read_bytes()))
assert abs(exported.call(make_batch(preset({name!r}), [state])).values[0] - {apply(batch).values[0]}) < 1e-4
"""
    expect(spawn(sys.executable, "-c", program, cwd=tmp_path), 0)


@pytest.fixture
def staff(tmp_path):
    """People work on the projects of their group. Only those tell which group that is."""
    triples = [(f"person{i}", "works on", f"project{(i + shift) % 4}") for i in range(24) for shift in (0, 2)]
    labels = [(f"person{i}", f"group{i % 2}", "train" if i < 16 else "test") for i in range(24)]
    tables = {"triples": [("subject", "relation", "object"), *triples], "labels": [("node", "class", "part"), *labels]}
    for name, table in tables.items():
        (tmp_path / f"{name}.tsv").write_text("".join("\t".join(row) + "\n" for row in table))
    return [f"--{name}={tmp_path / name}.tsv" for name in tables]


@slow
@pytest.mark.parametrize("preset", ["rgcn", "rgcn_mean", "compgcn"])
def test_nodes_are_classified_by_their_neighbours(staff, preset):
    expect(call("classify_nodes", *staff, "--seeds=2", f"--preset={preset}"), 0, "test accuracy: 100.0%")


@slow
def test_the_classes_of_the_test_nodes_are_not_learned(staff, tmp_path):
    text = (tmp_path / "labels.tsv").read_text()
    swapped = text.replace("0\ttest", "x\ttest").replace("1\ttest", "0\ttest").replace("x\ttest", "1\ttest")
    (tmp_path / "labels.tsv").write_text(swapped)
    expect(call("classify_nodes", *staff, "--seeds=1"), 0, "test accuracy: 0.0%")
    expect(call("classify_nodes", *staff, "--seeds=1", "--folds=4"), 0, "cross-validation accuracy: 100.0%")


def test_a_bad_table_is_named(staff, tmp_path):
    expect(call("classify_nodes", *staff, "--folds=17"), 2, "--folds=17")
    (tmp_path / "triples.tsv").write_text("subject\trelation\tobject\na\tb\n")
    expect(call("classify_nodes", *staff), 2, "triples.tsv: expected the header")
