"""Collect tools along a one-way path, then use up one on each bolt at its end. The size is the number of bolts.

There are as many tools as bolts, so walking past a tool is a dead end.
"""

from __future__ import annotations

import itertools
import random

from gnnattn.generators.instance import Instance, names

MIN_SIZE = 1
DOMAIN = """\
(define (domain tools)
  (:requirements :strips :typing)
  (:types spot tool bolt)
  (:predicates (worker-at ?s - spot) (path ?from ?to - spot) (tool-at ?t - tool ?s - spot) (carried ?t - tool)
               (loose ?b - bolt ?s - spot) (tight ?b - bolt))
  (:action walk
    :parameters (?from ?to - spot)
    :precondition (and (worker-at ?from) (path ?from ?to))
    :effect (and (worker-at ?to) (not (worker-at ?from))))
  (:action take
    :parameters (?t - tool ?s - spot)
    :precondition (and (worker-at ?s) (tool-at ?t ?s))
    :effect (and (carried ?t) (not (tool-at ?t ?s))))
  (:action tighten
    :parameters (?b - bolt ?t - tool ?s - spot)
    :precondition (and (worker-at ?s) (loose ?b ?s) (carried ?t))
    :effect (and (tight ?b) (not (loose ?b ?s)) (not (carried ?t)))))
"""


def draw(size: int, rng: random.Random) -> Instance:
    spots = names("spot", size // 2 + rng.randint(2, 3))
    tools = names("tool", size)
    bolts = names("bolt", size)
    init = [f"worker-at {spots[0]}", *(f"path {here} {there}" for here, there in itertools.pairwise(spots))]
    init += [f"tool-at {tool} {rng.choice(spots[:-1])}" for tool in tools]
    init += [f"loose {bolt} {spots[-1]}" for bolt in bolts]
    return Instance({"spot": spots, "tool": tools, "bolt": bolts}, init, [f"tight {bolt}" for bolt in bolts])
