"""What a search hands back."""

from __future__ import annotations

import dataclasses


def cost_text(cost: float | None, metric: float | None) -> str:
    """A plan's cost, and its metric if that is another number."""
    return f"cost {cost:.15g}" + ("" if metric in (None, cost) else f" (metric {metric:.15g})")


@dataclasses.dataclass(frozen=True)
class Solution:
    """The outcome of a search.

    Attributes:
      status: `solved`, or why not: `unsolvable`, `stuck`, `time_limit`, `evaluation_limit`, `memory_limit`, `crashed`,
        `bad_input` or `invalid_plan`.
      plan: the actions, each as in `(stack a b)`; None unless solved.
      evaluations: how many states the network evaluated.
      detail: of a failure, whether it was a dead end, a loop or a limit, and the open goals. Of a plan, what cut the
        work on it short, if anything did.
      partial_plan: of a search that failed, the actions of its best path; otherwise None.
      open_goals: those at the end of that path, each as in `(on a b)`.
      backend: what ran the network: `native` or `jax`.
      metric: the value of the problem's `:metric` after the plan, if it has one.
      learning_rounds: for how many rounds a model learned from this problem, if it was to.
    """

    status: str
    plan: tuple[str, ...] | None = None
    cost: float | None = None
    evaluations: int | None = None
    seconds: float = 0.0
    detail: str = ""
    partial_plan: tuple[str, ...] | None = None
    open_goals: tuple[str, ...] = ()
    backend: str | None = None
    metric: float | None = None
    learning_rounds: int | None = None

    @property
    def solved(self) -> bool:
        return self.status == "solved"

    def plan_text(self) -> str:
        """The plan in the IPC format: an action a line, then the cost as a comment."""
        if self.plan is None:
            raise ValueError(f"there is no plan: {self.status}")
        kind = "unit" if self.cost == len(self.plan) else "general"
        return "".join(f"{step}\n" for step in self.plan) + f"; cost = {self.cost:.15g} ({kind} cost)\n"

    def partial_plan_text(self) -> str:
        """The partial plan in the same format, which `inspect` takes."""
        if self.partial_plan is None:
            raise ValueError(f"there is no partial plan: {self.status}")
        return "".join(f"{step}\n" for step in self.partial_plan) + f"; not a plan: {self.status}\n"

    def cut_short(self, cause: str) -> Solution:
        """This solution, with a note of what ended the search after it had found the plan."""
        return dataclasses.replace(self, detail=f"the search for a cheaper plan was cut short: {cause}")

    def summary(self) -> str:
        """One line for people."""
        detail = f" ({self.detail})" if self.detail else ""
        learning = f", {self.learning_rounds} rounds of learning" if self.learning_rounds else ""
        if self.plan is None:
            return f"{self.status} after {self.seconds:.1f} s{learning}{detail}"
        plan = f"{len(self.plan)} steps, {cost_text(self.cost, self.metric)}"
        return f"solved in {self.seconds:.1f} s: {plan}, {self.evaluations} evaluations{learning}{detail}"
