"""Where models come from: a file, a work folder, a bucket, or the package itself."""

from __future__ import annotations

import pathlib
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from gnnattn.models import model_file, rules
from gnnattn.models.config import Config
from gnnattn.models.model import Model, check_parameters
from gnnattn.runtime import buckets, files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workdir import MODEL_FILE

_PRETRAINED = pathlib.Path(__file__).parent.parent / "pretrained"


def pretrained() -> list[str]:
    """The names of the models in the package, each of which `load_model` takes."""
    return sorted(f"pretrained:{path.parent.name}/{path.stem}" for path in _PRETRAINED.glob("*/*.safetensors"))


def locate(source: PathLike) -> pathlib.Path:
    name = str(source)
    if name.startswith("pretrained:"):
        if name not in pretrained():
            raise InputError(f"{name}: no such pretrained model; there are: {', '.join(pretrained())}")
        return _PRETRAINED / f"{name.removeprefix('pretrained:')}.safetensors"
    path = pathlib.Path(source)
    return path / MODEL_FILE if path.is_dir() else path


def load_model(source: PathLike, *, custom: Sequence[Callable[..., Any]] = ()) -> Model:
    """Reads a model.

    Args:
      source: a file or a work folder, also in a bucket, or `pretrained:SUITE/DOMAIN`.
      custom: the functions that the model was made with, other than registered ones. A model file holds no code.
    """
    model = read_model(source, custom)
    try:
        check_parameters(model)
    except InputError as error:
        raise InputError(f"{source if files.is_url(source) else locate(source)}: {error}") from None
    return model


def read_model(source: PathLike, custom: Sequence[Callable[..., Any]] = ()) -> Model:
    """`load_model` without `check_parameters`, and so without JAX."""
    if files.is_url(source):
        with tempfile.NamedTemporaryFile(buffering=0) as copy:
            pathlib.Path(copy.name).write_bytes(buckets.read(str(source), MODEL_FILE))
            try:
                return read_model(copy.name, custom)
            except InputError as error:
                raise InputError(str(error).replace(copy.name, str(source))) from None
    return Model(*model_file.read(locate(source), custom))


def own_functions(config: Config) -> list[rules.Function]:
    """The `custom` with which `load_model` opens a file of this configuration."""
    return [rule for kind in rules.KINDS if callable(rule := getattr(config, kind))]
