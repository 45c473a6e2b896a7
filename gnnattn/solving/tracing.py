"""What the network says at each step of a path, as a table: the trace."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gnnattn.inference.evaluator import Evaluator
from gnnattn.inference.predictor import Predictor, sigmoid
from gnnattn.models.model import Model
from gnnattn.pddl.text import read_text
from gnnattn.planning.task import Task
from gnnattn.plans import named_steps
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.search.base import Budget

_RUNNERS_UP = 3
_NO_ACTIONS = np.zeros(0, np.int64)


class TraceStep(NamedTuple):
    """One step. But for `open_goals`, the numbers are those of the state before it.

    Attributes:
      step: its number, from 1.
      action: as in `(stack a b)`.
      value: V.
      dead_end: the probability of a dead end, if the model has that head.
      score: the action's. Without an action head, it is minus the sum of the action's cost and its successor's V.
      rank: its place among the applicable actions by score, from 1. Symmetric actions count as one.
      runners_up: the best other actions, each followed by its score, and joined by semicolons.
      open_goals: how many are open after the step.
    """

    step: int
    action: str
    value: float
    dead_end: float | None
    score: float
    rank: int
    runners_up: str
    open_goals: int


def trace(
    model: Model, task: Task, steps: Sequence[str], *, seed: int = 0, backend: str = "auto", rounds: int | None = None
) -> list[TraceStep]:
    """Runs the network along a path, as a search would see it there.

    Args:
      model: a model of the task's domain.
      task: the task.
      steps: a solution's `plan` or `partial_plan`.
      seed, backend, rounds: as for `solve`.
    """
    predictor = Predictor(model, backend=backend, seed=seed, rounds=rounds)
    evaluator = Evaluator(predictor.model, predictor.network, task, Budget())
    return list(_along(predictor.model, evaluator, task, named_steps.actions(task, steps, task.source)))


def _along(model: Model, evaluator: Evaluator, task: Task, path: list[int]) -> Iterator[TraceStep]:
    state = task.initial_state
    arrival = None
    for number, action in enumerate(path, 1):
        actions = task.actions(state, prune=True)
        advice = evaluator.advice(state, actions if model.encoding.needs_actions else _NO_ACTIONS, arrival)
        scores = advice.scores if model.config.action_head else _lookahead(evaluator, task, state, actions)
        order = np.argsort(-scores, kind="stable")
        is_taken = task.symmetric(state, actions, [action])[order]
        rank = int(is_taken.argmax())
        others = order[~is_taken][:_RUNNERS_UP].tolist()
        arrival = (state, action)
        state = task.apply(state, action)
        yield TraceStep(
            step=number,
            action=str(task.step(action)),
            value=_rounded(advice.value),
            dead_end=_rounded(sigmoid(advice.dead_end)) if model.config.dead_end_head else None,
            score=_rounded(scores[order[rank]]),
            rank=rank + 1,
            runners_up="; ".join(f"{task.step(actions[i])} {scores[i]:.6g}" for i in others),
            open_goals=int(task.open_goals(state).sum()),
        )


def _lookahead(evaluator: Evaluator, task: Task, state: int, actions: np.ndarray) -> np.ndarray:
    with task.scratch():
        values = evaluator.values([task.apply(state, action) for action in actions.tolist()])
    return -(values + task.costs(actions, state))


def _rounded(number: float | np.ndarray) -> float:
    """To the digits that a float32 has."""
    return float(f"{number:.6g}")


def is_trace(path: PathLike) -> bool:
    return read_text(path).startswith("step,action,")


def read(task: Task, path: PathLike, length: int | None = None) -> list[int]:
    """The first `length` actions of a trace's file, by default all."""
    try:
        table = csv.DictReader(io.StringIO(read_text(path)), restval="")
        if "action" not in (table.fieldnames or ()):
            raise InputError(f"{path}: expected a table with a column `action`, as `plan --trace` writes")
        steps = [row["action"] for row in table]
    except csv.Error as error:
        raise InputError(f"{path}: this is not a table: {error}") from None
    if length is not None and length > len(steps):
        raise InputError(f"{path}: this trace has only {len(steps)} steps, not {length}")
    return named_steps.actions(task, steps[:length], str(path))
