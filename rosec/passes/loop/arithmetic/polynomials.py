"""Evaluates the fitted tables of `coefficients`."""

from collections.abc import Sequence

from rosec.passes.loop.arithmetic.builder import Number
from rosec.passes.loop.arithmetic.coefficients import Table


def _horner(coefficients: Sequence[float], x: Number) -> Number:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def parts(table: Table, x: Number) -> tuple[Number, Number]:
    """The numerator and the denominator."""
    numerator, denominator = table[8 * x.dtype.itemsize]
    return _horner(numerator, x), _horner(denominator, x)


def rational(table: Table, x: Number) -> Number:
    numerator, denominator = parts(table, x)
    return numerator / denominator if denominator.known is None else numerator


def odd_series(table: Table, x: Number) -> Number:
    """x + x^3 P(x^2), where only the small term carries the polynomial's rounding errors."""
    return rational(table, x * x) * (x * x) * x + x
