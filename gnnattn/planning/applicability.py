"""Whether one action applies in one state, for callers that have not just listed the state's actions."""

from __future__ import annotations

import functools
from collections.abc import Callable

from gnnattn import pddl
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning import rows as rows_lib
from gnnattn.planning import strips, successors
from gnnattn.planning.limits import Limits

Test = Callable[[int, int], bool]  # Of a state and an action.

_CACHED_ACTIONS = 2**16


def test(domain: Domain, problem: Problem, engine: successors.Successors) -> Test:
    """A test for the states and actions that `engine` has numbered."""
    return _by_precondition(domain, problem, engine) if strips.is_strips(domain) else _by_listing(engine)


def _by_precondition(domain: Domain, problem: Problem, engine: successors.Successors) -> Test:
    """An engine numbers only actions whose static preconditions hold, so the others decide."""
    static, objects = pddl.static_predicates(domain), list(problem.objects)
    fluents = {name: i for i, name in enumerate(sorted(domain.predicates)) if name not in static}
    numbers = {name: i for i, name in enumerate(objects)}
    width = successors.atom_width(domain)

    @functools.lru_cache(maxsize=_CACHED_ACTIONS)
    def precondition(action: int) -> Callable[[int], bool]:
        index, *arguments = engine.action_rows([action])[0].tolist()
        schema = domain.schemas[index]
        binding = {parameter.name: objects[o] for parameter, o in zip(schema.parameters, arguments)}
        rows: dict[bool, list[list[int]]] = {True: [], False: []}
        for atom, sign in strips.literals(schema.precondition):
            if atom.predicate in fluents:
                rows[sign].append([fluents[atom.predicate], *(numbers[binding.get(t, t)] for t in atom.args)])
        return engine.goal_test(rows_lib.table(rows[True], width), rows_lib.table(rows[False], width))

    return lambda state, action: precondition(action)(state)


def _by_listing(engine: successors.Successors) -> Test:
    """Compares rows, since an action may have a number for each way to meet its precondition."""

    @functools.lru_cache(maxsize=1)
    def applicable(state: int) -> set[bytes]:
        actions, _ = engine.actions_of([state], None, Limits())
        return {row.tobytes() for row in engine.action_rows(actions)}

    return lambda state, action: engine.action_rows([action])[0].tobytes() in applicable(state)
