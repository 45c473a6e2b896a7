"""Isolated stages on maps where a relaxed plan would walk through the box that it pushes."""

import pytest
from planning_cases import task_of

from gnnattn import native
from gnnattn.planning import interpreter
from gnnattn.plans import checking
from gnnattn.search import blank
from gnnattn.search.base import Budget
from gnnattn.search.best_first import BestFirst
from gnnattn.search.options import SearchOptions

pytestmark = pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
CRATES = """(define (domain crates) (:predicates (robot ?x) (at ?c ?x) (free ?x) (next ?x ?y ?d))
  (:action walk :parameters (?x ?y ?d) :precondition (and (robot ?x) (next ?x ?y ?d) (free ?y))
    :effect (and (robot ?y) (not (robot ?x))))
  (:action push :parameters (?c ?x ?y ?z ?d)
    :precondition (and (robot ?x) (at ?c ?y) (next ?x ?y ?d) (next ?y ?z ?d) (free ?z))
    :effect (and (robot ?y) (at ?c ?z) (free ?y) (not (robot ?x)) (not (at ?c ?y)) (not (free ?z)))))"""
DIRECTIONS = {"north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}
# The crate must go west, and the only way behind it is the long one.
RING = """
    GR.C..
    ##.##.
    ##.##.
    ##....
"""
# At the first turning, the robot cannot get below the crate. At the second it can.
TURNINGS = """
    ###G.....
    ###.###..
    ###.###..
    RC.......
    ###.#....
"""


def crates(picture):
    cells = {(r, c): mark for r, row in enumerate(picture.split()) for c, mark in enumerate(row) if mark != "#"}
    names = {(r, c): f"x{r}-{c}" for r, c in cells}
    place = {mark: names[cell] for cell, mark in cells.items()}
    init = [f"(robot {place['R']}) (at crate {place['C']})"]
    init += [f"(free {names[cell]})" for cell, mark in cells.items() if mark != "C"]
    for r, c in cells:
        for direction, (down, right) in DIRECTIONS.items():
            if (r + down, c + right) in cells:
                init.append(f"(next {names[r, c]} {names[r + down, c + right]} {direction})")
    objects = " ".join(["crate", *DIRECTIONS, *names.values()])
    body = f"(:objects {objects}) (:init {' '.join(init)}) (:goal (at crate {place['G']}))"
    return task_of(CRATES, f"(define (problem p) (:domain crates) {body})")


def stage(task, **options):
    """Its plan, and how many states the search on single actions has expanded."""
    search = BestFirst(task, blank.guide(Budget()), SearchOptions(**options), ("lookahead",), task.required[0][:0])
    plan = search.run()
    steps = checking.steps(task, plan)
    assert interpreter.replay(task.domain, task.problem, steps).valid
    return [task.step(action).predicate for action in plan], len(search.attempts[-1].nodes)


def test_the_robot_walks_round_the_crate_without_any_search():
    assert stage(crates(RING)) == (["walk"] * 11 + ["push"] * 3, 0)


def test_a_push_that_the_robot_cannot_get_behind_is_avoided():
    _, expanded = stage(crates(TURNINGS))
    _, without = stage(crates(TURNINGS), most_avoided=0)
    assert expanded == 0 < without


def test_only_a_threat_can_be_met():
    task = crates(RING)
    relaxation = task.relaxation(1000)
    relaxation.evaluate(task.initial_state)
    relaxation.next_steps(task.initial_state, [0], False, False)
    assert not relaxation.has_threat()
    with pytest.raises(ValueError, match="no threat"):
        relaxation.avoid()
    relaxation.next_steps(task.initial_state, [0], False, True)
    assert relaxation.has_threat()
    assert relaxation.protect(task.initial_state)
    assert relaxation.avoid()
    assert not relaxation.avoid()
