"""Work folders in a bucket, on a local fake."""

import fake_bucket
import jobs
import pytest
from fixtures.make import DESIGN
from jobs import call, expect, finish, training
from test_jobs import train_in_two

import gnnattn
from gnnattn.runtime import buckets

blocks = jobs.blocks
URL = "fake://bucket/run"
FLAGS = [f"--workdir={URL}", "--plugin=fake_bucket"]


@pytest.fixture(autouse=True)
def bucket(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_BUCKETS", str(tmp_path_factory.mktemp("buckets")))
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("copies")))
    monkeypatch.chdir(tmp_path)
    return fake_bucket.FakeBucket()


def stored():
    return {name.removeprefix("bucket/run/"): path.read_bytes() for name, path in fake_bucket.objects().items()}


def test_a_killed_run_resumes_from_the_bucket_and_ends_as_on_a_disk(blocks, bucket, tmp_path):
    killed = "SIGKILL", "gnnattn.training.loop.Run._step", "", 30
    expect(finish(training(*blocks.training, *FLAGS, signalled=killed)), -9)
    bucket.pipe_file("bucket/run/checkpoints/36/arrays/weights/0", b"an upload that was cut short")
    resumed = finish(training(*blocks.training, *FLAGS))
    expect(resumed, 0, "resuming from step 24", f"{URL}/model.safetensors")
    assert "damaged" not in resumed.stdout
    on_disk = {name: data for name, data in jobs.contents(blocks.run).items() if data is not None and name != ".lock"}
    assert {name: data for name, data in stored().items() if name != ".owner"} == on_disk

    before = stored()
    expect(call("train", *blocks.training, *FLAGS, "--seed=1"), 2, f"--workdir={URL} holds a run with other settings")
    assert stored() == before
    task = f"--domain={blocks.domain}", f"--problem={blocks.problems[0]}"
    expect(call("plan", f"--model={URL}", *task, "--plan_file=plan", FLAGS[1]), 0, "solved")
    assert gnnattn.load_model(f"{URL}/model.safetensors").to_bytes() == on_disk["model.safetensors"]
    assert [path.name for path in tmp_path.iterdir()] == ["plan"]


def test_two_processes_share_their_labels_through_the_bucket(blocks):
    flags = [*blocks.training, *FLAGS, "--shards=4", "--steps=10", "--validations=1", "--checkpoint_every=5"]
    for result in train_in_two(flags, flags):
        expect(result, 0)
    assert "checkpoints/10/checkpoint.json" in stored()


def test_a_sweep_resumes_from_the_bucket(blocks, tmp_path):
    (tmp_path / "design.toml").write_text(DESIGN.replace("seeds = [0, 1]", "seeds = 0"))
    expect(call("sweep", "--design=design.toml", *FLAGS), 0, "1 done", f"{URL}/results.csv")
    before = stored()
    expect(call("sweep", "--design=design.toml", *FLAGS), 0, "1 done")
    assert stored() | {".owner": b""} == before | {".owner": b""}
    expect(call("sweep", "--design=design.toml", *FLAGS, "--count=2"), 2, "no locks")


def test_the_later_run_takes_the_folder_over():
    with pytest.raises(gnnattn.InputError, match="another run has taken"), buckets.owned(URL) as first:
        with buckets.owned(URL) as second:
            (second / "file").write_text("second")
        (first / "file").write_text("first")
    assert stored()["file"] == b"second"


@pytest.mark.parametrize("uploads", range(6))
def test_an_upload_that_stops_anywhere_leaves_a_whole_checkpoint(bucket, monkeypatch, uploads):
    def checkpoint(folder, step):
        (folder / f"checkpoints/{step}/arrays").mkdir(parents=True)
        for name in ("arrays/a", "arrays/z", "checkpoint.json"):
            (folder / f"checkpoints/{step}" / name).write_text(str(step))

    with buckets.owned(URL) as folder:
        checkpoint(folder, 1)
    left = iter(range(uploads))

    def limited(work):
        return lambda *arguments: (next(left), work(*arguments))

    with monkeypatch.context() as patch, pytest.raises(gnnattn.InputError), buckets.owned(URL) as folder:
        for name in ("pipe_file", "rm_file"):
            patch.setattr(fake_bucket.FakeBucket, name, limited(getattr(fake_bucket.FakeBucket, name)))
        checkpoint(folder, 2)
        (folder / "checkpoints/1").rename(folder / "checkpoints/removed")
    with buckets.owned(URL) as folder:
        steps = [len([*step.glob("arrays/*"), *step.glob("*.json")]) for step in folder.glob("checkpoints/*")]
    assert steps in ([3], [3, 3])
    assert len(stored()) == 1 + sum(steps)


def test_what_cannot_be_done_in_a_bucket_is_named(blocks, bucket, tmp_path):
    bucket.pipe_file("bucket/run/notes.txt", b"mine")
    expect(call("train", *blocks.training, *FLAGS), 2, URL, "holds other files")
    expect(call("train", *blocks.training, "--workdir=fake://forbidden/run"), 2, "fake://forbidden/run: Forbidden")
    expect(call("train", *blocks.training, "--workdir=nosuch://run"), 2, "nosuch://run")
    expect(call("label", *blocks.inputs, f"--output={URL}"), 2, URL, "only --workdir and --model")
    for source, cause in ((URL, "no such file"), (f"{URL}/notes.txt", "not a gnnattn model")):
        with pytest.raises(gnnattn.InputError, match=f"{source}: .*{cause}"):
            gnnattn.load_model(source)
    assert stored() == {"notes.txt": b"mine"} and not list(tmp_path.iterdir())
