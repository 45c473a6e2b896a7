"""`predict`, `explain` and `inspect` show the computation that a search runs."""

import pickle
import sys

import jobs
import numpy as np
import pytest
from jobs import call, expect
from planning_cases import bundled, tolls, walk

import gnnattn

pytestmark = pytest.mark.usefixtures("quick_compilation")


def deep(task, **changes):
    config = gnnattn.preset("default", width=8, rounds=2, max_rounds=12, focus=False, **changes)
    return gnnattn.Model.initial(config, gnnattn.Signature.from_domain(task.domain, [task.problem]))


def corridor():
    places = ["start", *"abcdef", "end"]
    return tolls(dict.fromkeys(zip(places, places[1:]), 2))


@pytest.mark.parametrize("backend", ["auto", "jax"])
@pytest.mark.parametrize("make", [lambda: bundled("blocks", 9), corridor])
def test_predict_gives_what_the_search_is_told_in_any_state(make, backend):
    task = make()
    model = deep(task)
    guide = gnnattn.Predictor(model).guide(task)
    states, _ = walk(task, np.random.default_rng(0), 30)
    found = gnnattn.predict(model, [gnnattn.State.from_task(task, state) for state in states], backend=backend)
    assert len(set(found.rounds.tolist())) == 1 and found.rounds[0] > 2
    for state, value, scores in zip(states, found.values, found.action_scores):
        advice = guide.advice(state, task.actions(state))
        np.testing.assert_allclose([value, *scores], [advice.value, *advice.scores], rtol=1e-3, atol=1e-3)


def test_states_of_several_tasks_each_get_their_own_depth_unless_one_is_asked_for():
    small, large = bundled("visitall", 4), bundled("visitall", 25)
    model = deep(small)
    states = [pickle.loads(pickle.dumps(gnnattn.State.from_task(task))) for task in (large, small, large)]
    together = gnnattn.predict(model, states)
    assert together.rounds.tolist() == [8 + 1, 2 + 1, 8 + 1]  # The grid's diameter, and half of the model's rounds.
    for state, rounds, value, scores in zip(states, together.rounds.tolist(), together.values, together.action_scores):
        alone = gnnattn.predict(model, [state], rounds=rounds)
        np.testing.assert_allclose([value, *scores], [*alone.values, *alone.action_scores[0]], rtol=1e-4, atol=1e-4)
    assert gnnattn.predict(model, states, rounds=2).rounds.tolist() == [2, 2, 2]


def test_a_state_without_a_task_gets_the_rounds_of_the_model():
    signature = gnnattn.Signature.of({"next": 2})
    model = gnnattn.Model.initial(gnnattn.preset("default", width=8, rounds=2, max_rounds=12), signature)
    chain = gnnattn.State.from_arrays(signature, 7, {"next": [[i, i + 1] for i in range(6)]})
    assert gnnattn.predict(model, [chain]).rounds.tolist() == [2]


def test_explain_and_inspect_run_the_rounds_of_the_search_and_say_so(tmp_path):
    (problem,) = gnnattn.generate("visitall", [9], 1, tmp_path)
    task = gnnattn.load_task(tmp_path / "domain.pddl", problem)
    model, state = deep(task), gnnattn.State.from_task(task)
    found = gnnattn.explain(model, state)
    advice = gnnattn.Predictor(model).guide(task).advice(task.initial_state, task.actions(task.initial_state))
    assert found.rounds == 4 + 1 and found.value == pytest.approx(advice.value, rel=1e-3, abs=1e-3)
    assert "in 5 rounds" in gnnattn.plot_attention(model, state).get_suptitle()

    model.save(tmp_path / "model")
    flags = [f"--model={tmp_path / 'model'}", f"--domain={tmp_path / 'domain.pddl'}", f"--problem={problem}"]
    expect(call("inspect", *flags, f"--output={tmp_path / 'out'}"), 0, "after 5 rounds, as in a search")
    assert {row["round"] for row in jobs.rows(tmp_path / "out/attention.csv")} == set("01234")
    expect(call("inspect", *flags, f"--output={tmp_path / 'out'}", "--rounds=2"), 0, "after 2 rounds")


def test_solve_runs_natively_beside_an_accelerator_and_does_not_ask_jax_for_it(monkeypatch):
    task = bundled("gripper", 2)
    model = deep(task)
    monkeypatch.setattr(sys.modules["jax"], "default_backend", lambda: pytest.fail("this starts JAX's back end"))
    assert gnnattn.Predictor(model).backend == "native"
    assert gnnattn.solve(model, task).solved
