"""Hints: their values against maps and whole state spaces, their way into a network, and who gets them."""

import dataclasses

import numpy as np
import pytest
from planning_cases import bundled, task_of
from random_tasks import random_task
from test_native_relaxation import TRUCKS
from test_relevance import camera

import gnnattn
from gnnattn import native
from gnnattn.data.examples import encode_labels
from gnnattn.planning import hints, strips
from gnnattn.planning.task import Task
from gnnattn.search.base import Advice, Budget, Guide, Stopped
from gnnattn.teaching import dataset, episodes
from gnnattn.teaching.curriculum import Curriculum, Outcome
from gnnattn.teaching.teacher import Teacher

pytestmark = pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)


def road(length, init, goal):
    roads = " ".join(f"(road c{i} c{i + 1}) (road c{i + 1} c{i})" for i in range(length - 1))
    objects = "t p q " + " ".join(f"c{i}" for i in range(length))
    text = f"(:objects {objects}) (:init (truck t) (parcel p) (parcel q) {roads} {init}) (:goal (and {goal}))"
    return task_of(TRUCKS, f"(define (problem p) (:domain trucks) {text})")


def hinted(task):
    """The next steps and the helpful actions at the start."""
    actions = task.actions(task.initial_state, prune=True)
    found = hints.of_actions(task, task.relaxation(10**5), task.initial_state, actions)
    return [{str(task.step(action)) for action in actions[column == 1]} for column in found.T]


def test_only_the_nearest_goal_gives_hints():
    steps, helpful = hinted(road(40, "(at t c20) (at p c18) (at q c30)", "(at p c22) (at q c39)"))
    assert steps == {"(drive t c20 c19)"}
    assert helpful == {"(drive t c20 c19)", "(drive t c20 c21)"}
    steps, helpful = hinted(road(40, "(at t c20) (at p c18) (at q c30)", "(at p c17) (at q c39)"))
    assert steps == helpful == {"(drive t c20 c19)"}


def test_equally_near_goals_each_give_their_step():
    steps, _ = hinted(road(9, "(at t c4) (at p c2) (at q c6)", "(at p c0) (at q c8)"))
    assert steps == {"(drive t c4 c3)", "(drive t c4 c5)"}


def test_a_goal_that_holds_or_is_out_of_reach_gives_none():
    assert hinted(road(5, "(at t c1) (at p c0)", "(at p c0) (at q c4)")) == [set(), set()]


def test_an_action_has_the_hints_of_its_twins():
    task = bundled("gripper", 4)
    actions = task.actions(task.initial_state)
    found = hints.of_actions(task, task.relaxation(1000), task.initial_state, actions)
    is_pick = np.array([task.step(action).predicate == "pick" for action in actions])
    assert is_pick.sum() > 2 and found[is_pick].all()


def test_hints_leave_the_relaxation_fit_for_use_on_random_tasks():
    with_hints = 0
    for domain, problem, _ in map(random_task, range(200)):
        if not (strips.is_strips(domain) and (task := Task(domain, problem)).static_goal_holds):
            continue
        relaxation, state = task.relaxation(10**6), task.initial_state
        before = relaxation.evaluate(state), relaxation.costs().tolist()
        steps, helpful = relaxation.hints(state, 8)
        assert {*steps, *helpful} <= set(task.actions(state))
        assert bool(len(helpful)) == any(0 < cost < 10**7 for cost in before[1])
        assert (relaxation.evaluate(state), relaxation.costs().tolist()) == before
        with_hints += bool(len(helpful))
    assert with_hints > 5


def obedient(**limits):
    """It follows hints, and without them drives to and fro, and moves parcels to and fro."""

    def lost(state, actions, arrival):
        return Advice(1.0, -np.inf, np.zeros(len(actions)))

    def led(state, actions, arrival, given):
        return Advice(1.0, -np.inf, given[:, 0])

    return Guide(None, lost, Budget(**limits), hinted_policy=led)


def test_the_policy_gets_hints_unless_they_are_too_dear():
    task = road(30, "(at t c15) (at p c20) (at q c5)", "(at p c29) (at q c0)")
    assert len(gnnattn.SEARCHES["rollout"](task, obedient())) == 14 + 29 + 4
    for hint_work in (0, 0.01):
        with pytest.raises(Stopped):
            gnnattn.SEARCHES["rollout"](task, obedient(max_evaluations=47), hint_work=hint_work)


def test_the_default_search_dives_with_hints_once_it_has_failed_without():
    task = road(30, "(at t c15) (at p c20) (at q c5)", "(at p c29) (at q c0)")
    auto = gnnattn.SEARCHES["auto"]
    assert len(auto(task, obedient(max_evaluations=400), queues=("rollout", "hinted"))) <= 47
    with pytest.raises(Stopped):
        auto(task, obedient(max_evaluations=400), queues=("rollout", "hinted"), hint_work=0)


def untrained(task):
    return gnnattn.Model.initial(gnnattn.preset("default"), gnnattn.Signature.from_domain(task.domain), 0)


def test_hints_mean_nothing_to_a_model_that_has_not_learned_from_them():
    task = bundled("roads", 4)
    guide = gnnattn.Predictor(untrained(task)).guide(task)
    actions = task.actions(task.initial_state)
    given = np.ones((len(actions), hints.WIDTH), np.float32)
    with_hints, without = (guide.advice(task.initial_state, actions, None, own).scores for own in (given, None))
    np.testing.assert_array_equal(with_hints, without)


@pytest.mark.parametrize("numeric", [False, True])
def test_both_back_ends_score_an_action_by_its_own_hints(numeric):
    task = camera(metric="(:metric minimize (- 0 (memory)))") if numeric else bundled("blocks", 5)
    state = task.initial_state
    actions = task.actions(state)
    given = np.zeros((len(actions), hints.WIDTH), np.float32)
    other = given.copy()
    other[0] = 1
    model = untrained(task)
    rng = np.random.default_rng(0)
    params = {name: np.float32(x + rng.normal(0, 0.1, x.shape)) for name, x in model.params.items()}
    model = dataclasses.replace(model, params=params)
    scores = []
    for backend in ("native", "jax"):
        guide = gnnattn.Predictor(model, backend=backend).guide(task)
        cases = (None, hints.absent(len(actions)), given, other)
        without, absent, first, second = (guide.advice(state, actions, None, own).scores for own in cases)
        np.testing.assert_array_equal(without, absent)
        assert (first != without).all()
        assert (first != second).tolist() == [True] + [False] * (len(actions) - 1)
        scores.append(second)
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_an_episodes_labels_keep_their_hints_on_disk_and_in_the_encoding(tmp_path):
    task = road(6, "(at t c2) (at p c3) (at q c0)", "(at p c5)")
    teacher = Teacher(hinted_share=1.0, known_share=1.0)
    rng = np.random.default_rng(0)
    plain = episodes.episode(task, obedient(), teacher, rng, way=0)
    episode = episodes.episode(task, obedient(), teacher, rng, way=0, is_hinted=True)
    assert plain.labels[0].hints is None and plain.hinting == 0 < episode.hinting
    dataset.write_labels(tmp_path / "labels", episode.labels, {})
    (labels,), _ = dataset.read_labels(tmp_path / "labels")
    np.testing.assert_array_equal(labels.hints[:, 0] == 1, labels.regrets == 0)
    graphs = encode_labels(untrained(task).encoding, labels, len(labels.action_counts))
    np.testing.assert_array_equal(graphs.action_numbers[..., 0], labels.hints)


def test_dear_hints_take_no_more_than_their_share():
    curriculum = Curriculum.first([1], ways=1)
    rng = np.random.default_rng(0)
    cheap = Outcome(0, 0, 1, is_whole=True, is_moved=False, solved=True, by_policy=True, effort=100)
    dear = cheap._replace(effort=1000, hinting=900)
    for _ in range(500):
        curriculum = curriculum.after(dear if curriculum.draw_hints(rng) else cheap)
    assert curriculum.hinting / curriculum.spent == pytest.approx(curriculum.pace.most_hinting, abs=0.02)
    assert dataclasses.replace(curriculum, pace=Teacher(hinted_share=0.0)).draw_hints(rng) is False
