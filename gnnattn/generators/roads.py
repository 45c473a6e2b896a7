"""Deliver parcels with two vans that each have their own roads. The size is the number of towns.

Both vans reach every town, so only the whole triple `(road van from to)` tells which van has the short way.
"""

from __future__ import annotations

import random

from gnnattn.generators.instance import Instance, names

MIN_SIZE = 2
DOMAIN = """\
(define (domain roads)
  (:requirements :strips :typing)
  (:types town van parcel)
  (:predicates (road ?v - van ?from ?to - town) (parked ?v - van ?t - town) (empty ?v - van)
               (stored ?p - parcel ?t - town) (carries ?v - van ?p - parcel))
  (:action drive
    :parameters (?v - van ?from ?to - town)
    :precondition (and (parked ?v ?from) (road ?v ?from ?to))
    :effect (and (parked ?v ?to) (not (parked ?v ?from))))
  (:action load
    :parameters (?v - van ?p - parcel ?t - town)
    :precondition (and (parked ?v ?t) (stored ?p ?t) (empty ?v))
    :effect (and (carries ?v ?p) (not (stored ?p ?t)) (not (empty ?v))))
  (:action unload
    :parameters (?v - van ?p - parcel ?t - town)
    :precondition (and (parked ?v ?t) (carries ?v ?p))
    :effect (and (stored ?p ?t) (empty ?v) (not (carries ?v ?p)))))
"""


def draw(size: int, rng: random.Random) -> Instance:
    """A van's roads are a random spanning tree, which keeps the problem solvable and its paths short."""
    towns = names("town", size)
    vans = names("van", 2)
    parcels = names("parcel", size // 2)
    init = []
    goal = []
    for van in vans:
        init += [f"parked {van} {rng.choice(towns)}", f"empty {van}"]
        order = rng.sample(towns, size)
        for index, town in enumerate(order[1:], 1):
            other = order[rng.randrange(index)]
            init += [f"road {van} {town} {other}", f"road {van} {other} {town}"]
    for parcel in parcels:
        origin, destination = rng.sample(towns, 2)
        init.append(f"stored {parcel} {origin}")
        goal.append(f"stored {parcel} {destination}")
    return Instance({"town": towns, "van": vans, "parcel": parcels}, init, goal)
