"""Batches of one state each as one disjoint graph, which a network runs faster than a `vmap` over them."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.batch import Batch, Layout
from gnnattn.planning import rows as rows_lib


def _order(count: int, lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """From the order state by state to the order symbol by symbol, given each symbol's elements in one state."""
    return np.tile(np.arange(len(lengths)).repeat(lengths), count).argsort(kind="stable").astype(np.int32)


def _by_symbol(stack: jax.Array, lengths: Sequence[int] | np.ndarray) -> jax.Array:
    return stack.reshape(stack.shape[0] * stack.shape[1], *stack.shape[2:])[_order(len(stack), lengths)]


def join(stack: Batch, mask: jax.Array) -> Batch:
    """The states where `mask` [S] holds, in order and followed by padding. Actions' rows do not depend on the mask."""
    one, count = stack.layout, len(mask)
    layout = Layout(one.encoding, tuple(count * size for size in one.sizes), one.largest)
    sizes = stack.read.sum(axis=1, dtype=jnp.int32) * mask
    firsts, states = jnp.cumsum(sizes) - sizes, jnp.cumsum(mask, dtype=jnp.int32) - 1

    def renumbered(objects: jax.Array) -> jax.Array:
        return jnp.where(objects < sizes[:, None], objects + firsts[:, None], layout.objects)

    objects = jnp.arange(layout.objects + 1, dtype=jnp.int32)
    real = objects < sizes.sum()
    owners = jnp.cumsum(jnp.zeros_like(objects).at[firsts + sizes].add(1)).clip(max=count - 1)
    ranks = jnp.where(real, objects - firsts[owners], one.objects)  # Padding copies a spare object.
    action_state = jnp.where((stack.action_state == 0) & mask[:, None], states[:, None], count)
    return Batch(
        layout=layout,
        arguments=_by_symbol(renumbered(stack.arguments), np.diff(one.atom_table.starts)),
        features=stack.features[owners, ranks],
        state=jnp.where(real, states[owners], count),
        rank=ranks * real,
        read=real,
        action_arguments=_by_symbol(renumbered(stack.action_arguments), np.diff(one.action_table.starts)),
        action_state=_by_symbol(action_state, one.action_table.capacities),
        links=_by_symbol(stack.links, one.action_table.capacities),
        object_numbers=stack.object_numbers[owners, ranks],
        atom_numbers=_by_symbol(stack.atom_numbers, np.diff(one.valued_starts)),
        action_numbers=_by_symbol(stack.action_numbers, one.action_table.capacities),
    )


def split_scores(layout: Layout, count: int, scores: jax.Array) -> jax.Array:
    """[count, T] the action scores of a joined batch, as those of the batches of `layout` that it was made of."""
    return scores[rows_lib.inverse(_order(count, layout.action_table.capacities))].reshape(count, sum(layout.actions))
