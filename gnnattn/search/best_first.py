"""The default search: the policy while it makes progress, and then one best-first loop over several queues.

The queues take turns (Röger and Helmert, 2010) by the effort that each has spent, and progress wipes out most of it,
much as LAMA boosts a queue (Richter and Westphal, 2010). A search that stalls restarts with a noisy policy and twice
the allowance (Gomes, Selman and Kautz, 1998), so it is complete.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from gnnattn.planning.task import Task
from gnnattn.search import policy, relaxed, stages
from gnnattn.search.base import Guide, Stopped
from gnnattn.search.frontier import Found, Frontier
from gnnattn.search.options import FEW_OPERATORS, SearchOptions

OF_THE_NETWORK = ("value", "discrepancy")
OF_RELAXED_PLANS = ("lookahead", "repair")
QUEUES = ("rollout", *OF_THE_NETWORK, *OF_RELAXED_PLANS, "serial", "isolated")
_CHARGE = 0.05  # The share of its effort that still counts against a queue once it has made progress.


class Allowance(NamedTuple):
    """A search may spend `effort`, and `extension` times as much again for all the goals, or a share for a share."""

    effort: float = math.inf
    extension: float = 0.0


class BestFirst:
    """One search, which can be asked afterwards how far it got.

    Args:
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
        self._task, self._guide, self._options, self._names = task, guide, options, queues
        self._rng = np.random.default_rng(options.seed)
        self.grounding = relaxed.Grounding(task, guide, options, keep)
        kinds: dict = {"serial": (options.restart / 4, None), "isolated": (options.restart, self.grounding)}
        used = [name for name in kinds if name in queues]  # Each draws random numbers.
        self._stages = {name: stages.Stages(task, self._solve_stage, self._rng, *kinds[name]) for name in used}
        self.attempts = [Frontier(task, guide)]
        self.effort, self.fewest_open_goals = 0.0, math.inf
        self._nearest = ""  # The queue that reached so few.
        self._least_open_goals = math.inf  # In any state that it has reached.
        self._allowance = Allowance()
        self._open_at_first = max(task.num_open_goals, 1)

    def run(self, most_effort: float = math.inf, extension: float = 0.0) -> list[int]:
        """Returns a plan, or raises `Stopped`. The arguments are those of an `Allowance`."""
        self._allowance = Allowance(most_effort, extension)
        allowance = self._options.restart
        while not self._task.is_goal(self._task.initial_state):
            frontier = self.attempts[-1]
            try:
                self._attempt(frontier, allowance)
            except Found as found:
                return found.plan
            finally:
                self.effort += frontier.effort
                self._least_open_goals = self._still_open(frontier)
                self.fewest_open_goals = min(self.fewest_open_goals, frontier.fewest_open_goals)
            if math.isinf(most_effort):
                self.attempts.clear()
            self.attempts.append(Frontier(self._task, self._guide, self._rng, self._options.noise))
            allowance *= 2
        return []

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
        self.attempts = [Frontier(self._task, self._guide, self._rng, self._options.noise)]
        return self.within(self.effort + most_effort)

    def _attempt(self, frontier: Frontier, allowance: float) -> None:
        """Ends when neither `allowance`, nor as much effort again as its progress took, has brought more."""
        options = self._options
        patience = options.patience + min(len(self._task.instance.objects), self._allowance.effort)
        rollout = policy.first_dive(frontier, patience, options.surprise)
        queues: dict[str, Callable[[], bool]] = {  # Each takes one turn, and says whether it had anything to do.
            "rollout": lambda: next(rollout, False),
            "value": policy.Dives(frontier, policy.by_value(options.risk), options).expand,
            "discrepancy": policy.Dives(frontier, policy.by_discrepancy, options).expand,
            "lookahead": relaxed.Lookahead(frontier, self.grounding, options, repairs=False).expand,
            "repair": relaxed.Lookahead(frontier, self.grounding, options, repairs=True).expand,
            **{name: functools.partial(queue.expand, frontier) for name, queue in self._stages.items()},
        }
        if "value" in self._names or "repair" in self._names:
            next(rollout)
        progressed, leader = frontier.effort, ""
        waits = dict.fromkeys(self._names, 0.0)
        spent = dict(waits)
        waits.update({name: min(progressed, allowance) / 2 for name in ("rollout", *OF_THE_NETWORK) if name in waits})
        while frontier.effort - progressed < max(allowance, progressed):
            self._guide.budget.spend(0)
            if not waits or self._is_spent(frontier):
                raise Stopped("stuck", open_goals=self._still_open(frontier))
            boosts = {self._nearest: options.lasting_boost, leader: options.boost}
            name = min(waits, key=lambda name: waits[name] / boosts.get(name, 1))
            effort, records, fewest = frontier.effort, frontier.records, frontier.fewest_open_goals
            if not queues[name]():
                if name == "value" or (name == "lookahead" and self.grounding.relaxation):
                    raise Stopped("unsolvable")  # That queue has had every state.
                del waits[name]
                continue
            spent[name] += frontier.effort - effort
            waits[name] += frontier.effort - effort
            if frontier.fewest_open_goals < min(fewest, self.fewest_open_goals):
                self._nearest = name
            if frontier.records > records:
                progressed, leader, waits[name] = frontier.effort, name, _CHARGE * spent[name]

    def _still_open(self, frontier: Frontier) -> float:
        return min(self._least_open_goals, frontier.least_open_goals, self._open_at_first)

    def _is_spent(self, frontier: Frontier) -> bool:
        reached = 1 - self._still_open(frontier) / self._open_at_first
        effort, extension = self._allowance
        return self.effort + frontier.effort > effort * (1 + extension * reached)

    def _solve_stage(
        self, task: Task, guide: Guide, keep: np.ndarray | None, most_effort: float
    ) -> tuple[list[int] | None, float]:
        options = dataclasses.replace(self._options, most_operators=FEW_OPERATORS, goals_in_view=0)
        search = BestFirst(task, guide, options, OF_THE_NETWORK if keep is None else ("lookahead",), keep)
        return search.within(most_effort), search.effort
