"""Reading plans as planners print them, and as people paste them.

A step need not have brackets, so only the task's own names can tell it from the text around the plan.

  The IPC, Fast Downward          (move a b), or move a b (1)
  FF                              step 0: MOVE A B
  LPG                             0.000: (MOVE A B) [D:1.00; C:1.00]
  Madagascar, unified-planning    STEP 0: move(a,b), or move(a, b). This STEP is not a time.

Markdown, steps split over lines, and text before and after the plan are fine. A broken step, or text between two steps,
is bad input. So is a failing plan whose surrounding text mentions a step that it may lack.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gnnattn.pddl import text
from gnnattn.pddl.syntax import Atom, Domain, Problem
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

_NUMBER = r"[0-9]+(?:\.[0-9]+)*(?:e[+-]?[0-9]+)?"
_NAME = r"[^\s()\[\],`'\"*]+"
# `[1.000]`, or LPG's `[D:1.00; C:1.00]` and `[1])`. It goes before comments do, because of that semicolon.
_DURATION = re.compile(r"(?<=\))[ \t]*\[[^\[\]()\r\n]*\]\)?|\[[0-9.]+\]")
_DECORATION = re.compile(r"(?:[\s,\[\]`'\"*]|[-+>\u2022](?=\s))*")  # Of Markdown, and of Python's lists.
_LABEL = re.compile(
    rf"(?:(?P<time>{_NUMBER})\.?\s*:|step\s*{_NUMBER}[\s*]*[:.)]|[0-9]+[.)](?=[\s(])|plan\s*:(?=\s*[(\[]))?"
)
_ENCLOSED = re.compile(r"\(\s*(?P<words>[^()\s,][^()]*)\)")  # (move a b)
_CALL = re.compile(rf"(?P<words>{_NAME}\([^()]*)\)")  # move(a, b)
_BARE = re.compile(
    rf"(?P<words>{_NAME}(?:\s+{_NAME})*)(?P<cost>\s+\({_NUMBER}\))?(?=[\s`'\"*]*(?:$|[,\]]))"
)  # move a b (1)
_OPENING = re.compile(rf"(?P<called>{_NAME})?\(")
_REPR = re.compile(r"sequentialplan\((\[[^\[\]]*\])\)")  # Of unified-planning.
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")  # In a log that was copied from a terminal.
_FENCE = re.compile(r"\s*(?:```|~~~)[^`()]*$")
_FF_GOAL_STEP = Atom("reach-goal")  # FF ends a plan for a disjunctive goal with an action of its own.
_EXPECTED = "expected an action such as (move a b)"


class PlanLine(NamedTuple):
    """A step, the number of the line where it starts, and its time, if it has one."""

    number: int
    action: Atom
    time: float | None = None


class Doubt(NamedTuple):
    """A line that was passed over, but may have been meant as a step, and the message to give if that matters."""

    number: int
    message: str


class PlanFile(NamedTuple):
    """The steps of a file.

    Attributes:
      steps: in the order of their times if all have one, and otherwise as written, without times.
      doubt: the first, if there is any.
    """

    steps: list[PlanLine]
    doubt: Doubt | None


class _Line(NamedTuple):
    """A line with its steps, which are `marked` if brackets, a label or a cost show them to be steps."""

    number: int
    text: str
    steps: list[PlanLine]
    marked: bool


def read_plan(path: PathLike, domain: Domain, problem: Problem) -> PlanFile:
    """Reads the one plan of a file, and passes over the text before and after it.

    Raises:
      InputError: for a broken step, or for text between two steps. It names the line.
    """
    content = _DURATION.sub(" ", _COLOUR.sub("", text.read_text(path)))
    content = _REPR.sub(r"\1", text.clean(content))
    text.refuse_binary(content, str(path))
    reader = _Reader(str(path), domain, problem)
    lines = [reader.line(number, line) for number, line in reader.joined(content)]
    if not any(line.marked for line in lines):
        lines = [line if line.steps else reader.misspelt(line) for line in lines]
    steps = [step for line in lines for step in line.steps]
    others = [line for line in lines if not line.steps]
    for line in others:
        if steps and steps[0].number < line.number < steps[-1].number:
            raise InputError(f"{reader.expected(line.number, line.text)}; a file holds one plan, with no text inside")
    doubtful = (line for line in others if not steps or reader.mentions_step(line))
    doubts = (Doubt(line.number, reader.expected(line.number, line.text)) for line in doubtful)
    if steps and steps[-1].action == _FF_GOAL_STEP and _FF_GOAL_STEP.predicate not in reader.arities:
        steps.pop()
    return PlanFile(_in_order(steps), next(doubts, None))


def _in_order(steps: list[PlanLine]) -> list[PlanLine]:
    if any(step.time is None for step in steps):
        return [step._replace(time=None) for step in steps]
    return sorted(steps, key=lambda step: step.time or 0.0)


def _skip(pattern: re.Pattern[str], line: str, position: int) -> int:
    match = pattern.match(line, position)
    return match.end() if match else position


def _label(line: str, position: int) -> tuple[re.Match[str], int]:
    """The label at a position, which may be empty, and where the step after it would start."""
    label = _LABEL.match(line, _skip(_DECORATION, line, position))
    assert label
    return label, _skip(_DECORATION, line, label.end())


class _Reader:
    def __init__(self, source: str, domain: Domain, problem: Problem) -> None:
        self._source = source
        self._objects = problem.objects
        self.arities: dict[str, set[int]] = {}
        for schema in domain.schemas:
            self.arities.setdefault(schema.name, set()).add(len(schema.parameters))

    def expected(self, number: int, found: str) -> str:
        return f"{self._source}:{number}: {_EXPECTED}, found {text.show(' '.join(found.split()))}"

    def mentions_step(self, line: _Line) -> bool:
        """Whether a line names an action and, unless that takes none, an object."""
        words = {word.rstrip(".:") for word in re.findall(_NAME, line.text)}
        has_object = any(word in self._objects for word in words)
        return any(has_object or 0 in self.arities[word] for word in words & self.arities.keys())

    def joined(self, content: str) -> Iterator[tuple[int, str]]:
        """The lines that say anything, with their numbers. A step that is split over lines becomes one."""
        lines = enumerate(content.split("\n"), 1)
        for number, line in lines:
            if _FENCE.match(line) or _DECORATION.fullmatch(line):
                continue
            parts = [line]
            depth = line.count("(") - line.count(")")
            start = _label(line, 0)[1]
            is_open = start == len(line) or (depth > 0 and self._opens_step(line, start))
            while is_open and (following := next(lines, None)):
                parts.append(following[1])
                depth += parts[-1].count("(") - parts[-1].count(")")
                is_open = depth > 0
            yield number, "\n".join(parts)

    def line(self, number: int, line: str) -> _Line:
        """A line is all steps, or other text."""
        steps: list[PlanLine] = []
        position = 0
        is_firm = False
        while not _DECORATION.fullmatch(line, position):
            label, start = _label(line, position)
            match = _ENCLOSED.match(line, start) or _CALL.match(line, start)
            match = match or _BARE.match(line, start)
            name, *args = re.findall(r"[^\s(,]+", match["words"]) if match else [""]
            marked = bool(match and (match.re is not _BARE or match["cost"] or label[0]))
            if not match or not self._is_step(name, args, marked, enclosed=match.re is _ENCLOSED):
                if is_firm or self._opens_step(line, start):
                    raise InputError(self.expected(number + line.count("\n", 0, start), line[start:] or line))
                return _Line(number, line, [], False)
            time = float(label["time"]) if label["time"] and label["time"].count(".") < 2 else None
            steps.append(PlanLine(number + line.count("\n", 0, start), Atom(name, tuple(args)), time))
            position = match.end()
            is_firm = is_firm or marked
        return _Line(number, line, steps, is_firm)

    def misspelt(self, line: _Line) -> _Line:
        """Where no step is marked, any line that starts with an action's name is meant as one."""
        name, *args = re.findall(_NAME, line.text) or [""]
        if name not in self.arities:
            return line
        if len(args) not in self.arities[name]:
            raise InputError(self.expected(line.number, line.text))
        return line._replace(steps=[PlanLine(line.number, Atom(name, tuple(args)))])

    def _is_step(self, name: str, args: list[str], marked: bool, enclosed: bool) -> bool:
        """The more a step's form says, the fewer of its names need to be the task's."""
        known = [arg in self._objects for arg in args]
        if name in self.arities:
            return marked or all(known)
        if not args:
            return enclosed or (marked and name == _FF_GOAL_STEP.predicate)
        return any(known) if enclosed else all(known)

    def _opens_step(self, line: str, start: int) -> bool:
        opening = _OPENING.match(line, start)
        return bool(opening and (not opening["called"] or opening["called"] in self.arities))
