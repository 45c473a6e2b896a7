"""Training and evaluating every domain of a suite with one recipe: a process to a core, and resumable."""

from __future__ import annotations

import dataclasses
import functools
import json
import logging
import math
import pathlib
import statistics
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gnnattn.benchmarks import suites
from gnnattn.benchmarks.suites import SuiteDomain
from gnnattn.inference import coverage, solving
from gnnattn.labelling import dataset
from gnnattn.runtime import cores, csv_files, files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workers import Worker, WorkerFailed

COLUMNS = ("domain", *coverage.COLUMNS, "reference_cost")
PARTS = ("training", *solving.PARTS)
Row = dict[str, Any]
_log = logging.getLogger("gnnattn")


def _train(domain: SuiteDomain, folder: pathlib.Path, recipe: Mapping[str, Any], started: float) -> None:
    from gnnattn.training.pipeline import train

    options = {"validation": domain.validation, "progress_bar": False, "started": started, **recipe}
    train(domain.domain, domain.training, folder, **options)


def _save_untrained(folder: pathlib.Path, path: pathlib.Path) -> None:
    from gnnattn.models.model import Model, read_model

    model = read_model(folder)
    dataclasses.replace(model, params=Model.initial(model.config, model.signature).params).save(path)


class Suite:
    """`recipe` has keywords of `train`, and `limits` those of `evaluate`.

    Test tasks run from the smallest file to the largest. After `give_up_after` failures in a row, the rest of a
    domain's are left as `not_run`, for a later call. An ablation evaluates the same models `without` some `PARTS`, and
    has a subfolder for its results.
    """

    def __init__(
        self,
        root: pathlib.Path,
        workdir: pathlib.Path,
        recipe: Mapping[str, Any],
        limits: Mapping[str, Any],
        give_up_after: int | None = None,
        without: Sequence[str] = (),
    ) -> None:
        if unknown := [part for part in without if part not in PARTS]:
            raise InputError(f"--without={unknown[0]}: choose from {', '.join(PARTS)}")
        self._root, self._workdir, self._recipe, self._limits = root, workdir, recipe, limits
        self._give_up_after, self._without = give_up_after, [part for part in PARTS if part in without]
        self._results = workdir / "-".join(["without", *self._without]) if without else workdir
        self._references = suites.reference_costs(root)
        self._writing = threading.Lock()
        self._chosen: list[SuiteDomain] = []
        self._keys: dict[pathlib.Path, str] = {}
        self.errors: list[str] = []

    def run(self, names: Sequence[str] = (), processes: int | None = None) -> list[Row]:
        """Does whatever is not done yet, and returns a row for every test task of the named domains."""
        self._chosen = suites.find_domains(self._root, names)
        files.make_folder(self._results)
        cores.share_out(self._work, self._chosen, processes)
        self._write_table()
        return [row for domain in self._chosen for row in self._rows(domain)]

    def _work(self, domains: Iterator[SuiteDomain], environment: Mapping[str, str]) -> None:
        for domain in domains:
            try:
                _log.info(f"{domain.name}: training")
                with Worker({**environment, "JAX_ENABLE_COMPILATION_CACHE": "false"}) as worker:
                    folder = self._workdir / domain.name
                    worker.call(functools.partial(_train, domain, folder, self._recipe, time.monotonic()))
                    if "training" in self._without:
                        worker.call(functools.partial(_save_untrained, folder, self._model(domain)))
                self._evaluate(domain)
            except (InputError, WorkerFailed) as error:
                self.errors.append(f"{domain.name}: {error}")
                _log.warning(self.errors[-1])

    def _model(self, domain: SuiteDomain) -> pathlib.Path:
        return (self._results if "training" in self._without else self._workdir) / domain.name / "model.safetensors"

    def _stamp(self, domain: SuiteDomain) -> str:
        """What a domain's rows depend on, beside each task's own file."""
        return json.dumps([dataset.digest(self._model(domain), domain.test_domain), self._limits], sort_keys=True)

    def _done(self, domain: SuiteDomain) -> dict[str, Row]:
        """The rows so far, by the task's path and hash. Rows of another model or other limits do not count."""
        try:
            stored = json.loads((self._results / domain.name / "rows.json").read_text())
            return stored["rows"] if stored["stamp"] == self._stamp(domain) else {}
        except (OSError, ValueError, KeyError, TypeError):
            return {}

    def _name(self, path: pathlib.Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _key(self, path: pathlib.Path) -> str:
        if path not in self._keys:
            self._keys[path] = f"{self._name(path)} {dataset.digest(path)}"
        return self._keys[path]

    def _evaluate(self, domain: SuiteDomain) -> None:
        folder, done = self._results / domain.name, self._done(domain)
        options = {**self._limits, "without": [part for part in self._without if part in solving.PARTS]}
        plan_names = dict(zip(domain.tests, coverage.plan_names(domain.tests)))
        failures = 0
        for path in sorted(domain.tests, key=lambda path: path.stat().st_size):
            if self._key(path) not in done and failures < (self._give_up_after or math.inf):
                (outcome,) = coverage.outcomes(self._model(domain), domain.test_domain, [path], fresh=True, **options)
                _log.info(f"{self._name(path)}: {outcome.solution.summary()}")
                if outcome.solution.solved:
                    files.write_atomically(folder / "plans" / plan_names[path], outcome.solution.plan_text())
                done[self._key(path)] = outcome.row()
                files.write_atomically(folder / "rows.json", json.dumps({"stamp": self._stamp(domain), "rows": done}))
                self._write_table()
            failures = 0 if done.get(self._key(path), {}).get("status") == "solved" else failures + 1

    def _rows(self, domain: SuiteDomain) -> list[Row]:
        done = self._done(domain)
        return [
            done.get(self._key(path), {"status": "not_run"})
            | {
                "domain": domain.name,
                "problem": self._name(path),
                "reference_cost": self._references.get(self._name(path)),
            }
            for path in domain.tests
        ]

    def _write_table(self) -> None:
        """Domains that an earlier command ran in this folder keep their rows."""
        with self._writing:
            earlier = [path.parent.name for path in self._results.glob("*/rows.json")]
            names = sorted(
                {*(name for name in earlier if (self._root / name).is_dir()), *(d.name for d in self._chosen)}
            )
            rows = [row for domain in suites.find_domains(self._root, names) for row in self._rows(domain)]
            csv_files.write(self._results / "results.csv", COLUMNS, rows)


def table(rows: Sequence[Row]) -> str:
    """Coverage by domain in Markdown. Costs are compared on the solved tasks that have a reference."""
    lines = ["| Domain | Tasks | Solved | Total cost | Reference | Mean ratio |", "|---|--:|--:|--:|--:|--:|"]
    for name in [*dict.fromkeys(row["domain"] for row in rows), None]:
        own = [row for row in rows if name in (None, row["domain"])]
        solved = [row for row in own if row["status"] == "solved"]
        pairs = [(float(row["plan_cost"]), float(row["reference_cost"])) for row in solved if row["reference_cost"]]
        costs = [f"{sum(column):.0f}" for column in zip(*pairs)] or ["", ""]
        ratio = f"{statistics.mean(ours / theirs for ours, theirs in pairs):.2f}" if pairs else ""
        lines.append(f"| {name or 'all'} | {len(own)} | {len(solved)} | {' | '.join(costs)} | {ratio} |")
    return "\n".join(lines)
