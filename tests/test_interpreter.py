"""The interpreter against the definitions, evaluated over all objects; replays; and plan files."""

import itertools

import numpy as np
import pytest
from planning_cases import TOLLS, lamps, task_of, tolls
from random_tasks import DERIVED, Space, random_task

from gnnattn.labelling import sources
from gnnattn.pddl import And, Atom, Forall, Not, Or, analysis
from gnnattn.planning import interpreter, plans
from gnnattn.runtime.errors import InputError


def by_definition(domain, problem, state):
    """A state with its derived atoms, and its edges."""

    def bindings(parameters, outer):
        ranges = [analysis.objects_of(p.types, domain, problem.objects) for p in parameters]
        return [outer | dict(zip([p.name for p in parameters], choice)) for choice in itertools.product(*ranges)]

    def ground(atom, binding):
        return Atom(atom.predicate, tuple(binding.get(arg, arg) for arg in atom.args))

    def holds(formula, binding):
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
    for stratum in DERIVED:
        size = None
        while size != len(full):
            size = len(full)
            for axiom in (axiom for axiom in domain.axioms if axiom.predicate in stratum):
                head = Atom(axiom.predicate, tuple(p.name for p in axiom.parameters))
                full |= {ground(head, b) for b in bindings(axiom.parameters, {}) if holds(axiom.body, b)}
    for schema in domain.schemas:
        for binding in bindings(schema.parameters, {}):
            terms = [problem.values.get(ground(t, binding)) if isinstance(t, Atom) else t for t in schema.cost]
            terms = terms if problem.metric else [1]
            if None not in terms and holds(schema.precondition, binding):
                changes = {True: set(), False: set()}
                for effect in schema.effects:
                    for inner in bindings(effect.parameters, binding):
                        if holds(effect.condition, inner):
                            changes[effect.positive].add(ground(effect.atom, inner))
                edges.add(((schema, tuple(binding.values())), sum(terms), state - changes[False] | changes[True]))
    return full, edges


def test_joins_give_what_trying_every_object_gives():
    for seed in range(1001, 1201, 2):
        domain, problem, _ = random_task(seed)
        truth = Space(domain, problem, 4)
        for state, edges in truth.edges.items():
            assert (truth.atoms[state], set(edges)) == by_definition(domain, problem, state), seed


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
    assert interpreter.replay(task.domain, task.problem, [Atom("go", ("a", "a"))]).flaw.cause == "undefined_cost"


@pytest.mark.parametrize(
    "text",
    [
        "(go start mid)\n(go mid end)\n; cost = 3.5 (general cost)\n",
        "( GO Start Mid )\r\n\r\n(go mid end )",
        "0.000: (go start mid) [1.000]\n1.001: (go mid end) [1.000]\n",
        "; Time 0.1\n10: (go mid end)\n9: (go start mid)\n",
        "step 0: GO START MID\n     1: GO MID END\n",
        "(go start mid) (go mid end)",
    ],
)
def test_plan_files_as_planners_write_them(tmp_path, text):
    (tmp_path / "plan").write_text(text)
    task = trip()
    solution = plans.checked(task, plans.read(task, tmp_path / "plan"))
    assert (solution.plan, solution.cost) == (("(go start mid)", "(go mid end)"), 3.5)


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
        plans.read(trip(), tmp_path / "plan")


def test_labels_from_a_plan_file_leave_out_its_detours(tmp_path):
    (tmp_path / "plan").write_text("(go start mid) (go mid start) (go start mid) (go mid end)")
    assert sources.along_plan_file(trip(), tmp_path / "plan", np.random.default_rng(0)).values.tolist() == [3.5, 2.5, 0]
