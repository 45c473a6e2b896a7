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

    # Dives, which follow the policy.
    patience: int = option(
        30, "Steps without progress, or repeated ones, that end a dive. The first has one more per object.", least=0
    )
    fall: float = option(0.5, "A fall of V by so much is progress.", least=0)
    fall_share: float = option(0.01, "And so is one by this share of it.", least=0, most=1)
    near_value: float = option(10.0, "A lower V counts as this much, since a small error could double it.", least=0)
    surprise: float = option(2.0, "A dive takes back a step after which V is over so many times as high.", least=1)
    sure_dead_end: float = option(2.0, "A dive ends where the log-odds of a dead end rise above this.", least=0)
    repetition: float = option(
        1.0, "What an action's score loses for each time that a dive has taken it since the last progress.", least=0
    )
    relevant_only: bool = option(True, "Whether dives pass over an action that gives only what nothing needs.")
    risk: float = option(10.0, "What a log-odds of a dead end of 1 adds to a state's V.", least=0)

    # The queues' turns.
    restart: int = option(2000, "Effort without progress before the first restart. It doubles at each.", least=1)
    noise: float = option(1.0, "The temperature at which the policy is sampled after a restart.", least=0)
    boost: float = option(4.0, "How many times the others' effort the last queue to make progress gets.", least=1)
    lasting_boost: float = option(4.0, "The same for the queue that has come nearest to the goal.", least=1)
    lasting_charge: float = option(
        0.05, "The share of its effort that still counts against a queue once it has made progress.", least=0, most=1
    )

    # Relaxed plans.
    most_operators: int = option(6_000_000, "The largest delete relaxation to ground.", least=0)
    first_grounding: int = option(500, "The effort that grounding it may take in any case.", least=1)
    grounding_growth: float = option(4.0, "How many times as much each further attempt at that may take.", least=2)
    cost_share: float = option(
        0.5, "The share of an action's weight in relaxed plans that goes by its cost.", least=0, most=1
    )
    risk_share: float = option(0.2, "The share of `risk` that counts for the FF value, which is less than V.", least=0)
    goals_in_view: int = option(
        8, "Among how many of the nearest goals the network chooses; 0 for single actions.", least=0
    )
    operators_per_goal: int = option(150_000, "A jump takes one more goal for every so many operators.", least=1)
    jump_every: int = option(3, "Once `lookahead` has stalled, one turn in so many is a jump to a goal.", least=1)
    lookahead_patience: int = option(200, "Turns without progress before it first begins again.", least=1)
    places_gained: int = option(3, "How far forward a goal that it has missed then moves in the order.", least=0)
    least_steps_to_a_goal: int = option(10, "Steps that may bring a goal no nearer, along a relaxed plan.", least=1)
    steps_per_cost: int = option(3, "So many more for each unit of the goal's relaxed cost.", least=0)
    nearer_step: float = option(0.02, "What a step that brings numeric subgoals nearer counts for.", least=0, most=1)
    always_fresh: int = option(20_000, "With fewer operators, the relaxed costs are computed at every step.", least=0)
    long_chain: int = option(24, "A chain of more subgoals than this is followed to its end.", least=0)

    # `rebuild`.
    most_rebuilds: int = option(30, "How many times in a row `rebuild` may reach no further goal.", least=0)
    most_given_up: float = option(0.3, "The largest share of its goals that a rebuilt path gives up.", least=0, most=1)

    # The stages of `serial` and `isolated`.
    most_stages: int = option(32, "With more goals than this, a stage of `serial` takes several.", least=1)
    serial_share: float = option(0.25, "The share of `restart` that such a stage may spend at first.", least=1e-3)
    least_stage_effort: int = option(100, "Beyond this, a stage takes at most what the whole search has had.", least=1)
    most_stage_effort: int = option(100_000, "A queue gives up once a stage would get so much.", least=0)
    stage_tries: int = option(4, "So many failed stages in a row are a dead end.", least=1)
    first_stage_tries: int = option(8, "So many before any success mean that goals cannot be reached apart.", least=1)
    stage_growth: float = option(1.2, "What a dead end multiplies a stage's effort by.", least=1)
    most_avoided: int = option(100, "How many operators a stage of `isolated` may learn to avoid.", least=0)

    # Cheaper plans.
    improvement: int = option(4000, "Effort, as on a small task, for a cheaper plan where actions have costs.", least=0)
    neighbourhood: int = option(50_000, "Transitions around the plan in which to look for a cheaper one.", least=0)

    def __post_init__(self) -> None:
        options.check(self)
