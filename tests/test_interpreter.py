"""The interpreter against the definitions, evaluated over all objects; and replays."""

import dataclasses
import itertools
import math
import operator
from fractions import Fraction

import pytest
from planning_cases import TOLLS, lamps, task_of, tolls
from random_tasks import DERIVED, Space, random_task

from gnnattn import pddl
from gnnattn.pddl import And, Atom, Comparison, Forall, Not, Operation, Or, analysis, expressions
from gnnattn.planning import interpreter
from gnnattn.planning.conditions import Value
from gnnattn.plans import checking
from gnnattn.runtime.errors import InputError
from gnnattn.teaching import plan_folder


def arithmetic(symbol, a, b):
    if a is math.nan or b is math.nan or (symbol == "/" and not b):
        return math.nan
    return {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}[symbol](Fraction(a), b)


def updated(values, updates):
    """The new values after some (operator, term, amount), or None if they have no result."""
    symbols, new = {"increase": "+", "decrease": "-", "scale-up": "*", "scale-down": "/"}, {}
    for way, term, amount in updates:
        ways = [other for other, target, _ in updates if target == term]
        amounts = {other for _, target, other in updates if target == term}
        is_one_assignment = set(ways) == {"assign"} and len(amounts) == 1
        if len(ways) > 1 and not (set(ways) <= {"increase", "decrease"} or is_one_assignment):
            return None
        old = new.get(term, values.get(term, math.nan))
        new[term] = amount if way == "assign" else arithmetic(symbols[way], old, amount)
    return None if math.nan in new.values() else new


def by_definition(domain, problem, state):
    """A state with its derived atoms, and its edges."""

    def bindings(parameters, outer):
        ranges = [analysis.objects_of(p.types, domain, problem.objects) for p in parameters]
        return [outer | dict(zip([p.name for p in parameters], choice)) for choice in itertools.product(*ranges)]

    def ground(atom, binding):
        return Atom(atom.predicate, tuple(binding.get(arg, arg) for arg in atom.args))

    def value(expression, binding):
        if isinstance(expression, Operation):
            return arithmetic(expression.operator, value(expression.left, binding), value(expression.right, binding))
        return values.get(ground(expression, binding), math.nan) if isinstance(expression, Atom) else expression

    def holds(formula, binding):
        if isinstance(formula, Comparison):
            a, b = value(formula.left, binding), value(formula.right, binding)
            return {"<": a < b, "<=": a <= b, "=": a == b, "!=": a < b or a > b, ">=": a >= b, ">": a > b}[
                formula.operator
            ]
        if isinstance(formula, Atom):
            atom = ground(formula, binding)
            return atom.args[0] == atom.args[1] if atom.predicate == "=" else atom in full
        if isinstance(formula, Not):
            return not holds(formula.body, binding)
        combine = all if isinstance(formula, And | Forall) else any
        if isinstance(formula, And | Or):
            return combine(holds(part, binding) for part in formula.parts)
        return combine(holds(formula.body, inner) for inner in bindings(formula.parameters, binding))

    full, edges = set(state), set()
    values = {**problem.values, **dict(fact for fact in state if isinstance(fact, Value))}
    numeric = expressions.state_functions(domain, problem)
    for stratum in DERIVED:
        size = None
        while size != len(full):
            size = len(full)
            for axiom in (axiom for axiom in domain.axioms if axiom.predicate in stratum):
                head = Atom(axiom.predicate, tuple(p.name for p in axiom.parameters))
                full |= {ground(head, b) for b in bindings(axiom.parameters, {}) if holds(axiom.body, b)}
    for schema in domain.schemas:
        for binding in bindings(schema.parameters, {}):
            fired = [
                (update.operator, ground(update.term, inner), value(update.value, inner))
                for update in sorted(schema.updates, key=lambda u: bool(u.parameters or u.condition.parts))
                for inner in bindings(update.parameters, binding)
                if holds(update.condition, inner)
            ]
            charged, new = sum(value(amount, binding) for amount in schema.cost), updated(values, fired)
            if not math.isnan(charged) and new is not None and holds(schema.precondition, binding):
                rises = {"total-cost": charged, "total-time": 1}
                rises["spent"] = sum(amount for _, term, amount in fired if term.predicate == "spent")
                cost = sum(w * rises[term.predicate] for term, w in problem.weights.items()) if problem.metric else 1
                changes = {True: set(), False: set()}
                for effect in schema.effects:
                    for inner in bindings(effect.parameters, binding):
                        if holds(effect.condition, inner):
                            changes[effect.positive].add(ground(effect.atom, inner))
                changes[False] |= {Value(term, values.get(term)) for term in new}
                changes[True] |= {Value(term, number) for term, number in new.items() if term.predicate in numeric}
                edges.add(((schema, tuple(binding.values())), cost, state - changes[False] | changes[True]))
    return full, edges


@pytest.mark.parametrize("numeric", [False, True])
def test_joins_give_what_trying_every_object_gives(numeric):
    for seed in range(1001, 1121 if numeric else 1201, 2):
        domain, problem, _ = random_task(seed, numeric)
        truth = Space(domain, problem, 4)
        for state, edges in truth.edges.items():
            assert (truth.atoms[state], set(edges)) == by_definition(domain, problem, state), seed


def test_deriving_on_demand_gives_what_deriving_everything_gives():
    """With many more objects, of a type that nothing mentions, a relation is too large to derive whole."""
    compared = 0
    for seed in range(2003, 2203, 4):
        domain, problem, _ = random_task(seed)
        domain = dataclasses.replace(domain, types={**domain.types, "apart": frozenset({"apart"})})
        crowded = dataclasses.replace(problem, objects={**problem.objects, **{f"x{i}": "apart" for i in range(110)}})
        whole, _ = by_definition(domain, problem, frozenset(problem.init))
        world = interpreter.Interpreter(domain, crowded)
        for name in {axiom.predicate for axiom in domain.axioms}:
            for args in itertools.product(problem.objects, repeat=len(domain.predicates[name])):
                assert world.holds(Atom(name, args), {}) == (Atom(name, args) in whole), seed
                compared += Atom(name, args) in whole and len(args) == 2
    assert compared


@pytest.mark.parametrize("last, valid", [("o30", True), ("apart", False)])
def test_a_wide_derived_predicate_is_not_derived_whole(last, valid):
    domain = pddl.parse_domain("""(define (domain d) (:predicates (in ?x) (next ?x ?y) (done))
      (:derived (crowd ?a ?b ?c ?d ?e ?f) (and (in ?a) (in ?b) (in ?c) (in ?d) (in ?e) (= ?f o0)))
      (:derived (crowd ?a ?b ?c ?d ?e ?f) (exists (?g) (and (next ?g ?f) (crowd ?a ?b ?c ?d ?e ?g))))
      (:action meet :parameters (?a ?b ?c ?d ?e ?f) :precondition (crowd ?a ?b ?c ?d ?e ?f) :effect (done)))""")
    init = " ".join(f"(in o{i}) (next o{i} o{i + 1})" for i in range(60))
    objects = " ".join(f"o{i}" for i in range(61))
    problem = pddl.parse_problem(
        f"(define (problem p) (:objects apart {objects}) (:init {init}) (:goal (done)))", domain
    )
    assert interpreter.replay(domain, problem, [Atom("meet", ("o1", "o2", "o3", "o4", "o5", last))]).valid == valid


def test_actions_that_share_a_name_are_read_in_the_cheapest_way_that_is_a_plan():
    go = "(:action go :precondition (start) :effect (and (not (start)) ({}) (increase (total-cost) {})))"
    schemas = " ".join(go.format(*way) for way in (("trap", 1), ("open", 5), ("open", 3)))
    task = task_of(
        f"""(define (domain d) (:predicates (start) (trap) (open) (done)) {schemas}
            (:action end :precondition (open) :effect (done)))""",
        "(define (problem p) (:init (start)) (:goal (done)) (:metric minimize (total-cost)))",
    )
    outcome = interpreter.replay(task.domain, task.problem, [Atom("go"), Atom("end")])
    assert outcome.valid and outcome.cost == 3
    assert interpreter.replay(task.domain, task.problem, [Atom("go")]).flaw.cause == "goal"


def trip():
    return tolls({("start", "mid"): 1, ("mid", "start"): 1, ("mid", "end"): 2.5})


@pytest.mark.parametrize(
    "plan, cause, step, missing",
    [
        ("go start mid, go start mid", "precondition", 1, "(at start)"),
        ("go start end", "precondition", 0, "(road start end)"),
        ("go start mid", "goal", 1, "(at end)"),
        ("go start mid, fly mid end", "unknown_action", 1, "None"),
        ("go start", "wrong_arguments", 0, "None"),
        ("go start moon", "wrong_arguments", 0, "None"),
    ],
)
def test_a_failed_replay_names_the_step_and_what_is_missing(plan, cause, step, missing):
    task = trip()
    actions = [Atom(name, tuple(args)) for name, *args in map(str.split, plan.split(","))]
    flaw = interpreter.replay(task.domain, task.problem, actions).flaw
    assert (flaw.cause, flaw.step, str(flaw.missing)) == (cause, step, missing)


def test_flaws_beyond_strips():
    task = lamps()
    flaw = interpreter.replay(task.domain, task.problem, [Atom("press", ("c",))] * 2).flaw
    assert "(or (not (lit c)) (exists (?y - object) (wired c ?y))) is false" in str(flaw)
    assert interpreter.replay(task.domain, task.problem, [Atom("press", ("a",))] * 2).flaw.missing == Atom("bright")
    task = task_of(
        TOLLS, "(define (problem p) (:objects a) (:init (at a) (road a a)) (:goal ()) (:metric minimize (total-cost)))"
    )
    for problem in (task.problem, dataclasses.replace(task.problem, metric=False)):
        assert interpreter.replay(task.domain, problem, [Atom("go", ("a", "a"))]).flaw.cause == "undefined_cost"


@pytest.mark.parametrize(
    "text, message",
    [
        ("; mine\n(go start mid)\n(go start mid)", r"plan:3: step 2, \(go start mid\), .* \(at start\) is false"),
        ("(go start mid)", r"plan: the plan ends without its goal \(at end\)"),
        ("(go start mid)\n(go mid", "plan:2: expected an action"),
        ("()", "plan:1: expected an action"),
    ],
)
def test_a_file_that_is_no_plan_is_refused(tmp_path, text, message):
    (tmp_path / "plan").write_text(text)
    with pytest.raises(InputError, match=message):
        checking.read(trip(), tmp_path / "plan")


def test_labels_from_a_plan_file_leave_out_its_detours(tmp_path, monkeypatch):
    task = trip()
    monkeypatch.setattr(pddl, "read_problem", lambda *_: task.problem)
    (tmp_path / "plan").write_text("(go start mid) (go mid start) (go start mid) (go mid end)")
    assert plan_folder.cheapest(task.domain, "trip", [tmp_path / "plan"]).values.tolist() == [3.5, 2.5, 0]
