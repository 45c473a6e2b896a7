"""Classifies the nodes of a knowledge graph, as Schlichtkrull et al. (2018) do. Copy it and change it.

usage: gnnattn classify_nodes --triples=triples.tsv --labels=labels.tsv [--folds=5]

Both files have tabs and a header: `subject relation object`, and `node class part`, where the part is train or test.
Each node has a learned vector, and a linear head reads its last embedding. With --folds, the accuracy is that of
cross-validation on the training nodes, and the test nodes' classes play no part.
"""

from __future__ import annotations

import csv
import dataclasses
import functools
import statistics
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import flags

import gnnattn
from gnnattn.experiments import common_flags, program
from gnnattn.runtime import options
from gnnattn.runtime.options import option

FLAGS = flags.FLAGS


@dataclasses.dataclass(frozen=True)
class Settings:
    """The defaults did best in cross-validation on the training nodes of AIFB."""

    width: int = option(32, "The width of a node's vector and embedding.", least=1)
    rounds: int = option(2, "Layers.", least=1)
    steps: int = option(100, "Steps of Adam, each on all training nodes.", least=1)
    learning_rate: float = option(0.01, "Adam's.", least=0)
    weight_decay: float = option(5e-4, "The factor of the parameters that is added to their gradient.", least=0)
    node_std: float = option(0.3, "The standard deviation of the nodes' first vectors.", least=0)
    node_dropout: float = option(0.5, "The share of the nodes whose vector a step leaves out.", least=0)
    seeds: int = option(10, "How many models to train.", least=1)
    folds: int = option(0, "If 2 or more, cross-validate on the training nodes in place of the test.", least=0)

    def __post_init__(self) -> None:
        options.check(self)


def read_table(path: str, *columns: str) -> list[list[str]]:
    with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        rows = [row for row in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE) if row]
    if len(rows) < 2 or rows[0] != list(columns) or any(len(row) != len(columns) for row in rows):
        raise gnnattn.InputError(f"{path}: expected the header {' '.join(columns)} and rows like it, with tabs")
    return rows[1:]


def make_trainer(state: gnnattn.State, config: gnnattn.Config, classes: int, settings: Settings) -> Any:
    """A function from a seed, and each node's class or else -1, to each node's predicted class."""
    batch = gnnattn.make_batch(config, [state])
    network = gnnattn.Network(config)
    optimizer = optax.chain(optax.add_decayed_weights(settings.weight_decay), optax.adam(settings.learning_rate))

    def logits(params: Any, batch: Any, kept: Any) -> jax.Array:
        outputs: Any = network.apply(params["network"], batch.replace(object_features=params["nodes"] * kept))
        return outputs.embeddings[:-1] @ params["head"]  # The last row is padding.

    def loss(params: Any, batch: Any, labels: jax.Array, key: jax.Array) -> jax.Array:
        share = 1 - settings.node_dropout
        kept = jax.random.bernoulli(key, share, (len(params["nodes"]), 1)) / share
        errors = optax.softmax_cross_entropy(logits(params, batch, kept), jax.nn.one_hot(labels, classes))
        return errors.mean(where=labels >= 0)

    @jax.jit
    def fit(batch: Any, variables: Any, labels: jax.Array, key: jax.Array) -> jax.Array:
        def step(carry: Any, key: jax.Array) -> tuple[Any, None]:
            params, moments = carry
            updates, moments = optimizer.update(jax.grad(loss)(params, batch, labels, key), moments, params)
            return (optax.apply_updates(params, updates), moments), None

        for_nodes, for_steps = jax.random.split(key)
        params = {
            "network": variables,
            "nodes": settings.node_std * jax.random.normal(for_nodes, batch.object_features.shape),
            "head": jnp.zeros((config.width, classes)),
        }
        keys = jax.random.split(for_steps, settings.steps)
        (params, _), _ = jax.lax.scan(step, (params, optimizer.init(params)), keys)
        return logits(params, batch, 1.0).argmax(axis=1)

    def train(seed: int, labels: np.ndarray) -> np.ndarray:
        model = gnnattn.Model.initial(config, state.signature, seed)
        return np.asarray(fit(batch, model.variables, labels, jax.random.key(seed)))

    return train


def accuracy(train: Any, labels: np.ndarray, held_out: Sequence[np.ndarray]) -> float:
    """The share of held-out nodes that are right, when the classes of each part are hidden in turn."""
    right = []
    for nodes in held_out:
        known = labels.copy()
        known[nodes] = -1
        right.extend(train(known)[nodes] == labels[nodes])
    return float(np.mean(right))


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    settings = Settings(**common_flags.given(Settings))
    triples = read_table(FLAGS.triples, "subject", "relation", "object")
    rows = read_table(FLAGS.labels, "node", "class", "part")
    if {part for _, _, part in rows} != {"train", "test"} or len({node for node, _, _ in rows}) < len(rows):
        raise gnnattn.InputError(f"{FLAGS.labels}: expected each node once, with some of the parts train and test")
    if settings.node_dropout >= 1:
        raise gnnattn.InputError(f"node_dropout={settings.node_dropout}: must be less than 1")

    names = sorted({name for subject, _, other in triples for name in (subject, other)} | {row[0] for row in rows})
    signature = gnnattn.Signature.of({relation: 2 for _, relation, _ in triples}).with_goals((), ())
    state = gnnattn.State.from_atoms(signature, names, [(relation, a, b) for a, relation, b in triples])
    number = {name: i for i, name in enumerate(names)}
    classes = sorted({kind for _, kind, _ in rows})
    labels = np.full(len(names), -1)
    labels[[number[node] for node, _, _ in rows]] = [classes.index(kind) for _, kind, _ in rows]
    test = np.array([number[node] for node, _, part in rows if part == "test"])
    if settings.folds:
        labels[test] = -1
        if not 2 <= settings.folds <= (labels >= 0).sum():
            raise gnnattn.InputError(f"folds={settings.folds}: must be from 2 to the number of training nodes")

    sizes = {"width": settings.width, "object_feature_width": settings.width, "rounds": settings.rounds}
    train = make_trainer(state, gnnattn.preset(FLAGS.preset, **sizes), len(classes), settings)
    results = []
    for seed in range(settings.seeds):
        shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
        held_out = np.array_split(shuffled, settings.folds) if settings.folds else [test]
        results.append(100 * accuracy(functools.partial(train, seed), labels, held_out))
        print(f"seed {seed}: {results[-1]:.1f}%", flush=True)
    measure = "cross-validation" if settings.folds else "test"
    print(f"{measure} accuracy: {statistics.fmean(results):.1f}% (deviation {statistics.pstdev(results):.1f})")


if __name__ == "__main__":
    common_flags.define_required(triples="The graph's edges.", labels="The classes of some nodes.")
    flags.DEFINE_enum("preset", "rgcn_mean", ["rgcn", "rgcn_mean", "compgcn"], "The model.")
    common_flags.define_fields(Settings)
    program.run(main)
