"""gnnattn as a one-shot planner of unified-planning. docs/integrations.md shows how to register it."""

from __future__ import annotations

import os
import pathlib
import tempfile
import warnings
from typing import IO, Any

from unified_planning import engines
from unified_planning.engines import PlanGenerationResultStatus as Status
from unified_planning.engines import mixins
from unified_planning.environment import Environment, get_environment
from unified_planning.io import PDDLWriter
from unified_planning.model import Problem, ProblemKind
from unified_planning.plans import ActionInstance, SequentialPlan

from gnnattn.inference import coverage
from gnnattn.models.model import Model
from gnnattn.planning.solution import Solution
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

__all__ = ["Engine", "register"]

_NAME = "gnnattn"
_FEATURES = (
    *("ACTION_BASED", "FLAT_TYPING", "HIERARCHICAL_TYPING", "CONDITIONAL_EFFECTS", "FORALL_EFFECTS"),
    *("NEGATIVE_CONDITIONS", "DISJUNCTIVE_CONDITIONS", "EQUALITIES", "EXISTENTIAL_CONDITIONS", "UNIVERSAL_CONDITIONS"),
    *("PLAN_LENGTH", "ACTIONS_COST", "STATIC_FLUENTS_IN_ACTIONS_COST", "UNDEFINED_INITIAL_NUMERIC"),
    *("INT_NUMBERS_IN_ACTIONS_COST", "REAL_NUMBERS_IN_ACTIONS_COST"),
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
    """Makes `OneshotPlanner(name="gnnattn", params={"model": ...})` work."""
    factory = get_environment(environment).factory
    if _NAME not in factory.engines:
        preferred = list(factory.preference_list)
        factory.add_engine(_NAME, __name__, Engine.__name__)
        factory.preference_list = preferred  # It needs a model, so it cannot be the choice for a kind of problem.


class Engine(engines.Engine, mixins.OneshotPlannerMixin):
    """Solves in a worker process, under hard limits.

    Args:
      model: a model, or anything that `load_model` takes.
      **options: `time_limit`, `memory_limit`, and those of `solve`. A call's `timeout` replaces the first.
    """

    def __init__(self, model: Model | PathLike | None = None, **options: Any) -> None:
        engines.Engine.__init__(self)
        mixins.OneshotPlannerMixin.__init__(self)
        if model is None:
            raise InputError('the gnnattn engine needs a model: give params={"model": ...}')
        self._model, self._options = model, options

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
        writer = PDDLWriter(problem)
        solution = self._search(writer, self._options | ({} if timeout is None else {"time_limit": timeout}))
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
            domain, problem = pathlib.Path(folder, "domain.pddl"), pathlib.Path(folder, "problem.pddl")
            writer.write_domain(os.fspath(domain))
            writer.write_problem(os.fspath(problem))
            try:
                (outcome,) = coverage.outcomes(self._model, domain, [problem], **options)
            except InputError as error:
                return Solution("bad_input", detail=str(error).replace(str(domain), "this problem's"))
        return outcome.solution


def _plan(problem: Problem, writer: PDDLWriter, steps: tuple[str, ...]) -> SequentialPlan:
    """The writer has renamed what PDDL cannot spell."""
    items: list[list[Any]] = [[writer.get_item_named(name) for name in step[1:-1].split()] for step in steps]
    return SequentialPlan([ActionInstance(action, tuple(args)) for action, *args in items], problem.environment)
