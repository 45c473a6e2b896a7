"""Derived predicates, goals with choices and awkward costs: by expansion, and by Fast Downward."""

import math
import re

import pytest
from planning_cases import bundled, task_of, tolls

from gnnattn import pddl
from gnnattn.planning import downward
from gnnattn.teaching import sources

SCALES = """(define (domain scales) (:predicates (left ?x) (right ?x) (sold ?x))
  (:derived (loaded ?x) (left ?x))
  (:derived (tilted ?x) (or (and (loaded ?x) (not (right ?x))) (and (right ?x) (not (loaded ?x)))))
  (:action put :parameters (?x) :effect (left ?x))
  (:action take :parameters (?x) :effect (not (left ?x)))
  (:action sell :parameters (?x) :precondition (not (tilted ?x)) :effect (sold ?x)))"""
COURSES = """(define (domain courses) (:predicates (before ?a ?b) (sat ?a))
  (:derived (credited ?a) (and (sat ?a) (forall (?b) (imply (before ?b ?a) (credited ?b)))))
  (:action sit :parameters (?a) :effect (sat ?a)))"""
RELAYS = f"""(define (domain relays) (:predicates (r0)) (:action close :effect (r0))
  {" ".join(f"(:derived (r{i + 1}) (not (not (r{i}))))" for i in reversed(range(1200)))})"""
TORCH = """(define (domain torch) (:predicates (in ?x) (door ?x ?y) (known ?x) (dark))
  (:action walk :parameters (?a ?b) :precondition (and (in ?a) (door ?a ?b))
    :effect (and (not (in ?a)) (in ?b) (known ?b)))
  (:action hide :parameters (?a) :precondition (known ?a) :effect (and (not (in ?a)) (dark))))"""
HOUSE = "(in a) (door a b) (door b c)"


def small(domain, init, goal):
    return task_of(domain, f"(define (problem p) (:objects a b c) (:init {init}) (:goal {goal}))")


def two_routes(direct, first, second):
    return tolls({("start", "end"): direct, ("start", "mid"): first, ("mid", "end"): second})


def planned(task, **limits):
    return sources.label_problem(task.domain, task.problem, sources.LabelOptions(planner=True, **limits), expand=False)


CASES = {
    "both signs": (lambda: small(SCALES, "(right a)", "(sold a)"), 2),
    "both signs in the goal": (lambda: small(SCALES, "(right a) (left a)", "(tilted a)"), 1),
    "recursion under forall": (lambda: small(COURSES, "(before a b) (before b c)", "(credited c)"), 3),
    "a cycle under forall": (lambda: small(COURSES, "(before a b) (before b a)", "(credited a)"), math.inf),
    "many rules": (lambda: small(RELAYS, "", "(r1200)"), 1),
    "a delete that is no precondition": (lambda: small(TORCH, HOUSE, "(and (known c) (dark))"), 3),
    "a disjunctive goal": (lambda: small(TORCH, HOUSE, "(or (and (in c) (dark)) (and (known b) (dark)))"), 2),
    "an existential goal": (lambda: small(TORCH, HOUSE, "(exists (?x) (and (known ?x) (not (in ?x))))"), 2),
    "a goal that is false": (lambda: small(TORCH, HOUSE, "(= a b)"), math.inf),
    "a goal that is empty": (lambda: small(TORCH, HOUSE, "()"), 0),
    "fractions": (lambda: two_routes(0.31, 0.1, 0.2), 0.3),
    "long fractions": (lambda: two_routes(math.pi, math.sqrt(2), math.sqrt(2)), math.sqrt(8)),
    "large costs": (lambda: two_routes(4e12, 1e12, 2e12), 3e12),
}


@pytest.mark.parametrize("case", CASES)
def test_expansion_and_the_planner_give_the_optimal_cost(case):
    make, cost = CASES[case]
    task = make()
    assert sources.label_problem(task.domain, task.problem, sources.LabelOptions()).initial_cost == pytest.approx(cost)
    labelled = planned(task)
    assert labelled.status == ("planned" if cost < math.inf else "unsolvable"), labelled.detail
    assert labelled.initial_cost == pytest.approx(cost, rel=1e-12)


def test_the_network_sees_every_way_to_meet_a_goal():
    task = small(TORCH, HOUSE, "(or (in c) (not (in a)))")
    (labels,) = sources.label_problem(task.domain, task.problem, sources.LabelOptions()).labels
    shown = [task.named_atoms(rows) for rows in (labels.instance.goal, labels.instance.negative_goal)]
    assert shown == [(pddl.Atom("in", ("c",)),), (pddl.Atom("in", ("a",)),)]


def test_objects_that_a_choice_names_are_not_twins():
    task = small(COURSES, "", "(or (sat c) (and (sat a) (sat b)))")
    assert len(task.actions(task.initial_state, prune=True)) == 3
    task = small(COURSES, "", "(exists (?x) (sat ?x))")
    assert len(task.actions(task.initial_state, prune=True)) == 1


def test_costs_that_the_planner_cannot_hold_are_reported():
    task = two_routes(1e12, 1, 2)
    assert planned(task).status == "unsupported"
    assert downward.find_plan(task.domain, task.problem, max_evaluations=100, alias="lama-first").status == "solved"


@pytest.mark.parametrize(
    "script, status",
    [
        ("exit(11)", "unsolvable"),
        ("exit(22)", "over_limit"),
        ("print('9000 evaluated', flush=True); import time; time.sleep(60)", "over_limit"),
        ("exit(34)", "unsupported"),
        ("exit(32)", "crashed"),
        ("open('sas_plan', 'w').close()", "crashed"),
    ],
)
def test_the_planners_failures_are_told_apart(tmp_path, monkeypatch, script, status):
    (tmp_path / "driver.py").write_text(script)
    monkeypatch.setattr(downward, "driver", lambda: tmp_path / "driver.py")
    task = bundled("blocks", 2)
    outcome = downward.find_plan(task.domain, task.problem, max_evaluations=100)
    assert (outcome.status, outcome.plan) == (status, None)
    labelled = planned(task, planner_evaluations=100)
    assert labelled.status == status.replace("over_limit", "state_limit") and outcome.detail in labelled.detail


def test_the_planner_is_stopped_at_its_time_limit():
    task = bundled("blocks", 30)
    outcome = downward.find_plan(task.domain, task.problem, max_evaluations=10**9, seconds=0.2)
    assert outcome == downward.Answer("over_limit", detail="Fast Downward ran out of time")


def test_a_task_with_nothing_in_it():
    task = task_of("(define (domain d))", "(define (problem p) (:goal ()))")
    labelled = sources.label_problem(task.domain, task.problem, sources.LabelOptions())
    assert (labelled.states, labelled.initial_cost) == (1, 0)


def test_engines_are_given_indices_for_names():
    task = task_of(
        """(define (domain ../d) (:constants <k>) (:predicates (zig ?x) (=alpha ?x ?y))
        (:action 1st :parameters (?b ?a) :precondition (zig ?a) :effect (=alpha ?b <k>)))""",
        "(define (problem p) (:objects é) (:init (zig é)) (:goal (=alpha é <k>)))",
    )
    domain_text, problem_text = pddl.engine_text(task.domain, task.problem)
    assert re.search(r"a0 :parameters \(\?v0 \?v1\).*\(p1 \?v1\).*\(p0 \?v0 o0\)", domain_text, re.DOTALL)
    assert re.search(r"\(p1 o1\).*:goal.*\(p0 o1 o0\)", problem_text, re.DOTALL)
    assert planned(task).initial_cost == 1
