"""What the queues of the best-first search share: the reached states, and what the network has said of them."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from gnnattn.planning.relevance import Relevance
from gnnattn.planning.task import Task
from gnnattn.search.base import Advice, Guide, applicable
from gnnattn.search.progress import Tree
from gnnattn.search.tabu import Tabu


class Found(Exception):
    """A queue has reached the goal, which ends the search from any depth of calls."""

    def __init__(self, plan: list[int]) -> None:
        self.plan = plan


@dataclasses.dataclass(slots=True)
class Node:
    """An evaluated state.

    Attributes:
      actions: from the best-scored to the worst.
      gaps: how far each action's score is below the best.
      dead_end: the log-odds.
      discrepancy: the sum of the gaps on the way here.
      tried: how many of the actions have been taken.
    """

    state: int
    actions: np.ndarray
    gaps: np.ndarray
    value: float
    dead_end: float
    open_goals: int
    discrepancy: float
    tried: int = 0


class Frontier:
    """One attempt at a task. With `rng`, scores get Gumbel noise, so that the best is a draw from a softmax.

    With `relevance`, dives pass over the actions that no plan needs.

    Attributes:
      listeners: each is told of every new node.
      best: the first node with the `fewest_open_goals`.
      suggestion: a state near the goal that has no node yet. The queue that wants one pays for it.
      records: how often a measure of the distance to the goal has reached a new low.
      other_effort: the work on relaxed plans, less what shallow evaluations save.
    """

    def __init__(
        self,
        task: Task,
        guide: Guide,
        rng: np.random.Generator | None = None,
        noise: float = 1.0,
        relevance: Relevance | None = None,
    ) -> None:
        self.task = task
        self.guide = guide
        self._rng = rng
        self._noise = noise
        self._relevance = relevance
        self.tree = Tree({task.initial_state: None})
        self.nodes: dict[int, Node] = {}
        self.listeners: list[Callable[[Node], None]] = []
        self.best: Node | None = None
        self.fewest_open_goals = math.inf
        self.suggestion: int | None = None
        self.records = 0
        self.other_effort = 0.0
        self._least: dict[str, float] = {}
        self._ever_open = np.zeros(task.num_goals, bool)
        self._achieved = np.zeros(task.num_goals, bool)
        self._evaluations_before = guide.budget.evaluations

    @property
    def effort(self) -> float:
        return self.guide.budget.evaluations - self._evaluations_before + self.other_effort

    @property
    def least_open_goals(self) -> float:
        """In any state that a queue has reached, whether or not the network has seen it."""
        return min((least for name, least in self._least.items() if name.startswith("open goals")), default=math.inf)

    def is_record(self, measure: str, distance: float) -> bool:
        """Notes a state's distance to the goal by some measure, and says whether it is the least so far."""
        if not distance < self._least.get(measure, math.inf):
            return False
        self._least[measure] = distance
        self.records += 1
        return True

    def step(self, state: int, action: int) -> int:
        """The successor. If it is a goal state, this raises `Found`."""
        successor = self.task.apply(state, action)
        self.tree.setdefault(successor, (state, action))
        if self.task.is_goal(successor):
            raise Found(self.tree.path(successor))
        return successor

    def follow(self, state: int, actions: Sequence[int]) -> int:
        """`step` with each of some actions in turn."""
        return functools.reduce(self.step, actions, state)

    def advice(self, state: int, actions: np.ndarray, *, shallow: bool = False) -> Advice:
        """A model without an action head scores an action by its cost and V of its successor."""
        guide = self.guide.shallow if shallow and self.guide.shallow else self.guide
        if guide.policy:
            advice = guide.advice(state, actions, self.tree[state])
            self.other_effort -= 1 - guide.work / self.guide.work
        else:
            values = self.guide.values([self.step(state, action) for action in actions.tolist()])
            totals = np.minimum(values + self.task.costs(actions, state), np.finfo(np.float32).max)
            advice = Advice(float(totals.min(initial=np.inf)), -math.inf, -totals)
        if self._rng is None:
            return advice
        return advice._replace(scores=advice.scores + self._rng.gumbel(scale=self._noise, size=len(actions)))

    def visit(self, state: int, discrepancy: float = math.inf, tabu: Tabu | None = None) -> Node:
        """The state's node. A new one costs an evaluation, and unless it is a record, `tabu` lowers its scores."""
        if node := self.nodes.get(state):
            return node
        actions = applicable(self.task, state, self.guide.budget)
        value, dead_end, scores = self.advice(state, actions)
        records = self.records
        open_goals = self._note_goals(self.task.open_goals(state))
        is_best = self.is_record("open goals", open_goals)
        if tabu and self.records > records:
            tabu.forget()
        elif tabu:
            scores = tabu.penalised(scores, actions)
        ranking = np.argsort(-scores, kind="stable")
        gaps = np.fmax(scores[ranking[:1]] - scores[ranking], 0)
        node = Node(
            state=state,
            actions=actions[ranking],
            gaps=gaps,
            value=value,
            dead_end=dead_end,
            open_goals=open_goals,
            discrepancy=discrepancy,
        )
        self.nodes[state] = node
        if is_best:
            self.best = node
            self.fewest_open_goals = open_goals
        self.guide.progress.reached(self.tree, state, open_goals, value)
        for listener in self.listeners:
            listener(node)
        return node

    def _note_goals(self, is_open: np.ndarray) -> int:
        """Returns how many goals are open. One that is achieved for the first time is a record, whatever it undoes."""
        self._ever_open |= is_open
        self._achieved |= self._ever_open & ~is_open
        self.is_record("goals achieved at some time", -int(self._achieved.sum()))
        return int(is_open.sum())

    def advance(self, node: Node, tabu: Tabu | None = None) -> Node | None:
        """Visits the successor by the best action that leads to a state without a node, if there is one."""
        while node.tried < len(node.actions):
            action = int(node.actions[node.tried])
            gap = float(node.gaps[node.tried])
            node.tried += 1
            if self._relevance and self._relevance.is_needless(node.state, action):
                continue
            if (successor := self.step(node.state, action)) not in self.nodes:
                if tabu:
                    tabu.note(action)
                return self.visit(successor, node.discrepancy + gap, tabu)
        return None
