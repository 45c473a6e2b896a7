"""The models of release 0.1.0 compute what `fixtures/record.py` recorded there."""

import json
import pathlib

import numpy as np
import pytest
from fixtures import record

import gnnattn

pytestmark = pytest.mark.usefixtures("quick_compilation")

V1 = pathlib.Path(__file__).parent / "fixtures/v1"
OUTPUTS = json.loads((V1 / "presets/outputs.json").read_text())


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_stored_model_gives_the_outputs_that_it_gave(name):
    model = gnnattn.load_model(V1 / f"presets/{name}.safetensors")
    model = model.with_rounds(model.config.rounds)  # That release did not go deeper on long chains.
    np.testing.assert_allclose(record.outputs(model, record.initial_state(V1)[0]), OUTPUTS[name], rtol=1e-4, atol=1e-5)
