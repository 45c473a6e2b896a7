"""The size of a round in the program that JAX lowers for a GPU, which needs no GPU."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp

from gnnattn.data import batch as batch_lib
from gnnattn.data.layout import Layout
from gnnattn.data.signature import Signature
from gnnattn.models import network
from gnnattn.models.config import Config
from gnnattn.ops import compiling

# XLA fuses the other operations into these, or into a few kernels between them.
KERNELS = ("dot_general", "gather", "scatter", "reduce")
_OBJECTS = 256
_ATOMS = 64


def in_rounds(config: Config, relations: int) -> collections.Counter[str]:
    """The operations that one more round adds to a value and its gradient, by kind.

    Args:
      config: the model's settings.
      relations: how many predicates the domain has. They have two and three arguments in turn.
    """
    two, three = (_operations(config.replace(rounds=n, max_rounds=0), relations) for n in (2, 3))
    return three - two


def _operations(config: Config, relations: int) -> collections.Counter[str]:
    signature = Signature("count", tuple((f"p{i:03}", 2 + i % 2) for i in range(relations)), (), ())
    encoding = config.encoding(signature)
    atoms = tuple(_ATOMS * len(group.members) for group in encoding.groups)
    slots = tuple(count * group.arity for count, group in zip(atoms, encoding.groups))
    layout = Layout(
        encoding, states=8, objects=_OBJECTS, largest=_OBJECTS // 8, actions=0, atoms=atoms, projections=slots
    )
    batch = batch_lib.empty(layout)
    specs = network.parameter_specs(config, signature)
    params = {name: jax.ShapeDtypeStruct(spec.shape, jnp.float32) for name, spec in specs.items()}

    def total(params: Any, batch: batch_lib.Batch) -> jax.Array:
        return network.forward(config, params, batch, jnp.zeros((_OBJECTS + 1, config.width // 2))).values.sum()

    with mock.patch.object(compiling, "for_accelerator", lambda: True):
        traced = jax.jit(jax.value_and_grad(total)).trace(params, batch)
    module: Any = traced.lower(lowering_platforms=("cuda",)).compiler_ir()
    functions = {function.sym_name.value: function for function in module.body.operations}
    return collections.Counter(_kinds(functions["main"], functions))


def _kinds(parent: Any, functions: dict[str, Any]) -> Iterator[str]:
    for operation in (own for region in parent.regions for block in region for own in block):
        kind = operation.operation.name.rpartition(".")[2]
        if kind == "call":
            yield from _kinds(functions[operation.attributes["callee"].value], functions)
        elif kind == "while":
            yield from _kinds(operation, functions)
        elif kind in KERNELS:
            yield kind
