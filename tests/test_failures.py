"""A failure says whether it was a dead end, a loop or a limit, names the open goals, and can be traced."""

import pathlib

import in_workers
import numpy as np
import pytest
from jobs import call, expect, rows
from planning_cases import bundled, task_of
from test_kept_plans import untrained

import gnnattn
from gnnattn.plans import checking, validation

ROBOT = """(define (domain robot) (:requirements :numeric-fluents :negative-preconditions :disjunctive-preconditions)
  (:predicates (at ?x) (road ?x ?y) (seen ?x)) (:functions (battery) (drain))
  (:action go :parameters (?x ?y) :precondition (and (at ?x) (road ?x ?y) (>= (battery) 1))
    :effect (and (not (at ?x)) (at ?y) (seen ?y) (decrease (battery) (drain)))))"""
FLAGS = ["--model=model", "--domain=domain.pddl", "--problem=problem.pddl"]
SHUTTLE = "(road a b) (road b a)"


def robot(roads=SHUTTLE, battery=5, drain=1, goal="(and (at a) (at b) (seen b))"):
    init = f"(at a) {roads} (= (battery) {battery}) (= (drain) {drain})"
    return f"(define (problem p) (:domain robot) (:objects a b c d) (:init {init}) (:goal {goal}))"


def solved(problem, **options):
    task = task_of(ROBOT, problem)
    return gnnattn.solve(untrained(task), task, **options)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(problem, preset="default"):
        pathlib.Path("domain.pddl").write_text(ROBOT)
        pathlib.Path("problem.pddl").write_text(problem)
        task = gnnattn.load_task("domain.pddl", "problem.pddl")
        untrained(task, preset).save("model")
        return task

    return write


@pytest.mark.parametrize("search", ["rollout", "greedy"])
def test_a_walk_that_ends_says_whether_at_a_dead_end_in_a_loop_or_at_a_limit(search):
    empty = solved(robot(), search=search)
    assert empty.status == "stuck" and empty.detail.startswith("dead end: no action applies")
    assert empty.partial_plan == ("(go a b)", "(go b a)") * 2 + ("(go a b)",)
    assert empty.open_goals == ("(at a)",) and "open goals after 5 steps: (at a);" in empty.detail

    circling = solved(robot(drain=0), search=search)
    assert circling.status == "stuck" and circling.detail.startswith("loop: ") and "dead end" not in circling.detail
    assert circling.partial_plan == ("(go a b)", "(go b a)", "(go a b)") and circling.open_goals == ("(at a)",)

    endless = solved(robot(battery=1000), search=search, max_evaluations=20)
    assert endless.detail.startswith("limit: over the limit of 20 evaluations") and len(endless.partial_plan) >= 19


def test_a_loop_inside_a_trap_names_the_step_that_entered_it():
    roads = "(road a b) (road b c) (road c d) (road d c)"
    solution = solved(robot(roads, drain=0, goal="(and (at b) (seen d))"), search="rollout")
    assert solution.detail.startswith("loop: ") and "a dead end that step 2 entered" in solution.detail


def test_open_goals_of_every_form_are_named():
    goal = "(and (seen c) (not (at b)) (> (battery) 7) (or (seen d) (at d)) (or (seen b) (at d)) (at b))"
    solution = solved(robot(battery=1, goal=goal), search="rollout")
    assert solution.open_goals == ("(seen c)", "(not (at b))", "(> (battery) 7)", "(or (seen d) (at d))")
    static = solved(robot(goal="(and (at a) (road a c))"))
    assert (static.status, static.open_goals, static.partial_plan) == ("unsolvable", ("(road a c)",), ())


@pytest.mark.parametrize("search", gnnattn.SEARCHES)
def test_every_search_leaves_a_path_that_applies_and_ends_with_the_goals_that_it_names(search, tmp_path):
    task = bundled("gripper", 30)
    solution = gnnattn.solve(untrained(task), task, search=search, max_evaluations=20)
    assert solution.plan is None and solution.detail.startswith(("limit: ", "loop: "))
    (tmp_path / "partial").write_text(solution.partial_plan_text())
    assert validation.validate(task.domain, task.problem, tmp_path / "partial").replay.flaw.cause == "goal"
    true = set(task.named_atoms(task.atoms(checking.follow(task, tmp_path / "partial"))))
    assert set(solution.open_goals) == {str(goal) for goal in task.problem.goal if goal not in true}
    assert solution.partial_plan or search == "isolated"


def test_a_worker_that_is_killed_at_the_time_limit_has_said_how_far_it_got(write, tmp_path, monkeypatch):
    write(robot(battery=1000))
    slow = "(time.sleep(600 if args[1] == 3 else 0.7), original(*args))[1]"  # States are numbered as they are met.
    in_workers.patch(monkeypatch, tmp_path, "gnnattn.search.base.applicable", slow)
    (outcome,) = gnnattn.evaluate("model", "domain.pddl", "problem.pddl", search="rollout", time_limit=3.5)
    reported = {("(go a b)",): "after 1 step: (at a);", ("(go a b)", "(go b a)"): "after 2 steps: (at b);"}
    goals = reported[outcome.solution.partial_plan]  # Reports pause, so the last may be a step behind.
    assert outcome.row()["detail"].startswith(f"limit: over the time limit; open goals {goals}")
    assert outcome.row()["backend"] == "native"


def test_the_trace_of_a_failure_has_each_step_and_inspect_takes_it(write):
    write(robot())
    result = call("plan", *FLAGS, "--plan_file=plan", "--search=rollout", "--trace=trace.csv")
    expect(result, 3, "stuck", "dead end", "(at a)")
    assert [row["action"] for row in rows("trace.csv")] == ["(go a b)", "(go b a)"] * 2 + ["(go a b)"]
    expect(call("inspect", *FLAGS, "--trace=trace.csv", "--step=3", "--output=out"), 0)
    pathlib.Path("three").write_text("(go a b) (go b a) (go a b)")
    expect(call("inspect", *FLAGS, "--plan_file=three", "--output=other"), 0)
    assert rows("out/attention.csv") == rows("other/attention.csv")
    expect(call("inspect", *FLAGS, "--plan_file=trace.csv", "--step=6", "--output=out"), 2, "only 5 steps")
    pathlib.Path("wrong.csv").write_text("step,action,value\n1,(go b a),3\n")
    expect(call("inspect", *FLAGS, "--trace=wrong.csv", "--output=out"), 2, "wrong.csv: step 1, (go b a), does not")
    for taken in ("plan", "problem.pddl", "model"):
        expect(call("plan", *FLAGS, "--plan_file=plan", f"--trace={taken}"), 2, f"{taken}: this ")


def test_a_plan_has_a_trace_too_and_a_model_without_heads_scores_by_v(write):
    task = write(robot("(road a b) (road a c) (road b d)", goal="(at d)"), preset="attention")
    expect(call("plan", *FLAGS, "--plan_file=plan", "--trace=trace.csv"), 0)
    first, second = rows("trace.csv")
    assert (first["action"], second["action"], second["open_goals"]) == ("(go a b)", "(go b d)", "0")
    assert first["dead_end"] == "" and first["runners_up"].startswith("(go a c) ") and not second["runners_up"]
    assert float(first["score"]) == pytest.approx(-1 - float(second["value"]), abs=1e-4)
    start = gnnattn.predict(gnnattn.load_model("model"), [gnnattn.State.from_task(task)])
    assert float(first["value"]) == pytest.approx(start.values[0], abs=1e-4)


def test_a_trace_has_the_numbers_that_the_search_was_given():
    task, heard = bundled("blocks", 9), []

    def listening(task, guide):
        def policy(state, actions, arrival):
            heard.append((actions, guide.policy(state, actions, arrival)))
            return heard[-1][1]

        own = gnnattn.Guide(guide.heuristic, policy, guide.budget, progress=guide.progress)
        return gnnattn.SEARCHES["rollout"](task, own)

    model = untrained(task)
    solution = gnnattn.solve(model, task, search=listening, max_evaluations=12)
    steps = gnnattn.trace(model, task, solution.partial_plan)
    assert len(steps) == len(heard) - 1 > 2
    for step, (actions, advice) in zip(steps, heard):
        ranked = [str(task.step(actions[i])) for i in np.argsort(-advice.scores, kind="stable")]
        assert ranked.pop(step.rank - 1) == step.action
        assert [other.rpartition(" ")[0] for other in step.runners_up.split("; ") if other] == ranked[:3]
        expected = [advice.value, 1 / (1 + np.exp(-advice.dead_end))]
        assert [step.value, step.dead_end] == pytest.approx(expected, rel=1e-4)


def test_a_search_that_never_began_leaves_an_empty_trace(write):
    write(robot())
    pathlib.Path("trace.csv").write_text("step,action\n1,(an earlier one)\n")
    expect(call("plan", *FLAGS, "--plan_file=plan", "--trace=trace.csv", "--time_limit=0.001"), 3, "limit: ")
    assert rows("trace.csv") == []
