"""Random tasks with division and decimals, and an oracle for them in fractions, which uses nothing of gnnattn.

An expression is a decimal's text, a term such as `("held", "?o")`, or an operator and two expressions. Each action uses
up one of a few steps, so that a state space is small. Goals lie on values that can be reached, or just beside them.
"""

import itertools
import operator
import random
from fractions import Fraction

OBJECTS = ("o0", "o1")
FLUENTS = [("x",), ("y",), ("held", "?o")]
STATICS = [("rate",), ("size", "?o")]
STEPS, SPENT = ("steps",), ("spent",)
SMALL = ["0", "1", "2", "3", "7", "10", "-1", "0.1", "0.2", "0.3", "0.5", "0.01", "1.05", "-0.7", "19.99"]
EXTREME = ["2000000", "1000000.25", "0.0000000004", "16777217", "9007199254740992", "9007199254740993", "1e30"]
EXTREME += ["0.3333333333333333", "9223372036854775807", "-9223372036854775808", "4294967296", "1e-25"]
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
RELATIONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}
UPDATES = {"increase": "+", "decrease": "-", "scale-up": "*", "scale-down": "/", "assign": None}


def text(item):
    if isinstance(item, Fraction):  # In parts, as a number in a file has at most 100 digits before its point.
        return f"(/ {whole(item.numerator)} {whole(item.denominator)})"
    return item if isinstance(item, str) else f"({' '.join(map(text, item))})"


def whole(number):
    high, low = divmod(number, 10**90)
    return str(number) if abs(number) < 10**90 else f"(+ (* {whole(high)} 1e90) {low})"


def ground(term, name):
    return tuple(name if word == "?o" else word for word in term)


def value(expression, values, name=None):
    """Raises ZeroDivisionError if it has none."""
    if not isinstance(expression, tuple):
        return Fraction(expression)
    if expression[0] in ARITHMETIC:
        return ARITHMETIC[expression[0]](*(value(side, values, name) for side in expression[1:]))
    return values[ground(expression, name)]


def holds(comparison, values, name=None):
    try:
        return RELATIONS[comparison[0]](*(value(side, values, name) for side in comparison[1:]))
    except ZeroDivisionError:
        return False


class ExactTask:
    """`edges` has each state's successors and costs by action. A state is the values of `terms`."""

    def __init__(self, seed, extreme=True):
        self.rng = rng = random.Random(seed)
        self.numbers = rng.sample(SMALL, 5) + rng.sample(EXTREME, rng.choice([0, 1, 3]) * extreme)
        self.terms = sorted({ground(term, name) for term in [*FLUENTS, STEPS] for name in OBJECTS})
        every = sorted({ground(term, name) for term in FLUENTS + STATICS for name in OBJECTS})
        self.init = {term: rng.choice(self.numbers) for term in every} | {STEPS: "3", SPENT: "0"}
        if rng.random() < 0.4:
            self.init |= {(function, "o1"): self.init[function, "o0"] for function in ("held", "size")}
        self.actions = {f"a{i}": self.action() for i in range(rng.randint(1, 3))}
        priced = rng.choice([SPENT, SPENT, ("+", SPENT, ("*", "0.3", ("held", "o0"))), ("/", ("x",), "3")])
        self.metric = rng.choice([None, ("minimize", priced), ("maximize", priced)])
        self.start = {term: Fraction(number) for term, number in self.init.items()}
        self.initial = self.state(self.start)
        self.edges = {}
        self.explore(self.start)
        self.goal = [self.goal_part() for _ in range(rng.randint(1, 2))]

    def expression(self, depth):
        rng = self.rng
        if depth and rng.random() < 0.6:
            return rng.choice("+-*//"), self.expression(depth - 1), self.expression(depth - 1)
        return rng.choice(rng.choice([self.numbers, STATICS, FLUENTS]))

    def comparison(self):
        return self.rng.choice(list(RELATIONS)), self.rng.choice(FLUENTS), self.expression(1)

    def action(self):
        """Its preconditions, and its updates with their conditions."""
        rng = self.rng
        updates = [(rng.choice(list(UPDATES)), term, self.expression(2)) for term in rng.sample(FLUENTS, 2)]
        updates += [("increase", SPENT, self.expression(1)), ("decrease", STEPS, "1")]
        conditions = [None, rng.choice([None, self.comparison()]), rng.choice([None, self.comparison()]), None]
        return [(">", STEPS, "0")] + [self.comparison()] * (rng.random() < 0.4), list(zip(conditions, updates))

    def goal_part(self):
        rng = self.rng
        place = rng.choice([i for i, term in enumerate(self.terms) if term != STEPS])
        reached = rng.choice(list(self.edges))[place]
        beside = rng.choice([0, 0, 0, Fraction(1, 10**12), -abs(reached) / 10**18])
        return rng.choice(["=", "=", *RELATIONS]), self.terms[place], reached + beside

    def state(self, values):
        return tuple(values[term] for term in self.terms)

    def after(self, values, action, name):
        """The values after an action, or None if it does not apply."""
        preconditions, updates = self.actions[action]
        if not all(holds(comparison, values, name) for comparison in preconditions):
            return None
        new = dict(values)
        try:
            for condition, (way, term, amount) in updates:
                if condition is None or holds(condition, values, name):
                    result = (UPDATES[way], term, amount) if UPDATES[way] else amount
                    new[ground(term, name)] = value(result, values, name)
        except ZeroDivisionError:
            return None
        return new

    def cost(self, before, after):
        if not self.metric:
            return 1
        rise = value(self.metric[1], after) - value(self.metric[1], before)
        return rise if self.metric[0] == "minimize" else -rise

    def explore(self, values):
        if self.state(values) in self.edges:
            return
        edges = self.edges[self.state(values)] = {}
        for action, name in itertools.product(self.actions, OBJECTS):
            if new := self.after(values, action, name):
                edges[f"({action} {name})"] = self.state(new), self.cost(values, new)
                self.explore(new)

    def is_goal(self, state):
        return all(holds(part, dict(zip(self.terms, state))) for part in self.goal)

    def least_cost(self, state):
        """None if there is no plan."""
        costs = [0] * self.is_goal(state)
        for after, cost in self.edges[state].values():
            if (rest := self.least_cost(after)) is not None:
                costs.append(cost + rest)
        return min(costs, default=None)

    def follow(self, plan):
        """A plan's cost, or None if it is no plan."""
        state, total = self.initial, 0
        for step in plan:
            if step not in self.edges[state]:
                return None
            state, cost = self.edges[state][step]
            total += cost
        return total if self.is_goal(state) else None

    def texts(self):
        actions = []
        for name, (preconditions, updates) in self.actions.items():
            effects = [("when", condition, update) if condition else update for condition, update in updates]
            reads_all = ("=", ("+", *FLUENTS), ("+", *FLUENTS))  # So that none is a tally.
            actions.append(f"""(:action {name} :parameters (?o) :precondition {text(("and", reads_all, *preconditions))}
                :effect {text(("and", *effects))})""")
        functions = " ".join(map(text, [*FLUENTS, *STATICS, STEPS, SPENT]))
        init = " ".join(text(("=", term, number)) for term, number in self.init.items())
        metric = text((":metric", *self.metric)) if self.metric else ""
        return (
            f"(define (domain d) (:functions {functions}) {' '.join(actions)})",
            f"(define (problem p) (:objects o0 o1) (:init {init}) (:goal {text(('and', *self.goal))}) {metric})",
        )
