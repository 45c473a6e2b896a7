"""The numbers that steer the teacher."""

from __future__ import annotations

import dataclasses

from gnnattn.runtime.options import option
from gnnattn.teaching.curriculum import Pace

SMALLER_PROBLEMS = 3


@dataclasses.dataclass(frozen=True, kw_only=True)
class Teacher(Pace):
    """How problems are derived, searched and labelled. Effort is counted in evaluations of the network."""

    smaller_problems: int | None = option(
        None, f"How many to derive of each size below the given ones: {SMALLER_PROBLEMS}.", least=0, kind=int
    )
    fewest_objects: int = option(4, "The smallest has so many objects of the commonest kind.", least=2)
    size_ratio: float = option(1.4, "The least ratio of one such size to the next.", least=1.01)
    most_sizes: int = option(8, "The most such sizes.", least=1)
    mastery_to_grow: float = option(
        0.9, "Problems are grown while the policy alone solves this share of the given ones.", least=0, most=1
    )
    grown_share: float = option(0.25, "The share of problems that are then grown.", least=0, most=1)
    most_growth: float = option(3.0, "Up to how many times its objects a grown problem has.", least=1)
    thinned_share: float = option(0.4, "The share of problems with a map that get a sparser one.", least=0)
    least_thinning: float = option(0.5, "The least share of a map's spare links that this removes.", least=0, most=1)
    longest_walk: int = option(30, "The most random steps to another start.", least=0)
    episode_effort: int = option(1000, "What a search from a problem's own start may spend.", least=1)
    effort_elsewhere: int = option(300, "The same from another start, where there may be no plan.", least=1)
    effort_per_goal: int = option(30, "What either may spend beside that, for each open goal.", least=0)
    most_episode_effort: int | None = option(
        None, "A cap on both, in evaluations on a small task, which large problems reach sooner.", least=1, kind=int
    )
    episode_overhead: int = option(150, "The effort that setting up and labelling an episode counts for.", least=1)
    wandering: float = option(
        1.5, "A policy that takes more evaluations than this for each step of the plan has had help.", least=1
    )
    label_neighbourhood: int = option(10_000, "Transitions around a plan in which it is shortened.", least=0)
    step_share: float = option(0.25, "A step counts for this share of the mean cost, so that none is free.", least=0)
    label_orders: int = option(2, "In how many orders a plan is labelled.", least=1)
    longest_detour: float = option(3.0, "The search's own path is labelled up to so many times the plan.", least=0)
    dead_end_probes: int = option(12, "How many of a search's states are tested for dead ends.", least=0)
    known_share: float = option(0.25, "The share that is labelled of what the policy solves outright.", least=0)
