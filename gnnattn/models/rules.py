"""The one table of rules: messages, aggregations, updates, readouts, scores, normalisers, and whole processors.

An entry names a function and states its traits, which are all that other code may ask of a rule. The built-in
functions are imported when they are first called, so that reading the table does not load JAX.
"""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

from gnnattn.runtime import plugins
from gnnattn.runtime.errors import InputError

Function = Callable[..., Any]
Counting = Literal["all", "proportions", "none"]
_F = TypeVar("_F", bound=Function)

CUSTOM = "custom:"  # Starts the recorded name of a function that is not registered.
SCRIPT = "__main__"
_MODULES = {
    "message": "messages",
    "aggregation": "aggregation",
    "update": "updates",
    "readout": "readouts",
    "attention_score": "scores",
    "attention_normaliser": "normalisers",
    "processor": "processors",
}
KINDS = tuple(_MODULES)


@dataclasses.dataclass(frozen=True)
class Rule:
    """A rule and its traits.

    Attributes:
      function: the name of a function in the module of this kind of rule, or a user's function.
      plugin: the module that registered it.
      is_affine: a message whose map is an `Affine`.
      has_slot_matrices: a message with a matrix for each pair of slots, which `message_weights` can tie.
      between_objects: the `message_weights` under which a message needs no atom, and so suits every scope.
      has_heads: it uses `heads`, `key_width` and `value_width`.
      attends: an aggregation that weighs its messages by `attention_normaliser`, at an `attention_scale`.
      by_role: an aggregation that needs to know each message's role, or a score that takes that in place of a key.
      concatenates: an aggregation that gives k numbers for each role.
      counts: how much of its messages' multiplicities an aggregation, or a normaliser, keeps.
      sharpness: for an aggregation that weighs a channel's messages m by softmax(β m), gives β from `smooth_max_alpha`.
      mixes_roles: an update whose first layer takes concatenated roles as they are.
    """

    kind: str
    name: str
    function: str | Function
    _: dataclasses.KW_ONLY
    plugin: str | None = None
    is_affine: bool = False
    has_slot_matrices: bool = False
    between_objects: str | None = None
    has_heads: bool = False
    attends: bool = False
    by_role: bool = False
    concatenates: bool = False
    counts: Counting = "all"
    sharpness: Callable[[float], float] | None = None
    mixes_roles: bool = False

    @property
    def built_in(self) -> bool:
        return isinstance(self.function, str)

    def __call__(self, *arguments: Any) -> Any:
        """Calls the rule as its module describes. A user's function goes through that module's `from_function`."""
        module = importlib.import_module(f"{__package__}.{_MODULES[self.kind]}")
        if isinstance(self.function, str):
            return getattr(module, self.function)(*arguments)
        return module.from_function(self.function, *arguments)


_TABLE = {
    (rule.kind, rule.name): rule
    for rule in (
        Rule("message", "mlp", "mlp"),
        Rule("message", "linear", "linear", is_affine=True, has_slot_matrices=True),
        Rule("message", "sender", "sender", is_affine=True, has_slot_matrices=True, between_objects="shared"),
        Rule("message", "compgcn", "compgcn", is_affine=True, has_slot_matrices=True),
        Rule("message", "self_attention", "self_attention", has_heads=True),
        Rule("message", "identity", "identity", is_affine=True, between_objects="directed"),
        Rule("aggregation", "sum", "total"),
        Rule("aggregation", "mean", "mean", counts="proportions"),
        Rule("aggregation", "max", "maximum", counts="none", sharpness=lambda alpha: math.inf),
        Rule("aggregation", "smooth_max", "smooth_max", sharpness=lambda alpha: alpha),
        Rule("aggregation", "attention", "attention", has_heads=True, attends=True),
        Rule("aggregation", "channel_attention", "channel_attention", attends=True),
        Rule("aggregation", "role_mean", "role_mean", by_role=True),
        Rule("aggregation", "role_concat", "role_concat", by_role=True, concatenates=True),
        Rule("aggregation", "role_concat_mean", "role_concat_mean", by_role=True, concatenates=True),
        Rule("update", "mlp", "mlp", mixes_roles=True),
        Rule("update", "linear", "linear"),
        Rule("update", "transformer", "transformer"),
        Rule("readout", "two_mlps", "two_mlps"),
        Rule("readout", "sum", "mlp_of_sum"),
        Rule("readout", "additive", "additive"),
        Rule("attention_score", "dot", "dot"),
        Rule("attention_score", "clipped", "clipped"),
        Rule("attention_score", "receiver", "receiver", by_role=True),
        Rule("attention_score", "fixed", "fixed", by_role=True),
        Rule("attention_score", "edge", "edge"),
        Rule("attention_normaliser", "softmax", "softmax", counts="proportions"),
        Rule("attention_normaliser", "entmax", "entmax"),
        Rule("attention_normaliser", "hard", "hard", counts="proportions"),
        Rule("attention_normaliser", "sigmoid", "sigmoid"),
        Rule("processor", "rounds", "rounds"),
        Rule("processor", "atom_transformer", "atom_transformer", has_heads=True),
    )
}


def names(kind: str) -> tuple[str, ...]:
    """The names of the rules of one kind, the built-in ones first."""
    return tuple(name for other, name in _TABLE if other == kind)


def is_known(kind: str, name: str) -> bool:
    if (kind, name) not in _TABLE:
        plugins.load_inherited()
    return (kind, name) in _TABLE


def find(kind: str, choice: str | Function) -> Rule:
    """The rule for a name or a function."""
    if callable(choice):
        registered = (rule for rule in _TABLE.values() if rule.kind == kind and rule.function is choice)
        return next(registered, Rule(kind, custom_name(choice), choice))
    if not isinstance(choice, str) or not is_known(kind, choice):
        raise InputError(f"{kind}={choice}: choose one of {', '.join(names(kind))}, or load the plugin that has it")
    return _TABLE[kind, choice]


def built_in(kind: str, name: str) -> Rule:
    """The rule that a function of the user's asks `builtin` for."""
    choices = [other for other in names(kind) if _TABLE[kind, other].built_in]
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"builtin: the name of a built-in {kind} comes first, and is one of {', '.join(choices)}")
    return _TABLE[kind, name]


def takes(function: str | Function, keyword: str) -> bool:
    """Whether a user's function asks for `graph` or `builtin`, as a keyword-only parameter without a default."""
    if isinstance(function, str):
        return False
    try:
        parameter = inspect.signature(function).parameters.get(keyword)
    except ValueError:  # Compiled functions may have no signature.
        return False
    return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY and parameter.default is parameter.empty


def custom_name(function: Function) -> str:
    return CUSTOM + getattr(function, "__name__", type(function).__name__)


def register(kind: str, name: str | None = None) -> Callable[[_F], _F]:
    """A decorator that gives a rule of yours a name, which `Config`, the flags and sweeps then accept.

    Each function first gets `param(name, shape)`, which returns a trainable array. Of N objects and S states, the last
    is padding. It may also have the keyword-only parameters `graph`, for the batch's `Graph`, and `builtin`, for a
    function `builtin(name, *arguments)` that runs a built-in rule of its kind.

    Args:
      kind: the field of `Config` that the function is for, which decides its other arguments.
        `message`: (param, one atom's arguments [m, k]) -> their messages [m, k].
        `aggregation`: (param, messages [E, k], receivers [E], embeddings [N, k]) -> aggregates [N, k].
        `update`: (param, embeddings [N, k], aggregates [N, k]) -> [N, k], before `residual` and `layer_norm`.
        `readout`: (param, embeddings [N, k], each object's state [N], S) -> values [S].
        `attention_score`: (param, one head's query [d_k], one message's key [d_k]) -> a number.
        `attention_normaliser`: (param, one head's scores [E], receivers [E], N) -> weights [E].
        `processor`: not such a function but a class of Flax modules, made from the `Config`, which maps
        (a `Graph`, objects [N, k], atoms [A, k]) -> objects [N, k].
      name: by default the function's own.
    """
    if kind not in KINDS:
        raise InputError(f"register({kind!r}): the kind of rule comes first, and is one of {', '.join(KINDS)}")
    frame = inspect.currentframe()
    assert frame and frame.f_back
    plugin = frame.f_back.f_globals.get("__name__", SCRIPT)  # The caller, as the function may be a library's.

    def decorate(function: _F) -> _F:
        label = getattr(function, "__name__", "") if name is None else name
        if not callable(function) or not isinstance(label, str) or not label.isidentifier():
            raise InputError(f"register({kind!r}, {label!r}): expected a function, and a name such as my_{kind}")
        if before := _TABLE.get((kind, label)):
            if before.plugin != plugin:
                owner = "built in" if before.built_in else f"registered by {before.plugin}"
                raise InputError(f"{kind}={label} is already {owner}; choose another name")
            import jax

            jax.clear_caches()  # A notebook's cell has run again, and compiled code knows the rule by its name alone.
        _TABLE[kind, label] = Rule(kind, label, function, plugin=plugin)
        if plugin != SCRIPT:
            plugins.note(plugin)
        return function

    return decorate


def adopt(rules: Iterable[Rule]) -> None:
    """Adds rules that another process registered."""
    for rule in rules:
        _TABLE.setdefault((rule.kind, rule.name), rule)
