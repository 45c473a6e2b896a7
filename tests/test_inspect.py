"""`gnnattn inspect`: attention as a table and a picture, and the 1-WL floor against closed forms and a slow oracle."""

import collections
import math
import re

import jobs
import numpy as np
import pytest
from jobs import call, expect, rows

import gnnattn
from gnnattn.analysis import attention_map, figures, refinement
from gnnattn.data.encoder import encode

blocks = jobs.blocks
pytestmark = pytest.mark.usefixtures("quick_compilation")
SIGNATURE = gnnattn.Signature.of({"p": 1, "e": 2, "t": 3})
# The goal takes one step if the graph has a triangle, and otherwise two.
RINGS = """(define (domain rings) (:predicates (edge ?a ?b) (done) (warm))
  (:action close :parameters (?a ?b ?c) :precondition (and (edge ?a ?b) (edge ?b ?c) (edge ?c ?a)) :effect (done))
  (:action warm-up :parameters () :effect (warm))
  (:action limp :parameters () :precondition (warm) :effect (done)))"""


def partition(classes):
    return {frozenset(i for i, other in enumerate(classes) if other == own) for own in classes}


def slow_classes(worlds, rounds, counts):
    """Colours as nested tuples, renumbered over all the states after each round."""
    colours = [[(o,) in atoms["p"] for o in range(n)] for n, atoms in worlds]
    for _ in range(rounds):
        names = {}
        for w, (n, atoms) in enumerate(worlds):
            old, heard = colours[w], [collections.Counter() for _ in range(n)]
            for predicate in "et":
                for atom in atoms[predicate]:
                    for slot, o in enumerate(atom):
                        heard[o][predicate, slot, tuple(old[a] for a in atom)] += 1
            share = {"all": lambda c, _: c, "none": lambda c, _: 1, "proportions": lambda c, total: c / total}[counts]
            keys = [frozenset((m, share(c, own.total())) for m, c in own.items()) for own in heard]
            colours[w] = [names.setdefault(pair, len(names)) for pair in zip(old, keys)]
    return [tuple(sorted(own)) for own in colours]


def random_worlds(count):
    rng = np.random.default_rng(0)
    sizes = rng.integers(3, 6, count)
    most = {"p": (1, 2), "e": (2, 5), "t": (3, 2)}

    def draw(n, arity, atoms):
        return sorted(set(map(tuple, rng.integers(n, size=(rng.integers(atoms), arity)).tolist())))

    return [(int(n), {name: draw(n, *most[name]) for name in most}) for n in sizes]


def encoded(config, worlds):
    states = [gnnattn.State.from_arrays(SIGNATURE, n, {p: a for p, a in atoms.items() if a}) for n, atoms in worlds]
    return states, encode(config.encoding(SIGNATURE), states)


@pytest.mark.parametrize("counts", ["all", "proportions", "none"])
def test_refinement_matches_a_slow_one_in_every_round(counts):
    config, worlds = gnnattn.preset("attention"), random_worlds(600)
    by_round = list(refinement.refine(config.encoding(SIGNATURE), encoded(config, worlds)[1], counts))
    assert 2 < len(set(by_round[0])) < len(set(by_round[1])) < len(set(by_round[-1])) < len(worlds)
    for rounds in range(len(by_round) + 3):
        assert partition(by_round[min(rounds, len(by_round) - 1)]) == partition(slow_classes(worlds, rounds, counts))


@pytest.mark.parametrize("aggregation, separated", [("sum", [1, 2]), ("attention", [2]), ("max", [])])
def test_a_model_separates_exactly_what_its_kind_of_refinement_does(aggregation, separated):
    """Each object is in two kinds of ring: once and once, twice and twice, or once and twice."""

    def world(edges, triples):
        e = [(o, (o + step) % 5) for o in range(5) for step in range(1, edges + 1)]
        return 5, {"p": [], "e": e, "t": [(o, (o + step) % 5, o) for o in range(5) for step in range(1, triples + 1)]}

    config = gnnattn.preset("attention", aggregation=aggregation, rounds=2, width=8)
    states, graphs = encoded(config, [world(1, 1), world(2, 2), world(1, 2)])
    *_, classes = refinement.refine(config.encoding(SIGNATURE), graphs, refinement.counting(config))
    values = gnnattn.predict(gnnattn.Model.initial(config, SIGNATURE), states).values
    assert np.flatnonzero(classes != classes[0]).tolist() == separated
    assert np.flatnonzero(abs(values - values[0]) > 1e-4).tolist() == separated


@pytest.fixture
def rings(tmp_path):
    (tmp_path / "domain.pddl").write_text(RINGS)
    for name, cycle in (("hexagon", "bcdefa"), ("triangles", "bcaefd")):
        edges = " ".join(f"(edge {a} {b})" for a, b in zip("abcdef", cycle))
        text = f"(define (problem p) (:domain rings) (:objects a b c d e f) (:init {edges}) (:goal (done)))"
        (tmp_path / f"{name}.pddl").write_text(text)
    gnnattn.label(tmp_path / "domain.pddl", tmp_path, tmp_path / "labels", more_goals=0)
    return [f"--domain={tmp_path / 'domain.pddl'}", f"--dataset={tmp_path / 'labels'}", f"--output={tmp_path / 'out'}"]


def test_the_floor_of_a_hexagon_and_two_triangles(rings, tmp_path):
    """Of 3 + 4 states, the two initial ones look alike and cost 2 and 1."""
    expect(call("inspect", *rings), 0, "7 states", "floor is 0.1429, with 2 states")
    assert float(rows(tmp_path / "out/floor.csv")[-1]["error"]) == pytest.approx(1 / 7)
    confused = [
        (row["group"], row["optimal"], row["problem"], row["goal"]) for row in rows(tmp_path / "out/confused.csv")
    ]
    assert confused == [
        ("0", str(cost), str(tmp_path / f"{name}.pddl"), "(done)") for cost, name in ((1, "triangles"), (2, "hexagon"))
    ]
    expect(call("inspect", *rings, "--pairs"), 0, "floor is 0.0000, with 0 states")
    expect(call("inspect", *rings, "--preset=rgnn"), 0, "floor is 0.1429", "No floor binds")


def test_a_trained_model_is_above_its_floor(blocks):
    floor = gnnattn.wl_floor(blocks.domain, blocks.run, gnnattn.load_model(blocks.run))
    assert floor.states == 2 * 22
    assert floor.error <= floor.own.error < floor.model_error < math.inf
    assert floor.levels[0].error > floor.error


def test_labels_of_another_domain_are_not_used(rings, blocks, tmp_path):
    expect(call("inspect", *rings, f"--domain={blocks.domain}"), 2, "another domain", "has no labels")
    for name in ("hexagon", "triangles"):
        (tmp_path / f"{name}.pddl").unlink()
    expect(call("inspect", *rings, f"--domain={blocks.domain}"), 2, "hexagon", "not of the domain")


@pytest.fixture
def looking(blocks, tmp_path):
    return [
        f"--model={blocks.run}",
        f"--domain={blocks.domain}",
        f"--problem={blocks.problems[2]}",
        f"--output={tmp_path}",
    ]


def test_the_table_has_every_weight_of_the_state_that_a_plan_reaches(blocks, looking, tmp_path):
    model, task = gnnattn.load_model(blocks.run), gnnattn.load_task(blocks.domain, blocks.problems[2])
    action = task.actions(task.initial_state)[0]
    (tmp_path / "plan").write_text(f"; A comment\n{str(task.step(action)).upper()}\n(fly)\n")
    expect(call("inspect", *looking, f"--plan_file={tmp_path / 'plan'}", "--step=1"), 0, "attention.png")
    wanted = gnnattn.explain(model, gnnattn.State.from_task(task, task.successor(task.initial_state, action)))
    table = rows(tmp_path / "attention.csv")
    assert [row["source"] for row in table] == [row.source for row in wanted.rows()]
    np.testing.assert_allclose(
        [float(row["weight"]) for row in table], [row.weight for row in wanted.rows()], atol=1e-6
    )
    assert (tmp_path / "attention.png").read_bytes().startswith(b"\x89PNG")
    expect(call("inspect", *looking, f"--plan_file={tmp_path / 'plan'}"), 2, "plan:3", "(fly)")
    expect(call("inspect", *looking, f"--plan_file={tmp_path / 'plan'}", "--step=3"), 2, "only 2 steps")
    expect(call("inspect", *looking, "--objects=B3, b2", "--format=svg"), 0)
    assert {row["receiver"] for row in rows(tmp_path / "attention.csv")} == {"b2", "b3"}


@pytest.mark.parametrize(
    "flags, text",
    [
        (["--objects=b9"], "no object b9"),
        (["--format=gif"], "--format=gif"),
        (["--model="], "--problem needs --model"),
        (["--problem="], "--dataset"),
        (["--step=1"], "--step needs --plan_file"),
        (["--width=4"], "--width cannot go with --model"),
        (["--model=pretrained:ipc23/ferry"], "another domain"),
        (["--problem=", "--dataset=nowhere"], "nowhere: no such folder"),
    ],
)
def test_bad_input_is_refused(looking, tmp_path, flags, text):
    expect(call("inspect", *looking, *flags), 2, text)
    assert not list(tmp_path.iterdir())


def test_the_picture_shows_the_weights_under_names_that_stay_text(tmp_path):
    names = [r"$\undefined$", "_b", *(f"o{i}" for i in range(40))]
    state = gnnattn.State.from_atoms(SIGNATURE, names, [("e", names[0], other) for other in names])
    model = gnnattn.Model.initial(gnnattn.preset("attention", rounds=3, width=8, heads=2), SIGNATURE)
    figure = gnnattn.plot_attention(model, state, objects=["_b", "o1"])
    np.testing.assert_allclose(figure.axes[1].images[0].get_array(), np.ones((2, 3)), atol=1e-6)
    figure = gnnattn.plot_attention(model, state)
    shown = re.search(r"(\d+) of 84 messages", figure.get_suptitle())
    assert int(shown[1]) == len(figure.axes[0].images[0].get_array()) < 84
    figures.save(figure, tmp_path / "names.png")  # Read as mathematics, the first name would raise.


def test_a_maximum_shows_the_share_of_channels_that_each_message_wins():
    state = gnnattn.State.from_atoms(SIGNATURE, "abcd", [("e", "a", "b"), ("e", "a", "c"), ("e", "d", "a")])
    config = gnnattn.preset("attention", aggregation="max", rounds=1, width=8)
    explanation = attention_map.attend(gnnattn.Model.initial(config, SIGNATURE), state, ["a"])
    wins = (explanation.messages[0, 2] > explanation.messages[0, 0]).mean()
    assert 0 < wins < 1
    np.testing.assert_allclose(explanation.attention[0, :, 0], [(1 - wins) / 2, (1 - wins) / 2, wins])  # b and c tie.
    with pytest.raises(gnnattn.InputError, match="aggregation is sum"):
        gnnattn.plot_attention(gnnattn.Model.initial(config.replace(aggregation="sum"), SIGNATURE), state)
