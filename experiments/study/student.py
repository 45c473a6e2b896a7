"""A run that learns from a teacher's labels alone. Without actors, validation or checkpoints, it starts at once."""

from __future__ import annotations

import dataclasses
import pathlib

from gnnattn.experiments.study.design import Variant
from gnnattn.models.loading import load_model
from gnnattn.models.model import Model
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.training import objective, recipe
from gnnattn.training.replay import Mixture, Replay
from gnnattn.training.run import Run
from gnnattn.training.settings import Settings
from gnnattn.training.step import Learner

_KEPT_BUFFERS = 8
_buffers: dict[object, Mixture] = {}


class Student:
    """A run that is ready for its first step."""

    def __init__(self, teacher: WorkFolder, variant: Variant, settings: Settings, folder: pathlib.Path) -> None:
        config = variant.config
        optimizer = variant.objects.get("optimizer")
        terms = objective.parse(variant.objects.get("loss", settings.loss), config)
        if objective.needs_successors(terms, config):
            raise InputError(f"loss={settings.loss}: this needs successors, which a teacher's labels do not keep")
        settings = recipe.resolved(settings, config, optimizer, {})
        settings = dataclasses.replace(settings, practice=False, round_steps=settings.steps or 1)
        model = Model.initial(config, load_model(teacher.model).signature, settings.seed)
        learner = recipe.learner(model, settings, terms, optimizer)
        self.settings = settings
        self._folder = WorkFolder(files.make_folder(folder))
        self._mixture = _replay_buffer(teacher, learner)
        self._run = Run(model, learner, settings, self._folder, recipe.first_curriculum([], 0, settings))

    def learn(self) -> tuple[Model, list[dict[str, float]]]:
        """Returns the model, which it also saves, and the lines of metrics."""
        run = self._run
        for _ in run.learn(self._mixture):
            if run.record.step % run.settings.log_every == 0:
                run.add_line()
        run.add_line()
        model = run.model()
        model.save(self._folder.model)
        return model, run.record.metrics


def _replay_buffer(teacher: WorkFolder, learner: Learner) -> Mixture:
    """As the teacher left it. The last few are kept, as most variants encode states alike."""
    key = teacher.path, learner.config.encoding(learner.signature), learner.config.dead_end_head
    if key not in _buffers:
        if len(_buffers) >= _KEPT_BUFFERS:
            _buffers.clear()
        rounds = max(int(path.stem) for path in teacher.labels.glob("[0-9]*.safetensors"))
        kept = (teacher.recorded() or {})["replay_rounds"]
        _buffers[key] = Replay(learner, teacher, kept, rounds, hold_out=False).mixture()
    return _buffers[key]
