"""Sharing work among the cores: a thread for each, whose worker processes stay on that core."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from gnnattn.runtime import accelerators
from gnnattn.runtime.workers import ON_CPU

Item = TypeVar("Item")


def available() -> list[int]:
    """The cores that this process may use."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def share_out(
    work: Callable[[Iterator[Item], dict[str, str]], None], items: Sequence[Item], most: int | None = None
) -> None:
    """Calls `work` once for each core, or for `most` of them. Each item goes to the first call that asks for one.

    `work` also gets the variables that give a training process its share of the accelerators. A TPU gets one call.
    If a call raises, the others get no more items, and the error is raised here once they have returned.
    """
    cores = available()
    environments = accelerators.environments(min(len(cores[:most]), len(items))) if items else []
    cores, errors = cores[: len(environments)], list[Exception]()
    waiting: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
    for item in (*items, *[None] * len(cores)):
        waiting.put(item)

    def supply() -> Iterator[Item]:
        while not errors and (item := waiting.get()) is not None:
            yield item

    def serve(core: int, environment: dict[str, str]) -> None:
        if hasattr(os, "sched_setaffinity") and (len(cores) > 1 or environment == ON_CPU):
            os.sched_setaffinity(0, {core})  # This thread's, which the processes that it starts inherit.
        try:
            work(supply(), environment)
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=serve, args=pair, daemon=True) for pair in zip(cores, environments)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
