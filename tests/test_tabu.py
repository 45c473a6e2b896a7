"""Dives whose policy goes in circles through states that are all new."""

import numpy as np
import pytest
from planning_cases import task_of

from gnnattn import SEARCHES
from gnnattn.search import policy, relaxed
from gnnattn.search.base import Advice, Guide
from gnnattn.search.best_first import QUEUES, BestFirst
from gnnattn.search.frontier import Found, Frontier
from gnnattn.search.options import SearchOptions
from gnnattn.search.stages import Stages


def roundabout(fuel):
    domain = """(define (domain d) (:predicates (near) (far) (out)) (:functions (fuel))
      (:action away :precondition (and (near) (>= (fuel) 1)) :effect (and (far) (not (near)) (decrease (fuel) 1)))
      (:action back :precondition (far) :effect (and (near) (not (far))))
      (:action leave :precondition (near) :effect (out)))"""
    return task_of(domain, f"(define (problem p) (:domain d) (:init (near) (= (fuel) {fuel})) (:goal (out)))")


def scoring(task, **scores):
    """A guide whose V falls at every evaluation, so that no dive ends for want of progress."""
    values = iter(range(10**6, 0, -1))

    def advise(state, actions, arrival):
        own = [scores.get(task.step(action).predicate, 0.0) for action in actions]
        return Advice(float(next(values)), -np.inf, np.array(own))

    return Guide(None, advise)


@pytest.mark.parametrize(("repetition", "laps"), [(1, 3), (2, 2), (0, 20)])
def test_a_circle_is_left_once_its_penalties_pass_the_gap(repetition, laps):
    task = roundabout(20)
    frontier = Frontier(task, scoring(task, away=2.5))
    with pytest.raises(Found) as found:
        policy.dive(frontier, frontier.visit(task.initial_state), 100, SearchOptions(repetition=repetition))
    assert len(found.value.plan) == 2 * laps + 1


def test_only_the_first_turn_of_the_first_dive_has_no_penalties():
    task = roundabout(1000)
    frontier = Frontier(task, scoring(task, away=2.5))
    turns = policy.first_dive(frontier, 10, SearchOptions())
    next(turns)
    start, first_lap, repeats = 1, 2, 11
    assert len(frontier.nodes) == start + first_lap + repeats
    with pytest.raises(Found):
        next(turns)


def test_the_policy_alone_has_no_penalties():
    task = roundabout(20)
    assert len(SEARCHES["rollout"](task, scoring(task, away=2.5))) == 2 * 20 + 1


def test_a_dive_ends_after_so_many_repeats_however_sure_the_policy_is():
    task = roundabout(1000)
    frontier = Frontier(task, scoring(task, away=1e6))
    assert policy.dive(frontier, frontier.visit(task.initial_state), 10, SearchOptions())
    start, first_lap, repeats = 1, 2, 11
    assert len(frontier.nodes) == start + first_lap + repeats


def test_a_goal_that_is_reached_lifts_the_penalties():
    domain = """(define (domain d) (:predicates (ready) (done ?x) (tired))
      (:action prepare :precondition (not (ready)) :effect (ready))
      (:action rest :precondition (not (ready)) :effect (tired))
      (:action work :parameters (?x) :precondition (and (ready) (not (done ?x))) :effect (and (done ?x) (not (ready)))))
    """
    task = task_of(domain, "(define (problem p) (:domain d) (:objects a b c) (:goal (and (done a) (done b) (done c))))")
    frontier = Frontier(task, scoring(task, prepare=0.5))
    with pytest.raises(Found) as found:
        policy.dive(frontier, frontier.visit(task.initial_state), 100, SearchOptions())
    assert len(found.value.plan) == 6


def test_an_action_on_numbers_alone_is_repeated_freely():
    domain = """(define (domain d) (:functions (x))
      (:action up :effect (increase (x) 1)) (:action down :effect (decrease (x) 7)))"""
    task = task_of(domain, "(define (problem p) (:domain d) (:init (= (x) 0)) (:goal (>= (x) 100)))")
    guide = scoring(task, up=0.5)
    assert len(SEARCHES["best_first"](task, guide)) == guide.budget.evaluations == 100


def test_relaxed_plans_have_the_first_turns_after_a_dive_that_fails(monkeypatch):
    turns = []

    def expand(queue, frontier=None):
        turns.append("serial" if isinstance(queue, Stages) and not queue._isolate else "relaxed")
        (frontier or queue._frontier).other_effort += 1
        return True

    monkeypatch.setattr(Stages, "expand", expand)
    monkeypatch.setattr(relaxed.Lookahead, "expand", expand)
    task = roundabout(1000)
    assert not BestFirst(task, scoring(task, away=1e6), SearchOptions(most_rebuilds=0), QUEUES).within(60)
    assert len(turns) > 20 and set(turns) == {"relaxed"}
