"""What a ground task's actions do, as pure functions of its `Tables`."""

from __future__ import annotations

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from gnnattn.env import arithmetic, updating
from gnnattn.env.tables import EXACT, FORBIDDEN, LOST, REQUIRED, ZERO, Effects, Rationals, Rules, Spans, Tables
from gnnattn.ops.counting import Counted
from gnnattn.ops.segments import take


class World(NamedTuple):
    """A state with all that follows from it."""

    facts: jax.Array  # [F]
    numbers: Rationals  # [V] the registers.
    legal: jax.Array  # [A]
    inexact: jax.Array  # Whether rounding may have changed a value or a verdict, here or on the way here.


def holds(facts: jax.Array, literals: jax.Array) -> jax.Array:
    """Whether each literal is true."""
    is_negated = literals & 1 > 0
    return take(facts, literals >> 1) ^ is_negated


def marked(flags: jax.Array, places: jax.Array, where: jax.Array, *, value: bool) -> jax.Array:
    """`flags` with `value` at those of the `places` that `where` picks."""
    chex.assert_equal_shape([places, where])
    return flags.at[jnp.where(where, places, len(flags))].set(value, mode="drop")


def complete(tables: Tables, facts: jax.Array, numbers: Rationals, inexact: jax.Array) -> World:
    """Works out expressions, comparisons, rules, and then the legal actions.

    Args:
      tables: the task's.
      facts: [F] of which only the basic ones are read.
      numbers: [V] of which only the fluent values and the constants are read.
      inexact: whether rounding may have changed something on the way here.
    """
    chex.assert_equal_shape([facts, tables.basic])
    numbers = arithmetic.evaluate(tables.operations, numbers)
    if len(tables.rules.head) or len(tables.comparisons.fact):
        is_met = arithmetic.compare(tables.comparisons, numbers.values)
        facts = marked(facts & tables.basic, tables.comparisons.fact, is_met, value=True)
        facts = _derive(tables.rules, facts)
    has_margins = holds(facts, tables.actions.comparisons).all(axis=1)
    legal = enabled(tables, facts) & has_margins
    if len(tables.updates.action):
        fires = holds(facts, tables.updates.condition)
        fails, in_doubt = updating.failures(tables, fires, numbers)
        legal = marked(legal, tables.updates.action, fails, value=False)
        inexact |= in_doubt
    is_rounded = jnp.where(tables.fluent, numbers.accuracy != EXACT, numbers.accuracy == LOST)
    world = World(facts=facts, numbers=numbers, legal=legal, inexact=inexact | is_rounded.any())
    return _with_costs(tables, world)


def costs(tables: Tables, world: World) -> jax.Array:
    """[A] what each legal action adds to the metric."""
    if not (len(tables.actions.cost_register) and len(tables.updates.action)):
        return jnp.asarray(tables.actions.cost)
    return updating.costs(tables, holds(world.facts, tables.updates.condition), world.numbers.values)


def _with_costs(tables: Tables, world: World) -> World:
    """Writes costs that depend on the state where a network reads them. As on the host, it sees a gain as free."""
    registers = tables.actions.cost_register
    if not len(registers):
        return world
    places = jnp.where(registers == ZERO, len(world.numbers.values), registers)
    shown = jnp.maximum(costs(tables, world)[: len(registers)], 0)
    values = jnp.asarray(world.numbers.values).at[places].set(shown, mode="drop")
    return world._replace(numbers=world.numbers._replace(values=values))


def enabled(tables: Tables, facts: jax.Array) -> jax.Array:
    """[A] the actions that meet all but their numeric preconditions."""
    return tables.actions.exists & holds(facts, tables.actions.precondition).all(axis=1)


def _derive(rules: Rules, facts: jax.Array) -> jax.Array:
    """Level by level, and within a recursive level until nothing is new."""
    if not len(rules.head):
        return facts

    def fire(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        level, facts = carry
        fires = (rules.level == level) & holds(facts, rules.body).all(axis=1)
        is_new = fires & ~take(facts, rules.head)
        must_repeat = rules.recursive[level] & is_new.any()
        return level + ~must_repeat, marked(facts, rules.head, is_new, value=True)

    def has_levels_left(carry: tuple[jax.Array, jax.Array]) -> jax.Array:
        level, _ = carry
        return level < len(rules.recursive)

    _, facts = jax.lax.while_loop(has_levels_left, fire, (jnp.int32(0), facts))
    return facts


def apply(tables: Tables, world: World, action: jax.Array) -> World:
    """The world after a legal action. Conditions and amounts are those of the world before."""
    numbers = world.numbers
    if len(tables.updates.action):
        rows, fires = _firing(tables.updates.spans, tables.updates.condition, world, action)
        numbers = updating.numbers_after(tables, rows, fires, numbers)
    return complete(tables, _facts_after(tables.effects, world, action), numbers, world.inexact)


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
    facts = marked(world.facts, literals >> 1, fires & deletes, value=False)
    return marked(facts, literals >> 1, fires & ~deletes, value=True)


def meets(goal: jax.Array, facts: jax.Array) -> jax.Array:
    """Whether no true fact is forbidden, and no false one required."""
    chex.assert_equal_shape([goal, facts])
    violated = goal & jnp.where(facts, FORBIDDEN, REQUIRED)
    return (violated == 0).all()


def nth(mask: jax.Array, ranks: jax.Array) -> jax.Array:
    """The places of some of a mask's true entries, counted from 0; the last place where it has too few."""
    return jnp.minimum(Counted.of(mask).select(ranks), len(mask) - 1)


def random_action(key: jax.Array, legal: jax.Array) -> jax.Array:
    """Each legal action is as likely. It draws one number, however many actions there are."""
    rank = jax.random.randint(key, (1,), 0, legal.sum(), jnp.int32)
    return nth(legal, rank)[0]


def walk(tables: Tables, key: jax.Array, world: World, steps: jax.Array | int) -> World:
    """Takes random actions, past goal states. It stays in a state that has no action."""

    def step(i: jax.Array, world: World) -> World:
        action = random_action(jax.random.fold_in(key, i), world.legal)
        after = apply(tables, world, action)
        return jax.tree.map(lambda new, old: jnp.where(world.legal.any(), new, old), after, world)

    return jax.lax.fori_loop(0, steps, step, world)
