"""What a loss is given beside the network's outputs."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

Array = Any  # NumPy on the host, JAX under a transformation.


class Targets(NamedTuple):
    """What is known of a batch's S states and T actions.

    Attributes:
      example: [S] whether the state is a sampled example, not a successor or padding.
      values: [S] V*, or 0 where that is not `known`.
      known: [S] whether V* is known and finite.
      dead: [S] whether the state is a dead end.
      parents: [S] the example that it is a successor of, or S.
      costs: [S] the cost of getting there from the parent.
      best: [S] whether that is optimal.
      best_actions: [T] whether the action is optimal.
      dead_actions: [T] whether it leads to a dead end.
      excused_actions: [T] whether it is harmless, though not known to be optimal.
      units: [S] the mean cost of the best actions in the state's problem, free ones aside.
    """

    example: Array
    values: Array
    known: Array
    dead: Array
    parents: Array
    costs: Array
    best: Array
    best_actions: Array
    dead_actions: Array
    excused_actions: Array
    units: Array


def make_targets(
    *, leaders: Array, values: Array, units: Array, costs: Array, regrets: Array, action_regrets: Array, xp: ModuleType
) -> Targets:
    """The targets of a batch whose examples are each followed by their successors.

    Args:
      leaders: [S] the place of each state's example, or S for padding, whose other entries are not read.
      values: [S] V*: infinite for a dead end, and NaN if unknown.
      units: [S] as in `Targets`.
      costs: [S] that of the action from the example.
      regrets: [S] that action's regret.
      action_regrets: [T] each action's: -1 for one that is excused, and NaN for padding.
      xp: `numpy`, or `jax.numpy` under a transformation.
    """
    count = len(leaders)
    is_real = leaders < count
    is_example = leaders == np.arange(count)
    is_known = is_real & xp.isfinite(values)
    return Targets(
        example=is_example,
        values=xp.where(is_known, values, 0),
        known=is_known,
        dead=is_real & (values == np.inf),
        parents=xp.where(is_example, count, leaders),
        costs=xp.where(is_real, costs, 0),
        best=is_real & (regrets == 0),
        best_actions=action_regrets == 0,
        dead_actions=action_regrets == np.inf,
        excused_actions=action_regrets < 0,
        units=xp.where(is_real, units, 1),
    )
