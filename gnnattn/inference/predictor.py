"""Running a model on states: any states, or those of one task during a search."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Sequence

import numpy as np

from gnnattn.data.encoder import encode
from gnnattn.data.graphs import LENGTH
from gnnattn.data.state import State
from gnnattn.inference import depth
from gnnattn.inference import windows as windows_lib
from gnnattn.inference.backend import Network
from gnnattn.inference.compiled import CompiledNetwork
from gnnattn.inference.evaluator import Evaluator
from gnnattn.inference.layouts import LayoutPool, Shapes
from gnnattn.inference.windows import WindowEvaluator
from gnnattn.models import packing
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
      rounds: [S] how many rounds the network ran.
    """

    values: np.ndarray
    dead_ends: np.ndarray | None
    action_scores: tuple[np.ndarray, ...] | None
    rounds: np.ndarray


def backend_for(model: Model, backend: str) -> str:
    """What runs a model's inference, `native` or `jax`, if `backend` is asked for. JAX is not asked for its devices."""
    return "native" if packing.runs_natively(model.config, backend) else "jax"


class Predictor:
    """A model that is ready to run, on any number of states and tasks. It holds its weights and compiled shapes.

    Args:
      model: the model.
      backend: `native`, `jax`, or `auto`, which is `native` if that covers the model. One core answers a search's few
        states sooner than an accelerator does; to give that large batches, ask for `jax`.
      seed: fixes the noise, if the model has any.
      tighten: on JAX, whether a long search may compile a tighter shape than its first.
      rounds: how many rounds to run. By default a state gets as many as a search on its task does.
      shapes: on JAX, what chooses the batches' layouts, if not the states that come.
      windows: whether a search on a large map shows the network only the part around the applicable actions.
    """

    def __init__(
        self,
        model: Model,
        *,
        backend: str = "auto",
        seed: int = 0,
        tighten: bool = True,
        rounds: int | None = None,
        shapes: Shapes | None = None,
        windows: bool = True,
    ) -> None:
        self.model = model if rounds is None else model.with_rounds(rounds)
        self.backend = backend_for(model, backend)
        self._depths = weakref.WeakKeyDictionary[State, int]()  # By the initial state.
        self._windows = windows
        self._map: tuple[np.ndarray, windows_lib.Map] | None = None  # The last, with its static atoms.
        self.network: Network
        if self.backend == "native":
            self.network = CompiledNetwork(self.model, seed % 2**32)
        else:
            from gnnattn.inference.jitted import JittedNetwork

            shapes = shapes or LayoutPool(model.encoding, tighten=tighten)
            self.network = JittedNetwork(self.model, seed % 2**32, shapes)

    def __call__(self, states: Sequence[State]) -> Prediction:
        """Evaluates states, from any problems of the model's domain."""
        config = self.model.config
        rounds = np.array([self._rounds(state) for state in states], np.int64)
        values = np.zeros(len(states), np.float32)
        log_odds = np.zeros(len(states), np.float32)
        scores = [np.zeros(0)] * len(states)
        for count in np.unique(rounds).tolist():
            places = np.flatnonzero(rounds == count).tolist()
            graphs = encode(self.model.encoding, [states[place] for place in places])
            heads = self.network.run(graphs, count)
            values[places] = heads.values
            log_odds[places] = heads.dead_ends
            ends = graphs.action_spans[:-1, LENGTH].cumsum()
            for place, own in zip(places, np.split(heads.scores, ends)):
                scores[place] = own
        if config.action_atoms and config.action_head:
            scores = [own[state.pruned()[1]] for state, own in zip(states, scores)]
        return Prediction(
            values=values,
            dead_ends=sigmoid(log_odds) if config.dead_end_head else None,
            action_scores=tuple(scores) if config.action_head else None,
            rounds=rounds,
        )

    def _rounds(self, state: State) -> int:
        if state.start is None:
            return self.model.config.rounds
        if state.start not in self._depths:
            self._depths[state.start] = depth.rounds_for_state(self.model, state)
        return self._depths[state.start]

    def guide(self, task: Task, budget: Budget | None = None) -> Guide:
        """The model as a search sees it. By default there is no limit."""
        budget = budget or Budget()
        config = self.model.config
        for_task = functools.partial(self.guide, budget=budget)

        def guide_of(own: Evaluator | WindowEvaluator, shallow: Guide | None = None) -> Guide:
            return Guide(own.values, own.advice if config.action_head else None, budget, for_task, own.work, shallow)

        window = self._in_a_window(task, budget)
        if window and window.saving >= windows_lib.LEAST_SAVING_FOR_ALL:
            return guide_of(window)
        whole = Evaluator(self.model, self.network, task, budget)
        if whole.rounds > config.rounds:
            return guide_of(whole, shallow=guide_of(window or whole.with_rounds(config.rounds)))
        return guide_of(window or whole)

    def _in_a_window(self, task: Task, budget: Budget) -> WindowEvaluator | None:
        if not (self._windows and windows_lib.may_help(self.model, task)):
            return None
        if self._map is None or self._map[0] is not task.instance.static:  # A task's stages share it.
            self._map = task.instance.static, windows_lib.Map(task, self.model.signature.tables)
        window = WindowEvaluator(self.model, self.network, task, budget, self._map[1])
        return window if window.saving >= windows_lib.LEAST_SAVING else None


def sigmoid(log_odds: np.ndarray | float) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


def predict(
    model: Model, states: Sequence[State], *, seed: int = 0, backend: str = "auto", rounds: int | None = None
) -> Prediction:
    """`Predictor(model)(states)`. In a loop, a `Predictor` of your own saves loading the weights each time.

    Args:
      model: the model.
      states: from any problems of the model's domain.
      seed, backend, rounds: as for `Predictor`.
    """
    return Predictor(model, backend=backend, seed=seed, rounds=rounds)(states)
