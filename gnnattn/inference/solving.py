"""Solving one task with a model."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from collections.abc import Collection

from gnnattn.inference import depth
from gnnattn.inference.predictor import Predictor
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning import plans
from gnnattn.planning.solution import Solution
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError
from gnnattn.search import heuristic_search, table
from gnnattn.search.base import Budget, Guide, Search, Stopped
from gnnattn.search.progress import Progress

PARTS = ("serial", "isolated", "lookahead", "warm_starts")
_COLD_EFFORT = 100_000  # Atoms times goals. Up to this, cold starts take about a second.


def check(model: Model, domain: Domain, search: str | Search | None) -> None:
    """Raises an InputError unless the model is for this domain and can run this search."""
    if difference := model.signature.difference(domain):
        raise InputError(f"the model is for another domain ({model.signature.name}) than {domain.source}: {difference}")
    if search and not callable(search) and search not in table.SEARCHES:
        raise InputError(f"--search={search}: choose one of {', '.join(table.SEARCHES)}")
    if search in ("rollout", "best_first", "serial", "isolated", "lookahead") and not model.config.action_head:
        raise InputError(f"--search={search} needs an action head, and this model has none; train with --action_head")


def _run(search: Search, task: Task, guide: Guide) -> Solution:
    if not task.static_goal_holds:
        return Solution("unsolvable")
    try:
        plan = search(task, guide)
    except Stopped as stopped:
        return Solution(stopped.status)
    if plan is None:
        return Solution("stuck")
    solution = plans.checked(task, plan)
    if solution.solved or getattr(search, "func", None) in table.SEARCHES.values():
        return solution
    return dataclasses.replace(solution, detail=str(plans.replay(task, plan).flaw))  # The fault is not ours to report.


def _starts(predictor: Predictor, task: Task) -> list[int]:
    """The warm rounds for `auto` to begin with, and perhaps others to try too. Cold starts plan better but slower."""
    model, instance = predictor.model, task.instance
    if model.warm_rounds:
        effort = (len(instance.static) + len(task.atoms(task.initial_state))) * len(instance.goal)
        return [0, model.warm_rounds] if effort <= _COLD_EFFORT else [model.warm_rounds, 0]
    worth_trying = model.config.action_head and predictor.backend == "native"
    return [0, *depth.warm_choices(model.config)[-1:]] if worth_trying else [0]


def solve(
    model: Model,
    task: Task,
    *,
    search: str | Search | None = None,
    time_limit: float = 60.0,
    max_evaluations: int | None = None,
    weight: float = heuristic_search.WEIGHT,
    rounds: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    without: Collection[str] = (),
) -> Solution:
    """Searches for a plan in this process. The plan has been replayed against the task.

    Args:
      search: a name in `SEARCHES`, by default the model's own; or a function of the task and a `Guide` that returns
        a plan's actions, or None. Only `auto` removes needless actions from its plan.
      time_limit: in seconds, checked between passes of the network. `evaluate` enforces it from outside.
      weight: that of V in `wastar`.
      rounds: how many rounds to run the network for, from a cold start, if not the model's own.
      seed: fixes the noise, if the model has any, and the sampled runs of `auto`.
      backend: as for `Predictor`.
      without: for ablations, the parts of `auto` to leave out: serial, isolated, lookahead or warm_starts.
    """
    started = time.monotonic()
    check(model, task.domain, search)
    if not set(without) <= set(PARTS):
        raise InputError(f"without={without!r}: expected a list of some of {', '.join(PARTS)}")
    search, model = search or model.search, model.with_rounds(rounds) if rounds else model
    budget = Budget(started + time_limit, math.inf if max_evaluations is None else max_evaluations)
    predictor = Predictor(model, backend=backend, seed=seed)
    starts = _starts(predictor, task) if search == "auto" and not rounds else [model.warm_rounds]
    starts, progress = [0] if "warm_starts" in without else starts, Progress(task)
    guide, *others = (progress.watching(predictor.guide(task, budget, warm_rounds=own)) for own in starts)
    if isinstance(search, str):
        guides = {"other": others[0], "warm": guide if starts[0] else others[0]} if others else {}
        options: dict = {"auto": {"seed": seed, "without": without, **guides}, "wastar": {"weight": weight}}
        options |= dict.fromkeys(("serial", "isolated"), {"seed": seed})
        search = functools.partial(table.SEARCHES[search], **options.get(search, {}))
    solution = _run(search, task, guide)
    if solution.status in ("stuck", "time_limit", "evaluation_limit"):
        solution = dataclasses.replace(solution, detail=str(progress))
    return dataclasses.replace(solution, evaluations=budget.evaluations, seconds=time.monotonic() - started)
