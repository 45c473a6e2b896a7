"""The 1-WL floor of a dataset: the least error that any local model without noise can have on it."""

from __future__ import annotations

import dataclasses
import itertools
import logging
import os
import pathlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn import pddl
from gnnattn.analysis import refinement
from gnnattn.data.examples import encode_labels
from gnnattn.data.graphs import concatenate
from gnnattn.data.labels import Labels
from gnnattn.data.signature import Signature
from gnnattn.inference.predictor import Predictor
from gnnattn.models import presets
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.quantities import VALUE
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.solving import in_process
from gnnattn.teaching import dataset as dataset_lib

_log = logging.getLogger("gnnattn")


class Level(NamedTuple):
    """What some number of rounds can do.

    Attributes:
      classes: how many sets of states can be told apart.
      confused: how many states share their class with one of another V*, a dead end included.
      error: the least mean |V − V*| over the states that are not dead ends.
    """

    rounds: int
    classes: int
    confused: int
    error: float


class Confused(NamedTuple):
    """A state that no number of rounds tells from the others of its `group`. Atoms and values are the fluent ones."""

    group: int
    optimal: float
    problem: str
    atoms: str
    goal: str


@dataclasses.dataclass(frozen=True)
class Floor:
    """The limits that colour refinement sets on a dataset's states, each of which counts once.

    Attributes:
      levels: for 0, 1, 2, ... rounds. More rounds than the last do no better.
      confused: the states that are still confused then, by group.
      own: the level for the given model, with its rounds and with what its aggregation cannot count. None if no floor
        binds it, because it has noise, a function of your own, or a scope other than the local one.
      model_error: a trained model's mean |V − V*| on the same states.
    """

    states: int
    levels: tuple[Level, ...]
    confused: tuple[Confused, ...] = dataclasses.field(repr=False)
    own: Level | None
    model_error: float | None

    @property
    def error(self) -> float:
        """The least mean |V − V*| at any depth."""
        return self.levels[-1].error


def wl_floor(domain: PathLike, dataset: PathLike, model: Model | Config | str = "attention") -> Floor:
    """Finds the labelled states that 1-WL cannot tell apart, and the error that this forces.

    Args:
      domain: the domain's PDDL file.
      dataset: a folder that `label` made, or a work folder of `train`.
      model: a model, a configuration or a preset's name. It decides how the states are encoded.
    """
    parsed = pddl.read_domain(domain)
    if isinstance(model, Model):
        in_process.check(model, parsed, None)
        config = model.config
        encoding = model.encoding
    else:
        config = model if isinstance(model, Config) else presets.preset(model)
        encoding = config.encoding(Signature.from_domain(parsed))
    sets = _read(pathlib.Path(dataset), parsed, encoding.signature)
    graphs = concatenate([encode_labels(encoding, labels, len(labels.action_counts)) for labels in sets])
    optimal = np.concatenate([labels.values[: len(labels.action_counts)] for labels in sets]).astype(np.float64)
    levels = []
    for rounds, classes in enumerate(refinement.refine(encoding, graphs)):
        levels.append(_level(rounds, classes, optimal))
    while len(levels) > 1 and levels[-1].classes == levels[-2].classes:
        levels.pop()
    own = None
    model_error = None
    alive = np.isfinite(optimal)
    is_local = config.scope == "local" and not config.has_module
    if is_local and not config.noise and all(rule.built_in for rule in config.rules):
        steps = refinement.refine(encoding, graphs, refinement.counting(config))
        own = _level(config.rounds, list(itertools.islice(steps, config.rounds + 1))[-1], optimal)
    if isinstance(model, Model) and alive.any():
        values = Predictor(model, tighten=False).network.run(graphs, model.config.rounds).values
        model_error = float(np.abs(values - optimal)[alive].mean())
    confused = sorted(_describe(sets, encoding.signature, classes, _mixed(classes, optimal)))
    return Floor(len(optimal), tuple(levels), tuple(confused), own, model_error)


def _read(folder: pathlib.Path, parsed: Domain, signature: Signature) -> list[Labels]:
    """The sets with exact labels. Where a file's problem is still there, its hash shows if it is of this domain."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of labels; `gnnattn label` makes one")
    paths = sorted(
        folder.glob("labels/[0-9]*.safetensors") if (folder / "run.json").exists() else folder.glob("*.safetensors")
    )
    sets = []
    domain = parsed.source
    for path in paths:
        stored, header = dataset_lib.read_labels(path)
        if os.path.isfile(source := header.get("source", "")) and dataset_lib.digest(domain, source) not in path.name:
            _log.warning(f"{path} is not used: it is of another domain than {domain}, or its PDDL has changed")
            continue
        tables = (table for labels in stored for table in (labels.atoms, labels.instance.static, labels.instance.goal))
        if not all(map(signature.describes, tables)):
            raise InputError(f"{path}: these labels are not of the domain {domain}")
        if signature.numbers and os.path.isfile(source):
            stored = dataset_lib.with_static_values(stored, header, parsed, source)
        sets += [labels for labels in stored if labels.origin != "policy"]
    if not sets:
        raise InputError(f"{folder}: this folder has no labels of the domain {domain}")
    return sets


def _mixed(classes: np.ndarray, optimal: np.ndarray) -> np.ndarray:
    """Whether each state's class has more than one V*."""
    some = np.zeros(classes.max() + 1)
    some[classes] = optimal
    return np.isin(classes, classes[~np.isclose(some[classes], optimal, rtol=1e-6, atol=0)])


def _level(rounds: int, classes: np.ndarray, optimal: np.ndarray) -> Level:
    """The best that a model can do with a class is its median."""
    order = np.lexsort((optimal, classes))
    order = order[np.isfinite(optimal[order])]
    _, starts, sizes = np.unique(classes[order], return_index=True, return_counts=True)
    total = np.abs(optimal[order] - optimal[order][starts + sizes // 2].repeat(sizes)).sum()
    return Level(rounds, int(classes.max()) + 1, int(_mixed(classes, optimal).sum()), float(total / max(len(order), 1)))


def _describe(
    sets: Sequence[Labels], signature: Signature, classes: np.ndarray, mixed: np.ndarray
) -> Iterator[Confused]:
    groups = np.unique(classes[mixed])
    first = 0
    for labels in sets:
        instance = labels.instance
        starts = rows_lib.offsets(labels.atom_counts)
        count = len(labels.action_counts)
        for i in np.flatnonzero(mixed[first : first + count]).tolist():
            atoms, wanted, unwanted = (
                sorted(_atom(row, signature.predicates, instance.objects) for row in rows.tolist())
                for rows in (labels.atoms[starts[i] : starts[i + 1]], instance.goal, instance.negative_goal)
            )
            atoms += _values(labels, i, signature)
            goal = " ".join([*wanted, *(f"(not {atom})" for atom in unwanted)])
            group = classes[first + i]
            yield Confused(int(groups.searchsorted(group)), float(labels.values[i]), labels.name, " ".join(atoms), goal)
        first += count


def _values(labels: Labels, state: int, signature: Signature) -> list[str]:
    if labels.numbers is None:
        return []
    own = slice(*rows_lib.offsets(labels.numbers.counts)[state : state + 2])
    return sorted(
        f"(= {_atom(row, signature.quantities, labels.instance.objects).replace(VALUE, '', 1)} {value:g})"
        for row, value in zip(labels.numbers.rows[own].tolist(), labels.numbers.values[own].tolist())
        if signature.quantities[row[0]][0].startswith(VALUE)
    )


def _atom(row: Sequence[int], symbols: Sequence[tuple[str, int]], objects: Sequence[str]) -> str:
    return f"({' '.join([symbols[row[0]][0], *(objects[o] for o in row[1:] if o >= 0)])})"
