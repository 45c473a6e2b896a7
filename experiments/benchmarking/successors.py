"""How fast an engine lists and applies actions."""

from __future__ import annotations

import time

import numpy as np

from gnnattn.planning.task import Task


def per_second(task: Task, states: int = 2000) -> float:
    """Successors for each second of this process's time, over all the actions of the states of a random walk."""
    rng = np.random.default_rng(0)
    state = task.initial_state
    count = 0
    started = time.process_time()
    for _ in range(states):
        successors = task.transitions([state]).successors
        count += len(successors)
        state = int(successors[rng.integers(len(successors))]) if len(successors) else task.initial_state
    return count / (time.process_time() - started)
