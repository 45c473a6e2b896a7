"""`gnnattn sweep`: one small sweep that is split, resumed and extended, and what a design may not say."""

import json
import shutil

import jobs
import numpy as np
import pytest
from fixtures.make import DESIGN
from jobs import ROOT, call, contents, expect, rows
from test_search import untrained

import gnnattn
from gnnattn.experiments.study import design as design_lib
from gnnattn.experiments.study import measures

blocks = jobs.blocks
V1 = ROOT / "tests/fixtures/v1"


def broken(param, messages, receivers, embeddings):
    raise ZeroDivisionError("a fault of the user's")


def test_a_sweep_is_split_resumed_and_extended(blocks, tmp_path):
    design, work = tmp_path / "design.toml", tmp_path / "work"
    design.write_text(DESIGN + "wild = { learning_rate = 1e30, seeds = 0 }\n")
    flags = f"--design={design}", f"--workdir={work}", "--processes=1"
    expect(call("sweep", *flags, "--count=2", "--index=1"), 0, "1 diverged", "non-finite")
    labels = contents(work / "data")
    expect(call("sweep", *flags), 0, "2 done, 1 diverged", "3/3")
    assert contents(work / "data") == labels
    first, second, wild = rows(work / "results.csv")
    assert [(row["variant"], row["domain"], row["seed"]) for row in (first, second, wild)] == [
        ("tiny", "blocks", "0"),
        ("tiny", "blocks", "1"),
        ("wild", "blocks", "0"),
    ]
    errors = dict(zip(first["tuning_rates"].split(), map(float, first["tuning_errors"].split())))
    assert first["learning_rate"] == second["learning_rate"] == min(errors, key=errors.get) == "0.03"
    assert first["train_error"] != second["train_error"]
    assert (first["train_backend"], first["test_backend"]) == ("native", "native")

    model, folder = gnnattn.load_model(work / "runs/tiny/blocks/seed-0"), work / "data/blocks/test"
    (optimal,) = gnnattn.label(folder / "domain.pddl", folder, tmp_path / "labels")
    assert (int(first["parameters"]), float(first["test_optimal"])) == (model.num_parameters, optimal.initial_cost)
    assert float(first["test_costs"]) >= optimal.initial_cost
    assert float(first["coverage"]) == np.isfinite(float(first["test_costs"]))

    before = contents(work)
    expect(call("sweep", *flags), 0, "2 done, 1 diverged")
    design.write_text(DESIGN.replace("width = 4", "width = 6"))
    expect(call("sweep", *flags), 2, "runs/tiny/blocks", "width was 4 and is now 6")
    assert contents(work) == before
    expect(call("report", f"--results={work}", f"--output={tmp_path / 'report'}"), 0, "| tiny ", " 0 of 1 |")


def test_a_crash_costs_its_rows_and_is_tried_again(blocks, tmp_path):
    paths = {
        "domain": str(blocks.domain),
        "train": list(map(str, blocks.problems[:2])),
        "test": str(blocks.problems[2]),
    }
    base = {"preset": "attention", "width": 4, "rounds": 1, "steps": 2, "validations": 1, "shards": 1, "seeds": 0}
    design = {"domains": {"own": paths}, "base": base, "variants": {"mine": {"aggregation": broken}}}
    design["test_labels"] = False
    (row,) = gnnattn.sweep(design, tmp_path, progress_bar=False)
    assert row["status"] == "crashed"
    assert "a fault of the user's" in row["detail"]
    design["variants"]["mine"]["aggregation"] = lambda param, messages, receivers, embeddings: embeddings
    (row,) = gnnattn.sweep(design, tmp_path, progress_bar=False)
    assert (row["status"], row["steps"], row["test_objects"]) == ("done", 2, [4])
    assert "test_error" not in row and np.isnan(row["test_optimal"]).all()
    assert not list(tmp_path.glob(f"data/own/labels/{blocks.problems[2].stem}*"))
    assert "crashed" in (tmp_path / "runs/mine/own/failed-1-seed-0/row.json").read_text()


@pytest.mark.slow
def test_runs_share_a_teachers_labels_and_race_against_its_plans(blocks, tmp_path):
    paths = {"domain": blocks.domain, "train": list(map(str, blocks.problems[:2])), "test": blocks.problems[2]}
    base = {"width": 4, "rounds": 1, "max_rounds": 0, "steps": 4, "shards": 1}
    teacher = base | {"round_steps": 2, "round_effort": 600, "round_parts": 1, "validations": 1, "more_goals": 0}
    variants = {"one": {}, "same": {}, "ranked": {"loss": "ranking", "seeds": 0}}
    design = {"domains": {"own": paths}, "teacher": teacher, "base": base | {"seeds": {"count": 2}}}
    *done, ranked = gnnattn.sweep(design | {"variants": variants}, tmp_path, processes=1, progress_bar=False)
    assert (tmp_path / "data/own/teacher/labels/1.safetensors").exists()
    assert [row["status"] for row in done] == ["done"] * 4 and "needs successors" in ranked["detail"]
    assert done[0]["curve_errors"] == done[2]["curve_errors"] != done[1]["curve_errors"]
    assert all(0 <= row[name] <= 1 for row in done for name in ("progress", "validation_progress"))
    teacher["steps"] = 6
    with pytest.raises(gnnattn.InputError, match="teacher.steps was 4 and is now 6"):
        gnnattn.sweep(design | {"variants": variants}, tmp_path)


def test_progress_is_the_share_of_goals_reached_when_the_known_plan_ends(tmp_path):
    domain, problem = tmp_path / "domain.pddl", tmp_path / "problem.pddl"
    domain.write_text("(define (domain d) (:predicates (lit ?x)) (:action light :parameters (?x) :effect (lit ?x)))")
    goal = "(:goal (and (lit a) (lit b) (lit c) (lit d) (lit e)))"
    problem.write_text(f"(define (problem p) (:domain d) (:objects a b c d e) (:init (lit a)) {goal})")
    task = gnnattn.load_task(domain, problem)
    predictor = gnnattn.Predictor(untrained(task))
    found = [measures.racing(predictor, task.domain, {str(problem): steps}) for steps in (1, 2, 4)]
    assert [(row["progress"], *row["test_costs"]) for row in found] == [(0.25, np.inf), (0.5, 4), (1, 4)]


def test_a_number_of_evaluations_limits_a_search_that_backtracks(blocks, tmp_path):
    task = gnnattn.load_task(blocks.domain, blocks.problems[0])
    model = untrained(task)
    needed = gnnattn.solve(model, task, search="best_first").evaluations
    for evaluations, solved in ((needed, 1), (needed - 1, 0)):
        limits = design_lib.TestLimits(np.inf, evaluations)
        assert measures.planning(model, task.domain, blocks.problems[:1], limits)["solved"] == solved
    work = shutil.copytree(V1 / "sweep", tmp_path / "sweep")
    (tmp_path / "design.toml").write_text("test_evaluations = 9\n" + (V1 / "sweep.toml").read_text())
    result = call("sweep", f"--design={tmp_path / 'design.toml'}", f"--workdir={work}")
    expect(result, 2, "test_evaluations was None and is now 9")


@pytest.mark.slow
def test_without_labels_a_run_is_one_of_train_and_is_tested_on_its_way(blocks, tmp_path):
    *problems, validation, test = blocks.problems
    settings = {"width": 8, "rounds": 2, "round_steps": 25, "round_effort": 200, "scale": 1, "shards": 1}
    domain = {"domain": blocks.domain, "train": problems, "validation": validation, "test": test}
    variant = {**settings, "steps": 50, "validations": 2, "test_at": 25, "groups": "g", "seeds": 0}
    design = {"labels": False, "domains": {"d": domain}, "variants": {"v": variant}}
    found = gnnattn.sweep(design, tmp_path, processes=1, progress_bar=False)
    assert [(row["variant"], row["steps"], row["groups"]) for row in found] == [
        ("v", 50, ["g"]),
        ("v@25", 25, ["g@25"]),
    ]

    ordinary = gnnattn.train(blocks.domain, problems, validation=validation, steps=25, progress_bar=False, **settings)
    earlier = gnnattn.load_model(tmp_path / "runs/v/d/seed-0/step-25.safetensors")
    np.testing.assert_equal(dict(earlier.params), dict(ordinary.params))
    task = gnnattn.load_task(blocks.domain, test)
    tested = measures.planning(ordinary, task.domain, [test], design_lib.TestLimits(60, None))
    assert found[1]["test_costs"] == tested["test_costs"]
    with pytest.raises(gnnattn.InputError, match="labels.max_states was None"):
        gnnattn.sweep(design | {"labels": {}}, tmp_path)


def test_a_version_1_sweep_is_taken_up_without_training(tmp_path):
    work = shutil.copytree(V1 / "sweep", tmp_path / "sweep")
    (work / "results.csv").unlink()
    flags = f"--design={V1 / 'sweep.toml'}", f"--workdir={work}"
    expect(call("sweep", *flags), 0, "2 done")
    stored = rows(V1 / "sweep/results.csv")
    assert [{name: row[name] for name in stored[0]} for row in rows(work / "results.csv")] == stored
    record = work / "runs/tiny/blocks/seed-1/row.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format_version": 2}))
    expect(call("sweep", *flags), 2, record, "version 2")
    record.write_text("{")
    expect(call("sweep", *flags), 2, record, "damaged")


def test_a_stopped_version_1_sweep_ends_as_it_would_have(blocks, tmp_path):
    work = shutil.copytree(V1 / "sweep", tmp_path / "sweep")
    (work / "runs/tiny/blocks/seed-1/row.json").unlink()
    shutil.copytree(V1 / "stopped/sweep", work, dirs_exist_ok=True)
    expect(call("sweep", f"--design={V1 / 'sweep.toml'}", f"--workdir={work}"), 0, "2 done")
    resumed = rows(work / "results.csv")[1]
    assert (resumed["steps"], resumed["train_seconds"]) == ("30", "")  # Only a resumed run has no time.
    # What release 0.1.0 ends with. It left other examples out of a batch that was too full.
    assert float(resumed["test_error"]) == pytest.approx(2.546, rel=0.02)


@pytest.mark.parametrize(
    "old, new, text",
    [
        ("[base]", "[base", "not a TOML file"),
        ("[base]", "[bass]", "unknown key bass"),
        ("width = 4", "widht = 4", "variants.tiny: widht"),
        ("width = 4", 'width = "wide"', "width"),
        ("seeds = [0, 1]", "seed = 0", "seeds = [...]"),
        ("seeds = [0, 1]", "seeds = []", "seeds"),
        ('"attention"', '"atention"', "unknown preset"),
        ("tiny = {", '"../up" = {', "'../up'"),
        ("tiny = {", "TINY = {}\ntiny = {", "only in case"),
        ('family = "blocks"', 'family = "chess"', "domains.blocks"),
        ("test = { sizes = [4] }", "", "give the test problems"),
        ("test = { sizes = [4] }", "test = 4", "test: expected a table"),
        ("seeds = [0, 1]", "seeds = { count = 0 }", "seeds: count"),
        ("[base]", "[teacher]\n[base]", "labels cannot go with [teacher]"),
        ("[labels]\nmore_goals = 0", "[teacher]", "variants.tiny: with [teacher], every model needs action_head"),
        ("more_goals = 0", "more_goals = -1", "labels"),
        ("width = 4", "test_at = 7", "test_at=7: a run does not validate"),
    ],
)
def test_a_bad_design_is_refused_before_any_work(tmp_path, old, new, text):
    assert old in DESIGN
    (tmp_path / "bad.toml").write_text(DESIGN.replace(old, new))
    expect(call("sweep", f"--design={tmp_path / 'bad.toml'}", f"--workdir={tmp_path / 'work'}"), 2, "bad.toml", text)
    assert not (tmp_path / "work").exists()


def test_other_files_a_bad_index_and_a_leaked_test_problem_are_refused(blocks, tmp_path):
    design = {"domains": {"d": {"domain": blocks.domain, "train": blocks.folder, "test": blocks.problems[0]}}}
    design["variants"] = {"v": {}}
    with pytest.raises(gnnattn.InputError, match="holds other files"):
        gnnattn.sweep(design, blocks.folder)
    with pytest.raises(gnnattn.InputError, match="^index=2"):
        gnnattn.sweep(design, tmp_path, index=2, count=2)
    with pytest.raises(gnnattn.InputError, match="also among those to train"):
        gnnattn.sweep(design, tmp_path)


@pytest.mark.parametrize("name", ["study", "close-calls", "full-strength", "many-heads"])
def test_the_study_has_a_row_for_every_run_of_its_design(name):
    design = design_lib.read_design(ROOT / f"experiments/{name}.toml")
    wanted = [
        (name, domain.name, str(seed), "done")
        for variant in design.variants
        for domain in design.domains
        for seed in variant.seeds
        for name in (variant.name, *(f"{variant.name}@{step}" for step in variant.test_at))
    ]
    found = rows(ROOT / f"experiments/results/{name}.csv")
    assert [(row["variant"], row["domain"], row["seed"], row["status"]) for row in found] == wanted
