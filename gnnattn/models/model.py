"""A configuration with its weights. JAX is imported only by the functions that need the network's shapes."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from gnnattn.data.encoding import Encoding
from gnnattn.data.signature import Signature
from gnnattn.models import model_file
from gnnattn.models.config import Config
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A configuration with weights for one domain.

    Attributes:
      params: arrays by name, as `parameter_specs` lists them.
      search: the search that `solve` runs unless told otherwise.
    """

    config: Config
    signature: Signature
    params: Mapping[str, Any] = dataclasses.field(repr=False)
    search: str = "auto"

    @classmethod
    def initial(cls, config: Config, signature: Signature, seed: int = 0) -> Model:
        """An untrained model.

        Args:
          config: its settings, as from `preset`.
          signature: the predicates and actions of its domain.
          seed: each parameter's draw depends on this and on its name alone. A processor's module draws its own.
        """
        from gnnattn.models import network

        params = {}
        for name, spec in network.parameter_specs(config, signature).items():
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            params[name] = (spec.mean + spec.std * rng.standard_normal(spec.shape)).astype(np.float32)
        if config.has_module:
            import jax

            from gnnattn.models import processors

            drawn = processors.initial_parameters(config, signature, jax.random.key(seed % 2**32))
            params |= {name: np.array(value) for name, value in drawn.items()}
        return cls(config, signature, params)

    @classmethod
    def from_variables(cls, config: Config, signature: Signature, variables: Mapping[str, Any]) -> Model:
        """The model that has the Flax variables of a `Network(config)`.

        Args:
          config: that of the `Network`.
          signature: that of the model whose variables these were, or that of the states on which `init` ran.
          variables: `{"params": ...}`, as from `Network.init` or `Model.variables`.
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
        """The same weights run for exactly this number of rounds."""
        if not self.config.shared_rounds and rounds != self.config.rounds:
            raise InputError(f"rounds={rounds}: this model has weights for each of its {self.config.rounds} rounds")
        model = dataclasses.replace(self, config=self.config.replace(rounds=rounds, max_rounds=0))
        if self.config.has_module and rounds != self.config.rounds:
            try:
                check_parameters(model)
            except InputError:
                raise InputError(f"rounds={rounds}: this processor has weights for {self.config.rounds}") from None
        return model

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file with the weights, the configuration, the signature and the default search."""
        files.write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        """What `save` writes."""
        contents = model_file.Contents(self.config, self.signature, self.params, self.search)
        return model_file.to_bytes(contents)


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
