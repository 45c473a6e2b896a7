"""What attention heads have learned: the roles that each attends to, its entropy, and the plans without it.

This needs local attention, without a `count_` scale. `ablations.csv` has plan costs with each head removed or, if a
zero query does that, made uniform, under a small limit on evaluations. Halfway along the whole model's plan,
`roles.csv` has each head's weight on each relation and slot, and `entropy.csv` its entropy. `even` is what uniform
attention would give.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from gnnattn.analysis.explain import Explanation, explain
from gnnattn.data.state import State
from gnnattn.experiments.study import measures
from gnnattn.inference.predictor import Predictor
from gnnattn.models.model import Model
from gnnattn.planning.task import Task
from gnnattn.runtime.errors import InputError
from gnnattn.search.base import Budget
from gnnattn.training import validation

_log = logging.getLogger("gnnattn")


class Role(NamedTuple):
    """The weight that a head gives to a relation's slot, in the objects that have that role and another.

    `even` is what uniform attention would give.
    """

    problem: str
    head: int
    relation: str
    slot: int | None
    weight: float
    even: float


class Entropy(NamedTuple):
    """A head's entropy in bits, over the objects that hear several messages, and at the one that hears the most.

    Uniform attention would have `even` bits, and log2(`degree`) at that object.
    """

    problem: str
    objects: int
    head: int
    entropy: float
    even: float
    degree: int
    busiest_entropy: float


class Ablation(NamedTuple):
    """A plan's cost, infinite if there is none, after a `change` to one head or to `all`."""

    problem: str
    change: str
    head: str
    cost: float


def _zeroed(model: Model, names: Sequence[str], heads: Sequence[int], axis: int) -> Model:
    params = dict(model.params)
    for name in params.keys() & {f"round/attention/{name}" for name in names}:
        parts = np.split(np.array(params[name]), model.config.heads, axis)
        params[name] = np.concatenate([part * (head not in heads) for head, part in enumerate(parts)], axis)
    return dataclasses.replace(model, params=params)


def without(model: Model, heads: Sequence[int]) -> Model:
    """The model in which these heads add nothing to the aggregate."""
    return _zeroed(model, ["output/w"], heads, axis=-2)


def uniform(model: Model, heads: Sequence[int]) -> Model:
    """The model in which these heads have no query, and so take the mean of their values."""
    return _zeroed(model, ["query/w", "query/b"], heads, axis=-1)


def _can_be_uniform(model: Model) -> bool:
    has_query = model.config.attention_score in ("dot", "clipped")
    return has_query and model.config.attention_normaliser in ("softmax", "entmax", "hard")


def check(model: Model) -> None:
    config = model.config
    if (config.aggregation, config.scope) != ("attention", "local"):
        raise InputError("examining heads needs a model with aggregation=attention and scope=local")
    if config.attention_scale.startswith("count_"):
        raise InputError(f"a head cannot be taken out of a model with attention_scale={config.attention_scale}")


def roles(problem: str, found: Explanation) -> Iterator[Role]:
    """Means over the rounds and the objects. An object with a single role has no choice, and is left out."""
    assert found.attention is not None
    weights = found.attention.mean(axis=0)
    heard = dict[str, dict[tuple[str, int | None], list[int]]]()
    for e, edge in enumerate(found.edges):
        heard.setdefault(edge.receiver, {}).setdefault((edge.source.partition("(")[0], edge.slot), []).append(e)
    shares = dict[tuple[str, int | None], list[np.ndarray]]()
    for own in (own for own in heard.values() if len(own) > 1):
        degree = sum(map(len, own.values()))
        for role, edges in own.items():
            shares.setdefault(role, []).append(np.append(weights[edges].sum(axis=0), len(edges) / degree))
    for role in sorted(shares):
        *by_head, even = np.mean(shares[role], axis=0).tolist()
        yield from (Role(problem, head, *role, weight, even) for head, weight in enumerate(by_head))


def entropies(problem: str, found: Explanation) -> Iterator[Entropy]:
    """Means over the rounds. Weights that do not sum to 1, such as a sigmoid's, are first scaled so that they do."""
    assert found.attention is not None
    _, receivers, degrees = np.unique([edge.receiver for edge in found.edges], return_inverse=True, return_counts=True)
    if (several := degrees > 1).any():
        even = float(np.log2(degrees[several]).mean())
        busiest = degrees.argmax()
        totals = np.zeros((len(found.attention), len(degrees), found.attention.shape[2]))
        np.add.at(totals.swapaxes(0, 1), receivers, found.attention.swapaxes(0, 1))
        shares = found.attention / np.where(totals > 0, totals, 1)[:, receivers]
        for head, terms in enumerate(special.entr(shares).mean(axis=0).T / math.log(2)):
            bits = np.bincount(receivers, terms)
            mean = float(bits[several].mean())
            at_busiest = float(bits[busiest])
            yield Entropy(problem, len(found.objects), head, mean, even, int(degrees[busiest]), at_busiest)


def examine(model: Model, tasks: dict[str, Task]) -> tuple[list[Role], list[Entropy], list[Ablation]]:
    """Plans on each task with validation's limit on evaluations, and looks at the state halfway along the plan.

    Where the whole model finds no plan, that is the initial state.
    """
    check(model)
    everything = range(model.config.heads)
    changed = {("none", ""): model}
    changes = {"removed": without}
    if _can_be_uniform(model):
        changed["uniform", "all"] = uniform(model, everything)
        changes["uniform"] = uniform
    for name, change in changes.items():
        changed |= {(name, str(head)): change(model, [head]) for head in everything}
    predictors = {key: Predictor(one, tighten=False) for key, one in changed.items()}
    all_roles = list[Role]()
    all_entropies = list[Entropy]()
    ablations = list[Ablation]()
    for name, task in tasks.items():
        limit = validation.step_limit(task) if model.config.action_head else None
        plans = {key: measures.plan(task, one.guide(task, Budget()), limit) for key, one in predictors.items()}
        ablations += [Ablation(name, *key, measures.cost(task, plan)) for key, plan in plans.items()]
        plan = plans["none", ""] or []
        state = functools.reduce(task.apply, plan[: len(plan) // 2], task.initial_state)
        found = explain(model, State.from_task(task, state, prune=True))
        all_roles += roles(name, found)
        all_entropies += entropies(name, found)
        solved = sum(plan is not None for plan in plans.values())
        _log.info(f"{name}: {solved} of {len(plans)} models find a plan, at {found.rounds} rounds")
    return all_roles, all_entropies, ablations
