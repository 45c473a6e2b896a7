"""Work folders in a bucket, on a local fake."""

import math
import os
import shutil
import sys
import tempfile

import fake_bucket
import fsspec
import jobs
import pytest
from fixtures.make import DESIGN
from fsspec.implementations.local import LocalFileSystem
from jobs import call, expect, finish, training
from test_jobs import train_in_two

import gnnattn
from gnnattn.runtime import buckets, files, workdir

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


@pytest.mark.slow
def test_a_killed_run_resumes_from_the_bucket_and_ends_as_on_a_disk(blocks, bucket, tmp_path):
    killed = "SIGKILL", "gnnattn.training.step.Learner.steps", "", 30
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


@pytest.mark.slow
def test_two_processes_share_their_labels_through_the_bucket(blocks):
    flags = [*blocks.training, *FLAGS, "--shards=4", "--steps=10", "--validations=1", "--checkpoint_every=5"]
    for result in train_in_two(flags, flags):
        expect(result, 0)
    assert "checkpoints/10/checkpoint.json" in stored()


@pytest.mark.slow
def test_a_sweep_resumes_from_the_bucket(blocks, tmp_path):
    (tmp_path / "design.toml").write_text(DESIGN.replace("seeds = [0, 1]", "seeds = 0"))
    expect(call("sweep", "--design=design.toml", *FLAGS), 0, "1 done", f"{URL}/results.csv")
    before = stored()
    expect(call("sweep", "--design=design.toml", *FLAGS), 0, "1 done")
    assert stored() | {".owner": b""} == before | {".owner": b""}
    expect(call("sweep", "--design=design.toml", *FLAGS, "--count=2"), 2, "no locks")


@pytest.fixture
def another_machine(monkeypatch, tmp_path_factory):
    """Gives a function after which new runs cannot see the locks of earlier ones."""
    monkeypatch.setattr(buckets, "BEAT_SECONDS", 0.01)
    return lambda: monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("machine")))


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_second_run_is_refused_while_the_first_is_alive(another_machine, monkeypatch, elsewhere):
    monkeypatch.setattr(buckets, "LEASE_SECONDS", math.inf)
    with buckets.owned(URL) as first:
        if elsewhere:
            another_machine()
        with pytest.raises(gnnattn.InputError, match="another run is using"), buckets.owned(URL):
            pass
        (first / "file").write_text("first")
    another_machine()
    with buckets.owned(URL) as third:  # It need not wait for one that has ended.
        assert (third / "file").read_text() == "first"


def test_a_run_that_is_killed_on_this_machine_is_taken_over_at_once(monkeypatch):
    monkeypatch.setattr(buckets, "LEASE_SECONDS", math.inf)
    monkeypatch.setattr(tempfile, "tempdir", os.environ["TMPDIR"])
    code = "import fake_bucket, os; from gnnattn.runtime import buckets\nwith buckets.owned(%r): os._exit(9)"
    expect(jobs.spawn(sys.executable, "-c", code % URL, PYTHONPATH=jobs.ROOT / "tests"), 9)
    with buckets.owned(URL) as second:
        (second / "file").write_text("second")
    assert stored()["file"] == b"second"


def test_a_silent_run_is_taken_over_and_uploads_nothing_if_it_wakes(another_machine, monkeypatch):
    monkeypatch.setattr(buckets, "LEASE_SECONDS", 0.05)
    with monkeypatch.context() as patch:
        patch.setattr(buckets.Mirror, "beat", lambda *_, **__: None)
        with pytest.raises(gnnattn.InputError, match="another run has taken"), buckets.owned(URL) as first:
            another_machine()
            with buckets.owned(URL) as second:
                (second / "file").write_text("second")
            (first / "file").write_text("first")
    assert stored()["file"] == b"second"


def test_a_file_url_is_a_folder_on_the_disk(tmp_path):
    folder = tmp_path / "new/run"
    url = f"file://{folder}"
    with workdir.opened(url) as work, work.claim({}, ""):
        shutil.copy(jobs.ROOT / "tests/fixtures/v4/run/model.safetensors", work.model)
    assert gnnattn.load_model(url).to_bytes() == gnnattn.load_model(folder).to_bytes()
    with buckets.owned(url) as owned:
        assert owned == folder


def test_folders_are_made_on_a_file_system_that_has_them(tmp_path):
    class Folders(LocalFileSystem):
        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("folders://")

    fsspec.register_implementation("folders", Folders, clobber=True)
    with buckets.owned(f"folders://{tmp_path}/a/b") as folder:
        files.write_atomically(folder / "c/d", "text")
    assert (tmp_path / "a/b/c/d").read_text() == "text"


@pytest.mark.parametrize("uploads", range(6))
def test_an_upload_that_stops_anywhere_leaves_a_whole_checkpoint(bucket, monkeypatch, uploads):
    def checkpoint(folder, step):
        (folder / f"checkpoints/{step}/arrays").mkdir(parents=True)
        for name in ("arrays/a", "arrays/z", "checkpoint.json"):
            (folder / f"checkpoints/{step}" / name).write_text(str(step))

    with buckets.owned(URL) as folder:
        checkpoint(folder, 1)
    left = iter(range(uploads))
    monkeypatch.setattr(buckets, "LEASE_SECONDS", 0.0)  # The failing run cannot say that it has ended.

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
