"""Several devices and several processes."""

import socket

import jobs
import jobs_gradient
import numpy as np
import pytest
from jobs import ROOT, Forked, call, expect, finish, training

import gnnattn
from gnnattn.training import checkpoints

blocks = jobs.blocks
FOUR_SHARDS = ["--shards=4", "--steps=10", "--validations=1", "--checkpoint_every=5"]


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.slow
def test_raw_gradients_agree_on_devices_and_processes_with_uneven_padding(blocks, tmp_path):
    command, address = [ROOT / "tests/jobs_gradient.py", blocks.domain], free_address()
    for count in (1, 4):
        expect(finish(Forked(*command, tmp_path / f"devices{count}", devices=count)), 0, f"{count} devices")
    pair = [Forked(*command, tmp_path / f"process{i}", address, i) for i in range(2)]
    for result in [finish(process) for process in pair]:
        expect(result, 0, "2 devices")
        assert "other addresses" not in result.stdout
    undivided, _ = jobs_gradient.gradient(blocks.domain, [slice(0, 8)])
    assert np.abs(undivided).max() > 0.1
    for name in ("devices1", "devices4", "process0", "process1"):
        np.testing.assert_allclose(np.load(tmp_path / f"{name}.npy"), undivided, rtol=1e-5, atol=1e-5)


def train_in_two(*flags_of_each):
    shared = [f"--coordinator={free_address()}", "--num_processes=2"]
    pair = [training(*shared, f"--process_id={i}", *flags) for i, flags in enumerate(flags_of_each)]
    return [finish(process) for process in pair]


def losses(folder):
    return [line["loss"] for line in jobs.metrics(folder)]


@pytest.mark.slow
def test_four_devices_resume_on_one_and_match_two_processes(blocks, tmp_path):
    flags, moved, paired = [*blocks.training, *FOUR_SHARDS], tmp_path / "moved", tmp_path / "paired"
    by_default = [flag for flag in flags if not flag.startswith("--shards")] + [f"--workdir={moved}"]
    stopped = "SIGTERM", "gnnattn.training.step.Learner.steps", "", 7
    expect(finish(training(*by_default, "--steps_per_call=1", signalled=stopped, devices=4)), 143, "stopped at step 7")
    assert "--shards=4\n" in (moved / "flags.txt").read_text()
    expect(finish(training(*by_default)), 0, "resuming from step 7")

    first, second = train_in_two(*[[*flags, f"--workdir={paired}"]] * 2)
    expect(first, 0, "labelled", "the model is")
    expect(second, 0)
    assert "labelled" not in second.stdout and "model" not in second.stdout
    assert checkpoints.steps(paired / "checkpoints") == [10, 5]
    np.testing.assert_allclose(losses(paired), losses(moved), rtol=1e-3)
    assert gnnattn.load_model(paired).params.keys() == gnnattn.load_model(moved).params.keys()


@pytest.mark.slow
def test_two_hosts_share_the_acting_and_learn_from_all_of_it(blocks, tmp_path):
    flags = [*blocks.training, *FOUR_SHARDS, "--preset=default", "--max_rounds=0", "--max_states=1", "--log_every=1"]
    flags += ["--steps=4", "--round_steps=2", "--round_effort=900", "--round_parts=4", "--actors=1"]
    expect(finish(training(*flags, f"--workdir={tmp_path / 'alone'}")), 0)
    for result in train_in_two(*[[*flags, f"--workdir={tmp_path / 'paired'}"]] * 2):
        expect(result, 0)
    np.testing.assert_allclose(losses(tmp_path / "paired")[:2], losses(tmp_path / "alone")[:2], rtol=1e-3)


@pytest.mark.slow
def test_only_the_first_process_writes_and_its_refusal_ends_both(blocks, tmp_path):
    flags = [*blocks.training, *FOUR_SHARDS, *jobs.unsolvable(tmp_path.parent)]
    first, second = train_in_two([*flags, f"--workdir={tmp_path / 'a'}"], [*flags, f"--workdir={tmp_path / 'b'}"])
    expect(first, 2, "unsolvable")
    expect(second, 2, "the first process")
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize(
    "flags, text",
    [
        (["--coordinator=127.0.0.1:1"], "--num_processes"),
        (["--coordinator=127.0.0.1:1", "--num_processes=2", "--process_id=2"], "--process_id"),
        (["--coordinator=127.0.0.1", "--num_processes=2", "--process_id=0"], "HOST:PORT"),
        (["--num_processes=2"], "--coordinator"),
    ],
)
def test_half_a_cluster_is_refused(blocks, tmp_path, flags, text):
    expect(call("train", *blocks.training, f"--workdir={tmp_path}", *flags), 2, text)
