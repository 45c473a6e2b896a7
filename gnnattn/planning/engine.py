"""The adapter to pymimir, which grounds actions and computes successors. None of its objects leave this file.

pymimir reads only text that `engine_text` wrote, in which every name is a letter and an index.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymimir.advanced import formalism, search

from gnnattn import pddl
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.runtime.errors import InputError


def _index(named: Any) -> int:
    return int(named.get_name()[1:])


class Engine:
    """States, atoms and actions as small integers. Their numbering may differ from run to run."""

    def __init__(self, domain: Domain, problem: Problem) -> None:
        domain_text, problem_text = pddl.engine_text(domain, problem)
        options = formalism.ParserOptions()
        try:
            self._parser = formalism.Parser(domain_text, "", options)
            self._problem = self._parser.parse_problem(problem_text, "", options)
            self._context = search.SearchContext.create(
                self._problem, search.SearchContextOptions(search.LiftedOptions())
            )
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{problem.source}: pymimir cannot ground this task: {str(error).strip()}") from None
        self._repositories = self._problem.get_repositories()
        self._repository = self._context.get_state_repository()
        self._generate = self._context.get_applicable_action_generator().generate_applicable_actions
        self._apply = self._repository.get_or_create_successor_state
        self._arities = [len(schema.parameters) for schema in domain.schemas]
        self._objects = {o.get_index(): _index(o) for o in self._problem.get_problem_and_domain_objects()}
        self._goal = [*self._problem.get_fluent_goal_literals(), *self._problem.get_derived_goal_literals()]
        self._derives = bool(domain.axioms)
        self._actions: dict[int, Any] = {}
        self._states: dict[int, Any] = {}
        parsed = self._problem.get_domain()
        changing = [*parsed.get_fluent_predicates(), *parsed.get_derived_predicates()]
        self.changing_predicates = frozenset(_index(p) for p in changing if p.get_name().startswith("p"))
        self.initial_state = self._keep(self._repository.get_or_create_initial_state()[0])

    def _keep(self, state: Any) -> int:
        index = state.get_index()
        self._states.setdefault(index, state)
        return index

    def atoms(self, state: int) -> list[int]:
        """The fluent atoms (even numbers) and derived atoms (odd numbers) that hold."""
        held = self._states[state]
        fluent = [2 * atom for atom in held.get_fluent_atoms()]
        return fluent + [2 * atom + 1 for atom in held.get_derived_atoms()] if self._derives else fluent

    def atom_row(self, atom: int) -> tuple[int, ...]:
        """An atom's predicate and objects. The predicate is -1 for one that pymimir made up for its own use."""
        get = self._repositories.get_derived_ground_atom if atom % 2 else self._repositories.get_fluent_ground_atom
        ground = get(atom // 2)
        if not ground.get_predicate().get_name().startswith("p"):
            return (-1,)
        return (_index(ground.get_predicate()), *(self._objects[o.get_index()] for o in ground.get_objects()))

    def state_of(self, fluent_atoms: Sequence[int]) -> int:
        """The state in which exactly these fluent atoms hold."""
        atoms = self._repositories.get_fluent_ground_atoms_from_indices([atom // 2 for atom in fluent_atoms])
        return self._keep(self._repository.get_or_create_state(atoms, [])[0])

    def actions(self, state: int) -> list[int]:
        """The applicable actions. An action with several ways to meet its precondition comes once for each."""
        found = {action.get_index(): action for action in self._generate(self._states[state])}
        self._actions.update(found)
        return list(found)

    def action_row(self, action: int) -> tuple[int, ...]:
        """An action's schema and objects, without the parameters that pymimir adds for `exists`."""
        ground = self._actions[action]
        schema = _index(ground.get_action())
        objects = [self._objects[o.get_index()] for o in ground.get_objects()]
        return (schema, *objects[: self._arities[schema]])

    def successor(self, state: int, action: int) -> int:
        return self._keep(self._apply(self._states[state], self._actions[action], 0.0)[0])

    def meets_goal(self, state: int) -> bool:
        """Whether the goal's literals hold, apart from the static ones."""
        return all(map(self._states[state].literal_holds, self._goal))
