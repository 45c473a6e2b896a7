"""The binaries: their outputs, and their answers to bad input."""

import shutil
import sys

import jobs
import pytest
from gnnattn.experiments import cli
from jobs import binary, call, contents, expect, rows, spawn

from gnnattn.labelling import curriculum

blocks = jobs.blocks
COMMAND = [sys.executable, "-m", "gnnattn.experiments.cli"]
CORE = ("generate", "label", "train", "plan", "evaluate")


def assert_valid(domain, problem, plan):
    from unified_planning.engines import SequentialPlanValidator
    from unified_planning.io import PDDLReader

    reader = PDDLReader()
    task = reader.parse_problem_string(domain.read_text(), problem.read_text())
    assert SequentialPlanValidator().validate(task, reader.parse_plan(task, str(plan))).status.name == "VALID"


@pytest.fixture
def usual(blocks, tmp_path, monkeypatch):
    """Good flags for a binary, to be overridden, in a folder that holds some bad files."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.pddl").write_text("(define (problem p) (:domain blocks)\n(:objects a")
    (tmp_path / "switch.pddl").write_text(jobs.SWITCH)
    (tmp_path / "knot.pddl").write_text(jobs.UNSOLVABLE)
    (tmp_path / "empty").mkdir()
    one = [f"--domain={blocks.domain}", f"--problem={blocks.problems[0]}"]
    return lambda name: {
        "generate": lambda: ["--family=blocks", "--sizes=3", "--output=out"],
        "label": lambda: [*blocks.inputs, "--output=out", "--summary=out.csv"],
        "train": lambda: [*blocks.training, "--workdir=out"],
        "plan": lambda: [f"--model={blocks.run}", *one, "--plan_file=out.plan"],
        "evaluate": lambda: [f"--model={blocks.run}", *blocks.inputs, "--output=out.csv"],
    }[name]()


def test_the_command_lists_its_binaries():
    expect(spawn(*COMMAND, "--help"), 0, *(f"\n  {name} " for name in CORE))
    expect(spawn(*COMMAND, "trian"), 2, "unknown binary trian")


@pytest.mark.parametrize("name", cli.BINARIES)
def test_every_listed_binary_has_help(name):
    expect(call(name, "--help"), 0, f"usage: gnnattn {name}", "\n  --")


@pytest.mark.parametrize("name", ["generate", "label", "plan", "evaluate", "sweep", "report", "inspect"])
def test_a_script_is_its_binary(name):
    expect(binary(name), 2, f"gnnattn {name}: ", "is required")


@pytest.mark.parametrize(
    "name, flags, text",
    [
        ("generate", "--family=chess", "chess"),
        ("generate", "--sizes=3,x", "--sizes=3,x"),
        ("generate", "--count=0", "count"),
        ("generate", "--output=knot.pddl", "knot.pddl"),
        ("generate", "--colour=red", "colour"),
        ("generate", "stray", "stray"),
        ("generate", "--flagfile=absent", "absent"),
        ("label", "--domain=absent.pddl", "absent.pddl"),
        ("label", "--problems=absent*.pddl", "absent*.pddl"),
        ("label", "--problems=empty", "empty"),
        ("label", "--problems=broken.pddl", "broken.pddl"),
        ("label", "--output=knot.pddl", "knot.pddl"),
        ("label", "--summary=empty", "empty"),
        ("label", "--domain=switch.pddl --problems=knot.pddl --summary=knot.pddl", "one of the inputs"),
        ("label", "--max_states=0", "max_states"),
        ("label", "--time_limit=nan", "--time_limit"),
        ("train", "--preset=best", "--preset=best"),
        ("train", "--domain=broken.pddl", "broken.pddl"),
        ("train", "--validation=absent", "absent"),
        ("train", "--workdir=knot.pddl", "knot.pddl"),
        ("train", "--dataset=knot.pddl", "knot.pddl"),
        ("train", "--steps=many", "--steps"),
        ("train", "--aggregation=median", "aggregation=median"),
        ("train", "--loss=hinge", "--loss=hinge"),
        ("train", "--domain=switch.pddl --problems=knot.pddl", "unsolvable"),
        ("plan", "--model=absent --time_limit=0.01", "absent"),
        ("plan", "--problem=broken.pddl", "broken.pddl"),
        ("plan", "--domain=switch.pddl --problem=knot.pddl", "another domain"),
        ("plan", "--search=dfs", "--search=dfs"),
        ("plan", "--plan_file=empty", "empty"),
        ("evaluate", "--model=knot.pddl", "knot.pddl"),
        ("evaluate", "--search=rollout", "action head"),
        ("evaluate", "--plan_dir=knot.pddl", "knot.pddl"),
        ("evaluate", "--time_limit=-1", "--time_limit"),
    ],
)
def test_bad_input_exits_2_and_is_named(usual, name, flags, text):
    expect(call(name, *usual(name), *flags.split()), 2, text)


def test_generate_writes_what_was_asked(usual, tmp_path):
    expect(call("generate", *usual("generate"), "--sizes=3,5", "--count=2"), 0, "4 problems")
    assert len(contents(tmp_path / "out")) == 5


def test_label_gives_inf_if_unsolvable_and_a_blank_over_a_limit(usual, tmp_path):
    expect(call("label", *usual("label"), "--domain=switch.pddl", "--problems=knot.pddl"), 0)
    assert [(row["states"], row["initial_cost"]) for row in rows("out.csv")] == [("2", "inf")]
    expect(call("label", *usual("label"), "--max_states=22"), 0, "passed over")
    *small, large = rows("out.csv")
    assert list(large)[:3] == ["problem", "states", "initial_cost"]
    assert [(row["states"], int(row["initial_cost"]) > 0) for row in small] == [("22", True)] * 2
    assert (large["initial_cost"], large["status"]) == ("", "state_limit")


def test_a_dataset_is_reused_until_its_pddl_changes(usual, blocks, tmp_path, monkeypatch):
    problem = shutil.copy(blocks.problems[0], tmp_path / "p.pddl")
    flags = [*usual("label"), "--problems=p.pddl"]
    expect(call("label", *flags), 0)
    first = rows("out.csv")
    with monkeypatch.context() as patch:
        patch.setattr(curriculum, "_label_in_worker", lambda *_, **__: pytest.fail("labelled again"))
        expect(call("label", *flags), 0)
        assert rows("out.csv") == first
        training = [*blocks.training, "--problems=p.pddl", "--dataset=out", "--workdir=run"]
        expect(call("train", *training, "--steps=1", "--validations=1"), 0)
    shutil.copy(blocks.problems[2], problem)
    expect(call("label", *flags), 0, "stale")
    assert rows("out.csv")[0]["states"] == "125"


def test_plan_writes_a_valid_plan_or_exits_3(usual, blocks, tmp_path):
    expect(call("plan", *usual("plan"), "--time_limit=0.001"), 3, "no plan found", "time_limit")
    assert not (tmp_path / "out.plan").exists()
    expect(call("plan", *usual("plan")), 0, "solved")
    assert_valid(blocks.domain, blocks.problems[0], tmp_path / "out.plan")


def test_evaluate_keeps_shared_stems_and_odd_names_apart(usual, blocks, tmp_path):
    names = {"a/p.pddl": "a-p.plan", "b/p.pddl": "b-p.plan", '=1+"é" $(x);.pddl': '=1+"é" $(x);.plan'}
    for name, source in zip(names, blocks.problems):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(source, tmp_path / name)
    problems = f"--problems=broken.pddl,{','.join(names)}"
    expect(call("evaluate", *usual("evaluate"), problems, "--plan_dir=plans"), 2, "solved 3 of 4", "broken.pddl")
    broken, *solved = rows("out.csv")
    assert ",".join(broken).startswith("problem,objects,status,plan_length,plan_cost,evaluations,seconds")
    assert broken["status"] == "bad_input"
    assert [row["problem"] for row in solved] == ["a/p.pddl", "b/p.pddl", "'" + list(names)[2]]
    assert [row["objects"] for row in solved] == ["3", "3", "4"]
    for (name, plan), row in zip(names.items(), solved):
        assert_valid(blocks.domain, tmp_path / name, tmp_path / "plans" / plan)
        assert (tmp_path / "plans" / plan).read_text().count("\n") - 1 == int(row["plan_length"])
