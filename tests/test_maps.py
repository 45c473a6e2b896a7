"""A problem's map, and its sparser versions, against SciPy's shortest paths."""

import dataclasses
import itertools

import numpy as np
import pytest
from planning_cases import bundled, task_of
from scipy.sparse import csgraph
from test_search import untrained

from gnnattn.planning import maps
from gnnattn.teaching import acting, episodes, reading
from gnnattn.teaching.actors import Holdings
from gnnattn.teaching.curriculum import Curriculum
from gnnattn.teaching.teacher import Teacher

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


def practice(curriculum, **fields):
    task = grid()
    holdings = Holdings(task.domain, untrained(task), "auto", None)
    problems = [reading.outline_of(task.domain, task.problem, keep=True)]
    return acting.act(holdings, problems, Teacher(**fields), curriculum, 1500, [0])


@pytest.mark.parametrize("share", [0, 1])
def test_actors_practise_on_thinned_maps(share):
    labels, outcomes = practice(Curriculum.first([10], len(episodes.WAYS)), thinned_share=share, grown_share=0)
    assert {len(own.instance.static) < len(grid().instance.static) for own in labels} == {bool(share)}
    assert all(outcome.is_moved for outcome in outcomes) == bool(share)


@pytest.mark.parametrize("mastery", [0, 1])
def test_actors_practise_on_larger_maps_once_the_policy_solves_the_given_one(mastery):
    curriculum = dataclasses.replace(Curriculum.first([10], len(episodes.WAYS)), by_policy=[mastery])
    labels, _ = practice(curriculum, thinned_share=0, grown_share=1, known_share=1)
    assert (len(labels[0].instance.objects) > len(grid().instance.objects)) == bool(mastery)
