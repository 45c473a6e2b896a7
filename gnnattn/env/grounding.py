"""From a task's `Program` and the engine's `Instances` of it to its `Tables`."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gnnattn.data.shown import UNWANTED, WANTED
from gnnattn.env import columns
from gnnattn.env.columns import FLOATS, INTEGERS, MATRIX, Columns, Index
from gnnattn.env.facts import Facts, GroundRules
from gnnattn.env.registers import Registers
from gnnattn.env.tables import (
    ADDS,
    ALWAYS,
    ASSIGNS,
    FORBIDDEN,
    NEVER,
    REQUIRED,
    SCALES,
    ZERO,
    Actions,
    Effects,
    Spans,
    Tables,
    Updates,
)
from gnnattn.pddl import rationals
from gnnattn.pddl.expressions import UPDATE_OPERATORS
from gnnattn.planning import rows as rows_lib
from gnnattn.planning import symmetry
from gnnattn.planning.program import Case, Effect, Instances, Operation, Program, Update
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError

NO_ARGUMENTS = np.zeros((1, 0), np.int32)
_NO_ACTION = np.full((1, 2), -1, np.int32)  # Padding, for a task that has none.
_KINDS = {"increase": ADDS, "decrease": ADDS, "assign": ASSIGNS, "scale-up": SCALES, "scale-down": SCALES}


class _GroundEffect(NamedTuple):
    effect: Effect
    arguments: np.ndarray
    actions: np.ndarray  # The action of each row of `arguments`.


class Grounding:
    """One task's actions, facts and registers. A view may add registers before `tables` is called.

    Attributes:
      actions: the rows of the actions, in the order of their schemas and then their arguments.
      schemas: for each schema, the numbers of its actions and their arguments.
      costs: of each action's, the part that is the same in every state.
      hindsight: which of `facts.atoms` a relabelled goal may have.
      numeric_goal: the fact of each of `task.numbers.shown_tests`, and the register of its l − r.
    """

    def __init__(self, task: Task, max_instances: int) -> None:
        self.task = task
        self.program = task.program
        program = task.program
        instances = _instances(task, max_instances)
        tables = [columns.ground(i, range(own.shape[1]), own) for i, own in enumerate(instances.actions)]
        self.actions = columns.distinct(tables if any(map(len, tables)) else [*tables, _NO_ACTION])
        self.schemas = [self._of_schema(i, own.shape[1]) for i, own in enumerate(instances.actions)]
        self._effects = list(self._ground_effects(instances))
        strata = list(_ground_strata(program, instances))

        self.registers = self._registers()
        self._choice = columns.ground(program.choice, [], NO_ARGUMENTS[: bool(task.goal_choice)])
        self.facts = Facts(program, self._atoms([rules for stage, rules in strata if stage]), self.registers)
        for stage, rules in strata:
            (self.facts.add_stratum if stage else self.facts.add_fixed_stratum)(rules)

        self.costs = np.zeros(len(self.actions))
        for schema, (numbers, arguments) in zip(program.schemas, self.schemas):
            self.costs[numbers] = self.registers.static.floats(self.registers.static.of(schema.cost, arguments))
        self._cost_registers = self.registers.blank(len(self.actions) if program.weights else 0)
        self._weighted = Index(program.weighted)
        self._weights = np.array([*map(rationals.to_float, program.weights), 0.0])
        wanted = [p for p in np.unique(task.required[0][:, 0]) if task.predicates[p] in task.changing]
        self.hindsight = np.isin(self.facts.atoms[:, 0], wanted)
        pairs = [self.facts.comparison(test, NO_ARGUMENTS) for test in task.numbers.shown_tests]
        self.numeric_goal = np.array(pairs, np.int32).reshape(-1, 2).T

    def shown_costs(self) -> np.ndarray:
        """The register of each action's cost to a search."""
        return self._cost_registers if self.program.weights else self.registers.constants(np.maximum(self.costs, 0))

    def _of_schema(self, schema: int, arity: int) -> tuple[np.ndarray, np.ndarray]:
        numbers = np.flatnonzero(self.actions[:, 0] == schema)
        return numbers, self.actions[numbers, 1 : 1 + arity]

    def _ground_effects(self, instances: Instances) -> Iterator[_GroundEffect]:
        index = Index(self.actions)
        for i, (schema, (numbers, arguments)) in enumerate(zip(self.program.schemas, self.schemas)):
            yield _GroundEffect(schema.effects[0], arguments, numbers)
            for effect, own in zip(schema.effects[1:], instances.effects[i]):
                actions = index(columns.ground(i, range(arguments.shape[1]), own))
                yield _GroundEffect(effect, own[actions >= 0], actions[actions >= 0])

    def _registers(self) -> Registers:
        initial, _, _ = self.task.engine.values_of([self.task.initial_state])
        values = [*self.task.engine.exact_values(self.task.initial_state), None]
        assigned = [
            columns.ground(*update.term, arguments)
            for effect, arguments, _ in self._effects
            for update in effect.updates
            if update.operator == "assign"
        ]
        terms = columns.distinct([initial, *assigned])
        return Registers(self.program, terms, [values[place] for place in Index(initial)(terms)])

    def _atoms(self, strata: list[GroundRules]) -> np.ndarray:
        """Those that can become true, and those of the goal."""
        task = self.task
        made = [(literal, own) for effect, own, _ in self._effects for literal in effect.literals if literal.positive]
        made += [(rule.head, own) for rules in strata for rule, own in rules]
        tables = [columns.ground(literal.symbol, literal.terms, own) for literal, own in made]
        goals = task.instance.goal, task.instance.negative_goal, self._choice
        return columns.distinct([task.atoms(task.initial_state), *tables, *goals])

    def tables(self) -> Tables:
        """Call it once."""
        facts = self.facts
        task = self.task
        actions = self._action_table()
        (effects, updates) = self._effect_tables()
        comparisons, rules = facts.tables()
        numbers, fluent, operations = self.registers.tables(np.append(updates.result, updates.change))

        def by_fact(of_atoms: np.ndarray) -> np.ndarray:
            array = np.zeros((facts.count, *of_atoms.shape[1:]), of_atoms.dtype)
            array[facts.of_atoms] = of_atoms
            return array

        visible = facts.atoms[:, :1] < self.program.visible
        true = by_fact(rows_lib.isin(facts.atoms, task.atoms(task.initial_state)) | facts.holds_always(facts.atoms))
        basic = by_fact(~np.isin(facts.atoms[:, 0], list(facts.derived)))
        true[ALWAYS] = basic[ALWAYS] = True
        return Tables(
            atoms=by_fact((facts.atoms + 1) * visible),
            facts=true,
            numbers=numbers,
            goal=self._goal(),
            basic=basic,
            fluent=fluent,
            hindsight=by_fact(self.hindsight),
            actions=actions,
            effects=effects,
            updates=updates,
            operations=operations,
            comparisons=comparisons,
            rules=rules,
        )

    def _goal(self) -> np.ndarray:
        task = self.task
        find = self.facts.find
        goal = np.zeros(self.facts.count, np.uint8)
        goal[find(task.instance.goal)] |= WANTED
        goal[find(task.instance.negative_goal)] |= UNWANTED
        goal[find(task.required[0])] |= REQUIRED
        goal[find(task.required[1])] |= FORBIDDEN
        goal[find(self._choice)] |= REQUIRED
        goal[self.numeric_goal[0]] |= WANTED
        goal[self.numeric_goal[0, : len(self.task.numeric_goal)]] |= REQUIRED
        return goal

    def _action_table(self) -> Actions:
        table = Columns(precondition=MATRIX, comparisons=MATRIX)
        for schema, (numbers, arguments) in zip(self.program.schemas, self.schemas):
            table.add(
                len(numbers),
                precondition=self.facts.conjunction(schema.precondition.cases, arguments),
                comparisons=self.facts.conjunction([Case([], schema.comparisons)], arguments),
            )
        if not table.length:
            table.add(1, precondition=NO_ARGUMENTS, comparisons=NO_ARGUMENTS)
        return Actions(
            rows=self.actions + 1,
            exists=self.actions[:, 0] >= 0,
            **table.arrays(),
            cost=self.costs,
            cost_register=self._cost_registers,
        )

    def _effect_tables(self) -> tuple[Effects, Updates]:
        effects = Columns(action=INTEGERS, condition=INTEGERS, literal=INTEGERS)
        updates = Columns(
            **dict.fromkeys(("action", "condition", "term", "result", "change", "kind", "rise"), INTEGERS),
            weight=FLOATS,
        )
        targets = []
        for effect, arguments, actions in self._effects:
            conditions = self.facts.literal(effect.condition.cases, arguments)
            for literal in effect.literals:
                facts = self.facts.find(columns.ground(literal.symbol, literal.terms, arguments))
                kept = facts != NEVER
                literals = 2 * facts[kept] + (not literal.positive)
                effects.add(len(literals), action=actions[kept], condition=conditions[kept], literal=literals)
            for update in effect.updates:
                updates.add(len(actions), action=actions, condition=conditions, **self._update(update, arguments))
                targets.append(np.column_stack([actions, columns.ground(*update.term, arguments)]))
        groups = np.unique(rows_lib.keys(columns.joined(targets)), return_inverse=True)[1].astype(np.int32)

        spans, order = self._spans(effects["action"])
        effect_table = Effects(spans, effects["condition"][order], effects["literal"][order])
        spans, order = self._spans(updates["action"])
        turn = symmetry.ranks(groups[order]).astype(np.int32)
        turns = np.zeros(turn.max(initial=-1) + 1, bool)
        return effect_table, Updates(spans, **updates.arrays(order), group=groups[order] + 1, turn=turn, turns=turns)

    def _update(self, update: Update, arguments: np.ndarray) -> dict[str, np.ndarray | int]:
        operator, term, amount = update
        registers = self.registers
        kind = _KINDS[operator]
        result = amount if kind == ASSIGNS else Operation(UPDATE_OPERATORS[operator], term, amount)
        weights = self._weights[self._weighted(columns.ground(*term, arguments))]
        change: np.ndarray | int = ZERO
        if kind == ADDS:
            change = registers.of(Operation("-", 0, amount) if operator == "decrease" else amount, arguments)
        rise = change
        if kind != ADDS and weights.any():
            rise = registers.of(Operation("-", result, term), arguments)
        return {
            "term": ZERO if registers.is_static(term) else registers.of(term, arguments),
            "result": registers.of(result, arguments),
            "change": change,
            "kind": kind,
            "weight": weights,
            "rise": rise,
        }

    def _spans(self, actions: np.ndarray) -> tuple[Spans, np.ndarray]:
        """The spans of a table's rows, once they are in the order that is returned too."""
        lengths = np.bincount(actions, minlength=len(self.actions)).astype(np.int32)
        starts = rows_lib.offsets(lengths)[:-1].astype(np.int32)
        return Spans(starts, lengths, np.zeros(lengths.max(initial=0), bool)), actions.argsort(kind="stable")


def _instances(task: Task, most: int) -> Instances:
    if (instances := task.instances(most)) is None:
        program = task.program
        conditions = [schema.precondition for schema in program.schemas]
        conditions += [effect.condition for schema in program.schemas for effect in schema.effects[1:]]
        conditions += [rule.body for stratum in program.strata for rule in stratum.rules]
        size = sum(math.prod(map(len, condition.parameters)) for condition in conditions)
        raise InputError(
            f"{task.source}: too large to ground: its {len(task.instance.objects):,} objects give up to {size:,} "
            f"instances of actions, effects and rules, and more than max_instances={most:,} are reachable"
        )
    return instances


def _ground_strata(program: Program, instances: Instances) -> Iterator[tuple[int, GroundRules]]:
    arguments = iter(instances.rules)
    for rules, stage in program.strata:
        yield stage, [(rule, next(arguments)) for rule in rules]
