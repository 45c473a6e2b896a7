"""The one table from a name to a search."""

from __future__ import annotations

import functools
import types
from collections.abc import Collection, Mapping
from typing import Any

from gnnattn.planning.task import Task
from gnnattn.plans import shortening
from gnnattn.search import anytime, heuristic_search, policy
from gnnattn.search.base import Guide, Search, Stopped
from gnnattn.search.best_first import OF_RELAXED_PLANS, OF_THE_NETWORK, QUEUES, Allowance, BestFirst
from gnnattn.search.options import SearchOptions

# The parts of `auto` that an ablation may leave out, and their queues. Each is also a search of its own.
PARTS = {"serial": ("serial",), "isolated": ("isolated",), "lookahead": OF_RELAXED_PLANS}


def with_queues(
    queues: Collection[str], task: Task, guide: Guide, allowance: Allowance = Allowance(), **fields: Any
) -> list[int]:
    """The best-first search with some of its queues. `fields` are those of `SearchOptions`."""
    search = BestFirst(task, guide, SearchOptions(**fields), queues)
    try:
        return search.run(*allowance)
    except Stopped as stopped:
        if stopped.status == "stuck" and "serial" not in queues and not search.grounding.possible:
            raise Stopped("stuck", _why_no_relaxed_plans(task)) from None
        raise


def _why_no_relaxed_plans(task: Task) -> str:
    if not task.can_relax:
        return "this search needs the compiled back end, which was not built; install a C++ compiler, and then gnnattn"
    return "this search needs relaxed plans, and the task has too many ground actions for them"


def auto(
    task: Task,
    guide: Guide,
    without: Collection[str] = (),
    queues: Collection[str] = QUEUES,
    allowance: Allowance = Allowance(),
    **fields: Any,
) -> list[int]:
    """The best-first search with its `queues` but those of the `PARTS` named, and then a cheaper plan."""
    left_out = {name for part in without for name in PARTS[part]}
    plan = with_queues([name for name in queues if name not in left_out], task, guide, allowance, **fields)
    guide.progress.found(plan)
    options = SearchOptions(**fields)
    plan = shortening.shorten(task, plan, options.neighbourhood, guide.budget.deadline)
    guide.progress.found(plan)
    return anytime.improved(task, guide, plan, options) if task.problem.metric else plan


best_first = functools.partial(with_queues, OF_THE_NETWORK)
WITH_OPTIONS = ("auto", "best_first", *PARTS)
SEARCHES: Mapping[str, Search] = types.MappingProxyType(
    {
        "auto": auto,
        "best_first": best_first,
        **{name: functools.partial(with_queues, (name,)) for name in PARTS},
        "rollout": policy.rollout,
        "greedy": heuristic_search.greedy,
        "gbfs": heuristic_search.gbfs,
        "wastar": heuristic_search.weighted_astar,
    }
)
