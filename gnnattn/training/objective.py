"""The training objective: a weighted sum of losses over a batch's examples."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp

from gnnattn.data.batch import Batch
from gnnattn.data.examples import Targets
from gnnattn.models.config import Config
from gnnattn.models.network import Outputs
from gnnattn.ops import losses
from gnnattn.runtime.errors import InputError

Objective = tuple[tuple[str, float], ...]
LOSSES = ("regression", "bellman", "ranking", "action", "dead_end")
_ON_SUCCESSORS = ("bellman", "ranking")
_HEADS = {"action": "action_head", "dead_end": "dead_end_head"}
_DEAD_END_MARGIN = 3.0  # An action into a dead end must lose by this many nats more than one that is merely slow.


def parse(text: str, config: Config) -> Objective:
    """Reads `name` or `name:weight`, separated by commas. A head that is on is always trained."""
    if text == "auto" and config.action_head:
        text = "regression:0.05"
    elif text == "auto":
        text = "regression" if config.action_atoms else "bellman,ranking,regression:0.2"
    terms = {name: 1.0 for name, head in _HEADS.items() if getattr(config, head)}
    for part in text.split(","):
        name, _, weight = part.strip().partition(":")
        if name not in LOSSES:
            raise InputError(f"--loss={text}: unknown loss {name!r}; choose from {', '.join(LOSSES)}")
        if name in _HEADS and name not in terms:
            raise InputError(f"--loss={text}: {name} needs --{_HEADS[name]}")
        if name in _ON_SUCCESSORS and config.action_atoms:
            raise InputError(
                f"--loss={text}: {name} cannot go with --action_atoms, as successors' actions are not stored"
            )
        try:
            terms[name] = float(weight or 1)
        except ValueError:
            terms[name] = math.nan
        if not 0 <= terms[name] < math.inf:
            raise InputError(f"--loss={text}: the weight of {name} must be a number, 0 or more")
    return tuple(terms.items())


def needs_successors(objective: Objective) -> bool:
    return any(name in _ON_SUCCESSORS for name, _ in objective)


def totals(objective: Objective, batch: Batch, outputs: Outputs, targets: Targets) -> dict[str, jax.Array]:
    """Each loss, and |V − V*| as `error`, summed over one batch's examples; and the counts to divide by."""
    values, count = outputs.values, batch.layout.states
    alive = targets.example & targets.known
    each = {"error": (losses.regression(values, targets.values), alive)}
    for name, _ in objective:
        if name == "regression":
            each[name] = each["error"]
        elif name == "bellman":
            backups = losses.backup(values, targets.costs, jnp.where(targets.known, targets.parents, count))
            each[name] = losses.bellman(values, backups, targets.values), alive
        elif name == "ranking":
            each[name] = losses.ranking(-(targets.costs + values), targets.best, targets.parents, count + 1)[:-1], alive
        elif name == "action" and outputs.action_scores is not None:
            rivals = jnp.where(targets.excused_actions, count, batch.action_state)
            scores = outputs.action_scores + _DEAD_END_MARGIN * targets.dead_actions
            each[name] = losses.ranking(scores, targets.best_actions, rivals, count + 1)[:-1], alive
        elif name == "dead_end" and outputs.dead_ends is not None:
            each[name] = losses.binary(outputs.dead_ends, targets.dead), targets.example
    sums = {name: jnp.where(mask, loss, 0).sum() for name, (loss, mask) in each.items()}
    return {**sums, "examples": targets.example.sum(dtype=jnp.float32), "alive": alive.sum(dtype=jnp.float32)}
