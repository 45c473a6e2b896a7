"""Batches of one state each as one disjoint graph, which a network runs faster than a `vmap` over them."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data import layout as layout_lib
from gnnattn.data.batch import Atoms, Batch
from gnnattn.data.layout import Layout


def _flat(stack: jax.Array) -> jax.Array:
    """The rows of all states in turn."""
    return stack.reshape(stack.shape[0] * stack.shape[1], *stack.shape[2:])


def join(stack: Batch, mask: jax.Array) -> Batch:
    """The states where `mask` [S] holds, in order and followed by padding. Actions' rows do not depend on the mask."""
    one = stack.layout
    encoding = one.encoding
    count = len(mask)
    layout = Layout.holding(encoding, layout_lib.times(np.array(one.sizes), count))
    sizes = stack.read.sum(axis=1, dtype=jnp.int32) * mask
    firsts = jnp.cumsum(sizes) - sizes
    states = jnp.cumsum(mask, dtype=jnp.int32) - 1

    def renumbered(objects: jax.Array) -> jax.Array:
        return _flat(jnp.where(objects < sizes[:, None, None], objects + firsts[:, None, None], layout.objects))

    def joined(atoms: Atoms) -> Atoms:
        return Atoms(
            relation=_flat(jnp.where(mask[:, None], atoms.relation, len(encoding.senders))),
            arguments=renumbered(atoms.arguments),
            numbers=_flat(atoms.numbers),
        )

    objects = jnp.arange(layout.objects + 1, dtype=jnp.int32)
    real = objects < sizes.sum()
    owners = jnp.cumsum(jnp.zeros_like(objects).at[firsts + sizes].add(1)).clip(max=count - 1)
    ranks = jnp.where(real, objects - firsts[owners], one.objects)  # Padding copies a spare object.
    action_state = jnp.where((stack.action_state == 0) & mask[:, None], states[:, None], count)
    return Batch(
        layout=layout,
        state=jnp.where(real, states[owners], count),
        rank=ranks * real,
        read=real,
        features=stack.features[owners, ranks],
        object_numbers=stack.object_numbers[owners, ranks],
        atoms=tuple(map(joined, stack.atoms)),
        action_schema=_flat(jnp.where(mask[:, None], stack.action_schema, len(encoding.schemas))),
        action_arguments=renumbered(stack.action_arguments),
        action_state=_flat(action_state),
        links=_flat(stack.links),
        action_numbers=_flat(stack.action_numbers),
    )
