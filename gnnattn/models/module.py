"""The network as a Flax module."""

from __future__ import annotations

import functools

import flax.linen as nn
import jax

from gnnattn.data import batch as batch_lib
from gnnattn.data import magnitudes
from gnnattn.data.batch import Batch
from gnnattn.data.signature import Signature
from gnnattn.models import exporting, network, processors  # noqa: F401  `exporting` registers types.
from gnnattn.models.config import Config
from gnnattn.models.stacking import Spec
from gnnattn.models.weights import Params
from gnnattn.runtime.errors import InputError


def _draw(spec: Spec, key: jax.Array) -> jax.Array:
    return spec.mean + spec.std * jax.random.normal(key, spec.shape)


def _as_seen_by(params: Params, config: Config, batch: Batch) -> Batch:
    """A trained model has weights only for the goals and numbers of its training problems, and sees no others."""
    wider = batch.layout.encoding
    signature = wider.signature
    lacking = {
        step for name in network.parameter_specs(config, signature) if name not in params for step in name.split("/")
    }
    goals, negative_goals = (
        [name for name in names if lacking.isdisjoint(wider.goal_relations(name, negative=negative))]
        for names, negative in ((signature.goals, False), (signature.negative_goals, True))
    )
    numbers = [name for name in signature.numbers if name not in lacking]
    sees_costs = all(
        len(params.get(f"action/schema:{action.name}/numbers", ())) > magnitudes.FEATURES * action.margins
        for action in signature.actions
    )
    signature = signature.with_numbers(numbers, signature.cost_functions if sees_costs else ())
    encoding = config.encoding(signature.with_goals(goals, negative_goals))
    if name := network.first_misfit(config, encoding.signature, params):
        raise InputError(f"the parameter {name} does not suit this batch; make that with make_batch(model, states)")
    return batch if encoding == wider else batch_lib.narrowed(batch, encoding)


class Network(nn.Module):
    """`forward` as a Linen module. Its `params` collection is the same flat mapping as `Model.params`.

    A model with noise takes it as an argument, or draws it from the `noise` RNG stream.
    """

    config: Config

    @nn.compact
    def __call__(
        self,
        batch: Batch,
        noise: jax.Array | None = None,
        *,
        rounds: jax.Array | None = None,
        warm_up: jax.Array | None = None,
    ) -> network.Outputs:
        """The values, the outputs of the model's other heads, and the objects' last `embeddings`.

        Args:
          batch: from `make_batch`, `labelled_batches` or `Env.observe`.
          noise: [objects + 1, width // 2], in place of a draw.
          rounds: a number of rounds in place of the model's own, such as `env.rounds[task]`. It has no gradient.
          warm_up: a number of extra rounds, which run first and which the gradient does not pass through.
        """
        if not self.is_mutable_collection("params"):
            batch = _as_seen_by(self.variables.get("params", {}), self.config, batch)
        params = self._parameters(batch.layout.encoding.signature)
        if self.config.noise and noise is None:
            noise = network.draw_noise(self.config, self.make_rng("noise"), batch)
        return network.forward(self.config, params, batch, noise, rounds=rounds, warm_up=warm_up)

    @nn.nowrap
    def _parameters(self, signature: Signature) -> Params:
        specs = network.parameter_specs(self.config, signature)
        lacking = [name for name in specs if not self.has_variable("params", name)]
        drawn = {}
        if lacking and self.config.has_module:
            drawn = processors.initial_parameters(self.config, signature, self.make_rng("params"))
        for name in lacking:
            if name in drawn:
                self.put_variable("params", name, drawn[name])
            else:
                self.param(name, functools.partial(_draw, specs[name]))
        return {name: self.get_variable("params", name) for name in specs}
