"""What relaxed plans say of a state's actions. A network takes these *hints*, and learns how far to trust them.

News crosses one atom a round, but a relaxed plan reaches a goal at any distance. Each action has two flags:

1. Whether it is the next step of a relaxed plan for one of the nearest open goals.
2. Whether it is *helpful*, as it adds any fact of the relaxed plan for the first of those (Hoffmann and Nebel, 2001).

Both are NaN where a state has no hints. Farther goals give none: in a large task nearly every action serves one, so a
network that had learned to rely on that would go astray.
"""

from __future__ import annotations

import numpy as np

from gnnattn.planning import rows as rows_lib
from gnnattn.planning.successors import Relaxation
from gnnattn.planning.task import Task

WIDTH = 2
_MOST_GOALS = 8  # Of those that are equally near.


def absent(actions: int) -> np.ndarray:
    return np.full((actions, WIDTH), np.nan, np.float32)


def of_actions(task: Task, relaxation: Relaxation, state: int, actions: np.ndarray) -> np.ndarray:
    """[T, WIDTH]. An action also has the hints of those that are symmetric to it."""
    steps, helpful = relaxation.hints(state, _MOST_GOALS)
    orbits = task.orbit_keys(state, np.concatenate([actions, steps, helpful]))
    own = orbits[: len(actions)]
    of_steps = orbits[len(actions) : len(actions) + len(steps)]
    of_helpful = orbits[len(actions) + len(steps) :]
    hints = np.empty((len(actions), WIDTH), np.float32)
    hints[:, 0] = rows_lib.contains(np.sort(of_steps), own)
    hints[:, 1] = rows_lib.contains(np.sort(of_helpful), own)
    return hints
