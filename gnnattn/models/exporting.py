"""Tells `jax.export` how to serialise a network's input and outputs. Importing this module does that."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from jax import export

from gnnattn.data.batch import Atoms, Batch
from gnnattn.data.encoding import Encoding
from gnnattn.data.layout import Layout
from gnnattn.data.signature import Signature
from gnnattn.data.targets import Targets
from gnnattn.models.network import Outputs


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _to_bytes(static: Any) -> bytes:
    (layout,) = static
    encoding = _fields(layout.encoding) | {"signature": layout.encoding.signature.to_json()}
    return json.dumps(_fields(layout) | {"encoding": encoding}).encode()


def _from_bytes(stored: bytes) -> tuple[Layout]:
    fields = json.loads(stored)
    fields["encoding"]["signature"] = Signature.from_json(fields["encoding"]["signature"])
    fields["encoding"] = Encoding(**fields["encoding"])
    fields["atoms"] = tuple(fields["atoms"])
    fields["projections"] = tuple(fields["projections"])
    return (Layout(**fields),)


export.register_pytree_node_serialization(
    Batch, serialized_name="gnnattn.Batch", serialize_auxdata=_to_bytes, deserialize_auxdata=_from_bytes
)
for _record in (Atoms, Outputs, Targets):
    export.register_namedtuple_serialization(_record, serialized_name=f"gnnattn.{_record.__name__}")
