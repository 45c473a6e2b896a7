"""Solving one task with a model."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Collection
from typing import Any

from gnnattn.inference.predictor import Predictor
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task
from gnnattn.plans import checking
from gnnattn.plans.solution import Solution
from gnnattn.runtime import workers
from gnnattn.runtime.errors import InputError
from gnnattn.search import heuristic_search, table
from gnnattn.search.base import Budget, Search, Stopped
from gnnattn.search.options import SearchOptions
from gnnattn.solving import failures
from gnnattn.solving.keeping import KeptProgress

PARTS = tuple(table.PARTS)


def check_search(search: str | Search | None) -> None:
    if search and not callable(search) and search not in table.SEARCHES:
        raise InputError(f"search={search}: choose one of {', '.join(table.SEARCHES)}")


def check(model: Model, domain: Domain, search: str | Search | None) -> None:
    """Raises an InputError unless the model is for this domain and can run this search."""
    if difference := model.signature.difference(domain):
        raise InputError(f"the model is for another domain ({model.signature.name}) than {domain.source}: {difference}")
    check_search(search)
    if search in ("rollout", "best_first", *PARTS) and not model.config.action_head:
        raise InputError(f"search={search} needs an action head, and this model has none; train with action_head")


def _run(search: Search, predictor: Predictor, task: Task, budget: Budget, progress: KeptProgress) -> Solution:
    """Whatever ends a search that has found a plan, this returns the plan."""
    try:
        progress.on_state()
        guide = dataclasses.replace(predictor.guide(task, budget), progress=progress)
        if not task.static_goal_holds:
            raise Stopped("unsolvable")
        plan = search(task, guide)
        if plan is None:
            raise Stopped("stuck")
        progress.found(plan)
        solution = progress.checked(plan)
    except Stopped as stopped:
        if kept := progress.best_plan():
            return kept.cut_short(failures.in_words(stopped.status, budget))
        return failures.explained(task, progress, stopped, budget)
    except (Exception, KeyboardInterrupt) as error:
        kept = progress.best_plan()
        if kept is None:
            raise
        return kept.cut_short(str(workers.failure_of(error)) if isinstance(error, Exception) else "interrupted")
    if not solution.solved and (kept := progress.best_plan()):
        return kept.cut_short(solution.detail)
    return solution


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
    untrained: bool = False,
    without: Collection[str] = (),
    on_progress: Callable[[Solution], None] | None = None,
    **options: Any,
) -> Solution:
    """Searches for a plan in this process. The plan has been replayed against the task.

    Once there is a plan, a limit, an error or Ctrl-C only ends the search for a cheaper one, and `detail` says so.

    Args:
      model: a model of the task's domain.
      task: the task.
      search: a name in `SEARCHES`, by default the model's own; or a function of the task and a `Guide` that returns
        a plan's actions, or None. Only `auto` shortens its plan.
      time_limit: in seconds, checked between passes of the network. `evaluate` enforces it from outside.
      max_evaluations: the most states that the network may evaluate.
      weight: that of V in `wastar`.
      rounds: how many rounds to run the network for, if not the model's own.
      seed: fixes the noise of the model, if it has any, and of the search's restarts; and the untrained weights.
      backend: as for `Predictor`.
      untrained: use the model's untrained twin, to see how much of a result is due to learning.
      without: for ablations, the parts of `auto` to leave out: serial, isolated or lookahead.
      on_progress: gets the best path now and then, under the status `searching`; and each plan as soon as it is
        found, first `unchecked`, as a partial plan, and then `solved`.
      **options: fields of `SearchOptions`, for `auto` and the searches that are parts of it.
    """
    started = time.monotonic()
    check(model, task.domain, search)
    if not set(without) <= set(PARTS):
        raise InputError(f"without={without!r}: expected a list of some of {', '.join(PARTS)}")
    search = search or model.search
    model = Model.initial(model.config, model.signature, seed) if untrained else model
    model = model.with_rounds(rounds) if rounds else model
    budget = Budget(started + time_limit, math.inf if max_evaluations is None else max_evaluations)
    fields = dataclasses.asdict(SearchOptions(seed=seed, **options))
    keywords: dict[str, Any] = dict.fromkeys(table.WITH_OPTIONS, fields)
    keywords |= {"auto": {**fields, "without": without}, "wastar": {"weight": weight}}
    function = search if callable(search) else functools.partial(table.SEARCHES[search], **keywords.get(search, {}))
    predictor = Predictor(model, backend=backend, seed=seed)
    progress = KeptProgress(task, budget, on_progress)
    solution = _run(function, predictor, task, budget, progress)
    if solution.status == "invalid_plan" and callable(search):  # The fault is not ours to report.
        solution = dataclasses.replace(solution, detail=str(checking.replay(task, progress.plans[-1]).flaw))
    seconds = time.monotonic() - started
    return dataclasses.replace(solution, evaluations=budget.evaluations, seconds=seconds, backend=predictor.backend)
