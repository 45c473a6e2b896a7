"""Searches that share batches."""

import functools

import numpy as np
import pytest
from planning_cases import bundled

import gnnattn
from gnnattn.data import layout as layout_lib
from gnnattn.data.encoder import encode
from gnnattn.inference import batching, jitted, layouts

pytestmark = pytest.mark.usefixtures("quick_compilation")

TASKS = [bundled("blocks", size) for size in (3, 9, 5, 14)]
CONFIG = gnnattn.preset("default", width=8, rounds=2, max_rounds=9)
MODEL = gnnattn.Model.initial(CONFIG, gnnattn.Signature.from_domain(TASKS[0].domain, [t.problem for t in TASKS]))


def ladder():
    graphs = encode(MODEL.encoding, [gnnattn.State.from_task(task) for task in TASKS])
    return layouts.Ladder(MODEL.encoding, layout_lib.demands(MODEL.encoding, graphs).mean(axis=0))


def wander(predictor, task):
    """A search of a user's, which asks for one state and for many. It returns all that it was told."""
    guide, state, told = predictor.guide(task), task.initial_state, []
    for step in range(len(task.instance.objects)):
        actions = task.actions(state)
        successors = [task.successor(state, action) for action in actions]
        advice = guide.advice(state, actions)
        told += [advice.value, advice.dead_end, *advice.scores, *guide.values(successors * 3)]
        state = successors[step % len(successors)]
    return told


def test_each_search_gets_its_own_answers_at_its_own_depth_from_fewer_passes(monkeypatch):
    passes, infer = [], jitted.infer
    monkeypatch.setattr(jitted, "infer", lambda *inputs: passes.append(set(inputs[-1]) - {0}) or infer(*inputs))
    predictor = gnnattn.Predictor(MODEL, backend="jax", shapes=ladder())
    searches = [functools.partial(wander, predictor, task) for task in TASKS]
    for search in searches:
        search()
    alone = len(passes)
    for told, task in zip(batching.together(searches), TASKS, strict=True):
        np.testing.assert_allclose(told, wander(gnnattn.Predictor(MODEL), task), rtol=1e-4, atol=2e-3)
    assert len(passes) - alone < alone and max(map(len, passes)) > 1


def test_an_error_in_one_search_reaches_the_caller():
    def failing():
        raise gnnattn.InputError("no")

    with pytest.raises(gnnattn.InputError, match="no"):
        batching.together([functools.partial(wander, gnnattn.Predictor(MODEL), TASKS[0]), failing])


def test_a_ladder_has_at_most_eight_shapes_for_states_of_up_to_100_times_the_typical_size():
    shapes, seen = ladder(), set()
    for size in (2, 5, 11, 23, 47, 95, 190, 380, 760):
        graphs = encode(MODEL.encoding, [gnnattn.State.from_task(bundled("blocks", size))])
        demands = layout_lib.demands(MODEL.encoding, graphs)
        for count in (1, 3, 40):
            layout, held = shapes.choose(demands.repeat(count, axis=0), rounds=2)
            assert held and (held * demands[0] <= layout.sizes).all()
            seen.add(layout)
    assert len(seen) <= 8
