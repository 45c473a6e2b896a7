"""A whole run on JAX: what it compiles, what it sends to the device, and that it repeats."""

import collections
import logging
import re

import jax
import jobs
import pytest

import gnnattn
from gnnattn.runtime import cores
from gnnattn.training import checkpoints, recipe
from gnnattn.training.run import Run
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner

OPTIONS = {"preset": "default", "width": 8, "rounds": 2, "max_rounds": 6, "shards": 1, "backend": "jax"}
OPTIONS |= {"max_states": 1, "validations": 1, "round_steps": 10, "round_effort": 2400, "progress_bar": False}


def compilations(text):
    return collections.Counter(re.findall(r"Finished XLA compilation of jit\((\w+)\)", text))


@pytest.fixture(scope="module")
def problems(tmp_path_factory):
    paths = gnnattn.generate("blocks", [3, 5, 8, 12, 17, 24, 30], 1, tmp_path_factory.mktemp("blocks"))
    return paths[0].with_name("domain.pddl"), paths


def test_a_run_compiles_its_step_at_most_twice_and_the_network_at_most_eight_times(
    problems, monkeypatch, capfd, caplog
):
    """The first compilation comes before there are examples, and a round's later calls need nothing of the host."""
    monkeypatch.setenv("JAX_LOG_COMPILES", "1")
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")
    learn, compiled_before, guarded = Run.learn, [], []

    def learn_without_transfers(run, mixture):
        compiled_before.append(compilations(caplog.text)["_steps"])
        calls = learn(run, mixture)
        yield next(calls)
        while run.record.step % 10:
            with jax.transfer_guard("disallow_explicit"):
                next(calls)
            guarded.append(run.record.step)
            yield

    monkeypatch.setattr(Run, "learn", learn_without_transfers)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        gnnattn.train(*problems, steps=120, actors=1, **OPTIONS)
    assert compiled_before[0] == 1 and 1 <= compilations(caplog.text)["_steps"] <= 2
    assert guarded == list(range(10, 121, 10))
    assert 1 <= compilations(capfd.readouterr().err)["infer"] <= 8  # By the actor and the validator together.


@pytest.mark.slow
def test_it_does_not_depend_on_the_actors_or_on_a_stop(problems, tmp_path):
    options = OPTIONS | {"parts_together": 3, "replay_rounds": 2}
    whole = gnnattn.train(*problems, steps=45, actors=1, **options)
    gnnattn.train(*problems, tmp_path, steps=27, actors=3, **options)
    assert gnnattn.train(*problems, tmp_path, steps=45, actors=2, **options).to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("count, scale", [(1, 1), (2, 1), (16, 15)])
def test_acting_and_the_batch_grow_with_the_cores_and_a_resumed_run_keeps_them(count, scale, monkeypatch):
    monkeypatch.setattr(cores, "count", lambda: count)
    config = gnnattn.preset("default")
    settings = recipe.resolved(Settings(), config, None, {})
    assert (settings.scale, settings.round_effort, settings.round_parts) == (scale, 12_000 * scale, 8 * scale)
    assert recipe.batch_growth(settings) == min(scale, 4)
    recorded = {"scale": 3, "round_effort": 36_000, "round_parts": 24}
    assert recorded.items() <= vars(recipe.resolved(Settings(), config, None, recorded)).items()


def test_the_flags_of_a_run_on_many_cores_repeat_it_on_one(problems, tmp_path, monkeypatch):
    sizes, steps = [], Learner.steps

    def counting(learner, state, stretch):
        sizes.append(int(stretch.targets.example.sum()))
        return steps(learner, state, stretch)

    monkeypatch.setattr(Learner, "steps", counting)
    monkeypatch.setattr(cores, "count", lambda: 3)
    domain, paths = problems
    many = gnnattn.train(domain, paths[:2], tmp_path / "many", steps=20, actors=1, **OPTIONS | {"backend": "native"})
    monkeypatch.setattr(cores, "count", lambda: 1)
    jobs.expect(jobs.call("train", f"--flagfile={tmp_path / 'many/flags.txt'}", f"--workdir={tmp_path / 'one'}"), 0)
    assert gnnattn.load_model(tmp_path / "one").to_bytes() == many.to_bytes()
    assert max(sizes) == 64 and checkpoints.load_newest(tmp_path / "one/checkpoints")[1]["episodes"]
