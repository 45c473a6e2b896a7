"""`gnnattn inspect --problems`: taking heads out, and their roles and entropy against closed forms."""

import dataclasses
import math

import jobs
import numpy as np
import pytest
from jobs import call, expect, rows

import gnnattn
from gnnattn.analysis.explain import Edge
from gnnattn.experiments.study import heads, sharpness

blocks = jobs.blocks
pytestmark = pytest.mark.usefixtures("quick_compilation")
SIGNATURE = gnnattn.Signature.of({"p": 1, "e": 2})
STAR = gnnattn.State.from_atoms(
    SIGNATURE, "abcd", [("p", "b"), ("e", "a", "b"), ("e", "a", "c"), ("e", "a", "d"), ("e", "d", "a")]
)


def small(**changes):
    return gnnattn.Model.initial(gnnattn.preset("attention", rounds=2, width=8, heads=2, **changes), SIGNATURE)


@pytest.mark.parametrize("shared", [True, False])
def test_a_uniform_head_weighs_all_messages_alike_and_leaves_the_other(shared):
    model = small(shared_rounds=shared)
    before, after = gnnattn.explain(model, STAR), gnnattn.explain(heads.uniform(model, [1]), STAR)
    even = [{"a": 1 / 4, "d": 1 / 2}.get(edge.receiver, 1) for edge in after.edges]
    np.testing.assert_allclose(after.attention[..., 1], [even, even], atol=1e-6)
    np.testing.assert_allclose(after.attention[0, :, 0], before.attention[0, :, 0], atol=1e-6)
    assert not np.allclose(before.attention[0, :, 1], even, atol=1e-3)


@pytest.mark.parametrize("aggregation", ["attention", "channel_attention"])
def test_scores_of_twice_the_size_square_the_weights(aggregation):
    model = small(aggregation=aggregation)
    before, after = (gnnattn.explain(one, STAR) for one in (model, sharpness.sharpened(model, 2)))
    at_a = [e for e, edge in enumerate(before.edges) if edge.receiver == "a"]
    squares = before.attention[0, at_a] ** 2
    np.testing.assert_allclose(after.attention[0, at_a], squares / squares.sum(axis=0), atol=1e-5)
    assert not np.allclose(after.attention[0, at_a], before.attention[0, at_a], atol=1e-3)


def test_only_the_values_of_a_removed_head_stop_mattering():
    def value(shifted):
        model = heads.without(small(), [0])
        bias = np.repeat(shifted, model.config.value_width).astype(np.float32)
        model = dataclasses.replace(model, params={**model.params, "round/attention/value/b": bias})
        return gnnattn.predict(model, [STAR]).values[0]

    assert value([3, 0]) == pytest.approx(value([0, 0]), abs=1e-6)
    assert value([0, 3]) != pytest.approx(value([0, 0]), abs=1e-3)


def test_roles_and_entropies_of_known_weights():
    edges = [*(Edge("a", f"e(a, {o})", 0) for o in "bcd"), Edge("a", "e(d, a)", 1), Edge("b", "e(a, b)", 1)]
    edges += [Edge("d", "e(a, d)", 1), Edge("d", "e(d, a)", 0)]
    weights = np.array([[0.25, 0.25, 0, 0.5, 1, 1, 0]] * 2)[..., None]
    found = dataclasses.replace(gnnattn.explain(small(), STAR), edges=tuple(edges), attention=weights)
    assert list(heads.roles("p", found)) == [("p", 0, "e", 0, 0.25, 0.625), ("p", 0, "e", 1, 0.75, 0.375)]
    ((_, *numbers),) = heads.entropies("p", found)
    assert numbers == pytest.approx([4, 0, 0.75, 1.5, 4, 1.5])
    assert list(heads.entropies("p", dataclasses.replace(found, attention=weights / 2))) == [("p", *numbers)]


def test_the_command_writes_the_three_tables(blocks, tmp_path):
    model, problem = gnnattn.load_model(blocks.run), blocks.problems[1]
    flags = f"--domain={blocks.domain}", f"--problems={problem}", f"--output={tmp_path / 'out'}"
    summing = gnnattn.Model.initial(gnnattn.preset("rgnn", rounds=2), model.signature)
    summing.save(tmp_path / "sum.safetensors")
    expect(call("inspect", f"--model={tmp_path / 'sum.safetensors'}", *flags), 2, "aggregation=attention")
    expect(call("inspect", *flags), 2, "--problems needs --model")
    assert not (tmp_path / "out").exists()
    expect(call("inspect", f"--model={blocks.run}", *flags), 0, "solved of 1", "uniform")
    count = model.config.heads
    ablations, entropy = rows(tmp_path / "out/ablations.csv"), rows(tmp_path / "out/entropy.csv")
    assert [row["change"] for row in ablations] == ["none", "uniform", *["removed"] * count, *["uniform"] * count]
    descent = gnnattn.solve(model, gnnattn.load_task(blocks.domain, problem), search="greedy")
    assert float(ablations[0]["cost"]) == (descent.cost if descent.solved else math.inf)
    assert len(entropy) == count and all(0 <= float(row["entropy"]) <= float(row["even"]) + 1e-6 for row in entropy)
    assert {row["head"] for row in rows(tmp_path / "out/roles.csv")} == set(map(str, range(count)))
