"""Named models. Each is a setting of `Config`.

Some depart from their papers:

- In CompGCN, a layer maps the relation vectors z from those of the layer before, and they may share a basis. Here each
  round learns its own. An object's self-loop is f W_0, and not composed with a z of its own. Each pair of an atom's
  slots is an edge, whose direction is the order of the slots, and unary atoms are first features. The authors' code
  scales messages by degree and has dropout and batch norm; here there is a plain sum, and neither.
- Both graph transformers have layer norm, and no Laplacian encodings, which would tell symmetric objects apart.
"""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any

from gnnattn.models.config import Config
from gnnattn.runtime import migrations
from gnnattn.runtime.errors import InputError

# Barceló et al. (2022): weights per round, unary atoms as features, no noise and no biases.
_RGCN = Config(
    rounds=6, unary="features", noise=False, biases=False, shared_rounds=False, message="sender", update="linear"
)
# What trains fast and carries over to larger problems, whatever the message and the aggregation.
_BASE = Config(
    rounds=12, goal="split", unary="features", noise=False, residual=True, layer_norm="output", readout="additive"
)
_TRANSFORMER = _BASE.replace(rounds=8, message="identity", aggregation="attention", update="transformer")
# Dwivedi and Bresson (2021): weights per round, and scores that are clipped, with or without edge features.
_GRAPH_TRANSFORMER = _TRANSFORMER.replace(scope="neighbours", attention_score="clipped", shared_rounds=False)
_POLICY = _BASE.replace(
    rounds=8,
    message="linear",
    aggregation="max",
    global_summary="max",
    max_rounds=64,
    focus=True,
    recall=True,
    action_head=True,
    dead_end_head=True,
)

PRESETS = types.MappingProxyType(
    {
        "rgnn": Config(),
        "rgnn_max": Config(aggregation="smooth_max"),
        "rgnn_residual": Config(
            noise=False,
            goal="split",
            activation="mish",
            message_residual=True,
            aggregation="max",
            residual=True,
            layer_norm="update",
            readout="sum",
        ),
        "attention": _BASE.replace(
            message="linear", aggregation="attention", key_width=4, rounds=8, max_rounds=64, recall=True
        ),
        "morris": _RGCN.replace(scope="neighbours", message_weights="shared"),
        "rgcn": _RGCN,
        "rgcn_mean": _RGCN.replace(aggregation="role_mean"),
        "compgcn": _RGCN.replace(message="compgcn", message_weights="by_direction"),
        "role_concat": _BASE.replace(message="sender", aggregation="role_concat"),
        "atom_attention": _BASE.replace(message="self_attention", aggregation="max", rounds=8),
        "graph_transformer": _GRAPH_TRANSFORMER,
        "transformer": _TRANSFORMER.replace(scope="dense"),
        "default": _POLICY,
        "attention_policy": _POLICY.replace(aggregation="attention", attention_scale="log_degree", key_width=4),
        "graph_transformer_edges": _GRAPH_TRANSFORMER.replace(attention_score="edge"),
        "channel_attention": _POLICY.replace(aggregation="channel_attention", attention_scale="log_degree"),
        "atom_transformer": _POLICY.replace(processor="atom_transformer", key_width=4),
    }
)


def preset(name: str, **changes: Any) -> Config:
    """A named model.

    Args:
      name: a key of `PRESETS`.
      **changes: any of `Config`'s fields.
    """
    if name not in PRESETS:
        raise InputError(f"preset={name}: unknown preset; choose one of {', '.join(PRESETS)}")
    return PRESETS[name].replace(**changes)


def resumed(name: str, recorded: Mapping[str, Any], /, **changes: Any) -> Config:
    """`preset`, as it was meant by the run whose settings are `recorded`. Those are empty for a new run."""
    return preset(name, **migrations.config_changes(recorded) | migrations.preset_changes(name, recorded) | changes)
