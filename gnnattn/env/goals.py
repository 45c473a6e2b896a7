"""Other goals for a state: those of hindsight, and parts of its own. A goal is each fact's flags."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from gnnattn.data.shown import UNWANTED, WANTED
from gnnattn.env.tables import FORBIDDEN, REQUIRED, Tables

_POSITIVE = WANTED | REQUIRED
_NEGATIVE = UNWANTED | FORBIDDEN


def _conjunction(positive: jax.Array, negative: jax.Array) -> jax.Array:
    return (_POSITIVE * positive + _NEGATIVE * negative).astype(jnp.uint8)


def _has(goal: jax.Array, flags: int) -> jax.Array:
    return goal & flags == flags


def hindsight(tables: Tables, facts: jax.Array) -> jax.Array:
    """A goal that some facts meet (Andrychowicz et al. 2017).

    It has their atoms of the predicates that the task's goal requires, and that goal's other literals and comparisons
    which they meet.
    """
    return _conjunction(
        facts & (tables.hindsight | _has(tables.goal, _POSITIVE)), ~facts & _has(tables.goal, _NEGATIVE)
    )


def subset(key: jax.Array, goal: jax.Array, share: jax.Array | float) -> jax.Array:
    """A random `share` of a goal's literals and comparisons, rounded up."""
    positive = _has(goal, _POSITIVE)
    negative = _has(goal, _NEGATIVE)
    draws = jnp.where(positive | negative, jax.random.uniform(key, goal.shape), jnp.inf)
    count = jnp.ceil(share * (positive | negative).sum()).astype(jnp.int32)
    kept = draws < jnp.append(jnp.sort(draws), jnp.inf)[count.clip(0, len(goal))]
    return _conjunction(positive & kept, negative & kept)
