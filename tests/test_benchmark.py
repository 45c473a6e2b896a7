"""The benchmark measures what it says. Its figures are not tested."""

import functools

import jax
import numpy as np
import pytest

import gnnattn
from gnnattn.experiments.benchmarking import speed
from gnnattn.experiments.benchmarking.workload import Workload


@pytest.fixture(scope="module")
def workload():
    return Workload()


def test_inference_and_training_see_the_same_states(workload, quick_compilation):
    model = gnnattn.Model.initial(gnnattn.preset("rgnn_residual", width=8, rounds=2), workload.signature)
    found = workload.labels
    tables = np.split(found.atoms, found.atom_counts.cumsum()[:-1])
    states = [
        gnnattn.State(model.signature, found.instance, tables[i], found.actions[:0]) for i in workload.drawn(0, 4)
    ]
    np.testing.assert_allclose(workload.inference(model, 4)(), gnnattn.predict(model, states).values, rtol=1e-4)
    assert (found.atoms[:, 1] >= 0).all()


def test_only_compiling_counts_as_compile_time():
    function = functools.partial(jax.jit(lambda x: x + 1), 0)
    assert speed.warm_up(function, 1) > 0 == speed.warm_up(function, 2)


@pytest.mark.slow
def test_the_peers_weights_give_the_peers_values(workload, quick_compilation):
    pytest.importorskip("pymimir_rgnn")
    from gnnattn.experiments.benchmarking.peer import Peer

    peer = Peer(workload)
    np.testing.assert_allclose(workload.inference(peer.as_model(), 4)(), peer.inference(4)(), rtol=1e-4, atol=1e-3)
