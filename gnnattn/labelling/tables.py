"""Static predicates that spell out arithmetic or an order.

Such a table grows as the square of its objects, and would take most of the network's work. It tells a policy little
that the applicable actions and their links do not.
"""

from __future__ import annotations

import collections
from collections.abc import Container, Iterable, Sequence

from gnnattn.pddl.syntax import Atom

_ATOMS_PER_OBJECT = 6


def find(atoms: Iterable[Atom], static: Container[str]) -> frozenset[str]:
    """The dense static predicates over one set of objects that are transitive, or have three or more slots."""
    rows = collections.defaultdict(list)
    for predicate, arguments in atoms:
        if len(arguments) > 1 and predicate in static:
            rows[predicate].append(arguments)
    return frozenset(predicate for predicate, own in rows.items() if _is_table(own))


def _is_table(rows: Sequence[Sequence[str]]) -> bool:
    slots = [set(column) for column in zip(*rows)]
    objects = set.union(*slots)
    if len(rows) < _ATOMS_PER_OBJECT * len(objects) or not set.intersection(*slots):
        return False
    if len(slots) > 2:
        return True
    above: dict[str, set[str]] = {name: {name} for name in objects}
    for low, high in rows:
        above[low].add(high)
    return all(above[high] <= above[low] for low, high in rows)
