"""Action elimination and substitution, against replaying whole plans in a slow interpreter."""

import contextlib

import numpy as np
import pytest
from planning_cases import Oracle, bundled, lamps, tanks, task_of, tolls, walk
from test_numeric_search import named

from gnnattn.plans import checking, neighbourhood, shortening, substitution, trials

SIZES = {"blocks": 3, "gripper": 3, "elevator": 2, "visitall": 6}
DESKS = """(define (domain desks) (:predicates (at ?r ?x) (seen ?r ?x))
  (:action go :parameters (?r ?x ?y) :precondition (at ?r ?x) :effect (and (not (at ?r ?x)) (at ?r ?y)))
  (:action look :parameters (?r ?x) :precondition (at ?r ?x) :effect (seen ?r ?x)))"""


def wandering(family, seed=1):
    task = bundled(family, SIZES[family])
    states, actions = walk(task, np.random.default_rng(seed), 3000)
    return task, actions[: next(i for i, state in enumerate(states) if task.is_goal(state))]


def replayed(oracle, task, steps):
    """Those of the steps, a dict, that apply in their turn; or None if they miss the goal."""
    state, kept = oracle.initial, {}
    for place, step in steps.items():
        if step in oracle.edges[state]:
            state, kept[place] = oracle.edges[state][step], step
    return kept if set(task.problem.goal) <= state else None


def written(task, tmp_path, steps):
    (tmp_path / "plan").write_text("\n".join(steps))
    return checking.read(task, tmp_path / "plan")


@pytest.mark.parametrize("family", SIZES)
def test_shortening_is_greedy_action_elimination(family):
    task, plan = wandering(family)
    oracle, steps = Oracle(task), dict(enumerate(map(task.step, plan)))
    for place in range(len(plan)):
        steps = replayed(oracle, task, {i: step for i, step in steps.items() if i != place}) or steps
    short = checking.eliminate_actions(task, plan)
    assert [task.step(action) for action in short] == list(steps.values())
    assert len(short) < len(plan)
    assert checking.is_valid(task, short)
    assert checking.checked(task, short[1:]).status == checking.checked(task, short[:-1]).status == "invalid_plan"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", SIZES)
def test_a_trial_drops_what_a_replay_would_whatever_was_accepted_before(family, seed):
    task, plan = wandering(family, seed)
    oracle, steps, rng = Oracle(task), dict(enumerate(map(task.step, plan))), np.random.default_rng(seed)
    run, state, dropped = trials.Execution(task, checking.operators(task, plan)), task.initial_state, 0
    for place in run:
        actions, working = task.actions(state).tolist(), []
        for action, operator in zip(actions, checking.operators(task, actions)):
            trial, kept = run.instead(operator.effects), replayed(oracle, task, {**steps, place: task.step(action)})
            assert (trial and trial.dropped) == (kept and sorted(steps.keys() - kept.keys()))
            if trial:
                working.append((action, trial, kept))
        action, trial, steps = working[rng.integers(len(working))]
        run.accept(trial)
        state, dropped = task.apply(state, action), dropped + len(trial.dropped)
    assert task.is_goal(state)
    assert dropped == len(plan) - len(steps) > 0


@pytest.mark.parametrize("without_native", ["", "1"])
def test_a_detour_is_cut_short_across_any_number_of_other_steps(without_native, monkeypatch, tmp_path):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without_native)
    goal = "(seen a x1) " + " ".join(f"(seen b x{i})" for i in range(1, 9))
    objects = " ".join(f"x{i}" for i in range(9))
    text = f"(:objects a b {objects}) (:init (at a x0) (at b x0)) (:goal (and {goal}))"
    task = task_of(DESKS, f"(define (problem p) (:domain desks) {text})")
    between = [step for i in range(1, 9) for step in (f"(go b x{i - 1} x{i})", f"(look b x{i})")]
    plan = written(task, tmp_path, ["(go a x0 x5)", *between, "(go a x5 x1)", "(look a x1)"])
    assert checking.eliminate_actions(task, plan) == plan
    short = shortening.shorten(task, plan, transitions=0)
    assert [str(task.step(action)) for action in short] == ["(go a x0 x1)", *between, "(look a x1)"]
    assert substitution.substituted(task, plan, 1.0, deadline=0.0) == plan


def test_free_steps_make_no_cycle_among_the_cheapest_paths_however_dear_the_rest():
    task = tolls({("start", "side"): 0, ("side", "start"): 0, ("start", "end"): 10**6})
    (direct,) = (action for action in task.actions(task.initial_state).tolist() if task.cost(action))
    graph = neighbourhood.around(task, [[direct]], 100)
    chosen = graph.actions[graph.on_shortest_paths(1e-6)].tolist()
    assert {str(task.step(action)) for action in chosen} == {"(go start end)", "(go side start)"}


@pytest.mark.parametrize("without_native", ["", "1"])
@pytest.mark.parametrize("make", [lambda: bundled("blocks", 6), lamps, lambda: tanks(6)])
def test_states_that_are_forgotten_leave_the_others_as_they_were(make, without_native, monkeypatch):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without_native)
    task, other = make(), make()
    for seed in range(5):
        with task.scratch():
            walk(task, np.random.default_rng(100 + seed), 200)
        states, _ = walk(task, np.random.default_rng(seed), 20)
        expected, _ = walk(other, np.random.default_rng(seed), 20)
        assert states == expected and task.engine.num_states() == other.engine.num_states()
        for state in states:
            assert set(task.named_atoms(task.atoms(state))) == set(other.named_atoms(other.atoms(state)))
            assert task.numbers.values(state) == other.numbers.values(state)


@pytest.mark.parametrize("without_native", ["", "1"])
def test_shortening_holds_no_more_states_than_the_plan_and_its_neighbourhood_have(without_native, monkeypatch):
    """The first state has one action, and the next ones up to forty."""
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without_native)
    task, held = tanks(40), []
    _, plan = walk(task, np.random.default_rng(0), 41)
    scratch = task.scratch

    @contextlib.contextmanager
    def watched():
        with scratch():
            yield
            held.append(task.engine.num_states())

    monkeypatch.setattr(task, "scratch", watched)
    assert len(shortening.shorten(task, plan, transitions=50)) == len(plan) == 41
    assert task.engine.num_states() == 42
    assert 2 * 42 < max(held) <= 42 + 4 * 50


def test_a_neighbourhood_that_is_cut_off_still_has_the_plan():
    task = tanks(10)
    _, plan = walk(task, np.random.default_rng(0), 11)
    for most, expanded in ((0, 0), (11, 2), (19, 2), (20, 3)):
        graph = neighbourhood.around(task, [plan], 1000, most=most)
        assert len(graph.counts) == expanded and graph.shortest_plan(1.0) == plan


@pytest.mark.parametrize("without_native", ["", "1"])
def test_a_substitute_in_a_numeric_plan_may_have_several_new_objects(without_native, monkeypatch):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without_native)
    domain = """(define (domain d) (:predicates (held ?p) (on ?p ?s) (in ?s ?room) (rung)) (:functions (fuel))
      (:action put :parameters (?p ?s ?room) :precondition (and (held ?p) (in ?s ?room) (> (fuel) 0))
        :effect (and (on ?p ?s) (not (held ?p)) (decrease (fuel) 1)))
      (:action take :parameters (?p ?s) :precondition (on ?p ?s) :effect (and (held ?p) (not (on ?p ?s))))
      (:action ring :effect (rung)))"""
    init = "(held p) (in shelf hall) (in desk study) (= (fuel) 9)"
    body = f"(:objects p shelf hall desk study) (:init {init}) (:goal (and (on p desk) (rung)))"
    task = task_of(domain, f"(define (problem p) (:domain d) {body})")
    plan = named(task, "(put p shelf hall)", "(ring)", "(take p shelf)", "(put p desk study)")
    assert substitution.substituted(task, plan, 1.0) == named(task, "(put p desk study)", "(ring)")
