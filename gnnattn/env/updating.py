"""What a ground task's updates do: to values, to which actions are legal, and to costs.

`fires` says for each update whether its condition holds.
"""

from __future__ import annotations

import chex
import jax
import jax.numpy as jnp

from gnnattn.env import arithmetic
from gnnattn.env.tables import ADDS, ASSIGNS, LOST, ZERO, Rationals, Tables, Updates


def _leaders(updates: Updates, fires: jax.Array) -> jax.Array:
    """For each update that fires, the first that does of its action's updates of the same term."""
    rows = jnp.arange(len(fires))
    if len(updates.turns) <= 1:
        return rows
    firsts = jax.ops.segment_min(jnp.where(fires, rows, len(fires) - 1), updates.group, len(fires) + 1)
    return firsts[updates.group]


def failures(tables: Tables, fires: jax.Array, numbers: Rationals) -> tuple[jax.Array, jax.Array]:
    """Which updates make their actions illegal, and whether rounding leaves that in doubt.

    One does if it has no result, or if it meets another of the same term, unless both add or both assign one value.
    """
    updates = tables.updates
    chex.assert_equal_shape([fires, updates.action])
    results = arithmetic.taken(numbers, updates.result)
    is_undefined = fires & jnp.isnan(results.values)
    if len(updates.turns) <= 1:
        return is_undefined, jnp.bool_(False)
    leaders = _leaders(updates, fires)
    follows = fires & (leaders != jnp.arange(len(fires)))
    both_add = (updates.kind == ADDS) & (updates.kind[leaders] == ADDS)
    both_assign = (updates.kind == ASSIGNS) & (updates.kind[leaders] == ASSIGNS)
    led = arithmetic.taken(results, leaders)
    differences = arithmetic.operate(arithmetic.COMPARE, results, led, tables.operations.has_fractions)
    agree = both_add | (both_assign & (differences.values == 0))
    clashes = follows & ~agree
    is_in_doubt = follows & both_assign & (differences.accuracy == LOST)
    return is_undefined | clashes, is_in_doubt.any()


def costs(tables: Tables, fires: jax.Array, values: jax.Array) -> jax.Array:
    """[A] what each legal action adds to the metric."""
    updates = tables.updates
    rises = values[updates.rise]
    rises = jnp.where(jnp.isnan(rises), values[updates.result], rises)  # A term without a value counts from 0.
    is_first = _leaders(updates, fires) == jnp.arange(len(fires))
    counts = fires & (updates.weight != 0) & ((updates.kind == ADDS) | is_first)
    charges = jnp.where(counts, updates.weight * rises, 0)
    return tables.actions.cost + jax.ops.segment_sum(charges, updates.action, len(tables.actions.cost))


def numbers_after(tables: Tables, rows: jax.Array, fires: jax.Array, numbers: Rationals) -> Rationals:
    """The registers with the fluent values after one action's updates, which are these `rows` of the table."""
    updates = tables.updates
    chex.assert_equal_shape([rows, fires])
    has_fractions = tables.operations.has_fractions
    terms = updates.term[rows]
    fires &= terms != ZERO
    results = arithmetic.taken(numbers, updates.result[rows])
    changes = arithmetic.taken(numbers, updates.change[rows])

    def written(numbers: Rationals, where: jax.Array, new: Rationals) -> Rationals:
        places = jnp.where(where, terms, len(numbers.values))
        if has_fractions:
            new = arithmetic.simplified(new, jnp.maximum(tables.operations.denominator[0], 1), where)
        return arithmetic.written(numbers, places, new)

    def one_turn(turn: jax.Array, numbers: Rationals) -> Rationals:
        sums = arithmetic.operate(arithmetic.ADD, arithmetic.taken(numbers, terms), changes, has_fractions)
        new = arithmetic.selected(updates.kind[rows] == ADDS, sums, results)
        return written(numbers, fires & (updates.turn[rows] == turn), new)

    if len(updates.turns) <= 1:
        return written(numbers, fires, results)
    return jax.lax.fori_loop(0, len(updates.turns), one_turn, numbers)
