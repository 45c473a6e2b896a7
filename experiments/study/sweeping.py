"""Running a sweep: a process to a core, resumable, and split over job-array indices if asked."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import logging
import math
import pathlib
import shutil
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tqdm

from gnnattn.experiments.study import design as design_lib
from gnnattn.experiments.study import materials as materials_lib
from gnnattn.experiments.study import rows as rows_lib
from gnnattn.experiments.study import store
from gnnattn.experiments.study.design import Design, Variant
from gnnattn.experiments.study.materials import Materials
from gnnattn.experiments.study.rows import DONE, Row
from gnnattn.models import presets
from gnnattn.models.config import describe
from gnnattn.runtime import buckets, cores, files, locks, migrations
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workdir import FREE_TO_CHANGE, WorkFolder
from gnnattn.runtime.workers import MEMORY_LIMIT, ON_CPU, Worker, WorkerFailed

_RECORD = "row.json"
_FINAL = (DONE, "diverged")  # A run that ended in any other way is tried again by the next call.
_TUNING_SEED = 1_000_000  # No reported run gains from having been the one that chose the rate.
_log = logging.getLogger("gnnattn")


def sweep(
    design: PathLike | Mapping[str, Any],
    workdir: PathLike,
    *,
    processes: int | None = None,
    index: int = 0,
    count: int = 1,
    memory_limit: float = MEMORY_LIMIT,
    together: bool | None = None,
    progress_bar: bool = True,
) -> list[Row]:
    """Trains and measures variants by domains by seeds. The same call resumes, and a larger design adds runs.

    Args:
      design: a TOML file, or a mapping of the same form, in which a rule or a loss may be a function, and a variant may
        have an `optimizer`.
      workdir: gets results.csv, the problems and their labels, and a folder for each run.
      processes: how many cores to use; by default all.
      index, count: do only part `index` of `count`, counting from 0. The parts share `workdir`.
      memory_limit: megabytes for each process.
      together: train a variant's seeds on a domain in one computation, under `vmap`; by default, on an accelerator.

    Returns:
      The rows of results.csv: one for each run that has ended, in this part or another.
    """
    if not 0 <= index < count:
        raise InputError(f"index={index}: must be from 0 to {count - 1}, as count is {count}")
    if processes is not None and processes < 1:
        raise InputError(f"processes={processes}: must be at least 1")
    if count > 1 and buckets.is_remote(workdir):
        raise InputError(f"workdir={workdir}: parts cannot share a folder in a bucket, which has no locks")
    parsed = design_lib.read_design(design)
    with buckets.owned(workdir) as folder:
        return _Sweep(parsed, folder, memory_limit, together).run(processes, index, count, progress_bar)


def _trials(*arguments: Any) -> list[Row]:
    from gnnattn.experiments.study import trial  # Only the workers load JAX.

    return trial.run_each(*arguments)


def _teach(materials: Materials, variant: Variant) -> None:
    from gnnattn.experiments.study import teacher

    teacher.teach(materials, variant)


def _training_of(variant: Variant) -> dict[str, Any]:
    """The settings that a variant's models depend on, but for the seed."""
    fields = {**dataclasses.asdict(variant.settings), **describe(variant.config)}
    fields = {name: value for name, value in fields.items() if name not in ("seed", *FREE_TO_CHANGE)}
    fields["learning_rate"] = list(variant.learning_rates)
    fields["optimizer"] = "the user's own" if "optimizer" in variant.objects else None
    return fields


def _forget_compilations() -> None:
    import jax

    jax.clear_caches()


def _as_begun(variant: Variant, folder: pathlib.Path) -> Variant:
    """A variant whose preset means what it meant to the runs that the sweep already has."""
    for path in sorted([*folder.glob(f"*/*/{_RECORD}"), *(WorkFolder(run).record for run in folder.glob("*/*"))]):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # Its own run reports the damage.
            recorded = dict(json.loads(path.read_text())["settings"])
            return dataclasses.replace(variant, config=presets.resumed(variant.preset, recorded, **variant.changes))
    return variant


class _Cell(NamedTuple):
    """A variant on a domain. Its runs share one process, and so their compilations."""

    variant: Variant
    materials: Materials
    folder: pathlib.Path
    fingerprint: dict[str, Any]

    def stored(self, run: str) -> Row | None:
        stored = store.read(self.folder / run / _RECORD)
        if stored is None:
            return None
        row = stored.row
        before = migrations.sweep_settings(stored.settings)
        changed = [name for name, now in self.fingerprint.items() if before.get(name, now) != now]
        if changed and row.get("status") not in _FINAL:
            return None
        if changed:
            differences = "; ".join(
                f"{name} was {before[name]} and is now {self.fingerprint[name]}" for name in changed
            )
            raise InputError(f"{self.folder} holds runs with other settings: {differences}. Rename or remove it")
        return row

    def rows(self, seed: int) -> Iterator[Row]:
        """A run's rows in the table: that of its last model, and those for `test_at`."""
        if not (last := self.stored(f"seed-{seed}")):
            return
        earlier = {f"@{row['steps']}": row for row in last.pop("earlier", ())}
        for suffix, row in {"": last, **earlier}.items():
            groups = [group + suffix for group in self.variant.groups]
            names = {"variant": self.variant.name + suffix, "domain": self.materials.name, "seed": seed}
            yield {**names, "status": last["status"], **row, "groups": groups}

    def keep(self, run: str, row: Row) -> None:
        store.write(self.folder / run / _RECORD, store.Stored(settings=self.fingerprint, row=row))
        if row["status"] in _FINAL:
            work = WorkFolder(self.folder / run)
            for path in (work.labels, work.checkpoints):  # Only resuming needs them.
                shutil.rmtree(path, ignore_errors=True)

    def make_way(self, run: str) -> None:
        """Moves aside a run that failed under other settings, as training would refuse its folder."""
        folder = self.folder / run
        if (folder / _RECORD).exists() and self.stored(run) is None:
            names = (self.folder / f"failed-{number}-{run}" for number in itertools.count(1))
            folder.rename(next(name for name in names if not name.exists()))

    def pending(self) -> list[int]:
        return [s for s in self.variant.seeds if (self.stored(f"seed-{s}") or {}).get("status") not in _FINAL]


class _Sweep:
    def __init__(self, design: Design, workdir: pathlib.Path, memory_limit: float, together: bool | None) -> None:
        self._design = design
        self._workdir = workdir
        self._memory_limit = memory_limit
        self._together = together
        if workdir.is_dir() and not (workdir / "runs").is_dir() and files.visible(workdir):
            raise InputError(f"workdir={workdir}: this folder exists and holds other files; choose a new or empty one")
        files.make_folder(workdir / "runs")
        with Worker() as worker:
            gather = materials_lib.gather
            domains = [gather(worker, one, design.labels, workdir, memory_limit) for one in design.domains]
        prints = [materials.fingerprint() for materials in domains]
        self._cells = [
            _Cell(variant, materials, workdir / "runs" / variant.name / materials.name, self._describe(variant) | data)
            for variant in (_as_begun(variant, workdir / "runs" / variant.name) for variant in design.variants)
            for materials, data in zip(domains, prints)
        ]
        self._labelled: set[str] = set()

    def _describe(self, variant: Variant) -> dict[str, Any]:
        test = {f"test_{name}": limit for name, limit in self._design.test._asdict().items()}
        fields = _training_of(variant) | {"tuning_steps": variant.tuning_steps, **test, "teacher": None}
        fields["test_at"] = list(variant.test_at)
        if teacher := self._design.teacher:
            fields["teacher"] = f"that of seed {teacher.settings.seed}"
            fields |= {f"teacher.{name}": value for name, value in _training_of(teacher).items()}
        return fields

    def run(self, processes: int | None, index: int, count: int, progress_bar: bool) -> list[Row]:
        pending = [len(cell.pending()) for cell in self._cells]  # This also refuses changed settings before any work.
        # Dealt domain by domain, so that no part gets all the cells of the slowest one.
        own = sorted(sorted(range(len(pending)), key=lambda i: i % len(self._design.domains))[index::count])
        total = sum(len(self._cells[i].variant.seeds) for i in own)
        left = sum(pending[i] for i in own)
        with tqdm.tqdm(
            total=total, initial=total - left, unit="run", smoothing=0, disable=not (progress_bar and total)
        ) as bar:
            cells = [self._cells[i] for i in own if pending[i]]
            cores.share_out(functools.partial(self._work, bar), cells, processes)
        return self._write_table()

    def _work(self, bar: tqdm.tqdm, cells: Iterator[_Cell], environment: dict[str, str]) -> None:
        together = environment != ON_CPU if self._together is None else self._together
        with Worker(environment) as worker:
            for cell in cells:
                if cell.materials.name not in self._labelled:
                    self._label(worker, cell.materials)
                    self._labelled.add(cell.materials.name)
                with locks.locked(cell.folder):
                    if seeds := cell.pending():
                        self._run_cell(worker, cell, [seeds] if together else [[seed] for seed in seeds], bar)
                self._write_table()
                if worker.is_running:
                    try:
                        worker.call(_forget_compilations)
                    except WorkerFailed:
                        worker.close()

    def _label(self, worker: Worker, materials: Materials) -> None:
        if not self._design.teacher:
            if materials.limits:
                materials.label(design_lib.labelled_parts(self._design.test))
            return
        with locks.locked(materials.folder):
            try:
                worker.call(functools.partial(_teach, materials, self._design.teacher), megabytes=self._memory_limit)
            except WorkerFailed as failure:
                raise InputError(f"the teacher of {materials.name} failed: {failure}") from None

    def _run_cell(self, worker: Worker, cell: _Cell, groups: list[list[int]], bar: tqdm.tqdm) -> None:
        tuned = self._tune(worker, cell)
        for seeds in groups:
            rows = [tuned] * len(seeds)
            if "learning_rate" in tuned:
                runs = {f"seed-{seed}": {"seed": seed, "learning_rate": tuned["learning_rate"]} for seed in seeds}
                rows = [tuned | row for row in self._attempt(worker, cell, runs, testing=True)]
            for seed, row in zip(seeds, rows):
                cell.keep(f"seed-{seed}", row)
                name = f"{cell.variant.name} on {cell.materials.name}, seed {seed}"
                if row["status"] != DONE:
                    _log.warning(f"{name}: {row['status']}: {row['detail']}")
                bar.set_postfix_str(name, refresh=False)
                bar.update()

    def _attempt(self, worker: Worker, cell: _Cell, runs: dict[str, dict[str, Any]], *, testing: bool) -> list[Row]:
        """`runs` has each one's changes to the settings, by its name."""
        megabytes = min(cell.variant.settings.memory_limit, self._memory_limit)
        settings = {}
        for run, changes in runs.items():
            cell.make_way(run)
            settings[cell.folder / run] = dataclasses.replace(cell.variant.settings, memory_limit=megabytes, **changes)
        limit = self._design.test if testing else None
        work = functools.partial(_trials, cell.materials, cell.variant, settings, limit, bool(self._design.teacher))
        try:
            return worker.call(work, megabytes=self._memory_limit)
        except WorkerFailed as failure:
            return [{"status": failure.status, "detail": str(failure)}] * len(runs)
        except InputError as error:
            return [{"status": "bad_input", "detail": str(error)}] * len(runs)

    def _tune(self, worker: Worker, cell: _Cell) -> Row:
        """The learning rate with the least validation error after a short run, or if all failed, why.

        Where there is no such error, or an action head makes it beside the point, plans decide.
        """
        variant = cell.variant
        rates = cell.variant.learning_rates
        if len(rates) == 1:
            return {"learning_rate": rates[0]}
        tried = {rate: cell.stored(f"rate-{rate}") for rate in rates}
        settled = any(row and row["status"] == DONE for row in tried.values())  # The seeds must all get one rate.
        results = {}
        for rate, row in tried.items():
            if row is None or not (settled or row["status"] in _FINAL):
                changes = {"seed": _TUNING_SEED, "learning_rate": rate, "steps": variant.tuning_steps, "validations": 1}
                (row,) = self._attempt(worker, cell, {f"rate-{rate}": changes}, testing=False)
                cell.keep(f"rate-{rate}", row)
            results[rate] = row
        errors = {rate: row.get("validation_error", math.nan) for rate, row in results.items()}
        if not (done := [rate for rate in rates if results[rate]["status"] == DONE]):
            return {"status": results[rates[0]]["status"], "detail": f"in tuning: {results[rates[0]]['detail']}"}
        by_plans = variant.config.action_head or all(math.isnan(errors[rate]) for rate in done)
        best = max(done, key=lambda rate: results[rate]["validation_rank"] if by_plans else [-errors[rate]])
        return {"learning_rate": best, "tuning_rates": list(rates), "tuning_errors": list(errors.values())}

    def _write_table(self) -> list[Row]:
        """The table is made anew from the runs' own records, so parts that share a folder need no other accord."""
        with locks.locked(self._workdir):
            rows = [row for cell in self._cells for seed in cell.variant.seeds for row in cell.rows(seed)]
            rows_lib.write(self._workdir / rows_lib.FILE_NAME, rows)
        return rows_lib.read(self._workdir / rows_lib.FILE_NAME)
