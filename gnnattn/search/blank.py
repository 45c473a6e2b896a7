"""The guide of a network that has learned nothing yet. It prefers no action, and costs next to nothing to ask."""

from __future__ import annotations

import numpy as np

from gnnattn.search.base import Advice, Budget, Guide

QUEUES: tuple[str, ...] = ("lookahead", "isolated")  # With it, the others are no better than a random walk.
_WORK = 1500.0  # That of a search's own step, in the units of `Guide.work`.


def guide(budget: Budget) -> Guide:
    return Guide(
        heuristic=lambda states: np.zeros(len(states)),
        policy=lambda state, actions, arrival: Advice(value=0.0, dead_end=0.0, scores=np.zeros(len(actions))),
        budget=budget,
        for_task=lambda task: guide(budget),
        work=_WORK,
    )
