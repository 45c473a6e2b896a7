"""A domain's problems and labels, made once for all the runs of a sweep."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
import math
import pathlib
from collections.abc import Sequence

from gnnattn import generators, pddl
from gnnattn.data.labels import Labelled
from gnnattn.experiments.study.design import PARTS, Drawn, Source
from gnnattn.pddl.syntax import Domain
from gnnattn.planning import downward
from gnnattn.runtime import files, locks
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workers import Worker, WorkerFailed
from gnnattn.teaching import dataset as dataset_lib
from gnnattn.teaching import labelling, reading
from gnnattn.teaching.reading import Outline
from gnnattn.teaching.sources import LabelOptions

_FAILURES = 3  # After this many in a row, larger problems are not labelled in that way.
_log = logging.getLogger("gnnattn")


@dataclasses.dataclass(frozen=True)
class Materials:
    """One domain's problems for each of `PARTS`, from small to large, and the folder of their labels.

    Without `limits` there are no labels.
    """

    name: str
    domain: Domain
    problems: dict[str, list[Outline]]
    folder: pathlib.Path
    limits: LabelOptions | None
    megabytes: float

    def fingerprint(self) -> dict[str, object]:
        """All that a run's data depends on."""
        hashes = {
            f"{part} problems": dataset_lib.digest(self.domain.source, *(problem.source for problem in problems))
            for part, problems in self.problems.items()
        }
        names = [field.name for field in dataclasses.fields(LabelOptions)]
        return {**hashes, **{f"labels.{name}": self.limits and getattr(self.limits, name) for name in names}}

    def _limits(self, part: str) -> LabelOptions:
        """Only training gains from other goals."""
        assert self.limits
        return self.limits if part == "train" else dataclasses.replace(self.limits, more_goals=0)

    def labelled(self, part: str) -> list[Labelled]:
        """A result for each problem, with or without labels."""
        dataset = dataset_lib.Dataset(self.folder, self.domain)
        detail = "over a limit, or unsolvable"
        return [
            dataset.get(problem.source, self._limits(part), any_limits=problem.source in self._shared(part))
            or Labelled(problem.source, "not_tried", detail=detail)
            for problem in self.problems[part]
        ]

    def _shared(self, part: str) -> set[str]:
        """The problems of another part that are also trained on, and have their labels from that."""
        return {problem.source for problem in self.problems["train"] if part != "train"}

    def label(self, parts: Sequence[str]) -> None:
        """Makes the labels that are missing. Another process that wants them waits here."""
        with locks.locked(self.folder), Worker() as worker:
            for part in parts:
                self._label_part(worker, part)

    def _label_part(self, worker: Worker, part: str) -> None:
        dataset = dataset_lib.Dataset(self.folder, self.domain)
        paths = [problem.source for problem in self.problems[part] if problem.source not in self._shared(part)]
        effort = labelling.Effort(megabytes=self.megabytes, failed_expansions=_FAILURES, failed_plans=_FAILURES)
        before = files.visible(self.folder)
        labelled = 0
        for result in labelling.label_each(worker, self.domain, paths, self._limits(part), dataset, effort):
            if result.status == "bad_input":
                raise InputError(result.detail)
            labelled += bool(result.labels)
        if files.visible(self.folder) != before:
            _log.info(f"{self.name}: {labelled} of {len(paths)} {part} problems have labels")


def _read(domain: Domain, path: pathlib.Path) -> tuple[Outline, bytes]:
    """With a hash that problems share if they differ only in their names and the order of their atoms."""
    problem = pddl.read_problem(path, domain)
    atoms = (problem.init, problem.goal, problem.negative_goal, problem.values.items(), problem.numeric_goal)
    choice = problem.goal_choice and problem.goal_choice.condition
    text = repr([len(problem.objects), choice, *(sorted(map(repr, own)) for own in atoms)])
    return reading.outline_of(domain, problem), hashlib.sha256(text.encode()).digest()


def gather(
    worker: Worker, source: Source, limits: LabelOptions | None, workdir: pathlib.Path, megabytes: float
) -> Materials:
    """Generates or finds a domain's problems, and reads them in the worker. Nothing is labelled yet."""
    if limits and limits.planner and not downward.driver():
        raise InputError("labels: planner = true needs Fast Downward: pip install up-fast-downward")
    folder = workdir / "data" / source.name
    paths = {}
    for part, given in source.parts.items():
        if isinstance(given, Drawn):
            seed = 1000 + PARTS.index(part)  # Apart from one another, and from what `generate` gives by default.
            paths[part] = generators.generate(str(source.family), given.sizes, given.count, folder / part, seed)
        else:
            paths[part] = pddl.find_problems(given)
    domain = pddl.read_domain(source.file or folder / "train" / "domain.pddl")

    contents: dict[str, bytes] = {}

    def read(path: pathlib.Path) -> Outline:
        try:
            outline, content = reading.call(worker, _read, domain, path, seconds=math.inf, megabytes=megabytes)
        except WorkerFailed as failure:  # To pass it over would change what the sweep measures.
            raise InputError(f"{path}: reading it stopped: {failure}") from None
        contents[outline.source] = content
        return outline

    problems = {part: sorted(map(read, own), key=lambda problem: problem.size) for part, own in paths.items()}
    if "validation" not in problems:
        if len(problems["train"]) < 2:
            raise InputError(f"domains.{source.name}: give validation problems, or more than one to train on")
        problems["train"], problems["validation"] = labelling.hold_out(problems["train"])
    seen = {contents[problem.source] for part in ("train", "validation") for problem in problems[part]}
    if leaked := [problem.source for problem in problems["test"] if contents[problem.source] in seen]:
        raise InputError(f"{leaked[0]}: this test problem is also among those to train or validate on")
    return Materials(source.name, domain, problems, folder / "labels", limits, megabytes)
