"""Static predicates that spell out arithmetic or an order, and static functions of nearly all pairs of objects.

Such a table grows as the square of its objects, and would take most of the network's work. It tells a policy little
that the applicable actions, with their links, costs and margins, do not.
"""

from __future__ import annotations

import collections
from collections.abc import Container, Iterable, Sequence

from gnnattn.pddl import expressions
from gnnattn.pddl.syntax import Atom, Domain, Problem
from gnnattn.planning.quantities import VALUE

_ATOMS_PER_OBJECT = 6


def find(atoms: Iterable[Atom], static: Container[str]) -> frozenset[str]:
    """The dense static predicates over one set of objects that are transitive, or have three or more slots."""
    return frozenset(predicate for predicate, rows in _by_symbol(atoms, static).items() if _is_table(rows))


def find_functions(domain: Domain, problem: Problem) -> frozenset[str]:
    """The quantities of the dense static functions over one set of objects.

    One that only labels the atoms of a predicate, as tolls do roads, costs no more than they do and is not among them.
    """
    static = domain.functions.keys() - expressions.updated_functions(domain)
    dense = {name: set(rows) for name, rows in _by_symbol(problem.values, static).items() if _is_dense(rows)}
    atoms = _by_symbol(problem.init, domain.predicates).values() if dense else ()
    sending = [set(rows) for rows in atoms if not _is_table(rows)]
    return frozenset(VALUE + name for name, terms in dense.items() if not any(terms <= rows for rows in sending))


def _by_symbol(atoms: Iterable[Atom], symbols: Container[str]) -> dict[str, list[tuple[str, ...]]]:
    rows = collections.defaultdict(list)
    for symbol, arguments in atoms:
        if len(arguments) > 1 and symbol in symbols:
            rows[symbol].append(arguments)
    return rows


def _is_dense(rows: Sequence[Sequence[str]]) -> bool:
    slots = [set(column) for column in zip(*rows)]
    return len(rows) >= _ATOMS_PER_OBJECT * len(set.union(*slots)) and bool(set.intersection(*slots))


def _is_table(rows: Sequence[Sequence[str]]) -> bool:
    if not _is_dense(rows):
        return False
    if len(rows[0]) > 2:
        return True
    above: dict[str, set[str]] = {name: {name} for row in rows for name in row}
    for low, high in rows:
        above[low].add(high)
    return all(above[high] <= above[low] for low, high in rows)
