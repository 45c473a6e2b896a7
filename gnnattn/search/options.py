"""The numbers of the default search."""

from __future__ import annotations

import dataclasses

from gnnattn.runtime import options
from gnnattn.runtime.options import option

FEW_OPERATORS = 200_000  # The largest relaxation to ground for a part of a task.


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """Effort is counted in evaluations of the network. Work on relaxed plans is converted to them by its size."""

    seed: int = option(0, "Fixes the noise on the policy after a restart.", least=0)
    patience: int = option(
        30, "Steps without progress, or repeated ones, that end a dive. The first has one more per object.", least=0
    )
    surprise: float = option(2.0, "A dive takes back a step after which V is over so many times as high.", least=1)
    repetition: float = option(
        1.0, "What an action's score loses for each time that a dive has taken it since the last progress.", least=0
    )
    relevant_only: bool = option(True, "Whether dives pass over an action that gives only what nothing needs.")
    restart: int = option(2000, "Effort without progress before the first restart. It doubles at each.", least=1)
    noise: float = option(1.0, "The temperature at which the policy is sampled after a restart.", least=0)
    boost: float = option(4.0, "How many times the others' effort the last queue to make progress gets.", least=1)
    lasting_boost: float = option(4.0, "The same for the queue that has come nearest to the goal.", least=1)
    risk: float = option(10.0, "What a log-odds of a dead end of 1 adds to a state's V.", least=0)
    goals_in_view: int = option(
        8, "Among how many of the nearest goals the network chooses; 0 for single actions.", least=0
    )
    least_steps_to_a_goal: int = option(10, "Steps that may bring a goal no nearer, along a relaxed plan.", least=1)
    steps_per_cost: int = option(3, "So many more for each unit of the goal's relaxed cost.", least=0)
    most_avoided: int = option(100, "How many operators a stage of `isolated` may learn to avoid.", least=0)
    most_rebuilds: int = option(30, "How many times in a row `rebuild` may reach no further goal.", least=0)
    most_given_up: float = option(0.3, "The largest share of its goals that a rebuilt path gives up.", least=0, most=1)
    most_stages: int = option(32, "With more goals than this, a stage of `serial` takes several.", least=1)
    stage_tries: int = option(4, "So many failed stages in a row are a dead end.", least=1)
    first_stage_tries: int = option(8, "So many before any success mean that goals cannot be reached apart.", least=1)
    stage_growth: float = option(1.2, "What a dead end multiplies a stage's effort by.", least=1)
    most_operators: int = option(6_000_000, "The largest delete relaxation to ground.", least=0)
    cost_share: float = option(
        0.5, "The share of an action's weight in relaxed plans that goes by its cost.", least=0, most=1
    )
    improvement: int = option(4000, "Effort, as on a small task, for a cheaper plan where actions have costs.", least=0)
    neighbourhood: int = option(50_000, "Transitions around the plan in which to look for a cheaper one.", least=0)

    def __post_init__(self) -> None:
        options.check(self)
