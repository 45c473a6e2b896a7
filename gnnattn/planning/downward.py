"""Plans from Fast Downward (the `up-fast-downward` extra), for labelling and for `plan --fallback`.

Labels are from A* with LM-cut for STRIPS, and otherwise from blind A*. Costs are scaled to whole numbers in the same
ratios. Where those would pass 2²², they are rounded, if that changes none by more than 0.01%. On Linux the address
space is the memory limit, and never more than `ulimit -v`.

A task is `unsupported` if it has numeric fluents, comparisons or costs that are not fixed and non-negative, if Fast
Downward refuses it, or if a path's scaled cost passes 2²⁹.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.util
import math
import pathlib
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from gnnattn import pddl
from gnnattn.pddl import costs, writer
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning import interpreter, strips
from gnnattn.runtime.errors import InputError

Status = Literal["solved", "unsolvable", "over_limit", "unsupported", "crashed"]

_EVALUATED = re.compile(r"(\d+) evaluated")
_MEGABYTES = 4096
_LEAST_MEGABYTES = 64  # With less, its translator cannot start, and so cannot say why.
_UNLIMITED = 2**40
_MAX_PATH_COST = 2**29  # Fast Downward keeps the cost of a path in 30 bits, with a sign.
_MAX_SCALED_COST = 2**22  # It leaves room for 127 of the dearest actions.
_ROUNDING = Fraction(1, 10_000)  # The most that rounding may change a cost by, as a share of it.

_LMCUT = ("--search", "astar(lmcut())")
# Invariants group atoms into variables, and then a delete that is not a precondition becomes a conditional effect.
_LMCUT_ON_ATOMS = ("--translate-options", "--invariant-generation-max-candidates", "0", "--search-options", *_LMCUT)
_BLIND = ("--search", "astar(blind())")


@dataclasses.dataclass(frozen=True)
class Answer:
    """What the planner came to.

    Attributes:
      plan: if it is `solved`, each action's schema and arguments. The interpreter has checked them.
      detail: otherwise, a sentence for the user.
    """

    status: Status
    plan: list[tuple[int, ...]] | None = None
    detail: str = ""


_ODD_COSTS = Answer("unsupported", detail="Fast Downward needs costs that are fixed, and never negative")
_UNSOLVABLE = Answer("unsolvable", detail="Fast Downward proved that there is no plan")
_OUT_OF_MEMORY = Answer("over_limit", detail="Fast Downward ran out of memory")
_OUT_OF_TIME = Answer("over_limit", detail="Fast Downward ran out of time")
_OUT_OF_RANGE = Answer("unsupported", detail="the costs span more than Fast Downward's whole numbers can hold")
_NUMERIC = Answer("unsupported", detail="Fast Downward does not support numeric fluents")
_EXITS = {  # As in its driver/returncodes.py. All the searches used are complete, so 12 is a proof too.
    0: Answer("solved"),
    **dict.fromkeys((10, 11, 12), _UNSOLVABLE),
    **dict.fromkeys((20, 22, 24), _OUT_OF_MEMORY),
    **dict.fromkeys((21, 23), _OUT_OF_TIME),
    **dict.fromkeys((31, 34, 37), Answer("unsupported", detail="Fast Downward does not support this task")),
}


def driver() -> pathlib.Path | None:
    """Fast Downward's script, if the extra is installed."""
    spec = importlib.util.find_spec("up_fast_downward")
    return pathlib.Path(spec.origin).parent / "downward" / "fast-downward.py" if spec and spec.origin else None


def require(asked: str) -> pathlib.Path:
    """`driver()`, or an InputError that begins with what was `asked` for."""
    if (script := driver()) is None:
        raise InputError(f"{asked} needs Fast Downward: pip install up-fast-downward")
    return script


def find_plan(
    domain: Domain,
    problem: Problem,
    *,
    max_evaluations: int,
    seconds: float = math.inf,
    megabytes: float = _MEGABYTES,
    alias: str | None = None,
) -> Answer:
    """Asks Fast Downward for a plan.

    The limit on evaluations is read off the planner's progress lines, so the outcome does not depend on the clock
    unless `seconds` is set.
    The plan is optimal: it comes from A*, with LM-cut if that is accepted and otherwise blind.
    `alias` names one of its own configurations to run instead. On Linux, `megabytes` limits its address space.
    """
    if not problem.has_plain_costs:
        return _ODD_COSTS
    if not writer.is_classical(domain, problem):
        return _NUMERIC
    script = require("the planner")
    deadline = time.monotonic() + seconds
    priced = domain.schemas if problem.metric else ()
    every_cost = {cost for schema in priced for cost in costs.cost_table(schema, problem).costs.values()}
    price = _whole_numbers(every_cost)
    dearest = max(map(price, every_cost), default=1)
    is_plain = strips.is_strips(domain) and not problem.goal_choice
    searches: Sequence[Sequence[str]] = [_LMCUT, _LMCUT_ON_ATOMS, _BLIND] if is_plain else [_BLIND]
    if alias:
        searches = [("--alias", alias)]
        price = _unit if dearest > _MAX_SCALED_COST else price
    elif dearest >= _MAX_PATH_COST:
        return _OUT_OF_RANGE
    command = [sys.executable, str(script), *_memory_options(megabytes)]
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        for file, text in zip(("domain.pddl", "problem.pddl"), pddl.engine_text(domain, problem, price)):
            (folder / file).write_text(text, encoding="ascii")
        for search in searches:
            if (outcome := _run(command, folder, search, max_evaluations, deadline)).status != "unsupported":
                break
        if outcome.status != "solved":
            return outcome
        lines = (folder / "sas_plan").read_text(encoding="ascii").splitlines()
    plan = [tuple(map(int, re.findall("[0-9]+", line))) for line in lines if line.startswith("(")]  # (a2 o0 o7)
    replay = interpreter.replay(domain, problem, steps(domain, problem, plan))
    if not alias and every_cost and replay.cost * dearest >= (_MAX_PATH_COST - dearest) * float(max(every_cost)) > 0:
        return _OUT_OF_RANGE
    if replay.flaw:
        return Answer("crashed", detail=f"Fast Downward's plan is wrong: {replay.flaw}")
    return Answer("solved", plan)


def steps(domain: Domain, problem: Problem, plan: Sequence[Sequence[int]]) -> list[interpreter.Step]:
    objects = list(problem.objects)
    return [interpreter.Step(domain.schemas[schema], tuple(objects[o] for o in args)) for schema, *args in plan]


def _unit(_: Decimal) -> int:
    return 1


def _whole_numbers(every_cost: set[Decimal]) -> Callable[[Decimal], int]:
    """Scales costs to the least whole numbers in the same ratios. If those are large, fractions are rounded."""
    exact = [Fraction(cost) for cost in every_cost if cost] or [Fraction(1)]
    factor = Fraction(math.lcm(*(c.denominator for c in exact)), math.gcd(*(c.numerator for c in exact)))
    coarse = _MAX_SCALED_COST / max(exact)
    if factor > max(Fraction(1), coarse) and all(abs(round(c * coarse) / coarse - c) <= _ROUNDING * c for c in exact):
        factor = coarse
    return lambda cost: round(Fraction(cost) * factor)


def _memory_options(megabytes: float) -> list[str]:
    """The driver fails if it is asked for more than a hard `ulimit -v`, and on macOS if it is asked for any limit."""
    megabytes = max(megabytes, _LEAST_MEGABYTES)
    soft, _ = resource.getrlimit(resource.RLIMIT_AS)
    if soft != resource.RLIM_INFINITY:
        megabytes = min(megabytes, soft / 2**20)
    if sys.platform != "linux" or megabytes >= _UNLIMITED:
        return []
    return ["--overall-memory-limit", f"{int(megabytes)}M"]


def _run(
    command: Sequence[str], folder: pathlib.Path, search: Sequence[str], max_evaluations: int, deadline: float
) -> Answer:
    inputs = "domain.pddl", "problem.pddl"
    with subprocess.Popen(
        [*command, *((*search, *inputs) if "--alias" in search else (*inputs, *search))],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        timer = threading.Timer(min(deadline - time.monotonic(), threading.TIMEOUT_MAX), _kill, [process])
        timer.start()
        try:
            for line in process.stdout or ():
                if (progress := _EVALUATED.search(line)) and int(progress[1]) > max_evaluations:
                    return Answer("over_limit", detail=f"Fast Downward evaluated over {max_evaluations} states")
            code = process.wait()
        finally:
            timer.cancel()
            if process.poll() is None:
                _kill(process)
    if code not in _EXITS and time.monotonic() >= deadline:
        return _OUT_OF_TIME
    return _EXITS.get(code, Answer("crashed", detail=f"Fast Downward crashed with exit code {code}"))


def _kill(process: subprocess.Popen[str]) -> None:
    import psutil  # Most runs end by themselves, and `label` should start quickly.

    with contextlib.suppress(psutil.NoSuchProcess):
        leader = psutil.Process(process.pid)
        for member in [leader, *leader.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
