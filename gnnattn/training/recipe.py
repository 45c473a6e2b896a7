"""From what the user asked for to what a run does, and to what its work folder records of that."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
import os
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import optax

from gnnattn.data.signature import Signature
from gnnattn.labelling import downward
from gnnattn.models import packing, presets, transfer
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.runtime import archive
from gnnattn.runtime.errors import InputError
from gnnattn.training import devices, objective, optimizers
from gnnattn.training.inputs import Inputs
from gnnattn.training.settings import DEFAULT_STEPS, Settings

_MAX_STATES, _MAX_STATES_WITH_PLANNER = 100_000, 20_000
_STEPS_PER_CALL = 25
_log = logging.getLogger("gnnattn")


def configuration(
    preset: str | Config | None, init: Model | None, changes: Mapping[str, Any], recorded: Mapping[str, Any]
) -> Config:
    if preset is None:
        preset = init.config if init else "default"
    return preset.replace(**changes) if isinstance(preset, Config) else presets.resumed(preset, recorded, **changes)


def resolved(
    settings: Settings, config: Config, optimizer: optax.GradientTransformation | None, recorded: Mapping[str, Any]
) -> Settings:
    """Fills in the defaults that depend on the model. Those that depend on the machine stay as the run began."""
    if settings.practice and not config.action_head:
        raise InputError("--practice needs --action_head: it follows the action head's policy")
    if optimizer is not None:
        optimizers.check(optimizer, settings)
    wants_planner = config.action_head if settings.planner is None else settings.planner
    if wants_planner and not downward.driver():
        _log.warning(downward.MISSING)
    planner = wants_planner and downward.driver() is not None
    planner = recorded.get("planner", planner) if settings.planner is None else planner
    defaults = {
        "steps": None if settings.max_minutes else DEFAULT_STEPS,
        "shards": recorded.get("shards", jax.device_count()),
        "practice": config.action_head,
        "max_states": _MAX_STATES_WITH_PLANNER if planner else _MAX_STATES,
    }
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    settings = dataclasses.replace(settings, planner=planner, **unset)
    devices.Placement(settings.shards or 1)  # Refuses a bad --shards before the folder is tied to it.
    return settings


def runs_natively(config: Config, settings: Settings) -> bool:
    """Whether the step calls the compiled kernel. XLA cannot share a call of it out among devices."""
    backend, alone = settings.backend, devices.Placement(settings.shards or 1).single
    if backend == "native" and jax.default_backend() != "cpu":
        raise InputError(f"--backend=native trains on CPUs only, and JAX is on a {jax.default_backend().upper()}")
    return packing.runs_natively(config, backend, on_cpu=jax.default_backend() == "cpu" and alone)


def steps_per_call(settings: Settings) -> int:
    """One step of so small a model cannot fill an accelerator. No call passes a line of metrics."""
    return min(
        settings.steps_per_call or (1 if jax.default_backend() == "cpu" else _STEPS_PER_CALL), settings.log_every
    )


def first_model(config: Config, inputs: Inputs, init: Model | None, seed: int) -> Model:
    """The model that training starts from."""
    goals = [problem.goals for problem in (*inputs.training, *inputs.held_out)]
    signature = Signature.from_domain(inputs.domain, goals, initial=init.signature if init else None)
    if init is None:
        return Model.initial(config, signature, seed)
    model, fresh = transfer.carry_over(init, config, signature, seed)
    if fresh:
        _log.warning(f"--init has no weights for these, which start fresh: {', '.join(fresh)}")
    return model


def fingerprint(init: Model | None, optimizer: optax.GradientTransformation | None, model: Model) -> dict[str, Any]:
    """What a run depends on beside its files and settings."""
    weights = init and archive.checksum({name: np.asarray(value) for name, value in init.params.items()})
    fields = {"init": init and f"weights with the hash {weights:08x}", "optimizer": optimizer and "the user's own"}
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
