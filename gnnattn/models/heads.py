"""The heads, which read the last round's embeddings f [N + 1, k]."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from gnnattn.data import magnitudes
from gnnattn.data.batch import Batch
from gnnattn.data.encoding import LINK_FEATURES
from gnnattn.models.weights import Weights
from gnnattn.ops import segments


def _readers(batch: Batch) -> jax.Array:
    """Each object's state, or the spare state for one that the readout passes over."""
    return jnp.where(batch.read, batch.state, batch.layout.states)


def state_values(weights: Weights, batch: Batch, f: jax.Array) -> jax.Array:
    """[S] V, by the model's readout rule."""
    return weights.config.rules.readout(weights, f, _readers(batch), batch.layout.states + 1)[:-1]


def dead_ends(weights: Weights, batch: Batch, f: jax.Array) -> jax.Array:
    """[S] the log-odds of a dead end, max_o MLP(f(o)): one object's evidence is enough, however many there are."""
    evidence = weights.mlp(weights.config.width, 1)(f)
    return segments.segment_max(evidence, _readers(batch), batch.layout.states + 1)[:-1, 0]


def action_scores(weights: Weights, batch: Batch, f: jax.Array) -> jax.Array:
    """[T] MLP_schema(the arguments' embeddings ‖ the links between them ‖ numbers ‖ max_o f(o)) for every action."""
    layout, k = batch.layout, weights.config.width
    pooled = segments.segment_max(f, _readers(batch), layout.states + 1)
    context = (weights / "summary").dense(k, 2 * k, bias=False)(pooled)
    table, scores = layout.action_table, [jnp.zeros(0)]
    for i, (action, count) in enumerate(zip(layout.encoding.signature.actions, layout.actions)):
        if not count:
            continue
        rows, own = slice(*table.row_starts[i : i + 2]), weights / f"schema:{action.name}"
        arguments = batch.action_arguments[slice(*table.starts[i : i + 2])].reshape(count, action.arity)
        links = jnp.asarray(batch.links[rows, : LINK_FEATURES * len(action.links)], jnp.float32)
        hidden = (own / "inner").dense_of_rows(action.arity * k, 2 * k)(f, arguments)
        hidden += segments.take(context, batch.action_state[rows])
        if action.links:
            hidden += links @ own("links", (links.shape[1], 2 * k), std=0.5)
        if width := layout.encoding.number_count(action):
            numbers = jnp.asarray(batch.action_numbers[rows, :width]).reshape(count, -1)
            hidden += numbers @ own.numbers(width * magnitudes.FEATURES, 2 * k)
        scores.append((own / "outer").dense(2 * k, 1)(weights.activation(hidden))[:, 0])
    return jnp.concatenate(scores)
