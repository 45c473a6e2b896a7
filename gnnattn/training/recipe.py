"""From what the user asked for to what a run does, and to what its work folder records of that."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
import optax

from gnnattn.data.signature import Signature
from gnnattn.models import kernel, presets, transfer
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.planning import downward
from gnnattn.runtime import archive, cores, migrations
from gnnattn.teaching.curriculum import Curriculum
from gnnattn.teaching.episodes import WAYS
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.teacher import SMALLER_PROBLEMS
from gnnattn.training import devices, objective, optimizers
from gnnattn.training.inputs import Inputs
from gnnattn.training.objective import Objective
from gnnattn.training.settings import DEFAULT_STEPS, SOAP_EVERY, Settings
from gnnattn.training.step import Learner

_MAX_STATES = 100_000
_MAX_STATES_WITH_ACTIONS = 20_000
_ACCELERATOR_BATCH = 256
_STEPS_PER_CALL = 25
_STEPS_PER_CALL_ON_A_CPU = 5  # A signal or a deadline waits for two calls.
_MOST_BATCH_GROWTH = 4  # One core learns from so many times the examples in about the time that a round's acting takes.
_AS_THE_RUN_BEGAN = (
    "shards",
    "batch_size",
    "practice",
    "planner",
    "max_states",
    "soap_every",
    "scale",
    "round_effort",
    "round_parts",
    "smaller_problems",
)
_log = logging.getLogger("gnnattn")


def configuration(
    preset: str | Config | None, init: Model | None, changes: Mapping[str, Any], recorded: Mapping[str, Any]
) -> Config:
    if preset is None:
        preset = init.config if init else "default"
    if isinstance(preset, Config):
        return preset.replace(**migrations.config_changes(recorded) | dict(changes))
    return presets.resumed(preset, recorded, **changes)


def resolved(
    settings: Settings, config: Config, optimizer: optax.GradientTransformation | None, recorded: Mapping[str, Any]
) -> Settings:
    """Fills in the defaults that depend on the model or the machine. A resumed run keeps those that it began with."""
    if optimizer is not None:
        optimizers.check(optimizer, settings)
    if settings.planner:
        downward.require("planner=True")
    cores_to_act_on = max(1, int(devices.gathered(cores.count()).min()) - 1)
    defaults: dict[str, Any] = {
        "scale": cores_to_act_on,
        "steps": None if settings.max_minutes else DEFAULT_STEPS,
        "shards": jax.device_count(),
        "practice": config.action_head or None,
        "batch_size": None if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH,
        "planner": False,
        "smaller_problems": SMALLER_PROBLEMS,
        "soap_every": SOAP_EVERY,
        "max_states": _MAX_STATES_WITH_ACTIONS if config.action_head else _MAX_STATES,
    }
    defaults |= {name: recorded[name] for name in _AS_THE_RUN_BEGAN if name in recorded}
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    settings = dataclasses.replace(settings, **unset).with_rounds_sized()
    devices.Placement(settings.shards or 1)  # Refuses a bad --shards before the folder is tied to it.
    return settings


def learner(
    model: Model, settings: Settings, terms: Objective, optimizer: optax.GradientTransformation | None = None
) -> Learner:
    return Learner(
        config=model.config,
        signature=model.signature,
        objective=terms,
        weight_decay=settings.weight_decay,
        optimizer=optimizer,
        native=runs_natively(model.config, settings),
        soap_every=settings.soap_every or 0,
    )


def runs_natively(config: Config, settings: Settings) -> bool:
    """Whether the step calls the compiled kernel."""
    return kernel.can_train(config, settings.backend, one_device=devices.Placement(settings.shards or 1).single)


def steps_per_call(settings: Settings, *, native: bool) -> int:
    """One step of so small a model cannot fill an accelerator. No call passes a line of metrics."""
    on_a_cpu = 1 if native else _STEPS_PER_CALL_ON_A_CPU
    usual = on_a_cpu if jax.default_backend() == "cpu" else _STEPS_PER_CALL
    return min(settings.steps_per_call or usual, settings.log_every)


def batch_growth(settings: Settings) -> int:
    """How many times the usual examples a step takes, unless `batch_size` says. More actors make more of them."""
    return min(settings.scale or 1, _MOST_BATCH_GROWTH)


def reading_seconds(settings: Settings) -> float:
    """How long one problem may take to read and to list its first actions, before it counts as too large."""
    return settings.time_limit or float(np.clip(3 * (settings.max_minutes or np.inf), 5, 60))


def first_model(config: Config, inputs: Inputs, init: Model | None, seed: int, recorded: Mapping[str, Any]) -> Model:
    """The model that training starts from."""
    goals = [problem.goals for problem in (*inputs.training, *inputs.held_out)]
    signature = Signature.from_domain(inputs.domain, goals, initial=init.signature if init else None)
    if not recorded.get("numbers", True):
        signature = signature.with_numbers((), ())
    tables = set().union(*(problem.tables for problem in inputs.training))
    if init:  # What it has seen stays as it was.
        tables = {*init.signature.tables, *tables.intersection(signature.numbers).difference(init.signature.numbers)}
    signature = dataclasses.replace(signature, tables=tuple(recorded.get("tables", sorted(tables))))
    if init is None:
        return Model.initial(config, signature, seed)
    model, fresh = transfer.carry_over(init, config, signature, seed)
    if fresh:
        _log.warning(f"--init has no weights for these, which start fresh: {', '.join(fresh)}")
    return model


def first_curriculum(problems: Sequence[Outline], smaller: int, settings: Settings) -> Curriculum:
    """That of problems from small to large, of which the first `smaller` are not given but derived."""
    sizes = [1 + sum(problem.size) for problem in problems]
    return Curriculum.first(sizes, len(WAYS), smaller, pace=settings)


def fingerprint(init: Model | None, optimizer: optax.GradientTransformation | None, model: Model) -> dict[str, Any]:
    """What a run depends on beside its files and settings."""
    weights = init and archive.checksum({name: np.asarray(value) for name, value in init.params.items()})
    fields: dict[str, Any] = {
        "init": init and f"weights with the hash {weights:08x}",
        "optimizer": optimizer and "the user's own",
    }
    fields["tables"] = list(model.signature.tables)
    fields["numbers"] = bool(model.signature.numbers)
    if optimizer is not None:
        # The traced update has every hyperparameter in it, but only the same JAX prints it in the same way.
        params = dict(model.params)
        program = jax.make_jaxpr(lambda p: optimizers.update(optimizer, p, optimizer.init(p), p, 0.0, _no_loss))(params)
        text = re.sub(r"0x[0-9a-f]+| at \S+:\d+", "", str(program))
        name = f"optimizer (as traced by JAX {jax.__version__} and optax {optax.__version__})"
        fields[name] = hashlib.sha256(text.encode()).hexdigest()[:16]
    return fields


def _no_loss(_: optax.Params) -> jax.Array:
    return jax.numpy.zeros(())


def flagfile(fields: Mapping[str, Any], config: Config) -> str:
    """The flags that repeat a run, with the plugins that it needs."""

    def text(value: Any) -> str:
        return ",".join(map(os.fspath, value)) if isinstance(value, list | tuple) else str(value)

    plugins = {rule.plugin for rule in config.rules if rule.plugin} | objective.plugins_of(fields["loss"])
    fields = {**fields, "plugin": sorted(plugins - {"__main__"}) or None}
    return "".join(f"--{name}={text(value)}\n" for name, value in fields.items() if value is not None)
