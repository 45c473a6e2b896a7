"""A finished run's model, which is never trained again or lost while the folder has it in some form."""

from __future__ import annotations

import json
import logging

from gnnattn.models import rules
from gnnattn.models.config import Config
from gnnattn.models.loading import load_model
from gnnattn.models.model import Model
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.training import checkpoints, devices
from gnnattn.training.settings import Settings

_NEARLY_ALL = 0.9  # Of `max_minutes`. A run's last step comes later than this.
_log = logging.getLogger("gnnattn")


def _stored(folder: WorkFolder, config: Config) -> Model:
    return load_model(folder.model, custom=[rule for kind in rules.KINDS if callable(rule := getattr(config, kind))])


def of_finished_run(folder: WorkFolder, settings: Settings, config: Config) -> Model | None:
    """The model of a folder without checkpoints, unless its metrics show that the run had more to do."""
    if checkpoints.steps(folder.checkpoints) or not folder.model.exists():
        return None
    try:
        last = json.loads(folder.metrics.read_text().splitlines()[-1])
        is_late = settings.max_minutes and last.get("seconds", 0) > _NEARLY_ALL * 60 * settings.max_minutes
        if last["step"] != settings.steps and not is_late:
            return None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass  # Nothing shows it, so the model stays.
    return _stored(folder, config)


def restore(folder: WorkFolder, model: Model) -> None:
    """Writes the model of the last checkpoint, if the folder's own is missing or damaged."""
    if not devices.is_writer():
        return
    try:
        _stored(folder, model.config)
    except InputError as error:
        if folder.model.exists():
            _log.warning(f"warning: {error}; it is written again from the last checkpoint")
        model.save(folder.model)
        folder.publish()
