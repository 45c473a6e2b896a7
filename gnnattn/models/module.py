"""The network as a Flax module."""

from __future__ import annotations

import functools

import flax.linen as nn
import jax

from gnnattn.data.batch import Batch
from gnnattn.models import network
from gnnattn.models.config import Config
from gnnattn.models.weights import Spec


def _draw(spec: Spec, key: jax.Array) -> jax.Array:
    return spec.mean + spec.std * jax.random.normal(key, spec.shape)


class Network(nn.Module):
    """`forward` as a Linen module. Its `params` collection is the same flat mapping as `Model.params`.

    A model with noise takes it as an argument, or draws it from the `noise` RNG stream.
    """

    config: Config

    @nn.compact
    def __call__(
        self, batch: Batch, noise: jax.Array | None = None, *, warm_up: jax.Array | None = None
    ) -> network.Outputs:
        specs = network.parameter_specs(self.config, batch.layout.encoding.signature)
        params = {
            name: self.get_variable("params", name)
            if self.has_variable("params", name)
            else self.param(name, functools.partial(_draw, spec))
            for name, spec in specs.items()
        }
        if self.config.noise and noise is None:
            noise = network.draw_noise(self.config, self.make_rng("noise"), batch)
        return network.forward(self.config, params, batch, noise, warm_up=warm_up)
