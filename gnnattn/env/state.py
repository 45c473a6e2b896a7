"""The state of an episode."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gnnattn.env.dynamics import World
from gnnattn.env.tables import Rationals

NO_ACTION = -1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class EnvState:
    """A state of one task, with its goal. The first five fields are pgx's.

    Attributes:
      legal_action_mask: [actions] those that apply, also in a terminated state.
      rewards: [1] minus the cost of the last action; −1 for an illegal one, and 0 once the episode has ended.
      terminated: the goal holds, no action is legal, or an illegal one was taken.
      truncated: the episode has had its `max_steps`.
      step_count: how many actions it has had.
      solved: the goal holds.
      illegal: an action was not legal, or the task's index was out of range.
      overflow: in this state or an earlier one, atoms or actions passed a capacity, so that `observe` and `successors`
        lack some; or `inexact` is set.
      inexact: a number has outgrown the integers, so that values or verdicts may differ from the host's.
      task: its index.
      last_action: the action that led here, or −1.
      facts: the truth of each ground atom, and of some conditions.
      numbers: the value of each ground function term, and of some expressions, as fractions.
      goal: each fact's flags, as in `tables`.
    """

    legal_action_mask: jax.Array
    rewards: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    step_count: jax.Array
    solved: jax.Array
    illegal: jax.Array
    overflow: jax.Array
    inexact: jax.Array
    task: jax.Array
    last_action: jax.Array
    facts: jax.Array
    numbers: Rationals
    goal: jax.Array

    @property
    def current_player(self) -> jax.Array:
        """There is only one."""
        return jnp.zeros_like(self.task)

    @property
    def values(self) -> jax.Array:
        """`numbers` as floats, with NaN for no value."""
        return jnp.asarray(self.numbers.values)

    @property
    def world(self) -> World:
        return World(self.facts, self.numbers, self.legal_action_mask, self.inexact)

    def replace(self, **changes: Any) -> EnvState:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)


class Successors(NamedTuple):
    """A state's legal actions, in rising order and followed by padding, with the states that they lead to."""

    actions: jax.Array  # [branching]
    mask: jax.Array  # [branching] false for padding.
    states: EnvState  # Each field has a leading axis of that length.
