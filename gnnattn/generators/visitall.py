"""Visit every cell of a near-square grid, whose last row may be short. The size is the number of cells."""

from __future__ import annotations

import math
import random

from gnnattn.generators.instance import Instance

MIN_SIZE = 2
DOMAIN = """\
(define (domain visitall)
  (:requirements :strips :typing)
  (:types cell)
  (:predicates (robot-at ?c - cell) (adjacent ?from ?to - cell) (visited ?c - cell))
  (:action move
    :parameters (?from ?to - cell)
    :precondition (and (robot-at ?from) (adjacent ?from ?to))
    :effect (and (robot-at ?to) (visited ?to) (not (robot-at ?from)))))
"""


def draw(size: int, rng: random.Random) -> Instance:
    width = math.isqrt(size - 1) + 1
    cells = {(i // width, i % width): f"c{i // width + 1}-{i % width + 1}" for i in range(size)}
    start = rng.choice(list(cells.values()))
    init = [f"robot-at {start}", f"visited {start}"]
    for (row, column), cell in cells.items():
        around = ((row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column))
        init += [f"adjacent {cell} {cells[place]}" for place in around if place in cells]
    return Instance({"cell": list(cells.values())}, init, [f"visited {cell}" for cell in cells.values()])
