"""The same work in pymimir-rgnn 0.2.10 (the `peer` extra), which takes pymimir's own objects.

The peer's weights are copied into ours, and the values must agree to 10⁻⁴. The sides take turns in one process.
"""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pymimir
import pymimir_rgnn as rgnn
import torch

from gnnattn.experiments.benchmarking import workload as workload_lib
from gnnattn.experiments.benchmarking.workload import Workload
from gnnattn.models.model import Model
from gnnattn.runtime.errors import InputError

_SUFFIXES = {"state": "", "type": "", "achieved": "_goal_true", "pending": "_goal_false"}


class _Value(rgnn.Decoder):
    """V = MLP(Σ f)."""

    def __init__(self) -> None:
        super().__init__()
        self.readout = rgnn.SumReadout(workload_lib.WIDTH, 1)

    def forward(self, embeddings: Any, encoded: Any) -> Any:
        return self.readout(embeddings, encoded.node_sizes).view(-1)


class Peer:
    """The peer's network, on the kind of device that JAX uses, and the workload's states in its form."""

    def __init__(self, workload: Workload) -> None:
        backend = jax.default_backend()
        if backend != "cpu" and not (backend == "gpu" and torch.cuda.is_available()):
            raise InputError(f"JAX runs on {backend}, and the peer's build of PyTorch cannot")
        torch.set_num_threads(1)
        torch.manual_seed(0)
        warnings.filterwarnings("ignore", "index_reduce")
        self._workload = workload
        self._device = torch.device("cpu" if backend == "cpu" else "cuda")
        domain = pymimir.Domain(workload.domain_text)
        problem = pymimir.Problem(domain, workload.problem_text)
        sizes = rgnn.HyperparameterConfig(domain, embedding_size=workload_lib.WIDTH, num_layers=workload_lib.ROUNDS)
        encoders = (rgnn.StateEncoder(), rgnn.GoalEncoder())
        parts = rgnn.ModuleConfig(
            aggregation_function=rgnn.HardMaximumAggregation(),
            message_function=rgnn.PredicateMLPMessages(sizes, encoders),
            update_function=rgnn.MLPUpdates(sizes),
        )
        self._network = rgnn.RelationalGraphNeuralNetwork(sizes, parts, encoders, [("value", _Value())]).to(
            self._device
        )
        self._inputs = []
        goal = problem.get_goal_condition()
        for path in workload.paths():
            state = problem.get_initial_state()
            for name, arguments in path:
                objects = [problem.get_object(argument) for argument in arguments]
                state = problem.new_ground_action(domain.get_action(name), objects).apply(state)
            self._inputs.append((state, goal))

    def as_model(self) -> Model:
        """Our `rgnn_residual` with the peer's weights."""
        theirs = {name: value.cpu().numpy() for name, value in self._network.state_dict().items()}
        model = self._workload.model("rgnn_residual")
        params = {}

        def find(ending: str) -> np.ndarray:
            return next(value for name, value in theirs.items() if name.endswith(ending))

        for name in model.params:
            *path, layer, kind = name.split("/")
            tensor = "bias" if kind == "b" else "weight"
            if layer == "norm":
                params[name] = find(f"_update_normalization.{tensor}")
            elif path[0] == "value":
                params[name] = find(f"readout._value._{layer}.{tensor}").T
            elif path[1] == "update":
                params[name] = find(f"_update._{layer}.{tensor}").T
            else:
                prefix, predicate = path[2].split(":")
                wanted = f"relation_{predicate}{_SUFFIXES[prefix]}._{layer}.{tensor}"
                nullary = dict(model.signature.predicates).get(predicate) == 0
                params[name] = model.params[name] if nullary else find(wanted).T
        # The peer's update reads the aggregate first, and ours the embedding.
        params["round/update/inner/w"] = np.roll(params["round/update/inner/w"], workload_lib.WIDTH, axis=0)
        return Model(model.config, model.signature, {name: np.array(value) for name, value in params.items()})

    def _values(self, chosen: list[int]) -> Any:
        return self._network.forward([self._inputs[i] for i in chosen]).readout("value")

    def inference(self, size: int) -> Callable[[], np.ndarray]:
        batches = itertools.cycle([self._workload.drawn(call, size) for call in range(64)])

        def infer() -> np.ndarray:
            with torch.inference_mode():
                return self._values(next(batches)).cpu().numpy()

        return infer

    def training(self, size: int) -> Callable[[], object]:
        """Steps on the very states that our sampler draws, with the same loss, clipping and optimiser."""
        drawn, values = self._workload.training_states(size, steps=256)
        batches = itertools.cycle(drawn)
        optimiser = torch.optim.AdamW(self._network.parameters(), workload_lib.LEARNING_RATE)

        def step() -> object:
            chosen = next(batches)
            targets = torch.from_numpy(values[chosen]).to(self._device)
            loss = (self._values(chosen.tolist()) - targets).abs().mean()
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
            optimiser.step()
            return loss.item()

        return step
