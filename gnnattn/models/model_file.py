"""The format of a model file: safetensors, with the settings in its header. It holds no code.

Each parameter is a float32 array. The metadata has one key, `gnnattn`, whose value is JSON with these fields:

- `kind` is `model`, and `format_version` the version.
- `crc32` is the checksum of the arrays' bytes in order of name, then of the other fields and the arrays' names, types
  and shapes.
- `config` has every field of `Config`. A function of the user's is recorded by name only.
- `signature` has the domain's predicates, types, actions and `quantities`, which a domain must match, and the
  `numbers`, `cost_functions` and `tables` of the model.
- `plugins` has for each registered rule the module that registered it. Loading never imports that: it asks for
  `--plugin`.
- `search` is the default search.
"""

from __future__ import annotations

import logging
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gnnattn.data.signature import Signature
from gnnattn.models import rules
from gnnattn.models.config import Config, describe
from gnnattn.runtime import archive, migrations
from gnnattn.runtime.errors import InputError
from gnnattn.search.table import SEARCHES

FORMAT_VERSION = 4


class Contents(NamedTuple):
    """The fields of a `Model`."""

    config: Config
    signature: Signature
    params: Mapping[str, Any]
    search: str


def to_bytes(contents: Contents) -> bytes:
    header = {
        "config": describe(contents.config),
        "signature": contents.signature.to_json(),
        "search": contents.search,
        "plugins": {rule.kind: rule.plugin for rule in contents.config.rules if rule.plugin},
    }
    return archive.to_bytes("model", FORMAT_VERSION, header, contents.params)


def read(path: pathlib.Path, custom: Sequence[rules.Function] = ()) -> Contents:
    """Checks the header, but not the parameters' shapes. `custom` is as for `load_model`."""
    header, params = archive.read(path, "model", FORMAT_VERSION)
    header = migrations.model_header(header)
    try:
        fields = migrations.config_fields(header["config"])
        plugins = header["plugins"]
        fields |= {kind: _stored_rule(path, kind, fields[kind], plugins.get(kind), custom) for kind in rules.KINDS}
        config = Config(**fields)
        signature = Signature.from_json(header["signature"])
        search = header["search"]
        encoding = config.encoding(signature)
        _ = encoding.relations, encoding.link_width, encoding.action_width  # They fail on a damaged signature.
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: this model file's header is damaged ({error!r})") from None
    if search not in SEARCHES:
        raise InputError(f"{path}: this model file's contents do not match its configuration")
    return Contents(config, signature, params, search)


def _stored_rule(
    path: pathlib.Path, kind: str, name: str, plugin: str | None, custom: Sequence[rules.Function]
) -> str | rules.Function:
    """What a rule's name in a model file stands for here."""
    if name.startswith(rules.CUSTOM):
        functions = {rules.custom_name(function): function for function in custom}
        if name not in functions:
            name = name.removeprefix(rules.CUSTOM)
            raise InputError(f"it needs its own {kind} function: use load_model(..., custom=[{name}]) in Python")
        return functions[name]
    if plugin == rules.SCRIPT and not rules.is_known(kind, name):
        raise InputError(f"it needs the {kind} {name}, which a script registered: register it again, or in a --plugin")
    if plugin and not rules.is_known(kind, name):
        raise InputError(f"it needs the {kind} {name} of the plugin {plugin}: give --plugin={plugin}, or import that")
    if plugin and plugin not in (rules.SCRIPT, loaded := rules.find(kind, name).plugin):
        logging.getLogger("gnnattn").warning(f"{path} was made with the {kind} {name} of {plugin}, not of {loaded}")
    return name
