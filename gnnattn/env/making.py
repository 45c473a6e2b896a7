"""Compiling tasks into an environment."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.encoder import Encoder
from gnnattn.data.encoding import Encoding, work
from gnnattn.data.signature import Signature
from gnnattn.env import capacities, tables
from gnnattn.env.environment import Env
from gnnattn.env.grounding import Grounding
from gnnattn.env.observation import Room
from gnnattn.env.view import View, make_view
from gnnattn.inference import backend, depth
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.pddl import rationals
from gnnattn.pddl.rationals import Number
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError

MAX_INSTANCES = 200_000
ROOM = 1.5


class _Compiled(NamedTuple):
    tables: tables.Tables
    view: View
    capacities: capacities.Capacities
    names: np.ndarray
    rounds: np.int32


def make_env(
    tasks: Task | Iterable[Task],
    model: Model | Config,
    *,
    max_steps: int | None = None,
    max_instances: int = MAX_INSTANCES,
    room: float = ROOM,
) -> Env:
    """Grounds tasks into arrays, padded to the largest, so that one compilation serves them all.

    Args:
      tasks: one or more, of one domain.
      model: decides what `observe` gives. With a configuration, the weights are for `env.signature`.
      max_steps: after how many an episode is truncated; by default never.
      max_instances: the most ground actions, conditional effects and rules that a task may have.
      room: an observation holds this many times the atoms and actions that a random walk meets in one state. With
        `math.inf` it holds all that there can be.
    """
    tasks = [tasks] if isinstance(tasks, Task) else list(tasks)
    _check_arguments(tasks, max_steps, max_instances, room)
    config, encoding = _encoding(tasks, model)
    compiled = tables.stack([_compile(task, config, encoding, max_instances, room) for task in tasks])
    objects = int(compiled.view.objects.max())
    rows = compiled.capacities.rows.max(axis=0)
    env = Env(
        tables=compiled.tables,
        views=compiled.view,
        capacities=rows.astype(np.int32),
        names=compiled.names,
        rounds=compiled.rounds,
        room=Room(encoding=encoding, objects=objects, rows=tuple(rows.tolist())),
        branching=int(np.max(compiled.capacities.branching)),
        max_steps=max_steps,
    )
    return jax.device_put(env)


def _check_arguments(tasks: list[Task], max_steps: int | None, max_instances: int, room: float) -> None:
    if not tasks or not all(isinstance(task, Task) for task in tasks):
        raise InputError("tasks: expected one or more results of load_task")
    for name, count in (("max_steps", 1 if max_steps is None else max_steps), ("max_instances", max_instances)):
        if not isinstance(count, numbers.Integral) or count < 1:
            raise InputError(f"{name}={count}: must be a whole number, at least 1")
    if not isinstance(room, numbers.Real) or not room >= 1:
        raise InputError(f"room={room}: must be at least 1")


def _encoding(tasks: list[Task], model: Model | Config) -> tuple[Config, Encoding]:
    if isinstance(model, Model):
        config = model.config
        signature = model.signature
        owner = "the model"
    elif isinstance(model, Config):
        config = model
        owner = tasks[0].source
        signature = Signature.from_domain(tasks[0].domain, [task.problem for task in tasks])
    else:
        raise InputError(f"model={model!r}: expected a model or a configuration, as from load_model or preset")
    for task in tasks:
        if difference := signature.difference(task.domain):
            raise InputError(f"{task.source}: its domain is not that of {owner} ({signature.name}): {difference}")
    if config.pairs:
        raise InputError("pairs=True: an environment cannot observe pairs, whose number differs from state to state")
    return config, config.encoding(signature)


def _compile(task: Task, config: Config, encoding: Encoding, max_instances: int, room: float) -> _Compiled:
    if task.problem.objective and not task.problem.objective.is_linear:
        raise InputError(f"{task.source}: its metric is not linear, so it is no sum of rewards; leave the :metric out")
    grounding = Grounding(task, max_instances)
    encoder = Encoder(encoding, task.instance)
    view = make_view(encoder, grounding)
    own = grounding.tables()
    _check_range(task, grounding.registers.starting_values(), np.append(own.actions.cost, own.updates.weight))
    return _Compiled(
        tables=own,
        view=view,
        capacities=capacities.estimate(encoding, task, view, len(grounding.actions), room),
        names=np.frombuffer(" ".join(task.instance.objects).encode(), np.uint8),
        rounds=np.int32(_rounds(config, task, encoder)),
    )


def _check_range(task: Task, values: list[Number], costs: np.ndarray) -> None:
    """A float must be able to stand for each number, and for a value it must have the right sign."""
    kind = jnp.finfo(jax.dtypes.canonicalize_dtype(float))
    least = float(kind.smallest_normal)
    most = float(kind.max)
    unfit = [value for value in values if value and not least <= abs(rationals.to_float(value)) < most]
    unfit += [rationals.exact(cost) for cost in costs[abs(costs) > most][:1]]
    if unfit:
        advice = "" if kind.bits == 64 else "; turn on jax_enable_x64"
        raise InputError(f"{task.source}: the number {rationals.told(unfit[0])} does not fit in {kind.dtype}{advice}")


def _rounds(config: Config, task: Task, encoder: Encoder) -> int:
    encoding = encoder.encoding
    each_round = float(backend.initial_sizes(task, encoder) @ work(encoding, config.rounds))
    quantities = [name for name, _ in encoding.valued_senders]
    return depth.rounds_for(config, task, each_round, encoding.signature.tables, quantities)
