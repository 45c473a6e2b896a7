"""Every preset learns a value function that leads to the goal, which its untrained weights do not."""

import dataclasses

import jax
import numpy as np
import optax
import pytest

import gnnattn
from gnnattn.models.presets import PRESETS

# The cost of a lamp depends on its switch, so a model has to pass a message. Lamps l3 and l4 only distract.
DOMAIN = """(define (domain lamps) (:requirements :negative-preconditions)
  (:predicates (switch ?s) (closed ?s) (wired ?s ?l) (lit ?l))
  (:action close :parameters (?s) :precondition (and (switch ?s) (not (closed ?s))) :effect (closed ?s))
  (:action open :parameters (?s) :precondition (closed ?s) :effect (not (closed ?s)))
  (:action light :parameters (?s ?l) :precondition (and (closed ?s) (wired ?s ?l) (not (lit ?l))) :effect (lit ?l))
  (:action dim :parameters (?l) :precondition (lit ?l) :effect (not (lit ?l))))"""
PROBLEM = f"""(define (problem five) (:domain lamps) (:objects {" ".join(f"s{i} l{i}" for i in range(5))})
  (:init {" ".join(f"(switch s{i}) (wired s{i} l{i})" for i in range(5))}) (:goal (and (lit l0) (lit l1) (lit l2))))"""
OPTIMAL, STEPS = 6, 600


@pytest.fixture(scope="module")
def lamps(tmp_path_factory):
    """The task, its signature, some states and their costs to go."""
    folder, rng = tmp_path_factory.mktemp("lamps"), np.random.default_rng(0)
    (folder / "domain.pddl").write_text(DOMAIN)
    (folder / "problem.pddl").write_text(PROBLEM)
    task = gnnattn.load_task(folder / "domain.pddl", folder / "problem.pddl")
    signature = gnnattn.Signature.from_domain(task.domain, [task.problem])
    objects, goal = [f"{kind}{i}" for kind in "sl" for i in range(5)], [("lit", f"l{i}") for i in range(3)]
    static = [atom for i in range(5) for atom in [("switch", f"s{i}"), ("wired", f"s{i}", f"l{i}")]]
    states, costs = [], []
    for closed, lit in rng.random((64, 2, 5)) < rng.random((64, 1, 1)):
        atoms = [("closed", f"s{i}") for i in np.flatnonzero(closed)] + [("lit", f"l{i}") for i in np.flatnonzero(lit)]
        states.append(gnnattn.State.from_atoms(signature, objects, static + atoms, goal=goal))
        costs.append((~lit * (2 - closed))[:3].sum())
    return task, signature, states, np.float32(costs)


def trained(model, states, costs):
    network, batch = gnnattn.Network(model.config), gnnattn.make_batch(model, states)
    optimizer = optax.flatten(optax.adam(optax.cosine_decay_schedule(0.01, STEPS)))

    def loss(params, key):
        outputs = network.apply({"params": params}, batch, rngs={"noise": key})
        errors = (outputs.values - costs) ** 2
        if model.config.dead_end_head:  # There are no dead ends.
            errors += jax.nn.softplus(outputs.dead_ends)
        return errors.mean()

    def step(carry, key):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params, key), state)
        return (optax.apply_updates(params, updates), state), None

    @jax.jit
    def run(params):
        return jax.lax.scan(step, (params, optimizer.init(params)), jax.random.split(jax.random.key(0), STEPS))[0][0]

    return dataclasses.replace(model, params=jax.device_get(run(dict(model.params))))


def descend(task, guide):
    """Takes the successor of least V, with no step to spare."""
    state, plan = task.initial_state, []
    for _ in range(OPTIMAL):
        actions = task.actions(state)
        successors = [task.successor(state, action) for action in actions]
        best = guide.values(successors).argmin()
        state, plan = successors[best], [*plan, actions[best]]
    return plan if task.is_goal(state) else None


@pytest.mark.parametrize("name", [n if n == "default" else pytest.param(n, marks=pytest.mark.slow) for n in PRESETS])
def test_a_preset_learns_saves_loads_and_plans(name, lamps, tmp_path):
    task, signature, states, costs = lamps
    untrained = gnnattn.Model.initial(gnnattn.preset(name, width=16, rounds=2, max_rounds=0), signature)
    trained(untrained, states, costs).save(tmp_path / "model")
    assert gnnattn.solve(gnnattn.load_model(tmp_path / "model"), task, search=descend).cost == OPTIMAL
    assert not gnnattn.solve(untrained, task, search=descend).solved
