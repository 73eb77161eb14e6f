"""The exponential, and the functions that are made of it."""

import math

import numpy as np

from rosec.passes.loop.arithmetic import coefficients
from rosec.passes.loop.arithmetic.builder import Number, select
from rosec.passes.loop.arithmetic.formats import bits_of, fraction_bits
from rosec.passes.loop.arithmetic.polynomials import odd_series, parts, rational

LN2 = math.log(2)
_LN2_HEAD, _LN2_TAIL = 0.693145751953125, 1.4286068203094173e-06
"""The head has 15 bits, so its product with any exponent is exact."""


def _nearest_power(x: Number, step: float, shift: int = 0) -> tuple[Number, Number]:
    """The whole n nearest to `x / step`, and `2^(n + shift)`.

    The sum holds n in its last bits, already biased as an exponent. NaN needs no care here, as it
    would in a conversion to an integer. Fast-math would cancel the addend, and so the rounding.
    """
    addend = 1.5 * 2.0 ** fraction_bits(x) + np.finfo(x.dtype).maxexp - 1 + shift
    total = (x * (1 / step) + addend).fence()
    return (total - addend).fence(), (bits_of(total) << fraction_bits(x)).bitcast(x.dtype)


def _less_doublings(x: Number, n: Number, count: int) -> Number:
    """x - n count log(2)"""
    return (x - n * (count * _LN2_HEAD)).fence() - n * (count * _LN2_TAIL)


def _split(x: Number) -> tuple[Number, Number]:
    """r and s such that e^x = e^r s s. Unlike its square, s is normal for all the results."""
    n, s = _nearest_power(x, 2 * LN2)
    return _less_doublings(x, n, 2), s


def _times_square(x: Number, s: Number) -> Number:
    return (x * s).fence() * s


def _exp_near_zero(r: Number) -> Number:
    return (rational(coefficients.EXP, r) * r + 1) * r + 1


def _underflow(x: Number) -> int:
    """Below this, e^x is 0."""
    return math.floor((np.finfo(x.dtype).minexp - fraction_bits(x) - 3) * LN2)


def _overflow(x: Number) -> int:
    """Above this, e^x is infinite."""
    return math.ceil(np.finfo(x.dtype).maxexp * LN2)


def _saturation(x: Number) -> int:
    """Above this, e^-x is lost next to 1."""
    return math.ceil((fraction_bits(x) + 4) * LN2)


def exp(x: Number) -> Number:
    r, s = _split(x.clamp(_underflow(x), _overflow(x)))
    return _times_square(_exp_near_zero(r), s)


def expm1(x: Number) -> Number:
    bounded = x.clamp(-_saturation(x), _overflow(x))
    # Half of 2^n, which itself overflows a little before the result does.
    n, half = _nearest_power(bounded, LN2, shift=-1)
    r = _less_doublings(bounded, n, 1)
    near_zero = rational(coefficients.EXPM1, r) * (r * r) + r
    return select(abs(x) < 2.0**-60, x, (half * near_zero + (half - 0.5).fence()).fence() * 2)


def sigmoid(x: Number) -> Number:
    """e^r is `(even + odd) / (even - odd)`, so one division serves it and the sigmoid."""
    r, s = _split(x.clamp(_underflow(x), _saturation(x)))
    odd, even = parts(coefficients.TANH_OF_HALF, r * r)
    grown = _times_square(even + r * odd, s)
    return grown / (grown + (even - r * odd).fence())


def tanh(x: Number) -> Number:
    if x.dtype == np.float32:
        return _saturating(x, coefficients.TANH, coefficients.TANH_LIMIT)
    return _tanh_of_size(abs(x).at_most(_saturation(x) / 2)).copysign(x)


def _tanh_of_size(x: Number) -> Number:
    """(e^2x - 1) / (e^2x + 1), arranged so that nothing cancels near 0 and it never exceeds 1."""
    n, half = _nearest_power(x, LN2 / 2, shift=-1)
    # One term of log(2) is enough: tanh flattens faster than the error grows.
    r = x - n * (LN2 / 2)
    factor, even = parts(coefficients.TANH_NEAR_ZERO, r * r)
    odd = r * factor
    numerator = ((half - 0.5).fence() * (even + odd) + odd).fence()
    return numerator / (numerator + (even - odd).fence())


def _saturating(x: Number, table: coefficients.Table, limit: float) -> Number:
    """An odd rational function that is exactly 1 at `limit`."""
    x = x.clamp(-limit, limit)
    numerator, denominator = parts(table, (x * x).fence())
    return x * numerator.fence() / denominator


def _half_exp(x: Number) -> Number:
    """e^|x| / 2"""
    r, s = _split(abs(x).at_most(_overflow(x) + 1))
    return (_exp_near_zero(r) * (s * 0.5)).fence() * s


def cosh(x: Number) -> Number:
    return _half_exp(x) + 0.25 / _half_exp(x)


def sinh(x: Number) -> Number:
    small = odd_series(coefficients.SINH, abs(x).at_most(1))
    return select(abs(x) < 1, small, _half_exp(x) - 0.25 / _half_exp(x)).copysign(x)


def erf(x: Number) -> Number:
    if x.dtype == np.float32:
        return _saturating(x, coefficients.ERF, coefficients.ERF_LIMIT)
    size = abs(x).at_most(6)
    slope = rational(coefficients.ERF_THROUGH_TANH, size * size) * (size * size)
    return _tanh_of_size(size * slope + size * (2 / math.sqrt(math.pi))).copysign(x)


def erfc(x: Number) -> Number:
    size = abs(x).at_most(math.sqrt(-_underflow(x)))
    # The exponential would magnify the rounding of the square, so the square has an exact part.
    head = (bits_of(size) & -(2 ** (fraction_bits(x) // 2 + 1))).bitcast(x.dtype)
    r, s = _split(-head * head)
    rest = (r.fence() - (size - head).fence() * (size + head)).fence()
    scaled = rational(coefficients.SCALED_ERFC, size)
    tail = _times_square(_exp_near_zero(rest) * scaled, s)
    return select(x < 0, 2 - tail, tail)
