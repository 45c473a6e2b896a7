"""The numbers of a task as a network is shown them: values, goals' gaps and preconditions' margins.

Each kind of number is a quantity, whose name is one of these:

    value:F              the value of a term of the function F
    raise:F, lower:F     the largest gap of the goals that a higher, or a lower, value of the term would bring nearer
    between              the largest gap of the goals that want a term of one object lower, and of another higher
    margin:SCHEMA:N      for an object in one variable of one numeric precondition: its best margin, over the actions
                         that meet all but the schema's numeric preconditions

A comparison's margin is how far its sides could move before it fails, and is negative once it has: l − r for `>=` and
`>`, r − l for `<=` and `<`, −|l − r| for `=`, and |l − r| for `!=`. A goal's gap is minus its margin.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.pddl import costs, expressions, rationals
from gnnattn.pddl.rationals import Number
from gnnattn.pddl.syntax import Atom, Comparison, Domain, Operation, Problem
from gnnattn.planning import rows as rows_lib

BETWEEN = "between"


class Valued(NamedTuple):
    """Atoms with a number each: [V, 1 + arity] rows over `quantities`, and [V] finite values."""

    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def empty(cls, width: int = 2) -> Valued:
        return cls(np.zeros((0, width), np.int32), np.zeros(0))


class Quantity(NamedTuple):
    name: str
    arity: int


@functools.lru_cache(8)
def quantities(domain: Domain) -> tuple[Quantity, ...]:
    """First the values of `sorted(domain.functions)`, and last the margins, by schema, comparison and variable."""
    arities = {name: len(slots) for name, slots in sorted(domain.functions.items())}
    updated = sorted(expressions.updated_functions(domain))
    found = [Quantity(f"value:{name}", arity) for name, arity in arities.items()]
    found += [Quantity(f"{way}:{name}", arities[name]) for name in updated for way in ("raise", "lower")]
    found += [Quantity(BETWEEN, 2)] if updated else []
    return (*found, *margins(domain))


def margins(domain: Domain) -> list[Quantity]:
    """One for each variable of each of `fluent_preconditions`, or a nullary one if it has none."""
    found = []
    counts = collections.defaultdict[str, itertools.count](itertools.count)
    for schema in sorted(domain.schemas, key=lambda schema: schema.name):
        for comparison in expressions.fluent_preconditions(schema, domain):
            for arity in [1] * len(expressions.variables(comparison)) or [0]:
                found.append(Quantity(f"margin:{schema.name}:{next(counts[schema.name])}", arity))
    return found


def width(domain: Domain) -> int:
    """That of a table of valued atoms."""
    return 1 + max([2, *map(len, domain.functions.values())])


def action_width(domain: Domain) -> int:
    """How many numbers an action has: its cost, and the margin of each of its `fluent_preconditions`."""
    return 1 + max((len(expressions.fluent_preconditions(schema, domain)) for schema in domain.schemas), default=0)


def term_rows(domain: Domain, problem: Problem, terms: Sequence[Atom]) -> np.ndarray:
    """Ground function terms as rows."""
    functions = {name: i for i, name in enumerate(sorted(domain.functions))}
    objects = {name: i for i, name in enumerate(problem.objects)}
    return rows_lib.from_names(terms, functions, objects, width(domain))


def term_weights(problem: Problem) -> dict[Atom, Number]:
    """The problem's, but for objects that it has lost since it was read."""
    return {term: weight for term, weight in problem.term_weights.items() if problem.objects.keys() >= set(term.args)}


def static_values(domain: Domain, problem: Problem) -> dict[Atom, Number]:
    """The values of the static functions, but for those on which nothing depends."""
    spent = (costs.action_cost(schema, problem) for schema in domain.schemas)
    wanted = expressions.read_functions(domain, problem) | {t.predicate for c in spent for t in expressions.terms(c)}
    wanted -= expressions.updated_functions(domain)
    return {term: value for term, value in problem.values.items() if term.predicate in wanted}


def static(domain: Domain, problem: Problem) -> Valued:
    """`static_values` as a network is shown them."""
    values = static_values(domain, problem)
    return Valued(term_rows(domain, problem, list(values)), np.array([*map(rationals.to_float, values.values())]))


def as_atoms(domain: Domain, problem: Problem, values: Mapping[Atom, Hashable]) -> np.ndarray:
    """The rows of some terms, in which a function with one of its values acts as a predicate."""
    symbols: dict[tuple[str, Hashable], int] = {}
    rows = term_rows(domain, problem, list(values))
    rows[:, 0] = [symbols.setdefault((term.predicate, value), len(symbols)) for term, value in values.items()]
    return rows


def margin_rows(domain: Domain, objects: int) -> np.ndarray:
    """The valued atom of each entry of one state's `margins_of`, flattened."""
    own = margins(domain)
    first = len(quantities(domain)) - len(own)
    rows = np.full((len(own), objects, width(domain)), -1, np.int32)
    for number, quantity in enumerate(own):
        rows[number, :, 0] = first + number
        if quantity.arity:
            rows[number, :, 1] = np.arange(objects)
    return rows.reshape(-1, width(domain))


def joined(
    terms: tuple[np.ndarray, np.ndarray, np.ndarray], other_rows: np.ndarray, others: np.ndarray
) -> tuple[Valued, np.ndarray]:
    """Some states' numbers in turn, and each state's count.

    Args:
      terms: as an engine's `values_of` gives them.
      other_rows: [R, 1 + arity] the gaps and margins that a state may have.
      others: [S, R] their values, of which only the finite ones count.
    """
    rows, values, counts = terms
    states, columns = np.isfinite(others).nonzero()
    rows = np.concatenate([rows, other_rows[columns]])
    values = np.concatenate([values, others[states, columns]])
    if len(counts) == 1:
        return Valued(rows, values), np.array([len(rows)])
    owners = np.concatenate([np.arange(len(counts)).repeat(counts), states])
    order = owners.argsort(kind="stable")
    return Valued(rows[order], values[order]), np.bincount(owners, minlength=len(counts))


@dataclasses.dataclass(frozen=True, eq=False)
class GoalView:
    """How a task's numeric goals are shown.

    A goal has two gaps: l − r, which is its gap if it is read as `<=`, and r − l, as `>=`. An equality shows both.

    Attributes:
      rows: [R, 1 + arity] distinct valued atoms.
      sources: for each row in turn, the gaps that it takes the largest of: 2 · goal, plus 1 for r − l.
      starts: [R] where each row's sources start.
    """

    rows: np.ndarray
    sources: np.ndarray
    starts: np.ndarray

    def values(self, differences: np.ndarray) -> np.ndarray:
        """From [S, goals] l − r to [S, R]. NaN stands for no value."""
        if not len(self.rows):
            return differences[:, :0]
        goals, signs = self._goals_and_signs
        return np.fmax.reduceat(differences.take(goals, axis=1) * signs, self.starts, axis=1)

    @functools.cached_property
    def _goals_and_signs(self) -> tuple[np.ndarray, np.ndarray]:
        goals, sides = np.divmod(self.sources, 2)
        return goals, 1.0 - 2 * sides


def goal_view(
    domain: Domain, goals: Sequence[Comparison], values: Mapping[Atom, Number], objects: Mapping[str, int]
) -> GoalView:
    """Which way a term moves a goal is judged at the initial `values`, where one without a value counts as 1."""
    updated = expressions.updated_functions(domain)
    sources = collections.defaultdict(list)
    for number, goal in enumerate(goals):
        difference = Operation("-", goal.left, goal.right)
        here = {term: rationals.exact(values.get(term, 1)) for term in expressions.terms(goal)}
        slopes = {term: expressions.slope(difference, term, here) or 0 for term in here}
        changing = [term for term in here if term.predicate in updated]
        for side in {"<": (0,), "<=": (0,), ">": (1,), ">=": (1,)}.get(goal.operator, (0, 1)):
            higher = [term for term in changing if (slopes[term] > 0) == bool(side)]
            lower = [term for term in changing if term not in higher]
            shown = [Atom(f"raise:{name}", args) for name, args in higher]
            shown += [Atom(f"lower:{name}", args) for name, args in lower]
            shown += [Atom(BETWEEN, (a.args[0], b.args[0])) for a in lower for b in higher if a.args and b.args]
            for atom in shown:
                sources[atom].append(2 * number + side)
    names = {quantity.name: i for i, quantity in enumerate(quantities(domain))}
    rows = rows_lib.from_names(list(sources), names, objects, width(domain))
    starts = rows_lib.offsets(list(map(len, sources.values())))[:-1]
    return GoalView(rows, np.array([*itertools.chain(*sources.values())], np.int64), starts)
