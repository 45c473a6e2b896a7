"""The heads, which read the last round's embeddings f [N + 1, k]."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import chex
import jax
import jax.numpy as jnp

from gnnattn.data import magnitudes
from gnnattn.data.batch import Batch
from gnnattn.data.encoding import Encoding
from gnnattn.data.shown import LINK_FEATURES
from gnnattn.models import tiling
from gnnattn.models.stacking import Spec
from gnnattn.models.weights import BIAS_STD, NUMBERS_STD, Listed, Weights, matrix
from gnnattn.ops import layers, segments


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
    layout = batch.layout
    k = weights.config.width
    chex.assert_shape(f, (layout.objects + 1, k))
    pooled = segments.segment_max(f, _readers(batch), layout.states + 1)
    context = (weights / "summary").dense(k, 2 * k, bias=False)(pooled)
    if not (layout.actions and layout.encoding.schemas):
        return jnp.zeros(layout.actions)
    stacks = _schema_stacks(weights, layout.encoding)
    dense = functools.partial(layers.dense, dtype=weights.config.dtype)

    def score_tile(schema: jax.Array, rows: jax.Array) -> jax.Array:
        def flat(array: jax.Array) -> jax.Array:
            return array.reshape(len(rows), -1).astype(jnp.float32)

        own = {name: segments.pick(stack, schema) for name, stack in stacks.items()}
        arguments = segments.take(f, segments.pick(batch.action_arguments, rows).ravel())
        hidden = dense(flat(arguments), own["inner/w"], own["inner/b"])
        hidden += segments.take(context, segments.pick(batch.action_state, rows))
        if "links" in own:
            hidden += flat(segments.pick(batch.links, rows)) @ own["links"]
        if "numbers" in own:
            hidden += flat(segments.pick(batch.action_numbers, rows)) @ own["numbers"]
        return dense(weights.activation(hidden), own["outer/w"], own["outer/b"])[:, 0]

    return tiling.map_actions(score_tile, batch)


def _schema_stacks(weights: Weights, encoding: Encoding) -> dict[str, jax.Array]:
    """All schemas are one family. One with fewer arguments, links or numbers than another has zeros for the rest."""
    actions = encoding.signature.actions
    k = weights.config.width

    def for_inputs(widths: Iterable[int], std: float) -> list[Spec | None]:
        return [Spec((width, 2 * k), std) if width else None for width in widths]

    specs: dict[str, Sequence[Spec | None]] = {
        "inner/w": [matrix(action.arity * k, 2 * k) for action in actions],
        "inner/b": [Spec((2 * k,), BIAS_STD)] * len(actions),
        "links": for_inputs((LINK_FEATURES * len(action.links) for action in actions), std=0.5),
        "numbers": for_inputs((magnitudes.FEATURES * encoding.number_count(action) for action in actions), NUMBERS_STD),
        "outer/w": [matrix(2 * k, 1)] * len(actions),
        "outer/b": [Spec((1,), BIAS_STD)] * len(actions),
    }
    schemas = weights.of(Listed("schemas", [f"schema:{action.name}" for action in actions]))
    return {name: schemas.stack(name, own) for name, own in specs.items() if any(own)}
