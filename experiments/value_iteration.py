"""Trains a value head by approximate value iteration, all on the device and with no teacher. Copy it and change it.

usage: gnnattn value_iteration --domain=D --problems=P --output=model.safetensors

Actors follow V through `make_env`'s environment. Each state that they meet is stored with the target
min (cost + V(successor)), and V is fitted to a replay of the latest (Agostinelli et al. 2019). With several seeds,
each one's number goes before the suffix of --output.

The defaults were developed on Blocks and Gripper, with generated tasks of the sizes of KR 2022's tests.
"""

from __future__ import annotations

import dataclasses
import functools
import pathlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import flags
from jax.flatten_util import ravel_pytree

import gnnattn
from gnnattn.experiments import common_flags, program
from gnnattn.models import kernel, network
from gnnattn.runtime import options, outputs
from gnnattn.runtime.options import option

FLAGS = flags.FLAGS
VALUE_HEAD_ONLY = {"action_head": False, "dead_end_head": False, "focus": False, "noise": False}


@dataclasses.dataclass(frozen=True)
class Settings:
    """Actors, batches and the replay are those of each device."""

    epochs: int = option(10, "Calls of the device, each followed by a line of metrics.", least=1)
    iterations: int = option(40, "Turns of acting and then learning, in an epoch.", least=1)
    actors: int = option(32, "Episodes that run side by side.", least=1)
    horizon: int = option(8, "Their steps in an iteration.", least=1)
    updates: int = option(32, "Steps of the optimiser in an iteration.", least=1)
    batch_size: int = option(64, "States in each of those.", least=1)
    replay: int = option(8, "For how many iterations a state is kept.", least=1)
    learning_rate: float = option(2e-3, "Adam's peak rate, which decays as a cosine.", least=0)
    exploration: float = option(0.1, "The share of random actions.", least=0)
    walk: int = option(60, "The longest random walk to a start, and from there to a goal.", least=0)
    episode_steps: int = option(20, "After how many steps an episode is given up.", least=1)
    dead_end_cost: float = option(100.0, "The value of a dead end, and the largest target.", least=0)

    def __post_init__(self) -> None:
        options.check(self)


class Example(NamedTuple):
    state: gnnattn.EnvState
    target: jax.Array


class Carry(NamedTuple):
    """What one seed has on one device."""

    key: jax.Array
    iteration: jax.Array
    weights: jax.Array
    optimizer: optax.OptState
    actors: gnnattn.EnvState
    replay: Example  # [replay, horizon · actors]


def pick(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)


def flat(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), tree)


def make_learner(env: gnnattn.Env, forward: Callable[..., network.Outputs], rounds: int, s: Settings) -> tuple:
    """The functions that start a `Carry`, and that take it through an epoch. `rounds` is the most to warm up for."""
    total = s.epochs * s.iterations * s.updates
    schedule = optax.warmup_cosine_decay_schedule(0.0, s.learning_rate, total // 50, total + 1)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule, b2=0.99))

    def new_episode(key: jax.Array) -> gnnattn.EnvState:
        """From the end of a random walk, to the task's goal or the end of another walk, or to a part of either."""
        keys = jax.random.split(key, 7)
        there, further = (s.walk * jax.random.uniform(keys[0], (2,)) ** 2).round().astype(int)
        state = env.init(keys[1], jax.random.randint(keys[2], (), 0, env.num_tasks), walk=there)
        relabel, shorten, share = jax.random.uniform(keys[3], (3,))
        state = jax.lax.cond(
            relabel < 0.4, lambda: env.relabel(state, env.walk(keys[4], state, further)), lambda: state
        )
        return jax.lax.cond(shorten < 0.3, lambda: env.subgoal(keys[5], state, share), lambda: state)

    def new_episodes(key: jax.Array) -> gnnattn.EnvState:
        return jax.vmap(new_episode)(jax.random.split(key, s.actors))

    def act(weights: jax.Array, starts: gnnattn.EnvState, states: gnnattn.EnvState, key: jax.Array) -> tuple:
        _, mask, children = jax.vmap(env.successors)(states)
        open_ended = (mask & ~children.terminated).ravel()
        values = forward(weights, env.observe(flat(children), open_ended)).values[jnp.cumsum(open_ended) - 1]
        values = jnp.where(children.terminated, s.dead_end_cost * ~children.solved, values.reshape(mask.shape))
        costs = jnp.where(mask, jnp.maximum(values, 0) - children.rewards[..., 0], jnp.inf)
        targets = jnp.where(states.solved, 0, jnp.minimum(costs.min(axis=1), s.dead_end_cost))

        keys = jax.random.split(key, 3)
        explores = jax.random.bernoulli(keys[0], s.exploration, (s.actors,))
        choices = jnp.where(explores, jax.random.categorical(keys[1], jnp.log(mask * 1.0)), costs.argmin(axis=1))
        moved = pick(children, (jnp.arange(s.actors), choices))
        fresh = pick(starts, jax.random.permutation(keys[2], s.actors))
        ended = states.terminated | (states.step_count >= s.episode_steps)
        following = jax.tree.map(functools.partial(jax.vmap(jnp.where), ended), fresh, moved)
        return following, (Example(states, targets), ended)

    def loss_of(weights: jax.Array, examples: Example, warm_up: jax.Array) -> jax.Array:
        values = forward(weights, env.observe(examples.state), warm_up=warm_up if rounds else None).values
        return optax.l2_loss(values, examples.target).mean()

    def update(run: Carry, key: jax.Array) -> tuple[Carry, jax.Array]:
        """Extra rounds at random keep V steady under the many rounds that a large task gets."""
        keys = jax.random.split(key, 3)
        stored = jnp.minimum(run.iteration + 1, s.replay) * s.horizon * s.actors
        examples = pick(flat(run.replay), jax.random.randint(keys[0], (s.batch_size,), 0, stored))
        warm_up = jax.random.bernoulli(keys[1]) * jax.random.randint(keys[2], (), 0, rounds + 1)
        loss, gradient = jax.lax.pmean(jax.value_and_grad(loss_of)(run.weights, examples, warm_up), "devices")
        changes, moments = optimizer.update(gradient, run.optimizer)
        return run._replace(weights=run.weights + changes, optimizer=moments), loss

    def iterate(run: Carry, _: None) -> tuple[Carry, dict[str, jax.Array]]:
        key, *keys = jax.random.split(run.key, 4)
        step: Callable[..., tuple[Any, Any]] = functools.partial(act, run.weights, new_episodes(keys[0]))
        actors, (met, ended) = jax.lax.scan(step, run.actors, jax.random.split(keys[1], s.horizon))
        replay = jax.tree.map(lambda old, new: old.at[run.iteration % s.replay].set(new), run.replay, flat(met))
        run, losses = jax.lax.scan(update, run._replace(replay=replay), jax.random.split(keys[2], s.updates))
        seen = {"loss": losses, "target": met.target, "ended": ended}
        seen |= {"solved": met.state.solved, "overflow": met.state.overflow}
        return run._replace(key=key, iteration=run.iteration + 1, actors=actors), jax.tree.map(jnp.mean, seen)

    def start(key: jax.Array, weights: jax.Array) -> Carry:
        key = jax.random.fold_in(key, jax.lax.axis_index("devices"))
        actors = jax.vmap(env.init, (None, 0))(key, jnp.arange(s.actors) % env.num_tasks)
        shape = s.replay, s.horizon * s.actors
        replay = jax.tree.map(lambda x: jnp.zeros((*shape, *x.shape[1:]), x.dtype), Example(actors, weights))
        return Carry(key, jnp.int32(0), weights, optimizer.init(weights), actors, replay)

    def epoch(run: Carry) -> tuple[Carry, dict[str, jax.Array]]:
        return jax.lax.scan(iterate, run, length=s.iterations)

    return start, epoch


def on_every_device(function: Callable) -> Callable:
    """Its arguments and results get the leading axes [devices, seeds]."""
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()), "devices")
    spec = jax.sharding.PartitionSpec("devices")
    # Unchecked, a gradient stays that of its own device, so its `pmean` is that of the whole batch.
    return jax.jit(
        jax.shard_map(jax.vmap(jax.vmap(function)), mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    )


def train(
    tasks: Sequence[gnnattn.Task], config: gnnattn.Config, settings: Settings, seeds: Sequence[int], backend: str
) -> list[gnnattn.Model]:
    """A model for each seed."""
    env = gnnattn.make_env(tasks, config)
    models = [gnnattn.Model.initial(config, env.signature, seed) for seed in seeds]
    weights = np.stack([ravel_pytree(model.params)[0] for model in models])
    unravel = ravel_pytree(models[0].params)[1]

    def in_jax(weights: jax.Array, batch: Any, **keywords: Any) -> network.Outputs:
        return network.forward(config, unravel(weights), batch, **keywords)

    forward = functools.partial(kernel.forward, config) if kernel.can_train(config, backend) else in_jax
    warm_up = min(max(config.max_rounds - config.rounds, 0), 2 * config.rounds)
    start, epoch = map(on_every_device, make_learner(env, forward, warm_up, settings))

    inputs = jax.vmap(jax.random.key)(jnp.array(seeds)), jnp.array(weights)
    run = start(*(jnp.broadcast_to(x, (jax.local_device_count(), *x.shape)) for x in inputs))
    for number in range(1, settings.epochs + 1):
        run, metrics = epoch(run)
        mean = {name: float(np.mean(values)) for name, values in metrics.items()}
        line = f"epoch {number}: loss {mean['loss']:.3f}, mean target {mean['target']:.1f}"
        line += f", {mean['solved'] / max(mean['ended'], 1e-9):.0%} of episodes solved"
        print(line + f", {mean['overflow']:.2%} of states overflow" * (mean["overflow"] > 0), flush=True)
        if not np.isfinite(mean["loss"]):
            raise gnnattn.TrainingStopped("the loss is not finite; lower --learning_rate", 1)
    trained = (jax.device_get(unravel(own)) for own in np.asarray(run.weights)[0])
    return [dataclasses.replace(model, params=params, search="greedy") for model, params in zip(models, trained)]


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    settings = Settings(**common_flags.given(Settings))
    seeds = range(FLAGS.seed, FLAGS.seed + FLAGS.seeds)
    config = gnnattn.preset(FLAGS.preset, **common_flags.given(gnnattn.Config, skip=VALUE_HEAD_ONLY), **VALUE_HEAD_ONLY)
    problems = gnnattn.pddl.find_problems(FLAGS.problems)
    output = pathlib.Path(FLAGS.output)
    paths = [output.with_stem(f"{output.stem}-{seed}") if len(seeds) > 1 else output for seed in seeds]
    for path in paths:
        outputs.check(path, FLAGS.domain, *problems, *program.own_files())
    tasks = [gnnattn.load_task(FLAGS.domain, problem) for problem in problems]
    for path, model in zip(paths, train(tasks, config, settings, seeds, FLAGS.backend)):
        model.save(path)
        print(f"wrote {path}")


if __name__ == "__main__":
    common_flags.define_required(domain=common_flags.DOMAIN, problems=common_flags.PROBLEMS, output="The model file.")
    flags.DEFINE_integer("seed", 0, "The first seed.", lower_bound=0, upper_bound=2**30)
    flags.DEFINE_integer("seeds", 1, "How many models to train side by side.", lower_bound=1)
    flags.DEFINE_enum("preset", "default", list(gnnattn.PRESETS), "The model, with its value head only.")
    common_flags.define_fields(Settings)
    common_flags.define_fields(gnnattn.Config, defaults=False, skip=VALUE_HEAD_ONLY)
    common_flags.define_backend()
    program.run(main)
