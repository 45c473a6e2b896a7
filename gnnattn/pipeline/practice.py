"""Labels for the states that the current policy visits."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Sequence

import numpy as np

from gnnattn.evaluation.predictor import Guide, Predictor
from gnnattn.models.model import Model
from gnnattn.pipeline.validation import step_limit
from gnnattn.planning import labelling, labels, plans, policy_search
from gnnattn.planning.labels import Labels
from gnnattn.planning.pddl.syntax import Domain, Problem
from gnnattn.planning.search import Advice, Budget, Stopped
from gnnattn.planning.task import Task


def practise(
    model: Model,
    domain: Domain,
    problems: Sequence[Problem],
    known: Sequence[Labels],
    rng: np.random.Generator,
    *,
    evaluations: float,
    seconds: float,
    planner: bool,
) -> list[Labels]:
    return []


def current(sets: Sequence[Labels]) -> list[Labels]:
    """Of a problem's plans from the policy, only the latest, which is the best."""
    latest = {found.name: found for found in sets if found.origin == "policy"}
    return [found for found in sets if found.origin != "policy" or latest[found.name] is found]
