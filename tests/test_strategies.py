"""Goal serialisation, the sharing of time among searches, and what `plan` and `train` add to them."""

import dataclasses
import itertools
import re
import time
import types

import jobs
import numpy as np
import pytest
from planning_cases import bundled, lamps, task_of
from test_search import untrained

import gnnattn
from gnnattn.inference import solving
from gnnattn.labelling import downward, hindsight
from gnnattn.planning import plans, rows, space
from gnnattn.search import anytime, isolated_search, policy_search, portfolio, serial_search
from gnnattn.search.base import Advice, Budget, Guide, Stopped, finish
from gnnattn.training import assessment

blocks = jobs.blocks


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
        policy_search.best_first(task, short_sighted(task, Budget(max_evaluations=25)))
    assert plans.is_valid(task, serial_search.serial(task, short_sighted(task, Budget(max_evaluations=25))))


@pytest.mark.parametrize("seed", range(4))
def test_an_order_of_goals_that_leads_to_a_dead_end_is_undone(seed):
    domain = """(define (domain paint) (:constants a b c) (:predicates (done ?x))
      (:action c :effect (done c) :precondition (not (done b)))
      (:action b :effect (done b) :precondition (not (done a))) (:action a :effect (done a)))"""
    task = task_of(domain, "(define (problem p) (:domain paint) (:init) (:goal (and (done a) (done b) (done c))))")
    with np.errstate(invalid="ignore"):
        plan = serial_search.serial(task, short_sighted(task, Budget(max_evaluations=1000)), seed)
    assert [task.step(action).predicate for action in plan] == ["c", "b", "a"]


@pytest.mark.parametrize("search", ["serial", "isolated"])
def test_a_goal_that_was_missed_comes_first_next_time(search):
    """Any other goal spoils the first, so one random order in 30 works."""
    domain = """(define (domain d) (:predicates (done ?x) (fragile ?x) (quiet))
      (:action hammer :parameters (?x) :precondition (not (fragile ?x)) :effect (and (done ?x) (not (quiet))))
      (:action glue :parameters (?x) :precondition (and (fragile ?x) (quiet)) :effect (done ?x)))"""
    names = [f"o{i}" for i in range(30)]
    text = f"(:objects {' '.join(names)}) (:init (quiet) (fragile o0)) (:goal (and (done {') (done '.join(names)})))"
    task = task_of(domain, f"(define (problem p) (:domain d) {text})")

    def obedient(part):
        wanted = part.instance.goal[~rows.isin(part.instance.goal, part.atoms(part.initial_state)), 1]

        def policy(state, actions, arrival):
            return Advice(0.0, -np.inf, np.isin(part.action_rows(actions)[:, 1], wanted) * 1.0)

        return Guide(None, policy, budget, obedient)

    budget = Budget(max_evaluations=6000)
    assert str(task.step(gnnattn.SEARCHES[search](task, obedient(task))[0])) == "(glue o0)"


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
    guide = Guide(None, lambda state, actions, arrival: Advice(0.0, -np.inf, np.zeros(len(actions))))
    state, full = task.initial_state, task.instance.goal
    for filled, shuts_out in (("d", False), ("b", True)):
        (action,) = (action for action in task.actions(state) if str(task.step(action)).endswith(f" {filled})"))
        after = task.starting_at(task.successor(state, action))
        achieved = full[rows.isin(full, after.atoms(after.initial_state))]
        assert isolated_search._shuts_out_a_goal(after, achieved, guide) == shuts_out


def test_a_stage_with_few_goals_to_try_gives_each_more_steps():
    given = []

    def attempt(part, guide, steps):
        given.append(steps)
        yield (state := part.initial_state)
        return [action for action in part.actions(state).tolist() if part.is_goal(part.successor(state, action))]

    task = switches(5)
    finish(serial_search.in_stages(task, gnnattn.Predictor(untrained(task)).guide(task), 0, attempt, 60))
    assert given == [60, 60, 80, 120, 240]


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


def test_auto_begins_cold_on_a_small_task_and_keeps_the_other_start_in_reserve():
    small, large = switches(3), bundled("gripper", 400)
    for task, warm_rounds, starts in ((small, 2, [0, 2]), (large, 2, [2, 0]), (large, 0, [0, 4])):
        model = dataclasses.replace(untrained(task, rounds=8), warm_rounds=warm_rounds)
        assert solving._starts(gnnattn.Predictor(model), task) == starts


def test_an_ablation_leaves_out_the_parts_that_it_names(monkeypatch):
    seen, task = [], switches(3)

    def first_plan(task, leader, rivals, budget):
        seen.append([rival.gi_code.co_filename.rpartition("/")[2].removesuffix("_search.py") for rival in rivals])
        return task.actions(task.initial_state).tolist()

    monkeypatch.setattr(portfolio, "first_plan", first_plan)
    model = dataclasses.replace(untrained(task, rounds=8), warm_rounds=2)
    for without in ([], ["lookahead"], ["serial", "isolated"], ["warm_starts"]):
        assert gnnattn.solve(model, task, without=without).solved
    whole = ["serial", "relaxed", "serial", "policy"]  # `isolated` runs in the stages of `serial`.
    assert seen == [whole, ["serial", "serial", "policy"], ["relaxed", "policy"], whole[:3]]
    with pytest.raises(gnnattn.InputError, match="a list of some of serial"):
        gnnattn.solve(model, task, without="serial")


def switches(count):
    names = [f"s{i}" for i in range(count)]
    text = f"(:objects {' '.join(names)}) (:init) (:goal (and {' '.join(f'(on {name})' for name in names)}))"
    return task_of(jobs.SWITCH, f"(define (problem p) (:domain switch) {text})")


class Race:
    """Searches on a fake clock. Each walks along one plan, at its own pace, and may stall."""

    def __init__(self, monkeypatch):
        self.task, self.now, self.spent = switches(100), 0.0, {}
        plan = self.task.actions(self.task.initial_state)
        self.states = list(itertools.accumulate(plan, self.task.successor, initial=self.task.initial_state))
        monkeypatch.setattr(time, "monotonic", lambda: self.now)

    def search(self, name, seconds, stalls_at=1.0):
        for step in itertools.count(1):
            if self.now > 60:
                raise Stopped("time_limit")
            self.now, self.spent[name] = self.now + 0.01, 0.01 * step
            if (done := 0.01 * step / seconds) >= 1 and stalls_at == 1:
                return name
            yield self.states[int(min(done, stalls_at) * (len(self.states) - 1))]

    def winner(self, leader, *rivals):
        return portfolio.first_plan(self.task, leader, rivals, Budget(60))


def test_a_leader_that_is_on_its_way_runs_alone(monkeypatch):
    race = Race(monkeypatch)
    assert race.winner(race.search("leader", 4), race.search("rival", 0.5)) == "leader"
    assert "rival" not in race.spent


def test_the_search_that_gains_goals_fastest_gets_most_of_the_time(monkeypatch):
    def stuck():
        raise Stopped("stuck")
        yield

    race = Race(monkeypatch)
    rivals = race.search("slow", 500), stuck(), race.search("fast", 25)
    assert race.winner(race.search("leader", 2, stalls_at=0.8), *rivals) == "fast"
    assert race.spent["slow"] < race.spent["fast"] / 2


@pytest.mark.parametrize("search", ["serial", "isolated", "lookahead"])
def test_a_search_that_does_not_suit_a_task_is_stuck_and_auto_does_without_it(search):
    task = lamps()
    assert gnnattn.solve(untrained(task), task, search=search).status == "stuck"
    assert gnnattn.solve(untrained(task), task).solved


def test_a_failure_says_how_many_goals_were_reached():
    task = switches(100)
    solution = gnnattn.solve(untrained(task), task, search="lookahead", max_evaluations=50)
    assert solution.detail == "it reached 47 of 100 goals, from 0 at the start"  # Every 16th state is counted.


@pytest.mark.parametrize("preset", ["default", "attention"])
def test_a_cheaper_plan_is_found_if_there_is_one(preset):
    task = bundled("gripper", 2)
    model = untrained(task, preset)

    def below(bound):
        search = lambda task, guide: anytime.cheaper(task, guide, bound=bound, evaluations=20, seed=0)  # noqa: E731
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


@pytest.mark.skipif(not downward.driver(), reason=downward.MISSING)
def test_the_fallback_says_who_found_the_plan(plan, tmp_path):
    jobs.expect(plan(2, "--fallback=lama"), 0, "by the network")
    jobs.expect(plan(30, "--fallback=lama", "--search=rollout"), 0, "stuck", "by LAMA")
    (problem,) = tmp_path.glob("*030*")
    assert plans.read(gnnattn.load_task(tmp_path / "domain.pddl", problem), tmp_path / "plan")


def test_walks_give_valid_labels_for_goals_like_the_tasks_own():
    task = bundled("blocks", 5)
    whole, sets = space.expand(task, max_states=10**4), hindsight.from_walks(task, np.random.default_rng(0), np.inf)
    places = {frozenset(map(tuple, task.atoms(state).tolist())): i for i, state in enumerate(whole.states)}
    assert len(sets) > 5
    for labels in sets:
        assert set(labels.instance.goal[:, 0]) <= set(task.instance.goal[:, 0])
        states = np.split(labels.atoms, labels.atom_counts.cumsum()[:-1])
        optimal = whole.distances(labels.instance.goal, labels.instance.negative_goal)
        optimal = optimal[[places[frozenset(map(tuple, atoms.tolist()))] for atoms in states]]
        assert (labels.values >= optimal).all() and ((labels.values == 0) == (optimal == 0)).all()


def test_training_starts_though_no_problem_is_small_enough(blocks, tmp_path):
    result = jobs.call("train", *blocks.training, f"--workdir={tmp_path}", "--max_states=2")
    jobs.expect(result, 0, "random walks", "by itself, the model solved", "the best model is")


@pytest.mark.parametrize(
    "solved, step, states, loss, text",
    [
        (3, 10, 10, 9.0, r"3 of 3 validation problems, the largest with 7 objects$"),
        (1, 10, 9000, 0.0, "1 of 3.*10 steps are few"),
        (1, 9000, 10, 0.0, "only 10 states"),
        (1, 9000, 9000, 0.0, "does not carry over"),
        (1, 9000, 9000, 1.0, "does not fit"),
    ],
)
def test_the_assessment_names_a_likely_cause(solved, step, states, loss, text):
    line = {"step": step, "loss": loss, "validation_problems": 3, "validation_cost": 9, "validation_objects": 7}
    lines = [line | {"validation_solved": solved}, line | {"validation_solved": 0}]
    assert re.search(text, assessment.of(lines, states))
