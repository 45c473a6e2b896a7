"""Bridges between attention and GNNs: each function rewrites a model as one of another form with the same outputs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gnnattn.models import network
from gnnattn.models.model import Model
from gnnattn.ops import messages
from gnnattn.runtime.errors import InputError

__all__ = [
    "max_as_attention",
    "max_as_channel_attention",
    "mean_or_sum_as_attention",
    "morris_as_linear",
    "neighbours_as_dense",
    "rgcn_as_compgcn",
    "rgcn_as_heads",
    "rgcn_as_linear",
]

_MESSAGE = "round/message/"
_ATTENTION = "round/attention/"
_UPDATE = "round/update/"


def mean_or_sum_as_attention(model: Model) -> Model:
    """The mean as one head with a zero query and W_V = W_O = I. The sum is that output times the degree."""
    config = model.config
    _require("mean_or_sum_as_attention", model, aggregation=("mean", "sum"))
    _require_free_heads("mean_or_sum_as_attention", model)
    identity = np.eye(config.width)
    return _rewrite(
        model,
        {_ATTENTION + "value/w": identity, _ATTENTION + "output/w": identity},
        aggregation="attention",
        attention_scale="times_degree" if config.rules.aggregation.counts == "all" else "plain",
        heads=1,
        key_width=1,
        value_width=config.width,
    )


def rgcn_as_heads(model: Model) -> Model:
    """R-GCN as one head for each R = (p, t, j): the adjacency A^R attends, W_V = W_R, and W_O is stacked identities.

    The result concatenates by role, and the heads of one role (p, j) share a block. The mean form of R-GCN, with
    `aggregation=role_mean`, becomes heads whose adjacencies have normalised rows.
    """
    _require("rgcn_as_heads", model, scope=("local",), message=("sender",), aggregation=("sum", "role_mean"))
    config = model.config
    roles = sum(relation.arity for relation in model.encoding.senders)
    if config.rules.update.mixes_roles:  # W_O folds into the MLP's first layer.
        own, incoming = np.split(np.asarray(model.params[_UPDATE + "inner/w"]), 2, axis=-2)
        values = {_UPDATE + "inner/w": np.concatenate([own, *[incoming] * roles], axis=-2)}
    else:
        values = {_UPDATE + "mix/w": np.tile(np.eye(config.width), (roles, 1))}
    return _rewrite(
        model, values, aggregation="role_concat_mean" if config.rules.aggregation.by_role else "role_concat"
    )


def rgcn_as_linear(model: Model) -> Model:
    """R-GCN with inverse relations as linear slots with W_{p,j,j} = 0 and no bias.

    If unary atoms send messages, their vectors become the biases of their relations, and tied weights are untied.
    """
    _require("rgcn_as_linear", model, scope=("local",), message=("sender",))
    unary = [name for name, arity in model.encoding.senders if arity == 1]
    if not unary:
        return _rewrite(model, {}, message="linear")
    values = {f"{_MESSAGE}{name}/b": model.params[f"{_MESSAGE}{name}/vector"] for name in unary}
    if _MESSAGE + "others" in model.params:
        tied = np.asarray(model.params[_MESSAGE + "others"])
        by_direction = model.config.message_weights != "shared"
        for name, arity in model.encoding.senders:
            values[f"{_MESSAGE}{name}/others"] = tied.take(messages.directions(arity), -3) if by_direction else tied
    return _rewrite(model, values, message="linear", message_weights="directed", biases=True)


def morris_as_linear(model: Model) -> Model:
    """Morris et al.'s GNN as linear slots with W_{p,j,j} = 0, no bias, and one matrix for all relations and slots.

    The two agree on states where no two objects share more than one atom, goals included, and no atom repeats an
    object. Elsewhere the result counts a neighbour once for each way in which it is one.
    """
    _require("morris_as_linear", model, scope=("neighbours",), message=("sender",), aggregation=("sum",))
    others = {f"{_MESSAGE}{name}/numbers": arity - 1 for name, arity in model.encoding.valued_senders}
    values = {name: count * model.params[name] for name, count in others.items()}  # Each other slot sent the number.
    return _rewrite(model, values, scope="local", message="linear")


def max_as_attention(model: Model, *, beta: float = 1e4) -> Model:
    """The maximum or the smooth maximum as k heads of width 1, with the message as key and a constant query.

    For the maximum the query is `beta` and the value is the message: each aggregate is within log(degree)/β of the
    maximum. For the smooth maximum the query is its α, and W_O takes the log-normalisers over α, which is exact.
    """
    config = model.config
    _require("max_as_attention", model, aggregation=("max", "smooth_max"))
    _require_free_heads("max_as_attention", model)
    _require_query(beta)
    assert config.rules.aggregation.sharpness
    sharpness = config.rules.aggregation.sharpness(config.smooth_max_alpha)
    identity = np.eye(config.width)
    smooth = sharpness < math.inf
    query = sharpness if smooth else beta
    values = {
        _ATTENTION + "query/b": np.full(config.width, query),
        _ATTENTION + "key/w": identity,
        _ATTENTION + "value/w": identity,
        _ATTENTION + "output/w": np.vstack([0 * identity, identity / query]) if smooth else identity,
    }
    return _rewrite(
        model,
        values,
        aggregation="attention",
        attention_scale="count_normaliser" if smooth else "plain",
        heads=config.width,
        key_width=1,
        value_width=1,
        biases=True,
    )


def max_as_channel_attention(model: Model, *, beta: float = 1e4) -> Model:
    """The maximum as channel attention whose query is `beta` · log(1 + degree): within 1/β of it at any degree."""
    _require("max_as_channel_attention", model, aggregation=("max",))
    _require_query(beta)
    return _rewrite(model, {}, aggregation="channel_attention", attention_scale="log_degree", smooth_max_alpha=beta)


def rgcn_as_compgcn(model: Model) -> Model:
    """R-GCN as CompGCN with a matrix for each relation, the product and z = 1."""
    _require("rgcn_as_compgcn", model, scope=("local",), message=("sender",))
    ones = {f"{_MESSAGE}{name}/z": 1.0 for name, _ in model.encoding.senders}
    return _rewrite(model, ones, message="compgcn", composition="product")


def neighbours_as_dense(model: Model) -> Model:
    """Attention over neighbours, the sparse graph transformer, as dense attention with the relations as a mask."""
    _require("neighbours_as_dense", model, scope=("neighbours",), aggregation=("attention",))
    return _rewrite(model, {}, scope="dense", dense_relations="mask")


def _require(function: str, model: Model, **allowed: tuple[str, ...]) -> None:
    for field, values in {"processor": ("rounds",), **allowed}.items():
        if (actual := getattr(model.config, field)) not in values:
            actual = "a function of its own" if callable(actual) else actual
            raise InputError(f"{function} needs a model with {field}={' or '.join(values)}; this one has {actual}")


def _require_query(beta: float) -> None:
    if not 0 < beta < math.inf:
        raise InputError(f"beta={beta}: must be positive and finite")


def _require_free_heads(function: str, model: Model) -> None:
    if (message := model.config.rules.message).has_heads:
        raise InputError(f"{function} must set the heads and their widths, which message={message.name} already uses")


def _rewrite(model: Model, values: Mapping[str, Any], **changes: Any) -> Model:
    """`model` with `changes`. A parameter comes from `values`, else from `model`, else is zero.

    Broadcasting repeats a value for each round, and a tied matrix for each pair of slots.
    """
    config = model.config.replace(**changes)
    known = {**model.params, **values}
    params = {
        name: np.array(np.broadcast_to(known.get(name, 0.0), spec.shape), np.float32)
        for name, spec in network.parameter_specs(config, model.signature).items()
    }
    return dataclasses.replace(model, config=config, params=params)
