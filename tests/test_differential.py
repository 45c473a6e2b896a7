"""The engines, pruning, shortening and every search against the interpreter, on random tasks.

For a longer run: GNNATTN_RANDOM_TASKS=10000 pytest tests/test_differential.py
"""

import collections
import contextlib
import heapq
import math
import os
import random

import numpy as np
import pytest
from planning_cases import as_set, walk
from random_tasks import Space, random_task

import gnnattn
from gnnattn import native
from gnnattn.models import packing
from gnnattn.pddl import expressions, normal
from gnnattn.planning import interpreter, space, symmetry
from gnnattn.planning.conditions import Value
from gnnattn.planning.limits import Limits, OverLimit
from gnnattn.planning.task import Task
from gnnattn.plans import checking, substitution

MOST_STATES = 40  # Of a larger space, only the first states are compared, and no V*.
COUNT = int(os.environ.get("GNNATTN_RANDOM_TASKS", "200"))
MOST_NUMERIC_STATES = 8  # Many spaces with numbers are infinite.
BLOCK = 200  # Tasks in one test. In every fifth, the network also runs on JAX for a task with a true static goal.
NETWORK = gnnattn.preset("default", width=4, rounds=1)


def cheapest_plan(task, prune):
    """Uniform-cost search."""
    frontier, closed = [(0, task.initial_state, [])], set()
    while frontier:
        cost, state, plan = heapq.heappop(frontier)
        if task.is_goal(state):
            return cost, plan
        if state not in closed:
            closed.add(state)
            for action in task.actions(state, prune=prune).tolist():
                heapq.heappush(frontier, (cost + task.cost(action), task.successor(state, action), [*plan, action]))
    return math.inf, None


def eliminated(truth, steps):
    """Action elimination, by replaying the whole plan for each trial."""
    position = 0
    while position < len(steps):
        state, kept = truth.initial, []
        for step in steps[:position] + steps[position + 1 :]:
            if after := [after for other, _, after in truth.edges[state] if other == step]:
                state = after[0]
                kept.append(step)
        steps, position = (kept, position) if state in truth.goals else (steps, position + 1)
    return steps


def compare_successors(task, truth, goal):
    """Returns the task's number for each of the interpreter's states."""
    numbers, listed = {truth.initial: task.initial_state}, {}
    for state, edges in truth.edges.items():
        number = numbers[state]
        assert (
            as_set(task, task.atoms(number)) | {Value(*item) for item in task.numbers.values(number).items()}
            == truth.atoms[state]
        )
        truth.world.move_to(state)
        assert task.is_goal(number) == (state in truth.goals) == truth.world.holds(goal, {})
        actions = task.actions(number).tolist()
        ours = {(id(step.schema), step.args): action for step, action in zip(checking.steps(task, actions), actions)}
        assert len(actions) == len(ours) and set(ours) == {(id(step.schema), step.args) for step, _, _ in edges}
        listed |= {action: key for key, action in ours.items()}
        assert all(task.is_applicable(number, action) == (key in ours) for action, key in listed.items())
        for step, cost, after in edges:
            action = ours[id(step.schema), step.args]
            assert task.cost(action) == float(cost)
            assert numbers.setdefault(after, task.successor(number, action)) == task.successor(number, action)
    assert len(set(numbers.values())) == len(numbers)
    return numbers


def answers(task, most_states):
    """What each method of an engine says of the first and last states of a walk, which are given by their contents."""
    engine, limits = task.engine, Limits()
    states = sorted({task.initial_state, walk(task, np.random.default_rng(0), 3)[0][-1]})

    def contents(numbers):
        return engine.atoms_of(numbers), engine.values_of(numbers)

    classes = symmetry.by_type(task.domain, task.problem)
    actions, counts = engine.actions_of(states, None, limits)
    owners, kept = np.repeat(states, counts), task.transitions(states, prune=True)
    taken, last = engine.follow(states[0], actions)
    rows = engine.action_rows(actions).tolist()
    assert [engine.action_of(schema, [o for o in args if o >= 0]) for schema, *args in rows] == actions.tolist()
    found = {
        "states": contents(states),
        "margins": engine.margins_of(states)[..., : len(task.instance.objects)],
        "actions": (engine.action_rows(actions), counts, task.costs(actions)),
        "pruned": (engine.action_rows(kept.actions), kept.counts),
        "successors": contents(engine.successors(owners, actions, limits)),
        "action numbers": engine.action_numbers(owners, actions),
        "followed": (taken, contents([last])),
        "goals": ([task.open_goals(state) for state in states], task.numbers.goal_differences(states)),
        "choice": [engine.meets_choice(state) for state in states if task.goal_choice],
        "twins": [engine.twins(state, classes) for state in states],
        "refined": engine.refine(classes, task.instance.static),
    }
    with contextlib.suppress(OverLimit):
        whole, *tables = engine.expand(states[0], Limits(max_states=most_states))
        found["expansion"] = contents(whole), tables
    return found


def compare_pruning(task, states, seen):
    """An action and the one that stands for it cost the same, and lead to states that look alike one step further."""

    def outlook(state, action):
        after = task.apply(state, action)
        onward = task.transitions([after])
        steps = zip(task.costs(onward.actions), map(task.is_goal, onward.successors.tolist()))
        return task.cost(action), task.is_goal(after), sorted(task.numbers.values(after).values()), sorted(steps)

    for state in states:
        every = task.actions(state).tolist()
        pairs = [(action, every[i]) for action, i in zip(every, task.representatives(state)) if action != every[i]]
        assert all(outlook(state, action) == outlook(state, stand_in) for action, stand_in in pairs[:8])
        seen["pruned actions"] += len(pairs)


def compare_relaxation(task, values, seen):
    """No state with a way to the goal has an infinite estimate."""
    relaxation = task.relaxation(10**6)
    for state, value in values.items():
        estimate = relaxation.evaluate(state)
        assert estimate < math.inf or value == math.inf
        assert estimate == 0 or not task.is_goal(state)
        seen["proven dead ends"] += estimate == math.inf


def compare_values(task, truth, numbers, seen):
    values = {numbers[state]: value for state, value in truth.values().items()}
    whole = space.expand(task, max_states=len(values))
    distances = dict(zip(whole.states.tolist(), whole.own_distances().tolist()))
    assert distances == pytest.approx({state: float(value) for state, value in values.items()}, rel=1e-12)
    for state in values:
        every, kept = task.actions(state).tolist(), task.actions(state, prune=True).tolist()
        outcomes = [
            {(task.action_rows([a])[0, 0], task.cost(a), values[task.successor(state, a)]) for a in actions}
            for actions in (every, kept)
        ]
        assert set(kept) <= set(every) and outcomes[0] == outcomes[1]
        for action, stand_in in zip(every, (every[i] for i in task.representatives(state)), strict=True):
            assert stand_in in kept and values[task.apply(state, stand_in)] == values[task.apply(state, action)]
        seen["pruned states"] += len(kept) < len(every)
    for prune in (False, True):
        cost, plan = cheapest_plan(task, prune)
        assert cost == pytest.approx(float(values[task.initial_state]))
        if plan:
            assert checking.checked(task, plan).cost == pytest.approx(cost, rel=1e-12)
            assert checking.replay(task, plan[:-1]).flaw.cause == "goal"
    seen["needed a plan"] += bool(plan)
    return values


def compare_elimination(task, truth, values, rng, seen):
    """Wanders among the states that are not dead ends, and eliminates from the longest part that is a plan."""
    state, walk, length = task.initial_state, [], 0
    for _ in range(16):
        if options := [a for a in task.actions(state).tolist() if values[task.successor(state, a)] < math.inf]:
            walk.append(rng.choice(options))
            state = task.successor(state, walk[-1])
            length = len(walk) if task.is_goal(state) else length
    if length:
        short = checking.steps(task, checking.eliminate_actions(task, walk[:length]))
        assert interpreter.replay(task.domain, task.problem, short).valid
        if task.is_strips and not task.goal_choice:
            assert short == eliminated(truth, checking.steps(task, walk[:length]))
        seen["shortened"] += 0 < len(short) < length
        other = substitution.substituted(task, walk[:length], 1.0)
        assert checking.is_valid(task, other)
        if other != walk[:length]:
            assert (task.costs(other) + 1).sum() < (task.costs(walk[:length]) + 1).sum()
            seen["substituted"] += 1


def compare_searches(model, task, truth, backend, seen):
    """Any search may give up, but none is wrong, and the default one decides so small a task."""
    least = truth.values()[truth.initial]
    for search in (None, *gnnattn.SEARCHES):
        try:
            solution = gnnattn.solve(model, task, search=search, max_evaluations=2000, backend=backend)
        except gnnattn.InputError as refusal:
            assert search and search in str(refusal)
            continue
        if solution.solved:
            states = {truth.initial}
            for name in solution.plan:
                states = {after for state in states for step, _, after in truth.edges[state] if str(step) == name}
            assert states & truth.goals and solution.cost >= least, search
        elif solution.status == "unsolvable":
            assert least == math.inf, search
        else:
            assert search and solution.status in ("stuck", "evaluation_limit"), (search, solution)
    seen[f"searches on {backend}"] += 1


def on_each_engine(domain, problem, seed):
    """The compiled one first, if it was built."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(normal, "_MAX_CASES", 1 if seed % 3 == 0 else 64)
        tasks = [Task(domain, problem)]
        patch.setenv("GNNATTN_NO_NATIVE", "1")
        return [*tasks, Task(domain, problem)] if tasks[0].can_relax else tasks


def compare_numbers(seed, seen):
    domain, problem, goal = random_task(seed, numeric=True)
    task, slow = on_each_engine(domain, problem, seed)
    truth = Space(task.domain, problem, MOST_NUMERIC_STATES)
    numbers = compare_successors(task, truth, goal)
    ours, theirs = (answers(own, MOST_NUMERIC_STATES if truth.complete else 1) for own in (task, slow))
    np.testing.assert_equal(ours, theirs)
    compare_pruning(task, [numbers[state] for state in truth.edges], seen)
    assert ("expansion" in ours) == truth.complete
    if task.static_goal_holds:
        compare_relaxation(task, {numbers[state]: value for state, value in truth.values().items()}, seen)
    if truth.complete:
        compare_values(task, truth, numbers, seen)
    seen["states"] += len(truth.edges)
    seen["transitions"] += sum(map(len, truth.edges.values()))
    seen["whole spaces"] += truth.complete and len(truth.edges) > 1
    seen["numeric goals"] += bool(problem.numeric_goal)
    seen["numeric choices"] += bool(problem.goal_choice and any(expressions.comparisons(problem.goal_choice.condition)))
    seen["margins"] += bool(np.isfinite(ours["margins"]).any())


def compare(seed, seen):
    domain, problem, goal = random_task(seed)
    tasks = on_each_engine(domain, problem, seed)[: 1 if seed % 2 else 2]
    truth = Space(tasks[0].domain, problem, MOST_STATES)
    numbers = [compare_successors(task, truth, goal) for task in tasks]
    if not truth.complete:
        return
    for task, own in zip(tasks, numbers):
        compare_elimination(task, truth, compare_values(task, truth, own, seen), random.Random(seed), seen)
    seen["goal choices"] += bool(problem.goal_choice and problem.goal_choice.wanted)
    has_static = any(atom.predicate not in task.changing for atom in problem.goal)
    needs_plan = bool(truth.goals) and truth.initial not in truth.goals
    signature, rng = gnnattn.Signature.from_domain(domain, [problem]), np.random.default_rng(seed)
    shapes = packing.packing(NETWORK, signature).shapes  # `Model.initial` would trace the network to find them.
    model = gnnattn.Model(
        NETWORK, signature, {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    )
    for task in tasks[: 1 if seed % 8 else 2]:  # The interpreter is slow to search with.
        compare_searches(model, task, truth, "auto", seen)
    if has_static and needs_plan and not seen["searches on jax"] and seed % (5 * BLOCK) < BLOCK:
        compare_searches(model, task, truth, "jax", seen)
    seen["false static goals"] += has_static and not task.static_goal_holds


def run_block(comparison, seeds):
    seen = collections.Counter()
    for seed in seeds:
        try:
            comparison(seed, seen)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return seen


@pytest.mark.skipif(not native.load("_engine"), reason=native.MISSING)
@pytest.mark.parametrize("first", range(0, COUNT // 2, BLOCK // 2))
def test_random_tasks_with_numbers_agree_with_the_interpreter(first):
    seen = run_block(compare_numbers, range(first, first + BLOCK // 2))
    assert first or len(+seen) == 10, seen  # The tasks do try all that is counted.


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("first", range(0, COUNT, BLOCK))
def test_random_tasks_agree_with_the_interpreter(first):
    seen = run_block(compare, range(first, first + BLOCK))
    if not first:  # The tasks do try what they are meant to.
        kinds = ("pruned states", "needed a plan", "shortened", "goal choices", "searches on jax", "false static goals")
        assert all(seen[kind] for kind in (*kinds, "substituted")), seen
