"""Relational graph networks, with and without attention, that learn to solve PDDL problems.

Names are imported when they are first used, so that a process that only reads PDDL does not load JAX.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "data.dataset": ("label",),
    "data.graphs_tuple": ("from_graphs_tuple", "to_graphs_tuple"),
    "data.signature": ("Signature",),
    "data.state": ("State",),
    "evaluation.attention_map": ("plot_attention",),
    "evaluation.coverage": ("evaluate",),
    "evaluation.explain": ("explain",),
    "evaluation.floor": ("wl_floor",),
    "evaluation.predictor": ("predict",),
    "evaluation.solving": ("solve",),
    "models.config": ("Config",),
    "models.model": ("Model", "load_model", "make_batch"),
    "models.module": ("Network",),
    "models.presets": ("PRESETS", "preset"),
    "pipeline.training": ("train",),
    "planning.errors": ("InputError", "TrainingStopped"),
    "planning.generators": ("generate",),
    "planning.solution": ("Solution",),
    "planning.task": ("load_task",),
    "study.reporting": ("report",),
    "study.sweeping": ("sweep",),
}

__all__ = [
    "PRESETS",
    "Config",
    "InputError",
    "Model",
    "Network",
    "Signature",
    "Solution",
    "State",
    "TrainingStopped",
    "equivalences",
    "evaluate",
    "explain",
    "from_graphs_tuple",
    "generate",
    "label",
    "load_model",
    "load_task",
    "make_batch",
    "plot_attention",
    "predict",
    "preset",
    "report",
    "solve",
    "sweep",
    "to_graphs_tuple",
    "train",
    "wl_floor",
]

if TYPE_CHECKING:
    from gnnattn.data.dataset import label
    from gnnattn.data.graphs_tuple import from_graphs_tuple, to_graphs_tuple
    from gnnattn.data.signature import Signature
    from gnnattn.data.state import State
    from gnnattn.evaluation.attention_map import plot_attention
    from gnnattn.evaluation.coverage import evaluate
    from gnnattn.evaluation.explain import explain
    from gnnattn.evaluation.floor import wl_floor
    from gnnattn.evaluation.predictor import predict
    from gnnattn.evaluation.solving import solve
    from gnnattn.models import equivalences
    from gnnattn.models.config import Config
    from gnnattn.models.model import Model, load_model, make_batch
    from gnnattn.models.module import Network
    from gnnattn.models.presets import PRESETS, preset
    from gnnattn.pipeline.training import train
    from gnnattn.planning.errors import InputError, TrainingStopped
    from gnnattn.planning.generators import generate
    from gnnattn.planning.solution import Solution
    from gnnattn.planning.task import load_task
    from gnnattn.study.reporting import report
    from gnnattn.study.sweeping import sweep


def __getattr__(name: str) -> Any:
    if name == "equivalences":
        return importlib.import_module("gnnattn.models.equivalences")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"gnnattn.{home}"), name)
    raise AttributeError(f"module 'gnnattn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
