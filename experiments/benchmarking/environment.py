"""The environment's steps a second, and how its time and memory grow. On a CPU, seconds are the process's CPU time."""

from __future__ import annotations

import functools
import pathlib
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from gnnattn import generators
from gnnattn.env.environment import Env
from gnnattn.env.making import make_env
from gnnattn.env.state import EnvState
from gnnattn.experiments.benchmarking.speed import Measure
from gnnattn.models import kernel, network, presets
from gnnattn.models.model import Model
from gnnattn.planning.task import Task, load_task
from gnnattn.runtime.errors import InputError

TASKS = (("blocks", 10), ("gripper", 20), ("visitall", 49))
GROWING = (10, 30, 100)  # Blocks.
EPISODES = 256
_STEPS = 64
_STEPS_WITH_NETWORK = 8
_PEER_STEPS = 200
_CALLS = 3
CONFIG = presets.preset("default", max_rounds=0)

Policy = Callable[[Env, jax.Array, EnvState], jax.Array]  # From a key and a stack of states to their actions.


def seconds(function: Callable[[], object]) -> float:
    clock = time.process_time if jax.default_backend() == "cpu" else time.perf_counter
    started = clock()
    jax.block_until_ready(function())
    return clock() - started


def at_random(env: Env, key: jax.Array, states: EnvState) -> jax.Array:
    return jax.vmap(env.random_action)(jax.random.split(key, len(states.task)), states)


def by_network(model: Model, backend: str) -> Policy:
    """The best-scored action."""
    if kernel.can_train(model.config, backend):
        forward = functools.partial(kernel.forward, model.config, ravel_pytree(dict(model.params))[0])
    else:
        forward = functools.partial(network.forward, model.config, model.params)
    return lambda env, _, states: env.action_scores(forward(env.observe(states)), states).argmax(axis=1)


def rollouts(policy: Policy, episodes: int, steps: int, env: Env) -> EnvState:
    """The last states. An episode that has ended starts again."""
    start = env.init(jax.random.key(0))

    def step(states: EnvState, key: jax.Array) -> tuple[EnvState, None]:
        states = jax.vmap(env.step)(states, policy(env, key, states))
        restart = jax.vmap(lambda state: jax.tree.map(functools.partial(jnp.where, state.terminated), start, state))
        return restart(states), None

    states = jax.tree.map(lambda x: jnp.broadcast_to(x, (episodes, *x.shape)), start)
    return jax.lax.scan(step, states, jax.random.split(jax.random.key(0), steps))[0]


def steps_a_second(env: Env, policy: Policy, episodes: int, steps: int) -> tuple[float, Any]:
    """And the compiled program."""
    program = jax.jit(functools.partial(rollouts, policy, episodes, steps)).lower(env).compile()
    jax.block_until_ready(program(env))
    return episodes * steps / statistics.median(seconds(lambda: program(env)) for _ in range(_CALLS)), program


def speeds(name: str, task: Task, episodes: int, backend: str) -> Iterator[Measure]:
    """With random actions, and with those of the `default` model at its own number of rounds."""
    env = make_env(task, CONFIG)
    yield Measure(f"{name}_random", steps_a_second(env, at_random, episodes, _STEPS)[0], "steps/s")
    policy = by_network(Model.initial(CONFIG, env.signature), backend)
    yield Measure(f"{name}_network", steps_a_second(env, policy, episodes, _STEPS_WITH_NETWORK)[0], "steps/s")


def measure_all(backend: str, pddlgym: str | None) -> Iterator[Measure]:
    """`pddlgym` is a Python that has that library."""
    with tempfile.TemporaryDirectory() as folder:
        for family, size in TASKS:
            domain, problem = _written(pathlib.Path(folder), family, size)
            if pddlgym:
                yield Measure(f"{family}_{size}_pddlgym", _peer(pddlgym, domain, problem.parent), "steps/s")
            yield from speeds(f"{family}_{size}", load_task(domain, problem), EPISODES, backend)
        for size in GROWING:
            yield from _growth(f"growth_blocks_{size}", load_task(*_written(pathlib.Path(folder), "blocks", size)))


def _written(folder: pathlib.Path, family: str, size: int) -> tuple[pathlib.Path, pathlib.Path]:
    """The domain, and the problem in a folder of its own."""
    domain = folder / f"{family}.pddl"
    problem = folder / f"{family}-{size}" / "problem.pddl"
    problem.parent.mkdir(exist_ok=True)
    # PDDLGym needs a type after each variable.
    domain.write_text(re.sub(r"(\?\w+)(?=(?: \?\w+)+( - \w+))", r"\1\2", generators.domain_text(family)))
    problem.write_text(generators.problem_text(family, size, 0))
    return domain, problem


def _peer(python: str, domain: pathlib.Path, problems: pathlib.Path) -> float:
    script = pathlib.Path(__file__).with_name("gym_peer.py")
    done = subprocess.run([python, "-I", script, domain, problems, str(_PEER_STEPS)], capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"pddlgym={python}: PDDLGym failed there: {done.stderr.strip().rpartition(chr(10))[2]}")
    return float(done.stdout.split()[-1])


def _growth(name: str, task: Task) -> Iterator[Measure]:
    env = make_env(task, CONFIG)
    rate, program = steps_a_second(env, at_random, EPISODES, _STEPS // 4)
    memory = program.memory_analysis()
    yield Measure(f"{name}_actions", env.num_actions, "actions")
    yield Measure(f"{name}_make_env", 1e3 * seconds(lambda: make_env(task, CONFIG)), "ms")
    yield Measure(f"{name}_step", 1e6 / rate, "us")
    yield Measure(f"{name}_tables", sum(x.nbytes for x in jax.tree.leaves(env)) / 1e3, "kB")
    yield Measure(f"{name}_episode", (memory.temp_size_in_bytes + memory.output_size_in_bytes) / EPISODES / 1e3, "kB")
