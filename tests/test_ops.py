"""The array functions, at the edges where library versions fail: empty segments, ties and large inputs."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import NORMALISERS, compose, entmax, softmax
from reference_cases import assert_close

from gnnattn.ops import attention, layers, losses, messages, normalisers, segments, tiles

pytestmark = pytest.mark.usefixtures("quick_compilation")

IDS = np.array([2, 0, 2, 4, 2, 0])  # Segments 1 and 3 are empty, and 4 has one row.
ROWS = np.random.default_rng(0).standard_normal((6, 3)).astype(np.float32)
REDUCTIONS = {
    "sum": (segments.segment_sum, lambda x: x.sum(axis=0)),
    "mean": (segments.segment_mean, lambda x: x.mean(axis=0)),
    "max": (segments.segment_max, lambda x: x.max(axis=0)),
    "logsumexp": (segments.segment_logsumexp, lambda x: softmax(x)[1]),
    "smooth_max": (functools.partial(segments.segment_smooth_max, alpha=8.0), lambda x: softmax(8 * x)[1] / 8),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_and_its_gradient(name):
    reduce, slow = REDUCTIONS[name]

    def expected(x):
        return np.array([slow(x[s == IDS]) if s in IDS else np.zeros(3) for s in range(5)])

    run = jax.jit(lambda x: (reduce(x, IDS, 5), jax.grad(lambda x: reduce(x, IDS, 5).sum())(x)))
    for x in (ROWS, 300 * ROWS, ROWS - 100):
        (actual, gradient), x = run(x), x.astype(np.float64)
        steps = 1e-6 * np.eye(18).reshape(18, 6, 3)
        assert_close(actual, expected(x), 1e-6)
        assert_close(np.ravel(gradient), [(expected(x + h) - expected(x - h)).sum() / 2e-6 for h in steps])


def test_tied_maxima_share_the_gradient():
    gradient = jax.jit(jax.grad(lambda x: segments.segment_max(x, np.array([0, 0, 0, 1]), 3).sum()))
    assert_close(gradient(np.array([2.0, 1.0, 2.0, -5.0])), [0.5, 0, 0.5, 1])


def test_segment_attention():
    scores, values = ROWS + 100, np.random.default_rng(1).standard_normal((6, 3, 2))
    outputs, logs = map(np.asarray, jax.jit(attention.segment_attention, static_argnums=3)(scores, values, IDS, 5))
    shares = np.asarray(jax.jit(segments.segment_softmax, static_argnums=2)(scores, IDS, 5))
    for s in (0, 2, 4):
        weights, normaliser = softmax(scores[s == IDS].astype(np.float64))
        assert_close(shares[s == IDS], weights)
        assert_close(outputs[s], (weights[..., None] * values[s == IDS]).sum(axis=0))
        assert_close(logs[s], normaliser, 1e-6)
    assert not outputs[[1, 3]].any() and not logs[[1, 3]].any()


@pytest.mark.parametrize(
    ("normalise", "forward", "backward"),
    [(normalisers.segment_entmax, "entmax", "entmax"), (normalisers.segment_hardmax, "hard", "softmax")],
)
def test_a_sparse_normaliser_and_its_gradient(normalise, forward, backward):
    def expected(name, x):
        return np.array([NORMALISERS[name](x[s == IDS])[(IDS[:e] == s).sum()] for e, s in enumerate(IDS)])

    due, steps = ROWS[::-1], 1e-6 * np.eye(18).reshape(18, 6, 3)
    run = jax.jit(lambda x: (normalise(x, IDS, 5), jax.grad(lambda x: (due * normalise(x, IDS, 5)).sum())(x)))
    for x in (ROWS, 300 * ROWS, ROWS - 100, 0 * ROWS):
        (actual, gradient), x = run(x), x.astype(np.float64)
        slopes = [(due * (expected(backward, x + h) - expected(backward, x - h))).sum() / 2e-6 for h in steps]
        assert_close(actual, expected(forward, x), 1e-6)
        assert_close(np.ravel(gradient), slopes)


def test_entmax_converges_on_a_large_segment_and_drops_what_is_far_behind():
    rng, rows = np.random.default_rng(0), 10**5
    scores = np.column_stack([rng.standard_normal((rows, 4)) * [1e-3, 0.03, 0.3, 3], rng.exponential(0.1, rows)])
    scores = np.column_stack([scores, np.arange(rows) == 0, 2 * (np.arange(rows) == 0)]).astype(np.float32)
    weights = np.asarray(jax.jit(normalisers.segment_entmax, static_argnums=2)(scores, np.zeros(rows, int), 2))
    for own, column in zip(weights.T, scores.T):
        assert np.abs(own - entmax(column.astype(np.float64))).sum() < 2e-3
    assert weights[0, -1] == 1 and not weights[1:, -1].any()


def test_masked_softmax_ignores_what_is_masked():
    scores, mask = np.array([[0, 1e30, np.log(3)], [1, 2, 3]]), np.array([[True, False, True], [False] * 3])
    weights, logs = jax.jit(attention.masked_softmax)(scores, mask)
    assert_close(weights, [[0.25, 0, 0.75], [0, 0, 0]])
    assert_close(logs, [np.log(4), 0])
    assert_close(jax.jit(jax.grad(lambda x: attention.masked_softmax(x, mask)[1].sum()))(scores), weights)


def test_mish_and_its_derivative_over_the_whole_range():
    def slow(x):
        return x * np.tanh(np.logaddexp(0, x))

    x = np.array([-1e4, -50, -5, -1.2, 0, 0.3, 4, 19.9, 20.1, 60, 1e4])
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(layers.mish)))(x)
    np.testing.assert_allclose(value, slow(x), rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(slope, (slow(x + 1e-5) - slow(x - 1e-5)) / 2e-5, atol=1e-5)


def test_layer_norm_of_a_constant_row_is_its_bias_with_a_finite_gradient():
    norm = functools.partial(layers.layer_norm, scale=ROWS[0], bias=ROWS[1])
    assert_close(jax.jit(norm)(np.ones((1, 3))), ROWS[1:2])
    assert np.isfinite(jax.jit(jax.grad(lambda x: norm(x).sum()))(np.ones((1, 3)))).all()


@pytest.mark.parametrize("count, num_kinds, num_items", [(1, 1, 1), (9, 1, 4), (40, 7, 3), (300, 5, 90), (64, 70, 64)])
@pytest.mark.parametrize("xp", [np, jax.numpy], ids=["host", "device"])
def test_tiles_hold_each_distinct_entry_once_in_a_tile_of_its_kind(count, num_kinds, num_items, xp):
    rng = np.random.default_rng(count)
    kinds = rng.integers(num_kinds + 1, size=count).astype(np.int32)  # The last is padding.
    items = rng.integers(num_items, size=count).astype(np.int32)
    real = kinds < num_kinds
    distinct = len(set(zip(kinds[real], items[real])))
    deal = functools.partial(tiles.deal, num_kinds=num_kinds, num_items=num_items, capacity=max(distinct, 1), xp=xp)
    dealt = jax.device_get((deal if xp is np else jax.jit(deal))(kinds, items))
    places = dealt.places[real]
    assert dealt.items.ravel()[places].tolist() == items[real].tolist()
    assert dealt.kinds[places // dealt.items.shape[1]].tolist() == kinds[real].tolist()
    assert len(set(places)) == distinct and dealt.kinds.max() < num_kinds


def test_the_maximum_keeps_the_order_of_all_floats_and_passes_on_a_nan_of_either_sign():
    x = np.float32([-3e38, -2, -1e-30, 1e-30, 2, np.inf, np.nan, 1, -np.nan, 1, -5, -4])[:, None]
    largest = jax.jit(segments.segment_max, static_argnums=2)(x, np.arange(12) // 2, 7)
    np.testing.assert_array_equal(largest[:, 0], np.float32([-2, 1e-30, np.inf, np.nan, np.nan, -4, 0]))


def test_a_bfloat16_product_is_summed_in_float32():
    dense = jax.jit(functools.partial(layers.dense, dtype="bfloat16"))
    result = dense(np.full((1, 1001), 1.001), np.ones((1001, 1)))
    assert result.dtype == jnp.float32 and result.item() == 1001


@pytest.mark.parametrize("kind", ["subtract", "product", "correlation"])
def test_a_composition_as_an_affine_map(kind):
    f, z, weight = ROWS[0], ROWS[1], ROWS[2:].T
    matrix, constant = jax.jit(messages.compose, static_argnums=0)(kind, z, weight)
    assert_close(f @ np.asarray(matrix) + np.asarray(constant), compose(kind, f, z) @ weight)


def test_the_bellman_loss_is_zero_only_between_its_bounds():
    values, costs, parents = np.array([3.0, 2.5, 1.0, 9.0]), np.array([0.0, 1, 4, 1]), np.array([4, 0, 0, 1])
    assert_close(jax.jit(losses.backup)(values, costs, parents), [3.5, 10, 0, 0])
    # Each row: V, the backup, V* and the loss.
    cases = np.array([[3, 3, 2, 0], [3, 3.5, 2, 0.5], [1, 0, 2, 1], [6, 0, 2, 2], [-2, 9, 0, 2], [0, 9, 0, 0]])
    assert_close(jax.jit(losses.bellman)(*cases.T[:3]), cases[:, 3])


def test_the_ranking_loss_counts_every_best_action():
    scores, best, ids = (
        np.log([1.0, 2, 5, 7, 7]),
        np.array([True, True, False, False, False]),
        np.array([0, 0, 0, 1, 1]),
    )
    assert_close(jax.jit(losses.ranking, static_argnums=3)(scores, best, ids, 3), [-np.log(3 / 8), 0, 0])
    gradient = jax.jit(jax.grad(lambda x: losses.ranking(x, best, ids, 3).sum()))(scores)
    assert_close(gradient, [1 / 8 - 1 / 3, 2 / 8 - 2 / 3, 5 / 8, 0, 0])


def test_the_binary_loss_is_stable():
    actual = jax.jit(losses.binary)(np.array([0.0, 200, 200, np.log(3)]), np.array([True, True, False, True]))
    assert_close(actual, [np.log(2), 0, 200, np.log(4 / 3)], 1e-6)
