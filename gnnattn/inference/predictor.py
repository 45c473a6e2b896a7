"""Running a model on states: any states, or those of one task during a search."""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Sequence

import numpy as np

from gnnattn.data.encoder import encode
from gnnattn.data.graphs import LENGTH
from gnnattn.data.state import State
from gnnattn.inference.backend import Network
from gnnattn.inference.compiled import CompiledNetwork
from gnnattn.inference.evaluator import Evaluator
from gnnattn.models import packing
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.planning.task import Task
from gnnattn.search.base import Budget, Guide


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The heads' outputs for S states. A head that the model lacks gives None.

    Attributes:
      values: [S] the estimated cost to go.
      dead_ends: [S] the probability of a dead end.
      action_scores: for each state, a score for each row of `State.actions`, which for a state of a task are
        `task.actions(state)`. Higher is better.
    """

    values: np.ndarray
    dead_ends: np.ndarray | None
    action_scores: tuple[np.ndarray, ...] | None


def is_native(config: Config, backend: str) -> bool:
    """Whether inference runs on the compiled back end. A process that has not loaded JAX is taken to be on a CPU."""
    jax = sys.modules.get("jax")
    return packing.runs_natively(config, backend, on_cpu=not jax or jax.default_backend() == "cpu")


class Predictor:
    """A model that is ready to run, on any number of states and tasks. It holds its weights and compiled shapes.

    Args:
      backend: `native`, `jax`, or `auto`, which is `native` if that covers the model and JAX has no accelerator.
      seed: fixes the noise, if the model has any.
      tighten: on JAX, whether a long search may compile a tighter shape than its first.
    """

    def __init__(self, model: Model, *, backend: str = "auto", seed: int = 0, tighten: bool = True) -> None:
        self.model, self.backend = model, "native" if is_native(model.config, backend) else "jax"
        self.network: Network
        if self.backend == "native":
            self.network = CompiledNetwork(model, seed % 2**32)
        else:
            from gnnattn.inference.jitted import JittedNetwork

            self.network = JittedNetwork(model, seed % 2**32, tighten=tighten)

    def __call__(self, states: Sequence[State]) -> Prediction:
        """Evaluates states, from any problems of the model's domain."""
        config = self.model.config
        values, log_odds, by_state = np.zeros(0), np.zeros(0), list[np.ndarray]()
        if states:
            graphs = encode(self.model.encoding, states)
            values, log_odds, scores = self.network.run_any(graphs)
            by_state = np.split(scores, graphs.action_spans[:-1, LENGTH].cumsum())
            if config.action_atoms and config.action_head:
                by_state = [own[state.pruned()[1]] for state, own in zip(states, by_state)]
        return Prediction(
            values,
            np.exp(-np.logaddexp(0, -log_odds)) if config.dead_end_head else None,
            tuple(by_state) if config.action_head else None,
        )

    def guide(self, task: Task, budget: Budget | None = None) -> Guide:
        """The model as a search sees it. By default there is no limit."""
        budget = budget or Budget()
        evaluator = Evaluator(self.model, self.network, task, budget)
        config, for_task = self.model.config, functools.partial(self.guide, budget=budget)

        def guide_of(own: Evaluator, shallow: Guide | None = None) -> Guide:
            return Guide(own.values, own.advice if config.action_head else None, budget, for_task, own.work, shallow)

        is_deep = evaluator.rounds > config.rounds
        return guide_of(evaluator, guide_of(evaluator.with_rounds(config.rounds)) if is_deep else None)


def predict(model: Model, states: Sequence[State], *, seed: int = 0, backend: str = "auto") -> Prediction:
    """`Predictor(model)(states)`. In a loop, a `Predictor` of your own saves loading the weights each time."""
    return Predictor(model, backend=backend, seed=seed)(states)
