"""What a user may pass to `train`: an optimiser, a loss, a first model, plans and a plugin."""

import shutil
import sys

import jax.numpy as jnp
import jobs
import numpy as np
import optax
import pytest
from jobs import SMALL, call, expect, metrics

import gnnattn
from gnnattn.teaching.dataset import read_labels

blocks, in_process = jobs.blocks, jobs.in_process
pytestmark = pytest.mark.usefixtures("in_process")
SHORT = {"steps": 3, "validations": 1, "log_every": 1, "progress_bar": False}
KEEP = {name: SMALL[name] for name in ("shards", "batch_size", "more_goals")}  # The rest comes from the first model.
STILL = optax.sgd(0.0)
FERRY = """(define (domain crossing) (:types car location)
  (:predicates (empty-ferry) (on ?c - car) (at ?c - car ?l - location) (at-ferry ?l - location) (windy ?l - location))
  (:action board :parameters (?c - car ?l - location) :precondition (and (empty-ferry) (at-ferry ?l) (at ?c ?l))
    :effect (and (not (empty-ferry)) (not (at ?c ?l)) (on ?c)))
  (:action debark :parameters (?c - car ?l - location) :precondition (and (at-ferry ?l) (on ?c))
    :effect (and (not (on ?c)) (empty-ferry) (at ?c ?l)))
  (:action sail :parameters (?a ?b - location) :precondition (and (at-ferry ?a) (not (at-ferry ?b)))
    :effect (and (not (at-ferry ?a)) (at-ferry ?b))))"""
CROSSING = """(define (problem one) (:domain crossing) (:objects c - car here there - location)
  (:init (empty-ferry) (at-ferry here) (at c here) (windy there)) (:goal (at c there)))"""


@pytest.fixture
def train(blocks):
    return lambda *folder, **options: gnnattn.train(blocks.domain, blocks.folder, *folder, **SHORT | options)


def test_an_optimiser_that_does_not_move_returns_the_first_model(train, blocks):
    first = gnnattn.load_model(blocks.run)
    model = train(init=first, optimizer=STILL, **KEEP)
    assert model.config == first.config
    np.testing.assert_equal(dict(model.params), dict(first.params))


def test_an_optimiser_sees_the_parameters_by_name_and_keeps_its_schedule(train, blocks, tmp_path):
    """Only the value head may move, and only in the first step, by the rate times the sign of its gradient."""
    first, rate = gnnattn.load_model(blocks.run), optax.piecewise_constant_schedule(0.25, {1: 0.0})
    parts = {True: optax.chain(optax.scale_by_sign(), optax.scale_by_learning_rate(rate)), False: optax.set_to_zero()}
    optimizer = optax.partition(parts, lambda params: {name: name.startswith("value/") for name in params})
    model = train(init=first, optimizer=optimizer, **KEEP)
    moves = {name: np.abs(model.params[name] - value).round(4) for name, value in first.params.items()}
    assert {name.split("/")[0] for name, move in moves.items() if move.any()} == {"value"}
    assert {float(size) for move in moves.values() for size in move.ravel()} == {0, 0.25}


def test_a_function_is_a_loss_beside_the_named_ones(train, tmp_path):
    def each(outputs, targets):
        return jnp.abs(outputs.values - targets.values)

    def whole(outputs, targets):
        return each(outputs, targets).mean(where=targets.example)

    train(tmp_path, loss={each: 2.0, whole: 0.5, "regression": 0.0}, **SMALL)
    for line in metrics(tmp_path):
        assert [line["custom_each"], line["custom_whole"], line["loss"] / 2.5] == pytest.approx(
            [line["regression"]] * 3
        )
        assert line["gradient_norm"] > 0  # The named loss has no weight.


@pytest.mark.parametrize(
    "options, text",
    [
        ({"optimizer": optax.adam}, "expected an optax transformation"),
        ({"optimizer": STILL, "learning_rate": 0.1}, "learning_rate is a setting of the default optimiser"),
        ({"loss": lambda outputs, targets: outputs.values[:2]}, r"returned the shape \(2,\)"),
        ({"loss": lambda outputs, targets: None}, "returned NoneType"),
        ({"loss": []}, "at least one"),
        ({"init": "pretrained:ipc23/ferry"}, "width=8"),
        ({"init": "absent"}, "absent"),
        ({"plans": "absent"}, "^plans=absent"),
    ],
)
def test_a_bad_argument_is_named(train, options, text):
    with pytest.raises(gnnattn.InputError, match=text):
        train(**SMALL | options)


def test_a_pretrained_model_is_tuned_on_a_domain_with_a_new_relation(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "domain.pddl").write_text(FERRY)
    (tmp_path / "one.pddl").write_text(CROSSING)
    flags = ["--domain=domain.pddl", "--problems=one.pddl", "--workdir=run", "--steps=1", "--validations=1"]
    flags += ["--shards=1", "--learning_rate=0"]
    expect(call("train", *flags, "--init=pretrained:ipc23/ferry"), 0, "start fresh: state:windy\n")
    first, model = gnnattn.load_model("pretrained:ipc23/ferry"), gnnattn.load_model("run")
    assert model.config == first.config
    np.testing.assert_equal({name: model.params[name] for name in first.params}, dict(first.params))
    expect(call("train", "--flagfile=run/flags.txt", "--workdir=run"), 0, "nothing was trained")
    expect(call("train", *flags, "--init=pretrained:ipc23/rovers"), 2, "--init was weights with the hash")


def test_plans_label_a_problem_that_is_too_large_and_are_checked_first(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "domain.pddl").write_text(FERRY)
    (tmp_path / "one.pddl").write_text(CROSSING)
    (tmp_path / "plans").mkdir()
    flags = [*jobs.TINY, "--domain=domain.pddl", "--problems=one.pddl", "--steps=1", "--validations=1"]
    flags += ["--max_states=1", "--plans=plans"]
    expect(call("train", *flags, "--workdir=run"), 2, "no plan for any problem")
    board, sail, back, debark = "(board c here)", "(sail here there)", "(sail there here)", "(debark c there)"
    for steps, text in [([board, debark], "one.plan:2"), ([board, sail], "goal"), (["(fly c)"], "one.plan:1")]:
        (tmp_path / "plans/one.plan").write_text("\n".join(steps))
        expect(call("train", *flags, "--workdir=run"), 2, "one.plan", text)
    (tmp_path / "plans/one.plan").write_text("\n".join([sail, back, board, sail, debark, "; cost = 5"]))
    shutil.copy("plans/one.plan", "plans/other.plan")
    expect(call("train", *flags, "--workdir=run"), 0, "1 have plans of yours", "other.plan")
    (labels,), _ = read_labels("run/labels/0.safetensors")
    assert set(labels.values[: len(labels.action_counts)].tolist()) == {3, 2, 1, 0}  # The needless round trip is gone.
    (tmp_path / "plans/one.plan").write_text("\n".join([board, sail, debark]))
    expect(call("train", *flags, "--workdir=run"), 2, "--plans was")


def test_a_plugin_gives_the_binary_a_loss_and_the_run_records_it(blocks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("gnnattn.runtime.plugins._loaded", {})
    (tmp_path / "own_losses.py").write_text("def twice(out, targets): return 2 * abs(out.values - targets.values)")
    flags = [*blocks.training, "--steps=2", "--validations=1", "--loss=own_losses.twice", "--workdir=run"]
    expect(call("train", *flags), 2, "unknown loss")
    expect(call("train", *flags, "--plugin=own_losses"), 0)
    (line,) = metrics(tmp_path / "run")
    assert line["loss"] == pytest.approx(2 * line["error"])
    assert "--plugin=own_losses\n" in (tmp_path / "run/flags.txt").read_text()
