"""The flags that several binaries have."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

from absl import flags

import gnnattn
from gnnattn.models import rules
from gnnattn.native import BACKENDS
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workers import MEMORY_LIMIT
from gnnattn.search.options import SearchOptions

FLAGS = flags.FLAGS
DOMAIN = "The domain file."
PROBLEMS = "Files, folders or globs."
MODEL = "A work folder, a model file, or pretrained:SUITE/DOMAIN."
OPTIONAL_MODEL = f"{MODEL} Without one, a model is learned from the problem."
_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}
_PARSERS: dict[type, flags.ArgumentParser[Any]] = {
    bool: flags.BooleanParser(),
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
}
_SEARCH_FIELDS = {field.name: field for field in dataclasses.fields(SearchOptions) if field.name != "seed"}

flags.disclaim_key_flags()  # The flags belong to the binary that asks for them, and its --help lists them.


def define_required(**texts: str) -> None:
    """Flags that may be neither absent nor empty."""
    for name, text in texts.items():
        flags.DEFINE_string(name, None, f"{text} Required.")
        flags.register_validator(name, bool, f"--{name} is required: {text}")


def define_fields(record: type, *, defaults: bool = True, skip: Collection[str] = ()) -> None:
    """A flag for each field of an option record. Without `defaults`, an absent flag is None."""
    for field in dataclasses.fields(record):
        default: Any = field.default if defaults else None
        text = field.metadata["help"]
        choices = field.metadata["choices"]
        if field.name in skip:
            continue
        if field.name in rules.KINDS:
            flags.DEFINE_string(field.name, default, f"{text} One of: {', '.join(choices)}; or a plugin's.")
        elif choices:
            flags.DEFINE_enum(field.name, default, choices, text)
        else:
            _DEFINERS[field.metadata["kind"]](field.name, default, text)


def values(*names: str) -> dict[str, Any]:
    """Flags as keywords."""
    return {name: FLAGS[name].value for name in names}


def given(*records: type, skip: Collection[str] = ()) -> dict[str, Any]:
    """The fields of option records whose flags have a value."""
    names = (field.name for record in records for field in dataclasses.fields(record) if field.name not in skip)
    return {name: value for name, value in values(*names).items() if value is not None}


def define_limits(seconds: float) -> None:
    flags.DEFINE_float("time_limit", seconds, "Seconds for each problem.", lower_bound=1e-3)
    flags.DEFINE_float("memory_limit", MEMORY_LIMIT, "Megabytes for each problem.", lower_bound=1)


def define_backend() -> None:
    flags.DEFINE_enum("backend", "auto", BACKENDS, "What runs the network; auto is native where that can.")


def define_search_numbers() -> None:
    names = ", ".join(_SEARCH_FIELDS)
    flags.DEFINE_list("search_options", [], f"Numbers of the default search, as patience=60,noise=2. Some of: {names}.")


def search_numbers() -> dict[str, Any]:
    """The flag of `define_search_numbers`, as keywords of `solve`."""
    numbers: dict[str, Any] = {}
    for entry in FLAGS.search_options:
        name, _, text = (part.strip() for part in entry.partition("="))
        if name not in _SEARCH_FIELDS:
            raise InputError(f"search_options={entry}: expected NAME=VALUE, with a name that --help lists")
        kind = _SEARCH_FIELDS[name].metadata["kind"]
        try:
            numbers[name] = _PARSERS[kind].parse(text)
        except ValueError:
            raise InputError(f"search_options={entry}: expected a value of type {kind.__name__}") from None
    try:
        SearchOptions(**numbers)
    except InputError as error:
        raise InputError(f"search_options={error}") from None
    return numbers


def define_search() -> None:
    define_limits(60.0)
    flags.DEFINE_string("search", None, f"One of: {', '.join(gnnattn.SEARCHES)}. By default the model's own.")
    flags.DEFINE_float("weight", 2.0, "The weight of V in wastar.", lower_bound=0)
    flags.DEFINE_integer("rounds", None, "Run the network for this many rounds, not the model's own.", lower_bound=1)
    flags.DEFINE_integer("seed", 0, "Fixes the noise of the model and of the search's restarts.", lower_bound=0)
    flags.DEFINE_integer("max_evaluations", None, "The most states that the network may evaluate.", lower_bound=1)
    flags.DEFINE_bool("untrained", False, "Use the model's untrained twin, to see what is due to learning.")
    flags.DEFINE_bool("learn", False, "Let the model go on learning from the problem, between searches.")
    define_search_numbers()
    define_backend()


def optional_model() -> str | None:
    """An empty `--model` is more likely an unset variable than a wish to plan without one."""
    if FLAGS.model == "":
        raise InputError("--model is empty: name a model, or leave the flag out to learn one from the problem")
    return FLAGS.model


def search_options() -> dict[str, Any]:
    """The flags of `define_search`, as keywords of `evaluate`."""
    chosen = {name: value for name, value in values("max_evaluations", "untrained", "learn").items() if value}
    always = values("time_limit", "memory_limit", "search", "weight", "rounds", "seed", "backend")
    return always | chosen | search_numbers()


def define_recipe(*, skip: Collection[str] = ()) -> None:
    """The flags that say how to train, whatever the domain: a flag for each field of `Settings` and of `Config`."""
    from gnnattn.training.settings import Settings

    text = "The model, which its own flags change. By default that of --init, or else `default`."
    flags.DEFINE_enum("preset", None, list(gnnattn.PRESETS), text)
    flags.DEFINE_string("init", None, "The model to start from: a work folder, a file, or pretrained:SUITE/DOMAIN.")
    define_fields(Settings, skip=skip)
    define_fields(gnnattn.Config, defaults=False)


def recipe(*, minutes: float | None = None) -> dict[str, Any]:
    """The flags of `define_recipe`, as keywords of `train`. A run with no limit of its own gets `minutes`."""
    from gnnattn.training.settings import Settings

    limit = {"max_minutes": minutes} if minutes and not FLAGS.steps else {}
    return limit | values("preset", "init") | given(Settings, gnnattn.Config)
