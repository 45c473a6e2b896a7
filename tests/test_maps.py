"""A problem's map, and its sparser and larger versions, against SciPy's shortest paths."""

import dataclasses
import itertools
import types

import numpy as np
import pytest
from planning_cases import bundled, task_of
from scipy.sparse import csgraph
from test_search import untrained

from gnnattn.inference.predictor import Predictor
from gnnattn.planning import maps, space
from gnnattn.teaching import episodes
from gnnattn.teaching.curriculum import Curriculum

SIDE = 4
CELLS = [f"c{i:02}" for i in range(SIDE**2)]
NEXT = [(a, b) for (i, a), (j, b) in itertools.permutations(enumerate(CELLS), 2) if abs(i - j) in (1, SIDE)]
NEXT = [(a, b) for a, b in NEXT if abs(CELLS.index(a) % SIDE - CELLS.index(b) % SIDE) <= 1]
DOMAIN = """(define (domain grid) (:predicates (at ?x) (next ?x ?y) (lane ?v ?x ?y) (other ?x ?y) (wired ?x ?y))
  (:action move :parameters (?v ?x ?y) :precondition (and (at ?x) (next ?x ?y) (lane ?v ?x ?y) (other ?x ?y))
    :effect (and (at ?y) (not (at ?x)) (not (wired ?x ?y)))))"""


def grid():
    init = [f"(next {a} {b}) (lane van {a} {b}) (wired {a} {b})" for a, b in NEXT]
    init += [f"(other {a} {b})" for a, b in itertools.permutations(CELLS, 2)]
    body = f"(:objects van {' '.join(CELLS)}) (:init (at c00) {' '.join(init)}) (:goal (at c03))"
    return task_of(DOMAIN, f"(define (problem p) (:domain grid) {body})")


def pairs(task, predicate):
    return {atom.args[-2:] for atom in task.problem.init if atom.predicate == predicate}


def diameter(task):
    return csgraph.shortest_path([[(a, b) in pairs(task, "next") for b in CELLS] for a in CELLS] * np.ones(1)).max()


def test_only_a_symmetric_static_relation_that_leaves_some_pairs_apart_is_a_map():
    assert maps.links(grid()) == sorted((a, b) for a, b in NEXT if a < b)
    assert len(maps.links(grid())) == 2 * SIDE * (SIDE - 1)
    blocks, rng = bundled("blocks", 4), np.random.default_rng(0)
    assert maps.links(blocks) == [] and maps.thinned(blocks, 1, rng) is blocks


@pytest.mark.parametrize("seed", range(3))
def test_a_thinned_map_stays_connected_and_loses_only_the_static_atoms_of_its_cut_links(seed):
    task, rng = grid(), np.random.default_rng(seed)
    tree = maps.thinned(task, 1, rng)
    assert len(maps.links(tree)) >= len(pairs(tree, "next")) // 2 == len(CELLS) - 1
    assert diameter(task) < diameter(tree) < np.inf
    assert pairs(tree, "lane") == pairs(tree, "next") and pairs(tree, "wired") == set(NEXT)
    assert pairs(tree, "other") == pairs(task, "other")
    assert maps.thinned(task, 0, rng) is task


def roads():
    """A path a - b - c - d, with tolls on its links and a height at each place."""
    domain = """(define (domain roads) (:types place)
      (:predicates (at ?x - place) (road ?x ?y - place) (seen ?x - place))
      (:functions (toll ?x ?y - place) (height ?x - place) (total-cost))
      (:action go :parameters (?x ?y - place) :precondition (and (at ?x) (road ?x ?y) (>= (height ?y) 0))
        :effect (and (at ?y) (not (at ?x)) (seen ?y) (increase (total-cost) (toll ?x ?y)))))"""
    ways = [*itertools.pairwise("abcd"), *itertools.pairwise("dcba")]
    init = [f"(road {a} {b}) (= (toll {a} {b}) 7)" for a, b in ways] + [f"(= (height {a}) 1)" for a in "abcd"]
    body = (
        f"(:objects a b c d - place) (:init (at a) {' '.join(init)}) (:goal (and (seen a) (seen b) (seen c) (seen d)))"
    )
    return task_of(domain, f"(define (problem p) (:domain roads) {body} (:metric minimize (total-cost)))")


@pytest.mark.parametrize(
    ("paths", "expected"),
    [("abcfeda be", True), ("abcd", False), ("abcda", False), ("abcfeda be ae", False), ("abcfeda be ghijg", False)],
    ids=["grid", "path", "ring", "diagonal", "two pieces"],
)
def test_which_maps_are_like_a_grid(paths, expected):
    init = [f"(next {a} {b}) (next {b} {a})" for path in paths.split() for a, b in itertools.pairwise(path)]
    body = f"(:objects a b c d e f g h i j) (:init {' '.join(init)}) (:goal (at a))"
    assert maps.is_grid_like(task_of(DOMAIN, f"(define (problem p) (:domain grid) {body})")) == expected


@pytest.mark.parametrize("seed", range(4))
def test_a_stretched_grid_is_a_larger_grid_with_one_robot(seed):
    task = maps.stretched(grid(), 2.5, np.random.default_rng(seed))
    places = sorted(set(task.problem.objects) - {"van"})
    is_next = np.array([[(a, b) in pairs(task, "next") for b in places] for a in places], float)
    distances = csgraph.shortest_path(is_next)
    first, *others = np.flatnonzero(is_next.sum(0) == 2)
    height, width, across = sorted(distances[first, others] + 1)
    assert len(places) == height * width >= 2.5 * len(CELLS) and across == height + width - 1
    rows, columns = (np.abs(np.subtract.outer(line, line)) for line in np.divmod(np.arange(len(places)), width))
    assert sorted(distances.ravel()) == sorted((rows + columns).ravel())
    assert pairs(task, "lane") == pairs(task, "next")
    assert pairs(task, "at") == {("c00",)} and task.problem.goal == grid().problem.goal


@pytest.mark.parametrize("seed", range(4))
def test_a_stretched_path_has_tolls_heights_and_goals_at_its_new_places(seed):
    """The cheapest plan goes one step and back, to see its start, and then seven steps to the far end."""
    task = maps.stretched(roads(), 2, np.random.default_rng(seed))
    assert len(task.problem.objects) == len(task.problem.goal) == 8
    whole = space.expand(task, max_states=10**4)
    assert whole.own_distances()[whole.position[task.initial_state]] == 7 * 9


def test_a_task_without_a_map_is_not_stretched():
    blocks = bundled("blocks", 4)
    assert maps.stretched(blocks, 2, np.random.default_rng(0)) is blocks


def practice(curriculum, **fields):
    stage = types.SimpleNamespace(task=lambda source: grid(), predictor=Predictor(untrained(grid())))
    return episodes.act(stage, [types.SimpleNamespace(source="p")], episodes.Teacher(**fields), curriculum, 1500, [0])


@pytest.mark.parametrize("share", [0, 1])
def test_actors_practise_on_thinned_maps(share):
    labels, outcomes = practice(Curriculum.first([10], len(episodes.WAYS)), thinned_share=share, stretched_share=0)
    assert {len(own.instance.static) < len(grid().instance.static) for own in labels} == {bool(share)}
    assert all(outcome.is_moved for outcome in outcomes) == bool(share)


@pytest.mark.parametrize("mastery", [0, 1])
def test_actors_practise_on_larger_maps_once_the_policy_solves_the_given_one(mastery):
    curriculum = dataclasses.replace(Curriculum.first([10], len(episodes.WAYS)), by_policy=[mastery])
    labels, _ = practice(curriculum, thinned_share=0, stretched_share=1, known_share=1)
    assert (len(labels[0].instance.objects) > len(grid().instance.objects)) == bool(mastery)
