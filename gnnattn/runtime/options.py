"""Fields of frozen option records that carry their own help and valid values, for checks and for flags."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any

from gnnattn.runtime.errors import InputError


def option(
    default: Any, text: str, *, choices: tuple[str, ...] = (), least: float | None = None, kind: type | None = None
) -> Any:
    """A dataclass field. Its type is that of `default`, or `kind` when that is None."""
    metadata = {"help": text, "choices": choices, "least": least, "kind": kind or type(default)}
    return dataclasses.field(default=default, metadata=metadata)


def check(record: Any, *, skip: tuple[str, ...] = ()) -> None:
    """Raises an InputError that names the first field with an invalid value, other than those in `skip`."""
    for field in dataclasses.fields(record):
        value, kind, choices, least = (
            getattr(record, field.name),
            *map(field.metadata.get, ("kind", "choices", "least")),
        )
        if (value is None and field.default is None) or field.name in skip:
            continue
        if choices and value not in choices:
            raise InputError(f"{field.name}={value}: choose one of {', '.join(choices)}")
        accepted: Any = {float: numbers.Real, int: numbers.Integral}.get(kind, kind)  # type: ignore[arg-type]
        if not isinstance(value, accepted):
            raise InputError(f"{field.name}={value!r}: expected a value of type {field.metadata['kind'].__name__}")
        if least is not None and not value >= least:
            raise InputError(f"{field.name}={value}: must be at least {least}")
        object.__setattr__(record, field.name, field.metadata["kind"](value))  # NumPy scalars are not JSON.
