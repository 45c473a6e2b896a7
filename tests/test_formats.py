"""Files: old ones load, bad ones are refused clearly, and a failing disk leaves the last good one."""

import contextlib
import errno
import fcntl
import json
import resource
import shutil
import sys

import jax.numpy as jnp
import jobs
import numpy as np
import pytest
import safetensors.numpy
from fixtures.make import DOMAIN, PROBLEM

import gnnattn
from gnnattn import pddl
from gnnattn.experiments.study import rows
from gnnattn.models import loading, model_file
from gnnattn.runtime import archive, csv_files, locks, workdir
from gnnattn.teaching import dataset, sources
from gnnattn.training import checkpoints

pytestmark = pytest.mark.usefixtures("quick_compilation")

V1, *_, NEWEST = FOLDERS = sorted(jobs.ROOT.glob("tests/fixtures/v[0-9]"))
each_version = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
READERS = {"model": ("run/model.safetensors", gnnattn.load_model), "dataset": ("dataset/*", dataset.read_labels)}


def test_the_newest_fixtures_have_the_versions_that_are_written():
    headers = {
        model_file: archive.read(NEWEST / "run/model.safetensors", "model", model_file.FORMAT_VERSION)[0],
        dataset: dataset.read_labels(next(NEWEST.glob("dataset/*")))[1],
        workdir: json.loads((NEWEST / "run/run.json").read_text()),
        checkpoints: json.loads((NEWEST / "run/checkpoints/4/checkpoint.json").read_text()),
        rows: json.loads(next(NEWEST.glob("sweep/**/row.json")).read_text()),
    }
    for module, header in headers.items():
        assert header["format_version"] == module.FORMAT_VERSION, module.__name__


@each_version
def test_a_stored_model_gives_its_values(folder):
    expected = json.loads((folder / "expected.json").read_text())
    state = gnnattn.State.from_task(gnnattn.load_task(folder / DOMAIN, folder / PROBLEM))
    model = gnnattn.load_model(folder / "run")
    heads = gnnattn.predict(model, [state], rounds=model.config.rounds)
    np.testing.assert_allclose(heads.values, [expected["value"]], atol=1e-4)
    np.testing.assert_allclose(np.sort(heads.action_scores[0]), expected["action_scores"], atol=1e-4)


@each_version
def test_a_stored_dataset_holds_the_labels_of_its_problem(folder):
    domain = pddl.read_domain(folder / DOMAIN)
    problem, limits = pddl.read_problem(folder / PROBLEM, domain), sources.LabelOptions()
    stored = dataset.Dataset(folder / "dataset", domain).get(problem.source, limits, any_limits=True)
    fresh = sources.label_problem(domain, problem, limits)
    assert (stored.states, stored.initial_cost) == (22, fresh.initial_cost)
    for name in ("values", "regrets", "atom_counts", "action_counts"):
        np.testing.assert_array_equal(*(np.sort(getattr(result.labels[0], name)) for result in (stored, fresh)))


@each_version
def test_a_stored_run_resumes_and_its_checkpoint_holds_its_model(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    (tmp_path / "copy/run/model.safetensors").unlink()
    jobs.expect(jobs.call("train", "--flagfile=run/flags.txt", "--workdir=run"), 0, "written again")
    np.testing.assert_equal(dict(gnnattn.load_model("run").params), dict(gnnattn.load_model(folder / "run").params))


@each_version
def test_a_stored_run_that_is_finished_goes_on_under_more_steps(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    flags = "--flagfile=run/flags.txt", "--workdir=run"
    jobs.expect(jobs.call("train", *flags, "--steps=6"), 0, "resuming from step 4", "trained to step 6")
    jobs.expect(jobs.call("train", *flags), 0, "nothing was trained")


def test_a_stored_model_with_an_update_of_the_users_gives_the_values_that_it_gave():
    def squashed(param, f, g):
        return jnp.tanh(f @ param("own", (4, 4)) + g)

    folder = V1.with_name("v3")
    model = gnnattn.load_model(folder / "custom_update/model.safetensors", custom=[squashed])
    state = gnnattn.State.from_task(gnnattn.load_task(folder / DOMAIN, folder / PROBLEM))
    expected = json.loads((folder / "custom_update/expected.json").read_text())
    np.testing.assert_allclose(gnnattn.predict(model, [state]).values, [expected["value"]], atol=1e-4)


@each_version
def test_a_stored_run_and_a_stored_model_have_the_softmax(folder):
    assert workdir.WorkFolder(folder / "run").recorded()["attention_normaliser"] == "softmax"
    assert loading.read_model(folder / "run").config.attention_normaliser == "softmax"


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize(
    "spoil, text",
    [
        (lambda path, _: path.write_bytes(path.read_bytes()[:-5]), "truncated"),
        (lambda path, _: path.write_bytes(b""), "truncated"),
        (lambda path, _: path.write_bytes(path.read_bytes()[:-2] + b"!?"), "checksum"),
        (lambda path, _: path.write_text("(define (domain d))"), "not a gnnattn"),
        (lambda path, _: safetensors.numpy.save_file({"w": np.ones(2)}, path), "not a gnnattn"),
        (lambda path, _: archive.write(path, "other", 1, {}, {}), "not a gnnattn"),
        (lambda path, kind: archive.write(path, kind, 99, {}, {}), "version 99 is newer"),
        (lambda path, kind: archive.write(path, kind, 1, {}, {}), "header is damaged"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, kind, spoil, text):
    pattern, read = READERS[kind]
    path = shutil.copy(next(V1.glob(pattern)), tmp_path / "bad.safetensors")
    spoil(path, kind)
    with pytest.raises(gnnattn.InputError, match=f"bad.safetensors: .*{text}"):
        read(path)


@pytest.mark.parametrize(
    "name, read",
    [
        ("checkpoints/4/checkpoint.json", lambda run: checkpoints.load_newest(run / "checkpoints")),
        ("run.json", lambda run: workdir.WorkFolder(run).recorded()),
    ],
)
def test_a_newer_or_damaged_run_is_refused(tmp_path, name, read):
    run = shutil.copytree(V1 / "run", tmp_path / "run")
    header = json.loads((run / name).read_text())
    for text, message in [(json.dumps({**header, "format_version": 99}), "99 is newer"), ("[]", "damaged")]:
        (run / name).write_text(text)
        with pytest.raises(gnnattn.InputError, match=message):
            read(run)


@pytest.mark.parametrize(
    "old, new",
    [
        (rb'"rounds\": 2', rb'"rounds\": 3'),
        (rb'"format_version\": 4', rb'"format_version\": 1'),
        (rb"crc32", rb"crc33"),
        (rb'"F32"', rb'"I32"'),
        (rb"value/object/inner/b", rb"value/object/inner/c"),
    ],
)
def test_the_checksum_covers_the_header(tmp_path, old, new):
    loading.read_model(V1 / "run").save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(gnnattn.InputError, match="checksum does not match"):
        loading.read_model(path)


def test_a_model_is_read_without_jax():
    code = f"from gnnattn.models import loading, presets; loading.read_model({str(V1 / 'run')!r}).encoding"
    jobs.expect(jobs.spawn(sys.executable, "-c", code + "; import sys; sys.exit('jax' in sys.modules)"), 0)


@contextlib.contextmanager
def full_disk():
    """The system lets no file grow past 4 kB."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "write",
    [
        lambda folder, step, x: csv_files.write(folder / "rows.csv", ["x"], ({"x": float(value)} for value in x)),
        lambda folder, step, x: archive.write(folder / "file", "model", 1, {}, {"x": x}),
        lambda folder, step, x: checkpoints.save(folder, step, {"x": x}, {}),
    ],
)
def test_a_full_disk_leaves_the_last_good_file_and_no_litter(tmp_path, write):
    write(tmp_path, 1, np.ones(3))
    before = jobs.contents(tmp_path)
    with pytest.raises(gnnattn.InputError, match="cannot write"), full_disk():
        write(tmp_path, 2, np.random.default_rng(0).random(10_000))
    assert jobs.contents(tmp_path) == before


def test_cells_stay_text(tmp_path):
    plain, formulas = ['a,"b"', "a\rb", "a\nb", "é"], ["=1+1", "+x", "-x", "@x", "\tx"]
    csv_files.write(tmp_path / "rows.csv", ["name", "cost"], ({"name": x, "cost": -1.0} for x in plain + formulas))
    assert jobs.rows(tmp_path / "rows.csv") == [{"name": x, "cost": "-1"} for x in plain + ["'" + x for x in formulas]]


def test_arrays_keep_their_order_whatever_their_strides(tmp_path):
    array = np.arange(6).reshape(2, 3).T
    archive.write(tmp_path / "file", "model", 1, {}, {"x": array})
    np.testing.assert_array_equal(archive.read(tmp_path / "file", "model", 1)[1]["x"], array)


def test_without_flock_a_folder_is_refused_and_no_lock_outlasts_that(tmp_path, monkeypatch):
    def missing(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "flock", missing)
        with pytest.raises(gnnattn.InputError, match="cannot lock .* flock"), locks.locked(tmp_path, busy="busy"):
            pass
    with locks.locked(tmp_path, busy="busy"), pytest.raises(gnnattn.InputError, match="^busy$"):  # noqa: SIM117
        with locks.locked(tmp_path, busy="busy"):
            pass
