"""Timing a block of code, with JAX's compiling apart."""

from __future__ import annotations

import time

import jax


class Stopwatch:
    """After a `with` block: its `seconds` and its `cpu_seconds`."""

    def __enter__(self) -> Stopwatch:
        self._spans: list[tuple[float, float]] = []
        jax.monitoring.register_event_time_span_listener(self._note)
        self._wall, self._cpu = time.monotonic(), time.process_time()
        return self

    def _note(self, event: str, start_time: float, end_time: float, **_: object) -> None:
        if event.startswith("/jax/core/compile/"):
            self._spans.append((start_time, end_time))

    def __exit__(self, *_: object) -> None:
        jax.monitoring.unregister_event_time_span_listener(self._note)
        self.seconds, self.cpu_seconds = time.monotonic() - self._wall, time.process_time() - self._cpu

    @property
    def compiling(self) -> float:
        """The seconds so far in which this process traced, lowered or compiled."""
        total = covered_until = 0.0
        for start, stop in sorted(self._spans):  # They nest.
            total += max(0.0, stop - max(start, covered_until))
            covered_until = max(covered_until, stop)
        return total
