"""A model's own number of rounds as one loop, and the record of what happened in them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax

from gnnattn.ops import compiling

_UNROLLED_ROUNDS = 8  # On an accelerator, where a loop's turn costs more than its small kernels.
_T = TypeVar("_T")


class Trace(NamedTuple):
    """What happened in each round; every array has a leading axis L."""

    embeddings: jax.Array  # [L, N + 1, k], after the round.
    messages: jax.Array  # [L, E, k]; in the dense scope [L, N + 1, k].
    attention: jax.Array | None  # [L, E, H]; in the dense scope [L, S + 1, n, n, H].


def scan(step: Callable, start: _T, by_round: Any, rounds: int) -> tuple[_T, Trace | None]:
    """Recomputing a round in the backward pass is cheaper than storing its intermediate arrays."""
    unroll = min(rounds, _UNROLLED_ROUNDS) if compiling.for_accelerator() else 1
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), start, by_round, rounds, unroll=unroll)
