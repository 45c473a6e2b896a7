"""`validate`, the unified-planning engine, and pymimir as a peer."""

import io
import random
import signal
from fractions import Fraction

import in_workers
import pytest
import unified_planning.shortcuts as up
from jobs import call, expect
from numeric_cases import FULL, FULL_COST, TANKS
from unified_planning.engines import PlanGenerationResultStatus as Status
from unified_planning.engines import SequentialPlanValidator
from unified_planning.io import PDDLReader, PDDLWriter
from unified_planning.test.examples import get_example_problems

import gnnattn
import gnnattn.up

TOLLS = """(define (domain tolls) (:requirements :action-costs)
  (:predicates (at ?x) (road ?x ?y) (rested)) (:functions (toll ?x ?y) (total-cost))
  (:action drive :parameters (?x ?y) :precondition (and (at ?x) (road ?x ?y))
    :effect (and (not (at ?x)) (at ?y) (increase (total-cost) (toll ?x ?y))))
  (:action rest :parameters () :effect (rested)))"""
TRIP = """(define (problem trip) (:domain tolls) (:objects a b c) (:goal (and (at c) (rested)))
  (:init (at a) (road a b) (road b c) (= (toll a b) 3) (= (toll b c) 4)) (:metric minimize (total-cost)))"""


def validate(domain, problem, plan):
    return call("validate", f"--domain={domain}", f"--problem={problem}", f"--plan_file={plan}")


@pytest.mark.parametrize(
    "plan, status, text",
    [
        ("(drive a b)\n(drive b c)\n(rest )\n; cost = 7 (general cost)\n", 0, "valid: 3 steps, cost 7"),
        ("drive a b (3)\ndrive b c (4)\nrest  (0)\n", 0, "cost 7"),
        ("\ufeff2.001: (DRIVE B C) [1]\r\n0.000: (DRIVE A B) [1]\r\n3: (REST)", 0, "cost 7"),
        (
            "; mine\n(rest)\n(drive b c)\n",
            3,
            "plan:3: invalid: step 2, (drive b c), does not apply: its precondition (at b)",
        ),
        ("(drive a b)\n(drive b c)\n", 3, "without its goal (rested)"),
        ("", 3, "without its goal (at c)"),
        ("(fly a c)", 3, "no action of that name"),
        ("(drive a d)", 3, "argument 2, d,"),
        ("(drive a b)\n(drive b", 2, "plan:2: expected an action"),
    ],
)
def test_validate_gives_the_cost_or_the_first_flaw(tmp_path, plan, status, text):
    for name, content in {"domain": TOLLS, "problem": TRIP, "plan": plan}.items():
        (tmp_path / name).write_text(content, encoding="utf-8", newline="")
    expect(validate(tmp_path / "domain", tmp_path / "problem", tmp_path / "plan"), status, text)


def test_the_applicable_actions_are_those_of_pymimir(tmp_path):
    pymimir, rng = pytest.importorskip("pymimir"), random.Random(0)
    for family in ("blocks", "gripper", "elevator", "roads", "tools"):
        (path,) = gnnattn.generate(family, [5], 1, tmp_path / family)
        task = gnnattn.load_task(domain := tmp_path / family / "domain.pddl", path)
        ours, theirs = task.initial_state, pymimir.Problem(pymimir.Domain(domain), path).get_initial_state()
        for _ in range(30):
            own = {str(task.step(action)): action for action in task.actions(ours).tolist()}
            others = {str(action): action for action in theirs.generate_applicable_actions()}
            assert own.keys() == others.keys()
            if own:
                step = rng.choice(sorted(own))
                ours, theirs = task.apply(ours, own[step]), others[step].apply(theirs)


def untrained(domain, problem):
    task = gnnattn.load_task(domain, problem)
    signature = gnnattn.Signature.from_domain(task.domain, [task.problem])
    return gnnattn.Model.initial(gnnattn.preset("default", width=8, rounds=1), signature), task


def damaged(plan, rng):
    yield from (plan, plan[:-1], plan[1:], plan + plan[-1:])
    for _ in range(6):
        copy, (i, j) = list(plan), rng.sample(range(len(plan)), 2)
        copy[i], copy[j] = copy[j], copy[i]
        yield copy


@pytest.mark.parametrize("family", ["blocks", "gripper", "elevator", "visitall", "roads", "tools"])
def test_validate_agrees_with_unified_planning(tmp_path, family):
    (problem,) = gnnattn.generate(family, [4], 1, tmp_path)
    domain, reader, verdicts = tmp_path / "domain.pddl", PDDLReader(), set()
    theirs = reader.parse_problem(str(domain), str(problem))
    for steps in damaged(gnnattn.solve(*untrained(domain, problem)).plan, random.Random(0)):
        (tmp_path / "plan").write_text("\n".join(steps))
        validator = SequentialPlanValidator()
        validator.skip_checks = True
        valid = bool(validator.validate(theirs, reader.parse_plan(theirs, str(tmp_path / "plan"))))
        expect(validate(domain, problem, tmp_path / "plan"), 0 if valid else 3)
        verdicts.add(valid)
    assert verdicts == {True, False}


def corridor(length, gap=None):
    """It has names that PDDL cannot spell, and costs."""
    place, problem = up.UserType("Place"), up.Problem("corridor")
    here = problem.add_fluent("robot at", place=place, default_initial_value=False)
    door = problem.add_fluent("door", a=place, b=place, default_initial_value=False)
    move = up.InstantaneousAction("Move on", a=place, b=place)
    move.add_precondition(here(move.a) & door(move.a, move.b))
    move.add_effect(here(move.a), False)
    move.add_effect(here(move.b), True)
    problem.add_action(move)
    rooms = [problem.add_object(f"{i}. Room", place) for i in range(length)]
    for i in set(range(length - 1)) - {gap}:
        problem.set_initial_value(door(rooms[i], rooms[i + 1]), True)
    problem.set_initial_value(here(rooms[0]), True)
    problem.add_goal(here(rooms[-1]))
    problem.add_quality_metric(up.MinimizeActionCosts({move: 2}))
    return problem


def test_the_engine_solves_problems_that_were_built_in_unified_planning(tmp_path):
    up.get_environment().credits_stream = None
    gnnattn.up.register()
    writer = PDDLWriter(corridor(3))
    writer.write_domain(tmp_path / "domain.pddl")
    writer.write_problem(tmp_path / "small.pddl")
    untrained(tmp_path / "domain.pddl", tmp_path / "small.pddl")[0].save(tmp_path / "model")
    with up.OneshotPlanner(name="gnnattn", params={"model": tmp_path / "model"}) as planner:
        result = planner.solve(problem := corridor(9), output_stream=(log := io.StringIO()))
        assert result.status == Status.SOLVED_SATISFICING and "cost 16" in log.getvalue()
        assert SequentialPlanValidator().validate(problem, result.plan)
        assert planner.solve(corridor(9, gap=4)).status == Status.UNSOLVABLE_PROVEN
        assert planner.solve(problem, timeout=1e-9).status == Status.TIMEOUT
        assert planner.supports(corridor(2).kind)
        problem.add_fluent("fuel", up.IntType(0, 9), default_initial_value=0)
        assert planner.supports(problem.kind)
        problem.add_fluent("room", problem.user_types[0])
        assert not planner.supports(problem.kind)
    with up.OneshotPlanner(name="gnnattn", params={"model": "pretrained:ipc23/ferry"}) as planner:
        result = planner.solve(corridor(2))
    assert result.status == Status.UNSUPPORTED_PROBLEM and "another domain" in result.log_messages[0].message


@pytest.mark.filterwarnings("ignore:.*parseString")
def test_the_engine_writes_numeric_plans_that_unified_planning_accepts(tmp_path):
    (tmp_path / "domain").write_text(TANKS)
    (tmp_path / "problem").write_text(FULL)
    problem = PDDLReader().parse_problem(str(tmp_path / "domain"), str(tmp_path / "problem"))
    engine = gnnattn.up.Engine(untrained(tmp_path / "domain", tmp_path / "problem")[0])
    assert engine.supports(problem.kind)
    validator = SequentialPlanValidator()
    validator.skip_checks = True
    result = validator.validate(problem, engine.solve(problem).plan)
    assert result and list(result.metric_evaluations.values()) == [FULL_COST]


@pytest.mark.filterwarnings("ignore:.*parseString")
def test_the_engine_needs_no_model(tmp_path):
    (path,) = gnnattn.generate("gripper", [5], 1, tmp_path)
    problem = PDDLReader().parse_problem(str(tmp_path / "domain.pddl"), str(path))
    assert SequentialPlanValidator().validate(problem, gnnattn.up.Engine().solve(problem).plan)


def test_the_engine_takes_a_model_of_the_pddl_that_was_read_with_its_unused_constants(tmp_path):
    (tmp_path / "domain").write_text("""(define (domain d) (:requirements :typing) (:types side) (:constants up - side)
        (:predicates (faces ?s - side)) (:action turn :parameters (?s - side) :effect (faces ?s)))""")
    (tmp_path / "problem").write_text("(define (problem p) (:domain d) (:init) (:goal (faces up)))")
    model, _ = untrained(tmp_path / "domain", tmp_path / "problem")
    problem = PDDLReader().parse_problem(str(tmp_path / "domain"), str(tmp_path / "problem"))
    assert SequentialPlanValidator().validate(problem, gnnattn.up.Engine(model).solve(problem).plan)


def test_the_engine_takes_assigned_conditions_and_constant_goals(tmp_path):
    thing, problem = up.UserType("thing"), up.Problem("pairs")
    same = problem.add_fluent("same", default_initial_value=False)
    compare = up.InstantaneousAction("compare", a=thing, b=thing)
    compare.add_effect(same, up.Equals(compare.a, compare.b))
    problem.add_action(compare)
    one, two = (problem.add_object(name, thing) for name in ("one", "two"))
    problem.add_goal(same)
    writer = PDDLWriter(problem, rewrite_bool_assignments=True)
    writer.write_domain(tmp_path / "domain")
    writer.write_problem(tmp_path / "problem")
    engine = gnnattn.up.Engine(untrained(tmp_path / "domain", tmp_path / "problem")[0])
    problem.add_goal(up.Equals(one, one))
    assert engine.supports(problem.kind)
    assert SequentialPlanValidator().validate(problem, engine.solve(problem).plan)
    problem.add_goal(up.Equals(one, two))
    assert engine.solve(problem).status == Status.UNSOLVABLE_PROVEN


def outcome(problem):
    """The engine's status, with a model of the writer's files. A plan must be one that unified-planning accepts."""
    writer = PDDLWriter(problem)
    domain = gnnattn.pddl.parse_domain(writer.get_domain())
    signature = gnnattn.Signature.from_domain(domain, [gnnattn.pddl.parse_problem(writer.get_problem(), domain)])
    engine = gnnattn.up.Engine(gnnattn.Model.initial(gnnattn.preset("default", width=4, rounds=1), signature))
    assert engine.supports(problem.kind)
    result = engine.solve(problem)
    validator = SequentialPlanValidator()
    validator.skip_checks = True
    assert result.plan is None or validator.validate(problem, result.plan)
    return result.status


def tank(kind, step, goal, start=0):
    """Each pot's level rises by a step at a time."""
    pot, problem = up.UserType("pot"), up.Problem("tank")
    level = problem.add_fluent("level", kind, p=pot, default_initial_value=start)
    fill = up.InstantaneousAction("fill", p=pot)
    fill.add_increase_effect(level(fill.p), step)
    problem.add_action(fill)
    problem.add_goal(up.GE(level(problem.add_object("one", pot)), goal))
    return problem


@pytest.mark.parametrize(
    "arguments, status",
    [
        ((up.IntType(0, 6), 3, 5), Status.SOLVED_SATISFICING),
        ((up.IntType(0, 5), 3, 5), Status.UNSOLVABLE_PROVEN),
        ((up.RealType(None, 1), Fraction(1, 3), 1, Fraction(1, 3)), Status.SOLVED_SATISFICING),
        ((up.IntType(0, 6), 3, 5, None), Status.UNSUPPORTED_PROBLEM),
    ],
)
@pytest.mark.filterwarnings("ignore:The PDDL printer cannot exactly")
def test_the_engine_keeps_values_exact_and_within_their_types(arguments, status):
    assert outcome(tank(*arguments)) == status


def test_the_engine_takes_two_equal_assignments_to_one_term():
    pot, problem = up.UserType("pot"), up.Problem("pots")
    level = problem.add_fluent("level", up.IntType(), p=pot, default_initial_value=0)
    fill = up.InstantaneousAction("fill", a=pot, b=pot)
    fill.add_effect(level(fill.a), 2)
    fill.add_effect(level(fill.b), 2)
    problem.add_action(fill)
    problem.add_goal(up.Equals(level(problem.add_object("one", pot)), 2))
    assert outcome(problem) == Status.SOLVED_SATISFICING


@pytest.mark.slow
def test_the_engine_solves_the_numeric_examples_of_unified_planning():
    problems = [example.problem for example in get_example_problems().values()]
    numeric = [p for p in problems if p.kind.has_int_fluents() or p.kind.has_real_fluents()]
    supported = [problem for problem in numeric if gnnattn.up.Engine.supports(problem.kind)]
    assert len(supported) >= 12 and {outcome(problem) for problem in supported} == {Status.SOLVED_SATISFICING}


@pytest.mark.parametrize("fault", ["os._exit(9)", "(time.sleep(0.3), os.kill(os.getppid(), 2), time.sleep(600))"])
def test_the_engine_returns_the_plan_that_it_had_before_a_crash_or_ctrl_c(tmp_path, monkeypatch, fault):
    writer = PDDLWriter(problem := corridor(4))
    writer.write_domain(tmp_path / "domain.pddl")
    writer.write_problem(tmp_path / "problem.pddl")
    engine = gnnattn.up.Engine(untrained(tmp_path / "domain.pddl", tmp_path / "problem.pddl")[0])
    in_workers.patch(monkeypatch, tmp_path, "gnnattn.plans.shortening.shorten", fault)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A test run in the background ignores it.
    result = engine.solve(problem)
    assert result.status == Status.SOLVED_SATISFICING and "cut short" in result.log_messages[0].message
    assert SequentialPlanValidator().validate(problem, result.plan)
