"""Exact arithmetic on the device, in fractions of JAX's default integers, which notices when those are too short.

Euclid's algorithm takes many times as long as all else. So a task's fractions share one denominator where they can, and
common factors are sought only when a result needs it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp

from gnnattn.env.tables import (
    EQUAL,
    EXACT,
    GREATER,
    LESS,
    LOST,
    OPERATORS,
    ROUNDED,
    Comparisons,
    Operations,
    Rationals,
)

ADD, SUBTRACT, MULTIPLY, DIVIDE, COMPARE, NEGATE, ABSOLUTE = range(len(OPERATORS))

_ROUNDING_ERRORS = 32  # In units of the floats' epsilon: over twice what two `ROUNDED` numbers can be wrong by.
_SAFE_SHARE = 0.999  # Of the largest integer. The floats that estimate a result's size are rounded too.

_Tree = TypeVar("_Tree")


def _if_any(needed: jax.Array, function: Callable[[jax.Array], _Tree], otherwise: _Tree) -> _Tree:
    """A function's entries where they are needed. This is a loop, as under `vmap` both branches of `lax.cond` run.

    The function is given `needed`. All its work must depend on that, or XLA moves it in front of the loop.
    """

    def once(carry: tuple[jax.Array, _Tree]) -> tuple[jax.Array, _Tree]:
        needed, old = carry
        return jnp.zeros_like(needed), jax.tree.map(functools.partial(jnp.where, needed), function(needed), old)

    return jax.lax.while_loop(lambda carry: carry[0].any(), once, (needed, otherwise))[1]


def taken(numbers: Rationals, places: jax.Array) -> Rationals:
    return jax.tree.map(lambda array: array[places], numbers)


def written(numbers: Rationals, places: jax.Array, new: Rationals) -> Rationals:
    """`numbers` with new ones at some places. A place past the end is passed over."""
    return jax.tree.map(lambda array, entries: array.at[places].set(entries, mode="drop"), numbers, new)


def selected(condition: jax.Array, if_true: Rationals, if_false: Rationals) -> Rationals:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def reduced(numbers: Rationals, wanted: jax.Array | bool = True) -> Rationals:
    """The `wanted` ones in lowest terms, and 0/1 for the others."""
    numerators = jnp.where(wanted, numbers.numerators, 0)
    denominators = jnp.where(wanted, numbers.denominators, 1)
    common = jnp.maximum(jnp.gcd(numerators, denominators), 1)
    return numbers._replace(numerators=jax.lax.div(numerators, common), denominators=jax.lax.div(denominators, common))


def simplified(numbers: Rationals, shared: jax.Array, wanted: jax.Array) -> Rationals:
    """The `wanted` ones as whole numbers or over the `shared` denominator, or failing that in lowest terms."""

    def anew(needed: jax.Array) -> Rationals:
        lowest = reduced(numbers, needed)
        factors = shared // lowest.denominators
        numerators, fits = _product(lowest.numerators, factors)
        can_share = fits & (factors * lowest.denominators == shared)
        scaled = lowest._replace(numerators=numerators, denominators=factors * lowest.denominators)
        return selected(can_share, scaled, lowest)

    return _if_any(wanted & (numbers.denominators != 1) & (numbers.denominators != shared), anew, numbers)


def operate(operator: jax.Array | int, left: Rationals, right: Rationals, has_fractions: bool) -> Rationals:
    """Arithmetic on each pair.

    Args:
      operator: places in `OPERATORS`. Those that have one operand read only `left`, and `right` must be 0.
      left, right: the operands.
      has_fractions: false if all denominators are 1 and nothing divides, which is faster.
    """
    is_division = jnp.equal(operator, DIVIDE)
    is_product = jnp.equal(operator, MULTIPLY) | is_division
    is_unary = jnp.greater_equal(operator, NEGATE)
    is_difference = jnp.equal(operator, SUBTRACT) | jnp.equal(operator, COMPARE)
    flips_left = jnp.equal(operator, NEGATE) | (jnp.equal(operator, ABSOLUTE) & (left.values < 0))
    is_undefined = jnp.isnan(left.values) | jnp.isnan(right.values) | (is_division & (right.values == 0))

    left = selected(flips_left, _negative(left), left)
    right = selected(is_difference, _negative(right), right)
    if has_fractions:
        right = selected(is_division, _reciprocal(right), right)
    worst = jnp.maximum(left.accuracy, right.accuracy)
    numerators, denominators, fits = _plain_result(is_product, left, right, has_fractions)
    if has_fractions:
        numerators, denominators, fits = _if_any(
            ~fits & (worst == EXACT),
            lambda needed: _cancelled_result(is_product, reduced(left, needed), reduced(right, needed)),
            (numerators, denominators, fits),
        )
    estimates = jnp.where(is_product, left.values * right.values, left.values + right.values)

    is_exact = fits & (worst == EXACT)
    largest = jnp.maximum(abs(left.values), abs(right.values))
    keeps_digits = (worst == EXACT) & (is_product | (2 * abs(estimates) >= largest))
    is_clear = abs(estimates) > _ROUNDING_ERRORS * jnp.finfo(estimates.dtype).eps * largest
    keeps_sign = (worst != LOST) & (is_unary | (jnp.equal(operator, COMPARE) & is_clear))
    accuracy = jnp.where(is_exact | is_undefined, EXACT, jnp.where(keeps_digits | keeps_sign, ROUNDED, LOST))

    values = jnp.where(is_exact, numerators.astype(estimates.dtype) / denominators.astype(estimates.dtype), estimates)
    has_fraction = is_exact & ~is_undefined
    return Rationals(
        values=jnp.where(is_undefined | jnp.isinf(values), jnp.nan, values),
        numerators=jnp.where(has_fraction, numerators, 0),
        denominators=jnp.where(has_fraction, denominators, 1),
        accuracy=accuracy.astype(jnp.uint8),
    )


def _negative(numbers: Rationals) -> Rationals:
    return numbers._replace(values=-numbers.values, numerators=-numbers.numerators)


def _reciprocal(numbers: Rationals) -> Rationals:
    return numbers._replace(
        values=1 / numbers.values,
        numerators=jnp.sign(numbers.numerators) * numbers.denominators,
        denominators=jnp.maximum(abs(numbers.numerators), 1),
    )


def _plain_result(
    is_product: jax.Array, left: Rationals, right: Rationals, has_fractions: bool
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The numerators and denominators of a/b + c/d or a/b · c/d, and whether they fit."""
    a = left.numerators
    b = left.denominators
    c = right.numerators
    d = right.denominators
    ones = jnp.ones_like(a)
    if not has_fractions:
        numerators, fits = _dot(a, jnp.where(is_product, c, 1), jnp.where(is_product, 0, c), ones)
        return numerators, ones, fits
    is_shared = ~is_product & (b == d)
    rest_of_b = jnp.where(is_shared, 1, b)
    rest_of_d = jnp.where(is_shared, 1, d)
    numerators, numerators_fit = _dot(a, jnp.where(is_product, c, rest_of_d), jnp.where(is_product, 0, c), rest_of_b)
    denominators, denominators_fit = _product(b, rest_of_d)
    return numerators, denominators, numerators_fit & denominators_fit


def _cancelled_result(
    is_product: jax.Array, left: Rationals, right: Rationals
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The same, with common factors taken out first (Knuth, TAOCP 4.5.1)."""
    a = left.numerators
    b = left.denominators
    c = right.numerators
    d = right.denominators
    with_d, with_b = jnp.gcd(jnp.stack([jnp.where(is_product, a, b), jnp.where(is_product, c, d)]), jnp.stack([d, b]))
    rest_of_b = jax.lax.div(b, with_b)
    rest_of_d = jax.lax.div(d, with_d)
    first = jnp.where(is_product, jax.lax.div(a, with_d), a)
    factor = jnp.where(is_product, jax.lax.div(c, with_b), rest_of_d)
    numerators, numerators_fit = _dot(first, factor, jnp.where(is_product, 0, c), rest_of_b)
    denominators, denominators_fit = _product(rest_of_b, jnp.where(is_product, rest_of_d, d))
    return numerators, denominators, numerators_fit & denominators_fit


def _product(a: jax.Array, b: jax.Array) -> tuple[jax.Array, jax.Array]:
    """a·b, and whether the integers hold that."""
    return _dot(a, b, jnp.zeros_like(a), jnp.zeros_like(a))


def _dot(a: jax.Array, b: jax.Array, c: jax.Array, d: jax.Array) -> tuple[jax.Array, jax.Array]:
    """a·b + c·d, and whether the integers hold that and both its parts."""
    first = a.astype(float) * b.astype(float)
    second = c.astype(float) * d.astype(float)
    size = jnp.maximum(jnp.maximum(abs(first), abs(second)), abs(first + second))
    return a * b + c * d, size < _SAFE_SHARE * jnp.iinfo(a.dtype).max


def evaluate(operations: Operations, numbers: Rationals) -> Rationals:
    """The registers with the result of every operation."""
    if not len(operations.result):
        return numbers

    def one_pass(_: int, numbers: Rationals) -> Rationals:
        left = taken(numbers, operations.left)
        right = taken(numbers, operations.right)
        return written(numbers, operations.result, operate(operations.operator, left, right, operations.has_fractions))

    return jax.lax.fori_loop(0, len(operations.passes), one_pass, numbers)


def compare(comparisons: Comparisons, values: jax.Array) -> jax.Array:
    """Whether each comparison holds."""
    x = values[comparisons.difference]
    return (LESS * (x < 0) + EQUAL * (x == 0) + GREATER * (x > 0)) & comparisons.signs > 0
