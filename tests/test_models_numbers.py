"""Numbers on their way from a task to the network: signatures, labels, stored files and both back ends."""

import dataclasses
import json
import shutil

import jax
import jax.numpy as jnp
import jobs
import numpy as np
import pytest
from planning_cases import task_of, tolls, walk
from reference import phi
from reference_cases import assert_close, random_model, tiny

import gnnattn
from gnnattn import pddl
from gnnattn.analysis import refinement
from gnnattn.data import labels as labels_lib
from gnnattn.data import magnitudes
from gnnattn.data.encoder import encode
from gnnattn.data.examples import encode_labels
from gnnattn.experiments.study import materials
from gnnattn.inference import depth
from gnnattn.models import transfer
from gnnattn.planning import space, tables
from gnnattn.teaching import dataset, plan_labels, sources

pytestmark = pytest.mark.usefixtures("quick_compilation")

OLD = jobs.ROOT / "tests/fixtures/v2/costs"
SMALL = gnnattn.preset("default", width=8, rounds=2)
TANKS = """
(define (domain tanks) (:requirements :numeric-fluents :action-costs)
  (:predicates (pipe ?a ?b) (used ?a))
  (:functions (level ?a) (size ?a) (fee ?a ?b) (energy) (pourings) (total-cost))
  (:action pour :parameters (?a ?b)
    :precondition (and (pipe ?a ?b) (>= (level ?a) 1) (< (level ?b) (size ?b)) (> (energy) 0))
    :effect (and (used ?a) (decrease (level ?a) 1) (increase (level ?b) 1) (decrease (energy) 1)
                 (increase (pourings) 1) (increase (total-cost) (fee ?a ?b)))))
"""
TANKS_PROBLEM = """
(define (problem three) (:domain tanks) (:objects a b c)
  (:init (pipe a b) (pipe b c) (pipe a c) (= (fee a b) 1) (= (fee b c) 2) (= (fee a c) 9) (= (energy) 4)
         (= (level a) 3) (= (level b) 0) (= (level c) 0) (= (size a) 3) (= (size b) 2) (= (size c) 5)
         (= (pourings) 0) (= (total-cost) 0))
  (:goal (and (used a) {goal})) {metric})
"""
METRIC = "(:metric minimize (total-cost))"


def tanks(goal="(> (level c) (level a))", metric=METRIC):
    return task_of(TANKS, TANKS_PROBLEM.format(goal=goal, metric=metric))


def signature_of(task):
    return gnnattn.Signature.from_domain(task.domain, [task.problem])


def triangle():
    return gnnattn.load_task(OLD / "domain.pddl", OLD / "triangle.pddl")


def outputs(model, states, **options):
    heads = gnnattn.predict(model, states, **options)
    return np.concatenate([heads.values, *heads.action_scores])


def test_features_are_bounded_and_the_same_under_jit():
    values = np.array([0, 1e-3, -1, 7, -300, 1e9, -1e29])
    for scale in (0, 5, np.inf):
        expected = [phi(value, scale) for value in values] + [np.zeros(magnitudes.FEATURES)]
        padded = np.append(values, np.nan)
        assert_close(magnitudes.features(padded, scale), expected, 1e-6)
        assert_close(jax.jit(magnitudes.features, static_argnums=2)(padded, scale, jnp), expected, 1e-6)
    assert np.abs(magnitudes.features(np.array([1e300, -1e300]), 1e30)).max() == 1


def test_a_signature_has_only_the_numbers_that_its_problems_can_have():
    def kinds(task):
        signature = signature_of(task)
        return [name for name in signature.numbers if not name.startswith("margin:")], signature.cost_functions

    values = ["value:energy", "value:level", "value:size"]
    assert kinds(tanks("", metric="")) == (values, ())
    assert kinds(tanks("(> (level c) 1)", metric="")) == (["lower:level", "raise:level", *values], ())
    assert kinds(tanks()) == (sorted(["between", "lower:level", "raise:level", "value:fee", *values]), ("fee",))
    assert signature_of(tanks()).actions[0].margins == 3
    task = triangle()
    plain = gnnattn.Signature.from_domain(task.domain, [dataclasses.replace(task.problem, metric=False)])
    assert not SMALL.encoding(plain).has_numbers


def test_an_outline_tells_values_apart_and_keeps_what_a_signature_needs(tmp_path):
    task, read = tanks(), []
    text = TANKS_PROBLEM.format(goal="(> (level c) (level a))", metric=METRIC)
    for i, variant in enumerate([text, text.replace("(fee a c) 9", "(fee a c) 8"), text.replace("(> ", "(>= ")]):
        (tmp_path / f"{i}.pddl").write_text(variant)
        read.append(materials._read(task.domain, tmp_path / f"{i}.pddl"))
    outlines, contents = zip(*read)
    assert len(set(contents)) == 3
    assert gnnattn.Signature.from_domain(task.domain, [outlines[0].goals]) == signature_of(task)


def test_a_dense_function_is_a_table_unless_it_labels_a_predicate():
    task = triangle()
    pairs = [(a, b) for a in "abcdefg" for b in "abcdefg" if a != b]
    dense = dataclasses.replace(task.problem, values={pddl.Atom("toll", pair): 1.0 for pair in pairs})
    assert not tables.find_functions(task.domain, task.problem)
    assert tables.find_functions(task.domain, dense) == {"value:toll"}
    roads = [*pairs, ("a", "h")]
    labelled = dataclasses.replace(dense, init=tuple(pddl.Atom("road", pair) for pair in roads))
    assert not tables.find_functions(task.domain, labelled)
    encoding = SMALL.encoding(dataclasses.replace(signature_of(task), tables=("value:toll",)))
    assert not encoding.valued and encoding.action_width == 1


def test_costs_are_seen_under_any_metric_that_has_them():
    domain = TANKS.replace("(increase (pourings) 1)", "(increase (pourings) (size ?a))")
    for metric, functions in (("(pourings)", ("size",)), ("(total-cost)", ("fee",)), ("(total-time)", ())):
        task = task_of(domain, TANKS_PROBLEM.format(goal="", metric=f"(:metric minimize {metric})"))
        assert signature_of(task).cost_functions == functions


def test_values_and_scores_follow_the_tolls():
    tasks = [tolls({("start", "end"): toll, ("start", "mid"): 1, ("mid", "end"): 1}) for toll in (1, 1000)]
    model, states = random_model(SMALL, signature_of(tasks[0])), list(map(gnnattn.State.from_task, tasks))
    cheap, dear = (outputs(model, [state]) for state in states)
    assert (abs(cheap - dear) > 1e-3).all()
    *_, classes = refinement.refine(model.encoding, encode(model.encoding, [*states, states[0]]))
    assert classes[0] == classes[2] != classes[1]


@pytest.mark.parametrize("make", [triangle, tanks])
def test_a_search_sees_what_predict_does_on_both_back_ends_and_for_any_subset_of_actions(make):
    task = make()
    model, states = random_model(SMALL, signature_of(task)), walk(task, np.random.default_rng(0), 2)[0]
    model = model.with_rounds(2)
    expected = gnnattn.predict(model, [gnnattn.State.from_task(task, state) for state in states])
    for backend in ("native", "jax"):
        guide = gnnattn.Predictor(model, backend=backend).guide(task)
        for state, value, scores in zip(states, expected.values, expected.action_scores):
            for chosen in (slice(None), slice(1), slice(1, None)):
                advice = guide.advice(state, task.actions(state)[chosen], None)
                assert_close([advice.value, *advice.scores], [value, *scores[chosen]])


def test_labels_keep_their_numbers_in_a_file_and_under_another_goal(tmp_path):
    task, rng = tanks(), np.random.default_rng(0)
    model = random_model(SMALL, signature_of(task))
    network = gnnattn.Predictor(model).network

    def check(labels, states):
        dataset.write_labels(tmp_path / "labels", [labels], {})
        count, (stored,) = len(labels.action_counts), dataset.read_labels(tmp_path / "labels")[0]
        heads = network.run(encode_labels(model.encoding, stored, count), model.config.rounds)
        expected = outputs(model, [gnnattn.State.from_task(task, state, prune=True) for state in states[:count]])
        assert_close(np.concatenate([heads.values, heads.scores]), expected)

    whole = space.expand(task, max_states=1000)
    labels = labels_lib.from_space(whole, task.instance, whole.own_distances(), 8, rng)
    check(labels, labels.states)
    easier = task.with_goal(*task.required)
    first = int(task.actions(task.initial_state)[0])
    in_hindsight = plan_labels.from_plan(easier, [first], "policy", rng)
    assert len(in_hindsight.numbers.rows) < len(in_hindsight.under_goal_of(task).numbers.rows)
    check(in_hindsight.under_goal_of(task), [task.initial_state, task.apply(task.initial_state, first)])


def test_chains_of_valued_atoms_count_towards_the_depth():
    task = tolls(dict.fromkeys(zip(["start", "a", "b"], ["a", "b", "end"]), 1))
    assert depth.longest_chain(task, task.predicates) == 0
    assert depth.longest_chain(task, task.predicates, ["value:toll"]) == 3


def test_a_rule_of_your_own_sees_numbers_and_explain_names_them():
    def swap(param, arguments):
        return arguments[::-1] @ param("w", (arguments.shape[1],) * 2)

    signature = gnnattn.Signature.of({}, functions={"toll": 2, "fuel": 1, "clock": 0})
    model = gnnattn.Model.initial(tiny(message=swap, noise=False, rounds=1), signature)
    values = {("toll", "a", "b"): 3, ("fuel", "a"): 0.5, ("clock",): -2}
    states = [gnnattn.State.from_atoms(signature, "ab", [], values=values | {("toll", "a", "b"): v}) for v in (3, 30)]
    cheap, dear = (gnnattn.explain(model, state) for state in states)
    assert cheap.features == (("value:clock() = -2", "value:fuel(a) = 0.5"), ("value:clock() = -2",))
    assert [edge.source for edge in dear.edges] == ["value:toll(a, b) = 30"] * 2
    added = (phi(30, 30) - phi(3, 3)) @ model.params["round/message/value:toll/numbers"].transpose(1, 0, 2)
    assert_close(dear.messages[0] - cheap.messages[0], added)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"speed": ([0], [1])}, "undefined function speed"),
        ({"toll": ([0, 1], [1])}, r"function toll: expected integers of shape \[count, 2\]"),
        ({"toll": ([[0, 2]], [1])}, "function toll: an argument is outside"),
        ({"toll": ([[0, 1]], [np.nan])}, "function toll: expected a finite number"),
        ({"toll": ([[0, 1]], ["dear"])}, "function toll: expected its terms' arguments, and a number"),
        ({"toll": 3}, "function toll: expected its terms' arguments, and a number"),
        ({"toll": ([[0, 1], [0, 1]], [1, 2])}, "function toll: a term is given twice"),
    ],
)
def test_bad_values_are_refused(values, reason):
    with pytest.raises(gnnattn.InputError, match=reason):
        gnnattn.State.from_arrays(gnnattn.Signature.of({}, functions={"toll": 2}), 2, {}, values=values)


def test_a_stored_model_of_a_domain_with_costs_gives_its_outputs_and_can_gain_numbers():
    model, state = gnnattn.load_model(OLD / "run"), gnnattn.State.from_task(task := triangle())
    expected = json.loads((OLD / "expected.json").read_text())
    value, *scores = outputs(model, [state])
    assert_close([value, *sorted(scores)], [expected["value"], *expected["action_scores"]])
    assert gnnattn.solve(model, task).status == "solved"
    batch = gnnattn.make_batch(model.config, [state])  # It has the numbers, which the weights do not see.
    assert_close(jax.jit(gnnattn.Network(model.config).apply)(model.variables, batch).values, [value])
    signature = gnnattn.Signature.from_domain(task.domain, [task.problem], initial=model.signature)
    assert transfer.carry_over(model, model.config, signature).fresh == ("the actions' numbers", "value:toll")


def test_a_stored_dataset_gets_its_static_values_from_the_problem():
    task = triangle()
    stored = dataset.Dataset(OLD / "dataset", task.domain).get(task.source, sources.LabelOptions(), any_limits=True)
    assert sorted(stored.labels[0].instance.numbers.values) == [1, 2, 7, 50]


def test_a_stored_run_on_a_domain_with_costs_resumes_without_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(OLD, tmp_path / "copy"))
    (tmp_path / "copy/run/model.safetensors").unlink()
    jobs.expect(jobs.call("train", "--flagfile=run/flags.txt", "--workdir=run"), 0, "written again")
    np.testing.assert_equal(dict(gnnattn.load_model("run").params), dict(gnnattn.load_model(OLD / "run").params))


def test_a_numeric_goal_that_training_never_had_is_unseen_with_one_warning(caplog):
    model = random_model(SMALL, signature_of(tanks("")))
    assert_close(*(outputs(model, [gnnattn.State.from_task(task)]) for task in (tanks(""), tanks())))
    assert caplog.text.count("had a goal on the value of (level ...)") == 1
