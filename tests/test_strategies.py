"""The queues of the default search, its counted budget, and what `plan` adds to it."""

import itertools
import re
import types

import jobs
import numpy as np
import pytest
from planning_cases import bundled, lamps, task_of, tolls
from test_search import untrained

import gnnattn
from gnnattn import SEARCHES
from gnnattn.inference.predictor import Predictor
from gnnattn.planning import downward, rows, space
from gnnattn.plans import checking, shortening
from gnnattn.search import anytime
from gnnattn.search.base import Advice, Budget, Guide, Stopped
from gnnattn.search.best_first import BestFirst
from gnnattn.search.frontier import Found, Frontier
from gnnattn.search.options import SearchOptions
from gnnattn.search.stages import Stages


def short_sighted(task, budget=None):
    """Exact while at most one goal is open, and otherwise contrary."""
    whole = space.expand(task, max_states=10**5)
    distances = whole.own_distances()
    open_goals = set(map(tuple, task.instance.goal.tolist())) - set(map(tuple, task.atoms(task.initial_state).tolist()))
    sign = 1 if len(open_goals) <= 1 else -1

    def policy(state, actions, arrival):
        reached = whole.position[[task.successor(state, action) for action in actions]]
        return Advice(sign * distances[whole.position[state]], -np.inf, -sign * distances[reached])

    return Guide(None, policy, budget or Budget(), short_sighted)


def test_a_policy_that_can_manage_one_goal_solves_many_in_turn():
    task = bundled("gripper", 5)
    with pytest.raises(Stopped, match="evaluation_limit"):
        SEARCHES["best_first"](task, short_sighted(task, Budget(max_evaluations=25)))
    assert checking.is_valid(task, SEARCHES["serial"](task, short_sighted(task, Budget(max_evaluations=30))))


@pytest.mark.parametrize("seed", range(4))
def test_an_order_of_goals_that_leads_to_a_dead_end_is_undone(seed):
    domain = """(define (domain paint) (:constants a b c) (:predicates (done ?x))
      (:action c :effect (done c) :precondition (not (done b)))
      (:action b :effect (done b) :precondition (not (done a))) (:action a :effect (done a)))"""
    task = task_of(domain, "(define (problem p) (:domain paint) (:init) (:goal (and (done a) (done b) (done c))))")
    with np.errstate(invalid="ignore"):
        plan = SEARCHES["serial"](task, short_sighted(task, Budget(max_evaluations=1000)), seed=seed)
    assert [task.step(action).predicate for action in plan] == ["c", "b", "a"]


def one_fragile_goal():
    """Any other goal spoils the first, so one random order in 30 works."""
    domain = """(define (domain d) (:predicates (done ?x) (fragile ?x) (quiet))
      (:action hammer :parameters (?x) :precondition (not (fragile ?x)) :effect (and (done ?x) (not (quiet))))
      (:action glue :parameters (?x) :precondition (and (fragile ?x) (quiet)) :effect (done ?x)))"""
    names = [f"o{i}" for i in range(30)]
    text = f"(:objects {' '.join(names)}) (:init (quiet) (fragile o0)) (:goal (and (done {') (done '.join(names)})))"
    return task_of(domain, f"(define (problem p) (:domain d) {text})")


@pytest.mark.parametrize("search", ["serial", "isolated"])
def test_a_goal_that_was_missed_comes_first_next_time(search):
    task = one_fragile_goal()

    def obedient(part):
        wanted = part.instance.goal[~rows.isin(part.instance.goal, part.atoms(part.initial_state)), 1]

        def policy(state, actions, arrival):
            return Advice(0.0, -np.inf, np.isin(part.action_rows(actions)[:, 1], wanted) * 1.0)

        return Guide(None, policy, budget, obedient)

    budget = Budget(max_evaluations=6000)
    assert str(task.step(gnnattn.SEARCHES[search](task, obedient(task))[0])) == "(glue o0)"


def test_a_goal_that_fails_waits_for_the_others_and_then_half_the_stages_are_undone_at_a_time():
    task, failures = one_fragile_goal(), []

    def one_step(stage, guide, keep, effort):
        start = stage.initial_state
        plan = [action for action in stage.actions(start).tolist() if stage.is_goal(stage.apply(start, action))]
        if not plan:
            failures.append(int((~task.open_goals(start)).sum()))
        return plan or None, 1

    queue = Stages(task, one_step, gnnattn.SearchOptions(), np.random.default_rng(0), 10)
    frontier = Frontier(task, Predictor(untrained(task)).guide(task))
    with pytest.raises(Found):
        for _ in range(100):
            queue.expand(frontier)
    assert 0 < failures[0] < 29 and failures[1:] == [29, 14, 7, 3, 1]


@pytest.mark.parametrize(("lasting_boost", "share"), [(1, 1 / 5), (4, 1 / 2)])
def test_the_queue_that_came_nearest_to_the_goal_keeps_a_boost(monkeypatch, lasting_boost, share):
    """`serial` evaluates the only state, and `isolated` is the last to make progress."""
    task, turns = bundled("gripper", 2), []

    def expand(queue, frontier):
        turns.append(queue)
        frontier.other_effort += 1
        if queue is turns[0]:
            return bool(frontier.visit(task.initial_state))
        return frontier.is_record("another measure", 0) or True

    monkeypatch.setattr(Stages, "expand", expand)
    guide = Predictor(untrained(task)).guide(task)
    assert not BestFirst(task, guide, SearchOptions(lasting_boost=lasting_boost), ("serial", "isolated")).within(500)
    assert turns.count(turns[0]) / len(turns) == pytest.approx(share, abs=0.01)


def test_isolated_leaves_a_goal_for_later_if_it_would_shut_out_another():
    """Each slot of a dead-end corridor is filled from the one before it, so only the order from the far end works."""
    domain = """(define (domain d) (:predicates (full ?x) (empty ?x) (before ?x ?y))
      (:action fill :parameters (?x ?y) :precondition (and (before ?x ?y) (empty ?x) (empty ?y))
        :effect (and (full ?y) (not (empty ?y))))
      (:action clear :parameters (?x) :precondition (full ?x) :effect (and (empty ?x) (not (full ?x)))))"""
    text = """(:objects door a b c d) (:goal (and (full a) (full b) (full c) (full d)))
      (:init (before door a) (before a b) (before b c) (before c d)
        (empty door) (empty a) (empty b) (empty c) (empty d))"""
    task = task_of(domain, f"(define (problem p) (:domain d) {text})")
    for seed in range(3):
        plan = gnnattn.solve(untrained(task), task, search="isolated", seed=seed).plan
        assert plan == ("(fill c d)", "(fill b c)", "(fill a b)", "(fill door a)")


def test_isolated_moves_one_ball_at_a_time():
    task = bundled("gripper", 6)
    plan = gnnattn.solve(untrained(task), task, search="isolated").plan
    handled = [step.split()[1] for step in plan if not step.startswith("(move")]
    assert len([ball for ball, _ in itertools.groupby(handled)]) == len(set(handled)) > 1


def test_a_relaxation_has_no_action_that_deletes_a_kept_atom():
    task = bundled("gripper", 2)
    true, goal = task.atoms(task.initial_state), task.instance.goal
    free, kept = (task.relaxation(1000, keep=atoms) for atoms in (true[:0], true[true[:, 1] == goal[0, 1]]))
    assert np.isfinite(free.evaluate(task.initial_state)) and kept.evaluate(task.initial_state) == np.inf
    assert sorted(kept.costs() == free.costs()) == [False, True]


def test_a_relaxation_can_forbid_undoing_a_goal():
    domain = """(define (domain d) (:predicates (shut) (inside))
      (:action open :effect (not (shut))) (:action close :effect (shut))
      (:action enter :precondition (not (shut)) :effect (inside)))"""
    task = task_of(domain, "(define (problem p) (:domain d) (:init (shut)) (:goal (and (shut) (inside))))")
    relaxation, shut = task.relaxation(1000), task.initial_state
    (opened,) = {task.successor(shut, action) for action in task.actions(shut)} - {shut}
    assert relaxation.evaluate(shut, may_undo=False) == np.inf
    assert (relaxation.evaluate(shut), relaxation.evaluate(opened, may_undo=False)) == (2, 2)


def test_an_ablation_leaves_out_the_parts_that_it_names(monkeypatch):
    task = bundled("blocks", 7)
    model, asked, relaxation = untrained(task), [], type(task).relaxation
    monkeypatch.setattr(
        type(task), "relaxation", lambda *inputs, **more: asked.append(1) or relaxation(*inputs, **more)
    )
    gnnattn.solve(model, task, without=["lookahead", "isolated"], max_evaluations=500)
    assert not asked
    assert gnnattn.solve(model, task).solved and asked
    with pytest.raises(gnnattn.InputError, match="a list of some of serial"):
        gnnattn.solve(model, task, without="serial")


@pytest.mark.parametrize("family, size, without", [("blocks", 9, []), ("gripper", 12, ["lookahead", "isolated"])])
def test_a_search_does_not_depend_on_a_limit_that_it_did_not_reach(family, size, without):
    task = bundled(family, size)
    model = untrained(task)
    options = {"restart": 20, "without": without}
    first = gnnattn.solve(model, task, time_limit=1e6, **options)
    again = gnnattn.solve(model, bundled(family, size), time_limit=60, max_evaluations=first.evaluations, **options)
    assert first.solved and first.evaluations > 2 * len(first.plan)
    assert (again.plan, again.evaluations) == (first.plan, first.evaluations)


def test_auto_follows_a_good_policy_with_no_more_evaluations_than_a_rollout():
    task = bundled("blocks", 5)
    distances = (whole := space.expand(task, max_states=10**4)).own_distances()

    def policy(state, actions, arrival):
        reached = whole.position[[task.successor(state, action) for action in actions]]
        return Advice(distances[whole.position[state]], -np.inf, -distances[reached])

    guides = {name: Guide(None, policy, Budget()) for name in ("auto", "rollout")}
    assert SEARCHES["auto"](task, guides["auto"]) == SEARCHES["rollout"](task, guides["rollout"])
    assert guides["auto"].budget == guides["rollout"].budget


def tempting_branch(ends_at):
    """A policy that leaves a road of 6 steps for a branch of 50, where V is high."""
    road, branch = ["start", *(f"r{i}" for i in range(5)), "end"], ["r1", *(f"b{i}" for i in range(49)), ends_at]
    task = tolls(dict.fromkeys([*itertools.pairwise(road), *itertools.pairwise(branch)], 1))

    def policy(state, actions, arrival):
        (place,) = (atom.args[0] for atom in task.named_atoms(task.atoms(state)))
        value = 100.0 - branch.index(place) if place.startswith("b") else 5.0
        return Advice(value, -np.inf, np.array([task.step(action).args[1].startswith("b") for action in actions]) * 1.0)

    return task, Guide(None, policy, Budget())


@pytest.mark.parametrize(("fields", "evaluations"), [({}, 6 + 1), ({"surprise": 10}, 6 + 50)])
def test_a_step_after_which_the_value_leaps_is_taken_back(fields, evaluations):
    task, guide = tempting_branch("b49")
    assert len(SEARCHES["best_first"](task, guide, **fields)) == 6
    assert guide.budget.evaluations == evaluations


def test_the_policy_alone_takes_nothing_back():
    assert len(SEARCHES["rollout"](*tempting_branch("end"))) == 2 + 50


def test_a_step_that_was_taken_back_is_tried_again_if_it_was_the_only_way():
    task = tolls({("start", "pit"): 1, ("start", "hill"): 1, ("hill", "end"): 1})

    def policy(state, actions, arrival):
        is_hill = task.named_atoms(task.atoms(state))[0].args == ("hill",)
        return Advice(1000.0 if is_hill else 5.0, -np.inf, np.zeros(len(actions)))

    assert len(SEARCHES["best_first"](task, Guide(None, policy, Budget()))) == 2


def test_the_untrained_twin_has_the_initial_weights_of_the_seed():
    task = bundled("blocks", 5)
    twin = untrained(task)
    model = gnnattn.Model(twin.config, twin.signature, {name: -value for name, value in twin.params.items()})
    solutions = [gnnattn.solve(model, task, untrained=True), gnnattn.solve(twin, task), gnnattn.solve(model, task)]
    assert solutions[0].evaluations == solutions[1].evaluations != solutions[2].evaluations


def test_a_dear_shortcut_is_replaced_by_the_cheap_way_round():
    task = tolls({("start", "end"): 1000, ("start", "mid"): 1, ("mid", "end"): 1})
    assert gnnattn.solve(untrained(task), task).cost == 2


@pytest.mark.parametrize("make", [lambda: bundled("blocks", 4), lambda: bundled("roads", 3), lamps])
def test_a_neighbourhood_that_holds_every_state_gives_an_optimal_plan(make):
    task = make()
    plan = SEARCHES["best_first"](task, gnnattn.Predictor(untrained(task)).guide(task))
    whole = space.expand(task, max_states=10**5)
    shortened = shortening.shorten(task, plan, 10**7)
    assert checking.is_valid(task, shortened)
    assert task.costs(shortened).sum() == whole.own_distances()[whole.position[task.initial_state]]


def switches(count):
    names = [f"s{i}" for i in range(count)]
    text = f"(:objects {' '.join(names)}) (:init) (:goal (and {' '.join(f'(on {name})' for name in names)}))"
    return task_of(jobs.SWITCH, f"(define (problem p) (:domain switch) {text})")


@pytest.mark.parametrize("search", ["isolated", "lookahead"])
def test_a_search_that_does_not_suit_a_task_says_why_and_auto_does_without_it(search, monkeypatch):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", "1")
    task = lamps()
    solution = gnnattn.solve(untrained(task), task, search=search)
    assert solution.status == "stuck" and "compiled back end" in solution.detail
    assert gnnattn.solve(untrained(task), task).solved


def test_a_failure_says_how_many_goals_were_reached():
    task = switches(100)
    solution = gnnattn.solve(untrained(task), task, max_evaluations=50)
    assert solution.detail.endswith("and 43 more; it reached 49 of 100 goals, from 0 at the start")


@pytest.mark.parametrize("preset", ["default", "attention"])
def test_a_cheaper_plan_is_found_if_there_is_one(preset):
    task = bundled("gripper", 2)
    model = untrained(task, preset)

    def below(bound):
        search = lambda task, guide: anytime.cheaper(task, guide, bound=bound, length=7, seed=0)  # noqa: E731
        return gnnattn.solve(model, task, search=search, max_evaluations=3000)

    assert below(6).cost == 5
    assert below(5).status == "evaluation_limit"


@pytest.fixture
def plan(tmp_path):
    def run(size, *flags):
        (problem,) = gnnattn.generate("gripper", [size], 1, tmp_path)
        untrained(gnnattn.load_task(tmp_path / "domain.pddl", problem)).save(tmp_path / "model")
        names = {"model": "model", "domain": "domain.pddl", "problem": problem, "plan_file": "plan"}
        return jobs.call("plan", *(f"--{flag}={tmp_path / name}" for flag, name in names.items()), *flags)

    return run


def test_anytime_writes_cheaper_and_cheaper_plans(plan, tmp_path, monkeypatch):
    monkeypatch.setattr("gnnattn.experiments.planner.itertools", types.SimpleNamespace(count=lambda seed: [seed]))
    result = plan(4, "--anytime", "--search=lookahead")
    costs = [int(cost) for cost in re.findall(r"cost (\d+)", result.stdout)]
    assert result.returncode == 0 and len(costs) > 1 and costs == sorted(set(costs), reverse=True)
    assert f"; cost = {costs[-1]} " in (tmp_path / "plan").read_text()


@pytest.mark.skipif(not downward.driver(), reason="needs Fast Downward")
def test_the_fallback_says_who_found_the_plan(plan, tmp_path):
    jobs.expect(plan(2, "--fallback=lama"), 0, "by the network")
    jobs.expect(plan(30, "--fallback=lama", "--search=rollout"), 0, "stuck", "by LAMA")
    (problem,) = tmp_path.glob("*030*")
    assert checking.read(gnnattn.load_task(tmp_path / "domain.pddl", problem), tmp_path / "plan")
