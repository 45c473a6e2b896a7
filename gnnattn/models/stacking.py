"""From parameters by name to stacks by family, in which a relation or a schema is an index."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

ROUND = "round/"  # Starts the names of the rounds' parameters.
SHARED = "shared"  # In place of a family, for the parameters of no relation or schema. They are not stacked.


class Spec(NamedTuple):
    """A parameter's shape, and the normal distribution that it starts from."""

    shape: tuple[int, ...]
    std: float
    mean: float = 0.0


Stacks = Mapping[str, Mapping[str, Any]]  # Arrays by family and key.
Notes = dict[tuple[str, str], dict[str, Spec | None]]  # By family and key, the name and the spec of each member's.


class Stacked(NamedTuple):
    """A model's parameters, stacked once for many passes."""

    stacks: Stacks


def stack_shape(specs: Iterable[Spec | None]) -> tuple[int, ...]:
    """The smallest shape that holds each of these."""
    shapes = [spec.shape for spec in specs if spec]
    return tuple(map(max, zip(*shapes)))


class Stacker:
    """Stacks the parameters of one configuration and signature.

    Attributes:
      specs: every parameter's, sorted by name.
    """

    def __init__(self, notes: Notes, rounds: int | None) -> None:
        """`notes` are what the network asked for. With `rounds`, each of so many has parameters of its own."""
        self._notes = notes
        self._rounds = rounds
        asked = {name: spec for members in notes.values() for name, spec in members.items() if spec}
        self.specs = {name: spec._replace(shape=self._lead(name) + spec.shape) for name, spec in sorted(asked.items())}

    def _lead(self, name: str) -> tuple[int, ...]:
        return (self._rounds,) if self._rounds and name.startswith(ROUND) else ()

    def from_names(self, params: Mapping[str, Any], xp: ModuleType = jnp) -> Stacked:
        """Stacks parameters by name. `xp` is `jax.numpy`, or `numpy` on the host."""
        stacks: dict[str, dict[str, Any]] = collections.defaultdict(dict)
        for (family, key), members in self._notes.items():
            if family == SHARED:
                stacks[family][key] = xp.asarray(params[key])
                continue
            lead = self._lead(key)
            shape = lead + stack_shape(members.values())
            parts = [
                _padded(params[name], shape, xp) if spec else xp.zeros(shape, np.float32)
                for name, spec in members.items()
            ]
            stacks[family][key] = xp.stack(parts, axis=len(lead))
        return Stacked(dict(stacks))

    def from_vector(self, vector: jax.Array) -> Stacked:
        """Stacks the vector that joins all parameters in the order of `specs`. It takes one gather, however many."""
        sizes = [math.prod(spec.shape) for spec in self.specs.values()]
        starts = itertools.accumulate(sizes, initial=1)  # Place 0 is for the padding.
        places = {
            name: np.arange(start, start + size).reshape(spec.shape)
            for (name, spec), start, size in zip(self.specs.items(), starts, sizes)
        }
        indices, structure = jax.tree.flatten(self.from_names(places, np))
        order = np.concatenate([index.ravel() for index in indices]).astype(np.int32) - 1
        gathered = vector.at[order].get(mode="fill", fill_value=0, wrap_negative_indices=False)
        parts = jax.lax.split(gathered, [index.size for index in indices])
        return jax.tree.unflatten(structure, [part.reshape(index.shape) for part, index in zip(parts, indices)])


def _padded(array: Any, shape: tuple[int, ...], xp: ModuleType) -> Any:
    if array.shape == shape:
        return array
    return xp.pad(array, [(0, wanted - size) for size, wanted in zip(array.shape, shape)])
