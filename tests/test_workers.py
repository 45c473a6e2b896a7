"""A problem that crashes, hangs or grows too large costs its own row and nothing else."""

import itertools
import os
import pathlib
import signal
import subprocess
import sys
import tempfile
import time

import in_workers
import jobs
import psutil
import pytest

import gnnattn
from gnnattn import pddl
from gnnattn.runtime import cores, csv_files
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.solving import plan_dirs

blocks = jobs.blocks
CROWD = """(define (domain crowd) (:predicates (waits ?x) (served ?x) (behind ?x ?y))
  (:action serve :parameters (?x ?a ?b ?c) :precondition (and (waits ?x) (waits ?a) (waits ?b) (waits ?c))
    :effect (and (served ?x) (not (waits ?x)))))"""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "work, limits, status, text",
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), {}, "crashed", "signal 9"),
        (lambda: os._exit(7), {}, "crashed", "status 7"),
        (lambda: 1 / 0, {}, "crashed", "ZeroDivisionError"),
        (lambda: time.sleep(600), {"seconds": 0.3}, "time_limit", "time limit"),
        (lambda: (b"x" * 2**27, time.sleep(600)), {"megabytes": 100, "seconds": 120}, "memory_limit", "100 MB"),
    ],
)
def test_a_failure_says_why_and_the_next_call_works(work, limits, status, text):
    with Worker() as worker:
        first = worker.call(os.getpid)
        assert worker.call(os.getpid) == first != os.getpid()
        with pytest.raises(WorkerFailed, match=text) as failure:
            worker.call(work, **limits)
        assert failure.value.status == status and is_gone(first)
        assert worker.call(os.getpid) != first


def test_a_workers_subprocesses_and_files_end_with_it():
    with Worker() as worker:
        child, folder = worker.call(lambda: (subprocess.Popen(["sleep", "600"]).pid, tempfile.mkdtemp()))
        assert os.path.exists(folder) and not is_gone(child)
    assert not os.path.exists(folder)
    jobs.wait_for(lambda: is_gone(child))


def test_a_busy_worker_ends_with_a_killed_caller():
    work = "lambda: (print(os.getpid(), tempfile.mkdtemp(), flush=True), time.sleep(600))"
    code = f"import os, tempfile, time; from gnnattn.runtime.workers import Worker; Worker().call({work})"
    with jobs.start(sys.executable, "-c", code) as caller:
        pid, folder = caller.stdout.readline().strip().split(" ", 1)
        caller.kill()
    jobs.wait_for(lambda: is_gone(int(pid)) and not os.path.exists(folder))


def test_label_passes_over_a_crash_and_the_limits(blocks, tmp_path, monkeypatch):
    huge = gnnattn.generate("blocks", [14], 1, tmp_path / "huge")[0]
    flags = [f"--domain={blocks.domain}", f"--output={tmp_path / 'labels'}", f"--summary={tmp_path / 'rows.csv'}"]
    flags += ["--max_states=1000000000"]
    jobs.expect(jobs.call("label", *flags, f"--problems={huge}", "--memory_limit=20"), 0, "memory limit")
    assert [(row["status"], row["initial_cost"]) for row in jobs.rows(tmp_path / "rows.csv")] == [("memory_limit", "")]
    crashing = "os._exit(9) if '003-0' in str(args[0]) else original(*args, **kwargs)"
    in_workers.patch(monkeypatch, tmp_path, "gnnattn.pddl.read_problem", crashing)
    problems = f"--problems={blocks.problems[0]},{huge},{blocks.problems[1]}"
    jobs.expect(jobs.call("label", *flags, problems, "--time_limit=1"), 0)
    found = [(row["status"], bool(row["initial_cost"])) for row in jobs.rows(tmp_path / "rows.csv")]
    assert found == [("crashed", False), ("time_limit", False), ("expanded", True)]


def test_label_and_train_read_no_problem_in_their_own_process(blocks, tmp_path, monkeypatch):
    monkeypatch.setattr(pddl.Problem, "__init__", lambda *_, **__: pytest.fail("a problem was parsed here"))
    assert all(result.labels for result in gnnattn.label(blocks.domain, blocks.folder, tmp_path / "labels"))
    jobs.expect(jobs.call("train", *blocks.training, f"--workdir={tmp_path / 'run'}"), 0)


def test_a_validation_problem_with_millions_of_actions_costs_a_note(blocks, tmp_path):
    (tmp_path / "domain.pddl").write_text(CROWD)
    for size in (2, 3, 70):
        names = [f"p{i}" for i in range(size)]
        waiting, served = (" ".join(f"({state} {name})" for name in names) for state in ("waits", "served"))
        queue = " ".join(f"(behind {a} {b})" for a, b in itertools.pairwise(names))  # So that there are no twins.
        text = f"(:objects {' '.join(names)}) (:init {waiting} {queue}) (:goal (and {served}))"
        (tmp_path / f"{size}.pddl").write_text(f"(define (problem p) (:domain crowd) {text})")
    flags = f"--domain={tmp_path / 'domain.pddl'}", f"--problems={tmp_path}", f"--workdir={tmp_path / 'run'}"
    result = jobs.call("train", *blocks.training, *flags, "--memory_limit=400", "--max_states=100", "--loss=regression")
    jobs.expect(result, 0, "70.pddl: passed over", "the model is")
    assert result.stdout.count("passed over") == 1


def test_evaluate_passes_over_a_crash(blocks, tmp_path, monkeypatch):
    crashing = "os._exit(9) if '003-0' in args[1].problem.source else original(*args, **kwargs)"
    in_workers.patch(monkeypatch, tmp_path, "gnnattn.solving.in_process.solve", crashing)
    gnnattn.evaluate(blocks.run, blocks.domain, blocks.problems[:2], output=tmp_path / "rows.csv")
    crashed, solved = jobs.rows(tmp_path / "rows.csv")
    assert (crashed["status"], crashed["objects"], solved["status"]) == ("crashed", "3", "solved")
    assert "status 9" in crashed["detail"]


def test_plan_names_are_distinct_and_fit_a_file_system():
    long = "x" * 200
    paths = [
        "a/p.pddl",
        "b/p.pddl",
        "a-p.pddl",
        "a/P.pddl",
        "a/q.pddl",
        f"c/{long}/{long}.pddl",
        f"d/{long}/{long}.pddl",
    ]
    names = [file.name for file in plan_dirs.files_for("plans", list(map(pathlib.Path, paths))).values()]
    assert len({name.casefold() for name in names}) == len(paths) and max(map(len, names)) <= 255
    assert (names[1], names[2], names[4]) == ("b-p.plan", "a-p.plan", "q.plan")


def test_several_processes_give_the_same_rows_in_the_same_order(blocks, tmp_path, monkeypatch):
    alone = gnnattn.evaluate(blocks.run, blocks.domain, blocks.problems, processes=1)
    # The first problem cannot end until the last has its row, which takes a second process.
    table = tmp_path / "rows.csv"
    lacks_last = f"not os.path.exists('{table}') or '004-0' not in open('{table}').read()"
    wait = f"[time.sleep(0.02) for _ in iter(lambda: '003-0' in args[1].source and ({lacks_last}), False)]"
    in_workers.patch(
        monkeypatch, tmp_path, "gnnattn.solving.in_process.solve", f"({wait}, original(*args, **kwargs))[1]"
    )
    monkeypatch.setattr(cores, "available", lambda: [min(os.sched_getaffinity(0))] * 2)
    monkeypatch.setattr(cores, "count", lambda: 2)
    together = gnnattn.evaluate(blocks.run, blocks.domain, blocks.problems, output=table)
    assert [row["problem"] for row in jobs.rows(table)] == [*map(str, blocks.problems)]
    for one, other in zip(alone, together, strict=True):
        assert one.solution.solved and one.solution.plan == other.solution.plan
        assert one.row() | {"seconds": 0} == other.row() | {"seconds": 0}


def test_a_stream_gets_its_rows_in_order_and_those_behind_a_gap_at_the_end(tmp_path):
    with open(tmp_path / "log", "w") as log, csv_files.growing(f"/dev/fd/{log.fileno()}", ["n"]) as add:
        for place in (1, 3, 0):
            add({"n": place}, place)
        assert (tmp_path / "log").read_text().split() == ["n", "0", "1"]
    assert (tmp_path / "log").read_text().split() == ["n", "0", "1", "3"]
