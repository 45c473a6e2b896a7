"""Calling a function of the user's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from gnnattn.data.batch import Batch
from gnnattn.models import rules
from gnnattn.models.rules import Function
from gnnattn.runtime.errors import InputError

if TYPE_CHECKING:
    from gnnattn.models.graph import Graph


def with_keywords(function: Function, *, graph: Callable[[], Graph], builtin: Function) -> Function:
    """A function of the user's, with the keywords that it asks for. `graph` makes what that keyword gets."""
    keywords: dict[str, Any] = {}
    if rules.takes(function, "graph"):
        keywords["graph"] = graph()
    if rules.takes(function, "builtin"):
        keywords["builtin"] = builtin
    return functools.partial(function, **keywords)


def graph_of(batch: Batch, messages: jax.Array | None = None) -> Graph:
    """What a rule's keyword `graph` gets. A rule for some `messages` gets their entries alone."""
    from gnnattn.models import graph  # Flax takes long to import.

    whole = graph.of_batch(batch)
    return whole if messages is None else graph.of_messages(whole, messages)


def call_custom(kind: str, function: Callable[..., jax.Array], shape: tuple[int, ...], *inputs: object) -> jax.Array:
    """Calls a function of the user's, and checks the shape of its result."""
    result = function(*inputs)
    if isinstance(result, tuple | list | dict) or result is None:
        raise InputError(f"the {kind} function must return an array of shape {shape}, not a {type(result).__name__}")
    if jnp.shape(result) != shape:
        raise InputError(f"the {kind} function must return an array of shape {shape}, not {jnp.shape(result)}")
    return result
