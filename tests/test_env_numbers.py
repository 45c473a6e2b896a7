"""The environment's numbers are exact, or it says that they are not.

For a longer run: GNNATTN_RANDOM_TASKS=1000 pytest tests/test_env_numbers.py -k oracle
"""

import collections
import math

import env_walks
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from exact_tasks import ExactTask
from numeric_cases import tiny
from planning_cases import task_of
from test_env import COUNT, KEY, SMALL

import gnnattn

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_random_walks_agree_with_an_oracle_in_fractions_until_they_overflow():
    cases, seen = [], collections.Counter()
    for seed in range(2 * COUNT):
        oracle = ExactTask(seed, extreme=seed % 3 == 0)
        try:
            cases.append((oracle, jax.device_get(gnnattn.make_env(task_of(*oracle.texts()), SMALL, room=math.inf))))
        except gnnattn.InputError as refusal:
            assert "does not fit in" in str(refusal)
            seen["refused"] += 1
    for seed, ((oracle, env), padded) in enumerate(zip(cases, env_walks.padded_alike([env for _, env in cases]))):
        states, actions, _, _ = jax.device_get(env_walks.walk(*padded, seed))
        state = oracle.initial
        for t in range(env_walks.STEPS):
            if states.overflow[t]:
                seen["overflows"] += 1
                break
            seen["states"] += 1
            assert {env.action_name(0, a) for a in np.flatnonzero(states.legal_action_mask[t])} == {
                *oracle.edges[state]
            }
            assert states.solved[t] == oracle.is_goal(state)
            if not oracle.edges[state]:
                break
            state, cost = oracle.edges[state][env.action_name(0, actions[t])]
            assert -states.rewards[t + 1, 0] == pytest.approx(float(cost), rel=1e-4, abs=1e-4)
    print(seen)
    assert seen["states"] > seen["overflows"] > 0


@pytest.mark.parametrize(
    "start, precondition, effect, goal, steps",
    [
        (50_000, "()", "(increase v 0.01)", "(> v 50000.02)", 3),
        (2_000_000, "()", "(decrease v 19.99) (decrease v 0.01)", "(= v 1999940)", 3),
        (19_999_998, "(<= (+ v 1) 20000000)", "(increase v 1)", "(> v 20000000)", -2),
        (4096, "(< (* v v) 16785410)", "(increase v 1)", "(> v 5000)", -2),
        (10, "(> v 0)", "(decrease v (/ 10 3))", "(< v 0)", -3),
        (1, "(< v 1e12)", "(scale-down v 3) (forall (?o) (assign w 1))", "(= (* v 27) 1)", 3),
        (1, "(> v 0)", "(forall (?o) (assign w v)) (when (> v 1) (assign w 1)) (increase v 1)", "(< w 0)", -1),
        (1, "()", "(increase v 0.0000000004)", "(> v 1)", None),
        (70_000, "(> (- (* v v) (* v v)) -1)", "(increase v 1)", "(> v 70000)", None),
        (1, "(<= (+ v 1e10) 1e10)", "(increase v 1)", "(> v 1)", None),
    ],
)
def test_hard_numbers_are_exact_or_flagged(start, precondition, effect, goal, steps):
    """It takes so many `steps` to the goal, or if negative to a dead end. None stands for an overflow."""
    action = f"(:action a :precondition {precondition} :effect (and {effect}))"
    problem = f"(define (problem p) (:objects o p) (:init (= (v) {start}) (= (w) 0)) (:goal {goal}))"
    env = gnnattn.make_env(task_of(f"(define (domain d) (:functions (v) (w)) {action})", problem), SMALL)
    state = jax.jit(lambda: jax.lax.fori_loop(0, 5, lambda _, state: env.step(state, 0), env.init(KEY)))()
    assert state.overflow == (steps is None)
    assert steps is None or (state.solved, state.step_count, state.illegal) == (steps > 0, abs(steps), False)


def test_a_walk_that_has_lost_digits_is_flagged_even_if_its_end_fits():
    more = "(:action b :precondition (and (done) (> x 9)) :effect (assign x 1))"
    env = gnnattn.make_env(gnnattn.Task(*tiny("(not (done))", "(done) (scale-up x 2e9)", more=more)), SMALL)
    assert jax.jit(lambda: env.init(KEY, walk=2))().overflow


def test_rewards_and_observed_costs_follow_the_state():
    effect = "(increase x (- y (f o))) (increase y -3) (forall (?c) (assign u (* 2 y))) (when (< y 1) (increase x 1))"
    task = gnnattn.Task(*tiny(effect=effect, goal="(done)", metric="minimize (+ x u)"))
    model = env_walks.random_model(SMALL, task, 1)
    env = jax.device_get(gnnattn.make_env(task, model))
    (padded,) = env_walks.padded_alike([env])
    walked = jax.device_get(env_walks.walk(*padded, jnp.int32(0)))
    assert walked[0].rewards[1:4, 0].tolist() == [-8, 6, 9]
    env_walks.compare(task, model, env, walked, seen := collections.Counter())
    assert seen["states"] == env_walks.STEPS and env.layout.encoding.sees_costs
