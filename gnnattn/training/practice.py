"""A round's acting, shared out among the actors of every host."""

from __future__ import annotations

import contextlib
import functools
import logging
import pickle
from collections.abc import Sequence
from concurrent.futures import Future

import jax
import numpy as np

from gnnattn.labelling.labels import Labels
from gnnattn.labelling.reading import Outline
from gnnattn.runtime import cores
from gnnattn.runtime.workers import WorkerFailed
from gnnattn.training import devices, episodes
from gnnattn.training.actors import Actors
from gnnattn.training.curriculum import Curriculum
from gnnattn.training.episodes import Experience, Teacher
from gnnattn.training.run import Run

Acting = dict[int, Future[Experience]]  # This host's parts of a round.
_log = logging.getLogger("gnnattn")


class Practice:
    def __init__(self, actors: Actors, problems: Sequence[Outline], teacher: Teacher) -> None:
        self._actors, self._problems, self._teacher = actors, problems, teacher

    def core_for_the_learner(self) -> contextlib.AbstractContextManager[object]:
        """Where there is an actor for every core, one of them waits."""
        is_crowded = len(self._actors) >= len(cores.available())
        return self._actors.one_taken() if is_crowded else contextlib.nullcontext()

    def start(self, run: Run) -> Acting:
        """Each part has a seed of its own, so it does not matter which actor takes it."""
        settings, model = run.settings, run.acting_model()
        effort = (run.record.round + 1) * settings.round_effort - run.curriculum.spent  # Episodes overrun.
        act = functools.partial(
            episodes.act,
            problems=self._problems,
            curriculum=run.curriculum,
            effort=effort / settings.round_parts,
            teacher=self._teacher,
        )
        return {
            part: self._actors.start(model, functools.partial(act, seed=[settings.seed, run.record.round, part]))
            for part in range(jax.process_index(), settings.round_parts, jax.process_count())
        }

    def collect(self, acting: Acting, curriculum: Curriculum) -> tuple[list[Labels], Curriculum]:
        """The labels of all hosts, and the curriculum after their outcomes."""
        own = {}
        for part, future in acting.items():
            try:
                own[part] = future.result()
            except WorkerFailed as failure:
                _log.warning(f"warning: an actor lost a part of a round: {failure}")
        parts = [experience for _, experience in sorted(_from_all_hosts(own).items())]
        outcomes = [outcome for part in parts for outcome in part.outcomes]
        labels = [labels for part in parts for labels in part.labels]
        return labels, functools.reduce(Curriculum.after, outcomes, curriculum)


def _from_all_hosts(own: dict[int, Experience]) -> dict[int, Experience]:
    if jax.process_count() == 1:
        return own
    data = np.frombuffer(pickle.dumps(own), np.uint8)
    room = 1 << int(devices.gathered(np.int32(len(data))).max()).bit_length()  # Few shapes to compile.
    gathered = devices.gathered(np.pad(data, (0, room - len(data))))
    return {part: experience for row in gathered for part, experience in pickle.loads(row.tobytes()).items()}
