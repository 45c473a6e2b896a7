"""Rearrange towers of blocks with one hand. The size is the number of blocks."""

from __future__ import annotations

import bisect
import itertools
import math
import random

from gnnattn.generators.instance import Instance, names

MIN_SIZE = 2
DOMAIN = """\
(define (domain blocks)
  (:requirements :strips :typing)
  (:types block)
  (:predicates (on ?top ?below - block) (on-table ?b - block) (clear ?b - block) (holding ?b - block) (hand-empty))
  (:action pick-up
    :parameters (?b - block)
    :precondition (and (hand-empty) (clear ?b) (on-table ?b))
    :effect (and (holding ?b) (not (hand-empty)) (not (clear ?b)) (not (on-table ?b))))
  (:action put-down
    :parameters (?b - block)
    :precondition (holding ?b)
    :effect (and (hand-empty) (clear ?b) (on-table ?b) (not (holding ?b))))
  (:action unstack
    :parameters (?top ?below - block)
    :precondition (and (hand-empty) (clear ?top) (on ?top ?below))
    :effect (and (holding ?top) (clear ?below) (not (hand-empty)) (not (clear ?top)) (not (on ?top ?below))))
  (:action stack
    :parameters (?top ?below - block)
    :precondition (and (holding ?top) (clear ?below))
    :effect (and (hand-empty) (clear ?top) (on ?top ?below) (not (holding ?top)) (not (clear ?below)))))
"""


def draw(size: int, rng: random.Random) -> Instance:
    blocks = names("b", size)
    start = goal = _towers(blocks, rng)
    while goal == start:
        goal = _towers(blocks, rng)
    init = ["hand-empty", *_supports(start), *(f"clear {tower[-1]}" for tower in start)]
    return Instance({"block": blocks}, init, _supports(goal))


def _towers(blocks: list[str], rng: random.Random) -> list[list[str]]:
    """An arrangement drawn uniformly: n blocks make k towers in C(n−1, k−1) · n!/k! ways (the Lah numbers)."""
    n = len(blocks)
    ways = [math.factorial(n)]
    for k in range(1, n):
        ways.append(ways[-1] * (n - k) // (k * (k + 1)))
    totals = list(itertools.accumulate(ways))
    cuts = sorted(rng.sample(range(1, n), bisect.bisect_right(totals, rng.randrange(totals[-1]))))
    order = rng.sample(blocks, n)
    return sorted(order[start:end] for start, end in itertools.pairwise([0, *cuts, n]))


def _supports(towers: list[list[str]]) -> list[str]:
    atoms = []
    for tower in towers:
        atoms += [f"on-table {tower[0]}", *(f"on {top} {below}" for below, top in itertools.pairwise(tower))]
    return atoms
