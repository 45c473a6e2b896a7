"""The forms that the network takes on an accelerator, run on the CPU."""

import jax
import numpy as np
import pytest
from numeric_cases import FULL, TANKS
from planning_cases import task_of
from reference_cases import COVER, assert_close, padded, random_model

import gnnattn
from gnnattn.experiments.benchmarking import kernels
from gnnattn.models import network
from gnnattn.ops import compiling, segments

pytestmark = pytest.mark.usefixtures("quick_compilation")

SLOW = ("correlation_role_mean", "dense_terms")


@pytest.mark.parametrize("name", ["linear_by_role", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW)])
def test_outputs_and_gradients_are_those_of_the_cpus_forms(name, monkeypatch):
    config, state = COVER[name], gnnattn.State.from_task(task_of(TANKS, FULL))
    model = random_model(config, state.signature.with_goals(["pipe"], []))
    tight = gnnattn.make_batch(model, [state] * 2).layout
    more = np.arange(len(tight.sizes)) ** 3 % 131  # Padding, and relations of several tiles.
    batch = gnnattn.make_batch(model, [state] * 2, layout=padded(tight, more))

    def results(accelerator):
        def total(params):
            outputs = network.forward(config, params, batch, network.draw_noise(config, jax.random.key(0), batch))
            return outputs.values.sum(), outputs.values

        monkeypatch.setattr(compiling, "for_accelerator", lambda: accelerator)
        return np.concatenate(jax.tree.leaves(jax.jit(jax.grad(total, has_aux=True))(model.params)), axis=None)

    assert_close(results(True), results(False))


@pytest.mark.parametrize("preset", ["default", pytest.param("rgcn", marks=pytest.mark.slow)])
def test_a_rounds_operations_do_not_grow_with_the_relations(preset):
    few, many = (kernels.in_rounds(gnnattn.preset(preset), relations) for relations in (4, 12))
    assert few == many and few["dot_general"]


def test_no_row_gets_all_the_padding(monkeypatch):
    monkeypatch.setattr(compiling, "for_accelerator", lambda: True)
    scattered = []
    monkeypatch.setattr(
        segments.jraph, "segment_sum", lambda x, ids, n: scattered.append(ids) or jax.ops.segment_sum(x, ids, n)
    )
    ids = np.append(np.arange(4), np.full(5000, 4))
    assert segments.sizes(ids, 5).ravel().tolist() == [1, 1, 1, 1, 5000]
    assert np.bincount(scattered[0]).max() <= 16
