"""A domain's teacher: one run of `train`. All the runs of a sweep learn from its labels, and race against its plans."""

from __future__ import annotations

import dataclasses
import json

from gnnattn import pddl
from gnnattn.experiments.study.design import PARTS, Variant
from gnnattn.experiments.study.materials import Materials
from gnnattn.inference.predictor import Predictor
from gnnattn.planning.task import Task
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.workdir import WorkFolder
from gnnattn.search import table
from gnnattn.search.base import Budget, Stopped
from gnnattn.teaching.dataset import digest
from gnnattn.training.pipeline import train

_EVALUATIONS = 10_000  # For one problem.
_LENGTHS = "plan_lengths.json"


def folder_of(materials: Materials) -> WorkFolder:
    return WorkFolder(materials.folder.with_name("teacher"))


def teach(materials: Materials, teacher: Variant) -> None:
    """Trains the teacher, unless that is done, and has it solve the validation and test problems."""
    sources = {part: [problem.source for problem in materials.problems[part]] for part in PARTS}
    model = train(
        materials.domain.source,
        sources["train"],
        folder_of(materials).path,
        preset=teacher.config,
        validation=sources["validation"],
        progress_bar=False,
        **dataclasses.asdict(teacher.settings) | teacher.objects,
    )
    predictor = Predictor(model, tighten=False)
    lengths = {}
    for source in (*sources["validation"], *sources["test"]):
        task = Task(materials.domain, pddl.read_problem(source, materials.domain))
        try:
            plan = table.auto(task, predictor.guide(task, Budget(max_evaluations=_EVALUATIONS)))
        except Stopped as stopped:
            advice = "give it more steps, or leave the problem out"
            raise InputError(f"{source}: the teacher found no plan ({stopped.status}); {advice}") from None
        lengths[digest(source)] = len(plan)
    files.write_atomically(folder_of(materials).path / _LENGTHS, json.dumps(lengths))


def plan_lengths(materials: Materials, part: str) -> dict[str, int]:
    """The steps of the teacher's plan for each problem of a part, from small to large."""
    lengths = json.loads((folder_of(materials).path / _LENGTHS).read_text())
    return {problem.source: lengths[digest(problem.source)] for problem in materials.problems[part]}
