"""The binaries: their outputs, and their answers to bad input."""

import dataclasses
import os
import re
import shutil
import sys

import in_workers
import jobs
import pytest
from jobs import binary, call, contents, expect, rows, spawn
from test_kept_plans import untrained

import gnnattn
from gnnattn import native
from gnnattn.experiments import cli
from gnnattn.solving import solver
from gnnattn.training.settings import Settings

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
    expect(spawn(*COMMAND, "generate", "--help"), 0, "usage: gnnattn generate", "--family")
    expect(spawn(*COMMAND, "trian"), 2, "unknown binary trian")


@pytest.mark.parametrize("name", cli.BINARIES)
def test_every_listed_binary_has_help(name):
    expect(call(name, "--help"), 0, f"usage: gnnattn {name}", "\n  --")


@pytest.mark.parametrize("name", ["plan", "train"])
def test_a_script_is_its_binary_and_needs_no_jax_for_its_flags(name):
    result = binary(name, PYTHONPROFILEIMPORTTIME=1)
    expect(result, 2, f"gnnattn {name}: ", "is required")
    assert "jax" not in {line.rpartition("|")[2].strip() for line in result.stdout.splitlines()}


def test_no_script_hides_a_module_of_python():
    assert not {path.stem for path in jobs.ROOT.glob("experiments/*.py")} & sys.stdlib_module_names


def test_train_has_a_flag_for_each_setting():
    fields = (*dataclasses.fields(Settings), *dataclasses.fields(gnnattn.Config))
    listed = set(re.findall(r"^  --(?:\[no\])?(\w+):", call("train", "-h").stdout, re.MULTILINE))
    assert {"plugin", *(field.name for field in fields)} <= listed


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
        ("plan", "--search_options=luck=1", "--search_options=luck=1: expected NAME=VALUE"),
        ("plan", "--search_options=patience", "--search_options=patience: expected a value of type int"),
        ("plan", "--search_options=noise=1,boost=0.5", "--search_options=boost=0.5: must be at least 1"),
        ("plan", "--search_options=sure_dead_end=nan", "--search_options=sure_dead_end=nan"),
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


def test_a_dataset_is_reused_until_its_pddl_changes(usual, blocks, tmp_path):
    problem = shutil.copy(blocks.problems[0], tmp_path / "p.pddl")
    flags = [*usual("label"), "--problems=p.pddl"]
    expect(call("label", *flags), 0)
    first = rows("out.csv")
    (stored,) = (tmp_path / "out").glob("*.safetensors")
    os.utime(stored, (0, 0))
    expect(call("label", *flags), 0)
    assert rows("out.csv") == first
    training = [*blocks.training, "--problems=p.pddl", "--dataset=out", "--workdir=run"]
    expect(call("train", *training, "--steps=1", "--validations=1"), 0)
    assert stored.stat().st_mtime == 0
    shutil.copy(blocks.problems[2], problem)
    expect(call("label", *flags), 0, "stale")
    assert rows("out.csv")[0]["states"] == "125"


def test_plan_writes_a_valid_plan_or_exits_3(usual, blocks, tmp_path):
    expect(call("plan", *usual("plan"), "--time_limit=0.001"), 3, "no plan found", "time_limit")
    assert not (tmp_path / "out.plan").exists()
    expect(call("plan", *usual("plan")), 0, "solved")
    assert_valid(blocks.domain, blocks.problems[0], tmp_path / "out.plan")


@pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
def test_the_numbers_of_the_search_are_flags(usual, blocks):
    untrained(gnnattn.load_task(blocks.domain, blocks.problems[0])).save("policy")
    flags = *usual("plan"), "--model=policy", "--search=lookahead"
    expect(call("plan", *flags, "--search_options=relevant_only=false, noise=2"), 0, "solved")
    expect(call("plan", *flags, "--search_options=most_operators=1"), 3, "too many ground actions")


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


@pytest.mark.parametrize("name, output", [("plan", "plan_file"), ("evaluate", "output"), ("label", "summary")])
def test_no_output_replaces_an_input_a_model_or_a_file_of_a_run(usual, blocks, tmp_path, name, output):
    shutil.copytree(blocks.run, "run")
    shutil.copy("run/model.safetensors", "other")
    os.symlink("run/run.json", "link")
    (tmp_path / "outer").write_text("--flagfile=inner\n")
    (tmp_path / "inner").write_text("--seed=0\n")
    flags, before = [*usual(name), "--flagfile", "outer"], contents(tmp_path)
    own = ["model.safetensors", "metrics.jsonl", "checkpoints/40/checkpoint.json", "checkpoints/50"]
    for path in (*(f"run/{file}" for file in own), "other", "link", "outer", "inner", blocks.domain):
        expect(call(name, *flags, f"--{output}={path}"), 2, f"{path}: this ")
    assert contents(tmp_path) == before


def test_no_file_in_an_output_folder_replaces_an_input_or_a_model(usual, blocks, tmp_path):
    os.makedirs("out/tables")
    model, domain = f"--model={blocks.run}", f"--domain={blocks.domain}"
    shutil.copy(blocks.run / "model.safetensors", f"out/{blocks.problems[0].stem}.plan")
    for name in ("attention.csv", "results.csv", "tables/all.csv"):
        shutil.copy(blocks.problems[0], f"out/{name}")
    before = contents(tmp_path / "out")
    expect(call("evaluate", *usual("evaluate"), "--plan_dir=out"), 2, "a model or a dataset")
    expect(call("inspect", model, domain, "--problem=out/attention.csv", "--output=out"), 2, "one of the inputs")
    expect(call("sweep", "--design=out/results.csv", "--workdir=out"), 2, "one of the inputs")
    expect(call("report", "--results=out/tables/all.csv", "--output=out"), 2, "overwritten")
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("crash", ["1 / 0", "os._exit(3)"])
def test_a_crashed_search_exits_4_and_not_as_one_without_a_plan(usual, tmp_path, monkeypatch, crash):
    in_workers.patch(monkeypatch, tmp_path, "gnnattn.solving.in_process.solve", crash)
    expect(call("plan", *usual("plan")), 4, "crashed")


def test_a_suite_whose_training_crashes_exits_4(blocks, tmp_path, monkeypatch):
    for part in ("train", "test"):
        shutil.copytree(blocks.folder, tmp_path / "root/blocks" / part)
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(9)")
    monkeypatch.syspath_prepend(tmp_path)  # Every worker dies as it starts.
    expect(call("suite", f"--root={tmp_path / 'root'}", f"--workdir={tmp_path / 'out'}"), 4, "blocks: ", "status 9")


def test_a_crash_of_the_binary_itself_exits_4_with_its_traceback(usual, monkeypatch):
    monkeypatch.setattr(gnnattn, "generate", lambda *_, **__: 1 / 0)
    result = call("generate", *usual("generate"))
    assert result.returncode == 4 and "Traceback" in result.stdout and "ZeroDivisionError" in result.stdout


@pytest.mark.parametrize("stage", ["gnnattn.pddl.parse_domain", "gnnattn.solving.in_process.check"])
@pytest.mark.parametrize(
    "hog, flag, status",
    [
        ("time.sleep(600)", "--time_limit=0.3", "time_limit"),
        ("b'x' * 2**29, time.sleep(600)", "--memory_limit=200", "memory_limit"),
    ],
)
def test_the_limits_cover_reading_the_domain_and_checking_the_model(
    usual, tmp_path, monkeypatch, stage, hog, flag, status
):
    in_workers.patch(monkeypatch, tmp_path, stage, hog)
    expect(call("plan", *usual("plan"), flag), 3, status)


def test_the_reported_time_covers_every_search(usual, monkeypatch):
    from gnnattn.solving import fallback

    failed = solver.Outcome("p", 3, gnnattn.Solution("time_limit", seconds=500.0))
    monkeypatch.setattr(solver.Solver, "solve", lambda *_, **__: failed)
    monkeypatch.setattr(fallback, "lama", lambda *_, **__: gnnattn.Solution("solved", ("(a)",), 1.0, seconds=0.0))
    result = call("plan", *usual("plan"), "--fallback=lama", "--time_limit=1000")
    assert float(re.search(r"([\d.]+) s\b.*, by LAMA", result.stdout)[1]) >= 500


def test_the_learning_track_gets_numbered_models_and_plans(blocks, tmp_path, monkeypatch):
    """The track's parser accepts nothing if a name that begins with dk is anything but dk.N."""
    monkeypatch.chdir(tmp_path)
    learn = ["dk", blocks.domain, *blocks.problems, *jobs.TINY, *jobs.SCHEDULE]
    expect(call("learn", *learn), 0, "dk.1")
    models = sorted(tmp_path.glob("dk*"))
    assert [path.name for path in models] in (["dk.1"], ["dk.1", "dk.2"])
    assert models[-1].read_bytes() == (tmp_path / ".dk-run/model.safetensors").read_bytes()
    os.rename(".dk-run", "dk-run")  # Where release 0.2.0 kept it.
    expect(call("learn", *learn), 0, "finished")
    assert sorted(tmp_path.glob("dk*")) == models
    for number, model in enumerate((models[-1].name, "dk"), 1):
        expect(call("plan", model, blocks.domain, blocks.problems[2], "plan"), 0, "solved")
        assert_valid(blocks.domain, blocks.problems[2], tmp_path / f"plan.{number}")
    expect(call("learn", "dk", blocks.domain), 2, "usage: gnnattn learn DK DOMAIN TASK...")
    expect(call("plan", "dk", blocks.domain, blocks.problems[2], "plan", "more"), 2, "unexpected argument more")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_flag_file_may_be_in_any_encoding_of_unicode(tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outer").write_text("--family=blocks\r\n# é\r\n\r\n--flagfile=inner\r\n", encoding)
    (tmp_path / "inner").write_text("--sizes=3\n// --sizes=4\n--flagfile=outer\n  --output=é \n", encoding)
    expect(call("generate", "--flagfile", "outer", "--count=1"), 0)
    assert sorted(os.listdir("é")) == ["blocks-003-0.pddl", "domain.pddl"]


@pytest.mark.parametrize(
    "data, text",
    [
        ("# é\n--output=é\n".encode("latin-1"), "flags:2: this line is not UTF-8"),
        (b"\x89PNG\r\n", "flags:1: this line is not UTF-8"),
        ("--count=1".encode("utf-16")[:-1], "flags: this flag file is not text"),
    ],
)
def test_a_flag_file_that_is_not_text_is_refused_by_name(usual, tmp_path, data, text):
    (tmp_path / "flags").write_bytes(data)
    expect(call("generate", *usual("generate"), "--flagfile=flags"), 2, text)


def test_train_does_not_speak_of_choosing_a_model():
    assert "choose the model" not in call("train", "--help").stdout
