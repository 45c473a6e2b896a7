"""Work folders of `train` as rows like those of a sweep."""

from __future__ import annotations

import dataclasses
import math
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gnnattn.experiments.study import measures
from gnnattn.experiments.study import rows as rows_lib
from gnnattn.experiments.study.rows import DONE, Row
from gnnattn.models import loading
from gnnattn.models import model as model_lib
from gnnattn.models.config import describe
from gnnattn.models.presets import PRESETS
from gnnattn.runtime import csv_files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import FREE_TO_CHANGE, WorkFolder
from gnnattn.teaching import dataset
from gnnattn.teaching.teacher import SMALLER_PROBLEMS
from gnnattn.training.settings import SOAP_EVERY, Settings

_FOLLOW_THE_MODEL = ("practice", "planner", "max_states")
_NOT_A_VARIANT = ("seed", "log_every", "shards", *FREE_TO_CHANGE)
_TEST_COLUMNS = {"problem", "objects", "status", "plan_cost", "seconds"}


def read(folders: Sequence[pathlib.Path]) -> list[Row]:
    """A row for each folder. Runs with the same settings, but for the seed, are of one variant."""
    recorded = [WorkFolder(folder).recorded() or {} for folder in folders]
    models = [loading.load_model(folder) for folder in folders]
    rows = []
    problems = dict[str, list[Any]]()
    for folder, settings, model in zip(folders, recorded, models):
        name = model.signature.name
        data = (settings.get("problems"), settings.get("validation"))
        if data not in problems.setdefault(name, []):
            problems[name].append(data)
        number = problems[name].index(data)
        alike = [other for other, its in zip(recorded, models) if its.config == model.config]
        changes = list(_changes(settings, recorded, alike))
        names = {"variant": " ".join([*_name(model), *changes]), "domain": f"{name} ({number + 1})" if number else name}
        rows.append({**names, "seed": str(settings.get("seed")), **_measures(folder, model), **_tests(folder)})
    return rows


def _changes(own: Row, everyone: Sequence[Row], alike: Sequence[Row]) -> Iterator[str]:
    """The settings of training that are not the default, and that not all the runs have.

    Those whose default follows from the model are compared only among runs of the same model.
    """
    for name, default in dataclasses.asdict(
        Settings(soap_every=SOAP_EVERY, smaller_problems=SMALLER_PROBLEMS).with_rounds_sized()
    ).items():
        others = alike if name in _FOLLOW_THE_MODEL else everyone
        value = own.get(name, default)
        if name not in _NOT_A_VARIANT and value != default and any(o.get(name) != value for o in others):
            yield f"{name}={value}"


def _name(model: model_lib.Model) -> list[str]:
    """The nearest preset, and what differs from it."""
    fields = describe(model.config).items()
    options = ([name, *(f"{k}={v}" for k, v in fields if v != getattr(preset, k))] for name, preset in PRESETS.items())
    return min(options, key=len)


def _measures(folder: pathlib.Path, model: model_lib.Model) -> Row:
    lines = rows_lib.metrics(folder)
    row = {"status": DONE, "groups": [], "folder": folder, "parameters": model.num_parameters, **rows_lib.curve(lines)}
    work = WorkFolder(folder)
    for part, path in (("train", work.phase_labels(0)), ("validation", work.validation_labels)):
        if path.exists():
            row.update(measures.errors(model, part, dataset.read_labels(path)[0], sample=part == "validation"))
    return row


def _test_rows(folder: pathlib.Path) -> Iterator[tuple[pathlib.Path, dict[str, str]]]:
    """The rows of `evaluate`'s tables in the folder, or of the table of the suite that it belongs to."""
    suite = [folder.parent / rows_lib.FILE_NAME] if (folder / "rows.json").exists() else []
    for path in filter(pathlib.Path.is_file, suite or sorted(folder.glob("*.csv"))):
        if set(csv_files.header(path)) >= _TEST_COLUMNS:
            yield from ((path, row) for _, row in csv_files.read(path) if row.get("domain", folder.name) == folder.name)


def _tests(folder: pathlib.Path) -> Row:
    """The size of a problem that was never read is NaN."""
    results = {}
    backends = set()
    for path, row in _test_rows(folder):
        if row["problem"] in results:
            raise InputError(f"{path}: a second result for {row['problem']}; keep one table of it in this folder")
        backends.add(row.get("backend") or "")
        cost = row["plan_cost"] if row["status"] == "solved" else math.inf
        try:
            numbers = row["objects"] or math.nan, cost, row.get("reference_cost") or math.nan, row["seconds"] or 0
            results[row["problem"]] = [float(number) for number in numbers]
        except (TypeError, ValueError):
            raise InputError(f"{path}: the row of {row['problem']} is damaged") from None
    if not results:
        return {}
    objects, costs, optimal, seconds = np.array([results[name] for name in sorted(results)]).T
    lists = {"test_objects": objects.tolist(), "test_costs": costs.tolist(), "test_optimal": optimal.tolist()}
    totals = {"coverage": float(np.isfinite(costs).mean()), "test_seconds": float(seconds.sum())}
    known = sorted(backends - {""})
    backend = {"test_backend": " and ".join(known)} if known else {}
    return {"test_names": sorted(results), **lists, **totals, **backend}
