"""The processors. Each takes the `Config`, and gives a Linen module, or None for the rounds of the other rules.

The module maps a `Graph` and the first embeddings of the objects and the atoms to the objects' last embeddings.
"""

from __future__ import annotations

import functools
import logging
import sys
from typing import Any, NamedTuple

import flax.errors
import flax.linen as nn
import jax
import jax.numpy as jnp

from gnnattn.data import batch as batch_lib
from gnnattn.data.batch import Batch
from gnnattn.data.signature import Signature
from gnnattn.models import graph as graph_lib
from gnnattn.models import looping
from gnnattn.models.atom_transformer import AtomTransformer
from gnnattn.models.config import Config
from gnnattn.models.custom import call_custom
from gnnattn.models.rules import Function, Rule
from gnnattn.models.scanning import Trace
from gnnattn.models.weights import Weights
from gnnattn.ops import compiling
from gnnattn.runtime.errors import InputError

_PREFIX = "processor/"  # Starts the names of a module's parameters.


def rounds(config: Config) -> None:
    """f = update(f, aggregate {message}), L times (Gilmer et al. 2017). `network` runs these itself."""


def atom_transformer(config: Config) -> nn.Module:
    """x = Block(x, its neighbours) for atoms and then objects, with the block of Vaswani et al. (2017)."""
    return AtomTransformer(config)


def from_function(function: Function, config: Config) -> nn.Module:
    """A Linen module, a class of Linen or NNX modules, or a function from the `Config` to a Linen module."""
    if isinstance(function, nn.Module):
        return function
    if isinstance(function, type) and issubclass(function, nn.Module):
        keywords: dict[str, Any] = {"config": config} if "config" in function.__dataclass_fields__ else {}
        return function(parent=None, **keywords)
    nnx = sys.modules.get("flax.nnx")  # Importing it takes long, and fails under some releases of JAX.
    if nnx and isinstance(function, type) and issubclass(function, nnx.Module):
        return nnx.bridge.to_linen(function, config)
    make: Any = function
    module = None if nnx and isinstance(make, nnx.Module) else make(config)
    if not isinstance(module, nn.Module):
        raise InputError(
            "a processor must be a Linen module, a class of Linen or NNX modules, or a function from the Config to a "
            "Linen module, such as nnx.bridge.to_linen gives"
        )
    return module


class _Outline(NamedTuple):
    """A module's parameters as a tree of shapes, and `Log.follows_depth`."""

    shapes: Any
    follows_depth: bool


def _init(config: Config, signature: Signature, log: looping.Log, key: jax.Array) -> Any:
    batch = batch_lib.smallest(config.encoding(signature))
    graph = graph_lib.of_batch(batch, looping.Depth(own=None, log=log))
    objects = jnp.zeros((len(graph.object_states), config.width))
    atoms = jnp.zeros((len(graph.atom_states), config.width))
    variables = config.rules.processor(config).init(key, graph, objects, atoms)
    if others := variables.keys() - {"params"}:
        raise InputError(f"a processor can have no variables but params, and this one has {min(others)}")
    return nn.unbox(variables.get("params", {}))


@functools.lru_cache(maxsize=64)
def _outline(config: Config, signature: Signature, rule: Rule) -> _Outline:
    """`rule` is part of the cache's key, as a name can be registered again."""
    log = looping.Log()
    shapes = compiling.eval_shape(lambda: _init(config, signature, log, jax.random.key(0)))
    return _Outline(shapes=shapes, follows_depth=log.follows_depth)


def _name(path: jax.tree_util.KeyPath) -> str:
    return _PREFIX + jax.tree_util.keystr(path, simple=True, separator="/")


def initial_parameters(config: Config, signature: Signature, key: jax.Array) -> dict[str, jax.Array]:
    """Those of the processor's module by name, from its own initialisers."""
    if config.max_rounds > config.rounds and not _outline(config, signature, config.rules.processor).follows_depth:
        logging.getLogger("gnnattn").warning(
            f"max_rounds={config.max_rounds} has no effect, as the processor does not give a layer to graph.repeat"
        )
    tree = jax.jit(functools.partial(_init, config, signature, looping.Log()))(key)
    return {_name(path): leaf.astype(jnp.float32) for path, leaf in jax.tree.leaves_with_path(tree)}


def run(
    weights: Weights,
    batch: Batch,
    objects: jax.Array,
    atoms: jax.Array,
    *,
    rounds: jax.Array | int | None,
    warm_up: jax.Array | None,
    trace: bool,
) -> tuple[jax.Array, Trace | None]:
    """[N + 1, k] the last embeddings, from the first. The keywords are those of `network.forward`."""
    config = weights.config
    rule = config.rules.processor
    shapes = _outline(config, batch.layout.encoding.signature, rule).shapes
    params = jax.tree.map_with_path(lambda path, leaf: weights(_name(path), leaf.shape).astype(leaf.dtype), shapes)
    log = looping.Log(traces=[] if trace else None)
    asked = None if rounds is None else jnp.asarray(rounds)
    graph = graph_lib.of_batch(batch, looping.Depth(own=config.rounds, log=log, rounds=asked, warm_up=warm_up))
    try:
        last = call_custom("processor", rule(config).apply, objects.shape, {"params": params}, graph, objects, atoms)
    except flax.errors.InvalidRngError as error:
        raise InputError(f"the processor {rule.name} gets no random streams, so it cannot use dropout") from error
    if log.traces is None:
        return last, None
    if len(log.traces) != 1:
        raise InputError(f"the rounds of the processor {rule.name} cannot be shown: it must call graph.repeat once")
    return last, log.traces[0]
