"""The training step: one jitted function with no round trip to the host."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gnnattn.data.batch import Batch
from gnnattn.data.examples import Targets
from gnnattn.data.signature import Signature
from gnnattn.models import network
from gnnattn.models.config import Config
from gnnattn.models.module import Network
from gnnattn.models.weights import Params
from gnnattn.ops import compiling
from gnnattn.training import objective as objective_lib
from gnnattn.training.objective import Objective

_WARM_UP_SHARE = 0.02
_FINAL_RATE = 0.02


def schedule(peak: float, progress: float) -> np.float32:
    """The learning rate: a short linear warm-up, then cosine decay, as `progress` goes from 0 to 1.

    It is an input of the step, so that runs with different rates share one compilation.
    """
    decay = _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
    return np.float32(peak * decay * min(1, 0.1 + progress / _WARM_UP_SHARE))


class TrainState(NamedTuple):
    """All parameters as one vector, and the optimiser's state for it: a few large arrays in place of hundreds."""

    weights: jax.Array
    optimiser: optax.OptState


@dataclasses.dataclass(frozen=True)
class Learner:
    """Everything that is fixed when the step is compiled."""

    config: Config
    signature: Signature
    objective: Objective
    weight_decay: float = 0.01

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99), optax.add_decayed_weights(self.weight_decay)
        )

    @property
    def metric_names(self) -> tuple[str, ...]:
        return ("loss", "error", "gradient_norm", *(name for name, _ in self.objective))

    def start(self, params: Params) -> TrainState:
        """The state before the first step, on the host."""
        names = network.parameter_specs(self.config, self.signature)
        weights = np.concatenate([np.ravel(params[name]) for name in names])
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(self._optimiser.init, weights))
        return TrainState(weights, zeros)  # type: ignore[arg-type]

    def params(self, weights: Any) -> dict[str, Any]:
        """The vector as arrays by name, in NumPy or in JAX."""
        specs = network.parameter_specs(self.config, self.signature)
        ends = np.cumsum([math.prod(spec.shape) for spec in specs.values()])[:-1]
        parts = (np if isinstance(weights, np.ndarray) else jnp).split(weights, ends)
        return {name: part.reshape(spec.shape) for (name, spec), part in zip(specs.items(), parts)}

    def loss(
        self, weights: jax.Array, batch: Batch, targets: Targets, seed: jax.Array
    ) -> tuple[jax.Array, dict[str, jax.Array]]:
        """The mean loss over the real examples of all the stacked batches, however unevenly they are padded."""
        variables = {"params": self.params(weights)}
        warm_up = self._warm_up(seed) if self.config.max_rounds > self.config.rounds else None

        def one(batch: Batch, targets: Targets, shard: jax.Array) -> dict[str, jax.Array]:
            noise = None
            if self.config.noise:
                noise = network.draw_noise(self.config, jax.random.fold_in(jax.random.key(seed), shard), batch)
            outputs: Any = Network(self.config).apply(variables, batch, noise, warm_up=warm_up)
            return objective_lib.totals(self.objective, batch, outputs, targets)

        inputs = batch, targets, jnp.arange(len(targets.values))
        if len(targets.values) == 1:  # XLA's batched scatters and products are slower, even for a batch of one.
            sums = one(*jax.tree.map(lambda x: x[0], inputs))
        else:
            sums = jax.tree.map(jnp.sum, jax.vmap(one)(*inputs))
        means = {name: sums[name] / jnp.maximum(sums["examples"], 1) for name, _ in self.objective}
        loss = sum((weight * means[name] for name, weight in self.objective), jnp.zeros(()))
        return loss, {**means, "loss": loss, "error": sums["error"] / jnp.maximum(sums["alive"], 1)}

    def _warm_up(self, seed: jax.Array) -> jax.Array:
        """On one step in three, a log-uniform number of extra rounds, which run first and without a gradient.

        The network thus learns to keep or improve its answer when it is run for longer.
        """
        extra = (1 + self.config.max_rounds - self.config.rounds) ** ((seed // 3 % 1024) / 1024)
        return jnp.where(seed % 3 == 0, extra, 0).astype(jnp.int32)

    @compiling.jit(static_argnums=0, donate_argnums=1)
    def step(
        self, state: TrainState, batch: Batch, targets: Targets, seed: jax.Array, rate: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        """One update. `state` is donated. Returns the new state and a vector in the order of `metric_names`."""
        gradient, metrics = jax.grad(self.loss, has_aux=True)(state.weights, batch, targets, seed)
        direction, optimiser = self._optimiser.update(gradient, state.optimiser, state.weights)
        metrics["gradient_norm"] = jnp.linalg.norm(gradient)
        weights = state.weights - rate * direction  # type: ignore[operator]
        return TrainState(weights, optimiser), jnp.stack([metrics[name] for name in self.metric_names])
