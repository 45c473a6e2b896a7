"""What release 0.1.0 promised, as `fixtures/record.py` recorded it there: its names, and what its models compute."""

import json
import pathlib

import numpy as np
import pytest
from fixtures import record

import gnnattn

pytestmark = pytest.mark.usefixtures("quick_compilation")

V1 = pathlib.Path(__file__).parent / "fixtures/v1"
OUTPUTS = json.loads((V1 / "presets/outputs.json").read_text())
SAME_MEANING = {("gnnattn.train", ":preset='default'"): ":preset=None"}  # None is `default`, unless there is an `init`.


def test_every_name_takes_the_arguments_that_it_took():
    now = record.surface()
    for name, before in json.loads((V1 / "surface.json").read_text()).items():
        before = [SAME_MEANING.get((name, argument), argument) for argument in before]
        positional = [argument for argument in before if not argument.startswith((":", "**"))]
        assert now[name][: len(positional)] == positional, name
        assert set(before) <= set(now[name]), name
        assert all("=" in argument or "*" in argument for argument in set(now[name]) - set(before)), name


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_stored_model_gives_the_outputs_that_it_gave(name):
    model = gnnattn.load_model(V1 / f"presets/{name}.safetensors")
    np.testing.assert_allclose(record.outputs(model, record.initial_state(V1)[0]), OUTPUTS[name], rtol=1e-4, atol=1e-5)
