"""Kills, signals, damage and divergence never cost a run more than its last steps."""

import functools
import itertools
import json
import logging
import shutil
import signal

import jax
import jobs
import numpy as np
import optax
import pytest
from jobs import ROOT, SMALL, call, contents, expect, finish, training

import gnnattn
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.runtime.workers import Worker
from gnnattn.training import assessment, checkpoints
from gnnattn.training.monitor import Monitor
from gnnattn.training.record import Record
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner

blocks, in_process = jobs.blocks, jobs.in_process
STEP, VALIDATION = "gnnattn.training.step.Learner.steps", "gnnattn.teaching.actors.Actors.start"


def signalled(name, moment, *flags, **environment):
    return finish(training(*flags, signalled=(name, *moment), **environment))


@pytest.fixture
def copy(blocks, tmp_path):
    return shutil.copytree(blocks.run, tmp_path / "run")


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_with_the_same_bytes(blocks, tmp_path):
    folder, scratch, reference = tmp_path / "run", tmp_path / "scratch", contents(blocks.run)
    flags = [*blocks.training, f"--workdir={folder}"]
    scratch.mkdir()
    for moment, said in [
        (("os.replace", "labels/0.", 1), ""),  # The labels are written, but not yet in place.
        (("os.rename", "checkpoints/24", 1), ""),  # So is a checkpoint; the model and the metrics are ahead of it.
        ((STEP, "", 19), "resuming from step 12"),
        (("os.rename", "checkpoints/24 ", 1), "resuming from step 24"),  # Done, but for removing an old checkpoint.
    ]:
        expect(signalled("SIGKILL", moment, *flags, TMPDIR=scratch), -signal.SIGKILL, said)
    expect(call("train", *flags), 0, "nothing was trained")
    assert contents(folder) == reference
    assert [json.loads(line)["step"] for line in reference["metrics.jsonl"].splitlines()] == list(range(5, 45, 5))
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_ctrl_c_and_sigterm_write_a_checkpoint_even_in_a_validation(blocks, tmp_path):
    flags = [*blocks.training, f"--workdir={tmp_path}"]
    expect(signalled("SIGINT", (STEP, "", 7), *flags), 130, "stopped at step 7")
    expect(signalled("SIGTERM", (VALIDATION, "", 1), *flags), 143, "resuming from step 7", "stopped at step 20")
    assert not (tmp_path / "model.safetensors").exists()
    expect(finish(training(*flags)), 0, "resuming from step 20")
    assert contents(tmp_path) == contents(blocks.run)


PRACTICE = SMALL | {"preset": "default", "max_rounds": 0, "max_states": 1, "validations": 2, "log_every": 5}
PRACTICE |= {"steps": 50, "round_steps": 10, "round_effort": 900, "round_parts": 3, "replay_rounds": 2}


@pytest.mark.usefixtures("in_process")
def test_a_run_that_practises_with_a_users_optimiser_resumes_exactly(blocks, tmp_path, monkeypatch):
    """The optimiser's state has a random key in it. The run is stopped within a round, and at the end of one."""
    optimizer = optax.chain(optax.add_noise(1e-4, 0.5, key=0), optax.sgd(optax.linear_schedule(0.02, 0, 90), 0.9))
    options = PRACTICE | {"domain": blocks.domain, "problems": blocks.problems, "optimizer": optimizer}
    gnnattn.train(workdir=tmp_path / "whole", **options)
    step, calls = Learner.steps, itertools.count(1)

    def stopping(learner, state, stretch):
        if stretch.targets.example.any() and next(calls) in (23, 40):
            signal.raise_signal(signal.SIGTERM)
        return step(learner, state, stretch)

    monkeypatch.setattr(Learner, "steps", stopping)
    for number in (23, 40):
        with pytest.raises(gnnattn.TrainingStopped, match=f"step {number}"):
            gnnattn.train(workdir=tmp_path / "stopped", **options)
    with pytest.raises(gnnattn.InputError, match="optimizer .* was"):
        gnnattn.train(workdir=tmp_path / "stopped", **options | {"optimizer": optax.sgd(0.02, 0.9)})
    gnnattn.train(workdir=tmp_path / "stopped", **options)
    whole, stopped = contents(tmp_path / "whole"), contents(tmp_path / "stopped")
    assert whole == stopped


def test_a_run_does_not_depend_on_the_number_of_actors(blocks, caplog):
    one, three = (gnnattn.train(blocks.domain, blocks.problems, actors=count, **PRACTICE) for count in (1, 3))
    assert one.to_bytes() == three.to_bytes()
    assert "warning" not in caplog.text


def test_a_finished_run_goes_on_and_ends_as_one_that_was_that_long_from_the_start(blocks, tmp_path):
    """It is finished within a round, at the end of one, and by the clock."""
    train = functools.partial(gnnattn.train, blocks.domain, blocks.problems)
    for steps in (23, 40):
        train(tmp_path, **PRACTICE | {"steps": steps})
    assert train(tmp_path, **PRACTICE).to_bytes() == train(**PRACTICE).to_bytes()
    with pytest.raises(gnnattn.InputError, match="--steps was 50 and is now 45"):
        train(tmp_path, **PRACTICE | {"steps": 45})
    assert "--steps=50\n" in (tmp_path / "flags.txt").read_text()


def test_a_run_that_its_minutes_finished_goes_on_under_more(blocks, tmp_path, monkeypatch):
    train = functools.partial(gnnattn.train, blocks.domain, blocks.problems)
    monkeypatch.setattr(Monitor, "_is_late", lambda self: self.run.record.step >= (self.run.settings.max_minutes or 99))
    for minutes, step in [(13, 13), (13, 13), (31, 31)]:  # On this clock, a step takes a minute.
        model = train(tmp_path, **PRACTICE | {"steps": None, "max_minutes": minutes})
        assert checkpoints.steps(tmp_path / "checkpoints")[0] == step
    assert model.to_bytes() == train(**PRACTICE | {"steps": 31}).to_bytes()


def test_a_run_without_its_replay_buffer_goes_on_and_does_not_claim_to_be_the_same(blocks, tmp_path, caplog):
    gnnattn.train(blocks.domain, blocks.problems, tmp_path, keep_labels=False, **PRACTICE)
    with caplog.at_level(logging.INFO, "gnnattn"):
        gnnattn.train(blocks.domain, blocks.problems, tmp_path, **PRACTICE | {"steps": 60})
    assert "did not keep its replay buffer" in caplog.text and "step 60" in caplog.text
    assert "may give another model" in caplog.text


@pytest.mark.parametrize("deaths, is_whole", [(2, True), (3, False)])
def test_the_part_of_an_actor_that_dies_is_done_again(blocks, deaths, is_whole, monkeypatch, caplog):
    options = PRACTICE | {"domain": blocks.domain, "problems": blocks.problems, "steps": 20, "actors": 1}
    expected, call, numbers = gnnattn.train(**options), Worker.call, itertools.count()

    def dying(worker, function, **limits):
        if "act_together" in repr(function) and 1 <= next(numbers) <= deaths:
            function = functools.partial(signal.raise_signal, signal.SIGKILL)
        return call(worker, function, **limits)

    monkeypatch.setattr(Worker, "call", dying)
    with caplog.at_level(logging.INFO, "gnnattn"):
        model = gnnattn.train(**options)
    assert (model.to_bytes() == expected.to_bytes()) == is_whole
    assert "does its work again" in caplog.text and ("may give another model" in caplog.text) != is_whole


@pytest.mark.parametrize("device, text", [("cpu", "gives the same model"), ("gpu", "only if both runs have XLA_FLAGS")])
def test_the_last_message_says_what_repeats_a_run_on_its_device(device, text, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: device)
    message = assessment.repetition(Record(step=70), Settings(scale=15))
    assert "--scale=15, --steps=70" in message and text in message


@pytest.mark.usefixtures("in_process")
def test_a_stopped_version_1_run_goes_on_from_its_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/fixtures/v1", tmp_path / "v1"))
    folder, flags = tmp_path / "v1/stopped/run", ("--flagfile=stopped/run/flags.txt", "--workdir=stopped/run")
    before, record = checkpoints.load_newest(folder / "checkpoints")
    expect(call("train", *flags, "--init=run"), 2, "--init was None")
    expect(call("train", *flags), 0, "resuming from step 2")
    after, _ = checkpoints.load_newest(folder / "checkpoints")
    assert after["adam_count"] == 4 and 0 < np.abs(after["weights"] - before["weights"]).max() < 0.01


def test_a_damaged_checkpoint_falls_back_to_the_one_before(blocks, copy):
    chunk = copy / "checkpoints/40/arrays/weights/0"
    chunk.write_bytes(chunk.read_bytes()[:-9])
    result = finish(training(f"--flagfile={copy / 'flags.txt'}", f"--workdir={copy}"))
    expect(result, 0, "warning", "checkpoints/40 is damaged", "resuming from step 36")
    assert contents(copy) == contents(blocks.run)


def test_a_damaged_array_is_passed_over_quietly_while_larger_ones_are_still_to_be_read(tmp_path, monkeypatch):
    printed = []
    monkeypatch.setattr("sys.unraisablehook", printed.append)
    rng = np.random.default_rng(0)
    arrays = {f"optimizer_{i}": rng.random(400_000) for i in range(8)} | {"weights": rng.random(100)}
    checkpoints.save(tmp_path, 1, arrays, {})
    loaded, _ = checkpoints.load(tmp_path / "1")
    np.testing.assert_equal(loaded, arrays)
    chunk = tmp_path / "1/arrays/weights/0"
    chunk.write_bytes(chunk.read_bytes()[:-9])
    for _ in range(10):
        assert checkpoints.load(tmp_path / "1") is None
    assert not printed


def test_checkpoints_that_are_all_damaged_or_another_runs_are_refused(blocks, copy):
    for header in copy.glob("checkpoints/*/checkpoint.json"):
        header.write_text("{")
    expect(call("train", *blocks.training, f"--workdir={copy}"), 2, "every checkpoint is damaged")
    checkpoints.save(copy / "checkpoints", 41, {"weights": np.zeros(3)}, {"step": 41})
    expect(call("train", *blocks.training, f"--workdir={copy}"), 2, copy / "checkpoints", "another run")


def test_a_finished_run_is_left_as_it_is(blocks, copy):
    expect(call("train", *blocks.training, f"--workdir={copy}", "--checkpoint_every=3"), 0, "nothing was trained")
    assert contents(copy) == contents(blocks.run)


def test_a_finished_run_without_checkpoints_is_not_trained_again(blocks, copy):
    shutil.rmtree(copy / "checkpoints")
    before = contents(copy)
    expect(call("train", *blocks.training, f"--workdir={copy}"), 0, "nothing was trained")
    assert contents(copy) == before
    (copy / "model.safetensors").write_bytes(before["model.safetensors"][:-9])
    expect(call("train", *blocks.training, f"--workdir={copy}"), 2, "model.safetensors", "truncated")


def test_a_truncated_model_is_written_again_from_its_checkpoint(blocks, copy):
    (copy / "model.safetensors").write_bytes((copy / "model.safetensors").read_bytes()[:-9])
    expect(call("train", *blocks.training, f"--workdir={copy}"), 0, "truncated", "written again")
    assert contents(copy) == contents(blocks.run)


def test_changed_settings_and_problems_are_refused_by_name(blocks, copy):
    flags = [*blocks.training, f"--workdir={copy}"]
    expect(call("train", *flags, "--seed=3", "--width=4"), 2, "--seed was 0 and is now 3", "--width was 8 and is now 4")
    expect(call("train", *flags, f"--problems={blocks.problems[0]}"), 2, "--problems was")
    assert contents(copy) == contents(blocks.run)


def test_a_second_live_run_is_refused(blocks, copy):
    with WorkFolder(copy).claim({}, ""):
        expect(call("train", *blocks.training, f"--workdir={copy}"), 2, f"--workdir={copy}", "another run")


def test_a_folder_of_other_files_is_refused(blocks, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    expect(call("train", *blocks.training, f"--workdir={tmp_path}"), 2, f"--workdir={tmp_path}", "other files")
    assert contents(tmp_path) == {"model.safetensors": b"mine"}


def test_a_refused_run_does_not_block_its_folder(blocks, tmp_path):
    flags = [*blocks.training, f"--workdir={tmp_path}"]
    expect(call("train", *flags, *jobs.unsolvable(tmp_path.parent)), 2, "unsolvable")
    expect(call("train", *flags, "--max_states=500", "--steps=2", "--validations=1"), 0)
    assert "--max_states=500\n" in (tmp_path / "flags.txt").read_text()


@pytest.mark.parametrize("poisoned, reported", [(23, 24), (40, 40)])
def test_divergence_stops_the_run_and_keeps_the_last_validated_model(blocks, tmp_path, monkeypatch, poisoned, reported):
    """Weights that break in a step show in the next one's loss, or at once if a validation is due."""
    step, calls = Learner.steps, iter(range(1, 99))

    def failing(*inputs):
        state, metrics = step(*inputs)
        return state._replace(weights=state.weights * (np.nan if next(calls) == poisoned else 1)), metrics

    monkeypatch.setattr(Learner, "steps", failing)
    result = call("train", *blocks.training, f"--workdir={tmp_path}")
    expect(result, 1, "non-finite", f"at step {reported};", "last validated model is kept")
    assert all(np.isfinite(value).all() for value in gnnattn.load_model(tmp_path).params.values())
    assert np.isfinite(checkpoints.load_newest(tmp_path / "checkpoints")[0]["weights"]).all()
