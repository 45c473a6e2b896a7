"""Trains tiny networks on the probes at a small in-degree, and measures them at up to 100 times that.

The network is the `attention` preset at width 16, with one round, or two for `distance`. Only the asked object is read
out. It trains for 800 steps, and is tested on 100 examples at each in-degree.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from gnnattn.data import batch as batch_lib
from gnnattn.data import layout as layout_lib
from gnnattn.data.batch import Batch
from gnnattn.data.encoder import encode
from gnnattn.data.encoding import Encoding
from gnnattn.data.graphs import Graphs
from gnnattn.data.layout import STATES, Layout
from gnnattn.experiments.probes.questions import MOST_MARKED, PROBES, SIGNATURE
from gnnattn.models import network, presets
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.models.weights import Params
from gnnattn.ops import compiling, segments
from gnnattn.runtime.errors import InputError

TRAINING_DEGREE = 8  # The largest. The least is `MOST_MARKED`.
DEGREES = tuple(TRAINING_DEGREE * times for times in (1, 3, 10, 30, 100))
SETTINGS = (
    "width",
    "message",
    "aggregation",
    "smooth_max_alpha",
    "heads",
    "key_width",
    "value_width",
    "attention_score",
    "attention_normaliser",
    "attention_weights",
    "attention_scale",
    "layer_norm",
)
VARIANTS: Mapping[str, Mapping[str, Any]] = {
    "sum": {"aggregation": "sum"},
    "mean": {"aggregation": "mean"},
    "max": {"aggregation": "max"},
    "channels": {"aggregation": "channel_attention"},
    "channels_log": {"aggregation": "channel_attention", "attention_scale": "log_degree"},
    "softmax": {},
    "softmax_log": {"attention_scale": "log_degree"},
    "softmax_adaptive": {"attention_scale": "adaptive"},
    "entmax": {"attention_normaliser": "entmax"},
    "entmax_adaptive": {"attention_normaliser": "entmax", "attention_scale": "adaptive"},
    "hard": {"attention_normaliser": "hard"},
    "sigmoid": {"attention_normaliser": "sigmoid"},
}
SEEDS = 5
STEPS = 800
EXAMPLES = 100
_BASE = presets.preset("attention", width=16, value_width=4, max_rounds=0)
_BATCH_SIZE = 16
_BATCHES = 128
_LEARNING_RATE = 0.01
_LARGEST_AT_ONCE = 2  # A test batch has room for this many of the largest states.
_log = logging.getLogger("gnnattn")


class Row(NamedTuple):
    """One trained network at one in-degree.

    Attributes:
      intervention: `none`; `sharpened`, with scores times log(degree) / log(8); or `hardened`, where the best score
        takes all. The weights are those of training.
      error: the mean absolute error, over that of the best constant.
      entropy: in bits, of the asked object's sharpest head in the last round. None without attention.
    """

    variant: str
    probe: str
    intervention: str
    seed: int
    degree: int
    error: float
    entropy: float | None


class _Test(NamedTuple):
    batches: list[Batch]
    answers: np.ndarray


def probe(
    variants: Mapping[str, Mapping[str, Any]] = VARIANTS,
    probes: Sequence[str] = tuple(PROBES),
    *,
    seeds: int = SEEDS,
    steps: int = STEPS,
    examples: int = EXAMPLES,
) -> list[Row]:
    """Trains each variant on each probe at in-degrees 4 to 8, and tests it at 8 to 800. All get the same examples.

    Args:
      variants: by name, changes to a small form of the `attention` preset. They may set `SETTINGS`.
      probes: any of `exists`, `count`, `share`, `least` and `distance`.
      seeds: how many first weights to train from, in one computation.
      steps: of training.
      examples: for each test.
    """
    if not probes or set(probes) - PROBES.keys():
        raise InputError(f"probes={','.join(probes)}: choose among {', '.join(PROBES)}")
    for name, value, least in (("seeds", seeds, 1), ("steps", steps, 1), ("examples", examples, 20)):
        if value < least:
            raise InputError(f"{name}={value}: must be at least {least}")
    configs = {name: _configuration(changes) for name, changes in variants.items()}
    encoding = _BASE.encoding(SIGNATURE)
    rows = list[Row]()
    for name in dict.fromkeys(probes):
        training = _training_set(encoding, name)
        tests = _test_sets(encoding, name, examples)
        for variant, config in configs.items():
            config = config.replace(rounds=PROBES[name].rounds)
            first = [dict(Model.initial(config, SIGNATURE, seed).params) for seed in range(seeds)]
            params = _train(config, steps, jax.tree.map(lambda *each: np.stack(each), *first), *training)
            for degree, test in tests.items():
                for intervention, changed in _interventions(config, params, degree):
                    for seed, (error, entropy) in enumerate(_measure(*changed, test)):
                        rows.append(Row(variant, name, intervention, seed, degree, error, entropy))
            _log.info(f"{name}: {variant} is measured")
    return rows


def _configuration(changes: Mapping[str, Any]) -> Config:
    if unknown := changes.keys() - set(SETTINGS):
        raise InputError(f"{min(unknown)}: a probe's variant can set only {', '.join(SETTINGS)}")
    return _BASE.replace(**changes)


def _draw(encoding: Encoding, name: str, degrees: np.ndarray) -> tuple[Graphs, np.ndarray]:
    rng = np.random.default_rng([zlib.crc32(name.encode()), degrees.min()])
    states, answers = zip(*(PROBES[name].draw(rng, degree) for degree in degrees.tolist()))
    return encode(encoding, states), np.array(answers, np.float32)


def _pack(graphs: Graphs, chosen: np.ndarray, layout: Layout) -> Batch:
    """The readout sees the asked object alone, so that the aggregation is the only way to the answer."""
    batch = batch_lib.pack(graphs, chosen, layout)
    return dataclasses.replace(batch, read=batch.read & (batch.rank == 0))


def _training_set(encoding: Encoding, name: str) -> tuple[Batch, np.ndarray]:
    """Batches and their answers, stacked. Each has the same in-degrees, and so no padding."""
    degrees = np.resize(np.arange(TRAINING_DEGREE, MOST_MARKED - 1, -1), _BATCH_SIZE)
    graphs, answers = _draw(encoding, name, np.tile(degrees, _BATCHES))
    chosen = np.arange(len(answers)).reshape(_BATCHES, _BATCH_SIZE)
    layout = Layout.holding(encoding, layout_lib.demands(encoding, graphs)[chosen].sum(axis=1).max(axis=0))
    return jax.tree.map(lambda *each: np.stack(each), *(_pack(graphs, own, layout) for own in chosen)), answers[chosen]


def _test_sets(encoding: Encoding, name: str, examples: int) -> dict[int, _Test]:
    """One layout serves every in-degree, so that a network compiles once."""
    drawn = {degree: _draw(encoding, name, np.full(examples, degree)) for degree in DEGREES}
    largest = {degree: layout_lib.demands(encoding, graphs).max(axis=0) for degree, (graphs, _) in drawn.items()}
    room = layout_lib.times(np.max(list(largest.values()), axis=0), _LARGEST_AT_ONCE)
    room[STATES] = examples
    layout = Layout.holding(encoding, room)
    tests = {}
    for degree, (graphs, answers) in drawn.items():
        is_needed = largest[degree] > 0
        at_once = (room[is_needed] // largest[degree][is_needed]).min()
        parts = np.array_split(np.arange(examples), math.ceil(examples / at_once))
        tests[degree] = _Test([_pack(graphs, part, layout) for part in parts], answers)
    return tests


@compiling.jit(static_argnums=(0, 1))
def _train(config: Config, steps: int, first: Params, batches: Batch, answers: jax.Array) -> Params:
    """Adam on the squared error. The parameters have a leading axis of seeds."""
    optimizer = optax.chain(
        optax.clip_by_global_norm(1), optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps))
    )

    def loss(params: Params, index: jax.Array) -> jax.Array:
        batch = jax.tree.map(lambda stacked: stacked[index], batches)
        return optax.l2_loss(network.forward(config, params, batch).values, answers[index]).mean()

    def step(number: jax.Array, carried: tuple[Any, Any]) -> tuple[Any, Any]:
        params, state = carried
        updates, state = optimizer.update(jax.grad(loss)(params, number % len(answers)), state)
        return optax.apply_updates(params, updates), state

    return jax.vmap(lambda params: jax.lax.fori_loop(0, steps, step, (params, optimizer.init(params)))[0])(first)


def _interventions(config: Config, params: Params, degree: int) -> Iterator[tuple[str, tuple[Config, Params]]]:
    """The network as it was trained and, if it has a plain softmax, with only the sharpness of that changed."""
    yield "none", (config, params)
    if not config.rules.aggregation.attends or config.attention_scale != "plain":
        return
    if config.attention_normaliser != "softmax":
        return
    if config.rules.aggregation.has_heads and config.attention_score == "dot":
        factor = math.log(degree) / math.log(TRAINING_DEGREE)
        queries = {name: factor * value for name, value in params.items() if "/attention/query/" in name}
        yield "sharpened", (config, {**params, **queries})
    yield "hardened", (config.replace(attention_normaliser="hard"), params)


def _measure(config: Config, params: Params, test: _Test) -> Iterator[tuple[float, float | None]]:
    """Each seed's error and entropy."""
    outputs = [jax.device_get(_run(config, params, batch)) for batch in test.batches]
    values = np.concatenate([own[:, batch.mask] for (own, _), batch in zip(outputs, test.batches)], axis=1)
    errors = np.abs(values - test.answers).mean(axis=1) / np.abs(test.answers - np.median(test.answers)).mean()
    if outputs[0][1] is None:
        return ((error, None) for error in errors.tolist())
    entropies = np.sum([bits for _, bits in outputs], axis=0).min(axis=1) / len(test.answers)
    return zip(errors.tolist(), entropies.tolist())


@compiling.jit(static_argnums=0)
def _run(config: Config, params: Params, batch: Batch) -> tuple[jax.Array, jax.Array | None]:
    """For each seed, the answers [S], and each head's entropy [H] summed over the asked objects."""
    outputs = jax.vmap(functools.partial(network.forward, config, trace=True), (0, None))(params, batch)
    assert outputs.trace
    if outputs.trace.attention is None:
        return outputs.values, None
    return outputs.values, jax.vmap(_entropy, (0, None))(outputs.trace.attention[:, -1], batch)


def _entropy(weights: jax.Array, batch: Batch) -> jax.Array:
    """Weights that do not sum to 1, such as a sigmoid's, are first scaled so that they do."""
    totals = segments.at_least_one(segments.segment_sum(weights, batch.arguments, len(batch.state)))
    terms = jax.scipy.special.entr(weights / segments.take(totals, batch.arguments)) / math.log(2)
    return jnp.where(batch.read[batch.arguments, None], terms, 0).sum(axis=0)
