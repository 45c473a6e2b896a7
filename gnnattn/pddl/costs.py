"""The cost of each action, as a table over the parameters that it depends on."""

from __future__ import annotations

import collections
import functools
from decimal import Decimal
from typing import NamedTuple

from gnnattn.pddl.syntax import Atom, Expression, Operation, Problem, Schema
from gnnattn.runtime.errors import InputError

MAX_COST_TABLE = 2_000_000


class CostTable(NamedTuple):
    """A schema's cost wherever all of its terms have a value. The sums are decimal, so 0.1 + 0.2 is 0.3."""

    variables: list[str]
    costs: dict[tuple[str, ...], Decimal]


def action_cost(schema: Schema, problem: Problem) -> Expression:
    """What an action adds to the problem's metric, over its parameters and static functions. It is 1 without a metric."""
    return functools.reduce(functools.partial(Operation, "+"), schema.cost or (0.0,)) if problem.metric else 1.0


def cost_table(schema: Schema, problem: Problem) -> CostTable:
    variables: list[str] = []
    table: dict[tuple[str, ...], Decimal]
    table = {(): sum((Decimal(repr(term)) for term in schema.cost if not isinstance(term, Atom)), Decimal())}
    for term in schema.cost:
        if not isinstance(term, Atom):
            continue
        shared = [i for i, variable in enumerate(variables) if variable in term.args]
        new = [arg for arg in dict.fromkeys(term.args) if arg.startswith("?") and arg not in variables]
        rows = collections.defaultdict(list)
        for ground, value in problem.values.items():
            if ground.predicate == term.predicate:
                binding = {arg: name for arg, name in zip(term.args, ground.args) if arg.startswith("?")}
                if tuple(binding.get(arg, arg) for arg in term.args) == ground.args:
                    key = tuple(binding[variables[i]] for i in shared)
                    rows[key].append((tuple(binding[variable] for variable in new), Decimal(repr(value))))
        matches = {row: rows[tuple(row[i] for i in shared)] for row in table}
        if sum(map(len, matches.values())) > MAX_COST_TABLE:
            raise InputError(f"{problem.source}: the cost of {schema.name} has over {MAX_COST_TABLE:,} combinations")
        table = {row + more: table[row] + value for row in table for more, value in matches[row]}
        variables += new
    return CostTable(variables, table)
