"""The delete relaxation and the search on it, against whole state spaces."""

import collections
import math

import numpy as np
import pytest
from planning_cases import bundled, task_of
from random_tasks import random_task

from gnnattn import native
from gnnattn.planning import space, strips
from gnnattn.planning.limits import OverLimit
from gnnattn.planning.task import Task
from gnnattn.plans import checking
from gnnattn.search.base import Advice, Budget, Guide, Stopped
from gnnattn.search.table import SEARCHES

pytestmark = pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
TRUCKS = """(define (domain trucks) (:predicates (at ?x ?y) (in ?p ?t) (road ?x ?y) (truck ?t) (parcel ?p))
  (:action drive :parameters (?t ?x ?y) :precondition (and (truck ?t) (at ?t ?x) (road ?x ?y))
    :effect (and (at ?t ?y) (not (at ?t ?x))))
  (:action load :parameters (?p ?t ?x) :precondition (and (parcel ?p) (truck ?t) (at ?t ?x) (at ?p ?x))
    :effect (and (in ?p ?t) (not (at ?p ?x))))
  (:action unload :parameters (?p ?t ?x) :precondition (and (in ?p ?t) (at ?t ?x))
    :effect (and (at ?p ?x) (not (in ?p ?t)))))"""


def trucks(init, goal):
    roads = " ".join(f"(road c{i} c{i + 1}) (road c{i + 1} c{i})" for i in range(6))
    objects = "t u p " + " ".join(f"c{i}" for i in range(7))
    text = f"(:objects {objects}) (:init (truck t) (truck u) (parcel p) {roads} {init}) (:goal (and {goal}))"
    return task_of(TRUCKS, f"(define (problem p) (:domain trucks) {text})")


def indifferent(**limits):
    return Guide(None, lambda state, actions, arrival: Advice(0.0, -np.inf, np.zeros(len(actions))), Budget(**limits))


def first_steps(task):
    relaxation = task.relaxation(1000)
    length = relaxation.evaluate(task.initial_state)
    actions, _ = relaxation.first_steps(task.initial_state, np.flatnonzero(relaxation.costs()))
    return length, [str(task.step(action)) for action in actions]


def test_a_relaxed_plan_fetches_the_parcel_before_it_drives_to_the_far_goal():
    assert first_steps(trucks("(at t c1) (at p c0)", "(at p c6)")) == (1 + 1 + 5 + 1, ["(drive t c1 c0)"])


def test_a_goal_that_holds_is_left_alone_where_there_is_another_way():
    task = trucks("(at t c1) (at u c4) (at p c0)", "(at t c1) (at p c2)")
    assert first_steps(task) == (4 + 1 + 1, ["(drive u c4 c3)"])


def test_a_relaxation_that_is_too_large_or_too_slow_is_not_made():
    task = bundled("blocks", 6)
    assert task.relaxation(20) is None
    with pytest.raises(OverLimit):
        task.relaxation(1000, deadline=0)
    with pytest.raises(IndexError, match="no such goal"):
        task.relaxation(1000).first_steps(task.initial_state, [99])


@pytest.mark.parametrize("options", [{}, {"always_fresh": 0, "operators_per_goal": 1}], ids=["small", "as_if_large"])
def test_it_is_sound_and_complete_on_random_tasks(options):
    seen = set()
    for domain, problem, _ in map(random_task, range(300)):
        if not (strips.is_strips(domain) and (task := Task(domain, problem)).static_goal_holds):
            continue
        whole, relaxation = space.expand(task, max_states=10**6), task.relaxation(10**6)
        distances = whole.own_distances()
        for state, distance in zip(whole.states.tolist()[:50], distances):
            quick = relaxation.evaluate(state, goals_only=True), relaxation.costs().tolist()
            value = relaxation.evaluate(state)
            assert quick == (value, relaxation.costs().tolist())
            assert value < math.inf or distance == math.inf
            assert task.goal_choice or (value == 0) == task.is_goal(state)
            steps = relaxation.first_steps(state, np.arange(len(relaxation.costs())))[0]
            assert set(steps) <= set(task.actions(state))
            assert len(steps) or value in (0, math.inf)
        if task.goal_choice:
            continue
        seen.add(solvable := distances[whole.position[task.initial_state]] < math.inf)
        if solvable:
            assert checking.is_valid(task, SEARCHES["lookahead"](task, indifferent(), **options))
        else:
            with pytest.raises(Stopped, match="unsolvable"):
                SEARCHES["lookahead"](task, indifferent(), **options)
    assert seen == {True, False}


def additive_costs(operators, true, goals):
    """By Bellman and Ford. An operator that undoes a goal costs 30 more."""
    costs = collections.defaultdict(lambda: math.inf, dict.fromkeys(true, 0))
    for _ in operators:
        for needs, adds, deletes in operators:
            cost = 1 + sum(costs[atom] for atom in needs) + 30 * bool(deletes & true & goals)
            for atom in adds:
                costs[atom] = min(costs[atom], cost)
    return sorted(costs[atom] for atom in goals)


@pytest.mark.parametrize("seed", range(20))
def test_the_goals_costs_are_the_additive_ones(seed):
    rng = np.random.default_rng(seed)
    atoms = [f"(p{i})" for i in range(25)]
    operators = []
    schemas = []
    for number in range(60):
        drawn = rng.permutation(atoms).tolist()
        needs, adds, deletes = set(drawn[: rng.integers(4)]), set(drawn[4 : 5 + rng.integers(2)]), {drawn[-1]}
        operators.append((needs, adds, deletes))
        effect = f"(and {' '.join(sorted(adds))} (not {drawn[-1]}))"
        schemas.append(f"(:action a{number} :precondition (and {' '.join(sorted(needs))}) :effect {effect})")
    goals = sorted({min(adds) for _, adds, _ in operators[:8]})
    task = task_of(
        f"(define (domain d) (:predicates {' '.join(atoms)}) {' '.join(schemas)})",
        f"(define (problem p) (:domain d) (:init) (:goal (and {' '.join(goals)})))",
    )
    relaxation = task.relaxation(1000)
    state = task.initial_state
    for _ in range(10):
        true = {str(atom) for atom in task.named_atoms(task.atoms(state))}
        relaxation.evaluate(state)
        found = sorted(math.inf if cost > 1e8 else cost for cost in relaxation.costs())
        assert found == additive_costs(operators, true, set(goals))
        state = task.apply(state, rng.choice(task.actions(state)))


def test_a_task_without_dead_ends_takes_about_one_evaluation_a_step():
    task, guide = bundled("gripper", 40), indifferent()
    plan = SEARCHES["lookahead"](task, guide)
    assert checking.is_valid(task, plan) and guide.budget.evaluations <= 1.5 * len(plan)


def test_a_state_that_takes_a_forgotten_one_s_number_is_read_afresh():
    task = bundled("blocks", 5)
    relaxation = task.relaxation(10**4)
    numbers, values = set(), []
    for action in task.actions(task.initial_state).tolist():
        with task.scratch():
            state = task.apply(task.initial_state, action)
            numbers.add(state)
            values.append((relaxation.evaluate(state), relaxation.costs().tolist()))
            fresh = task.relaxation(10**4)
            assert values[-1] == (fresh.evaluate(state), fresh.costs().tolist())
    assert len(numbers) == 1
    assert values[0] != values[-1]
