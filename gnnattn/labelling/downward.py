"""Plans from Fast Downward (the `up-fast-downward` extra), for labelling training problems only."""

from __future__ import annotations

import importlib.util
import math
import pathlib
import re
import subprocess
import sys
import tempfile
import threading

import psutil

from gnnattn import pddl
from gnnattn.pddl.syntax import Domain, Problem
from gnnattn.planning import strips

MISSING = (
    "Fast Downward is not installed, so only problems that can be expanded whole get optimal labels. "
    "To add it: pip install up-fast-downward"
)
_EVALUATED = re.compile(r"(\d+) evaluated")
_MEMORY = "4G"
_GREEDY = "let(h, ff(), lazy_greedy([h], preferred=[h]))"
_WEIGHTED = "let(h, ff(), eager_wastar([h], preferred=[h], w=3, boost=1000))"


def driver() -> pathlib.Path | None:
    """Fast Downward's script, if the extra is installed."""
    spec = importlib.util.find_spec("up_fast_downward")
    return pathlib.Path(spec.origin).parent / "downward" / "fast-downward.py" if spec and spec.origin else None


def _kill(process: subprocess.Popen[str]) -> None:
    try:
        for member in [*psutil.Process(process.pid).children(recursive=True), psutil.Process(process.pid)]:
            member.kill()
    except psutil.NoSuchProcess:
        pass


def find_plan(
    domain: Domain, problem: Problem, *, max_evaluations: int, seconds: float = math.inf, optimal: bool = True
) -> list[tuple[int, ...]] | None:
    """A plan as rows of schema and arguments, or None if the planner finds none within the limits.

    The limit on evaluations is read off the planner's progress lines, so the outcome does not depend on the clock
    unless `seconds` is set. An optimal plan comes from A*, with LM-cut for STRIPS and blind beyond it; any other from
    greedy search on the FF heuristic, or without `seconds` from weighted A*, which reports progress even in a stall.
    """
    script = driver()
    if script is None:
        return None
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        for file, text in zip(("domain.pddl", "problem.pddl"), pddl.engine_text(domain, problem)):
            (folder / file).write_text(text)
        limits = ["--overall-memory-limit", _MEMORY] if sys.platform == "linux" else []
        search = f"astar({'lmcut' if strips.is_strips(domain) else 'blind'}())"
        search = search if optimal else _GREEDY if math.isfinite(seconds) else _WEIGHTED
        with subprocess.Popen(
            [sys.executable, str(script), *limits, "domain.pddl", "problem.pddl", "--search", search],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as process:
            timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), _kill, [process])
            timer.start()
            try:
                for line in process.stdout or ():
                    if (progress := _EVALUATED.search(line)) and int(progress[1]) > max_evaluations:
                        return None
                if process.wait():
                    return None
            finally:
                timer.cancel()
                if process.poll() is None:
                    _kill(process)
        steps = [line.strip("()").split() for line in (folder / "sas_plan").read_text().splitlines() if line[0] == "("]
    rows = [[int(word[1:]) for word in step] for step in steps]
    return [tuple(row[: 1 + len(domain.schemas[row[0]].parameters)]) for row in rows]
