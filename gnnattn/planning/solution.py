"""What a search hands back."""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass(frozen=True)
class Solution:
    """The outcome of a search.

    Attributes:
      status: `solved`, or why not: `unsolvable`, `stuck`, `time_limit`, `evaluation_limit`, `memory_limit`, `crashed`,
        `bad_input` or `invalid_plan`.
      plan: the actions, each as in `(stack a b)`; None unless solved.
      evaluations: how many states the network evaluated.
      detail: more on a failure, if there is more.
    """

    status: str
    plan: tuple[str, ...] | None = None
    cost: float | None = None
    evaluations: int | None = None
    seconds: float = 0.0
    detail: str = ""

    @property
    def solved(self) -> bool:
        return self.status == "solved"

    def plan_text(self) -> str:
        """The plan in the IPC format: an action a line, then the cost as a comment."""
        if self.plan is None:
            raise ValueError(f"there is no plan: {self.status}")
        kind = "unit" if self.cost == len(self.plan) else "general"
        return "".join(f"{step}\n" for step in self.plan) + f"; cost = {self.cost:.15g} ({kind} cost)\n"

    def summary(self) -> str:
        """One line for people."""
        if self.plan is None:
            return f"{self.status} after {self.seconds:.1f} s" + (f" ({self.detail})" if self.detail else "")
        plan = f"{len(self.plan)} steps, cost {self.cost:.15g}"
        return f"solved in {self.seconds:.1f} s: {plan}, {self.evaluations} evaluations"
