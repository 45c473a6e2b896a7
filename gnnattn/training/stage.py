"""What a worker process holds from call to call: the parsed problems, and the model.

The training process grounds no action, so a problem of any size can cost it no more than a worker's limits.
"""

from __future__ import annotations

import dataclasses
import functools
import uuid
from collections.abc import Callable
from typing import TypeVar

from gnnattn import pddl
from gnnattn.inference.predictor import Predictor
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task

_T = TypeVar("_T")
_KEPT_PROBLEMS = 256


class Stage:
    def __init__(self, run: uuid.UUID, domain: Domain, predictor: Predictor) -> None:
        self.run, self.predictor, self._domain = run, predictor, domain
        self._problem = functools.lru_cache(_KEPT_PROBLEMS)(lambda source: pddl.read_problem(source, domain))

    def task(self, source: str) -> Task:
        """A new one each time: how a task numbers its states depends on all that it has met."""
        return Task(self._domain, self._problem(source))


_stage: Stage | None = None


def perform(run: uuid.UUID, domain: Domain, model: Model, backend: str, work: Callable[[Stage], _T]) -> _T:
    """`work(stage)`, in a worker."""
    global _stage
    stage = _stage
    if stage and stage.run == run:  # A user's functions arrive as new objects, which JAX would compile anew.
        model = dataclasses.replace(model, config=stage.predictor.model.config)
        stage.predictor = Predictor(model, backend=backend, tighten=False)
    else:
        stage = _stage = Stage(run, domain, Predictor(model, backend=backend, tighten=False))
    return work(stage)
