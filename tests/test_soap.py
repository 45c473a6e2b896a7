"""SOAP against a plain NumPy version that keeps each matrix apart."""

import re

import jax
import numpy as np
import optax

from gnnattn.ops import soap

SHAPES, EVERY, B1, B2 = [(3,), (2, 4, 4), (5, 4), (4, 8), (1,)], 6, 0.9, 0.99
BLOCKS = soap.blocks_of(SHAPES, width=4)
GRADIENTS = np.random.default_rng(0).normal(size=(15, 88)).astype(np.float32)


def steps_of(optimizer, gradients):
    def one(state, gradient):
        return optimizer.update(gradient, state)[::-1]

    return jax.lax.scan(one, optimizer.init(gradients[0]), gradients)[1]


def slow_steps(gradients):
    left, right, mean, square = np.zeros((4, 4, 4))
    u = v = np.eye(4)
    for t, g in enumerate(gradients.astype(float), 1):
        left, right = B2 * left + g @ g.T, B2 * right + g.T @ g
        mean, square = B1 * mean + (1 - B1) * g, B2 * square + (1 - B2) * (u.T @ g @ v) ** 2
        yield u @ np.clip(u.T @ mean @ v / (1 - B1**t) / np.sqrt(square / (1 - B2**t)), -1, 1) @ v.T
        if t % EVERY == 0:
            u, v = np.linalg.eigh(left)[1], np.linalg.eigh(right)[1]


def test_blocks_take_soap_steps_and_all_else_takes_adam_steps():
    places = np.arange(88)
    blocks = [*places[3:35].reshape(2, 4, 4), *np.hsplit(places[55:87].reshape(4, 8), 2)]
    adam = np.array(steps_of(optax.scale_by_adam(b2=B2), GRADIENTS))
    expected = adam.copy()
    for block in blocks:
        expected[:, block] = list(slow_steps(GRADIENTS[:, block]))
    assert np.abs(expected - adam).max() > 0.1
    np.testing.assert_allclose(steps_of(soap.scale_by_soap(BLOCKS, EVERY), GRADIENTS), expected, atol=1e-4)


def test_matrices_without_a_gradient_stay_still_and_a_model_needs_none():
    assert not steps_of(soap.scale_by_soap(BLOCKS, EVERY), 0 * GRADIENTS).any()
    none = soap.scale_by_soap(soap.blocks_of([(88,)], width=4), EVERY)
    np.testing.assert_allclose(steps_of(none, GRADIENTS), steps_of(optax.scale_by_adam(b2=B2), GRADIENTS), atol=1e-6)


def test_a_cpu_decomposes_no_batch_which_would_hang_with_a_device_for_each_core():
    program = jax.jit(lambda gradients: steps_of(soap.scale_by_soap(BLOCKS, EVERY), gradients)).lower(GRADIENTS)
    assert re.findall(r"lapack_ssyevd.* : \(tensor<(\w+)>\)", program.as_text()) == ["4x4xf32"]
