"""Solving one task in the caller's process."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from gnnattn.inference.predictor import Predictor
from gnnattn.models.model import Model
from gnnattn.pddl.syntax import Domain
from gnnattn.planning.task import Task
from gnnattn.plans import checking
from gnnattn.plans.solution import Solution
from gnnattn.runtime import workers
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.search import heuristic_search, table
from gnnattn.search.base import Budget, Search, Stopped
from gnnattn.search.options import SearchOptions
from gnnattn.solving import failures
from gnnattn.solving.keeping import KeptProgress
from gnnattn.solving.learning import LearningSearch

PARTS = tuple(table.PARTS)


def check_search(search: str | Search | None) -> None:
    if search and not callable(search) and search not in table.SEARCHES:
        raise InputError(f"search={search}: choose one of {', '.join(table.SEARCHES)}")


def check(model: Model | None, domain: Domain, search: str | Search | None) -> None:
    """Raises an InputError unless the model is for this domain and can run this search."""
    check_search(search)
    if model is None:
        return
    if difference := model.signature.difference(domain):
        raise InputError(f"the model is for another domain ({model.signature.name}) than {domain.source}: {difference}")
    if search in ("rollout", "best_first", *PARTS) and not model.config.action_head:
        raise InputError(f"search={search} needs an action head, and this model has none; train with action_head")


def _run(search: Callable[[], Sequence[int] | None], task: Task, budget: Budget, progress: KeptProgress) -> Solution:
    """Whatever ends a search that has found a plan, this returns the plan."""
    try:
        progress.on_state()
        if not task.static_goal_holds:
            raise Stopped("unsolvable")
        plan = search()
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


def untrained_twin(model: Model, seed: int) -> Model:
    return Model.initial(model.config, model.signature, seed)


def solve(
    model: Model | None,
    task: Task,
    *,
    search: str | Search | None = None,
    time_limit: float = 60.0,
    max_evaluations: int | None = None,
    weight: float = heuristic_search.WEIGHT,
    rounds: int | None = None,
    seed: int = 0,
    backend: str = "auto",
    windows: bool = True,
    untrained: bool = False,
    without: Collection[str] = (),
    learn: bool | Mapping[str, Any] = False,
    save_model: PathLike | None = None,
    on_progress: Callable[[Solution], None] | None = None,
    **options: Any,
) -> Solution:
    """Searches for a plan in this process. The plan has been replayed against the task.

    Once there is a plan, a limit, an error or Ctrl-C only ends the search for a cheaper one, and `detail` says so.

    Args:
      model: a model of the task's domain. With None, one is learned from the task between searches.
      task: the task.
      search: a name in `SEARCHES`, by default the model's own; or a function of the task and a `Guide` that returns
        a plan's actions, or None. Only `auto` shortens its plan.
      time_limit: in seconds, checked between passes of the network. `evaluate` enforces it from outside.
      max_evaluations: the most states that the network may evaluate.
      weight: that of V in `wastar`.
      rounds: how many rounds to run the network for, if not the model's own.
      seed: fixes the noise of the model, if it has any, and of the search's restarts; and the untrained weights.
      backend, windows: as for `Predictor`.
      untrained: use the model's untrained twin, to see how much of a result is due to learning.
      without: for ablations, the parts of `auto` to leave out: serial, isolated or lookahead.
      learn: whether a given model goes on learning in that way. A mapping also sets fields of `Turns`, and the
        keywords of `train` that say what learns and how, such as `preset`.
      save_model: a file for the model that was learned, which is written before each search with it.
      on_progress: gets the best path now and then, under the status `searching`; and each plan as soon as it is
        found, first `unchecked`, as a partial plan, and then `solved`.
      **options: fields of `SearchOptions`, for `auto` and the searches that are parts of it.
    """
    started = time.monotonic()
    learns = model is None or isinstance(learn, Mapping) or bool(learn)
    check(model, task.domain, search)
    if learns:
        _check_learning(model, search=search not in (None, "auto"), rounds=bool(rounds), untrained=untrained)
    elif save_model is not None:
        raise InputError("save_model: a given model changes only with learn")
    if not set(without) <= set(PARTS):
        raise InputError(f"without={without!r}: expected a list of some of {', '.join(PARTS)}")
    budget = Budget(started + time_limit, math.inf if max_evaluations is None else max_evaluations)
    progress = KeptProgress(task, budget, on_progress)
    fields = dataclasses.asdict(SearchOptions(seed=seed, **options))
    auto = {**fields, "without": without}

    if model is None or learns:
        settings = learn if isinstance(learn, Mapping) else {}
        learning = LearningSearch(model, task, settings, auto, backend=backend, seed=seed, model_file=save_model)
        solution = _run(functools.partial(learning.run, budget, progress), task, budget, progress)
        learning.save()
        solution = dataclasses.replace(solution, backend=learning.backend, learning_rounds=learning.rounds)
    else:
        search = search or model.search
        model = untrained_twin(model, seed) if untrained else model
        predictor = Predictor(model, backend=backend, seed=seed, rounds=rounds or None, windows=windows)
        keywords = dict.fromkeys(table.WITH_OPTIONS, fields) | {"auto": auto, "wastar": {"weight": weight}}
        function = search if callable(search) else functools.partial(table.SEARCHES[search], **keywords.get(search, {}))

        def with_the_model() -> Sequence[int] | None:
            return function(task, dataclasses.replace(predictor.guide(task, budget), progress=progress))

        solution = dataclasses.replace(_run(with_the_model, task, budget, progress), backend=predictor.backend)
    if solution.status == "invalid_plan" and callable(search):  # The fault is not ours to report.
        solution = dataclasses.replace(solution, detail=str(checking.replay(task, progress.plans[-1]).flaw))
    return dataclasses.replace(solution, evaluations=budget.evaluations, seconds=time.monotonic() - started)


def _check_learning(model: Model | None, **given: bool) -> None:
    for name, is_given in given.items():
        if is_given:
            need = "cannot go with learn" if model else "needs a model"
            raise InputError(f"{name} {need}: learning from the problem uses the default search as it is")
