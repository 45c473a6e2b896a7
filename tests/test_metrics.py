"""Metrics that are more than fixed action costs: what a plan costs, and how far the search lowers that."""

import math

import pytest
from jobs import call, expect
from numeric_cases import tiny
from planning_cases import task_of
from test_exact_numbers import atoms, solved

import gnnattn
from gnnattn import native
from gnnattn.planning import downward, interpreter
from gnnattn.plans import checking, shortening
from gnnattn.teaching import sources

compiled = pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
SHOP = """(define (domain shop) (:predicates (has ?x)) (:functions (price ?x) (rate) (bill))
  (:action join :precondition (> (rate) 0.5) :effect (and (assign (rate) 0.5) (increase (bill) 3)))
  (:action buy :parameters (?x) :precondition (not (has ?x))
    :effect (and (has ?x) (increase (bill) (* (rate) (price ?x))))))"""
SURVEY = """(define (domain survey) (:predicates (at ?x) (road ?x ?y) (seen ?x)) (:functions (worth ?x) (score))
  (:action go :parameters (?x ?y) :precondition (and (at ?x) (road ?x ?y))
    :effect (and (at ?y) (not (at ?x)) (decrease (score) 1)))
  (:action look :parameters (?x) :precondition (and (at ?x) (not (seen ?x)))
    :effect (and (seen ?x) (increase (score) (worth ?x)))))"""


def shop(price, metric="minimize (bill)"):
    init = f"(= (price hat) {price}) (= (rate) 1) (= (bill) 0)"
    return SHOP, f"(define (problem p) (:objects hat) (:init {init}) (:goal (has hat)) (:metric {metric}))"


def survey(length, worth):
    """A road whose far end is worth a look. The goal is to be at its start."""
    roads = " ".join(f"(road c{i} c{i + 1}) (road c{i + 1} c{i}) (= (worth c{i}) 0)" for i in range(length))
    objects = " ".join(f"c{i}" for i in range(length + 1))
    init = f"(at c0) {roads} (= (worth c{length}) {worth}) (= (score) 5)"
    return (
        SURVEY,
        f"(define (problem p) (:objects {objects}) (:init {init}) (:goal (at c0)) (:metric maximize (score)))",
    )


@pytest.mark.parametrize("without", ["", "1"])
@pytest.mark.parametrize(
    "effect, metric, cost, value",
    [
        ("(increase x y) (increase y 1)", "minimize x", 7, 9),
        ("(increase total-cost x) (increase x 1)", "minimize (total-cost)", 5, 5),
        ("(increase total-cost 1) (increase z 1) (when (> z 0) (increase total-cost 5))", "minimize total-cost", 7, 7),
        ("(forall (?c) (increase x (f ?c)))", "minimize x", 6, 8),
        ("(forall (?c) (increase (f ?c) 1))", "minimize (+ (f o) (* 10 (f p)))", 22, 43),
        ("(scale-up x 3)", "minimize (+ x total-time)", 18, 20),
        ("(forall (?c) (assign x 7))", "minimize x", 5, 7),
        ("(assign u 4)", "minimize u", 4, 4),
        ("(increase x 5)", "maximize x", -10, 12),
        ("(increase total-cost -2)", "minimize (total-cost)", -4, -4),
        ("(increase x 1) (increase total-cost 3)", "minimize (* x total-cost total-time)", 48, 48),
        ("(increase x 1) (increase y 1)", "maximize (/ x y)", -0.8, 0.8),
    ],
)
def test_two_steps_cost_what_they_add_to_the_metric(effect, metric, cost, value, without, monkeypatch):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without)
    task = gnnattn.Task(*tiny(effect=effect, metric=metric))
    plan = task.actions(task.initial_state).tolist() * 2
    replay = checking.replay(task, plan)
    assert (replay.valid, replay.cost, replay.metric, checking.cost(task, plan)) == (True, cost, value, cost)
    assert (task.costs_along(plan) >= 0).all()
    assert downward.find_plan(task.domain, task.problem, max_evaluations=9).status == "unsupported"


def test_objects_that_the_metric_weighs_differently_are_no_twins():
    domain = "(define (domain d) (:functions (wear ?x)) (:action a :parameters (?x) :effect (increase (wear ?x) 1)))"
    init = " ".join(f"(= (wear {name}) 0)" for name in "pqr")
    task = task_of(
        domain, f"(define (problem p) (:objects p q r) (:init {init}) (:goal ()) (:metric minimize (wear r)))"
    )
    assert sorted(task.costs(task.actions(task.initial_state, prune=True))) == [0, 1]


@pytest.mark.parametrize("metric", ["minimize (bill)", "minimize (* (bill) (bill))"])
@pytest.mark.parametrize("price, plan", [(4, ("(buy hat)",)), (20, ("(join)", "(buy hat)"))])
def test_a_step_that_no_goal_needs_is_taken_if_it_pays(price, plan, metric):
    assert solved(task_of(*shop(price, metric))).plan == plan


def test_shortening_keeps_a_step_that_pays():
    task = task_of(*shop(20))
    plan = sorted(task.actions(task.initial_state).tolist(), key=task.step, reverse=True)
    assert shortening.shorten(task, plan, 0) == plan


@compiled
@pytest.mark.parametrize("length, worth, neighbourhood, score", [(2, 9, 1000, 10), (2, 3, 1000, 5), (12, 30, 100, 11)])
def test_the_search_goes_out_of_its_way_for_a_gain_that_is_worth_it(length, worth, neighbourhood, score):
    solution = solved(task_of(*survey(length, worth)), neighbourhood=neighbourhood)
    assert (solution.metric, solution.cost) == (score, 5 - score)


def test_a_metric_without_a_best_value_gets_a_plan():
    task = gnnattn.Task(*tiny(effect="(done) (increase x 1)", goal="(done)", metric="maximize x"))
    solution = solved(task)
    assert solution.metric == 2 + len(solution.plan) > 3
    assert interpreter.replay(task.domain, task.problem, atoms(solution.plan)).valid


def test_labels_have_the_costs_of_their_states():
    task = task_of(*shop(20))
    result = sources.label_problem(task.domain, task.problem, sources.LabelOptions())
    (labels,) = result.labels
    assert (result.initial_cost, result.detail) == (13, "")
    assert sorted(labels.costs) == [3, 3, 10, 20] and sorted(labels.values) == [0, 0, 10, 13]
    assert sorted(labels.regrets[labels.regrets < math.inf]) == [0, 0, 3, 7]


def test_labels_claim_no_optimal_cost_where_they_count_gains_as_free():
    task = task_of(*survey(2, 9))
    result = sources.label_problem(task.domain, task.problem, sources.LabelOptions())
    assert result.labels and result.initial_cost is None and "counts as free" in result.detail


def test_validate_gives_the_metric_beside_the_cost(tmp_path):
    for name, text in zip(("domain", "problem", "plan_file"), (*survey(1, 9), "(go c0 c1) (look c1) (go c1 c0)")):
        (tmp_path / name).write_text(text)
    flags = [f"--{name}={tmp_path / name}" for name in ("domain", "problem", "plan_file")]
    expect(call("validate", *flags), 0, "3 steps, cost -7 (metric 12)")
