"""Random small tasks over the whole supported fragment, and their state spaces according to the interpreter."""

import collections
import heapq
import itertools
import math
import random

from gnnattn import pddl
from gnnattn.pddl import rationals
from gnnattn.planning.interpreter import Interpreter

FLUENT = {"flag": 0, "lamp": 0, "mark": 1, "held": 1, "link": 2}
STATIC = {"law": 0, "fixed": 1, "road": 2}
DERIVED = [{"near": 1, "safe": 1}, {"odd": 1, "pair": 2}, {"done": 0}]  # Each stratum may negate those before it.
ARITY = FLUENT | STATIC | {"=": 2} | DERIVED[0] | DERIVED[1] | DERIVED[2]
FUNCTIONS = {"fuel": 0, "level": 1, "flow": 2, "size": 1, "rate": 0, "toll": 1, "spent": 0, "worn": 1}
TYPES = ["object"] * 5 + ["one", "one", "two", "sub", "(either sub two)", "none"]


class Author:
    """Writes one task. Half are STRIPS; a quarter have ADL, and the rest derived predicates too."""

    functions = "(toll ?x)"
    shares = (0, 0, 0, 0.3, 0.6, 1, 1)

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
        precondition, effects = self.with_numbers(terms, precondition, effects)
        return f"""(:action {rng.choice("abcdefgh")} :parameters ({self.typed(*terms)})
            :precondition {precondition} :effect (and {" ".join(effects)}))"""

    def with_numbers(self, terms, precondition, effects):
        amounts = ["0", "2", "0.5", *(f"(toll {term})" for term in terms + self.constants)]
        costs = self.rng.choices(amounts, k=self.rng.randint(0, 2))
        return precondition, effects + [f"(increase (total-cost) {cost})" for cost in costs]

    def values(self, names):
        return [f"(= (toll {name}) {self.rng.choice([1, 1, 0, 2.25])})" for name in names if self.rng.random() < 0.9]

    def metric(self):
        return self.rng.choice(["", "(:metric minimize (total-cost))"])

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
            (:constants {" ".join(self.constants)} - one) (:predicates {declared}) (:functions {self.functions})
            {chr(10).join(parts)})"""
        init = []
        for name, arity in (FLUENT | STATIC).items():  # Some hold of all objects or of none, so that there are twins.
            share = rng.choice(self.shares)
            init += [pddl.Atom(name, args) for args in itertools.product(names, repeat=arity) if rng.random() < share]
        init += self.values(names)
        kinds = rng.choice([["one"], ["sub"], ["one", "two"], ["one", "two", "sub"]])
        problem = f"""(define (problem p) (:objects {" ".join(f"{o} - {rng.choice(kinds)}" for o in self.objects)})
            (:init {" ".join(map(str, init))}) (:goal GOAL) {self.metric()})"""
        return domain, problem

    def static_literal(self, state):
        """A literal that no action changes. Most of them are true."""
        names = self.objects + self.constants
        atoms = [pddl.Atom(name, args) for name, n in STATIC.items() for args in itertools.product(names, repeat=n)]
        atom = self.rng.choice(atoms)
        return str(atom if (atom in state) == (self.rng.random() < 0.8) else pddl.Not(atom))

    def changes(self, before, after):
        """Conditions that have become true."""
        atoms = sorted(fact for fact in before ^ after if isinstance(fact, pddl.Atom))
        return [str(pddl.Not(atom) if atom in before else atom) for atom in atoms]

    def goal(self, world):
        """Mostly what a random walk changes, so that it takes a plan; at times with any literal or condition."""
        rng, before = self.rng, world.state() | world.derived()
        for _ in range(6):
            if steps := world.applicable():
                world.apply(rng.choice(steps))
        changes = self.changes(before, world.state() | world.derived())
        parts = rng.sample(changes, min(len(changes), rng.choice([1, 1, 2, 3])))
        if rng.random() < 0.15:
            parts.append(self.literal(self.objects, [name for name in self.basic if name != "="]))
        if rng.random() < 0.4:
            parts.append(self.static_literal(before))
        if rng.random() < 0.3:
            other = self.condition(self.objects[: rng.randint(0, 2)], rng.randint(1, 3), self.every)
            return f"({rng.choice(['or', 'or', 'and'])} (and {' '.join(parts)}) {other})"
        return f"(and {' '.join(parts)})"


class NumericAuthor(Author):
    """Adds numbers: fractions, missing values, division by zero, clashes, tallies and every kind of cost."""

    functions = " ".join(f"({name} {' '.join(['?x', '?y'][:arity])})" for name, arity in FUNCTIONS.items())

    def __init__(self, seed):
        super().__init__(seed)
        rng = self.rng
        self.changing = rng.sample(["fuel", "level", "flow"], rng.choice([0, *[1, 2, 2, 3] * 3]))
        self.readable = self.changing * 3 + ["size", "rate", "toll"]
        self.bounded = rng.random() < 0.6  # Then most updates are guarded, so that the space is often small.
        self.shares = rng.choice([self.shares, (0, 0, 1)])
        self.objects = self.objects or ["o0", "o1"]

    def term(self, terms, functions):
        terms = terms * 3 + self.constants
        name = self.rng.choice([name for name in functions if terms or not FUNCTIONS[name]] or [None])
        return name and f"({' '.join([name, *self.rng.choices(terms, k=FUNCTIONS[name])])})"

    def expression(self, terms, depth, functions, operators="+-*/~"):
        rng = self.rng
        if depth and rng.random() < 0.4:
            symbol = rng.choice(operators)
            count = 1 if symbol == "~" else rng.choice([2, 2, 3]) if symbol in "+*" else 2
            operands = [self.expression(terms, depth - 1, functions, operators) for _ in range(count)]
            return f"({symbol.replace('~', '-')} {' '.join(operands)})"
        number = rng.choice(
            ["0", "1", "1", "1", "2", "3", "0.5", "0.1", "0.3"] * 5 + ["1e90" if "-" in operators else "7"]
        )
        return (rng.random() < 0.5 and self.term(terms, functions)) or number

    def comparison(self, terms):
        rng = self.rng
        sides = [self.term(terms, self.readable), self.expression(terms, 2, self.readable)]
        rng.shuffle(sides)
        return f"({rng.choice(['<', '<=', '<=', '=', '>=', '>=', '>'])} {' '.join(sides)})"

    def condition(self, terms, depth, *more, **named):
        if depth < 2 and self.rng.random() < 0.25:
            return self.comparison(terms)
        return super().condition(terms, depth, *more, **named)

    def update(self, terms):
        """An update, if there is a term to change, and the precondition that bounds it."""
        rng = self.rng
        term = self.term(terms, self.changing * 4 + ["worn"])
        ways = ["increase", "decrease"] * 2 + ["assign", "assign", "scale-up", "scale-down"] * ("worn" not in str(term))
        amount = "1" if rng.random() < 0.4 else self.expression(terms, 2, self.readable)
        guard = f"(<= 0 {term}) (<= {term} 2)" if term and self.bounded and "worn" not in term else ""
        return f"({rng.choice(ways)} {term} {amount})" if term else "", guard

    def effect(self, terms, depth):
        if depth == 2 or not self.adl or self.rng.random() < 0.6:
            return super().effect(terms, depth)
        update, guard = self.update(terms)
        return f"(when (and {guard}) (and {update}))"

    def with_numbers(self, terms, precondition, effects):
        rng = self.rng
        updates = [self.update(terms) for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))]
        tests = [
            rng.choice(["{}", "{}", "(not {})"]).format(self.comparison(terms)) for _ in range(rng.choice([0, 0, 1]))
        ]
        for tally in rng.choices(["total-cost", "(total-cost)", "(spent)"], k=rng.randint(0, 2)):
            effects.append(f"(increase {tally} {self.expression(terms, 2, ['toll'], '+*/')})")
        effects += [update for update, _ in updates]
        rng.shuffle(effects)
        precondition = precondition if rng.random() < 0.5 else ""  # Else too few actions would ever apply.
        return f"(and {precondition} {' '.join(tests + [guard for _, guard in updates])})", effects

    def values(self, names):
        rng, found = self.rng, []
        varied = rng.choice([[], ["toll"], ["level"], ["size", "worn"], list(FUNCTIONS)])  # The others leave twins.
        for name, arity in FUNCTIONS.items():
            numbers = [1, 1, 0, 2.25] if name == "toll" else [0, 1, 1, 1, 2, 2, 2, 3, -1, 0.1, 0.5, 1 / 3]
            pool = rng.sample(numbers, 3 if name in varied else 1)
            share = 1 if name == "spent" else rng.choice([1, 1, 0.7] if name in varied else [1] * 9 + [0])
            terms = [pddl.Atom(name, args) for args in itertools.product(names, repeat=arity)]
            found += [f"(= {term} {rng.choice(pool)})" for term in terms if rng.random() < share]
        return found

    def metric(self):
        others = ["minimize (spent)", "maximize (- 9 (+ (* 2 total-cost) (/ (spent) 4) total-time))"]
        return self.rng.choice([super().metric(), f"(:metric {self.rng.choice(others)})"])

    def changes(self, before, after):
        found = super().changes(before, after)
        for term, number in sorted(fact for fact in after - before if not isinstance(fact, pddl.Atom)):
            if rationals.bit_length(number) < 300:
                found.append(f"({self.rng.choice(['=', '=', '<=', '>='])} {term} {rationals.as_pddl(number)})")
        return found


def random_task(seed, numeric=False):
    """A domain, a problem, and the goal as a plain formula that has not been through the reader's grounding."""
    author = (NumericAuthor if numeric else Author)(seed)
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
        """V*, or in an incomplete space an upper bound on it."""
        parents = collections.defaultdict(list)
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
