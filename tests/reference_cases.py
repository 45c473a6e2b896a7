"""Small models and batches to compare with the references, and configurations that cover every choice."""

import dataclasses
import functools

import jax
import numpy as np
from reference import DUMMY

from gnnattn.data import batch as batch_lib
from gnnattn.data import layout as layout_lib
from gnnattn.data.encoder import encode
from gnnattn.models import network
from gnnattn.models.config import Config
from gnnattn.models.model import Model

# All widths differ, so that a transposed or misplaced array cannot pass.
TINY = {"width": 5, "rounds": 2, "heads": 2, "key_width": 3, "value_width": 4}


def tiny(**changes):
    return Config(**{**TINY, **changes})


def _attention(**changes):
    return tiny(aggregation="attention", **changes)


_FAR = {"unary": "features", "message": "identity"}
_ONE_MATRIX = {"unary": "features", "message": "sender", "message_weights": "shared"}
_BLOCK = {"update": "transformer", "residual": True, "layer_norm": "output"}
_HEADS = {"dead_end_head": True, "action_head": True}

COVER = {
    "mlp_sum": tiny(
        unary="features", action_atoms=True, focus=True, max_rounds=5, global_summary="sum", activation="mish", **_HEADS
    ),
    "pairs_mean": tiny(pairs=True, unary="features", aggregation="mean", readout="additive", recall=True, **_HEADS),
    "linear_max": tiny(
        message="linear", message_weights="undirected", aggregation="max", goal="split", global_summary="max",
        residual=True, layer_norm="update", noise=False,
    ),
    "subtract_smooth_max": tiny(
        message="compgcn", composition="subtract", message_weights="undirected", aggregation="smooth_max",
        smooth_max_alpha=3.0, update="linear", activation="sigmoid", global_summary="mean", readout="sum",
    ),
    "correlation_role_mean": tiny(
        message="compgcn", composition="correlation", aggregation="role_mean", unary="features", biases=False,
        shared_rounds=False, message_residual=True, layer_norm="output",
    ),
    "identity_concat": tiny(message="identity", aggregation="role_concat", update="transformer", recall=True),
    "product_concat_mean": tiny(
        message="compgcn", message_weights="shared", aggregation="role_concat_mean", unary="features",
        update="linear", residual=True,
    ),
    "within_atom_fixed": _attention(
        message="self_attention", message_residual=True, unary="features", attention_score="fixed",
        attention_scale="count_degree", attention_normaliser="hard",
    ),
    "sender_receiver": _attention(
        message="sender", message_weights="by_direction", attention_score="receiver", attention_scale="log_degree",
        activation="mish",
    ),
    "linear_by_role": _attention(
        message="linear", unary="features", attention_weights="role", attention_scale="count_normaliser", goal="split"
    ),
    "neighbours": _attention(
        scope="neighbours", attention_scale="times_degree", attention_normaliser="sigmoid", attention_score="clipped",
        **_ONE_MATRIX
    ),
    "channels": tiny(aggregation="channel_attention", scope="neighbours", smooth_max_alpha=2.0, **_FAR),
    "edges": _attention(scope="neighbours", attention_score="edge", **_BLOCK, **_FAR),
    "dense_terms": _attention(scope="dense", attention_scale="log_degree", **_BLOCK, **_FAR),
    "dense_mask": _attention(scope="dense", dense_relations="mask", attention_scale="count_normaliser", **_FAR),
    "dense_none": _attention(
        scope="dense", dense_relations="none", attention_normaliser="entmax", attention_scale="adaptive", **_ONE_MATRIX
    ),
    "bfloat16": tiny(message="linear", message_weights="shared", unary="features", activation="mish", dtype="bfloat16"),
}  # fmt: skip


def random_model(config, signature, seed=0):
    """Like `Model.initial`, but no parameter keeps a neutral value such as a scale of 1."""
    rng, model = np.random.default_rng(seed), Model.initial(config, signature, seed)
    params = {name: 0.8 * value + 0.1 * rng.standard_normal(value.shape) for name, value in model.params.items()}
    return dataclasses.replace(model, params={name: value.astype(np.float32) for name, value in params.items()})


def random_noise(rng, config, world):
    return {o: rng.standard_normal(config.width // 2) for o in world.objects or [DUMMY]}


def drawn_noise(config, world, seed=0):
    """What `predict` and `explain` draw for each object, given `seed`."""
    keys = (jax.random.fold_in(jax.random.key(seed), i) for i in range(max(len(world.objects), 1)))
    return {
        o: np.asarray(jax.random.normal(key, (config.width // 2,))) for o, key in zip(world.objects or [DUMMY], keys)
    }


def padded(layout, more):
    """The layout with so much more room of every kind that the model has."""
    sizes = np.add(layout.sizes, more)
    sizes[layout_lib.LARGEST] *= layout.encoding.dense
    return layout_lib.Layout.holding(layout.encoding, sizes)


def packed(model, worlds, noises=None, layout=None):
    """A batch, by default without padding; its noise array; and the places of the worlds' actions in it.

    Padding gets large noise, which must not matter. Pairs off the diagonal get none.
    """
    graphs = encode(model.encoding, [world.state(model.signature) for world in worlds])
    layout = layout or layout_lib.tight(model.encoding, graphs)
    batch = batch_lib.pack(graphs, np.arange(len(worlds)), layout)
    places = np.arange(graphs.num_actions.sum())
    noise = np.zeros((layout.objects + 1, model.config.width // 2), np.float32)
    noise[batch.state == layout.states] = 1e30
    for i, (world, named) in enumerate(zip(worlds, noises or ())):
        noise[(batch.state == i) & batch.read] = [named[o] for o in world.objects or [DUMMY]]
    return batch, noise, places


@functools.partial(jax.jit, static_argnums=0)
def _forward(config, params, batch, noise):
    return network.forward(config, params, batch, noise if config.noise else None)


def run(model, worlds, noises=None):
    """The network's outputs on a batch without padding."""
    return jax.device_get(_forward(model.config, model.params, *packed(model, worlds, noises)[:2]))


def assert_close(actual, expected, tolerance=1e-4, label=""):
    """Equal up to `tolerance` times the largest expected magnitude. NaN equals nothing."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape, label
    bound = tolerance * max(np.abs(expected).max(initial=0), 0.1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False, err_msg=label)
