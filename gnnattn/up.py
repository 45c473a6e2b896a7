"""gnnattn as a one-shot planner of unified-planning. docs/integrations.md shows how to register it.

  solved                      SOLVED_SATISFICING
  unsolvable                  UNSOLVABLE_PROVEN
  stuck, evaluation_limit     UNSOLVABLE_INCOMPLETELY
  time_limit, memory_limit    TIMEOUT, MEMOUT
  bad input                   UNSUPPORTED_PROBLEM, with the cause in `log_messages`
  crashed, invalid_plan       INTERNAL_ERROR

The bounds of a numeric type become preconditions of every action, and goals. A model needs no weights for them, and may
say that it cannot see those goals. Such a fluent must have initial values.
"""

from __future__ import annotations

import contextlib
import os
import pathlib
import tempfile
import warnings
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import IO, Any, cast
from unittest import mock

from unified_planning import engines
from unified_planning.engines import PlanGenerationResultStatus as Status
from unified_planning.engines import mixins
from unified_planning.environment import Environment, get_environment
from unified_planning.exceptions import UPException
from unified_planning.io import PDDLWriter, pddl_writer
from unified_planning.model import Fluent, FNode, Problem, ProblemKind, Variable
from unified_planning.model.fluent import get_all_fluent_exp
from unified_planning.plans import ActionInstance, SequentialPlan

from gnnattn.models.loading import read_model
from gnnattn.models.model import Model
from gnnattn.pddl import rationals
from gnnattn.plans.solution import Solution
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.solving.solver import Interrupted, Solver

__all__ = ["Engine", "register"]

_NAME = "gnnattn"
_FEATURES = (
    "ACTION_BASED",
    "FLAT_TYPING",
    "HIERARCHICAL_TYPING",
    "CONDITIONAL_EFFECTS",
    "FORALL_EFFECTS",
    "NEGATIVE_CONDITIONS",
    "DISJUNCTIVE_CONDITIONS",
    "EQUALITIES",
    "EXISTENTIAL_CONDITIONS",
    "UNIVERSAL_CONDITIONS",
    "PLAN_LENGTH",
    "ACTIONS_COST",
    "STATIC_FLUENTS_IN_ACTIONS_COST",
    "UNDEFINED_INITIAL_NUMERIC",
    "INT_NUMBERS_IN_ACTIONS_COST",
    "REAL_NUMBERS_IN_ACTIONS_COST",
    "FINAL_VALUE",
    "SIMPLE_NUMERIC_PLANNING",
    "GENERAL_NUMERIC_PLANNING",
    "INT_FLUENTS",
    "REAL_FLUENTS",
    "BOUNDED_TYPES",
    "FLUENTS_IN_ACTIONS_COST",
    "INCREASE_EFFECTS",
    "DECREASE_EFFECTS",
    "STATIC_FLUENTS_IN_NUMERIC_ASSIGNMENTS",
    "FLUENTS_IN_NUMERIC_ASSIGNMENTS",
)
_STATUSES = {
    "solved": Status.SOLVED_SATISFICING,
    "unsolvable": Status.UNSOLVABLE_PROVEN,
    "stuck": Status.UNSOLVABLE_INCOMPLETELY,
    "evaluation_limit": Status.UNSOLVABLE_INCOMPLETELY,
    "time_limit": Status.TIMEOUT,
    "memory_limit": Status.MEMOUT,
    "bad_input": Status.UNSUPPORTED_PROBLEM,
    "crashed": Status.INTERNAL_ERROR,
    "invalid_plan": Status.INTERNAL_ERROR,
}


def register(environment: Environment | None = None) -> None:
    """Makes `OneshotPlanner(name="gnnattn")` work."""
    factory = get_environment(environment).factory
    if _NAME not in factory.engines:
        preferred = list(factory.preference_list)
        factory.add_engine(_NAME, __name__, Engine.__name__)
        factory.preference_list = preferred  # Registering changes nothing for those who do not ask for it by name.


class Engine(engines.Engine, mixins.OneshotPlannerMixin):
    """Solves in a worker process, under hard limits.

    Args:
      model: a model, or anything that `load_model` takes. Without one, each problem learns its own.
      **options: `time_limit`, `memory_limit`, and those of `solve`. A call's `timeout` replaces the first.
    """

    def __init__(self, model: Model | PathLike | None = None, **options: Any) -> None:
        engines.Engine.__init__(self)
        mixins.OneshotPlannerMixin.__init__(self)
        self._model = model
        self._options = options

    @property
    def name(self) -> str:
        return _NAME

    @staticmethod
    def supported_kind() -> ProblemKind:
        return ProblemKind(_FEATURES, version=2)

    @staticmethod
    def supports(problem_kind: ProblemKind) -> bool:
        return problem_kind <= Engine.supported_kind()

    @staticmethod
    def satisfies(optimality_guarantee: mixins.oneshot_planner.OptimalityGuarantee) -> bool:
        return optimality_guarantee == engines.OptimalityGuarantee.SATISFICING

    def _solve(
        self, problem: Any, heuristic: Any = None, timeout: float | None = None, output_stream: IO[str] | None = None
    ) -> engines.PlanGenerationResult:
        if heuristic is not None:
            warnings.warn("gnnattn follows its model, and ignores `heuristic`", stacklevel=3)
        options = self._options if timeout is None else self._options | {"time_limit": timeout}
        writer = PDDLWriter(_with_bounds(_without_constant_goals(problem)), rewrite_bool_assignments=True)
        if any(goal.simplify().is_false() for goal in problem.goals):
            solution = Solution("unsolvable", evaluations=0, detail="a goal is false in every state")
        elif fluent := _bounded_without_value(problem):
            solution = Solution("bad_input", detail=f"{fluent.name} has a bounded type, but lacks an initial value")
        else:
            solution = self._search(writer, options)
        if output_stream:
            print(solution.summary(), file=output_stream)
        status = _STATUSES[solution.status]
        level = engines.LogLevel.ERROR if solution.status in ("bad_input", "crashed") else engines.LogLevel.INFO
        return engines.PlanGenerationResult(
            status,
            None if solution.plan is None else _plan(problem, writer, solution.plan),
            self.name,
            metrics={"engine_internal_time": str(solution.seconds), "evaluations": str(solution.evaluations)},
            log_messages=[engines.LogMessage(level, solution.summary())],
        )

    def _search(self, writer: PDDLWriter, options: dict[str, Any]) -> Solution:
        with tempfile.TemporaryDirectory() as folder:
            domain = pathlib.Path(folder, "domain.pddl")
            problem = pathlib.Path(folder, "problem.pddl")
            try:
                model = read_model(self._model) if isinstance(self._model, str | os.PathLike) else self._model
                with _writing_exactly():
                    _declare_constants(writer, model.signature.constants if model else ())
                    writer.write_domain(os.fspath(domain))
                    writer.write_problem(os.fspath(problem))
                with Solver(self._model, domain, **options) as solver:
                    outcome = solver.solve(problem)
            except Interrupted as interrupted:
                if interrupted.outcome is None:
                    raise
                outcome = interrupted.outcome
            except (InputError, UPException) as error:
                return Solution("bad_input", detail=str(error).replace(str(domain), "this problem's"))
        return outcome.solution


def _without_constant_goals(problem: Problem) -> Problem:
    """The writer cannot write `true` or `false`."""
    goals = [goal for goal in problem.goals if not goal.simplify().is_bool_constant()]
    if len(goals) == len(problem.goals):
        return problem
    copy = problem.clone()
    copy.clear_goals()
    for goal in goals:
        copy.add_goal(goal)
    return copy


def _bounded(problem: Problem) -> list[Fluent]:
    """The fluents that an action could take out of their types."""
    fixed = problem.get_static_fluents()
    return [fluent for fluent in problem.fluents if fluent not in fixed and _bounds(fluent, as_choices=False)]


def _bounded_without_value(problem: Problem) -> Fluent | None:
    """unified-planning's own simulator takes no step in a problem that has one."""
    for fluent in _bounded(problem):
        if any(problem.initial_value(term) is None for term in get_all_fluent_exp(problem, fluent)):
            return fluent
    return None


def _with_bounds(problem: Problem) -> Problem:
    """PDDL has no bounded types. So in this copy, a state with a value out of bounds has no action, and is no goal."""
    bounded = _bounded(problem)
    if not bounded:
        return problem
    copy = problem.clone()
    for fluent in bounded:
        for condition in _bounds(fluent, as_choices=False):
            copy.add_goal(condition)
        for action in copy.instantaneous_actions:
            for condition in _bounds(fluent, as_choices=True):
                action.add_precondition(condition)
    return copy


def _bounds(fluent: Fluent, *, as_choices: bool) -> list[FNode]:
    """The conditions that all of a fluent's values are within its type.

    Args:
      as_choices: whether to write `a <= b` as `a < b or a = b`. A precondition that is a plain comparison has weights
        of its own in a model, which one trained on `PDDLWriter`'s files would lack.
    """
    if not (fluent.type.is_int_type() or fluent.type.is_real_type()):
        return []
    kind = cast(Any, fluent.type)
    make = fluent.environment.expression_manager
    variables = [Variable(f"bounded_{i}", p.type, fluent.environment) for i, p in enumerate(fluent.signature)]
    term = fluent(*variables)
    conditions = []
    for low, high in ((kind.lower_bound, term), (term, kind.upper_bound)):
        if low is not None and high is not None:
            condition = make.Or(make.LT(low, high), make.Equals(low, high)) if as_choices else make.LE(low, high)
            conditions.append(make.Forall(condition, *variables) if variables else condition)
    return conditions


class _ExactConverter(pddl_writer.ConverterToPDDLString):
    def convert_fraction(self, frac: Fraction) -> str:
        return rationals.as_pddl(frac)


@contextlib.contextmanager
def _writing_exactly() -> Iterator[None]:
    """The writer rounds numbers to ten digits, and cannot be given another converter."""
    with mock.patch.object(pddl_writer, "ConverterToPDDLString", _ExactConverter):
        yield


def _declare_constants(writer: PDDLWriter, names: Collection[str]) -> None:
    """Makes constants of the objects with these names. By itself, the writer does so only if an action names them."""
    writer.get_domain()  # It fills `domain_objects`.
    assert writer.domain_objects is not None
    for item in writer.problem.all_objects:
        if item.name.lower() in names:
            writer.domain_objects.setdefault(cast(Any, item.type), set()).add(item)


def _plan(problem: Problem, writer: PDDLWriter, steps: tuple[str, ...]) -> SequentialPlan:
    """The writer has renamed what PDDL cannot spell."""
    items: list[list[Any]] = [[writer.get_item_named(name) for name in step[1:-1].split()] for step in steps]
    actions = [ActionInstance(problem.action(action.name), tuple(args)) for action, *args in items]
    return SequentialPlan(actions, problem.environment)
