"""SIGTERM and Ctrl-C as requests to stop at the next point from which a run can resume."""

from __future__ import annotations

import signal
import threading
from typing import Any


class StopRequests:
    """Collects the signals in `caught` for the length of a `with` block. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.caught: list[int] = []
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> StopRequests:
        if threading.current_thread() is threading.main_thread():
            self._previous = {number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: Any) -> None:
        if number == signal.SIGINT and number in self.caught:
            raise KeyboardInterrupt
        self.caught.append(number)
