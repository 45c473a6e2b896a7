"""Random small tasks over the whole supported fragment, and their state spaces according to the interpreter."""

import heapq
import itertools
import math
import random

from gnnattn import pddl
from gnnattn.planning.interpreter import Interpreter

FLUENT = {"flag": 0, "lamp": 0, "mark": 1, "held": 1, "link": 2}
STATIC = {"law": 0, "fixed": 1, "road": 2}
DERIVED = [{"near": 1, "safe": 1}, {"odd": 1, "pair": 2}, {"done": 0}]  # Each stratum may negate those before it.
ARITY = FLUENT | STATIC | {"=": 2} | DERIVED[0] | DERIVED[1] | DERIVED[2]
TYPES = ["object"] * 5 + ["one", "one", "two", "sub", "(either sub two)", "none"]


class Author:
    """Writes one task. Half are STRIPS; a quarter have ADL, and the rest derived predicates too."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.adl, self.derives = seed % 2 == 1, seed % 4 == 3
        self.constants = ["c"] * (rng.random() < 0.4)
        self.objects = [f"o{i}" for i in range(rng.choice([0, 1, 2, 2, 2, 3, 3, 3, 4]))]
        self.fluent = rng.sample(list(FLUENT), rng.randint(2, 4))
        self.basic = self.fluent * 2 + rng.sample([*STATIC, "="], rng.randint(0, 3))
        self.every = self.basic + [name for stratum in DERIVED for name in stratum] * self.derives

    def atom(self, terms, predicates):
        terms = terms * 3 + self.constants
        name = self.rng.choice([name for name in predicates if terms or not ARITY[name]] or ["flag"])
        return f"({' '.join([name, *self.rng.choices(terms, k=ARITY[name])])})"

    def literal(self, terms, predicates, negated=0.35):
        return ("(not {})" if self.rng.random() < negated else "{}").format(self.atom(terms, predicates))

    def typed(self, *variables):
        return " ".join(f"{variable} - {self.rng.choice(TYPES)}" for variable in variables)

    def condition(self, terms, depth, predicates, recursive=(), positive=True):
        """The `recursive` predicates appear only under an even number of negations."""
        rng = self.rng
        word = rng.choice(["", "", "not", "and", "or", "or", "imply", "exists", "forall"]) if depth else ""
        if not word:
            return self.atom(terms, recursive if recursive and positive and rng.random() < 0.4 else predicates)
        if word in ("exists", "forall"):
            new = rng.sample(["?x", "?z", "?w"], rng.choice([1, 1, 1, 2]))
            variables = self.typed(*new)
            return f"({word} ({variables}) {self.condition(terms + new, depth - 1, predicates, recursive, positive)})"
        signs = {"not": [not positive], "imply": [not positive, positive]}.get(word)
        signs = signs or [positive] * rng.choice([0, 2, 2, 2, 2, 3])
        return f"({word} {' '.join(self.condition(terms, depth - 1, predicates, recursive, s) for s in signs)})"

    def effect(self, terms, depth):
        word = self.rng.choice(["", "", "", "when", "forall"]) if depth else ""
        if word == "when":
            return f"(when {self.condition(terms, 2, self.every)} {self.effect(terms, depth - 1)})"
        if word == "forall":
            new = self.rng.choice(["?x", "?z"])
            return f"(forall ({self.typed(new)}) {self.effect([*terms, new], depth - 1)})"
        return self.literal(terms, self.fluent)

    def action(self):
        rng = self.rng
        terms = ["?x", "?y", "?v"][: rng.choice([0, 1, 1, 2, 2, 3])]
        if self.adl:
            precondition = self.condition(terms, rng.randint(0, 3), self.every)
        else:
            precondition = f"(and {' '.join(self.literal(terms, self.basic) for _ in range(rng.randint(0, 3)))})"
        effects = [self.effect(terms, 2 * self.adl) for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 3]))]
        costs = rng.choices(["0", "2", "0.5", *(f"(toll {t})" for t in terms + self.constants)], k=rng.randint(0, 2))
        effects += [f"(increase (total-cost) {cost})" for cost in costs]
        return f"""(:action {rng.choice("abcdefgh")} :parameters ({self.typed(*terms)})
            :precondition {precondition} :effect (and {" ".join(effects)}))"""

    def rules(self):
        below = list(self.basic)
        for stratum in DERIVED * self.derives:
            for name in [*stratum, *self.rng.choices(list(stratum), k=self.rng.randint(0, 2))]:
                terms = ["?x", "?y"][: ARITY[name]]
                yield f"(:derived ({name} {self.typed(*terms)}) {self.condition(terms, 3, below, list(stratum))})"
            below += list(stratum) * 2

    def texts(self):
        rng, names = self.rng, self.objects + self.constants
        declared = " ".join(f"({name} {' '.join(['?x', '?y'][:n])})" for name, n in ARITY.items() if name != "=")
        parts = [*self.rules(), *(self.action() for _ in range(rng.choice([0, 2, *[3, 4, 5] * 4])))]
        rng.shuffle(parts)
        domain = f"""(define (domain d) (:types one two none - object sub - one)
            (:constants {" ".join(self.constants)} - one) (:predicates {declared}) (:functions (toll ?x))
            {chr(10).join(parts)})"""
        init = []
        for name, arity in (FLUENT | STATIC).items():  # Some hold of all objects or of none, so that there are twins.
            share = rng.choice([0, 0, 0, 0.3, 0.6, 1, 1])
            init += [pddl.Atom(name, args) for args in itertools.product(names, repeat=arity) if rng.random() < share]
        init += [f"(= (toll {name}) {rng.choice([1, 1, 0, 2.25])})" for name in names if rng.random() < 0.9]
        kinds = rng.choice([["one"], ["sub"], ["one", "two"], ["one", "two", "sub"]])
        problem = f"""(define (problem p) (:objects {" ".join(f"{o} - {rng.choice(kinds)}" for o in self.objects)})
            (:init {" ".join(map(str, init))}) (:goal GOAL) {rng.choice(["", "(:metric minimize (total-cost))"])})"""
        return domain, problem

    def static_literal(self, state):
        """A literal that no action changes. Most of them are true."""
        names = self.objects + self.constants
        atoms = [pddl.Atom(name, args) for name, n in STATIC.items() for args in itertools.product(names, repeat=n)]
        atom = self.rng.choice(atoms)
        return str(atom if (atom in state) == (self.rng.random() < 0.8) else pddl.Not(atom))

    def goal(self, world):
        """Mostly what a random walk changes, so that it takes a plan; at times with any literal or condition."""
        rng, before = self.rng, world.state() | world.derived()
        for _ in range(6):
            if steps := world.applicable():
                world.apply(rng.choice(steps))
        changes = [str(pddl.Not(a) if a in before else a) for a in sorted(before ^ (world.state() | world.derived()))]
        parts = rng.sample(changes, min(len(changes), rng.choice([1, 1, 2, 3])))
        if rng.random() < 0.15:
            parts.append(self.literal(self.objects, [name for name in self.basic if name != "="]))
        if rng.random() < 0.4:
            parts.append(self.static_literal(before))
        if rng.random() < 0.3:
            other = self.condition(self.objects[: rng.randint(0, 2)], rng.randint(1, 3), self.every)
            return f"({rng.choice(['or', 'or', 'and'])} (and {' '.join(parts)}) {other})"
        return f"(and {' '.join(parts)})"


def random_task(seed):
    """A domain, a problem, and the goal as a plain formula that has not been through the reader's grounding."""
    author = Author(seed)
    domain_text, problem_text = author.texts()
    domain = pddl.parse_domain(domain_text)
    goal = author.goal(Interpreter(domain, pddl.parse_problem(problem_text.replace("GOAL", "()"), domain)))
    probe = pddl.parse_domain(f"{domain_text[:-1]} (:action goal :precondition {goal}))")
    return domain, pddl.parse_problem(problem_text.replace("GOAL", goal), domain), probe.schemas[-1].precondition


class Space:
    """All that the interpreter says of a task. `complete` is false if it has more than `most` states."""

    def __init__(self, domain, problem, most=math.inf):
        self.world = world = Interpreter(domain, problem)
        self.initial, self.edges, self.atoms, self.goals = world.state(), {}, {}, set()
        waiting = [self.initial]
        for state in waiting:
            if state in self.edges or len(self.edges) >= most:
                continue
            world.move_to(state)
            self.atoms[state], self.edges[state] = state | world.derived(), []
            if world.missing_goal() is None:
                self.goals.add(state)
            for step in world.applicable():
                changed = world.apply(step)
                self.edges[state].append((step, world.cost(step), world.state()))
                world.flip(changed)
            waiting += [after for _, _, after in self.edges[state]]
        self.complete = all(state in self.edges for state in waiting)

    def values(self):
        parents = {state: [] for state in self.edges}
        for state, edges in self.edges.items():
            for _, cost, after in edges:
                parents[after].append((cost, state))
        values, order = dict.fromkeys(self.edges, math.inf), itertools.count()
        frontier = [(0, next(order), state) for state in self.goals]
        while frontier:
            value, _, state = heapq.heappop(frontier)
            if value < values[state]:
                values[state] = value
                for cost, parent in parents[state]:
                    heapq.heappush(frontier, (value + cost, next(order), parent))
        return values
