"""A transformer whose tokens are the objects and the atoms. It uses only what a plugin can."""

from __future__ import annotations

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from gnnattn.models.config import Config
from gnnattn.models.graph import Graph
from gnnattn.ops import segments


class Block(nn.Module):
    """Each token attends to the sources that messages join it to, and an MLP follows."""

    config: Config

    @nn.compact
    def __call__(self, graph: Graph, tokens: Array, to: Array, sources: Array, of: Array, context: Array) -> tuple:
        """Message e joins `tokens[to[e]]` and `sources[of[e]]`. Returns the new tokens and the weights [E, heads]."""
        k = self.config.width
        heads = self.config.heads

        def with_role(name: str, width: int) -> Array:
            projected = nn.Dense(heads * width, name=name)(sources)[of]
            gain = nn.Embed(graph.num_roles, heads * width, name=f"{name}_gain")(graph.roles)
            shift = nn.Embed(graph.num_roles, heads * width, name=f"{name}_shift")(graph.roles)
            return (projected * (1 + gain) + shift).reshape(-1, heads, width)

        keys = with_role("key", self.config.key_width)
        values = with_role("value", self.config.value_width)
        queries = nn.Dense(heads * self.config.key_width, name="query")(tokens)[to].reshape(keys.shape)
        sharpness = jnp.log1p(segments.sizes(to, len(tokens)))[to]  # Or the softmax would flatten as degrees grow.
        scores = (queries * keys).sum(axis=-1) * sharpness / self.config.key_width**0.5
        weights = segments.segment_softmax(scores, to, len(tokens))
        heard = segments.segment_sum(weights[..., None] * values, to, len(tokens)).reshape(len(tokens), -1)
        tokens = nn.LayerNorm(name="norm")(tokens + nn.Dense(k, name="output")(heard))
        hidden = nn.relu(nn.Dense(2 * k, name="inner")(jnp.concatenate([tokens, context], axis=1)))
        return nn.LayerNorm(name="second_norm")(tokens + nn.Dense(k, name="outer")(hidden)), weights


class Round(nn.Module):
    """Atoms attend to their arguments, and then objects to their atoms. Both recall their first embeddings."""

    config: Config

    @nn.compact
    def __call__(self, graph: Graph, objects: Array, atoms: Array, first_objects: Array, first_atoms: Array) -> tuple:
        atoms, _ = Block(self.config, name="atoms")(graph, atoms, graph.atoms, objects, graph.receivers, first_atoms)
        summary = segments.segment_max(objects, graph.object_states, graph.num_states)[graph.object_states]
        context = jnp.concatenate([first_objects, summary], axis=1)
        block = Block(self.config, name="objects")
        objects, weights = block(graph, objects, graph.receivers, atoms, graph.atoms, context)
        return objects, atoms, weights


class AtomTransformer(nn.Module):
    """The processor."""

    config: Config

    @nn.compact
    def __call__(self, graph: Graph, objects: Array, atoms: Array) -> Array:
        if self.config.shared_rounds:
            return graph.repeat(Round(self.config, name="round"), objects, atoms, objects, atoms)[0]
        layers = [Round(self.config, name=f"round_{i}") for i in range(self.config.rounds)]
        return graph.repeat(layers, objects, atoms, objects, atoms)[0]
