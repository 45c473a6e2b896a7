"""The training objective: a weighted sum of losses over a batch's examples."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp

from gnnattn.data.batch import Batch
from gnnattn.data.targets import Targets
from gnnattn.models.config import Config
from gnnattn.models.network import Outputs
from gnnattn.ops import losses
from gnnattn.runtime import plugins
from gnnattn.runtime.errors import InputError

Term = str | Callable[[Outputs, Targets], jax.Array]
Losses = Term | Sequence[Term] | Mapping[Term, float]
Objective = tuple[tuple[Term, float], ...]
_DEAD_END_MARGIN = 3.0  # An action into a dead end must lose by this many nats more than one that is merely slow.


def _regression(batch: Batch, outputs: Outputs, targets: Targets) -> jax.Array:
    """Beside an action head it counts in steps, or else dear actions would make its gradient drown the policy's."""
    error = losses.regression(outputs.values, targets.values)
    return error if outputs.action_scores is None else error / targets.units


def _bellman(batch: Batch, outputs: Outputs, targets: Targets) -> jax.Array:
    parents = jnp.where(targets.known, targets.parents, batch.layout.states)
    return losses.bellman(outputs.values, losses.backup(outputs.values, targets.costs, parents), targets.values)


def _ranking(batch: Batch, outputs: Outputs, targets: Targets) -> jax.Array:
    scores = -(targets.costs + outputs.values)
    return losses.ranking(scores, targets.best, targets.parents, batch.layout.states + 1)[:-1]


def _action(batch: Batch, outputs: Outputs, targets: Targets) -> jax.Array:
    rivals = jnp.where(targets.excused_actions, batch.layout.states, batch.action_state)
    scores = outputs.action_scores + _DEAD_END_MARGIN * targets.dead_actions
    return losses.ranking(scores, targets.best_actions, rivals, batch.layout.states + 1)[:-1]


def _dead_end(batch: Batch, outputs: Outputs, targets: Targets) -> jax.Array:
    assert outputs.dead_ends is not None
    return losses.binary(outputs.dead_ends, targets.dead)


LOSSES = {"regression": _regression, "bellman": _bellman, "ranking": _ranking, "action": _action, "dead_end": _dead_end}
_ON_SUCCESSORS = ("bellman", "ranking")
_HEADS = {"action": "action_head", "dead_end": "dead_end_head"}


def _weighted(loss: Losses) -> list[tuple[Any, Any]]:
    """Each term with its weight, both as they were given."""
    if isinstance(loss, str):
        return [(name, weight or 1) for name, _, weight in (part.strip().partition(":") for part in loss.split(","))]
    if isinstance(loss, Mapping):
        return list(loss.items())
    return [term for part in loss for term in _weighted(part)] if isinstance(loss, Sequence) else [(loss, 1)]


def _name(term: Term) -> str:
    return f"custom_{getattr(term, '__name__', type(term).__name__).strip('<>')}" if callable(term) else str(term)


def describe(loss: Losses) -> str:
    """A loss as text. A function of the user's is recorded by name only."""
    return loss if isinstance(loss, str) else ",".join(f"{_name(term)}:{weight}" for term, weight in _weighted(loss))


def _resolve(term: Any) -> Term | None:
    """A term, or the function that `module.function` names in a module that the user has imported."""
    if callable(term) or (isinstance(term, str) and term in LOSSES):
        return term
    module, _, name = str(term).rpartition(".")
    plugins.load_inherited()
    named = getattr(sys.modules.get(module), name, None)
    return named if callable(named) else None


def parse(loss: Losses, config: Config) -> Objective:
    """Text is `name` or `name:weight`, separated by commas. A head that is on is always trained."""
    if loss == "auto" and config.action_head:
        loss = "regression:0.05"
    elif loss == "auto":
        loss = "regression" if config.action_atoms else "bellman,ranking,regression:0.2"
    terms: dict[Term, float] = {name: 1.0 for name, head in _HEADS.items() if getattr(config, head)}
    flag = f"loss={describe(loss)}"
    for given, weight in _weighted(loss):
        if (term := _resolve(given)) is None:
            raise InputError(f"{flag}: unknown loss {given!r}; choose from {', '.join(LOSSES)}, or PLUGIN.FUNCTION")
        if isinstance(term, str) and term in _HEADS and term not in terms:
            raise InputError(f"{flag}: {term} needs --{_HEADS[term]}")
        if term in _ON_SUCCESSORS and config.action_atoms:
            raise InputError(f"{flag}: {term} cannot go with --action_atoms, as successors' actions are not stored")
        try:
            terms[term] = float(weight)
        except (TypeError, ValueError):
            terms[term] = math.nan
        if not 0 <= terms[term] < math.inf:
            raise InputError(f"{flag}: the weight of {_name(term)} must be a number, 0 or more")
    if not terms:
        raise InputError("loss: give at least one")
    return tuple(terms.items())


def plugins_of(text: str) -> set[str]:
    """The modules that a loss names."""
    return {term.rpartition(".")[0] for term, _ in _weighted(text)} - {""}


def names(objective: Objective) -> list[str]:
    """Each term's name in the metrics."""
    plain = [_name(term) for term, _ in objective]
    return [f"{name}_{i}" if plain.count(name) > 1 else name for i, name in enumerate(plain)]


def needs_successors(objective: Objective, config: Config | None = None) -> bool:
    """Whether examples bring their successors. A user's function gets them if the model's default loss would."""
    if config and any(callable(term) for term, _ in objective):
        objective += parse("auto", config)
    return any(term in _ON_SUCCESSORS for term, _ in objective)


def totals(objective: Objective, batch: Batch, outputs: Outputs, targets: Targets) -> dict[str, jax.Array]:
    """Each loss, and |V − V*| as `error`, summed over one batch's examples; and the counts to divide by."""
    chex.assert_equal_shape([outputs.values, targets.values, targets.example])
    alive = targets.example & targets.known
    count = targets.example.sum(dtype=jnp.float32)
    sums = {"error": jnp.where(alive, losses.regression(outputs.values, targets.values), 0).sum()}
    for name, (term, _) in zip(names(objective), objective):
        each = term(outputs, targets) if callable(term) else LOSSES[term](batch, outputs, targets)
        shape = getattr(each, "shape", None)
        if shape == alive.shape:
            counted = targets.example if term == "dead_end" else alive
            sums[name] = jnp.where(counted, each, 0).sum()
        elif shape == ():
            sums[name] = jnp.where(count > 0, each, 0) * count
        else:
            returned = type(each).__name__ if shape is None else f"the shape {shape}"
            raise InputError(f"loss: {name} returned {returned}; expected a number for each state, or a single one")
    return {**sums, "examples": count, "alive": alive.sum(dtype=jnp.float32)}
