"""The examples in docs/flax.md, and a message and an aggregation that are plain functions."""

import contextlib
import dataclasses
import pathlib
import re

import jax
import jax.numpy as jnp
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
PAGE = (pathlib.Path(__file__).parent.parent / "docs" / "flax.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def test_the_manuals_examples_run(tmp_path):
    names = {}
    with contextlib.chdir(tmp_path):
        for i, block in enumerate(BLOCKS):
            exec(compile(block, f"docs/flax.md, example {i + 1}", "exec"), names)
    assert_close(names["values"][0], names["values"][1])


def test_the_manual_names_every_setting_preset_and_equivalence():
    fields = dataclasses.fields(gnnattn.Config)
    names = [name for field in fields for name in (field.name, *field.metadata["choices"])]
    assert [name for name in [*names, *PRESETS, *gnnattn.equivalences.__all__] if f"`{name}`" not in MANUAL] == []


def gated(param, x):
    m, k = x.shape
    gate = jax.nn.sigmoid(x.reshape(-1) @ param("gate", (m * k, m * k)))
    return gate.reshape(m, k) * (x.mean(axis=0, keepdims=True) + param("slots", (m, k)))


def root_sum(param, messages, receivers, embeddings):
    n, k = embeddings.shape
    total = jax.ops.segment_sum(messages, receivers, n)
    degree = jax.ops.segment_sum(jnp.ones((len(receivers), 1)), receivers, n)
    return total / jnp.sqrt(jnp.maximum(degree, 1)) @ param("mix", (k, k))


class Gated(Reference):
    def message(self, p, xs, j):
        gate = 1 / (1 + np.exp(-np.concatenate(xs) @ self[f"round/message/{p}/gate"]))
        return np.split(gate, len(xs))[j] * (np.mean(xs, axis=0) + self[f"round/message/{p}/slots"][j])

    def aggregate(self, f, o, inbox):
        total = sum((message.vector for message in inbox), np.zeros(self.k))
        return total / np.sqrt(max(len(inbox), 1)) @ self["round/aggregation/mix"]


def test_custom_functions_compute_what_they_say_and_get_gradients():
    rng = np.random.default_rng(0)
    signature = random_signature(rng, arities=(0, 2, 3))
    config = tiny(message=gated, aggregation=root_sum, unary="features", noise=False)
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


def test_loading_needs_the_functions_again(tmp_path):
    config, path = tiny(message=gated, aggregation=root_sum), tmp_path / "gated.safetensors"
    gnnattn.Model.initial(config, gnnattn.Signature.of({"edge": 2})).save(path)
    assert gnnattn.load_model(path, custom=[root_sum, gated]).config == config
    with pytest.raises(gnnattn.InputError, match=r"own aggregation function.*custom=\[root_sum\]"):
        gnnattn.load_model(path, custom=[gated])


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
