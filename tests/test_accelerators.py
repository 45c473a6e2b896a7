"""What GPUs and TPUs need, as far as a CPU can show it."""

import functools
import importlib.metadata
import os
import runpy
import sys
import sysconfig
import types
from unittest import mock

import jobs
import numpy as np
import pytest
from fixtures.make import DESIGN
from jaxlib import xla_client
from jobs import call, expect
from packaging.requirements import Requirement

import gnnattn
from gnnattn.experiments.benchmarking import doctor
from gnnattn.experiments.study import lockstep
from gnnattn.runtime import accelerators, cores
from gnnattn.runtime.accelerators import Devices
from gnnattn.runtime.workers import Worker
from gnnattn.training import recipe
from gnnattn.training.step import Learner

blocks = jobs.blocks
RUN = {**jobs.SMALL, "noise": True, "steps": 23, "validations": 2, "log_every": 6, "checkpoint_every": 10}


def assert_same_run(one, other):
    for a, b in zip(jobs.metrics(one), jobs.metrics(other), strict=True):
        assert a == pytest.approx(b, rel=1e-3)
    for name, value in gnnattn.load_model(one).params.items():
        # A softmax ignores the keys' bias, so its gradient is rounding error, which Adam scales up.
        if name != "round/attention/key/b":
            np.testing.assert_allclose(gnnattn.load_model(other).params[name], value, atol=1e-4)
    assert sorted(os.listdir(one / "checkpoints")) == sorted(os.listdir(other / "checkpoints"))


def counting(monkeypatch, name):
    calls, method = [], getattr(Learner, name)
    monkeypatch.setattr(Learner, name, lambda *arguments: calls.append(arguments) or method(*arguments))
    return calls


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compilation")
def test_many_steps_a_call_and_seeds_under_vmap_match_the_plain_loop(blocks, tmp_path, monkeypatch):
    def train(name, **options):
        options = RUN | {"progress_bar": False} | options
        return gnnattn.train(blocks.domain, blocks.problems, tmp_path / name, **options)

    monkeypatch.setattr(recipe, "runs_natively", lambda *_: False)  # Only validation stays on the compiled back end.
    for seed in (0, 1):
        train(f"plain{seed}", seed=seed, steps_per_call=1)
    assert jobs.metrics(tmp_path / "plain0") != jobs.metrics(tmp_path / "plain1")
    alone, shared = counting(monkeypatch, "steps"), counting(monkeypatch, "steps_together")
    train("stretched", steps_per_call=4)
    assert [stretch.schedule.taken for _, _, stretch in alone] == [4, 2, 4, 2, 4, 2, 2, 3]
    assert_same_run(tmp_path / "plain0", tmp_path / "stretched")

    runs = [functools.partial(train, f"together{seed}", seed=seed, steps_per_call=4) for seed in (0, 1)]
    *_, refused = lockstep.together([*runs, functools.partial(train, "refused", loss="nonsense")])
    assert isinstance(refused.exception(), gnnattn.InputError)
    assert [len(states) for _, states, _ in shared] == [2] * 8 and len(alone) == 8
    for seed in (0, 1):
        assert_same_run(tmp_path / f"plain{seed}", tmp_path / f"together{seed}")


@pytest.mark.slow
def test_a_sweep_gives_the_same_rows_with_its_seeds_together(blocks, tmp_path):
    (tmp_path / "design.toml").write_text(DESIGN)
    tables = []
    for flag in ("--together", "--notogether"):
        expect(call("sweep", f"--design={tmp_path / 'design.toml'}", f"--workdir={tmp_path / flag}", flag), 0, "2 done")
        tables.append([float(row["test_error"]) for row in jobs.rows(tmp_path / flag / "results.csv")])
    assert tables[0] == pytest.approx(tables[1], rel=1e-3) and tables[0][0] != tables[0][1]


def shares(monkeypatch, devices, cpus):
    monkeypatch.setattr(accelerators, "available", lambda: devices)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cpus)), raising=False)
    monkeypatch.setattr(cores, "count", lambda: cpus)
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: None, raising=False)
    given, done = [], []
    cores.share_out(lambda items, environment: (given.append(environment), done.extend(items)), range(1, 10))
    assert sorted(done) == list(range(1, 10))
    return given


def test_processes_share_the_gpus_and_one_has_the_tpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-7")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    given = shares(monkeypatch, Devices("gpu", 2), 3)
    on_gpus = sorted((own["CUDA_VISIBLE_DEVICES"], own["XLA_CLIENT_MEM_FRACTION"]) for own in given)
    assert on_gpus == [("5", "0.4"), ("5", "0.4"), ("GPU-7", "0.8")]
    assert shares(monkeypatch, Devices("tpu", 4), 8) == [{"JAX_PLATFORMS": ""}]
    assert shares(monkeypatch, Devices("cpu", 1), 2) == [{"JAX_PLATFORMS": "cpu"}] * 2


@pytest.mark.parametrize("variable", ["XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"])
def test_jaxlib_accepts_the_share_of_memory_whichever_variable_the_user_has_set(monkeypatch, variable):
    monkeypatch.setenv(variable, "0.5")
    for name, value in shares(monkeypatch, Devices("gpu", 1), 2)[0].items():
        monkeypatch.setenv(name, value)
    assert xla_client.generate_pjrt_gpu_plugin_options()["memory_fraction"] == 0.25


def test_the_cuda_extra_and_doctor_refuse_the_releases_with_a_slow_scatter(monkeypatch):
    for name in ("setuptools", "pybind11.setup_helpers"):
        monkeypatch.setitem(sys.modules, name, mock.MagicMock())
    setup = runpy.run_path(str(jobs.ROOT / "setup.py"))["setuptools"].setup
    (jaxlib,) = (r for r in map(Requirement, setup.call_args.kwargs["extras_require"]["cuda"]) if r.name == "jaxlib")
    for version, sound in {"0.10.1": True, "0.10.2": False, "0.11.0": False, "0.11.1": True}.items():
        installed = [types.SimpleNamespace(name=name, version=version) for name in ("jaxlib", "jax-cuda12-plugin")]
        monkeypatch.setattr(importlib.metadata, "distributions", lambda installed=installed: installed)
        plugin = next(finding for finding in doctor.examine() if finding.topic == "plugin")
        assert (version in jaxlib.specifier, not plugin.fault) == (sound, sound)


def test_a_worker_stays_on_the_cpu_unless_it_is_given_more(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "tpu")
    for environment, platform in ((None, "cpu"), (accelerators.for_one_worker(), "tpu")):
        with Worker(environment) as worker:
            assert worker.call(functools.partial(os.getenv, "JAX_PLATFORMS")) == platform


@pytest.mark.slow
def test_doctor_finds_all_well_and_names_a_device_that_is_missing(blocks, monkeypatch):
    expect(call("doctor"), 0, "jaxlib", "Fast Downward", "ms on JAX's CPU", "all is well")
    monkeypatch.setenv("JAX_PLATFORMS", "nonsense")
    expect(call("doctor"), 1, "FAULT", "nonsense")


@pytest.mark.parametrize("factor, fault", [(1.00001, False), (1.01, True), (np.nan, True)])
def test_doctor_faults_a_gradient_that_differs(factor, fault):
    reference = doctor.Step("the CPU", 1.0, np.ones(3), 1.0)
    assert doctor.compared(reference._replace(gradient=np.full(3, factor)), reference).fault == fault


def test_sharing_out_accelerators_does_not_start_the_back_end_of_an_imported_jax():
    lines = [
        "import jax, sys",
        "from gnnattn.runtime import accelerators",
        "accelerators.environments(2)",
        "jax.config.update('jax_num_cpu_devices', 3)",  # JAX refuses this once it has started.
        "assert jax.device_count() == 3",
        "jax.default_backend = lambda: 'tpu'",
        "accelerators.os.environ['JAX_PLATFORMS'] = 'tpu'",
        "assert accelerators.for_one_worker() == {'JAX_PLATFORMS': 'cpu'}",
    ]
    expect(jobs.spawn(sys.executable, "-c", "\n".join(lines)), 0)


def test_under_uv_the_kernels_are_built_for_the_oldest_jaxlib_that_may_be_the_targets(tmp_path, monkeypatch):
    for name in ("setuptools", "pybind11.setup_helpers"):
        monkeypatch.setitem(sys.modules, name, mock.MagicMock())
    site = f"lib/python{sysconfig.get_python_version()}/site-packages"
    for environment, version in {"active": "0.7.10", "project/.venv": "0.7.2", "ancient": "0.4.30"}.items():
        (tmp_path / environment / site / f"jaxlib-{version}.dist-info").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{tmp_path}/ancient/bin:{tmp_path}/active/bin")
    monkeypatch.setenv("PWD", str(tmp_path / "project/folder"))
    monkeypatch.delenv("UV", raising=False)
    headers = runpy.run_path(str(jobs.ROOT / "setup.py"))["xla_headers"]
    assert not [folder for folder in headers() if folder.startswith(str(tmp_path))]
    monkeypatch.setenv("UV", "uv")
    found = [folder for folder in headers() if folder.startswith(str(tmp_path))]
    assert found == [f"{tmp_path}/{name}/{site}/jaxlib/include" for name in ("project/.venv", "active")]
    assert headers()[0] == found[0]
