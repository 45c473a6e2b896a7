"""The adapter to pymimir, which grounds actions and computes successors. None of its objects leave this file.

pymimir reads only text that `pddl.writer` wrote, in which every name is a letter and an index. It is given no rules,
because it evaluates them wrongly where one predicate is used both plainly and negated. `Axioms` derives the atoms, and
those that actions test are handed to pymimir as if they were fluents.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymimir.advanced import formalism, search

from gnnattn.pddl.syntax import Atom, Domain, Problem
from gnnattn.pddl.writer import Writer
from gnnattn.planning.axioms import Axioms, Row
from gnnattn.runtime.errors import InputError


def _index(alias: str) -> int:
    return int(alias[1:])


class Engine:
    """States, atoms and actions as small integers. Their numbering may differ from run to run."""

    def __init__(self, domain: Domain, problem: Problem) -> None:
        writer = Writer(domain, problem)
        domain_text, problem_text = writer.actions_only()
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
        self._objects = {o.get_name(): o for o in self._problem.get_problem_and_domain_objects()}
        self._numbers = {o.get_index(): _index(alias) for alias, o in self._objects.items()}
        self._predicates = {p.get_name(): p for p in self._problem.get_domain().get_fluent_predicates()}
        self._actions: dict[int, Any] = {}
        self._states: dict[int, Any] = {}
        self._fluents: dict[int, Atom] = {}

        self._axioms = Axioms(writer.normal)
        self._visible = frozenset(writer.normal.predicates[axiom.predicate] for axiom in domain.axioms)
        self._tested = writer.tested.intersection(rule.head.predicate for rule in writer.normal.rules)
        self._derived_atoms: list[tuple[str, Row]] = []
        self._derived_numbers: dict[tuple[str, Row], int] = {}
        self._stand_ins: dict[tuple[str, Row], int] = {}  # A tested atom, to the fluent that stands for it.
        self._stand_in_numbers: set[int] = set()
        self._closures: dict[int, tuple[list[int], Any]] = {}
        self.initial_state = self._keep(self._repository.get_or_create_initial_state()[0])

    def atoms(self, state: int) -> list[int]:
        """The fluent atoms (even numbers) and derived atoms (odd numbers) that hold."""
        fluent = [2 * atom for atom in self._states[state].get_fluent_atoms()]
        return fluent + self._closure(state)[0] if self._visible else fluent

    def atom_row(self, atom: int) -> tuple[int, ...]:
        """An atom's predicate and objects."""
        predicate, args = self._derived_atoms[atom // 2] if atom % 2 else self._fluent(atom // 2)
        return (_index(predicate), *map(_index, args))

    def state_of(self, fluent_atoms: Sequence[int]) -> int:
        """The state in which exactly these fluent atoms hold."""
        return self._keep(self._state_with([atom // 2 for atom in fluent_atoms]))

    def actions(self, state: int) -> list[int]:
        """The applicable actions. An action with several ways to meet its precondition comes once for each."""
        applicable = {action.get_index(): action for action in self._generate(self._complete(state))}
        self._actions.update(applicable)
        return list(applicable)

    def action_row(self, action: int) -> tuple[int, ...]:
        """An action's schema and objects."""
        ground = self._actions[action]
        return (_index(ground.get_action().get_name()), *(self._numbers[o.get_index()] for o in ground.get_objects()))

    def successor(self, state: int, action: int) -> int:
        after = self._apply(self._complete(state), self._actions[action], 0.0)[0]
        if self._tested:
            after = self._state_with([atom for atom in after.get_fluent_atoms() if atom not in self._stand_in_numbers])
        return self._keep(after)

    def _keep(self, state: Any) -> int:
        index = state.get_index()
        self._states.setdefault(index, state)
        return index

    def _state_with(self, fluents: list[int]) -> Any:
        atoms = self._repositories.get_fluent_ground_atoms_from_indices(fluents)
        return self._repository.get_or_create_state(atoms, [])[0]

    def _fluent(self, number: int) -> Atom:
        if number not in self._fluents:
            ground = self._repositories.get_fluent_ground_atom(number)
            args = tuple(o.get_name() for o in ground.get_objects())
            self._fluents[number] = Atom(ground.get_predicate().get_name(), args)
        return self._fluents[number]

    def _complete(self, state: int) -> Any:
        """The state as pymimir must see it: with the derived atoms that actions test."""
        return self._closure(state)[1] if self._tested else self._states[state]

    def _closure(self, state: int) -> tuple[list[int], Any]:
        """The numbers of the domain's own derived atoms in a state, and its `_complete` form."""
        if state not in self._closures:
            fluents = list(self._states[state].get_fluent_atoms())
            derived = self._axioms.derive(map(self._fluent, fluents), self._visible | self._tested)
            visible = [self._derived_number(atom) for atom in derived if atom[0] in self._visible]
            tested = [self._stand_in(atom) for atom in derived if atom[0] in self._tested]
            self._closures[state] = visible, self._state_with(fluents + tested) if tested else self._states[state]
        return self._closures[state]

    def _derived_number(self, atom: tuple[str, Row]) -> int:
        if atom not in self._derived_numbers:
            self._derived_numbers[atom] = 2 * len(self._derived_atoms) + 1
            self._derived_atoms.append(atom)
        return self._derived_numbers[atom]

    def _stand_in(self, atom: tuple[str, Row]) -> int:
        if atom not in self._stand_ins:
            predicate, args = atom
            objects = formalism.ObjectList([self._objects[alias] for alias in args])
            number = self._problem.get_or_create_ground_atom(self._predicates[predicate], objects).get_index()
            self._stand_ins[atom] = number
            self._stand_in_numbers.add(number)
        return self._stand_ins[atom]
