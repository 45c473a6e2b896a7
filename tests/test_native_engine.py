"""The compiled successor generator: against the interpreter, and at its boundary."""

import collections
import contextlib
import signal
import time

import numpy as np
import pytest
from planning_cases import bundled, task_of

from gnnattn import native
from gnnattn.planning import lifted, space
from gnnattn.planning.limits import Limits, OverLimit

compiled = native.load("_engine")
pytestmark = pytest.mark.skipif(not compiled, reason=native.MISSING)


@pytest.mark.parametrize("family, size", [("blocks", 4), ("gripper", 3), ("elevator", 3), ("tools", 3), ("roads", 4)])
def test_both_generators_give_the_same_tables_in_the_same_order(family, size, monkeypatch):
    def tables(task):
        whole = space.expand(task, max_states=10_000)
        kept = [task.action_rows(task.actions(state, prune=True)) for state in whole.states.tolist()]
        return [*task.atoms_of(whole.states), whole.parents.indices, whole.costs, whole.own_distances(), *kept]

    ours = bundled(family, size)
    found = tables(ours)
    monkeypatch.setenv("GNNATTN_NO_NATIVE", "1")
    theirs = bundled(family, size)
    assert isinstance(ours.engine, compiled.Lifted) and not isinstance(theirs.engine, compiled.Lifted)
    np.testing.assert_equal(found, tables(theirs))


@pytest.mark.parametrize("number", [-1, 10**6, 2**32, 2**62])
def test_a_number_that_the_task_did_not_give_is_refused(number):
    task = bundled("blocks", 3)
    action = int(task.actions(task.initial_state)[0])
    for call in (
        lambda: task.actions(number),
        lambda: task.atoms(number),
        lambda: task.is_goal(number),
        lambda: task.successor(number, action),
        lambda: task.successor(task.initial_state, number),
        lambda: task.cost(number),
        lambda: task.action_rows([number]),
        lambda: task.engine.action_of(number, [0]),
        lambda: task.engine.action_of(0, [number]),
    ):
        with pytest.raises(IndexError, match="no such"):
            call()


def test_a_damaged_description_is_refused_or_runs_within_bounds():
    task, rng, outcomes = bundled("roads", 4), np.random.default_rng(0), collections.Counter()
    for _ in range(400):
        static, init = task.instance.static, task.atoms(task.initial_state).copy()
        given = lifted.Translator(task.domain, task.problem, frozenset()).program(static, init)
        conditions = [schema.precondition for schema in given.schemas]
        lists = [literal.terms for own in conditions for case in own.cases for literal in case.literals]
        lists += [literal.terms for s in given.schemas for effect in s.effects for literal in effect.literals]
        lists += [table.reshape(-1) for table in (given.statics, given.init, given.terms)]
        lists += [objects for own in conditions for objects in own.parameters]
        victim = lists[rng.choice(np.flatnonzero(list(map(len, lists))))]
        victim[rng.integers(len(victim))] = int(rng.choice([-(2**31), -9, -1, 0, 1, 2, 7, 2**31 - 1]))
        try:
            engine = compiled.Lifted(given)
        except (IndexError, ValueError):
            outcomes["refused"] += 1
            continue
        with contextlib.suppress(OverLimit):
            engine.expand(engine.initial_state, Limits(max_states=200))
        outcomes["ran"] += 1
    assert min(outcomes["refused"], outcomes["ran"]) > 20


@pytest.mark.parametrize(
    "offsets, targets, costs, sources",
    [([0, 2], [0], [1], [0]), ([0, 1], [1], [1], [0]), ([0, 1], [0], [-1], [0]), ([0, 1], [0], [1], [1]), ([],) * 4],
)
def test_dijkstra_refuses_what_is_no_graph(offsets, targets, costs, sources):
    with pytest.raises((IndexError, ValueError)):
        compiled.dijkstra(offsets, targets, costs, sources)


@pytest.mark.parametrize("without", ["", "1"])
def test_actions_that_all_do_the_same_count_towards_the_cap(without, monkeypatch):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without)
    domain = """(define (domain d) (:predicates (done) (banned ?x ?y ?z))
        (:action a :parameters (?x ?y ?z) :precondition (not (banned ?x ?y ?z)) :effect (done)))"""
    task = task_of(domain, "(define (problem p) (:domain d) (:objects a b c d e f g h i j) (:init) (:goal (done)))")
    assert len(space.expand(task, max_states=2, max_transitions=20).states) == 2
    with pytest.raises(OverLimit, match="more than 19 transitions"):
        space.expand(task, max_states=2, max_transitions=19)


@pytest.fixture
def endless():
    """Its one schema has 60⁸ bindings, and none applies."""
    names = " ".join(f"?x{i}" for i in range(8))
    domain = f"""(define (domain d) (:predicates (p ?x) (q {names})) (:action a :parameters ({names})
        :precondition (not (p ?x7)) :effect (and (q {names}) (not (p ?x0)))))"""
    objects = [f"o{i}" for i in range(60)]
    init = " ".join(f"(p {name})" for name in objects)
    return task_of(
        domain, f"(define (problem p) (:domain d) (:objects {' '.join(objects)}) (:init {init}) (:goal (not (p o0))))"
    )


def test_a_deadline_ends_a_join(endless):
    with pytest.raises(OverLimit) as over:
        endless.actions(endless.initial_state, deadline=time.monotonic() + 0.05)
    assert over.value.status == "time_limit"


def test_a_signal_ends_a_join(endless):
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            endless.actions(endless.initial_state)
    finally:
        signal.signal(signal.SIGALRM, usual)
