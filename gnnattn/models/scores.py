"""The scores of attention. Each takes its weights and the wiring, and gives a `Scorer`.

The score s is one head's, for a message m of the role (p, j) to the object o.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from gnnattn.data.encoding import Group
from gnnattn.models import sending
from gnnattn.models.custom import call_custom, graph_of, with_keywords
from gnnattn.models.rules import Function
from gnnattn.models.weights import RowLayer, Weights, for_each_head
from gnnattn.models.wiring import Wiring
from gnnattn.ops import segments
from gnnattn.runtime.errors import InputError

Scorer = Callable[[jax.Array, jax.Array], jax.Array]  # From the embeddings and the keys [E, H · d_k] to scores [E, H].
_LARGEST_SCORE = 5.0


def dot(weights: Weights, wiring: Wiring) -> Scorer:
    """s = (f(o) W_Q)·(m W_K) / √d_k (Vaswani et al. 2017)."""
    config = weights.config
    query = (weights / "query").dense(config.width, config.heads * config.key_width)

    def score(f: jax.Array, keys: jax.Array) -> jax.Array:
        products = segments.take(query(f) / config.key_width**0.5, wiring.receivers) * keys
        return products.reshape(-1, config.heads, config.key_width).sum(-1)

    return score


def clipped(weights: Weights, wiring: Wiring) -> Scorer:
    """s = (f(o) W_Q)·(m W_K) / √d_k, clipped to ±5 (Dwivedi and Bresson 2021)."""
    score = dot(weights, wiring)
    return lambda f, keys: clip(score(f, keys))


def clip(scores: jax.Array) -> jax.Array:
    return jnp.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)


def receiver(weights: Weights, wiring: Wiring) -> Scorer:
    """s = f(o)·w_{p,j}, as in the dense synthesiser (Tay et al. 2021)."""
    k = weights.config.width
    heads = weights.config.heads

    def of_receivers(weights: Weights, group: Group) -> RowLayer:
        vectors = weights.of(group)("score", (group.arity, k, heads))
        return lambda f, atoms: jnp.einsum("ajk,jkh->ajh", segments.take(f, atoms), vectors)

    scorers = [sending.by_relation(weights, table, of_receivers) for table in wiring.tables]
    return lambda f, keys: sending.joined([score(f) for score in scorers], heads)


def fixed(weights: Weights, wiring: Wiring) -> Scorer:
    """s = w_{p,j}, as in the random synthesiser (Tay et al. 2021)."""
    scores = sending.by_role(weights, wiring, "score", weights.config.heads)
    return lambda f, keys: scores


def edge(weights: Weights, wiring: Wiring) -> Callable[..., tuple[jax.Array, jax.Array]]:
    """s = Σ w clipped to ±5, for w = f(o) W_Q ⊙ m W_K ⊙ e W_E / √d_k (Dwivedi and Bresson 2021).

    Its scorer also takes the edges' embeddings e, and also gives w.
    """
    config = weights.config
    query, gate = ((weights / name).dense(config.width, config.heads * config.key_width) for name in ("query", "edge"))

    def score(f: jax.Array, keys: jax.Array, e: jax.Array) -> tuple[jax.Array, jax.Array]:
        w = segments.take(query(f) / config.key_width**0.5, wiring.receivers) * keys * gate(e)
        scores = w.reshape(-1, config.heads, config.key_width).sum(-1)
        return clip(scores), w

    return score


def from_function(function: Function, weights: Weights, wiring: Wiring) -> Scorer:
    """s = function(param, f(o) W_Q, m W_K)."""
    config = weights.config
    query = (weights / "query").dense(config.width, config.heads * config.key_width)
    return lambda f, keys: of_pairs(function, weights, segments.take(query(f), wiring.receivers), keys)


def of_pairs(function: Function, weights: Weights, queries: jax.Array, keys: jax.Array) -> jax.Array:
    """[E, H] the scores that a user's function gives to queries and keys [E, H · d_k]."""
    shape = len(keys), weights.config.heads, weights.config.key_width

    def one_score(param: Function, message: jax.Array, query: jax.Array, key: jax.Array) -> jax.Array:
        own = with_keywords(function, graph=lambda: graph_of(weights.batch, message), builtin=_of_one_key)
        return call_custom("attention_score", own, (), param, query, key)

    def one_head(param: Function, queries: jax.Array, keys: jax.Array) -> jax.Array:
        return jax.vmap(functools.partial(one_score, param))(jnp.arange(len(keys)), queries, keys)

    return for_each_head(weights / "score", one_head, queries.reshape(shape), keys.reshape(shape))


def _of_one_key(name: str, query: jax.Array, key: jax.Array) -> jax.Array:
    """A score's `builtin`."""
    if name not in ("dot", "clipped"):
        raise InputError(f"builtin({name!r}): the scores of a query and a key alone are dot and clipped")
    score = query @ key / len(key) ** 0.5
    return clip(score) if name == "clipped" else score
