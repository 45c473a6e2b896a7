"""Relational graph networks, with and without attention, that learn to solve PDDL problems.

Names are imported when they are first used, so that a process that only reads PDDL does not load JAX.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

_HOMES = {
    "labelling.curriculum": ("label",),
    "data.graphs_tuple": ("from_graphs_tuple", "to_graphs_tuple"),
    "data.signature": ("Signature",),
    "data.state": ("State",),
    "analysis.attention_map": ("plot_attention",),
    "inference.coverage": ("evaluate",),
    "analysis.explain": ("explain",),
    "analysis.floor": ("wl_floor",),
    "inference.predictor": ("Predictor", "predict"),
    "inference.solving": ("solve",),
    "models.config": ("Config",),
    "models.model": ("Model", "load_model"),
    "models.batches": ("fixed_layout", "labelled_batches", "make_batch"),
    "models.module": ("Network",),
    "models.presets": ("PRESETS", "preset"),
    "models.rules": ("register",),
    "training.pipeline": ("train",),
    "runtime.errors": ("InputError", "TrainingStopped"),
    "generators": ("generate",),
    "planning.solution": ("Solution",),
    "planning.task": ("load_task",),
    "search.base": ("Budget", "Guide", "Stopped"),
    "search.table": ("SEARCHES",),
    "study.reporting": ("report",),
    "study.sweeping": ("sweep",),
}

__all__ = [
    "PRESETS",
    "SEARCHES",
    "Budget",
    "Config",
    "Guide",
    "InputError",
    "Model",
    "Network",
    "Predictor",
    "Signature",
    "Solution",
    "State",
    "Stopped",
    "TrainingStopped",
    "equivalences",
    "evaluate",
    "explain",
    "fixed_layout",
    "from_graphs_tuple",
    "generate",
    "label",
    "labelled_batches",
    "load_model",
    "load_task",
    "make_batch",
    "plot_attention",
    "predict",
    "preset",
    "register",
    "report",
    "solve",
    "sweep",
    "to_graphs_tuple",
    "train",
    "wl_floor",
]

if TYPE_CHECKING:
    from gnnattn.analysis.attention_map import plot_attention
    from gnnattn.analysis.explain import explain
    from gnnattn.analysis.floor import wl_floor
    from gnnattn.data.graphs_tuple import from_graphs_tuple, to_graphs_tuple
    from gnnattn.data.signature import Signature
    from gnnattn.data.state import State
    from gnnattn.generators import generate
    from gnnattn.inference.coverage import evaluate
    from gnnattn.inference.predictor import Predictor, predict
    from gnnattn.inference.solving import solve
    from gnnattn.labelling.curriculum import label
    from gnnattn.models import equivalences
    from gnnattn.models.batches import fixed_layout, labelled_batches, make_batch
    from gnnattn.models.config import Config
    from gnnattn.models.model import Model, load_model
    from gnnattn.models.module import Network
    from gnnattn.models.presets import PRESETS, preset
    from gnnattn.models.rules import register
    from gnnattn.planning.solution import Solution
    from gnnattn.planning.task import load_task
    from gnnattn.runtime.errors import InputError, TrainingStopped
    from gnnattn.search.base import Budget, Guide, Stopped
    from gnnattn.search.table import SEARCHES
    from gnnattn.study.reporting import report
    from gnnattn.study.sweeping import sweep
    from gnnattn.training.pipeline import train


def __getattr__(name: str) -> Any:
    if name == "equivalences":
        return importlib.import_module("gnnattn.models.equivalences")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"gnnattn.{home}"), name)
    raise AttributeError(f"module 'gnnattn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
