"""Whether an installation is sound: what it has, and a training step on the device against one on the CPU."""

from __future__ import annotations

import functools
import importlib.metadata
import platform
import statistics
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnnattn import __version__, generators, native, pddl
from gnnattn.planning import downward
from gnnattn.runtime import accelerators
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workers import ON_CPU, Worker, WorkerFailed

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_PLUGINS = ("jax-cuda", "jax_cuda", "jax-rocm", "jax_rocm")  # JAX refuses one of another version than jaxlib's.
_SLOW_ON_GPUS = ("0.10.2", "0.11.0")  # The `cuda` extra excludes them.
_AGREEMENT = 1e-3  # Of the gradient's norm. TF32 or bfloat16 products would exceed it.
_TIMED_CALLS = 5
_EPISODE_STEPS = 40
_SECONDS = 600.0


class Finding(NamedTuple):
    topic: str
    text: str
    fault: bool = False


class Step(NamedTuple):
    place: str
    loss: float
    gradient: np.ndarray
    milliseconds: float


def report() -> int:
    """Prints the findings, and returns how many are faults."""
    faults = 0
    for topic, text, fault in examine():
        print(f"{topic:9} {'FAULT: ' * fault}{text}", flush=True)
        faults += fault
    print("something is wrong: see FAULT above" if faults else "all is well")
    return faults


def examine() -> Iterator[Finding]:
    """JAX runs in workers, so that one which cannot start is a finding and not a crash."""
    yield Finding("gnnattn", f"{__version__}, on Python {platform.python_version()}, {platform.platform()}")
    yield from _versions()
    module = native.load("_network") if native.load("_engine") else None
    missing = "JAX and Python only, so there are no searches on relaxed plans; install again with a C++17 compiler"
    yield Finding("back end", f"compiled, with {module.INSTRUCTION_SETS[0]}" if module else missing)
    yield _planner()
    try:
        with Worker(accelerators.for_one_worker()) as device, Worker(ON_CPU) as cpu:
            yield Finding("devices", device.call(_devices, seconds=_SECONDS))
            reference = cpu.call(functools.partial(_step, "jax"), seconds=_SECONDS)
            yield compared(reference, reference)
            if (own := device.call(functools.partial(_step, "auto"), seconds=_SECONDS)).place != reference.place:
                yield compared(own, reference)
            if module:
                yield device.call(_episode, seconds=_SECONDS)
    except (WorkerFailed, InputError) as failure:
        yield Finding("JAX", f"does not run: {failure}", fault=True)


def _versions() -> Iterator[Finding]:
    installed = {(one.name or "").lower(): one.version for one in importlib.metadata.distributions()}
    version = {name.replace("_", "-"): number for name, number in installed.items()}
    yield Finding("packages", ", ".join(f"{name} {version.get(name, 'missing')}" for name in _PACKAGES))
    for name in sorted(name for name in installed if name.startswith(_PLUGINS)):
        if fault := installed[name] != version.get("jaxlib"):
            yield Finding("plugin", f"{name} is {installed[name]}, and must have the version of jaxlib", fault)
        elif installed[name] in _SLOW_ON_GPUS:
            text = f"{name} is {installed[name]}, whose scatter-add is very slow; install the `cuda` extra again"
            yield Finding("plugin", text, fault=True)
        else:
            yield Finding("plugin", f"{name} {installed[name]}")


def _planner() -> Finding:
    if not downward.driver():
        return Finding("planner", f"none; for more labels: {sys.executable} -m pip install up-fast-downward")
    outcome = downward.find_plan(*_problem(), max_evaluations=10_000)
    if outcome.plan is None:
        return Finding("planner", f"Fast Downward is installed, but fails: {outcome.detail}", fault=True)
    return Finding("planner", "Fast Downward, which solved a problem")


def _problem() -> tuple[pddl.Domain, pddl.Problem]:
    domain = pddl.parse_domain(generators.domain_text("blocks"), "blocks")
    return domain, pddl.parse_problem(generators.problem_text("blocks", 5, 0), domain, "blocks")


def compared(step: Step, reference: Step) -> Finding:
    """A step's time, and a fault if its loss or gradient is not that of the reference."""
    error = np.linalg.norm(step.gradient - reference.gradient) / np.linalg.norm(reference.gradient)
    error = np.maximum(error, abs(step.loss / reference.loss - 1))
    text = f"{step.milliseconds:.2f} ms on {step.place}"
    text += "" if step is reference else f"; its loss and gradient are within {error:.0e} of those on {reference.place}"
    return Finding("step", text, fault=not error <= _AGREEMENT)


def _devices() -> str:
    import jax

    importlib.import_module("flax.linen")  # It fails beside a JAX that is much newer.

    return f"{jax.device_count()} of {jax.devices()[0].device_kind} ({jax.default_backend()})"


def _episode() -> Finding:
    """A random walk in the environment on the device, against the compiled engine and network."""
    import jax

    from gnnattn.data.state import State
    from gnnattn.env.making import make_env
    from gnnattn.env.state import EnvState
    from gnnattn.inference.predictor import predict
    from gnnattn.models import network
    from gnnattn.models.model import Model
    from gnnattn.models.presets import preset
    from gnnattn.planning.task import Task

    task = Task(*_problem())
    config = preset("default", rounds=2, max_rounds=0, focus=False)
    env = make_env(task, config)
    model = Model.initial(config, env.signature)

    def step(state: EnvState, key: jax.Array) -> tuple[EnvState, tuple]:
        action = env.random_action(key, state)
        value = network.forward(config, model.params, env.observe(state)).values
        return env.step(state.replace(terminated=False), action), (action, state.legal_action_mask.sum(), value[0])

    keys = jax.random.split(jax.random.key(0), _EPISODE_STEPS)
    actions, counts, values = jax.device_get(jax.jit(lambda: jax.lax.scan(step, env.init(keys[0]), keys)[1])())
    states = [task.initial_state]
    for action, count in zip(actions, counts):
        legal = {str(task.step(own)): own for own in task.actions(states[-1])}
        if len(legal) != count or env.action_name(0, action) not in legal:
            return Finding("episode", f"the environment's legal actions are wrong at step {len(states)}", fault=True)
        states.append(task.apply(states[-1], legal[env.action_name(0, action)]))
    hosts = predict(model, [State.from_task(task, state) for state in states[:-1]], backend="native")
    error = np.abs(values - hosts.values).max() / np.abs(hosts.values).max()
    text = f"the environment has the host's actions, and its V to {error:.0e}"
    return Finding("episode", text, fault=not error <= _AGREEMENT)


def _step(backend: str) -> Step:
    """The `default` preset's, as `train` takes it. Adam's first mean is in proportion to the gradient."""
    import jax

    from gnnattn.data import labels
    from gnnattn.data.examples import make_examples
    from gnnattn.data.signature import Signature
    from gnnattn.experiments.benchmarking.stepping import Stepper
    from gnnattn.models.model import Model
    from gnnattn.models.presets import preset
    from gnnattn.planning import space
    from gnnattn.planning.task import Task
    from gnnattn.training import objective
    from gnnattn.training.settings import Settings

    task = Task(*_problem())
    config = preset("default")
    model = Model.initial(config, Signature.from_domain(task.domain, [task.problem]))
    states = space.expand(task, max_states=10_000)
    distances = states.distances(task.instance.goal, task.instance.negative_goal)
    labelled = labels.from_space(states, task.instance, distances, 500, np.random.default_rng(0))
    examples = make_examples(model.encoding, [labelled], successors=False, dead_ends=True)
    stepper = Stepper(model, examples, objective.parse("auto", config), Settings(backend=backend, batch_size=32))

    stretch = stepper.draw()
    one_step = stretch.schedule._replace(taken=np.int32(1))
    loss = float(stepper.take(stretch._replace(schedule=one_step))[0, 0])
    mean = np.array(stepper.learner.named_arrays(stepper.state)["adam_mean"])
    times = []
    for _ in range(_TIMED_CALLS):
        started = time.perf_counter()
        stepper.take(stepper.draw()).block_until_ready()
        times.append(1e3 * (time.perf_counter() - started) / stepper.steps_per_call)
    place = "the compiled back end" if stepper.learner.native else f"JAX's {jax.default_backend().upper()}"
    return Step(place, loss, mean, statistics.median(times))
