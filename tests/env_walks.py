"""Random walks in the environments of random tasks, against the interpreter and the host's network.

The tasks are of different domains. Padding their arrays alike lets them share one compilation all the same.
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from random_tasks import random_task

import gnnattn
from gnnattn.data import batch as batch_lib
from gnnattn.env import observation, tables
from gnnattn.models import kernel, packing
from gnnattn.planning.interpreter import Interpreter, Step

STEPS = 10
SMALL = gnnattn.preset("default", width=8, rounds=2, max_rounds=0)
CONFIGS = [SMALL, SMALL.replace(goal="copy", unary="messages", aggregation="sum"), SMALL.replace(aggregation="mean")]
WITH_ACTION_ATOMS = [config.replace(action_atoms=True) for config in CONFIGS]


def random_model(config, task, seed):
    signature, rng = gnnattn.Signature.from_domain(task.domain, [task.problem]), np.random.default_rng(seed)
    signature = dataclasses.replace(signature, tables=("road",) * (seed % 5 == 0))
    shapes = packing.packing(config, signature).shapes  # `Model.initial` would trace the network to find them.
    params = {name: 0.3 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return gnnattn.Model(config, signature, params)


@jax.jit
def walk(arrays, slots, seed):
    """Each state, its action, its batch's arrays, and each action's row there. It goes on past goals."""
    env = gnnattn.Env(*arrays, names=None, rounds=np.zeros(1), room=None, branching=10**6, max_steps=None)
    own = jax.tree.map(lambda stack: stack[0], arrays[:2])

    def step(state, key):
        action = env.random_action(key, state)
        rows = observation.scores_by_action(*own, slots, state, jnp.arange(len(slots.actions.rank), dtype=float))
        seen = state, action, observation.look(*own, slots, state), rows
        return env.step(state.replace(terminated=False), action), seen

    key = jax.random.key(seed)
    return jax.lax.scan(step, env.init(key), jax.random.split(key, STEPS))[1]


def padded_alike(envs):
    """For each, the first two arguments of `walk`."""
    parts = [jax.device_get(((e.tables, e.views, e.capacities), observation.slots_of(e.room))) for e in envs]
    stacked = tables.stack(parts)
    starts = stacked[0][1].entries.starts
    starts[:] = np.maximum.accumulate(starts, axis=-1)
    for env, ranks in zip(envs, stacked[1].actions.rank):
        ranks[env.layout.actions :] = 10**6  # So that these rows stay empty.
    return [jax.tree.map(lambda stack, i=i: stack[i], stacked) for i in range(len(envs))]


def network_outputs(model, env, seen):
    like = batch_lib.empty(env.layout)
    unpadded = ("features", "object_numbers", "links", "action_numbers")
    cut = {name: getattr(seen, name)[(slice(None), *map(slice, getattr(like, name).shape))] for name in unpadded}
    weights = packing.flatten(packing.packing(model.config, model.signature), model.params)

    def forward(weights, seen):
        return kernel.forward(model.config, weights, observation.as_batch(env.layout, seen))

    return jax.device_get(jax.jit(jax.vmap(forward, (None, 0)))(weights, seen._replace(**cut)))


def compare(task, model, env, walked, seen):
    states, actions, fields, rows = walked
    outputs, guide = network_outputs(model, env, fields), gnnattn.Predictor(model).guide(task)
    world, names = Interpreter(task.domain, task.problem), task.instance.objects
    table = np.asarray(env.tables.actions.rows[0]) - 1
    steps = [s >= 0 and Step(task.domain.schemas[s], tuple(names[o] for o in args if o >= 0)) for s, *args in table]
    number, arrival = task.initial_state, None
    for t in range(STEPS):
        if states.overflow[t]:
            seen["overflows"] += 1
            break
        legal = np.flatnonzero(states.legal_action_mask[t])
        assert sorted((id(steps[a].schema), steps[a].args) for a in legal) == sorted(
            (id(step.schema), step.args) for step in world.applicable()
        )
        assert states.solved[t] == (world.missing_goal() is None)
        assert states.terminated[t] == (states.solved[t] or not len(legal)) and not states.illegal[t]

        listed = task.actions(number)
        hosts = {(s, *filter((-1).__ne__, args)): i for i, (s, *args) in enumerate(task.action_rows(listed).tolist())}
        places = [hosts[tuple(filter((-1).__ne__, row))] for row in table[legal].tolist()]
        shown, stand_ins = np.arange(len(listed)), np.arange(len(listed))
        if model.config.action_atoms:
            shown, stand_ins = np.unique(task.representatives(number), return_inverse=True)
        advice = guide.advice(number, listed[shown], arrival)
        ours = [*outputs.values[t], *outputs.dead_ends[t], *outputs.action_scores[t][rows[t][legal].astype(int)]]
        theirs = np.array([advice.value, advice.dead_end, *advice.scores[stand_ins[places]]])
        error = np.abs(ours - theirs).max() / max(1, np.abs(theirs).max())
        assert error <= 1e-5 and np.isinf(rows[t]).sum() == len(rows[t]) - len(legal)
        seen["largest error"] = max(seen["largest error"], error)
        seen["states"] += 1
        seen["pruned states"] += len(shown) < len(listed)
        seen["goal states"] += int(states.solved[t])
        if not len(legal) or t + 1 == STEPS:
            break

        step, action = steps[actions[t]], int(listed[places[legal.tolist().index(actions[t])]])
        assert -states.rewards[t + 1, 0] == pytest.approx(float(world.cost(step)), rel=1e-5, abs=1e-4)
        world.apply(step)
        number, arrival = task.apply(number, action), (number, action)


def check(seeds, seen, numeric=False, configs=CONFIGS):
    cases = []
    for seed in seeds:
        task = gnnattn.Task(*random_task(seed, numeric)[:2])
        model = random_model(configs[seed % len(configs)], task, seed)
        cases.append((task, model, jax.device_get(gnnattn.make_env(task, model, room=math.inf))))
    for seed, (task, model, env), padded in zip(seeds, cases, padded_alike([env for *_, env in cases])):
        try:
            compare(task, model, env, jax.device_get(walk(*padded, seed)), seen)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seen["tasks"] += 1
        seen["with recursion"] += bool(env.tables.rules.recursive.any())
        seen["with updates"] += bool(env.tables.updates.action.size)
        seen["with a goal choice"] += bool(task.goal_choice)
        seen["with a numeric goal"] += bool(task.numeric_goal)
