"""Small tasks, and a slow interpreter of STRIPS that the planning tests use as their oracle."""

import heapq
import itertools

from gnnattn import generators, pddl
from gnnattn.planning.task import Task

TOLLS = """
(define (domain tolls) (:requirements :strips :action-costs)
  (:predicates (at ?x) (road ?x ?y)) (:functions (total-cost) (toll ?x ?y))
  (:action go :parameters (?x ?y) :precondition (and (at ?x) (road ?x ?y))
    :effect (and (not (at ?x)) (at ?y) (increase (total-cost) (toll ?x ?y)))))
"""
LAMPS = """
(define (domain lamps) (:requirements :adl :derived-predicates)
  (:predicates (lit ?x) (wired ?x ?y) (bright))
  (:derived (bright) (forall (?x) (lit ?x)))
  (:action press :parameters (?x) :precondition (or (not (lit ?x)) (exists (?y) (wired ?x ?y)))
    :effect (and (lit ?x) (forall (?y) (when (wired ?x ?y) (lit ?y))))))
"""


def task_of(domain_text, problem_text):
    domain = pddl.parse_domain(domain_text, "domain.pddl")
    return Task(domain, pddl.parse_problem(problem_text, domain, "problem.pddl"))


def bundled(family, size, seed=0):
    return task_of(generators.domain_text(family), generators.problem_text(family, size, seed))


def tolls(roads, goal="end"):
    places = sorted({"start", goal, *itertools.chain.from_iterable(roads)})
    init = " ".join(f"(road {a} {b}) (= (toll {a} {b}) {toll})" for (a, b), toll in roads.items())
    return task_of(
        TOLLS,
        f"""(define (problem trip) (:domain tolls) (:objects {" ".join(places)}) (:init (at start) {init})
            (:goal (at {goal})) (:metric minimize (total-cost)))""",
    )


def lamps():
    return task_of(
        LAMPS, "(define (problem row) (:domain lamps) (:objects a b c) (:init (wired a b)) (:goal (bright)))"
    )


def _literals(formula):
    if isinstance(formula, pddl.And):
        return [literal for part in formula.parts for literal in _literals(part)]
    return [(formula.body, False)] if isinstance(formula, pddl.Not) else [(formula, True)]


class Oracle:
    """Grounds every action over all objects, and expands the whole space as sets of atoms. Costs are 1."""

    def __init__(self, task, goal=None):
        domain, problem = task.domain, task.problem
        self.actions = {}
        for schema in domain.schemas:
            ranges = [
                [o for o, kind in problem.objects.items() if domain.types[kind] & set(p.types)]
                for p in schema.parameters
            ]
            for args in itertools.product(*ranges):
                values = dict(zip((p.name for p in schema.parameters), args))

                def ground(atom, values=values):
                    return pddl.Atom(atom.predicate, tuple(values.get(term, term) for term in atom.args))

                needs = [(ground(atom), sign) for atom, sign in _literals(schema.precondition)]
                added, deleted = ({ground(e.atom) for e in schema.effects if e.positive == s} for s in (True, False))
                self.actions[pddl.Atom(schema.name, args)] = needs, added, deleted
        self.initial, self.edges, waiting = frozenset(problem.init), {}, [frozenset(problem.init)]
        while waiting:
            if (state := waiting.pop()) not in self.edges:
                self.edges[state] = self.successors(state)
                waiting.extend(self.edges[state].values())
        self.values = self.distances(set(problem.goal if goal is None else goal))

    def successors(self, state):
        def holds(atom):
            return atom.args[0] == atom.args[1] if atom.predicate == "=" else atom in state

        return {
            step: (state - deleted) | added
            for step, (needs, added, deleted) in self.actions.items()
            if all(holds(atom) == sign for atom, sign in needs)
        }

    def distances(self, goal):
        parents = {state: [] for state in self.edges}
        for state, edges in self.edges.items():
            for successor in edges.values():
                parents[successor].append(state)
        values, order = dict.fromkeys(self.edges, float("inf")), itertools.count()
        frontier = [(0, next(order), state) for state in self.edges if goal <= state]
        while frontier:
            value, _, state = heapq.heappop(frontier)
            if value < values[state]:
                values[state] = value
                for parent in parents[state]:
                    heapq.heappush(frontier, (value + 1, next(order), parent))
        return values


def as_set(task, rows):
    return frozenset(task.named_atoms(task.instance.static) + task.named_atoms(rows))


def walk(task, rng, steps):
    """The states and actions of a random walk."""
    states, actions = [task.initial_state], []
    while len(actions) < steps and len(options := task.actions(states[-1])):
        actions.append(int(rng.choice(options)))
        states.append(task.successor(states[-1], actions[-1]))
    return states, actions


TANKS = """
(define (domain tanks) (:requirements :numeric-fluents :negative-preconditions)
  (:predicates (full ?t) (open)) (:functions (litres ?t))
  (:action open :parameters () :precondition (not (open)) :effect (open))
  (:action fill :parameters (?t) :precondition (and (open) (not (full ?t)) (< (litres ?t) 9999))
    :effect (and (full ?t) (increase (litres ?t) 1))))
"""


def tanks_problem(count):
    """After one step, the tanks may be filled in any order. No two are alike."""
    names = [f"t{i}" for i in range(count)]
    init = " ".join(f"(= (litres {name}) {i})" for i, name in enumerate(names))
    goal = " ".join(f"(full {name})" for name in names)
    return f"(define (problem p) (:domain tanks) (:objects {' '.join(names)}) (:init {init}) (:goal (and {goal})))"


def tanks(count):
    return task_of(TANKS, tanks_problem(count))
