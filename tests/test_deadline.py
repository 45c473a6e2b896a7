"""`max_minutes` on a fake clock: steps and problems take the time that a test says, and no real time counts."""

import time

import jobs
import pytest
from jobs import SMALL

import gnnattn
from gnnattn.runtime.workers import WorkerFailed
from gnnattn.training import pipeline
from gnnattn.training.step import Learner

blocks = jobs.blocks
MINUTE, STEP_SECONDS, LEEWAY = 60, 0.25, 2


class World(jobs.InProcess):
    """The clock, and a worker in which the stage `hangs` never ends on a problem whose name has `name` in it."""

    def __init__(self, monkeypatch, hangs="", name="huge", *, status="time_limit", compiling=0.0):
        self.now, self._hangs, self._name, self._status, self.hung = 0.0, hangs, name, status, 0
        delays, step = iter([compiling]), Learner.steps

        def timed_step(*inputs):
            self.now += STEP_SECONDS + next(delays, 0)
            return step(*inputs)

        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(pipeline, "Worker", lambda: self)
        monkeypatch.setattr(Learner, "steps", timed_step)

    def call(self, function, *, seconds=float("inf"), megabytes=None):
        parts = [function, *getattr(function, "args", ())]
        names = [getattr(getattr(part, "func", part), "__name__", "") for part in parts]
        if self._hangs in filter(None, names) and any(self._name in str(part) for part in parts if _is_path(part)):
            assert megabytes == 999
            self.now, self.hung = self.now + max(seconds, 0), self.hung + 1
            raise WorkerFailed(self._status, "over a limit")
        self.now += 0.05
        return function()


def _is_path(part):
    return isinstance(part, str) or hasattr(part, "__fspath__")


@pytest.fixture
def train(blocks, tmp_path):
    """Trains for a minute, with four problems to be called huge among the three others. Returns the metrics."""
    for number, path in enumerate(gnnattn.generate("blocks", [5], 4, tmp_path / "more")):
        path.rename(path.with_name(f"huge{number}.pddl"))

    def run(**options):
        problems, options = [blocks.folder, tmp_path / "more"], SMALL | {"max_states": 200} | options
        gnnattn.train(blocks.domain, problems, tmp_path / "run", max_minutes=1, memory_limit=999, **options)
        assert gnnattn.load_model(tmp_path / "run").params
        return jobs.metrics(tmp_path / "run")

    return run


@pytest.mark.parametrize(
    "stage, status, note",
    [
        ("_outline", "time_limit", "reading it stopped"),
        ("_label_file", "time_limit", "passed over"),
        ("_count_actions", "time_limit", "left out of validation and DAgger, as too large"),
        ("_count_actions", "memory_limit", "left out of validation and DAgger, as too large"),
        ("_plan_cost", "time_limit", "left out of validation and DAgger"),
        ("_take_turn", "time_limit", "left out of validation and DAgger"),
    ],
)
def test_a_problem_that_never_ends_costs_a_note_and_not_the_run(train, monkeypatch, caplog, stage, status, note):
    world = World(monkeypatch, stage, status=status)
    last = train(preset="default", planner=False, validations=3)[-1]
    assert world.hung and world.now <= MINUTE + LEEWAY
    assert [line for line in caplog.messages if "huge" in line and note in line]
    assert last["step"] * STEP_SECONDS > MINUTE / 5


def test_a_run_uses_its_time_and_shares_it_among_its_phases(train, monkeypatch):
    world = World(monkeypatch)
    ends = [line for line in train(validations=4) if "validation_solved" in line]
    assert 0.9 * MINUTE < ends[-1]["seconds"] <= world.now <= MINUTE
    steps = [line["step"] for line in ends]
    assert [after - before for before, after in zip([0, *steps], steps)] == pytest.approx([steps[-1] / 4] * 4, rel=0.2)
    assert all("compile_seconds" in line for line in ends)


def test_a_compilation_that_outlasts_the_run_leaves_a_model_at_once(train, monkeypatch):
    world = World(monkeypatch, compiling=MINUTE)
    assert train(validations=4)[-1]["step"] == 1
    assert world.now < MINUTE + 3


def test_time_before_a_stop_carries_over(train, monkeypatch):
    world, step = World(monkeypatch), Learner.steps

    def interrupted(*inputs):
        if 40 < world.now < 1000:
            raise KeyboardInterrupt
        return step(*inputs)

    monkeypatch.setattr(Learner, "steps", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint_every=50)
    world.now = 1000.0
    train(checkpoint_every=50)
    assert 15 < world.now - 1000 < 25  # The last checkpoint was at step 150, after about 39 s.


def test_if_no_problem_can_be_labelled_in_time_walks_leave_time_to_train(train, monkeypatch):
    world = World(monkeypatch, "_label_file", name=".pddl")
    assert train()[-1]["step"] * STEP_SECONDS > MINUTE / 2
    assert world.now <= MINUTE + LEEWAY
