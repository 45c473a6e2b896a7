"""A problem's map, and its sparser versions, against SciPy's shortest paths."""

import itertools
import types

import numpy as np
import pytest
from planning_cases import bundled, task_of
from scipy.sparse import csgraph
from test_search import untrained

from gnnattn.inference.predictor import Predictor
from gnnattn.planning import maps
from gnnattn.training import episodes
from gnnattn.training.curriculum import Curriculum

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
    assert maps.thinned(task, 0, rng) is task


@pytest.mark.parametrize("share", [0, 1])
def test_actors_practise_on_thinned_maps(share):
    task = grid()
    stage = types.SimpleNamespace(task=lambda source: grid(), predictor=Predictor(untrained(task)))
    curriculum, teacher = Curriculum.first([10], len(episodes.WAYS)), episodes.Teacher(thinned_share=share)
    labels, outcomes = episodes.act(stage, [types.SimpleNamespace(source="p")], teacher, curriculum, 1500, [0])
    assert {len(own.instance.static) < len(task.instance.static) for own in labels} == {bool(share)}
    assert all(outcome.is_moved for outcome in outcomes) == bool(share)
