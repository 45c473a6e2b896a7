"""Reading plans as planners and validators write them."""

from __future__ import annotations

import re
from typing import NamedTuple

from gnnattn.pddl import text
from gnnattn.pddl.syntax import Atom
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

# `(move a b)`, perhaps after a time as in `0.001:` or `step 3:`, and before a duration as in `[1]`. Without its
# brackets it may have a cost after it, as in Fast Downward's log: `move a b (1)`.
_ACTION = re.compile(
    r"\s*(?:(?:step\s+)?(?P<time>[0-9]+(?:\.[0-9]*)?)\s*:\s*)?"
    r"(?:\(\s*(?P<enclosed>[^()\s][^()]*)\)|(?P<bare>[^()\[\]\s][^()\[\]]*)(?:\([0-9]+\))?$)\s*(?:\[[^\]]*\]\s*)?"
)


class PlanLine(NamedTuple):
    number: int
    action: Atom


def read_plan(path: PathLike) -> list[PlanLine]:
    """The actions of a plan file, in the order of their times if all have one, and otherwise as written."""
    plan, times = [], []
    for number, line in enumerate(text.clean(text.read_text(path)).split("\n"), 1):
        position, line = 0, line.strip()
        while position < len(line):
            match = _ACTION.match(line, position)
            if not match or (match["bare"] and position):
                found = text.show(line[position:])
                raise InputError(f"{path}:{number}: expected an action such as (move a b), found {found}")
            name, *args = (match["enclosed"] or match["bare"]).split()
            plan.append(PlanLine(number, Atom(name, tuple(args))))
            times.append(match["time"])
            position = match.end()
    return [line for _, line in sorted(zip(map(float, times), plan), key=lambda pair: pair[0])] if all(times) else plan
