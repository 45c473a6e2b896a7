"""The compiled code that fills a JAX model's batches in a search."""

import numpy as np
import pytest
from numeric_cases import FULL, TANKS
from planning_cases import bundled, task_of, walk

import gnnattn
from gnnattn.data.encoder import Encoder
from gnnattn.data.layout import Layout
from gnnattn.inference import backend
from gnnattn.inference.packers import CompiledPacker
from gnnattn.inference.task_encoder import TaskEncoder

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize(
    "preset, family", [("default", "roads"), ("default", "tanks"), ("rgnn_residual", "tanks"), ("transformer", "roads")]
)
def test_the_compiled_packer_gives_the_outputs_of_the_one_in_numpy(preset, family):
    """The second pass has fewer states than the first, whose arrays it writes over."""
    task = task_of(TANKS, FULL) if family == "tanks" else bundled(family, 4)
    config = gnnattn.preset(preset, width=8, rounds=2, max_rounds=0, action_head=True)
    model = gnnattn.Model.initial(config, gnnattn.Signature.from_domain(task.domain, [task.problem]))
    network = gnnattn.Predictor(model, backend="jax").network
    encoder = Encoder(model.encoding, task.instance)
    states, actions = walk(task, np.random.default_rng(0), 6)
    for some in (states, states[-2:]):
        query = backend.Query(some, [task.actions(state) for state in some], 2, previous=actions[0])
        expected = network.run(backend.encode(task, encoder, query), 2)
        for actual, wanted in zip(network.for_task(task, encoder)(query), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)


def test_a_layout_that_is_short_of_states_objects_actions_or_atoms_is_refused():
    task, config = bundled("roads", 4), gnnattn.preset("default")
    encoding = config.encoding(gnnattn.Signature.from_domain(task.domain, [task.problem]))
    packer = CompiledPacker(config, encoding)
    query = backend.Query([task.initial_state] * 2, [task.actions(task.initial_state)] * 2, 1)
    encoded = packer.encoded(TaskEncoder(packer.architecture, task, Encoder(encoding, task.instance)), query)
    needed = encoded.demands.sum(axis=0)
    assert packer.pack([(encoded, slice(2))], Layout.holding(encoding, needed)).mask.all()
    for short in (0, 1, 3, 4, 5):
        with pytest.raises(ValueError, match="do not fit"):
            packer.pack([(encoded, slice(2))], Layout.holding(encoding, needed - (np.arange(len(needed)) == short)))
