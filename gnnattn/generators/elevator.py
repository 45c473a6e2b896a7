"""Take passengers to their floors. The size is the number of passengers, and there is one floor more.

`below` relates every pair of floors, so a floor's degree grows with the problem.
"""

from __future__ import annotations

import itertools
import random

from gnnattn.generators.instance import Instance, names

MIN_SIZE = 1
DOMAIN = """\
(define (domain elevator)
  (:requirements :strips :typing)
  (:types floor passenger)
  (:predicates (lift-at ?f - floor) (below ?low ?high - floor) (waiting ?p - passenger ?f - floor)
               (bound-for ?p - passenger ?f - floor) (aboard ?p - passenger) (served ?p - passenger))
  (:action up
    :parameters (?from ?to - floor)
    :precondition (and (lift-at ?from) (below ?from ?to))
    :effect (and (lift-at ?to) (not (lift-at ?from))))
  (:action down
    :parameters (?from ?to - floor)
    :precondition (and (lift-at ?from) (below ?to ?from))
    :effect (and (lift-at ?to) (not (lift-at ?from))))
  (:action board
    :parameters (?p - passenger ?f - floor)
    :precondition (and (lift-at ?f) (waiting ?p ?f))
    :effect (and (aboard ?p) (not (waiting ?p ?f))))
  (:action alight
    :parameters (?p - passenger ?f - floor)
    :precondition (and (lift-at ?f) (aboard ?p) (bound-for ?p ?f))
    :effect (and (served ?p) (not (aboard ?p)))))
"""


def draw(size: int, rng: random.Random) -> Instance:
    passengers = names("p", size)
    floors = names("f", size + 1)
    init = [f"lift-at {rng.choice(floors)}"]
    for passenger in passengers:
        origin, destination = rng.sample(floors, 2)
        init += [f"waiting {passenger} {origin}", f"bound-for {passenger} {destination}"]
    init += [f"below {low} {high}" for low, high in itertools.combinations(floors, 2)]
    return Instance({"floor": floors, "passenger": passengers}, init, [f"served {p}" for p in passengers])
