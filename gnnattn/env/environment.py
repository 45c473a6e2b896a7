"""The environment, in the manner of pgx (Koyamada et al. 2023).

Unlike pgx's, a terminated state keeps its true `legal_action_mask`, and a state carries no observation. After
`auto_reset`, the new episode's first state has the ended one's `rewards`, `terminated`, `truncated`, `solved`,
`illegal` and `overflow`. `observe` takes pgx's `current_player` and ignores it; Booleans in that place choose which
states of a stack to observe.

With 32-bit integers, cents are exact up to 21 million. A larger constant or product is fine where it is only compared
with a number far from it. A task with a number outside the floats' range is refused.
"""

from __future__ import annotations

import dataclasses
import functools
import operator

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data.batch import Array, Batch
from gnnattn.data.layout import Layout
from gnnattn.data.signature import Signature
from gnnattn.env import dynamics, goals, joining, observation
from gnnattn.env.dynamics import World
from gnnattn.env.state import NO_ACTION, EnvState, Successors
from gnnattn.env.tables import Tables
from gnnattn.env.view import View
from gnnattn.models.network import Outputs
from gnnattn.pddl.syntax import form
from gnnattn.runtime.errors import InputError

_ILLEGAL_REWARD = -1.0  # As in pgx.


def _selected(condition: jax.Array, if_true: EnvState, if_false: EnvState) -> EnvState:
    return jax.tree.map(functools.partial(jnp.where, condition), if_true, if_false)


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["tables", "views", "capacities", "rounds", "names"],
    meta_fields=["room", "branching", "max_steps"],
)
@dataclasses.dataclass(frozen=True, eq=False)
class Env:
    """Tasks of one domain, as `make_env` compiles them.

    Every method but those that give names is pure, takes one state, and works under `jit`, `vmap` and `scan`. The
    environment is a pytree: pass a large one to a jitted function, so that its tables do not become constants.

    Attributes:
      rounds: [tasks] how many rounds the host would run the network for.
      room: what one state's observation holds.
      branching: the most legal actions that `successors` gives.
      max_steps: after how many an episode is truncated.
    """

    tables: Tables = dataclasses.field(repr=False)
    views: View = dataclasses.field(repr=False)
    capacities: Array = dataclasses.field(repr=False)  # `room.rows`.
    names: Array = dataclasses.field(repr=False)  # [tasks, bytes] the objects' names, as text.
    rounds: Array
    room: observation.Room = dataclasses.field(repr=False)
    branching: int
    max_steps: int | None

    @property
    def num_tasks(self) -> int:
        return len(self.rounds)

    @property
    def num_actions(self) -> int:
        """The most ground actions of any task. Each task numbers its own from 0."""
        return self.tables.actions.exists.shape[1]

    @property
    def signature(self) -> Signature:
        """That of the models which can read its observations."""
        return self.room.encoding.signature

    @property
    def layout(self) -> Layout:
        """That of one state's observation."""
        return self.room.layout

    def _of(self, task: jax.Array) -> tuple[Tables, View]:
        index = 0 if self.num_tasks == 1 else task
        return jax.tree.map(lambda stack: jnp.asarray(stack)[index], (self.tables, self.views))

    def init(self, key: jax.Array, task: jax.Array | int | None = None, walk: jax.Array | int = 0) -> EnvState:
        """The start of an episode.

        Args:
          key: decides the walk.
          task: an index into the tasks. It may be left out if there is only one.
          walk: how many random actions lead from the task's initial state to this one.
        """
        if task is None and self.num_tasks > 1:
            advice = "In place of pgx's auto_reset, which gives none, use env.auto_reset"
            raise InputError(f"init needs a task, as this environment has {self.num_tasks}. {advice}")
        task = jnp.asarray(0 if task is None else task, jnp.int32)
        no = jnp.bool_(False)
        tables, _ = self._of(task)
        world = dynamics.complete(tables, tables.facts, tables.numbers, no)
        state = EnvState(
            **dict.fromkeys(("terminated", "truncated", "solved", "overflow"), no),
            legal_action_mask=world.legal,
            rewards=jnp.zeros(1, tables.actions.cost.dtype),
            step_count=jnp.int32(0),
            illegal=self._is_unknown(task),
            task=task,
            last_action=jnp.int32(NO_ACTION),
            facts=world.facts,
            numbers=world.numbers,
            inexact=world.inexact,
            goal=tables.goal,
        )
        return self._judged(state, world) if isinstance(walk, int) and not walk else self.walk(key, state, walk)

    def _is_unknown(self, task: jax.Array) -> jax.Array:
        return (task < 0) | (task >= self.num_tasks)

    def step(self, state: EnvState, action: jax.Array | int, key: jax.Array | None = None) -> EnvState:
        """The next state. One that is terminated or truncated stays as it is, with no reward.

        Args:
          state: the present one.
          action: an illegal one changes nothing but `illegal`, `terminated` and `rewards`.
          key: unused, as actions are deterministic. pgx's wrappers pass one.
        """
        tables, _ = self._of(state.task)
        action = jnp.asarray(action, jnp.int32)
        ended = state.terminated | state.truncated
        known = jnp.clip(action, 0, self.num_actions - 1)
        legal = (action == known) & state.legal_action_mask[known]
        cost = dynamics.costs(tables, state.world)[known, None]
        moved = state.replace(rewards=-cost, step_count=state.step_count + 1)
        moved = self._judged(moved.replace(last_action=action), dynamics.apply(tables, state.world, known))
        stayed = state.replace(
            rewards=jnp.where(ended, 0, jnp.full_like(state.rewards, _ILLEGAL_REWARD)),
            terminated=state.terminated | ~ended,
            illegal=state.illegal | ~ended,
        )
        return _selected(legal & ~ended, moved, stayed)

    def auto_reset(
        self, state: EnvState, action: jax.Array | int, key: jax.Array, walk: jax.Array | int = 0
    ) -> EnvState:
        """`step`, but where that ends an episode, the start of a new one of the same task, with the task's own goal.

        As under pgx's `auto_reset`, such a start has the ended episode's `rewards`, `terminated` and `truncated`. It
        also has its `solved`, `illegal` and `overflow`. The next call clears them.

        Args:
          state: the present one.
          action: as for `step`.
          key: decides the walk.
          walk: as for `init`.
        """
        cleared = self._restarted(state.replace(illegal=self._is_unknown(state.task)), state.world)
        state = self.step(_selected(state.terminated | state.truncated, cleared, state), action)
        start = self.init(key, state.task, walk)
        start = start.replace(
            rewards=state.rewards,
            terminated=state.terminated,
            truncated=state.truncated,
            solved=state.solved,
            illegal=state.illegal,
            overflow=state.overflow,
        )
        return _selected(state.terminated | state.truncated, start, state)

    def _judged(self, state: EnvState, world: World) -> EnvState:
        """The state in another world, with the flags that follow from it."""
        tables, view = self._of(state.task)
        state = state.replace(facts=world.facts, numbers=world.numbers, legal_action_mask=world.legal)
        solved = dynamics.meets(state.goal, world.facts)
        branching = world.legal.sum()
        counts = observation.counts(view, observation.source_codes(tables, view, state))
        is_crowded = (counts > self.capacities).any() | (branching > self.branching)
        terminated = solved | (branching == 0) | state.illegal
        return state.replace(
            solved=solved,
            terminated=terminated,
            truncated=~terminated & (self.max_steps is not None and state.step_count >= self.max_steps),
            overflow=state.overflow | is_crowded | world.inexact,
            inexact=world.inexact,
        )

    def successors(self, state: EnvState) -> Successors:
        """`step` for every legal action. A state whose episode has ended has none.

        Args:
          state: its `overflow` is set if it has more than `branching`.
        """
        legal = state.legal_action_mask
        ranks = jnp.arange(self.branching)
        actions = dynamics.nth(legal, ranks)
        mask = (ranks < legal.sum()) & ~state.terminated & ~state.truncated
        return Successors(actions, mask, jax.vmap(self.step, (None, 0))(state, actions))

    def random_action(self, key: jax.Array, state: EnvState) -> jax.Array:
        """One of the legal actions, each as likely.

        Args:
          key: decides which.
          state: if it has no legal action, the result is an illegal one.
        """
        return dynamics.random_action(key, state.legal_action_mask)

    def walk(self, key: jax.Array, state: EnvState, steps: jax.Array | int) -> EnvState:
        """A new episode with the same goal, which starts at the end of a random walk.

        Args:
          key: decides the walk.
          state: where it starts.
          steps: its length. It passes through goal states, and ends early only where no action is legal.
        """
        return self._restarted(state, dynamics.walk(self._of(state.task)[0], key, state.world, steps))

    def relabel(self, state: EnvState, reached: EnvState) -> EnvState:
        """A new episode from a state, whose goal another state meets.

        The goal has the true atoms of the predicates that the task's own goal requires, and those of its negative
        literals and comparisons that are met.

        Args:
          state: where the episode starts.
          reached: a state of the same task.
        """
        state = state.replace(illegal=state.illegal | (state.task != reached.task))
        goal = goals.hindsight(self._of(state.task)[0], reached.facts)
        return self._restarted(state.replace(goal=goal), state.world)

    def subgoal(self, key: jax.Array, state: EnvState, share: jax.Array | float) -> EnvState:
        """A new episode from a state, with a part of its goal. A goal's disjunctive part is dropped.

        Args:
          key: decides which literals and comparisons are kept.
          state: where the episode starts.
          share: how many of them, from 0 to 1, and rounded up.
        """
        return self._restarted(state.replace(goal=goals.subset(key, state.goal, share)), state.world)

    def _restarted(self, state: EnvState, world: World) -> EnvState:
        fresh = {"step_count": jnp.int32(0), "last_action": jnp.int32(NO_ACTION), "overflow": jnp.bool_(False)}
        return self._judged(state.replace(rewards=jnp.zeros_like(state.rewards), **fresh), world)

    def observe(self, state: EnvState, mask: jax.Array | None = None, *, focus: bool = True) -> Batch:
        """The input of `Network`, with the legal actions.

        Args:
          state: one, or a stack of S, which become one batch.
          mask: [S] Booleans: which of a stack to observe. They come first in the batch, and the rest is padding.
            Integers in this place are pgx's `player_id`, which changes nothing, as there is one player.
          focus: whether a model with `focus` is shown the last action, as it is when a search follows its policy.
            `predict` shows none.
        """
        if mask is not None and jnp.issubdtype(jnp.asarray(mask).dtype, jnp.integer):
            mask = None
        if state.task.ndim:
            stack = jax.vmap(functools.partial(self.observe, focus=focus))(state)
            return joining.join(stack, jnp.ones(len(state.task), bool) if mask is None else mask)
        state = state if focus else state.replace(last_action=jnp.int32(NO_ACTION))
        seen = observation.look(*self._of(state.task), observation.slots_of(self.room), state)
        return observation.as_batch(self.layout, seen)

    def action_scores(self, outputs: Outputs, state: EnvState) -> jax.Array:
        """[actions] the action head's scores, and −∞ where an action is illegal; for a stack, [S, actions].

        Args:
          outputs: the network's, for `observe(state)`.
          state: one, or a stack.
        """
        if outputs.action_scores is None:
            raise InputError("action_scores needs a model with action_head; rank `successors` by their values instead")

        def by_action(state: EnvState, scores: jax.Array) -> jax.Array:
            return observation.scores_by_action(*self._of(state.task), observation.slots_of(self.room), state, scores)

        if not state.task.ndim:
            return by_action(state, outputs.action_scores)
        return jax.vmap(by_action)(state, outputs.action_scores.reshape(len(state.task), self.layout.actions))

    def action_name(self, task: int, action: int) -> str:
        """An action as a plan has it, such as `(board car1 loc2)`. For the host.

        Args:
          task: an index into the tasks.
          action: one of that task's.
        """
        task, action, objects = operator.index(task), operator.index(action), self._objects(task)
        if not (0 <= action < self.num_actions and np.asarray(self.tables.actions.exists)[task, action]):
            raise InputError(f"action={action}: task {task} has no such action")
        schema, *arguments = np.asarray(self.tables.actions.rows)[task, action] - 1
        return form(self.signature.actions[schema].name.split()[0], *(objects[i] for i in arguments if i >= 0))

    def atom_names(self, state: EnvState) -> list[str]:
        """The true atoms that actions or rules can change, and the true static ones of the goal. For the host.

        Args:
          state: one state.
        """
        objects = self._objects(int(state.task))
        predicates = self.signature.predicates
        rows = np.asarray(self.tables.atoms)[int(state.task), np.asarray(state.facts)] - 1
        return [form(predicates[p][0], *(objects[i] for i in arguments if i >= 0)) for p, *arguments in rows if p >= 0]

    def _objects(self, task: int) -> list[str]:
        if not 0 <= task < self.num_tasks:
            raise InputError(f"task={task}: this environment has the tasks 0 to {self.num_tasks - 1}")
        return np.asarray(self.names)[task].tobytes().rstrip(b"\0").decode().split()
