"""The environment, against the interpreter and the host's network.

For a longer run: GNNATTN_RANDOM_TASKS=1000 pytest tests/test_env.py -m "" -k random_tasks
"""

import collections
import dataclasses
import itertools
import math
import os
import re

import env_walks
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jobs import ROOT, call, expect
from numeric_cases import FULL, TANKS, tiny
from planning_cases import bundled, task_of, tolls
from random_tasks import random_task

import gnnattn
from gnnattn.models import network
from gnnattn.ops.counting import Counted
from gnnattn.pddl import Atom
from gnnattn.planning import interpreter

pytestmark = pytest.mark.usefixtures("quick_compilation")

COUNT = int(os.environ.get("GNNATTN_RANDOM_TASKS", "16"))
SMALL, KEY = env_walks.SMALL, jax.random.key(0)
FERRY = """(define (domain ferry) (:types car location)
  (:predicates (at-ferry ?l - location) (at ?c - car ?l - location) (empty-ferry) (on ?c - car))
  (:action sail :parameters (?from ?to - location) :precondition (and (at-ferry ?from) (not (at-ferry ?to)))
    :effect (and (at-ferry ?to) (not (at-ferry ?from))))
  (:action board :parameters (?c - car ?l - location) :precondition (and (at ?c ?l) (at-ferry ?l) (empty-ferry))
    :effect (and (on ?c) (not (at ?c ?l)) (not (empty-ferry))))
  (:action debark :parameters (?c - car ?l - location) :precondition (and (on ?c) (at-ferry ?l))
    :effect (and (at ?c ?l) (empty-ferry) (not (on ?c)))))"""


def ferry(cars):
    start, goal = (" ".join(f"(at c{i} p{(i + shift) % 3})" for i in range(cars)) for shift in (0, 1))
    objects = f"{' '.join(f'c{i}' for i in range(cars))} - car p0 p1 p2 - location"
    init = f"(empty-ferry) (at-ferry p0) {start}"
    return task_of(FERRY, f"(define (problem p) (:objects {objects}) (:init {init}) (:goal (and {goal})))")


def pick(tree, index):
    return jax.tree.map(lambda x: x[index], jax.device_get(tree))


def action(env, name):
    return next(a for a in range(env.num_actions) if env.action_name(0, a) == name)


def atom(text):
    name, *arguments = text[1:-1].split()
    return Atom(name, tuple(arguments))


def on_host(env, tasks, state):
    """The state's task, starting there, and with its goal."""
    task = tasks[state.task]
    goal = env.atom_names(state.replace(facts=state.goal > 0))
    init = (*task.named_atoms(task.instance.static), *map(atom, env.atom_names(state)))
    return gnnattn.Task(task.domain, dataclasses.replace(task.problem, init=init, goal=tuple(map(atom, goal))))


def test_random_tasks_agree_with_the_host():
    env_walks.check(range(COUNT), seen := collections.Counter())
    print(seen)
    assert seen["with recursion"] and seen["goal states"] < seen["states"]


@pytest.mark.slow
def test_random_tasks_show_the_hosts_action_atoms():
    def has_twins(seed):
        task = gnnattn.Task(*random_task(seed)[:2])
        return len(task.actions(task.initial_state, prune=True)) < len(task.actions(task.initial_state))

    seeds = list(itertools.islice(filter(has_twins, itertools.count()), COUNT // 2))
    env_walks.check(seeds, seen := collections.Counter(), configs=env_walks.WITH_ACTION_ATOMS)
    print(seen)
    assert seen["pruned states"]


def test_numeric_random_tasks_agree_with_the_host_in_doubles():
    usual, seen = jax.config.jax_enable_x64, collections.Counter()
    jax.config.update("jax_enable_x64", True)
    try:
        env_walks.check(range(COUNT), seen, numeric=True)
    finally:
        jax.config.update("jax_enable_x64", usual)
    print(seen)
    assert seen["with updates"] and seen["with a numeric goal"]


def test_in_the_manuals_program_a_shipped_policy_solves_tasks_of_several_sizes():
    model, tasks = gnnattn.load_model("pretrained:ipc23/ferry"), [ferry(2), ferry(5)]
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/environment.md").read_text("utf-8"), re.DOTALL)
    exec(program, names := {"gnnattn": gnnattn, "jax": jax, "jnp": jnp, "model": model, "tasks": tasks})
    env, (last, actions) = names["env"], jax.device_get((names["last"], names["actions"]))
    assert last.solved.all() and not last.overflow.any() and not last.rewards.any()
    for i, task in enumerate(tasks):
        plan = [atom(env.action_name(i, a)) for a in actions[i, : last.step_count[i]]]
        assert interpreter.replay(task.domain, task.problem, plan).valid


def test_an_episode_ends_at_a_goal_a_dead_end_an_illegal_action_or_its_limit():
    roads = {("start", "end"): 2.5, ("start", "pit"): 1, ("start", "start"): 0, ("end", "start"): 1}
    env = gnnattn.make_env(tolls(roads), SMALL, max_steps=2)
    step, (start, unknown) = jax.jit(env.step), map(jax.jit(env.init), (KEY, KEY), (0, 1))
    assert unknown.illegal and unknown.terminated and not start.terminated

    def after(*places):
        state = start
        for place in places:
            state = step(state, action(env, f"(go start {place})") if isinstance(place, str) else place)
        flags = [name for name in ("terminated", "truncated", "solved", "illegal") if getattr(state, name)]
        return env.atom_names(state), state.rewards.tolist(), flags

    assert after("end") == (["(at end)"], [-2.5], ["terminated", "solved"])
    assert after("end", action(env, "(go end start)")) == (["(at end)"], [0], ["terminated", "solved"])
    assert after("pit") == (["(at pit)"], [-1], ["terminated"])
    assert after("start", "start", "end") == (["(at start)"], [0], ["truncated"])
    for wrong in (action(env, "(go end start)"), -1, env.num_actions):
        assert after(wrong) == (["(at start)"], [-1], ["terminated", "illegal"])


def test_auto_reset_keeps_the_task_and_says_how_the_episode_ended():
    tasks = [tolls({("start", "end"): toll, ("start", "pit"): 1}) for toll in (2, 5)]
    env = gnnattn.make_env(tasks, SMALL)
    end, pit = action(env, "(go start end)"), action(env, "(go start pit)")

    def step(state, chosen):
        state = env.auto_reset(state, chosen, KEY)
        return state, state

    states = jax.jit(lambda: jax.lax.scan(step, env.init(KEY, 1), jnp.array([end, pit, -1, end]))[1])()
    assert states.task.tolist() == [1] * 4 and states.terminated.all() and not states.step_count.any()
    assert states.rewards[:, 0].tolist() == [-5, -1, -1, -5]
    assert states.solved.tolist() == [True, False, False, True]
    assert states.illegal.tolist() == [False, False, True, False]
    assert env.atom_names(pick(states, 0)) == ["(at start)"]
    with pytest.raises(gnnattn.InputError, match="init needs a task.*env.auto_reset"):
        env.init(KEY)


def test_observe_takes_the_current_player_as_in_pgx():
    env = gnnattn.make_env(ferry(1), SMALL)
    states = jax.jit(jax.vmap(env.init))(jax.random.split(KEY, 2))
    plain, as_player = jax.jit(lambda: (env.observe(states), env.observe(states, states.current_player)))()
    np.testing.assert_equal(*(jax.tree.leaves(jax.device_get(batch)) for batch in (plain, as_player)))


def test_new_starts_and_goals_are_observed_as_on_the_host_and_in_one_batch():
    tasks = [bundled("blocks", 3), bundled("blocks", 5)]
    env = gnnattn.make_env(tasks, SMALL)
    model, mask = env_walks.random_model(SMALL, tasks[1], 1), np.array([1, 0, 1, 1, 0, 1], bool)

    def episode(key, task):
        state = env.init(key, task, walk=5)
        reached = env.walk(jax.random.fold_in(key, 9), state, 20)
        whole = env.relabel(state, reached)
        return reached, whole, env.subgoal(key, whole, 0.5), env.successors(state.replace(terminated=False))

    @jax.jit
    def run():
        *others, states, successors = jax.vmap(episode)(jax.random.split(KEY, 6), jnp.arange(6) % 2)
        outputs = network.forward(SMALL, model.params, env.observe(states, mask))
        return (*others, states, successors), outputs.values, env.action_scores(outputs, states)

    episodes, values, scores = jax.device_get(run())
    for i, value in zip(np.flatnonzero(mask), values):
        reached, whole, state, successors = pick(episodes, i)
        task, goal = on_host(env, tasks, state), set(map(str, on_host(env, tasks, whole).problem.goal))
        assert goal == {name for name in env.atom_names(reached) if name.startswith(("(on ", "(on-table "))}
        assert set(map(str, task.problem.goal)) <= goal and len(task.problem.goal) == math.ceil(len(goal) / 2)
        assert state.solved == task.is_goal(task.initial_state)

        actions, host = task.actions(task.initial_state), gnnattn.predict(model, [gnnattn.State.from_task(task)])
        ours = {env.action_name(state.task, a): scores[i, a] for a in np.flatnonzero(scores[i] > -np.inf)}
        assert value == pytest.approx(host.values[0], abs=1e-5)
        assert ours == pytest.approx(dict(zip((str(task.step(a)) for a in actions), host.action_scores[0])), abs=1e-5)
        children = [pick(successors.states, k) for k in np.flatnonzero(successors.mask)]
        assert {env.action_name(state.task, child.last_action): set(env.atom_names(child)) for child in children} == {
            str(task.step(a)): set(map(str, task.named_atoms(task.atoms(task.apply(task.initial_state, a)))))
            for a in actions
        }


def test_an_overflow_shows_in_the_state():
    domain = """(define (domain d) (:predicates (next ?a ?b) (at ?a) (tie ?a ?b))
        (:action go :parameters (?a ?b) :precondition (and (at ?a) (next ?a ?b)) :effect (and (at ?b) (not (at ?a))))
        (:action fall :parameters (?a) :precondition (at ?a) :effect (not (at ?a)))
        (:action burst :parameters (?a) :precondition (and (at ?a) (next ?a ?a)) :effect (forall (?b ?c) (tie ?b ?c))))
    """
    names = [f"o{i}" for i in range(16)]
    chain = [f"(next {a} {b})" for a, b in itertools.pairwise([*names, names[-1]])]
    problem = f"(define (problem p) (:objects {' '.join(names)}) (:init (at o0) {' '.join(chain)}) (:goal (tie o0 o0)))"
    env, roomy = (gnnattn.make_env(task_of(domain, problem), SMALL, room=room) for room in (1.5, math.inf))
    plan = [action(env, name) for name in (*(name.replace("next", "go") for name in chain), "(burst o15)")]
    flags = jax.jit(
        lambda: jax.lax.scan(lambda s, a: (s := env.step(s, a), s.overflow), env.init(KEY), jnp.array(plan))[1]
    )()
    assert flags.tolist() == [False] * 16 + [True]
    assert max(env.room.rows) < 256 == max(roomy.room.rows)


def test_decimals_stay_exact_in_32_bits_and_large_numbers_show():
    more = """(:action grow :effect (scale-up (y) 4096))"""
    task = gnnattn.Task(*tiny("(< (z) 100)", "(increase (z) 0.1)", "(= (- (z) 99.7) (+ 0.1 (* (x) 0.1)))", more=more))
    env = gnnattn.make_env(task, SMALL)
    run = jax.jit(lambda a: jax.lax.fori_loop(0, 1001, lambda _, state: env.step(state, a), env.init(KEY)))
    state = run(action(env, "(a)"))
    assert state.solved and state.step_count == 1000 and not state.overflow
    assert run(action(env, "(grow)")).overflow


@pytest.mark.slow
def test_dense_attention_with_noise_gets_the_hosts_values_and_numbers():
    task = task_of(TANKS, FULL)
    config = gnnattn.preset("transformer", width=8, rounds=2, noise=True)
    env = gnnattn.make_env(task, config)
    model = gnnattn.Model.initial(config, env.signature)

    @jax.jit
    def values():
        children = env.successors(env.init(KEY))
        batch = env.observe(children.states, children.mask)
        return children, network.forward(config, model.params, batch, network.draw_noise(config, KEY, batch)).values

    children, ours = jax.device_get(values())
    hosts = {str(task.step(a)): task.apply(task.initial_state, a) for a in task.actions(task.initial_state)}
    states = [gnnattn.State.from_task(task, hosts.pop(env.action_name(0, a))) for a in children.actions[children.mask]]
    np.testing.assert_allclose(ours[: len(states)], gnnattn.predict(model, states).values, rtol=1e-5, atol=1e-5)
    assert not hosts


@pytest.mark.parametrize("length", [64, 2001])
def test_rank_and_select(length):
    mask = np.random.default_rng(length).random(length) < np.linspace(-0.5, 1.5, length)
    ranks, places = jax.jit(lambda x: ((c := Counted.of(mask)).rank(x), c.select(x)))(np.arange(length + 1))
    assert ranks.tolist() == [0, *mask.cumsum()]
    assert np.array_equal(places[: mask.sum()], np.flatnonzero(mask)) and places[mask.sum()] >= length


def test_the_rounds_are_the_hosts():
    tasks, config = [bundled("visitall", size) for size in (4, 64)], SMALL.replace(max_rounds=64)
    model = env_walks.random_model(config, tasks[0], 1)
    predictor = gnnattn.Predictor(model)
    hosts = [predictor.guide(task).heuristic.__self__.rounds for task in tasks]
    assert gnnattn.make_env(tasks, model).rounds.tolist() == hosts and hosts[0] < hosts[1]


@pytest.mark.parametrize(
    ("tasks", "model", "keywords", "words"),
    [
        (lambda: bundled("blocks", 1000), SMALL, {"max_instances": 999}, "problem.pddl: too large.*2,002,000.*=999 "),
        (lambda: [bundled("blocks", 3), ferry(1)], SMALL, {}, "problem.pddl: its domain is not"),
        (lambda: ferry(1), SMALL.replace(pairs=True), {}, "pairs=True"),
        (lambda: gnnattn.Task(*tiny(effect="(assign (x) 1e90)")), SMALL, {}, "p: the number about 1e.90 does not fit"),
        (lambda: gnnattn.Task(*tiny(effect="(assign (x) 1e-50)")), SMALL, {}, "p: the number about 1e-50 does not"),
        (lambda: gnnattn.Task(*tiny(effect="(increase x 1)", metric="minimize (* x x)")), SMALL, {}, "p: its metric"),
        (lambda: [], SMALL, {}, "tasks: "),
        (lambda: "p.pddl", SMALL, {}, "tasks: "),
        (lambda: ferry(1), "default", {}, "model='default'"),
        (lambda: ferry(1), SMALL, {"room": 0}, "room=0"),
        (lambda: ferry(1), SMALL, {"max_steps": 0.5}, "max_steps=0.5"),
    ],
)
def test_bad_input_is_refused(tasks, model, keywords, words):
    with pytest.raises(gnnattn.InputError, match=words):
        gnnattn.make_env(tasks(), model, **keywords)


def test_only_a_tasks_own_actions_have_names():
    env = gnnattn.make_env([ferry(1), ferry(2)], SMALL)
    assert env.action_name(1, env.num_actions - 1) == "(sail p2 p2)"
    for task, number in ((0, env.num_actions - 1), (0, -1), (2, 0)):
        with pytest.raises(gnnattn.InputError):
            env.action_name(task, number)


@pytest.mark.slow
def test_value_iteration_writes_a_model_for_each_seed_that_plans(tmp_path):
    """On the two devices that the tests have."""
    gnnattn.generate("visitall", [4], 2, tmp_path)
    flags = [f"--domain={tmp_path / 'domain.pddl'}", f"--problems={tmp_path}", f"--output={tmp_path / 'm.safetensors'}"]
    flags += ["--seeds=2", "--width=8", "--rounds=2", "--max_rounds=0", "--epochs=2", "--iterations=15", "--actors=8"]
    flags += ["--horizon=4", "--updates=8", "--batch_size=16", "--walk=6", "--learning_rate=0.01"]
    expect(call("value_iteration", *flags), 0, "epoch 2: loss", "m-1.safetensors")
    task = gnnattn.load_task(tmp_path / "domain.pddl", tmp_path / "visitall-004-0.pddl")
    best, values = len(gnnattn.solve(gnnattn.load_model(tmp_path / "m-0.safetensors"), task).plan), []
    for seed in (0, 1):
        model = gnnattn.load_model(tmp_path / f"m-{seed}.safetensors")
        values.append(gnnattn.predict(model, [gnnattn.State.from_task(task)]).values[0])
    assert values == pytest.approx([best] * 2, abs=0.7) and values[0] != values[1]
    expect(call("value_iteration", *flags), 2, "m-0.safetensors: this is a model")
    expect(call("value_iteration", *flags, "--actors=0"), 2, "--actors=0: must be at least 1")
