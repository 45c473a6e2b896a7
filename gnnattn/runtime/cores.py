"""Sharing work among the cores: a thread for each, whose worker processes stay on that core."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def share_out(work: Callable[[Iterator[Item]], None], items: Iterable[Item], most: int | None = None) -> None:
    """Calls `work` once for each core, or for `most` of them. Each item goes to the first call that asks for one.

    If a call raises, the others get no more items, and the error is raised here once they have returned.
    """
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    cores, errors = cores[:most], list[Exception]()
    waiting: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
    for item in (*items, *[None] * len(cores)):
        waiting.put(item)

    def supply() -> Iterator[Item]:
        while not errors and (item := waiting.get()) is not None:
            yield item

    def serve(core: int) -> None:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {core})  # This thread's, which the processes that it starts inherit.
        try:
            work(supply())
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=serve, args=(core,), daemon=True) for core in cores]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
