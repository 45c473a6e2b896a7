"""Timing a block of code, with JAX's compiling apart."""

from __future__ import annotations

import functools
import time

import jax

_running: set[Stopwatch] = set()


@functools.cache
def _listen() -> None:
    """Once for all stopwatches, as JAX 0.7 cannot remove a listener."""

    def note(event: str, start_time: float, end_time: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            for watch in tuple(_running):
                watch.spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(note)


class Stopwatch:
    """After a `with` block: its `seconds` and its `cpu_seconds`."""

    def __enter__(self) -> Stopwatch:
        self.spans: list[tuple[float, float]] = []
        _listen()
        _running.add(self)
        self._wall = time.monotonic()
        self._cpu = time.process_time()
        return self

    def __exit__(self, *_: object) -> None:
        _running.remove(self)
        self.seconds, self.cpu_seconds = time.monotonic() - self._wall, time.process_time() - self._cpu

    @property
    def compiling(self) -> float:
        """The seconds so far in which this process traced, lowered or compiled."""
        total = covered_until = 0.0
        for start, stop in sorted(self.spans):  # They nest.
            total += max(0.0, stop - max(start, covered_until))
            covered_until = max(covered_until, stop)
        return total
