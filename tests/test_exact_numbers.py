"""Verdicts are those of exact arithmetic: in the checker, both engines, the relaxation, pruning and the search.

For a longer run: GNNATTN_RANDOM_TASKS=10000 pytest tests/test_exact_numbers.py
"""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from exact_tasks import ExactTask
from numeric_cases import tiny
from planning_cases import task_of
from test_differential import COUNT, NETWORK, run_block

import gnnattn
from gnnattn import pddl
from gnnattn.models import packing
from gnnattn.pddl import Atom, rationals
from gnnattn.planning import interpreter, space
from gnnattn.planning.limits import OverLimit
from gnnattn.plans import checking

BLOCK = 100


@pytest.fixture(params=["compiled", "interpreted"])
def engine(request, monkeypatch):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", "1" * (request.param == "interpreted"))


def solved(task, **options):
    signature, rng = gnnattn.Signature.from_domain(task.domain, [task.problem]), np.random.default_rng(0)
    shapes = packing.packing(NETWORK, signature).shapes  # `Model.initial` would trace the network to find them.
    params = {name: 0.3 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return gnnattn.solve(gnnattn.Model(NETWORK, signature, params), task, **options)


def atoms(plan):
    return [Atom(name, tuple(args)) for name, *args in (step[1:-1].split() for step in plan)]


def compare_states(task, oracle):
    """Returns the task's number for each of the oracle's states."""
    numbers = {oracle.initial: task.initial_state}
    for state, edges in oracle.edges.items():
        number = numbers[state]
        values = oracle.start | {(term.predicate, *term.args): x for term, x in task.numbers.values(number).items()}
        assert oracle.state(values) == state
        assert task.is_goal(number) == oracle.is_goal(state)
        actions = {str(task.step(action)): action for action in task.actions(number).tolist()}
        assert actions.keys() == edges.keys()
        for name, (after, cost) in edges.items():
            successor = task.apply(number, actions[name])
            assert numbers.setdefault(after, successor) == successor
            assert task.signed_costs([actions[name]], number).tolist() == [rationals.to_float(cost)]
    assert len(set(numbers.values())) == len(numbers)
    return numbers


def compare_proofs(task, oracle, numbers, seen):
    """Neither the relaxation nor pruning loses a plan."""
    relaxation = task.relaxation(1000)
    for state, number in numbers.items():
        if relaxation and relaxation.evaluate(number) == math.inf:
            assert oracle.least_cost(state) is None
            seen["proven dead ends"] += 1
        kept = [str(task.step(action)) for action in task.actions(number, prune=True)]
        if len(kept) < len(oracle.edges[state]):
            outcomes = {name: (cost, oracle.least_cost(after)) for name, (after, cost) in oracle.edges[state].items()}
            assert {outcomes[name] for name in kept} == set(outcomes.values())
            seen["pruned states"] += 1


def compare_checker(task, oracle, rng, seen):
    for _ in range(4):
        plan = [f"({rng.choice(list(oracle.actions))} o{rng.randrange(2)})" for _ in range(rng.randrange(4))]
        replay, cost = interpreter.replay(task.domain, task.problem, atoms(plan)), oracle.follow(plan)
        assert replay.valid == (cost is not None)
        assert cost is None or replay.cost == rationals.to_float(cost)
        seen["valid plans" if replay.valid else "invalid plans"] += 1


def compare(seed, seen):
    oracle = ExactTask(seed)
    task = task_of(*oracle.texts())
    numbers = compare_states(task, oracle)
    compare_proofs(task, oracle, numbers, seen)
    compare_checker(task, oracle, random.Random(seed), seen)
    if seed % 10 == 0:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GNNATTN_NO_NATIVE", "1")
            compare_states(task_of(*oracle.texts()), oracle)
    solution, least = solved(task, improvement=0), oracle.least_cost(oracle.initial)
    assert solution.status == ("unsolvable" if least is None else "solved")
    if solution.solved:
        assert solution.cost == rationals.to_float(oracle.follow(solution.plan))
        seen["optimal plans"] += solution.cost == pytest.approx(rationals.to_float(least))
    seen[solution.status] += 1
    seen["long numbers"] += any(rationals.bit_length(x) > 64 for state in numbers for x in state)


@pytest.mark.parametrize("first", range(0, COUNT, BLOCK))
def test_random_tasks_agree_with_an_oracle_in_fractions(first):
    seen = run_block(compare, range(first, first + BLOCK))
    print(seen)
    assert seen["optimal plans"] >= 0.9 * seen["solved"]
    assert first or len(+seen) >= 7, seen  # The tasks do try what is counted.


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    "start, precondition, effect, goal, steps",
    [
        ("0", "(< v 1)", "(increase v (/ 1 3))", "(= v 1)", 3),
        ("10", "(> v 0)", "(decrease v (/ 10 3))", "(< v 0)", None),
        ("2000000", "(> v 1999900)", "(decrease v 19.99)", "(= v 1999940.03)", 3),
        ("0", "(< v 1e-8)", "(increase v 0.0000000004)", "(> v 0.000000001)", 3),
        ("1e30", "(< v (+ 1e30 5))", "(increase v 1)", "(= v (+ 1e30 4))", 4),
        ("1", "(< v (* 1e90 1e90 1e90 1e90))", "(scale-up v 1e90)", "(> v (* 1e90 1e90 1e90))", 4),
        ("(/ 1 3)", "(> v 1e-400)", "(scale-down v 1e60)", "(<= v 0)", None),
        ("0", "(< v 1)", "(increase v (* (- (+ 0.1 0.2) 0.3) v))", "(> v 0)", None),
        ("0", "(< v 1e-16)", "(increase v (- 0.30000000000000001 0.3))", "(> v 0)", 1),
    ],
)
def test_the_search_and_the_checker_count_exactly(start, precondition, effect, goal, steps):
    domain = f"(define (domain d) (:functions (v)) (:action a :precondition {precondition} :effect {effect}))"
    task = task_of(domain, f"(define (problem p) (:init (= (v) {start})) (:goal {goal}))")
    valid = [n for n in range(12) if interpreter.replay(task.domain, task.problem, [Atom("a")] * n).valid]
    assert min(valid, default=None) == steps
    if task.can_relax:  # The network is slow without the compiled back end.
        solution = solved(task)
        assert (solution.status, solution.plan) == (("solved", ("(a)",) * steps) if steps else ("unsolvable", None))
    else:
        (action,) = task.actions(task.initial_state)
        assert [n for n in range(12) if task.is_goal(task.follow(task.initial_state, [action] * n)[1])][:1] == valid[:1]


@pytest.mark.usefixtures("engine")
def test_a_long_chain_of_scalings_comes_back_to_the_same_state():
    task = gnnattn.Task(
        *tiny(effect="(scale-up x 1.07)", goal="(> x 0)", more="(:action b :effect (scale-down x 1.07))")
    )
    up, down = sorted(task.actions(task.initial_state), key=task.step)
    top = task.follow(task.initial_state, [up] * 1000)[1]
    assert task.numbers.values(top) == {Atom("x"): 2 * Fraction(107, 100) ** 1000}
    assert task.follow(top, [down] * 1000)[1] == task.initial_state


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("function", ["fixed", "changing"])
def test_objects_are_no_twins_if_their_values_differ_by_less_than_floats_can_tell(function):
    domain = f"""(define (domain d) (:functions (fixed ?o) (changing ?o))
        (:action a :parameters (?o) :precondition (> ({function} ?o) 0) :effect (increase (changing ?o) 1)))"""
    for other, count in (("100000000000000000001", 2), ("1e20", 1)):
        values = {"fixed": ("1", "1"), "changing": ("1", "1"), function: ("1e20", other)}
        init = " ".join(f"(= ({name} p) {p}) (= ({name} q) {q})" for name, (p, q) in values.items())
        task = task_of(domain, f"(define (problem p) (:objects p q) (:init {init}) (:goal (and)))")
        assert len(task.actions(task.initial_state, prune=True)) == count


@pytest.mark.usefixtures("engine")
def test_numbers_too_long_to_keep_prove_nothing():
    task = gnnattn.Task(*tiny(effect="(scale-up x x)", goal="(= x 5)"))
    with pytest.raises(OverLimit, match="more than 32,768 bits"):
        space.expand(task, max_states=1000)
    with pytest.raises(gnnattn.InputError, match=r"^p: \(a\) would give \(x\) a value of more than"):
        interpreter.replay(task.domain, task.problem, [Atom("a")] * 30)
    if task.can_relax:
        solution = solved(task)
        assert solution.status == "stuck" and "more than 32,768 bits" in solution.detail


def test_floats_that_a_program_gives_stand_for_their_decimals():
    task = gnnattn.Task(*tiny("(< z 1)", "(increase z 0.1)"))
    task = task.with_goal(task.required[0], numeric_goal=[pddl.Comparison("=", Atom("z"), 0.3)])
    (action,) = task.actions(task.initial_state)
    assert checking.is_valid(task, [action] * 3) and task.is_goal(task.follow(task.initial_state, [action] * 3)[1])


def test_a_message_has_the_exact_values():
    flaw = interpreter.replay(*tiny(effect="(scale-down x 3) (scale-up y 1e90)", goal="(> x y)"), [Atom("a")]).flaw
    assert str(flaw).endswith("where (x) is 2/3, (y) is about 3e+90")


@pytest.mark.usefixtures("engine")
def test_long_numbers_outlast_the_states_that_are_forgotten():
    task = gnnattn.Task(*tiny(effect="(scale-up x 1e30)", goal="(= x (* 2 1e60 1e60))"))
    (action,) = task.actions(task.initial_state)
    kept = task.follow(task.initial_state, [action] * 2)[1]
    for steps in (5, 1):
        with task.scratch():
            end = task.follow(kept, [action] * steps)[1]
            assert task.numbers.values(end) == {Atom("x"): 2 * 10 ** (60 + 30 * steps)}
    assert task.numbers.values(kept) == {Atom("x"): 2 * 10**60}
    assert task.follow(task.initial_state, [action] * 2)[1] == kept
    assert task.is_goal(task.follow(kept, [action] * 2)[1])
