"""The searches under exact, useless and misleading guidance, and a model as their guide."""

import dataclasses

import numpy as np
import pytest
from planning_cases import bundled, lamps, task_of, tolls, walk

import gnnattn
from gnnattn import generators, pddl
from gnnattn.data import layout as layout_lib
from gnnattn.data.encoder import Encoder
from gnnattn.inference import backend, depth, jitted, layouts
from gnnattn.inference.evaluator import Evaluator
from gnnattn.inference.predictor import Predictor
from gnnattn.planning import space
from gnnattn.plans import checking
from gnnattn.search import heuristic_search
from gnnattn.search.base import Advice, Budget, Guide, Stopped


def exact(task):
    whole = space.expand(task, max_states=10**5)
    distances = np.minimum(whole.distances(task.instance.goal, task.instance.negative_goal), 1e6)
    return lambda states: distances[whole.position[np.array(states, int)]]


def run(name, task, heuristic, budget=None):
    def policy(state, actions, arrival):
        scores = -heuristic([task.successor(state, a) for a in actions]) - [task.cost(a) for a in actions]
        return Advice(float(heuristic([state])[0]), -np.inf, scores)

    guide = Guide(heuristic, policy, budget or Budget())
    if name == "wastar":
        return heuristic_search.weighted_astar(task, guide, 1.0)
    return gnnattn.SEARCHES[name](task, guide)


COMPLETE = ("gbfs", "wastar", "best_first", "auto")
ALL = ("greedy", "rollout", *COMPLETE)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("make", [lambda: bundled("blocks", 5), lambda: bundled("tools", 3), lamps])
def test_exact_guidance_gives_optimal_plans(name, make):
    task = make()
    plan = run(name, task, heuristic := exact(task))
    assert checking.is_valid(task, plan)
    assert len(plan) == heuristic([task.initial_state])[0]


@pytest.mark.parametrize("name", COMPLETE)
def test_complete_searches_get_past_guidance_into_dead_ends(name):
    task = bundled("tools", 3)
    heuristic = exact(task)
    assert checking.is_valid(task, run(name, task, lambda states: 1e6 - heuristic(states)))


def test_a_predicted_dead_end_is_put_off_but_never_pruned():
    """The policy prefers early names. From the trap, the search goes back to the safe start, if that leads anywhere."""

    def visits(*roads):
        task, asked = tolls(dict.fromkeys(roads, 1)), []

        def policy(state, actions, arrival):
            asked.append(place := task.step(arrival[1]).args[-1] if arrival else "start")
            scores = np.array([-0.01 * ord(task.step(action).args[-1][0]) for action in actions])
            return Advice(1.0, 9.0 if place in "axy" else -9.0, scores)

        assert checking.is_valid(task, gnnattn.SEARCHES["best_first"](task, Guide(None, policy, Budget())))
        return "".join(asked[1:])

    roads = ("start", "a"), ("start", "b"), ("a", "x"), ("a", "y")
    assert visits(*roads, ("y", "end"), ("b", "end")) == "axb"
    assert visits(*roads, ("y", "end")) == "axby"


@pytest.mark.parametrize("name", ALL)
def test_a_search_says_why_it_stopped(name):
    task = tolls({("start", "mid"): 1, ("mid", "start"): 1})
    with pytest.raises(Stopped, match="unsolvable" if name in COMPLETE else "stuck"):
        run(name, task, lambda states: np.zeros(len(states)))
    task = bundled("blocks", 5)
    with pytest.raises(Stopped, match="evaluation_limit"):
        run(name, task, exact(task), Budget(max_evaluations=3))
    with pytest.raises(Stopped, match="time_limit"):
        run(name, task, exact(task), Budget(deadline=0))
    assert run(name, tolls({("start", "mid"): 1}, goal="start"), None) == []


@pytest.mark.parametrize("name", ["greedy", "rollout", "wastar", "best_first"])
def test_the_cheaper_second_route_is_taken(name):
    task = tolls({("start", "end"): 10, ("start", "mid"): 1, ("mid", "end"): 1})
    assert sum(map(task.cost, run(name, task, exact(task)))) == 2


def untrained(task, preset="default", **changes):
    config = gnnattn.preset(preset, **{"width": 8, "rounds": 2, "max_rounds": 0, **changes})
    return gnnattn.Model.initial(config, gnnattn.Signature.from_domain(task.domain, [task.problem]))


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("preset", ["attention", "rgnn_residual", "transformer"])
def test_chunks_and_new_shapes_do_not_change_a_value(preset, monkeypatch):
    monkeypatch.setattr(layouts, "_CHUNK_COST", 6000)
    monkeypatch.setattr(layouts, "_COMPILE_COST", 1)
    task = bundled("roads", 3)
    model, states = untrained(task, preset), walk(task, np.random.default_rng(0), 40)[0]
    expected = gnnattn.predict(model, [gnnattn.State.from_task(task, state) for state in states]).values
    guide = (predictor := Predictor(model, backend="jax")).guide(task)
    np.testing.assert_allclose(guide.values(states), expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(guide.values(states[:1]), expected[:1], rtol=1e-4, atol=1e-4)
    assert len(predictor.network.shapes.layouts) > 1
    assert max(layout.states for layout in predictor.network.shapes.layouts) < len(states)


@pytest.mark.usefixtures("quick_compilation")
def test_the_focus_is_a_feature_of_the_last_actions_arguments():
    task = bundled("blocks", 4)
    states, actions = walk(task, np.random.default_rng(0), 1)
    model, options = untrained(task), task.actions(states[1], prune=True)
    # The oracle marks the same objects by a type that has the focus's vector.
    signature = dataclasses.replace(model.signature, types=(*model.signature.types, "marked"))
    params = {name.replace("focus:last", "type:marked"): value for name, value in model.params.items()}
    state, marked = gnnattn.State.from_task(task, states[1], prune=True), task.step(actions[0]).args
    types = tuple(kinds + ("marked",) * (o in marked) for o, kinds in zip(task.instance.objects, task.instance.types))
    state = dataclasses.replace(state, instance=dataclasses.replace(state.instance, types=types))
    expected = gnnattn.predict(gnnattn.Model(model.config.replace(focus=False), signature, params), [state])
    guide = Predictor(model).guide(task)
    np.testing.assert_allclose(
        guide.advice(states[1], options, (states[0], actions[0])).scores, expected.action_scores[0], atol=1e-4
    )
    assert not np.allclose(guide.advice(states[1], options).scores, expected.action_scores[0], atol=1e-3)


@pytest.mark.parametrize("family", ["blocks", "gripper"])
def test_a_long_search_on_400_objects_needs_at_most_six_shapes(family):
    task = bundled(family, 400)
    model = untrained(task, width=32, rounds=30)
    predictor, encoder = Predictor(model, backend="jax"), Encoder(model.encoding, task.instance)
    states = walk(task, np.random.default_rng(0), 300)[0]
    queries = (backend.Query([state], [task.actions(state, prune=True)], 1) for state in states)
    demands = [layout_lib.demands(model.encoding, backend.encode(task, encoder, query)) for query in queries]
    for _ in range(10):
        for row in demands:
            predictor.network.shapes.choose(row, rounds=30)
    assert 1 <= len(predictor.network.shapes.layouts) <= 6


def test_tasks_of_many_sizes_share_a_few_shapes_that_stay_in_proportion():
    model, shapes = untrained(bundled("blocks", 3), "default"), set()
    for size in range(33, 129, 3):
        task = bundled("blocks", size)
        query = backend.Query([task.initial_state], [task.actions(task.initial_state)], 1)
        demands = layout_lib.demands(
            model.encoding, backend.encode(task, Encoder(model.encoding, task.instance), query)
        )
        layout, _ = layouts.LayoutPool(model.encoding).choose(demands, rounds=8)
        assert size <= layout.objects <= 2 * size
        shapes.add(layout)
    assert len(shapes) <= 3


def test_a_large_state_gets_no_room_in_proportion_for_the_arities_that_it_hardly_uses():
    signature = gnnattn.Signature.of({"edge": 2, "rare": 5})
    encoding = gnnattn.preset("attention").encoding(signature)
    sizes = {"states": 1, "objects": 30_000, "largest": 0, "actions": 0}
    needed = layout_lib.Layout(encoding, **sizes, atoms=(200_000, 3), projections=(60_000, 15))
    layout = layouts.coarse(needed)
    assert layout.holds(needed) and layout.atoms[0] < 250_000 and layout.atoms[1] < 20_000


def test_long_chains_get_more_rounds():
    small, large = bundled("visitall", 4), bundled("visitall", 100)
    predictor = Predictor(untrained(small, rounds=4, max_rounds=16))
    assert [Evaluator(predictor.model, predictor.network, task, Budget()).rounds for task in (small, large)] == [4, 16]
    assert depth.longest_chain(large) == 2 * (10 - 1)


@pytest.mark.usefixtures("quick_compilation")
def test_solve_takes_tasks_without_objects_and_warns_of_a_goal_it_cannot_see(caplog):
    bell = """(define (domain bell) (:predicates (quiet) (rung))
      (:action ring :precondition (quiet) :effect (and (rung) (not (quiet)))))"""
    task = task_of(bell, "(define (problem once) (:domain bell) (:init (quiet)) (:goal (rung)))")
    model = untrained(task)
    assert gnnattn.solve(model, task).plan == ("(ring)",)
    other = task_of(bell, "(define (problem once) (:domain bell) (:init (quiet)) (:goal (not (quiet))))")
    assert gnnattn.solve(model, other, search="gbfs").plan == ("(ring)",)
    assert "(not (quiet ...))" in caplog.text
    with pytest.raises(gnnattn.InputError, match="another domain"):
        gnnattn.solve(model, bundled(generators.FAMILIES[0], 3))


def test_a_search_of_the_users_is_limited_and_its_plan_is_checked():
    task = bundled("blocks", 4)
    model = untrained(task)

    def wander(task, guide):
        while True:
            guide.values([task.initial_state])

    solution = gnnattn.solve(model, task, search=wander, max_evaluations=5)
    assert (solution.status, solution.evaluations) == ("evaluation_limit", 5)
    assert gnnattn.solve(model, task, search=wander, time_limit=0).status == "time_limit"
    assert gnnattn.solve(model, task, search=lambda task, guide: None).status == "stuck"
    short = gnnattn.solve(model, task, search=lambda task, guide: gnnattn.SEARCHES["gbfs"](task, guide)[:-1])
    assert short.status == "invalid_plan" and "goal" in short.detail and "report" not in short.detail
    by_name, by_function = (gnnattn.solve(model, task, search=search) for search in ("gbfs", gnnattn.SEARCHES["gbfs"]))
    assert by_name.solved and by_name.plan == by_function.plan


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("family, size", [("blocks", 9), ("gripper", 10), ("tools", 4)])
def test_twelve_steps_of_a_loop_on_predict_compile_at_most_three_times(family, size, monkeypatch):
    task, shapes, infer = bundled(family, size), set(), jitted.infer
    monkeypatch.setattr(jitted, "infer", lambda *inputs: shapes.add(inputs[2].layout) or infer(*inputs))
    model = untrained(task)
    for state in walk(task, np.random.default_rng(0), 12)[0]:
        successors = [gnnattn.State.from_task(task, task.successor(state, action)) for action in task.actions(state)]
        values = [gnnattn.predict(model, successors, backend=backend).values for backend in ("jax", "native")]
        np.testing.assert_allclose(*values, rtol=1e-4, atol=1e-4)
    assert 1 <= len(shapes) <= 3


def test_a_task_past_its_limit_keeps_its_count_of_objects_and_is_never_read_by_the_caller(tmp_path, monkeypatch):
    (problem,) = gnnattn.generate("blocks", [4], 1, tmp_path)
    model = untrained(gnnattn.load_task(tmp_path / "domain.pddl", problem))
    monkeypatch.setattr(pddl, "read_problem", None)

    def crash(task, guide):
        raise MemoryError

    (outcome,) = gnnattn.evaluate(model, tmp_path / "domain.pddl", problem, search=crash)
    assert (outcome.objects, outcome.solution.status) == (4, "memory_limit")
