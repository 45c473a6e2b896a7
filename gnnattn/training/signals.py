"""SIGTERM and Ctrl-C as requests to stop at the next point from which a run can resume."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")


class _Abandoned(BaseException):
    """Not an Exception, so that nothing on the way handles it."""


class StopRequests:
    """Collects the signals in `caught` for the length of a `with` block. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.caught: list[int] = []
        self._abandon = False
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
        if self._abandon:
            self._abandon = False
            raise _Abandoned

    def attempt(self, work: Callable[[], _T]) -> _T | None:
        """`work()`, or None as soon as a signal comes.

        Long work could outlast the notice of a pre-emption, and the signal may have ended its subprocesses too.
        """
        try:
            try:
                self._abandon = True
                result = None if self.caught else work()
            finally:
                self._abandon = False
        except _Abandoned:
            return None
        return None if self.caught else result
