"""What the tests of binaries share: ways to run them, a few problems, and one trained model."""

import contextlib
import csv
import functools
import io
import json
import logging
import multiprocessing
import os
import pathlib
import re
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import time
from unittest import mock

import pytest

import gnnattn
from gnnattn.experiments import cli

ROOT = pathlib.Path(__file__).parent.parent
TINY = ["--preset=attention", "--width=8", "--rounds=2", "--shards=1", "--batch_size=8", "--more_goals=0"]
SMALL = {"preset": "attention", "width": 8, "rounds": 2, "shards": 1, "batch_size": 8, "more_goals": 0}  # As TINY.
SCHEDULE = ["--steps=40", "--validations=2", "--log_every=5", "--checkpoint_every=12"]
UNSOLVABLE = """(define (problem knot) (:domain switch) (:objects a) (:init) (:goal (and (on a) (stuck a))))"""
SWITCH = """(define (domain switch) (:predicates (on ?x) (stuck ?x))
  (:action flip :parameters (?x) :precondition (and) :effect (and (on ?x) (not (stuck ?x)))))"""


def unsolvable(folder):
    """Flags for `train` that it has to refuse, once it has labelled the problem."""
    (folder / "switch.pddl").write_text(SWITCH)
    (folder / "knot.pddl").write_text(UNSOLVABLE)
    return f"--domain={folder / 'switch.pddl'}", f"--problems={folder / 'knot.pddl'}"


def call(name, *flags):
    """Runs a binary in this process, leaving none of its settings behind. Its streams are merged in `stdout`."""
    text, logger = io.StringIO(), logging.getLogger("gnnattn")
    with (
        mock.patch.dict(os.environ),
        mock.patch.multiple(logger, handlers=[], propagate=True, level=logger.level),
        contextlib.redirect_stdout(text),
        contextlib.redirect_stderr(text),
        pytest.raises(SystemExit) as ended,
    ):
        cli.run(name, [str(flag) for flag in flags])
    return subprocess.CompletedProcess([name, *flags], ended.value.code, text.getvalue())


def start(*command, cwd=None, **environment):
    """Starts a process in a group of its own, on the CPU."""
    # A test run that was started in the background ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, "JAX_PLATFORMS": "cpu", **{k: str(v) for k, v in environment.items()}},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


class Forked:
    """`start` for a script that trains. It is forked from a process that has imported JAX, which saves seconds."""

    def __init__(self, script, *arguments, devices=1, **environment):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["jobs", "gnnattn.training.pipeline", "orbax.checkpoint"])
        self.args, self._output = [str(word) for word in (script, *arguments)], tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        environment = {**os.environ, **{name: str(value) for name, value in environment.items()}}
        self._process = context.Process(target=_as_script, args=(self.args, self._output.name, devices, environment))
        self._process.start()
        self.pid = self._process.pid

    def communicate(self, timeout):
        self._process.join(timeout)
        self.returncode = self._process.exitcode
        assert self.returncode is not None, "it never ended"
        with self._output:
            return self._output.read(), None


def _as_script(argv, output, devices, environment):
    import jax

    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    os.environ.update(environment)
    sys.argv, tempfile.tempdir = argv, None
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_compilation_cache_dir", os.path.join(os.environ["XDG_CACHE_HOME"], "gnnattn", "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        runpy.run_path(argv[0], run_name="__main__")
    finally:
        jax.distributed.shutdown()  # A forked process runs no exit handlers.


def training(*flags, signalled=(), **options):
    """Starts `train`. `signalled` has the first four arguments of jobs_signalled.py."""
    script = "tests/jobs_signalled.py" if signalled else "experiments/train.py"
    return Forked(ROOT / script, *signalled, *flags, **options)


class InProcess:
    """Stands in for a `Worker`, without its limits, so that what it compiles serves the test too."""

    is_running = True
    _one_at_a_time = threading.Lock()  # Real workers each hold a model of their own, and these share one.

    def __init__(self, *_):
        sys.modules["gnnattn.teaching.actors"]._holdings = None  # A new worker holds nothing.

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    interrupt = close = __exit__

    def call(self, function, **limits):
        with self._one_at_a_time:
            return function()


@pytest.fixture
def in_process(monkeypatch):
    """For tests of training that are not about its worker."""
    monkeypatch.setattr("gnnattn.training.pipeline.Worker", InProcess)
    monkeypatch.setattr("gnnattn.teaching.actors.Worker", InProcess)
    monkeypatch.setattr("gnnattn.runtime.cores.count", lambda: 1)


def metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def finish(process):
    try:
        output = process.communicate(timeout=300)[0]
    except BaseException:
        os.killpg(process.pid, 9)
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, output)


def spawn(*command, **options):
    return finish(start(*command, **options))


def binary(name, *flags, **options):
    return spawn(sys.executable, ROOT / "experiments" / f"{name}.py", *flags, **options)


def expect(result, status, *texts):
    """Checks the exit status, that the output has each text, and that it has no traceback."""
    assert result.returncode == status, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    assert not re.search(r"^I\d{4} ", result.stdout, re.MULTILINE), result.stdout  # A library's progress, from absl.
    for text in texts:
        assert str(text) in result.stdout, result.stdout


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """Everything under a folder, hidden or not: bytes for a file, None for a folder."""
    return {str(p.relative_to(folder)): p.read_bytes() if p.is_file() else None for p in folder.rglob("*")}


class Blocks:
    """Three small Blocks problems, and a run on them that was left alone. Tests must not change either."""

    def __init__(self, folder):
        self.base, self.folder = folder, folder / "blocks"
        self.problems = [
            *gnnattn.generate("blocks", [3], 2, self.folder),
            *gnnattn.generate("blocks", [4], 1, self.folder),
        ]
        self.domain = self.folder / "domain.pddl"
        self.inputs = [f"--domain={self.domain}", f"--problems={self.folder}"]
        self.training = [*self.inputs, *TINY, *SCHEDULE]

    @functools.cached_property
    def run(self):
        folder = self.base / "the run [1]*"
        expect(binary("train", *self.training, f"--workdir={folder}"), 0, "model.safetensors", "step 40")
        return folder


_blocks = functools.cache(Blocks)


@pytest.fixture
def blocks(tmp_path_factory, monkeypatch):
    """Made once for all modules. It also keeps the compilation cache out of the user's home."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    return _blocks(tmp_path_factory.getbasetemp())


def documented_programs():
    """The examples of docs/extending.md, in it or beside it, by the name of their file."""
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    programs = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL))
    return programs | {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/examples/*.py")}
