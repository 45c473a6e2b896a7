"""Attention of each object over all objects of its state, as in a transformer.

It works on arrays [S + 1, n, ...], where n is the most objects that one state may have.
"""

from __future__ import annotations

import chex
import jax
import jax.numpy as jnp

from gnnattn.models import attention as attention_lib
from gnnattn.models import scores as scores_lib
from gnnattn.models import sending
from gnnattn.models.weights import Weights
from gnnattn.models.wiring import Wiring
from gnnattn.ops import attention, segments


class _Grid:
    """Moves a batch's rows to the dense arrays and back. Padding has the last place of the last state.

    Attributes:
      members: [S + 1, n] the object at each place.
      places: [N + 1] each object's place, in all the states' places in turn.
      pairs: [E] the pair of places that each of the wiring's messages joins.
    """

    def __init__(self, wiring: Wiring) -> None:
        batch = wiring.batch
        spare = batch.layout.objects
        states = batch.layout.states + 1
        n = batch.layout.largest
        if not n:
            raise ValueError("dense attention needs a layout with `largest` set")
        state = jnp.asarray(batch.state)
        rank = jnp.asarray(batch.rank)
        is_real = state < states - 1
        objects = jnp.where(is_real, jnp.arange(spare + 1), spare)
        self.shape = (states, n, n)
        self.num_pairs = states * n * n
        self.members = jnp.full((states, n), spare).at[state, rank].set(objects)
        self.places = jnp.where(is_real, state * n + rank, states * n - 1)
        pairs = self.places[wiring.receivers] * n + rank[wiring.senders]
        self.pairs = jnp.where(wiring.receivers < spare, pairs, self.num_pairs - 1)

    def by_place(self, rows: jax.Array, heads: int) -> jax.Array:
        """From [N + 1, H · d] to [S + 1, n, H, d]."""
        return segments.take(rows, self.members).reshape(*self.members.shape, heads, -1)

    def by_object(self, array: jax.Array) -> jax.Array:
        """From [S + 1, n, ...] to [N + 1, ...]."""
        return segments.take(array.reshape(self.members.size, *array.shape[2:]), self.places)

    def summed(self, of_messages: jax.Array) -> jax.Array:
        """From [E, ...] to [pairs, ...]."""
        return segments.segment_sum(of_messages, self.pairs, self.num_pairs)

    def as_scores(self, of_pairs: jax.Array) -> jax.Array:
        """From [pairs, H] to [S + 1, H, n, n]."""
        return of_pairs.reshape(*self.shape, -1).transpose(0, 3, 1, 2)


class DenseAttention:
    """An `attention.Aggregator`. Atoms and their numbers add terms to the pairs of objects that they join."""

    def __init__(self, weights: Weights, wiring: Wiring) -> None:
        config = weights.config
        own = weights / "attention"
        self._config = config
        self._weights = own
        self._receivers = wiring.receivers
        self._grid = _Grid(wiring)
        self._mask = self._visible_pairs(wiring)
        degree = self._mask.sum(axis=-1, dtype=jnp.float32)[wiring.batch.state, wiring.batch.rank][:, None]
        self._query = (own / "query").dense(config.width, config.heads * config.key_width)
        self._key = (own / "key").dense(config.width, config.heads * config.key_width)
        self._value = (own / "value").dense(config.width, config.heads * config.value_width)
        self._message = sending.object_message(weights)
        self._sharpness = attention_lib.sharpness_of(own, degree)
        self._finish = attention_lib.finisher(own, degree)

        self._score_terms = None
        self._key_terms = None
        self._value_terms = []
        if config.dense_relations != "none" and (numbers := sending.pair_numbers(weights, wiring)) is not None:
            self._key_terms = sending.linear_part(self._key, numbers)
            self._value_terms.append(sending.linear_part(self._value, numbers))
        if config.dense_relations == "terms":
            of_messages = sending.by_role(own, wiring, "score", config.heads)
            self._score_terms = self._grid.as_scores(self._grid.summed(of_messages))
            self._value_terms.append(sending.by_role(own, wiring, "value", config.heads * config.value_width))

    def _visible_pairs(self, wiring: Wiring) -> jax.Array:
        """[S + 1, n, n] whether the first of a pair attends to the second."""
        grid = self._grid
        if self._config.dense_relations == "mask":
            joins = (wiring.senders != wiring.receivers).astype(jnp.int32)
            return grid.summed(joins).reshape(grid.shape) > 0
        is_real = grid.members != wiring.batch.layout.objects
        return jnp.broadcast_to(is_real[:, None], grid.shape)

    def __call__(self, f: jax.Array) -> tuple[jax.Array, jax.Array]:
        config = self._config
        grid = self._grid
        sent = self._message(f)
        scores = self._scores(self._query(f), self._key(sent))
        if self._sharpness is not None:
            sharpness = segments.take(self._sharpness(f), grid.members)
            scores = scores * sharpness.transpose(0, 2, 1)[..., None]
        shares, normalisers = self._shares(scores)
        chex.assert_equal_shape([scores, shares])
        values = grid.by_place(self._value(sent), config.heads)
        outputs = grid.by_object(jnp.einsum("shij,sjhd->sihd", shares, values))
        shares = shares.transpose(0, 2, 3, 1)
        if self._value_terms:
            first, *others = self._value_terms
            terms = sum(others, first).reshape(-1, config.heads, config.value_width)
            shares_of_messages = segments.take(shares.reshape(-1, config.heads), grid.pairs)
            outputs += segments.segment_sum(shares_of_messages[..., None] * terms, self._receivers, len(f))
        if normalisers is not None:
            normalisers = grid.by_object(normalisers.transpose(0, 2, 1))
        return self._finish(outputs, normalisers), shares

    def _scores(self, queries: jax.Array, keys: jax.Array) -> jax.Array:
        """From each object's query and key to [S + 1, H, n, n]."""
        function = self._config.rules.attention_score.function
        if isinstance(function, str):
            scores = self._dot_products(queries, keys)
        else:
            scores = self._custom_scores(queries, keys)
        if self._score_terms is not None:
            scores += self._score_terms
        return scores_lib.clip(scores) if function == "clipped" else scores

    def _dot_products(self, queries: jax.Array, keys: jax.Array) -> jax.Array:
        config = self._config
        grid = self._grid
        scores = jnp.einsum("sihd,sjhd->shij", grid.by_place(queries, config.heads), grid.by_place(keys, config.heads))
        if self._key_terms is not None:
            products = segments.take(queries, self._receivers) * self._key_terms
            by_head = products.reshape(-1, config.heads, config.key_width).sum(axis=-1)
            scores += grid.as_scores(grid.summed(by_head))
        return scores / config.key_width**0.5

    def _custom_scores(self, queries: jax.Array, keys: jax.Array) -> jax.Array:
        grid = self._grid
        function = self._config.rules.attention_score.function
        assert callable(function)
        queries = grid.by_place(queries, self._config.heads)[:, :, None]
        keys = grid.by_place(keys, self._config.heads)[:, None]
        queries, keys = (array.reshape(grid.num_pairs, -1) for array in jnp.broadcast_arrays(queries, keys))
        if self._key_terms is not None:
            keys += grid.summed(self._key_terms)
        return grid.as_scores(scores_lib.of_pairs(function, self._weights, queries, keys))

    def _shares(self, scores: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        """The attention weights, and a softmax's log-normalisers."""
        mask = self._mask
        if self._config.attention_normaliser == "softmax":
            return attention.masked_softmax(scores, mask[:, None])
        states, heads, n, _ = scores.shape
        places = states * n
        receivers = jnp.where(mask, jnp.arange(places).reshape(states, n, 1), places).ravel()
        of_pairs = scores.transpose(0, 2, 3, 1).reshape(-1, heads)
        shares = self._config.rules.attention_normaliser(self._weights, of_pairs, receivers, places + 1)
        return jnp.where(mask[:, None], self._grid.as_scores(shares), 0), None
