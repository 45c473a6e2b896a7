"""Actions that no plan needs, against whole state spaces."""

import collections
import math

import numpy as np
import pytest
from planning_cases import task_of
from random_tasks import random_task

from gnnattn import SEARCHES
from gnnattn.planning import relevance
from gnnattn.planning.task import Task
from gnnattn.search.base import Advice, Guide

CAMERA = """(define (domain camera) (:predicates (facing ?x) (shot ?x) (film)) (:functions (memory) (size ?x))
  (:action turn :parameters (?x ?y) :precondition (facing ?x) :effect (and (facing ?y) (not (facing ?x))))
  (:action shoot :parameters (?x) :precondition (and (facing ?x) (>= (memory) (size ?x)))
    :effect (and (shot ?x) (not (film)) (decrease (memory) (size ?x))))
  {more})"""


def camera(more="", size=1, goal="", metric=""):
    init = f"(facing a) (film) (= (memory) 50) (= (size a) {size}) (= (size b) 1)"
    body = f"(:objects a b) (:init {init}) (:goal (and (shot b) {goal})) {metric}"
    return task_of(CAMERA.format(more=more), f"(define (problem p) (:domain camera) {body})")


def final(task):
    return {task.domain.schemas[number].name for number in relevance.final_schemas(task)}


@pytest.mark.parametrize(
    "changes",
    [
        {"more": "(:action send :parameters (?x) :precondition (shot ?x) :effect (film))"},
        {"more": "(:action load :precondition (not (film)) :effect (film))"},
        {"more": "(:action wipe :precondition (< (memory) 9) :effect (film))"},
        {"more": "(:action flip :effect (assign (memory) (- 50 (memory))))"},
        {"more": "(:action load :parameters (?x) :effect (when (shot ?x) (film)))"},
        {"size": -1},
        {"goal": "(not (film))"},
        {"goal": "(= (memory) 40)"},
        {"metric": "(:metric minimize (memory))"},
    ],
    ids=str,
)
def test_a_schema_is_not_final_if_any_of_its_effects_could_help(changes):
    assert final(camera()) == {"shoot"}
    assert "shoot" not in final(camera(**changes))


@pytest.mark.parametrize("relevant_only, least, most", [(True, 2, 2), (False, 30, math.inf)])
def test_a_dive_takes_no_picture_that_nobody_wants(relevant_only, least, most):
    task = camera()

    def advise(state, actions, arrival):
        return Advice(1.0, -np.inf, np.array([100.0 * (task.step(action).predicate == "shoot") for action in actions]))

    guide = Guide(None, advise)
    SEARCHES["best_first"](task, guide, relevant_only=relevant_only)
    assert least <= guide.budget.evaluations <= most


def fewest_steps(task, is_left_out):
    steps = {task.initial_state: 0}
    waiting = [task.initial_state]
    for state in waiting:
        if task.is_goal(state):
            return steps[state]
        for action in task.actions(state).tolist():
            successor = task.apply(state, action)
            if not is_left_out(state, action) and successor not in steps:
                steps[successor] = steps[state] + 1
                waiting.append(successor)
    return math.inf


def test_no_shortest_plan_is_lost_on_random_tasks():
    seen = collections.Counter()
    for domain, problem, _ in map(random_task, range(0, 1200, 2)):
        task = Task(domain, problem)
        if task.static_goal_holds and final(task):
            steps = fewest_steps(task, lambda state, action: False)
            assert fewest_steps(task, relevance.Relevance(task).is_needless) == steps
            seen[0 < steps < math.inf] += 1
    assert seen[True] >= 10
