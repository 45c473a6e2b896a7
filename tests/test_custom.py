"""The examples in docs/models.md, and the message and aggregation functions that it defines."""

import contextlib
import dataclasses
import pathlib
import re

import jax
import numpy as np
import pytest
from reference import Reference
from reference_cases import assert_close, packed, random_model, tiny
from reference_worlds import random_signature, random_worlds

import gnnattn
from gnnattn.models import network
from gnnattn.models.presets import PRESETS

pytestmark = pytest.mark.usefixtures("quick_compilation")

MANUAL = (pathlib.Path(__file__).parent.parent / "docs" / "models.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def manual(tmp_path_factory, quick_compilation):
    """The names that the manual's examples define, after running them in order."""
    names = {"folder": tmp_path_factory.mktemp("manual")}
    with contextlib.chdir(names["folder"]):
        for i, block in enumerate(BLOCKS):
            exec(compile(block, f"docs/models.md, example {i + 1}", "exec"), names)
    return names


def test_the_manual_names_every_setting_preset_and_equivalence():
    fields = dataclasses.fields(gnnattn.Config)
    names = [name for field in fields for name in (field.name, *field.metadata["choices"])]
    assert [name for name in [*names, *PRESETS, *gnnattn.equivalences.__all__] if f"`{name}`" not in MANUAL] == []


def test_the_custom_example_is_short():
    assert len(next(block for block in BLOCKS if "def gated" in block).splitlines()) < 30


class Gated(Reference):
    def message(self, p, xs, j):
        gate = 1 / (1 + np.exp(-np.concatenate(xs) @ self[f"round/message/{p}/gate"]))
        return np.split(gate, len(xs))[j] * (np.mean(xs, axis=0) + self[f"round/message/{p}/slots"][j])

    def aggregate(self, f, o, inbox):
        total = sum((message.vector for message in inbox), np.zeros(self.k))
        return total / np.sqrt(max(len(inbox), 1)) @ self["round/aggregation/mix"]


def test_custom_functions_compute_what_they_say_and_get_gradients(manual):
    rng = np.random.default_rng(0)
    signature = random_signature(rng, arities=(0, 2, 3))
    config = tiny(message=manual["gated"], aggregation=manual["root_sum"], unary="features", noise=False)
    model, worlds = random_model(config.replace(shared_rounds=False), signature), random_worlds(rng, signature)
    batch = packed(model, worlds[1:], layout=packed(model, worlds)[0].layout)[0]

    def total(params):
        values = network.forward(model.config, params, batch).values[:3]
        return values.sum(), values

    gradient, values = jax.device_get(jax.jit(jax.grad(total, has_aux=True))(model.params))
    assert_close(values, [Gated(model, world).run().value for world in worlds[1:]])
    assert all(np.isfinite(value).all() for value in gradient.values())
    for name in ("round/aggregation/mix", f"round/message/state:{signature.goals[0]}/gate"):
        assert np.abs(gradient[name]).max(axis=(1, 2)).all()


def test_loading_needs_the_functions_again(manual):
    path = manual["folder"] / "gated.safetensors"
    assert gnnattn.load_model(path, custom=[manual["root_sum"], manual["gated"]]).config == manual["config"]
    with pytest.raises(gnnattn.InputError, match=r"own aggregation function.*custom=\[root_sum\]"):
        gnnattn.load_model(path, custom=[manual["gated"]])


@pytest.mark.parametrize(
    "change",
    [
        {"message": lambda param, x: x[0]},
        {"message": lambda param, x: x.T},
        {"aggregation": lambda param, m, r, f: f[1:]},
        {"update": lambda param, f, g: f[1:]},
        {"readout": lambda param, f, states, count: f[:count]},
    ],
    ids=["one message", "transposed", "aggregation", "update", "readout"],
)
def test_a_function_with_the_wrong_shape_is_named(change):
    with pytest.raises(gnnattn.InputError, match=f"{next(iter(change))} function.*shape"):
        gnnattn.Model.initial(tiny(**change), gnnattn.Signature.of({"edge": 2}))
