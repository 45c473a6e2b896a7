"""Prints PDDLGym's steps a second of CPU time. It runs under any Python that has PDDLGym, and needs no gnnattn.

usage: python gym_peer.py DOMAIN FOLDER_OF_PROBLEMS STEPS
"""

import random
import sys
import time


def steps_a_second(domain: str, problems: str, steps: int) -> float:
    """A step lists the legal actions and takes one at random. An episode that has ended starts again."""
    from pddlgym.core import PDDLEnv

    env = PDDLEnv(domain, problems, operators_as_actions=True, dynamic_action_space=True)
    rng = random.Random(0)
    state, _ = env.reset()
    env.action_space.all_ground_literals(state)  # This grounds the task.
    start = state
    started = time.process_time()
    for _ in range(steps):
        actions = list(env.action_space.all_ground_literals(state))
        state, _, ended, *_ = env.step(rng.choice(actions)) if actions else (state, 0, True)
        if ended:
            env.set_state(state := start)
    return steps / (time.process_time() - started)


if __name__ == "__main__":
    print(steps_a_second(sys.argv[1], sys.argv[2], int(sys.argv[3])))
