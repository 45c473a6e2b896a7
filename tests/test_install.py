"""Installing the package, and what launch.sh does. Nothing is downloaded."""

import importlib.util
import json
import os
import re
import shutil
import signal
import site
import sys

import jobs
import pytest
from jobs import ROOT, documented_programs, expect, finish, spawn, start

import gnnattn

blocks = jobs.blocks
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = {"PIP_NO_DEPS": 1, "PIP_NO_INDEX": 1, "PIP_NO_CACHE_DIR": 1, "PIP_NO_BUILD_ISOLATION": 0}  # 0 turns it off.
EXAMPLES = {  # And what each prints.
    "my_attention.py": r"^Row\(round=0, head=0, .* weight=\d",
    "root_sum.py": r"^max done test error: \d.*\nroot_sum done test error: \d",
    "gates.py": "^round/aggregation/scales$",
    "recurrent.py": "^solved",
    "with_nnx.py": "^processor/send/kernel$",
    "relative.py": "^solved",
    "beam.py": "^solved",
    "own_loop.py": r"^error: 0\.\d+ solved",
}
# Stands in for Python. It logs its arguments, and a process of `train` waits for a signal unless it is told to fail.
FAKE_PYTHON = r"""#!/bin/sh
case "$*" in
  *version_info*) ;;
  *fcntl*) [ -z "$NO_LOCKS" ] && exec "$REAL_PYTHON" -c "$2; assert fcntl.fcntl(9, fcntl.F_GETFL) & 3" || exit 1 ;;
  *socket*) echo 4321 ;;
  "-m venv "*) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" && touch "$3/pyvenv.cfg" && echo venv >>log ;;
  "-m pip "*) echo "pip $*" | sed "s,-m pip .*/checkout,.," >>log; sleep "${SLOW:-0}"; [ -z "$KILLED" ] || kill -9 $$ ;;
  *"--fail=1 "*--process_id=1) until [ -s log.0 ]; do sleep 0.05; done; exit 5 ;;
  *--process_id=*)
    for last; do :; done
    trap 'echo stopped >>log; exit 143' TERM
    echo "$*" >"log.${last#*=}"
    while :; do sleep 0.05; done ;;
  *) echo "ran $*" ;;
esac
"""


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for name in ("gnnattn", "experiments"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "launch.sh"):
        shutil.copy(ROOT / name, folder)
    return folder


def run_the_examples_of_extending(python, folder):
    examples = documented_programs()
    assert examples.keys() == EXAMPLES.keys()
    for name, program in examples.items():
        assert program.count("\n") <= 30
        if name == "with_nnx.py" and spawn(python, "-c", "from flax import nnx").returncode:
            continue  # Flax's own fault, under some releases of JAX.
        (folder / name).write_text(program, encoding="utf-8")
        result = spawn(python, name, cwd=folder)
        expect(result, 0)
        assert re.search(EXAMPLES[name], result.stdout, re.MULTILINE), result.stdout


@pytest.mark.slow
@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["pip", "setuptools"])), reason="needs the test extra")
@pytest.mark.parametrize("source", ["wheel", "git", "clone"])
def test_installed_outside_the_checkout_it_plans(blocks, checkout, tmp_path, source):
    """A git URL and a clone are installed by the notebook's first cell. The clone's machine has no compiler."""
    building = {**OFFLINE, **({"CC": "false", "CXX": "false"} if source == "clone" else {"GNNATTN_CXXFLAGS": "-O0"})}
    cells = json.loads((ROOT / "experiments/tour.ipynb").read_text(encoding="utf-8"))["cells"]
    cell = "".join(next(cell for cell in cells if cell["cell_type"] == "code")["source"])
    command, folder = ["-c", cell], checkout / "experiments"
    if source == "wheel":
        expect(spawn(*PIP, "wheel", f"--wheel-dir={tmp_path}", checkout, **building), 0)
        command, folder = [*PIP[1:], "install", *tmp_path.glob("*.whl")], tmp_path
    elif source == "git":
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        for step in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            expect(spawn(*git, *step, cwd=checkout), 0)
        command, folder = ["-c", cell.replace('SOURCE = ""', f"SOURCE = {checkout.as_uri()!r}")], tmp_path
    venv = tmp_path / "venv"
    expect(spawn(sys.executable, "-m", "venv", "--without-pip", venv), 0)
    (packages,) = venv.glob("lib/*/site-packages")
    # This lends the dependencies but not an editable gnnattn, since .pth files in those folders are not read.
    (packages / "lent.pth").write_text("".join(f"{folder}\n" for folder in site.getsitepackages()))
    expect(spawn(venv / "bin/python", *command, cwd=folder, **building, PIP_IGNORE_INSTALLED=1), 0)
    shutil.rmtree(checkout)

    where = "import gnnattn.experiments.cli as cli; print(cli.__file__, cli.gnnattn.__file__)"
    expect(spawn(venv / "bin/python", "-c", where, cwd=tmp_path), 0, packages / "gnnattn/__init__.py")
    command = venv / "bin/gnnattn"
    if source == "wheel":
        expect(trained := spawn(command, "train", *blocks.training, "--workdir=run", cwd=tmp_path), 0)
        assert "orbax" not in trained.stdout  # Libraries' logs stay quiet.
        run_the_examples_of_extending(venv / "bin/python", tmp_path)
    else:
        task = gnnattn.load_task(blocks.domain, blocks.problems[0])
        signature, config = gnnattn.Signature.from_domain(task.domain, [task.problem]), gnnattn.preset("attention")
        gnnattn.Model.initial(config.replace(width=8, rounds=2), signature).save(tmp_path / "run")
    flags = ["--model=run", f"--domain={blocks.domain}", f"--problem={blocks.problems[0]}", "--plan_file=plan"]
    planned = spawn(command, "plan", *flags, cwd=tmp_path, PYTHONPROFILEIMPORTTIME=1)
    expect(planned, 0, "solved")
    imported = {line.rpartition("|")[2].strip() for line in planned.stdout.splitlines()}
    assert imported & {"jax", "pymimir"} == ({"jax"} if source == "clone" else set())
    assert planned.stdout.count("without a C++ compiler") == (source == "clone")
    assert "; cost = " in (tmp_path / "plan").read_text()


@pytest.fixture
def launch(checkout, tmp_path):
    python = tmp_path / "python"
    python.write_text(FAKE_PYTHON)
    python.chmod(0o755)
    usual = {"cwd": tmp_path, "PYTHON": python, "GNNATTN_VENV": "", "GNNATTN_ACCELERATOR": "cpu"}
    usual["REAL_PYTHON"] = sys.executable
    return lambda *arguments, **more: start("checkout/launch.sh", *arguments, **{**usual, **more})


def test_launch_installs_only_what_is_missing(launch, checkout, tmp_path):
    expect(finish(launch()), 0, "cli quickstart")
    expect(finish(launch("plan", "--model=a b")), 0, "cli plan --model=a b")
    expect(finish(launch("test", "-k", "x")), 0, "-m pytest", "-k x")
    expect(finish(launch("train", GNNATTN_ACCELERATOR="tpu")), 0)
    with open(checkout / "setup.py", "a") as file:
        file.write("# Changed.\n")
    expect(finish(launch("plan")), 0)
    assert (tmp_path / "log").read_text() == "venv\npip .\npip .[test]\npip .[tpu]\npip .[planner]\npip .\n"


def test_launch_finds_a_gpu_and_recovers_from_a_killed_installation(launch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Some card'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    machine = {"GNNATTN_ACCELERATOR": "", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    expect(finish(launch(KILLED=1, **machine)), 1, "installation failed")
    expect(finish(launch(**machine)), 0, "cli quickstart")
    assert (tmp_path / "log").read_text() == "venv\npip .[cuda]\n" * 2


def test_of_tasks_that_start_at_once_one_installs(launch, tmp_path):
    for process in [launch("plan", SLOW=0.5) for _ in range(4)]:
        expect(finish(process), 0, "cli plan")
    assert (tmp_path / "log").read_text() == "venv\npip .\n"
    expect(finish(launch("plan", NO_LOCKS=1)), 0)  # There is nothing to install.
    expect(finish(launch("train", NO_LOCKS=1)), 2, "cannot lock", "GNNATTN_VENV")


def test_launch_keeps_an_environment_whose_python_is_too_old(launch, tmp_path):
    (tmp_path / "own/bin").mkdir(parents=True)
    (tmp_path / "own/pyvenv.cfg").touch()
    (python := tmp_path / "own/bin/python").write_text('#!/bin/sh\n[ -z "$2" ]\n')
    python.chmod(0o755)
    expect(finish(launch(GNNATTN_VENV="own")), 2, "older than 3.11")
    assert not (tmp_path / "log").exists()


def test_launch_refuses_bad_settings(launch, checkout):
    expect(finish(launch(GNNATTN_ACCELERATOR="gpu")), 2, "GNNATTN_ACCELERATOR=gpu")
    expect(finish(launch(PYTHON="false")), 2, "PYTHON=false")
    expect(finish(launch("--processes=0", "train")), 2, "--processes=N")
    expect(finish(launch(GNNATTN_VENV=checkout)), 2, "not a virtual environment")
    assert (checkout / "setup.py").exists()


@pytest.mark.parametrize("send, number", [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_launch_passes_signals_to_its_processes(launch, tmp_path, send, number):
    process = launch("--processes=2", "train")
    jobs.wait_for(lambda: sum(log.stat().st_size > 0 for log in tmp_path.glob("log.?")) == 2)
    send(process.pid, number)
    expect(finish(process), 143)
    assert (tmp_path / "log").read_text().count("stopped") == 2
    assert "--coordinator=127.0.0.1:4321 --num_processes=2 --process_id=1" in (tmp_path / "log.1").read_text()


def test_launch_fails_and_stops_the_rest_when_a_process_fails(launch, tmp_path):
    expect(finish(launch("--processes=2", "train", "--fail=1")), 5)
    assert (tmp_path / "log").read_text().count("stopped") == 1
