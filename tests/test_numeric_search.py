"""Numbers and costs in the relaxation, in plans, in the search and in what an actor derives."""

import math

import numpy as np
import pytest
from planning_cases import task_of
from test_search import untrained

import gnnattn
from gnnattn import native
from gnnattn.planning import numbers, space
from gnnattn.plans import checking
from gnnattn.plans.orders import Orders
from gnnattn.search import best_first, blank, table
from gnnattn.search.base import Budget, Stopped
from gnnattn.search.options import SearchOptions
from gnnattn.teaching import hindsight, plan_labels

compiled = pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
TANKS = """(define (domain tanks) (:predicates (open ?t)) (:functions (level ?t) (stock) (spilt))
  (:action open :parameters (?t) :effect (open ?t))
  (:action fill :parameters (?t) :precondition (and (open ?t) (>= (stock) 2))
    :effect (and (increase (level ?t) 2) (decrease (stock) 2)))
  (:action spill :effect (increase (spilt) 1)))"""
TOLLS = """(define (domain tolls) (:predicates (at ?x) (road ?x ?y) (on ?p) (safe ?p) (parcel ?p))
  (:functions (toll ?x ?y) (total-cost))
  (:action drive :parameters (?x ?y) :precondition (and (at ?x) (road ?x ?y) (forall (?p) (imply (on ?p) (safe ?p))))
    :effect (and (at ?y) (not (at ?x)) (increase (total-cost) (* 2 (toll ?x ?y)))))
  (:action wrap :parameters (?p) :precondition (parcel ?p) :effect (and (safe ?p) (increase (total-cost) 1))))"""


def tanks(goal, stock=100, init=""):
    values = f"(= (level a) 0) (= (level b) 0) (= (stock) {stock}) (= (spilt) 0)"
    return task_of(TANKS, f"(define (problem p) (:domain tanks) (:objects a b) (:init {init} {values}) (:goal {goal}))")


def tolls(roads, goal, init=""):
    facts = " ".join(f"(road c{x} c{y}) (= (toll c{x} c{y}) {toll})" for (x, y), toll in roads.items())
    objects = " ".join(f"c{i}" for i in range(1 + max(map(max, roads))))
    body = f"(:objects p {objects}) (:init (at c0) {init} {facts}) (:goal {goal}) (:metric minimize (total-cost))"
    return task_of(TOLLS, f"(define (problem p) (:domain tolls) {body})")


def relaxed(task, **options):
    relaxation = task.relaxation(1000, **options)
    value = relaxation.evaluate(task.initial_state)
    return value, [str(task.step(action)) for action in relaxation.first_steps(task.initial_state, [0])[0]]


def named(task, *names):
    state, plan = task.initial_state, []
    for name in names:
        plan += [action for action in task.actions(state).tolist() if str(task.step(action)) == name]
        state = task.successor(state, plan[-1])
    return plan


@compiled
def test_a_relaxed_plan_repeats_an_update_and_knows_its_direction():
    assert relaxed(tanks("(>= (level a) 9)")) == (1 + 5, ["(open a)"])
    assert relaxed(tanks("(= (* 3 (level b)) 12)", init="(open b)")) == (2, ["(fill b)"])
    assert relaxed(tanks("(= (level a) -2)"))[0] == relaxed(tanks("(> (level a) 1)", stock=1))[0] == math.inf


@compiled
def test_a_relaxed_plan_meets_a_quantifier_and_weighs_costs():
    roads = {(0, 2): 1000, (0, 1): 1, (1, 2): 1}
    assert relaxed(tolls(roads, "(at c2)"))[1] == ["(drive c0 c2)"]
    assert relaxed(tolls(roads, "(at c2)"), cost_share=0.5)[1] == ["(drive c0 c1)"]
    assert relaxed(tolls(roads, "(at c2)", "(on p) (parcel p)"))[1] == ["(wrap p)"]
    assert relaxed(tolls(roads, "(at c2)", "(on p)"))[0] == math.inf


def test_a_tally_tells_no_states_apart():
    assert len(space.expand(tanks("(>= (level a) 2)", stock=2), max_states=100).states) == 4 + 2 + 2


def test_needless_numeric_actions_are_eliminated_and_the_others_may_change_places():
    task = tanks("(and (>= (level a) 2) (>= (level b) 2))")
    plan = named(task, "(spill)", "(open a)", "(fill a)", "(fill a)", "(open b)", "(fill b)")
    plan = checking.eliminate_actions(task, plan)
    assert plan == named(task, "(open a)", "(fill a)", "(open b)", "(fill b)")
    orders, rng = Orders(task, plan), np.random.default_rng(0)
    paths = {tuple(orders.follow(rng)) for _ in range(200)}
    assert len(paths) > 2 and all(checking.is_valid(task, path) for path in paths)
    assert orders.movable[task.initial_state] == {plan[0], plan[2]}


def test_the_search_goes_on_to_a_cheaper_plan_and_on_a_tiny_task_to_the_least():
    rng = np.random.default_rng(0)
    roads = {(x, y): (y - x) ** 3 + int(rng.integers(2)) for x in range(12) for y in range(x + 1, 12)}
    task = tolls(roads, "(at c11)")
    model, whole = untrained(task), space.expand(task, max_states=100)
    first, later = (gnnattn.solve(model, task, neighbourhood=0, improvement=effort).cost for effort in (0, 500))
    assert first > later >= gnnattn.solve(model, task).cost == whole.own_distances()[whole.position[task.initial_state]]


def test_in_hindsight_a_numeric_goal_moves_to_the_nearest_that_the_search_came():
    task = tanks("(= (level a) 7)", stock=6)
    search = best_first.BestFirst(task, gnnattn.Predictor(untrained(task)).guide(task), SearchOptions(), ("value",))
    with pytest.raises(Stopped):
        search.run(1000)
    easier, plan = hindsight.solved_by(search.attempts)
    assert checking.is_valid(easier, plan) and not easier.is_goal(easier.initial_state)
    assert task.numbers.values(task.follow(task.initial_state, plan)[1])[gnnattn.pddl.Atom("level", ("a",))] == 6


@compiled
def test_a_step_that_uses_something_up_comes_with_the_actions_that_refill_it():
    domain = """(define (domain car) (:predicates (at ?x) (road ?x ?y) (pump ?x)) (:functions (fuel))
      (:action drive :parameters (?x ?y) :precondition (and (at ?x) (road ?x ?y) (>= (fuel) 1))
        :effect (and (at ?y) (not (at ?x)) (decrease (fuel) 1)))
      (:action refuel :parameters (?x) :precondition (and (at ?x) (pump ?x)) :effect (increase (fuel) 1)))"""
    problem = "(define (problem p) (:domain car) (:objects a b c) (:init {} (= (fuel) 1)) (:goal (at c)))".format
    roads = "(at a) (road a b) (road b c)"
    assert relaxed(task_of(domain, problem(f"{roads} (pump a)")))[1] == ["(drive a b)", "(refuel a)"]
    assert relaxed(task_of(domain, problem(f"{roads} (pump b)")))[1] == ["(drive a b)"]


def without_a_network(task, evaluations):
    return table.with_queues(["lookahead"], task, blank.guide(Budget(max_evaluations=evaluations)))


@compiled
def test_a_subgoal_is_followed_until_it_holds_though_that_undoes_another():
    """The well is 20 steps from the plant, and each unit needs its own trip."""
    domain = """(define (domain garden) (:functions (x) (y) (carried) (poured))
      (:action north-east :effect (and (increase (x) 1) (increase (y) 1)))
      (:action south-west :effect (and (decrease (x) 1) (decrease (y) 1)))
      (:action north :effect (increase (y) 1)) (:action south :effect (decrease (y) 1))
      (:action draw :precondition (and (= (x) 0) (= (y) 0) (< (carried) 1)) :effect (increase (carried) 1))
      (:action pour :precondition (and (= (x) 12) (= (y) 20) (>= (carried) 1))
        :effect (and (decrease (carried) 1) (increase (poured) 1))))"""
    init = "(= (x) 12) (= (y) 20) (= (carried) 0) (= (poured) 0)"
    task = task_of(domain, f"(define (problem p) (:domain garden) (:init {init}) (:goal (= (poured) 3)))")
    assert checking.checked(task, without_a_network(task, 300)).plan.count("(pour)") == 3


@compiled
def test_an_amount_that_depends_on_the_state_moves_a_term_the_way_that_it_really_does():
    domain = """(define (domain boat) (:predicates (moored)) (:functions (x) (speed))
      (:action east :effect (increase (x) (speed))) (:action west :effect (decrease (x) (speed)))
      (:action faster :effect (increase (speed) 1))
      (:action moor :precondition (and (<= (x) -200) (>= (x) -201)) :effect (moored)))"""
    task = task_of(domain, "(define (problem p) (:domain boat) (:init (= (x) 0) (= (speed) 2)) (:goal (moored)))")
    assert [task.step(action).predicate for action in without_a_network(task, 10)] == ["west"] * 100 + ["moor"]


def test_the_network_is_shown_the_gaps_of_a_disjunctive_goal():
    def gaps(goal):
        task = tanks(goal)
        valued, _ = task.numbers.of_states([task.initial_state])
        names = [quantity.name for quantity in numbers.quantities(task.domain)]
        shown = {(names[row[0]], int(row[1])): value for row, value in zip(valued.rows, valued.values)}
        return {key: value for key, value in shown.items() if key[0].startswith(("raise", "lower"))}

    assert gaps("(or (>= (level a) 9) (>= (level b) 4))") == {("raise:level", 0): 9, ("raise:level", 1): 4}
    assert gaps("(or (open a) (not (= (level a) 0)))") == {}
    assert len(gnnattn.solve(untrained(task := tanks("(or (>= (level a) 9) (>= (level b) 4))")), task).plan) <= 6


@pytest.mark.parametrize("stock, is_harmless", [(4, True), (2, False)])
def test_using_up_a_stock_is_excused_if_the_plan_can_spare_it(stock, is_harmless):
    task = tanks("(>= (level b) 2)", stock, "(open a)")
    labels = plan_labels.from_plan(task, named(task, "(open b)", "(fill b)"), "policy", np.random.default_rng(0))
    first = slice(labels.action_counts[0])
    excused = [task.domain.schemas[schema].name for schema in labels.actions[first][labels.harmless[first], 0]]
    assert excused == ["fill"] * is_harmless
