"""The settings of the one model. docs/models.md gives the equations."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from gnnattn.data.encoding import Encoding
from gnnattn.data.signature import Signature
from gnnattn.runtime import options
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.options import option

PLUGGABLE = ("message", "aggregation")
CUSTOM = "custom:"
_BY_ROLE = ("role_mean", "role_concat", "role_concat_mean")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """A model. The defaults are the baseline R-GNN with the sum; each field is also a flag of `gnnattn train`."""

    width: int = option(32, "The width k of an object's embedding.", least=1)
    rounds: int = option(30, "The number L of rounds.", least=1)
    max_rounds: int = option(0, "If above L, the most rounds for a problem with long chains.", least=0)
    goal: str = option("copy", "A goal copy of each relation, or that copy split.", choices=("copy", "split"))
    noise: bool = option(True, "Half of the first embedding is Gaussian noise.")
    unary: str = option("messages", "What unary atoms are.", choices=("messages", "features"))
    action_atoms: bool = option(False, "The applicable actions are atoms too.")
    focus: bool = option(False, "Mark the arguments of the action taken last, for the action head.")
    pairs: bool = option(False, "Run on pairs of objects: R-GNN[1].")
    message: str | Callable[..., Any] = option(
        "mlp", "The message rule.", choices=("mlp", "linear", "sender", "compgcn", "self_attention", "identity")
    )
    composition: str = option("product", "CompGCN's φ.", choices=("subtract", "product", "correlation"))
    message_residual: bool = option(False, "Add the receiver's embedding to each message.")
    message_weights: str = option(
        "directed", "A set for each role, for each relation, or for all.", choices=("directed", "undirected", "shared")
    )
    aggregation: str | Callable[..., Any] = option(
        "sum", "How messages are combined.", choices=("sum", "mean", "max", "smooth_max", "attention", *_BY_ROLE)
    )
    smooth_max_alpha: float = option(8.0, "The smooth maximum's sharpness.", least=1e-6)
    heads: int = option(4, "Attention heads.", least=1)
    key_width: int = option(8, "The width of a head's queries and keys.", least=1)
    value_width: int = option(8, "The width of a head's values.", least=1)
    attention_score: str = option("dot", "What a score depends on.", choices=("dot", "receiver", "fixed"))
    attention_weights: str = option("shared", "W_K and W_V for all roles, or for each.", choices=("shared", "role"))
    attention_scale: str = option(
        "plain",
        "How attention learns of the degree.",
        choices=("plain", "log_degree", "count_degree", "count_normaliser", "times_degree"),
    )
    scope: str = option("local", "What an object listens to.", choices=("local", "neighbours", "dense"))
    dense_relations: str = option("terms", "How dense attention takes relations.", choices=("mask", "terms", "none"))
    update: str = option("mlp", "The update rule.", choices=("mlp", "linear", "transformer"))
    residual: bool = option(False, "Add the embedding to its update.")
    layer_norm: str = option(
        "none", "Normalise the update, or the sum after the residual.", choices=("none", "update", "output")
    )
    global_summary: str = option("none", "A pooling fed to every object.", choices=("none", "max", "mean", "sum"))
    recall: bool = option(False, "Feed the first embedding to every round's update.")
    shared_rounds: bool = option(True, "All rounds use the same weights.")
    biases: bool = option(True, "The rounds' dense layers have biases.")
    activation: str = option("relu", "The activation σ.", choices=("relu", "mish", "sigmoid"))
    readout: str = option("two_mlps", "MLP(Σ MLP(f)), MLP(Σ f) or Σ MLP(f).", choices=("two_mlps", "sum", "additive"))
    dead_end_head: bool = option(False, "Also predict whether a state is a dead end.")
    action_head: bool = option(False, "Also score every applicable action.")
    dtype: str = option("float32", "The type of matrix factors; sums stay in float32.", choices=("float32", "bfloat16"))

    def __post_init__(self) -> None:
        options.check(self, may_be_functions=PLUGGABLE)
        for broken, reason in self._rules():
            if broken:
                raise InputError(reason)

    def _rules(self) -> list[tuple[bool, str]]:
        far, scope = self.scope != "local", f"scope={self.scope}"
        attends = self.aggregation == "attention"
        attention = {"attention_score": "dot", "attention_weights": "shared", "attention_scale": "plain"}
        one_matrix = self.message == "sender" and self.message_weights == "shared"
        return [
            *(
                (
                    not attends and getattr(self, name) != usual,
                    f"{name}={getattr(self, name)} needs aggregation=attention: no other aggregation has scores",
                )
                for name, usual in attention.items()
            ),
            (
                self.message_weights != "directed" and self.message not in ("linear", "sender", "compgcn"),
                f"message_weights={self.message_weights} needs message=linear, sender or compgcn: "
                "no other message has a matrix for each pair of slots to tie",
            ),
            (far and self.unary != "features", f"{scope} needs unary=features: a unary atom joins no two objects"),
            (
                far and self.message != "identity" and not one_matrix,
                f"{scope} needs message=identity, or message=sender with message_weights=shared: "
                "objects send their own embeddings, and there is no atom to compute a message",
            ),
            (far and self.message_residual, f"{scope} has no atom whose message could take message_residual"),
            (far and self.aggregation in _BY_ROLE, f"{scope} has no roles for aggregation={self.aggregation}"),
            (far and self.attention_score != "dot", f"{scope} has no roles for attention_score={self.attention_score}"),
            (far and self.attention_weights != "shared", f"{scope} has no roles for attention_weights=role"),
            (
                self.max_rounds > self.rounds and not self.shared_rounds,
                "max_rounds needs shared_rounds: there are no weights for more rounds",
            ),
            (self.scope == "dense" and not attends, "scope=dense needs aggregation=attention"),
        ]

    def replace(self, **changes: Any) -> Config:
        """A copy with some fields changed. Turning `shared_rounds` off turns `max_rounds` off too."""
        if unknown := changes.keys() - {field.name for field in dataclasses.fields(self)}:
            raise InputError(f"{min(unknown)}: a model has no such setting")
        if not changes.get("shared_rounds", True):
            changes.setdefault("max_rounds", 0)
        return dataclasses.replace(self, **changes)

    def encoding(self, signature: Signature) -> Encoding:
        """How this model sees states of `signature`."""
        features = self.unary == "features"
        return Encoding(
            signature,
            self.goal == "split",
            features,
            self.action_head,
            self.action_atoms,
            self.pairs,
            self.focus,
            self.scope == "dense",
        )


def describe(config: Config) -> dict[str, Any]:
    """A configuration as JSON. A function of the user's is recorded by name only."""
    fields = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    return {name: custom_name(value) if callable(value) else value for name, value in fields.items()}


def custom_name(function: Callable[..., Any]) -> str:
    return CUSTOM + getattr(function, "__name__", type(function).__name__)
