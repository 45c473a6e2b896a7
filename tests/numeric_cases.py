"""A small numeric task that uses most of the language, and a way to write smaller ones."""

from gnnattn import pddl

TANKS = """(define (domain tanks) (:requirements :typing :adl :numeric-fluents)
  (:types tank)
  (:predicates (pipe ?a ?b - tank) (spilt))
  (:functions (water ?t - tank) (volume ?t - tank) (span ?a ?b - tank) (reserve) (work))
  (:action pump :parameters (?a ?b - tank)
    :precondition (and (pipe ?a ?b) (>= (water ?a) 1) (not (> (+ (water ?b) 1) (volume ?b))))
    :effect (and (decrease (water ?a) 1) (increase (water ?b) 1) (increase (work) (* 2 (span ?a ?b)))))
  (:action top-up :parameters (?t - tank)
    :precondition (and (> (reserve) 0) (< (water ?t) (volume ?t)))
    :effect (and (assign (water ?t) (volume ?t)) (decrease (reserve) (- (volume ?t) (water ?t))) (increase (work) 5)
      (when (< (reserve) (- (volume ?t) (water ?t))) (spilt))))
  (:action level :parameters ()
    :precondition (exists (?t - tank) (= (water ?t) (volume ?t)))
    :effect (and (forall (?t - tank) (when (> (water ?t) 2) (assign (water ?t) (/ (water ?t) 2))))
      (increase (work) 0.5))))
"""
FULL = """(define (problem full) (:domain tanks) (:objects a b c - tank)
  (:init (pipe a b) (pipe b c) (pipe c a) (= (span a b) 1) (= (span b c) 1.5) (= (span c a) 4)
    (= (water a) 2) (= (water b) 0) (= (water c) 0) (= (volume a) 4) (= (volume b) 1) (= (volume c) 3)
    (= (reserve) 2) (= (work) 0))
  (:goal (and (>= (water c) 3) (not (spilt))))
  (:metric minimize (work)))
"""
FULL_COST = 10  # Pump from a to b and on to c, and top c up.


def tiny(precondition="()", effect="()", goal="()", metric="", more=""):
    """A task with the action (a), in which x is 2, y is 3, z is 0, (f o) is 1, (f p) is 2, and u has no value."""
    domain = pddl.parse_domain(
        f"""(define (domain d) (:constants o p) (:predicates (done) (up ?a ?b)) (:functions (x) (y) (z) (u) (f ?a))
        (:action a :precondition {precondition} :effect (and {effect})) {more})""",
        "d",
    )
    problem = f"""(define (problem p) (:init (up o p) (= x 2) (= (y) 3) (= (z) 0) (= (f o) 1) (= (f p) 2))
        (:goal {goal}) {metric and f"(:metric {metric})"})"""
    return domain, pddl.parse_problem(problem, domain, "p")
