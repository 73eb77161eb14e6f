"""x to the power y, with the special cases of C's `pow`."""

import math
from collections.abc import Callable

import numpy as np

from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.passes.loop.arithmetic.formats import bits_of


def _with_special_cases(x: Number, y: Number, power: Callable[[Number, Number], Number]) -> Number:
    """`power` never sees a negative base, nor 0, 1 or infinity where its result is 1."""
    is_one = y.equals(0) | x.equals(1) | (x.equals(-1) & (abs(y) >= math.inf))
    size = power(select(is_one, 1, abs(x)), select(is_one, 1, y))
    is_odd = _is_whole(y) & ~_is_whole(y * 0.5)
    has_no_root = (x < 0) & (x > -math.inf) & ~_is_whole(y)
    return select(has_no_root, math.nan, select(is_odd & (bits_of(x) < 0), -size, size))


def _is_whole(y: Number) -> Number:
    return y.apply("round").equals(y)


def by_library(x: Number, y: Number) -> Number:
    return _with_special_cases(x, y, lambda base, exponent: base.apply("unchecked_pow", exponent))


def through_float64(x: Number, y: Number) -> Number:
    def power(base: Number, exponent: Number) -> Number:
        logarithm = base.cast(np.float64).apply("log")
        return (exponent.cast(np.float64) * logarithm).apply("exp").cast(x.dtype)

    return _with_special_cases(x, y, power)
