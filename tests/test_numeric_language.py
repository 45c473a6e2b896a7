"""What numeric PDDL means: to the reader, the interpreter, Fast Downward and an outside validator."""

import logging
import random

import pytest
from numeric_cases import FULL, TANKS, tiny
from unified_planning.engines import SequentialPlanValidator
from unified_planning.io import PDDLReader

from gnnattn import pddl
from gnnattn.pddl import Atom, analysis
from gnnattn.planning import downward, interpreter
from gnnattn.planning.task import Task
from gnnattn.plans import missing_costs, validation
from gnnattn.plans.solution import Solution
from gnnattn.runtime.errors import InputError


def replayed(*parts, **named):
    return interpreter.replay(*tiny(*parts, **named), [Atom("a")])


@pytest.mark.parametrize(
    "condition, holds",
    [
        ("(= (+ x y 1 (* 2 x y)) 18)", True),
        ("(= (- x) (- 1 y))", True),
        ("(= x y)", False),
        ("(> x 2)", False),
        ("(= (+ 0.1 0.2) 0.3)", True),
        ("(= x 2.0000001)", False),
        ("(< u 1)", False),
        ("(not (< u 1))", False),
        ("(not (= u 1))", False),
        ("(not (not (< x 3)))", True),
        ("(not (and (< u 1) (> x 1)))", False),
        ("(not (and (< u 1) (> x 5)))", True),
        ("(imply (< u 1) (done))", False),
        ("(or (< u 1) (> x 1))", True),
        ("(> (/ x z) 1)", False),
        ("(not (> (/ x z) 1))", False),
        ("(> (* 1e90 1e90 1e90 1e90) 1)", True),
        ("(forall (?a) (> (f ?a) 0))", True),
        ("(not (exists (?a) (> (f ?a) 1)))", False),
    ],
)
def test_a_condition_means_the_same_wherever_it_stands(condition, holds):
    assert replayed(condition).valid == holds
    assert replayed(goal=condition).valid == holds
    assert replayed(effect=f"(when {condition} (increase y 1))", goal="(= y 4)").valid == holds
    assert replayed("(ok)", more=f"(:derived (ok) {condition})").valid == holds


@pytest.mark.parametrize(
    "effect, goal",
    [
        ("(assign x y) (assign y x)", "(and (= x 3) (= y 2))"),
        ("(scale-up x y) (scale-down y 4)", "(and (= x 6) (= y 0.75))"),
        ("(increase x x) (decrease x 1) (decrease x 1)", "(= x 2)"),
        ("(assign u 1)", "(= u 1)"),
        ("(assign x y) (forall (?a) (assign x (/ 6 2)))", "(= x 3)"),
        ("(forall (?a) (increase x (f ?a)))", "(= x 5)"),
        ("(forall (?a) (when (or (up ?a p) (> (f ?a) 0)) (increase x 1)))", "(= x 4)"),
        ("(increase x 9) (when (> x 5) (increase u 1))", "(= x 11)"),
        ("(forall (?a) (increase (f ?a) 1))", "(forall (?a) (imply (up ?a p) (= (f ?a) 2)))"),
    ],
)
def test_updates_read_the_state_before(effect, goal):
    assert replayed(effect=effect, goal=goal).valid
    assert not replayed(effect=effect, goal=f"(not {goal})").valid


@pytest.mark.parametrize(
    "parts, message",
    [
        (
            ["(>= x (+ y u))"],
            "its precondition (>= (x) (+ (y) (u))) is false, where (x) is 2, (y) is 3, (u) has no value",
        ),
        (["()", "(increase u 1)"], "its effect (increase (u) 1) has no result, where (u) has no value"),
        (["()", "(assign x u)"], "its effect (assign (x) (u)) has no result, where (u) has no value"),
        (["()", "(scale-down x z)"], "its effect (scale-down (x) (z)) has no result, where (x) is 2, (z) is 0"),
        (["()", "(assign x 1) (increase x 1)"], "its effects (assign (x) 1) and (increase (x) 1) both change (x)"),
        (["()", "(forall (?a) (assign x (f ?a)))"], "(assign (x) (f o)) and (assign (x) (f p)) both change (x)"),
        (["()", "(increase total-cost (/ 1 z))"], "its cost (/ 1 (z)) has no value, where (z) is 0"),
        (["()", "(increase x 0.5)", "(> x y)"], "without its goal (> (x) (y)), where (x) is 2.5, (y) is 3"),
    ],
)
def test_a_flaw_gives_the_values(parts, message):
    assert str(replayed(*parts).flaw).endswith(message)


def test_goals_are_split_into_comparisons_and_a_choice():
    _, problem = tiny(
        effect="(increase (f o) 1)", goal="(and (forall (?a) (< (f ?a) x)) (or (done) (> (f p) 1) (up o p)))"
    )
    assert list(map(str, problem.numeric_goal)) == ["(< (f o) (x))", "(< (f p) (x))"] and not problem.goal_choice
    _, problem = tiny(effect="(done) (increase (f o) 1)", goal="(or (done) (> (f p) 1))")
    assert not problem.numeric_goal and problem.goal_choice.named == {"p"}


def test_a_sum_of_thousands_of_terms_is_not_too_deep():
    assert replayed(goal=f"(= (+ {'x ' * 5000}) 10000)").valid


@pytest.mark.parametrize(
    "effect, metric, cost",
    [
        ("(increase total-cost (* 2 (f p)))", "minimize (total-cost)", 4),
        ("(increase x (f p)) (increase total-cost 1)", "minimize (+ 7 (* y x) (/ total-cost 2) total-time)", 7.5),
        ("(decrease x 5)", "maximize x", 5),
        ("(increase x 5) (assign y 0)", "maximize (- (* 0 y) x)", 5),
        ("(increase (f o) 4) (increase (f p) 9)", "minimize (f o)", 4),
        ("(increase total-cost 3) (when (< total-cost 1) (done))", "minimize (total-cost)", 3),
        ("(increase total-cost x) (increase x 1)", "", 1),
        ("(increase x 1)", "minimize 3", 0),
    ],
)
def test_a_linear_metric_is_action_costs(effect, metric, cost):
    assert replayed(effect=effect, metric=metric).cost == cost


@pytest.mark.parametrize(
    "precondition, effect, metric, is_plain",
    [
        ("(up ?a ?b)", "(increase x (- (f ?b) (f ?a)))", "minimize x", True),
        ("(<= (f ?a) (f ?b))", "(increase x (- (f ?b) (f ?a)))", "minimize x", True),
        ("(up ?b ?a)", "(increase x (- (f ?b) (f ?a)))", "minimize x", False),
        ("()", "(increase x (- (f ?a) (f ?a)))", "minimize x", True),
        ("()", "(increase x (/ 1 (- (f ?a) 2)))", "minimize x", False),
        ("()", "(increase (f ?a) 1)", "minimize (+ (f o) (f p))", True),
        ("()", "(increase (f ?a) 1)", "minimize (f o)", False),
        ("()", "(increase x y) (increase y 1)", "minimize x", False),
        ("()", "(forall (?c) (increase x 1))", "minimize x", False),
        ("()", "(scale-up x 2)", "minimize x", False),
    ],
)
def test_only_static_costs_that_cannot_be_negative_are_plain(precondition, effect, metric, is_plain):
    action = f"(:action b :parameters (?a ?b) :precondition {precondition} :effect (and {effect}))"
    assert tiny(metric=metric, more=action)[1].has_plain_costs == is_plain


def test_a_parameter_that_only_numbers_read_is_not_pinned():
    domain, _ = tiny(
        more="""(:action b :parameters (?a ?b ?c ?d ?e ?idle) :precondition (> (f ?a) 0)
          :effect (and (when (up ?b ?b) (increase (f ?c) (f ?d))) (increase total-cost (* 2 (f ?e)))))"""
    )
    assert list(analysis.pinned(domain.schemas[1], domain, dict.fromkeys(map(str, range(200)), "object"))) == [5]


def test_objects_are_no_twins_if_one_makes_a_cost_divide_by_zero():
    domain, _ = tiny("(done)", more="(:action b :parameters (?a) :effect (increase total-cost (/ 1 (f ?a))))")
    text = "(define (problem p) (:objects q r) (:init (= (f q) 0) (= (f r) 1)) (:goal (done)))"
    task = Task(domain, pddl.parse_problem(text, domain))
    assert [str(task.step(action)) for action in task.actions(task.initial_state, prune=True)] == ["(b r)"]


def test_a_problem_for_a_domain_of_another_name_loads_with_one_note(caplog, monkeypatch):
    monkeypatch.setenv("GNNATTN_SAID_OTHER_DOMAIN", "")
    monkeypatch.setattr(logging.getLogger("gnnattn"), "propagate", True)
    domain = pddl.parse_domain(TANKS, "d")
    for name in ("one", "two"):
        assert pddl.parse_problem(FULL.replace("tanks", name), domain) == pddl.parse_problem(FULL, domain)
    assert ["is for one, but d defines tanks" in message for message in caplog.messages] == [True]
    with pytest.raises(InputError, match="^p:2: undefined predicate hose; .*names differ: the problem is for one"):
        pddl.parse_problem(FULL.replace("tanks", "one").replace("pipe", "hose"), domain, "p")


def test_a_value_for_a_function_that_nothing_uses_is_left_out_with_one_note(caplog, monkeypatch):
    monkeypatch.setenv("GNNATTN_SAID_STRAY_VALUE", "")
    monkeypatch.setattr(logging.getLogger("gnnattn"), "propagate", True)
    domain = pddl.parse_domain(TANKS, "d")
    for stray in ("(= (fuel) 7.0)", "(= fuel 7) (= (spans a nowhere) 1)"):
        assert pddl.parse_problem(FULL.replace("(:init", f"(:init {stray}"), domain) == pddl.parse_problem(FULL, domain)
    assert ["gives a value to fuel" in message for message in caplog.messages] == [True]
    with pytest.raises(InputError, match="^p:4: undefined function reserv; did you mean reserve"):
        pddl.parse_problem(FULL.replace("(reserve)", "(reserv)"), domain, "p")
    with pytest.raises(InputError, match="^p:6: undefined function fuel"):
        pddl.parse_problem(FULL.replace("(work)))", "(fuel)))").replace("(:init", "(:init (= (fuel) 1)"), domain, "p")


@pytest.mark.parametrize("types", ["", "(:types barrel)"])
def test_a_type_that_variables_and_objects_have_is_declared_by_that_use(types):
    domain = pddl.parse_domain(TANKS.replace("(:types tank)", types))
    task = Task(domain, pddl.parse_problem(FULL.replace("- tank", "- tank well"), domain))
    assert analysis.objects_of(["tank"], domain, task.problem.objects) == ["a", "b", "c"]
    assert len(task.numbers.of_states([task.initial_state])[0].rows) and len(task.actions(task.initial_state)) == 4


def test_a_value_that_is_missing_is_named_when_there_is_no_plan():
    assert "the term (u) has no value" in missing_costs.noted(Solution("unsolvable"), *tiny("(> u 0)")).detail
    assigned = tiny("(> u 0)", more="(:action b :effect (assign u 0))")
    assert not missing_costs.noted(Solution("unsolvable"), *assigned).detail


@pytest.mark.parametrize(
    "other, valid",
    [
        (":effect (decrease x 1)", True),
        (":effect (assign x 1)", False),
        (":effect (assign y x)", False),
        (":precondition (> x 0)", False),
    ],
)
def test_steps_at_one_time_may_share_a_term_only_to_add_to_it(tmp_path, other, valid):
    (tmp_path / "plan").write_text("1: (a)\n1: (b)\n")
    task = tiny(effect="(increase x 1)", more=f"(:action b {other})")
    assert validation.validate(*task, tmp_path / "plan").replay.valid == valid


@pytest.mark.filterwarnings("ignore:.*parseString")
def test_verdicts_and_costs_are_those_of_unified_planning():
    domain, reader, rng, verdicts = pddl.parse_domain(TANKS), PDDLReader(), random.Random(0), set()
    problem, theirs = pddl.parse_problem(FULL, domain), reader.parse_problem_string(TANKS, FULL)
    validator = SequentialPlanValidator()
    validator.skip_checks = True
    plans = [[Atom("pump", ("a", "b")), Atom("pump", ("b", "c"))] * 2 + [Atom("top-up", ("c",))]]
    for _ in range(8):
        world, plan = interpreter.Interpreter(domain, problem), []
        while len(plan) < 10 and (steps := world.applicable()):
            plan.append(rng.choice(steps))
            world.apply(plan[-1])
        plans.append(plan)
    for plan in [*plans, *(plan[1:] for plan in plans)]:
        ours = interpreter.replay(domain, problem, plan)
        result = validator.validate(theirs, reader.parse_plan_string(theirs, "\n".join(map(str, plan))))
        assert ours.valid == bool(result), plan
        assert not ours.valid or [ours.cost] == list(result.metric_evaluations.values())
        verdicts.add(ours.flaw and ours.flaw.cause)
    assert verdicts == {None, "precondition", "goal"}


@pytest.mark.skipif(not downward.driver(), reason="needs Fast Downward")
def test_fast_downward_takes_any_linear_metric_and_no_fluents():
    """The cheapest action divides by zero, and the next has a tally without a value."""
    ways = ["(increase x (/ 1 z))", "(increase u 1)", "(increase x (/ (f ?a) 3))", "(increase total-cost 0.2)"]
    actions = [f"(:action b{i} :parameters (?a) :effect (and (done) {way}))" for i, way in enumerate(ways)]
    task = tiny(goal="(done)", metric="minimize (+ x (* 2 total-cost) total-time)", more=" ".join(actions))
    assert list(map(str, downward.steps(*task, downward.find_plan(*task, max_evaluations=99).plan))) == ["(b2 o)"]
    outcome = downward.find_plan(*tiny("(> x 0)", "(decrease x 1)"), max_evaluations=99)
    assert (outcome.status, outcome.detail) == ("unsupported", "Fast Downward does not support numeric fluents")
