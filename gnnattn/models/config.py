"""The settings of the one model. docs/models.md gives the equations."""

from __future__ import annotations

import dataclasses
import logging
from typing import Any, NamedTuple

from gnnattn.data.encoding import Encoding
from gnnattn.data.signature import Signature
from gnnattn.models import rules as rules_lib
from gnnattn.models.rules import Function, Rule
from gnnattn.runtime import options
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.options import option

_NO_ATTENTION = {
    "attention_score": "dot",
    "attention_normaliser": "softmax",
    "attention_weights": "shared",
    "attention_scale": "plain",
}


class Rules(NamedTuple):
    """A model's rules."""

    message: Rule
    aggregation: Rule
    update: Rule
    readout: Rule
    attention_score: Rule
    attention_normaliser: Rule
    processor: Rule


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
    object_feature_width: int = option(0, "The length of an object's vector of features, without PDDL.", least=0)
    atom_feature_width: int = option(0, "The length of an atom's vector of features, without PDDL.", least=0)
    processor: str | Function = option(
        "rounds", "What turns the first embeddings into the last.", choices=rules_lib.names("processor")
    )
    message: str | Function = option("mlp", "The message rule.", choices=rules_lib.names("message"))
    composition: str = option("product", "CompGCN's φ.", choices=("subtract", "product", "correlation"))
    message_residual: bool = option(False, "Add the receiver's embedding to each message.")
    message_weights: str = option(
        "directed",
        "A set for each role, for each relation, for all, or for each direction.",
        choices=("directed", "undirected", "shared", "by_direction"),
    )
    aggregation: str | Function = option("sum", "How messages are combined.", choices=rules_lib.names("aggregation"))
    smooth_max_alpha: float = option(8.0, "The sharpness of smooth_max, and of channel_attention.", least=1e-6)
    heads: int = option(4, "Attention heads.", least=1)
    key_width: int = option(8, "The width of a head's queries and keys.", least=1)
    value_width: int = option(8, "The width of a head's values.", least=1)
    attention_score: str | Function = option(
        "dot", "What a score depends on.", choices=rules_lib.names("attention_score")
    )
    attention_normaliser: str | Function = option(
        "softmax", "What turns scores into weights.", choices=rules_lib.names("attention_normaliser")
    )
    attention_weights: str = option("shared", "W_K and W_V for all roles, or for each.", choices=("shared", "role"))
    attention_scale: str = option(
        "plain",
        "How attention learns of the degree.",
        choices=("plain", "log_degree", "adaptive", "count_degree", "count_normaliser", "times_degree"),
    )
    scope: str = option("local", "What an object listens to.", choices=("local", "neighbours", "dense"))
    dense_relations: str = option("terms", "How dense attention takes relations.", choices=("mask", "terms", "none"))
    update: str | Function = option("mlp", "The update rule.", choices=rules_lib.names("update"))
    residual: bool = option(False, "Add the embedding to its update.")
    layer_norm: str = option(
        "none", "Normalise the update, or the sum after the residual.", choices=("none", "update", "output")
    )
    global_summary: str = option("none", "A pooling fed to every object.", choices=("none", "max", "mean", "sum"))
    recall: bool = option(False, "Feed the first embedding to every round's update.")
    update_context: str = option(
        "change",
        "What the terms of recall and global_summary are added to, in an update of yours.",
        choices=("change", "aggregate"),
    )
    shared_rounds: bool = option(True, "All rounds use the same weights.")
    biases: bool = option(True, "The rounds' dense layers have biases.")
    activation: str = option("relu", "The activation σ.", choices=("relu", "mish", "sigmoid"))
    readout: str | Function = option(
        "two_mlps", "MLP(Σ MLP(f)), MLP(Σ f) or Σ MLP(f).", choices=rules_lib.names("readout")
    )
    dead_end_head: bool = option(False, "Also predict whether a state is a dead end.")
    action_head: bool = option(False, "Also score every applicable action.")
    dtype: str = option("float32", "The type of matrix factors; sums stay in float32.", choices=("float32", "bfloat16"))

    def __post_init__(self) -> None:
        for rule in self.rules:
            if rule.plugin:
                object.__setattr__(self, rule.kind, rule.name)
        options.check(self, skip=rules_lib.KINDS)
        for broken, reason in self._refusals():
            if broken:
                raise InputError(reason)

    def __getstate__(self) -> dict[str, Any]:
        """Registered rules travel with a pickle, as a worker cannot import those of a script or a notebook."""
        return {**vars(self), "registered": [rule for rule in self.rules if rule.plugin]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rules_lib.adopt(state.pop("registered", ()))
        vars(self).update(state)

    @property
    def rules(self) -> Rules:
        """The entries of the table of rules that this model uses."""
        return Rules(*(rules_lib.find(kind, getattr(self, kind)) for kind in Rules._fields))

    @property
    def has_module(self) -> bool:
        """Whether the processor is a Flax module, and not rounds of the message, the aggregation and the update."""
        return self.processor != "rounds"

    def _refusals(self) -> list[tuple[bool, str]]:
        far = self.scope != "local"
        scope = f"scope={self.scope}"
        message = self.rules.message
        aggregation = self.rules.aggregation
        shown = describe(self)
        sharpens = self.attention_scale in ("log_degree", "adaptive")
        return [
            *(
                (
                    not _takes(aggregation, name, getattr(self, name)),
                    f"{name}={shown[name]} needs aggregation=attention: aggregation={aggregation.name} cannot use it",
                )
                for name in _NO_ATTENTION
            ),
            (
                self.attention_scale == "count_normaliser" and self.attention_normaliser != "softmax",
                "attention_scale=count_normaliser needs attention_normaliser=softmax: no other has a log-normaliser",
            ),
            (
                self.message_weights != "directed" and not message.has_slot_matrices,
                f"message_weights={self.message_weights} needs message=linear, sender or compgcn: "
                "no other message has a matrix for each pair of slots to tie",
            ),
            (far and self.unary != "features", f"{scope} needs unary=features: a unary atom joins no two objects"),
            (
                far and message.between_objects != self.message_weights,
                f"{scope} needs message=identity, or message=sender with message_weights=shared: "
                "objects send their own embeddings, and there is no atom to compute a message",
            ),
            (far and self.message_residual, f"{scope} has no atom whose message could take message_residual"),
            (far and aggregation.by_role, f"{scope} has no roles for aggregation={self.aggregation}"),
            (
                far and self.rules.attention_score.by_role,
                f"{scope} has no roles for attention_score={self.attention_score}",
            ),
            (
                self.attention_score == "edge" and (self.scope != "neighbours" or sharpens),
                "attention_score=edge needs scope=neighbours, whose pairs are its edges, and no attention_scale="
                "log_degree or adaptive, as its scores are clipped",
            ),
            (far and self.attention_weights != "shared", f"{scope} has no roles for attention_weights=role"),
            (
                self.max_rounds > self.rounds and not self.shared_rounds,
                "max_rounds needs shared_rounds: there are no weights for more rounds",
            ),
            (self.scope == "dense" and not aggregation.has_heads, "scope=dense needs aggregation=attention"),
            (far and self.has_module, f"{scope} needs processor=rounds: any other decides whom an object hears"),
            *(
                (
                    far and rules_lib.takes(rule.function, "graph"),
                    f"{scope} has no atoms' messages for the graph of {rule.kind}={rule.name}",
                )
                for rule in (aggregation, self.rules.attention_score, self.rules.attention_normaliser)
            ),
            (
                self.pairs and bool(self.object_feature_width or self.atom_feature_width),
                "pairs cannot go with vectors of features, which belong to objects and their atoms",
            ),
        ]

    def replace(self, **changes: Any) -> Config:
        """A copy with some fields changed.

        Turning `shared_rounds` off turns `max_rounds` off too. A new aggregation drops the settings of attention that
        it cannot use, unless they are among the changes.
        """
        if unknown := changes.keys() - {field.name for field in dataclasses.fields(self)}:
            raise InputError(f"{min(unknown)}: a model has no such setting")
        if not changes.get("shared_rounds", True):
            changes.setdefault("max_rounds", 0)
        aggregation = rules_lib.find("aggregation", changes.get("aggregation", self.aggregation))
        for name, usual in _NO_ATTENTION.items():
            if not _takes(aggregation, name, getattr(self, name)):
                changes.setdefault(name, usual)
        changed = dataclasses.replace(self, **changes)
        may_have_heads = changed.has_module or any(rules_lib.takes(rule.function, "builtin") for rule in changed.rules)
        if changed.heads != self.heads and not may_have_heads and not any(rule.has_heads for rule in changed.rules):
            logging.getLogger("gnnattn").warning(
                f"heads={changed.heads} has no effect with aggregation={aggregation.name}. Only aggregation=attention "
                "has heads, and it takes an attention_score or attention_normaliser of yours"
            )
        return changed

    def encoding(self, signature: Signature) -> Encoding:
        """How this model sees states of `signature`."""
        return Encoding(
            signature,
            split_goals=self.goal == "split",
            unary_features=self.unary == "features",
            score_actions=self.action_head,
            action_atoms=self.action_atoms,
            pairs=self.pairs,
            focus=self.focus,
            dense=self.scope == "dense",
            object_feature_width=self.object_feature_width,
            atom_feature_width=self.atom_feature_width,
        )


def _takes(aggregation: Rule, name: str, value: Any) -> bool:
    """Whether a setting of attention means something to an aggregation. One without heads has no projections."""
    if aggregation.has_heads or value == _NO_ATTENTION[name]:
        return True
    return aggregation.attends and (name == "attention_normaliser" or value == "log_degree")


def describe(config: Config) -> dict[str, Any]:
    """A configuration as JSON. A function of the user's is recorded by name only."""
    fields = {field.name: getattr(config, field.name) for field in dataclasses.fields(config)}
    return fields | {rule.kind: str(rule.name) for rule in config.rules}
