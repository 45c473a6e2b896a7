"""Fields of frozen option records that carry their own help and valid values, for checks and for flags."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any

from gnnattn.runtime.errors import InputError


def option(
    default: Any,
    text: str,
    *,
    choices: tuple[str, ...] = (),
    least: float | None = None,
    most: float | None = None,
    kind: type | None = None,
) -> Any:
    """A dataclass field. Its type is that of `default`, or `kind` when that is None."""
    metadata = {"help": text, "choices": choices, "least": least, "most": most, "kind": kind or type(default)}
    return dataclasses.field(default=default, metadata=metadata)


def split(keywords: Mapping[str, Any], record: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that are fields of a class of records, and the others."""
    names = {field.name for field in dataclasses.fields(record)}
    own = {name: value for name, value in keywords.items() if name in names}
    others = {name: value for name, value in keywords.items() if name not in names}
    return own, others


def check(record: Any, *, skip: tuple[str, ...] = ()) -> None:
    """Raises an InputError that names the first field with an invalid value, other than those in `skip`."""
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        kind = field.metadata["kind"]
        choices = field.metadata["choices"]
        least = field.metadata["least"]
        most = field.metadata["most"]
        if (value is None and field.default is None) or field.name in skip:
            continue
        if choices and value not in choices:
            raise InputError(f"{field.name}={value}: choose one of {', '.join(choices)}")
        accepted: Any = {float: numbers.Real, int: numbers.Integral}.get(kind, kind)
        if not isinstance(value, accepted):
            raise InputError(f"{field.name}={value!r}: expected a value of type {kind.__name__}")
        if least is not None and not value >= least:
            raise InputError(f"{field.name}={value}: must be at least {least}")
        if most is not None and value > most:
            raise InputError(f"{field.name}={value}: must be at most {most}")
        object.__setattr__(record, field.name, kind(value))  # NumPy scalars are not JSON.
