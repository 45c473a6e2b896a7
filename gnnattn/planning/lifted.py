"""Describing a STRIPS task in numbers to the compiled successor generator, whose sources are in native/strips."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gnnattn import pddl
from gnnattn.pddl import analysis
from gnnattn.pddl.syntax import Atom, Domain, Problem
from gnnattn.planning import rows as rows_lib
from gnnattn.planning import strips, symmetry

EQUALITY = -1


class Symbol(NamedTuple):
    """A predicate or a cost function."""

    arity: int
    fluent: bool


class Literal(NamedTuple):
    """A symbol or `EQUALITY`, applied to terms: a parameter's position, or the complement (`~`) of an object."""

    symbol: int
    terms: list[int]
    positive: bool = True


class Schema(NamedTuple):
    """An action schema. Each parameter is the objects of its type, and `costs` are function terms to sum."""

    parameters: list[np.ndarray]
    preconditions: list[Literal]
    effects: list[Literal]
    costs: list[Literal]


def describe(domain: Domain, problem: Problem, static: np.ndarray, init: np.ndarray) -> dict[str, Any]:
    """The arguments of `_strips.Lifted`. `static` and `init` are the rows of the static and the fluent true atoms."""
    objects = {name: i for i, name in enumerate(problem.objects)}
    unchanging = pddl.static_predicates(domain)
    symbols = [Symbol(len(domain.predicates[name]), name not in unchanging) for name in sorted(domain.predicates)]
    predicates = {"=": EQUALITY} | {name: i for i, name in enumerate(sorted(domain.predicates))}

    # A number in a cost is a function without arguments, under a name that PDDL cannot write.
    # Without a metric, a function adds nothing to the cost of 1, but must still have a value.
    costs: list[Iterable[float | Atom]]
    costs = [s.cost if problem.metric else (1.0, *(t for t in s.cost if isinstance(t, Atom))) for s in domain.schemas]
    numbers = {term: Atom(f"({term})") for cost in costs for term in cost if not isinstance(term, Atom)}
    values = {atom: number for number, atom in numbers.items()}
    values |= problem.values if problem.metric else dict.fromkeys(problem.values, 0.0)
    arities = {name: len(slots) for name, slots in domain.functions.items()} | {name: 0 for name, _ in numbers.values()}
    functions = {name: i for i, name in enumerate(arities, len(symbols))}
    symbols += [Symbol(arity, False) for arity in arities.values()]
    width = 1 + max(symbol.arity for symbol in (*symbols, Symbol(0, False)))

    @functools.cache
    def members(types: tuple[str, ...]) -> np.ndarray:
        kinds = {kind for kind, above in domain.types.items() if not above.isdisjoint(types)}
        return np.flatnonzero([kind in kinds for kind in problem.objects.values()])

    def numbered(schema: pddl.Schema, cost: Iterable[float | Atom]) -> Schema:
        positions = {parameter.name: i for i, parameter in enumerate(schema.parameters)}

        def terms(atom: Atom) -> list[int]:
            return [positions[name] if name in positions else ~objects[name] for name in atom.args]

        summed = [term if isinstance(term, Atom) else numbers[term] for term in cost]
        pinned = analysis.pinned(schema, domain, problem.objects)
        return Schema(
            [members(p.types)[:1] if i in pinned else members(p.types) for i, p in enumerate(schema.parameters)],
            [Literal(predicates[a.predicate], terms(a), sign) for a, sign in strips.literals(schema.precondition)],
            [Literal(predicates[e.atom.predicate], terms(e.atom), e.positive) for e in schema.effects],
            [Literal(functions[term.predicate], terms(term)) for term in summed],
        )

    valued = rows_lib.from_names(list(values), functions, objects, width)
    return {
        "symbols": symbols,
        "schemas": list(map(numbered, domain.schemas, costs)),
        "twins_needed": symmetry.twins_needed(domain, problem),
        "statics": np.concatenate([rows_lib.widen(static, width), valued]),
        "values": np.append(np.zeros(len(static)), list(values.values())),
        "init": init,
    }
