"""A plan that was found is never lost, whatever limit or fault comes after it."""

import os
import shutil
import signal
import sys

import in_workers
import jobs
import pytest
from jobs import call, expect, rows
from planning_cases import TANKS, bundled, tanks_problem, tolls

import gnnattn
from gnnattn.planning import downward
from gnnattn.plans import checking, shortening
from gnnattn.solving import solver

SHORTEN = "gnnattn.plans.shortening.shorten"
HANG = "(pathlib.Path('hanging').touch(), time.sleep(600))"
FAULTS = {
    "time limit": "time.sleep(600)",
    "memory limit": "(b'x' * 2**29, time.sleep(600))",
    "out of memory": "bytearray(2**60)",
    "ZeroDivisionError": "1 / 0",
    "signal 11": "os.kill(os.getpid(), 11)",
}


def untrained(task, preset="default"):
    config = gnnattn.preset(preset, width=8, rounds=2)
    return gnnattn.Model.initial(config, gnnattn.Signature.from_domain(task.domain, [task.problem]))


@pytest.fixture
def task(tmp_path, monkeypatch):
    """In the current folder: domain.pddl, problem.pddl and an untrained model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (problem,) = gnnattn.generate("gripper", [2], 1, tmp_path)
    problem.rename("problem.pddl")
    task = gnnattn.load_task("domain.pddl", "problem.pddl")
    untrained(task).save("model")
    return task


PLAN = ["--model=model", "--domain=domain.pddl", "--problem=problem.pddl", "--plan_file=problem.plan"]
EVALUATE = ["--model=model", "--domain=domain.pddl", "--problems=problem.pddl", "--output=rows.csv", "--plan_dir=."]


@pytest.mark.parametrize("cause", FAULTS)
def test_plan_writes_the_plan_that_it_had_before_a_fault(task, tmp_path, monkeypatch, cause):
    in_workers.patch(monkeypatch, tmp_path, SHORTEN, FAULTS[cause])
    seconds = 2 if cause == "time limit" else 60
    expect(call("plan", *PLAN, f"--time_limit={seconds}", "--memory_limit=300"), 0, "solved", "cut short", cause)
    assert checking.read(task, "problem.plan")


def test_a_plan_whose_check_is_cut_off_is_checked_anew(task, tmp_path, monkeypatch):
    once = "original(*args) if os.path.exists('died') else (pathlib.Path('died').touch(), os._exit(9))"
    in_workers.patch(monkeypatch, tmp_path, "gnnattn.plans.checking.checked", once)
    expect(call("evaluate", *EVALUATE), 0, "solved 1 of 1")
    (row,) = rows("rows.csv")
    assert "status 9" in row["detail"] and len(checking.read(task, "problem.plan")) == int(row["plan_length"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("name, flags", [("plan", PLAN), ("evaluate", EVALUATE)])
def test_a_signal_leaves_the_plan(task, tmp_path, monkeypatch, name, flags, number):
    in_workers.patch(monkeypatch, tmp_path, SHORTEN, HANG)
    if number != signal.SIGKILL:
        (tmp_path / "problem.plan").write_text("(not a plan)")
    process = jobs.start(sys.executable, jobs.ROOT / f"experiments/{name}.py", *flags, PYTHONPATH=tmp_path)
    jobs.wait_for(lambda: os.path.exists("hanging") and os.path.exists("problem.plan"))
    process.send_signal(number)
    expect(jobs.finish(process), 130 if number == signal.SIGINT else -number)
    assert checking.read(task, "problem.plan")
    if name == "evaluate" and number != signal.SIGKILL:
        (row,) = rows("rows.csv")
        assert row["status"] == "solved" and "interrupted" in row["detail"]


def test_the_learning_track_gets_one_number_and_a_stream_one_plan(task, capfd):
    expect(call("plan", "model", "domain.pddl", "problem.pddl", "numbered"), 0, "5 steps")
    assert len(checking.read(task, "numbered.1")) == 5 and not os.path.exists("numbered.2")
    expect(call("plan", *PLAN, "--plan_file=/dev/stdout"), 0)
    assert capfd.readouterr().out.count("; cost") == 1


@pytest.mark.slow
def test_an_interrupted_suite_leaves_the_plan_and_no_row(task, tmp_path):
    for part in ("train", "test"):
        os.makedirs(f"root/gripper/{part}")
        for name in ("domain.pddl", "problem.pddl"):
            shutil.copy(name, f"root/gripper/{part}")
    with open("root/gripper/train/problem.pddl", "a") as file:
        file.write("; A copy of a test task would not be trained on.\n")
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, time, types, gnnattn.search.table as table\n"
        f"table.shortening = types.SimpleNamespace(shorten=lambda *_: {HANG})"
    )
    flags = ["--root=root", "--workdir=out", "--width=8", "--rounds=2", "--steps=2", "--nopractice", "--noplots"]
    process = jobs.start(sys.executable, jobs.ROOT / "experiments/suite.py", *flags, PYTHONPATH=tmp_path)
    jobs.wait_for(lambda: os.path.exists("hanging"))
    process.send_signal(signal.SIGINT)
    expect(jobs.finish(process), 130)
    assert checking.read(task, "out/gripper/plans/problem.plan") and not os.path.exists("out/gripper/rows.json")


def test_a_solver_hands_its_plan_over_with_ctrl_c(task, tmp_path, monkeypatch):
    in_workers.patch(monkeypatch, tmp_path, SHORTEN, HANG)
    with solver.Solver("model", "domain.pddl") as own, pytest.raises(solver.Interrupted) as interrupted:
        own.solve("problem.pddl", on_plan=lambda _: signal.default_int_handler(signal.SIGINT, None))
    assert interrupted.value.outcome.solution.solved


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt, RuntimeError, None])
def test_solve_returns_the_plan_that_it_had_before_a_fault(error, monkeypatch):
    def shorten(task, plan, *_, **__):
        if error:
            raise error
        return plan[1:]

    task = bundled("gripper", 2)
    monkeypatch.setattr(shortening, "shorten", shorten)
    solution = gnnattn.solve(untrained(task), task)
    assert solution.solved and "cut short" in solution.detail
    if error:
        with pytest.raises(error):
            gnnattn.solve(untrained(task), task, search=lambda task, guide: shorten(task, []))


@pytest.mark.parametrize("search", ["greedy", "wastar"])
def test_a_goal_that_is_in_sight_when_the_evaluations_end_is_a_plan(search):
    task = tolls({("start", "end"): 5, ("start", "a"): 1, ("start", "b"): 2, ("a", "end"): 1})
    solution = gnnattn.solve(untrained(task, "attention"), task, search=search, max_evaluations=2)
    assert solution.plan == ("(go start end)",) and "2 evaluations" in solution.detail


@pytest.mark.slow
def test_a_long_numeric_plan_is_shortened_in_little_memory(task, tmp_path):
    (tmp_path / "domain.pddl").write_text(TANKS)
    (tmp_path / "problem.pddl").write_text(tanks_problem(500))
    untrained(gnnattn.load_task("domain.pddl", "problem.pddl")).save("model")
    (outcome,) = gnnattn.evaluate("model", "domain.pddl", "problem.pddl", time_limit=120, memory_limit=500)
    assert len(outcome.solution.plan) == 501 and not outcome.solution.detail


@pytest.mark.skipif(not downward.driver(), reason="needs Fast Downward")
def test_the_network_keeps_all_the_time_where_lama_cannot_take_the_task(task, tmp_path, monkeypatch):
    (tmp_path / "domain.pddl").write_text(TANKS)
    (tmp_path / "problem.pddl").write_text(tanks_problem(3))
    untrained(gnnattn.load_task("domain.pddl", "problem.pddl")).save("model")
    limit = "gnnattn.Solution('stuck', detail=f'it had {round(kwargs[\"time_limit\"], -2):g} s')"
    in_workers.patch(monkeypatch, tmp_path, "gnnattn.solving.in_process.solve", limit)
    result = call("plan", *PLAN, "--fallback=lama", "--time_limit=1000")
    expect(result, 3, "LAMA cannot take", "it had 1000 s")
    assert "LAMA has the time" not in result.stdout
