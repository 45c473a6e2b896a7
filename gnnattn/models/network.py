"""The frame, as pure functions: first embeddings, rounds of message, aggregation and update, then the heads."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar

import chex
import jax
import jax.numpy as jnp

from gnnattn.data import batch as batch_lib
from gnnattn.data import magnitudes
from gnnattn.data.batch import Batch
from gnnattn.data.signature import Signature
from gnnattn.models import edges, heads, scanning, sending
from gnnattn.models.config import Config, Rules
from gnnattn.models.scanning import Trace
from gnnattn.models.stacking import ROUND, Notes, Spec, Stacked, Stacker
from gnnattn.models.updates import Frame
from gnnattn.models.weights import NUMBERS_STD, Listed, Params, Weights
from gnnattn.models.wiring import Wiring, wire
from gnnattn.ops import compiling

_P = ParamSpec("_P")
_T = TypeVar("_T")


Round = Callable[[jax.Array], tuple[jax.Array, Trace | None]]  # From the rows before a round to those after it.


class Outputs(NamedTuple):
    """The heads' outputs for a batch. Entries for padding mean nothing; a head that is off gives None."""

    values: jax.Array  # [S]
    dead_ends: jax.Array | None  # [S] log-odds.
    action_scores: jax.Array | None  # [T]
    trace: Trace | None = None
    embeddings: jax.Array | None = None  # [N + 1, k] after the last round.


def _in_full_precision(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Left to JAX, products of float32 would be TF32 on a GPU and bfloat16 on a TPU. A user's own choice stands."""

    @functools.wraps(function)
    def precise(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        with jax.default_matmul_precision(jax.default_matmul_precision.value or "highest"):
            return function(*args, **kwargs)

    return precise


def draw_noise(config: Config, key: jax.Array, batch: Batch) -> jax.Array:
    """[N + 1, k/2] noise. An object's draw depends on the key and on its number within its state, nothing else."""
    draw = jax.vmap(lambda rank: jax.random.normal(jax.random.fold_in(key, rank), (config.width // 2,)))
    return draw(jnp.asarray(batch.rank))


def forward(
    config: Config,
    params: Params | Stacked,
    batch: Batch,
    noise: jax.Array | None = None,
    *,
    rounds: jax.Array | int | None = None,
    warm_up: jax.Array | None = None,
    trace: bool = False,
) -> Outputs:
    """Runs the network on one padded batch. `vmap` it over a leading axis for several.

    Args:
      config: the model's settings.
      params: its parameters by name, or as `stacker` has stacked them.
      batch: the states.
      noise: [N + 1, k/2], as from `draw_noise`. Needed if and only if `config.noise`.
      rounds: a traced number of rounds in place of `config.rounds`, or [S] one for each state. Not differentiable.
      warm_up: a traced number of extra rounds to run first, which the gradient does not pass through.
      trace: also return each round's embeddings, messages and attention weights.
    """
    weights = _weights(config, params, batch)
    f, traced = _rounds(weights, batch, noise, rounds=rounds, warm_up=warm_up, trace=trace)
    return _heads(weights, batch, f)._replace(trace=traced)


def embed(
    config: Config,
    params: Params,
    batch: Batch,
    noise: jax.Array | None = None,
    *,
    rounds: jax.Array | int | None = None,
    warm_up: jax.Array | None = None,
) -> jax.Array:
    """[N + 1, k] the embeddings after the last round. The other arguments are those of `forward`."""
    return _rounds(_weights(config, params, batch), batch, noise, rounds=rounds, warm_up=warm_up)[0]


def read_out(config: Config, params: Params, batch: Batch, embeddings: jax.Array) -> Outputs:
    """The heads' outputs for the embeddings [N + 1, k] that `embed` gives."""
    return _heads(_weights(config, params, batch), batch, embeddings)


def _weights(config: Config, params: Params | Stacked, batch: Batch) -> Weights:
    if not isinstance(params, Stacked):
        params = stacker(config, batch.layout.encoding.signature).from_names(params)
    return Weights(config, batch, params.stacks)


@_in_full_precision
def _rounds(
    weights: Weights,
    batch: Batch,
    noise: jax.Array | None,
    *,
    rounds: jax.Array | int | None = None,
    warm_up: jax.Array | None = None,
    trace: bool = False,
) -> tuple[jax.Array, Trace | None]:
    config = weights.config
    if not config.shared_rounds and (rounds is not None or warm_up is not None):
        raise ValueError("with weights per round, the number of rounds is fixed")
    wiring = wire(config, batch)
    first = _first_embeddings(weights, batch, noise)
    if config.has_module:
        from gnnattn.models import processors  # Flax takes long to import.

        atoms = sending.atom_embeddings(weights, wiring)
        last, traced = processors.run(weights, batch, first, atoms, rounds=rounds, warm_up=warm_up, trace=trace)
        return _without_padding(batch, last.astype(first.dtype)), traced

    rows = first
    if config.attention_score == "edge":  # The rounds carry the edges' embeddings as further rows.
        rows = jnp.concatenate([first, edges.first_embeddings(weights / "edge", wiring)])
    in_round = dataclasses.replace(weights, prefix=ROUND, biases=config.biases)
    make_round = functools.partial(_make_round, wiring=wiring, first=first, trace=trace)

    if not config.shared_rounds:
        by_round = {
            family: {key: stack for key, stack in stacks.items() if key.startswith(ROUND)}
            for family, stacks in weights.stacks.items()
        }
        rows, traced = scanning.scan(
            lambda x, own: make_round(dataclasses.replace(in_round, stacks=own))(x), rows, by_round, config.rounds
        )
        return rows[: len(first)], traced

    one_round = make_round(in_round)
    if rounds is not None:
        return _repeat(one_round, rows, jnp.asarray(rounds), batch), None
    if warm_up is not None:
        frozen = dataclasses.replace(in_round, stacks=jax.lax.stop_gradient(weights.stacks))
        frozen_round = make_round(frozen, first=jax.lax.stop_gradient(first))
        warm = jax.lax.fori_loop(0, warm_up, lambda _, x: frozen_round(x)[0], jax.lax.stop_gradient(rows))
        rows = jnp.where(warm_up > 0, warm, rows)
    rows, traced = scanning.scan(lambda x, _: one_round(x), rows, None, config.rounds)
    return rows[: len(first)], traced


def _repeat(one_round: Round, rows: jax.Array, rounds: jax.Array, batch: Batch) -> jax.Array:
    """[N + 1, k] the embeddings after a number of rounds, or after [S] a number for each state."""
    count = len(batch.state)
    if not rounds.ndim:
        return jax.lax.fori_loop(0, rounds, lambda _, x: one_round(x)[0], rows)[:count]
    # An edge's row may go on changing, as it reaches no other state's objects.
    ends = jnp.append(rounds, 0)[batch.state]
    ends = jnp.pad(ends, (0, len(rows) - count), constant_values=rounds.max())[:, None]
    return jax.lax.fori_loop(0, rounds.max(), lambda i, x: jnp.where(i < ends, one_round(x)[0], x), rows)[:count]


@_in_full_precision
def _heads(weights: Weights, batch: Batch, f: jax.Array) -> Outputs:
    config = weights.config
    return Outputs(
        values=heads.state_values(weights / "value", batch, f),
        dead_ends=heads.dead_ends(weights / "dead_end", batch, f) if config.dead_end_head else None,
        action_scores=heads.action_scores(weights / "action", batch, f) if config.action_head else None,
        embeddings=f,
    )


def _first_embeddings(weights: Weights, batch: Batch, noise: jax.Array | None) -> jax.Array:
    config = weights.config
    encoding = batch.layout.encoding
    f = jnp.zeros((batch.layout.objects + 1, config.width))
    if config.noise:
        if noise is None:
            raise ValueError("this model needs noise: see draw_noise")
        chex.assert_shape(noise, (len(f), config.width // 2))
        f = f.at[:, config.width - config.width // 2 :].set(noise)
    if encoding.num_features:
        names = [name for name, _ in encoding.relations[: encoding.num_features]]
        specs = [Spec((config.width,), std=0.5)] * len(names)
        vectors = (weights / "feature").of(Listed("features", names)).stack("", specs)
        f = f + jnp.asarray(batch.features, jnp.float32) @ vectors
    if quantities := encoding.unary_quantities:
        specs = [Spec((magnitudes.FEATURES, config.width), NUMBERS_STD)] * len(quantities)
        matrices = (weights / "feature").of(Listed("quantities", quantities)).stack("numbers", specs)
        f = f + jnp.asarray(batch.object_numbers).reshape(len(f), -1) @ matrices.reshape(-1, config.width)
    if config.object_feature_width:
        matrix = (weights / "feature")("vectors", (config.object_feature_width, config.width))
        if batch.object_features is not None:
            f = f + batch.object_features @ matrix
    return _without_padding(batch, f)


def _without_padding(batch: Batch, f: jax.Array) -> jax.Array:
    """The spare row gets every padding message. Left alone it could overflow, and 0 · ∞ would reach the gradient."""
    return jnp.where((batch.state < batch.layout.states)[:, None], f, 0)


def _make_round(weights: Weights, *, wiring: Wiring, first: jax.Array, trace: bool) -> Round:
    rules = weights.config.rules
    attend = _aggregator(weights, wiring)
    update = rules.update(weights / "update", Frame(wiring, first))

    def one_round(rows: jax.Array) -> tuple[jax.Array, Trace | None]:
        f = rows[: len(first)]
        e = rows[len(first) :]
        aggregated, shares, e = attend(f, e)
        after = _without_padding(wiring.batch, update(f, aggregated))
        rows = jnp.concatenate([after, e]) if len(e) else after
        if not trace:
            return rows, None
        dense = weights.config.scope == "dense"
        send = sending.object_message(weights) if dense else sending.make_sender(weights, wiring)
        return rows, Trace(after, send(f), shares)

    return one_round


def _aggregator(weights: Weights, wiring: Wiring) -> Callable[..., tuple[jax.Array, jax.Array | None, jax.Array]]:
    """As `edges.attend`. Most models have no rows for edges."""
    if weights.config.attention_score == "edge":
        return edges.attend(weights, wiring)
    aggregate = weights.config.rules.aggregation(weights, wiring)
    return lambda f, e: (*aggregate(f), e)


def parameter_specs(config: Config, signature: Signature) -> dict[str, Spec]:
    """Every parameter's shape and initial distribution, sorted by name."""
    return stacker(config, signature).specs


def stacker(config: Config, signature: Signature) -> Stacker:
    """What stacks the parameters of such a model."""
    return _stacker(config, signature, config.rules)


@functools.lru_cache(maxsize=64)
def _stacker(config: Config, signature: Signature, rules: Rules) -> Stacker:
    """`rules` is part of the cache's key, as a name can be registered again."""
    notes: Notes = {}

    def ask_for_all(batch: Batch, noise: jax.Array) -> Outputs:
        weights = Weights(config, batch, {}, notes)
        return _heads(weights, batch, _rounds(weights, batch, noise)[0])

    noise = jax.ShapeDtypeStruct((2, config.width // 2), jnp.float32)
    compiling.eval_shape(ask_for_all, batch_lib.smallest(config.encoding(signature)), noise)
    return Stacker(notes, None if config.shared_rounds else config.rounds)


def first_misfit(config: Config, signature: Signature, params: Params) -> str | None:
    """The name of a parameter that `params` lacks, or has in another shape."""
    specs = parameter_specs(config, signature)
    return next(
        (name for name, spec in specs.items() if name not in params or jnp.shape(params[name]) != spec.shape), None
    )
