"""`gnnattn suite` on a small benchmark in both layouts, and the pretrained models that it made."""

import csv
import json
import pathlib
import shutil

import numpy as np
import pytest
from jobs import TINY, call, expect
from planning_cases import task_of

import gnnattn
from gnnattn.benchmarks import suite
from gnnattn.labelling import dataset
from gnnattn.models.loading import pretrained, read_model
from gnnattn.runtime import cores


def rows(workdir):
    return {row["problem"]: row for row in csv.DictReader((workdir / "results.csv").open())}


def cells(table):
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()]


def test_other_domains_keep_their_rows_under_new_limits(tmp_path, monkeypatch):
    root, work = tmp_path / "root", tmp_path / "work"
    for name in ("a", "b"):
        for part in ("train", "test"):
            gnnattn.generate("gripper", [1], 1, root / name / part)
    (work / "b").mkdir(parents=True)
    (work / "b" / "model.safetensors").write_text("a model")
    test = "b/test/gripper-001-0.pddl"
    stamp = json.dumps([dataset.digest(work / "b/model.safetensors", root / "b/test/domain.pddl"), {"time_limit": 60}])
    stored = {f"{test} {dataset.digest(root / test)}": {"status": "solved", "plan_cost": 3}}
    (work / "b" / "rows.json").write_text(json.dumps({"stamp": stamp, "rows": stored}))
    monkeypatch.setattr(cores, "share_out", lambda *_: None)  # So that nothing is trained.
    suite.Suite(root, work, {}, {"time_limit": 5}).run(["a"])
    assert (rows(work)[test]["status"], rows(work)[test]["time_limit"]) == ("solved", "60")
    shutil.rmtree(root / "b")
    suite.Suite(root, work, {}, {"time_limit": 5}).run(["a"])
    assert rows(work)[test]["status"] == "solved"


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
    assert [row["status"] for row in first.values()] == ["not_run", "bad_input", "not_run", "solved"]
    assert first["ipc/testing/hard/p01.pddl"]["reference_cost"] == "7"
    written = (work / "ipc" / "model.safetensors").stat().st_mtime_ns

    (root / "ipc" / "testing" / "easy" / "p02.pddl").unlink()
    expect(call("suite", *flags, "--domains=ipc"), 0)
    assert {row["status"] for row in rows(work).values()} == {"solved"}
    assert rows(work)["kr/test/gripper-002-0.pddl"] == first["kr/test/gripper-002-0.pddl"]
    assert (work / "ipc" / "model.safetensors").stat().st_mtime_ns == written
    assert {path.name for path in (work / "ipc" / "plans").iterdir()} == {"easy-p01.plan", "hard-p01.plan"}
    before = rows(work)
    expect(call("suite", *flags, "--domains=kr", "--without=serial,training"), 0)
    ablation = work / "without-training-serial"
    assert list(rows(ablation)) == ["kr/test/gripper-002-0.pddl"] and rows(work) == before
    untrained = gnnattn.load_model(ablation / "kr")
    initial = gnnattn.Model.initial(untrained.config, untrained.signature)
    assert all(np.array_equal(value, initial.params[name]) for name, value in untrained.params.items())
    expect(call("suite", *flags, "--without=luck"), 2, "--without=luck", "lookahead")
    expect(call("suite", *flags, "--domains=ipc,other"), 2, "--domains", "other")
    expect(call("suite", f"--root={work}", f"--workdir={work}"), 2, "--root", "no folder in it is a domain")


def test_the_table_compares_costs_on_solved_tasks_with_a_reference():
    made = [("solved", 6, 4), ("solved", 5, 10), ("solved", 99, None), ("time_limit", None, 3)]
    table = suite.table([{"domain": "d", "status": s, "plan_cost": c, "reference_cost": r} for s, c, r in made])
    assert ["d", "4", "3", "11", "14", "1.00"] in cells(table)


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
