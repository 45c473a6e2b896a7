"""The default search: the policy while it makes progress, and then one best-first loop over several queues.

The queues take turns (Röger and Helmert, 2010) by the effort that each has spent, and progress wipes out most of it,
much as LAMA boosts a queue (Richter and Westphal, 2010). A search that stalls restarts with a noisy policy and twice
the allowance (Gomes, Selman and Kautz, 1998), so it is complete.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from gnnattn.planning.relevance import Relevance
from gnnattn.planning.task import Task
from gnnattn.search import policy, relaxed
from gnnattn.search.base import Guide, Stopped
from gnnattn.search.frontier import Found, Frontier
from gnnattn.search.grounding import Grounding
from gnnattn.search.options import FEW_OPERATORS, SearchOptions
from gnnattn.search.rebuilding import Rebuilder
from gnnattn.search.stages import Stages

OF_THE_NETWORK = ("value", "discrepancy")
OF_RELAXED_PLANS = ("lookahead", "repair")
QUEUES = ("rollout", *OF_THE_NETWORK, *OF_RELAXED_PLANS, "rebuild", "serial", "isolated")


class Allowance(NamedTuple):
    """What a search may spend.

    Attributes:
      effort: in any case.
      extension: so many times as much again for reaching all goals, and a share of that for a share of them.
      per_grounding: `effort` is raised by so many times that of grounding, so that it grows with the task.
    """

    effort: float = math.inf
    extension: float = 0.0
    per_grounding: float = 0.0


class BestFirst:
    """One search, which can be asked afterwards how far it got.

    Args:
      task: the task.
      guide: its guide.
      options: the search's numbers.
      queues: some of `QUEUES`.
      keep: atoms that the queues of relaxed plans may not delete.

    Attributes:
      attempts: the frontier of each, or of the last alone if the effort has no limit.
      fewest_open_goals: in any state that the network has seen.
      effort: that of all attempts, as in `SearchOptions`.
    """

    def __init__(
        self, task: Task, guide: Guide, options: SearchOptions, queues: Collection[str], keep: np.ndarray | None = None
    ) -> None:
        self._task = task
        self._guide = guide
        self._options = options
        self._names = queues
        self._rng = np.random.default_rng(options.seed)
        self.grounding = Grounding(task, guide, options, keep)
        self._stages: dict[str, Stages] = {}  # They last from one attempt to the next.
        if "serial" in queues:
            self._stages["serial"] = Stages(
                task, self._solve_stage, options, self._rng, options.serial_share * options.restart
            )
        if "isolated" in queues:
            self._stages["isolated"] = Stages(
                task, self._solve_stage, options, self._rng, options.restart, self.grounding
            )
        self._rebuilder = Rebuilder(options, self._rng)
        self._relevance = Relevance(task) if options.relevant_only else None
        self.attempts = [Frontier(task, guide, relevance=self._relevance)]
        self.effort = 0.0
        self.fewest_open_goals = math.inf
        self._nearest = ""  # The queue that reached so few.
        self._open_at_first = max(task.num_open_goals, 1)
        self._least_open_goals: float = self._open_at_first  # In any state that an earlier attempt reached.
        self._allowance = Allowance()

    def run(self, most_effort: float = math.inf, extension: float = 0.0, per_grounding: float = 0.0) -> list[int]:
        """Returns a plan, or raises `Stopped`. The arguments are those of an `Allowance`."""
        if self._task.is_goal(self._task.initial_state):
            return []
        self._allowance = Allowance(most_effort, extension, per_grounding)
        restart = self._options.restart
        while True:
            frontier = self.attempts[-1]
            try:
                self._attempt(frontier, restart)
            except Found as found:
                return found.plan
            finally:
                self.effort += frontier.effort
                self._least_open_goals = self._still_open(frontier)
                self.fewest_open_goals = min(self.fewest_open_goals, frontier.fewest_open_goals)
            if math.isinf(most_effort):
                self.attempts.clear()
            self.attempts.append(self._noisy_frontier())
            restart *= 2

    def within(self, most_effort: float) -> list[int] | None:
        """`run`, but None if it ends without a plan before the guide's budget does."""
        try:
            return self.run(most_effort)
        except Stopped as stopped:
            if stopped.status not in ("unsolvable", "stuck"):
                raise
            return None

    def again(self, most_effort: float) -> list[int] | None:
        """`within` from the start, with a noisy policy, for so much more effort."""
        self.attempts = [self._noisy_frontier()]
        return self.within(self.effort + most_effort)

    def _noisy_frontier(self) -> Frontier:
        return Frontier(self._task, self._guide, self._rng, self._options.noise, self._relevance)

    def _queues(self, frontier: Frontier) -> dict[str, Callable[[], bool]]:
        """Each takes one turn, and says whether it had anything to do."""
        options = self._options
        patience = options.patience + min(len(self._task.instance.objects), self._allowance.effort)
        rollout = policy.first_dive(frontier, patience, options)
        lookahead = relaxed.Lookahead(frontier, self.grounding, options)
        queues: dict[str, Callable[[], bool]] = {
            "rollout": lambda: next(rollout, False),
            "value": policy.Dives(frontier, policy.by_value(options.risk), options).expand,
            "discrepancy": policy.Dives(frontier, policy.by_discrepancy, options).expand,
            "lookahead": lookahead.expand,
            "repair": relaxed.Lookahead(frontier, self.grounding, options, from_the_start=lookahead).expand,
        }
        if "rebuild" in self._names:
            self._rebuilder.watch(frontier)
            queues["rebuild"] = functools.partial(self._rebuilder.expand, frontier)
        for name, stages in self._stages.items():
            queues[name] = functools.partial(stages.expand, frontier)
        return queues

    def _attempt(self, frontier: Frontier, restart: float) -> None:
        """Ends when neither the effort `restart`, nor as much again as its progress took, has brought more."""
        queues = self._queues(frontier)
        if "value" in self._names or "repair" in self._names:  # They go on from what the first dive has reached.
            queues["rollout"]()
        turns = _Turns(self._names, self._options.lasting_charge)
        # The policy has had its turn, so the queues on relaxed plans go first.
        turns.charge_in_advance(("rollout", *OF_THE_NETWORK, "serial"), min(frontier.effort, restart) / 2)
        at_last_progress = frontier.effort
        leader = ""  # The queue that made it.
        while frontier.effort - at_last_progress < max(restart, at_last_progress):
            self._guide.budget.spend(0)
            name = turns.next({self._nearest: self._options.lasting_boost, leader: self._options.boost})
            if name is None or self._is_spent(frontier):
                raise Stopped("stuck", open_goals=self._still_open(frontier))
            effort_before = frontier.effort
            records_before = frontier.records
            fewest_before = min(frontier.fewest_open_goals, self.fewest_open_goals)
            if not queues[name]():
                if self._is_complete(name):
                    raise Stopped("unsolvable")
                turns.remove(name)
                continue
            has_progressed = frontier.records > records_before
            turns.charge(name, frontier.effort - effort_before, has_progressed=has_progressed)
            if has_progressed:
                at_last_progress = frontier.effort
                leader = name
            if frontier.fewest_open_goals < fewest_before:
                self._nearest = name

    def _is_complete(self, name: str) -> bool:
        """Whether a queue that has run empty has had every state."""
        return name == "value" or (name == "lookahead" and self.grounding.relaxation is not None)

    def _still_open(self, frontier: Frontier) -> float:
        return min(self._least_open_goals, frontier.least_open_goals)

    def _is_spent(self, frontier: Frontier) -> bool:
        reached = 1 - self._still_open(frontier) / self._open_at_first
        effort, extension, per_grounding = self._allowance
        effort += per_grounding * self.grounding.spent
        return self.effort + frontier.effort > effort * (1 + extension * reached)

    def _solve_stage(
        self, task: Task, guide: Guide, keep: np.ndarray | None, most_effort: float
    ) -> tuple[list[int] | None, float]:
        options = dataclasses.replace(self._options, most_operators=FEW_OPERATORS)
        queues = OF_THE_NETWORK if keep is None else ("lookahead",)
        search = BestFirst(task, guide, options, queues, keep)
        return search.within(most_effort), search.effort


class _Turns:
    """Whose turn it is: that of the queue with the least charge, which is its effort since its last progress."""

    def __init__(self, names: Collection[str], lasting_charge: float) -> None:
        self._lasting_charge = lasting_charge
        self._charges = dict.fromkeys(names, 0.0)
        self._spent = dict.fromkeys(names, 0.0)

    def next(self, boosts: Mapping[str, float]) -> str | None:
        return min(self._charges, key=lambda name: self._charges[name] / boosts.get(name, 1), default=None)

    def remove(self, name: str) -> None:
        del self._charges[name]

    def charge_in_advance(self, names: Collection[str], effort: float) -> None:
        for name in self._charges.keys() & names:
            self._charges[name] = effort

    def charge(self, name: str, effort: float, *, has_progressed: bool) -> None:
        self._spent[name] += effort
        self._charges[name] += effort
        if has_progressed:
            self._charges[name] = self._lasting_charge * self._spent[name]
