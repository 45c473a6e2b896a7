"""A round's acting, shared out among the actors of every host."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple

import jax
import numpy as np

from gnnattn.data.examples import Examples
from gnnattn.data.labels import Labels
from gnnattn.models import packing
from gnnattn.pddl.syntax import Domain
from gnnattn.runtime import cores
from gnnattn.runtime.workers import WorkerFailed
from gnnattn.teaching import acting as acting_lib
from gnnattn.teaching.acting import Share
from gnnattn.teaching.actors import Actors
from gnnattn.teaching.curriculum import Curriculum
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.teacher import Teacher
from gnnattn.training import devices
from gnnattn.training.replay import Replay
from gnnattn.training.run import Run
from gnnattn.training.settings import Settings
from gnnattn.training.survey import Survey

Acting = dict[int, Future[Share]]  # This host's shares of a round, by their first part.
_ATTEMPTS = 3  # At a share. Its result depends on its seeds alone, so a new actor gives what a dead one would have.
_log = logging.getLogger("gnnattn")


class Harvest(NamedTuple):
    """What a round's acting gave.

    Attributes:
      labels: those of all its parts, in order.
      examples: the same, encoded by the actors.
      curriculum: the one after their outcomes.
      episodes: how many those are.
      is_whole: whether no part was lost.
    """

    labels: list[Labels]
    examples: list[Examples]
    curriculum: Curriculum
    episodes: int
    is_whole: bool


@contextlib.contextmanager
def opened(
    run: Run, replay: Replay, domain: Domain, problems: Sequence[Outline], survey: Survey | None
) -> Iterator[Practice]:
    """A run's practice on some problems. Its actors end with the block."""
    settings = run.settings
    with pool(domain, settings, settings.actors or cores.count(), survey) as actors:
        run.expect_practice(survey)
        is_native = packing.runs_natively(run.acting_model().config, settings.backend)
        yield Practice(actors, problems, replay, parts_together=1 if is_native else settings.parts_together)


def pool(domain: Domain, settings: Settings, count: int, survey: Survey | None) -> Actors:
    ladder = survey.ladder() if survey else None
    return Actors(domain, count, backend=settings.backend, megabytes=settings.memory_limit, ladder=ladder)


class Practice:
    def __init__(self, actors: Actors, problems: Sequence[Outline], replay: Replay, parts_together: int) -> None:
        """An actor takes `parts_together` parts at a time, whose searches share batches, and encodes for `replay`."""
        self._actors = actors
        self._problems = problems
        self._replay = replay
        self._together = parts_together

    def core_for_the_learner(self) -> contextlib.AbstractContextManager[object]:
        """Where there is an actor for every core, one of them waits."""
        is_crowded = len(self._actors) >= cores.count()
        return self._actors.one_taken() if is_crowded else contextlib.nullcontext()

    def start(self, run: Run) -> Acting:
        """Each part has a seed of its own, and always the same company, so it does not matter which actor takes it."""
        settings = run.settings
        model = run.acting_model()
        parts = self._parts(run)
        effort = (run.record.round + 1) * (settings.round_effort or 0) - run.curriculum.spent  # Episodes overrun.
        act = functools.partial(
            acting_lib.act_together,
            problems=self._problems,
            curriculum=run.curriculum,
            effort=effort / len(parts),
            teacher=Teacher(**{field.name: getattr(settings, field.name) for field in dataclasses.fields(Teacher)}),
            successors=self._replay.successors,
            encode=self._replay.encode_round,
        )
        acting = {}
        for first in parts[:: self._together][jax.process_index() :: jax.process_count()]:
            seeds = [[settings.seed, run.record.round, part] for part in parts[first : first + self._together]]
            acting[first] = self._actors.start(model, functools.partial(act, seeds=seeds), attempts=_ATTEMPTS)
        return acting

    def collect(self, acting: Acting, run: Run) -> Harvest:
        """That of all hosts."""
        own = {}
        for first, future in acting.items():
            try:
                own[first] = future.result()
            except WorkerFailed as failure:
                _log.warning(f"warning: a part of a round is left out, as {_ATTEMPTS} actors failed at it: {failure}")
        shares = [share for _, share in sorted(_from_all_hosts(own).items())]
        outcomes = [outcome for share in shares for outcome in share.outcomes]
        return Harvest(
            labels=[labels for share in shares for labels in share.labels],
            examples=[share.examples for share in shares if share.examples],
            curriculum=functools.reduce(Curriculum.after, outcomes, run.curriculum),
            episodes=len(outcomes),
            is_whole=len(shares) == len(self._parts(run)[:: self._together]),
        )

    @staticmethod
    def _parts(run: Run) -> range:
        return range(run.settings.round_parts or 1)


def _from_all_hosts(own: dict[int, Share]) -> dict[int, Share]:
    if jax.process_count() == 1:
        return own
    data = np.frombuffer(pickle.dumps(own), np.uint8)
    room = 1 << int(devices.gathered(np.int32(len(data))).max()).bit_length()  # Few shapes to compile.
    gathered = devices.gathered(np.pad(data, (0, room - len(data))))
    return {part: share for row in gathered for part, share in pickle.loads(row.tobytes()).items()}
