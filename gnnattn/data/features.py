"""Vectors of features for objects and atoms: from a user's arrays to the rows of a batch."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from gnnattn.data.encoding import Encoding
from gnnattn.data.shown import STATE
from gnnattn.planning import rows as rows_lib
from gnnattn.runtime.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """Those of one state. What has none has zeros.

    Attributes:
      objects: [N, width] each object's vector.
      atoms: by predicate, the arguments [count, arity] of some true atoms, and their vectors [count, width].
    """

    objects: np.ndarray | None
    atoms: dict[str, tuple[np.ndarray, np.ndarray]]


def vectors(label: str, given: npt.ArrayLike, count: int) -> np.ndarray:
    """[count, width] what a user gave, checked."""
    message = f"{label}: expected {count} vectors of finite numbers, all of one length"
    try:
        array = np.array(given, np.float32)
    except (TypeError, ValueError):
        raise InputError(message) from None
    if array.ndim != 2 or len(array) != count or not array.shape[1] or not np.isfinite(array).all():
        raise InputError(message)
    return array


def check(encoding: Encoding, features: Features) -> None:
    """Refuses features that a model would not see."""
    if features.objects is not None:
        _check_width("object_feature_width", encoding.object_feature_width, features.objects)
    for predicate, (arguments, own) in features.atoms.items():
        _check_width("atom_feature_width", encoding.atom_feature_width, own)
        if (STATE.relation(predicate), arguments.shape[1]) not in encoding.senders:
            raise InputError(
                f"atom_features: the atoms of {predicate} have no arguments, or send no messages in this model; "
                "give their vectors to the objects"
            )


def _check_width(name: str, width: int, given: np.ndarray) -> None:
    if given.shape[1] != width:
        raise InputError(f"{name}={width}: the state's vectors of features have the length {given.shape[1]}")


def of_objects(encoding: Encoding, states: Sequence[Features | None], firsts: np.ndarray, count: int) -> np.ndarray:
    """[count, width] `Batch.object_features`. `firsts` has the first object of each state."""
    table = np.zeros((count, encoding.object_feature_width), np.float32)
    for features, first in zip(states, firsts):
        if features and features.objects is not None:
            table[first : first + len(features.objects)] = features.objects
    return table


def of_atoms(encoding: Encoding, states: Sequence[Features | None], firsts: np.ndarray, atoms: Any) -> np.ndarray:
    """[A, width] the entry of `Batch.atom_features` for one of `Batch.atoms`."""
    table = np.zeros((len(atoms.relation), encoding.atom_feature_width), np.float32)
    keys = rows_lib.keys(np.column_stack([atoms.relation, atoms.arguments]))
    order = keys.argsort()
    for features, first in zip(states, firsts):
        for predicate, (arguments, own) in features.atoms.items() if features else ():
            if arguments.shape[1] == atoms.arguments.shape[1]:
                relation = encoding.index[STATE.relation(predicate)] - encoding.num_features
                rows = np.column_stack([np.full(len(arguments), relation), arguments + first])
                table[order[keys.searchsorted(rows_lib.keys(rows), sorter=order)]] = own
    return table
