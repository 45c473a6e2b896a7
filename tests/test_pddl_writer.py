"""The engine's text means what the user's did: pymimir agrees with a plain interpreter on random ADL tasks."""

import heapq
import itertools
import math
import random
import re

from pymimir.advanced import datasets, formalism, search

from gnnattn import pddl
from gnnattn.pddl import And, Atom, Forall, Not, Or, analysis, normal

ARITY = {"flag": 0, "mark": 1, "link": 2, "fixed": 1, "=": 2, "far": 1, "any": 0}
BASIC = ["flag", "mark", "link", "fixed", "="]


def random_task(rng):
    def atom(variables, predicates):
        predicate = rng.choice(predicates)
        return f"({' '.join([predicate, *rng.choices(variables * 3 + ['c'], k=ARITY[predicate])])})"

    def literal(variables, predicates):
        return rng.choice(["{}", "{}", "(not {})"]).format(atom(variables, predicates))

    def typed(variable):
        return f"{variable} - {rng.choice(['one', 'two', 'object', 'object', '(either one two)', 'none'])}"

    def condition(variables, depth, predicates):
        word = rng.choice(["", "", "not", "and", "or", "exists", "forall"]) if depth else ""
        if word in ("exists", "forall"):
            new = rng.choice(["?x", "?z"])
            return f"({word} ({typed(new)}) {condition([*variables, new], depth - 1, predicates)})"
        count = {"": 0, "not": 1}.get(word, rng.choice([0, 2, 2, 2, 3]))
        parts = " ".join(condition(variables, depth - 1, predicates) for _ in range(count))
        return f"({word} {parts})" if word else atom(variables, predicates)

    def effect(variables, depth):
        word = rng.choice(["", "", "when", "forall"]) if depth else ""
        if word == "when":
            return f"(when {condition(variables, 2, list(ARITY))} {effect(variables, depth - 1)})"
        if word == "forall":
            new = rng.choice(["?x", "?z"])
            return f"(forall ({typed(new)}) {effect([*variables, new], depth - 1)})"
        return literal(variables, BASIC[:3])

    def action():
        variables = ["?x", "?y"][: rng.randint(0, 2)]
        costs = rng.choices(["2", "0.5", *(f"(toll {arg})" for arg in [*variables, "c"])], k=rng.randint(0, 3))
        effects = [effect(variables, 2) for _ in range(rng.randint(0, 3))]
        effects += [f"(increase (total-cost) {cost})" for cost in costs]
        return f"""(:action act :parameters ({" ".join(map(typed, variables))})
            :precondition {condition(variables, rng.randint(0, 3), list(ARITY))} :effect (and {" ".join(effects)}))"""

    domain = pddl.parse_domain(f"""(define (domain d) (:types one two none) (:constants c - one)
        (:predicates (flag) (mark ?x) (link ?x ?y) (fixed ?x)) (:functions (toll ?x))
        (:derived (far ?x) {condition(["?x"], 2, BASIC)})
        (:derived (far ?x - one) (exists (?y) (and (link ?x ?y) (far ?y))))
        (:derived (any) {condition([], 2, [*BASIC, "far"])})
        {" ".join(action() for _ in range(rng.randint(0, 4)))})""")
    init = [atom(["o"], BASIC[:4]) for _ in range(rng.randint(0, 5))]
    init += [f"(= (toll {name}) {rng.randint(0, 4)})" for name in "co" if rng.random() < 0.8]
    goal = [literal(["o"], [*BASIC[:3], "far", "any"]) for _ in range(rng.choice([0, 1, 1, 1, 2]))]
    metric = rng.choice(["", "(:metric minimize (total-cost))"])
    body = f"(:objects o - two) (:init {' '.join(init)}) (:goal (and {' '.join(goal)})) {metric}"
    return domain, pddl.parse_problem(f"(define (problem p) {body})", domain)


def interpret(domain, problem):
    """The number of reachable states and the optimal cost, straight from the records."""

    def bindings(parameters, outer):
        ranges = [analysis.objects_of(p.types, domain, problem.objects) for p in parameters]
        return [outer | dict(zip([p.name for p in parameters], choice)) for choice in itertools.product(*ranges)]

    def ground(atom, binding):
        return Atom(atom.predicate, tuple(binding.get(arg, arg) for arg in atom.args))

    def holds(formula, state, binding):
        if isinstance(formula, Atom):
            atom = ground(formula, binding)
            return atom.args[0] == atom.args[1] if atom.predicate == "=" else atom in state
        if isinstance(formula, Not):
            return not holds(formula.body, state, binding)
        combine = all if isinstance(formula, And | Forall) else any
        if isinstance(formula, And | Or):
            return combine(holds(part, state, binding) for part in formula.parts)
        return combine(holds(formula.body, state, inner) for inner in bindings(formula.parameters, binding))

    queue, seen, best = [(0, sorted(problem.init))], set(), math.inf
    while queue:
        spent, atoms = heapq.heappop(queue)
        if (state := frozenset(atoms)) in seen:
            continue
        seen.add(state)
        full = set(state)
        for axiom in domain.axioms:  # They are in order, and with two objects the recursive one needs one pass.
            head = Atom(axiom.predicate, tuple(p.name for p in axiom.parameters))
            full |= {ground(head, b) for b in bindings(axiom.parameters, {}) if holds(axiom.body, full, b)}
        if full.issuperset(problem.goal) and full.isdisjoint(problem.negative_goal):
            best = min(best, spent)
        for schema in domain.schemas:
            for binding in bindings(schema.parameters, {}):
                terms = [problem.values.get(ground(t, binding)) if isinstance(t, Atom) else t for t in schema.cost]
                terms = terms if problem.metric else [1]
                if None in terms or not holds(schema.precondition, full, binding):
                    continue
                changes = {True: set(), False: set()}
                for effect in schema.effects:
                    for inner in bindings(effect.parameters, binding):
                        if holds(effect.condition, full, inner):
                            changes[effect.positive].add(ground(effect.atom, inner))
                heapq.heappush(queue, (spent + sum(terms), sorted(state - changes[False] | changes[True])))
    return len(seen), best


def expand(domain, problem):
    """The same, by pymimir."""
    domain_text, problem_text = pddl.engine_text(domain, problem)
    parser = formalism.Parser(domain_text, "", formalism.ParserOptions())
    parsed = parser.parse_problem(problem_text, "", formalism.ParserOptions())
    for action in parsed.get_domain().get_actions():
        assert action.get_arity() == len(domain.schemas[int(action.get_name()[1:])].parameters)
    options = datasets.StateSpaceOptions()
    options.remove_if_unsolvable = options.symmetry_pruning = False
    context = search.SearchContext.create(parsed, search.SearchContextOptions(search.LiftedOptions()))
    if (result := datasets.StateSpace.create(context, options)) is None:  # A static goal is false.
        return None, math.inf
    graph = result[0].get_graph()
    cost = datasets.get_action_goal_distance(graph.get_vertex(result[0].get_initial_vertex()))
    return graph.get_num_vertices(), cost if cost < 2**31 - 1 else math.inf


def test_random_tasks_keep_their_meaning(monkeypatch, rounds=600):
    needed_a_plan = 0
    for seed in range(rounds):
        monkeypatch.setattr(normal, "_MAX_CASES", 64 if seed % 2 else 1)
        task = random_task(random.Random(seed))
        states, cost = interpret(*task)
        assert expand(*task) in ((states, cost), (None, cost)), seed
        needed_a_plan += 0 < cost < math.inf
    assert needed_a_plan > rounds // 50


def test_a_task_with_nothing_in_it():
    domain = pddl.parse_domain("(define (domain d))")
    assert expand(domain, pddl.parse_problem("(define (problem p) (:goal ()))", domain)) == (1, 0)


def test_names_are_indices():
    domain = pddl.parse_domain("""(define (domain ../d) (:constants <k>) (:predicates (zig ?x) (=alpha ?x ?y))
        (:action 1st :parameters (?b ?a) :precondition (zig ?a) :effect (=alpha ?b <k>)))""")
    problem = pddl.parse_problem("(define (problem p) (:objects é) (:init (zig é)) (:goal (=alpha é <k>)))", domain)
    domain_text, problem_text = pddl.engine_text(domain, problem)
    assert re.search(r"a0 :parameters \(\?v0 \?v1\).*\(p1 \?v1\).*\(p0 \?v0 o0\)", domain_text, re.DOTALL)
    assert re.search(r"\(p1 o1\).*:goal.*\(p0 o1 o0\)", problem_text, re.DOTALL)
    assert expand(domain, problem) == (4, 1)
