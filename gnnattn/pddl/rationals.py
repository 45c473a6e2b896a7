"""Exact numbers. A whole one may be an `int`, which is many times faster than a `Fraction`."""

from __future__ import annotations

import decimal
import numbers
import struct
import sys
from fractions import Fraction

Number = int | Fraction

MAX_STATE_BITS = 2**15  # Of a numerator or a denominator in a search's states. Repeated squaring must end somewhere.

_WHOLE_DOUBLES = 2**53
_PRIME = 2**61 - 1
_MOST_TOLD_BITS = 130  # A message rounds a longer number.


def exact(number: Number | float) -> Number:
    """A float stands for the decimal that it prints as, so 0.1 is a tenth."""
    if type(number) is int or type(number) is Fraction:
        return number
    if isinstance(number, numbers.Integral):
        return int(number)
    return from_text(repr(float(number)))


def from_text(text: str) -> Number:
    """The number that a decimal spells."""
    return divide(*decimal.Decimal(text).as_integer_ratio())


def divide(dividend: Number, divisor: Number) -> Number:
    """The divisor must not be zero."""
    quotient = Fraction(dividend) / divisor
    return quotient.numerator if quotient.denominator == 1 else quotient


def bit_length(number: Number) -> int:
    """That of the numerator or of the denominator, whichever is longer."""
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def to_float(number: Number | None) -> float:
    """The nearest finite float, or NaN for None."""
    if number is None:
        return float("nan")
    try:
        return float(number)
    except OverflowError:
        return sys.float_info.max if number > 0 else -sys.float_info.max


def fingerprint(number: Number) -> int:
    """A hash of 64 bits: those of the nearest float, and more where many numbers share that."""
    (bits,) = struct.unpack("Q", struct.pack("d", to_float(number)))
    size = abs(number.numerator) + number.denominator
    return bits if size < _WHOLE_DOUBLES else (bits + size % _PRIME) % 2**64


def as_decimal(number: Number) -> decimal.Decimal | None:
    """The decimal that equals a number, if there is one."""
    context = decimal.Context(prec=2 * bit_length(number), Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
    quotient = context.divide(number.numerator, number.denominator)
    return None if context.flags[decimal.Inexact] else quotient


def as_pddl(number: Number) -> str:
    """A decimal, or else a division."""
    digits = as_decimal(number)
    return f"(/ {number.numerator} {number.denominator})" if digits is None else f"{digits:f}"


def told(number: Number) -> str:
    """For a message: a decimal or a fraction, unless that would be very long."""
    if bit_length(number) > _MOST_TOLD_BITS:
        context = decimal.Context(prec=15, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
        return f"about {context.divide(number.numerator, number.denominator).normalize(context):g}"
    digits = as_decimal(number)
    return str(number) if digits is None else f"{digits:f}"
