"""How a run shares out `max_minutes`. Without that, every allowance is infinite."""

from __future__ import annotations

import math
import time

from gnnattn.training.settings import Settings

# Shares of the whole time.
_READING, _LABELLING, _DAGGER, _VALIDATION = 0.1, 0.15, 0.25, 0.1
_LEAST_REVIEW = 0.01
_WARM_START = 2  # Choosing the warm rounds takes about as long as this many validations.
# What a stage gets at least, in seconds. In a very short run, the last two shrink to `_SHORT` of the whole.
_LEAST_READING, _LEAST_VALIDATION, _SAVING = 3.0, 5.0, 3.0
_SHORT = 0.1


class Timetable:
    """The allowances of a run's stages, and its progress by the clock.

    Attributes:
      validation_seconds: for each validation.
      dagger_seconds: for each round of DAgger, which follows every validation but the last.
    """

    def __init__(self, settings: Settings, started: float) -> None:
        self._started, self._phases = started, settings.validations
        self._limit = limit = 60 * settings.max_minutes if settings.max_minutes else math.inf
        self.is_limited = math.isfinite(limit)
        self.reading_seconds = max(_LEAST_READING, _READING * limit)
        self.labelling_seconds = _LABELLING * limit
        self.validation_seconds = max(min(_LEAST_VALIDATION, _SHORT * limit), _VALIDATION * limit / self._phases)
        self.dagger_seconds = _DAGGER * limit / max(1, self._phases - 1) if settings.practice else 0.0
        self._saving_seconds = min(_SAVING, _SHORT * limit)
        self._last_reading: float | None = None

    def now(self) -> float:
        return time.monotonic()

    @property
    def end(self) -> float:
        return self._started + self._limit

    def elapsed(self) -> float:
        return self.now() - self._started

    def carry_over(self, seconds: float) -> None:
        """Counts the time that the run took before it was resumed."""
        self._started -= seconds

    def dagger_deadline(self) -> float:
        """When a round that starts now must end. It leaves time for the last validation."""
        if not self.is_limited:
            return math.inf
        return min(self.now() + self.dagger_seconds, self.end - self.validation_seconds - self._saving_seconds)

    def pause(self) -> None:
        """The time until the next call of `progress` is not progress: it goes to a review, or to compiling."""
        self._last_reading = None

    def progress(self, before: float, phase: int, review_seconds: float) -> float:
        """Advances progress by the share of the remaining time for steps that has passed since the last call.

        Every phase thus gets its share of the steps, however long the reviews take.

        Args:
          before: the progress so far, from 0 to 1.
          phase: how many phases are over.
          review_seconds: what the last validation took.
        """
        now, reviews = self.now(), self._phases - phase
        warm_start = _WARM_START * min(review_seconds, self.validation_seconds)
        review_seconds = max(min(review_seconds, self.validation_seconds), _LEAST_REVIEW * self._limit)
        reserved = reviews * review_seconds + (reviews - 1) * self.dagger_seconds
        passed, self._last_reading = 0.0 if self._last_reading is None else now - self._last_reading, now
        if (left := self.end - now - reserved - warm_start - self._saving_seconds) > 0:
            return 1 - (1 - before) * left / (left + passed)
        only_this_phase = self.end - now - reserved / reviews - _SAVING > 0
        return max(before, (phase + 1) / self._phases) if only_this_phase else 1.0
