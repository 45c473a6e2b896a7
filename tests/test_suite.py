"""`gnnattn suite` on small benchmarks in the published layouts, and the pretrained models that it made."""

import csv
import json
import pathlib
import re
import shutil

import numpy as np
import pytest
from jobs import ROOT, SWITCH, TINY, call, expect
from planning_cases import task_of
from test_kept_plans import untrained

import gnnattn
from gnnattn import native
from gnnattn.experiments.benchmarking import suite, suites
from gnnattn.models.loading import pretrained, read_model
from gnnattn.runtime import cores


def rows(workdir, name="results"):
    return {row["problem"]: row for row in csv.DictReader((workdir / f"{name}.csv").open())}


def cells(table):
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()]


def lay_out(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("(define (domain d))" if "domain" in path else "(define (problem p))")


@pytest.fixture
def asked(monkeypatch):
    """The suites that the binary makes. They train and test nothing."""
    made = []
    monkeypatch.setattr(cores, "share_out", lambda work, *_: made.append(work.__self__))
    return made


LEVELS = [f"{level}/p{n:02}" for level in ("easy", "medium", "hard") for n in range(1, 31)]
CLONES = {  # A domain's files upstream, a task of the sample, and the size of the sample.
    "autoscale": (
        ["21.11-optimal-strips/{}/domain", *(f"21.11-agile-strips/{{}}/p{n:02}" for n in range(1, 31))],
        "21.11-agile-strips/termes/p30.pddl",
        120,
    ),
    "numeric": (
        ["neurips24/{}/training/domain", *(f"neurips24/{{}}/testing/p{i}_{n:02}" for i in range(3) for n in range(31))],
        "rovers/testing/p2_21.pddl",
        144,
    ),
    "ipc23": (
        ["{}/domain", "{}/training/easy/p01", *(f"{{}}/testing/{task}" for task in LEVELS)],
        "rovers/testing/hard/p19.pddl",
        180,
    ),
    "kr22": (["data/pddl/{}/train/domain", "data/pddl/{}/test/p1"], "visitall-opt11/test/p1.pddl", 7),
}


@pytest.mark.parametrize("name", CLONES)
def test_a_recipe_takes_its_sample_from_a_whole_clone(name, asked, tmp_path):
    files, member, count = CLONES[name]
    recipe = ROOT / f"experiments/flags/{name}.flags"
    domains = re.findall(r"--domains=(.*)", recipe.read_text())[0].split(",")
    for domain in [*domains, "another"]:
        lay_out(tmp_path / "clone", *(f"{path.format(domain.split('|')[-1])}.pddl" for path in files))
    flags = f"--root={tmp_path / 'clone'}", f"--workdir={tmp_path / 'work'}", f"--flagfile={recipe}", "--noplots"
    flags += tuple(f"--flagfile={path}" for path in recipe.parent.glob(f"{name}-sample.flags"))
    expect(call("suite", *flags, "--steps=7", "--max_minutes=1", "--domain_steps=rovers:9"), 0, "Policy", "Untrained")
    assert len(rows(tmp_path / "work")) == count and member in rows(tmp_path / "work")
    for domain in asked[0]._domains:
        training = asked[0]._protocol.training(domain)
        assert (training["steps"], training["max_minutes"]) == ((9, None) if domain.name == "rovers" else (7, 1))
    expect(call("suite", *flags, "--tasks=absent"), 2, "absent.pddl", "--tasks")


def test_each_problem_may_have_a_domain_file_of_its_own(tmp_path):
    for track in ("optimal", "agile"):
        files = "a/domain.pddl", "a/p01.pddl", "b/domain_p01.pddl", "b/domain_p02.pddl", "b/p01.pddl"
        lay_out(tmp_path / f"21.11-{track}-strips", *files)
    a, b = suites.find_domains(tmp_path)
    assert a.domain and not b.domain
    assert {task.name: domain.name for task, domain in b.tests.items()} == {"p01.pddl": "domain_p01.pddl"}
    lay_out(tmp_path, "21.11-agile-strips/b/p03.pddl")
    with pytest.raises(gnnattn.InputError, match="p03.pddl: it has no domain file"):
        suites.find_domains(tmp_path, ["b"])


def test_no_test_task_is_trained_on(tmp_path):
    texts = {"a/train/p1": "one", "a/train/p2": "two", "a/test/q1": "two", "a/test/q2": "three"}
    texts |= {f"b/instances/pfile{number}": f"n{number}" for number in (1, 2, 9, 10)}
    lay_out(tmp_path, "a/domain.pddl", "b/domain.pddl", *(f"{name}.pddl" for name in texts))
    for name, text in texts.items():
        (tmp_path / f"{name}.pddl").write_text(f"(define (problem {text}))")
    a, b = suites.find_domains(tmp_path, tasks={"a": ["q2"]})
    assert [path.stem for path in a.training_problems()] == ["p1"]
    assert [path.stem for path in b.training_problems()] == ["pfile1", "pfile2"]
    assert [path.stem for path in b.tests] == ["pfile9", "pfile10"]


@pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
def test_other_numbers_reach_the_search_and_get_a_folder_of_their_own(tmp_path, monkeypatch):
    root = tmp_path / "root"
    gnnattn.generate("gripper", [1], 1, root / "gripper" / "train")
    (problem,) = gnnattn.generate("gripper", [2], 1, root / "gripper" / "test")
    untrained(gnnattn.load_task(problem.with_name("domain.pddl"), problem)).save(tmp_path / "model")
    monkeypatch.setattr(suite.Suite, "_model", lambda *_: tmp_path / "model")
    flags = f"--root={root}", f"--workdir={tmp_path}", "--search=lookahead", "--noplots"
    expect(call("suite", *flags, "--search_options=most_operators=1"), 0)
    (row,) = rows(tmp_path / "with-most_operators=1").values()
    assert row["status"] == "stuck" and not (tmp_path / "results.csv").exists()


def test_other_domains_keep_their_rows_under_new_limits(asked, tmp_path):
    root, work, test = tmp_path / "root", tmp_path / "work", "b/test/p.pddl"
    lay_out(root, "a/train/domain.pddl", "a/test/p.pddl")
    stored = {"stamp": json.dumps(["model", {"time_limit": 60}]), "rows": {f"{test} hash": {"status": "solved"}}}
    (work / "b").mkdir(parents=True)
    (work / "b" / "rows.json").write_text(json.dumps(stored))
    expect(call("suite", f"--root={root}", f"--workdir={work}", "--time_limit=5", "--noplots"), 0)
    assert (rows(work)[test]["status"], rows(work)[test]["time_limit"]) == ("solved", "60")


@pytest.mark.slow
def test_a_suite_runs_both_layouts_and_resumes(tmp_path):
    root, work = tmp_path / "root", tmp_path / "work"
    gnnattn.generate("gripper", [1, 2], 1, root / "kr" / "train")
    gnnattn.generate("gripper", [2], 1, root / "kr" / "test")
    gnnattn.generate("blocks", [2, 3], 1, root / "ipc" / "training" / "easy")
    for level, size in (("easy", 3), ("hard", 4)):
        (path,) = gnnattn.generate("blocks", [size], 1, root / "ipc" / "testing" / level)
        path.rename(path.with_name("p01.pddl"))
    shutil.copy(root / "ipc" / "training" / "easy" / "domain.pddl", root / "ipc")
    (root / "ipc" / "testing" / "easy" / "p02.pddl").write_text("(define (problem")
    (root / "solutions").mkdir()
    for name, cost in (("first", 7), ("second", 9)):
        (root / "solutions" / f"{name}.json").write_text(json.dumps({"ipc/testing/hard/p01.pddl": cost}))
    (tmp_path / "recipe").write_text("\n".join([*TINY, "--steps=5", "--validations=1", "--max_rounds=0"]))
    flags = f"--root={root}", f"--workdir={work}", f"--flagfile={tmp_path / 'recipe'}"

    expect(call("suite", *flags, "--give_up_after=1"), 2, "p02.pddl", "| all ")
    first = rows(work)
    assert [row["status"] for row in first.values()] == ["bad_input", "not_run", "not_run", "solved"]
    assert first["ipc/testing/hard/p01.pddl"]["reference_cost"] == "7"
    assert (work / "steps.flags").read_text() == "--domain_steps=ipc:5\n--domain_steps=kr:5\n"
    assert (work / "coverage.png").is_file() and (work / "learning.png").is_file()
    written = (work / "ipc" / "model.safetensors").stat().st_mtime_ns

    (root / "ipc" / "testing" / "easy" / "p02.pddl").unlink()
    expect(call("suite", *flags, "--domains=ipc", "--noplots"), 0)
    assert {row["status"] for row in rows(work).values()} == {"solved"}
    assert rows(work)["kr/test/gripper-002-0.pddl"] == first["kr/test/gripper-002-0.pddl"]
    assert (work / "ipc" / "model.safetensors").stat().st_mtime_ns == written
    assert {path.name for path in (work / "ipc" / "plans").iterdir()} == {"easy-p01.plan", "hard-p01.plan"}
    before = rows(work)
    expect(call("suite", *flags, "--domains=kr", "--without=serial", "--columns=policy,untrained", "--noplots"), 0)
    (policy,), (untrained,) = (rows(work / "without-serial", f"results-{x}").values() for x in ("policy", "untrained"))
    assert (policy["search"], untrained["status"]) == ("greedy", "solved") and rows(work) == before
    expect(call("suite", *flags, "--without=luck"), 2, "--without=luck", "lookahead")
    expect(call("suite", *flags, "--domains=ipc,other"), 2, "--domains", "other")
    expect(call("suite", f"--root={work}", f"--workdir={work}"), 2, "--root", "no folder in it is a domain")


def test_the_table_compares_costs_on_solved_tasks_with_a_reference():
    made = [("solved", 6, 4), ("solved", 5, 10), ("solved", 99, None), ("time_limit", None, 3)]
    table = [{"domain": "d", "status": s, "plan_cost": c, "reference_cost": r} for s, c, r in made]
    assert ["d", "4", "3", "1", "11", "14", "1.00"] in cells(suite.table({"search": table, "policy": table[2:]}))


def test_the_pretrained_models_are_small_and_sound():
    files = list(pathlib.Path(gnnattn.__file__).parent.glob("pretrained/*/*.safetensors"))
    assert len(pretrained()) == len(files) > 0
    assert max(path.stat().st_size for path in files) < 1e6
    for name in pretrained():
        assert all(np.isfinite(value).all() for value in read_model(name).params.values())
    with pytest.raises(gnnattn.InputError, match="pretrained:ipc23/ferry"):
        gnnattn.load_model("pretrained:ipc23/../ferry")


@pytest.mark.parametrize("suite, preset", [("ipc23", "default"), ("ipc23-attention", "attention_policy")])
def test_a_pretrained_model_solves_a_large_problem_well(suite, preset):
    model = gnnattn.load_model(f"pretrained:{suite}/ferry")
    assert model.config == gnnattn.preset(preset)
    domain = """(define (domain crossing) (:types car location)
      (:predicates (empty-ferry) (on ?c - car) (at ?c - car ?l - location) (at-ferry ?l - location))
      (:action board :parameters (?c - car ?l - location) :precondition (and (empty-ferry) (at-ferry ?l) (at ?c ?l))
        :effect (and (not (empty-ferry)) (not (at ?c ?l)) (on ?c)))
      (:action debark :parameters (?c - car ?l - location) :precondition (and (at-ferry ?l) (on ?c))
        :effect (and (not (on ?c)) (empty-ferry) (at ?c ?l)))
      (:action sail :parameters (?a ?b - location) :precondition (and (at-ferry ?a) (not (at-ferry ?b)))
        :effect (and (not (at-ferry ?a)) (at-ferry ?b))))"""
    cars = range(60)
    problem = f"""(define (problem ring) (:domain crossing)
      (:objects {" ".join(f"c{i}" for i in cars)} - car {" ".join(f"l{i}" for i in cars)} - location)
      (:init (empty-ferry) (at-ferry l0) {" ".join(f"(at c{i} l{i})" for i in cars)})
      (:goal (and {" ".join(f"(at c{i} l{(i + 7) % 60})" for i in cars)})))"""
    solution = gnnattn.solve(model, task_of(domain, problem), search="rollout")
    # The cars form one cycle, so three actions a car are optimal, and four are what the plainest policy takes.
    assert 3 * 60 <= solution.cost <= 4 * 60


@pytest.mark.slow
@pytest.mark.parametrize("status", [0, 11])
def test_other_planners_are_columns_whose_plans_are_replayed(status, tmp_path, monkeypatch):
    """This `kairos` always gives the plan for the first task, which is none for the second."""
    pytest.importorskip("up_fast_downward")
    tests = tmp_path / "root/switch/test"
    tests.mkdir(parents=True)
    tests.with_name("train").mkdir()
    tests.with_name("domain.pddl").write_text(SWITCH)
    for name in "ab":
        (tests / f"{name}.pddl").write_text(f"(define (problem p) (:domain switch) (:objects a b) (:goal (on {name})))")
    program = tmp_path / "kairos"
    program.write_text(f'#!/bin/sh\nwhile [ "$1" != --output ]; do shift; done\necho "(flip a)" >"$2"\nexit {status}\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    columns = ["kairos"] if status else ["lama", "kairos"]
    flags = f"--root={tmp_path / 'root'}", f"--workdir={tmp_path / 'work'}", "--noplots"
    expect(call("suite", *flags, f"--columns={','.join(columns)}"), 0, "Kairos")
    found = {name: [row["status"] for row in rows(tmp_path / "work", f"results-{name}").values()] for name in columns}
    if status:
        assert found == {"kairos": ["time_limit"] * 2}
    else:
        assert found == {"lama": ["solved"] * 2, "kairos": ["solved", "invalid_plan"]}
