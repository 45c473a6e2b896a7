"""What `evaluate` leaves in a folder of plans, and what it says of a task without one."""

import pytest
from planning_cases import TOLLS

import gnnattn


def trip(path, goal, roads, priced=None):
    init = [f"(road {road})" for road in roads] + [f"(= (toll {road}) 2)" for road in priced or roads]
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"(define (problem p) (:objects a b c) (:init (at a) {' '.join(init)}) (:goal (at {goal})))")
    return path


@pytest.fixture
def evaluate(tmp_path):
    (tmp_path / "domain.pddl").write_text(TOLLS)
    task = gnnattn.load_task(tmp_path / "domain.pddl", trip(tmp_path / "any.pddl", "b", ["a b"]))
    signature = gnnattn.Signature.from_domain(task.domain, [task.problem])
    model = gnnattn.Model.initial(gnnattn.preset("default", width=4, rounds=1), signature)
    return lambda problem, **options: gnnattn.evaluate(model, tmp_path / "domain.pddl", problem, **options)[0].solution


def test_a_plan_never_stays_under_the_name_of_another_problem_and_is_not_lost(tmp_path, evaluate):
    def first_lines():
        return {path.name: path.read_text().splitlines()[0] for path in folder.iterdir()}

    folder = tmp_path / "plans"
    evaluate(trip(tmp_path / "easy/p.pddl", "b", ["a b"]), plan_dir=folder)
    evaluate(hard := trip(tmp_path / "hard/p.pddl", "c", ["a c"]), plan_dir=folder)
    assert not evaluate(hard, plan_dir=folder, time_limit=1e-9).solved
    assert first_lines() == {"p.plan": "(go a c)", "p.plan.old": "(go a b)"}
    evaluate(trip(tmp_path / "none/p.pddl", "c", ["a b"]), plan_dir=folder)
    assert first_lines() == {"p.plan.old": "(go a b)", "p.plan.old2": "(go a c)"}
    with pytest.raises(gnnattn.InputError, match="also the name of the plan"):
        evaluate(hard, plan_dir=folder, output=folder / "p.plan")


def test_a_cost_without_a_value_is_named_when_there_is_no_plan(tmp_path, evaluate):
    solution = evaluate(trip(tmp_path / "p.pddl", "c", ["a b", "b c"], priced=["a b", "c b"]))
    assert solution.status == "unsolvable" and "(toll b c) has no value" in solution.detail
