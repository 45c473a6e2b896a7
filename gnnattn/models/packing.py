"""A model as the compiled back end takes it: its settings as integers, and its parameters as padded matrices.

The order of both is that of native/network/architecture.h and weights.cpp. Nothing here imports JAX.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gnnattn import native
from gnnattn.data import magnitudes
from gnnattn.data.encoding import Relation
from gnnattn.data.shown import LINK_FEATURES
from gnnattn.data.signature import ActionSignature, Signature
from gnnattn.models.config import Config
from gnnattn.runtime.errors import InputError

_BLOCK, _QUAD = 16, 4  # As in kernels.h.
_ZERO = -1  # The index that stands for padding.
# The settings that the back end covers, each in the order of its enumeration there.
_COVERED: dict[str, tuple[Any, ...]] = {
    "processor": ("rounds",),
    "object_feature_width": (0,),
    "atom_feature_width": (0,),
    "message": ("linear", "mlp"),
    "message_weights": ("directed",),
    "aggregation": ("sum", "mean", "max", "smooth_max", "attention", "channel_attention"),
    "attention_score": ("dot",),
    "attention_normaliser": ("softmax",),
    "attention_weights": ("shared",),
    "attention_scale": ("plain", "log_degree"),
    "scope": ("local",),
    "update": ("mlp",),
    "layer_norm": ("none", "update", "output"),
    "shared_rounds": (True,),
    "activation": ("relu", "mish", "sigmoid"),
    "readout": ("two_mlps", "sum", "additive"),
    "dtype": ("float32",),
}


@dataclasses.dataclass(frozen=True)
class Packing:
    """Entry i of the padded matrices is entry `index[i]` of the parameters, flattened in the order of `shapes`."""

    architecture: np.ndarray
    index: np.ndarray
    shapes: dict[str, tuple[int, ...]]


def obstacle(config: Config) -> str | None:
    """Why the compiled back end cannot run this model, if it cannot."""
    for name, choices in _COVERED.items():
        if (value := getattr(config, name)) not in choices:
            return f"it does not cover {name}={getattr(value, '__name__', value)}"
    return None if native.load("_network") else native.MISSING


def runs_natively(config: Config, backend: str, *, on_cpu: bool = True) -> bool:
    """What `backend` means for this model. `auto` is native where that can run, unless JAX has an accelerator."""
    if backend not in native.BACKENDS:
        raise InputError(f"backend={backend}: choose one of {', '.join(native.BACKENDS)}")
    if backend == "native" and (reason := obstacle(config)):
        raise InputError(f"backend=native cannot run this model: {reason}")
    return backend == "native" or (backend == "auto" and on_cpu and not obstacle(config))


@functools.lru_cache(maxsize=16)
def packing(config: Config, signature: Signature) -> Packing:
    """For a model without an `obstacle`."""
    shapes = _shapes(config, signature)
    starts = dict(zip(shapes, itertools.accumulate(map(math.prod, shapes.values()), initial=0)))
    index = np.concatenate([matrix.ravel() for matrix in _Matrices(config, signature, starts)], dtype=np.int32)
    return Packing(_architecture(config, signature), index, shapes)


def check_parameters(config: Config, signature: Signature, params: Mapping[str, Any]) -> None:
    """`model.check_parameters` without JAX."""
    if extra := params.keys() - _shapes(config, signature, params).keys():
        raise _misfit(min(extra))


def flatten(packed: Packing, params: Mapping[str, Any]) -> np.ndarray:
    """The vector that `packed.index` points into."""
    for name, shape in packed.shapes.items():
        if name not in params or np.shape(params[name]) != shape:
            raise _misfit(name)
    return np.concatenate([np.asarray(params[name], np.float32).ravel() for name in packed.shapes])


def _misfit(name: str) -> InputError:
    return InputError(f"this model's contents do not match its configuration: see the parameter {name}")


def _shapes(config: Config, signature: Signature, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Each parameter's shape, by sorted name. With `given`, it refuses a misfit before making room for it."""
    matrices = _Matrices(config, signature, {}, given)
    for _ in matrices:
        pass
    return dict(sorted(matrices.shapes.items()))


def architecture_of_inputs(config: Config, signature: Signature) -> np.ndarray:
    """That of a covered model which sees states as this one does. The compiled encoder needs no more."""
    seen_alike = {name: getattr(config, name) for name in ("goal", "unary", "action_head", "action_atoms", "focus")}
    return _architecture(Config(**seen_alike), signature)


class _Settings(NamedTuple):
    """The first numbers of an architecture, with the names and in the order that architecture.h reads them."""

    width: int
    heads: int
    key_width: int
    value_width: int
    noise: bool
    mlp_messages: bool
    message_residual: bool
    log_degree: bool
    residual: bool
    recall: bool
    summary: bool
    dead_end_head: bool
    action_head: bool
    aggregation: int
    summary_pooling: int
    norm: int
    activation: int
    readout: int
    alpha_bits: int
    features: int
    unary_quantities: int
    valued_senders: int


def _architecture(config: Config, signature: Signature) -> np.ndarray:
    """The settings, the arities of the relations that send, and the scored schemas. Each list follows its length."""
    encoding = config.encoding(signature)
    has_summary = config.global_summary != "none"
    settings = _Settings(
        width=config.width,
        heads=config.heads,
        key_width=config.key_width,
        value_width=config.value_width,
        noise=config.noise,
        mlp_messages=config.message == "mlp",
        message_residual=config.message_residual,
        log_degree=config.attention_scale == "log_degree",
        residual=config.residual,
        recall=config.recall,
        summary=has_summary,
        dead_end_head=config.dead_end_head,
        action_head=config.action_head,
        aggregation=_COVERED["aggregation"].index(config.aggregation),
        summary_pooling=_COVERED["aggregation"].index(config.global_summary) if has_summary else 0,
        norm=_COVERED["layer_norm"].index(config.layer_norm),
        activation=_COVERED["activation"].index(config.activation),
        readout=_COVERED["readout"].index(config.readout),
        alpha_bits=int(np.float32(config.smooth_max_alpha).view(np.int32)),
        features=encoding.num_features,
        unary_quantities=len(encoding.unary_quantities),
        valued_senders=len(encoding.valued_senders),
    )
    numbers = [*settings, len(encoding.senders), *encoding.arities, len(encoding.schemas)]
    if config.action_head:
        for action in signature.actions:
            link_features = LINK_FEATURES * len(action.links)
            numbers += [action.arity, link_features, encoding.number_count(action)]
    return np.array(numbers, np.int32)


def padded(width: int) -> int:
    return width + -width % _BLOCK


def _pad(indices: np.ndarray, *axes: int) -> np.ndarray:
    """Up to a multiple of the block along some axes."""
    shape = list(indices.shape)
    for axis in axes:
        shape[axis] = padded(shape[axis])
    larger = np.full(shape, _ZERO, np.int32)
    larger[tuple(map(slice, indices.shape))] = indices
    return larger


class _Matrices:
    """Yields the matrices in turn, as arrays of indices. `starts` has each parameter's first index."""

    def __init__(
        self, config: Config, signature: Signature, starts: Mapping[str, int], given: Mapping[str, Any] | None = None
    ) -> None:
        self.config = config
        self.signature = signature
        self.starts = starts
        self.given = given
        self.encoding = config.encoding(signature)
        self.k = config.width
        self.shapes: dict[str, tuple[int, ...]] = {}

    def take(self, name: str, *shape: int) -> np.ndarray:
        if self.given is not None and (name not in self.given or np.shape(self.given[name]) != shape):
            raise _misfit(name)
        self.shapes[name] = shape
        return np.arange(math.prod(shape), dtype=np.int32).reshape(shape) + self.starts.get(name, 0)

    def bias(self, layer: str, *shape: int) -> np.ndarray:
        if layer.startswith("round/") and not self.config.biases:
            return np.full(shape, _ZERO)
        return self.take(f"{layer}/b", *shape)

    def weight(self, layer: str, inputs: int, outputs: int) -> np.ndarray:
        return _pad(self.take(f"{layer}/w", inputs, outputs), 0, 1)

    def dense(self, layer: str, inputs: int, outputs: int) -> Iterator[np.ndarray]:
        yield from (self.weight(layer, inputs, outputs), _pad(self.bias(layer, outputs), 0))

    def by_slot(self, layer: str, slots: int, *outputs: int) -> Iterator[np.ndarray]:
        """A dense layer whose input is several embeddings, and whose output may be too."""
        k = self.k
        width = math.prod(outputs)
        yield _pad(self.take(f"{layer}/w", slots * k, width).reshape(slots, k, *outputs), 1, -1)
        yield _pad(self.bias(layer, width).reshape(outputs), -1)

    def mlp(self, name: str, outputs: int) -> Iterator[np.ndarray]:
        yield from self.dense(f"{name}/inner", self.k, self.k)
        yield from self.dense(f"{name}/outer", self.k, outputs)

    def __iter__(self) -> Iterator[np.ndarray]:
        config = self.config
        encoding = self.encoding
        k = self.k
        for name, _ in encoding.relations[: encoding.num_features]:
            yield _pad(self.take(f"feature/{name}", k), 0)
        for name in encoding.unary_quantities:
            yield _pad(self.take(f"feature/{name}/numbers", magnitudes.FEATURES, k), 0, 1)
        for relation in encoding.senders:
            yield from self.message(relation)
            if relation in encoding.valued_senders:
                shape = magnitudes.FEATURES, relation.arity, k
                yield _pad(self.take(f"round/message/{relation.name}/numbers", *shape), 0, 2)
        if config.aggregation == "attention":
            yield from self.attention()
        if config.aggregation == "channel_attention":
            yield from self.dense("round/attention/gate", k, k)
        yield from self.update()
        if config.readout != "sum":
            yield from self.mlp("value/object", 1 if config.readout == "additive" else k)
        if config.readout != "additive":
            yield from self.mlp("value/state", 1)
        if config.dead_end_head:
            yield from self.mlp("dead_end", 1)
        if config.action_head:
            yield self.weight("action/summary", k, 2 * k)
            for action in self.signature.actions:
                yield from self.schema(action)

    def message(self, relation: Relation) -> Iterator[np.ndarray]:
        name = f"round/message/{relation.name}"
        m = relation.arity
        k = self.k
        if self.config.message == "mlp":
            yield from self.by_slot(f"{name}/inner", m, m, k)
            yield from self.by_slot(f"{name}/outer", m, m, k)
            return
        blocks = np.tile(self.take(f"{name}/own", m, k, k), (m, 1, 1, 1))  # By sending and receiving slot.
        if m > 1:
            blocks[~np.eye(m, dtype=bool)] = self.take(f"{name}/others", m * (m - 1), k, k)
        yield from (_pad(blocks.transpose(0, 2, 1, 3), 1, 3), _pad(self.bias(name, m, k), 1))

    def attention(self) -> Iterator[np.ndarray]:
        config = self.config
        k = self.k
        heads = self.config.heads

        def quads(indices: np.ndarray) -> np.ndarray:
            """From [rows, heads · d] to [quads, rows, 4d], where channel c of a quad's head h is column 4c + h."""
            by_head = indices.reshape(len(indices), heads, -1)
            by_head = np.pad(by_head, [(0, 0), (0, -heads % _QUAD), (0, 0)], constant_values=_ZERO)
            by_quad = by_head.reshape(len(indices), -1, _QUAD, by_head.shape[2]).transpose(1, 0, 3, 2)
            return _pad(by_quad.reshape(len(by_quad), len(indices), -1), 2)

        matrices = []
        output = self.take("round/attention/output/w", heads * config.value_width, k)
        for part, width in (("query", config.key_width), ("key", config.key_width), ("value", config.value_width)):
            layer = f"round/attention/{part}"
            size = heads * width
            if part == "query" or self.encoding.senders:
                weight = self.take(f"{layer}/w", k, size)
                bias = self.bias(layer, size)
            else:  # Without messages, there are no keys and no values.
                weight = np.full((k, size), _ZERO)
                bias = np.full(size, _ZERO)
            matrices += [quads(_pad(weight, 0)), quads(bias[None])]
        biases = np.full((len(matrices[0]), k), _ZERO)
        biases[0] = self.bias("round/attention/output", k)
        matrices += [quads(_pad(output.T, 0)).transpose(0, 2, 1), _pad(biases, 1)]
        if config.attention_scale == "log_degree":
            sharpness = quads(self.take("round/attention/sharpness", heads).repeat(config.key_width)[None])
            matrices.append(np.where(np.eye(sharpness.shape[2], dtype=bool), sharpness, _ZERO))
        for quad in zip(*matrices):
            yield from quad

    def update(self) -> Iterator[np.ndarray]:
        config = self.config
        k = self.k
        yield from self.by_slot("round/update/inner", 2, 2 * k)
        yield from self.dense("round/update/outer", 2 * k, k)
        if config.recall:
            yield self.weight("round/update/recall", k, 2 * k)
        if config.global_summary != "none":
            yield self.weight("round/update/summary", k, 2 * k)
        if config.layer_norm != "none":
            yield from (_pad(self.take(f"round/update/norm/{name}", k), 0) for name in ("scale", "b"))

    def schema(self, action: ActionSignature) -> Iterator[np.ndarray]:
        name = f"action/schema:{action.name}"
        k = self.k
        yield from self.by_slot(f"{name}/inner", action.arity, 2 * k)
        if action.links:
            yield _pad(self.take(f"{name}/links", LINK_FEATURES * len(action.links), 2 * k), 1)
        if count := self.encoding.number_count(action):
            yield _pad(self.take(f"{name}/numbers", magnitudes.FEATURES * count, 2 * k), 0, 1)
        yield from self.dense(f"{name}/outer", 2 * k, 1)
