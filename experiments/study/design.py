"""A sweep's file: its domains, variants, seeds and learning rates. docs/sweeps.md has the format."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import pathlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gnnattn import generators
from gnnattn.models import presets
from gnnattn.models.config import Config
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.teaching.sources import LabelOptions
from gnnattn.training.settings import DEFAULT_STEPS, Settings

PARTS = ("train", "validation", "test")
_KEYS = ("base", "variants", "domains", "labels", "teacher", "test_seconds", "test_evaluations", "test_labels")
_NAME = re.compile(r"[A-Za-z0-9][\w.+-]{0,79}", re.ASCII)
_SETTINGS = {field.name for field in dataclasses.fields(Settings)}


@dataclasses.dataclass(frozen=True)
class Drawn:
    """`count` generated problems of each size."""

    sizes: tuple[int, ...]
    count: int


@dataclasses.dataclass(frozen=True)
class Source:
    """Where a domain's problems come from: a bundled `family`, or a domain `file` with lists of paths and globs."""

    name: str
    family: str | None
    file: str | None
    parts: Mapping[str, Drawn | tuple[str, ...]]


@dataclasses.dataclass(frozen=True)
class Variant:
    """A model and its training. With several `learning_rates`, runs of `tuning_steps` choose among them.

    Attributes:
      test_at: steps at which a run validates, and whose models are tested as well as its last one.
      preset, changes: what `config` was made from.
      objects: keywords of `train` that only Python can give: an `optimizer`, or a `loss` with functions.
    """

    name: str
    config: Config
    settings: Settings
    seeds: tuple[int, ...]
    learning_rates: tuple[float, ...]
    tuning_steps: int
    groups: tuple[str, ...]
    test_at: tuple[int, ...]
    preset: str
    changes: dict[str, Any]
    objects: dict[str, Any]


class TestLimits(NamedTuple):
    """What one test problem gets. With `evaluations`, its search may backtrack. With `labels`, V* is sought."""

    seconds: float
    evaluations: int | None
    labels: bool = True


def labelled_parts(test: TestLimits | None) -> tuple[str, ...]:
    """Which of `PARTS` have labels in a run. One for tuning has no `test`."""
    return PARTS if test and test.labels else PARTS[:2]


@dataclasses.dataclass(frozen=True)
class Design:
    """A whole sweep.

    With a `teacher`, every run learns from the labels that it made, and from nothing else. Without `labels`, the runs
    share none, and each is an ordinary one of `train`.
    """

    domains: tuple[Source, ...]
    variants: tuple[Variant, ...]
    labels: LabelOptions | None
    test: TestLimits
    teacher: Variant | None


def read_design(source: PathLike | Mapping[str, Any]) -> Design:
    """Reads a TOML file, or a mapping of the same form. Paths are relative to the file."""
    if isinstance(source, Mapping):
        return _design(dict(source), pathlib.Path.cwd())
    with _within(str(source)):
        try:
            table = tomllib.loads(pathlib.Path(source).read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise InputError(f"cannot read: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"not a TOML file: {error}") from None
        return _design(table, pathlib.Path(source).absolute().parent)


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _table(value: Any, *keys: str) -> dict[str, Any]:
    """Checks that `value` is a table, and if any `keys` are given, that it has no others."""
    if not isinstance(value, Mapping):
        raise InputError(f"expected a table, not {value!r}")
    if keys and (unknown := value.keys() - set(keys)):
        raise InputError(f"unknown key {min(unknown)}; choose from {', '.join(keys)}")
    return dict(value)


def _values(key: str, value: Any, kind: type, least: float | None = None) -> tuple[Any, ...]:
    """One value or a list of them, without repeats."""
    items = value if isinstance(value, list | tuple | range) else [value]
    accepted = (int, float) if kind is float else (kind,)
    if not items or any(type(item) not in accepted or (least is not None and not item >= least) for item in items):
        bound = "" if least is None else f", at least {least}"
        raise InputError(f"{key}={value!r}: expected one or more values of type {kind.__name__}{bound}")
    return tuple(dict.fromkeys(map(kind, items)))


def _one(key: str, value: Any, kind: type, least: float | None = None) -> Any:
    if isinstance(value, list | tuple | range):
        raise InputError(f"{key}={value!r}: expected one value")
    return _values(key, value, kind, least)[0]


def _check_names(names: Any) -> None:
    """Names become folders, on file systems that may ignore case."""
    seen = set()
    for name in names:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(f"the name {name!r} must start with a letter or digit, and have only those and _ . + -")
        if name.lower() in seen:
            raise InputError(f"the name {name} differs from another only in case")
        seen.add(name.lower())


def _design(table: dict[str, Any], folder: pathlib.Path) -> Design:
    _table(table, *_KEYS)
    for key in ("variants", "domains"):
        with _within(key):
            if not _table(table.get(key, {})):
                raise InputError(f"give at least one [{key}.NAME]")
            _check_names(table[key])
    with _within("base"):
        base = _table(table.get("base", {}))
    with _within("labels"):
        labels = _labels(table.get("labels", {}))
    domains = []
    variants = []
    for name, entry in table["domains"].items():
        with _within(f"domains.{name}"):
            domains.append(_source(name, _table(entry, "family", "domain", *PARTS), folder))
    for name, entry in table["variants"].items():
        with _within(f"variants.{name}"):
            variants.append(_variant(name, base, _table(entry)))
    evaluations = _one("test_evaluations", table["test_evaluations"], int, 1) if "test_evaluations" in table else None
    seconds = _one("test_seconds", table.get("test_seconds", math.inf if evaluations else 60), float, 1e-3)
    test = TestLimits(seconds, evaluations, _one("test_labels", table.get("test_labels", labels is not None), bool))
    if test.labels and labels is None:
        raise InputError("test_labels = true cannot go with labels = false")
    teacher = _teacher(table, variants) if "teacher" in table else None
    return Design(tuple(domains), tuple(variants), labels, test, teacher)


def _labels(value: Any) -> LabelOptions | None:
    if value is False:
        return None
    return LabelOptions(**_table(value, *(field.name for field in dataclasses.fields(LabelOptions))))


def _teacher(table: dict[str, Any], students: list[Variant]) -> Variant:
    if needless := table.keys() & {"labels", "test_labels", "test_seconds", "test_evaluations"}:
        raise InputError(f"{min(needless)} cannot go with [teacher], which sets the labels and the tests' limits")
    with _within("teacher"):
        entry = _table(table["teacher"])
        teacher = _variant("teacher", {"seeds": entry.pop("seed", 0)}, entry)
        if len(teacher.seeds) > 1 or len(teacher.learning_rates) > 1:
            raise InputError("give one seed and one learning_rate")
    for variant in (teacher, *students):
        with _within(teacher.name if variant is teacher else f"variants.{variant.name}"):
            if not variant.config.action_head:
                raise InputError("with [teacher], every model needs action_head = true")
            if variant.settings.max_minutes:
                raise InputError("with [teacher], give steps and not max_minutes")
            if variant.test_at:
                raise InputError("test_at cannot go with [teacher]")
            if variant is not teacher and variant.settings.practice:
                raise InputError("practice cannot go with [teacher], whose labels all the runs share")
    settings = dataclasses.replace(teacher.settings, seed=teacher.seeds[0], learning_rate=teacher.learning_rates[0])
    return dataclasses.replace(teacher, settings=settings)


def _source(name: str, entry: dict[str, Any], folder: pathlib.Path) -> Source:
    if ("family" in entry) == ("domain" in entry):
        raise InputError("give either a bundled family or a domain file")
    if missing := {"train", "test"} - entry.keys():
        raise InputError(f"give the {max(missing)} problems")
    given = {part: entry[part] for part in PARTS if part in entry}
    if "domain" in entry:

        def paths(key: str, value: Any) -> tuple[str, ...]:
            items = value if isinstance(value, list | tuple) else [value]
            texts = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
            return tuple(str(folder / os.path.expanduser(path)) for path in _values(key, texts, str))

        return Source(name, None, paths("domain", entry["domain"])[0], {p: paths(p, v) for p, v in given.items()})
    family = _one("family", entry["family"], str)
    generators.domain_text(family)
    parts = {}
    for part, value in given.items():
        with _within(part):
            drawn = _table(value, "sizes", "count")
            parts[part] = Drawn(
                _values("sizes", drawn.get("sizes", []), int, 1), _one("count", drawn.get("count", 1), int, 1)
            )
    return Source(name, family, None, parts)


def _seeds(value: Any) -> tuple[int, ...]:
    if not isinstance(value, Mapping):
        return _values("seeds", value, int, 0)
    with _within("seeds"):
        return tuple(range(_one("count", _table(value, "count").get("count"), int, 1)))


def _variant(name: str, base: dict[str, Any], own: dict[str, Any]) -> Variant:
    entry = {**base, **own}
    if "seed" in entry:
        raise InputError("write seeds = [...] in place of seed")
    seeds = _seeds(entry.pop("seeds", [0, 1, 2]))
    rates = _values("learning_rate", entry.pop("learning_rate", Settings().learning_rate), float, 0)
    tuning_steps = entry.pop("tuning_steps", None)
    groups = entry.pop("groups", [])
    groups = _values("groups", groups, str) if groups else ()
    _check_names(dict.fromkeys(re.sub(r"@\d+$", "", group) for group in groups))  # One may be a group of `test_at`.
    test_at = entry.pop("test_at", [])
    test_at = _values("test_at", test_at, int, 1) if test_at != [] else ()
    preset = _one("preset", entry.pop("preset", "default"), str)
    objects = {"optimizer": entry.pop("optimizer")} if "optimizer" in entry else {}
    if objects and len(rates) > 1:
        raise InputError("learning_rate is a setting of the default optimiser; with optimizer, make a variant for each")
    if not isinstance(entry.get("loss", ""), str):
        from gnnattn.training import objective  # It loads JAX, as the user's function has done.

        objects["loss"] = entry["loss"]
        entry["loss"] = objective.describe(entry["loss"])
    settings = Settings(**{key: value for key, value in entry.items() if key in _SETTINGS}).with_rounds_sized()
    changes = {key: value for key, value in entry.items() if key not in _SETTINGS}
    config = presets.preset(preset, **changes)
    for step in test_at:
        if not settings.validates_at(step):
            raise InputError(f"test_at={step}: a run does not validate at this step; see steps and validations")
    if tuning_steps is None:
        tuning_steps = math.ceil((settings.steps or DEFAULT_STEPS) / 4)
    tuning_steps = _one("tuning_steps", tuning_steps, int, 1)
    return Variant(name, config, settings, seeds, rates, tuning_steps, groups, test_at, preset, changes, objects)
