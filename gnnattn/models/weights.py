"""Parameters, as the rules ask for them.

A user sees each parameter under a name, such as `round/message/state:on/own`. The network sees those of a *family*,
such as the relations of one arity, as one stack under a key, such as `round/message/*/own`.

The network asks for each parameter where it uses it, with its shape. Tracing the network once with a `Weights` that
only takes notes therefore lists them all, and shapes are written down in one place.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp

from gnnattn.data.batch import Batch
from gnnattn.models.config import Config
from gnnattn.models.stacking import SHARED, Notes, Spec, Stacks, stack_shape
from gnnattn.ops import layers, segments
from gnnattn.runtime.errors import InputError

Params = Mapping[str, jax.Array]
Layer = Callable[[jax.Array], jax.Array]
RowLayer = Callable[[jax.Array, jax.Array], jax.Array]  # Of embeddings [N + 1, k] and rows of objects [R, m].
BIAS_STD = 0.1
NUMBERS_STD = 0.25  # Of what `magnitudes.features` are multiplied by.
_T = TypeVar("_T")


class Family(Protocol):
    """Relations or schemas whose parameters are stacked. `names` are the members' parts of the parameters' names."""

    @property
    def label(self) -> str: ...

    @property
    def names(self) -> Sequence[str]: ...


class Listed(NamedTuple):
    """A family that is no more than that."""

    label: str
    names: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Weights:
    """The parameters under one prefix.

    Attributes:
      batch: the one that the network is running on, for a rule that asks for its `Graph`.
      stacks: all the parameters, by family and key.
      notes: if given, what is asked for is recorded here, and the answer is zeros.
      prefix: what names start with; in a family, what follows the member's name.
      biases: whether dense layers have one.
      family: after `of`, the one whose parameters are meant.
      stem: in a family, what comes before the member's name.
      member: within `each`, one member's slices of the stacks.
    """

    config: Config
    batch: Batch
    stacks: Stacks
    notes: Notes | None = None
    prefix: str = ""
    biases: bool = True
    family: Family | None = None
    stem: str = ""
    member: Params = dataclasses.field(default_factory=dict)

    def __truediv__(self, name: str) -> Weights:
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}/")

    def of(self, family: Family) -> Weights:
        """The parameters that each member of a family has for itself."""
        return dataclasses.replace(self, family=family, stem=self.prefix, prefix="")

    def __call__(self, name: str, shape: tuple[int, ...], *, std: float | None = None, mean: float = 0.0) -> jax.Array:
        """A parameter. Unless `std` says otherwise a vector starts at `mean`, and a matrix at std 1/√rows."""
        if self.notes is None:
            return self.member[self._name("*", name)] if self.family else self.stacks[SHARED][self.prefix + name]
        spec = Spec(tuple(shape), _usual_std(shape) if std is None else std, mean)
        if self.family:
            self.stack(name, [spec] * len(self.family.names))
        else:
            self._note(SHARED, self.prefix + name, {self.prefix + name: spec})
        return jnp.zeros(shape)

    def stack(self, name: str, specs: Sequence[Spec | None]) -> jax.Array:
        """[members, ...] a parameter of each member of the family. Zeros pad one that is smaller, or has no spec."""
        assert self.family is not None
        key = self._name("*", name)
        if self.notes is None:
            return self.stacks[self.family.label][key]
        names = [self._name(member, name) for member in self.family.names]
        self._note(self.family.label, key, dict(zip(names, specs, strict=True)))
        return jnp.zeros((len(specs), *stack_shape(specs)))

    def _note(self, family: str, key: str, specs: dict[str, Spec | None]) -> None:
        assert self.notes is not None
        before = self.notes.get((family, key), specs)
        if stack_shape(before.values()) != stack_shape(specs.values()):
            raise InputError(f"the parameter {key} is asked for in two shapes")
        self.notes[family, key] = specs

    def _name(self, member: str, name: str) -> str:
        return f"{self.stem}{member}/{self.prefix}{name}".removesuffix("/")

    def each(
        self, family: Family, function: Callable[..., _T], members: jax.Array | None = None, *, shared: int = 0
    ) -> Callable[..., _T]:
        """Maps `function(weights, *inputs)` over members of a family. In it, `weights.of(family)` are the member's.

        Args:
          family: the family.
          function: is traced once.
          members: [T] a member for each entry of the inputs' first axis. By default there is one entry for each.
          shared: how many inputs, from the last, are the same for all members.
        """
        stacks = self.stacks.get(family.label, {})
        if members is not None:  # Here and not in the result, which a loop may call.
            stacks = {key: segments.pick(stack, members) for key, stack in stacks.items()}
        count = len(family.names if members is None else members)

        def for_one(member: Params, *inputs: Any) -> _T:
            return function(dataclasses.replace(self, member=member), *inputs)

        def for_all(*inputs: Any) -> _T:
            axes = [0] * (1 + len(inputs) - shared) + [None] * shared
            return jax.vmap(for_one, tuple(axes), axis_size=count)(stacks, *inputs)

        return for_all

    def bias(self, shape: tuple[int, ...]) -> jax.Array:
        return self("b", shape, std=BIAS_STD) if self.biases else jnp.zeros(shape)

    def dense(self, inputs: int, outputs: int, *, bias: bool = True, gain: float = 1.0) -> Layer:
        weight = self("w", (inputs, outputs), std=gain / math.sqrt(max(inputs, 1)))
        offset = self.bias((outputs,)) if bias and self.biases else None
        return lambda x: layers.dense(x, weight, offset, dtype=self.config.dtype)

    def mlp(self, inputs: int, outputs: int, *, hidden: int | None = None) -> Layer:
        """Dense, activation, dense. The hidden layer is as wide as the input unless told otherwise."""
        hidden = hidden or inputs
        inner = (self / "inner").dense(inputs, hidden)
        outer = (self / "outer").dense(hidden, outputs)
        return lambda x: outer(self.activation(inner(x)))

    def layer_norm(self) -> Layer:
        scale = self("scale", (self.config.width,), mean=1.0)
        bias = self("b", (self.config.width,))
        return lambda x: layers.layer_norm(x, scale, bias)

    @property
    def activation(self) -> Layer:
        return layers.ACTIVATIONS[self.config.activation]


def matrix(*shape: int) -> Spec:
    """A dense layer's weights."""
    return Spec(shape, _usual_std(shape))


def _usual_std(shape: tuple[int, ...]) -> float:
    return 1 / math.sqrt(max(shape[-2], 1)) if len(shape) > 1 else 0.0


def for_each_head(weights: Weights, function: Callable[..., jax.Array], *inputs: jax.Array) -> jax.Array:
    """Maps `function(param, ...)` over the heads of inputs [E, H, ...]. Each head has parameters of its own."""
    heads = inputs[0].shape[1]

    def one_head(head: jax.Array, *own: jax.Array) -> jax.Array:
        def param(name: str, shape: tuple[int, ...], *, std: float | None = None, mean: float = 0.0) -> jax.Array:
            std = _usual_std(shape) if std is None else std
            return jnp.asarray(weights(name, (heads, *shape), std=std, mean=mean))[head]

        return function(param, *own)

    return jax.vmap(one_head, in_axes=(0, *[1] * len(inputs)), out_axes=1)(jnp.arange(heads), *inputs)
