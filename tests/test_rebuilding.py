"""The queue `rebuild`, on tasks where a wasteful path leaves too little fuel for the last goal."""

import numpy as np
import pytest
from planning_cases import task_of

from gnnattn import SEARCHES
from gnnattn.plans import checking
from gnnattn.search.base import Advice, Budget, Guide, Stopped

DOMAIN = """(define (domain jobs) (:predicates (done ?j) (ready ?j) (idle ?j))
  (:functions (fuel))
  (:action waste :parameters (?j) :precondition (and (idle ?j) (>= (fuel) 1))
    :effect (and (not (idle ?j)) (ready ?j) (decrease (fuel) 1)))
  (:action work :parameters (?j) :precondition (and (not (done ?j)) (>= (fuel) 1))
    :effect (and (done ?j) (decrease (fuel) 1))))"""


def jobs(count, idle):
    names = [f"j{i}" for i in range(count)]
    init = " ".join(f"(idle {name})" for name in names[:idle])
    goal = " ".join(f"(done {name})" for name in names)
    body = f"(:objects {' '.join(names)}) (:init (= (fuel) {count}) {init}) (:goal (and {goal}))"
    return task_of(DOMAIN, f"(define (problem p) (:domain jobs) {body})")


def wasteful(task):
    """It wastes what it can until the first job is done, and then works."""

    def advise(state, actions, arrival):
        wanted = "waste" if task.open_goals(state).all() else "work"
        return Advice(1.0, -np.inf, np.array([50.0 * (task.step(action).predicate == wanted) for action in actions]))

    return Guide(None, advise, Budget(max_evaluations=60))


def test_what_needless_steps_used_up_goes_to_the_open_goals():
    task = jobs(30, idle=10)
    options = {"queues": ("value", "rebuild"), "relevant_only": False}
    plan = SEARCHES["auto"](task, wasteful(task), **options)
    assert checking.is_valid(task, plan) and len(plan) == 30
    with pytest.raises(Stopped, match="evaluation_limit"):
        SEARCHES["auto"](task, wasteful(task), most_rebuilds=0, **options)
