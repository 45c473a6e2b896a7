"""Carrying a model's weights over to another configuration or signature, for fine-tuning."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.data import magnitudes
from gnnattn.data.shown import LINK_FEATURES
from gnnattn.data.signature import Signature
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.models.network import ROUND
from gnnattn.planning.numbers import BETWEEN
from gnnattn.runtime.errors import InputError


class Transfer(NamedTuple):
    """A model to train on from, and what in it starts fresh: relations such as `goal:on`, and other parts."""

    model: Model
    fresh: tuple[str, ...]


def carry_over(source: Model, config: Config, signature: Signature, seed: int = 0) -> Transfer:
    """`Model.initial(config, signature, seed)`, with every weight of `source` that has a place in it."""
    if config.width != source.config.width:
        raise InputError(f"width={config.width}: the initial model's weights have the width {source.config.width}")
    target = Model.initial(config, signature, seed)
    params = dict(target.params)
    fresh = set()
    for name in params:
        carried = _carried(name, source, target) if name in source.params else None
        if carried is None:
            fresh.add(_part(name))
        else:
            params[name] = carried
    return Transfer(dataclasses.replace(target, params=params, search=source.search), tuple(sorted(fresh)))


def _carried(name: str, source: Model, target: Model) -> np.ndarray | None:
    """The source's parameter in the target's shape, if it has one."""
    value = np.array(source.params[name], np.float32)
    if name.startswith(ROUND) and not (source.config.shared_rounds and target.config.shared_rounds):
        if target.config.shared_rounds:
            return None
        each = value[None] if source.config.shared_rounds else value
        value = each[np.minimum(np.arange(target.config.rounds), len(each) - 1)]  # Further rounds repeat the last.
    before = _blocks(name, source)
    after = _blocks(name, target)
    if before != after:
        if not before or not after:
            return None
        blocks = dict(zip(before, np.split(value, len(before), axis=-2)))
        # A new link or role adds nothing at first, so that the outputs stay what they were.
        value = np.concatenate([blocks.get(key, np.zeros_like(blocks[before[0]])) for key in after], axis=-2)
    return value if value.shape == target.params[name].shape else None


def _blocks(name: str, model: Model) -> Sequence[Hashable]:
    """What each block of a matrix's rows stands for, where that depends on the signature."""
    for action in model.signature.actions:
        if name == f"action/schema:{action.name}/links":
            return [(link, feature) for link in action.links for feature in range(LINK_FEATURES)]
        if name == f"action/schema:{action.name}/numbers":
            numbers = [*["cost"] * model.encoding.sees_costs, *range(action.margins)]
            return [(number, feature) for number in numbers for feature in range(magnitudes.FEATURES)]
    if not model.config.rules.aggregation.concatenates:
        return []
    roles = [(relation, slot) for relation in model.encoding.senders for slot in range(relation.arity)]
    blocks: dict[str, Sequence[Hashable]] = {f"{ROUND}update/mix/w": roles, f"{ROUND}update/inner/w": ["f", *roles]}
    return blocks.get(name, [])


def _part(name: str) -> str:
    """The relation or schema that a parameter belongs to, or else its layer."""
    if name.startswith("action/") and name.endswith("/numbers"):
        return "the actions' numbers"
    return next((step for step in name.split("/") if ":" in step or step == BETWEEN), name.rpartition("/")[0])
