"""Shrunk and grown problems, against each domain's own invariants, closed forms and whole state spaces."""

import collections
import itertools
import math
import sys

import numpy as np
import pytest
from exact_tasks import ExactTask
from jobs import ROOT, expect, spawn
from planning_cases import bundled, task_of
from random_tasks import random_task
from scipy.sparse import csgraph
from test_maps import grid, pairs

from gnnattn import native
from gnnattn.planning import interpreter, space
from gnnattn.planning.task import Task
from gnnattn.teaching.sizes.resizing import Resizer
from gnnattn.teaching.teacher import Teacher

compiled = pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
seeds = pytest.mark.parametrize("seed", range(3))


def smaller(task, seed):
    problems = Resizer(task.domain, task.problem).smaller(Teacher(smaller_problems=2), np.random.default_rng(seed))
    versions = [Task(task.domain, problem) for problem in problems]
    assert versions and all(len(version.problem.objects) < len(task.problem.objects) for version in versions)
    return versions


def larger(task, seed, factor=2):
    version = Resizer(task.domain, task.problem).larger(factor, np.random.default_rng(seed))
    assert len(version.problem.objects) > len(task.problem.objects)
    return version


def versions(task, seed):
    return [*smaller(task, seed), larger(task, seed)]


def least_cost(task):
    whole = space.expand(task, max_states=10**5)
    return whole.own_distances()[whole.position[task.initial_state]]


def args(atoms, predicate):
    return [atom.args for atom in atoms if atom.predicate == predicate]


def typed(task, kind):
    return {name for name, own in task.problem.objects.items() if own == kind}


def problem(domain, objects, init, goal, more=""):
    body = f"(:objects {objects}) (:init {' '.join(init)}) (:goal (and {' '.join(goal)})) {more}"
    return task_of(f"(define (domain d) {domain})", f"(define (problem p) (:domain d) {body})")


@seeds
def test_blocks_stay_in_towers(seed):
    task = bundled("blocks", 12, seed)
    on_table = next(name for name in task.predicates if "table" in name)
    for version in versions(task, seed):
        init, blocks = version.problem.init, sorted(version.problem.objects)
        assert sorted(atom[0] for atom in args(init, "on") + args(init, on_table)) == blocks
        assert sorted(atom[-1] for atom in args(init, "on") + args(init, "clear")) == blocks
        for atoms in (init, version.problem.goal):
            below = dict(args(atoms, "on"))
            assert len(set(below.values())) == len(args(atoms, "on"))
            for block in blocks:  # No tower is a ring.
                for _ in blocks:
                    block = below.get(block)
                assert block is None
        assert version.num_open_goals
    assert min(len(version.problem.objects) for version in smaller(task, seed)) == 4


def sides(task, predicate):
    """The height and width of a map, which must be a whole grid."""
    links = pairs(task, predicate)
    places = sorted({place for link in links for place in link})
    distances = csgraph.shortest_path(np.array([[(a, b) in links for b in places] for a in places], float))
    for width in range(1, len(places) + 1):
        rows, columns = (np.abs(np.subtract.outer(line, line)) for line in np.divmod(np.arange(len(places)), width))
        if len(places) % width == 0 and sorted(distances.ravel()) == sorted((rows + columns).ravel()):
            return len(places) // width, width
    raise AssertionError(f"not a grid: {sorted(links)}")


@seeds
def test_a_grid_loses_and_gains_whole_rows_and_keeps_its_one_robot(seed):
    for version in versions(grid(), seed):
        assert math.prod(sides(version, "next")) == sum(name.startswith("c") for name in version.problem.objects)
        assert pairs(version, "lane") == pairs(version, "next")
        assert pairs(version, "at") == {("c00",)} and version.problem.goal == grid().problem.goal
    assert math.prod(sides(larger(grid(), seed, 2.5), "next")) >= 2.5 * 16


@seeds
def test_a_grid_of_directed_links_does_too_and_its_free_tiles_stay_clear(seed):
    domain = """(:types tile robot) (:predicates (up ?a ?b - tile) (right ?a ?b - tile) (at ?r - robot ?a - tile)
        (clear ?a - tile) (painted ?a - tile))
      (:action go :parameters (?r - robot ?a ?b - tile)
        :precondition (and (at ?r ?a) (clear ?b) (or (up ?a ?b) (up ?b ?a) (right ?a ?b) (right ?b ?a)))
        :effect (and (at ?r ?b) (not (at ?r ?a)) (clear ?a) (not (clear ?b)) (painted ?b)))"""
    cells = list(itertools.product(range(5), repeat=2))
    init = [f"(up t{x}{y} t{x}{y + 1}) (right t{y}{x} t{y + 1}{x})" for x, y in cells if y < 4]
    init += [f"(at r{x} t{x}{y})" if x == y < 3 else f"(clear t{x}{y})" for x, y in cells]
    tiles = [f"t{x}{y}" for x, y in cells]
    task = problem(domain, f"r0 r1 r2 - robot {' '.join(tiles)} - tile", init, [f"(painted {t})" for t in tiles])
    for version in versions(task, seed):
        init, tiles = version.problem.init, typed(version, "tile")
        up, right = dict(args(init, "up")), dict(args(init, "right"))
        height, width = len(tiles) - len(right), len(tiles) - len(up)
        assert height * width == len(tiles)
        assert all(up[right[tile]] == right[up[tile]] for tile in up.keys() & right.keys())
        assert sorted(atom[-1] for atom in args(init, "at") + args(init, "clear")) == sorted(tiles)
        assert sorted(robot for robot, _ in args(init, "at")) == sorted(typed(version, "robot"))
        assert {atom.args[0] for atom in version.problem.goal} == tiles


@seeds
def test_cards_come_and_go_by_whole_ranks(seed):
    domain = """(:types card rank suit) (:predicates (value ?c - card ?r - rank) (of ?c - card ?s - suit)
        (next ?a ?b - rank) (home ?c - card))
      (:action play :parameters (?a ?b - card ?m ?n - rank ?s - suit)
        :precondition (and (home ?a) (value ?a ?m) (next ?m ?n) (value ?b ?n) (of ?a ?s) (of ?b ?s))
        :effect (and (home ?b) (not (home ?a))))"""
    cards = {f"{suit}{rank}": (suit, rank) for suit in "xyz" for rank in range(9)}
    init = [f"(value {card} n{rank}) (of {card} {suit})" for card, (suit, rank) in cards.items()]
    init += [f"(next n{rank} n{rank + 1})" for rank in range(8)] + [f"(home {suit}0)" for suit in "xyz"]
    objects = f"{' '.join(cards)} - card {' '.join(f'n{rank}' for rank in range(9))} - rank x y z - suit"
    task = problem(domain, objects, init, [f"(home {suit}8)" for suit in "xyz"])
    for version in versions(task, seed):
        ranks, suits = typed(version, "rank"), typed(version, "suit")
        value, suit = dict(args(version.problem.init, "value")), dict(args(version.problem.init, "of"))
        deck = sorted((value[card], suit[card]) for card in typed(version, "card"))
        assert deck == sorted(itertools.product(ranks, suits))
        assert least_cost(version) == len(version.problem.goal) * (len(ranks) - 1)


def toll_road(length):
    domain = """(:types place) (:predicates (at ?x - place) (road ?x ?y - place) (seen ?x - place))
      (:functions (toll ?x ?y - place) (height ?x - place) (total-cost))
      (:action go :parameters (?x ?y - place) :precondition (and (at ?x) (road ?x ?y) (>= (height ?y) 0))
        :effect (and (at ?y) (not (at ?x)) (seen ?y) (increase (total-cost) (toll ?x ?y))))"""
    places = [f"p{number}" for number in range(length)]
    ways = [*itertools.pairwise(places), *itertools.pairwise(places[::-1])]
    init = [f"(road {a} {b}) (= (toll {a} {b}) 7)" for a, b in ways] + [f"(= (height {a}) 1)" for a in places]
    goal = [f"(seen {place})" for place in places]
    return problem(domain, f"{' '.join(places)} - place", ["(at p0)", *init], goal, "(:metric minimize (total-cost))")


@seeds
def test_a_road_has_tolls_heights_and_goals_at_any_length(seed):
    """The cheapest plan goes one step and back, to see its start, and then to the far end."""
    for version in versions(toll_road(9), seed):
        places = len(version.problem.objects)
        assert len(version.problem.goal) == places
        assert least_cost(version) == 7 * (places + 1)


@seeds
def test_a_chain_of_numeric_goals_closes_up(seed):
    domain = "(:functions (v ?c)) (:action up :parameters (?c) :effect (increase (v ?c) 1))"
    counters = [f"c{number}" for number in range(10)]
    goal = [f"(< (v {a}) (v {b}))" for a, b in itertools.pairwise(counters)]
    task = problem(domain, " ".join(counters), [f"(= (v {counter}) 0)" for counter in counters], goal)
    for version in versions(task, seed):
        above = {comparison.left.args: comparison.right.args for comparison in version.numeric_goal}
        assert len(set(above.values())) == len(above) == len(version.problem.objects) - 1
        assert len(version.problem.values) == len(version.problem.objects)


@seeds
def test_a_hoist_comes_and_goes_with_its_depot_and_constants_stay(seed):
    domain = """(:types depot hoist) (:constants base - depot)
      (:predicates (in ?h - hoist ?d - depot) (served ?d - depot))
      (:action serve :parameters (?h - hoist ?d - depot) :precondition (in ?h ?d) :effect (served ?d))"""
    depots = ["base", *(f"d{number}" for number in range(11))]
    objects = f"{' '.join(depots[1:])} - depot {' '.join(f'h-{depot}' for depot in depots)} - hoist"
    task = problem(domain, objects, [f"(in h-{d} {d})" for d in depots], [f"(served {d})" for d in depots])
    for version in versions(task, seed):
        hoists, places = zip(*args(version.problem.init, "in"))
        assert sorted(hoists) == sorted(typed(version, "hoist"))
        assert sorted(places) == sorted(typed(version, "depot")) and "base" in places


@compiled
@seeds
@pytest.mark.parametrize(("family", "size"), [("gripper", 12), ("elevator", 9), ("roads", 10), ("tools", 10)])
def test_the_smallest_version_has_a_plan(family, size, seed):
    assert 0 < least_cost(smaller(bundled(family, size, seed), seed)[-1]) < math.inf


@compiled
@seeds
def test_a_goal_whose_only_means_is_dropped_goes_too(seed):
    domain = """(:types part tool) (:predicates (fits ?t - tool ?p - part) (made ?p - part))
      (:action make :parameters (?t - tool ?p - part) :precondition (fits ?t ?p) :effect (made ?p))"""
    objects = f"{' '.join(f'p{n}' for n in range(30))} - part {' '.join(f't{n}' for n in range(8))} - tool"
    init = [f"(fits t{tool} p{part})" for part in range(30) for tool in range(8) if (part * 7 + tool) % 11 < 5]
    for version in smaller(problem(domain, objects, init, [f"(made p{n})" for n in range(30)]), seed):
        fitted = collections.Counter(part for _, part in args(version.problem.init, "fits"))
        assert version.problem.goal and all(fitted[atom.args[0]] for atom in version.problem.goal)


def test_a_tiny_problem_has_no_smaller_version():
    task = bundled("blocks", 4)
    assert not list(Resizer(task.domain, task.problem).smaller(Teacher(smaller_problems=3), np.random.default_rng(0)))


@pytest.mark.slow
def test_versions_depend_on_the_seed_alone():
    code = """if True:
        import hashlib, test_sizes as t
        tasks = [t.bundled(family, 12) for family in ("blocks", "roads", "visitall")]
        versions = [v.problem for task in tasks for v in t.versions(task, 0)]
        print(hashlib.sha256(repr([(p.objects, p.init, p.values, p.goal) for p in versions]).encode()).hexdigest())"""
    first, second = (spawn(sys.executable, "-c", code, cwd=ROOT / "tests", PYTHONHASHSEED=n) for n in (1, 2))
    expect(first, 0, second.stdout)


@pytest.mark.parametrize("seed", range(40))
def test_any_task_can_be_resized_to_tasks_that_can_be_stepped_through(seed):
    """Random tasks have quantifiers, rules, choices, numbers and metrics. They are grown, and that is shrunk."""
    rng = np.random.default_rng(seed)
    for task in (Task(*random_task(seed, numeric=seed % 2)[:2]), task_of(*ExactTask(seed).texts())):
        grown = Resizer(task.domain, task.problem).larger(4, rng) or task
        problems = Resizer(grown.domain, grown.problem).smaller(Teacher(smaller_problems=1, size_ratio=1.1), rng)
        for version in (grown, *(Task(task.domain, problem) for problem in problems)):
            own = version.problem
            assert own.objects.keys() >= task.domain.constants.keys()
            assert all(own.objects.keys() >= set(atom.args) for atom in (*own.init, *own.values, *own.shown_goal))
            for action in version.actions(version.initial_state).tolist()[:3]:
                flaw = interpreter.replay(version.domain, own, [version.step(action)]).flaw
                assert flaw is None or flaw.cause == "goal"


@seeds
def test_nothing_is_grown_into_a_state_that_the_given_problem_has_no_example_of(seed):
    """Only a block on a peg is a `base`, which a copy in the middle of a tower would be too."""
    domain = """(:types block peg) (:predicates (on ?a - block ?b) (base ?a - block) (done ?a - block))
      (:action x :parameters (?a - block ?b) :precondition (on ?a ?b)
        :effect (and (done ?a) (not (on ?a ?b)) (not (base ?a))))"""
    init = ["(on a p) (base a) (on b a) (on c b) (on d q) (base d) (on e d)"]
    task = problem(domain, "a b c d e - block p q - peg", init, ["(done a) (done e)"])
    version = larger(task, seed, 3)
    assert len(typed(version, "block")) >= 14
    on_pegs = {block for block, below in args(version.problem.init, "on") if below in typed(version, "peg")}
    assert {block for (block,) in args(version.problem.init, "base")} == on_pegs


@seeds
def test_a_lift_serves_the_copies_of_its_floors(seed):
    domain = """(:types floor lift) (:predicates (next ?a ?b - floor) (serves ?l - lift ?a - floor)
        (at ?l - lift ?a - floor) (seen ?a - floor))
      (:action up :parameters (?l - lift ?a ?b - floor) :precondition (and (at ?l ?a) (next ?a ?b) (serves ?l ?b))
        :effect (and (at ?l ?b) (not (at ?l ?a)) (seen ?b)))"""
    floors = [f"f{number}" for number in range(6)]
    init = [f"(next {a} {b})" for a, b in itertools.pairwise(floors)] + [f"(serves l {floor})" for floor in floors]
    version = larger(problem(domain, f"{' '.join(floors)} - floor l - lift", ["(at l f0)", *init], ["(seen f5)"]), seed)
    assert {floor for _, floor in args(version.problem.init, "serves")} == typed(version, "floor")
    assert 5 <= least_cost(version) < math.inf


@seeds
def test_roads_stay_connected_while_the_footpaths_beside_them_grow(seed):
    domain = """(:predicates (road ?a ?b) (path ?a ?b) (at ?a))
      (:action drive :parameters (?a ?b) :precondition (and (at ?a) (road ?a ?b))
        :effect (and (at ?b) (not (at ?a))))"""
    places = [f"p{number}" for number in range(11)]
    init = [f"(path {a} {b}) (path {b} {a})" for a, b in itertools.pairwise(places)]
    init += [f"(road {a} {b}) (road {b} {a})" for a, b in itertools.pairwise(places[::2])]
    version = larger(problem(domain, " ".join(places), ["(at p0)", *init], ["(at p10)"]), seed, 3)
    assert set(args(version.problem.init, "road")) >= set(itertools.pairwise(places[::2]))
    assert least_cost(version) == 5


RECIPES = """(:types drink juice glass) (:predicates (first ?d - drink ?j - juice) (second ?d - drink ?j - juice)
  (has ?g - glass ?d - drink))
  (:action mix :parameters (?g - glass ?d - drink ?a ?b - juice) :precondition (and (first ?d ?a) (second ?d ?b))
    :effect (has ?g ?d))"""


def bar(drinks, juices):
    init = [f"(first d{i} j{i % juices}) (second d{i} j{(i + 1) % juices})" for i in range(drinks)]
    counts = {"drink": drinks, "juice": juices, "glass": drinks + 1}
    objects = " ".join(f"{kind[0]}{i} - {kind}" for kind, count in counts.items() for i in range(count))
    task = problem(RECIPES, objects, init, [f"(has g{i} d{i % drinks})" for i in range(drinks + 1)])
    return Resizer(task.domain, task.problem)


@seeds
@pytest.mark.parametrize("order", [1, -1])
def test_a_grown_problem_has_as_many_of_each_kind_as_another_and_every_drink_keeps_a_recipe(order, seed):
    one, other = [bar(drinks=5, juices=6), bar(drinks=11, juices=2)][::order]
    grown = one.larger(1.1, np.random.default_rng(seed), other)
    drinks = typed(grown, "drink")
    assert len(drinks) >= 11 and len(typed(grown, "juice")) >= 6
    for predicate in ("first", "second"):
        assert sorted(drink for drink, _ in args(grown.problem.init, predicate)) == sorted(drinks)
    assert len({drink for _, drink in args(grown.problem.goal, "has")}) > 4
    assert order == 1 or len({juice for _, juice in args(grown.problem.init, "first")}) > 2
