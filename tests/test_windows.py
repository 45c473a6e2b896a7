"""The network on a window of a large map, against the same network on the whole."""

import dataclasses

import numpy as np
import pytest
from planning_cases import bundled
from test_search import untrained

import gnnattn
from gnnattn.inference.predictor import Predictor


def walk(task, steps):
    """States with their actions and arrivals, on a walk that avoids its own track and so leaves its first window."""
    state, arrival, seen = task.initial_state, None, set()
    for _ in range(steps):
        actions = task.actions(state)
        yield state, actions, arrival
        seen.add(task.step(actions[0]).args[0])
        action = next(action for action in actions.tolist() if task.step(action).args[1] not in seen)
        state, arrival = task.apply(state, action), (state, action)


@pytest.fixture(scope="module")
def task():
    return bundled("visitall", 1600)


def test_a_network_without_summaries_says_the_same_in_a_window_as_on_the_whole(task):
    model = untrained(task, rounds=1, global_summary="none")
    params = {name: value * (not name.startswith("action/summary")) for name, value in model.params.items()}
    model = dataclasses.replace(model, params=params)
    window, whole = (Predictor(model, windows=windows).guide(task) for windows in (True, False))
    assert window.work < whole.work / 3
    offsets = []
    for step in walk(task, 30):
        seen, right = window.advice(*step), whole.advice(*step)
        assert seen.scores == pytest.approx(right.scores, abs=1e-4)
        offsets.append(right.value - seen.value)
    assert np.ptp(offsets) < 1e-5 * abs(right.value) + 1e-2


def test_a_small_map_and_a_task_without_one_are_seen_whole():
    for task in (bundled("visitall", 400), bundled("blocks", 1000)):
        window, whole = (Predictor(untrained(task), windows=windows).guide(task) for windows in (True, False))
        assert window.work == whole.work


def test_a_search_in_windows_finds_a_plan(task):
    few = task.with_literals(np.arange(task.num_goals) % 400 == 0)
    assert gnnattn.solve(untrained(task), few, search="lookahead").solved
