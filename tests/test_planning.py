"""Tasks, state spaces and labels, against a slow interpreter."""

import math

import numpy as np
import pytest
from planning_cases import Oracle, as_set, bundled, lamps, task_of, tolls, walk

import gnnattn
from gnnattn import generators, pddl
from gnnattn.data import labels
from gnnattn.inference import depth
from gnnattn.planning import downward, space
from gnnattn.plans import checking
from gnnattn.teaching import sources

SIZES = {"blocks": 4, "gripper": 3, "elevator": 2, "visitall": 6, "roads": 3, "tools": 3}


def planned(task):
    return sources.label_problem(task.domain, task.problem, sources.LabelOptions(planner=True), expand=False).labels[0]


def expanded(task):
    whole = space.expand(task, max_states=10**5)
    return whole, whole.own_distances()


def unpacked(task, found):
    """Each state as a set, and for each example its actions by name with their positions."""
    states = [as_set(task, rows) for rows in np.split(found.atoms, found.atom_counts.cumsum()[:-1])]
    steps = [named(task, row) for row in found.actions]
    ends = found.action_counts.cumsum()
    return states, [{steps[i]: i for i in range(end - n, end)} for end, n in zip(ends, found.action_counts)]


def named(task, row):
    return pddl.Atom(task.domain.schemas[row[0]].name, tuple(task.instance.objects[o] for o in row[1:] if o >= 0))


@pytest.mark.parametrize("family", generators.FAMILIES)
def test_a_state_space_has_the_oracles_states_and_distances(family):
    task = bundled(family, SIZES[family])
    whole, distances = expanded(task)
    assert {as_set(task, task.atoms(s)): d for s, d in zip(whole.states, distances)} == Oracle(task).values


def test_blocks_has_the_known_number_of_states():
    # 73 ways to stack four blocks, and 4 · 13 with one in the hand.
    assert len(space.expand(bundled("blocks", 4), max_states=125).states) == 125
    with pytest.raises(space.OverLimit, match="more than 124 states"):
        space.expand(bundled("blocks", 4), max_states=124)
    with pytest.raises(space.OverLimit, match="time"):
        space.expand(bundled("blocks", 4), max_states=125, deadline=0)


@pytest.mark.parametrize(
    ("roads", "cost"),
    [
        ({("start", "end"): 10, ("start", "mid"): 1, ("mid", "end"): 2.5}, 3.5),
        ({("start", "end"): 1, ("start", "mid"): 0, ("mid", "end"): 0}, 0),
        ({("start", "mid"): 1, ("end", "mid"): 1}, math.inf),
    ],
)
def test_costs_and_dead_ends(roads, cost):
    task = tolls(roads)
    assert sources.label_problem(task.domain, task.problem, sources.LabelOptions()).initial_cost == cost


def test_conditional_effects_and_derived_atoms():
    task = lamps()
    whole, distances = expanded(task)
    assert distances[whole.position[task.initial_state]] == 2
    assert sorted(map(str, map(task.step, task.actions(task.initial_state)))) == ["(press a)", "(press b)", "(press c)"]
    (goal,) = whole.states[distances == 0]
    assert {str(atom) for atom in task.named_atoms(task.atoms(goal))} == {"(bright)", "(lit a)", "(lit b)", "(lit c)"}


@pytest.mark.parametrize("family", ["blocks", "gripper", "tools", "roads"])
def test_labels_of_a_space_are_exact_under_every_goal(family):
    task = bundled(family, SIZES[family])
    options = sources.LabelOptions(examples=60, more_goals=3)
    sets, oracle = sources.label_problem(task.domain, task.problem, options).labels, Oracle(task)
    assert len(sets) > 1
    for found in sets:
        values = oracle.distances(set(task.named_atoms(found.instance.goal)))
        states, examples = unpacked(task, found)
        assert found.values.tolist() == [values[state] for state in states]
        for state, actions, previous in zip(states, examples, found.previous):
            edges = oracle.edges[state]
            assert {values[edges[step]] for step in actions} == {values[successor] for successor in edges.values()}
            for step, i in actions.items():
                assert states[found.targets[i]] == edges[step]
                assert values[state] == math.inf or found.regrets[i] == 1 + values[edges[step]] - values[state]
            if previous[0] >= 0:
                assert any(out.get(named(task, previous)) == state for out in oracle.edges.values())


def test_kept_states_are_spread_over_the_distances():
    values = np.repeat([0, 1, 2, np.inf], [2, 1000, 50, 500])
    kept = values[labels.spread(values, 32, np.random.default_rng(0))]
    assert np.unique(kept, return_counts=True)[1].tolist() == [2, 10, 10, 10]


@pytest.mark.parametrize("family", ["blocks", "gripper", "elevator", "roads"])
def test_labels_along_the_planners_plan_are_optimal(family):
    task = bundled(family, SIZES[family])
    found, oracle = planned(task), Oracle(task)
    states, examples = unpacked(task, found)
    known = ~np.isnan(found.values)
    assert found.values[known].tolist() == [oracle.values[state] for state, k in zip(states, known) if k]
    assert not known.all()  # The siblings.
    for state, actions in zip(states, examples):
        best = [step for step, i in actions.items() if found.regrets[i] == 0]
        assert bool(best) == (oracle.values[state] > 0)
        assert all(oracle.values[oracle.edges[state][step]] == oracle.values[state] - 1 for step in best)


def test_the_planner_keeps_to_its_limit_and_to_costs():
    large = bundled("blocks", 9)
    assert downward.find_plan(large.domain, large.problem, max_evaluations=3).status == "over_limit"
    task = tolls({("start", "end"): 10, ("start", "mid"): 1, ("mid", "end"): 1})
    assert planned(task).values[0] == 2
    assert planned(lamps()).values[0] == 2


@pytest.mark.parametrize("family", ["gripper", "tools", "elevator"])
def test_pruning_keeps_one_action_for_every_outcome(family):
    task = bundled(family, SIZES[family] + 1)
    whole, distances = expanded(task)
    for state in np.random.default_rng(0).choice(whole.states, 60):
        every, kept = task.actions(state), task.actions(state, prune=True)
        assert set(kept) <= set(every)
        outcomes = [
            {(task.step(a).predicate, distances[whole.position[task.successor(state, a)]]) for a in actions}
            for actions in (every, kept)
        ]
        assert outcomes[0] == outcomes[1]


def test_pruning_never_grounds_the_symmetric_actions():
    domain = """(define (domain lunch) (:types bread filling plate) (:predicates (fresh ?x) (done))
      (:action make :parameters (?top ?bottom - bread ?f - filling ?p - plate)
        :precondition (and (fresh ?top) (fresh ?bottom) (fresh ?f) (fresh ?p))
        :effect (and (not (fresh ?top)) (not (fresh ?bottom)) (done))))"""
    names = {kind: [f"{kind}{i}" for i in range(300)] for kind in ("bread", "filling", "plate")}
    objects = " ".join(f"{' '.join(group)} - {kind}" for kind, group in names.items())
    init = " ".join(f"(fresh {name})" for group in names.values() for name in group)
    task = task_of(domain, f"(define (problem p) (:domain lunch) (:objects {objects}) (:init {init}) (:goal (done)))")
    # Of 8.1 billion actions, two differ: the slices are the same one, or not.
    assert sorted(len(set(task.step(a).args)) for a in task.actions(task.initial_state, prune=True)) == [3, 4]


def test_objects_that_differ_only_in_cost_are_not_twins():
    task = tolls({("start", "a"): 1, ("start", "b"): 2, ("start", "c"): 2} | {(x, "end"): 1 for x in "abc"})
    assert sorted(task.cost(a) for a in task.actions(task.initial_state, prune=True)) == [1, 2]


def test_only_actions_that_use_something_up_are_excused():
    task = bundled("tools", 3)
    (found,) = sources.label_problem(task.domain, task.problem, sources.LabelOptions()).labels
    oracle, (states, examples) = Oracle(task), unpacked(task, found)
    excused = [(s, step) for s, actions in zip(states, examples) for step, i in actions.items() if found.harmless[i]]
    assert excused
    for state, step in excused:
        after = oracle.edges[state][step]
        assert oracle.values[after] < math.inf
        assert any(oracle.distances({atom})[after] == math.inf for atom in state - after)
    assert not any(bundled("blocks", 3).consuming + bundled("gripper", 2).consuming)


def test_the_longest_chain_of_a_grid_is_its_diameter():
    assert depth.longest_chain(bundled("visitall", 25)) == 8
    assert depth.longest_chain(tolls({(f"p{i}", f"p{i + 1}"): 1 for i in range(12)})) == 12


@pytest.mark.parametrize("without_native", ["", "1"])
def test_an_action_is_refused_where_it_does_not_apply(without_native, monkeypatch):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without_native)
    for task, name in ((tolls({("start", "end"): 1}), "(go start end)"), (lamps(), "(press c)")):
        (action,) = (action for action in task.actions(task.initial_state) if str(task.step(action)) == name)
        after = task.successor(task.initial_state, action)
        with pytest.raises(gnnattn.InputError, match="does not apply") as refusal:
            task.successor(after, action)
        assert name in str(refusal.value)


@pytest.mark.parametrize("action_atoms", [False, True])
def test_action_scores_are_in_the_order_of_the_tasks_actions(action_atoms):
    task = bundled("gripper", 5)
    config = gnnattn.preset("default", width=8, rounds=2, action_atoms=action_atoms)
    model = gnnattn.Model.initial(config, gnnattn.Signature.from_domain(task.domain, [task.problem]))
    assert len(task.actions(task.initial_state, prune=True)) < len(task.actions(task.initial_state))
    for state in walk(task, np.random.default_rng(0), 3)[0]:
        whole, pruned = (gnnattn.State.from_task(task, state, prune=prune) for prune in (False, True))
        heads = gnnattn.predict(model, [whole, pruned])
        actions, kept = task.actions(state), task.actions(state, prune=True)
        assert len(heads.action_scores[0]) == len(actions)
        assert heads.values[0] == pytest.approx(heads.values[1], abs=1e-4)
        for action, score in zip(kept, heads.action_scores[1], strict=True):
            assert heads.action_scores[0][task.symmetric(state, actions, [action])] == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize("without_native", ["", "1"])
@pytest.mark.parametrize("precondition", ["(ready ?a)", "(or (ready ?a) (done ?a))"])
def test_parameters_that_nothing_reads_are_not_enumerated(precondition, without_native, monkeypatch, tmp_path):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without_native)
    task = task_of(
        f"""(define (domain d) (:predicates (ready ?x) (done ?x))
            (:action go :parameters (?b ?a ?c ?d ?e) :precondition {precondition} :effect (done ?a)))""",
        "(define (problem p) (:objects a b c d e f g) (:init (ready f) (ready g)) (:goal (done g)))",
    )
    assert len(task.actions(task.initial_state)) == len(task.actions(task.initial_state, prune=True)) == 2
    (tmp_path / "plan").write_text("(go b g c d e)")
    assert checking.checked(task, checking.read(task, tmp_path / "plan")).solved


@pytest.mark.parametrize("without_native", ["", "1"])
def test_reading_a_plan_lists_no_other_action(without_native, monkeypatch, tmp_path):
    monkeypatch.setenv("GNNATTN_NO_NATIVE", without_native)
    task = task_of(
        "(define (domain d) (:predicates (met ?x ?y)) (:action meet :parameters (?x ?y) :effect (met ?x ?y)))",
        "(define (problem p) (:objects a b c d) (:init) (:goal (and (met c b) (met a d))))",
    )
    (tmp_path / "plan").write_text("(meet c b) (meet a d) (meet c b)")
    plan = checking.read(task, tmp_path / "plan")
    assert plan == [0, 1, 0]  # Actions are numbered as they are met, and all 16 apply.
    assert checking.checked(task, plan).plan == ("(meet c b)", "(meet a d)", "(meet c b)")


def test_costs_are_printed_in_full():
    task = tolls({("start", "end"): 123456789012.5})
    solution = checking.checked(task, task.actions(task.initial_state))
    assert "cost 123456789012.5," in solution.summary() and "= 123456789012.5 " in solution.plan_text()
