"""Whether a model's searches start each state from its parent's embeddings. Validation decides."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence

from gnnattn.inference import depth
from gnnattn.models.model import Model

_TOLERANCE = 1.02


def choose(model: Model, plan_costs: Callable[[Model], Sequence[float]]) -> Model:
    """The model with the fewest warm rounds that plan as well as a cold start does, or else with none.

    `plan_costs` gives a model's cost on each validation problem, in a fixed order; infinite where it finds no plan.
    """
    cold = dataclasses.replace(model, warm_rounds=0)
    if not (candidates := depth.warm_choices(model.config)):
        return cold
    solved = {i: cost for i, cost in enumerate(plan_costs(cold)) if math.isfinite(cost)}
    for rounds in candidates if solved else ():
        costs = plan_costs(warm := dataclasses.replace(model, warm_rounds=rounds))
        if sum(costs[i] for i in solved) <= _TOLERANCE * sum(solved.values()):
            return warm
    return cold
