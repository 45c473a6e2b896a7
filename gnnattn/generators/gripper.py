"""Carry balls to the other room, two at a time. The size is the number of balls, which a value function must count."""

from __future__ import annotations

import random

from gnnattn.generators.instance import Instance, names

MIN_SIZE = 1
DOMAIN = """\
(define (domain gripper)
  (:requirements :strips :typing)
  (:types room ball hand)
  (:predicates (robot-in ?r - room) (door ?from ?to - room) (lies-in ?b - ball ?r - room)
               (grips ?h - hand ?b - ball) (free ?h - hand))
  (:action move
    :parameters (?from ?to - room)
    :precondition (and (robot-in ?from) (door ?from ?to))
    :effect (and (robot-in ?to) (not (robot-in ?from))))
  (:action pick
    :parameters (?b - ball ?r - room ?h - hand)
    :precondition (and (robot-in ?r) (lies-in ?b ?r) (free ?h))
    :effect (and (grips ?h ?b) (not (lies-in ?b ?r)) (not (free ?h))))
  (:action drop
    :parameters (?b - ball ?r - room ?h - hand)
    :precondition (and (robot-in ?r) (grips ?h ?b))
    :effect (and (lies-in ?b ?r) (free ?h) (not (grips ?h ?b)))))
"""


def draw(size: int, rng: random.Random) -> Instance:
    """The robot starts in either room, and up to a quarter of the balls are already where they belong."""
    balls = names("ball", size)
    rooms = ["west", "east"]
    source, target = rng.sample(rooms, 2)
    done = set(rng.sample(balls, rng.randint(0, size // 4)))
    init = [f"robot-in {rng.choice(rooms)}", "door west east", "door east west", "free left", "free right"]
    init += [f"lies-in {ball} {target if ball in done else source}" for ball in balls]
    goal = [f"lies-in {ball} {target}" for ball in balls]
    return Instance({"room": rooms, "ball": balls, "hand": ["left", "right"]}, init, goal)
