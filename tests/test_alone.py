"""Planning from the problem alone, through each interface."""

import shutil
import sys

import pytest
from jobs import call, expect, in_process, rows, spawn  # noqa: F401
from planning_cases import bundled, task_of

import gnnattn
from gnnattn import native, pddl
from gnnattn.planning import interpreter
from gnnattn.plans import validation

compiled = pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
QUICK = {"width": 8, "rounds": 2, "max_rounds": 0, "round_effort": 600, "round_steps": 5, "soap_every": 0}
NO_FIRST_SEARCH = {**QUICK, "first_effort": 0, "effort_per_grounding": 0, "first_rounds": 2, "effort_per_round": 5000}


def is_valid(domain, problem, plan):
    parsed = pddl.read_domain(domain)
    return validation.validate(parsed, pddl.read_problem(problem, parsed), plan).replay.valid


@pytest.fixture
def gripper(tmp_path):
    (problem,) = gnnattn.generate("gripper", [8], 1, tmp_path)
    return tmp_path / "domain.pddl", problem


@compiled
def test_an_easy_task_is_solved_before_jax_is_loaded(gripper):
    code = """if True:
        import sys, gnnattn
        solution = gnnattn.solve(None, gnnattn.load_task(*sys.argv[1:]))
        print(solution.status, solution.learning_rounds, solution.backend, "jax" in sys.modules)"""
    expect(spawn(sys.executable, "-c", code, *gripper), 0, "solved 0 None False")


@pytest.mark.usefixtures("in_process")
def test_it_learns_between_searches_by_counts_and_the_model_serves_the_next_problem(tmp_path):
    task = bundled("gripper", 8)
    files = [tmp_path / f"{name}.safetensors" for name in "abc"]
    first, again = (gnnattn.solve(None, task, learn=NO_FIRST_SEARCH, save_model=path) for path in files[:2])
    assert first.solved and first.learning_rounds >= 2 and "rounds of learning" in first.summary()
    steps = [pddl.Atom(name, tuple(args)) for name, *args in (step[1:-1].split() for step in first.plan)]
    assert interpreter.replay(task.domain, task.problem, steps).valid
    assert (first.plan, first.evaluations) == (again.plan, again.evaluations)
    assert files[0].read_bytes() == files[1].read_bytes()

    model = gnnattn.load_model(files[0])
    untrained = gnnattn.Model.initial(model.config, model.signature)
    assert model.config.width == 8 and model.to_bytes() != untrained.to_bytes()
    assert gnnattn.solve(model, bundled("gripper", 5)).solved
    options = {**NO_FIRST_SEARCH, "learning_rate": 0.0}  # So the weights show where it started from.
    assert gnnattn.solve(model, task, learn=options, save_model=files[2]).solved
    for name, value in gnnattn.load_model(files[2]).params.items():
        assert value == pytest.approx(model.params[name], abs=1e-6)


@compiled
def test_a_task_without_a_plan_is_not_learned_from():
    domain = "(define (domain d) (:predicates (a) (b) (c)) (:action x :precondition (c) :effect (and (b) (not (c)))))"
    solution = gnnattn.solve(None, task_of(domain, "(define (problem p) (:domain d) (:init (a)) (:goal (b)))"))
    assert (solution.status, solution.learning_rounds) == ("unsolvable", 0)


@pytest.mark.usefixtures("in_process")
def test_the_time_limit_ends_the_learning():
    solution = gnnattn.solve(
        None, bundled("gripper", 8), time_limit=0.5, learn={**NO_FIRST_SEARCH, "first_rounds": 10**6}
    )
    assert solution.status == "time_limit" and solution.open_goals


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"search": "rollout"}, "search needs a model"), ({"untrained": True}, "untrained needs a model")],
)
def test_what_needs_a_model_is_refused(options, cause):
    with pytest.raises(gnnattn.InputError, match=cause):
        gnnattn.solve(None, bundled("gripper", 2), **options)


@compiled
def test_plan_keeps_a_model_and_overwrites_no_other(gripper, tmp_path):
    domain, problem = gripper
    model, plan, trace = (tmp_path / name for name in ("m.safetensors", "plan", "trace.csv"))
    flags = f"--domain={domain}", f"--problem={problem}", f"--plan_file={plan}"
    expect(call("plan", *flags, f"--save_model={model}", f"--trace={trace}"), 0, "solved")
    assert is_valid(domain, problem, plan) and len(rows(trace)) == len(plan.read_text().splitlines()) - 1
    expect(call("plan", *flags, f"--save_model={model}"), 2, model, "would be overwritten")
    expect(call("plan", *flags, f"--save_model={plan}"), 2, "also the name of the plan")
    expect(call("plan", *flags, f"--save_model={model}", f"--model={model}"), 2, "only with learn")
    expect(call("plan", *flags, f"--save_model={model}", f"--model={model}", "--learn"), 0, "solved")
    expect(call("plan", *flags, "--model="), 2, "--model is empty")


@compiled
def test_evaluate_and_a_suite_with_a_domain_file_for_each_task(gripper, tmp_path):
    domain, problem = gripper
    table = tmp_path / "table.csv"
    expect(call("evaluate", f"--domain={domain}", f"--problems={problem}", f"--output={table}"), 0, "solved 1 of 1")

    (blocks,) = gnnattn.generate("blocks", [4], 1, tmp_path / "blocks")
    tests = tmp_path / "suite/mixed/test"
    tests.mkdir(parents=True)
    tests.with_name("train").mkdir()
    copies = {"p1": problem, "domain-p1": domain, "p2": blocks, "p2-domain": blocks.with_name("domain.pddl")}
    for name, path in copies.items():
        shutil.copy(path, tests / f"{name}.pddl")
    work = tmp_path / "work"
    expect(call("suite", f"--root={tmp_path / 'suite'}", f"--workdir={work}", "--columns=search,policy"), 0)
    assert [row["status"] for row in rows(work / "results.csv")] == ["solved"] * 2
    assert [row["status"] for row in rows(work / "results-policy.csv")] == ["not_run"] * 2
    assert is_valid(tests / "p2-domain.pddl", tests / "p2.pddl", work / "mixed/plans/p2.plan")
