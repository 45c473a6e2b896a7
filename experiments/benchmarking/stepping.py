"""Training steps on fixed examples, through the code that `train` uses, for those who time or check them."""

from __future__ import annotations

import dataclasses
import sys

import jax
import numpy as np

from gnnattn.data.examples import Examples
from gnnattn.data.layout import ACTIONS, OBJECTS, Costs
from gnnattn.models import kernel
from gnnattn.models.model import Model
from gnnattn.training import objective as objective_lib
from gnnattn.training.batches import Batches
from gnnattn.training.devices import Placement
from gnnattn.training.record import Record
from gnnattn.training.replay import Mixture
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner, Stretch


class Stepper:
    """A learner with its state, and an endless series of batches.

    Attributes:
      steps_per_call: how many steps `take` takes.
    """

    def __init__(self, model: Model, examples: Examples, loss: objective_lib.Objective, settings: Settings) -> None:
        native = kernel.can_train(model.config, settings.backend)
        self.learner = Learner(model.config, model.signature, loss, native=native)
        placement = Placement(1)
        self.state = placement.replicate(self.learner.start(model.params))
        self._batches = Batches(self.learner, settings, placement, Record())
        self.steps_per_call = self._batches.steps_per_call
        self._stretches = self._batches.until(sys.maxsize, Mixture([examples], [1.0]))

    def draw(self) -> Stretch:
        """The input of the next call."""
        return next(self._stretches)[0]

    def take(self, stretch: Stretch) -> jax.Array:
        """Starts one call of the device, and returns its metrics without waiting for them."""
        self.state, metrics = self.learner.steps(self.state, stretch)
        return metrics


def padding(stretch: Stretch, rounds: int) -> float:
    """The share of the work on its objects, atoms and actions that goes to padding."""
    batches = jax.device_get(stretch.batches)
    layout = batches.layout
    encoding = layout.encoding
    costs = Costs(encoding, rounds)
    room = np.array(dataclasses.replace(layout, projections=(0,) * len(layout.atoms)).sizes)
    used = room.astype(float)
    used[OBJECTS] = (batches.state < layout.states).sum(axis=-1).mean()
    used[ACTIONS] = (batches.action_state < layout.states).sum(axis=-1).mean()
    for place, atoms in enumerate(batches.atoms, ACTIONS + 1):
        used[place] = (atoms.relation < len(encoding.senders)).sum(axis=-1).mean()
    return float(1 - costs.of(used) / costs.of(room))
