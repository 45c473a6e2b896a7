"""`planning.symmetry` on the device. A model with action atoms is shown one action of each orbit, as on the host.

Objects and actions are compared by 32-bit hashes.
"""

from __future__ import annotations

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.batch import Array
from gnnattn.env import arithmetic
from gnnattn.env.grounding import Grounding
from gnnattn.env.state import EnvState
from gnnattn.env.tables import FORBIDDEN, REQUIRED, Tables
from gnnattn.pddl import expressions
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Task

_BLANK = -2


class Occurrences(NamedTuple):
    """The places that objects fill in atoms, or in function terms."""

    object: Array
    context: Array  # A hash of the row with that place blanked out. It is odd, but for padding.
    source: Array  # The atom's fact, or the term's register.


class Twins(NamedTuple):
    classes: Array  # [n] each object's by all that is static, plus 1.
    needed: Array  # [n] as `symmetry.twins_needed` gives them.
    in_atoms: Occurrences
    in_terms: Occurrences
    order: Array  # [A] each action's place in the host's order.


def make_twins(grounding: Grounding) -> Twins:
    facts = grounding.facts
    registers = grounding.registers
    count = len(grounding.task.instance.objects)
    visible = facts.atoms[:, 0] < grounding.program.visible
    return Twins(
        classes=np.append(_static_classes(grounding.task) + 1, 0).astype(np.int32),
        needed=np.append(grounding.program.twins_needed[:count], 0).astype(np.int32),
        in_atoms=_occurrences(facts.atoms[visible], facts.of_atoms[visible]),
        in_terms=_occurrences(registers.terms, registers.of_terms),
        order=rows_lib.inverse(rows_lib.keys(grounding.actions).argsort()),
    )


def _static_classes(task: Task) -> np.ndarray:
    """The host's, before it sees the goal's literals, which the device may change."""
    classes = task.static_twins.copy()
    named = {name for goal in task.numeric_goal for term in expressions.terms(goal) for name in term.args}
    named.update(task.goal_choice.named if task.goal_choice else ())
    apart = np.flatnonzero([name in named for name in task.instance.objects])
    classes[apart] = len(classes) + apart
    return classes


def _occurrences(rows: np.ndarray, sources: np.ndarray) -> Occurrences:
    owners, slots = np.nonzero(rows[:, 1:] >= 0)
    contexts = rows[owners]
    contexts[np.arange(len(owners)), slots + 1] = _BLANK
    hashes = rows_lib.scramble(rows_lib.keys(contexts)).astype(np.uint32) | 1
    return Occurrences(rows[owners, slots + 1], hashes, sources[owners].astype(np.int32))


def _mixed(x: jax.Array, y: jax.Array) -> jax.Array:
    """A hash of two numbers, through the finaliser of MurmurHash3."""
    x = x.astype(jnp.uint32) * np.uint32(0x9E3779B1) + y.astype(jnp.uint32)
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def _folded(x: jax.Array) -> jax.Array:
    """A hash of an integer of any width."""
    return _mixed(x >> 16 >> 16, x)


def _classes(twins: Twins, state: EnvState) -> tuple[jax.Array, jax.Array]:
    """Each object's first twin, and how many of its twins come before it."""
    codes = (state.facts | state.goal & (REQUIRED | FORBIDDEN))[twins.in_atoms.source]
    numbers = arithmetic.reduced(arithmetic.taken(state.numbers, twins.in_terms.source))
    values = numbers.values
    bits = _mixed(_folded(numbers.numerators), _folded(numbers.denominators))
    hashes = jnp.zeros(len(twins.classes), jnp.uint32)
    hashes = _with_occurrences(hashes, twins.in_atoms, contents=codes, is_held=codes > 0)
    hashes = _with_occurrences(hashes, twins.in_terms, contents=bits, is_held=~jnp.isnan(values))
    are_alike = hashes[:, None] == hashes[None]
    are_twins = are_alike & (twins.classes[:, None] == twins.classes[None])
    return are_twins.argmax(axis=1), jnp.tril(are_twins, -1).sum(axis=1)


def _with_occurrences(hashes: jax.Array, places: Occurrences, *, contents: jax.Array, is_held: jax.Array) -> jax.Array:
    """Adds to each object's hash those of its places that hold something."""
    chex.assert_equal_shape([places.object, contents, is_held])
    counts = is_held & (places.context > 0)
    return hashes.at[places.object].add(_mixed(places.context, contents) * counts)


def representatives(tables: Tables, twins: Twins, state: EnvState) -> jax.Array:
    """[A] for each legal action, the first of its orbit that has no spare twin."""
    classes, ranks = _classes(twins, state)
    arguments = tables.actions.rows[:, 1:] - 1
    used = arguments >= 0
    actions = jnp.arange(len(arguments))
    has_spare = (used & (ranks >= twins.needed)[arguments]).any(axis=1)
    first_slots = (arguments[:, :, None] == arguments[:, None, :]).argmax(axis=2)
    by_slot = _mixed(classes[arguments] * used, first_slots)
    by_slot = _mixed(by_slot, jnp.arange(used.shape[1])[None])
    schemas = tables.actions.rows[:, 0]
    orbits = _mixed(by_slot.sum(axis=1, dtype=jnp.uint32), schemas)
    keys = (~state.legal_action_mask, orbits, has_spare, twins.order)
    _, orbits, _, _, ordered = jax.lax.sort((*keys, actions), num_keys=len(keys))
    firsts = jax.lax.cummax(jnp.where(orbits != jnp.roll(orbits, 1), actions, 0))
    return actions.at[ordered].set(ordered[firsts])
