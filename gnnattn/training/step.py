"""The training step: one jitted function with no round trip to the host."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gnnattn.data.batch import Batch
from gnnattn.data.signature import Signature
from gnnattn.data.targets import Targets
from gnnattn.models import kernel, network
from gnnattn.models.config import Config
from gnnattn.models.weights import Params
from gnnattn.ops import compiling, soap
from gnnattn.training import objective as objective_lib
from gnnattn.training import optimizers
from gnnattn.training.objective import Objective
from gnnattn.training.settings import SOAP_EVERY

_WARM_UP_EVERY = 3  # Steps.
_WARM_UP_LEVELS = 1024
_OWN_ARRAYS = ("adam_count", "adam_mean", "adam_square", "soap_covariances", "soap_bases")


class TrainState(NamedTuple):
    """All parameters as one vector, and the optimiser's state for it: a few large arrays in place of hundreds."""

    weights: jax.Array
    average: jax.Array  # Of the weights so far. It is the model.
    optimiser: optax.OptState


class Schedule(NamedTuple):
    """Some steps in a row, in arrays that have room for a fixed number K.

    Attributes:
      seeds: [K] each one's, for its noise and its warm-up.
      numbers: [K] how many steps came before it.
      rate: the peak learning rate.
      taken: how many of the K are taken.
    """

    seeds: Any
    numbers: Any
    rate: Any
    taken: Any

    @classmethod
    def of(cls, seed: int, first: int, count: int, *, rate: float, room: int) -> Schedule:
        """`count` steps of the run with this `seed`, from the one that has `first` before it."""
        seeds = np.zeros(room, np.uint32)
        seeds[:count] = [np.random.SeedSequence([seed, first + i]).generate_state(1)[0] for i in range(count)]
        numbers = np.arange(first, first + room, dtype=np.float32)
        return cls(seeds=seeds, numbers=numbers, rate=np.float32(rate), taken=np.int32(count))


class Stretch(NamedTuple):
    """The inputs of one call of the device."""

    batches: Batch  # [shards, K, ...]
    targets: Targets  # [shards, K, ...]
    schedule: Schedule


@dataclasses.dataclass(frozen=True)
class Learner:
    """Everything that is fixed when the step is compiled.

    Attributes:
      optimizer: the user's own, which sees the parameters by name. The default one works on the one vector.
      native: whether the network is the compiled kernel.
    """

    config: Config
    signature: Signature
    objective: Objective
    weight_decay: float = 0.01
    optimizer: optax.GradientTransformation | None = None
    native: bool = False
    soap_every: int = SOAP_EVERY

    @property
    def metric_names(self) -> tuple[str, ...]:
        return ("loss", "error", "gradient_norm", *objective_lib.names(self.objective))

    def start(self, params: Params) -> TrainState:
        """The state before the first step, on the host."""
        weights = self.flat(params)
        optimizer = self.optimizer
        if optimizer is None:
            return TrainState(weights, weights, jax.device_get(jax.jit(self._default_optimizer().init)(weights)))
        arrays = jax.jit(lambda flat: optimizers.to_arrays(optimizer.init(self.params(flat))))(weights)
        return TrainState(weights, weights, jax.device_get(arrays))

    def _default_optimizer(self, rate: Any = 0.0, number: Any = 0.0) -> optax.GradientTransformation:
        shapes = [spec.shape for spec in network.parameter_specs(self.config, self.signature).values()]
        blocks = soap.blocks_of(shapes, self.config.width)
        return optimizers.default(blocks, self.soap_every, self.weight_decay, rate, number)

    def named_arrays(self, state: TrainState) -> dict[str, Any]:
        """The leaves of a state in order, under their names in a checkpoint."""
        own = jax.tree.leaves(state.optimiser)
        names = _OWN_ARRAYS[: len(own)] if self.optimizer is None else [f"optimizer_{i}" for i in range(len(own))]
        return {"weights": state.weights, "best": state.average, **dict(zip(names, own, strict=True))}

    def flat(self, params: Any) -> Any:
        """Arrays by name as one vector, in NumPy or in JAX."""
        parts = [params[name].ravel() for name in network.parameter_specs(self.config, self.signature)]
        return (np if isinstance(parts[0], np.ndarray) else jnp).concatenate(parts)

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
        warm_up = self._warm_up(seed) if self.config.max_rounds > self.config.rounds else None

        def one(batch: Batch, targets: Targets, shard: jax.Array) -> dict[str, jax.Array]:
            noise = None
            if self.config.noise:
                noise = network.draw_noise(self.config, jax.random.fold_in(jax.random.key(seed), shard), batch)
            if self.native:
                outputs = kernel.forward(self.config, weights, batch, noise, warm_up=warm_up)
            else:
                stacked = network.stacker(self.config, self.signature).from_vector(weights)
                outputs = network.forward(self.config, stacked, batch, noise, warm_up=warm_up)
            return objective_lib.totals(self.objective, batch, outputs, targets)

        inputs = batch, targets, jnp.arange(len(targets.values))
        if len(targets.values) == 1:  # XLA's batched scatters and products are slower, even for a batch of one.
            sums = one(*jax.tree.map(lambda x: x[0], inputs))
        else:
            sums = jax.tree.map(jnp.sum, jax.vmap(one)(*inputs))
        means = {name: sums[name] / jnp.maximum(sums["examples"], 1) for name in objective_lib.names(self.objective)}
        loss = sum((weight * mean for (_, weight), mean in zip(self.objective, means.values())), jnp.zeros(()))
        return loss, {**means, "loss": loss, "error": sums["error"] / jnp.maximum(sums["alive"], 1)}

    def _warm_up(self, seed: jax.Array) -> jax.Array:
        """On one step in three, a log-uniform number of extra rounds, which run first and without a gradient.

        The network thus learns to keep or improve its answer when it is run for longer.
        """
        level = seed // _WARM_UP_EVERY % _WARM_UP_LEVELS / _WARM_UP_LEVELS
        extra = (1 + self.config.max_rounds - self.config.rounds) ** level
        return jnp.where(seed % _WARM_UP_EVERY == 0, extra, 0).astype(jnp.int32)

    def _step(
        self, state: TrainState, batch: Batch, targets: Targets, seed: jax.Array, rate: jax.Array, number: jax.Array
    ) -> tuple[TrainState, jax.Array]:
        """One update. Returns the new state and a vector in the order of `metric_names`.

        The peak `rate` and the step's `number` are for the default optimiser's schedule.
        """
        gradient, metrics = jax.grad(self.loss, has_aux=True)(state.weights, batch, targets, seed)
        metrics["gradient_norm"] = jnp.linalg.norm(gradient)
        if self.optimizer is None:
            updates, optimiser = self._default_optimizer(rate, number).update(gradient, state.optimiser, state.weights)
            weights = state.weights + updates  # type: ignore[operator]
            state = TrainState(weights, optimizers.averaged(state.average, weights, number), optimiser)
        else:
            params = self.params(state.weights)
            before = optimizers.from_arrays(state.optimiser, like=self.optimizer.init(params))  # type: ignore[arg-type]

            def loss_of(params: Params) -> jax.Array:
                return self.loss(self.flat(params), batch, targets, seed)[0]

            new, after = optimizers.update(
                self.optimizer, self.params(gradient), before, params, metrics["loss"], loss_of
            )
            state = TrainState(self.flat(new), self.flat(new), optimizers.to_arrays(after))
        return state, jnp.stack([metrics[name] for name in self.metric_names])

    def _steps(self, state: TrainState, stretch: Stretch) -> tuple[TrainState, jax.Array]:
        """Returns the new state and [K, metrics], whose rows after `taken` are zero."""

        seeds, numbers, rate, taken = stretch.schedule

        def one(i: Any, carry: tuple[TrainState, jax.Array]) -> tuple[TrainState, jax.Array]:
            state, all_metrics = carry
            batch, targets = jax.tree.map(lambda x: x[:, i], (stretch.batches, stretch.targets))
            state, metrics = self._step(state, batch, targets, seeds[i], rate, numbers[i])
            return state, all_metrics.at[i].set(metrics)

        start = state, jnp.zeros((len(seeds), len(self.metric_names)))
        return one(0, start) if len(seeds) == 1 else jax.lax.fori_loop(0, taken, one, start)

    def _steps_together(
        self, states: Sequence[TrainState], stretches: Sequence[Stretch]
    ) -> list[tuple[TrainState, jax.Array]]:
        """`steps` for each of several runs."""
        stacked = jax.tree.map(lambda *xs: jnp.stack(xs), *zip(states, stretches))
        results = jax.vmap(self._steps)(*stacked)
        return [jax.tree.map(operator.itemgetter(run), results) for run in range(len(states))]

    # The states are donated.
    steps = compiling.jit(static_argnums=0, donate_argnums=1)(_steps)
    steps_together = compiling.jit(static_argnums=0, donate_argnums=1)(_steps_together)
