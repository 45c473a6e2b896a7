"""Named arrays with a versioned JSON header in one safetensors file: the form of model files and datasets."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from gnnattn.runtime import files, migrations
from gnnattn.runtime.errors import InputError

_KEY = "gnnattn"
_CHECKSUM = "crc32"


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].tobytes(), total)
    return total


def _checksum_of_file(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
    """All versions keep their checksum in one field, so a file whose version is damaged fails the other's check."""
    if not migrations.checksum_covers_header(header):
        return checksum(arrays)
    fields = {name: value for name, value in header.items() if name != _CHECKSUM}
    forms = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    return zlib.crc32(json.dumps([fields, forms], sort_keys=True).encode(), checksum(arrays))


def write(path: files.PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    files.write_atomically(path, to_bytes(kind, version, header, arrays))


def to_bytes(kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    """The same content always gives the same bytes."""
    dense = {name: np.array(array, order="C") for name, array in arrays.items()}  # safetensors ignores strides.
    fields = json.loads(json.dumps({"kind": kind, "format_version": version, **header}))  # As a reader will see them.
    text = json.dumps({**fields, _CHECKSUM: _checksum_of_file(fields, dense)}, sort_keys=True)
    return safetensors.numpy.save(dense, metadata={_KEY: text})


def read(path: files.PathLike, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays of a file of this kind, whose format version is at most `version`."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such {kind} file")
    try:
        with safetensors.safe_open(os.fspath(path), "numpy") as file:
            header = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            if not isinstance(header, dict) or header.get("kind") != kind:
                raise InputError(f"{path}: not a gnnattn {kind} file")
            check_version(path, kind, header.get("format_version"), version)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, json.JSONDecodeError, OSError, TypeError) as error:
        raise InputError(f"{path}: truncated, or not a gnnattn {kind} file ({error})") from None
    if header.get(_CHECKSUM) != _checksum_of_file(header, arrays):
        raise InputError(f"{path}: this {kind} file is damaged: its checksum does not match")
    return header, arrays


def check_version(path: files.PathLike, kind: str, version: object, newest: int) -> None:
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path}: this {kind} has no valid format version")
    if version > newest:
        raise InputError(
            f"{path}: {kind} format version {version} is newer than this gnnattn reads ({newest}); upgrade"
        )
