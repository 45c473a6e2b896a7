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
from gnnattn.inference import coverage, plan_dirs, solving
from gnnattn.labelling import dataset
from gnnattn.runtime import cores, csv_files, files, tables
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workers import Worker, WorkerFailed

COLUMNS = ("domain", *coverage.COLUMNS, "reference_cost", "search", "time_limit", "memory_limit")
PARTS = ("training", *solving.PARTS)
Row = dict[str, Any]
_log = logging.getLogger("gnnattn")


def _train(domain: SuiteDomain, folder: pathlib.Path, recipe: Mapping[str, Any], started: float) -> None:
    from gnnattn.training.pipeline import train

    options = {"validation": domain.validation, "progress_bar": False, "started": started, **recipe}
    train(domain.domain, domain.training, folder, **options)


def _save_untrained(folder: pathlib.Path, path: pathlib.Path) -> None:
    from gnnattn.models.loading import read_model
    from gnnattn.models.model import Model

    model = read_model(folder)
    dataclasses.replace(model, params=Model.initial(model.config, model.signature).params).save(path)


class Suite:
    """`recipe` has keywords of `train`, and `limits` those of `evaluate`.

    Test tasks run from the smallest file to the largest. After `give_up_after` failures in a row, the rest of a
    domain's are left as `not_run`, for a later call. An ablation evaluates the same models `without` some `PARTS`, and
    has a subfolder for its results.

    Attributes:
      errors: a message for each domain whose input was refused.
      crashes: one for each domain whose training crashed.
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
            raise InputError(f"without={unknown[0]}: choose from {', '.join(PARTS)}")
        self._root, self._workdir, self._recipe, self._limits = root, workdir, recipe, limits
        self._give_up_after, self._without = give_up_after, [part for part in PARTS if part in without]
        self._results = workdir / "-".join(["without", *self._without]) if without else workdir
        self._references = suites.reference_costs(root)
        self._writing = threading.Lock()
        self._chosen: list[SuiteDomain] = []
        self._keys: dict[pathlib.Path, str] = {}
        self.errors: list[str] = []
        self.crashes: list[str] = []

    def run(self, names: Sequence[str] = (), processes: int | None = None) -> list[Row]:
        """Does whatever is not done yet, and returns a row for every test task of the named domains."""
        self._chosen = suites.find_domains(self._root, names)
        files.make_folder(self._results)
        cores.share_out(self._work, self._chosen, processes)
        self._write_table()
        return [row for domain in self._chosen for row in self._rows(domain, self._done(domain))]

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
                (self.errors if isinstance(error, InputError) else self.crashes).append(f"{domain.name}: {error}")
                _log.warning(f"{domain.name}: {error}")

    def _model(self, domain: SuiteDomain) -> pathlib.Path:
        return (self._results if "training" in self._without else self._workdir) / domain.name / "model.safetensors"

    def _stamp(self, domain: SuiteDomain) -> str:
        """What a domain's rows depend on, beside each task's own file."""
        return json.dumps([dataset.digest(self._model(domain), domain.test_domain), self._limits], sort_keys=True)

    def _stored(self, name: str) -> tuple[str | None, dict[str, Row]]:
        """A domain's stamp, and its rows by the task's path and hash. Each row has the limits that it ran under."""
        try:
            stored = json.loads((self._results / name / "rows.json").read_text())
            _, limits = json.loads(stored["stamp"])
            return stored["stamp"], {key: row | limits for key, row in stored["rows"].items()}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None, {}

    def _done(self, domain: SuiteDomain) -> dict[str, Row]:
        """The rows that need not be made again: those of this model and these limits."""
        stamp, rows = self._stored(domain.name)
        return rows if rows and self._model(domain).is_file() and stamp == self._stamp(domain) else {}

    def _name(self, path: pathlib.Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _key(self, path: pathlib.Path) -> str:
        if path not in self._keys:
            self._keys[path] = f"{self._name(path)} {dataset.digest(path)}"
        return self._keys[path]

    def _evaluate(self, domain: SuiteDomain) -> None:
        folder, done = self._results / domain.name, self._done(domain)
        options = {**self._limits, "without": [part for part in self._without if part in solving.PARTS]}
        plan_files = plan_dirs.files_for(folder / "plans", domain.tests)
        limits = self._limits.get("time_limit", math.inf), self._limits.get("memory_limit", math.inf)
        failures = 0
        for path in sorted(domain.tests, key=lambda path: path.stat().st_size):
            if self._key(path) not in done and failures < (self._give_up_after or math.inf):
                (outcome,) = coverage.outcomes(self._model(domain), domain.test_domain, [path], fresh=True, **options)
                _log.info(f"{self._name(path)}: {outcome.solution.summary()}")
                with plan_dirs.Keeper(domain.test_domain, *limits) as keeper:
                    keeper.update(plan_files[path], path, outcome.solution)
                done[self._key(path)] = outcome.row()
                files.write_atomically(folder / "rows.json", json.dumps({"stamp": self._stamp(domain), "rows": done}))
                self._write_table()
            failures = 0 if done.get(self._key(path), {}).get("status") == "solved" else failures + 1

    def _rows(self, domain: SuiteDomain, done: Mapping[str, Row]) -> list[Row]:
        rows = [done.get(self._key(path), {"status": "not_run"}) for path in domain.tests]
        return [self._placed(row, domain.name, self._name(path)) for row, path in zip(rows, domain.tests)]

    def _placed(self, row: Row, domain: str, problem: str) -> Row:
        return row | {"domain": domain, "problem": problem, "reference_cost": self._references.get(problem)}

    def _write_table(self) -> None:
        """A domain keeps its rows, whatever their limits were, until new ones replace them."""
        with self._writing:
            chosen = {domain.name: domain for domain in self._chosen}
            earlier = {path.parent.name for path in self._results.glob("*/rows.json")}
            rows = []
            for name in sorted({*chosen, *earlier}):
                _, stored = self._stored(name)
                if domain := chosen.get(name) or suites.read_domain(self._root / name):
                    rows += self._rows(domain, stored)
                else:  # It is of another root.
                    rows += [self._placed(row, name, key.rpartition(" ")[0]) for key, row in stored.items()]
            csv_files.write(self._results / "results.csv", COLUMNS, rows)


def table(rows: Sequence[Row]) -> str:
    """Coverage by domain in Markdown. Costs are compared on the solved tasks that have a reference."""
    lines = []
    for name in [*dict.fromkeys(row["domain"] for row in rows), None]:
        own = [row for row in rows if name in (None, row["domain"])]
        solved = [row for row in own if row["status"] == "solved"]
        pairs = [(float(row["plan_cost"]), float(row["reference_cost"])) for row in solved if row["reference_cost"]]
        costs = [f"{math.fsum(column):.15g}" for column in zip(*pairs)] or ["", ""]
        ratio = f"{statistics.mean(ours / theirs for ours, theirs in pairs):.2f}" if pairs else ""
        lines.append([name or "all", len(own), len(solved), *costs, ratio])
    return tables.markdown(["Domain", "Tasks", "Solved", "Total cost", "Reference", "Mean ratio"], lines)
