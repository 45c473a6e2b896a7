"""Derived problems, the labels that actors make, the curriculum, and that a model learns from its own search alone."""

import logging
import re

import jobs
import numpy as np
import pytest
from planning_cases import bundled, lamps, task_of
from test_search import untrained

import gnnattn
from gnnattn import pddl
from gnnattn.planning import space, tables
from gnnattn.plans import checking
from gnnattn.search import best_first
from gnnattn.search.base import Advice, Stopped
from gnnattn.search.options import SearchOptions
from gnnattn.teaching import derived, episodes, hindsight, plan_labels
from gnnattn.teaching.curriculum import Curriculum, Outcome
from gnnattn.teaching.teacher import Teacher
from gnnattn.training import assessment

in_process = jobs.in_process
LINE = """(define (domain line) (:predicates (at ?x) (next ?x ?y) (dirty ?x))
  (:action move :parameters (?x ?y) :precondition (and (at ?x) (next ?x ?y)) :effect (and (at ?y) (not (at ?x))))
  (:action clean :parameters (?x) :precondition (and (at ?x) (dirty ?x)) :effect (not (dirty ?x))))"""


def line(length, goal):
    places = [f"p{i}" for i in range(length)]
    init = [f"(next {a} {b}) (next {b} {a}) (dirty {b})" for a, b in zip(places, places[1:])]
    body = f"(:objects {' '.join(places)}) (:init (at p0) {' '.join(init)}) (:goal {goal})"
    return f"(define (problem p) (:domain line) {body})"


def optimal(task, labels):
    """V* of each labelled state, from the whole state space."""
    whole = space.expand(task, max_states=10**5)
    places = {frozenset(map(tuple, task.atoms(state).tolist())): i for i, state in enumerate(whole.states)}
    states = np.split(labels.atoms, labels.atom_counts.cumsum()[:-1])
    distances = whole.distances(labels.instance.goal, labels.instance.negative_goal)
    return distances[[places[frozenset(map(tuple, atoms.tolist()))] for atoms in states]]


@pytest.mark.parametrize("seed", range(len(episodes.WAYS)))
@pytest.mark.parametrize("make", [lambda: bundled("blocks", 5), lambda: bundled("tools", 3), lamps])
def test_an_episodes_values_are_upper_bounds_and_its_dead_ends_are_real(make, seed):
    task, rng = make(), np.random.default_rng(seed)
    part = derived.with_open_goals(derived.after_walk(task, min(seed, 1), rng), 2, rng)
    teacher = Teacher(known_share=1.0)
    sets, _, _ = episodes.episode(
        part, gnnattn.Predictor(untrained(task)).guide(part), teacher, rng, way=seed, successors=True
    )
    assert sum(np.isfinite(labels.values).sum() for labels in sets) > 1
    for labels in sets:
        exact, known = optimal(task, labels), ~np.isnan(labels.values)
        assert (labels.values[known] >= exact[known]).all()
        assert (np.isinf(labels.values) <= np.isinf(exact)).all()
        assert ((labels.values == 0) == (exact == 0))[known].all()


@pytest.mark.parametrize("way", [2, 3])  # Those that have relaxed plans from the start.
@pytest.mark.parametrize("goal", ["(at p3)", "(and (at p3) (at p0))"], ids=["solved", "failed"])
def test_an_episode_labels_the_step_into_a_pit_as_a_dead_end(goal, way):
    """Each place of a corridor has a way down into a pit of two places, which has no way out."""
    roads = [(f"p{i}", f"p{i + 1}") for i in range(3)] + [(f"p{i + 1}", f"p{i}") for i in range(3)]
    roads += [(f"p{i}", "pit") for i in range(4)] + [("pit", "deeper"), ("deeper", "pit")]
    init = " ".join(f"(next {a} {b})" for a, b in roads)
    body = f"(:objects p0 p1 p2 p3 pit deeper) (:init (at p0) {init}) (:goal {goal})"
    task = task_of(LINE, f"(define (problem p) (:domain line) {body})")

    def downwards(state, actions, arrival):
        return Advice(0.0, -np.inf, np.array([float(task.step(a).args[1] in ("pit", "deeper")) for a in actions]))

    teacher = Teacher(known_share=1.0, label_neighbourhood=0)  # A neighbourhood would prove dead ends too.
    guide = gnnattn.Guide(lambda states: np.zeros(len(states)), downwards)
    sets, _, _ = episodes.episode(task, guide, teacher, np.random.default_rng(0), way=way)
    places = task.named_atoms(sets[0].atoms)  # One atom a state.
    assert [str(at) for at, value in zip(places, sets[0].values) if np.isinf(value)] == ["(at pit)"]


@pytest.mark.parametrize("family, size", [("gripper", 3), ("tools", 3), ("blocks", 5)])
def test_along_an_optimal_plan_every_action_that_is_marked_best_is_optimal(family, size):
    task = bundled(family, size)
    guide = gnnattn.Guide(lambda states: np.zeros(len(states)))
    labels = plan_labels.from_plan(
        task, gnnattn.SEARCHES["wastar"](task, guide), "planner", np.random.default_rng(0), orders=4, successors=True
    )
    exact, examples = optimal(task, labels), len(labels.action_counts)
    sources, best = np.arange(examples).repeat(labels.action_counts), labels.regrets == 0
    np.testing.assert_array_equal(labels.values[:examples], exact[:examples])
    np.testing.assert_array_equal(exact[labels.targets[best]], exact[sources[best]] - 1)
    assert set(sources[best]) == set(np.flatnonzero(exact[:examples]))


def test_a_step_that_could_come_first_is_marked_best_there():
    task = task_of(
        jobs.SWITCH,
        "(define (problem p) (:domain switch) (:objects a b c) (:init (stuck a)) (:goal (and (on a) (on b))))",
    )
    actions = {str(task.step(action)): action for action in task.actions(task.initial_state).tolist()}
    labels = plan_labels.from_plan(task, [actions["(flip a)"], actions["(flip b)"]], "policy", np.random.default_rng(0))
    first = slice(labels.action_counts[0])
    assert sorted(labels.actions[first][labels.regrets[first] == 0, 1]) == [0, 1]


def test_taking_a_spare_is_harmless_on_a_detour_as_on_the_plan():
    domain = """(define (domain d) (:predicates (lies ?x) (has ?x) (away) (done))
      (:action take :parameters (?x) :precondition (and (lies ?x) (not (away))) :effect (and (has ?x) (not (lies ?x))))
      (:action leave :precondition (not (away)) :effect (away))
      (:action use :parameters (?x) :precondition (and (has ?x) (away)) :effect (done)))"""
    text = "(:objects a b c) (:init (lies a) (lies b) (lies c)) (:goal (done))"
    task = task_of(domain, f"(define (problem p) (:domain d) {text})")
    leave, take, use = range(3)
    plan = checking.from_rows(task, [(take, 0), (leave,), (use, 0)])
    detour = checking.from_rows(task, [(take, 0), (take, 1), (take, 2), (leave,), (use, 0)])
    labels = plan_labels.from_plan(task, plan, "policy", np.random.default_rng(0), detours=[detour], transitions=1000)
    needless = (labels.actions[:, 0] == take) & (labels.regrets != 0)
    assert needless.sum() == 2  # With one in hand, and with two. The others are symmetric.
    assert labels.harmless[needless].all()


def test_a_derived_goal_keeps_what_holds_and_may_be_negative_or_nearer():
    rng = np.random.default_rng(0)
    task = task_of(LINE, line(9, "(and (not (dirty p0)) (not (dirty p3)) (not (dirty p5)) (not (dirty p7)))"))
    part = derived.with_open_goals(task, 2, rng)
    assert len(part.required[1]) == 3 and part.open_goals(part.initial_state).sum() == 2
    task = task_of(LINE, line(9, "(at p8)"))
    goals = [str(derived.with_open_goals(task, share, rng).problem.goal[0]) for share in (0.1, 0.5, 1)]
    assert goals == ["(at p1)", "(at p4)", "(at p8)"]


STAIRS = """(define (domain stairs) (:types tower level)
  (:predicates (height ?t - tower ?h - level) (next ?a ?b - level))
  (:action raise :parameters (?t - tower ?a ?b - level) :precondition (and (height ?t ?a) (next ?a ?b))
    :effect (and (height ?t ?b) (not (height ?t ?a)))))"""


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.7, 0.85])
def test_a_nearer_goal_neither_contradicts_a_kept_goal_nor_loses_an_object_that_it_needs(share):
    task = task_of(
        STAIRS,
        """(define (problem p) (:domain stairs) (:objects t u - tower h0 h1 h2 h3 h4 h5 - level)
        (:init (height t h0) (height u h3) (next h0 h1) (next h1 h2) (next h2 h3) (next h3 h4) (next h4 h5))
        (:goal (and (height t h5) (height u h3))))""",
    )
    part = derived.with_open_goals(task, share, np.random.default_rng(0))
    assert 0 < len(gnnattn.SEARCHES["wastar"](part, gnnattn.Guide(lambda states: np.zeros(len(states))))) < 5


def test_going_on_from_a_whole_plan_leaves_it_by_a_walk_that_uses_nothing_up():
    task = task_of(LINE, line(6, "(not (dirty p5))"))
    plan, rng = gnnattn.SEARCHES["wastar"](task, gnnattn.Guide(lambda s: np.zeros(len(s)))), np.random.default_rng(0)
    starts = {derived.going_on(task, plan, 3, rng).initial_state for _ in range(20)}
    assert len(starts) > 2
    assert {len(task.atoms(state)) for state in starts} == {len(task.atoms(task.initial_state))}


def test_a_dead_start_is_labelled_as_one_and_moves_no_edge():
    task = task_of(LINE, line(3, "(dirty p0)"))
    assert derived.has_no_relaxed_plan(task)
    (labels,), plan, _ = episodes.dead_start(task, np.random.default_rng(0))
    assert plan is None and labels.values.tolist() == [np.inf]
    before = Curriculum.first([10] * 3, ways=2)
    after = before.after(Outcome(1, 0, 0, True, True, False, False, 150))
    assert after.moved < before.moved and (after.goals_elsewhere, after.ways) == (before.goals_elsewhere, before.ways)


@pytest.mark.parametrize("goal", ["(at p29)", "(and (not (dirty p1)) (not (dirty p29)))"])
def test_a_failed_search_has_solved_something_in_hindsight(goal):
    task = task_of(LINE, line(30, goal))
    guide = gnnattn.Predictor(untrained(task)).guide(task, gnnattn.Budget(max_evaluations=20))
    search = best_first.BestFirst(task, guide, SearchOptions(), best_first.OF_THE_NETWORK)
    with pytest.raises(Stopped):
        search.run()
    easier, plan = hindsight.solved_by(search.attempts)
    assert plan and checking.is_valid(easier, plan) and not easier.is_goal(easier.initial_state)


def test_the_curriculum_moves_to_the_edge():
    curriculum, rng = Curriculum.first([10] * 30, ways=2), np.random.default_rng(0)
    for _ in range(600):  # The policy solves the first ten problems. Of the others, the search manages six goals.
        number = curriculum.choose(rng)
        goals = min(curriculum.draw_goals(number, rng, is_moved=False), 20)
        curriculum = curriculum.after(
            Outcome(number, 0, goals, goals == 20, False, number < 10 or goals <= 6, number < 10, 500)
        )
    assert min(curriculum.goals[:4]) >= 20 and 3 < np.mean(curriculum.goals[20:]) < 9
    shares = assessment.by_size(curriculum)
    assert shares["policy_solves_small"] > 0.6 and shares["search_solves_large"] < 0.05


def test_orders_and_arithmetic_are_tables_and_maps_are_not():
    n, atom = range(20), lambda name, *arguments: pddl.Atom(name, tuple(map(str, arguments)))
    atoms = [atom("sum", a, b, a + b) for a in n for b in n if a + b in n]
    atoms += [atom("less", a, b) for a in n for b in n if a < b] + [atom("tall", a, b) for a in n for b in n if a < b]
    atoms += [atom("road", a, b) for a in n for b in n if (a + b) % 2] + [atom("next", a, a + 1) for a in n]
    atoms += [atom("likes", a, f"x{b}") for a in n for b in n]
    assert tables.find(atoms, {"sum", "less", "road", "next", "likes"}) == {"sum", "less"}


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("preset", ["default", "attention"])
def test_a_model_learns_a_negative_goal_from_its_own_search_alone(tmp_path, preset, caplog):
    def all_clean(length):
        return line(length, f"(and {' '.join(f'(not (dirty p{i}))' for i in range(length))})")

    (tmp_path / "domain.pddl").write_text(LINE)
    for length in range(4, 10):
        (tmp_path / f"p{length}.pddl").write_text(all_clean(length))
    options = {"steps": 200, "round_steps": 50, "round_effort": 1500, "round_parts": 2, "validations": 1, "shards": 1}
    options |= {"preset": preset, "width": 16, "rounds": 3, "max_rounds": 0, "max_states": 1, "batch_size": 16}
    options["seed"] = seed = {"default": 2, "attention": 0}[preset]  # With these, the first weights are no good.
    with caplog.at_level(logging.INFO, "gnnattn"):
        model = gnnattn.train(tmp_path / "domain.pddl", tmp_path, **options)
    assert "labelled 0 states" in caplog.text and re.search(r"\d+% \(\d+%\) up to 5 objects", caplog.text)
    task, search = task_of(LINE, all_clean(25)), "rollout" if preset == "default" else "greedy"
    trained, twin = (gnnattn.solve(model, task, search=search, untrained=flag, seed=seed) for flag in (False, True))
    assert len(trained.plan) == 48 and (not twin.solved or len(twin.plan) > 48)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize("max_states", [1, 1000])
def test_an_unsolvable_validation_problem_is_named_and_not_held_against_the_model(tmp_path, max_states, caplog):
    (tmp_path / "domain.pddl").write_text(LINE)
    for length, goal in ((3, "(at p2)"), (4, "(at p3)"), (5, "(and (at p1) (at p2))")):
        (tmp_path / f"p{length}.pddl").write_text(line(length, goal))
    options = jobs.SMALL | {"preset": "default", "steps": 2, "round_effort": 100, "round_parts": 1}
    with caplog.at_level(logging.INFO, "gnnattn"):
        gnnattn.train(tmp_path / "domain.pddl", tmp_path, max_states=max_states, **options)
    assert re.search(r"p5\.pddl: this problem is unsolvable", caplog.text)
    assert "solved 0 of" not in caplog.text


@pytest.mark.parametrize(
    "solved, search, policy, text",
    [
        (3, 0.0, 0.0, r"3 of 3 validation problems, the largest with 7 objects$"),
        (1, None, None, "has not practised"),
        (1, 0.1, 0.0, "fails on the smallest"),
        (1, 1.0, 0.1, "still needs the search"),
        (1, 1.0, 1.0, "does not carry over"),
    ],
)
def test_the_last_message_names_the_cause(solved, search, policy, text):
    line = {"validation_solved": solved, "validation_problems": 3, "validation_objects": 7}
    line |= {} if search is None else {"search_solves_small": search, "policy_solves_small": policy}
    assert re.search(text, assessment.advice(line))
