"""A task's actions as text, such as `(stack a b)`, which is how they leave the process that numbered them."""

from __future__ import annotations

from collections.abc import Sequence

from gnnattn.pddl.syntax import Atom
from gnnattn.planning import interpreter
from gnnattn.planning.task import Task
from gnnattn.plans import checking
from gnnattn.runtime.errors import InputError


def names(task: Task, actions: Sequence[int]) -> tuple[str, ...]:
    return tuple(map(str, checking.steps(task, actions)))


def actions(task: Task, steps: Sequence[str], source: str) -> list[int]:
    """The inverse of `names`.

    Args:
      task: the task.
      steps: they must apply in turn from the initial state, but need not reach the goal.
      source: where they come from, for the message if they do not apply.
    """
    replay = interpreter.replay(task.domain, task.problem, [_atom(step, source) for step in steps])
    if replay.flaw and replay.flaw.cause != "goal":
        raise InputError(f"{source}: {replay.flaw}")
    return checking.from_steps(task, replay.steps)


def _atom(step: str, source: str) -> Atom:
    words = step.strip().removeprefix("(").removesuffix(")").lower().split()
    if not words:
        raise InputError(f"{source}: expected an action such as (move a b), found {step!r}")
    return Atom(words[0], tuple(words[1:]))
