"""Sampling, the objective, and that what would run on an accelerator lowers for it."""

import collections
import math

import jax
import numpy as np
import pytest
from planning_cases import bundled, tolls

import gnnattn
from gnnattn.data import drawing
from gnnattn.data.examples import make_examples
from gnnattn.data.layout import Costs, Layout
from gnnattn.inference.jitted import infer
from gnnattn.models import network
from gnnattn.models.network import Outputs
from gnnattn.ops import compiling
from gnnattn.teaching import sources
from gnnattn.training import feeding, objective, shaping
from gnnattn.training.sampling import Population, Sampler
from gnnattn.training.step import Learner, Schedule, Stretch


def labelled(family, sizes, config, *, successors):
    tasks = [bundled(family, size) for size in sizes]
    sets = []
    for size, task in zip(sizes, tasks):
        problem = type(task.problem)(**{**vars(task.problem), "source": f"{size}.pddl"})
        sets += sources.label_problem(task.domain, problem, sources.LabelOptions(examples=300)).labels
    signature = gnnattn.Signature.from_domain(tasks[0].domain, [task.problem for task in tasks])
    encoding = config.encoding(signature)
    return signature, sets, make_examples(encoding, sets, successors=successors, dead_ends=config.dead_end_head)


def sampler_of(examples, size, seed=0):
    """With the layout that a run gives these examples on JAX."""
    population = Population.of([examples], [1.0], rounds=8)
    capacity = shaping.first(shaping.Draw(population, size, size), [], Costs(examples.encoding, 8), shaping.DEAR)
    return Sampler(population, size, seed, Layout.holding(examples.encoding, capacity))


def test_sampling_is_even_over_problems_and_distances_and_repeats():
    _, sets, examples = labelled("blocks", [3, 5], gnnattn.preset("attention"), successors=False)
    sampler = sampler_of(examples, 32, seed=3)
    states = examples.members[np.concatenate([sampler.choose(step, 0) for step in range(400)])]
    counts = collections.Counter(zip(examples.graphs.sizes[states, 1].tolist(), examples.values[states].tolist()))
    for found in sets:
        distances = set(found.values[: len(found.action_counts)].tolist())
        shares = [counts[len(found.instance.objects), distance] / len(states) for distance in distances]
        np.testing.assert_allclose(shares, 0.5 / len(distances), rtol=0.15)
    again, other = sampler_of(examples, 32, seed=3), sampler_of(examples, 32, seed=4)
    assert sampler.choose(7, 0).tolist() == again.choose(7, 0).tolist() != other.choose(7, 0).tolist()
    costs, drawn = Costs(examples.encoding, 8), examples.demands[sampler.choose(7, 0)].sum(axis=0)
    assert costs.of(drawn) > 0.85 * costs.of(np.array(sampler.layout.sizes))


def test_every_loss_matches_its_definition():
    config = gnnattn.preset("default")
    _, (found,), examples = labelled("tools", [3], config, successors=True)
    sampler, rng = sampler_of(examples, 40), np.random.default_rng(0)
    chosen = sampler.choose(0, 0)
    batch, targets = drawing.on_host(examples, chosen, sampler.layout)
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
        weights = np.exp(scores[batch.action_state == slot] + 3 * (found.values[successors] == math.inf))
        weights = weights * (best | ~found.harmless[starts[state] : starts[state + 1]])
        expected["action"] -= math.log(weights[best].sum() / weights.sum())
    assert targets.dead[targets.example].any()
    assert {name: float(totals[name]) for name in expected} == pytest.approx(dict(expected), rel=1e-4)
    assert len(expected) == 5


@pytest.mark.parametrize("preset, toll, expected", [("default", 1, 3), ("default", 700, 3), ("attention", 700, 2100)])
def test_beside_an_action_head_regression_does_not_depend_on_the_unit_of_cost(preset, toll, expected):
    task = tolls({("start", "a"): toll, ("a", "b"): toll, ("b", "end"): 0, ("start", "end"): 9 * toll})
    config = gnnattn.preset(preset)
    sets = sources.label_problem(task.domain, task.problem, sources.LabelOptions(more_goals=0)).labels
    encoding = config.encoding(gnnattn.Signature.from_domain(task.domain, [task.problem]))
    examples = make_examples(encoding, sets, successors=False, dead_ends=False)
    batch, targets = drawing.on_host(examples, np.arange(4), sampler_of(examples, 8).layout)
    scores = np.zeros(len(batch.action_state)) if config.action_head else None
    outputs = Outputs(np.full(batch.layout.states, toll / 4), None, scores)  # V* is 2, 1, 0 and 0 tolls.
    totals = objective.totals((("regression", 1.0),), batch, outputs, targets)
    assert (totals["regression"], totals["error"]) == pytest.approx((expected, 3 * toll))


@pytest.mark.parametrize("text", ["huber", "regression:x", "regression:-1", "action"])
def test_a_bad_loss_is_named(text):
    with pytest.raises(gnnattn.InputError, match=f"^loss={text}"):
        objective.parse(text, gnnattn.preset("attention"))


@pytest.mark.parametrize(
    "preset", [pytest.param(name, marks=[] if name == "default" else pytest.mark.slow) for name in gnnattn.PRESETS]
)
def test_the_steps_lower_for_accelerators(preset, monkeypatch):
    monkeypatch.setattr(compiling, "for_accelerator", lambda: True)
    dtype = "bfloat16" if len(preset) % 2 else "float32"
    config = gnnattn.preset(preset, width=8, rounds=2, dtype=dtype)
    terms = objective.parse("auto", config)
    signature, _, examples = labelled("gripper", [1], config, successors=objective.needs_successors(terms))
    learner, params = Learner(config, signature, terms), gnnattn.Model.initial(config, signature).params
    layout = sampler_of(examples, 2).layout
    one, _ = drawing.on_host(examples, np.arange(1), layout)
    store, chosen = drawing.store_of(examples), np.zeros((2, 3, 1), np.int32)

    def train(weights, arrays):
        """The drawing of batches and several steps a call, and for two presets also several runs at once."""
        state = learner.start(params)._replace(weights=weights)
        drawn = feeding.draw_batches(drawing.Store(*arrays), chosen, layout, most_rows=200)
        inputs = Stretch(*drawn, jax.tree.map(jax.numpy.asarray, Schedule.of(0, 0, 1, rate=0.5, room=3)))
        if preset in ("default", "attention"):
            return jax.tree.leaves(Learner.steps_together.__wrapped__(learner, [state] * 2, [inputs] * 2))
        return jax.tree.leaves(Learner.steps.__wrapped__(learner, state, inputs))

    def predict(params, leaves):
        inputs = jax.tree.unflatten(jax.tree.structure(one), leaves)
        stacked = network.stacker(config, signature).from_names(params)
        return infer.__wrapped__(config, stacked, inputs, np.uint32(0), np.full(layout.states, 2, np.int32))

    for function, inputs in (
        (train, (learner.start(params).weights, tuple(store))),
        (predict, (dict(params), jax.tree.leaves(one))),
    ):
        exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*inputs)
        assert exported.platforms == ("cuda", "tpu")
        assert "callback" not in exported.mlir_module()
        products = [line for line in exported.mlir_module().splitlines() if "stablehlo.dot_general" in line]
        assert products and all("[HIGHEST, HIGHEST]" in line for line in products)


def test_weights_per_round_are_one_flag_away_from_any_preset():
    assert gnnattn.preset("default", shared_rounds=False).max_rounds == 0
    with pytest.raises(gnnattn.InputError, match="max_rounds needs shared_rounds"):
        gnnattn.preset("rgcn", max_rounds=20)
