"""Writing a checked task as the plain PDDL that Fast Downward reads rightly.

Names are those of `normal`, and:

    a{i}  schema i of `domain.schemas`, with the same parameters in the same order
    c{i}  the cost of schema i, where it depends on functions

Conditions are written as disjunctions of distinct conjunctions of literals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from gnnattn.pddl import analysis, expressions, normal
from gnnattn.pddl.costs import cost_table
from gnnattn.pddl.normal import Case, Literal, Names, Rule
from gnnattn.pddl.syntax import Atom, Domain, Effect, Problem, Schema, form
from gnnattn.runtime.errors import InputError

_REQUIREMENTS = (
    ":strips :negative-preconditions :disjunctive-preconditions :equality :existential-preconditions"
    " :conditional-effects :derived-predicates"
)

Price = Callable[[Decimal], Decimal | int]  # From an action's cost to the number that is written for it.


def is_classical(domain: Domain, problem: Problem) -> bool:
    """Whether numbers serve only as plain costs: nothing is compared, and updates are unconditional ones of tallies."""
    formulas = [*problem.numeric_goal, *(axiom.body for axiom in domain.axioms)]
    formulas += [problem.goal_choice.condition] if problem.goal_choice else []
    for schema in domain.schemas:
        formulas += [schema.precondition, *(effect.condition for effect in schema.effects)]
    return (
        problem.has_plain_costs
        and not expressions.state_functions(domain, problem)
        and not any(any(expressions.comparisons(formula)) for formula in formulas)
        and all(expressions.is_unconditional(update) for schema in domain.schemas for update in schema.updates)
    )


def engine_text(domain: Domain, problem: Problem, price: Price = Decimal) -> tuple[str, str]:
    """The domain and problem as a planner is given them. The task must be one that `is_classical`."""
    if not is_classical(domain, problem):
        raise InputError(f"{problem.source}: a task with numeric fluents, or such a metric, is not classical")
    return _Writer(domain, problem, price).whole_task()


def _section(keyword: str, entries: Iterable[object]) -> str:
    return "\n  ".join((f"({keyword}", *map(str, entries))) + ")"


def _declaration(name: str, arity: int) -> str:
    return form(name, *(f"?x{i}" for i in range(arity)))


def _rule(rule: Rule) -> str:
    hidden = [variable for variable in normal.variables_of(rule.body) if variable not in rule.head.args]
    body = form("and", *rule.body)
    return form(":derived", rule.head, form("exists", form(*hidden), body) if hidden else body)


class _Writer:
    """Writes one task once."""

    def __init__(self, domain: Domain, problem: Problem, price: Price = Decimal) -> None:
        self._domain = domain
        self._problem = problem
        self._price = price
        self._functions = ["(total-cost) - number"]
        self._values = ["(= (total-cost) 0)"] if problem.metric else []
        self._normal = normal.Normaliser(domain, problem)
        self._normal.add_axioms()
        self._actions = [self._action(index, schema) for index, schema in enumerate(domain.schemas)]

    def whole_task(self) -> tuple[str, str]:
        goal = [Literal(self._normal.atom(atom, {})) for atom in self._problem.goal]
        goal += [Literal(self._normal.atom(atom, {}), False) for atom in self._problem.negative_goal]
        goal += self._normal.add_goal_choice()
        domain = self._domain
        problem = self._problem
        aliases = self._normal.objects
        named = {*domain.constants, *(problem.goal_choice.named if problem.goal_choice else ())}
        constants = [alias for name, alias in aliases.items() if name in named]
        domain_parts = [
            "(define (domain d)",
            f"(:requirements {_REQUIREMENTS}{' :action-costs' * problem.metric})",
            form(":constants", *constants) if constants else "",
            _section(":predicates", (_declaration(*item) for item in self._normal.arities.items())),
            _section(":functions", self._functions) if problem.metric else "",
            *map(_rule, self._normal.rules),
            *self._actions,
        ]
        problem_parts = [
            "(define (problem p) (:domain d)",
            form(":objects", *(alias for name, alias in aliases.items() if name not in named)),
            _section(":init", [*(self._normal.atom(a, {}) for a in problem.init), *self._normal.tables, *self._values]),
            form(":goal", _section("and", goal)),
            "(:metric minimize (total-cost))" if problem.metric else "",
        ]
        return "\n".join(filter(None, domain_parts)) + ")\n", "\n".join(filter(None, problem_parts)) + ")\n"

    def _condition(self, variables: Iterable[str], case: Case) -> str:
        return form("and", *self._normal.guarded(variables, case))

    def _effects(self, effect: Effect, names: Names) -> Iterator[str]:
        variables, names = self._normal.bind(effect.parameters, names)
        literal = str(Literal(self._normal.atom(effect.atom, names), effect.positive))
        for case in self._normal.cases(effect.condition, names):
            text = form("when", self._condition(variables, case), literal) if variables or case else literal
            yield form("forall", form(*variables), text) if variables else text

    def _action(self, index: int, schema: Schema) -> str:
        variables, names = self._normal.bind(schema.parameters, {})
        effects = list(dict.fromkeys(text for effect in schema.effects for text in self._effects(effect, names)))
        cost, guards = self._cost(f"c{index}", schema, names)
        if self._problem.metric:
            effects.append(f"(increase (total-cost) {cost})")
        for position, name in analysis.pinned(schema, self._domain, self._problem.objects).items():
            guards += (Literal(Atom(self._normal.table(1, [[name]]), (variables[position],))),)
        cases = [self._condition(variables, case + guards) for case in self._normal.cases(schema.precondition, names)]
        return (
            f"(:action a{index} :parameters {form(*variables)}\n"
            f"  :precondition {cases[0] if len(cases) == 1 else form('or', *cases)}\n"
            f"  :effect {form('and', *effects)})"
        )

    def _cost(self, function: str, schema: Schema, names: Names) -> tuple[str, Case]:
        """One term for the whole cost, as Fast Downward needs, and the precondition that this term has a value."""
        variables, costs = cost_table(schema, self._problem)
        if not variables and costs:
            return self._number(costs[()]), ()
        self._functions.append(f"{_declaration(function, len(variables))} - number")
        if self._problem.metric:
            for row, cost in costs.items():
                self._values.append(form("=", form(function, *map(self._normal.objects.get, row)), self._number(cost)))
        args = tuple(names[variable] for variable in variables)
        return form(function, *args), (Literal(Atom(self._normal.table(len(args), costs), args)),)

    def _number(self, cost: Decimal) -> str:
        """Fast Downward reads no exponent, and no decimal point."""
        value = self._price(cost)
        return str(int(value)) if value == int(value) else format(value, "f")
