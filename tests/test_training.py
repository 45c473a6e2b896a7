"""Sampling, the objective, practice, and that every preset learns."""

import collections
import math

import jax
import jobs
import numpy as np
import pytest
from planning_cases import bundled

import gnnattn
from gnnattn.data.examples import make_examples
from gnnattn.inference.jitted import infer
from gnnattn.labelling import downward, reading, sources
from gnnattn.models.network import Outputs
from gnnattn.training import dagger, objective
from gnnattn.training.actor import Actor
from gnnattn.training.sampling import Sampler
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner
from gnnattn.training.timetable import Timetable

in_process = jobs.in_process


def labelled(family, sizes, config, *, successors):
    tasks = [bundled(family, size) for size in sizes]
    sets = []
    for size, task in zip(sizes, tasks):
        problem = type(task.problem)(**{**vars(task.problem), "source": f"{size}.pddl"})
        sets += sources.label_problem(task.domain, problem, sources.LabelOptions(examples=300)).labels
    signature = gnnattn.Signature.from_domain(tasks[0].domain, [task.problem for task in tasks])
    encoding = config.encoding(signature)
    return signature, sets, make_examples(encoding, sets, successors=successors, dead_ends=config.dead_end_head)


def test_sampling_is_even_over_problems_and_distances_and_repeats():
    _, sets, examples = labelled("blocks", [3, 5], gnnattn.preset("attention"), successors=False)
    sampler = Sampler(examples, 32, 1, seed=3)
    states = examples.members[np.concatenate([sampler.choose(step, 0) for step in range(400)])]
    counts = collections.Counter(zip(examples.graphs.sizes[states, 1].tolist(), examples.values[states].tolist()))
    for found in sets:
        distances = set(found.values[: len(found.action_counts)].tolist())
        shares = [counts[len(found.instance.objects), distance] / len(states) for distance in distances]
        np.testing.assert_allclose(shares, 0.5 / len(distances), rtol=0.15)
    again, other = Sampler(examples, 32, 1, seed=3), Sampler(examples, 32, 1, seed=4)
    assert sampler.choose(7, 0).tolist() == again.choose(7, 0).tolist() != other.choose(7, 0).tolist()
    assert sampler.padding(rounds=8) < 0.15


@pytest.mark.parametrize("preset", ["default", "rgnn", "transformer"])
def test_batches_that_are_packed_together_equal_those_packed_alone(preset):
    _, _, examples = labelled("tools", [2, 3], gnnattn.preset(preset), successors=True)
    sampler = Sampler(examples, 5, 2, seed=0)
    for step, shard in ((3, 0), (3, 1), (9, 1)):
        alone = examples.pack([sampler.choose(step, shard)], sampler.layout)
        for together, own in zip(jax.tree.leaves(sampler(step)), jax.tree.leaves(alone), strict=True):
            np.testing.assert_array_equal(together[shard], own[0], strict=True)


def test_every_loss_matches_its_definition():
    config = gnnattn.preset("default")
    _, (found,), examples = labelled("tools", [3], config, successors=True)
    sampler, rng = Sampler(examples, 40, 1, 0), np.random.default_rng(0)
    chosen = sampler.choose(0, 0)
    batch, targets = jax.tree.map(lambda x: x[0], examples.pack([chosen], sampler.layout))
    # A made-up network, whose outputs depend on the state's or the action's number in the labels.
    value, odds = rng.uniform(-1, 12, len(found.values)), rng.normal(size=len(found.values))
    members = np.concatenate([examples.members[examples.offsets[i] : examples.offsets[i + 1]] for i in chosen])
    slots = np.pad(members, (0, batch.layout.states - len(members)))
    scores = rng.normal(size=len(batch.action_state)).astype(np.float32)
    outputs = Outputs(*(jax.numpy.asarray(x, "float32") for x in (value[slots], odds[slots], scores)))
    totals = objective.totals(objective.parse("regression,bellman,ranking", config), batch, outputs, targets)

    expected, starts = collections.Counter(), np.append(0, found.action_counts.cumsum())
    for slot in np.flatnonzero(targets.example):
        state = members[slot]
        v, optimal = value[state], found.values[state]
        expected["dead_end"] += math.log1p(math.exp(-odds[state] if optimal == math.inf else odds[state]))
        if optimal == math.inf:
            continue
        expected["regression"] += abs(v - optimal)
        if optimal == 0:
            expected["bellman"] += abs(v)
            continue
        successors = found.targets[starts[state] : starts[state + 1]]
        backup = 1 + min(value[s] for s in successors if found.values[s] < math.inf)
        expected["bellman"] += max(0, backup - v) + max(0, optimal - v) + max(0, v - 2 * optimal)
        best = found.values[successors] == optimal - 1
        expected["ranking"] -= math.log(np.exp(-value[successors])[best].sum() / np.exp(-value[successors]).sum())
        # A batch holds a state's actions schema by schema.
        order = found.actions[starts[state] : starts[state + 1], 0].argsort(kind="stable")
        weights = np.exp(scores[batch.action_state == slot] + 3 * (found.values[successors][order] == math.inf))
        weights = weights * (best | ~found.harmless[starts[state] : starts[state + 1]])[order]
        expected["action"] -= math.log(weights[best[order]].sum() / weights.sum())
    assert targets.dead[targets.example].any()
    assert {name: float(totals[name]) for name in expected} == pytest.approx(dict(expected), rel=1e-4)
    assert len(expected) == 5


@pytest.mark.parametrize("text", ["huber", "regression:x", "regression:-1", "action"])
def test_a_bad_loss_is_named(text):
    with pytest.raises(gnnattn.InputError, match=f"--loss={text}"):
        objective.parse(text, gnnattn.preset("attention"))


@pytest.mark.parametrize("preset", gnnattn.PRESETS)
def test_the_steps_lower_for_accelerators(preset):
    dtype = "bfloat16" if len(preset) % 2 else "float32"
    config = gnnattn.preset(preset, width=8, rounds=2, dtype=dtype)
    terms = objective.parse("auto", config)
    signature, _, examples = labelled("gripper", [1], config, successors=objective.needs_successors(terms))
    learner, params = Learner(config, signature, terms), gnnattn.Model.initial(config, signature).params
    batch, targets = Sampler(examples, 2, 2, 0)(0)
    one = jax.tree.map(lambda x: x[0], batch)

    def train(weights, leaves):
        state = learner.start(params)._replace(weights=weights)
        inputs = jax.tree.unflatten(jax.tree.structure((batch, targets)), leaves)
        return jax.tree.leaves(Learner.step.__wrapped__(learner, state, *inputs, np.uint32(0), np.float32(0.5)))

    def predict(params, leaves):
        inputs = jax.tree.unflatten(jax.tree.structure(one), leaves)
        return jax.tree.leaves(infer.__wrapped__(config, params, inputs, np.uint32(0), np.int32(2)))

    for function, inputs in (
        (train, (learner.start(params).weights, jax.tree.leaves((batch, targets)))),
        (predict, (dict(params), jax.tree.leaves(one))),
    ):
        exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*inputs)
        assert exported.platforms == ("cuda", "tpu")
        assert "callback" not in exported.mlir_module()
        products = [line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line]
        assert products and all("[HIGHEST, HIGHEST]" in line for line in products)


@pytest.fixture(scope="module")
def gripper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gripper")
    (problem,) = gnnattn.generate("gripper", [5], 1, folder)
    gnnattn.label(folder / "domain.pddl", problem, folder / "data")
    return folder / "domain.pddl", problem, folder / "data"


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("preset", gnnattn.PRESETS)
def test_every_preset_learns_saves_loads_and_plans(preset, gripper, tmp_path):
    domain, problem, data = gripper
    options = {"steps": 300, "validations": 1, "shards": 1, "loss": "regression", "learning_rate": 0.01}
    small = {"width": 16, "rounds": 3, "max_rounds": 0}
    gnnattn.train(domain, problem, tmp_path, preset=preset, dataset=data, progress_bar=False, **options, **small)
    last = jobs.metrics(tmp_path)[-1]
    assert last["validation_error"] < last["validation_constant_error"] / 2
    assert gnnattn.solve(gnnattn.load_model(tmp_path), gnnattn.load_task(domain, problem)).solved


@pytest.mark.usefixtures("quick_compilation")
def test_dagger_adds_the_policys_plans_and_the_planners_corrections(tmp_path):
    (path,) = gnnattn.generate("gripper", [2], 1, tmp_path)
    task, worker = gnnattn.load_task(tmp_path / "domain.pddl", path), jobs.InProcess()
    signature = gnnattn.Signature.from_domain(task.domain, [task.problem])
    model = gnnattn.Model.initial(gnnattn.preset("default", width=8, rounds=2, max_rounds=0), signature)
    actor = Actor(worker, task.domain, Settings(), Timetable(Settings(), 0.0))
    actor.use(model)
    problems, limits = reading.outlines(worker, task.domain, [path]), {"evaluations": 900, "deadline": math.inf}
    runs = [dagger.collect(actor, problems, [], np.random.default_rng(0), planner=True, **limits) for _ in "ab"]
    assert {found.origin for found in runs[0]} == {"policy", "correction"}
    assert [found.atoms.tolist() for found in runs[0]] == [found.atoms.tolist() for found in runs[1]]
    expanded = sources.label_problem(task.domain, task.problem, sources.LabelOptions()).labels
    assert dagger.collect(actor, problems, expanded, np.random.default_rng(0), planner=True, **limits) == []


@pytest.mark.usefixtures("quick_compilation")
def test_without_the_planner_training_runs_and_says_so(gripper, monkeypatch, caplog):
    monkeypatch.setattr(downward, "driver", lambda: None)
    domain, problem, data = gripper
    model = gnnattn.train(domain, problem, dataset=data, steps=2, width=8, rounds=1, max_rounds=0, shards=1)
    assert model.config.action_head
    assert "pip install up-fast-downward" in caplog.text


def test_weights_per_round_are_one_flag_away_from_any_preset():
    assert gnnattn.preset("default", shared_rounds=False).max_rounds == 0
    with pytest.raises(gnnattn.InputError, match="max_rounds needs shared_rounds"):
        gnnattn.preset("rgcn", max_rounds=20)
