"""Training and evaluating every domain of a suite with one recipe: a process to a core, and resumable."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
import pathlib
import statistics
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gnnattn.experiments.benchmarking import references, suites
from gnnattn.experiments.benchmarking.suites import SuiteDomain
from gnnattn.experiments.study import store
from gnnattn.models import loading
from gnnattn.models.model import Model
from gnnattn.runtime import cores, csv_files, files, signals, tables
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.runtime.workers import MEMORY_LIMIT, Worker, WorkerFailed
from gnnattn.solving import in_process, plan_dirs, solver

_OF_A_TASK = tuple(name for name in solver.COLUMNS if name != "backend")
FIELDS = ("domain", *_OF_A_TASK, "reference_cost", "search", "time_limit", "memory_limit", "backend")
_OF_A_MODEL = ("search", "policy", "untrained")
COLUMNS = (*_OF_A_MODEL, "alone", *references.PLANNERS)
Row = dict[str, Any]
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Protocol:
    """How each domain is trained and tested.

    Attributes:
      recipe: keywords of `train`.
      steps: counts for single domains, in place of the recipe's steps and minutes.
      pretrained: the name of a suite of shipped models, which are tested in place of new ones.
      limits: keywords of `evaluate`.
      columns: some of `COLUMNS`. They are the search, the policy alone, the search with the untrained network,
        planning from the problem alone, and other planners.
      policy_evaluations: the most that the policy alone may take on a task.
      give_up_after: after so many failures in a row, the rest of a domain's tasks are left as `not_run`.
      without: parts of the search to leave out.
      search_options: fields of `SearchOptions`.
    """

    recipe: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    steps: Mapping[str, int] = dataclasses.field(default_factory=dict)
    pretrained: str | None = None
    limits: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    columns: Sequence[str] = COLUMNS[:1]
    policy_evaluations: int | None = None
    give_up_after: int | None = None
    without: Sequence[str] = ()
    search_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, choices in (("columns", COLUMNS), ("without", in_process.PARTS)):
            if unknown := [given for given in getattr(self, name) if given not in choices]:
                raise InputError(f"{name}={unknown[0]}: choose from {', '.join(choices)}")
        if not self.columns:
            raise InputError(f"columns=: choose from {', '.join(COLUMNS)}")
        for planner in references.PLANNERS.keys() & set(self.columns):
            references.require(planner)

    @property
    def subfolder(self) -> str:
        """That of the results of an ablation, which names what it changes; and otherwise none."""
        without = [part for part in in_process.PARTS if part in self.without]
        changes = [f"{name}={value}" for name, value in sorted(self.search_options.items())]
        words = ["without", *without] if without else []
        words += ["with", *changes] if changes else []
        return "-".join(words)

    def training(self, domain: SuiteDomain) -> dict[str, Any]:
        """The keywords of `train`."""
        options = {"validation": domain.validation, "progress_bar": False, **self.recipe}
        if steps := self.steps.get(domain.name):
            options.update(steps=steps, max_minutes=None)
        return options

    def testing(self, column: str, model: pathlib.Path | None) -> dict[str, Any]:
        """The keywords of `evaluate`."""
        if model is None:
            return {name: value for name, value in self.limits.items() if name != "search"}
        if column == "policy":
            search = "rollout" if loading.read_model(model).config.action_head else "greedy"
            return {**self.limits, "search": search, "max_evaluations": self.policy_evaluations}
        return dict(self.limits)


def _train(domain: SuiteDomain, folder: pathlib.Path, options: Mapping[str, Any], started: float) -> None:
    from gnnattn.training.pipeline import train

    assert domain.domain
    train(domain.domain, domain.training_problems(), folder, started=started, **options)


def _save_untrained(trained: pathlib.Path, path: pathlib.Path) -> None:
    model = loading.read_model(trained)
    Model.initial(model.config, model.signature).save(path)


def _suffix(column: str) -> str:
    """What the names of a column's files end in."""
    return "" if column == COLUMNS[0] else f"-{column}"


class Suite:
    """Some domains of the suite at `root`, and the folder of their models and results.

    Attributes:
      output: the folder of the tables.
      errors: a message for each domain whose input was refused.
      crashes: one for each domain whose training crashed.
    """

    def __init__(
        self, root: pathlib.Path, domains: Sequence[SuiteDomain], workdir: pathlib.Path, protocol: Protocol
    ) -> None:
        self._root = suites.top(root)
        self._domains = domains
        self._workdir = workdir
        self._protocol = protocol
        self.output = workdir / protocol.subfolder
        self._references = suites.reference_costs(self._root)
        self._writing = threading.Lock()
        self._interruptions = cores.Interruptions()
        self._done: dict[tuple[str, str], dict[str, Row]] = {}  # By column and domain.
        self._keys = {domain.name: [self._key(domain, path) for path in domain.tests] for domain in domains}
        self.errors: list[str] = []
        self.crashes: list[str] = []

    def run(self, processes: int | None = None) -> dict[str, list[Row]]:
        """Does whatever is not done yet. Returns for each column a row for every test task."""
        files.make_folder(self.output)
        with signals.terminating_as_on_ctrl_c():
            cores.share_out(self._work, self._domains, processes, self._interruptions)
        self._write_steps()
        results: dict[str, list[Row]] = {}
        for column in self._protocol.columns:
            self._write_table(column)
            results[column] = []
            for name, keys in self._keys.items():
                results[column] += self._rows(name, keys, self._done.get((column, name), {}))
        return results

    def _work(self, domains: Iterator[SuiteDomain], environment: Mapping[str, str]) -> None:
        for domain in domains:
            try:
                self._run_columns(domain, environment)
            except (InputError, WorkerFailed) as error:
                if self._interruptions.has_happened:
                    return
                (self.errors if isinstance(error, InputError) else self.crashes).append(f"{domain.name}: {error}")
                _log.warning(f"{domain.name}: {error}")

    def _run_columns(self, domain: SuiteDomain, environment: Mapping[str, str]) -> None:
        """Where each problem has its own domain file no model can be trained, so the search learns from the problem."""
        columns = self._protocol.columns
        has_model = domain.domain and not set(columns).isdisjoint(_OF_A_MODEL)
        model = self._model(domain, environment) if has_model else None
        for column in columns:
            if model and column in _OF_A_MODEL:
                self._evaluate(domain, self._untrained(domain, model) if column == "untrained" else model, column)
            elif column not in ("policy", "untrained"):
                self._evaluate(domain, None, column)

    def _model(self, domain: SuiteDomain, environment: Mapping[str, str]) -> pathlib.Path:
        """Trains it, unless it is shipped or its run is finished."""
        if self._protocol.pretrained:
            return loading.locate(f"pretrained:{self._protocol.pretrained}/{domain.name}")
        _log.info(f"{domain.name}: training")
        folder = self._workdir / domain.name
        with (
            Worker({**environment, "JAX_ENABLE_COMPILATION_CACHE": "false"}) as worker,
            self._interruptions.reaching(worker),
        ):
            worker.call(functools.partial(_train, domain, folder, self._protocol.training(domain), time.monotonic()))
        return WorkFolder(folder).model

    def _untrained(self, domain: SuiteDomain, model: pathlib.Path) -> pathlib.Path:
        """A file of its own, since drawing the weights loads JAX, which would take seconds of each task's time."""
        path = self.output / domain.name / "untrained.safetensors"
        with Worker() as worker:
            worker.call(functools.partial(_save_untrained, model, path))
        return path

    def _key(self, domain: SuiteDomain, path: pathlib.Path) -> str:
        digest = files.digest(path) if domain.domain else files.digest(path, domain.tests[path])
        return f"{path.relative_to(self._root).as_posix()} {digest}"

    def _rows_file(self, name: str, column: str) -> pathlib.Path:
        return self.output / name / f"rows{_suffix(column)}.json"

    def _stored(self, name: str, column: str) -> store.Stored:
        """A domain's result in a column. Its row has the keys of its `tests`, and by key their `outcomes` so far."""
        nothing = store.Stored(settings={"limits": {}}, row={"tests": [], "outcomes": {}})
        return store.read(self._rows_file(name, column)) or nothing

    def _evaluate(self, domain: SuiteDomain, model: pathlib.Path | None, column: str) -> None:
        """Runs the tasks that have no row from this model and these limits."""
        protocol = self._protocol
        keys = self._keys[domain.name]
        options = protocol.testing(column, model)
        shared = [*([model] if model else []), *(dict.fromkeys(domain.tests.values()) if domain.domain else [])]
        settings = {"inputs": files.digest(*shared), "limits": options}
        earlier = self._stored(domain.name, column)
        done = earlier.row["outcomes"] if earlier.settings == settings else {}
        self._done[column, domain.name] = done
        plan_files = plan_dirs.files_for(self.output / domain.name / f"plans{_suffix(column)}", list(domain.tests))
        failures = 0
        for path, key in zip(domain.tests, keys):
            if key not in done and failures < (protocol.give_up_after or math.inf):
                if column in references.PLANNERS:
                    outcome = self._ask(column, domain.tests[path], path, options)
                else:
                    outcome = self._solve(model, domain.tests[path], path, plan_files[path], options)
                _log.info(f"{path.relative_to(self._root)}, {column}: {outcome.solution.summary()}")
                done[key] = outcome.row()
                stored = store.Stored(settings=settings, row={"tests": keys, "outcomes": done})
                store.write(self._rows_file(domain.name, column), stored)
                self._write_table(column)
            failures = 0 if done.get(key, {}).get("status") == "solved" else failures + 1

    def _ask(
        self, planner: str, domain: pathlib.Path, path: pathlib.Path, options: Mapping[str, Any]
    ) -> solver.Outcome:
        limits = {"seconds": options.get("time_limit", 60.0), "megabytes": options.get("memory_limit", MEMORY_LIMIT)}
        with Worker() as worker, self._interruptions.reaching(worker):
            solution = worker.call(functools.partial(references.PLANNERS[planner], domain, path, **limits))
        return solver.Outcome(str(path), None, solution)

    def _solve(
        self,
        model: pathlib.Path | None,
        domain: pathlib.Path,
        path: pathlib.Path,
        plan_file: pathlib.Path,
        options: Mapping[str, Any],
    ) -> solver.Outcome:
        """An interrupted search leaves its plan but no row, so that a resumed suite gives it its whole time."""
        limits = {name: options.get(name, math.inf) for name in ("time_limit", "memory_limit")}
        protocol = self._protocol
        own = solver.Solver(model, domain, fresh=True, without=protocol.without, **protocol.search_options, **options)
        with own, plan_dirs.Keeper(domain, **limits) as keeper, self._interruptions.reaching(own):
            try:
                outcome = own.solve(path, functools.partial(keeper.write_early, plan_file))
            except solver.Interrupted as interrupted:
                if interrupted.outcome:
                    keeper.update(plan_file, path, interrupted.outcome.solution)
                raise
            keeper.update(plan_file, path, outcome.solution)
        return outcome

    def _rows(self, name: str, keys: Sequence[str], done: Mapping[str, Row]) -> list[Row]:
        rows = []
        for key in keys:
            problem, _, _ = key.rpartition(" ")
            place = {"domain": name, "problem": problem, "reference_cost": self._references.get(problem)}
            rows.append(done.get(key, {"status": "not_run"}) | place)
        return rows

    def _write_table(self, column: str) -> None:
        """A domain keeps its rows, whatever their limits were, until new ones replace them."""
        with self._writing:
            earlier = {path.parent.name for path in self.output.glob(f"*/rows{_suffix(column)}.json")}
            rows = []
            for name in sorted({*self._keys, *earlier}):
                settings, stored = self._stored(name, column)
                done = {key: outcome | settings["limits"] for key, outcome in stored["outcomes"].items()}
                rows += self._rows(name, self._keys.get(name, stored["tests"]), done)
            csv_files.write(self.output / f"results{_suffix(column)}.csv", FIELDS, rows)

    def _write_steps(self) -> None:
        """A flagfile with the counts that give the same models again."""
        folders = sorted(path.parent for path in self._workdir.glob("*/model.safetensors"))
        logs = {folder.name: WorkFolder(folder).logged() for folder in folders}
        if text := "".join(f"--domain_steps={name}:{lines[-1]['step']}\n" for name, lines in logs.items() if lines):
            files.write_atomically(self._workdir / "steps.flags", text)


def title(column: str) -> str:
    return "LAMA" if column == "lama" else column.capitalize()


def table(results: Mapping[str, Sequence[Row]]) -> str:
    """The tasks that each column solves, by domain, in Markdown. The costs are those of the first column."""
    first = next(iter(results.values()))
    lines = []
    for name in [*dict.fromkeys(row["domain"] for row in first), None]:
        own = [[row for row in rows if name in (None, row["domain"])] for rows in results.values()]
        solved = [[row for row in rows if row["status"] == "solved"] for rows in own]
        lines.append([name or "all", len(own[0]), *map(len, solved), *_costs(solved[0])])
    titles = map(title, results)
    return tables.markdown(["Domain", "Tasks", *titles, "Total cost", "Reference", "Mean ratio"], lines)


def _costs(solved: Sequence[Row]) -> list[str]:
    """Our total, the reference's and the mean ratio, on the tasks that have a reference."""
    pairs = [(float(row["plan_cost"]), float(row["reference_cost"])) for row in solved if row["reference_cost"]]
    if not pairs:
        return ["", "", ""]
    ratio = statistics.mean(ours / theirs for ours, theirs in pairs)
    return [*(f"{math.fsum(costs):.15g}" for costs in zip(*pairs)), f"{ratio:.2f}"]
