"""Whether a model's searches start each state from its parent's embeddings. Validation decides."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

from gnnattn.models.model import Model

_CANDIDATES = (2, 4)  # With one round, most models get lost.
_TOLERANCE = 1.02


def choose(model: Model, plan_costs: Callable[[Model], Sequence[float]]) -> Model:
    """The model with the fewest warm rounds that plan as well as a cold start does, or else with none.

    `plan_costs` gives a model's cost on each validation problem, in a fixed order; infinite where it finds no plan.
    """
    config, cold = model.config, dataclasses.replace(model, warm_rounds=0)
    candidates = [rounds for rounds in _CANDIDATES if rounds < config.rounds]
    # Without `recall`, a state's features would not reach embeddings that start warm.
    if not (candidates and config.recall and config.shared_rounds) or config.pairs:
        return cold
    solved = {i: cost for i, cost in enumerate(plan_costs(cold)) if math.isfinite(cost)}
    for rounds in candidates if solved else ():
        costs = plan_costs(warm := dataclasses.replace(model, warm_rounds=rounds))
        if sum(costs[i] for i in solved) <= _TOLERANCE * sum(solved.values()):
            return warm
    return cold
