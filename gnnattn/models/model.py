"""A trained model, and its file. JAX is imported only by the functions that need the network's shapes."""

from __future__ import annotations

import dataclasses
import functools
import logging
import pathlib
import tempfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gnnattn.data.encoding import Encoding
from gnnattn.data.signature import Signature
from gnnattn.models import rules
from gnnattn.models.config import Config, describe
from gnnattn.runtime import archive, buckets, files, migrations
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workdir import MODEL_FILE
from gnnattn.search.table import SEARCHES

FORMAT_VERSION = 2
_PRETRAINED = pathlib.Path(__file__).parent.parent / "pretrained"


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A configuration with weights for one domain.

    Attributes:
      params: arrays by name, as `parameter_specs` lists them.
      search: the search that `solve` runs unless told otherwise.
      warm_rounds: the rounds that a search runs on a state that starts from its parent's embeddings; 0 to start cold.
    """

    config: Config
    signature: Signature
    params: Mapping[str, Any] = dataclasses.field(repr=False)
    search: str = "auto"
    warm_rounds: int = 0

    @classmethod
    def initial(cls, config: Config, signature: Signature, seed: int = 0) -> Model:
        """An untrained model. Each parameter's draw depends on the seed and its name alone."""
        from gnnattn.models import network

        params = {}
        for name, spec in network.parameter_specs(config, signature).items():
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            params[name] = (spec.mean + spec.std * rng.standard_normal(spec.shape)).astype(np.float32)
        return cls(config, signature, params)

    @classmethod
    def from_variables(cls, config: Config, signature: Signature, variables: Mapping[str, Any]) -> Model:
        """The model that has the Flax variables of a `Network(config)`.

        Args:
          signature: that of the model whose variables these were, or that of the states on which `init` ran.
        """
        if not isinstance(variables, Mapping) or not isinstance(variables.get("params"), Mapping):
            raise InputError("variables: expected {'params': ...}, as from Network.init or Model.variables")
        params = {name: np.array(value, np.float32) for name, value in sorted(variables["params"].items())}
        check_parameters(model := cls(config, signature, params))
        return model

    @property
    def variables(self) -> dict[str, Any]:
        """The weights as the Flax variables of `Network(self.config)`."""
        return {"params": dict(self.params)}

    @functools.cached_property
    def encoding(self) -> Encoding:
        return self.config.encoding(self.signature)

    @property
    def num_parameters(self) -> int:
        return sum(int(np.size(value)) for value in self.params.values())

    def with_rounds(self, rounds: int) -> Model:
        """The same weights run for exactly this number of rounds, from a cold start."""
        if not self.config.shared_rounds and rounds != self.config.rounds:
            raise InputError(f"rounds={rounds}: this model has weights for each of its {self.config.rounds} rounds")
        return dataclasses.replace(self, config=self.config.replace(rounds=rounds, max_rounds=0), warm_rounds=0)

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file with the weights, the configuration, the signature and the default search."""
        files.write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        header: dict[str, Any] = {"config": describe(self.config), "signature": self.signature.to_json()}
        header |= {"search": self.search, "warm_rounds": int(self.warm_rounds)}
        header["plugins"] = {rule.kind: rule.plugin for rule in self.config.rules if rule.plugin}
        return archive.to_bytes("model", FORMAT_VERSION, header, self.params)


def pretrained() -> list[str]:
    """The names of the models in the package, each of which `load_model` takes."""
    return sorted(f"pretrained:{path.parent.name}/{path.stem}" for path in _PRETRAINED.glob("*/*.safetensors"))


def _locate(source: PathLike) -> pathlib.Path:
    name = str(source)
    if name.startswith("pretrained:"):
        if name not in pretrained():
            raise InputError(f"{name}: no such pretrained model; there are: {', '.join(pretrained())}")
        return _PRETRAINED / f"{name.removeprefix('pretrained:')}.safetensors"
    path = pathlib.Path(source)
    return path / MODEL_FILE if path.is_dir() else path


def load_model(source: PathLike, *, custom: Sequence[Callable[..., Any]] = ()) -> Model:
    """Reads a model from a file or a work folder, also in a bucket, or from `pretrained:SUITE/DOMAIN`.

    Args:
      custom: the functions that the model was made with, other than registered ones. A model file holds no code.
    """
    model = read_model(source, custom)
    try:
        check_parameters(model)
    except InputError as error:
        raise InputError(f"{source if files.is_url(source) else _locate(source)}: {error}") from None
    return model


def check_parameters(model: Model) -> None:
    """Refuses a model whose parameters are not those of its configuration and signature."""
    from gnnattn.models import network

    try:
        extra = model.params.keys() - network.parameter_specs(model.config, model.signature).keys()
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"this model's header is damaged ({error!r})") from None
    if name := network.first_misfit(model.config, model.signature, model.params) or min(extra, default=None):
        raise InputError(f"this model's contents do not match its configuration: see the parameter {name}")


def read_model(source: PathLike, custom: Sequence[Callable[..., Any]] = ()) -> Model:
    """`load_model` without `check_parameters`, and so without JAX."""
    if files.is_url(source):
        with tempfile.NamedTemporaryFile(buffering=0) as copy:
            pathlib.Path(copy.name).write_bytes(buckets.read(str(source), MODEL_FILE))
            try:
                return read_model(copy.name, custom)
            except InputError as error:
                raise InputError(str(error).replace(copy.name, str(source))) from None
    path = _locate(source)
    header, params = archive.read(path, "model", FORMAT_VERSION)
    header = migrations.model_header(header)
    try:
        fields, plugins = dict(header["config"]), header["plugins"]
        fields |= {kind: _stored_rule(path, kind, fields[kind], plugins.get(kind), custom) for kind in rules.KINDS}
        signature = Signature.from_json(header["signature"])
        model = Model(Config(**fields), signature, params, header["search"], header["warm_rounds"])
        _ = model.encoding.relations, model.encoding.link_width  # They fail on a signature that contradicts itself.
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: this model file's header is damaged ({error!r})") from None
    warm = model.warm_rounds
    if model.search not in SEARCHES or type(warm) is not int or warm < 0 or (warm and not model.config.shared_rounds):
        raise InputError(f"{path}: this model file's contents do not match its configuration")
    return model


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
