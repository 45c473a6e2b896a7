"""Sharing work among the cores: a thread for each, whose worker processes stay on that core."""

from __future__ import annotations

import contextlib
import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

from gnnattn.runtime import accelerators
from gnnattn.runtime.workers import ON_CPU

Item = TypeVar("Item")
Work = Callable[[Iterator[Item], dict[str, str]], None]  # Takes items until there are none, and a worker's variables.


class Interruptible(Protocol):
    def interrupt(self) -> None: ...


class Interruptions:
    """Passes Ctrl-C, which only the main thread gets, on to what the other threads wait for."""

    def __init__(self) -> None:
        self.has_happened = False
        self._waited_for: list[Interruptible] = []

    @contextlib.contextmanager
    def reaching(self, waited_for: Interruptible) -> Iterator[None]:
        self._waited_for.append(waited_for)
        if self.has_happened:
            waited_for.interrupt()
        try:
            yield
        finally:
            self._waited_for.remove(waited_for)

    def interrupt(self) -> None:
        self.has_happened = True
        for waited_for in list(self._waited_for):
            waited_for.interrupt()


def available() -> list[int]:
    """The cores that this process may use."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def count() -> int:
    """How many cores this process can keep busy. In a container that may be far fewer than it may use."""
    import loky  # Workers have no need of it.

    return loky.cpu_count()


def share_out(
    work: Work[Item], items: Sequence[Item], most: int | None = None, interruptions: Interruptions | None = None
) -> None:
    """`in_threads` on each core, or on `most` of them, each with its share of the accelerators. A TPU gets one."""
    if items:
        environments = accelerators.environments(min(count(), most or len(items), len(items)))
        in_threads(work, items, environments, interruptions)


def in_threads(
    work: Work[Item],
    items: Sequence[Item],
    environments: Sequence[dict[str, str]],
    interruptions: Interruptions | None = None,
) -> None:
    """Calls `work` in a thread for each environment. Each item goes to the first call that asks for one.

    If a call raises, the others get no more items, and the error is raised here once they have returned.

    Args:
      work: what a thread does.
      items: none of them None.
      environments: the variables for each thread's worker processes.
      interruptions: with these, Ctrl-C is passed on, and is raised here once the calls have returned.
    """
    errors: list[BaseException] = []
    waiting: queue.SimpleQueue[Item | None] = queue.SimpleQueue()
    for item in (*items, *[None] * len(environments)):
        waiting.put(item)

    def supply() -> Iterator[Item]:
        while not errors and (item := waiting.get()) is not None:
            yield item

    def serve(core: int, environment: dict[str, str], ended: threading.Event) -> None:
        try:
            if hasattr(os, "sched_setaffinity") and (len(environments) > 1 or environment == ON_CPU):
                os.sched_setaffinity(0, {core})  # This thread's, which the processes that it starts inherit.
            work(supply(), environment)
        except BaseException as error:
            errors.append(error)
        finally:
            ended.set()

    ends = []  # Events, since a `join` that Ctrl-C has interrupted cannot be repeated.
    try:
        for core, environment in zip(itertools.cycle(available()), environments):
            ended = threading.Event()
            threading.Thread(target=serve, args=(core, environment, ended), daemon=True).start()
            ends.append(ended)
        for ended in ends:
            ended.wait()
    except KeyboardInterrupt as interrupt:
        errors.append(interrupt)
        if interruptions:
            interruptions.interrupt()
            for ended in ends:
                ended.wait()
        raise
    if errors:
        raise errors[0]
