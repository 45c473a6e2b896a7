"""Jumps along relaxed plans, where the way to a goal is long and leads back over the same places."""

import pytest
from planning_cases import task_of

from gnnattn import native
from gnnattn.planning import interpreter
from gnnattn.plans import checking
from gnnattn.search import blank
from gnnattn.search.base import Budget
from gnnattn.search.best_first import OF_RELAXED_PLANS, BestFirst
from gnnattn.search.following import Follower
from gnnattn.search.options import SearchOptions

pytestmark = pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
CORRIDOR = """(define (domain corridor) (:predicates (robot ?x) (at ?k ?x) (holding ?k) (next ?x ?y) (open ?x))
  (:action walk :parameters (?x ?y) :precondition (and (robot ?x) (next ?x ?y) (open ?y))
    :effect (and (robot ?y) (not (robot ?x))))
  (:action unlock :parameters (?k ?x ?y) :precondition (and (robot ?x) (next ?x ?y) (holding ?k)) :effect (open ?y))
  (:action take :parameters (?k ?x) :precondition (and (robot ?x) (at ?k ?x))
    :effect (and (holding ?k) (not (at ?k ?x))))
  (:action drop :parameters (?k ?x) :precondition (and (robot ?x) (holding ?k))
    :effect (and (at ?k ?x) (not (holding ?k)))))"""


def corridor(length, robot, keys, goal):
    """Its last place is locked, and the keys lie at the first."""
    places = [f"x{i}" for i in range(length + 1)]
    init = [f"(robot x{robot})", *(f"(at {key} x0)" for key in keys), *(f"(open {x})" for x in places[:-1])]
    init += [f"(next {x} {y}) (next {y} {x})" for x, y in zip(places, places[1:])]
    body = f"(:objects {' '.join([*keys, *places])}) (:init {' '.join(init)}) (:goal (and {goal}))"
    return task_of(CORRIDOR, f"(define (problem p) (:domain corridor) {body})")


def searched(task, queues):
    search = BestFirst(task, blank.guide(Budget()), SearchOptions(), queues)
    plan = search.run()
    assert interpreter.replay(task.domain, task.problem, checking.steps(task, plan)).valid
    return search


@pytest.mark.parametrize("robot", [5, 30])
def test_one_jump_turns_back_from_a_far_door_to_fetch_its_key(robot):
    search = searched(corridor(100, robot, ["k"], "(robot x100)"), ("lookahead",))
    assert not search.attempts[-1].nodes, "single actions were searched"


def test_repair_does_not_repeat_the_jumps_from_the_start(monkeypatch):
    jumps = []
    achieve_all = Follower.achieve_all

    def noted(self, state, goals, first_action):
        jumps.append((state, *goals))
        return achieve_all(self, state, goals, first_action)

    monkeypatch.setattr(Follower, "achieve_all", noted)
    monkeypatch.setattr("gnnattn.search.policy.dive", lambda *inputs, **options: None)
    searched(corridor(12, 3, ["a", "b", "c"], "(at a x4) (at b x8) (at c x12)"), OF_RELAXED_PLANS)
    assert len(set(jumps)) == len(jumps) >= 3
