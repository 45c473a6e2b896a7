"""What a ground task's actions do, as pure functions of its `Tables`."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp

from gnnattn.env import arithmetic
from gnnattn.env.counting import Counted
from gnnattn.env.tables import FORBIDDEN, REQUIRED, ZERO, Effects, Rules, Spans, Tables, Updates
from gnnattn.ops.segments import take


class World(NamedTuple):
    """A state with all that follows from it."""

    facts: jax.Array  # [F]
    values: jax.Array  # [V] the registers.
    legal: jax.Array  # [A]


def holds(facts: jax.Array, literals: jax.Array) -> jax.Array:
    return take(facts, literals >> 1) ^ (literals & 1 > 0)


def marked(flags: jax.Array, places: jax.Array, where: jax.Array, value: bool) -> jax.Array:
    """`flags` with `value` at some of the places."""
    return flags.at[jnp.where(where, places, len(flags))].set(value, mode="drop")


def complete(tables: Tables, facts: jax.Array, values: jax.Array) -> World:
    """From the basic facts and the fluent values: expressions, comparisons, rules, and then the legal actions."""
    values = arithmetic.evaluate(tables.operations, values)
    if len(tables.rules.head) or len(tables.comparisons.fact):
        true = arithmetic.compare(tables.comparisons, values)
        facts = _derive(tables.rules, marked(facts & tables.basic, tables.comparisons.fact, true, True))
    legal = enabled(tables, facts) & holds(facts, tables.actions.comparisons).all(axis=1)
    return World(facts, values, _without_undefined(tables.updates, facts, values, legal))


def enabled(tables: Tables, facts: jax.Array) -> jax.Array:
    """[A] the actions that meet all but their numeric preconditions."""
    return tables.actions.exists & holds(facts, tables.actions.precondition).all(axis=1)


def _derive(rules: Rules, facts: jax.Array) -> jax.Array:
    """Level by level, and within a recursive level until nothing is new."""
    if not len(rules.head):
        return facts

    def fire(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        level, facts = carry
        new = (rules.level == level) & holds(facts, rules.body).all(axis=1) & ~take(facts, rules.head)
        return level + ~(rules.recursive[level] & new.any()), marked(facts, rules.head, new, True)

    return jax.lax.while_loop(lambda carry: carry[0] < len(rules.recursive), fire, (jnp.int32(0), facts))[1]


def _without_undefined(updates: Updates, facts: jax.Array, values: jax.Array, legal: jax.Array) -> jax.Array:
    """An action is illegal if an update of its has no result, or if two of one term do not commute."""
    if not len(updates.action):
        return legal
    fires = holds(facts, updates.condition)
    rivals = jax.ops.segment_sum(fires.astype(jnp.int32), updates.group, len(fires) + 1)[updates.group] > 1
    undefined = jnp.isnan(values[updates.result]) | (updates.exclusive & rivals)
    return marked(legal, updates.action, fires & undefined, False)


def apply(tables: Tables, world: World, action: jax.Array) -> World:
    """The world after a legal action. Conditions and amounts are those of the world before."""
    return complete(tables, _facts_after(tables.effects, world, action), _values_after(tables.updates, world, action))


def _firing(spans: Spans, conditions: jax.Array, world: World, action: jax.Array) -> tuple[jax.Array, jax.Array]:
    """An action's rows of a table, and which of them fire."""
    offsets = jnp.arange(len(spans.window))
    own = offsets < spans.length[action]
    rows = jnp.where(own, spans.start[action] + offsets, 0)
    return rows, own & holds(world.facts, take(conditions, rows))


def _facts_after(effects: Effects, world: World, action: jax.Array) -> jax.Array:
    if not len(effects.literal):
        return world.facts
    rows, fires = _firing(effects.spans, effects.condition, world, action)
    literals = take(effects.literal, rows)
    deletes = literals & 1 > 0
    return marked(marked(world.facts, literals >> 1, fires & deletes, False), literals >> 1, fires & ~deletes, True)


def _values_after(updates: Updates, world: World, action: jax.Array) -> jax.Array:
    values = world.values
    if not len(updates.action):
        return values
    rows, fires = _firing(updates.spans, updates.condition, world, action)
    terms = updates.term[rows]
    written = jnp.where(fires & (terms != ZERO), terms, len(values))
    changes = arithmetic.rounded(values[updates.change[rows]])
    sums = values.at[written].add(changes, mode="drop")[terms]
    sizes = abs(values).at[written].max(jnp.maximum(abs(sums), abs(changes)), mode="drop")[terms]
    results = jnp.where(updates.exclusive[rows], values[updates.result[rows]], arithmetic.tidied(sums, sizes))
    return values.at[written].set(arithmetic.rounded(results), mode="drop")


def meets(goal: jax.Array, facts: jax.Array) -> jax.Array:
    return (goal & jnp.where(facts, FORBIDDEN, REQUIRED) == 0).all()


def nth(mask: jax.Array, ranks: jax.Array) -> jax.Array:
    """The places of some of a mask's true entries, counted from 0; the last place where it has too few."""
    return jnp.minimum(Counted.of(mask).select(ranks), len(mask) - 1)


def random_action(key: jax.Array, legal: jax.Array) -> jax.Array:
    """Each legal action is as likely. It draws one number, however many actions there are."""
    return nth(legal, jax.random.randint(key, (1,), 0, legal.sum(), jnp.int32))[0]


def walk(tables: Tables, key: jax.Array, world: World, steps: jax.Array | int) -> World:
    """Takes random actions, past goal states. It stays in a state that has no action."""

    def step(i: jax.Array, world: World) -> World:
        after = apply(tables, world, random_action(jax.random.fold_in(key, i), world.legal))
        return jax.tree.map(lambda new, old: jnp.where(world.legal.any(), new, old), after, world)

    return jax.lax.fori_loop(0, steps, step, world)
