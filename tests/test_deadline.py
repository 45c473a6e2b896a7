"""`max_minutes` on a fake clock: steps and problems take the time that a test says, and no real time counts."""

import time

import jobs
import pytest
from jobs import SMALL

import gnnattn
from gnnattn.runtime.workers import WorkerFailed
from gnnattn.training import pipeline
from gnnattn.training.step import Learner

blocks, in_process = jobs.blocks, jobs.in_process
pytestmark = pytest.mark.usefixtures("in_process")
MINUTE, STEP_SECONDS = 60, 1.0
OPTIONS = SMALL | {"max_states": 200, "memory_limit": 999, "log_every": 7}


class World(jobs.InProcess):
    """The clock, and a worker that is over a limit on any problem that is called huge."""

    def __init__(self, monkeypatch, *, status="time_limit", compiling=0.0):
        self.now, self._status = 0.0, status
        delays, step = iter([compiling]), Learner.steps

        def timed_step(*inputs):
            self.now += STEP_SECONDS + next(delays, 0)
            return step(*inputs)

        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(pipeline, "Worker", lambda: self)
        monkeypatch.setattr(Learner, "steps", timed_step)

    def call(self, function, *, seconds=float("inf"), megabytes=None):
        if any(str(part).endswith("huge.pddl") for part in getattr(function, "args", ())):
            assert megabytes == 999
            self.now += seconds
            raise WorkerFailed(self._status, "over a limit")
        self.now += 0.05
        return function()


@pytest.fixture
def train(blocks, tmp_path):
    """Trains for a minute, and returns the metrics."""

    def run(*more, **options):
        gnnattn.train(blocks.domain, [blocks.folder, *more], tmp_path / "run", max_minutes=1, **OPTIONS | options)
        assert gnnattn.load_model(tmp_path / "run").params
        return jobs.metrics(tmp_path / "run")

    return run


@pytest.mark.parametrize("status", ["time_limit", "memory_limit"])
def test_a_problem_that_never_ends_costs_a_note_and_not_the_run(train, tmp_path, monkeypatch, caplog, status):
    (path,) = gnnattn.generate("blocks", [5], 1, tmp_path / "more")
    world = World(monkeypatch, status=status)
    last = train(path.rename(path.with_name("huge.pddl")))[-1]
    assert world.now <= MINUTE and last["step"] * STEP_SECONDS > MINUTE / 2
    assert "huge.pddl: passed over" in caplog.text


def test_the_clock_only_stops_a_run_and_its_count_of_steps_gives_the_same_model(train, blocks, tmp_path, monkeypatch):
    options = {"preset": "default", "max_rounds": 0, "round_steps": 20, "round_effort": 600, "round_parts": 2}
    world = World(monkeypatch)
    last = train(**options)[-1]
    assert 0.9 * MINUTE < last["seconds"] <= round(world.now, 1) <= MINUTE and "validation_solved" in last
    again = gnnattn.train(blocks.domain, blocks.folder, steps=last["step"], **OPTIONS | options)
    assert again.to_bytes() == (tmp_path / "run/model.safetensors").read_bytes()


def test_a_compilation_that_outlasts_the_run_leaves_a_model_at_once(train, monkeypatch):
    world = World(monkeypatch, compiling=MINUTE)
    assert train()[-1]["step"] == 1
    assert world.now < MINUTE + 3


def test_time_before_a_stop_carries_over(train, monkeypatch):
    world, step = World(monkeypatch), Learner.steps

    def interrupted(*inputs):
        if 45 < world.now < 1000:
            raise KeyboardInterrupt
        return step(*inputs)

    monkeypatch.setattr(Learner, "steps", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint_every=20)
    world.now = 1000.0
    train(checkpoint_every=20)
    assert 15 < world.now - 1000 < 21  # The last checkpoint was at step 40.
